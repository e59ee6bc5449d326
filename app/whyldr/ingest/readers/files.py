"""A file's format, bytes and text, within the limits on how far it may expand and on memory."""

import codecs
import gzip
import io
import re
import resource
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import webencodings

from whyldr import machine
from whyldr.ingest.errors import FileError, FileSettingError, FrameName

JSON_LINES = (".jsonl", ".ndjson", ".json")
WORKBOOKS = (".xlsx", ".xlsm", ".xls", ".ods")
SUFFIXES = (".csv", ".tsv", ".dat", ".inter", ".item", ".user", ".parquet", *JSON_LINES, *WORKBOOKS)
CHUNK_BYTES = 2**20
MAX_DATASET_FILE_BYTES = 1_000_000
MAX_COLUMNS = 16_384
MAX_EXPANSION = 100  # bytes or cells for each byte of the file: far more than real tables reach
EXPANSION_EXEMPT_BYTES = 100_000_000
EXPANSION_EXEMPT_CELLS = 5_000_000
EXPANSION_EXEMPT_TEXT_BYTES = 2_000_000_000  # with repeated text counted each time
# Peak memory of a load, fitted to interaction tables of three columns.
_BYTES_PER_ROW, _BYTES_PER_CELL, _BYTES_PER_TEXT_BYTE = 60, 24, 2


def get_suffix(path: Path) -> str:
    """That of the table inside a gzip or zip file, and `.parquet` for a directory of parts."""
    if isinstance(path, FrameName):
        return ""
    name = _find_zip_member(path) if path.suffix.lower() == ".zip" else path.name
    return ".parquet" if list_parts(path) else Path(name.lower().removesuffix(".gz")).suffix


def is_compressed(path: Path) -> bool:
    return path.suffix.lower() in (".gz", ".zip")


def list_parts(path: Path) -> list[Path]:
    """The files of a directory that is one Parquet table, as Spark writes it. Empty for anything else."""
    parts = sorted(path.glob("**/[!._]*.parquet")) if path.is_dir() else []
    parts = [part for part in parts if not any(name[0] in "._" for name in part.relative_to(path).parts)]
    is_one_table = all(
        all("=" in name for name in part.relative_to(path).parts[:-1])
        and (path.suffix == ".parquet" or part.parent != path or re.match(r"part\b|(part|data)_\d|\d", part.name))
        for part in parts
    )
    return parts if is_one_table else []


def get_size(path: Path) -> int:
    return sum(part.stat().st_size for part in list_parts(path) or [path])


def _find_zip_member(path: Path) -> str:
    try:
        with zipfile.ZipFile(path) as archive:
            names = [name for name in archive.namelist() if not re.search(r"(^|/)(\.|__MACOSX/|$)", name)]
    except (OSError, zipfile.BadZipFile) as error:
        raise FileError(path, None, f"cannot read {path}: {error}.") from None
    tables = [name for name in names if name.lower().endswith(SUFFIXES)] or names
    if len(tables) != 1:
        cause = f"this holds {len(tables)} tables, not one. Unpack it, and run `whyldr init` on its directory."
        raise FileError(path, None, cause)
    return tables[0]


def read_byte_chunks(path: Path) -> Iterator[bytes]:
    """A file that unpacks past the limit is refused after its first part."""
    try:
        with ExitStack() as stack:
            file: Any = (raw_file := stack.enter_context(path.open("rb")))
            if path.suffix.lower() == ".zip":
                file = stack.enter_context(stack.enter_context(zipfile.ZipFile(file)).open(_find_zip_member(path)))
            elif is_compressed(path):
                file = stack.enter_context(gzip.open(file))
            while chunk := file.read(CHUNK_BYTES):
                if file is not raw_file:
                    check_bytes(path, file.tell(), raw_file.tell())
                yield chunk
    # RuntimeError is for an encrypted zip, or an unknown method of compression.
    except (OSError, EOFError, ValueError, RuntimeError, zlib.error, zipfile.BadZipFile) as error:
        cause = getattr(error, "strerror", None) or error
        raise FileError(path, None, f"cannot read {path}: {cause}.") from None


def read_bytes(path: Path) -> bytes:
    data = io.BytesIO()
    for chunk in read_byte_chunks(path):
        data.write(chunk)
        check_content(path, text_bytes=data.tell())
    return data.getvalue()


def read_text_chunks(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """None is empty. A byte-order mark overrides `encoding`, and text with a NUL is refused."""
    advice = 'Save it as UTF-8, or set `encoding`, such as "windows-1252" or "utf-16-le".'
    codec, line = webencodings.Encoding(encoding, codecs.lookup(encoding)), 1
    try:
        for text in webencodings.iter_decode(read_byte_chunks(path), codec, errors="strict")[0]:
            if (nul := text.find("\0")) >= 0:
                cause = f"there is a NUL, which is not text. {advice}"
                options = {"encoding": "utf-16-le" if nul else "utf-16-be"} if line == 1 and nul < 2 else {}
                raise FileSettingError(path, line + text.count("\n", 0, nul), cause, **options)
            line += text.count("\n")
            yield text
    except UnicodeDecodeError as error:
        line += len(error.object[: error.start + 1].splitlines()) - 1
        options = {"encoding": "windows-1252"} if encoding == "utf-8" else {}
        raise FileSettingError(path, line, f"this is not {error.encoding} text. {advice}", **options) from None


def check_bytes(path: Path, byte_count: int, compressed_byte_count: int) -> None:
    if byte_count > max(EXPANSION_EXEMPT_BYTES, MAX_EXPANSION * compressed_byte_count):
        raise FileError(path, None, f"this unpacks to more than the limit of {MAX_EXPANSION} times its size.")


def check_shape(path: Path, row_count: int, column_count: int) -> None:
    """For a table that is scanned, so that only its rows count towards memory."""
    if column_count > MAX_COLUMNS:
        raise FileError(path, None, f"{column_count:,} columns are past the limit of {MAX_COLUMNS:,}.")
    check_expansion(path, row_count * column_count)
    check_content(path, row_count)


def check_expansion(path: Path, cell_count: int, text_bytes: int = 0) -> None:
    """Empty cells count, and repeated text counts each time."""
    for count, exempt_count, unit in (
        (cell_count, EXPANSION_EXEMPT_CELLS, "cells"),
        (text_bytes, EXPANSION_EXEMPT_TEXT_BYTES, "bytes of text"),
    ):
        if count > exempt_count and not isinstance(path, FrameName) and count > MAX_EXPANSION * get_size(path):
            cause = f"this expands to {count:,} {unit}, past the limit of {MAX_EXPANSION} for each byte of the file."
            raise FileError(path, None, cause)


def check_content(path: Path, row_count: int = 0, cell_count: int = 0, text_bytes: int = 0) -> None:
    """For what is about to be held in memory."""
    check_expansion(path, cell_count, text_bytes)
    memory_bytes = row_count * _BYTES_PER_ROW + cell_count * _BYTES_PER_CELL + text_bytes * _BYTES_PER_TEXT_BYTE
    if memory_bytes > (memory_limit := get_memory_limit()):
        cause = f"loading this takes about {memory_bytes:,} bytes of memory, past the limit of {memory_limit:,}."
        raise FileError(path, None, f"{cause} Load fewer columns or rows at a time, or use a machine with more memory.")


def get_memory_limit() -> int:
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    # `ulimit -v` counts reserved addresses, and polars reserves about twice the memory that it uses.
    return min(machine.get_memory_limit(), address_space // 2) if address_space > 0 else machine.get_memory_limit()
