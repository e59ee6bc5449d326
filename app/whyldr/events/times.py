"""The one reader of times, for files, frames and HTTP. A time is seconds since 1970, to the millisecond."""

import re
import time
from contextlib import suppress
from datetime import UTC, datetime

import polars as pl

from whyldr.errors import InvalidError

MIN_PLAUSIBLE_SECONDS = 10**8  # 1973
_DATE_FORMATS = ("%Y-%m-%d", "%d-%b-%y", "%d-%b-%Y", "%d-%B-%Y", "%b-%d-%Y", "%B-%d-%Y")
# As a `time_format`, each key only sets the order of day and month.
_DATE_ORDERS = {"%d/%m/%Y": ("%d-%m-%y", "%d-%m-%Y"), "%m/%d/%Y": ("%m-%d-%y", "%m-%d-%Y")}
_CLOCK_FORMATS = ("", " %H:%M:%S%.f", " %H:%M:%S%.f%#z", " %H:%M", " %H:%M%#z", " %I:%M:%S %p", " %I:%M %p")
# As a typed column becomes text. Trying these first saves normalizing each value.
_TYPED_FORMATS = ("%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M:%S%.f%#z")
# A spreadsheet counts days. As seconds, these would all fall on 1 January 1970.
_SERIAL_1970, _SERIAL_RANGE = 25_569, (20_000, 80_000)
_COMPACT_TIME = r"^(19|20)\d\d((0[1-9]|1[0-2])([0-3]\d(\d\d){0,3})?)?$"  # from 2024 to 20240131100000
_ISO_TIME = re.compile(r"[12]\d{3}-\d\d-\d\d([T ]\d\d:\d\d:\d\d(\.\d+)?(Z|[+-]\d\d(:\d\d)?)?)?")
_UNIX_TIME = re.compile(r"[0-9]{9,13}(\.[0-9]+)?")
_ZONED_TIME = r"^\s*(\d{9}|1[0-8]\d{8,17})(\.\d+)?\s*$|\d:\d\d.*(Z|UTC|GMT|[+-]\d\d(:?\d\d)?)\b"
# These bring the many spellings of a time to the formats above.
_NORMALIZATIONS = (
    (r"(?i)^(mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+", ""),
    (r"(?i)(\d)(st|nd|rd|th)\b|\b(sep)t\b|\sat\b", "$1$3"),
    (r"^(\w+\s+\d+)\s+(\d+:.*)\s(\d{4})$", "$1 $3 $2"),  # the year last, as `date` prints it
    (r"^(\d{4})(\d\d)(\d\d)[T ](\d\d):?(\d\d):?(\d\d)", "$1-$2-$3 $4:$5:$6"),
    (r"^(\d{4}-\d\d)$", "$1-01"),
    (r"^(\w+)[-/.,\s]+(\w+)[-/.,\s]+(\d+)(?:[T,\s]+|$)", "$1-$2-$3 "),
    (r"\s*(Z|UTC|GMT)?\s*$", ""),
    (r"\s+([+-]\d\d:?\d\d)$", "$1"),
    (r" (\d\d?)$", " $1:00"),
)


class TimeError(InvalidError):
    """The value at `index` is no time or, where `formats` is not empty, a different time in each of those."""

    def __init__(self, value: object, index: int = 0, formats: tuple[str, ...] = ()) -> None:
        self.index, self.formats = index, formats
        self.cause = "can be read with the day or the month first" if formats else "is not a time"
        super().__init__(f"{repr(value)[:60]} {self.cause}. Use ISO 8601, as 2024-01-31T10:00:00Z, or a Unix time.")


def parse_time(value: str | float | datetime) -> float:
    """One value, as `parse_times` reads it, except that a number below 10,000,000 is always seconds.

    The usual forms take microseconds. Raises TimeError.
    """
    if isinstance(value, str) and _ISO_TIME.fullmatch(value):
        with suppress(ValueError):
            value = datetime.fromisoformat(value)
    if isinstance(value, datetime):
        moment = value.replace(tzinfo=value.tzinfo or UTC, microsecond=0)
        return (moment.timestamp() * 1000 + value.microsecond // 1000) / 1000
    if isinstance(value, bool) or not isinstance(value, str | int | float):
        raise TimeError(value)
    number = float(value) if isinstance(value, str) and _UNIX_TIME.fullmatch(value) else value
    if not isinstance(number, str):
        if abs(number) < 10**7 or MIN_PLAUSIBLE_SECONDS <= number < 19 * 10**8:
            return round(number * 1000) / 1000
        if 10**12 <= number < 10**13:
            return number // 1 / 1000
    return parse_times(pl.Series([str(value).strip()]))[0]


def parse_times(texts: pl.Series, time_format: str | None = None) -> pl.Series:
    """A column of text is read one way throughout, as Float64. Null stays null, and a time with no zone is UTC.

    Raises TimeError for a value, and InvalidError for a wrong `time_format`.
    """
    if not time_format and (seconds := _parse_uniform(texts)) is not None:
        return seconds
    distinct = texts.drop_nulls().unique(maintain_order=True)
    if time_format and time_format not in _DATE_ORDERS:
        readings = {time_format: _parse_custom_format(distinct, time_format)}
    else:
        readings = _parse_mixed(distinct, [time_format] if time_format else list(_DATE_ORDERS))
    best, *others = sorted(readings.values(), key=pl.Series.null_count)
    differences = [other != best for other in others if not other.has_nulls()]
    for is_invalid in filter(pl.Series.any, [best.is_null(), *differences]):
        value = distinct.filter(is_invalid)[0]
        raise TimeError(value, texts.index_of(value) or 0, () if best.has_nulls() else tuple(readings))
    return texts.replace_strict(distinct, best, default=None, return_dtype=pl.Float64)


def is_zoneless(texts: pl.Series) -> bool:
    """Whether the first value is a date or a time that names no zone. A Unix time needs none."""
    return not texts.drop_nulls().head(1).str.contains(_ZONED_TIME).all()


def _parse_uniform(texts: pl.Series) -> pl.Series | None:
    """The time of every value, if all are numbers or all have a format of `_TYPED_FORMATS`."""
    numbers, count = texts.cast(pl.Float64, strict=False), texts.count()
    if numbers.count() < count:
        first = texts.drop_nulls().head(1)
        readings = (_parse_format(texts, format) for format in _TYPED_FORMATS if _parse_format(first, format).count())
        return next((seconds for seconds in readings if seconds.count() == count), None)
    texts = texts.str.strip_suffix(".0")
    # Ten digits are also a Unix time, which is the better reading once that time has come.
    if texts.str.contains(_COMPACT_TIME).all() and not numbers.is_between(10**9, time.time()).any():
        padding = pl.lit("00000101000000").str.slice(pl.lit(texts).str.len_bytes())
        seconds = _parse_format(pl.select(pl.lit(texts) + padding).to_series(), "%Y%m%d%H%M%S")
        if seconds.count() < count and (texts.str.len_bytes() != 10).all():
            index = (seconds.is_null() & texts.is_not_null()).arg_true()[0]
            raise TimeError(texts[index], index)
        if seconds.count() == count:
            return seconds
    if numbers.is_between(*_SERIAL_RANGE).all():
        return ((numbers - _SERIAL_1970) * 86_400).round()
    seconds = _scale_unix_times(numbers)
    return seconds if seconds.count() == count else None


def _scale_unix_times(numbers: pl.Series) -> pl.Series:
    """From seconds, milliseconds, microseconds or nanoseconds, by magnitude."""
    number = pl.first()
    milliseconds = pl.coalesce(
        pl.when(number.abs() < 1e11).then((number * 1000).round()),
        *(pl.when(number.abs() < 1e14 * unit).then(number // unit) for unit in (1, 1e3, 1e6)),
    )
    return _convert_to_seconds(numbers.to_frame().select(milliseconds).to_series())


def _convert_to_seconds(milliseconds: pl.Series) -> pl.Series:
    # polars divides by a scalar through its reciprocal, which rounds differently from Python.
    return (milliseconds / 1000).round(3)


def _parse_custom_format(texts: pl.Series, time_format: str) -> pl.Series:
    if re.search("%[HI]", time_format) and "%M" not in time_format:  # polars takes no hour without minutes
        texts, time_format = texts + " 00", f"{time_format} %M"
    try:
        return _parse_format(texts, time_format)
    except pl.exceptions.PolarsError as error:
        raise InvalidError(f"`time_format` is wrong: {str(error).splitlines()[0]}") from None


def _parse_mixed(texts: pl.Series, orders: list[str]) -> dict[str, pl.Series]:
    """For each order of day and month: the first unread value and all spelled like it, until one cannot be read."""
    numbers = texts.cast(pl.Float64, strict=False)
    readings = dict.fromkeys(orders, _scale_unix_times(numbers))
    texts = texts.str.replace(r"^((?:19|20)\d\d)(\d\d)(\d\d)$", "$1-$2-$3")
    for pattern, replacement in _NORMALIZATIONS:
        texts = texts.str.replace(pattern, replacement)
    for order, seconds in readings.items():
        # Among dates, a small number is a year or a mistake, and no second of 1970.
        seconds = seconds.set((seconds.abs() < MIN_PLAUSIBLE_SECONDS).fill_null(False), None)
        formats = [date + clock for date in _DATE_FORMATS + _DATE_ORDERS[order] for clock in _CLOCK_FORMATS]
        while len(first := texts.filter(seconds.is_null()).head(1)):
            if not (time_format := next((format for format in formats if _parse_format(first, format).count()), None)):
                break
            seconds = seconds.fill_null(_parse_format(texts, time_format))
        readings[order] = seconds
    return readings


def _parse_format(texts: pl.Series, time_format: str) -> pl.Series:
    moments = texts.str.to_datetime(time_format, time_unit="us", strict=False)
    # %Y would take the 01 of 01-02-24 for a year.
    return _convert_to_seconds(moments.dt.epoch("ms").set((moments.dt.year() < 1000).fill_null(False), None))
