"""Links into Neo4j Browser, opened there in Chromium, and the queries that people paste into it."""

from urllib.parse import parse_qs, quote, urlsplit

import pytest
from playwright.sync_api import expect
from support.processes import Store, wait_until
from whyldr.store.connection.database import load_queries

USER = "listener-12"
EXAMPLES = load_queries("explore")
SPECIAL_CHARACTER_ID = 'r&b #1 100% c++ "it\'s" \\u0027 a\\b\\'
BROWSER_TIMEOUT_MS = 60_000


@pytest.fixture(scope="module")
def sample(database, tmp_path_factory):
    """With the paper's six components, which train sooner than discovered ones."""
    store = Store(tmp_path_factory.mktemp("home"), database)
    store.clear()
    store.run("load", "sample")
    store.run("train", "--preset", "h")
    return store


@pytest.fixture(scope="module")
def draw_link(chromium, database):
    """Opens a link, runs its query, and gives the captions of the nodes that are drawn."""
    with chromium.new_context(viewport={"width": 1400, "height": 1000}) as context:
        page = context.new_page()
        page.set_default_timeout(BROWSER_TIMEOUT_MS)

        def get_captions(link):
            is_first_link = page.url == "about:blank"  # Browser keeps the password
            # Given only a Bolt address, whyldr guesses Browser's port.
            page.goto(f"{database.address.browser}?{urlsplit(link).query}")
            if is_first_link:
                page.get_by_test_id("password").fill(database.address.password)
                page.get_by_test_id("connect").click()
            expect(page.get_by_text("You are connected").first).to_be_visible(timeout=BROWSER_TIMEOUT_MS)
            page.get_by_test_id("editor-Run").click()
            page.locator("g.node text").first.wait_for(state="attached")
            return page.locator("g.node").all_text_contents()

        yield get_captions


def list_uncaptioned_names(names, captions):
    """Browser wraps a name, and cuts a long one short, with or without an ellipsis."""
    shown = {"".join(caption.split()) for caption in captions}

    def is_shown(name):
        return name in shown or any(name.startswith(caption.rstrip("…")) for caption in shown if len(caption) > 5)

    return [name for name in names if not is_shown("".join(name.split()))]


def parse_link_query(link):
    return parse_qs(urlsplit(link).query)["arg"][0]


def test_a_metapaths_link_draws_its_walks_by_name(sample, draw_link):
    captions = draw_link(sample.run_json("metapaths", "show", "UPR", "--from", USER)["browser"])
    query = "MATCH (:User {id: $user})-[:CREATED]->(list) RETURN list.id AS id, list.name AS name"
    (playlist,) = sample.database.query(query, user=USER)
    artists = [row["name"] for row in sample.database.query("MATCH (n:Artist) RETURN n.name AS name")]
    assert list_uncaptioned_names([USER, playlist["name"], playlist["id"]], captions) == [playlist["id"]]
    assert len(artists) - len(list_uncaptioned_names(artists, captions)) >= 3


def test_an_explained_items_link_draws_its_paths_whatever_the_ids(served, draw_link):
    user = quote(SPECIAL_CHARACTER_ID, safe="")
    post = {"user": SPECIAL_CHARACTER_ID, "resource": "Miles Davis", "tags": ["jazz"]}
    served.site.post("/annotations", json=[post]).raise_for_status()
    wait_until(lambda: served.get(f"/recommend/{user}").json()["source"] == "personal")
    item = served.admin.get(f"/recommend/{user}", params={"explain": True}).json()["items"][0]
    nodes = [node for reason in item["why"] for path in reason["paths"] for node in path["nodes"]]
    assert SPECIAL_CHARACTER_ID in {node["id"] for node in nodes}
    names = {node["name"] for node in nodes}
    captions = draw_link(item["browser"])
    assert list_uncaptioned_names(names, captions) == [], captions


def test_annotations_are_not_captioned_by_their_keys(sample, draw_link):
    captions = draw_link(sample.run_json("metapaths", "show", "UT", "--from", USER)["browser"])
    assert "post" in map(str.strip, captions) and not any(":" in caption for caption in captions)


@pytest.mark.parametrize("id", ["a&b", "#1", "it's", '"x"', "a\\b\\", "\\u0027", "100% + é 🎷"])
def test_a_link_finds_the_node_with_any_id(sample, served, id):
    served.site.post("/edges", json=[{"relation": "FRIEND", "from": id, "to": "listener-1"}]).raise_for_status()
    query = parse_link_query(sample.run_json("metapaths", "show", "UU", "--from", id)["browser"])
    assert "&" not in query
    ((walk,),) = (row["step1"] for row in sample.database.query(query))
    assert [walk.start_node["id"], walk.end_node["id"]] == [id, "listener-1"]


def test_a_link_through_a_hub_tag_draws_only_a_few_walks(sample):
    posts = sample.database.query("MATCH (:Tag {id: 'rock'})<-[:WITH]-(post) RETURN post.id")
    walks = sample.database.query(
        parse_link_query(sample.run_json("metapaths", "show", "TRTR", "--from", "rock")["browser"])
    )
    assert 0 < len(walks) <= 40 < len(posts)


@pytest.mark.parametrize("name", EXAMPLES)
def test_each_example_finds_something(sample, name):
    assert 0 < len(sample.database.query(EXAMPLES[name])) <= 100


def test_the_example_of_weights_gives_the_stored_ones(sample, served):
    rows = sample.database.query(EXAMPLES["weights"])
    assert {row["component"]: row["alpha"] for row in rows} == served.admin.get("/admin/weights").json()["weights"]
