"""One training job, from its request to the new version."""

import shutil
import time
from typing import Any

from pydantic import BaseModel

from whyldr.errors import ConflictError, InvalidError, NotFoundError
from whyldr.learning import presets
from whyldr.learning.pipeline import Training, assemble_model
from whyldr.learning.training import Progress, TaskResult
from whyldr.linalg.blocks import limit_blas_threads
from whyldr.model.model import Model
from whyldr.model.records import ComponentRecord, TrainingConfig, translate_records
from whyldr.model_files.current_format import save_model
from whyldr.schema.schema import Schema
from whyldr.service.jobs.job_lifecycle import run_as_job
from whyldr.service.versions import registry, retention
from whyldr.service.versions.comparison import find_regression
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


def make_add_request(text: str, method: str | None, k: int, schema: Schema, model: Model | None) -> TrainingRequest:
    """Checks all that can be checked at once."""
    component = presets.parse_component(text, schema, method, k)
    if model and model.graph.schema == schema:
        # One that was removed or dropped comes back with its own profiles and hyperparameters.
        dropped = (
            each for each in model.records if (each.name, each.task, each.kept) == (component.name, ITEMS, False)
        )
        if record := next(dropped, None):
            component = record.model_copy(update={"k": k or record.k}).get_component()
        if not component.needs_times(schema):  # a load may have added times
            presets.check_component(component, model.graph)
    return TrainingRequest(cause=f"add {component.name}", add=ComponentRecord.describe(component))


def make_remove_request(name: str, version: Version) -> TrainingRequest:
    """By the component's name, or by its path where only one has it."""
    names = list(version.get_weights())
    matches = [part.name for part in version.list_kept() if name in (part.name, part.path)]
    if len(matches) != 1:
        problem = "Several components have the path" if matches else "The model has no component"
        choices = matches or names
        raise (InvalidError if matches else NotFoundError)(
            f"{problem} {name!r}. Choose from {', '.join(choices)}.", choices=choices
        )
    if len(names) == 1:
        raise ConflictError(f"{names[0]} is the model's only component. Add another first.")
    if version.by_hand:
        _check_nonzero_weight([part for part in version.list_kept() if part.name != matches[0]])
    return TrainingRequest(cause=f"remove {matches[0]}", remove=matches[0])


def enqueue_job(database: Database, request: TrainingRequest, **queue_options: int) -> str:
    require_loaded(database)
    return jobs.create_job(database, request.cause, is_automatic=request.is_automatic, **queue_options)


def run_job(database: Database, settings: Settings, job_id: str, request: TrainingRequest, report: Progress) -> Version:
    directory = settings.models / jobs.get_job(database, job_id)["key"]
    with run_as_job(database, job_id, report) as report_progress, limit_blas_threads():
        require_loaded(database)
        report_progress("Reading the graph")
        base, graph = registry.get_active(database), reads.read_graph(database)
        training = Training(graph, _merge_config(request, base, graph.schema), report_progress)
        manual_records = _get_manual_records(request, base, graph.schema)
        results = _learn_tasks(training, request, base, manual_records)
        previous = load_current_model(database, settings.models / base.files) if base else None
        model = assemble_model(training, results, previous)
        rejection = None
        if base and request.is_automatic:
            report_progress(f"Comparing with version {base.version}")
            rejection = find_regression(database, settings, base, model)
        version = Version(
            cause=request.cause,
            created=0,
            trained=0,
            manual_tasks=(ITEMS,) if manual_records else (),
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
            version = registry.save_trained(
                database, version.model_copy(update=dict.fromkeys(("created", "trained"), time.time())), job_id
            )
        except ConflictError:  # the job was aborted, so no version names these files
            shutil.rmtree(directory, ignore_errors=True)
            raise
    retention.prune_versions(database, settings)
    return version


def require_loaded(database: Database) -> None:
    metadata.read_state(database).require_loaded()


def _merge_config(request: TrainingRequest, base: Version | None, schema: Schema) -> TrainingConfig:
    recipe = base.recipe if base else TrainingConfig()
    added = {part.name: part for part in (translate_records(recipe.added, base.graph, schema) if base else [])}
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


def _get_manual_records(request: TrainingRequest, base: Version | None, schema: Schema) -> list[ComponentRecord]:
    """The components whose manual α the new version keeps. Empty if α is to be learned."""
    if not base or not base.by_hand or request.clear_weights:
        return []
    parts = translate_records([part for part in base.list_kept() if part.name != request.remove], base.graph, schema)
    _check_nonzero_weight(parts)
    return parts


def _check_nonzero_weight(manual_records: list[ComponentRecord]) -> None:
    if not any(part.alpha for part in manual_records):
        raise ConflictError(
            "No component with a manual weight other than 0 would remain. "
            "Set other weights, or clear them with `whyldr train --clear-weights` or DELETE /admin/weights."
        )


def _learn_tasks(
    training: Training, request: TrainingRequest, base: Version | None, manual_records: list[ComponentRecord]
) -> dict[str, TaskResult]:
    """Adding or removing a metapath changes nothing else about which components the model has."""
    if base and base.graph != training.graph.schema:
        base = None  # its paths may mean something else in this schema
    is_edit = bool(base and (request.add or request.remove))
    if manual_records:
        items = TaskResult(_extend_manual_records(training, manual_records, request.add), None)
    else:
        items = training.learn_items(
            [record.get_component() for record in base.list_kept()] if base and is_edit else None
        )
    if not (base and (is_edit or manual_records)):
        return {ITEMS: items} | training.learn_side_tasks(items.score_level)
    results = {
        task: TaskResult([record for record in base.parts if record.task == task], base.figures.get(task))
        for task in dict.fromkeys(record.task for record in base.parts)
    }
    names, removal = (
        {record.name for record in items.records},
        {"kept": False, "reason": "removed by an admin", "alpha": 0},
    )
    dropped = [
        each.model_copy(update=removal) if each.kept else each
        for each in results[ITEMS].records
        if each.name not in names
    ]
    return (
        results
        | ({} if is_edit else training.learn_side_tasks(0))
        | {ITEMS: TaskResult(items.records + dropped, items.metrics)}
    )


def _extend_manual_records(
    training: Training, manual_records: list[ComponentRecord], added: ComponentRecord | None
) -> list[ComponentRecord]:
    """A new component gets its learned share of Σ|α|, on the scale of the manual weights. Those do not change."""
    if not added:
        return manual_records
    if any(record.name == added.name for record in manual_records):
        return [each.model_copy(update={"k": added.k}) if each.name == added.name else each for each in manual_records]
    learned = training.learn_items([record.get_component() for record in manual_records])
    new_record = next(record for record in learned.records if record.name == added.name)
    manual_total = sum(abs(record.alpha) for record in manual_records)
    return [*manual_records, new_record.model_copy(update={"alpha": round(new_record.alpha * manual_total, 6)})]
