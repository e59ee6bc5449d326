"""Measuring hybrids, their components alone and a caller's own baselines on the same held-out events."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal

import numpy as np
from scipy.sparse import csr_array

from whyldr.components.visits import SessionKnn
from whyldr.errors import InvalidError
from whyldr.graph.graph import Graph
from whyldr.graph.query import Query
from whyldr.learning import metrics, splits, summary
from whyldr.learning.examples import rank_split
from whyldr.learning.protocol import PART_COUNT, Folds, extract_core
from whyldr.learning.splits import Split
from whyldr.learning.summary import Outcome
from whyldr.learning.training import LIST_COUNT, Progress, TaskTraining
from whyldr.learning.visits import split_visits
from whyldr.linalg import sparse
from whyldr.linalg.blocks import limit_blas_threads
from whyldr.model.fitting import fit_fallback, fit_popularity, fit_term
from whyldr.model.records import ComponentRecord, Preset, TrainingConfig
from whyldr.scoring.blend import Blend, Term, isolate_term
from whyldr.scoring.evidence import read_excluded
from whyldr.scoring.program import evaluate_query
from whyldr.tasks import ITEMS, Task, get_tasks

MAX_LIST_COUNT = 20_000  # in a fold; past this, a sample of its users
MIN_PAIR_COUNT = 2 * PART_COUNT

# From the known graph and user rows to a list of item rows for each, of any length. -1 is an unknown item.
type Baseline = Callable[[Graph, np.ndarray], Iterable[np.ndarray]]


@dataclass(frozen=True)
class EvaluationPlan:
    core: int = 5
    k: int = 0
    seed: int = 0
    split: Literal["auto", "random", "time"] = "auto"
    config: TrainingConfig = field(default_factory=TrainingConfig)  # of the default model
    baselines: Mapping[str, Baseline] = field(default_factory=dict)
    presets: Sequence[Preset] = ("h", "hm", "auto")  # to train
    trained: Mapping[str, Sequence[ComponentRecord]] = field(default_factory=dict)  # fitted with their own α

    def list_configs(self) -> dict[str, TrainingConfig]:
        default_config = self.config.model_copy(update={"preset": "auto", "seed": self.seed})
        return {
            name: default_config if name == "auto" else TrainingConfig(preset=name, seed=self.seed, k=self.k)
            for name in self.presets
        }


@dataclass(frozen=True)
class Evaluation:
    figures: dict[str, Any]
    folds: Folds
    outcomes: list[Outcome]


def cross_validate(
    graph: Graph, plan: EvaluationPlan, report_progress: Progress, is_detailed: bool = True
) -> Evaluation:
    """With `is_detailed`, also each component alone, and the default model on the other tasks."""
    task, whole_graph = get_tasks(graph.schema)[ITEMS], graph
    with limit_blas_threads():
        graph = extract_core(graph, task, plan.core)
        if (pair_count := graph.get_step_matrix(task.target).nnz) < MIN_PAIR_COUNT:
            raise InvalidError(f"The {plan.core}-core has {pair_count} pairs, too few to evaluate. Try a smaller core.")
        folds = _deal_folds(graph, task, plan)
        models, outcomes = _test_folds(folds, plan, report_progress, is_detailed)
        side_tasks = dict(_test_side_tasks(graph, whole_graph, plan, report_progress)) if is_detailed else {}
    summaries = summary.summarize_outcomes(outcomes, graph.count_nodes(task.target.end), models, by_activity=True)
    model_names = {*models, *plan.baselines, "popular"}
    figures = {
        "core": plan.core,
        "seed": plan.seed,
        "split": "random" if folds.starts is None else "time",
        "target": list(graph.schema.target),
        "users": graph.count_nodes(task.target.start),
        "items": graph.count_nodes(task.target.end),
        "pairs": pair_count,
        "models": {name: figures for name, figures in summaries.items() if name in model_names},
        "components": {name: figures for name, figures in summaries.items() if name not in model_names},
        "tasks": side_tasks,
    }
    return Evaluation(figures, folds, outcomes)


def evaluate_on_pairs(
    graph: Graph, answers: csr_array, plan: EvaluationPlan, report_progress: Progress
) -> dict[str, Any]:
    """Trains on all of `graph`, and measures on those of a caller's `answers` that a list may hold. By model."""
    task, split = get_tasks(graph.schema)[ITEMS], Split(graph, answers, "date")
    with limit_blas_threads():
        if not (split := replace(split, answers=splits.remove_seen(split, task))).answers.nnz:
            raise InvalidError(
                "Every pair of `test` is one that the user has seen or dislikes in `graph`, so no list may hold it. "
                "To predict repeats, read the graph with `seen = []`."
            )
        validation = list(splits.generate_splits(graph, task, LIST_COUNT, plan.seed)) if plan.presets else []
        models = _learn_models(graph, task, plan, validation, report_progress)
        outcomes = list(score_models(split, 1, task, models, plan.baselines, False))
    return summary.summarize_outcomes(outcomes, answers.shape[1], models)


def _test_side_tasks(
    core: Graph, whole_graph: Graph, plan: EvaluationPlan, report_progress: Progress
) -> Iterator[tuple[str, Any]]:
    """The default model's figures on visits, and on each task that has a target of its own."""
    tasks, plan = get_tasks(core.schema), replace(plan, presets=("auto",), baselines={}, trained={})
    for task in tasks.values():
        graph, outcomes = whole_graph if task.reads_visit else core, list[Outcome]()  # a core has no short visits
        if task.reads_visit:
            models, outcomes = _test_visits(graph, task, plan, report_progress)
        elif task.target != tasks[ITEMS].target and graph.get_step_matrix(task.target).nnz >= MIN_PAIR_COUNT:
            folds = Folds.deal_at_random(graph, task, plan.seed)
            models, outcomes = _test_folds(folds, plan, report_progress, tests_components=False)
        if outcomes:
            yield task.name, summary.summarize_outcomes(outcomes, graph.count_nodes(task.target.end), models)


def _test_visits(
    graph: Graph, task: Task, plan: EvaluationPlan, report_progress: Progress
) -> tuple[dict[str, list[ComponentRecord]], list[Outcome]]:
    """Learns as training would from the events before the held-out visits, which are then dealt into folds."""
    split = split_visits(graph, task, MAX_LIST_COUNT, plan.seed)
    if (answers := splits.remove_seen(split, task)).nnz < MIN_PAIR_COUNT:
        return {}, []
    validation = [split_visits(split.graph, task, LIST_COUNT, plan.seed)]
    records = (
        TaskTraining(split.graph, task, plan.list_configs()["auto"], report_progress).learn_weights(validation).records
    )
    models, outcomes = {"auto": [record for record in records if record.kept]}, list[Outcome]()
    if neighbors := [record for record in records if record.method == SessionKnn.method]:
        best = max(neighbors, key=lambda record: record.alone or 0)
        models[best.method] = [best.model_copy(update={"alpha": 1})]
    for fold in range(1, PART_COUNT):
        report_progress(f"Testing {task.name}, fold {fold}")
        is_in_fold = sparse.get_entry_rows(answers.indptr) % (PART_COUNT - 1) == fold - 1
        fold_split = replace(split, answers=sparse.filter_entries(answers, is_in_fold))
        outcomes += score_models(fold_split, fold, task, models, {}, False) if is_in_fold.any() else []
    return models, outcomes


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
    folds: Folds, plan: EvaluationPlan, report_progress: Progress, tests_components: bool
) -> tuple[dict[str, list[ComponentRecord]], list[Outcome]]:
    (graph, split), task, outcomes = folds.get_learning_split(), folds.task, list[Outcome]()
    # By time, α is learned as training would learn it from the events before the first fold.
    validation = [split] if folds.starts is None else list(splits.generate_splits(graph, task, LIST_COUNT, 0))
    models = _learn_models(graph, task, plan, validation, report_progress)
    for fold, split in enumerate(folds.generate_test_splits(), 1):
        report_progress(f"Testing {task.name}, fold {fold}")
        split = replace(split, answers=splits.sample_rows(splits.remove_seen(split, task), MAX_LIST_COUNT, fold))
        outcomes += (
            score_models(split, fold, task, models, plan.baselines, tests_components) if split.answers.nnz else []
        )
    if not outcomes:
        raise InvalidError(
            "No held-out event is on an item that its user had not seen. Split at random, or set `seen = []`."
        )
    return models, outcomes


def _learn_models(
    graph: Graph, task: Task, plan: EvaluationPlan, validation: Sequence[Split], report_progress: Progress
) -> dict[str, list[ComponentRecord]]:
    """The components of the plan's presets and trained models, less those that need times which `graph` lacks."""

    def select_usable(records: Iterable[ComponentRecord]) -> list[ComponentRecord]:
        kept = (record for record in records if record.kept and record.task == task.name)
        return [
            record for record in kept if graph.timeline.span or not record.get_component().needs_times(graph.schema)
        ]

    models = dict(plan.trained)
    for name, config in plan.list_configs().items():
        config = config.model_copy(update={"added": tuple(select_usable(config.added))})
        models[name] = TaskTraining(graph, task, config, report_progress).learn_weights(validation).records
    return {name: select_usable(records) for name, records in models.items()}


def score_models(
    split: Split,
    fold: int,
    task: Task,
    models: Mapping[str, Sequence[ComponentRecord]],
    baselines: Mapping[str, Baseline],
    tests_components: bool,
) -> Iterator[Outcome]:
    graph, rows, fallback = split.graph, splits.list_rows(split.answers), fit_fallback(split.graph, task)
    terms = {name: [_fit_record(graph, record) for record in records] for name, records in models.items()}
    blends = {name: Blend(graph, task, model_terms, fallback) for name, model_terms in terms.items()}
    blends["popular"] = Blend(graph, task, [], fit_popularity(graph, task))
    for term in (term for term in chain(*terms.values()) if tests_components and term.component.feedback != "disliked"):
        blends[term.name] = blends.get(term.name) or isolate_term(graph, task, term)
    answers, user_count = split.answers[rows], graph.count_nodes(task.target.start)
    surprisals = -np.log2(np.maximum(graph.get_degrees(task.target.reversed()), 1) / user_count)
    if split.contexts:
        known_counts = np.array([len(split.contexts[row][task.target.end]) for row in rows])
    else:
        known_counts = graph.get_degrees(task.target)[rows]
    for name in [*blends, *baselines]:
        if name in baselines:
            items = _remove_excluded(graph, task, rows, baselines[name](graph, rows))
        else:
            items = rank_split(split, blends[name], rows)
        novelty = (surprisals[items] * (items >= 0)).sum(axis=1) / np.maximum((items >= 0).sum(axis=1), 1)
        hits = sparse.gather_entries(answers, items) > 0
        yield Outcome(name, fold, rows, known_counts, np.diff(answers.indptr), items, hits, novelty)


def _fit_record(graph: Graph, record: ComponentRecord) -> Term:
    return replace(fit_term(graph, record.get_component()), alpha=record.alpha, power=record.power)


def _remove_excluded(graph: Graph, task: Task, rows: np.ndarray, lists: Iterable[np.ndarray]) -> np.ndarray:
    """A baseline's lists without the items that a model may not list, cut or padded to the usual length."""
    excluded = evaluate_query(read_excluded(graph, task, task.seen), Query(graph, task.query_label, rows))
    result = np.full((len(rows), metrics.LIST_LENGTH), -1, np.int32)
    for index, items in enumerate(lists):
        is_excluded = np.isin(items, excluded.indices[excluded.indptr[index] : excluded.indptr[index + 1]])
        allowed_items = items[~is_excluded][: metrics.LIST_LENGTH]
        result[index, : len(allowed_items)] = allowed_items
    return result
