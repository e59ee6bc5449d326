"""The time of an export, from its events."""

import math
import time

import polars as pl
from hypothesis import given
from hypothesis import strategies as st
from whyldr.events.contents import Contents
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
