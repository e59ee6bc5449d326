"""No single row or user can lead trending."""

import numpy as np
import polars as pl
import pytest
import whyldr
from support.graphs import DAY, START_TIME
from whyldr.components.popularity import Trending
from whyldr.learning.discovery import TRENDING_HALF_LIVES
from whyldr.metapath import parser

END_TIME = START_TIME + 120 * DAY


def generate_events(event_count=3_400):
    random = np.random.default_rng(0)
    users, items = random.integers(300, size=event_count), random.zipf(1.3, event_count) % 200
    return pl.DataFrame({"user": users, "item": items, "time": random.integers(START_TIME, END_TIME, event_count)})


@pytest.mark.parametrize("days_ahead", [-20_000, 0, 1, 3, 27, 31, 16_000])
@pytest.mark.parametrize(("event_count", "day_count"), [(1, 0), (500, 0), (500, 25), (200_000, 0.1)])
def test_one_user_cannot_lead_trending(days_ahead, event_count, day_count):
    times = (END_TIME + DAY * np.linspace(days_ahead - day_count, days_ahead, event_count)).astype(np.int64)
    events = pl.concat(
        [generate_events(), pl.DataFrame({"time": times}).select(user=7, item=999, time="time")], how="vertical_relaxed"
    )
    graph = whyldr.read_frame(events.with_columns(pl.from_epoch("time")))
    assert graph.timeline.now == pytest.approx(END_TIME, abs=1.3 * DAY)
    assert graph.timeline.span == pytest.approx(120 * DAY, rel=0.05)
    target, row = parser.get_target(graph.schema), graph.nodes["Item"].ids.find_row("999")
    for half_life in TRENDING_HALF_LIVES:
        counts = Trending.create(graph.schema, (target,), half_life=half_life).count_links(graph)
        assert counts[row] < 1.001 and counts.max() > 3


def test_many_users_move_the_present_past_a_gap():
    later = generate_events(200).with_columns(time=END_TIME + 30 * DAY + pl.col("time") % DAY)
    graph = whyldr.read_frame(pl.concat([generate_events(), later]).with_columns(pl.from_epoch("time")))
    assert graph.timeline.now == later["time"].max()
