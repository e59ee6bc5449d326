"""Replacing Neo4j's data directory so that an interruption leaves all of the old data or all of the new."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replace_data(directory: Path) -> Iterator[Path]:
    """An empty Neo4j directory, whose data becomes that of `directory` if the context raises nothing."""
    staging_directory = directory / "draft"
    (staging_directory / "data").mkdir(parents=True)
    try:
        yield staging_directory
        os.sync()  # a power cut must not find the new data half written and the old data gone
        (staging_directory / "data").rename(directory / "data.new")  # the commit point
    finally:
        finish_replacement(directory)


def has_database(neo4j_directory: Path) -> bool:
    # In this order, as `finish_replacement` renames the first to the second.
    return any((neo4j_directory / name / "databases/neo4j").is_dir() for name in ("data.new", "data"))


def finish_replacement(directory: Path) -> None:
    """Finishes a replacement that was committed, and drops one that was not. No server may be running."""
    if (directory / "data.new").exists():
        if (directory / "data").exists():
            shutil.rmtree(directory / "data")
        (directory / "data.new").rename(directory / "data")
    shutil.rmtree(directory / "draft", ignore_errors=True)
