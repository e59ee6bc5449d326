"""Writes to the data. Loads and HTTP requests all go through `apply_changes`."""

import time
from collections.abc import Callable, Iterable, Sequence

from whyldr.graph.changes import Change
from whyldr.metapath.cypher import quote
from whyldr.schema.schema import NodeType, Schema
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data.live_writes import record_live_write
from whyldr.store.data.statements import Writer
from whyldr.store.records import metadata
from whyldr.store.records.erasures import enforce_erasures


def write(
    database: Database, changes_for: Callable[[Schema], Sequence[Change]], *, is_load: bool = False
) -> tuple[int, list[Change]]:
    """Commits the changes and their log entry together. Returns the log's position, and the logged changes."""
    return metadata.run_locked(
        database,
        lambda transaction, state: apply_changes(transaction, state, changes_for(_get_schema(state)), is_load=is_load),
    )


def apply_changes(
    transaction: Transaction, state: metadata.State, changes: Sequence[Change], *, is_load: bool
) -> tuple[int, list[Change]]:
    """`write`, within a transaction that holds the store's lock."""
    schema = _get_schema(state)
    writer = Writer(transaction, schema, None if is_load else int(time.time()))
    allowed = (enforce_erasures(transaction, state, change, is_load) for change in changes)
    made = [logged for change in allowed if len(change) and (logged := writer.apply_change(change)) is not None]
    if made:
        counts = writer.added_node_count, writer.added_edge_count, writer.property_row_count
        metadata.record_changes(transaction, made if state.logging else [], *counts)
        if not (is_load or schema.existing):
            record_live_write(transaction, schema, made)
    return state.position + bool(made and state.logging), made


def create_key_constraints(database: Database, types: Iterable[NodeType]) -> None:
    for node in types:
        name, label = quote(metadata.KEY_CONSTRAINT_PREFIX + node.label), quote(node.label)
        database.query(f"CREATE CONSTRAINT {name} IF NOT EXISTS FOR (n:{label}) REQUIRE n.{quote(node.key)} IS UNIQUE")


def _get_schema(state: metadata.State) -> Schema:
    (schema := state.require_schema()).require_writable()
    return schema
