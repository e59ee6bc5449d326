"""A file of user ids: one on each line, or a column of a table in any format that `load` reads."""

from collections.abc import Callable, Sequence
from pathlib import Path

import polars as pl

from whyldr.errors import InvalidError
from whyldr.ingest.dataset import Layout
from whyldr.ingest.inference.columns import KNOWN_HEADERS, Header
from whyldr.ingest.readers import files, grids, tables

GENERIC_HEADERS = ("id", "ids", "email", "emailaddress")


def _classify_header(cell: str) -> Header:
    key = tables.normalize_header(cell)
    return KNOWN_HEADERS.get(key, Header("", key))


def read_user_ids(path: Path, is_known: Callable[[str], bool]) -> list[str]:
    """Distinct, in the file's order. The header is optional, and the column is the one with the most known users."""

    def parse_id(cell: str) -> str:
        return cell if cell == cell.strip() or is_known(cell) else cell.strip()

    def is_header(cell: str) -> bool:
        meaning = _classify_header(cell)
        return (meaning.role == "user" or meaning.word in GENERIC_HEADERS) and not is_known(parse_id(cell))

    def score_cells(cells: Sequence[str]) -> tuple[int, int]:
        return sum(map(is_header, cells)), sum(is_known(parse_id(cell)) for cell in cells)

    def score_column(cells: Sequence[str]) -> tuple[bool, bool, int]:
        known_count = score_cells(cells[: grids.HEAD_ROWS])[1]
        is_user_header = _classify_header(cells[0]).role == "user"
        return known_count > 0, is_user_header, known_count + is_header(cells[0])

    is_table = files.get_suffix(path) in files.SUFFIXES  # in plain text, a comma is part of the id
    grid = tables.read_grid(path, Layout(file=path.name, delimiter=None if is_table else "\t"), score_cells)
    raw_cells = pl.DataFrame(grid.read_columns(range(len(grid.dtypes))))
    cells = raw_cells.select((~pl.selectors.nested()).cast(pl.String).fill_null(""))
    columns = [column.to_list() for column in cells.filter(pl.any_horizontal(pl.all().str.strip_chars() != ""))]
    if grid.names:
        names = dict(zip(raw_cells.columns, grid.names, strict=False))
        columns = [[names.get(key, ""), *column] for key, column in zip(cells.columns, columns, strict=True)]
    first, *rest = max(filter(None, columns), key=score_column, default=[""])
    ids = rest if grid.names or is_header(first) else [first, *rest]
    if not (distinct_ids := list(dict.fromkeys(filter(None, map(parse_id, ids))))):
        raise InvalidError(f"{path.name} has no user ids. Put one on each line.")
    return distinct_ids
