"""What a model was fitted from, kept in Neo4j, so that any replica can rebuild the same files."""

import io
import tarfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory, TemporaryFile

from whyldr.model.model import Model
from whyldr.model_files.current_format import load_model, save_model
from whyldr.store.connection.database import Database
from whyldr.store.records import models

CHUNK_BYTES = 2**20


def save_snapshot(database: Database, model: Model, model_directory: Path, job_id: str) -> None:
    """Stores `model` without anything that `fit_model` computes."""
    graph = replace(model.graph, views={})
    inputs = replace(model, graph=graph, terms={}, fallbacks={}, cold_terms=[], name_indexes={}, stored_lists={})
    with _create_scratch_directory(model_directory) as directory, TemporaryFile(dir=directory.parent) as file:
        save_model(inputs, directory)
        with tarfile.open(fileobj=file, mode="w:zst") as archive:
            for path in directory.iterdir():
                archive.add(path, path.name)
        file.seek(0)
        models.save_snapshot(database, model_directory.name, job_id, iter(partial(file.read, CHUNK_BYTES), b""))


def load_snapshot(database: Database, model_directory: Path) -> Model | None:
    """A model with no scorers. None for a version of whyldr 0.1, which has no snapshot."""
    if not (data := b"".join(models.read_snapshot(database, model_directory.name))):
        return None
    with _create_scratch_directory(model_directory) as directory, tarfile.open(fileobj=io.BytesIO(data)) as archive:
        archive.extractall(directory, filter="data")
        return load_model(directory)  # its memory maps outlive the files


@contextmanager
def _create_scratch_directory(model_directory: Path) -> Iterator[Path]:
    """Beside the models, so that pruning deletes what a killed process leaves."""
    with TemporaryDirectory(
        prefix=f"{model_directory.name}.", dir=model_directory.parent, ignore_cleanup_errors=True
    ) as name:
        yield Path(name)
