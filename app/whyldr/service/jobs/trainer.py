"""One training job, from its request to the new version."""

import shutil
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from pydantic import BaseModel

from whyldr.errors import ConflictError, InvalidError, NotFoundError
from whyldr.graph.graph import Graph
from whyldr.learning import presets
from whyldr.learning.pipeline import Inheritance, adopt_model, train_model
from whyldr.learning.training import Progress
from whyldr.linalg.blocks import limit_blas_threads
from whyldr.model.model import Model
from whyldr.model.records import ComponentRecord, TrainingConfig, get_weights, translate_records
from whyldr.model_files.current_format import load_model, save_model
from whyldr.schema.schema import Schema
from whyldr.service.jobs.comparison import find_regression
from whyldr.service.jobs.job_lifecycle import run_as_job
from whyldr.service.versions import registry, retention
from whyldr.service.versions.model_files import load_current_model
from whyldr.service.versions.registry import Version
from whyldr.service.versions.snapshots import save_snapshot
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.data import reads
from whyldr.store.records import jobs, metadata
from whyldr.tasks import ITEMS


class TrainingRequest(BaseModel, frozen=True):
    """What a job changes. The rest comes from the version that is active when it starts."""

    cause: str = "train"  # for people to read
    is_automatic: bool = False  # the result is activated only if it is not clearly worse
    recipe: dict[str, Any] = {}
    add: ComponentRecord | None = None
    remove: str | None = None
    clear_weights: bool = False
    activate: bool = True
    source_directory: Path | None = None  # of a saved model, whose config, components and α replace the active ones


def make_add_request(text: str, method: str | None, k: int, schema: Schema, model: Model | None) -> TrainingRequest:
    """Checks all that can be checked at once."""
    component = presets.parse_component(text, schema, method, k)
    if model and model.graph.schema == schema:
        # One that was removed or dropped comes back with its own profiles and hyperparameters.
        for record in model.records:
            if (record.name, record.task, record.kept) == (component.name, ITEMS, False):
                component = record.model_copy(update={"k": k or record.k}).get_component()
        if not component.needs_times(schema):  # a load may have added times
            presets.check_component(component, model.graph)
    return TrainingRequest(cause=f"add {component.name}", add=ComponentRecord.describe(component))


def make_remove_request(name: str, version: Version) -> TrainingRequest:
    """By the component's name, or by its path where only one has it."""
    names = list(version.get_weights())
    matches = [record.name for record in version.list_kept() if name in (record.name, record.path)]
    if len(matches) != 1:
        problem = "Several components have the path" if matches else "The model has no component"
        choices = matches or names
        raise (InvalidError if matches else NotFoundError)(
            f"{problem} {name!r}. Choose from {', '.join(choices)}.", choices=choices
        )
    if len(names) == 1:
        raise ConflictError(f"{names[0]} is the model's only component. Add another first.")
    if ITEMS in version.manual_tasks:
        _check_nonzero_weight(version.parts, matches[0])
    return TrainingRequest(cause=f"remove {matches[0]}", remove=matches[0])


def enqueue_job(database: Database, request: TrainingRequest, **queue_options: int) -> str:
    require_loaded(database)
    return jobs.create_job(database, request.cause, is_automatic=request.is_automatic, **queue_options)


def run_job(database: Database, settings: Settings, job_id: str, request: TrainingRequest, report: Progress) -> Version:
    with run_as_job(database, job_id, report) as report_progress, limit_blas_threads():
        directory = settings.models / jobs.get_job(database, job_id)["key"]
        require_loaded(database)
        report_progress("Reading the graph")
        base, graph = registry.get_active(database), reads.read_graph(database)
        config, inheritance = _plan_training(request, base, graph)
        previous = load_current_model(database, settings.models / base.files) if base else None
        model = train_model(graph, config, report_progress, inheritance, previous)
        rejection = None
        if base and request.is_automatic:
            report_progress(f"Comparing with version {base.version}")
            rejection = find_regression(database, settings, base, model)
        version = Version(
            created=(end_time := time.time()),
            trained=end_time,
            cause=request.cause,
            manual_tasks=tuple(sorted(inheritance.fixed_tasks)),
            based_on=base.version if base else None,
            is_trial=not request.activate,
            rejection=rejection,
            recipe=model.config,
            graph=graph.schema,
            files=directory.name,
            position=graph.position,
            logged=graph.logged_row_count,
            parts=model.records,
            figures=model.metrics,
        )
        try:
            save_model(model, directory)
            save_snapshot(database, model, directory, job_id)
            version = registry.save_trained(database, version, job_id)
        except ConflictError:  # the job was aborted, so no version names these files
            shutil.rmtree(directory, ignore_errors=True)
            raise
    retention.prune_versions(database, settings)
    return version


def require_loaded(database: Database) -> None:
    metadata.read_state(database).require_loaded()


def _plan_training(request: TrainingRequest, base: Version | None, graph: Graph) -> tuple[TrainingConfig, Inheritance]:
    if request.source_directory:
        return adopt_model(load_model(request.source_directory), graph)
    config = _merge_config(request, base, graph.schema)
    if not base:
        return config, Inheritance()
    records = translate_records(base.parts, base.graph, graph.schema)
    manual_tasks = set() if request.clear_weights else set(base.manual_tasks)
    if ITEMS in manual_tasks:
        _check_nonzero_weight(records, request.remove)
    # In another schema, a path may mean something else, so discovery runs again.
    keeps_components = bool(request.add or request.remove) and base.graph == graph.schema
    fixed_tasks = manual_tasks & {record.task for record in records if record.kept}
    return config, Inheritance(records, base.figures, fixed_tasks, keeps_components)


def _merge_config(request: TrainingRequest, base: Version | None, schema: Schema) -> TrainingConfig:
    recipe = base.recipe if base else TrainingConfig()
    added = {record.name: record for record in (translate_records(recipe.added, base.graph, schema) if base else [])}
    removed = set(recipe.removed)
    if request.add:
        added[request.add.name] = request.add
        removed.discard(request.add.name)
    if request.remove:
        added.pop(request.remove, None)
        removed.add(request.remove)
    return TrainingConfig.model_validate(
        dict(recipe) | request.recipe | {"added": list(added.values()), "removed": sorted(removed)}
    )


def _check_nonzero_weight(records: Iterable[ComponentRecord], removed_name: str | None) -> None:
    if not any(alpha for name, alpha in get_weights(records).items() if name != removed_name):
        raise ConflictError(
            "No component with a manual weight other than 0 would remain. "
            "Set other weights, or clear them with `whyldr train --clear-weights` or DELETE /admin/weights."
        )
