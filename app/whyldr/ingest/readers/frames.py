"""A pandas or polars frame, as a sheet that the table reader takes in place of a file."""

from typing import Any

import polars as pl

from whyldr.errors import InvalidError
from whyldr.ingest.errors import FrameName
from whyldr.ingest.readers.grids import Grid, flatten_frame
from whyldr.ingest.readers.tables import Sheet, build_sheet


def open_frame(frame: Any, name: str) -> Sheet:
    """Rows are numbered by position, from 0. pandas is never imported, and pyarrow is not needed."""
    if isinstance(frame, pl.DataFrame | pl.LazyFrame):
        cells = frame.lazy().collect()
        names = cells.columns
    elif hasattr(frame, "iloc") and hasattr(frame, "columns"):
        if levels := [level for level in frame.index.names if level is not None and level not in frame.columns]:
            frame = frame.reset_index(levels)
        names = list(map(str, frame.columns))
        cells = pl.DataFrame({str(index): _convert_column(frame.iloc[:, index]) for index in range(len(names))})
    else:
        raise InvalidError(f"{name}: expected a pandas or polars DataFrame, not {type(frame).__name__}.")
    path = FrameName(name)
    grid = Grid(path, pl.int_range(len(cells), eager=True), cells.lazy(), names)
    if len(set(names)) == len(names):
        grid = flatten_frame(path, cells.rename(dict(zip(cells.columns, names, strict=True))).lazy(), first_line=0)
    return build_sheet(grid, grid.names or [])


def _convert_column(column: Any) -> pl.Series:
    if getattr(column.dtype, "tz", None):
        column = column.dt.tz_convert(None)
    if type(column.dtype).__module__.startswith("numpy") and column.dtype.kind in "biufM":
        return pl.Series(column.to_numpy("datetime64[us]" if column.dtype.kind == "M" else None))
    cells = column.astype(object).where(column.notna(), None).tolist()
    try:
        return pl.Series(cells)
    except TypeError, ValueError, OverflowError, pl.exceptions.PolarsError:
        # Mixed types. Anything but scalars is refused if the column is used.
        if all(isinstance(cell, str | int | float | None) for cell in cells):
            return pl.Series([cell if cell is None else str(cell) for cell in cells], dtype=pl.String)
        return pl.Series(cells, dtype=pl.Object)
