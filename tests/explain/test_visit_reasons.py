"""Reasons and `source` for visitors, on a synthetic shop with planted sets."""

import numpy as np
import polars as pl
import pytest
import whyldr
from support.graphs import START_TIME
from whyldr.graph.changes import Change
from whyldr.lists.options import ListOptions
from whyldr.lists.recommender import Recommender
from whyldr.lists.requests import ListKind, ListRequest

SET_COUNT, SET_SIZE = 25, 4


@pytest.fixture(scope="module")
def model():
    """A basket is part of one set. The cake stand is the bestseller, and belongs to set 0. One item is bought alone."""
    random, rows = np.random.default_rng(0), [("hermit", "island", START_TIME)]
    for basket in range(1_500):
        group = basket % SET_COUNT
        items = [f"set{group}-{index}" for index in random.permutation(SET_SIZE)[:3]] + ["stand"] * (group == 0)
        items = ["stand"] if basket % 7 == 1 else items
        rows += [(f"user{basket}", item, START_TIME + 3_600 * basket) for item in items]
    return whyldr.train_model(whyldr.read_frame(pl.DataFrame(rows, ["user", "item", "time"], orient="row")))


def list_reasons(recommender, items, user=None):
    """The source, and for each listed item the id that its reason cites or else the reason's kind."""
    answer = recommender.answer(ListRequest(ListKind.ITEMS, ListOptions(reason=True), user, items=items))
    reasons = {item["id"]: item["reason"] for item in answer["items"]}
    return answer["source"], {id: (r["nodes"][0]["id"] if r["nodes"] else r["kind"]) for id, r in reasons.items()}


def test_bestseller_cites_the_visit_only_where_the_visit_ranks_it(model):
    source, cited = list_reasons(Recommender(model), ["set0-0"])
    assert source == "personal" and [cited[id] for id in ("stand", "set0-1", "set0-2", "set0-3")] == ["set0-0"] * 4
    source, cited = list_reasons(Recommender(model), ["set3-0"])
    assert source == "personal" and {id for id in cited if cited[id] == "set3-0"} == {"set3-1", "set3-2", "set3-3"}
    assert set(cited.values()) <= {"set3-0", "trending", "popular", "new"}


@pytest.mark.parametrize("user", [None, "user9"])
def test_each_item_cites_the_item_of_its_own_set(model, user):
    _, cited = list_reasons(Recommender(model), ["set3-0", "island", "set5-1"], user)
    expected = {f"set3-{index}": "set3-0" for index in (1, 2, 3)} | {f"set5-{index}": "set5-1" for index in (0, 2, 3)}
    assert expected.items() <= cited.items() and "island" not in cited.values()


def test_source_is_not_personal_where_evidence_does_not_lead(model):
    recommender = Recommender(model)
    assert list_reasons(recommender, ["island"])[0] == "trending"
    request = ListRequest(ListKind.ITEMS, ListOptions(candidates=["stand", "set8-0"]), items=["set3-0"])
    assert recommender.answer(request)["source"] == "trending"


def test_item_added_after_training_is_cited_among_others(model):
    recommender, relation = Recommender(model), model.graph.schema.relations[0].name
    buyers = [f"user{basket}" for basket in range(6, 1_500, SET_COUNT)]
    change = Change("edges", relation, {"source": buyers, "target": ["added"] * len(buyers)})
    recommender.apply_log([(model.graph.position + 1, [change])])
    _, cited = list_reasons(recommender, ["set3-0", "added"])
    assert (cited["set6-0"], cited["set3-1"]) == ("added", "set3-0")
