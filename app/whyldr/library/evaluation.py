"""Evaluating models and a caller's baselines in Python."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from whyldr.errors import InvalidError
from whyldr.graph.graph import Graph
from whyldr.learning import evaluation, metrics
from whyldr.library.reading import read_frame
from whyldr.library.training import build_config, check_graph, show_progress
from whyldr.linalg import sparse
from whyldr.lists.options import parse_ids
from whyldr.metapath import parser
from whyldr.model.records import Preset

type Baseline = Callable[[pl.DataFrame, list[Any], int], Mapping[Any, Sequence[Any]]]
_MODEL_NAMES = (*get_args(Preset), "popular")


def evaluate_models(
    graph: Graph,
    *,
    test: Any = None,
    baselines: Mapping[str, Baseline] | None = None,
    split: Literal["auto", "random", "time"] = "auto",
    core: int = 5,
    seed: int = 0,
    progress: bool = True,
) -> pl.DataFrame:
    """A row for each model, best first, with its figures at 10. Without `test`, by `whyldr evaluate`'s folds.

    `test` is a frame or a Graph, whose liked pairs are to be predicted. A baseline takes a frame of the known `user`
    and `item` pairs, the users to list for, and the lists' length. It returns each user's items, best first.
    """
    check_graph(graph)
    if split not in ("auto", "random", "time"):
        raise InvalidError(f"split must be 'auto', 'random' or 'time', not {split!r}.")
    if not isinstance(core, Integral) or core < 1:
        raise InvalidError(f"core must be an integer of at least 1, not {core!r}.")
    for name, baseline in (baselines or {}).items():
        if name in _MODEL_NAMES or not callable(baseline):
            raise InvalidError(f"The baseline {name!r} must be a function, and not named {', '.join(_MODEL_NAMES)}.")
    adapted = {name: partial(_run_baseline, baseline) for name, baseline in (baselines or {}).items()}
    plan = evaluation.EvaluationPlan(core=core, seed=build_config(seed=seed).seed, split=split, baselines=adapted)
    with show_progress(progress) as report_progress:
        if test is None:
            models = evaluation.cross_validate(graph.copy(), plan, report_progress).figures["models"]
        else:
            models = evaluation.evaluate_on_pairs(graph.copy(), _read_test_pairs(graph, test), plan, report_progress)
    rows = [
        {"model": name, "ndcg": each["ndcg"], "precision": each["precision"][-1], "recall": each["recall"][-1]}
        | {"coverage": each["coverage"], "novelty": each["novelty"]}
        for name, each in models.items()
    ]
    return pl.DataFrame(rows).sort("ndcg", descending=True, maintain_order=True)


def _read_test_graph(graph: Graph, test: Any) -> Graph:
    """A frame's ratings are on the scale of `graph`, which a few test rows may not span."""
    if isinstance(test, Graph):
        return test
    test_graph, routes = read_frame(test), parser.get_target(graph.schema).routes
    scale = next((hop.relation.rating for route in routes for hop in route if hop.relation.rating), None)
    if scale is None or not any(relation.rating for relation in test_graph.schema.relations):
        return test_graph
    return read_frame(
        test,
        scale=(scale.minimum, scale.maximum),
        like_threshold=scale.like_threshold,
        dislike_threshold=scale.dislike_threshold,
    )


def _read_test_pairs(graph: Graph, test: Any) -> csr_array:
    """Those of a user or an item that `graph` lacks are left out."""
    test_graph, target = _read_test_graph(graph, test), parser.get_target(graph.schema)
    pairs = test_graph.get_step_matrix(test_target := parser.get_target(test_graph.schema)).tocoo()
    rows, columns = (
        _find_rows(graph, label, test_graph.nodes[test_label].ids)[indices]
        for label, test_label, indices in (
            (target.start, test_target.start, pairs.row),
            (target.end, test_target.end, pairs.col),
        )
    )
    if not (is_known := (rows >= 0) & (columns >= 0)).any():
        raise InvalidError("No row of `test` is a like, with a user and an item that the graph has.")
    shape = graph.count_nodes(target.start), graph.count_nodes(target.end)
    return sparse.build_matrix(rows[is_known], columns[is_known], pairs.data[is_known], shape)


def _find_rows(graph: Graph, label: str, ids: Iterable[str]) -> np.ndarray:
    rows = (graph.nodes[label].ids.find_row(id) for id in ids)
    return np.array([-1 if row is None else row for row in rows], np.int32)


def _run_baseline(baseline: Baseline, graph: Graph, rows: np.ndarray) -> np.ndarray:
    target = parser.get_target(graph.schema)
    users, items = pl.Series(graph.list_ids(target.start)), pl.Series(graph.list_ids(target.end))
    pairs, user_ids = graph.get_step_matrix(target).tocoo(), users[rows].to_list()
    lists = baseline(pl.DataFrame({"user": users[pairs.row], "item": items[pairs.col]}), user_ids, metrics.LIST_LENGTH)
    if not isinstance(lists, Mapping):
        raise InvalidError(
            f"A baseline must return a dict from each user to their items, not a {type(lists).__name__}."
        )
    result = np.full((len(rows), metrics.LIST_LENGTH), -1, np.int32)
    for index, user in enumerate(user_ids):
        own = _find_rows(
            graph, target.end, list(dict.fromkeys(parse_ids(lists.get(user, ()), "baselines")))[: metrics.LIST_LENGTH]
        )
        result[index, : len(own)] = own
    return result
