"""Two trained models on the same held-out events.

The events come from the older model's graph. Each model's components are fitted again on its own graph without them
and keep their α, so the result reflects the training data as well as the components and weights.
"""

from dataclasses import replace

import numpy as np
from pydantic import BaseModel, Field
from scipy.sparse import csr_array

from whyldr.errors import ConflictError
from whyldr.graph.graph import Graph
from whyldr.learning import splits
from whyldr.learning.evaluation import score_models
from whyldr.learning.splits import Split
from whyldr.learning.summary import Outcome
from whyldr.learning.training import MIN_LIST_COUNT, Progress
from whyldr.linalg import sparse
from whyldr.linalg.blocks import limit_blas_threads
from whyldr.model.model import Model
from whyldr.model.records import SplitKind
from whyldr.tasks import ITEMS, Task, get_tasks

LIST_COUNT = 4_000
POPULAR_ITEM_SHARE = 0.1
# A model is clearly worse if it loses this share of the other's NDCG, and this many standard errors.
MIN_RELATIVE_LOSS, MIN_STANDARD_ERRORS = 0.1, 3


class ModelMetrics(BaseModel, frozen=True):
    """Of lists of 10."""

    version: int
    ndcg: float
    precision: float
    recall: float
    coverage: float = Field(description="The share of its items that are in some list")
    popularity_bias: float = Field(description="The share of listed items that are in the most popular tenth")


class Comparison(BaseModel, frozen=True):
    models: tuple[ModelMetrics, ModelMetrics] = Field(description="The older version first")
    split: SplitKind
    lists: int
    overlap: float = Field(description="The share of listed items that both versions give to the same user")
    held_out_popularity_bias: float = Field(description="`popularity_bias` of the held-out events themselves")
    standard_error: float = Field(description="Of the difference in NDCG, paired by user")
    worse: int | None = Field(description="The version that is clearly worse, if one is")


def compare_models(models: dict[int, Model], report_progress: Progress) -> Comparison:
    """`models` holds two, by version. Raises ConflictError if they share too few events."""
    (old_version, old_model), (new_version, new_model) = sorted(models.items())
    old_graph, new_graph = old_model.graph, new_model.graph
    if old_graph.schema.target != new_graph.schema.target:
        raise ConflictError(f"Versions {old_version} and {new_version} have different targets to recommend.")
    task = get_tasks(old_graph.schema)[ITEMS]
    user_rows, item_rows = (_map_rows(old_graph, new_graph, label) for label in (task.target.start, task.target.end))
    with limit_blas_threads():
        # Not the training's seed, whose random split α was learned from.
        split = next(splits.generate_splits(old_graph, task, LIST_COUNT, old_model.config.seed + 1))
        answers = _filter_mapped_pairs(splits.remove_seen(split, task), user_rows, item_rows)
        split = replace(split, answers=splits.sample_rows(answers, LIST_COUNT, 0))
        if (list_count := len(splits.list_rows(split.answers))) < MIN_LIST_COUNT:
            raise ConflictError(
                f"Versions {old_version} and {new_version} share held-out events for {list_count} users, "
                f"and a comparison needs {MIN_LIST_COUNT}."
            )
        report_progress(f"Scoring version {old_version}")
        old = _score_model(old_model, split)
        report_progress(f"Scoring version {new_version}")
        new = _score_model(new_model, _transfer_split(split, new_graph, user_rows, item_rows))

    order = np.searchsorted(new.rows, user_rows[old.rows])
    old_items, new_items = np.where(old.items >= 0, item_rows[old.items], -1), new.items[order]
    common_count = ((old_items[:, :, None] == new_items[:, None, :]).any(axis=2) & (old_items >= 0)).sum()
    differences = new.compute_measures()["ndcg"][order] - old.compute_measures()["ndcg"]
    standard_error = differences.std(ddof=1) / np.sqrt(list_count)
    popular_items = _list_popular_items(split.graph, task)
    metrics = (
        _measure_outcome(old_version, old, popular_items, len(item_rows)),
        _measure_outcome(new_version, new, item_rows[popular_items], new_graph.count_nodes(task.target.end)),
    )
    worse, better = sorted(metrics, key=lambda each: each.ndcg)
    is_clear = better.ndcg - worse.ndcg > max(MIN_RELATIVE_LOSS * better.ndcg, MIN_STANDARD_ERRORS * standard_error)
    return Comparison(
        models=metrics,
        split=split.kind,
        lists=list_count,
        overlap=common_count / max((old.items >= 0).sum(), (new.items >= 0).sum(), 1),
        held_out_popularity_bias=np.isin(split.answers.indices, popular_items).mean(),
        standard_error=standard_error,
        worse=worse.version if is_clear else None,
    )


def _map_rows(source: Graph, target: Graph, label: str) -> np.ndarray:
    """The row in `target` of each node in `source`, or -1."""
    rows = {id: row for row, id in enumerate(target.nodes[label].ids)}
    return np.array([rows.get(id, -1) for id in source.nodes[label].ids], np.int32)


def _filter_mapped_pairs(pairs: csr_array, user_rows: np.ndarray, item_rows: np.ndarray) -> csr_array:
    is_mapped = (user_rows[sparse.get_entry_rows(pairs.indptr)] >= 0) & (item_rows[pairs.indices] >= 0)
    return sparse.filter_entries(pairs, is_mapped)


def _transfer_split(split: Split, graph: Graph, user_rows: np.ndarray, item_rows: np.ndarray) -> Split:
    """Holds the same events out of another graph."""
    task = get_tasks(graph.schema)[ITEMS]
    shape = graph.count_nodes(task.target.start), graph.count_nodes(task.target.end)

    def map_pairs(pairs: csr_array) -> csr_array:
        entries = _filter_mapped_pairs(pairs, user_rows, item_rows).tocoo()
        return csr_array((entries.data, (user_rows[entries.row], item_rows[entries.col])), shape)

    if isinstance(cutoff := split.cutoff, np.ndarray):
        old_cutoffs, cutoff = cutoff, np.full(shape[0], np.inf)
        cutoff[user_rows[user_rows >= 0]] = old_cutoffs[user_rows >= 0]
    known = graph.copy() if cutoff is None else splits.cut_events(graph, cutoff)
    assert split.undated_answers is not None
    return Split(splits.hold_out_pairs(known, task, map_pairs(split.undated_answers)), map_pairs(split.answers))


def _score_model(model: Model, split: Split) -> Outcome:
    records = [record for record in model.records if record.kept and record.task == ITEMS]
    return next(score_models(split, 1, get_tasks(split.graph.schema)[ITEMS], {"model": records}, {}, False))


def _list_popular_items(graph: Graph, task: Task) -> np.ndarray:
    degrees = graph.get_degrees(task.target.reversed())
    return np.argsort(-degrees, kind="stable")[: max(round(POPULAR_ITEM_SHARE * len(degrees)), 1)]


def _measure_outcome(version: int, outcome: Outcome, popular_items: np.ndarray, item_count: int) -> ModelMetrics:
    measures, listed_items = outcome.compute_measures(), outcome.items[outcome.items >= 0]
    return ModelMetrics(
        version=version,
        ndcg=measures["ndcg"].mean(),
        precision=measures["precision"][:, -1].mean(),
        recall=measures["recall"][:, -1].mean(),
        coverage=len(np.unique(listed_items)) / item_count,
        popularity_bias=np.isin(listed_items, popular_items).sum() / max(len(listed_items), 1),
    )
