"""Columns of text as numbers, booleans and times. A column is read one way throughout, or refused."""

from collections.abc import Sequence

import polars as pl

from whyldr.errors import InvalidError
from whyldr.events import times
from whyldr.events.merging import EVENT_SCHEMA
from whyldr.ingest.errors import FileError, FileSettingError
from whyldr.ingest.readers.tables import LINE, Table
from whyldr.schema.conditions import DATE, NUMBER, OPERATORS, Condition
from whyldr.schema.schema import INTEGER

_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(["false", "f", "no", "n", "0"], False)
# What programs write for no number or time. As an id, each is an id.
MISSING_VALUE = r"(?i)^(#?n/?a|#[a-z/0]+[!?]|nan|nat|null|none|\\N|[-–—?]|0000-00-00.*)$"
_YEAR_1000_SECONDS = -30_610_224_000


def filter_rows(table: Table, purpose: str = "") -> Table:
    """The rows that meet the table's `where`. `purpose` says in the notes what they were read for."""
    for condition in table.layout.where:
        holds, text = _evaluate_condition(table, condition), " ".join(condition)
        if len(holds) and holds.all():
            table.notes.append(f"{table.layout.file}: every row meets `{text}`.")
        table = table.skip_rows(~holds, f"rows{purpose} that fail `{text}`")
    return table


def _evaluate_condition(table: Table, condition: Condition) -> pl.Series:
    column, test, value = condition
    compare = OPERATORS[test]
    texts = table.rows[column].str.strip_chars()
    if NUMBER.fullmatch(value):
        try:
            holds = compare(parse_numbers(table, column), float(value))
        except FileError as error:
            if test[0] in "<>" or error.options:
                raise
            return compare(texts.fill_null(""), value)
        if INTEGER.fullmatch(value):  # floats would round integers past 2^53
            holds = compare(texts.cast(pl.Int128, strict=False), pl.Series([value]).cast(pl.Int128)).fill_null(holds)
        return holds.fill_null(False)
    if DATE.fullmatch(value) and test[0] in "<>":
        seconds = parse_times(table, [column])
        # A date with no time of day stands for its whole day.
        seconds = seconds // 86_400 * 86_400 if len(value) == len("2024-01-31") else seconds
        return compare(seconds, times.parse_time(value)).fill_null(False)
    return compare(texts.fill_null(""), value)


def _strip_missing(table: Table, column: str) -> pl.Series:
    text = table.rows[column].str.strip_chars()
    is_missing = text.str.contains(MISSING_VALUE).fill_null(False)
    table.note_rows(is_missing, f"rows kept whose {column!r} is a mark for no value, such as N/A")
    return text.set(is_missing, None) if is_missing.any() else text


def parse_booleans(table: Table, column: str) -> pl.Series:
    text = _strip_missing(table, column)
    parsed = text.str.to_lowercase().replace_strict(_BOOLEANS, default=None)
    table.reject_rows(parsed.is_null() & text.is_not_null(), f"{{}} in {column!r} is not true or false.", text)
    return parsed.cast(pl.Boolean)


def parse_amounts(table: Table, column: str) -> pl.Series:
    """Weights or ratings: numbers, or true and false as 1 and 0."""
    first = table.rows[column].drop_nulls().head(1).str.strip_chars().str.to_lowercase()
    if len(first) and first[0] in _BOOLEANS and first[0].isalpha():
        return parse_booleans(table, column).cast(pl.Float64)
    return parse_numbers(table, column)


def parse_numbers(table: Table, column: str) -> pl.Series:
    text = _strip_missing(table, column)
    parsed = text.cast(pl.Float64, strict=False)
    # Where commas do not part the fields, they may be the decimal mark, and 1.234 a thousand and more.
    is_ambiguous = table.delimiter not in (None, ",") and text.str.contains(".", literal=True).any()
    if is_ambiguous or table.layout.decimal == "," or parsed.null_count() > text.null_count():
        readings = (_parse_decimal(text, separator) for separator in table.layout.decimal or ".,")
        parsed, *others = sorted(readings, key=pl.Series.null_count)
        cause = f"{{}} in {column!r} is not a number. If it is, say how it is written with `decimal`."
        table.reject_rows(parsed.is_null() & text.is_not_null(), cause, text, FileSettingError)
        for other in (other for other in others if other.null_count() == parsed.null_count()):
            cause = f'{{}} in {column!r} can be read two ways. Set `decimal = "."` or `","`.'
            table.reject_rows(other != parsed, cause, text, FileSettingError, decimal=".")
    table.reject_rows(~parsed.is_finite(), f"{{}} in {column!r} is not a finite number.", text)
    return parsed


def parse_exact_numbers(table: Table, column: str) -> pl.Series:
    """Integers where all are whole, and otherwise floats. A value that neither holds exactly is refused."""
    numbers, text = parse_numbers(table, column), table.rows[column].str.strip_chars()
    integers = text.str.replace(r"^(-?\d{16,})\.0$", "$1").cast(pl.Int64, strict=False)
    if integers.count() == numbers.count():
        return integers
    cause = f'{{}} in {column!r} has too many digits for a number in this column. Make the property "text".'
    table.reject_rows(text.str.contains(r"^-?\d+$") & (numbers.abs() >= 2**53), cause, text)
    return numbers


def _parse_decimal(text: pl.Series, separator: str) -> pl.Series:
    text = text.str.replace(r"^\p{Sc}\s?|\s?\p{Sc}$", "")  # a currency sign
    groups = f"[{'.' if separator == ',' else ','}'’\\s]"
    pattern = rf"^[-+−]?([1-9]\d{{0,2}}({groups}\d{{2,3}})*{groups}\d{{3}}|\d*)([{separator}]\d*)?([eE][-+]?\d+)?$"
    digits = text.set(~text.str.contains(pattern).fill_null(False), None).str.replace_all(groups, "")
    return digits.str.replace_many([separator, "−"], [".", "-"]).cast(pl.Float64, strict=False)


def parse_times(table: Table, columns: Sequence[str]) -> pl.Series:
    """Seconds since 1970. Two columns are a date and a time of day, and more are the year, month, day and so on."""
    template = "{} {}" if len(columns) == 2 else "{}-{}-{} {}:{}:{}"[: 3 * len(columns) - 1]
    parts = [_strip_missing(table, column) for column in columns[:6]]
    text = pl.select(pl.format(template, *parts)).to_series() if parts[1:] else parts[0]
    try:
        return times.parse_times(text, table.layout.time_format).cast(EVENT_SCHEMA["time"])
    except times.TimeError as error:
        cause = f"{text[error.index][:60]!r} in {', '.join(columns)!r} {error.cause}. "
        formats = " or ".join(f'`time_format = "{format}"`' for format in error.formats)
        cause += f"Set {formats}." if formats else "If it is, say how it is written with `time_format`."
        options = {"time_format": error.formats[0]} if error.formats else {}
        raise FileSettingError(table.path, table.rows[LINE][error.index], cause, **options) from None
    except InvalidError as error:
        raise FileSettingError(table.path, None, str(error)) from None


def parse_dates(table: Table, columns: Sequence[str]) -> pl.Series:
    seconds = parse_times(table, columns)
    cause = f"{{}} in {columns[0]!r} is before the year 1000."
    table.reject_rows(seconds < _YEAR_1000_SECONDS, cause, table.rows[columns[0]])
    return (seconds.cast(pl.Int64) * 1000).cast(pl.Datetime("ms", "UTC"))
