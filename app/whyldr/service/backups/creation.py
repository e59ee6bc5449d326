"""Writing a backup while the service runs."""

from pathlib import Path
from tempfile import TemporaryFile

from whyldr.atomic_output import OutputKind, replace_atomically
from whyldr.errors import InvalidError
from whyldr.neo4j_server import is_new_home
from whyldr.service.backups import backup_files
from whyldr.service.backups.maintenance import lock_maintenance
from whyldr.service.startup import prepare_store
from whyldr.service.versions import registry
from whyldr.settings import Settings
from whyldr.store.backup import reading
from whyldr.store.connection.database import connect_database

OUTPUT_KIND = OutputKind("a backup from `whyldr db backup`", backup_files.is_backup)


def create_backup(settings: Settings, output_path: Path) -> int:
    """Returns the log position that the backup holds. A new file is readable by its owner only."""
    if is_new_home(settings):
        raise InvalidError(f"There is no database in {settings.home} to back up. Check WHYLDR_HOME.")
    with (
        lock_maintenance(settings) as partial_link,
        replace_atomically(output_path, OUTPUT_KIND) as partial_path,
        TemporaryFile(dir=partial_path.parent) as graph_file,  # unnamed, so it cannot outlive a kill
    ):
        partial_link.symlink_to(partial_path)
        partial_path.touch(0o600)
        with connect_database(settings) as database, TemporaryFile(dir=partial_path.parent) as scratch_file:
            prepare_store(database, settings)
            summary = reading.export_graph(database, graph_file, scratch_file)
            directories = {settings.models / version.files for version in registry.read_versions(database)}
        backup_files.write_backup(partial_path, summary, graph_file, sorted(directories))
    return summary.position
