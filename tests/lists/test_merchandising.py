"""Boosts, pins, caps, rotation and kept candidates, on a synthetic film site and with no server."""

import math
from collections import Counter

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.films import FILMS, GENRES, VISIBLE_FILMS
from support.lists import Site, apply_changes, check_answer, list_ids
from whyldr import InvalidError
from whyldr.graph.changes import Change
from whyldr.lists.options import ListOptions
from whyldr.lists.requests import ListKind, ListRequest

IDS = FILMS["id"].to_list()
STUDIOS = dict(FILMS.select("id", "studio").rows())
SUBJECTS = {
    "stored": {"kind": ListKind.ITEMS, "user": "u0"},
    "unknown": {"kind": ListKind.ITEMS, "user": "nobody"},
    "visitor": {"kind": ListKind.ITEMS, "items": ["war-2", "noir-1"]},
    "trending": {"kind": ListKind.TRENDING, "user": "u0"},
    "similar": {"kind": ListKind.SIMILAR, "user": "u0", "items": ["war-2"]},
    "path": {"kind": ListKind.SIMILAR, "user": "u0", "items": ["war-2"], "path": "RUR"},
    "cart": {"kind": ListKind.COMPLEMENTARY, "user": "u0", "items": ["war-2", "noir-1"]},
}
subjects, film_ids = st.sampled_from(list(SUBJECTS)), st.sampled_from(IDS)
LIST_RULES = {
    "boost": st.lists(st.sampled_from(["3:studio = Acme", "0.2:Genre:comedy", "50:Genre:western"]), max_size=2),
    "boost_by": st.just("year"),
    "pin": st.lists(film_ids, max_size=7),
    "diversity": st.just(0.5),
    "rotation": st.sampled_from([0.5, 1.0]),
    "hide": st.just(["sold_out"]),
    "where": st.just(["year > 1992"]),
    "not_linked": st.just(["Genre:horror"]),
    "exclude": st.lists(film_ids, max_size=5),
}
PAGE_RULES = {
    "max_per": st.lists(st.sampled_from(["2:Genre", "3:studio", "1:Genre"]), max_size=2),
    "new_item_count": st.integers(1, 2),
}
list_rules = st.fixed_dictionaries({}, optional=LIST_RULES)
all_rules = st.fixed_dictionaries({}, optional=LIST_RULES | PAGE_RULES)
EXPOSURES = {"comedy-1": 3, "war-3": 0.5, "deleted film": 2}


@pytest.fixture(scope="module")
def site(model):
    site = Site(model)
    links = {"source": ["comedy-sequel", "war-sequel"], "target": ["comedy", "war"]}
    codes = {"id": IDS, "properties": [{"code": id} for id in IDS]}
    apply_changes(site, Change("edges", "Film-[IN]->Genre", links), Change("nodes", "Film", codes))
    return site


def ask(site, subject, stored=None, exposures=EXPOSURES, **options):
    request = ListRequest(options=ListOptions.parse(**options), **SUBJECTS[subject])
    return site.answer(request, ListOptions.parse(**stored or {}), exposures)


def list_pages(site, subject, length, options):
    return [list_ids(ask(site, subject, n=length, offset=index * length, **options)) for index in range(4)]


def get_scores(answer):
    return {item["id"]: item["score"] for item in answer["items"]}


@given(subjects, all_rules)
@settings(max_examples=40)
def test_factor_of_one_changes_nothing(site, subject, options):
    neutral = options | {"boost": [*options.get("boost", []), "1:Genre:war", "1:year > 2000"]}
    assert ask(site, subject, **neutral) == ask(site, subject, **options)


@given(subjects, all_rules, film_ids)
@settings(max_examples=60)
def test_larger_factor_never_lowers_an_item(site, subject, options, id):
    positions = []
    for factor in (0.3, 1, 2.5, 1000):
        boosted = options | {"boost": [*options.get("boost", []), f"{factor}:code = {id}"]}
        pages = list_pages(site, subject, 12, boosted)
        positions.append(next(((index, page.index(id)) for index, page in enumerate(pages) if id in page), (9, 0)))
    assert positions == sorted(positions, reverse=True)


@given(subjects, all_rules, st.integers(1, 45), st.none() | st.lists(film_ids, max_size=30))
def test_pages_are_disjoint_and_obey_filters_and_caps(site, ratings, subject, options, length, candidates):
    options |= {"candidates": candidates, "keep_candidates": candidates is not None}
    pages = list_pages(site, subject, length, options)
    listed = [id for page in pages for id in page]
    assert len(listed) == len(set(listed))
    filters = {name: options.get(name) for name in ("hide", "where", "not_linked", "exclude", "candidates")}
    assert set(listed) <= set(list_ids(site.list_trending(ListOptions.parse(n=200, **filters))))
    if SUBJECTS[subject].get("user") == "u0":
        forbidden = ratings.filter(pl.col("rating") <= (1 if candidates is not None else 5), user="u0")["film"]
        assert set(listed).isdisjoint(forbidden)
    for count, name in (cap.split(":") for cap in options.get("max_per", [])):
        get_group = STUDIOS.get if name == "studio" else lambda id: id.split("-")[0]
        for page in pages:
            pinned = Counter(get_group(id) for id in page if id in options.get("pin", []))
            counts = Counter(filter(None, map(get_group, page)))
            assert all(size <= max(int(count), pinned[group]) for group, size in counts.items())


@given(subjects, list_rules)
def test_short_list_starts_the_long_one(site, subject, options):
    items = ask(site, subject, n=50, **options)["items"]
    assert ask(site, subject, n=5, **options)["items"] == items[:5]
    assert ask(site, subject, n=7, offset=4, **options)["items"] == items[4:11]


@given(st.sampled_from(["stored", "unknown", "visitor", "similar"]), all_rules)
@settings(max_examples=25)
def test_contributions_sum_to_the_adjusted_score(site, subject, options):
    for item in check_answer(ask(site, subject, n=6, explain=True, reason=True, **options))["items"]:
        assert sum(entry["contribution"] for entry in item["why"]) == pytest.approx(item["score"], rel=1e-4, abs=1e-4)


@pytest.mark.parametrize("subject", SUBJECTS)
def test_boost_scales_the_likelihood_of_any_item(site, subject):
    plain = get_scores(ask(site, subject, n=200))
    task = {"stored": "items", "visitor": ask(site, "visitor", explain=True)["task"]}.get(subject)
    expected = {
        id: score + math.log(factor) / site.model.get_logit_scale(task) if task else score * factor
        for id, score in plain.items()
        for factor in [900 if STUDIOS.get(id) == "Acme" else 1]
    }
    boosted = get_scores(ask(site, subject, n=30, boost="900:studio = Acme"))
    assert boosted == pytest.approx({id: expected[id] for id in boosted}, rel=1e-5, abs=1e-5)
    assert list(boosted.values()) == pytest.approx(sorted(expected.values(), reverse=True)[:30], rel=1e-5, abs=1e-5)


def test_boost_by_gives_the_median_to_an_item_without_a_value(site):
    plain, weighted = (get_scores(ask(site, "trending", n=200, boost_by=name)) for name in (None, "year"))
    years = dict(FILMS.select("id", pl.col("year").fill_null(pl.median("year")) / pl.median("year")).rows())
    assert weighted == pytest.approx({id: score * years.get(id, 1) for id, score in plain.items()})


@pytest.mark.parametrize("subject", SUBJECTS)
def test_pins_lead_in_their_order_if_they_pass_the_filters(site, subject):
    pins = ["western-2", "western-0", "no such film", "western-19", "western-1", "western-2"]
    items = ask(site, subject, pin=pins, hide="sold_out")["items"]
    assert [(item["id"], item["placement"]) for item in items[:2]] == [("western-2", "pinned"), ("western-1", "pinned")]
    others = list_ids(ask(site, subject, n=8, hide="sold_out", exclude=pins))
    assert [(item["id"], item.get("placement")) for item in items[2:]] == [(id, None) for id in others]


def test_cap_takes_the_best_of_each_group_and_defers_the_rest(site):
    ranked = list_ids(ask(site, "stored", n=200, not_linked=[], exclude="a-film-with-no-links"))
    by_genre = [[id for id in ranked if id.startswith(genre)] for genre in GENRES]
    for index, page in enumerate(list_pages(site, "stored", 8, {"max_per": "1:Genre", "exclude": IDS[-1]})):
        assert page == sorted((ids[index] for ids in by_genre), key=ranked.index)


def test_reserved_position_is_marked(site):
    items = ask(site, "stored", n=4, new_item_count=1)["items"]
    assert [item["id"] for item in items if item.get("placement") == "new"] == ["comedy-sequel"]


@pytest.mark.parametrize("subject", ["stored", "trending", "similar"])
def test_ignored_item_leaves_the_top_and_returns(site, subject):
    best = list_ids(ask(site, subject))[0]
    for exposure, is_listed in ((3, False), (0.1, True)):
        assert (best in list_ids(ask(site, subject, n=5, rotation=0.5, exposures={best: exposure}))) == is_listed


@pytest.mark.parametrize("subject", ["stored", "trending", "similar", "cart"])
def test_kept_candidates_end_with_the_seen_and_the_unknown(site, ratings, subject):
    liked, disliked = (ratings.filter(user="u0", rating=rating)["film"][0] for rating in (5, 1))
    others = VISIBLE_FILMS.filter(genre="western")["id"].to_list()
    options = {"candidates": ["gone", liked, disliked, "western-19", *others], "keep_candidates": True}
    ids = list_ids(ask(site, subject, **options))
    assert set(ids[:-2]) == set(others) and ids[-2:] == [liked, "gone"]
    assert [id for page in list_pages(site, subject, 6, options) for id in page] == ids
    assert "gone" not in list_ids(ask(site, subject, where="year > 0", **options))


def test_similar_list_ends_with_its_evidence(site):
    items = site.find_similar("Film", "war-sequel", ListOptions(n=200))["items"]
    assert 0 < len(items) < 30 and all(item["score"] > 0 for item in items)


def test_request_adds_filters_to_its_scenario_and_replaces_other_options(site):
    stored = {"n": 3, "hide": "sold_out", "linked_any": ["Genre:war", "Genre:noir"], "fields": "sold_out"}
    assert len(ask(site, "stored", stored)["items"]) == 3
    items = ask(site, "stored", stored, n=200, hide=[], linked_any=["Genre:war", "Genre:western"])["items"]
    assert len(items) > 3 and all("war" in item["id"] and not item["properties"]["sold_out"] for item in items)


@pytest.mark.parametrize(
    ("stored", "is_empty"),
    [
        *(({name: "Genre:opera"}, True) for name in ("linked", "linked_any")),
        ({"where": "budget > 1"}, True),
        *(({name: "budget"}, False) for name in ("hide", "boost_by", "pin")),
        ({"not_linked": "Genre:opera"}, False),
        ({"boost": "2:Genre:opera"}, False),
        ({"max_per": "1:Director"}, False),
    ],
    ids=str,
)
def test_what_a_scenario_names_and_the_graph_lacks_matches_nothing(site, stored, is_empty):
    assert ask(site, "stored", stored)["items"] == ([] if is_empty else ask(site, "stored")["items"])
    ((name, value),) = stored.items()
    (problem,) = site.list_problems(ListOptions.parse(**stored))
    assert problem.startswith(f"{name}={value}: ")


@pytest.mark.parametrize(
    ("name", "value"),
    [
        *(("boost", text) for text in ("2", "x:year > 1", "0:year > 1", "-1:Genre:war", "5000:Genre:war", "2:year")),
        *(("boost", text) for text in ("nan:year > 1", "2:yaer > 1", "2:Genre:opera", "2:Gnre:war")),
        *(("boost_by", text) for text in ("studio", "prise")),
        *(("max_per", text) for text in ("Genre", "0:Genre", "1.5:Genre", "2:", "2:Brand")),
        *(("rotation", number) for number in (0.5, 1.5)),
    ],
)
def test_bad_option_is_refused_with_its_name_and_value(model, name, value):
    with pytest.raises(InvalidError) as error:
        model.recommend_items("u0", **{name: value})
    assert str(error.value).startswith(name) and str(value) in str(error.value)


def test_rules_apply_to_every_users_list_in_python(model):
    options = {"boost": "4:Genre:noir", "pin": "war-5", "max_per": "2:Genre", "n": 5}
    everyone = model.recommend_items(**options)
    assert everyone.filter(user="u0").equals(model.recommend_items("u0", **options))
    assert everyone.filter(user="u0", rank=1).select("item", "placement").row(0) == ("war-5", "pinned")
    with pytest.raises(InvalidError, match="applies to items"):
        model.find_audience("war-5", pin="u1")
