"""Reasons, filters, re-ranking and `source`, on a synthetic film site and with no server."""

import operator
from collections import Counter
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

import numpy as np
import polars as pl
import pytest
import whyldr
from hypothesis import given
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support.films import GENRES, VISIBLE_FILMS
from support.graphs import DAY, START_TIME
from support.lists import Site, apply_changes, list_ids
from whyldr import InvalidError, NotFoundError
from whyldr.graph.changes import Change
from whyldr.graph.nodes import PropertyColumn
from whyldr.graph.query import VISITOR_ROW, Query
from whyldr.learning import presets
from whyldr.lists.frames import build_user_lists
from whyldr.lists.options import ListOptions
from whyldr.lists.requests import ListKind, ListRequest
from whyldr.model.assembly import fit_model
from whyldr.model.records import ComponentRecord

OPERATORS = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


def count_genres(frame):
    return Counter(item.split("-")[0] for item in frame["item"])


def test_reasons_are_short_and_cite_only_users_likes(model, ratings):
    recommender, kinds = Site(model), Counter()
    for user in (f"u{index}" for index in range(30)):
        liked = ratings.filter(pl.col("rating") >= 4, user=user)["film"].to_list()
        for item in recommender.recommend_items(user, ListOptions(reason=True))["items"]:
            reason, genre = item["reason"], item["id"].split("-")[0]
            kinds[reason["kind"]] += 1
            assert len(reason["text"]) <= 120 and "\n" not in reason["text"]
            for node in reason["nodes"]:
                assert node["name"][:40] in reason["text"]
                if node["label"] == "Film":
                    assert node["id"] in liked and reason["text"].startswith("Because you liked ")
                else:
                    assert (node["label"], node["id"]) == ("Genre", genre) and any(genre in film for film in liked)
    assert kinds["item"] > 0.8 * kinds.total()


@pytest.mark.parametrize("name", ["item-ridge:UR", "item-peers:RU", "factors:UR"])
def test_cited_item_raises_the_score(model, name):
    component = presets.parse_component(name, model.graph.schema)
    record = ComponentRecord.describe(component, alpha=1, kept=True, reason="")
    recommender, cited_count = Site(fit_model(model.graph, model.config, [record], {})), 0
    scorer, find_row = recommender.model.terms["items"][0].scorer, partial(recommender.catalog.find_row, "Film")
    history = ["noir-7", "noir-3", "war-2", "comedy-1"]

    def compute_score(own_ids, id):
        query = Query(
            recommender.graph, "User", np.array([VISITOR_ROW], np.int32), {"Film": list(map(find_row, own_ids))}
        )
        return scorer.score_candidates(query, np.array([find_row(id)], np.int32)).item()

    for item in recommender.recommend_items(None, ListOptions(n=30, reason=True), items=history)["items"]:
        for node in item["reason"]["nodes"]:
            cited_count += 1
            assert compute_score(history, item["id"]) > compute_score(set(history) - {node["id"]}, item["id"])
    assert cited_count >= 20


def test_model_of_neighbors_alone_cites_the_users_items(model, ratings):
    record = ComponentRecord.describe(presets.parse_component("peers:UR", model.graph.schema), alpha=1)
    recommender = Site(fit_model(model.graph, model.config, [record], {}))
    reasons = [item["reason"] for item in recommender.recommend_items("u0", ListOptions(n=5, reason=True))["items"]]
    assert {reason["kind"] for reason in reasons} == {"item"}
    liked_ids = set(ratings.filter(pl.col("rating") >= 4, user="u0")["film"])
    assert {reason["nodes"][0]["id"] for reason in reasons} <= liked_ids


def test_reasons_vary_where_there_is_a_choice(model):
    assert max(Counter(model.recommend_items("u0", reason=True)["reason"]).values()) <= 3


def test_reasons_do_not_claim_a_like_that_was_not_given(model):
    visitor, similar = (
        model.recommend_items(items="noir-7", n=3, reason=True),
        model.find_similar_items("noir-7", n=3, reason=True),
    )
    assert set(visitor["reason"]) == {"Because you looked at The noir number 7"}
    assert set(similar["reason"]) == {"Similar to The noir number 7"}
    assert not model.recommend_items("unknown", reason=True)["reason"].str.contains("you").any()


@pytest.mark.parametrize("user", ["u0", "newcomer", "unknown"])
def test_contributions_sum_to_score(model, user):
    items = Site(model).recommend_items(user, ListOptions(n=200, explain=True))["items"]
    sums = [sum(entry["contribution"] for entry in item["why"]) for item in items]
    assert len(items) > 100 and sums == pytest.approx([item["score"] for item in items], abs=1e-4)


def assert_filter_matches(model, options, expression):
    """For a stored list, a visitor's and a similar list, the filter only removes rows."""
    expected_ids = VISIBLE_FILMS.filter(expression)["id"].to_list()
    for get_list in (
        lambda **options: model.recommend_items("u1", **options),
        lambda **options: model.recommend_items(items="war-2", **options),
        lambda **options: model.find_similar_items("war-2", **options),
    ):
        expected = get_list(n=200).filter(pl.col("item").is_in(expected_ids)).drop("rank")
        assert_frame_equal(get_list(n=200, **options).drop("rank"), expected)
        assert_frame_equal(get_list(n=4, **options).drop("rank"), expected.head(4))
    assert sorted(model.list_trending_items(n=200, **options)["item"]) == sorted(expected_ids)


@pytest.mark.parametrize(
    ("options", "expression"),
    [
        ({}, True),
        ({"where": "studio = Big Pictures"}, pl.col("studio") == "Big Pictures"),
        ({"where": "studio == 'Acme'"}, pl.col("studio") == "Acme"),
        ({"where": "studio != Acme"}, pl.col("studio") != "Acme"),
        ({"where": "studio != Acme and year < 1995"}, (pl.col("studio") != "Acme") & (pl.col("year") < 1995)),
        ({"where": "studio = Acme'"}, False),
        ({"where": 'studio = "Big Pictures" && year > 2000'}, (pl.col("studio") > "B") & (pl.col("year") > 2000)),
        ({"where": "studio != Unknown"}, pl.col("studio").is_not_null()),
        ({"where": "studio = Unknown"}, False),
        ({"where": "sold_out = False"}, ~pl.col("sold_out")),
        ({"where": "released > 2020-01-15"}, pl.col("released").dt.day() > 15),
        ({"where": "released <= 2020-01-15T01:00:00+02:00"}, pl.col("released").dt.day() < 15),
        ({"where": ["year>=2000", "year < 2003.5"]}, pl.col("year").is_between(2000, 2003)),
        ({"hide": "sold_out"}, pl.col("sold_out").ne_missing(True)),
        ({"linked": "Genre:comedy", "where": "year > 2000"}, (pl.col("genre") == "comedy") & (pl.col("year") > 2000)),
        ({"linked": ["Genre:comedy", "Genre:war"]}, False),
        ({"linked_any": ["Genre:comedy", "Genre:war"]}, pl.col("genre").is_in(["comedy", "war"])),
        ({"not_linked": "Genre:horror"}, pl.col("genre").ne_missing("horror")),
        ({"candidates": ["war-1", "war-19", "noir-1", "unknown"], "exclude": "noir-1"}, pl.col("id") == "war-1"),
    ],
    ids=lambda value: str(value) if isinstance(value, dict) else "",
)
def test_filter_selects_expected_items_and_changes_no_score(model, options, expression):
    assert_filter_matches(model, options, expression)


@pytest.mark.parametrize("symbol", OPERATORS)
def test_item_without_property_fails_every_comparison(model, symbol):
    assert_filter_matches(model, {"where": f"year {symbol} 2000"}, OPERATORS[symbol](pl.col("year"), 2000))


@pytest.mark.parametrize(
    ("options", "exception", "message"),
    [
        ({"where": "yaer > 3"}, InvalidError, "Did you mean 'year'"),
        ({"where": "year"}, InvalidError, "write a column"),
        ({"where": "year => 3"}, InvalidError, "write a column"),
        ({"where": "year = 1 or year = 2"}, InvalidError, "only by `and`"),
        ({"where": "year = recent"}, InvalidError, "holds number values"),
        ({"where": "year != nan"}, InvalidError, "holds number values"),
        ({"where": "studio > 3"}, InvalidError, "holds text values"),
        ({"where": "released > 2020-13-45"}, InvalidError, "holds date values"),
        ({"hide": "soldout"}, InvalidError, "Did you mean 'sold_out'"),
        ({"hide": "studio"}, InvalidError, "holds text values"),
        ({"fields": "yaer"}, InvalidError, "Did you mean 'year'"),
        ({"linkd": "Genre:war"}, InvalidError, "Did you mean 'linked'"),
        ({"linked": "war"}, InvalidError, "Label:id"),
        ({"linked": "Genre:opera"}, NotFoundError, "no Genre 'opera'"),
    ],
)
def test_bad_filter_is_refused(model, options, exception, message):
    with pytest.raises(exception, match=message):
        model.recommend_items("u0", **options)


@given(
    st.sampled_from(["year", "studio", "sold_out", "released", ""]),
    st.sampled_from([*OPERATORS, "==", "<>", ""]),
    st.text("0123456789-.eT:+ '\"", max_size=12) | st.sampled_from(["true", "0001-01-01", "9999-12-31T23:59-23:59"]),
)
def test_any_condition_filters_or_is_refused(model, name, symbol, value):
    try:
        items = model.list_trending_items(n=200, where=f"{name} {symbol} {value}")["item"]
    except InvalidError as error:
        assert str(error).endswith((".", "?"))
    else:
        assert set(items) <= set(VISIBLE_FILMS.drop_nulls(name)["id"])


def test_changed_properties_are_filtered_at_once(model):
    recommender, options = Site(model), ListOptions(where=["year > 2050"])
    assert list_ids(recommender.list_trending(options)) == []
    properties = [{"year": 2060}, {"year": 2060, "hidden": True}, {"year": 2060, "hidden": False}, {"year": 2070}]
    ids = ["war-1", "war-2", "war-19", "new"]
    apply_changes(recommender, Change("nodes", "Film", {"id": ids, "properties": properties}))
    assert sorted(list_ids(recommender.list_trending(options))) == ["new", "war-1", "war-19"]


def test_fields_are_typed_columns(model):
    names = ["year", "studio", "sold_out", "released"]
    actual = model.list_trending_items(n=200, fields=names).sort("item").select(names)
    assert_frame_equal(actual, VISIBLE_FILMS.sort("id").select(names))
    assert model.list_trending_items(candidates=[], fields=names).select(names).schema == actual.schema


@pytest.mark.parametrize("number", [2**53 + 1, 2**63 - 2, -(2**62) - 1])
def test_large_integers_stay_exact(model, number, tmp_path):
    table, find_row = model.graph.nodes["Film"], model.graph.nodes["Film"].ids.find_row
    codes = [None] * len(table.ids)
    codes[find_row("war-1")], codes[find_row("war-2")] = number, number + 1
    nodes = model.graph.nodes | {"Film": replace(table, properties={"code": PropertyColumn.encode(codes)})}
    whyldr.save_model(replace(model, graph=replace(model.graph, nodes=nodes)), tmp_path / "model")
    site = Site(whyldr.load_model(tmp_path / "model"))
    apply_changes(site, Change("nodes", "Film", {"id": ["war-3"], "properties": [{"code": number - 1}]}))
    for symbol, compare in OPERATORS.items():
        request = ListRequest(ListKind.ITEMS, ListOptions(where=[f"code {symbol} {number}"], fields=["code"]))
        expected = [code for code in (number - 1, number, number + 1) if compare(code, number)]
        assert sorted(build_user_lists(site, request, ["unknown"])["code"]) == expected


def test_fields_hold_changed_properties(model):
    recommender, properties = Site(model), {"year": 2000.5, "released": "2021-02-03"}
    apply_changes(recommender, Change("nodes", "Film", {"id": ["war-1"], "properties": [properties]}))
    frame = build_user_lists(
        recommender,
        ListRequest(ListKind.ITEMS, ListOptions(candidates=["war-1"], fields=list(properties))),
        ["unknown"],
    )
    assert frame.select(list(properties)).rows() == [(2000.5, datetime(2021, 2, 3, tzinfo=UTC))]


@pytest.mark.parametrize("options", [{}, {"diversity": 0.5}, {"new_item_count": 2}, {"where": "year > 1992"}], ids=str)
@pytest.mark.parametrize("page_length", [7, 40])
def test_pages_are_disjoint_and_cover_list(model, options, page_length):
    pages = [
        model.recommend_items("u2", n=page_length, offset=start, **options) for start in range(0, 130, page_length)
    ]
    whole = model.recommend_items("u2", n=200, **options)
    assert_frame_equal(pl.concat(pages), whole)
    assert whole["item"].is_unique().all() and whole["rank"].to_list() == list(range(1, len(whole) + 1))


def test_diversity_adds_genres_and_changes_no_score(model):
    plain, diverse = (model.recommend_items("u4", n=200, diversity=diversity) for diversity in (0, 0.8))
    assert count_genres(plain.head(8)) == {"noir": 8} and count_genres(diverse.head(8))["noir"] <= 4
    assert diverse["item"][0] == plain["item"][0]
    assert_frame_equal(diverse.drop("rank"), plain.drop("rank"), check_row_order=False)


def test_new_item_gets_reserved_position_before_retraining(model):
    recommender = Site(model)
    links = {"source": ["sequel", "other sequel"], "target": ["comedy", "noir"]}
    apply_changes(recommender, Change("edges", "Film-[IN]->Genre", links))
    for user, expected in (("u0", "sequel"), ("u4", "other sequel")):
        options = ListOptions(n=5, new_item_count=1)
        assert expected in list_ids(recommender.recommend_items(user, options))
        pages = [recommender.recommend_items(user, options.model_copy(update={"offset": n})) for n in range(0, 130, 5)]
        assert set(Counter(id for page in pages for id in list_ids(page)).values()) == {1}
    similar = recommender.find_similar("Film", "sequel", ListOptions())
    assert similar["source"] == "personal" and all(id.startswith("comedy") for id in list_ids(similar))
    filtered = recommender.recommend_items("u0", ListOptions(new_item_count=2, not_linked=["Genre:comedy"]))
    assert "sequel" not in list_ids(filtered)


def test_audience_likes_items_genre_and_lacks_item(model, ratings):
    audience = model.find_audience("western-8")
    assert len(audience) == 10 and {GENRES[int(user[1:]) % 6] for user in audience["user"]} == {"western"}
    assert set(audience["user"]).isdisjoint(ratings.filter(film="western-8")["user"])
    own_scores = model.recommend_items(audience["user"], candidates="western-8")["score"]
    assert audience["score"].to_list() == pytest.approx(own_scores.to_list())


def test_complement_is_not_the_bestseller():
    random, rows = np.random.default_rng(0), []
    for order in range(400):
        items = ["bag"] * (random.random() < 0.9) + [f"other {index}" for index in random.choice(40, 2, replace=False)]
        items += ["teapot"] * (order % 10 == 0) + ["cup"] * (order % 20 in (0, 1))
        rows += [(order % 37, item, order, START_TIME + order * DAY) for item in items]
    frame = pl.DataFrame(rows, ["user", "item", "order_id", "time"], orient="row")
    complements = whyldr.train_model(whyldr.read_frame(frame)).find_complementary_items("teapot", reason=True)
    assert complements.row(0, named=True)["item"] == "cup" and "teapot" not in complements["item"]
    assert complements["reason"][0].endswith("with teapot")


def test_cart_gets_each_items_complement_before_a_variant():
    random, rows = np.random.default_rng(0), []
    kits = [["blue china teapot", "red china teapot", "cup"], ["grinder", "filter"]]
    for order in range(300):
        items = [f"other {index}" for index in random.choice(40, 2, replace=False)]
        items += kits[order % 10] if order % 10 < 2 else []
        rows += [(order % 37, item, item, order, START_TIME + order * DAY) for item in items]
    frame = pl.DataFrame(rows, ["user", "item", "title", "order_id", "time"], orient="row")
    model = whyldr.train_model(whyldr.read_frame(frame))
    cart = model.find_complementary_items(["blue china teapot", "grinder", "unknown"], n=3, reason=True)
    assert cart["item"][2] == "red china teapot" == model.find_similar_items("blue china teapot")["item"][0]
    cited = {item: reason.rpartition("with ")[2] for item, reason in cart.select("item", "reason").head(2).rows()}
    assert cited == {"cup": "blue china teapot", "filter": "grinder"}
    assert model.find_complementary_items(["unknown"]).is_empty()
    with pytest.raises(NotFoundError):
        model.find_complementary_items("unknown")


def test_source_is_personal_only_with_evidence(model):
    recommender, options = Site(model), ListOptions()
    apply_changes(recommender, Change("nodes", "User", {"id": ["unlinked"], "properties": [{}]}))
    personal = [
        recommender.recommend_items("u0", options),
        recommender.recommend_items(None, options, items=["war-1"]),
        recommender.find_similar("Film", "war-1", options),
    ]
    popular = [
        recommender.list_trending(options),
        *(recommender.recommend_items(user, options) for user in ("unknown", "unlinked")),
        recommender.recommend_items(None, options, items=["a-film-with-no-links"]),
        recommender.find_similar("Film", "a-film-with-no-links", options),
    ]
    assert [answer["source"] for answer in personal + popular] == ["personal"] * 3 + ["popular"] * 5
    assert all(list_ids(answer) == list_ids(popular[0]) for answer in popular)


@pytest.mark.parametrize("preset", ["auto", "h"])
def test_visitors_tag_gives_tagged_items_or_popular_source(preset):
    rows = [
        (user, f"{GENRES[user % 3]}-{(user + index) % 7}", GENRES[user % 3]) for user in range(60) for index in range(3)
    ]
    model = whyldr.train_model(
        whyldr.read_frame(pl.DataFrame(rows, ["user", "item", "tag"], orient="row")), preset=preset
    )
    answer = Site(model).recommend_items(None, ListOptions(n=3), tags=["horror"])
    assert all(item["score"] > 0 for item in answer["items"])
    assert answer["source"] == "popular" or all(id.startswith("horror") for id in list_ids(answer))


def test_unlinked_item_does_not_lead_short_historys_list(model):
    for frame in (model.recommend_items("newcomer"), model.recommend_items(items="noir-3")):
        assert "a-film-with-no-links" not in frame["item"] and count_genres(frame.head(3)) == {"noir": 3}
