"""The console's four jobs, done in Chromium against a real server."""

import re
from unittest.mock import patch
from urllib.parse import parse_qs, quote, urlsplit

import pytest
from playwright.sync_api import expect
from support.console import (
    JOB_TIMEOUT_MS,
    get_button,
    get_item_names,
    open_checked_page,
    parse_item_names,
    search_and_select,
    sign_in,
)
from support.processes import ADMIN_KEY, API_KEY, WORKED_EXAMPLE, wait_until
from whyldr.api import signin

USER = "listener-12"
MARKUP = "<img src=x onerror=alert(1)>"
SPECIAL_CHARACTER_ID = 'AC/DC & #1 100% "it\'s" a\\b?'


@pytest.fixture
def signed_out_page(chromium, served):
    with open_checked_page(chromium, served) as page:
        yield page


@pytest.fixture
def page(signed_out_page):
    return sign_in(signed_out_page)


def get_versions(served):
    listing = served.admin.get("/admin/models").json()
    return listing["active"], {model["version"]: model for model in listing["models"]}


def test_the_policy_allows_only_the_consoles_own_files(served):
    for path in ("/", "/console/app.js"):
        policy = served.get(path).headers["Content-Security-Policy"]
        assert "default-src 'self'" in policy
        assert "unsafe" not in policy


def test_a_link_signs_in_once_and_leaves_the_address(page):
    assert "signin" not in page.url
    page.reload()
    expect(get_item_names(page)).to_have_count(10)
    get_button(page, "Sign out").click()
    expect(page.get_by_label("Admin key")).to_be_visible()
    assert page.evaluate("localStorage.length") == 0


def test_an_expired_link_asks_for_the_key(signed_out_page):
    signed_out_page.expected_statuses = ["401", "403"]
    with patch("itsdangerous.TimestampSigner.get_timestamp", return_value=1):
        expired_token = signin.create_token(ADMIN_KEY)
    signed_out_page.goto(f"/#signin={expired_token}")
    expect(signed_out_page.get_by_role("alert")).to_contain_text("expired")
    signed_out_page.get_by_label("Admin key").fill(API_KEY)
    signed_out_page.keyboard.press("Enter")
    expect(signed_out_page.get_by_role("alert")).to_contain_text("not the admin key")
    signed_out_page.get_by_label("Admin key").fill(ADMIN_KEY)
    signed_out_page.keyboard.press("Enter")
    expect(get_item_names(signed_out_page)).to_have_count(10)


def test_explore_by_keyboard_shows_a_users_paths_at_an_address(page, served):
    items = served.admin.get(f"/recommend/{USER}", params={"explain": True}).json()["items"]
    page.get_by_role("combobox").focus()
    page.keyboard.type(USER)
    page.keyboard.press("Enter")
    expect(get_item_names(page)).to_have_text([item["name"] for item in items])
    expect(page.get_by_role("region", name="Profile")).to_contain_text(re.compile("John Coltrane.*Top tags.*jazz"))
    positive_contributions = [reason for reason in items[0]["why"] if reason["contribution"] > 0]
    expect(page.locator(".ranking li").first.locator(".meter i")).to_have_count(len(positive_contributions))

    page.locator(".ranking a").first.focus()
    page.keyboard.press("Tab")
    page.keyboard.press("Enter")
    page.wait_for_url(re.compile("why="))
    page.reload()
    why = page.get_by_role("region", name=f"Why {items[1]['name']}?")
    paths = [path for reason in items[1]["why"] for path in reason["paths"]]
    expect(why.locator(".sentences li")).to_contain_text([path["sentence"] for path in paths])
    assert set(why.locator(".node title").all_text_contents()) == {n["name"] for path in paths for n in path["nodes"]}
    expect(why.get_by_role("link", name="Open in Neo4j Browser")).to_have_attribute("href", items[1]["browser"])


def test_a_visitor_picks_items_and_tags(page, served):
    page.get_by_role("link", name="Try a visitor").click()
    expect(page.get_by_text("Popular items")).to_be_visible()
    page.get_by_role("combobox").fill("les dav")
    page.get_by_role("option", name="Miles Davis").click()
    search_and_select(page, "punk")
    expect(get_item_names(page)).to_have_text(
        parse_item_names(served.post("/recommend", json={"items": ["Miles Davis"], "tags": ["punk"]}))
    )
    get_button(page, "Remove Miles Davis").click()
    expect(get_item_names(page)).to_have_text(parse_item_names(served.post("/recommend", json={"tags": ["punk"]})))


def test_a_missing_node_says_so(page):
    page.expected_statuses = ["404"]
    page.goto("/#/explore?id=nobody")
    expect(page.get_by_role("alert")).to_contain_text("There is no User 'nobody'")
    search_and_select(page, "Miles Davis")
    expect(page.get_by_role("region", name="Similar")).to_contain_text("John Coltrane")


def test_a_typed_mistake_is_marked_in_place(page):
    page.expected_statuses = ["422"]
    page.goto("/#/metapaths")
    page.get_by_label("Metapath", exact=True).fill("UXR")
    expect(page.get_by_role("alert")).to_contain_text("No type is 'X'")
    expect(page.locator("mark")).to_have_text("X")


def test_a_path_that_needs_times_is_refused_on_data_without_them(page, served):
    assert served.admin.get("/admin/timeline").json()["relations"] == []
    page.goto("/#/metapaths?path=UTR@30days")
    expect(page.locator(".preview .notice")).to_contain_text("needs times")
    expect(get_button(page, "Add to the model")).to_be_disabled()
    response = served.admin.post("/admin/metapaths", json={"path": "UTR@30days"})
    assert response.status_code == 422 and "needs times" in response.json()["detail"]


def test_a_path_is_built_previewed_and_added(page, served):
    parts = served.admin.get("/admin/metapaths").json()["metapaths"]
    rejected = [part["reason"] for part in parts if part["task"] == "items" and not part["kept"]]
    page.get_by_role("link", name="Metapaths").click()
    expect(page.get_by_role("region", name="Rejected").locator("td.reason")).to_have_text(rejected, ignore_case=True)
    schema, path_input, path = (
        page.get_by_role("group", name="The schema"),
        page.get_by_label("Metapath", exact=True),
        [],
    )
    expect(schema).to_contain_text(f"{served.admin.get('/admin/schema').json()['relations'][0]['count']:,}")
    for label in ("User", "Playlist", "Artist", "Tag", "Artist"):
        schema.get_by_role("link", name=label).click()
        path.append(label)
        expect(path_input).to_have_value("-".join(path))
    get_button(page, "Undo").click()
    expect(path_input).to_have_value("User-Playlist-Artist-Tag")
    page.get_by_role("group", name="Steps").get_by_role("link", name="Artist").click()

    expected = served.admin.post("/admin/preview/metapath", json={"path": "UPRTR"}).json()
    preview = page.get_by_role("region", name="Preview")
    preview.get_by_text("Cypher", exact=True).click()
    expect(preview.locator("pre")).to_have_text(expected["cypher"])
    expect(preview).to_contain_text(f"{expected['entropy']:.2f}")
    expect(preview.locator(".walks li").first.locator(".chip")).to_have_text(
        [n["name"] for n in expected["samples"][0]]
    )

    before, _ = get_versions(served)
    get_button(page, "Add to the model").click()
    expect(page.locator(".job")).to_contain_text("Made version", timeout=JOB_TIMEOUT_MS)
    after, models = get_versions(served)
    old, new = (models[version]["figures"]["items"]["ndcg"] for version in (before, after))
    expect(page.locator(".job")).to_contain_text(f"from {old:.4f} to {new:.4f}")
    expect(page.get_by_role("region", name="In the model")).to_contain_text("walk:UPRTR")


def test_weights_are_previewed_saved_and_rolled_back(page, served):
    before, models = get_versions(served)
    stored, baseline = models[before]["weights"], served.get(f"/recommend/{USER}", params={"explain": True})
    name = baseline.json()["items"][0]["why"][0]["component"]
    page.goto(f"/#/weights?user={USER}")
    expect(get_item_names(page)).to_have_text(parse_item_names(baseline))
    slider = page.get_by_role("slider", name=f"α of {name}", exact=True)
    slider.press("Home")
    changes = {name: float(slider.input_value())}
    preview_names = parse_item_names(
        served.admin.post("/admin/preview/weights", json={"user": USER, "weights": changes})
    )
    assert preview_names != parse_item_names(baseline)
    expect(get_item_names(page)).to_have_text(preview_names)
    expect(page.locator(".move").first).to_be_visible()
    assert get_versions(served)[0] == before

    get_button(page, "Save as a new version").click()
    expect(page.get_by_text("Saved as version")).to_be_visible()
    assert served.admin.get("/admin/weights").json()["weights"] == stored | changes

    page.get_by_role("link", name="Models").click()
    expect(page.get_by_text("set by hand")).to_be_visible()
    page.get_by_role("row", name=re.compile(f"^Version {before} ")).get_by_role("button", name="Roll back").click()
    expect(page.get_by_role("region", name=f"Accuracy of version {before}")).to_be_visible()
    assert served.admin.get("/admin/weights").json() == {"model": before, "weights": stored}


def test_each_view_fits_a_phone_in_the_dark(page):
    page.set_viewport_size({"width": 360, "height": 740})
    page.emulate_media(color_scheme="dark")
    for view, last_part in {
        "explore": ".why .graph",
        "metapaths?path=UTUR": ".walks",
        "visitor?tag=jazz": ".why .graph",
        "weights": ".trial .ranking",
        "models": ".chart",
    }.items():
        page.goto(f"/#/{view}")
        expect(page.locator(last_part)).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 360, view
    background = page.evaluate("getComputedStyle(document.body).backgroundColor")
    assert max(map(int, re.findall(r"\d+", background))) < 40


def test_markup_stays_text_and_any_id_has_an_address(page, served):
    posts = [{"user": SPECIAL_CHARACTER_ID, "resource": item, "tags": [MARKUP]} for item in (MARKUP, "Miles Davis")]
    served.site.post("/annotations", json=posts).raise_for_status()
    wait_until(lambda: served.admin.get(f"/admin/nodes/User/{quote(SPECIAL_CHARACTER_ID, safe='')}").is_success)
    search_and_select(page, SPECIAL_CHARACTER_ID)
    page.wait_for_url(re.compile("id="))
    assert parse_qs(urlsplit(page.url).fragment.partition("?")[2])["id"] == [SPECIAL_CHARACTER_ID]
    page.reload()
    expect(page.get_by_role("heading", name=SPECIAL_CHARACTER_ID)).to_be_visible()
    expect(page.get_by_role("region", name="Profile").get_by_text(MARKUP)).to_have_count(2)
    expect(page.locator(".node title").first).to_have_text(SPECIAL_CHARACTER_ID)
    page.get_by_role("combobox").fill("<img")
    expect(page.get_by_role("option", name=MARKUP)).to_have_count(2)
    expect(page.locator("main img")).to_have_count(0)


def test_retraining_draws_the_new_curve_against_the_old(page, served):
    page.goto("/#/models")
    page.get_by_label("Components to train").select_option("h")
    get_button(page, "Retrain").click()
    expect(page.locator(".job")).to_contain_text("Made version", timeout=JOB_TIMEOUT_MS)
    active, models = get_versions(served)
    assert models[active]["preset"] == "h"
    figures = page.get_by_role("region", name=f"Accuracy of version {active}")
    expect(figures.locator(".curve")).to_have_count(2)
    expect(figures.locator(".curve").last.locator("circle")).to_have_count(10)
    expect(page.get_by_role("row", name=re.compile(f"^Version {active} "))).to_contain_text(
        f"{models[active]['figures']['items']['ndcg']:.4f}"
    )


def test_an_empty_store_says_what_to_do_next(chromium, served, sample):
    """Last, as it empties the module's store."""
    served.process.terminate()
    served.process.wait(60)
    sample.clear()
    with sample.serve() as empty, open_checked_page(chromium, empty) as page:
        page.expected_statuses = ["409"]
        expect(sign_in(page).get_by_text("whyldr load")).to_be_visible()
        sample.load(WORKED_EXAMPLE)
        get_button(page, "Train").click()
        expect(page.get_by_role("region", name="Profile")).to_contain_text("Carol", timeout=JOB_TIMEOUT_MS)
        page.get_by_role("link", name="Models").click()
        expect(page.get_by_text("too little data")).to_be_visible()
