"""Scenarios, Results and Experiments, in Chromium against a server that runs as the demo does."""

import json
import os
import re
import subprocess

import pytest
from playwright.sync_api import expect
from support.console import (
    get_button,
    get_item_names,
    get_region,
    open_checked_page,
    open_view,
    parse_item_names,
    sign_in,
)
from support.processes import ADMIN_KEY, API_KEY
from support.synthetic_movies import TITLES, create_movie_store
from whyldr.service.scenarios.demo import EXPERIMENT, create_demo_traffic
from whyldr.service.versions.model_files import open_recommender
from whyldr.settings import Settings


@pytest.fixture(scope="module")
def sample(database, tmp_path_factory):
    store = create_movie_store(tmp_path_factory.mktemp("demo home"), database)
    settings = Settings(home=store.home)
    create_demo_traffic(database, settings, open_recommender(database, settings))
    return store


@pytest.fixture(scope="module")
def served(sample):
    with sample.serve(WHYLDR_RETRAIN_AFTER="0", WHYLDR_DEMO="true") as client:
        yield client


@pytest.fixture
def page(chromium, served):
    with open_checked_page(chromium, served) as checked_page:
        yield sign_in(checked_page)


def run_shell(command, **env):
    env = os.environ | {"no_proxy": "127.0.0.1"} | env
    return subprocess.run(["sh", "-c", command], env=env, capture_output=True, text=True, check=True).stdout


def get_metrics(served, name):
    return served.admin.get(f"/admin/scenarios/{name}/metrics").json()


def choose_match(page, placeholder, name):
    page.get_by_placeholder(placeholder).fill(name)
    page.get_by_role("option", name=name).first.click()
    expect(get_button(page, f"Remove {name}")).to_be_visible()


def test_demo_shows_a_command_for_its_own_home(page, sample):
    expect(page.locator(".browser-link code")).to_have_text(re.compile("^WHYLDR_HOME=.* -m whyldr db credentials$"))
    get_button(page, "Sign out").click()
    (sample.home / "admin-key").write_text(ADMIN_KEY)
    assert ADMIN_KEY in run_shell(page.locator(".start code").inner_text())


def test_scenario_is_previewed_saved_and_called(page, served):
    plain_names = parse_item_names(served.get("/recommend/u0"))
    page.goto("/#/playground?id=u0")
    expect(get_item_names(page)).to_have_text(plain_names)
    page.get_by_label("Boost factor").fill("50")
    page.get_by_label("Items to boost").fill("studio = Acme")
    get_button(page, "Boost").click()
    expect(get_button(page, "Remove studio = Acme")).to_be_visible()
    choose_match(page, "Pin by", TITLES[25])
    page.get_by_label("Items per group").fill("6")
    page.get_by_label("Group to cap").select_option("Genre")
    get_button(page, "Cap").click()
    options = {"boost": ["50:studio = Acme"], "pin": ["m25"], "max_per": ["6:Genre"]}
    expected = parse_item_names(served.get("/recommend/u0", params=options))
    assert expected[0] == TITLES[25] and expected[1:] != plain_names[:-1]
    expect(get_item_names(page)).to_have_text(expected)
    expect(page.locator(".ranking li").first).to_contain_text("Pinned")
    expect(page.locator(".ranking .move").first).to_be_visible()

    page.get_by_label("Rotation").fill("0.5")
    page.get_by_label("Value of a conversion").select_option("year")
    page.get_by_label("Scenario name").fill("promotion")
    get_button(page, "Save scenario").click()
    expect(get_button(page, "Saved")).to_be_disabled()
    scenario = served.admin.get("/admin/scenarios/promotion").json()
    assert (scenario["options"], scenario["value_property"]) == (options | {"rotation": 0.5}, "year")
    assert get_metrics(served, "promotion")["list_count"] == 0  # no preview was logged

    answer = json.loads(run_shell(page.locator(".snippet pre").inner_text(), WHYLDR_API_KEY=API_KEY))
    assert answer["recommendation_id"] and [item["name"] for item in answer["items"]] == expected


def test_pin_that_the_list_skips_is_explained(page):
    page.goto("/#/playground?id=u0&pin=m25")
    expect(page.locator(".ranking li").first).to_contain_text("Pinned")
    expect(page.locator(".skipped-pin")).to_have_count(0)
    page.goto("/#/playground?id=u0&pin=m25&pin=m26&n=1")
    expect(page.locator(".skipped-pin")).to_be_visible()


def test_editing_keeps_options_that_have_no_control(page, served):
    options = {"exclude": ["m12"], "exclude_seen": False}
    served.admin.put("/admin/scenarios/edited", json={"options": options}).raise_for_status()
    open_view(page, "Scenarios")
    get_region(page, "edited").get_by_role("link", name="Edit").click()
    expect(get_button(page, "Saved")).to_be_disabled()
    page.get_by_label("Length").fill("4")
    expect(get_item_names(page)).to_have_count(4)
    get_button(page, "Save scenario").click()
    expect(get_button(page, "Saved")).to_be_disabled()
    assert served.admin.get("/admin/scenarios/edited").json()["options"] == options | {"n": 4}

    open_view(page, "Scenarios")
    get_region(page, "edited").get_by_role("button", name="Delete").click()
    expect(get_region(page, "edited")).to_have_count(0)
    assert served.admin.get("/admin/scenarios/edited").status_code == 404


def test_results_show_the_routes_counts(page, served):
    metrics = get_metrics(served, "home")
    page.goto("/#/results?scenario=home")
    counts = [f"{metrics[name]:,}" for name in ("list_count", "click_count", "conversion_count")]
    expect(page.locator(".totals dt + dd")).to_have_text([*counts, "–"])
    expect(page.locator(".by-position td:nth-child(4)")).to_have_text(
        [f"{position['click_count']:,}" for position in metrics["by_position"]]
    )
    peak = max(day["list_count"] for day in metrics["by_day"])
    expect(page.locator(".histogram").first).to_contain_text(f"Peak: {peak:,} on")
    expect(page.get_by_text("The demo's traffic is synthetic.")).to_be_visible()


def test_results_explain_the_first_click_and_then_show_it(page, served):
    served.admin.put("/admin/scenarios/unused", json={"options": {}}).raise_for_status()
    page.goto("/#/results?scenario=unused")
    commands = get_region(page, "No list has been requested yet").locator("pre")
    expect(commands).to_have_count(2)
    list_command, click_command = (text.replace("USER", "u1") for text in commands.all_inner_texts())
    answer = json.loads(run_shell(list_command, WHYLDR_API_KEY=API_KEY))
    click_command = click_command.replace("ITEM", answer["items"][1]["id"])
    run_shell(click_command.replace("RECOMMENDATION_ID", answer["recommendation_id"]), WHYLDR_API_KEY=API_KEY)
    expect(page.locator(".totals dt + dd")).to_have_text(["1", "1", "0", "–"])
    expect(page.locator(".first-click")).to_have_count(0)


def test_experiment_is_started_and_adopted(page, served):
    served.admin.put("/admin/scenarios/tested", json={"options": {"n": 6}}).raise_for_status()
    open_view(page, "Scenarios")
    get_region(page, "tested").get_by_role("link", name="Experiment").click()
    page.get_by_label("Experiment name").fill("variety")
    page.get_by_text("Order and length").click()
    page.get_by_label("Diversity").fill("0.5")
    get_button(page, "Add a variant").click()
    page.get_by_role("group", name="Variant c").get_by_label("It serves").select_option("holdout")
    page.get_by_role("group", name="Variant c").get_by_label("Percent of users").fill("10")
    get_button(page, "Start").click()

    expect(get_region(page, "variety")).to_contain_text("The chart starts once")
    experiment = served.admin.get("/admin/experiments/variety").json()
    expect(get_region(page, "variety").get_by_role("status")).to_have_text(experiment["summary"])
    control, varied, holdout = experiment["variants"].values()
    assert (control["options"], varied["options"]) == ({}, {"diversity": 0.5})
    assert (holdout["holdout"], holdout["share"]) == (True, 0.1)

    get_button(page, "Adopt b").click()
    expect(get_region(page, "variety")).to_contain_text("b was adopted")
    expect(get_region(page, "variety").get_by_role("button")).to_have_count(0)
    assert served.admin.get("/admin/scenarios/tested").json()["options"] == {"n": 6, "diversity": 0.5}


def test_new_views_fit_a_phone(page):
    page.set_viewport_size({"width": 360, "height": 740})
    for address, selector in {
        "scenarios": ".snippet",
        "results?scenario=home": ".by-position",
        f"experiments?name={EXPERIMENT}": ".chart",
        "experiments?scenario=home": ".controls",
    }.items():
        page.goto(f"/#/{address}")
        expect(page.locator(selector)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, address


def test_running_experiment_shows_its_intervals_and_locks_its_scenario(page, served):
    experiment = served.admin.get(f"/admin/experiments/{EXPERIMENT}").json()
    (variant,) = (variant for variant in experiment["variants"].values() if variant["interval"])
    open_view(page, "Scenarios")
    expect(get_region(page, "home").get_by_role("button", name="Delete")).to_be_disabled()
    get_region(page, "home").get_by_role("link", name=EXPERIMENT).click()
    low, high = (f"{bound:+.1%}".replace("-", "\N{MINUS SIGN}") for bound in variant["interval"])
    expect(page.locator(".interval")).to_have_text(f"{low} to {high}")
    expect(page.locator(".chart circle")).to_have_count(sum(bool(day["interval"]) for day in variant["by_day"]))

    get_button(page, "Stop").click()
    expect(get_region(page, EXPERIMENT)).to_contain_text("stopped on")
    assert served.admin.get("/admin/scenarios/home").json()["experiment"] is None
