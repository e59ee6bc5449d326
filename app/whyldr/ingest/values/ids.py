"""What exports and spreadsheets do to a column of ids: placeholders, a trailing `.0`, and rounding."""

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


def clean_ids(table: Table, column: str) -> Table:
    """Without the rows that have no id in `column`."""
    table = table.skip_rows(table.rows[column].is_null(), f"rows with nothing in {column!r}")
    missing = table.layout.missing
    for text in find_placeholders(table.rows[column]) if missing is None else missing:
        description = f"rows whose {column!r} is {text!r}, which is no id (`missing` lists such values)"
        table = table.skip_rows(table.rows[column] == text, description)
    texts = table.rows[column]
    is_rounded = texts.str.contains(r"^\d[.,]\d+[eE]\+\d\d$")
    if get_suffix(table.path) in WORKBOOKS and (is_long := texts.str.contains(r"^[1-9]\d{15,}$")).any():
        # The reader gives a numeric cell as the digits of its float, which text cells match only by chance.
        long_ids = texts.filter(is_long).unique()
        if all(int(text) > 2**53 and _is_float_text(text) for text in long_ids):
            is_rounded |= is_long
    cause = f"the id {{}} in {column!r} was saved as a rounded number. Export the column again, as text."
    table.reject_rows(is_rounded, cause, texts)
    if len(texts) and all(part.str.contains(r"^-?\d+[.,]0$").all() for part in (texts.head(1), texts)):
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


def _is_float_text(digits: str) -> bool:
    return int(digits) in (int(float(digits)), int(Decimal(repr(float(digits)))))
