"""Replacing Neo4j's data folder so that an interruption leaves all of the old data or all of the new."""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def replace_data(folder: Path) -> Iterator[Path]:
    """An empty Neo4j folder, whose data becomes that of `folder` if the context ends well."""
    draft = folder / "draft"
    (draft / "data").mkdir(parents=True)
    try:
        yield draft
        os.sync()  # a power cut must not find the new data half written and the old data gone
        (draft / "data").rename(folder / "data.new")  # the one step that decides
    finally:
        finish_replacement(folder)


def has_database(neo4j_directory: Path) -> bool:
    # In this order, as `finish_replacement` renames the first to the second.
    return any((neo4j_directory / name / "databases/neo4j").is_dir() for name in ("data.new", "data"))


def finish_replacement(folder: Path) -> None:
    """Finishes a replacement that was decided, and drops one that was not. No server may be running."""
    if (folder / "data.new").exists():
        if (folder / "data").exists():
            shutil.rmtree(folder / "data")
        (folder / "data.new").rename(folder / "data")
    shutil.rmtree(folder / "draft", ignore_errors=True)
