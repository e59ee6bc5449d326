"""whyldr's record in the graph: the format, the schema, and the ordered log of changes."""

import re
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import lru_cache
from typing import Any

import orjson
from pydantic import TypeAdapter

from whyldr.errors import ConflictError
from whyldr.graph.changes import Change
from whyldr.metapath.cypher import quote
from whyldr.schema.schema import RECOMMENDED, Schema
from whyldr.store.connection.database import Database, Result, Rows, Transaction, load_queries

FORMAT = 2

LOG_PAGE = 100
MAX_PROPERTY_ROWS = 1_000_000  # of property updates, logged under one model
MIN_ROWS_PER_ENTRY = 10  # what a log entry of property updates counts as, so that small ones are bounded too
LIVE_WRITE_RETENTION_SECONDS = 7 * 86_400
KEY_CONSTRAINT_PREFIX = "whyldr_key_"
QUERIES = load_queries("store")


@dataclass(frozen=True)
class State:
    schema: Schema | None = None
    loading: Sequence[str] = ()  # sources whose load began and has not ended
    logging: bool = False  # off until a snapshot is first read, as nothing follows the log before
    position: int = 0
    trimmed: int = 0  # the log starts after this position
    rows: int = 0  # logged in all, and counting towards retraining
    active: int | None = None
    erasure_keys: Sequence[str] = ()  # empty until the first erasure
    live_writes: int = 0  # the number of the latest HTTP write
    live_writes_trimmed: float = 0  # the time of the latest HTTP write that a sync no longer knows of
    relation_columns: str = "{}"  # JSON: by relation name, the `relation_column` that it was last loaded from
    restored: float = 0  # when a restore last replaced the store

    def require_schema(self) -> Schema:
        if self.schema is None:
            raise ConflictError("The graph has no data yet. Run `whyldr load` first.")
        return self.schema

    def require_loaded(self) -> None:
        self.require_schema()
        if self.loading:
            raise ConflictError(
                f"The load of {self.loading[0]} has not finished. If it was interrupted, run it again, "
                "or keep the rows that it wrote with `whyldr db abandon-loads`."
            )


def read_state(database: Database) -> State:
    rows = database.query(QUERIES["read"])
    return run_locked(database, lambda _, migrated: migrated) if _needs_migration(rows) else _decode_state(rows)


def run_locked(database: Database, work: Callable[[Transaction, State], Result]) -> Result:
    """Waits until no other write is under way, and keeps them out until `work` is committed. Migrates first."""

    def migrate_or_work(transaction: Transaction, rows: Rows) -> list[Result]:
        if _needs_migration(rows):
            from whyldr.store.migrations import run_migration_step  # it imports polars, which a list does not need

            run_migration_step(transaction, rows[0]["store"])
            return []
        return [work(transaction, _decode_state(rows))]

    while not (results := database.transact_locked(QUERIES["lock"], migrate_or_work)):
        pass
    return results[0]


def create_store(database: Database) -> None:
    """Also adds the constraints that a store of an earlier release lacks."""
    for constraint in QUERIES["constraints"].split(";"):
        database.query(constraint)
    database.query(QUERIES["create"], format=FORMAT)


def update_state(transaction: Transaction, **values: Any) -> None:
    names_exported_type = "schema" in values and decode_schema(values["schema"]).has_relation_type(RECOMMENDED)
    if names_exported_type and transaction.run(QUERIES["find exported list"]).value():
        raise ConflictError(
            f"The graph has {RECOMMENDED} relationships from `whyldr export --to-neo4j`, which must not be trained on. "
            "Remove or rename that relation in the dataset file, or delete them first: "
            f"MATCH ()-[r:{RECOMMENDED}]->() WHERE r.whyldr_export IS NOT NULL DELETE r"
        )
    transaction.run(QUERIES["update"], values=values)


def abandon_loads(database: Database) -> Sequence[str]:
    """Clears the list of unfinished loads, and returns it."""

    def clear_loading(transaction: Transaction, state: State) -> Sequence[str]:
        update_state(transaction, loading=[])
        return state.loading

    return run_locked(database, clear_loading)


def encode_schema(schema: Schema) -> str:
    return TypeAdapter(Schema).dump_json(schema).decode()


@lru_cache(maxsize=8)
def decode_schema(text: str) -> Schema:
    return TypeAdapter(Schema).validate_json(text)


def record_changes(
    transaction: Transaction, logged: Sequence[Change], nodes: int, edges: int, property_rows: int = 0
) -> None:
    """Counts the nodes and edges that a write added, and appends to the log if that is on.

    `property_rows` of the `logged` rows only update the properties of existing nodes.
    """
    transaction.run(
        QUERIES["record"],
        changes=orjson.dumps(logged),
        rows=sum(map(len, logged)) - property_rows,
        nodes=nodes,
        edges=edges,
        property_rows=property_rows and max(property_rows, MIN_ROWS_PER_ENTRY),
        max_property_rows=MAX_PROPERTY_ROWS,
    )


def holds_others_data(database: Database) -> bool:
    """Whether the graph has other numbers of nodes or edges than whyldr's writes left."""
    return database.scan(QUERIES["foreign"])[0]["found"]


def read_log(database: Database, after: int, until: int) -> Iterator[tuple[int, list[Change]]]:
    for start in range(after, until, LOG_PAGE):
        for row in database.query(QUERIES["changes"], after=start, until=min(start + LOG_PAGE, until)):
            yield row["position"], [Change(**change) for change in orjson.loads(row["changes"])]


def trim_log(database: Database, position: int) -> None:
    """Deletes the log up to `position`, and the expired hashes of HTTP writes."""
    database.query(QUERIES["trim"], position=position)
    while database.query(QUERIES["trim live writes"], time=time.time() - LIVE_WRITE_RETENTION_SECONDS)[0]["gone"]:
        pass


def delete_exported_lists(database: Database, before: datetime | None = None) -> None:
    while database.query(QUERIES["delete exported lists"], before=before)[0]["gone"]:
        pass


def delete_metadata(database: Database) -> None:
    """Removes whyldr's own nodes, exported lists and constraints, and none of the data."""
    delete_exported_lists(database)
    while database.query(QUERIES["forget"])[0]["gone"]:
        pass
    key_constraints = [row["name"] for row in database.query(QUERIES["key constraints"], prefix=KEY_CONSTRAINT_PREFIX)]
    for name in re.findall(r"CONSTRAINT (\w+)", QUERIES["constraints"]) + key_constraints:
        database.query(f"DROP CONSTRAINT {quote(name)} IF EXISTS")


def _needs_migration(rows: Rows) -> bool:
    return bool(rows) and rows[0]["store"]["format"] < FORMAT


def _decode_state(rows: Rows) -> State:
    if not rows:
        return State()
    node = rows[0]["store"]
    if node["format"] > FORMAT:
        raise ConflictError(
            f"This store has format {node['format']}, from a newer whyldr; this one reads {FORMAT}. Upgrade whyldr."
        )
    if "restoring" in node:
        raise ConflictError("A restore has not finished. If it was interrupted, run `whyldr db restore` again.")
    values = {name: node[name] for name in State.__dataclass_fields__ if name in node}
    values["schema"] = node.get("schema") and decode_schema(node["schema"])
    return State(**values)
