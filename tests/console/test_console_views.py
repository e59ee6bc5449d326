"""The console on synthetic movie ratings: search, history, the playground, and states that could mislead."""

import os
import re
import subprocess
import sys
from unittest.mock import patch
from urllib.parse import parse_qs, urlsplit

import pytest
from playwright.sync_api import expect
from support.console import (
    JOB_TIMEOUT_MS,
    get_button,
    get_item_names,
    get_region,
    get_tab,
    open_checked_page,
    open_view,
    parse_item_names,
    search_and_select,
    sign_in,
)
from support.processes import API_KEY, wait_until
from support.synthetic_movies import (
    DAY,
    RATINGS_PER_USER,
    SHELL_STUDIO,
    START_TIME,
    TITLES,
    USER_COUNT,
    create_movie_store,
)
from whyldr.errors import ConflictError, InvalidError
from whyldr.service.inspection.metapath_preview import check_methods, get_current_graph
from whyldr.service.jobs import trainer
from whyldr.service.versions import registry
from whyldr.settings import Settings
from whyldr.store.records import jobs

PHONE_VIEWPORT = {"width": 360, "height": 740}


@pytest.fixture(scope="module")
def sample(database, tmp_path_factory):
    return create_movie_store(tmp_path_factory.mktemp("home"), database)


@pytest.fixture(scope="module")
def served(sample):
    with sample.serve(WHYLDR_RETRAIN_AFTER="0", WHYLDR_KEEP_VERSIONS="50") as client:
        yield client


@pytest.fixture
def page(chromium, served):
    with open_checked_page(chromium, served) as checked_page:
        expect(get_item_names(sign_in(checked_page))).to_have_count(10)
        yield checked_page


@pytest.fixture
def trained_version(sample, served):
    """The active version, which is activated again after the test."""
    version = registry.require_active(sample.database)
    yield version
    served.admin.post(f"/admin/models/{version.version}/activate").raise_for_status()


def get_weights(served, **params):
    return served.admin.get("/admin/weights", params=params).json()["weights"]


@pytest.mark.parametrize(
    ("text", "index"), [("bjork", 0), ("BJÖRK", 0), ("the matrix", 1), ("star wars empire", 2), ("smorrebrod", 7)]
)
def test_search_ignores_accents_and_word_order(page, text, index):
    search_and_select(page, text)
    expect(get_region(page, "Profile").get_by_role("heading", level=2)).to_have_text(TITLES[index])


def test_search_finds_renamed_node_and_needs_every_word(served):
    def search_ids(text):
        return [
            node["id"]
            for node in served.admin.get("/admin/search", params={"label": "Movie", "q": text}).json()["nodes"]
        ]

    served.put("/nodes/Movie/m39", json={"name": "Fabuleux Destin d'Amélie, Le"}).raise_for_status()
    assert search_ids("le fabuleux amelie") == ["m39"]
    assert search_ids("matrix empire") == search_ids("?!") == []


def test_search_results_are_distinguishable(page):
    page.goto("/#/visitor")
    page.get_by_placeholder("Add by").fill("lord of the rings")
    expect(page.get_by_role("option")).to_have_text([re.compile("Lord")] * 2)
    assert page.locator(".options .name").evaluate_all(
        "all => all.every(element => element.scrollWidth <= element.clientWidth)"
    )
    page.get_by_placeholder("Add by").fill("emma")
    expect(page.get_by_role("option")).to_have_text([re.compile("Emma")] * 2)
    assert len(set(page.get_by_role("option").all_text_contents())) == 2


def test_history_shows_every_event_newest_first(page):
    page.goto("/#/explore?id=u0")
    rows = page.get_by_role("group", name="History").get_by_role("listitem")
    expect(rows.get_by_role("link")).to_have_text([*reversed(TITLES[:RATINGS_PER_USER]), TITLES[1]])
    expect(rows.first).to_contain_text("Rated ★ 5 · Jan 12, 2024")
    expect(rows.nth(-2)).to_contain_text("Rated ★ 1 · dislike · Jan 1, 2024")
    expect(rows.last).to_contain_text("Tagged")


def test_long_history_is_paged(page, served):
    edges = [{"relation": "RATED", "from": "fan", "to": f"extra{n}", "weight": 4, "time": n + 1} for n in range(1003)]
    served.post("/edges", json=edges).raise_for_status()
    page.goto("/#/explore?id=fan")
    rows = page.get_by_role("group", name="History").locator("li")
    expect(rows).to_have_count(1000)
    served.post("/edges", json=[{"relation": "RATED", "from": "fan", "to": "m1", "weight": 4}]).raise_for_status()
    get_button(page, "Show older events").click()
    expect(rows).to_have_count(1003)
    expect(rows.last).to_contain_text("extra0")
    served.delete("/nodes/User/fan").raise_for_status()


def test_history_cursor_gives_each_event_once_while_the_user_acts(served):
    def rate_movie(index, time):
        edge = {"relation": "RATED", "from": "pager", "to": f"m{index}", "weight": 4, "time": time}
        served.post("/edges", json=[edge]).raise_for_status()

    for index in range(7):
        rate_movie(index, START_TIME + index // 3)
    expected = served.admin.get("/admin/history/pager").json()["events"]
    events, params = [], {"n": 2}
    while params.get("cursor", True):
        response = served.admin.get("/admin/history/pager", params=params).json()
        events += response["events"]
        params["cursor"] = response["next"]
        rate_movie(10 + len(events), START_TIME + DAY)
    served.delete("/nodes/User/pager").raise_for_status()
    assert events == expected
    refusal = served.admin.get("/admin/history/u0", params={"cursor": "nonsense"})
    assert (refusal.status_code, refusal.json()["detail"][:7]) == (422, "cursor:")


def test_history_needs_admin_key_and_known_ids(served):
    assert [client.get("/admin/history/u0").status_code for client in (served.anonymous, served.site)] == [401, 403]
    assert served.admin.get("/admin/history/nobody").status_code == 404
    assert served.admin.get("/admin/history/u0", params={"item": "m30"}).json() == {
        "count": 0,
        "events": [],
        "next": None,
    }


def test_timeline_counts_events_in_calendar_buckets(served):
    assert served.admin.get("/admin/timeline").json() == {
        "unit": "hour",
        "starts": list(range(START_TIME, START_TIME + (RATINGS_PER_USER - 1) * DAY + 1, 3600)),
        "relations": [
            {
                "type": "RATED",
                "source": "User",
                "target": "Movie",
                "counts": ([USER_COUNT] + [0] * 23) * 11 + [USER_COUNT],
                "earlier_count": 0,
                "later_count": 0,
            }
        ],
    }


def test_misdated_event_is_counted_beside_the_chart(page, served):
    expected = served.admin.get("/admin/timeline").json()
    edge = {"relation": "RATED", "from": "misdated", "to": "m1", "weight": 4, "time": 1}
    served.post("/edges", json=[edge]).raise_for_status()
    open_view(page, "Data")
    expect(page.locator(".histogram")).to_contain_text("Not drawn: 1 much earlier event.")
    timeline = served.admin.get("/admin/timeline").json()
    served.delete("/nodes/User/misdated").raise_for_status()
    assert timeline == expected | {"relations": [expected["relations"][0] | {"earlier_count": 1}]}


def test_reason_is_shown_with_the_cited_event(page, served):
    items = served.get("/recommend/u0", params={"reason": True}).json()["items"]
    item = next(item for item in items if item["reason"]["kind"] == "item")
    page.goto(f"/#/explore?id=u0&why={item['id']}")
    expect(page.locator(".ranking .reason")).to_have_text([other["reason"]["text"] for other in items])
    expect(page.locator(".customer-reason strong")).to_have_text(item["reason"]["text"])
    expect(page.locator(".customer-reason")).to_contain_text(f"{item['reason']['nodes'][0]['name']}: Rated ★ 5")
    expect(page.locator(".browser-link")).to_contain_text("whyldr db credentials")


@pytest.mark.parametrize(
    ("address", "title", "path"),
    [
        ("id=u0", "Trending", "/trending"),
        ("label=Movie&id=m1", "Complementary", "/complementary/Movie/m1"),
        ("label=Movie&id=m1&list=trending", "Similar", "/similar/Movie/m1"),
    ],
)
def test_tab_shows_its_routes_list(page, served, address, title, path):
    page.goto(f"/#/explore?{address}")
    expect(get_region(page, "Profile")).to_contain_text(re.search(r"id=(\w+)", address)[1])
    get_tab(page, title).click()
    expect(get_region(page, title).locator(".ranking .name")).to_have_text(parse_item_names(served.get(path)))


def test_fallback_list_is_labelled(page, served):
    served.put("/nodes/Movie/unlinked", json={}).raise_for_status()
    source = served.get("/similar/Movie/unlinked").json()["source"].capitalize()
    assert source in ("Popular", "Trending")
    page.goto("/#/explore?label=Movie&id=unlinked")
    expect(get_region(page, source)).to_contain_text("nothing links this one")
    page.goto("/#/weights?user=nobody")
    expect(get_region(page, "Preview")).to_contain_text("Trending items, as user nobody is unknown")


def test_playground_options_change_the_list_and_the_copied_request(page, served):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto("/#/playground?id=u0")
    conditions = ["year >= 1995", f"studio = {SHELL_STUDIO}"]
    for condition in conditions:
        page.get_by_label("Condition").fill(condition)
        get_button(page, "Add").click()
        expect(page.get_by_label("Condition")).to_have_value("")
    page.get_by_label("Link filter").select_option("not_linked")
    page.get_by_placeholder("Add by").fill("comedy")
    page.get_by_role("option", name="Comedy").click()
    expect(get_button(page, "Remove Comedy")).to_be_visible()
    page.get_by_label("Diversity").fill("0.5")
    page.get_by_label("New items").fill("2")
    options = {"where": conditions, "not_linked": "Genre:Comedy", "diversity": 0.5, "new_item_count": 2}
    expected = parse_item_names(served.get("/recommend/u0", params=options))
    assert expected and expected != parse_item_names(served.get("/recommend/u0"))
    expect(get_item_names(page)).to_have_text(expected)

    for language, program in {"curl": "sh", "Python": sys.executable}.items():
        page.get_by_label("Language").select_option(language)
        get_button(page, "Copy").click()
        expect(page.get_by_text("Copied.")).to_be_visible()
        code = page.evaluate("navigator.clipboard.readText()")
        assert "diversity" in code and "new_item_count" in code
        env = os.environ | {"WHYLDR_API_KEY": API_KEY, "no_proxy": "127.0.0.1"}
        output = subprocess.run([program, "-c", code], env=env, capture_output=True, text=True, check=True).stdout
        assert (re.findall(r'"name":"([^"]*)","score"', output) or output.splitlines()) == expected


def test_playground_error_clears_with_its_condition(page):
    page.expected_statuses = ["422"]
    page.goto("/#/playground?id=u0&where=yaer+>+3")
    expect(page.get_by_role("alert")).to_contain_text("Did you mean 'year'?")
    get_button(page, "Remove yaer > 3").click()
    expect(get_item_names(page)).to_have_count(10)
    expect(page.get_by_role("alert")).to_have_count(0)


def test_playground_refuses_a_bad_condition_and_keeps_its_list(page):
    page.expected_statuses = ["422"]
    page.goto("/#/playground?id=u0")
    page.get_by_label("Condition").fill("yaer > 3")
    get_button(page, "Add").click()
    expect(get_region(page, "Options").get_by_role("alert")).to_contain_text("Did you mean 'year'?")
    expect(page.get_by_label("Condition")).to_have_value("yaer > 3")
    expect(get_item_names(page)).to_have_count(10)
    assert "where" not in page.url


def test_playground_disables_the_controls_that_a_list_ignores(page):
    page.goto("/#/playground?id=u0&exclude_seen=false")
    expect(page.get_by_label("Items that the user has")).to_be_enabled()
    expect(page.locator(".snippet")).to_contain_text("exclude_seen")
    get_tab(page, "Trending").click()
    expect(page.get_by_label("Items that the user has")).to_be_disabled()
    expect(page.locator(".snippet")).not_to_contain_text("exclude_seen")


def test_navigation_keeps_the_open_user(page):
    search_and_select(page, "u17")
    expect(get_region(page, "Profile")).to_contain_text("u17")
    open_view(page, "Playground")
    expect(page.locator(".subject")).to_contain_text("User u17")
    open_view(page, "Weights")
    expect(get_region(page, "Preview")).to_contain_text("The list for user u17")


def test_item_page_shows_properties_and_colors_its_components(page):
    page.goto("/#/explore?label=Movie&id=m2")
    expect(page.locator(".properties")).to_have_text(re.compile("year1982.*studioAcme|studioAcme.*year1982"))
    expect(get_region(page, "Similar").locator(".legend .swatch:not(.colour-0)").first).to_be_visible()


def test_trending_item_does_not_blame_the_history(page):
    page.goto("/#/explore?id=u0&list=trending")
    expect(page.locator(".why")).to_contain_text("This list ranks by what everyone takes")


def test_repeat_list_is_empty_where_nothing_repeats(page):
    page.goto("/#/explore?id=u0&list=repeat")
    expect(get_region(page, "Repeat")).to_contain_text("not likely to take any item again")


def test_chosen_items_panel_is_in_viewport_on_a_tablet(page):
    page.set_viewport_size({"width": 900, "height": 700})
    name = get_item_names(page).last.inner_text()
    get_item_names(page).last.click()
    expect(page.get_by_role("heading", name=f"Why {name}?")).to_be_in_viewport()


@pytest.mark.parametrize(("path", "cause"), [("UTR@30day", "@30days"), ("knn:UTR", "The method 'knn' cannot score")])
def test_metapath_that_cannot_be_added_shows_the_cause(page, path, cause):
    page.goto(f"/#/metapaths?path={path}")
    expect(get_region(page, "Preview").locator(".notice")).to_contain_text(cause)


def test_derived_step_is_dashed_and_its_link_reaches_the_item(page, sample, served, trained_version):
    served.wait_for_job(
        served.admin.post("/admin/metapaths", json={"path": "User-Movie-[NEAR]-Movie", "method": "walk"})
    )
    weights = {name: float(name.startswith("walk:") and name.endswith("[NEAR]-Movie")) for name in get_weights(served)}
    served.admin.put("/admin/weights", json={"weights": weights}).raise_for_status()
    item = served.admin.get("/recommend/u0", params={"explain": True}).json()["items"][0]
    page.goto("/#/explore?id=u0")
    expect(page.locator(".edge.computed").first).to_have_text("near")
    expect(page.locator(".edge:not(.computed)").first).to_have_text("rated")
    walks = [row["walk"] for row in sample.database.query(parse_qs(urlsplit(item["browser"]).query)["arg"][0])]
    witness_walks = [walk for walk in walks if walk.end_node["id"] == item["id"] and len(walk.relationships) == 2]
    assert witness_walks and all(walk.nodes[1]["id"][0] == "u" for walk in witness_walks)
    assert {edge.type for walk in witness_walks for edge in walk.relationships} == {"RATED"}


def test_all_zero_weights_cannot_be_saved(page):
    page.goto("/#/weights")
    expect(get_item_names(page)).to_have_count(10)
    for weight_input in page.get_by_label("Exact α of").all():
        weight_input.fill("0")
    expect(get_region(page, "Preview")).to_contain_text("Every α is 0")
    expect(get_button(page, "Save as a new version")).to_be_disabled()


def test_visit_blend_is_previewed_and_saved(page, served, trained_version):
    stored = get_weights(served, task="visit")
    changes = {max(stored, key=stored.get): -2.0}
    page.goto("/#/weights?item=m3")
    page.get_by_role("group", name="Blends").get_by_role("link", name="Visits").click()
    expect(get_item_names(page)).to_have_text(
        before := parse_item_names(served.post("/recommend", json={"items": ["m3"]}))
    )
    page.get_by_label(f"Exact α of {next(iter(changes))}", exact=True).fill("-2")
    body = {"items": ["m3"], "task": "visit", "weights": changes}
    expect(get_item_names(page)).to_have_text(
        after := parse_item_names(served.admin.post("/admin/preview/weights", json=body))
    )
    get_button(page, "Save as a new version").click()
    expect(page.get_by_text("Saved as version")).to_be_visible()
    assert parse_item_names(served.post("/recommend", json={"items": ["m3"]})) == after != before
    assert get_weights(served, task="visit") == stored | changes
    assert get_weights(served) == trained_version.get_weights()


def test_manual_weights_show_no_preset_and_promise_no_learning(page, sample, served, trained_version):
    kept_name, removed_name, *_ = trained_version.get_weights()
    version = registry.save_weights(sample.database, {kept_name: 1})
    page.goto("/#/metapaths")
    expect(page.locator(".top .badge")).to_have_text(f"Version {version.version}")
    get_button(page, f"Remove {removed_name}").click()
    expect(page.locator(".job")).to_contain_text("Made version", timeout=JOB_TIMEOUT_MS)
    assert "keep their manual α" in page.questions[0]
    open_view(page, "Models")
    expect(page.get_by_label("Components to train")).to_be_disabled()
    expect(page.locator("tr.chosen")).to_contain_text("Manual α")
    expect(page.locator("tr.chosen")).not_to_contain_text(re.compile("Preset|Discovered|prune"))
    components = page.locator(".version-components")
    expect(components).to_contain_text(f"Removed by an admin: {removed_name}")
    assert set(components.get_by_role("table", name="Known users").get_by_role("rowheader").all_inner_texts()) == set(
        get_weights(served)
    )
    expect(page.locator(".pruning").first).to_contain_text("It will be pruned by")


def test_open_page_follows_a_job_from_elsewhere(page, sample):
    job_id = jobs.create_job(sample.database, "train")
    expect(page.locator(".job")).to_contain_text("Waiting for its turn")
    jobs.cancel_job(sample.database, job_id)
    expect(page.locator(".job")).to_contain_text("Cancelled")


def test_version_from_another_process_updates_badge_and_legend(page, sample, trained_version):
    name = max(trained_version.get_weights(), key=trained_version.get_weights().get)
    weights = dict.fromkeys(trained_version.get_weights(), 0) | {name: 1}
    version = registry.save_weights(sample.database, weights)
    expect(page.locator(".top .badge")).to_have_text(f"Version {version.version}")
    expect(page.locator(".list .legend li")).to_have_text([name])


def test_slow_reload_is_not_restarted_by_polling(page, sample, trained_version):
    pending_routes = []
    page.route("**/admin/schema", lambda route: pending_routes.append(route))
    version = registry.save_weights(sample.database, {next(iter(trained_version.get_weights())): 2})
    wait_until(lambda: page.evaluate("true") and pending_routes)
    page.wait_for_timeout(4_000)  # more than the interval between two polls
    (route,) = pending_routes
    route.continue_()
    expect(page.locator(".top .badge")).to_have_text(f"Version {version.version}")


def test_weight_edit_survives_navigation_and_another_version(page, sample, trained_version):
    page.goto("/#/weights")
    name = next(iter(trained_version.get_weights()))
    weight_input = page.get_by_label(f"Exact α of {name}", exact=True)
    weight_input.fill("2")
    get_item_names(page).first.click()
    expect(get_region(page, "Profile")).to_be_visible()
    page.go_back()
    expect(weight_input).to_have_value("2.000")
    version = registry.save_weights(sample.database, {name: -0.0001})
    expect(weight_input).to_have_value("0.000")
    get_button(page, f"Apply to version {version.version}").click()
    expect(weight_input).to_have_value("2.000")


def test_save_error_clears_on_reset(page):
    page.expected_statuses = ["422"]
    page.goto("/#/weights")
    page.get_by_label("Exact α of").first.fill("1e9")
    get_button(page, "Save as a new version").click()
    expect(page.get_by_role("alert")).to_contain_text(["must be between"] * 2)  # the save and the preview
    get_button(page, "Reset").click()
    expect(page.get_by_role("alert")).to_have_count(0)


def test_outage_error_clears_without_a_click(page):
    page.expected_statuses = ["503"]
    page.route("**/trending?*", lambda route: route.fulfill(status=503, json={"detail": "Neo4j is down."}))
    get_tab(page, "Trending").click()
    expect(page.get_by_role("alert")).to_contain_text("Neo4j is down.")
    page.unroute("**/trending?*")
    expect(get_region(page, "Trending")).to_be_visible()


def test_component_link_previews_that_component(page, served, trained_version):
    served.wait_for_job(served.admin.post("/admin/metapaths", json={"path": "UT@2visits", "method": "peers"}))
    page.goto("/#/metapaths")
    get_region(page, "In the model").get_by_role("link", name="peers:UT@2visits", exact=True).click()
    expect(page.get_by_label("Method")).to_have_value("peers")
    expect(get_button(page, "In the model")).to_be_disabled()


def test_costly_method_gets_advice_before_add(page, sample, served):
    graph = get_current_graph(sample.database, None)
    with patch("whyldr.limits.PROJECTION_ENTRIES", 10):
        errors = check_methods(graph, "URGR")
    costly_methods = [method for method, error in errors.items() if "entries" in error.details]
    assert "user-knn" in costly_methods and "walk" not in costly_methods
    preview = served.admin.post("/admin/preview/metapath", json={"path": "URGR"}).json()
    assert preview["costly_methods"] == []
    page.route("**/preview/metapath", lambda route: route.fulfill(json=preview | {"costly_methods": costly_methods}))
    page.goto("/#/metapaths?path=URGR")
    page.get_by_label("Method").select_option("user-knn")
    expect(page.locator(".notice")).to_contain_text("too costly for Correlated users. Choose Random walk")
    expect(get_button(page, "Add to the model")).to_be_disabled()
    page.get_by_label("Method").select_option("walk")
    expect(page.locator(".notice")).to_have_count(0)


def test_rollback_restores_the_preset(page, trained_version):
    page.goto("/#/models")
    page.get_by_label("Components to train").select_option("h")
    get_button(page, "Retrain").click()
    expect(page.locator(".job")).to_contain_text("Made version", timeout=JOB_TIMEOUT_MS)
    row = page.get_by_role("row", name=re.compile(f"^Version {trained_version.version} "))
    row.get_by_role("button", name="Roll back").click()
    expect(page.get_by_label("Components to train")).to_have_value("auto")


def test_comparison_survives_reload(page, sample, served, trained_version):
    version = registry.save_weights(sample.database, {next(iter(trained_version.get_weights())): -5}).version
    page.goto("/#/models")
    expect(page.get_by_role("row", name=re.compile(f"^Version {version} "))).to_contain_text(
        re.compile(f"Weights edited, from version {trained_version.version}.*Manual α")
    )
    page.get_by_label("Baseline").select_option(str(trained_version.version))
    get_button(page, "Compare").click()
    ndcg_cells = get_region(page, "Compare").get_by_role("row", name="NDCG@10").get_by_role("cell")
    expect(ndcg_cells).to_have_count(2, timeout=JOB_TIMEOUT_MS)
    comparison = served.admin.get("/admin/jobs").json()[0]["comparison"]
    assert [model["version"] for model in comparison["models"]] == [trained_version.version, version]
    page.reload()
    page.get_by_label("Baseline").select_option(str(trained_version.version))
    expect(ndcg_cells).to_have_text([f"{model['ndcg']:.4f}" for model in comparison["models"]])


def test_models_shows_rejected_retraining_and_failed_job(page, sample, trained_version):
    request = trainer.TrainingRequest(cause="retrain", is_automatic=True, recipe={"preset": "h"})
    job_id = trainer.enqueue_job(sample.database, request)
    rejected = trainer.run_job(sample.database, Settings(home=sample.home), job_id, request, lambda _: None)
    with (
        patch.object(trainer.reads, "read_graph", side_effect=ConflictError("No graph.")),
        pytest.raises(ConflictError),
    ):
        sample.run("train")
    page.goto("/#/models")
    page.reload()
    expect(page.locator(".notice")).to_contain_text(
        f"Version {rejected.version}, an automatic retraining, was held back. {rejected.rejection}"
    )
    expect(page.locator(".notice")).to_contain_text("it becomes active on")
    expect(page.get_by_role("row", name=re.compile(f"^Version {rejected.version} "))).to_contain_text("Preset H")
    expect(get_region(page, "Failed jobs")).to_contain_text("No graph.")


def test_data_page_shows_events_counts_and_last_load(page, sample):
    page.get_by_role("link", name="Data", exact=True).click()
    rating_count = USER_COUNT * RATINGS_PER_USER
    expect(page.locator(".histogram")).to_contain_text(f"User rated Movie {rating_count} with a time")
    expect(get_region(page, "Nodes").get_by_role("row", name="Genre").get_by_role("cell")).to_have_text("2")
    expect(get_region(page, "Edges").get_by_role("row", name="rated")).to_contain_text(str(rating_count))
    expect(get_region(page, "Last load")).to_contain_text(re.compile("dataset.toml.*ratings.csv: skipped"))
    expect(get_region(page, "Last sync")).to_contain_text("None is recorded")

    with pytest.raises(InvalidError) as refusal:
        sample.load("no usable column\n1\n")
    expect(page.get_by_role("alert")).to_contain_text(str(refusal.value).replace("`", ""))

    tags_path = sample.home / "tags.csv"
    tags_path.write_text("\n".join(tags_path.read_text().splitlines()[:-2]))
    sample.run("load", sample.home / "dataset.toml", "--sync")
    expect(get_region(page, "Last sync")).to_contain_text(re.compile("dataset.toml.*ratings.csv: skipped"))
    deleted_cell = get_region(page, "Last sync").get_by_role("row", name="Annotation").first.get_by_role("cell").nth(2)
    expect(deleted_cell).to_have_text("2")
    expect(page.get_by_role("alert")).to_have_count(0)


@pytest.mark.parametrize("key", ["ключ", "“key”"])
def test_non_latin_key_is_reported_as_wrong(page, key):
    page.expected_statuses = ["401"]
    get_button(page, "Sign out").click()
    page.get_by_label("Admin key").fill(key)
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("That is not the admin key")
    page.get_by_label("Admin key").fill("")
    expect(page.get_by_role("alert")).to_have_count(0)


def test_quick_picks_during_slow_search_are_kept_in_order(page):
    page.goto("/#/visitor")
    expect(page.get_by_placeholder("Add by")).to_be_visible()
    pending_routes = []
    page.route("**/admin/search?*", lambda route: pending_routes.append(route))
    for text in ("matrix", "bjork"):
        page.get_by_placeholder("Add by").press_sequentially(text)
        page.keyboard.press("Enter")
    wait_until(lambda: page.evaluate("true") and sum("q=bjork" in route.request.url for route in pending_routes) >= 2)
    for route in reversed(pending_routes):
        route.continue_()
    expect(page.locator(".picks .name")).to_have_text([TITLES[1], TITLES[0]])

    get_button(page, f"Remove {TITLES[1]}").click()
    expect(get_button(page, f"Remove {TITLES[0]}")).to_be_focused()
    page.keyboard.press("Enter")
    expect(page.get_by_placeholder("Add by")).to_be_focused()


@pytest.mark.parametrize(
    ("address", "message", "statuses"),
    [
        ("models?version=999", "There is no version 999", []),
        ("explore?id=u0&why=gone", "Movie “gone”, which is not in this list", []),
        ("visitor?item=gone", "There is no such Movie", ["404"]),
    ],
)
def test_stale_link_shows_notice(page, address, message, statuses):
    page.expected_statuses = statuses
    page.goto(f"/#/{address}")
    expect(page.get_by_text(message)).to_be_visible()


def test_tapped_graph_node_opens_in_viewport(page):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.locator(".why .node.chosen").click()
    expect(get_region(page, "Similar")).to_be_visible()
    expect(get_region(page, "Profile").get_by_role("heading", level=2)).to_be_in_viewport()


@pytest.mark.parametrize(
    ("address", "selector"), [("playground?where=year>1990", ".playground .ranking"), ("data", ".histogram")]
)
def test_view_fits_phone(page, address, selector):
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto(f"/#/{address}")
    expect(page.locator(selector)).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == PHONE_VIEWPORT["width"]


def test_job_banner_leaves_last_weight_uncovered(page, sample):
    job_id = jobs.create_job(sample.database, "train")
    page.set_viewport_size(PHONE_VIEWPORT)
    page.goto("/#/weights")
    page.reload()
    expect(page.locator(".job")).to_be_visible()
    expect(get_item_names(page)).to_have_count(10)
    page.evaluate("scrollTo(0, document.body.scrollHeight)")
    last_weight, banner = page.locator(".weight").last.bounding_box(), page.locator(".job").bounding_box()
    jobs.cancel_job(sample.database, job_id)
    assert last_weight["y"] + last_weight["height"] <= banner["y"]


def test_numbers_have_no_negative_zero_or_long_suffix(page):
    texts = page.evaluate("""async () => {
        const { compact, fixed, signed } = await import("./console/format.js");
        return [fixed(-1e-5), signed(-1e-5), signed(0.5), signed(-0.5), compact(1.05e21), compact(1200)];
    }""")
    assert texts == ["0.000", "0.000", "+0.500", "\N{MINUS SIGN}0.500", "1.05E21", "1.2K"]


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_chips_meet_wcag_contrast(page, scheme):
    def compute_luminance(channels):
        linear = [value / 12.92 if value <= 0.04045 else ((value + 0.055) / 1.055) ** 2.4 for value in channels]
        return 0.2126 * linear[0] + 0.7152 * linear[1] + 0.0722 * linear[2]

    page.emulate_media(color_scheme=scheme)
    page.goto("/#/metapaths?path=UTRGR")
    expect(page.locator(".chip.type-tag").first).to_be_visible()
    styles = "all => all.map(element => getComputedStyle(element)).map(style => [style.color, style.backgroundColor])"
    for colors in page.locator(".chip").evaluate_all(styles):
        # A mixed color is given as color(srgb 0..1), and a plain one as rgb(0..255).
        channels = [
            [float(n) / (1 if "srgb" in color else 255) for n in re.findall(r"[\d.]+", color)] for color in colors
        ]
        darker, lighter = sorted(map(compute_luminance, channels))
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5, colors


def test_browser_link_names_the_external_neo4j(page, sample):
    """The service has only NEO4J_URI and NEO4J_PASSWORD, as with any Neo4j that it does not run."""
    address = sample.database.address
    link = page.get_by_role("link", name="Open in Neo4j Browser").get_attribute("href")
    parameters = parse_qs(urlsplit(link).query)
    assert link.startswith(f"http://{urlsplit(address.uri).hostname}:7474/browser/?")
    assert parameters["dbms"] == [address.uri.replace("://", "://neo4j@")]
    assert address.password not in link
    assert sample.database.query(parameters["arg"][0])


def test_no_model_page_notices_training_elsewhere(chromium, served, sample):
    """Last, as it empties the module's store."""
    served.process.terminate()
    served.process.wait(60)
    sample.clear()
    rows = [f"u{n % 7},p{n % 5},{START_TIME + n * DAY},1" for n in range(200)]
    rows += [f"u0,p0,{START_TIME + 200 * DAY},1234", f"u0,p0,{START_TIME + 201 * DAY},-2"]
    sample.load("\n".join(["user,item,time,quantity", *rows]))
    with sample.serve() as untrained, open_checked_page(chromium, untrained) as page:
        expect(sign_in(page).get_by_text("There is no model yet")).to_be_visible()
        with (
            patch.object(trainer.reads, "read_graph", side_effect=ConflictError("No graph.")),
            pytest.raises(ConflictError),
        ):
            sample.run("train")
        expect(get_region(page, "Failed jobs")).to_contain_text("No graph.")
        page.route(
            "**/admin/search?*",
            lambda route: wait_until(lambda: untrained.get("/readyz").is_success) and route.continue_(),
        )
        sample.run("train")
        get_tab(page, "Repeat").click()
        user = get_region(page, "Profile").get_by_role("heading", level=2).inner_text()
        expected = parse_item_names(untrained.get(f"/recommend/{user}/repeat"))
        assert expected
        expect(get_region(page, "Repeat").locator(".ranking .name")).to_have_text(expected)
        page.goto("/#/explore?id=u0")
        details = page.get_by_role("group", name="History").locator(".note")
        expect(details.nth(0)).to_have_text(re.compile(r"^\s*Returned ×2 "))
        expect(details.nth(1)).to_contain_text("×1,234")
