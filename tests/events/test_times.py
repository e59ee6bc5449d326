"""One value and a column of it are the same time."""

from datetime import UTC, datetime, timedelta, timezone

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from whyldr.events.times import TimeError, parse_time, parse_times

NINE = 1709283600  # 2024-03-01 09:00 UTC


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        *((text, NINE) for text in ("2024030109", "202403010900", "20240301090000", "20240301T090000Z")),
        *((text, NINE) for text in ("2024-03-01 09", "2024-03-01 10:00:00+01", "1709283600000")),
        *((text, NINE - 9 * 3600) for text in ("20240301", "20240301.0", "202403", "2024-03")),
        ("2024", 1704067200),
        ("1709283600.243", 1709283600.243),
    ],
)
def test_spellings(text, expected):
    assert parse_time(text) == expected
    assert parse_times(pl.Series([text, None])).to_list() == [expected, None]


@pytest.mark.parametrize("value", ["", "soon", "20240230", "01/02/2024", True, float("nan"), 1e30])
def test_invalid_or_ambiguous_value_is_refused(value):
    with pytest.raises(TimeError):
        parse_time(value)


def test_format_may_lack_minutes_or_only_order_day_and_month():
    assert parse_times(pl.Series(["09h 01.03.2024"]), "%Hh %d.%m.%Y")[0] == NINE
    assert parse_times(pl.Series(["01.03.2024 09:00"]), "%d/%m/%Y")[0] == NINE


@settings(max_examples=30, derandomize=True, database=None, deadline=None)
@given(milliseconds=st.integers(10**12, 18 * 10**11), offset_minutes=st.integers(-720, 720))
def test_fast_paths_agree_with_the_column_reader(milliseconds, offset_minutes):
    moment = datetime(1970, 1, 1, tzinfo=UTC) + timedelta(milliseconds=milliseconds)
    iso_text = moment.astimezone(timezone(timedelta(minutes=offset_minutes))).isoformat()
    for value in (iso_text, milliseconds, milliseconds / 1000):
        assert parse_time(value) == parse_times(pl.Series([str(value)]))[0] == milliseconds / 1000
