"""Batches of rows in temporary files, so that a text file is parsed once and need not fit in memory."""

import shutil
import tempfile
import weakref
from functools import cached_property
from pathlib import Path

import polars as pl

from whyldr import machine
from whyldr.ingest.readers.file_errors import FileError

PART_BYTES = 2**24  # a scan holds about ten parts at once
MEMORY_SHARE = 1 / 64  # of the machine's, for the first parts, which are not written
_BYTES_PER_CELL = 16  # the view of a string, which `estimated_size` omits


class Spill:
    """The files are deleted with this object, so it must outlive the result of `scan_rows`."""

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
            is_held = self._total_bytes < MEMORY_SHARE * machine.memory()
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
