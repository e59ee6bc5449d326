"""Measuring hybrids, their components alone and a caller's own baselines on the same held-out events."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, Literal, get_args

import numpy as np
from scipy.sparse import csr_array

from whyldr.errors import InvalidError
from whyldr.graph.graph import Graph
from whyldr.learning import splits, summary
from whyldr.learning.examples import rank_rows
from whyldr.learning.protocol import PART_COUNT, Folds, extract_core
from whyldr.learning.splits import Split
from whyldr.learning.summary import Outcome
from whyldr.learning.training import LIST_COUNT, Progress, TaskTraining
from whyldr.linalg import sparse
from whyldr.linalg.blocks import limit_blas_threads
from whyldr.model.fitting import fit_fallback, fit_popularity, fit_term
from whyldr.model.records import ComponentRecord, Preset, TrainingConfig
from whyldr.scoring.blend import Blend
from whyldr.tasks import ITEMS, TAGS, USERS, Task, get_tasks

MAX_LIST_COUNT = 20_000  # in a fold; past this, a sample of its users
MIN_PAIR_COUNT = 2 * PART_COUNT

type Baseline = Callable[[Graph, np.ndarray], np.ndarray]  # the known graph and user rows, to lists of item rows


@dataclass(frozen=True)
class EvaluationPlan:
    core: int = 5
    k: int = 0
    seed: int = 0
    split: Literal["auto", "random", "time"] = "auto"
    config: TrainingConfig = field(default_factory=TrainingConfig)  # of the default model
    baselines: Mapping[str, Baseline] = field(default_factory=dict)

    def list_configs(self) -> dict[str, TrainingConfig]:
        papers = {
            name: TrainingConfig(preset=name, seed=self.seed, k=self.k) for name in get_args(Preset) if name != "auto"
        }
        return papers | {"auto": self.config.model_copy(update={"preset": "auto", "seed": self.seed})}


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]
    folds: Folds
    outcomes: list[Outcome]


def cross_validate(graph: Graph, plan: EvaluationPlan, report_progress: Progress) -> Evaluation:
    tasks = get_tasks(graph.schema)
    with limit_blas_threads():
        graph = extract_core(graph, tasks[ITEMS], plan.core)
        if (pair_count := graph.get_step_matrix(tasks[ITEMS].target).nnz) < MIN_PAIR_COUNT:
            raise InvalidError(f"The {plan.core}-core has {pair_count} pairs, too few to evaluate. Try a smaller core.")
        folds = _deal_folds(graph, tasks[ITEMS], plan)
        models, outcomes = _test_folds(folds, plan.list_configs(), plan.baselines, report_progress)
        side_tasks = {}
        for task in filter(None, map(tasks.get, (TAGS, USERS))):
            if len((side_folds := Folds.deal_at_random(graph, task, plan.seed)).parts) >= MIN_PAIR_COUNT:
                side_models, side_outcomes = _test_folds(
                    side_folds, {"auto": plan.list_configs()["auto"]}, {}, report_progress
                )
                side_tasks[task.name] = summary.summarize_outcomes(
                    side_outcomes, graph.count_nodes(task.target.end), side_models
                )
    summaries = summary.summarize_outcomes(
        outcomes, graph.count_nodes(tasks[ITEMS].target.end), models, by_activity=True
    )
    is_model = {*models, *plan.baselines, "popular"}.__contains__
    figures = {
        "core": plan.core,
        "seed": plan.seed,
        "split": "random" if folds.starts is None else "time",
        "target": list(graph.schema.target),
        "users": graph.count_nodes(tasks[ITEMS].target.start),
        "items": graph.count_nodes(tasks[ITEMS].target.end),
        "pairs": pair_count,
        "models": {name: each for name, each in summaries.items() if is_model(name)},
        "components": {name: each for name, each in summaries.items() if not is_model(name)},
        "tasks": side_tasks,
    }
    return Evaluation(figures, folds, outcomes)


def evaluate_on_pairs(
    graph: Graph, answers: csr_array, plan: EvaluationPlan, report_progress: Progress
) -> dict[str, Any]:
    """Trains on all of `graph`, and measures on a caller's own `answers`. Returns the figures by model."""
    task = get_tasks(graph.schema)[ITEMS]
    with limit_blas_threads():
        validation = list(splits.generate_splits(graph, task, LIST_COUNT, plan.seed))
        models = {
            name: _learn_model(graph, task, config, validation, report_progress)
            for name, config in plan.list_configs().items()
        }
        outcomes = list(score_models(Split(graph, answers), 1, task, models, plan.baselines, False))
    return summary.summarize_outcomes(outcomes, answers.shape[1], models)


def _deal_folds(graph: Graph, task: Task, plan: EvaluationPlan) -> Folds:
    if plan.split == "time" or (plan.split == "auto" and graph.timeline.span):
        try:
            return Folds.deal_by_time(graph, task)
        except InvalidError:
            if plan.split == "time":
                raise
    # A random split would teach a component that reads times from the future.
    events = {
        name: replace(table, columns={k: v for k, v in table.columns.items() if k != "time"})
        for name, table in graph.events.items()
    }
    return Folds.deal_at_random(replace(graph, events=events, views={}), task, plan.seed)


def _test_folds(
    folds: Folds, configs: Mapping[str, TrainingConfig], baselines: Mapping[str, Baseline], report_progress: Progress
) -> tuple[dict[str, list[ComponentRecord]], list[Outcome]]:
    (graph, split), task, outcomes = folds.get_learning_split(), folds.task, list[Outcome]()
    # By time, α is learned as training would learn it from the events before the first fold.
    validation = [split] if folds.starts is None else list(splits.generate_splits(graph, task, LIST_COUNT, 0))
    models = {name: _learn_model(graph, task, config, validation, report_progress) for name, config in configs.items()}
    for fold, split in enumerate(folds.generate_test_splits(), 1):
        report_progress(f"Testing {task.name}, fold {fold}")
        split = replace(split, answers=splits.sample_rows(splits.remove_seen(split, task), MAX_LIST_COUNT, fold))
        outcomes += score_models(split, fold, task, models, baselines, task.name == ITEMS) if split.answers.nnz else []
    if not outcomes:
        raise InvalidError(
            "No held-out event is on an item that its user had not seen. Split at random, or set `seen = []`."
        )
    return models, outcomes


def _learn_model(
    graph: Graph, task: Task, config: TrainingConfig, validation: Iterable[Split], report_progress: Progress
) -> list[ComponentRecord]:
    added = tuple(
        each for each in config.added if graph.timeline.span or not each.get_component().needs_times(graph.schema)
    )
    result = TaskTraining(graph, task, config.model_copy(update={"added": added}), report_progress).learn_weights(
        validation
    )
    return [record for record in result.records if record.kept]


def score_models(
    split: Split,
    fold: int,
    task: Task,
    models: Mapping[str, Sequence[ComponentRecord]],
    baselines: Mapping[str, Baseline],
    tests_components: bool,
) -> Iterator[Outcome]:
    graph, rows, fallback = split.graph, splits.list_rows(split.answers), fit_fallback(split.graph, task)
    terms = {
        name: [replace(fit_term(graph, each.get_component()), alpha=each.alpha, power=each.power) for each in records]
        for name, records in models.items()
    }
    blends = {name: Blend(graph, task, each, fallback) for name, each in terms.items()}
    blends["popular"] = Blend(graph, task, [], fit_popularity(graph, task))
    for term in (
        term for each in terms.values() for term in each if tests_components and term.component.feedback != "disliked"
    ):
        blends[term.name] = blends.get(term.name) or Blend(graph, task, [replace(term, alpha=1)])
    answers, user_count = split.answers[rows], graph.count_nodes(task.target.start)
    surprisals = -np.log2(np.maximum(graph.get_degrees(task.target.reversed()), 1) / user_count)
    for name in [*blends, *baselines]:
        items = baselines[name](graph, rows) if name in baselines else rank_rows(graph, blends[name], rows)
        novelty = (surprisals[items] * (items >= 0)).sum(axis=1) / np.maximum((items >= 0).sum(axis=1), 1)
        hits = sparse.gather_entries(answers, items) > 0
        yield Outcome(
            name, fold, rows, graph.get_degrees(task.target)[rows], np.diff(answers.indptr), items, hits, novelty
        )
