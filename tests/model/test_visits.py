"""The visit task from training to lists, on a synthetic shop with a planted order of browsing."""

from dataclasses import replace

import numpy as np
import polars as pl
import pytest
import whyldr
from support.graphs import DAY, START_TIME
from support.lists import Site, apply_changes, list_ids
from whyldr.graph.changes import Change
from whyldr.graph.nodes import NodeTable
from whyldr.learning import pipeline
from whyldr.learning.visits import split_visits
from whyldr.lists.options import ListOptions
from whyldr.tasks import ITEMS, VISIT, get_tasks

KINDS, KIND_SIZE = ("kettle", "lamp", "rug", "vase", "clock", "chair", "mirror", "teapot"), 8
NOW = START_TIME + 61 * DAY
VIEW = "User-[VIEW]->Item"


def generate_events():
    """A visit views items of one kind in order, and often ends by buying an item of the user's favorite kind."""
    random, rows = np.random.default_rng(0), []
    for _ in range(2_500):
        user, time, first = random.integers(800), START_TIME + int(random.uniform(0, 60 * DAY)), random.integers(8)
        kind = KINDS[random.integers(len(KINDS))]
        items = [f"{kind}-{(first + step) % KIND_SIZE}" for step in range(random.integers(2, 5))]
        rows += [(f"u{user}", item, time + 60 * step, "view") for step, item in enumerate(items)]
        favorite = f"{KINDS[user % len(KINDS)]}-{random.integers(KIND_SIZE)}"
        rows += [(f"u{user}", favorite, time + 600, "purchase")] * (random.random() < 0.6)
    rows += [("browser", item, NOW - 9 * DAY + step, "view") for step, item in enumerate(["rug-1", "lamp-2"])]
    rows += [("customer", f"vase-{index}", NOW - 9 * DAY, "purchase") for index in (1, 2)]
    return pl.DataFrame(rows, ["user", "item", "time", "event_type"], orient="row")


def read_shop(events):
    """Each item's name is its kind and a word of its own."""
    graph = whyldr.read_frame(events)
    ids = graph.list_ids("Item")
    return replace(
        graph, nodes=graph.nodes | {"Item": NodeTable.encode(ids, [id.replace("-", " ") + id[:3] for id in ids])}
    )


@pytest.fixture(scope="module")
def model():
    return whyldr.train_model(read_shop(generate_events()))


def recommend(site, user=None, items=(), **options):
    return site.recommend_items(user, ListOptions(**options), items)


def list_scores(answer):
    return [(item["id"], item["score"]) for item in answer["items"]]


def build_views(user, items):
    columns = {"source": [user] * len(items), "target": items, "time": [NOW + step for step in range(len(items))]}
    return Change("edges", VIEW, columns, relation_type="VIEW")


def test_next_item_of_the_visit_leads_and_its_own_are_left_out(model):
    ids = list_ids(recommend(Site(model), items=["rug-5", "lamp-2"], n=100))
    assert ids[0] == "lamp-3" and not {"rug-5", "lamp-2"} & set(ids)
    assert "lamp-2" in list_ids(recommend(Site(model), items=["lamp-2"], n=100, exclude_seen=False))
    figures = model.metrics[VISIT]
    assert figures.split == "date" and figures.ndcg > figures.session_knn_ndcg > 3 * figures.popular_ndcg


def test_stored_visitor_gets_the_list_of_the_same_items(model):
    site = Site(model)
    apply_changes(site, build_views("cookie", ["rug-1", "lamp-2"]))
    expected = list_scores(recommend(site, items=["rug-1", "lamp-2"]))
    assert list_scores(recommend(site, "browser")) == list_scores(recommend(site, "cookie")) == expected
    assert model.recommend_items().filter(user="browser")["item"].to_list() == [id for id, _ in expected]


def test_browsing_customer_gets_both_the_visit_and_their_history(model):
    site = Site(model)
    assert recommend(site, "customer", explain=True)["task"] == ITEMS
    apply_changes(site, build_views("customer", ["lamp-2"]))
    answer = recommend(site, "customer", n=100, explain=True)
    assert answer["task"] == VISIT and list_ids(answer)[0] == "lamp-3" and "vase-1" not in list_ids(answer)
    anonymous_scores = dict(list_scores(recommend(site, items=["lamp-2"], n=100)))
    assert dict(list_scores(answer))["vase-3"] > anonymous_scores["vase-3"]


@pytest.mark.parametrize("user", [None, "customer"])
def test_summed_scores_equal_their_explanations_under_any_weights(model, user):
    random, names = np.random.default_rng(0), list(model.get_weights(VISIT))
    assert len(model.summed_terms[VISIT]) <= len(model.terms[VISIT])
    for edited in (model, model.replace_weights(dict(zip(names, random.normal(size=len(names)), strict=True)), VISIT)):
        for item in recommend(Site(edited), user, ["rug-5", "lamp-2", "rug-6"], n=30, explain=True)["items"]:
            assert sum(entry["contribution"] for entry in item["why"]) == pytest.approx(item["score"], abs=1e-4)


def test_visitor_on_a_new_item_gets_items_like_it(model):
    site = Site(model)
    apply_changes(site, Change("nodes", "Item", {"id": ["new"], "properties": [{"name": "teapot deluxe"}]}))
    answer = recommend(site, items=["new"], n=5, explain=True)
    assert all(id.startswith("teapot") for id in list_ids(answer)) and answer["source"] == "personal"
    assert sum(entry["contribution"] for entry in answer["items"][0]["why"]) == pytest.approx(
        answer["items"][0]["score"]
    )


def test_view_counts_at_once_where_only_purchases_were_trained_on():
    orders = generate_events().filter(event_type="view").with_columns(event_type=pl.lit("purchase"))
    site = Site(whyldr.train_model(whyldr.read_frame(orders)))
    apply_changes(site, build_views("cookie", ["lamp-2"]), build_views("browser", ["clock-4"]))
    assert list_scores(recommend(site, "cookie")) == list_scores(recommend(site, items=["lamp-2"]))
    assert list_ids(recommend(site, "browser"))[0] == "clock-5"


def test_saved_model_gives_visitors_the_same_lists(model, tmp_path):
    whyldr.save_model(model, tmp_path / "model")
    loaded = whyldr.load_model(tmp_path / "model")
    assert loaded.recommend_items(items=["lamp-2"], reason=True).equals(
        model.recommend_items(items=["lamp-2"], reason=True)
    )


def test_no_held_out_answer_is_known_or_in_its_context(model):
    split = split_visits(model.graph, get_tasks(model.graph.schema)[VISIT], 1_000, 0)
    assert split.graph.visits.times.max() < np.quantile(model.graph.visits.times, 0.9)
    assert len(split.contexts) > 100 and (split.users >= 0).any() and (split.users < 0).any()
    for row, context in enumerate(split.contexts):
        (answer,) = split.answers[[row]].indices
        assert context["Item"] and answer not in context["Item"]


def test_adopted_model_keeps_its_weights_on_other_data(model):
    events = generate_events().with_columns(pl.col("user") + " again")
    graph = read_shop(events)
    config, inheritance = pipeline.adopt_model(model, graph)
    adopted = pipeline.train_model(graph, config, inheritance=inheritance)
    assert [adopted.get_weights(task) for task in (ITEMS, VISIT)] == [
        model.get_weights(task) for task in (ITEMS, VISIT)
    ]
    assert list_ids(recommend(Site(adopted), "browser again"))[0] == "lamp-3"
    with pytest.raises(whyldr.InvalidError, match=r"lacks a path|needs times"):
        pipeline.adopt_model(model, whyldr.read_frame(events.select("user", "item")))
