"""A column of strings in two flat arrays, so that it can be memory-mapped and shared."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

INDEX_STRIDE = 16  # each process decodes one string in this many, which speeds up the binary search
MAX_CACHED_ROW_COUNT = 50_000  # the strings that are asked for most tend to be asked for first


@dataclass(frozen=True, eq=False)
class StringArray:
    utf8: np.ndarray
    offsets: np.ndarray

    @classmethod
    def encode(cls, strings: Iterable[str]) -> StringArray:
        encoded = [string.encode() for string in strings]
        offsets = np.cumsum(np.fromiter(map(len, [b"", *encoded]), np.int64, len(encoded) + 1))
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    @classmethod
    def create_blank(cls, count: int) -> StringArray:
        return cls(np.empty(0, np.uint8), np.zeros(count + 1, np.int64))

    @cached_property
    def _memory_views(self) -> tuple[memoryview, memoryview]:
        # Several times faster than numpy for one element.
        return self.utf8.data, self.offsets.data

    @cached_property
    def _sparse_index(self) -> list[str]:
        return [self[row] for row in range(0, len(self), INDEX_STRIDE)]

    @cached_property
    def _found_rows(self) -> dict[str, int]:
        return {}

    def __reduce__(self) -> tuple[type, tuple[np.ndarray, np.ndarray]]:
        return StringArray, (self.utf8, self.offsets)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> str:
        utf8, offsets = self._memory_views
        return str(utf8[offsets[row] : offsets[row + 1]], "utf-8")

    def __iter__(self) -> Iterator[str]:
        return map(self.__getitem__, range(len(self)))

    def filter_rows(self, mask: np.ndarray) -> StringArray:
        sizes = np.diff(self.offsets)
        return StringArray(self.utf8[np.repeat(mask, sizes)], np.append(0, sizes[mask].cumsum()))

    def find_row(self, string: str) -> int | None:
        """The array must be sorted."""
        if (row := self._found_rows.get(string)) is None:
            end = bisect_left(self._sparse_index, string) * INDEX_STRIDE
            row = bisect_left(self, string, max(end - INDEX_STRIDE, 0), min(end, len(self)))
            if row == len(self) or self[row] != string:
                return None
            if len(self._found_rows) < MAX_CACHED_ROW_COUNT:
                self._found_rows[string] = row
        return row
