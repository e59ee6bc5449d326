"""A commented dataset file with no tables, drafted from the shape of a graph that is in Neo4j already."""

import re
from collections import Counter
from collections.abc import Collection
from dataclasses import replace

from whyldr.errors import InvalidError
from whyldr.events.targets import propose_target
from whyldr.ingest.inference.catalogues import assign_letters
from whyldr.ingest.inference.columns import classify_header
from whyldr.ingest.inference.toml_text import format_comment, format_entry
from whyldr.metapath.cypher import format_hop
from whyldr.metapath.path import Hop, Route, quote_name
from whyldr.schema.event_types import get_event_meaning
from whyldr.schema.schema import NodeType, Relation

_OPENING = """\
# Drafted from the graph in Neo4j: read it through, then run `whyldr load dataset.toml`. No data is copied.
# Remove what whyldr should not follow. Give a relation a phrase, such as "bought", and explanations will use it.
# Where a relation's name does not say what its events are, give it an event_type, such as "bought" or "shown"."""
_GRAPH = """\
[graph]
writes = false  # true lets the HTTP routes and loads of tables change and delete these nodes and edges"""
_TYPES = """\
# Each label: its letter in metapaths, the property that is its id, and the one that is its display name.
# key = "" stands for Neo4j's element id, where no property will do.
[types]"""
_MUTUAL = re.compile("FRIEND|KNOWS|SIMILAR|RELATED")


def draft_graph(types: dict[NodeType, int], relations: dict[Relation, int], notes: list[str]) -> str:
    if not relations:
        raise InvalidError("The graph has no edges between labelled nodes. Check NEO4J_URI and NEO4J_DATABASE.")
    relations = {
        replace(
            relation, symmetric=relation.source == relation.target and bool(_MUTUAL.search(relation.type.upper()))
        ): count
        for relation, count in relations.items()
    }
    labels = [node.label for node in types]
    tag = next((label for label in labels if classify_header(label).role == "tag"), None)
    routes = _guess_routes(relations, tag)
    user, item = routes[0][0].start, routes[0][-1].end
    indirect = [route for route in routes if route[1:] and get_event_meaning(route[0].relation).strength]
    chosen = propose_target([route[0].relation for route in routes if not route[1:]])
    if indirect:  # orders or reviews are stronger than these
        chosen = [other for other in chosen if get_event_meaning(other).action not in ("view", "click", "cart")]
    target = [route for route in routes if route in indirect or (route[0].relation in chosen and not route[1:])]
    annotations = {
        route[0].end: relation_types
        for route in routes
        if (relation_types := _find_annotation_relations(route, relations, tag))
    }
    taken = {item: "R", user: "U"} | ({tag: "T"} if tag and tag not in (user, item) else {})
    letters = assign_letters(labels, taken | dict.fromkeys(list(annotations)[:1], "A"))
    lines = []
    for node, count in types.items():
        keys: dict[str, object] = {"letter": letters[node.label], "key": node.key}
        optional_keys = {"integer": node.integer, "name": node.name, "annotation": annotations.get(node.label)}
        lines.append(format_entry(node.label, keys | _drop_defaults(optional_keys), f"{count:,} nodes"))
    recommend_lines = [
        "[recommend]",
        format_entry("target", list(map(_format_route, target)), "what is predicted: a guess"),
        *([format_entry("tag", tag)] if tag else []),
    ]
    blocks = [_OPENING, "\n".join([_TYPES, *lines, *map(format_comment, notes)]), "\n".join(recommend_lines), _GRAPH]
    for relation, count in relations.items():
        keys = {"relation": relation.type, "from": relation.source, "to": relation.target}
        optional_keys = {"symmetric": relation.symmetric, "weight": relation.weight, "time": relation.time}
        keys |= _drop_defaults(optional_keys)
        if scale := relation.rating:
            keys.pop("weight", None)
            keys |= {"rating": relation.weight, "scale": [scale.minimum, scale.maximum]}
            keys |= {"like_threshold": scale.like_threshold, "dislike_threshold": scale.dislike_threshold}
        lines = [format_entry(key, value) for key, value in keys.items()]
        blocks.append("\n".join([f"[[graph.relations]]  # {count:,} edges", *lines]))
    return "\n\n".join(blocks) + "\n"


def _drop_defaults(keys: dict[str, object]) -> dict[str, object]:
    """Those that differ from their defaults, which for a property is the key's own name."""
    return {key: value for key, value in keys.items() if value and value != key}


def _guess_routes(relations: dict[Relation, int], tag: str | None) -> list[Route]:
    """The ways from the likeliest user type to the likeliest item type: by their names, then by their edges."""

    hops = [Hop(relation) for relation in relations]
    hops += [hop.reversed() for hop in hops if hop.start != hop.end]
    out_degrees: Counter[str] = Counter()
    for hop in hops:
        out_degrees[hop.start] += relations[hop.relation] * hop.forward
    # A graph that has both a Person and a Customer recommends to the customer.
    user = max(
        out_degrees,
        key=lambda label: (classify_header(label).role == "user", label.lower() != "person", out_degrees[label]),
    )
    routes: list[Route] = [(hop,) for hop in hops if hop.start == user]
    # Through what a user makes, such as an order, a review or a playlist.
    routes += [
        (first, second)
        for (first,) in routes
        for second in hops
        if first.end == second.start and second.forward and user not in (first.end, second.end)
        if classify_header(first.end).role != "item" or first.end.lower() == "post"
    ]
    edges: Counter[str] = Counter()
    for route in routes:
        edges[route[-1].end] += relations[route[-1].relation]
    item = max(
        edges, key=lambda label: (classify_header(label).role == "item", label != tag, label != user, edges[label])
    )
    return [route for route in routes if route[-1].end == item]


def _find_annotation_relations(route: Route, relations: Collection[Relation], tag: str | None) -> list[str] | None:
    """The relations of a route's middle type, if it is a user's post on an item, with tags."""
    adjacent = [relation for relation in relations if route[0].end in (relation.source, relation.target)]
    tagged = [relation for relation in adjacent if relation.target == tag]
    if (
        len(route) == 2
        and len({relation.type for relation in adjacent}) == len(adjacent) == 3
        and route[0].forward
        and tagged
    ):
        return [route[0].relation.type, route[1].relation.type, tagged[0].type] if route[1].end != tag else None
    return None


def _format_route(route: Route) -> str:
    """Every hop has its arrow, as in Cypher: another's graph may have one relation type in both directions."""
    return quote_name(route[0].start) + "".join(
        format_hop(hop).replace("[:", "[", 1) + quote_name(hop.end) for hop in route
    )
