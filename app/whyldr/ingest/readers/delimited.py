"""Delimited text, parsed in batches by Python's `csv`. The readers of polars and DuckDB name no lines."""

import csv
import io
import re
from collections.abc import Iterator, Sequence
from itertools import chain, islice
from pathlib import Path
from typing import Any

import polars as pl

from whyldr.ingest.dataset import Layout
from whyldr.ingest.errors import FileSettingError
from whyldr.ingest.readers import files
from whyldr.ingest.readers.files import read_text_chunks
from whyldr.ingest.readers.grids import HEAD_ROWS, Grid, HeaderScorer, Spill

DELIMITERS = (",", "\t", ";", "|")
HEAD_CHARACTERS = 100_000
MAX_FIELD_CHARACTERS = 2**26  # so that an unclosed quote does not read the rest of a large file into one field


def read_delimited(path: Path, layout: Layout, score_header: HeaderScorer) -> Grid:
    blocks = _read_line_blocks(path, layout)
    first_block = next(blocks) or "\n"
    head = first_block[:HEAD_CHARACTERS].split("\n")[:HEAD_ROWS]
    delimiter, header = max(
        ((separator, line) for separator in _list_delimiters(layout, head) for line in head),
        key=lambda pair: score_header([cell.strip(' "') for cell in pair[1].split(pair[0])]),
    )
    dialect: dict[str, Any] = {"escapechar": "\\"} if layout.quoting in ("mysql", "backslash") else {}
    if layout.quoting in ("mysql", False) or len(delimiter) > 1:
        dialect["quoting"] = csv.QUOTE_NONE
    # In a file typed as "user, item", the space belongs to the delimiter and not to the id.
    has_spaces = header.count(delimiter) == header.count(f"{delimiter} ") > 0 and not header.startswith(" ")
    note = None
    if has_spaces and not layout.delimiter:
        dialect["skipinitialspace"] = True
        note = f"left out the spaces after each {delimiter!r}; set `delimiter` to keep them."
    spill, lines, widths, column_count = Spill(path), pl.Series(dtype=pl.UInt32), pl.Series(dtype=pl.UInt32), 0
    batch_row_count = max(first_block.count("\n"), HEAD_ROWS)
    for batch_lines, rows in _parse_batches(path, chain([first_block], blocks), batch_row_count, delimiter, dialect):
        lines.append(batch_lines)
        widths.append(rows.str.count_matches("\0", literal=True) + 1)
        if layout.baskets:
            files.check_content(path, int(widths.sum()))
            spill.append_batch(_build_baskets(path, batch_lines, rows))
            continue
        column_count = column_count or max(len(layout.columns), *widths.head(HEAD_ROWS))
        files.check_shape(path, len(lines), column_count)
        files.check_content(path, cell_count=len(rows) * column_count)
        # One cell more than the first rows have takes whatever a longer row has left over.
        cells = rows.str.splitn("\0", column_count + 1).struct.unnest()
        spill.append_batch(cells.with_columns(cells[:, -1].str.strip_chars("\0")))
    if layout.baskets:
        return Grid(path, lines, spill.scan_rows(), ["user", "items", "basket_id"], spill=spill)
    return Grid(path, lines, spill.scan_rows(), widths=widths, delimiter=delimiter, note=note, spill=spill)


def _build_baskets(path: Path, lines: pl.Series, rows: pl.Series) -> pl.DataFrame:
    """Each line is a basket of a user of its own, named after the file so that another file adds to it."""
    basket_ids, item = f"{path.name.partition('.')[0]}-" + lines.cast(pl.String), pl.element().str.strip_chars()
    items = rows.str.split("\0").list.eval(item.filter(item != ""))
    return pl.DataFrame({"user": basket_ids, "items": items, "basket_id": basket_ids})


def _read_line_blocks(path: Path, layout: Layout) -> Iterator[str]:
    """Blocks of whole lines that end in LF. The first has `HEAD_CHARACTERS` at least, or else the whole file."""
    is_mysql = layout.quoting == "mysql"
    newline_decoder, text = io.IncrementalNewlineDecoder(None, translate=not is_mysql), ""
    for chunk in chain(read_text_chunks(path, layout.encoding), [""]):
        start = max(len(text), HEAD_CHARACTERS)
        text += newline_decoder.decode(chunk, final=not chunk)
        files.check_content(path, text_bytes=len(text))
        if (end := text.rfind("\n", start) + 1 if chunk else len(text)) or not chunk:
            block, text = text[:end], text[end:]
            yield _normalize_mysql(block) if is_mysql else block


def _normalize_mysql(text: str) -> str:
    r"""A backslash escapes a tab or line feed, \N is null, and a lone CR is text."""
    return re.sub(r"\\N(?<![^\t\n]..)(?![^\t\n])", "", text.replace("\r\n", "\n")).replace("\r", "\\\r")


def _list_delimiters(layout: Layout, head: list[str]) -> Sequence[str]:
    if layout.delimiter:
        return [layout.delimiter]
    lines = list(filter(str.strip, head))
    if all("::" in line for line in lines):
        return ["::"]
    # Spaces are a delimiter only between bare numbers and words, never within a column of names.
    if (
        all(re.fullmatch(r"([\w.:-]+( [\w.:-]+)+|\d+) ?", line) for line in lines)
        and any(" " in line for line in lines)
        and (layout.columns or re.search(r"\d ?$", lines[-1]))
    ):
        return [" "]
    return DELIMITERS


def _parse_batches(
    path: Path, blocks: Iterator[str], batch_row_count: int, delimiter: str, dialect: dict[str, Any]
) -> Iterator[tuple[pl.Series, pl.Series]]:
    """Each row's line, and its cells joined by NUL. No Python code runs for a row."""
    # The reader takes a delimiter of one character, and the text has no NUL.
    separator, has_escaped_quotes = delimiter if len(delimiter) == 1 else "\0", False

    def open_block(block: str) -> io.StringIO:
        nonlocal has_escaped_quotes
        has_escaped_quotes |= "\\" in block and '\\"' in block  # a search for one character is far faster
        files.check_content(path, cell_count=block.count(delimiter))
        return io.StringIO(block.replace(delimiter, separator), newline="\n")

    csv.field_size_limit(MAX_FIELD_CHARACTERS)
    reader = csv.reader(chain.from_iterable(map(open_block, blocks)), strict=True, delimiter=separator, **dialect)
    while True:
        first_line = reader.line_num + 1
        texts: list[str] = []
        try:
            texts.extend(map("\0".join, islice(reader, batch_row_count)))  # keeps the rows before an error
        except csv.Error:
            advice, quoting = "If quotes are plain text, set `quoting = false`.", "false"
            if has_escaped_quotes and "escapechar" not in dialect:
                advice, quoting = 'If a backslash escapes a quote, set `quoting = "backslash"`.', "backslash"
            line = first_line + sum(text.count("\n") + 1 for text in texts)
            cause = f"a quote is not closed at the end of its field. {advice}"
            raise FileSettingError(path, line, cause, quoting=quoting) from None
        if not texts:
            return
        rows = pl.Series(texts, dtype=pl.String)
        line_counts = rows.str.count_matches("\n", literal=True) + 1
        yield line_counts.cum_sum() - line_counts + first_line, rows
