"""Parquet, scanned where it is."""

import io
import os
from pathlib import Path

import polars as pl

from whyldr.ingest.readers import files
from whyldr.ingest.readers.grids import Grid, collect_query, flatten_frame, sum_text_bytes


def read_parquet(path: Path) -> Grid:
    # Without this, polars panics at a zone that is an offset, such as +05:30. Times are read as UTC.
    os.environ.setdefault("POLARS_IGNORE_TIMEZONE_PARSE_ERROR", "1")
    if parts := files.list_parts(path):
        cells = pl.scan_parquet(parts, glob=False, hive_partitioning=True)
    else:
        # Polars scans the open file, so all columns come from one version of an export that is replaced meanwhile.
        with io.BytesIO(files.read_bytes(path)) if files.is_compressed(path) else path.open("rb") as file:
            cells = pl.scan_parquet(file)
    row_count, column_count = collect_query(path, cells.select(pl.len())).item(), len(cells.collect_schema())
    files.check_shape(path, row_count, column_count)
    list_lengths = collect_query(path, cells.select(pl.selectors.list().list.len().cast(pl.Int64).sum()))
    files.check_expansion(path, sum(int(column.sum()) for column in list_lengths))
    # A dictionary page holds a long text once, however many rows repeat it. One row's text must fit the file.
    files.check_expansion(path, 0, text_bytes := sum_text_bytes(path, cells))
    files.check_bytes(path, text_bytes // max(row_count, 1), files.get_size(path))
    return flatten_frame(path, cells, first_line=1)
