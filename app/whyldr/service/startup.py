"""What every command and serving process does before it uses the store."""

from whyldr.service.users.erasure_copy import has_missing_erasures
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.records import metadata


def prepare_store(database: Database, settings: Settings) -> None:
    """Migrates an older layout, and applies the erasures that only the home's copy has, as after a restore."""
    # Both steps are rare, and import polars, which would slow the start of every command.
    if metadata.is_outdated(database):
        from whyldr.store.migrations import migrate_store

        migrate_store(database)
    if has_missing_erasures(database, settings):
        from whyldr.service.users.users import reapply_erasures

        reapply_erasures(database, settings)
