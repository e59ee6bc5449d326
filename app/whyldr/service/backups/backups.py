"""Backup, restore and reset of the whole store."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryFile
from typing import IO

from whyldr import neo4j_server as server
from whyldr.atomic_output import OutputKind, replace_atomically
from whyldr.errors import InvalidError
from whyldr.neo4j_server import dumps
from whyldr.neo4j_server.locks import lock
from whyldr.service.backups import backup_files
from whyldr.service.users import users
from whyldr.service.versions import registry
from whyldr.settings import Settings
from whyldr.store.backup import reading, writing
from whyldr.store.backup.chunks import GraphSummary
from whyldr.store.connection.database import connect_database
from whyldr.store.records import metadata

STAGING_DIRECTORY = ".restore"  # inside models/ and neo4j/, each of which may be on another file system
PARTIAL_BACKUP_LINK = "partial-backup"  # in run/: a symlink to the file that a backup is writing
_MODEL_DIRECTORY_NAME = re.compile(r"\.?[0-9a-f]{32}(\..+)?")


def backup(settings: Settings, output_path: Path) -> int:
    """Returns the log position that the backup holds. A new file is readable by its owner only."""
    if server.is_new_home(settings):
        raise InvalidError(f"There is no database in {settings.home} to back up. Check WHYLDR_HOME.")
    with (
        _lock_maintenance(settings) as partial_link,
        replace_atomically(
            output_path, OutputKind("a backup from `whyldr db backup`", backup_files.is_backup)
        ) as partial_path,
        TemporaryFile(dir=partial_path.parent) as graph_file,  # unnamed, so it cannot outlive a kill
    ):
        partial_link.symlink_to(partial_path)
        partial_path.touch(0o600)
        with connect_database(settings) as database, TemporaryFile(dir=partial_path.parent) as scratch_file:
            summary = reading.export_graph(database, graph_file, scratch_file)
            directories = {settings.models / version.files for version in registry.read_versions(database)}
        backup_files.write_backup(partial_path, summary, graph_file, sorted(directories))
    return summary.position


def restore(settings: Settings, backup_path: Path) -> None:
    staging_directory = settings.models.resolve() / STAGING_DIRECTORY
    with _lock_maintenance(settings), users.preserve_erasures(settings):
        if not settings.neo4j_uri:
            _has_database(settings)  # to refuse now, and not after the import
        staging_directory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        staging_directory.mkdir(mode=0o700)
        summary = backup_files.extract_backup(backup_path, staging_directory)
        with (staging_directory / (backup_files.GRAPH_MEMBER if summary else backup_files.DUMP_MEMBER)).open(
            "rb"
        ) as file:
            if summary:
                _restore_graph(settings, summary, file)
            else:
                dumps.load_dump(settings, file, backup_path)
        _delete_models(settings)
        for model_directory in staging_directory.glob(f"{backup_files.MODELS_MEMBER}/*"):
            if not (target := settings.models / model_directory.name).exists():  # a service may have rebuilt it
                model_directory.rename(target)


def holds_data(settings: Settings) -> bool:
    if server.is_new_home(settings):
        return False
    with connect_database(settings) as database:
        return bool(database.query("MATCH (n) RETURN 1 LIMIT 1"))


def reset(settings: Settings) -> bool:
    """Returns whether the data was deleted too. It stays on the user's server, and wherever others made some of it."""
    is_ours = True
    with _lock_maintenance(settings):
        if settings.neo4j_uri or _has_database(settings):
            with connect_database(settings) as database:
                is_ours = not (settings.neo4j_uri or metadata.holds_others_data(database))
                if not is_ours:
                    metadata.delete_metadata(database)
        if is_ours:
            dumps.erase(settings)
        _delete_models(settings)
    return is_ours


@contextmanager
def _lock_maintenance(settings: Settings) -> Iterator[Path]:
    """Serializes backups, restores and resets, and deletes the temporary files of this one and of a killed one."""
    run_directory = settings.home.expanduser() / "run"
    for directory in (run_directory.parent, run_directory):
        directory.mkdir(mode=0o700, parents=True, exist_ok=True)
    partial_link, staging_directory = run_directory / PARTIAL_BACKUP_LINK, settings.models / STAGING_DIRECTORY

    def delete_temporary_files() -> None:
        if partial_link.is_symlink():
            partial_link.readlink().unlink(missing_ok=True)
            partial_link.unlink()
        if staging_directory.exists():
            shutil.rmtree(staging_directory)
        if (scratch_settings := _get_scratch_settings(settings)).home.exists():
            server.stop_server(scratch_settings)
            shutil.rmtree(scratch_settings.home)

    with lock(run_directory / "maintenance.lock"):
        delete_temporary_files()
        try:
            yield partial_link
        finally:
            delete_temporary_files()


def _restore_graph(settings: Settings, summary: GraphSummary, file: IO[bytes]) -> None:
    """The managed database is built in a scratch home and then swapped in, so an interruption keeps the old one."""
    if settings.neo4j_uri or not summary.has_data:
        with connect_database(settings) as database:
            return writing.import_graph(database, summary, file)
    with connect_database(scratch_settings := _get_scratch_settings(settings)) as database:
        for statement in summary.index_statements:
            database.query(statement)
        writing.import_graph(database, summary, file)
    dumps.move_database(scratch_settings, settings)


def _get_scratch_settings(settings: Settings) -> Settings:
    home = settings.home.expanduser() / "neo4j" / STAGING_DIRECTORY
    return settings.model_copy(update={"home": home, "idle_seconds": 0, "neo4j_uri": None})


def _list_model_entries(settings: Settings) -> list[Path]:
    """The target of a symlink, or a mount point, may hold other people's files too."""
    is_shared = settings.models.is_symlink() or settings.models.is_mount()
    paths = (path for path in sorted(settings.models.glob("*")) if path.name != STAGING_DIRECTORY)
    return [path for path in paths if not is_shared or _MODEL_DIRECTORY_NAME.fullmatch(path.name)]


def _delete_models(settings: Settings) -> None:
    for path in _list_model_entries(settings):
        if path.is_dir(follow_symlinks=False):
            shutil.rmtree(path)
        else:
            path.unlink()


def _has_database(settings: Settings) -> bool:
    """Refuses while another command uses the home."""
    with server.use_stopped_server(settings) as neo4j_directory:
        return (neo4j_directory / "data/databases/neo4j").is_dir()
