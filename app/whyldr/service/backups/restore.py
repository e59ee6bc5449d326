"""Replacing the graph and the models with a backup's, and repeating the erasures that came after it."""

import os
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from whyldr.errors import UnavailableError
from whyldr.neo4j_server import dumps, is_new_home
from whyldr.service.backups import backup_files, maintenance
from whyldr.service.loading.offline_import import open_importer
from whyldr.service.startup import prepare_store
from whyldr.service.users import erasure_copy
from whyldr.settings import Settings
from whyldr.store.backup import offline, writing
from whyldr.store.backup.chunks import GraphSummary
from whyldr.store.connection.database import connect_database
from whyldr.store.data.import_files import ImportWriter, NotImportableError

MIN_IMPORT_BYTES = 1_000_000  # of the compressed graph: about 150,000 nodes and relationships


def restore_backup(settings: Settings, backup_path: Path) -> None:
    staging_directory = settings.models.resolve() / maintenance.STAGING_DIRECTORY
    with maintenance.lock_maintenance(settings):
        staging_directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        staging_directory.mkdir(mode=0o700)
        summary = backup_files.extract_backup(backup_path, staging_directory)
        if not is_new_home(settings):
            # The graph may be damaged. The home's copy then lacks only what other replicas erased.
            with suppress(UnavailableError), connect_database(settings) as database:
                erasure_copy.copy_erasures(database, settings)
        if not settings.neo4j_uri:
            maintenance.require_idle_server(settings)  # to refuse now, and not after the import
        graph_path = staging_directory / (backup_files.GRAPH_MEMBER if summary else backup_files.DUMP_MEMBER)
        with graph_path.open("rb") as file, TemporaryFile(dir=staging_directory) as scratch_file:
            if summary and (settings.neo4j_uri or not summary.has_data):
                with connect_database(settings) as database:
                    writing.import_graph(database, summary, file, scratch_file)
                    prepare_store(database, settings)
            elif summary:
                _replace_database(settings, summary, file, scratch_file)
            else:
                dumps.load_dump(settings, file, backup_path)
                with connect_database(settings) as database:
                    prepare_store(database, settings)
        maintenance.delete_models(settings)
        for model_directory in staging_directory.glob(f"{backup_files.MODELS_MEMBER}/*"):
            if not (target := settings.models / model_directory.name).exists():  # a service may have rebuilt it
                model_directory.rename(target)


def holds_data(settings: Settings) -> bool:
    if is_new_home(settings):
        return False
    with connect_database(settings) as database:
        return bool(database.query("MATCH (n) RETURN 1 LIMIT 1"))


def _replace_database(settings: Settings, summary: GraphSummary, file: IO[bytes], scratch_file: IO[bytes]) -> None:
    """The new database is complete, erasures included, before it is swapped in. So a kill leaves the old or the new."""
    scratch_settings = maintenance.get_scratch_settings(settings)
    writer = _import_offline(scratch_settings, file, scratch_file)
    with connect_database(scratch_settings) as database:
        for statement in summary.index_statements:
            database.query(statement)
        if writer:
            offline.complete_import(database, writer, scratch_file)
        else:
            writing.import_graph(database, summary, file, scratch_file)
        prepare_store(database, settings)
    dumps.move_database(scratch_settings, settings)


def _import_offline(settings: Settings, file: IO[bytes], deferred_file: IO[bytes]) -> ImportWriter | None:
    """None if the graph is too small for the importer to be faster, or if that cannot take it."""
    if file.seek(0, os.SEEK_END) >= MIN_IMPORT_BYTES:
        with suppress(NotImportableError):
            with open_importer(settings) as writer:
                offline.append_graph(writer, file, deferred_file)
            return writer
    return None
