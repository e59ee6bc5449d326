"""The Python interface: reading data, training, evaluating, saving and loading. Only `read_neo4j` needs a server."""

import logging
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, Literal, get_args

import numpy as np
import polars as pl
from pydantic import ValidationError
from scipy.sparse import csr_array
from tqdm.auto import tqdm

from whyldr.errors import InvalidError
from whyldr.events.contents import Contents
from whyldr.events.graph_builder import build_graph
from whyldr.graph.graph import Graph
from whyldr.ingest.single import read_frame_contents
from whyldr.ingest.sources import read_source
from whyldr.learning import evaluation, metrics, pipeline, presets
from whyldr.learning.training import Progress
from whyldr.library.model import Model
from whyldr.linalg import sparse
from whyldr.lists.options import parse_ids
from whyldr.metapath import parser
from whyldr.model.records import ComponentRecord, Preset, TrainingConfig
from whyldr.model_files import current_format as model_files
from whyldr.settings import Settings

type Baseline = Callable[[pl.DataFrame, list[Any], int], Mapping[Any, Sequence[Any]]]
_MODEL_NAMES = (*get_args(Preset), "popular")
_log = logging.getLogger("whyldr")


def read_frame(
    frame: Any,
    *,
    user: str | None = None,
    item: str | None = None,
    tag: str | None = None,
    rating: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    **settings: Any,
) -> Graph:
    """From a pandas or polars frame. A column that is not named is found as `whyldr load` finds it; "" leaves it out.

    `settings` are a table's other keys, such as `like_threshold` or `basket_id`. Raises InvalidError.
    """
    columns = {"user": user, "item": item, "tag": tag, "rating": rating, "weight": weight, "time": time}
    return _build_graph(read_frame_contents(frame, **columns, **settings))


def read_dataset(
    source: str | PathLike[str],
    directory: str | PathLike[str] | None = None,
    *,
    tables: Mapping[str, Any] | None = None,
) -> Graph:
    """From whatever `whyldr load` takes. `tables` are frames that stand in for files, by name. Raises InvalidError."""
    if not isinstance(source, str | PathLike):
        raise InvalidError(f"source must be a path, not a {type(source).__name__}. Pass a frame to read_frame().")
    contents = read_source(str(source), Path(directory) if directory else None, None, Settings().cache, tables=tables)
    if contents.in_place:
        raise InvalidError(f"{source} describes a graph in Neo4j. Run `whyldr load` on it, and then call read_neo4j().")
    return _build_graph(contents)


def read_neo4j() -> Graph:
    """From the store that the command line would use. Raises UnavailableError, or ConflictError if it is empty."""
    from whyldr.store.connection.database import connected
    from whyldr.store.data import reads
    from whyldr.store.records import store

    with connected(Settings()) as database:
        store.state(database).require_loaded()
        return reads.read_graph(database)


def train_model(
    graph: Graph,
    *,
    preset: Preset = "auto",
    seed: int = 0,
    metapaths: str | Iterable[str] | None = None,
    budget: float = TrainingConfig().budget,
    progress: bool = True,
) -> Model:
    """`metapaths` are kept beside those of the preset. Each is a path or a component's name, as `walk:UTUR`."""
    _check_graph(graph)
    texts = [metapaths] if isinstance(metapaths, str) else () if metapaths is None else metapaths
    added = tuple(ComponentRecord.describe(presets.parse_component(str(text), graph.schema)) for text in texts)
    config = _build_config(preset=preset, seed=seed, budget=budget, added=added)
    with _show_progress(progress) as report_progress:
        return Model(**vars(pipeline.train_model(graph.copy(), config, report_progress)))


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
    _check_graph(graph)
    if split not in ("auto", "random", "time"):
        raise InvalidError(f"split must be 'auto', 'random' or 'time', not {split!r}.")
    if not isinstance(core, Integral) or core < 1:
        raise InvalidError(f"core must be an integer of at least 1, not {core!r}.")
    for name, baseline in (baselines or {}).items():
        if name in _MODEL_NAMES or not callable(baseline):
            raise InvalidError(f"The baseline {name!r} must be a function, and not named {', '.join(_MODEL_NAMES)}.")
    adapted = {name: partial(_run_baseline, baseline) for name, baseline in (baselines or {}).items()}
    plan = evaluation.EvaluationPlan(core=core, seed=_build_config(seed=seed).seed, split=split, baselines=adapted)
    with _show_progress(progress) as report_progress:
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


def save_model(model: Model, directory: str | PathLike[str]) -> None:
    """Replaces a model that is there. Raises InvalidError if the directory holds anything else, or OSError."""
    if not isinstance(model, Model):
        raise InvalidError(f"model must be a Model, not a {type(model).__name__}. Call save_model(model, directory).")
    model_files.save_model(model, Path(directory).expanduser())


def load_model(directory: str | PathLike[str]) -> Model:
    """Raises NotFoundError, DamagedFilesError, or ConflictError if a newer whyldr saved it."""
    return Model(**vars(model_files.load_model(Path(directory).expanduser())))


def _build_graph(contents: Contents) -> Graph:
    for note in contents.notes:
        _log.info(note)
    graph = build_graph(contents)
    graph.notes = tuple(contents.notes)
    return graph


def _build_config(**settings: Any) -> TrainingConfig:
    try:
        return TrainingConfig(**settings)
    except ValidationError as error:
        raise InvalidError("{loc[0]}: {msg}.".format(**error.errors()[0])) from None


def _check_graph(graph: Any) -> None:
    if not isinstance(graph, Graph):
        raise InvalidError(f"graph must be a Graph, not a {type(graph).__name__}. Pass a frame to read_frame() first.")


@contextmanager
def _show_progress(is_shown: bool) -> Iterator[Progress]:
    """In a terminal or a notebook, and not in a log."""
    with tqdm(
        bar_format="{desc} [{elapsed}]", leave=False, disable=None if is_shown and not _is_notebook() else not is_shown
    ) as bar:
        yield bar.set_description_str


def _is_notebook() -> bool:
    return "ipykernel" in sys.modules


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
