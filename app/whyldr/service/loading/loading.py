"""Loading a source into the graph."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial

import orjson
import polars as pl

from whyldr.errors import ConflictError
from whyldr.events.contents import Contents
from whyldr.events.merging import PAIR, partition_by_pair, sort_into_batches
from whyldr.graph.changes import Change
from whyldr.ingest.inference.graph_drafts import draft_graph
from whyldr.schema.schema import NodeType
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data import discovery, writes
from whyldr.store.data.counts import count_elements
from whyldr.store.records import metadata

BATCH_ROWS = 10_000


def load(database: Database, source: str, contents: Contents, advance: Callable[[int], None] = lambda _: None) -> None:
    with mark_loading(database, source, contents):
        for change in list_batches(contents):
            metadata.run_locked(database, partial(writes.apply_changes, changes=[change], is_load=True))
            advance(len(change))


@contextmanager
def mark_loading(database: Database, source: str, contents: Contents) -> Iterator[None]:
    """Stores the schema. The store lists the source as loading until the block ends without an error."""

    def mark(transaction: Transaction, state: metadata.State, loading: bool) -> None:
        schema = state.schema.merge(contents.schema) if state.schema else contents.schema
        schema = discovery.detect_times(transaction, schema) if contents.in_place else schema
        others = [name for name in state.loading if name != source]
        columns = orjson.loads(state.relation_columns) | {relation.name: None for relation, _ in contents.edges}
        columns |= {name: column for column, names in contents.relation_columns.items() for name in names}
        values = {"schema": metadata.encode_schema(schema), "relation_columns": orjson.dumps(columns).decode()}
        metadata.update_state(transaction, loading=others + [source] * loading, **values)

    own_types = check_labels(database, contents)
    metadata.create_store(database)
    writes.create_key_constraints(database, own_types)
    metadata.run_locked(database, partial(mark, loading=True))
    yield
    metadata.run_locked(database, partial(mark, loading=False))


def check_labels(database: Database, contents: Contents) -> list[NodeType]:
    """Refuses a new type whose label already has nodes. Returns the types that need a key constraint."""
    if contents.in_place:
        return []
    schema = contents.schema
    # Counted before the schema is read, because a concurrent load stores its schema before its nodes.
    node_counts = count_elements(database, replace(schema, relations=()))["nodes"]
    stored_schema = metadata.read_state(database).schema
    new_types = [node for node in schema.types if not stored_schema or node.label not in stored_schema.labels]
    if foreign_labels := [node.label for node in new_types if node_counts[node.label]]:
        raise ConflictError(
            f"Neo4j already has nodes labelled {', '.join(foreign_labels)}, and whyldr has no record of them. "
            "Nothing was written. To recommend from them, run `whyldr init --from-neo4j`. "
            "Otherwise use other labels or another database, or delete those nodes."
        )
    return new_types if schema.existing else list(schema.types)


def draft_from_neo4j(database: Database) -> str:
    types, relations, notes = discovery.discover(database)
    return draft_graph(types, relations, notes)


def row_count(contents: Contents) -> int:
    return sum(len(table) for _, table in [*contents.nodes, *contents.edges, *contents.annotations])


def list_node_ids(contents: Contents) -> dict[str, list[pl.Series]]:
    """By label, the columns that name its nodes. Posts have no ids of their own."""
    ids: dict[str, list[pl.Series]] = defaultdict(list)
    for label, table in contents.nodes:
        ids[label].append(table["id"])
    for relation, table in contents.edges:
        ids[relation.source].append(table["source"])
        ids[relation.target].append(table["target"])
    for kind, table in contents.annotations:
        ids[kind.user].append(table["user"])
        ids[kind.resource].append(table["resource"])
        if kind.tag:
            ids[kind.tag].append(table["tags"].explode().drop_nulls())
    return ids


def counts(contents: Contents) -> dict[str, dict[str, int]]:
    """The nodes and edges that the source would make in an empty graph."""
    nodes = {label: pl.concat(columns).n_unique() for label, columns in list_node_ids(contents).items()}
    edges = {
        relation.name: sum(part.n_unique(PAIR) for part in partition_by_pair(table))
        for relation, table in contents.edges
    }
    for kind, table in contents.annotations:
        made, on, *tagged = kind.relations()
        nodes[kind.label] = edges[made.name] = edges[on.name] = len(table)
        edges |= {relation.name: int(table["tags"].list.len().sum()) for relation in tagged}
    return {"nodes": nodes, "edges": edges}


def list_batches(contents: Contents) -> Iterator[Change]:
    for label, table in contents.nodes:
        for part in table.iter_slices(BATCH_ROWS):
            rows = part.to_dicts()
            ids = [row.pop("id") for row in rows]
            properties = [{key: value for key, value in row.items() if value is not None} for row in rows]
            yield Change("nodes", label, {"id": ids, "properties": properties})
    # Sorted, a node's rows fall in one batch, and neighbours in the graph are neighbours on disk.
    for kind, table in contents.annotations:
        for part in table.sort("user", "resource").iter_slices(BATCH_ROWS):
            yield Change("annotations", kind.label, part.to_dict(as_series=False))
    for relation, table in contents.edges:
        for part in sort_into_batches(table, BATCH_ROWS):
            yield Change("edges", relation.name, part.to_dict(as_series=False))
