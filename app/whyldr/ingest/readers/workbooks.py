"""A workbook's sheet."""

import io
import subprocess
import sys
import zipfile
from pathlib import Path

import fastexcel
import polars as pl

from whyldr.ingest.dataset import Layout
from whyldr.ingest.errors import FileError
from whyldr.ingest.readers import files
from whyldr.ingest.readers.grids import HEAD_ROWS, Grid, HeaderScorer

MIN_MEMORY_BYTES, MEMORY_BYTES_PER_FILE_BYTE = 500_000_000, 1_000
# The reader allocates every cell up to the last one with a value, copies shared text into each, and aborts its
# process when memory runs out. So a child process with a memory limit tries it first.
_TRIAL_SCRIPT = """
import resource, sys, fastexcel
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_AS, (int(sys.argv[1]), resource.getrlimit(resource.RLIMIT_AS)[1]))
book = fastexcel.read_excel(sys.stdin.buffer.read())
sheets = [book.load_sheet(name, header_row=None, skip_rows=0, dtypes="string") for name in book.sheet_names]
[sheet.__arrow_c_array__() for sheet in sheets]
"""


def read_workbook(path: Path, layout: Layout, score_header: HeaderScorer) -> Grid:
    data = files.read_bytes(path)
    _check_size(path, data)
    try:
        workbook = fastexcel.read_excel(data)
    except fastexcel.CalamineError:  # its message is the same for each cause
        raise FileError(
            path, None, "this is no workbook, is damaged, or is past the reader's limit on cells."
        ) from None
    names = workbook.sheet_names
    if layout.sheet not in (None, *names):
        raise FileError(path, None, f"there is no sheet {layout.sheet!r}. Choose from {', '.join(names)}.")

    def load_cells(name: str) -> pl.DataFrame:
        sheet = workbook.load_sheet(name, header_row=None, skip_rows=0, dtypes="string")
        files.check_shape(path, sheet.height, sheet.width)
        return sheet.to_polars()

    name, cells = max(
        ((name, load_cells(name)) for name in names if layout.sheet in (None, name)),
        key=lambda sheet: max(map(score_header, sheet[1].head(HEAD_ROWS).fill_null("").rows()), default=(0, 0)),
    )
    note = f"read only the sheet {name!r} of {len(names)}; `sheet` picks another." if names[1:] else None
    return Grid(path, pl.int_range(1, len(cells) + 1, eager=True), cells.lazy(), note=None if layout.sheet else note)


def _check_size(path: Path, data: bytes) -> None:
    if not zipfile.is_zipfile(file := io.BytesIO(data)):
        return  # an xls sheet has at most 65,536 rows of 256 columns
    with zipfile.ZipFile(file) as archive:
        files.check_bytes(path, sum(member.file_size for member in archive.infolist()), path.stat().st_size)
    limit = min(max(MIN_MEMORY_BYTES, MEMORY_BYTES_PER_FILE_BYTE * path.stat().st_size), files.get_memory_limit())
    trial = subprocess.run([sys.executable, "-P", "-c", _TRIAL_SCRIPT, str(limit)], input=data, capture_output=True)
    if trial.returncode < 0:  # any other failure recurs in this process, where it has its message
        cause = f"this expands past the limit of {limit:,} bytes of memory."
        raise FileError(path, None, f"{cause} Delete stray cells far from the table, or save it as CSV.")
