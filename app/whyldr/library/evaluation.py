"""Evaluating models and a caller's baselines in Python."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from typing import Any, Literal, get_args

import numpy as np
import polars as pl
from scipy.sparse import csr_array

from whyldr.errors import InvalidError
from whyldr.graph.graph import Graph
from whyldr.learning import evaluation, metrics
from whyldr.library.model import Model
from whyldr.library.reading import read_frame
from whyldr.library.training import build_config, check_graph, show_progress
from whyldr.linalg import sparse
from whyldr.lists.options import parse_ids
from whyldr.metapath import parser
from whyldr.model.rankers import build_rankers
from whyldr.model.records import Preset, translate_records
from whyldr.tasks import ITEMS

type Baseline = Callable[[pl.DataFrame, list[Any], int], Mapping[Any, Sequence[Any]]]
_PRESETS = get_args(Preset)
_RESERVED_NAMES = (*_PRESETS, "popular")


def evaluate_models(
    graph: Graph,
    *,
    test: Any = None,
    models: Mapping[str, Model] | Model | None = None,
    presets: Preset | Iterable[Preset] | None = None,
    baselines: Mapping[str, Baseline] | None = None,
    split: Literal["auto", "random", "time"] = "auto",
    core: int = 5,
    seed: int = 0,
    progress: bool = True,
) -> pl.DataFrame:
    """A row for each model, best first, with its figures at 10. Without `test`, by `whyldr evaluate`'s folds.

    `test` is a frame or a Graph, whose liked pairs are to be predicted. `models` are trained ones, by name. `presets`
    are trained here: by default "auto", or none if there are `models`. A baseline takes a frame of the known `user`
    and `item` pairs, the users to list for, and the lists' length. It returns each user's items, best first.
    """
    check_graph(graph)
    if split not in ("auto", "random", "time"):
        raise InvalidError(f"split must be 'auto', 'random' or 'time', not {split!r}.")
    if not isinstance(core, Integral) or core < 1:
        raise InvalidError(f"core must be an integer of at least 1, not {core!r}.")
    models, baselines = (
        {"model": models} if isinstance(models, Model) else {} if models is None else models,
        baselines or {},
    )
    _check_entrants(graph, models, baselines)
    presets = [presets] if isinstance(presets, str) else ["auto"] * (not models) if presets is None else list(presets)
    if unknown := [preset for preset in presets if preset not in _PRESETS]:
        raise InvalidError(f"presets must be among {', '.join(_PRESETS)}, not {unknown[0]!r}.")
    adapted = {name: partial(_run_baseline, baseline) for name, baseline in baselines.items()}
    plan = evaluation.EvaluationPlan(core=core, seed=build_config(seed=seed).seed, split=split, presets=presets)
    with show_progress(progress) as report_progress:
        if test is None:  # a model has seen the folds, so its components are fitted again without them
            trained = {
                name: translate_records(model.records, model.graph.schema, graph.schema)
                for name, model in models.items()
            }
            plan = replace(plan, baselines=adapted, trained=trained)
            results = evaluation.cross_validate(graph.copy(), plan, report_progress, is_detailed=False).figures[
                "models"
            ]
        else:
            plan = replace(
                plan, baselines={name: partial(_run_model, model) for name, model in models.items()} | adapted
            )
            results = evaluation.evaluate_on_pairs(graph.copy(), _read_test_pairs(graph, test), plan, report_progress)
    rows = [
        {"model": name, "ndcg": figures["ndcg"], "precision": figures["precision"][-1], "recall": figures["recall"][-1]}
        | {"coverage": figures["coverage"], "novelty": figures["novelty"]}
        for name, figures in results.items()
    ]
    return pl.DataFrame(rows).sort("ndcg", descending=True, maintain_order=True)


def _check_entrants(graph: Graph, models: Mapping[str, Model], baselines: Mapping[str, Baseline]) -> None:
    if not isinstance(models, Mapping) or not isinstance(baselines, Mapping):
        raise InvalidError("models and baselines must be dicts by name, such as models={'mine': model}.")
    reserved, target = ", ".join(_RESERVED_NAMES), parser.get_target(graph.schema)
    for name, baseline in baselines.items():
        if name in _RESERVED_NAMES or not callable(baseline):
            raise InvalidError(f"The baseline {name!r} must be a function, and not named {reserved}.")
    for name, model in models.items():
        if name in (*_RESERVED_NAMES, *baselines) or not isinstance(model, Model):
            raise InvalidError(f"The model {name!r} must be a Model, and not named {reserved} or as a baseline.")
        if (own_target := parser.get_target(model.graph.schema)).end != target.end or own_target.start != target.start:
            raise InvalidError(
                f"The model {name!r} recommends {own_target.end} to {own_target.start}, "
                f"and graph has {target.end} and {target.start}."
            )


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


def _run_model(model: Model, graph: Graph, rows: np.ndarray) -> np.ndarray:
    """Its lists as it stands. Its own graph may have other nodes, and a user that it lacks is a visitor to it."""
    target = parser.get_target(graph.schema)
    users = _find_rows(model.graph, target.start, (graph.nodes[target.start].ids[row] for row in rows.tolist()))
    item_rows = _find_rows(graph, target.end, model.graph.nodes[target.end].ids)
    lists = build_rankers(model)[ITEMS].rank_rows(model.graph, users, metrics.LIST_LENGTH, item_rows >= 0)
    return np.append(item_rows, -1)[lists.items]


def _run_baseline(baseline: Baseline, graph: Graph, rows: np.ndarray) -> Iterator[np.ndarray]:
    target = parser.get_target(graph.schema)
    users, items = pl.Series(graph.list_ids(target.start)), pl.Series(graph.list_ids(target.end))
    pairs, user_ids = graph.get_step_matrix(target).tocoo(), users[rows].to_list()
    lists = baseline(pl.DataFrame({"user": users[pairs.row], "item": items[pairs.col]}), user_ids, metrics.LIST_LENGTH)
    if not isinstance(lists, Mapping):
        raise InvalidError(
            f"A baseline must return a dict from each user to their items, not a {type(lists).__name__}."
        )
    item_rows = {str(id): row for row, id in enumerate(items)}
    for user in user_ids:
        ids = dict.fromkeys(parse_ids(lists.get(user, ()), "baselines"))
        yield np.array([item_rows.get(id, -1) for id in ids], np.int32)
