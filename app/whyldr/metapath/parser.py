"""Metapaths from text and back, against a schema."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import pairwise, permutations
from typing import NoReturn

from whyldr import limits
from whyldr.errors import InvalidError
from whyldr.metapath.path import Hop, Metapath, Route, Step, quote_name
from whyldr.schema.event_types import get_event_meaning
from whyldr.schema.schema import CO_OCCURS, HAS_WORD, LETTER, NEAR, NEXT, WORD, Relation, Schema

# Derived from every positive type of event, where the schema's others are derived from the target.
VISIT_RELATION_TYPES = VISIT_NEXT, SAME_VISIT, SAME_USER = "VISIT_NEXT", "SAME_VISIT", "SAME_USER"
_NAME = r"`[^`]+`|\w+"
_TYPE = re.compile(rf"\s*({_NAME})\s*")
_LINK = re.compile(rf"(?P<back><)?-(?:\s*\[\s*:?(?P<relation>{_NAME})\s*\]\s*-)?(?P<ahead>>)?")


@dataclass(frozen=True)
class _Token:
    """A type as written, with the link that leads to it."""

    label: str
    position: int
    relation: str | None = None
    forward: bool | None = None


@lru_cache(maxsize=4096)
def parse_metapath(text: str, schema: Schema, limited: bool = True) -> Metapath:
    if limited and len(text) > limits.PATH_CHARACTERS:
        raise InvalidError(f"A metapath may have at most {limits.PATH_CHARACTERS:,} characters.")
    tokens = list(_generate_tokens(text, schema))
    if len(tokens) < 2:
        _raise_syntax_error(text, len(text), "a metapath needs at least two types", _list_type_choices(schema))
    steps: list[Step] = []
    for before, token in pairwise(tokens):
        step = _parse_step(text, schema, before.label, token)
        # A written centre makes the same step as an implied one.
        joined = Step((steps[-1].routes[0] + step.routes[0],)) if steps else None
        if joined and not (step.union or steps[-1].union) and joined.routes[0] in list_routes(schema):
            steps[-1] = joined
        else:
            steps.append(step)
    if limited and len(steps) > limits.PATH_STEPS:
        raise InvalidError(f"A metapath may have at most {limits.PATH_STEPS} steps, not {len(steps)}.")
    return tuple(steps)


@lru_cache(maxsize=4096)
def format_metapath(path: Metapath, schema: Schema) -> str:
    """The shortest text that parses to this path: its letters where they are unambiguous."""
    links = [format_step(step, schema) for step in path]
    labels = [path[0].start, *(step.end for step in path)]
    if schema.labels.keys() >= set(labels) and links == [f"-{quote_name(label)}" for label in labels[1:]]:
        letters = "".join(schema.get_type(label).letter for label in labels)
        if letters not in schema.labels:
            return letters
    return quote_name(path[0].start) + "".join(links)


@lru_cache(maxsize=64)
def list_routes(schema: Schema) -> list[Route]:
    """Every way to take one step: over a relation, or through an annotation."""
    hops = [Hop(relation) for relation in sorted(schema.relations, key=lambda relation: relation.name)]
    hops += [hop.reversed() for hop in hops if not hop.relation.symmetric]
    routes: list[Route] = [(hop,) for hop in hops]
    for kind in sorted(schema.annotations, key=lambda kind: kind.label):
        annotation_hops = [
            hop for hop in hops if hop.start == kind.label and hop.end in (kind.user, kind.resource, kind.tag)
        ]
        routes += [(first.reversed(), second) for first, second in permutations(annotation_hops, 2)]
        routes += [(hop.reversed(), hop) for hop in annotation_hops if hop.end == kind.tag]
    return routes


@lru_cache(maxsize=64)
def get_target(schema: Schema) -> Step:
    """What is predicted, as one step from the user type to the item type."""
    if not schema.target:
        raise InvalidError("The dataset file does not say what to predict: add `target` under [recommend].")
    return _parse_union(schema.target, schema)


@lru_cache(maxsize=64)
def get_seen(schema: Schema) -> Step | None:
    """What is never recommended."""
    if schema.seen is None:
        return get_target(schema)
    _parse_union(schema.target + schema.seen, schema)
    return _parse_union(schema.seen, schema) if schema.seen else None


@lru_cache(maxsize=64)
def get_dislike_relations(schema: Schema) -> frozenset[Relation]:
    if not schema.dislikes:
        return frozenset()
    _parse_union(schema.target + schema.dislikes, schema)
    routes = _parse_union(schema.dislikes, schema).routes
    if any(len(route) > 1 for route in routes):
        raise InvalidError("Each metapath in `dislikes` must be a single relation from the user to the item.")
    return frozenset(hop.relation for (hop,) in routes)


@lru_cache(maxsize=64)
def get_visit_step(schema: Schema) -> Step:
    """The target, and every other relation from users to items whose events show interest."""
    target, dislikes = get_target(schema), get_dislike_relations(schema)
    routes = [route for route in list_routes(schema) if (route[0].start, route[-1].end) == (target.start, target.end)]
    routes = [
        route for route in routes if route[0].relation not in dislikes and get_event_meaning(route[0].relation).strength
    ]
    return Step(tuple(dict.fromkeys((*target.routes, *routes))), union=True)


@lru_cache(maxsize=64)
def get_derived_relations(schema: Schema) -> dict[str, Relation]:
    """By type. A stored relation or label of the same name takes precedence."""
    if not schema.target:
        return {}
    item = get_target(schema).end
    visit_relations = [
        Relation(VISIT_NEXT, item, item, phrase="is often followed in the same visit by", derived=True),
        Relation(SAME_VISIT, item, item, symmetric=True, phrase="is often in the same visit as", derived=True),
        Relation(SAME_USER, item, item, symmetric=True, phrase="interests the same people as", derived=True),
    ]
    relations = [
        Relation(NEXT, item, item, phrase="is often followed, sooner or later, by", derived=True),
        Relation(CO_OCCURS, item, item, symmetric=True, phrase="is often in the same basket as", derived=True),
        Relation(NEAR, item, item, symmetric=True, phrase="is often close in people's histories to", derived=True),
        *(visit_relations if get_target(schema).start != item else ()),
        *([] if WORD in schema.labels else [Relation(HAS_WORD, item, WORD, phrase="has", derived=True)]),
    ]
    stored_names = {relation.name for relation in schema.relations}
    return {relation.type: relation for relation in relations if relation.name not in stored_names}


def list_derived_steps(schema: Schema) -> list[Step]:
    hops = [Hop(relation) for relation in get_derived_relations(schema).values()]
    return [Step(((hop,),)) for hop in dict.fromkeys(hops + [hop.reversed() for hop in hops])]


def find_derived_step(schema: Schema, relation_type: str) -> Step | None:
    """None where a stored relation has that name."""
    relation = get_derived_relations(schema).get(relation_type)
    return Step(((Hop(relation),),)) if relation else None


def get_event_step(link: Step, schema: Schema) -> Step:
    """The step from users to items whose events a derived `link` between items is computed from."""
    return get_visit_step(schema) if link.routes[0][0].relation.type in VISIT_RELATION_TYPES else get_target(schema)


def _parse_union(texts: Sequence[str], schema: Schema) -> Step:
    plain = replace(schema, target=())
    routes = [tuple(hop for step in parse_metapath(text, plain) for hop in step.routes[0]) for text in texts]
    for text, route in zip(texts, routes, strict=True):
        if (route[0].start, route[-1].end) != (routes[0][0].start, routes[0][-1].end):
            raise InvalidError(f"{texts[0]} and {text} must start at the same type and end at the same type.")
    return Step(tuple(sorted(set(routes), key=lambda route: [hop.text for hop in route])), union=True)


def _generate_tokens(text: str, schema: Schema) -> Iterator[_Token]:
    by_letter = {node.letter: node.label for node in schema.types}
    position, relation, forward = 0, None, None
    while True:
        if not (word := _TYPE.match(text, position)):
            _raise_syntax_error(text, position, "expected a type", _list_type_choices(schema))
        name, start = word[1].strip("`"), word.start(1)
        if name in schema.labels or (name == WORD and HAS_WORD in get_derived_relations(schema)):
            yield _Token(name, start, relation, forward)
        else:
            for letter in re.finditer(rf"{LETTER.pattern}|.+", name):
                if letter[0] not in by_letter:
                    _raise_syntax_error(
                        text, start + letter.start(), f"no type is {letter[0]!r}", _list_type_choices(schema)
                    )
                yield _Token(by_letter[letter[0]], start + letter.start(), relation, forward)
                relation, forward = None, None
        if word.end() == len(text):
            return
        if not (link := _LINK.match(text, word.end())) or (link["back"] and link["ahead"]):
            _raise_syntax_error(
                text, word.end(), "expected a link", ["-", "-[RELATION]-", "-[RELATION]->", "<-[RELATION]-"]
            )
        position, relation = link.end(), link["relation"] and link["relation"].strip("`")
        forward = bool(link["ahead"]) if link["back"] or link["ahead"] else None


def _list_bare_steps(schema: Schema, start: str, end: str) -> list[Step]:
    if schema.target:
        for step in (get_target(schema), get_target(schema).reversed()):
            if (step.start, step.end) == (start, end):
                return [step]
    steps = [Step((route,)) for route in list_routes(schema)]
    # A derived relation between items must be named, so that it makes no stored one ambiguous.
    steps += [step for step in list_derived_steps(schema) if step.start != step.end]
    return [step for step in steps if (step.start, step.end) == (start, end)]


def _parse_step(text: str, schema: Schema, start: str, token: _Token) -> Step:
    onward = [Step((route,)) for route in list_routes(schema) if route[0].start == start]
    onward += [step for step in list_derived_steps(schema) if step.start == start and (token.relation or start == WORD)]
    joining_steps = [step for step in onward if step.end == token.label]
    if token.relation is None and token.forward is None:
        matches = _list_bare_steps(schema, start, token.label)
    else:
        matches = [step for step in joining_steps if _is_link(step.routes[0], token)]
    if len(matches) == 1:
        return matches[0]
    problem = "more than one relation leads" if matches else "no such relation leads"
    choices = [quote_name(start) + format_step(step, schema) for step in matches or joining_steps or onward]
    _raise_syntax_error(text, token.position, f"{problem} from {start} to {token.label}", choices)


def _is_link(route: Route, token: _Token) -> bool:
    hop = route[0]
    return (
        len(route) == 1
        and token.relation in (None, hop.relation.type)
        and (token.forward in (None, hop.forward) or hop.relation.symmetric)
    )


def format_step(step: Step, schema: Schema) -> str:
    if step.union or _list_bare_steps(schema, step.start, step.end) == [step]:
        return f"-{quote_name(step.end)}"
    if len(route := step.routes[0]) > 1:
        return "".join(format_step(Step(((hop,),)), schema) for hop in route)
    hop = route[0]
    homonyms = [r for r in list_routes(schema) if r[0].start == hop.start and len(r) == 1 and r[0].text == hop.text]
    if len(homonyms) <= 1:
        return hop.text
    link = f"-[{quote_name(hop.relation.type)}]-"  # one type of edge runs both ways between two labels
    return (f"{link}>" if hop.forward else f"<{link}") + quote_name(hop.end)


def _list_type_choices(schema: Schema) -> list[str]:
    return [f"{node.label} ({node.letter})" for node in schema.types]


def _raise_syntax_error(text: str, position: int, problem: str, choices: list[str]) -> NoReturn:
    message = f"{text!r}, at position {position}: {problem}. Choose from {', '.join(choices) or 'nothing'}."
    raise InvalidError(message, position=position, choices=choices)
