"""Limits on how far a file may expand, and on the part of a table that is held in memory."""

import resource
from pathlib import Path

from whyldr import machine
from whyldr.ingest.readers.file_errors import FileError, FrameName

MAX_DATASET_FILE_BYTES = 1_000_000
MAX_COLUMNS = 16_384
MAX_EXPANSION = 100  # bytes or cells for each byte of the file: far more than real tables reach
EXPANSION_EXEMPT_BYTES = 100_000_000
EXPANSION_EXEMPT_CELLS = 5_000_000
EXPANSION_EXEMPT_TEXT_BYTES = 2_000_000_000  # with repeated text counted each time
# Peak memory of a load, fitted to interaction tables of three columns.
_BYTES_PER_ROW, _BYTES_PER_CELL, _BYTES_PER_TEXT_BYTE = 60, 24, 2


def check_bytes(path: Path, byte_count: int, compressed_byte_count: int) -> None:
    if byte_count > max(EXPANSION_EXEMPT_BYTES, MAX_EXPANSION * compressed_byte_count):
        raise FileError(path, None, f"this unpacks to more than the limit of {MAX_EXPANSION} times its size.")


def check_shape(path: Path, row_count: int, column_count: int, text_bytes: int = 0) -> None:
    """For a table that is scanned, so that only its rows count towards memory."""
    if column_count > MAX_COLUMNS:
        raise FileError(path, None, f"{column_count:,} columns are past the limit of {MAX_COLUMNS:,}.")
    check_expansion(path, row_count * column_count, text_bytes)
    check_content(path, row_count)


def check_expansion(path: Path, cell_count: int, text_bytes: int = 0) -> None:
    """Empty cells count, and repeated text counts each time."""
    for count, exempt_count, unit in (
        (cell_count, EXPANSION_EXEMPT_CELLS, "cells"),
        (text_bytes, EXPANSION_EXEMPT_TEXT_BYTES, "bytes of text"),
    ):
        if count > exempt_count and not isinstance(path, FrameName) and count > MAX_EXPANSION * path.stat().st_size:
            cause = f"this expands to {count:,} {unit}, past the limit of {MAX_EXPANSION} for each byte of the file."
            raise FileError(path, None, cause)


def check_content(path: Path, row_count: int = 0, cell_count: int = 0, text_bytes: int = 0) -> None:
    """For what is about to be held in memory."""
    check_expansion(path, cell_count, text_bytes)
    memory_bytes = row_count * _BYTES_PER_ROW + cell_count * _BYTES_PER_CELL + text_bytes * _BYTES_PER_TEXT_BYTE
    if memory_bytes > (memory_limit := _get_memory_limit()):
        cause = f"loading this takes about {memory_bytes:,} bytes of memory, past the limit of {memory_limit:,}."
        raise FileError(path, None, f"{cause} Load fewer columns or rows at a time, or use a machine with more memory.")


def _get_memory_limit() -> int:
    address_space, _ = resource.getrlimit(resource.RLIMIT_AS)
    # `ulimit -v` counts reserved addresses, and polars reserves about twice the memory that it uses.
    return min(machine.memory(), address_space // 2) if address_space > 0 else machine.memory()
