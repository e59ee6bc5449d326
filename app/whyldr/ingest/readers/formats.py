"""Each file format, as a grid."""

import io
import zipfile
import zlib
from pathlib import Path
from xml.parsers.expat import ExpatError

import fastexcel
import polars as pl

from whyldr.ingest.dataset import Layout
from whyldr.ingest.readers import sizes
from whyldr.ingest.readers.delimited import read_delimited
from whyldr.ingest.readers.file_errors import FileError, FrameName
from whyldr.ingest.readers.grids import (
    HEAD_ROWS,
    Grid,
    HeaderScorer,
    collect_query,
    flatten_frame,
    strip_regex_anchor,
    sum_text_bytes,
)
from whyldr.ingest.readers.json_records import read_json
from whyldr.ingest.readers.parquet_sizes import check_parquet
from whyldr.ingest.readers.text import is_compressed, read_bytes
from whyldr.ingest.readers.workbook_sizes import check_workbook

JSON_LINES = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".dat", ".inter", ".item", ".user", ".parquet", *JSON_LINES, *WORKBOOKS)
_DECODE_ERRORS = (
    pl.exceptions.PolarsError,
    pl.exceptions.PanicException,
    fastexcel.FastExcelError,
    zipfile.BadZipFile,
    zlib.error,
    ExpatError,
    LookupError,
    ValueError,
    RecursionError,
    OSError,
)


def get_suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def check_format_keys(path: Path, layout: Layout) -> None:
    """Refuses a key that has no effect on the file's format."""
    suffix, text_keys = get_suffix(path), {"encoding", "delimiter", "quoting", "columns"}
    if isinstance(path, FrameName) or suffix == ".parquet":
        valid_keys = set()
    else:
        valid_keys = (
            {"sheet", "columns"} if suffix in WORKBOOKS else {"encoding"} if suffix in JSON_LINES else text_keys
        )
    if keys := layout.model_fields_set & {"sheet", *text_keys} - valid_keys:
        raise FileError(path, None, f"`{min(keys)}` has no effect on this format. Remove it.")


def read_grid(path: Path, layout: Layout, score_header: HeaderScorer) -> Grid:
    """`score_header` says how much a row looks like the header, which settles the delimiter and the sheet."""
    suffix = get_suffix(path)
    try:
        if suffix == ".parquet":
            return _read_parquet(path)
        if suffix in WORKBOOKS:
            return _read_workbook(path, layout, score_header)
    except _DECODE_ERRORS as error:
        raise FileError(path, None, f"cannot read this as {suffix}: {str(error).partition('\n')[0]}") from None
    if suffix in JSON_LINES:
        return read_json(path, layout.encoding)
    return read_delimited(path, layout, score_header)


def _read_parquet(path: Path) -> Grid:
    # Polars scans the open file, so all columns come from one version of an export that is replaced meanwhile.
    with io.BytesIO(read_bytes(path)) if is_compressed(path) else path.open("rb") as file:
        cells = pl.scan_parquet(file).rename(strip_regex_anchor)
        shape = collect_query(path, cells.select(pl.len())).item(), len(cells.collect_schema())
        check_parquet(path, file)
    sizes.check_shape(path, *shape)
    # A dictionary page holds a long text once, however many rows repeat it.
    sizes.check_shape(path, *shape, sum_text_bytes(path, cells))
    return flatten_frame(path, cells, first_line=1)


def _read_workbook(path: Path, layout: Layout, score_header: HeaderScorer) -> Grid:
    data = read_bytes(path)
    check_workbook(path, data)
    workbook = fastexcel.read_excel(data)
    names = workbook.sheet_names
    if layout.sheet not in (None, *names):
        raise FileError(path, None, f"there is no sheet {layout.sheet!r}. Choose from {', '.join(names)}.")

    def load_cells(name: str) -> pl.DataFrame:
        return workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string").to_polars()

    name, cells = max(
        ((name, load_cells(name)) for name in names if layout.sheet in (None, name)),
        key=lambda sheet: max(map(score_header, sheet[1].head(HEAD_ROWS).fill_null("").rows()), default=(0, 0)),
    )
    note = f"read only the sheet {name!r} of {len(names)}; `sheet` picks another." if names[1:] else None
    return Grid(path, pl.int_range(1, len(cells) + 1, eager=True), cells.lazy(), note=None if layout.sheet else note)
