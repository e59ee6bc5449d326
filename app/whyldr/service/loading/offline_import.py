"""A large first load into the managed server, through Neo4j's offline importer."""

import shutil
from collections.abc import Iterator
from contextlib import closing, contextmanager

import polars as pl

from whyldr import neo4j_server as server
from whyldr.errors import ConflictError
from whyldr.events.contents import Contents
from whyldr.neo4j_server.admin import describe_failure, run_admin_tool
from whyldr.neo4j_server.data import replace_data
from whyldr.service.loading.source_tables import count_rows
from whyldr.service.loading.stored_schema import encode_relation_columns
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.data.import_files import ImportWriter, NotImportableError
from whyldr.store.records import metadata

MIN_ROW_COUNT = 150_000  # with fewer rows, starting the importer's JVM costs more than it saves


def is_import_faster(settings: Settings, contents: Contents) -> bool:
    return not (settings.neo4j_uri or contents.schema.existing) and count_rows(contents) >= MIN_ROW_COUNT


def import_contents(settings: Settings, source: str, contents: Contents) -> None:
    """Leaves the store as `begin_load` and the batches would, but with no constraints."""
    with open_importer(settings) as writer:
        writer.append_contents(contents)
        record = {name: getattr(metadata.State(), name) for name in ("position", "trimmed", "rows", "logging")}
        record |= {"name": "whyldr", "format": metadata.FORMAT, "schema": metadata.encode_schema(contents.schema)}
        record |= {"relation_columns": encode_relation_columns(metadata.State(), contents), "loading": [source]}
        record |= {"nodes": writer.node_count, "edges": writer.edge_count}
        writer.append_nodes(["WhyldrStore"], 1, pl.DataFrame([record]))


@contextmanager
def open_importer(settings: Settings) -> Iterator[ImportWriter]:
    """What the block appends replaces an empty database atomically, or NotImportableError is raised.

    The caller must not hold the server.
    """
    try:
        with server.use_stopped_server(settings, _require_empty) as directory, replace_data(directory) as draft:
            if (directory / "data").exists():  # the system database holds the logins
                ignore = shutil.ignore_patterns("neo4j")
                shutil.copytree(directory / "data", draft / "data", ignore=ignore, dirs_exist_ok=True)
            yield (writer := ImportWriter(draft))
            options = ["--max-off-heap-memory=25%", *writer.list_options()]
            if failure := run_admin_tool(settings, draft, "import full", *options):
                raise NotImportableError(describe_failure(failure))
    except ConflictError:
        raise NotImportableError("another command is using Neo4j") from None


def _require_empty(address: server.Address) -> None:
    with closing(Database(address)) as database:
        if database.query("MATCH (n) RETURN 1 LIMIT 1") or database.query("SHOW INDEXES WHERE type <> 'LOOKUP'"):
            raise NotImportableError("the database already has nodes or indexes")
