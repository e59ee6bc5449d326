"""Requests to write, as checked changes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from pydantic import TypeAdapter

from whyldr.errors import InvalidError
from whyldr.graph.changes import Action, Change
from whyldr.metapath import parser
from whyldr.schema.schema import AnnotationKind, NodeType, Relation, Schema, build_annotation_id, check_name
from whyldr.service.serving.requests import BatchNode, Edge, Node, Pair, Post, TaggedPost, Time

Rows = dict[str, dict[tuple[str, str], dict[str, Any]]]  # by name and pair
_TIME_ADAPTER: TypeAdapter[Any] = TypeAdapter(Time)


def put_annotations(posts: Sequence[TaggedPost], tag_id: Callable[[str], str], schema: Schema) -> list[Change]:
    rows: Rows = defaultdict(dict)
    tag_ids: dict[tuple[str, str], str] = {}
    for post in posts:
        kind, user, resource = _resolve_post(post, schema)
        row = rows[kind.label].setdefault(
            (user, resource), {"user": user, "resource": resource, "tags": [], "time": None}
        )
        for text in filter(str.strip, post.tags):
            if not kind.tag:
                raise InvalidError(f"{kind.label} has no tags in this schema. Send none, or load a table with tags.")
            if (kind.tag, text) not in tag_ids:
                id = schema.node(kind.tag).clean_id(text)
                tag_ids[kind.tag, text] = tag_id(id) if kind.tag == schema.tag else id
            if tag_ids[kind.tag, text] not in row["tags"]:
                row["tags"].append(tag_ids[kind.tag, text])
        if (time := _get_seconds(post.time)) is not None:
            row["time"] = time if row["time"] is None else max(time, row["time"])
    return _build_changes("annotations", rows)


def delete_annotations(posts: Sequence[Post], schema: Schema) -> list[Change]:
    rows: Rows = defaultdict(dict)
    for post in posts:
        kind, user, resource = _resolve_post(post, schema)
        rows[kind.label][user, resource] = {"id": build_annotation_id(user, resource)}
    return _build_changes("delete nodes", rows)


def put_edges(edges: Sequence[Edge], schema: Schema) -> list[Change]:
    """The rows as they were sent. They are merged where they meet the stored events."""
    tables: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    for edge in edges:
        relation, source, target = _resolve_pair(edge, schema)
        _check_rating(edge, relation)
        row = {
            "source": source,
            "target": target,
            "weight": edge.weight,
            "time": _get_seconds(edge.time),
            "basket": edge.basket_id,
        }
        for column, value in row.items():
            tables[relation.name][column].append(value)
    return [Change("edges", name, dict(columns)) for name, columns in tables.items()]


def delete_edges(pairs: Sequence[Pair], schema: Schema) -> list[Change]:
    rows: Rows = defaultdict(dict)
    for relation, source, target in (_resolve_pair(pair, schema) for pair in pairs):
        rows[relation.name][source, target] = {"source": source, "target": target}
    return _build_changes("delete edges", rows)


def put_nodes(nodes: Sequence[BatchNode], schema: Schema) -> list[Change]:
    """Rows for one node are merged, and a later value replaces an earlier one."""
    tables: dict[str, dict[str, dict[str, Any]]] = defaultdict(lambda: defaultdict(dict))  # by label and id
    item_label = parser.get_target(schema).end
    for node in nodes:
        node_type = schema.get_plain_type(item_label if node.label is None else node.label)
        tables[node_type.label][node_type.clean_id(node.id)] |= _parse_properties(node, node_type)
    return [Change("nodes", label, {"id": [*rows], "properties": [*rows.values()]}) for label, rows in tables.items()]


def put_node(label: str, id: str, node: Node, schema: Schema) -> list[Change]:
    node_type = schema.get_plain_type(label)
    return [
        Change("nodes", label, {"id": [node_type.clean_id(id)], "properties": [_parse_properties(node, node_type)]})
    ]


def delete_node(label: str, id: str, schema: Schema) -> list[Change]:
    return [Change("delete nodes", label, {"id": [schema.get_plain_type(label).clean_id(id)]})]


def _parse_properties(node: Node, node_type: NodeType) -> dict[str, Any]:
    if node_type.key in node.properties:
        raise InvalidError(f"`{node_type.key}` is the id of a {node_type.label}, and cannot be set.")
    properties: dict[str, Any] = {check_name(key): value for key, value in node.properties.items()}
    properties |= {key: _parse_date(key, properties[key]) for key in node_type.dates if properties.get(key) is not None}
    has_name = "name" in node.model_fields_set and node_type.name != node_type.key
    return properties | ({node_type.name: node.name} if has_name else {})


def _resolve_post(post: Post, schema: Schema) -> tuple[AnnotationKind, str, str]:
    kinds = {kind.label: kind for kind in schema.annotations}
    if not kinds:
        raise InvalidError("This schema has no annotations. Use /edges.")
    label = post.label or (next(iter(kinds)) if len(kinds) == 1 else "Annotation")
    if label not in kinds:
        raise InvalidError(f"Give the annotation a `label`. Choose from {', '.join(kinds)}.", choices=list(kinds))
    kind = kinds[label]
    return kind, schema.node(kind.user).clean_id(post.user), schema.node(kind.resource).clean_id(post.resource)


def _resolve_pair(pair: Pair, schema: Schema) -> tuple[Relation, str, str]:
    relation = _find_relation(pair.relation, schema)
    return (
        relation,
        schema.node(relation.source).clean_id(pair.source),
        schema.node(relation.target).clean_id(pair.target),
    )


def _check_rating(edge: Edge, relation: Relation) -> None:
    if not (scale := relation.rating):
        return
    if edge.basket_id is not None:
        raise InvalidError(f"{relation.type} holds ratings, so it takes no `basket_id`.")
    if edge.weight is not None and not scale.minimum <= edge.weight <= scale.maximum:
        raise InvalidError(
            f"{relation.type} holds ratings, so `weight` must be {scale.minimum:g} to {scale.maximum:g}, "
            f"not {edge.weight:g} (from {edge.source!r} to {edge.target!r})."
        )


def _get_seconds(time: datetime | None) -> int | None:
    return None if time is None else int(time.timestamp())


def _parse_date(key: str, value: Any) -> datetime:
    try:
        # The zone that a load writes. To Cypher, the same instant with the offset +00:00 is another value.
        return _TIME_ADAPTER.validate_python(value).astimezone(ZoneInfo("UTC"))
    except ValueError, OverflowError:
        raise InvalidError(f"`{key}` is a date: send ISO 8601 or seconds since 1970, not {value!r:.60}.") from None


def _find_relation(text: str, schema: Schema) -> Relation:
    plain = [
        each
        for each in schema.relations
        if each.source not in schema.annotation_labels and each.target not in schema.annotation_labels
    ]
    matches = [relation for relation in plain if text in (relation.type, relation.name)]
    if len(matches) != 1:
        choices = [relation.name for relation in matches] or sorted({relation.type for relation in plain})
        problem = "Several relations are called" if matches else "There is no relation"
        raise InvalidError(f"{problem} {text!r}. Choose from {', '.join(choices) or 'none'}.", choices=choices)
    return matches[0]


def _build_changes(action: Action, rows: Rows) -> list[Change]:
    return [
        Change(action, name, {key: [row[key] for row in table.values()] for key in next(iter(table.values()))})
        for name, table in rows.items()
    ]
