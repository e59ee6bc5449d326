"""What backups, restores and resets share: their lock, their temporary files, and the home's data."""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from whyldr import neo4j_server as server
from whyldr.neo4j_server.locks import lock
from whyldr.settings import Settings

STAGING_DIRECTORY = ".restore"  # inside models/ and neo4j/, each of which may be on another file system
PARTIAL_BACKUP_LINK = "partial-backup"  # in run/: a symlink to the file that a backup is writing
_MODEL_DIRECTORY_NAME = re.compile(r"\.?[0-9a-f]{32}(\..+)?")


@contextmanager
def lock_maintenance(settings: Settings) -> Iterator[Path]:
    """Serializes backups, restores and resets, and deletes the temporary files of this one and of a killed one.

    Yields the path of `PARTIAL_BACKUP_LINK`.
    """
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
        if (scratch_settings := get_scratch_settings(settings)).home.exists():
            server.stop_server(scratch_settings)
            shutil.rmtree(scratch_settings.home)

    with lock(run_directory / "maintenance.lock"):
        delete_temporary_files()
        try:
            yield partial_link
        finally:
            delete_temporary_files()


def get_scratch_settings(settings: Settings) -> Settings:
    """Of the home in which a restore builds the new database."""
    home = settings.home.expanduser() / "neo4j" / STAGING_DIRECTORY
    return settings.model_copy(update={"home": home, "idle_seconds": 0, "neo4j_uri": None})


def delete_models(settings: Settings) -> None:
    # The target of a symlink, or a mount point, may hold other people's files too.
    is_shared = settings.models.is_symlink() or settings.models.is_mount()
    for path in settings.models.glob("*"):
        if path.name != STAGING_DIRECTORY and (not is_shared or _MODEL_DIRECTORY_NAME.fullmatch(path.name)):
            shutil.rmtree(path) if path.is_dir(follow_symlinks=False) else path.unlink()


def require_idle_server(settings: Settings) -> None:
    """Stops the managed server. Raises ConflictError while another command uses it."""
    with server.use_stopped_server(settings):
        pass
