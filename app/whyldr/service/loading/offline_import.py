"""A large first load into the managed server, through Neo4j's offline importer."""

import shutil
from contextlib import closing
from typing import Any

from whyldr import neo4j_server as server
from whyldr.errors import ConflictError
from whyldr.events.contents import Contents
from whyldr.neo4j_server.admin import describe_failure, run_admin_tool
from whyldr.neo4j_server.data import replace_data
from whyldr.schema.schema import Schema
from whyldr.service.loading import loading
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.data.import_files import ImportWriter, NotImportableError
from whyldr.store.records import metadata
from whyldr.store.records.metadata import FORMAT

MIN_ROW_COUNT = 150_000  # with fewer rows, starting the importer's JVM costs more than it saves


def is_import_faster(settings: Settings, contents: Contents) -> bool:
    return not (settings.neo4j_uri or contents.schema.existing) and loading.row_count(contents) >= MIN_ROW_COUNT


def import_contents(settings: Settings, source: str, contents: Contents) -> None:
    """Replaces an empty database atomically, or raises NotImportableError. The caller must not hold the server.

    The new store lists `source` as loading, until `finish_import` or a repeated load.
    """
    try:
        with (
            server.use_stopped_server(settings, _require_empty) as neo4j_directory,
            replace_data(neo4j_directory) as draft,
        ):
            if (neo4j_directory / "data").exists():  # the system database holds the logins
                ignore = shutil.ignore_patterns("neo4j")
                shutil.copytree(neo4j_directory / "data", draft / "data", ignore=ignore, dirs_exist_ok=True)
            writer = ImportWriter(draft)
            writer.write_contents(contents)
            options = writer.finish("WhyldrStore", _build_record(source, contents.schema, writer))
            if failure := run_admin_tool(settings, draft, "import full", "--max-off-heap-memory=25%", *options):
                raise NotImportableError(describe_failure(failure))
    except ConflictError:
        raise NotImportableError("another command is using Neo4j") from None


def finish_import(database: Database, source: str, contents: Contents) -> None:
    """Creates the constraints, which Community's importer cannot, and ends the load."""
    with loading.mark_loading(database, source, contents):
        pass


def _build_record(source: str, schema: Schema, writer: ImportWriter) -> dict[str, Any]:
    """The store's node as a transactional load leaves it before its last step."""
    record = {name: getattr(metadata.State(), name) for name in ("position", "trimmed", "rows", "logging")}
    record |= {"name": "whyldr", "format": FORMAT, "schema": metadata.encode_schema(schema), "loading": [source]}
    return record | {"nodes": writer.node_count, "edges": writer.edge_count}


def _require_empty(address: server.Address) -> None:
    with closing(Database(address)) as database:
        if database.query("MATCH (n) RETURN 1 LIMIT 1") or database.query("SHOW INDEXES WHERE type <> 'LOOKUP'"):
            raise NotImportableError("the database already has nodes or indexes")
