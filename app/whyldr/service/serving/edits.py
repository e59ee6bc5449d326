"""Requests to write, as checked changes. An error names the row and the field."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from functools import lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from whyldr.errors import InvalidError
from whyldr.events.pairs import NO_TIME
from whyldr.events.targets import resolve_event_type
from whyldr.events.times import parse_time
from whyldr.graph.changes import Action, Change, Columns
from whyldr.metapath import parser
from whyldr.schema.event_types import EventType, get_event_meaning
from whyldr.schema.schema import AnnotationKind, NodeType, Relation, Schema, build_annotation_id, check_name
from whyldr.service.serving.requests import BatchNode, Edge, EventFields, Node, Pair, Post, SiteEvent, TaggedPost

ROW_INTERVAL_SECONDS = 1e-6  # between the arrivals of a request's events, which keeps their order


class _ChangeBuilder:
    """Collects rows into one change for each action and name."""

    def __init__(self, schema: Schema) -> None:
        self.schema, self.row_index, self.arrival_time = schema, 0, time.time()
        self._tables: dict[tuple[Action, str], list[dict[str, Any]]] = defaultdict(list)
        self._spellings: dict[str, dict[str, str]] = defaultdict(dict)  # by label and id

    def iterate_rows[Row](self, rows: Iterable[Row]) -> Iterator[Row]:
        for self.row_index, row in enumerate(rows):
            yield row

    def check_field[Value](self, field: str, parse: Callable[..., Value], *arguments: Any) -> Value:
        try:
            return parse(*arguments)
        except InvalidError as error:
            details = error.details | {"row": self.row_index, "field": field}
            raise InvalidError(f"{self.row_index}.{field}: {error}", **details) from None

    def clean_id(self, field: str, label: str, text: str) -> str:
        return self.check_field(field, self.schema.labels[label].clean_id, text)

    def add_node(self, field: str, label: str, text: str) -> str:
        """`clean_id`, for a node that the row may create. One with a folded id is shown as it is first written."""
        id = self.clean_id(field, label, text)
        if (node := self.schema.labels[label]).folded and node.name != node.key:
            self._spellings[label].setdefault(id, " ".join(text.split()))
        return id

    def add_row(self, action: Action, name: str, **values: Any) -> None:
        self._tables[action, name].append(values)

    def add_event(self, relation: Relation, event: EventFields, is_timed: bool, **values: Any) -> None:
        """Its time is at most its arrival, which it also gets where it `is_timed` and has none."""
        self.check_field("weight", _check_rating, relation, event.weight)
        self.check_field("basket_id", _check_basket, relation, event.basket_id)
        sent_time = NO_TIME if event.time is None and is_timed else event.time
        if sent_time is not None and sent_time > self.arrival_time:
            values |= {"time": self.arrival_time, "sent_time": sent_time}
        else:
            values |= {"time": sent_time, "sent_time": None}
        self.add_row("edges", relation.name, weight=event.weight, basket=event.basket_id, **values)

    def build_changes(self) -> list[Change]:
        changes = [
            Change(action, name, {key: [row[key] for row in rows] for key in rows[0]})
            for (action, name), rows in self._tables.items()
        ]
        return changes + [
            Change("name nodes", label, {"id": [*names], "name": [*names.values()]})
            for label, names in self._spellings.items()
        ]


def put_annotations(
    posts: Sequence[TaggedPost], find_tag_id: Callable[[str], str | None], schema: Schema
) -> list[Change]:
    builder = _ChangeBuilder(schema)
    tag_ids: dict[tuple[str, str], str] = {}

    def get_tag_id(kind: AnnotationKind, text: str) -> str:
        if (id := tag_ids.get((kind.label, text))) is None:
            label = kind.tag or builder.check_field("tags", _refuse_tags, kind)
            id = find_tag_id(builder.clean_id("tags", label, text)) if label == schema.tag else None
            id = tag_ids[kind.label, text] = id or builder.add_node("tags", label, text)
        return id

    for post in builder.iterate_rows(posts):
        kind = builder.check_field("label", _find_annotation_kind, schema, post.label)
        builder.add_row(
            "annotations",
            kind.label,
            user=builder.add_node("user", kind.user, post.user),
            resource=builder.add_node("resource", kind.resource, post.resource),
            tags=[get_tag_id(kind, text) for text in post.tags if text.strip()],
            time=None if post.time is None or post.time > builder.arrival_time else post.time,
        )
    return builder.build_changes()


def delete_annotations(posts: Sequence[Post], schema: Schema) -> list[Change]:
    builder = _ChangeBuilder(schema)
    for post in builder.iterate_rows(posts):
        kind = builder.check_field("label", _find_annotation_kind, schema, post.label)
        ids = builder.clean_id("user", kind.user, post.user), builder.clean_id("resource", kind.resource, post.resource)
        builder.add_row("delete nodes", kind.label, id=build_annotation_id(*ids))
    return builder.build_changes()


def put_edges(edges: Sequence[Edge], schema: Schema) -> list[Change]:
    """The rows as they were sent. They are merged where they meet the stored events."""
    builder = _ChangeBuilder(schema)
    for edge in builder.iterate_rows(edges):
        relation = builder.check_field("relation", _find_relation, schema, edge.relation)
        source = builder.add_node("from", relation.source, edge.source)
        target = builder.add_node("to", relation.target, edge.target)
        builder.add_event(relation, edge, relation.timed, source=source, target=target)
    return builder.build_changes()


def delete_edges(pairs: Sequence[Pair], schema: Schema) -> list[Change]:
    builder = _ChangeBuilder(schema)
    for pair in builder.iterate_rows(pairs):
        relation = builder.check_field("relation", _find_relation, schema, pair.relation)
        source = builder.clean_id("from", relation.source, pair.source)
        target = builder.clean_id("to", relation.target, pair.target)
        builder.add_row("delete edges", relation.name, source=source, target=target)
    return builder.build_changes()


def add_event_types(events: Sequence[SiteEvent], schema: Schema) -> Schema:
    """`schema` itself, unless it lacks one of the usual types of event that `events` have."""
    builder, names = _ChangeBuilder(schema), set[str]()
    for event in builder.iterate_rows(events):
        if event.type not in names:
            schema, _ = builder.check_field("type", _resolve_type, schema, id(schema), event.type)
            names.add(event.type)
    return schema


def put_events(events: Sequence[SiteEvent], schema: Schema) -> list[Change]:
    """`schema` is a result of `add_event_types`. Only a sign of interest keeps its `recommendation_id`."""
    builder = _ChangeBuilder(schema)
    relations = {name: _resolve_type(schema, id(schema), name)[1] for name in {event.type for event in events}}
    for event in builder.iterate_rows(events):
        relation = relations[event.type]
        meaning = get_event_meaning(relation)
        if event.basket_id is None and meaning.type not in (None, EventType.BOUGHT):  # an order has one time
            builder.arrival_time += ROW_INTERVAL_SECONDS
        builder.add_event(
            relation,
            event,
            is_timed=True,
            source=builder.add_node("user", relation.source, event.user),
            target=builder.add_node("item", relation.target, event.item),
            recommendation_id=event.recommendation_id if meaning.strength else None,
        )
    return builder.build_changes()


def list_clicks(changes: Iterable[Change]) -> Iterator[tuple[str, str, str, float]]:
    """The `recommendation_id`, user, item and time of each row of `put_events` that has the first."""
    for columns in (change.columns for change in changes if "recommendation_id" in change.columns):
        rows = zip(columns["recommendation_id"], columns["source"], columns["target"], columns["time"], strict=True)
        yield from (row for row in rows if row[0])


def put_nodes(nodes: Sequence[BatchNode], schema: Schema) -> list[Change]:
    """Rows for one node are merged, and a later value replaces an earlier one."""
    builder, item_label = _ChangeBuilder(schema), parser.get_target(schema).end
    merged: dict[tuple[str, str], dict[str, Any]] = defaultdict(dict)  # by label and id
    for node in builder.iterate_rows(nodes):
        node_type = builder.check_field(
            "label", schema.get_plain_type, item_label if node.label is None else node.label
        )
        properties = builder.check_field("properties", _parse_properties, node, node_type)
        merged[node_type.label, builder.clean_id("id", node_type.label, node.id)] |= properties
    for (label, id), properties in merged.items():
        builder.add_row("nodes", label, id=id, properties=properties)
    return builder.build_changes()


def put_node(label: str, id: str, node: Node, schema: Schema) -> list[Change]:
    node_type = schema.get_plain_type(label)
    columns: Columns = {"id": [node_type.clean_id(id)], "properties": [_parse_properties(node, node_type)]}
    return [Change("nodes", label, columns)]


def delete_node(label: str, id: str, schema: Schema) -> list[Change]:
    return [Change("delete nodes", label, {"id": [schema.get_plain_type(label).clean_id(id)]})]


def _parse_properties(node: Node, node_type: NodeType) -> dict[str, Any]:
    if node_type.key in node.properties:
        raise InvalidError(f"`{node_type.key}` is the id of a {node_type.label}, and cannot be set.")
    properties: dict[str, Any] = {check_name(key): value for key, value in node.properties.items()}
    properties |= {key: _parse_date(key, properties[key]) for key in node_type.dates if properties.get(key) is not None}
    has_name = "name" in node.model_fields_set and node_type.name != node_type.key
    return properties | ({node_type.name: node.name} if has_name else {})


def _parse_date(key: str, value: Any) -> datetime:
    try:
        # The zone that a load writes. To Cypher, the same instant with the offset +00:00 is another value.
        return datetime.fromtimestamp(parse_time(value), ZoneInfo("UTC"))
    except InvalidError, ValueError, OverflowError:
        raise InvalidError(f"`{key}` is a date: send ISO 8601 or seconds since 1970, not {value!r:.60}.") from None


def _find_annotation_kind(schema: Schema, label: str | None) -> AnnotationKind:
    kinds = {kind.label: kind for kind in schema.annotations}
    if not kinds:
        raise InvalidError("This schema has no annotations. Use /events or /edges.")
    label = label or (next(iter(kinds)) if len(kinds) == 1 else "Annotation")
    if label not in kinds:
        raise InvalidError(f"Give the annotation a `label`. Choose from {', '.join(kinds)}.", choices=list(kinds))
    return kinds[label]


def _refuse_tags(kind: AnnotationKind) -> str:
    raise InvalidError(f"{kind.label} has no tags in this schema. Send none, or load a table with tags.")


@lru_cache(maxsize=256)
def _resolve_type(schema: Schema, schema_id: int, name: str) -> tuple[Schema, Relation]:
    """Cached by `schema_id`, the schema's identity, as equal schemas may differ in `timed` and `meaning`."""
    return resolve_event_type(schema, name)


def _check_rating(relation: Relation, weight: float | None) -> None:
    if (scale := relation.rating) and weight is not None and not scale.minimum <= weight <= scale.maximum:
        bounds = f"{scale.minimum:g} to {scale.maximum:g}"
        raise InvalidError(f"{relation.type} holds ratings, so `weight` must be {bounds}, not {weight:g}.")


def _check_basket(relation: Relation, basket_id: str | None) -> None:
    if relation.rating and basket_id is not None:
        raise InvalidError(f"{relation.type} holds ratings, so it takes no `basket_id`.")


def _find_relation(schema: Schema, text: str) -> Relation:
    plain = [relation for relation in schema.relations if not schema.is_annotation_relation(relation)]
    matches = [relation for relation in plain if text in (relation.type, relation.name)]
    if len(matches) != 1:
        choices = [relation.name for relation in matches] or sorted({relation.type for relation in plain})
        problem = "Several relations are called" if matches else "There is no relation"
        raise InvalidError(f"{problem} {text!r}. Choose from {', '.join(choices) or 'none'}.", choices=choices)
    return matches[0]
