"""A walk in plain words, made from the schema's own names. It names each node once."""

from dataclasses import dataclass

from whyldr.metapath.parser import get_target
from whyldr.metapath.path import Hop, Step
from whyldr.schema.schema import Schema


@dataclass(frozen=True)
class WalkNode:
    """`count` is the number of nodes that could stand there, for one that is not named."""

    label: str
    row: int
    name: str = ""
    count: int = 0
    is_you: bool = False


def get_verb(step: Step, schema: Schema) -> tuple[str, bool]:
    """The verb of a step with one route, and whether its start is the subject."""
    route = step.routes[0]
    first, last = route[0], route[-1]
    if len(route) == 1:
        return _get_hop_verb(first), first.forward
    if len(route) > 2 or first.end not in schema.annotation_labels:  # a target through other nodes, such as orders
        is_forward = step.start == get_target(schema).start
        hops = route if is_forward else step.reversed().routes[0]
        text = ""
        for hop in hops:
            verb = _get_hop_verb(hop) if hop.forward else "belongs with"
            text += f"{verb} {_add_article(hop.end.lower())} that " if hop is not hops[-1] else verb
        return text, is_forward
    if first.relation == last.relation:
        return "goes with", True
    roles = dict(zip(schema.get_annotation_relations(first.end), ("user", "resource", "tag"), strict=False))
    start, end = roles[first.relation], roles[last.relation]
    if "tag" not in (start, end):
        return "tagged" if len(roles) == 3 else "posted on", start == "user"
    return "used" if "user" in (start, end) else "has", end == "tag"


def write_sentence(nodes: list[WalkNode], steps: list[Step], schema: Schema, starts_in_context: bool) -> str:
    """With `starts_in_context`, the first node is a context node of the query."""
    clauses = [f"you picked {_name_node(nodes[0], schema)}"] if starts_in_context else []
    index = 0
    while index < len(steps):
        start = _refer_to_node(nodes[index], schema) if clauses else _name_node(nodes[index], schema)
        end_index = next(later for later in range(index + 1, len(nodes)) if not nodes[later].count)
        verb, is_forward = get_verb(steps[index], schema)
        end = _name_node(nodes[end_index], schema)
        if end_index == index + 1:
            clauses.append(f"{start} {verb} {end}" if is_forward else f"{end} {verb} {start}")
        else:
            # A count is an overlap, so the nodes on both of its sides qualify it in one clause.
            is_exact = end_index == index + 2
            group = _name_group(nodes[index + 1], schema, is_exact)
            rest = _relate_onward(nodes[index + 1 : end_index + 1], steps[index + 1 : end_index], schema)
            pronoun = _get_relative_pronoun(nodes[index + 1], schema)
            clauses.append(
                f"{start} {verb} {group} {pronoun} {rest}"
                if is_forward
                else f"{group} {pronoun} {verb} {start} also {rest}"
            )
        index = end_index
    text = ", and ".join(filter(None, [", ".join(clauses[:-1]), clauses[-1]]))
    return (text[0].upper() + text[1:] if text.startswith(("you ", "the ", "a ", "an ", "someone ")) else text) + "."


def _relate_onward(nodes: list[WalkNode], steps: list[Step], schema: Schema) -> str:
    """A predicate of the first node, which is unnamed, as far as the last."""
    verb, is_forward = get_verb(steps[0], schema)
    noun = _name_group(nodes[1], schema, False) if nodes[1].count else _name_node(nodes[1], schema)
    predicate = f"{verb} {noun}" if is_forward else f"{'are' if nodes[0].count > 1 else 'is'} linked to {noun}"
    if not nodes[1].count:
        return predicate
    return f"{predicate} {_get_relative_pronoun(nodes[1], schema)} {_relate_onward(nodes[1:], steps[1:], schema)}"


def _get_hop_verb(hop: Hop) -> str:
    relation, words = hop.relation, hop.relation.type.replace("_", " ").lower()
    if relation.rating:  # a walk crosses only positive feedback
        return "liked"
    return relation.phrase or (f"had a {words} link with" if relation.symmetric else words)


def _name_node(node: WalkNode, schema: Schema) -> str:
    target = get_target(schema)
    if node.is_you:
        return "you"
    if node.name.isdecimal():  # or it would read as a count
        return f"{node.label.lower()} {node.name}"
    return node.name if node.label in (target.start, target.end) else f"the {node.label.lower()} {node.name}"


def _refer_to_node(node: WalkNode, schema: Schema) -> str:
    target = get_target(schema)
    return (
        "you"
        if node.is_you
        else "that person"
        if node.label == target.start
        else "it"
        if node.label == target.end
        else f"that {node.label.lower()}"
    )


def _name_group(node: WalkNode, schema: Schema, is_exact: bool) -> str:
    if node.label == get_target(schema).start:
        return f"{node.count:,} people" if is_exact and node.count > 1 else "someone"
    noun = "post" if node.label in schema.annotation_labels else node.label.lower()
    return f"{node.count:,} {noun}s" if is_exact and node.count > 1 else _add_article(noun)


def _get_relative_pronoun(node: WalkNode, schema: Schema) -> str:
    return "who" if node.label == get_target(schema).start else "that"


def _add_article(noun: str) -> str:
    return f"{'an' if noun[0] in 'aeio' else 'a'} {noun}"
