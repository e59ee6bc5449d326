"""The time of an export, from its events."""

import math
import time
from dataclasses import replace

import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from whyldr.events.contents import Contents
from whyldr.events.times import is_zoneless
from whyldr.schema.schema import Relation, Schema
from whyldr.service.loading.source_tables import compute_export_time

DAY_SECONDS = 86_400
OFFSETS = st.lists(st.integers(3_600, 10_000 * DAY_SECONDS), max_size=4)


def build_contents(*tables):
    frames = (pl.DataFrame({"time": [*times, None]}, {"time": pl.Float64}) for times in tables)
    return Contents(Schema((), ()), edges=[(Relation("BOUGHT", "User", "Item"), frame) for frame in frames])


@given(OFFSETS, OFFSETS, OFFSETS, st.sampled_from([0, DAY_SECONDS, math.inf]))
def test_export_time_is_the_newest_past_event_whenever_the_files_were_copied(ages, other_ages, leads, copy_offset):
    now = time.time()
    contents = build_contents(
        [now - age for age in ages] + [now + lead for lead in leads], [now - age for age in other_ages]
    )
    assert compute_export_time(contents, now + copy_offset) == max((now - age for age in ages + other_ages), default=0)


def test_local_times_east_of_utc_do_not_date_an_export_after_its_files():
    modification_time = time.time() - DAY_SECONDS
    times = [modification_time + offset for offset in range(-7_170, 7_200, 60)]
    assert compute_export_time(build_contents(times), modification_time) == modification_time


@given(st.integers(-12, 14), st.sampled_from([0, 600, 5_400, DAY_SECONDS]))
def test_local_times_never_date_an_export_after_it_was_made(utc_offset_hours, copy_delay):
    export_time = time.time() - 2 * DAY_SECONDS
    times = [export_time + 3_600 * utc_offset_hours - age for age in range(0, DAY_SECONDS, 60)]
    contents = replace(build_contents(times), has_zoneless_times=True)
    assert -27 * 3_600 < compute_export_time(contents, export_time + copy_delay) - export_time <= 0


@pytest.mark.parametrize("text", ["2024-01-31", "31-01-2024 10:00", "20240131100000", "2024013110", "45322.5", "10:00"])
def test_dates_and_clock_times_are_zoneless(text):
    assert is_zoneless(pl.Series([None, text]))


@pytest.mark.parametrize("text", ["1706695200", "1706695200123", "2024-01-31T10:00Z", "2024-01-31 10:00:00+01", None])
def test_unix_times_and_offsets_name_their_zone(text):
    assert not is_zoneless(pl.Series([text], dtype=pl.String))
