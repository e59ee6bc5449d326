"""Lists and projections as files. Each appears whole, or not at all."""

import zipfile
from collections.abc import Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from whyldr.atomic_output import OutputKind, replace_atomically
from whyldr.graph.projection import check_projection_size
from whyldr.linalg import sparse
from whyldr.linalg.blocks import limit_blas_threads
from whyldr.lists.frames import build_user_lists
from whyldr.lists.recommender import Recommender
from whyldr.metapath import parser
from whyldr.service.versions import registry
from whyldr.service.versions.model_files import open_model
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.data import reads, recommendations
from whyldr.store.records import metadata

TABLE_SUFFIXES = (".csv", ".parquet")
_LIST_COLUMNS = ("user", "item", "rank", "score")
_OPTIONAL_COLUMNS = ("name", "reason", "why", "placement", "recommendation_id")


def has_columns(columns: tuple[str, ...], path: Path, next_columns: tuple[str, ...] = ()) -> bool:
    """Whether a CSV or Parquet file has these columns, and then none or one of `next_columns`."""
    try:
        names = (pl.scan_parquet if path.suffix.lower() == ".parquet" else pl.scan_csv)(
            path, glob=False
        ).collect_schema()
    except pl.exceptions.PolarsError:
        return False
    return tuple(names)[: len(columns) + 1] in (columns, *((*columns, name) for name in next_columns))


def _is_projection(path: Path) -> bool:
    if path.suffix.lower() != ".npz":
        return has_columns(("source", "target", "walks"), path)
    try:
        with zipfile.ZipFile(path) as archive:
            return {"indptr.npy", "sources.npy", "targets.npy"} <= set(archive.namelist())
    except zipfile.BadZipFile:
        return False


def _is_report(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<title>whyldr evaluation</title>" in file.read(1024)


_is_export = partial(has_columns, _LIST_COLUMNS, next_columns=_OPTIONAL_COLUMNS)
LISTS = OutputKind("an export of lists", _is_export, TABLE_SUFFIXES)
PROJECTION = OutputKind("a projection", _is_projection, (*TABLE_SUFFIXES, ".npz"))
REPORT = OutputKind("an evaluation report", _is_report)
DETAILS = {
    name: OutputKind("a table of evaluation details", partial(has_columns, columns))
    for name, columns in {
        "folds.csv": ("user", "item", "part"),
        "users.csv": ("model", "fold", "user", "known", "relevant", "ndcg", "precision", "recall", "novelty"),
    }.items()
}


def build_export(*arguments: Any, has_names: bool) -> pl.DataFrame:
    """`build_user_lists`, with the columns that a file can hold."""
    with limit_blas_threads():
        frame = build_user_lists(*arguments)
    frame = frame.with_columns(pl.col("why").cast(pl.List(pl.String)).list.join(" ")) if "why" in frame else frame
    # `name` comes before any fields, so that the header still tells an export from another table.
    has_fields = not set(frame.columns) <= {*_LIST_COLUMNS, *_OPTIONAL_COLUMNS}
    return frame if has_names or has_fields else frame.drop("name")


def write_relationships(
    database: Database, recommender: Recommender, lists: pl.DataFrame, users: Sequence[str] | None
) -> int:
    """Replaces the exported lists of `users`, or all of them. Returns the number of relationships."""
    if users is None:
        return recommendations.replace_lists(database, lists, lists["user"].cast(pl.String).unique().to_list(), True)
    # The store has one spelling of an id, where the type is folded, and no node for an unknown user.
    label, graph = recommender.user_label, recommender.graph
    rows = {row: user for user in users if (row := recommender.catalog.find_row(label, user)) is not None}
    ids = {user: graph.get_id(label, row) for row, user in rows.items()}
    lists = lists.with_columns(pl.col("user").cast(pl.String).replace_strict(ids, default=None, return_dtype=pl.String))
    return recommendations.replace_lists(database, lists.drop_nulls("user"), list(ids.values()), False)


def write_projection(database: Database, settings: Settings, text: str, out: Path) -> int:
    """Returns the number of pairs."""
    with replace_atomically(out, PROJECTION) as draft:
        state = metadata.read_state(database)
        schema = state.require_schema()
        path = parser.parse_metapath(text, schema)
        if (version := registry.get_active(database)) and (version.graph, version.position) == (schema, state.position):
            # Reading a large graph takes long, and the model's copy can refuse at once.
            check_projection_size(list(map(open_model(database, settings, version).graph.get_step_matrix, path)))
        matrix, sources, targets = reads.read_metapath_graph(database, schema, path).project_metapath(text)
        matrix.sort_indices()
        if draft.suffix == ".npz":
            # The keys of scipy's save_npz, which has no room for the ids.
            parts = {
                "data": matrix.data,
                "indices": matrix.indices,
                "indptr": matrix.indptr,
                "shape": matrix.shape,
            }
            np.savez(draft, format=b"csr", _is_array=True, sources=sources, targets=targets, **parts)
        else:
            ends = {"source": (sources, sparse.get_entry_rows(matrix.indptr)), "target": (targets, matrix.indices)}
            table = {
                name: pl.Series(ids, dtype=pl.String).cast(pl.Categorical)[rows] for name, (ids, rows) in ends.items()
            }
            walks = pl.col("walks").cast(pl.Int128 if draft.suffix == ".csv" else pl.Float64)
            write_table(pl.LazyFrame(table | {"walks": matrix.data}).with_columns(walks), draft)
    return matrix.nnz


def write_table(table: pl.DataFrame | pl.LazyFrame, path: Path) -> None:
    """In CSV, text that a spreadsheet would run as a formula gets a leading apostrophe."""
    texts = pl.col(pl.String, pl.Categorical).cast(pl.String)
    if path.suffix == ".parquet":
        table.lazy().with_columns(texts).sink_parquet(path)
    else:
        formula = texts.str.contains(r"^(\s*[=+\-@]|[\t\r])") & ~texts.str.contains(r"^[+-]?\d+(\.\d+)?$")
        table.lazy().with_columns(pl.when(formula).then("'" + texts).otherwise(texts).name.keep()).sink_csv(path)
