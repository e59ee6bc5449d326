"""The one table reader: the requested columns of any file, as text, with each row's line."""

import operator
import re
import zipfile
import zlib
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import reduce
from pathlib import Path

import fastexcel
import polars as pl

from whyldr.ingest.dataset import Edges, Layout
from whyldr.ingest.errors import FileError, FileSettingError, FrameName, format_position
from whyldr.ingest.readers import files
from whyldr.ingest.readers.delimited import read_delimited
from whyldr.ingest.readers.grids import ELEMENT, HEAD_ROWS, Grid, HeaderScorer, collect_query, count_text_bytes
from whyldr.ingest.readers.json_records import read_json
from whyldr.ingest.readers.parquet import read_parquet
from whyldr.ingest.readers.workbooks import read_workbook
from whyldr.schema.schema import normalize_text

LINE = "\0line"  # no header can hold a NUL
LIST_SEPARATORS = "|;,"
FORMAT_KEYS = ("encoding", "delimiter", "quoting", "columns", "baskets", "sheet")
_TYPE_SUFFIX = re.compile(r"(?i)(?<=.):((token|float)(_seq)?|int|long|double|string|boolean|date(time)?)$")
_DECODE_ERRORS = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    LookupError,
    ValueError,
    RecursionError,
    OSError,
)


@dataclass(frozen=True)
class Table:
    """`rows` has the columns as they were asked for. An empty cell is null."""

    path: Path
    layout: Layout
    rows: pl.DataFrame
    notes: list[str]
    delimiter: str | None = None
    integer_columns: Collection[str] = ()  # those that a typed file or a frame holds as whole numbers

    def reject_rows(
        self,
        is_invalid: pl.Series,
        cause: str,
        values: pl.Series | None = None,
        error_type: type[FileError] = FileError,
        **options: str,
    ) -> None:
        """Raises for the first invalid row, if there is one. `{}` in the cause stands for its value."""
        if is_invalid.any():
            row = is_invalid.arg_true()[0]
            value = "" if values is None else repr(values[row])
            value = value if len(value) <= 60 else f"{value[:60]}…"
            raise error_type(self.path, self.rows[LINE][row], cause.replace("{}", value), **options)

    def note_rows(self, rows: pl.Series, description: str) -> None:
        if count := rows.sum():
            position = format_position(self.path, self.rows[LINE][rows.arg_true()[0]])
            self.notes.append(f"{self.path.name}: {description}: {count:,}, the first on {position}.")

    def skip_rows(self, rows: pl.Series, description: str) -> Table:
        self.note_rows(rows, f"skipped {description}")
        return replace(self, rows=self.rows.filter(~rows.fill_null(False))) if rows.any() else self


@dataclass(frozen=True)
class Sheet:
    """A file whose header has been found. Its rows begin at `start`."""

    path: Path
    grid: Grid
    names: list[str]
    start: int
    sequence_columns: Collection[str] = ()  # those whose header declares a list, as `genre:token_seq`


def open_sheet(path: Path, layout: Layout, expected: Collection[str]) -> Sheet:
    """The header is the early row with the most of the expected names, and then the most cells."""
    keys = {normalize_header(layout.get_source_column(name)) for name in expected}

    def score_header(row: Sequence[str]) -> tuple[int, int]:
        match_count = len(row) == len(layout.columns) if layout.columns else len(keys & set(map(normalize_header, row)))
        return match_count, sum(map(bool, row))

    check_format_keys(path, layout)
    grid = read_grid(path, layout, score_header)
    names, start = grid.names or list(layout.columns), 0
    if not names:
        head = collect_query(path, grid.cells.head(HEAD_ROWS)).fill_null("").rows()
        if not any(map(any, head)):
            raise FileError(path, None, "the file is empty.")
        names = list(header := max(head, key=score_header))
        start = head.index(header) + 1
    while names and not names[-1].strip():
        names.pop()
    return build_sheet(grid, names, start)


def build_sheet(grid: Grid, names: list[str], start: int = 0) -> Sheet:
    bare_names = [_TYPE_SUFFIX.sub("", name) for name in names]
    # polars takes a column name of the form ^…$ for a regular expression. Headers match without punctuation.
    bare_names = [name.lstrip("^") if name.endswith("$") else name for name in bare_names]
    sequences = [bare for bare, name in zip(bare_names, names, strict=True) if name == f"{bare}:token_seq"]
    return Sheet(grid.path, grid, bare_names, start, sequences)


def check_format_keys(path: Path, layout: Layout) -> None:
    """Refuses a key that has no effect on the file's format."""
    suffix, text_keys = files.get_suffix(path), set(FORMAT_KEYS) - {"sheet"}
    keys_by_suffix = dict.fromkeys(files.WORKBOOKS, ("sheet", "columns")) | dict.fromkeys(
        files.JSON_LINES, ("encoding",)
    )
    is_typed = isinstance(path, FrameName) or suffix == ".parquet"
    valid_keys = set(() if is_typed else keys_by_suffix.get(suffix, text_keys))
    if keys := layout.model_fields_set & set(FORMAT_KEYS) - valid_keys:
        raise FileError(path, None, f"`{min(keys)}` has no effect on this format. Remove it.")


def read_grid(path: Path, layout: Layout, score_header: HeaderScorer) -> Grid:
    """`score_header` says how much a row looks like the header, which settles the delimiter and the sheet."""
    suffix = files.get_suffix(path)
    try:
        if suffix == ".parquet":
            return read_parquet(path)
        if suffix in files.WORKBOOKS:
            return read_workbook(path, layout, score_header)
    except _DECODE_ERRORS as error:
        raise FileError(path, None, f"cannot read this as {suffix}: {str(error).partition('\n')[0]}") from None
    if suffix in files.JSON_LINES:
        return read_json(path, layout.encoding)
    return read_delimited(path, layout, score_header)


def read_table(sheet: Sheet, layout: Layout, columns: Sequence[str], notes: list[str]) -> Table:
    path, grid, names, start = sheet.path, sheet.grid, sheet.names, sheet.start
    if grid.note:
        notes.append(f"{path.name}: {grid.note}")
    for name in layout.split.keys() - columns:
        cause = f"`split` has no effect: {name!r} is not among the columns in use, {', '.join(map(repr, columns))}."
        raise FileError(path, None, f"{cause} Correct it or remove it.")
    line = grid.lines[start - 1] if start else None
    indices = {name: _find_column(layout.get_source_column(name), names, path, line) for name in columns}
    if len(names) > len(grid.dtypes) > 0:
        raise FileSettingError(path, 1, f"`columns` has {len(names)} names, but the table has {len(grid.dtypes)}.")

    rows = pl.DataFrame([grid.lines.alias(LINE), *grid.read_columns(list(indices.values()))]).rechunk()
    rows.columns = [LINE, *indices]
    raw_table = Table(path, layout, rows, notes, grid.delimiter)
    if grid.elements is None:
        table = raw_table if grid.names else _select_body(raw_table, grid, names, start)
    else:
        is_own_row = _mark_own_rows(grid.elements, [names[index] for index in indices.values()])
        table = replace(raw_table, rows=raw_table.rows.filter(is_own_row))
    integer_columns = [name for name in indices if _normalize_type(table.rows[name]).dtype.is_integer()]
    cells = {}
    for name in indices:
        try:
            cells[name] = convert_to_text(table.rows[name])
        except TypeError as error:
            raise FileError(path, None, f"the column {name!r} holds {error}, which is not text or numbers.") from None
    table = replace(table, rows=table.rows.select(LINE, **cells), integer_columns=integer_columns)
    if start or layout.columns:
        is_header = pl.all_horizontal(table.rows[name] == names[index] for name, index in indices.items())
        table = table.skip_rows(pl.select(is_header).to_series(), "repeats of the header")
    for name in layout.extract.keys() & indices:
        if table.rows[name].dtype != pl.String:
            raise FileError(path, None, f"`extract` needs text, and {layout.extract[name].column!r} holds lists.")
        table = replace(table, rows=table.rows.with_columns(table.rows[name].str.extract(layout.extract[name].pattern)))
    return _explode_lists(table, sheet.sequence_columns)


def normalize_header(name: str) -> str:
    """What is left of a column's name without its case, spaces and punctuation."""
    return "".join(filter(str.isalnum, normalize_text(_TYPE_SUFFIX.sub("", name)))) or name.strip()


def _find_column(name: str, names: list[str], path: Path, line: int | None) -> int:
    similar = [index for index, other in enumerate(names) if normalize_header(other) == normalize_header(name)]
    matches = [index for index in similar if names[index] == name] or similar
    if len(matches) == 1:
        return matches[0]
    cause = f"there is {'more than one' if matches else 'no'} column {name!r}."
    is_setting = not matches and not isinstance(path, FrameName)
    advice = " If those are wrong, set `delimiter`, or `columns` where there is no header." if is_setting else ""
    error_type = FileSettingError if is_setting else FileError
    raise error_type(path, line, f"{cause} The columns are {', '.join(map(repr, names))[:500]}.{advice}")


def _mark_own_rows(elements: pl.DataFrame, columns: list[str]) -> pl.Series:
    """A list of objects repeats the values around it only if one of its own `columns` is read."""
    used = [key for key in elements.columns if any(name.startswith(key.removeprefix(ELEMENT)) for name in columns)]
    return elements[used].to_struct().is_first_distinct() | elements[ELEMENT].is_null()


def _select_body(table: Table, grid: Grid, names: list[str], start: int) -> Table:
    """The rows below the header that hold anything, once each is known to fit it."""
    is_filled, index = grid.mark_filled_rows(), pl.int_range(len(grid.lines), eager=True)
    body = is_filled & (index >= start)
    if grid.widths is not None:
        # A row as wide as the header may fill last columns that have no name.
        is_too_wide = (grid.widths > len(names)) & (grid.widths != (grid.widths[start - 1] if start else 0))
        if is_too_wide.any():
            is_too_wide &= grid.mark_filled_rows(len(names))
        ragged = (grid.widths < len(names)) | is_too_wide
        advice = f"Check its quotes, and the `delimiter` ({grid.delimiter!r})."
        cause = f"expected {len(names)} fields, found {{}}. {advice}"
        table.reject_rows(body & ragged, cause, grid.widths, FileSettingError)
    table.note_rows(is_filled & (index < start - 1), "skipped rows above the header")
    table.note_rows(~is_filled, "skipped empty rows")
    return replace(table, rows=table.rows[start:] if body[start:].all() else table.rows.filter(body))


def _normalize_type(cells: pl.Series) -> pl.Series:
    """pandas holds whole numbers with gaps as floats, and a gap as NaN. Databases export them as decimals."""
    if isinstance(cells.dtype, pl.BaseExtension):
        return _normalize_type(cells.ext.storage())
    if isinstance(inner := getattr(cells.dtype, "inner", cells.dtype), pl.Datetime):
        naive = pl.Datetime(inner.time_unit)  # in UTC, since polars cannot format a zone such as +05:30
        return cells.to_physical().cast(pl.List(naive) if cells.dtype == pl.List else naive)
    if cells.dtype == pl.Binary and (cells.bin.size() == 16).all():  # a UUID
        return cells.bin.encode("hex").str.replace("(.{8})(.{4})(.{4})(.{4})", "$1-$2-$3-$4-")
    if cells.dtype.is_decimal():
        texts = cells.cast(pl.String)
        return texts if texts.str.contains(r"\.\d*[1-9]").any() else texts.str.replace(r"\.0*$", "")
    if isinstance(cells.dtype, pl.List) and cells.dtype.inner.is_float():
        return cells.list.eval(pl.element().fill_nan(None).cast(pl.String).str.strip_suffix(".0"))
    if not cells.dtype.is_float():
        return cells
    cells = cells.fill_nan(None)
    return cells.cast(pl.Int64) if ((cells % 1 == 0) & (cells.abs() <= 2**53)).all() else cells


def convert_to_text(cells: pl.Series) -> pl.Series:
    """Text, or lists of text. Raises TypeError for any other type."""
    if not (
        cells.dtype == pl.Object
        or isinstance(cells.dtype, pl.Duration)
        or (cells.dtype.is_nested() and cells.dtype != pl.List)
    ):
        with suppress(pl.exceptions.PolarsError, pl.exceptions.PanicException):
            return _normalize_type(cells).cast(pl.List(pl.String) if cells.dtype == pl.List else pl.String)
    raise TypeError(cells.dtype)


def _explode_lists(table: Table, sequence_columns: Collection[str]) -> Table:
    """A row for each value of a list, or of a column that is split."""
    rows = table.rows
    files.check_content(
        table.path,
        cell_count=sum(
            int(rows[name].str.count_matches(mark, literal=True).sum())
            for name, mark in table.layout.split.items()
            if rows[name].dtype == pl.String
        ),
    )
    for name, separator in table.layout.split.items():
        if rows[name].dtype == pl.String:
            texts, padding = rows[name], None
            if texts.str.contains(r"^\[.*\]$").all():  # as Python or JSON prints a list
                texts, padding = texts.str.strip_chars("[]"), " '\""
            elif name not in sequence_columns:
                _check_separator(table, name, separator)
            rows = rows.with_columns(texts.str.split(separator).list.eval(pl.element().str.strip_chars(padding)))
    if groups := _group_lists(table := replace(table, rows=rows)):
        _check_exploded_size(table, groups)
    for names in groups:
        rows = rows.with_columns(rows[name].fill_null([]) for name in names).explode(names, empty_as_null=True)
    for name in (name for name, dtype in rows.schema.items() if dtype == pl.String):
        if not (is_filled := rows[name].str.contains(r"\S")).all():
            rows = rows.with_columns(rows[name].set(~is_filled.fill_null(False), None))
    return replace(table, rows=rows)


def _check_separator(table: Table, column: str, separator: str) -> None:
    """One export may happen to have no list, so a separator that is absent is refused only beside a likelier one."""
    texts = table.rows[column]
    if not texts.count() or texts.str.contains(separator, literal=True).any():
        return
    cause = f"`split` has no effect: no value of {column!r} contains {separator!r}."
    advice = "Set it to the mark in {}, or remove it."
    table.reject_rows(texts.str.contains_any(list(LIST_SEPARATORS)), f"{cause} {advice}", texts)
    table.notes.append(f"{table.path.name}: {cause}")


def _group_lists(table: Table) -> list[list[str]]:
    """Lists of one length in every row are read position by position. So must the lists of an event's values be."""
    lengths = {column.name: column.list.len().fill_null(0) for column in table.rows if column.dtype == pl.List}
    groups: dict[str, list[str]] = {}
    for name in lengths:
        groups.setdefault(
            next((first for first in groups if (lengths[first] == lengths[name]).all()), name), []
        ).append(name)
    if isinstance(edges := table.layout, Edges) and (items := lengths.get(edges.target.column)) is not None:
        for name in lengths.keys() & {edges.weight, edges.rating, edges.relation_column, *edges.time, *edges.flags}:
            table.reject_rows(
                lengths[name] != items, f"the lists in {name!r} and {edges.target.column!r} differ in length."
            )
    return list(groups.values())


def _check_exploded_size(table: Table, groups: list[list[str]]) -> None:
    """A row becomes one row for each combination of a position in each group of lists."""
    # As floats, since the product can overflow any integer.
    lengths = {
        name: table.rows[name].list.len().cast(pl.Float64).fill_null(1).clip(1) for names in groups for name in names
    }
    row_counts = reduce(operator.mul, (lengths[names[0]] for names in groups)).clip(upper_bound=1e18)
    columns = table.rows.get_columns()[1:]
    text_bytes = sum(
        float((row_counts / lengths.get(column.name, 1) * count_text_bytes(column)).sum()) for column in columns
    )
    row_count = int(row_counts.sum())
    files.check_content(table.path, row_count, row_count * len(columns), int(text_bytes))
