"""JSON Lines or a JSON array, as flat rows of text. Nested keys are joined by dots."""

import json
import re
from collections.abc import Iterator
from itertools import chain, count
from pathlib import Path
from typing import Any

import polars as pl

from whyldr.ingest.errors import FileError
from whyldr.ingest.readers import files
from whyldr.ingest.readers.files import read_text_chunks
from whyldr.ingest.readers.grids import ELEMENT, Grid, Spill, build_named_grid

_MAX_TOKEN_LENGTH = 16  # of a literal or an escape that the end of a chunk can cut
_INFINITIES = {"Infinity": "inf", "-Infinity": "-inf"}  # NaN is how pandas writes a gap
_TOKEN = re.compile(r"\S")
# Numbers stay as written, where a typed reader would round a long id or refuse 7 beside "x7".
_DECODER = json.JSONDecoder(
    parse_int=str, parse_float=lambda text: text.removesuffix(".0"), parse_constant=_INFINITIES.get
)

Row = dict[str, str | None]


def read_json(path: Path, encoding: str) -> Grid:
    flattener, spill, lines = _Flattener(path), Spill(path), pl.Series(dtype=pl.Int64)
    keys: dict[str, None] = {}
    try:
        for records in _RecordParser(path).parse_chunks(read_text_chunks(path, encoding)):
            flattener.copied_cell_count = flattener.copied_text_bytes = 0
            batch = [(line, row) for line, record in records for row in flattener.expand_record(record)]
            keys |= dict.fromkeys(chain.from_iterable(row for _, row in batch))
            lines.append(pl.Series([line for line, _ in batch], dtype=pl.Int64))
            files.check_shape(path, len(lines), len(keys))
            files.check_content(path, cell_count=len(batch) * len(keys))
            columns = {key: pl.Series([row.get(key) for _, row in batch], dtype=pl.String) for key in keys}
            # The extra column gives a batch of empty objects its number of rows.
            spill.append_batch(pl.DataFrame({"\0": lines[len(lines) - len(batch) :]} | columns))
    except RecursionError:
        raise FileError(path, None, "this is nested deeper than Python's recursion limit.") from None
    cells = spill.scan_rows().drop("\0").with_columns(pl.selectors.by_name(flattener.list_keys).str.split("\0"))
    return build_named_grid(path, lines, cells, spill)


class _RecordParser:
    """Top-level objects, or those of a top-level array, each with the line on which it starts."""

    def __init__(self, path: Path) -> None:
        self.path, self.text, self.line = path, "", 1  # `text` is unparsed, and starts on `line`
        self.last_token = ""  # one of "[,]" in an array, or "}" after a record
        self.is_array = False

    def parse_chunks(self, chunks: Iterator[str]) -> Iterator[list[tuple[int, dict[str, Any]]]]:
        retry_length = 0  # doubled, so that a record of many chunks is parsed in linear time
        for chunk in chain(chunks, [""]):
            self.text += chunk
            if len(self.text) >= retry_length or not chunk:
                # Each value of a list is a cell.
                files.check_content(self.path, self.text.count("{"), self.text.count(","), len(self.text))
                yield list(self._parse_text(is_final=not chunk))
                retry_length = 2 * len(self.text)
        if self.is_array and self.last_token != "]":
            raise FileError(self.path, self.line, "the array is not closed, so the file is incomplete.")

    def _parse_text(self, is_final: bool) -> Iterator[tuple[int, dict[str, Any]]]:
        text, start, end = self.text, 0, 0
        while token := _TOKEN.search(text, end):
            self.line, start = self.line + text.count("\n", start, token.start()), token.start()
            if self.last_token == "]":
                raise FileError(self.path, self.line, "this is not JSON: there is text after the array.")
            self.is_array |= token[0] == "[" and not self.last_token
            if self.is_array and self.last_token + token[0] in ("[", "},", "}]", "[]"):
                self.last_token, end = token[0], token.end()
            elif parsed := self._parse_record(text, start, is_final):
                self.last_token, end = "}", parsed[1]
                yield self.line, parsed[0]
            else:
                end = start
                break
        self.line, self.text = self.line + text.count("\n", start, end), text[end:]

    def _parse_record(self, text: str, start: int, is_final: bool) -> tuple[dict[str, Any], int] | None:
        """The record and its end, or None if it may continue in the next chunk."""
        try:
            record, end = _DECODER.raw_decode(text, start)
            if text.find("\\u", start, end) >= 0:  # half a surrogate pair is not text
                json.dumps(record, ensure_ascii=False).encode()
        except json.JSONDecodeError as error:
            if not is_final and (error.pos > len(text) - _MAX_TOKEN_LENGTH or error.msg.startswith("Unterminated")):
                return None
            line = self.line + text.count("\n", start, error.pos)
            raise FileError(self.path, line, f"this is not JSON: {error.msg}.") from None
        except UnicodeEncodeError:
            raise FileError(self.path, self.line, "a \\u escape is half of a surrogate pair.") from None
        if not isinstance(record, dict):
            raise FileError(self.path, self.line, "expected one object on each line, or an array of objects.")
        return record, end


class _Flattener:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.list_keys: set[str] = set()
        self.element_numbers = map(str, count())
        self.copied_cell_count = self.copied_text_bytes = 0

    def expand_record(self, record: dict[str, Any], prefix: str = "") -> list[Row]:
        """A row for each object of each list, with the values around that list."""
        row: Row = {}
        children = self._flatten_object(record, prefix, row)
        if children or prefix:
            row[ELEMENT + prefix] = next(self.element_numbers)
        if not children:
            return [row]
        self.copied_cell_count += len(children) * len(row)
        self.copied_text_bytes += len(children) * sum(map(len, filter(None, row.values())))
        files.check_content(self.path, cell_count=self.copied_cell_count, text_bytes=self.copied_text_bytes)
        return [row | child for child in children]

    def _flatten_object(self, record: dict[str, Any], prefix: str, row: Row) -> list[Row]:
        """Fills `row`, and returns the rows of the lists of objects."""
        children = []
        for key, value in record.items():
            name = prefix + key
            if value is None or type(value) is str:
                row[name] = value
            elif isinstance(value, dict):
                children += self._flatten_object(value, f"{name}.", row)
            elif isinstance(value, list):
                objects, scalars = [], []
                for element in _flatten_list(value):
                    if isinstance(element, dict):
                        objects += self.expand_record(element, f"{name}.")
                    else:
                        scalars.append(json.dumps(element) if isinstance(element, bool) else element or "")
                children += objects
                if not objects:
                    self.list_keys.add(name)
                    row[name] = "\0".join(scalars)
            else:
                row[name] = json.dumps(value)
        return children


def _flatten_list(values: list[Any]) -> Iterator[Any]:
    for value in values:
        yield from _flatten_list(value) if isinstance(value, list) else [value]
