"""Reading the stored graph, as columns in bounded chunks."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from whyldr.events.graph_builder import build_events
from whyldr.graph.events import EventTable
from whyldr.graph.graph import Graph
from whyldr.graph.nodes import NodeTable
from whyldr.graph.strings import StringArray
from whyldr.graph.take_backs import apply_take_backs
from whyldr.metapath.cypher import EACH_NODE, build_edge_query, format_id, has_key, quote
from whyldr.metapath.parser import get_target
from whyldr.metapath.path import Metapath, list_relations
from whyldr.ownership import get_personal_labels
from whyldr.schema.schema import NodeType, Relation, Schema
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data.nodes import convert_to_native
from whyldr.store.data.relationships import (
    ARRAY_PROPERTIES,
    RELATIONSHIP_SCHEMA,
    decode_relationships,
    format_seconds,
    merge_parallel_events,
)
from whyldr.store.records import metadata

CHUNK_NODE_COUNT = 50_000
MAX_UNCHUNKED_EDGES = 500_000  # a type with no more is read in one query


@dataclass(frozen=True)
class _NodeNumbers:
    """Neo4j's own numbers for one type's nodes, sorted, and the row that each has in the graph."""

    numbers: np.ndarray
    rows: np.ndarray

    def get_rows(self, numbers: np.ndarray) -> np.ndarray:
        """-1 for a node of another type, or one that was left out or created after its type was read."""
        if len(self.numbers) and (size := self.numbers[-1] + 2) < 50 * len(numbers):
            table = np.full(size, -1)  # several times faster than a search, where the numbers are dense
            table[self.numbers] = self.rows
            return table.take(numbers, mode="clip")
        positions = np.searchsorted(self.numbers, numbers)
        return np.where(np.append(self.numbers, -1)[positions] == numbers, np.append(self.rows, -1)[positions], -1)

    def list_chunks(self) -> list[list[int]]:
        return [
            self.numbers[start : start + CHUNK_NODE_COUNT].tolist()
            for start in range(0, len(self.numbers), CHUNK_NODE_COUNT)
        ]


def read_graph(database: Database) -> Graph:
    """Writes made meanwhile may be half in it. The log after its position completes them."""

    def start_logging(transaction: Transaction, state: metadata.State) -> metadata.State:
        metadata.update_state(transaction, logging=True)
        return state

    state = metadata.run_locked(database, start_logging)
    schema = state.require_schema()
    # One transaction, so that Neo4j reuses no node's number during the read.
    graph = database.read(lambda transaction: _read_graph(transaction, schema, schema.relations, None))
    return replace(graph, position=state.position, logged_row_count=state.rows)


def read_metapath_graph(database: Database, schema: Schema, path: Metapath) -> Graph:
    """Only what a projection needs: the edges of the path's relations, and the ids at its ends."""
    if any(step.is_derived for step in path):
        return read_graph(database)
    ends = {path[0].start, path[-1].end}
    return database.read(lambda transaction: _read_graph(transaction, schema, list_relations(path), ends))


def _read_graph(
    transaction: Transaction, schema: Schema, relations: Sequence[Relation], id_labels: Collection[str] | None
) -> Graph:
    """With `id_labels`, it reads only those types' ids, and no properties."""
    graph, numbers, is_whole = Graph(schema, {}, {}), {}, id_labels is None
    for label in schema.labels if is_whole else {end for edge in relations for end in (edge.source, edge.target)}:
        all_numbers = np.sort(
            np.array(transaction.run(f"MATCH (n:{quote(label)}) RETURN collect(id(n))").value()[0], np.int64)
        )
        numbers[label] = _NodeNumbers(all_numbers, np.arange(len(all_numbers)))
        if id_labels is None or label in id_labels or schema.existing:
            property_filter = _get_property_filter(schema, label) if is_whole else None
            has_names = label not in schema.annotation_labels or schema.existing  # a post's name is only a caption
            numbers[label], graph.nodes[label] = _read_nodes(
                transaction, schema.get_type(label), numbers[label], property_filter, has_names
            )
        else:
            blanks = StringArray.create_blank(len(all_numbers))
            graph.nodes[label] = NodeTable(blanks, blanks)
    timed_names = {kind.list_relations()[0].name for kind in schema.annotations}
    for relation in relations:
        has_events = not schema.is_annotation_relation(relation)
        has_times = has_events or relation.name in timed_names or schema.existing
        columns = {"time": format_seconds(relation)} if has_times else {}
        if has_events:
            columns |= {"weight": f"edge.{quote(relation.weight)}", "event_count": "size(edge.event_weights)"}
        graph.events[relation.name] = _read_events(transaction, graph, relation, numbers, columns if is_whole else {})
    graph.events.update(apply_take_backs(schema, graph.events) if is_whole else {})
    return graph


def _get_property_filter(schema: Schema, label: str) -> str | None:
    """Cypher on `value`. Of people's properties only flags are copied into a model."""
    if label in schema.annotation_labels:
        return None
    is_personal = label in get_personal_labels(schema) and label != get_target(schema).end
    return "value IS :: BOOLEAN" + (
        "" if is_personal else " | INTEGER | FLOAT | STRING | DATE | ZONED DATETIME | LOCAL DATETIME"
    )


def _read_nodes(
    transaction: Transaction, node: NodeType, numbers: _NodeNumbers, property_filter: str | None, has_names: bool
) -> tuple[_NodeNumbers, NodeTable]:
    """Leaves out a node with no key, and all that share one, as an id must name one node."""
    condition = (property_filter or "").replace("value", "a[key]")
    properties = (
        f", collect([key IN keys(a) WHERE NOT key IN $own AND {condition} | [key, a[key]]])" if condition else ""
    )
    name = f"coalesce(toStringOrNull(a.{quote(node.name)}), '')" if has_names else "''"
    query = f"""
        {EACH_NODE} WHERE {has_key("a", node)}
        RETURN collect(id(a)), collect({format_id("a", node)}), collect({name}){properties}"""
    columns: list[list[Any]] = [[], [], [], []]
    for chunk in numbers.list_chunks():
        for column, values in zip(
            columns, transaction.run(query, nodes=chunk, own=[node.key, node.name]).values()[0], strict=False
        ):
            column += values
    read_numbers, ids, names, property_lists = columns
    order = sorted(range(len(ids)), key=ids.__getitem__)
    if len(set(ids)) < len(ids):
        id_counts = Counter(ids)
        order = [index for index in order if id_counts[ids[index]] == 1]
    property_columns: dict[str, list[Any]] = defaultdict(lambda: [None] * len(order))
    for row, index in enumerate(order if property_lists else ()):
        for name, value in property_lists[index]:
            property_columns[name][row] = convert_to_native(value)
    numbers_by_row = np.array(read_numbers, np.int64)[order]
    rows = np.argsort(numbers_by_row)
    table = NodeTable.encode((ids[i] for i in order), (names[i] for i in order), dict(sorted(property_columns.items())))
    return _NodeNumbers(numbers_by_row[rows], rows), table


def _read_events(
    transaction: Transaction,
    graph: Graph,
    relation: Relation,
    numbers: dict[str, _NodeNumbers],
    columns: dict[str, str],
) -> EventTable:
    """`columns` are Cypher expressions on `edge`, by name."""
    sources, targets = numbers[relation.source], numbers[relation.target]
    is_unchunked = (
        transaction.run(f"MATCH ()-[:{quote(relation.type)}]->() RETURN count(*)").value()[0] <= MAX_UNCHUNKED_EDGES
    )
    query, chunks = build_edge_query(relation, *columns.values(), whole=is_unchunked), [np.empty((2 + len(columns), 0))]
    for parameters in [{}] if is_unchunked else ({"nodes": chunk} for chunk in sources.list_chunks()):
        chunks.append(
            np.array([np.fromiter(column, np.float64) for column in transaction.run(query, parameters).values()[0]])
        )
    events = pl.DataFrame(dict(zip(("source", "target", *columns), np.hstack(chunks), strict=True)), nan_to_null=True)
    events = events.with_columns(pl.exclude("weight", "time").cast(pl.Int64, strict=False))
    if "event_count" in events and (has_arrays := events["event_count"].is_not_null()).any():
        owners = events.filter(has_arrays)["source"].unique().sort().to_numpy()
        arrays = _read_event_arrays(transaction, relation, _NodeNumbers(owners, owners))
        events = pl.concat([events.filter(~has_arrays), arrays], how="diagonal")
    ends = {"source": sources, "target": targets}
    events = events.with_columns(**{name: nodes.get_rows(events[name].to_numpy()) for name, nodes in ends.items()})
    events = events.filter(pl.min_horizontal(*ends) >= 0).drop("event_count", strict=False)
    if graph.schema.existing:
        events = merge_parallel_events(
            relation, events if "weight" in events else events.with_columns(weight=pl.lit(1.0))
        )
    return build_events(graph.schema, relation, len(sources.rows), events)


def _read_event_arrays(transaction: Transaction, relation: Relation, owners: _NodeNumbers) -> pl.DataFrame:
    arrays = ", ".join(f"edge.{name}" for name in ARRAY_PROPERTIES.values())
    query = f"""
        {EACH_NODE} MATCH (a)-[edge:{quote(relation.type)}]->(b) WHERE edge.event_weights IS NOT NULL
        RETURN collect([0, id(a), id(b), null, null, {arrays}])"""
    schema = dict(RELATIONSHIP_SCHEMA) | {"source": pl.Int64(), "target": pl.Int64()}
    chunks = (transaction.run(query, nodes=chunk).value()[0] for chunk in owners.list_chunks())
    return pl.concat(decode_relationships(pl.DataFrame(rows, schema, orient="row")).drop("number") for rows in chunks)
