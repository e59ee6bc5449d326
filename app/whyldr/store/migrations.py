"""From an older layout of the graph to the current one."""

import math
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import orjson
from pydantic import TypeAdapter

from whyldr.events.pairs import Event
from whyldr.graph.changes import Change
from whyldr.schema.schema import Schema
from whyldr.store.connection.database import Database, Rows, Transaction, load_queries
from whyldr.store.data import edge_writes
from whyldr.store.data.discovery import detect_times
from whyldr.store.data.statements import Writer
from whyldr.store.records.metadata import FORMAT

ROWS_PER_STEP = 50_000
QUERIES = load_queries("store")


def migrate_store(database: Database) -> None:
    """Does nothing to a store that is empty or current."""

    def run_step(transaction: Transaction, rows: Rows) -> bool:
        if is_outdated := bool(rows) and rows[0]["store"]["format"] < FORMAT:
            _run_migration_step(transaction, rows[0]["store"])
        return is_outdated

    while database.transact_locked(QUERIES["lock"], run_step):
        pass


def _run_migration_step(transaction: Transaction, record: dict[str, Any]) -> None:
    """Call it under the store's lock until the format is `FORMAT`. Each step commits its own progress.

    The data of layout 1 is valid as it is. But its log lists the rows that were sent, where a null kept the stored
    value, and layout 2 lists the resulting events. Its schema does not say which relations have times.
    """
    values: dict[str, Any] = {"format": FORMAT, "migrated": None}
    if record.get("schema"):
        schema = TypeAdapter(Schema).validate_json(record["schema"])
        position, row_count = max(record.get("migrated", 0), record["trimmed"]), 0
        while position < record["position"] and row_count < ROWS_PER_STEP:
            position += 1
            # An entry costs a few round trips, however small it is.
            row_count += 200 + _migrate_log_entry(transaction, schema, position)
        if position < record["position"]:
            values = {"migrated": position}
        else:
            values["schema"] = TypeAdapter(Schema).dump_json(detect_times(transaction, schema)).decode()
    transaction.run(QUERIES["update"], values=values)


def _migrate_log_entry(transaction: Transaction, schema: Schema, position: int) -> int:
    """Returns its number of rows."""
    entries = transaction.run(QUERIES["changes"], after=position - 1, until=position, max_bytes=math.inf).value()[0]
    changes = [Change(**change) for _, entry in entries for change in orjson.loads(entry)]
    if any(change.action == "edges" for change in changes):
        migrated = list(_complete_changes(Writer(transaction, schema), changes))
        transaction.run(QUERIES["rewrite change"], position=position, changes=orjson.dumps(migrated))
    return sum(map(len, changes))


def _complete_changes(writer: Writer, changes: list[Change]) -> Iterator[Change]:
    """A pair takes its current event, which is where the log ends up. One that was deleted since keeps its row."""
    for change in changes:
        if change.action != "edges":
            yield change
            continue
        relation = writer.schema.get_relation(change.name)
        pairs = edge_writes.group_rows(relation, change.columns)
        stored = edge_writes.read_events(writer, relation, pairs)
        yield replace(change, columns=edge_writes.build_columns({pair: stored.get(pair, [Event()]) for pair in pairs}))
