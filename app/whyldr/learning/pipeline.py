"""A whole training: every task's components and α, and then the model."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import islice

import numpy as np

from whyldr.components import Component
from whyldr.components.base import is_content_step, list_item_steps
from whyldr.errors import ConflictError, InvalidError
from whyldr.graph.graph import Graph
from whyldr.learning import splits
from whyldr.learning.presets import check_component
from whyldr.learning.splits import Split
from whyldr.learning.training import LIST_COUNT, REMOVED, SIDE_TASK_LIST_COUNT, Progress, TaskResult, TaskTraining
from whyldr.learning.visits import split_visits
from whyldr.linalg.blocks import limit_blas_threads
from whyldr.metapath.parser import get_target
from whyldr.model.assembly import fit_model
from whyldr.model.fitting import list_cold_items
from whyldr.model.model import Model
from whyldr.model.records import ComponentRecord, TrainingConfig, ValidationMetrics, translate_records
from whyldr.tasks import ITEMS, NEW_ITEMS, REPEAT, TAGS, USERS, VISIT, Task, get_tasks

HIDDEN_ITEM_SHARE = 0.2
MIN_REPEAT_SHARE = 0.001
MAX_HIDDEN_ITEM_COUNT = 4_000


@dataclass(frozen=True)
class Inheritance:
    """What a training takes over from an earlier model. The records must be spelled for the graph's schema."""

    records: Sequence[ComponentRecord] = ()
    metrics: Mapping[str, ValidationMetrics] = field(default_factory=dict)
    fixed_tasks: Collection[str] = ()  # these keep their components and α, as for manual weights
    keeps_components: bool = False  # for an edit: the items learn α with no discovery, and other tasks stay as they are

    def get_result(self, task: str) -> TaskResult:
        return TaskResult([record for record in self.records if record.task == task], self.metrics.get(task))


@dataclass
class Training:
    graph: Graph
    config: TrainingConfig
    report_progress: Progress = lambda _: None

    def __post_init__(self) -> None:
        self.tasks = get_tasks(self.graph.schema)
        if not self.graph.get_step_matrix(target := self.tasks[ITEMS].target).nnz:
            raise ConflictError(
                f"There is no positive feedback from {target.start} to {target.end} yet, "
                "so there is nothing to learn from. Load some."
            )

    def learn_tasks(self, inheritance: Inheritance) -> dict[str, TaskResult]:
        inherited = {record.task: inheritance.get_result(record.task) for record in inheritance.records}
        if ITEMS in inheritance.fixed_tasks or inheritance.keeps_components:
            items = self._edit_items(inheritance.get_result(ITEMS).records, ITEMS in inheritance.fixed_tasks)
        else:
            items = self.learn_items()
            inherited = {task: result for task, result in inherited.items() if task in inheritance.fixed_tasks}
        if inheritance.keeps_components:
            return inherited | {ITEMS: items}
        return inherited | {ITEMS: items} | self.learn_side_tasks(items.score_level, inheritance.fixed_tasks)

    def _edit_items(self, records: list[ComponentRecord], keeps_weights: bool) -> TaskResult:
        """With the config's additions and removals, and no other change to the components."""
        kept = {record.name: record for record in records if record.kept and record.name not in self.config.removed}
        added = {record.name: record for record in self.config.added}
        result = TaskResult([], None)
        if not keeps_weights or added.keys() - kept.keys():
            result = self.learn_items([record.get_component() for record in kept.values()])
        if keeps_weights:  # a new component gets its learned share of Σ|α|
            scaled = _scale_weights(result, sum(abs(record.alpha) for record in kept.values())).records
            fixed = [record.model_copy(update={"k": added.get(name, record).k}) for name, record in kept.items()]
            result = TaskResult(fixed + [record for record in scaled if record.name not in kept], None)
        names, removal = {record.name for record in result.records}, {"kept": False, "reason": REMOVED, "alpha": 0}
        dropped = [record for record in records if record.name not in names]
        dropped = [record.model_copy(update=removal) if record.kept else record for record in dropped]
        return TaskResult(result.records + dropped, result.metrics)

    def learn_items(self, given: Sequence[Component] | None = None) -> TaskResult:
        """`given` components skip discovery and selection."""
        return self._learn_task(self.tasks[ITEMS], self._generate_splits(self.tasks[ITEMS], LIST_COUNT), given)

    def learn_side_tasks(self, score_level: float, skipped: Collection[str] = ()) -> dict[str, TaskResult]:
        """`score_level` is that of the items' result, to which the scores of visits and of new items are scaled."""
        graph, results = self.graph, {}
        tasks = {name: task for name, task in self.tasks.items() if name not in skipped}
        for task in filter(None, map(tasks.get, (TAGS, USERS))):
            results[task.name] = self._learn_task(task, self._generate_splits(task, SIDE_TASK_LIST_COUNT))
        if REPEAT in tasks and graph.timeline.span:
            results[REPEAT] = self._learn_repeats(tasks[REPEAT])
        if VISIT in tasks and self.config.preset == "auto":
            visit = self._learn_task(tasks[VISIT], [split_visits(graph, tasks[VISIT], LIST_COUNT, self.config.seed)])
            has_levels = score_level > 0 and visit.score_level > 0
            results[VISIT] = _scale_weights(visit, score_level / visit.score_level) if has_levels else visit
        if NEW_ITEMS in tasks and self.config.preset == "auto" and score_level > 0:
            results |= self._learn_new_items(tasks[NEW_ITEMS], score_level)
        return results

    def _learn_repeats(self, task: Task) -> TaskResult:
        event_count, pair_count = (
            len(splits.get_target_events(self.graph, task).nodes),
            self.graph.get_step_matrix(task.target).nnz,
        )
        result = self._learn_task(task, islice(self._generate_splits(task, LIST_COUNT), event_count > pair_count))
        # Equal weights only order the items, so their scores are scaled to the share of events that are repeats.
        return result if result.metrics else _scale_weights(result, max(1 - pair_count / event_count, MIN_REPEAT_SHARE))

    def _learn_new_items(self, task: Task, score_level: float) -> dict[str, TaskResult]:
        """Hides some items' users, and learns to find them from the items' content."""
        graph = self.graph
        if not any(is_content_step(step, graph.schema) for step in list_item_steps(graph)):
            return {}
        items = np.setdiff1d(np.arange(graph.count_nodes(task.target.end)), list_cold_items(graph))
        count = min(int(HIDDEN_ITEM_SHARE * len(items)), MAX_HIDDEN_ITEM_COUNT)
        hidden = np.sort(np.random.default_rng(self.config.seed).choice(items, count, replace=False))
        result = self._learn_task(task, [splits.hide_items(graph, task, hidden)])
        if not (result.metrics and result.score_level > 0):
            return {}
        return {NEW_ITEMS: _scale_weights(result, score_level / result.score_level)}

    def _generate_splits(self, task: Task, list_count: int) -> Iterable[Split]:
        return splits.generate_splits(self.graph, task, list_count, self.config.seed)

    def _learn_task(
        self, task: Task, validation: Iterable[Split], given: Sequence[Component] | None = None
    ) -> TaskResult:
        return TaskTraining(self.graph, task, self.config, self.report_progress).learn_weights(validation, given)


def _scale_weights(result: TaskResult, scale: float) -> TaskResult:
    records = [record.model_copy(update={"alpha": round(record.alpha * scale, 6)}) for record in result.records]
    return TaskResult(records, result.metrics)


def train_model(
    graph: Graph,
    config: TrainingConfig,
    report_progress: Progress = lambda _: None,
    inheritance: Inheritance | None = None,
    previous: Model | None = None,
) -> Model:
    """An item that the `previous` model lacks counts as new."""
    with limit_blas_threads():
        results = Training(graph, config, report_progress).learn_tasks(inheritance or Inheritance())
        report_progress("Fitting the components on all the data")
        records = [record for result in results.values() for record in result.records]
        metrics = {name: result.metrics for name, result in results.items() if result.metrics}
        return fit_model(graph, config, records, metrics, previous)


def adopt_model(source: Model, graph: Graph) -> tuple[TrainingConfig, Inheritance]:
    """What `train_model` needs to fit the components and α of `source` on another `graph`. Raises InvalidError."""
    schemas = source.graph.schema, graph.schema
    trained, required = (f"{target.end} to {target.start}" for target in map(get_target, schemas))
    if trained != required:
        raise InvalidError(f"The model recommends {trained}, but the data's target is {required}.")
    records = translate_records(source.records, *schemas)
    for record in records:
        if record.kept:
            check_component(record.get_component(), graph)
    config = source.config.model_copy(update={"added": tuple(translate_records(source.config.added, *schemas))})
    return config, Inheritance(records, fixed_tasks={record.task for record in records})
