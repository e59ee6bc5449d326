"""Opening a version's model. Files of format 1 are migrated, and lost or damaged ones are rebuilt."""

import logging
import shutil
from pathlib import Path

from filelock import FileLock

from whyldr.errors import DamagedFilesError, NotFoundError
from whyldr.graph.graph import Graph
from whyldr.linalg.blocks import limit_blas_threads
from whyldr.lists.recommender import Recommender
from whyldr.model.model import Model
from whyldr.model.records import get_weights, translate_records
from whyldr.model_files import current_format as model_files
from whyldr.model_files import format_1, tree
from whyldr.service.versions import registry
from whyldr.service.versions.registry import Version
from whyldr.service.versions.snapshots import load_snapshot
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.records import metadata
from whyldr.tasks import ITEMS

_log = logging.getLogger("whyldr")


def open_recommender(database: Database, settings: Settings, version: Version | None = None) -> Recommender:
    """The active version, unless another is given, with every change since its training."""
    version = version or registry.require_active(database)
    recommender = Recommender(open_model(database, settings, version), version.version)
    recommender.apply_log(
        metadata.read_log(database, recommender.graph.position, metadata.read_state(database).position)
    )
    return recommender


def open_active_model(database: Database, settings: Settings) -> Model | None:
    version = registry.get_active(database)
    return open_model(database, settings, version) if version else None


def open_model(database: Database, settings: Settings, version: Version) -> Model:
    directory = settings.models / version.files
    while not (model := load_current_model(database, directory)):
        settings.models.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(settings.models / "rebuild.lock"), limit_blas_threads():
            # Without the lock, another process's rebuild can look like damage.
            if not load_current_model(database, directory, logs_damage=True):
                _rebuild_model(database, version, directory)
    if (directory / format_1.MIGRATED_DIRECTORY).exists() and (directory / tree.INDEX_FILE).exists():
        format_1.delete_files(directory)
    records = translate_records(version.parts, version.graph, model.graph.schema)
    for task in {ITEMS, *version.manual_tasks}:
        model = model.replace_weights(get_weights(records, task), task)
    return model


def load_current_model(database: Database, directory: Path, logs_damage: bool = False) -> Model | None:
    """None if its files are lost, damaged, of format 1, or older than the change log reaches."""
    migrated_directory = directory / format_1.MIGRATED_DIRECTORY
    try:
        if migrated_directory.exists():
            directory = migrated_directory
        if not directory.exists() or _has_format_1(directory):
            return None
        model = model_files.load_model(directory)
    except (DamagedFilesError, NotFoundError) as error:
        if logs_damage:
            _log.warning("%s Rebuilding them from the graph.", error)
        return None
    return model if model.graph.position >= metadata.read_state(database).trimmed else None


def _rebuild_model(database: Database, version: Version, directory: Path) -> None:
    from whyldr.model.assembly import fit_model  # these imports would slow every command that gives a list
    from whyldr.store.data import reads

    old_graph = _read_format_1_graph(database, directory)
    if snapshot := load_snapshot(database, directory):
        model = fit_model(snapshot.graph, snapshot.config, snapshot.records, snapshot.metrics, previous=snapshot)
    else:
        graph = old_graph or reads.read_graph(database)
        records = translate_records(version.parts, version.graph, graph.schema)
        model = fit_model(graph, version.recipe, records, version.figures)
    if old_graph:
        model_files.save_model(model, directory / format_1.MIGRATED_DIRECTORY)
    else:
        shutil.rmtree(directory, ignore_errors=True)
        model_files.save_model(model, directory)


def _has_format_1(directory: Path) -> bool:
    """Raises DamagedFilesError, or ConflictError for a format newer than this release's."""
    return tree.read_format(directory, model_files.FORMAT) == 1


def _read_format_1_graph(database: Database, directory: Path) -> Graph | None:
    """Today's graph would give other lists than the one that the version was trained on."""
    try:
        if (directory / format_1.MIGRATED_DIRECTORY).exists() or not _has_format_1(directory):
            return None
    except DamagedFilesError:
        return None
    try:
        graph = format_1.read_graph(directory)
    except DamagedFilesError as error:
        _log.warning("%s Rebuilding them from the graph.", error)
        return None
    if graph.position < metadata.read_state(database).trimmed:
        return None
    _log.warning("Migrating the model in %s to format %d.", directory, model_files.FORMAT)
    return graph
