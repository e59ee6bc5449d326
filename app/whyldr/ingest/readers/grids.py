"""What every format is read as: a lazy grid of cells, with the line of every row."""

import shutil
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import polars as pl

from whyldr import machine
from whyldr.ingest.errors import FileError
from whyldr.ingest.readers import files

HEAD_ROWS = 50
PART_BYTES = 2**24  # a scan holds about ten parts at once
MEMORY_SHARE = 1 / 64  # of the machine's, for the first parts, which are not written
_BYTES_PER_CELL = 16  # the view of a string, which `estimated_size` omits
# A column named ELEMENT + "events." numbers the objects of the list `events`, and ELEMENT alone the records.
ELEMENT = "\0element "

HeaderScorer = Callable[[Sequence[str]], tuple[int, int]]


class Spill:
    """Batches of rows in temporary files, so that a text file is parsed once and need not fit in memory.

    The files are deleted with this object, so it must outlive the result of `scan_rows`.
    """

    def __init__(self, path: Path) -> None:
        self._path = path
        self._parts: list[pl.LazyFrame] = []
        self._pending: list[pl.DataFrame] = []
        self._pending_bytes = self._total_bytes = 0.0

    def append_batch(self, batch: pl.DataFrame) -> None:
        """Batches may differ in their columns."""
        if self._pending_bytes > PART_BYTES:
            part = pl.concat(self._pending, how="diagonal")
            self._total_bytes += self._pending_bytes
            is_held = self._total_bytes < MEMORY_SHARE * machine.get_memory_limit()
            self._parts.append(part.lazy() if is_held else self._write_part(part))
            self._pending, self._pending_bytes = [], 0
        self._pending.append(batch)
        self._pending_bytes += batch.estimated_size() + batch.height * batch.width * _BYTES_PER_CELL

    def scan_rows(self) -> pl.LazyFrame:
        return pl.concat([*self._parts, pl.concat(self._pending, how="diagonal").lazy()], how="diagonal")

    @cached_property
    def _directory(self) -> Path:
        directory = tempfile.mkdtemp(prefix="whyldr-")
        weakref.finalize(self, shutil.rmtree, directory, ignore_errors=True)
        return Path(directory)

    def _write_part(self, part: pl.DataFrame) -> pl.LazyFrame:
        try:
            part_path = self._directory / f"{len(self._parts)}.arrow"
            part.write_ipc(part_path, compression="lz4")
        except (OSError, pl.exceptions.PolarsError) as error:
            cause = f"cannot write a temporary copy: {error}. Set TMPDIR to a directory with more free space."
            raise FileError(self._path, None, cause) from None
        return pl.scan_ipc(part_path, glob=False)


@dataclass(frozen=True)
class Grid:
    """`names` is None where the header is one of the rows. Only columns that are read are held in memory."""

    path: Path
    lines: pl.Series
    cells: pl.LazyFrame
    names: list[str] | None = None
    widths: pl.Series | None = None  # each row's own number of cells, where rows may differ
    delimiter: str | None = None
    note: str | None = None
    elements: pl.DataFrame | None = None  # the ELEMENT columns, where lists of objects were expanded
    spill: Spill | None = None  # owns the files that `cells` scans

    @cached_property
    def dtypes(self) -> list[pl.DataType]:
        return self.cells.collect_schema().dtypes()

    def read_columns(self, indices: Sequence[int], start: int = 0, step: int = 1) -> list[pl.Series]:
        """Every `step`th row from `start`. Columns that would not fit in memory are refused."""
        query = self.cells.select(pl.nth(index).alias(str(number)) for number, index in enumerate(indices)).slice(start)
        if step > 1:  # the concatenation copies each text, or it would keep the buffer of all its batch in memory
            query = query.gather_every(step).with_columns(pl.selectors.string() + "")
        row_count = len(range(start, len(self.lines), step))
        files.check_content(self.path, row_count, row_count * len(indices), sum_text_bytes(self.path, query))
        return collect_query(self.path, query).get_columns()

    def mark_filled_rows(self, first_column: int = 0) -> pl.Series:
        """Whether each row has more than whitespace, from `first_column` on."""
        tests = [
            pl.nth(index).str.contains(r"\S") if dtype == pl.String else pl.nth(index).is_not_null()
            for index, dtype in list(enumerate(self.dtypes))[first_column:]
        ]
        if not tests:
            return pl.repeat(False, len(self.lines), eager=True)
        return collect_query(self.path, self.cells.select(pl.any_horizontal(tests).fill_null(False))).to_series()


def collect_query(path: Path, query: pl.LazyFrame) -> pl.DataFrame:
    """A Parquet file's damaged page shows only when it is scanned."""
    try:
        return query.collect(engine="streaming")
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException, OSError) as error:
        raise FileError(path, None, f"cannot read this: {str(error).partition('\n')[0]}") from None


def sum_text_bytes(path: Path, cells: pl.LazyFrame) -> int:
    cells = cells.select(pl.nth(index).alias(str(index)) for index in range(len(cells.collect_schema())))
    totals = [
        pl.nth(index).map_batches(count_text_bytes, pl.Int64, is_elementwise=True).sum()
        for index, dtype in enumerate(cells.collect_schema().dtypes())
        if dtype in (pl.String, pl.Binary, pl.Categorical, pl.Enum, pl.List)
    ]
    return sum(collect_query(path, cells.select(totals)).row(0)) if totals else 0


def count_text_bytes(column: pl.Series) -> pl.Series:
    """The bytes of text in each row, with 0 for a column of another type."""
    if column.dtype == pl.List:
        values = column.explode(empty_as_null=True, keep_nulls=True)
        row_ends = column.list.len().cast(pl.Int64).fill_null(1).clip(1).cum_sum() - 1
        totals = count_text_bytes(values).cum_sum().gather(row_ends)
        return totals - totals.shift(fill_value=0)
    if column.dtype in (pl.Categorical, pl.Enum):  # a cast to String would copy the text into each row
        return column.cat.len_bytes().cast(pl.Int64).fill_null(0)
    if column.dtype in (pl.String, pl.Binary):
        return column.cast(pl.Binary).bin.size().cast(pl.Int64).fill_null(0)
    return pl.zeros(len(column), pl.Int64, eager=True)


def flatten_frame(path: Path, cells: pl.LazyFrame, first_line: int) -> Grid:
    """As for JSON: a struct's fields get dotted names, and a list of structs gives a row for each."""
    cells = cells.with_row_index(ELEMENT, first_line)
    while nested := _find_nested_column(cells.collect_schema().items()):
        name, dtype = nested
        if dtype == pl.List:
            lengths = cells.select(pl.selectors.by_name(name).list.len().cast(pl.Int64).fill_null(1).clip(1).sum())
            files.check_shape(path, collect_query(path, lengths).item(), len(cells.collect_schema()))
            cells = cells.explode(name, empty_as_null=True, keep_nulls=True).with_row_index(f"{ELEMENT}{name}.")
        elif dtype == pl.Struct:
            cells = cells.unnest(name, separator=".")
        else:
            cells = cells.with_columns(pl.selectors.by_name(name).arr.to_list())
    return build_named_grid(path, collect_query(path, cells.select(ELEMENT)).to_series(), cells)


def _find_nested_column(columns: Iterable[tuple[str, pl.DataType]]) -> tuple[str, pl.DataType] | None:
    return next(((name, dtype) for name, dtype in columns if pl.Struct in (dtype, getattr(dtype, "inner", None))), None)


def build_named_grid(path: Path, lines: pl.Series, cells: pl.LazyFrame, spill: Spill | None = None) -> Grid:
    schema = cells.collect_schema()
    element_names = [name for name in schema if name.startswith(ELEMENT)]
    # A list of objects that is empty in some records is no column of its own.
    parents = [name for name, dtype in schema.items() if f"{ELEMENT}{name}." in element_names and dtype == pl.List]
    values = cells.drop(*element_names, *parents)
    elements = collect_query(path, cells.select(element_names)) if element_names[1:] else None
    return Grid(path, lines, values, values.collect_schema().names(), elements=elements, spill=spill)
