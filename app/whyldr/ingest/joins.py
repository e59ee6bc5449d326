"""A table with the columns of a second one, as order lines with their order's customer and date."""

from collections.abc import Sequence

import polars as pl

from whyldr.ingest.dataset import Join, Layout
from whyldr.ingest.readers.grids import Grid
from whyldr.ingest.readers.tables import LINE, Sheet, normalize_header, read_table
from whyldr.ingest.values import conversion as values
from whyldr.ingest.values import ids


def join_sheets(sheet: Sheet, other: Sheet, join: Join, columns: Sequence[str], notes: list[str]) -> Sheet:
    """Each of `columns` comes from `sheet` if it is there. A row with no match in `other` is skipped."""
    own_keys, key = set(map(normalize_header, sheet.names)), join.key or join.on
    own = [name for name in columns if normalize_header(name) in own_keys]
    joined = [name for name in columns if name not in own]
    table = read_table(sheet, Layout(file=sheet.path.name), list(dict.fromkeys([join.on, *own])), notes)
    lookup_columns = dict.fromkeys([key, *joined, *(condition.column for condition in join.where)])
    lookup = values.filter_rows(read_table(other, join, list(lookup_columns), notes))
    table, lookup = ids.clean_ids(table, join.on), ids.clean_ids(lookup, key)
    keys = lookup.rows[key]
    lookup.reject_rows(~keys.is_first_distinct(), f"{{}} repeats in {key!r}, so `join` has two rows for it.", keys)
    is_unmatched = ~table.rows[join.on].is_in(keys.implode())
    table = table.skip_rows(is_unmatched, f"rows whose {join.on!r} is not in {other.path.name}")
    indices = table.rows[join.on].replace_strict(keys, range(len(keys)), return_dtype=pl.Int64)
    cells = table.rows.drop(LINE).with_columns(lookup.rows[name].gather(indices) for name in joined)
    grid = Grid(sheet.path, table.rows[LINE], cells.lazy(), cells.columns, delimiter=table.delimiter)
    return Sheet(sheet.path, grid, cells.columns, 0)
