"""Writing the events of pairs, in the layout that `relationships.py` describes."""

import math
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import partial
from itertools import repeat
from typing import Any

from whyldr.events.pairs import Event, combine_events, join_histories, merge_rows
from whyldr.events.targets import list_event_relations
from whyldr.graph.changes import Change, Columns
from whyldr.metapath import parser
from whyldr.metapath.cypher import format_hop, has_key, quote
from whyldr.metapath.path import Hop
from whyldr.schema.schema import Relation, Schema
from whyldr.store.data.relationships import ARRAY_PROPERTIES, format_row, format_seconds
from whyldr.store.data.statements import Writer, encode_keys, encode_time

type Pair = tuple[str, str]
type Pairs = dict[Pair, list[Event]]
type Relationships = dict[int, list[Event]]  # of one pair, by Neo4j's number

# A node's edges are read whole if it has at most this many for each target that a change names.
EDGES_PER_ROW = 50
SENT_TIMES = "event_sent_times"  # `Event.sent_time`, and NaN for none. A pair that has none lacks the array.
_ARRAYS = (*ARRAY_PROPERTIES.values(), SENT_TIMES)


def put_edges(writer: Writer, name: str, tables: Sequence[Columns]) -> tuple[Change | None, list[bool]]:
    """Applies the tables in order, with one read and one write. Returns what to log, and which tables changed it."""
    relation = writer.schema.get_relation(name)
    batches = [group_rows(relation, columns) for columns in tables]
    return _write_pairs(writer, relation, batches, partial(merge_rows, relation, is_load=writer.is_load))


def delete_edges(writer: Writer, name: str, columns: Columns) -> Columns | None:
    relation, ends = writer.schema.get_relation(name), ("source", "target")
    source, target = (writer.format_match(end, getattr(relation, end), f"${end}[row]") for end in ends)
    text = f"""
        UNWIND range(0, size($source) - 1) AS row {source} {target}
        MATCH (source){format_hop(Hop(relation), "edge")}(target) DELETE edge"""
    keys = {end: writer.get_keys(getattr(relation, end), columns[end]) for end in ends}
    return columns if writer.run_statement(text, keys) else None


def copy_edges(writer: Writer, relation: Relation, label: str, old_id: str, new_id: str) -> Change | None:
    """Adds one node's events to another's, except those between the two. Returns what to log."""
    ends = " AND ".join(
        f"{node}:{quote(end)} AND {has_key(node, writer.schema.get_type(end))}"
        for node, end in (("a", relation.source), ("b", relation.target))
    )
    text = f"""
        {writer.format_match("n", label, "$id")} MATCH (n)-[edge:{quote(relation.type)}]-()
        WITH DISTINCT edge, startNode(edge) AS a, endNode(edge) AS b WHERE {ends}"""
    found = _read_relationships(writer, relation, text, id=writer.get_keys(label, [old_id])[0])
    pairs: Pairs = {}
    for pair, relationships in found.items():
        ends_and_labels = zip(pair, (relation.source, relation.target), strict=True)
        source, target = (new_id if end == (old_id, label) else end[0] for end in ends_and_labels)
        if source != target or relation.source != relation.target:
            pairs[_orient_pair(relation, source, target)] = _list_events(relation, relationships)
    return _write_pairs(writer, relation, [pairs], partial(join_histories, relation))[0] if pairs else None


def read_events(writer: Writer, relation: Relation, pairs: Collection[Pair]) -> Pairs:
    return {pair: _list_events(relation, found) for pair, found in _find_relationships(writer, relation, pairs).items()}


def group_rows(relation: Relation, columns: Columns) -> Pairs:
    """By pair, the events that one table's rows state."""
    rows = map(Event, *(columns.get(name) or repeat(None) for name in Event._fields), strict=False)
    directed: Pairs = defaultdict(list)
    for source, target, row in zip(columns["source"], columns["target"], rows, strict=False):
        directed[source, target].append(row)
    pairs = {pair: combine_events(relation, events) if events[1:] else events for pair, events in directed.items()}
    for source, target in directed if relation.symmetric else ():
        if source > target:  # rows in both directions state one event twice
            both = pairs.get((target, source), []) + pairs.pop((source, target))
            pairs[target, source] = combine_events(relation, both, max)
    return pairs


def build_columns(pairs: Mapping[Pair, Sequence[Event]]) -> Columns:
    """As the log holds them."""
    rows = [(*pair, *event[:3]) for pair, events in pairs.items() for event in events]
    return _transpose_rows(("source", "target", "weight", "time", "basket"), rows)


def _write_pairs(
    writer: Writer,
    relation: Relation,
    batches: Sequence[Pairs],
    merge: Callable[[list[Event], list[Event]], list[Event]],
) -> tuple[Change | None, list[bool]]:
    stored = _find_relationships(writer, relation, {pair: None for batch in batches for pair in batch})
    current = {pair: _list_events(relation, relationships) for pair, relationships in stored.items()}
    changed: Pairs = {}
    are_changed = [False] * len(batches)
    for index, batch in enumerate(batches):
        for pair, rows in batch.items():
            if (events := merge(rows, previous := current.get(pair, []))) != previous:
                current[pair] = changed[pair] = events
                are_changed[index] = True
    if not changed:
        return None, are_changed
    created, updated = [], []
    for pair, events in changed.items():
        for number, own_events in _assign_events(relation, stored.get(pair, {}), events):
            if number is None:
                created.append((*pair, *_encode_events(own_events)))
            else:
                updated.append((number, *_encode_events(own_events)))
    properties = {"weight": relation.weight, "time": relation.time} | {array: array for array in _ARRAYS}
    if created:
        _create_relationships(writer, relation, _transpose_rows(("source", "target", *properties), created), properties)
    if updated:
        _update_relationships(writer, relation, _transpose_rows(("number", *properties), updated), properties)
    return _build_log_change(writer.schema, relation, changed), are_changed


def _build_log_change(schema: Schema, relation: Relation, pairs: Pairs) -> Change:
    is_item_event = schema.target and not relation.rating and relation in list_event_relations(schema)
    is_dislike = relation in parser.get_dislike_relations(schema)
    return Change("edges", relation.name, build_columns(pairs), relation.type if is_item_event else None, is_dislike)


def _orient_pair(relation: Relation, source: str, target: str) -> Pair:
    return (target, source) if relation.symmetric and source > target else (source, target)


def _transpose_rows(names: Sequence[str], rows: Sequence[tuple]) -> Columns:
    return dict(zip(names, map(list, zip(*rows, strict=True)), strict=True))


def _list_events(relation: Relation, relationships: Relationships) -> list[Event]:
    """Among parallel relationships, one with no weight counts 1."""
    if len(relationships) == 1:
        return next(iter(relationships.values()))
    events = [event for own_events in relationships.values() for event in own_events]
    weighted = [event._replace(weight=event.amount) for event in events]
    return combine_events(relation, events if relation.rating else weighted)


def _assign_events(
    relation: Relation, relationships: Relationships, events: list[Event]
) -> Iterator[tuple[int | None, list[Event]]]:
    """The relationships to write, with None for a new one.

    Others made the parallel ones, so none is deleted, and those whose events still hold are left as they are.
    """
    if len(relationships) < 2:
        yield next(iter(relationships), None), events
        return
    replaced_keys = {event[1:] for event in set(_list_events(relation, relationships)).difference(events)}
    affected = sorted(
        number for number, own in relationships.items() if any(event[1:] in replaced_keys for event in own)
    )
    if relation.rating:  # an older rating stays, and the latest one is overwritten
        yield from ((number, events) for number in affected)
        return
    intact_keys = {event[1:] for number, own in relationships.items() if number not in affected for event in own}
    if moved := [event for event in events if event[1:] not in intact_keys]:
        yield affected.pop(0) if affected else None, moved
    yield from ((number, [Event(0.0, relationships[number][-1].time)]) for number in affected)


def _encode_events(events: list[Event]) -> tuple[Any, ...]:
    """A relationship's weight, its time and its `_ARRAYS`."""
    if len(events) == 1 and (event := events[0]).basket is None:
        sent_times = None if event.sent_time is None else [event.sent_time]
        return event.weight, encode_time(event.time), None, None, None, sent_times

    def encode_times(times: Sequence[float | None]) -> list[float]:
        return [math.nan if time is None else float(time) for time in times]

    _, times, baskets, all_sent_times = zip(*events, strict=True)
    weights = [float(event.amount) for event in events]
    return (
        sum(weights),
        encode_time(max((time for time in times if time is not None), default=None)),
        weights,
        encode_times(times),
        [basket or "" for basket in baskets] if any(baskets) else None,
        encode_times(all_sent_times) if any(all_sent_times) else None,
    )


def _decode_events(weight: float | None, time: float | None, *arrays: list[Any] | None) -> list[Event]:
    weights, times, baskets, sent_times = arrays
    columns = (weights, times, baskets) if weights else ([weight], [time], None)
    rows = zip(*(column or repeat(None) for column in (*columns, sent_times)), strict=False)
    return [Event(*(None if value != value or value == "" else value for value in row)) for row in rows]


def _find_relationships(writer: Writer, relation: Relation, pairs: Collection[Pair]) -> dict[Pair, Relationships]:
    """Those of the `pairs`, and maybe others of their sources."""
    groups: dict[str, list[Any]] = defaultdict(list)
    for (source, _), key in zip(pairs, writer.get_keys(relation.target, (pair[1] for pair in pairs)), strict=True):
        groups[source].append(key)
    target_type, edge = writer.schema.get_type(relation.target), format_hop(Hop(relation), "edge")
    text = f"""
        UNWIND range(0, size($rows.sources) - 1) AS row
        {writer.format_match("a", relation.source, "$rows.sources[row]")}
        WITH a, $rows.targets[row] AS targets, COUNT {{ (a){format_hop(Hop(relation))}() }} AS degree WHERE degree > 0
        WITH a, targets, degree <= size(targets) * {EDGES_PER_ROW} AS is_scanned
        CALL (a, targets, is_scanned) {{
          WITH * WHERE is_scanned MATCH (a){edge}(b) WITH * SKIP 0
          WHERE b:{quote(relation.target)} AND {has_key("b", target_type)}
            AND (size(targets) > 100 OR b.{quote(target_type.key)} IN targets) RETURN edge
          UNION
          UNWIND CASE WHEN NOT is_scanned THEN targets END AS target
          {writer.format_match("b", relation.target, "target")}
          CALL (a, b) {{ MATCH (a){edge}(b) RETURN collect(edge) AS edges }}
          UNWIND edges AS edge RETURN edge
        }}
        WITH DISTINCT edge"""
    rows = {"sources": writer.get_keys(relation.source, groups), "targets": list(groups.values())}
    return _read_relationships(writer, relation, text, rows=rows)


def _read_relationships(writer: Writer, relation: Relation, match: str, **parameters: Any) -> dict[Pair, Relationships]:
    """`match` is Cypher that binds `edge`."""
    text = f"{match} RETURN collect({format_row(writer.schema, relation)} + [edge.{SENT_TIMES}])"
    pairs: dict[Pair, Relationships] = {}
    for number, source, target, *values in writer.read_value(text, **parameters):
        pairs.setdefault(_orient_pair(relation, source, target), {})[number] = _decode_events(*values)
    return pairs


def _create_relationships(writer: Writer, relation: Relation, rows: Columns, properties: dict[str, str]) -> None:
    entries = ", ".join(f"{quote(name)}: $rows.{column}[row]" for column, name in properties.items())
    text = f"""
        {writer.format_merge("sources", relation.source)}
        {writer.format_merge("targets", relation.target)}
        UNWIND range(0, size($rows.source) - 1) AS row
        WITH row, sources[$rows.source[row]] AS a, targets[$rows.target[row]] AS b
        CREATE (a)-[:{quote(relation.type)} {{{entries}}}]->(b)"""
    rows = {name: values for name, values in rows.items() if values.count(None) < len(values)}
    for end in ("source", "target"):
        rows |= encode_keys(end, writer.convert_ids(getattr(relation, end), rows[end]))
    writer.run_statement(text, {"rows": rows})


def _update_relationships(writer: Writer, relation: Relation, rows: Columns, properties: dict[str, str]) -> None:
    values = {column: f"$rows.{column}[row]" for column in properties}
    # An unchanged time keeps its type, which in a graph that others made may be temporal.
    new_time, time = values["time"], f"edge.{quote(relation.time)}"
    is_changed = f"coalesce({format_seconds(relation)} <> {new_time}, true)"
    values["time"] = f"CASE WHEN {is_changed} THEN coalesce({new_time}, {time}) ELSE {time} END"
    # No hint forces a seek by number. In this form, a plan that scans does so once, and not for each row.
    text = f"""
        MATCH ()-[edge]->() WHERE id(edge) IN $numbers WITH edge, $indices[toString(id(edge))] AS row
        SET {", ".join(f"edge.{quote(name)} = {values[column]}" for column, name in properties.items())}"""
    numbers = rows.pop("number")
    indices = {str(number): index for index, number in enumerate(numbers)}
    writer.run_statement(text, {"numbers": numbers, "indices": indices, "rows": rows})
