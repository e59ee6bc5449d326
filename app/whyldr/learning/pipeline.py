"""A whole training: every task's components and α, and then the model."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice

import numpy as np

from whyldr.components import Component
from whyldr.components.base import is_content_step
from whyldr.errors import ConflictError
from whyldr.graph.graph import Graph
from whyldr.learning import splits
from whyldr.learning.splits import Split
from whyldr.learning.training import LIST_COUNT, SIDE_TASK_LIST_COUNT, Progress, TaskResult, TaskTraining
from whyldr.linalg.blocks import limit_blas_threads
from whyldr.model.assembly import fit_model
from whyldr.model.fitting import list_cold_items, list_item_steps
from whyldr.model.model import Model
from whyldr.model.records import TrainingConfig
from whyldr.tasks import ITEMS, NEW_ITEMS, REPEAT, TAGS, USERS, Task, get_tasks

HIDDEN_ITEM_SHARE = 0.2
MIN_REPEAT_SHARE = 0.001
MAX_HIDDEN_ITEM_COUNT = 4_000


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

    def learn_items(self, given: Sequence[Component] | None = None) -> TaskResult:
        """`given` components skip discovery and selection."""
        return self._learn_task(self.tasks[ITEMS], self._generate_splits(self.tasks[ITEMS], LIST_COUNT), given)

    def learn_side_tasks(self, score_level: float) -> dict[str, TaskResult]:
        """`score_level` is that of the items' result, to which the scores of new items are scaled."""
        graph, results = self.graph, {}
        for task in filter(None, map(self.tasks.get, (TAGS, USERS))):
            results[task.name] = self._learn_task(task, self._generate_splits(task, SIDE_TASK_LIST_COUNT))
        if REPEAT in self.tasks and graph.timeline.span:
            results[REPEAT] = self._learn_repeats(self.tasks[REPEAT])
        if NEW_ITEMS in self.tasks and self.config.preset == "auto" and score_level > 0:
            results |= self._learn_new_items(self.tasks[NEW_ITEMS], score_level)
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
        if not any(is_content_step(step, graph.schema) for step in list_item_steps(graph, task)):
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


def assemble_model(training: Training, results: Mapping[str, TaskResult], previous: Model | None = None) -> Model:
    training.report_progress("Fitting the components on all the data")
    records = [record for result in results.values() for record in result.records]
    metrics = {name: result.metrics for name, result in results.items() if result.metrics}
    return fit_model(training.graph, training.config, records, metrics, previous)


def train_model(graph: Graph, config: TrainingConfig, report_progress: Progress = lambda _: None) -> Model:
    with limit_blas_threads():
        training = Training(graph, config, report_progress)
        items = training.learn_items()
        return assemble_model(training, {ITEMS: items} | training.learn_side_tasks(items.score_level))
