"""Any small graph either trains and gives lists, or is refused by name."""

import numpy as np
import polars as pl
import pytest
import whyldr
from hypothesis import example, given, settings
from hypothesis import strategies as st
from support.graphs import DAY, START_TIME

EVENT_TYPES = ("view", "cart", "purchase", "impression", "dislike")
COLUMNS = ("user", "item", "time", "rating", "quantity", "event_type", "order_id")
ROW = st.tuples(
    st.sampled_from(["ann", "bo", "cy", "di"]),
    st.sampled_from(["kettle", "lamp", "rug", "vase", "clock"]),
    st.none() | st.sampled_from([START_TIME + offset for offset in (0, 60, DAY, 2 * DAY, 400 * DAY)]),
    st.integers(1, 5),
    st.integers(-1, 2),
    st.sampled_from(EVENT_TYPES),
    st.sampled_from(["first", "second"]),
)
SIGNALS = st.sampled_from([(), ("rating",), ("quantity",), ("event_type",), ("order_id",), ("event_type", "order_id")])
# Ratings at three times, of which only the last is a like.
RERATED = [("ann", "kettle", START_TIME + day * DAY, 2 + 3 * (day == 2), 1, "view", "first") for day in range(3)]


@settings(max_examples=25, deadline=None, derandomize=True)
@example(RERATED, ("rating",), True)
@example([*RERATED[:2], ("ann", "lamp", *RERATED[2][2:])], ("rating",), True)
@given(st.lists(ROW, min_size=1, max_size=12), SIGNALS, st.booleans())
def test_small_graph_trains_and_gives_lists_or_is_refused(rows, signals, has_times):
    frame = pl.DataFrame(rows, COLUMNS, orient="row").select("user", "item", *["time"] * has_times, *signals)
    try:
        model = whyldr.train_model(whyldr.read_frame(frame))
    except (whyldr.InvalidError, whyldr.ConflictError) as error:
        assert len(str(error)) > 20
        return
    item_count, item = model.graph.count_nodes("Item"), model.graph.list_ids("Item")[0]
    assert len(model.list_trending_items()) == item_count
    visitor = model.recommend_items(items=[item], reason=True)
    assert len(visitor) == item_count - 1
    for lists in (visitor, model.recommend_items(), model.find_similar_items(item)):
        assert np.isfinite(lists["score"].to_numpy()).all()


def test_budget_too_small_for_any_path_still_gives_lists():
    random = np.random.default_rng(0)
    rows = [(f"u{user}", f"i{item}", f"t{item % 5}") for user in range(60) for item in random.choice(40, 8, False)]
    model = whyldr.train_model(
        whyldr.read_frame(pl.DataFrame(rows, ["user", "item", "tag"], orient="row")), budget=1e-9
    )
    assert len(model.recommend_items("u0")) == 10


@pytest.mark.parametrize("user_count", [6, 300])
def test_impressions_count_only_where_validation_says_so(user_count):
    """They are drawn at random, so they predict nothing."""
    random = np.random.default_rng(0)
    rows = [
        (f"u{user}", f"i{item}", event_type)
        for user in range(user_count)
        for event_type, items in (("purchase", user % 5 * 10 + np.arange(10)), ("impression", np.arange(50)))
        for item in random.choice(items, 5, replace=False)
    ]
    model = whyldr.train_model(whyldr.read_frame(pl.DataFrame(rows, ["user", "item", "event_type"], orient="row")))
    components = [term.component for terms in model.terms.values() for term in terms if term.alpha > 0]
    assert "IMPRESSION" not in "".join(
        path for component in components for path in (component.path, *component.profiles)
    )
