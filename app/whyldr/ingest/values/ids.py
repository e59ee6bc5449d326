"""What exports and spreadsheets do to a column of ids: placeholders, a trailing `.0`, and rounding."""

from collections.abc import Sequence
from dataclasses import replace
from decimal import Decimal

import polars as pl

from whyldr import limits
from whyldr.errors import InvalidError
from whyldr.ingest.errors import FileError
from whyldr.ingest.readers.files import WORKBOOKS, get_suffix
from whyldr.ingest.readers.tables import LINE, Table
from whyldr.schema.schema import NodeType, normalize_text

_PLACEHOLDER = (
    r"(?i)^([(<\[](not set|not provided|none|null|na|n/a|unknown|empty|blank|deleted)[)>\]]"
    r"|#(N/A|(SPILL|REF|VALUE|NUM|NULL|CALC|DIV/0)!|NAME\?))$"
)
# Each of these can be a real name, so it is a placeholder only among ids that are not words.
_POSSIBLE_PLACEHOLDER = r"(?i)^(n/?a|nan|null|none|nil|undefined|unknown|guest|anonymous|\\N|[-?]|-1(\.0)?)$"
_NUMBER_OR_CODE = r"^\d+([.,]\d+)?$|^\S+@\S+$|\d.*\d.*\d"
_WHOLE_FLOAT = r"^-?\d+[.,]0$"
_SPREADSHEET_DIGITS = 15


def find_placeholders(texts: pl.Series) -> list[str]:
    """The values that stand for no id."""
    if not texts.str.contains(f"{_PLACEHOLDER}|{_POSSIBLE_PLACEHOLDER}").any():  # far faster than `unique`
        return []
    distinct = texts.unique().drop_nulls()
    is_certain, is_possible = distinct.str.contains(_PLACEHOLDER), distinct.str.contains(_POSSIBLE_PLACEHOLDER)
    placeholders, others = distinct.filter(is_certain).to_list(), distinct.filter(~is_certain & ~is_possible)
    if is_possible.any() and len(others) and others.str.contains(_NUMBER_OR_CODE).all():
        are_floats = others.str.ends_with(".0").all()
        placeholders += [text for text in distinct.filter(is_possible) if are_floats or (texts == text).sum() > 1]
    return sorted(placeholders)


def _list_missing_ids(table: Table, column: str) -> Sequence[str]:
    return find_placeholders(table.rows[column]) if table.layout.missing is None else table.layout.missing


def fill_guest_ids(table: Table, column: str, guest_column: str) -> Table:
    """A row with no id in `column` gets that of `guest_column`. A number gets a prefix, as a user may have it too."""
    guests, user_ids = table.rows[guest_column], table.rows[column]
    is_guest = user_ids.is_in(_list_missing_ids(table, column)).fill_null(True)
    is_guest &= ~guests.is_in(_list_missing_ids(table, guest_column)).fill_null(True)
    table.note_rows(is_guest, f"rows with no {column!r}, whose {guest_column!r} stands for their user")
    if not is_guest.any():
        return table
    # A placeholder shows only among ids that are not words, so it is removed before the guests are added.
    user_ids = user_ids.set(user_ids.is_in(_list_missing_ids(table, column)).fill_null(False), None)
    user_ids = user_ids.str.strip_suffix(".0") if user_ids.str.contains(_WHOLE_FLOAT).all() else user_ids
    filled = guests.str.replace(r"^(\d+)(\.0)?$", "guest-$1").zip_with(is_guest, user_ids).alias(column)
    integer_columns = [name for name in table.integer_columns if name != column]
    return replace(table, rows=table.rows.with_columns(filled), integer_columns=integer_columns)


def clean_ids(table: Table, column: str, purpose: str = "") -> Table:
    """Without the rows that have no id in `column`."""
    table = table.skip_rows(table.rows[column].is_null(), f"rows{purpose} with nothing in {column!r}")
    for text in _list_missing_ids(table, column):
        description = f"rows whose {column!r} is {text!r}, which is no id (`missing` lists such values)"
        table = table.skip_rows(table.rows[column] == text, description)
    texts = table.rows[column]
    if table.layout.check_ids:
        cause = f"the id {{}} in {column!r} was saved as a rounded number. Export the column again, as text."
        table.reject_rows(_mark_rounded(table, texts), f"{cause} If the ids are right, set `check_ids = false`.", texts)
    if len(texts) and all(part.str.contains(_WHOLE_FLOAT).all() for part in (texts.head(1), texts)):
        table.notes.append(f"{table.path.name}: removed the '.0' that ends every id in {column!r}.")
        return replace(table, rows=table.rows.with_columns(texts.str.head(-2)))
    return table


def parse_ids(table: Table, column: str, node: NodeType) -> pl.Series:
    texts = table.rows[column]
    # Any other id is valid and stays as it is.
    suspects = texts if node.folded or node.integer else texts.filter(texts.str.len_bytes() > limits.ID_BYTES)
    distinct_texts = suspects.unique().drop_nulls()
    distinct_ids, errors = [], {}
    for text in distinct_texts:
        try:
            distinct_ids.append(None if node.folded and not normalize_text(text) else node.clean_id(text))
        except InvalidError as error:
            errors[text] = str(error)
    if errors:
        row = texts.is_in(list(errors)).arg_true()[0]
        raise FileError(table.path, table.rows[LINE][row], errors[texts[row]])
    if node.folded:
        folded_ids = pl.Series(distinct_ids, dtype=pl.String)
        return texts if distinct_texts.equals(folded_ids) else texts.replace(distinct_texts, folded_ids)
    table.note_rows(texts.str.strip_chars() != texts, f"kept the spaces around ids in {column!r}")
    return texts


def _mark_rounded(table: Table, texts: pl.Series) -> pl.Series:
    """Ids with an exponent, and long ones that all have only the digits that a spreadsheet or a float keeps."""
    is_long = texts.str.contains(rf"^[1-9]\d{{{_SPREADSHEET_DIGITS},30}}(\.0)?$")
    long_ids = texts.filter(is_long).unique()
    # Each zero, and each id that is a float, could be chance. A workbook's reader gives the digits of a float.
    tails = long_ids.str.strip_suffix(".0").str.slice(_SPREADSHEET_DIGITS)
    are_cut = tails.str.contains("^0+$").all() and tails.str.len_bytes().sum() >= 4
    may_be_floats = len(long_ids) >= 5 or get_suffix(table.path) in WORKBOOKS or long_ids.str.ends_with(".0").any()
    are_floats = may_be_floats and all(_is_rounded_float(int(text.removesuffix(".0"))) for text in long_ids)
    return texts.str.contains(r"^\d([.,]\d+)?[eE]\+\d\d$") | (is_long & bool(are_cut or are_floats))


def _is_rounded_float(number: int) -> bool:
    return number >= 2**53 and number in (int(float(number)), int(Decimal(repr(float(number)))))
