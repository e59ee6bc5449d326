"""Columns of text as ids, numbers, booleans and times. A column is read one way throughout, or refused."""

from collections.abc import Sequence

import polars as pl

from whyldr.ingest.dataset import Layout
from whyldr.ingest.errors import FileError, FileSettingError
from whyldr.ingest.readers.tables import LINE, Table
from whyldr.schema.conditions import DATE, NUMBER, OPERATORS, Condition

_BOOLEANS = dict.fromkeys(["true", "t", "yes", "y", "1"], True) | dict.fromkeys(["false", "f", "no", "n", "0"], False)
# What programs write for no number or time. As an id, each is an id.
MISSING_VALUE = r"(?i)^(#?n/?a|#[a-z/0]+[!?]|nan|nat|null|none|\\N|[-–—?]|0000-00-00.*)$"
_DATE_FORMATS = ("%Y-%m-%d", "%d-%b-%y", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y")
_AMBIGUOUS_DATE_FORMATS = {"%d/%m/%Y": ("%d-%m-%y", "%d-%m-%Y"), "%m/%d/%Y": ("%m-%d-%y", "%m-%d-%Y")}
_TIME_FORMATS = ("", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p")
# As a typed column becomes text. Trying these first saves normalizing each value.
_TYPED_TIME_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z")
# A spreadsheet counts days. As seconds, these would all fall on 1 January 1970.
_SERIAL_1970, _SERIALS = 25_569, (20_000, 80_000)
_YEAR_1000_SECONDS = -30_610_224_000
# Brings the many spellings of a time to the few above.
_TIME_NORMALIZATIONS = (
    (r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+", ""),
    (r"(?i)(\d)(st|nd|rd|th)\b|\b(sep)t\b|\sat\b", "$1$3"),
    (r"^(\w+\s+\d+)\s+(\d+:.*)\s(\d{4})$", "$1 $3 $2"),  # the year last, as `date` prints it
    (r"^(\w+)[-/.,\s]+(\w+)[-/.,\s]+(\d+)(?:[T,\s]+|$)", "$1-$2-$3 "),
    (r"\s*(Z|UTC|GMT)?\s*$", ""),
    (r"\s+([+-]\d\d:?\d\d)$", "$1"),
)


def evaluate_condition(table: Table, condition: Condition) -> pl.Series:
    column, test, value = condition
    compare = OPERATORS[test]
    if NUMBER.fullmatch(value):
        return compare(parse_numbers(table, column), float(value)).fill_null(False)
    if DATE.fullmatch(value) and test[0] in "<>":
        bound = Table(table.path, Layout(file=table.layout.file), pl.DataFrame({LINE: [None], "where": [value]}), [])
        times = parse_times(table, [column])
        # A date with no time of day stands for its whole day.
        times = times // 86_400 * 86_400 if len(value) == len("2024-01-31") else times
        return compare(times, parse_times(bound, ["where"])[0]).fill_null(False)
    return compare(table.rows[column].str.strip_chars().fill_null(""), value.strip("'\""))


def _strip_missing(table: Table, column: str) -> pl.Series:
    text = table.rows[column].str.strip_chars()
    is_missing = text.str.contains(MISSING_VALUE).fill_null(False)
    table.note_rows(is_missing, f"rows kept whose {column!r} is a mark for no value, such as N/A")
    return text.set(is_missing, None) if is_missing.any() else text


def parse_booleans(table: Table, column: str) -> pl.Series:
    text = _strip_missing(table, column)
    parsed = text.str.to_lowercase().replace_strict(_BOOLEANS, default=None)
    return _select_candidate(table, text, {"": parsed.cast(pl.Boolean)}, "true or false", "")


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
        candidates = {separator: _parse_decimal(text, separator) for separator in table.layout.decimal or ".,"}
        parsed = _select_candidate(table, text, candidates, "a number", "decimal")
    table.reject_rows(~parsed.is_finite(), f"{{}} in {column!r} is not a finite number.", text)
    return parsed


def _parse_decimal(text: pl.Series, separator: str) -> pl.Series:
    text = text.str.replace(r"^\p{Sc}\s?|\s?\p{Sc}$", "")  # a currency sign
    groups = f"[{'.' if separator == ',' else ','}'’\\s]"
    pattern = rf"^[-+−]?([1-9]\d{{0,2}}({groups}\d{{2,3}})*{groups}\d{{3}}|\d*)([{separator}]\d*)?([eE][-+]?\d+)?$"
    digits = text.set(~text.str.contains(pattern).fill_null(False), None).str.replace_all(groups, "")
    return digits.str.replace_many([separator, "−"], [".", "-"]).cast(pl.Float64, strict=False)


def parse_times(table: Table, columns: Sequence[str]) -> pl.Series:
    """Whole seconds since 1970. Several columns are the parts of one date, the year first."""
    parts = (pl.lit(_strip_missing(table, column)) for column in columns)
    text = pl.select(pl.concat_str(parts, separator="-").alias(", ".join(columns))).to_series()
    seconds = text.cast(pl.Int64, strict=False)
    if not table.layout.time_format and (seconds.is_between(10**8, 10**11 - 1).sum() == text.count()):
        return seconds  # the usual case, at a fraction of the memory
    for time_format in () if table.layout.time_format else _TYPED_TIME_FORMATS:
        if _parse_seconds(text.drop_nulls().head(1), time_format).count():
            seconds = _parse_seconds(text, time_format)
            if seconds.count() == text.count():
                return seconds
    days = text.cast(pl.Float64, strict=False)
    if not table.layout.time_format and days.is_between(*_SERIALS).sum() == text.count():
        table.note_rows(days.is_not_null(), f"rows whose {text.name!r} was read as a spreadsheet's day number")
        return ((days - _SERIAL_1970) * 86_400).round().cast(pl.Int64)
    distinct = text.drop_nulls().unique(maintain_order=True)
    try:
        candidates = _parse_time_candidates(distinct, table.layout.time_format)
    except pl.exceptions.PolarsError as error:
        raise FileSettingError(table.path, None, f"`time_format` is wrong: {str(error).splitlines()[0]}") from None
    indices = text.replace_strict(distinct, pl.int_range(len(distinct), eager=True), default=None)
    candidates = {name: parsed.gather(indices) for name, parsed in candidates.items()}
    return _select_candidate(table, text, candidates, "a time", "time_format")


def parse_dates(table: Table, columns: Sequence[str]) -> pl.Series:
    seconds = parse_times(table, columns)
    cause = f"{{}} in {columns[0]!r} is before the year 1000."
    table.reject_rows(seconds < _YEAR_1000_SECONDS, cause, table.rows[columns[0]])
    return (seconds * 1000).cast(pl.Datetime("ms", "UTC"))


def _parse_time_candidates(text: pl.Series, time_format: str | None) -> dict[str, pl.Series]:
    if time_format:
        return {time_format: _parse_seconds(text, time_format)}
    if text.str.contains(r"^(19|20)\d{6}$").all():
        return {"%Y%m%d": _parse_seconds(text, "%Y%m%d")}
    count = text.cast(pl.Float64, strict=False)
    for _ in ("milliseconds", "microseconds", "nanoseconds"):
        count = count.zip_with(count.abs() < 1e11, count / 1000)
    parsed = count.set((count.abs() >= 1e11).fill_null(False), None).floor().cast(pl.Int64, strict=False)
    if parsed.has_nulls():
        for pattern, replacement in _TIME_NORMALIZATIONS:
            text = text.str.replace(pattern, replacement)
    return {
        name: _parse_formats(text, parsed, _DATE_FORMATS + dates) for name, dates in _AMBIGUOUS_DATE_FORMATS.items()
    }


def _parse_formats(text: pl.Series, parsed: pl.Series, dates: tuple[str, ...]) -> pl.Series:
    """Reads the first unread value, then all that are spelled like it, until one cannot be read."""
    while parsed.has_nulls():
        first = text.filter(parsed.is_null())[0]
        if not (time_format := _detect_time_format(first, dates)):
            break
        parsed = parsed.fill_null(_parse_seconds(text, time_format))
    return parsed


def _detect_time_format(value: str, dates: tuple[str, ...]) -> str | None:
    time_formats = (date + time for date in dates for time in _TIME_FORMATS)
    return next(
        (
            time_format
            for time_format in time_formats
            if not _parse_seconds(pl.Series([value]), time_format).has_nulls()
        ),
        None,
    )


def _parse_seconds(text: pl.Series, time_format: str) -> pl.Series:
    parsed = text.str.to_datetime(time_format, time_unit="us", strict=False)
    # %Y would take the 01 of 01-02-24 for a year.
    return parsed.dt.epoch("s").set((parsed.dt.year() < 1000).fill_null(False), None)


def _select_candidate(
    table: Table, text: pl.Series, candidates: dict[str, pl.Series], kind: str, key: str
) -> pl.Series:
    """The reading that fits every value. Where two do and they differ, only the setting can say."""
    name, best = min(candidates.items(), key=lambda candidate: candidate[1].null_count())
    advice = f" If it is, say how it is written with `{key}`." if key else ""
    cause = f"{{}} in {text.name!r} is not {kind}.{advice}"
    table.reject_rows(best.is_null() & text.is_not_null(), cause, text, FileSettingError if key else FileError)
    for other_name, other in candidates.items():
        if other.null_count() == best.null_count() and not table.allows_ambiguity:
            cause = f'{{}} in {text.name!r} can be read two ways. Set `{key} = "{name}"` or `"{other_name}"`.'
            table.reject_rows(other != best, cause, text, FileSettingError)
    return best
