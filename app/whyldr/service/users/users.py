"""Erasing a user for good, and exporting what is held about one."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import partial
from typing import Any

import polars as pl
from filelock import FileLock
from pydantic import ValidationError

from whyldr.atomic_output import replace_atomically
from whyldr.errors import InvalidError, NotFoundError, UnavailableError
from whyldr.events.contents import Contents
from whyldr.metapath import parser
from whyldr.neo4j_server import is_new_home
from whyldr.schema.schema import NodeType
from whyldr.service.serving import edits
from whyldr.settings import Settings
from whyldr.store.connection.database import Database, connect_database
from whyldr.store.data import nodes, tables, writes
from whyldr.store.records import erasures, metadata
from whyldr.store.records.erasures import ErasureRecord

RECORD_FILE = "erasures.json"  # in the home: a copy that outlives the graph


def erase_user(database: Database, settings: Settings, id: str) -> bool:
    """Whether the graph had the user. The id is recorded either way, as a later file may have it."""
    _, changes = writes.write(database, partial(edits.delete_node, _get_user_type(database).label, id))
    copy_erasures(database, settings)
    return bool(changes)


def lift_erasure(database: Database, settings: Settings, id: str) -> None:
    ids = [_get_user_type(database).clean_id(id)]
    if not metadata.run_locked(
        database, lambda transaction, state: erasures.lift_erasures(transaction, state.erasure_keys, ids)
    ):
        raise NotFoundError(f"The user {id!r} is not erased.")
    copy_erasures(database, settings)


def export_user(database: Database, id: str) -> dict[str, Any]:
    state, user_type = metadata.read_state(database), _get_user_type(database)
    id = user_type.clean_id(id)
    if database.read(lambda transaction: erasures.find_erased(transaction, state.erasure_keys, [id])):
        raise NotFoundError(f"The user {id!r} is erased. The graph holds only a keyed hash of the id.")
    user = nodes.read_node(database, user_type, id)
    return user | {"relationships": nodes.read_relationships(database, state.require_schema(), user_type, id)}


def copy_erasures(database: Database, settings: Settings) -> None:
    """Merges the graph's record into the home's copy."""
    if (record := database.read(erasures.read_record)).erasures:
        path = settings.home.expanduser() / RECORD_FILE
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")), replace_atomically(path) as temporary_path:
            temporary_path.touch(0o600)
            temporary_path.write_text(read_erasure_copy(settings).merge(record).model_dump_json())


def read_erasure_copy(settings: Settings) -> ErasureRecord:
    path = settings.home.expanduser() / RECORD_FILE
    try:
        return ErasureRecord.model_validate_json(path.read_bytes()) if path.exists() else ErasureRecord()
    except ValidationError:
        raise InvalidError(f"{path} is damaged. Delete it: the next erasure copies the graph's record again.") from None


def reapply_erasures(database: Database, settings: Settings) -> int:
    """Repeats the erasures that only the home's copy has, as after a restore. Returns the number of users deleted."""
    copy = read_erasure_copy(settings)
    if not copy.erasures:
        return 0
    metadata.create_store(database)
    stored, schema = database.read(erasures.read_record), metadata.read_state(database).schema
    if not copy.select_newer(stored):
        return 0
    ids: list[str] = []
    if schema and schema.writable and (label := erasures.get_user_label(schema)) and schema.node(label).key:
        all_ids = database.read(partial(tables.read_ids, node=schema.node(label)))
        ids = stored.merge(copy).select_erased(all_ids)
    # The users go first, so that a run that is interrupted is repeated.
    for id in ids:
        writes.write(database, partial(edits.delete_node, label or "", id), is_load=True)
    metadata.run_locked(database, lambda transaction, _: erasures.merge_record(transaction, copy))
    return len(ids)


@contextmanager
def preserve_erasures(settings: Settings) -> Iterator[None]:
    """For a block that replaces the graph with an older one."""
    if not is_new_home(settings):
        # The graph may be damaged. The home's copy then lacks only what other replicas erased.
        with suppress(UnavailableError), connect_database(settings) as database:
            copy_erasures(database, settings)
    has_erasures = bool(read_erasure_copy(settings).erasures)
    yield
    if has_erasures:
        with connect_database(settings) as database:
            reapply_erasures(database, settings)


def drop_erased_rows(database: Database, contents: Contents) -> Contents:
    """Without the rows that name an erased user. A note counts them."""
    record, skipped_counts = database.read(erasures.read_record), []
    if not record.erasures:
        return contents

    def filter_rows(action: str, name: str, table: pl.DataFrame) -> pl.DataFrame:
        row_count = len(table)
        for column in erasures.list_user_columns(contents.schema, action, name):
            table = table.filter(~pl.col(column).is_in(record.select_erased(table[column].unique())))
        skipped_counts.append(row_count - len(table))
        return table

    filtered = replace(
        contents,
        nodes=[(label, filter_rows("nodes", label, table)) for label, table in contents.nodes],
        edges=[(each, filter_rows("edges", each.name, table)) for each, table in contents.edges],
        annotations=[(kind, filter_rows("annotations", kind.label, table)) for kind, table in contents.annotations],
    )
    notes = [f"Skipped rows of erased users: {sum(skipped_counts):,}."] if any(skipped_counts) else []
    return replace(filtered, notes=contents.notes + notes)


def _get_user_type(database: Database) -> NodeType:
    schema = metadata.read_state(database).require_schema()
    return schema.node(parser.get_target(schema).start)
