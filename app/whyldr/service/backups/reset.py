"""Deleting the store."""

from whyldr.neo4j_server import dumps, is_new_home
from whyldr.service.backups import maintenance
from whyldr.settings import Settings
from whyldr.store.connection.database import connect_database
from whyldr.store.records import metadata


def reset_store(settings: Settings) -> bool:
    """Returns whether the data was deleted too. It stays on the user's server, and wherever others made some of it."""
    is_data_deleted = not settings.neo4j_uri
    with maintenance.lock_maintenance(settings):
        if not settings.neo4j_uri:
            maintenance.require_idle_server(settings)
        if not is_new_home(settings):
            with connect_database(settings) as database:
                is_data_deleted = is_data_deleted and not metadata.holds_others_data(database)
                if not is_data_deleted:
                    metadata.delete_metadata(database)
        if is_data_deleted:
            dumps.erase(settings)
        maintenance.delete_models(settings)
    return is_data_deleted
