"""Replacing and erasing the home's own database, offline."""

import shutil
from pathlib import Path
from typing import IO

from whyldr.errors import InvalidError
from whyldr.neo4j_server import use_stopped_server
from whyldr.neo4j_server.admin import describe_failure, run_admin_tool
from whyldr.neo4j_server.data import replace_data
from whyldr.settings import Settings

# The check then only opens the store. The dump's own checksum covers its contents.
OPEN_ONLY = ("--check-graph=false", "--check-indexes=false", "--check-counts=false")


def load_dump(settings: Settings, file: IO[bytes], backup_path: Path) -> None:
    """Replaces the database with the dump, once that is unpacked and seen to open."""
    if settings.neo4j_uri:
        raise InvalidError(
            f"{backup_path} holds a Neo4j dump, which only whyldr's own server can load. Restore it into a home "
            "with NEO4J_URI unset, and make a new backup there."
        )
    with use_stopped_server(settings) as directory, replace_data(directory) as staging_directory:
        failure = run_admin_tool(settings, staging_directory, "load", "--from-stdin", stdin=file)
        if failure := failure or run_admin_tool(settings, staging_directory, "check", *OPEN_ONLY):
            raise InvalidError(
                f"Cannot restore {backup_path}: {describe_failure(failure)}. "
                "It must be a whole dump, as `whyldr db backup` writes. The data is unchanged."
            )


def move_database(source: Settings, target: Settings) -> None:
    """Replaces the database of one home with that of another. The target's password stays."""
    with (
        use_stopped_server(source) as source_directory,
        use_stopped_server(target) as directory,
        replace_data(directory) as staging_directory,
    ):
        for name in ("data/databases/neo4j", "data/transactions/neo4j"):
            (staging_directory / name).parent.mkdir()
            (source_directory / name).rename(staging_directory / name)


def erase(settings: Settings) -> None:
    """Deletes the database and Neo4j's logs. The password stays."""
    with use_stopped_server(settings) as directory, replace_data(directory):
        shutil.rmtree(directory / "logs", ignore_errors=True)
