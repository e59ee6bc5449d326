"""Visitors' lists, for whyldr and for session-based peers that are tuned by grid on the last events and then refit."""

from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import whyldr
from scipy import linalg
from scipy.sparse import csr_array, diags_array
from whyldr.learning import metrics
from whyldr.learning.visits import split_visits
from whyldr.linalg import sparse
from whyldr.tasks import VISIT, get_tasks

from benchmarks.common import format_duration, time_call

VISIT_TASKS = ("electronics-visit", "shop-cart")
VALIDATION_LIST_COUNT = 2_000
BLOCK_ROW_COUNT = 250
MAX_EASE_ITEM_COUNT = 10_000
MAX_RULE_DISTANCE = 8
ITEM_DECAYS = (0.3, 0.7, 1.0)  # the weight of a visit's item, to the power of its steps back


def measure_whyldr(task_directory, score_lists):
    """Through Python, as a visitor's items are sent and never loaded. Returns NDCG@10 and the training seconds."""
    graph = whyldr.read_dataset(task_directory / "dataset.toml")
    model, seconds = time_call(lambda: whyldr.train_model(graph, progress=False))
    visits = _read_visits(task_directory)
    lists = [model.recommend_items(items=items)["item"].cast(str).to_list() for items in visits.values()]
    ndcg, figures = _score_ids(visits, lists, score_lists), model.metrics[VISIT]
    validation = f"validation {figures.ndcg}, and {figures.session_knn_ndcg} for session kNN"
    print(f"{task_directory.name}, auto: {ndcg:.4f} ({validation}); train {format_duration(seconds)}")
    return ndcg, seconds


def measure_peers(task_directory, score_lists):
    """Each peer's name, with its NDCG@10 and its tuning seconds."""
    graph, visits = whyldr.read_dataset(task_directory / "dataset.toml"), _read_visits(task_directory)
    task = get_tasks(graph.schema)[VISIT]
    ids, split = graph.nodes[task.target.end].ids, split_visits(graph, task, VALIDATION_LIST_COUNT, 0)
    contexts = [[row for id in items if (row := ids.find_row(id)) is not None] for items in visits.values()]
    peers = {
        "sequential rules": (fit_sequential_rules, {"half_life": (0.05, 0.2, 1)}),
        "session kNN": (fit_session_knn, {"half_life": (0.1, 0.3, 1), "neighbor_count": (100, 500)}),
    }
    if len(ids) <= MAX_EASE_ITEM_COUNT:
        peers["EASE"] = fit_ease, {"half_life": (0.05, 0.2), "penalty": (100, 500)}
    for name, (fit_scores, grid) in peers.items():
        (parameters, decay), seconds = time_call(lambda fit=fit_scores, grid=grid: _search_grid(split, task, fit, grid))
        rows = _rank_items(graph, fit_scores(graph, **parameters), contexts, decay)
        ndcg = _score_ids(visits, [[ids[row] for row in items] for items in rows], score_lists)
        print(f"{task_directory.name}, {name}: {ndcg:.4f}; tuning {format_duration(seconds)}")
        yield name, (ndcg, seconds)


def fit_sequential_rules(graph, half_life):
    """Ludewig and Jannach (2018). The items of one time are each other's successors."""
    visits = graph.visits
    steps = sparse.binarize(visits.build_matrix(visits.step_indices))
    step_visits = visits.indices[np.flatnonzero(np.diff(visits.step_indices, prepend=-1))]
    weighted = diags_array(_weigh_visits(graph, half_life)[step_visits]) @ steps
    rules = weighted.T @ steps
    for distance in range(1, MAX_RULE_DISTANCE + 1):
        rows = np.flatnonzero(step_visits[:-distance] == step_visits[distance:])
        rules += weighted[rows].T @ steps[rows + distance] / distance
    rules = csr_array(diags_array(1 / np.maximum(rules.sum(axis=1), 1e-9)) @ rules)
    return lambda evidence: (evidence @ rules).toarray()


def fit_session_knn(graph, half_life, neighbor_count):
    """After STAN (Garg and others, 2019): a past visit's cosine is decayed by its age."""
    matrix = sparse.binarize(graph.visits.matrix)
    sizes = np.diff(matrix.indptr)
    postings = sparse.scale_rows(matrix, _weigh_visits(graph, half_life) / np.sqrt(sizes))[sizes > 1].T.tocsr()
    votes = matrix[sizes > 1]
    return lambda evidence: (sparse.multiply(evidence, postings, neighbor_count) @ votes).toarray()


def fit_ease(graph, half_life, penalty):
    """Steck (2019), on visits that are decayed by their age."""
    matrix = sparse.scale_rows(sparse.binarize(graph.visits.matrix), np.sqrt(_weigh_visits(graph, half_life)))
    inverse = linalg.inv((matrix.T @ matrix).toarray() + penalty * np.eye(matrix.shape[1], dtype=np.float32))
    weights = np.ascontiguousarray(-inverse / inverse.diagonal())
    return lambda evidence: evidence @ weights


def _weigh_visits(graph, half_life):
    """`half_life` is a share of the data's span."""
    return np.exp2(np.minimum(graph.visits.end_times - graph.timeline.now, 0) / (half_life * graph.timeline.span))


def _search_grid(split, task, fit_scores, grid):
    """The best keywords of `fit_scores`, and the best of ITEM_DECAYS."""
    contexts, results = [context[task.target.end] for context in split.contexts], []
    for values in product(*grid.values()):
        score_visits = fit_scores(split.graph, **(parameters := dict(zip(grid, values, strict=True))))
        for decay in ITEM_DECAYS:
            hits = sparse.gather_entries(split.answers, _rank_items(split.graph, score_visits, contexts, decay)) > 0
            results.append((metrics.compute_ndcg(hits, np.diff(split.answers.indptr)).mean(), parameters, decay))
    return max(results, key=lambda result: result[0])[1:]


def _rank_items(graph, score_visits, contexts, decay):
    """visits × LIST_LENGTH item rows, best first. Recent popularity breaks ties."""
    entries = [
        (index, item, decay**steps_back)
        for index, items in enumerate(contexts)
        for steps_back, item in enumerate(dict.fromkeys(reversed(items)))
    ]
    evidence = sparse.build_matrix(*np.array(entries).T, (len(contexts), graph.visits.item_count))
    counts, blocks = _weigh_visits(graph, 0.05) @ graph.visits.matrix, []
    for start in range(0, len(contexts), BLOCK_ROW_COUNT):
        block = evidence[start : start + BLOCK_ROW_COUNT]
        costs = np.float32(-1e-7 * counts / counts.max()) - np.float32(score_visits(block))
        costs[block.nonzero()] = np.inf
        best = costs.argpartition(metrics.LIST_LENGTH - 1)[:, : metrics.LIST_LENGTH]
        blocks.append(np.take_along_axis(best, np.take_along_axis(costs, best, 1).argsort(), 1))
    return np.concatenate(blocks)


def _read_visits(task_directory):
    """Each test visitor's item ids, in order."""
    rows = pl.read_csv(task_directory / "visits.tsv", separator="\t", infer_schema=False)
    return dict(rows.group_by("user", maintain_order=True).agg("item").iter_rows())


def _score_ids(users, lists, score_lists):
    rows = [(user, id, rank) for user, ids in zip(users, lists, strict=True) for rank, id in enumerate(ids, 1)]
    with TemporaryDirectory() as directory:
        pl.DataFrame(rows, ["user", "item", "rank"], orient="row").write_csv(path := Path(directory, "lists.csv"))
        return score_lists(path)
