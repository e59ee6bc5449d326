"""Rankers under live changes and score offsets, against a model fitted on the same events and exhaustive scoring."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import whyldr
from hypothesis import given, settings
from hypothesis import strategies as st
from support.graphs import DAY, START_TIME
from support.lists import Site as ListSite
from support.lists import apply_changes
from whyldr.explain.contributions import Explainer
from whyldr.graph.changes import Change
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import VISITOR_ROW, Query
from whyldr.lists.options import ListOptions
from whyldr.model.live import LiveRankers
from whyldr.model.ranking import Ranker
from whyldr.tasks import ITEMS, SIMILAR

USER_COUNT, ITEM_COUNT, NOW = 150, 260, START_TIME + 100 * DAY


def generate_events():
    random = np.random.default_rng(0)
    users, times = random.integers(USER_COUNT, size=2_500), random.integers(START_TIME, NOW, 2_500)
    events = pl.DataFrame({"user": users, "item": users % 4 * 65 + random.integers(65, size=2_500), "time": times})
    return events.with_columns(pl.col("user", "item").cast(str), pl.from_epoch("time"))


@pytest.fixture(scope="module", params=["trending", "popular"])
def model(request):
    events = generate_events()
    return whyldr.train_model(whyldr.read_frame(events if request.param == "trending" else events.drop("time")))


class Site:
    def __init__(self, model):
        self.graph = GraphOverlay(model.graph)
        self.rankers, self.relation = LiveRankers(model, self.graph), model.graph.schema.relations[0].name

    def apply_change(self, change):
        self.graph.apply_change(change)
        self.rankers.apply_changes(self.graph.publish_batch())

    def write_events(self, users, items):
        columns = {"source": users, "target": items}
        times = {"time": [NOW + DAY + index for index in range(len(users))]} if self.graph.base.timeline.span else {}
        self.apply_change(Change("edges", self.relation, columns | times))

    def build_query(self, row=VISITOR_ROW):
        return Query(self.graph, "User", np.array([row], np.int32))

    def list_trending(self):
        lists = self.rankers[ITEMS].rank_items(self.build_query(), 1_000, None)
        pairs = zip(lists.items[0].tolist(), lists.scores[0].tolist(), strict=True)
        return {self.graph.get_id("Item", row): score for row, score in pairs if row >= 0}


@pytest.mark.parametrize("item", ["17", "added since training"])
def test_trending_follows_buyers_and_counts_a_flood_once(model, item):
    site = Site(model)
    before = site.list_trending()
    for event_count in (1, 300, 600):  # the log repeats all of a pair's events
        site.write_events(["flood"] * event_count, [item] * event_count)
    flooded = site.list_trending()
    (once := Site(model)).write_events(["flood"], [item])
    assert flooded == once.list_trending() and flooded[item] > before.get(item, 0) and next(iter(flooded)) != item

    buyers = [f"buyer {index}" for index in range(50)]
    site.write_events(buyers, [item] * 50)
    assert next(iter(site.list_trending().items())) == (item, 1)
    ranker, row = site.rankers[ITEMS], site.graph.find_row("Item", item)
    assert ranker.rank_rows(site.graph, np.array([VISITOR_ROW, 0], np.int32), 3, None).items[0, 0] == row
    (entries,) = Explainer(site.build_query(), [ranker.find_segment(row)], fallback=ranker.fallback).explain_items()
    assert sum(entry["contribution"] for entry in entries) == pytest.approx(1)

    site.apply_change(Change("delete nodes", "User", {"id": [*buyers, "flood"]}))
    assert site.list_trending() == pytest.approx({item: 0} | before, abs=1e-5)


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_live_trending_equals_counting_again(model, seed):
    site, random, fallback = Site(model), np.random.default_rng(seed), model.fallbacks[ITEMS].component
    for _ in range(4):
        users, items = (list(map(str, random.integers(count + 20, size=30))) for count in (USER_COUNT, ITEM_COUNT))
        site.write_events(users, items)
        site.apply_change(Change("delete nodes", "User", {"id": [str(random.integers(USER_COUNT))]}))
    route = fallback.parse_path(site.graph.schema)[0].routes[0]
    events = site.graph.follow_route(route, np.arange(site.graph.count_nodes("User")))
    links = events.filter_events(events.mark_pair_ends())
    weights = fallback.weigh_links(model.graph, np.maximum(model.graph.timeline.now - links["time"], 0))
    counts = np.bincount(links.nodes, weights, site.graph.count_nodes("Item"))
    expected = {site.graph.get_id("Item", row): count / counts.max() for row, count in enumerate(counts)}
    assert site.list_trending() == pytest.approx(expected, abs=1e-5)


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.sampled_from([1, 10, 120]), st.sampled_from([-5, 0.01, 5]), st.booleans())
def test_offsets_rank_as_exhaustive_scoring_does(model, seed, count, scale, has_new_items):
    site, random = Site(model), np.random.default_rng(seed)
    if has_new_items:
        site.write_events(["0", "0"], ["new 1", "new 2"])
    ranker, width = site.rankers[ITEMS], site.graph.count_nodes("Item")
    query, mask = site.build_query(random.integers(-1, USER_COUNT)), random.random(width) < 0.8
    offsets = (scale * random.random(width) * (random.random(width) < 0.3)).astype(np.float32)[: width - 1]
    whole = ranker.rank_items(query, width, mask)
    items = whole.items[0][whole.items[0] >= 0]
    scores = whole.scores[0, : len(items)] + np.append(offsets, np.float32(0))[items]
    order = np.lexsort((items, -scores))[:count]
    for lists in (
        ranker.rank_items(query, count, mask, offsets=offsets),
        replace(ranker, stored_lists=None).rank_rows(site.graph, query.rows, count, mask, offsets=offsets),
    ):
        assert lists.items[0].tolist() == items[order].tolist() and lists.scores[0] == pytest.approx(scores[order])


def test_small_offsets_are_answered_from_the_stored_list(model, monkeypatch):
    site, offsets = Site(model), np.full(ITEM_COUNT, 1e-4, np.float32)
    monkeypatch.setattr("whyldr.scoring.blend_kernel.rank_items", None)
    lists = site.rankers[ITEMS].rank_items(site.build_query(3), 10, None, offsets=offsets)
    assert lists.items[0].tolist() == model.stored_lists[ITEMS].items[3, :10].tolist()


def test_writes_leave_scoring_new_items_to_the_first_list(model, monkeypatch):
    site, scored_rows, add_new_items = Site(model), [], Ranker.add_new_items
    monkeypatch.setattr(Ranker, "add_new_items", lambda *args: scored_rows.append(args[2]) or add_new_items(*args))
    for index in range(5):
        site.write_events([str(index)], [f"new {index}"])
    assert scored_rows == []
    assert site.rankers[SIMILAR] is site.rankers[SIMILAR] and list(map(len, scored_rows)) == [5]


def test_each_new_item_is_listed_once_from_few_segments(model):
    site = Site(model)
    for start, end in [(0, 900), *((start, start + 9) for start in range(880, 1_200, 7))]:
        site.write_events(["buyer"] * (end - start), [f"new {index}" for index in range(start, end)])
        assert len(site.rankers[ITEMS].live_segments) <= 3
    items = site.rankers[ITEMS].rank_items(site.build_query(), 5_000, None).items[0]
    assert sorted(items[items >= 0]) == list(range(site.graph.count_nodes("Item")))


def test_deferred_histories_give_the_same_lists_and_trending(model):
    immediate, deferring = ListSite(model), ListSite(model)
    deferring.graph.defers_histories, options = True, ListOptions(n=50)
    columns = {"source": ["1", "2", "stranger"], "target": ["200"] * 3, "time": [NOW + DAY] * 3}
    for site in (immediate, deferring):
        apply_changes(site, Change("edges", model.graph.schema.relations[0].name, columns))
    assert deferring.has_changed_history("1") and not deferring.has_changed_history("3")
    assert deferring.recommend_items("1", options) == immediate.recommend_items("1", options)
    assert not deferring.publish_deferred()  # that list rebuilt all three
    assert deferring.list_trending(options) == immediate.list_trending(options)
