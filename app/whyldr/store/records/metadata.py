"""whyldr's record in the graph: the format, the schema, and the ordered log of changes."""

import math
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
from whyldr.schema.schema import OWN_PREFIX, RECOMMENDED, Schema
from whyldr.store.connection.database import Database, Result, Rows, Transaction, load_queries

FORMAT = 2

LOG_PAGE_SIZE = 1_000
MAX_PAGED_ENTRY_BYTES = 20_000  # a larger log entry is read on its own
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
    has_aliases: bool = False  # users have been merged
    live_writes: int = 0  # the number of the latest HTTP write
    live_writes_trimmed: float = 0  # the time of the latest HTTP write that a sync no longer knows of
    catalog_writes_trimmed: float = 0  # the same, of the writes to anything but users' pairs and posts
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


@dataclass
class WriteCounts:
    nodes: int = 0  # added, net of deletions
    edges: int = 0
    property_rows: int = 0  # logged rows that only update the properties of an existing node


def read_state(database: Database) -> State:
    return _decode_state(database.query(QUERIES["read"]))


def run_locked(database: Database, work: Callable[[Transaction, State], Result]) -> Result:
    """Waits until no other write is under way, and keeps them out until `work` is committed."""
    return database.transact_locked(QUERIES["lock"], lambda transaction, rows: work(transaction, _decode_state(rows)))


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
    transaction: Transaction,
    logged: Sequence[Change],
    counts: WriteCounts,
    digests: Sequence[int] = (),
    deletions: Sequence[int] = (),
    changes_catalog: bool = False,
) -> None:
    """Tallies a write, appends `logged` to the log if that is on, and keeps an HTTP write's hashes for later loads."""
    hashes = {"time": time.time(), "digests": digests, "deletions": deletions or None}
    # One map, as Neo4j plans again for each combination of its parameters' types and sizes.
    values = {
        "changes": orjson.dumps(logged) if logged else None,
        "rows": sum(map(len, logged)) - counts.property_rows,
        "nodes": counts.nodes,
        "edges": counts.edges,
        "property_rows": counts.property_rows and max(counts.property_rows, MIN_ROWS_PER_ENTRY),
        "max_property_rows": MAX_PROPERTY_ROWS,
        "hashes": [hashes | {"changes_catalog": changes_catalog or None}] * bool(digests or deletions),
    }
    transaction.run(QUERIES["record"], write=values)


def list_own_labels(transaction: Transaction) -> list[str]:
    """Those of whyldr's records."""
    return transaction.run(QUERIES["own labels"], prefix=OWN_PREFIX).value()


def holds_others_data(database: Database) -> bool:
    """Whether the graph has other numbers of nodes or edges than whyldr's writes left."""
    patterns = (f"(:{quote(label)})" for label in database.read(list_own_labels))
    record_count = sum(database.scan(f"MATCH {pattern} RETURN count(*) AS n")[0]["n"] for pattern in patterns)
    return database.scan(QUERIES["foreign"], records=record_count)[0]["found"]


def read_log(database: Database, after: int, until: int) -> Iterator[tuple[int, list[Change]]]:
    def read_page(start: int, end: int, max_bytes: float) -> list[list[Any]]:
        return database.query(QUERIES["changes"], after=start, until=end, max_bytes=max_bytes)[0]["entries"]

    for start in range(after, until, LOG_PAGE_SIZE):
        for position, entry in read_page(start, min(start + LOG_PAGE_SIZE, until), MAX_PAGED_ENTRY_BYTES):
            for _, text in [(position, entry)] if entry else read_page(position - 1, position, math.inf):
                yield position, [Change(**change) for change in orjson.loads(text)]


def trim_log(database: Database, position: int) -> None:
    """Deletes the log up to `position`, and the expired hashes of HTTP writes, in batches that hold up no write."""
    database.query(QUERIES["mark trimmed"], position=position)
    _repeat_deletion(database, QUERIES["trim"], position=position)
    _repeat_deletion(database, QUERIES["trim live writes"], time=time.time() - LIVE_WRITE_RETENTION_SECONDS)


def delete_exported_lists(database: Database, before: datetime | None = None) -> None:
    _repeat_deletion(database, QUERIES["delete exported lists"], before=before)


def delete_metadata(database: Database) -> None:
    """Removes whyldr's own nodes, exported lists and constraints, and none of the data."""
    delete_exported_lists(database)
    for label in database.read(list_own_labels):
        query = f"MATCH (own:{quote(label)}) WITH own LIMIT 1000 DETACH DELETE own RETURN count(*) AS gone"
        _repeat_deletion(database, query)
    rows = database.query(QUERIES["key constraints"], prefix=KEY_CONSTRAINT_PREFIX)
    key_constraints = [("CONSTRAINT", row["name"]) for row in rows]
    for kind, name in re.findall(r"(CONSTRAINT|INDEX) (\w+)", QUERIES["constraints"]) + key_constraints:
        database.query(f"DROP {kind} {quote(name)} IF EXISTS")


def is_outdated(database: Database) -> bool:
    """Whether the store has an older layout, which `migrations.migrate_store` converts."""
    return any(row["store"]["format"] < FORMAT for row in database.query(QUERIES["read"]))


def _repeat_deletion(database: Database, query: str, **parameters: Any) -> None:
    while database.query(query, **parameters)[0]["gone"]:
        pass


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
    if node["format"] < FORMAT:
        raise ConflictError(f"This store has format {node['format']}. Run `whyldr status`, which migrates it.")
    values = {name: node[name] for name in State.__dataclass_fields__ if name in node}
    values["schema"] = node.get("schema") and decode_schema(node["schema"])
    return State(**values)
