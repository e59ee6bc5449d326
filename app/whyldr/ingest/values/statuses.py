"""A `status` column: refunded, cancelled and failed orders are no purchases."""

from collections.abc import Sequence
from dataclasses import replace

import polars as pl

from whyldr.ingest.readers.tables import LINE, Table
from whyldr.ingest.values import conversion as values
from whyldr.schema.vocabulary import has_words

_VOID_WORDS = (
    r"(refund(ed)?|void(ed)?|cancel(l?ed|lation)?|return(ed)?|failed|declined|rejected|chargeback|unavailable)"
)
# A whole header, as `is_returned` or `cancelled_at`, but not `is_return_customer`.
VOID_FLAG = rf"^((is|was|order|item|line) )*(?!unavailable){_VOID_WORDS}( (at|on|date|time|flag))?$"


def is_void_status(text: str) -> bool:
    return has_words(text, rf"\b{_VOID_WORDS}\b") and not has_words(text, r"\b(partial(ly)?|not?|non)\b")


def _is_flag(column: str) -> bool:
    """As `is_returned` or `cancelled_at`, where any value but false makes a row void."""
    return has_words(column, rf"\b{_VOID_WORDS}\b") and not has_words(column, r"\b(status|state)\b")


def skip_void_rows(table: Table, columns: Sequence[str], order_columns: Sequence[str], weight: str | None) -> Table:
    """Rows that agree in `order_columns` are one order, whose status may stand on its first row only."""
    status_columns = [name for name in columns if not _is_flag(name)]
    # Where only void rows have a status, an empty cell is a valid row, and no continuation of an order.
    order_statuses = [
        name for name in status_columns if not all(map(is_void_status, table.rows[name].drop_nulls().unique()))
    ]
    if order_columns and order_statuses:
        first_row = pl.when(pl.any_horizontal(pl.col(order_statuses).is_not_null())).then(pl.int_range(pl.len()))
        indices = table.rows.with_columns(first_row.alias(LINE)).select(pl.col(LINE).forward_fill().over(order_columns))
        filled = (table.rows[name].fill_null(table.rows[name].gather(indices[LINE])) for name in columns)
        table = replace(table, rows=table.rows.with_columns(filled))
    for column in columns:
        texts = table.rows[column]
        distinct = texts.drop_nulls().unique().sort()
        if column in status_columns:
            void_texts = list(filter(is_void_status, distinct))
            description = f"rows whose {column!r} is {' or '.join(map(repr, void_texts[:5]))}"
        else:
            is_unset = distinct.str.contains(rf"(?i)^(0(\.0+)?|f|false|n|no)$|{values.MISSING_VALUE}")
            void_texts, description = distinct.filter(~is_unset).to_list(), f"rows whose {column!r} is set"
        is_void = texts.is_in(void_texts)
        if weight:  # a return with a weight below 0 takes back another row, so it must stay
            is_void &= ~table.rows[weight].str.contains(r"^\s*[-−]").fill_null(False)
        table = table.skip_rows(is_void, description)
    return table
