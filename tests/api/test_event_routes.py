"""A shop that loaded only its orders sends its clickstream. Each test uses visitors of its own."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count

import httpx
import pytest
from support.processes import Store, wait_until
from support.synthetic_shop import load_shop

NO_RETRAINING = {"WHYLDR_RETRAIN_AFTER": "0"}


@pytest.fixture(scope="module")
def shop(database, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("home"), database)
    store.clear()
    load_shop(store).run("train")
    return store


@pytest.fixture(scope="module")
def site(shop):
    with shop.serve(**NO_RETRAINING) as server:
        yield server


def send_events(site, user, event_type, *items, **fields):
    response = site.post("/events", json=[{"user": user, "item": item, "type": event_type, **fields} for item in items])
    assert response.status_code == 200, response.text
    return response.json()


def list_ids(site, user):
    return [item["id"] for item in site.get(f"/recommend/{user}", params={"n": 50}).json()["items"]]


def read_edges(shop, user):
    query = "MATCH (:Customer {id: $user})-[edge]->(item) RETURN [type(edge), item.id] AS edge ORDER BY edge"
    return [tuple(row["edge"]) for row in shop.database.query(query, user=user)]


def test_first_views_count_at_once_and_equal_the_same_items_sent_with_the_request(shop, site):
    assert send_events(site, "first", "View", "p5", "p1") == {"changed": True}
    assert send_events(site, "first", "VIEW", "p5", "p1") == {"changed": False}
    assert read_edges(shop, "first") == [("VIEW", "p1"), ("VIEW", "p5")]
    stored, sent = site.get("/recommend/first").json(), site.post("/recommend", json={"items": ["p5", "p1"]}).json()
    assert stored["items"] == sent["items"] != site.get("/trending").json()["items"]
    assert shop.run_json("recommend", "first")["items"] == stored["items"]


def test_dislike_hides_an_item_until_it_is_taken_back(site):
    first = list_ids(site, "c1")[0]
    send_events(site, "c1", "dislike", first)
    assert first not in list_ids(site, "c1")
    send_events(site, "c1", "undislike", first)
    assert first in list_ids(site, "c1")


def test_impression_is_no_evidence(site):
    send_events(site, "passer-by", "impression", "p2")
    assert list_ids(site, "passer-by") == list_ids(site, "nobody")


@pytest.mark.parametrize("recommendation_id", ["unknown", "", 7, "x" * 20_000, "é", {"id": 1}], ids=range(6))
def test_wrong_recommendation_id_loses_no_event(site, request, recommendation_id):
    user = request.node.name
    assert send_events(site, user, "purchase", "p1", recommendation_id=recommendation_id) == {"changed": True}


@pytest.mark.parametrize(
    ("field", "value"),
    [("type", "teleport"), ("user", ""), ("item", "é" * 1_500), ("time", "soon"), ("weight", "two"), ("price", 1)],
    ids=range(6),
)
def test_bad_event_names_its_row_and_field_and_refuses_the_batch(shop, site, field, value):
    good = {"user": "refused", "item": "p1", "type": "wishlist"}
    response = site.post("/events", json=[good, good | {field: value}])
    assert (response.status_code, response.json()["row"], response.json()["field"]) == (422, 1, field)
    assert read_edges(shop, "refused") == [] and "WISHLIST" not in site.admin.get("/admin/schema").text


def test_time_is_at_most_the_arrival(shop, site):
    send_events(site, "early", "view", "p1", time="2072-01-01")
    (row,) = shop.database.query("MATCH (:Customer {id: 'early'})-[edge]->() RETURN edge.time AS time")
    assert time.time() - 600 < row["time"] <= time.time()


def test_merge_moves_a_visit_and_later_events_follow(shop, site):
    send_events(site, "cookie/17", "view", "p3")
    send_events(site, "cookie/17", "purchase", "p4")
    for is_first in (True, False):
        assert site.post("/users/new%2Fuser/merge", json={"from": "cookie/17"}).json() == {"changed": is_first}
    send_events(site, "cookie/17", "purchase", "p6")
    assert read_edges(shop, "new/user") == [("BOUGHT", "p4"), ("BOUGHT", "p6"), ("VIEW", "p3")]
    assert read_edges(shop, "cookie/17") == [] and {"p4", "p6"}.isdisjoint(list_ids(site, "new%2Fuser"))
    assert site.anonymous.post("/users/c1/merge", json={"from": "c2"}).status_code == 401


def test_kill_under_load_keeps_every_acknowledged_request_and_splits_none(shop, site):
    acknowledged, numbers = set(), count()

    def send_until_failure(server):
        with suppress(httpx.TransportError):
            for number in numbers:
                send_events(server, f"killed-{number}", "purchase", "p1", "p2", "p3")
                acknowledged.add(f"killed-{number}")

    with shop.serve(**NO_RETRAINING) as server, ThreadPoolExecutor(32) as pool:
        futures = [pool.submit(send_until_failure, server) for _ in range(32)]
        try:
            wait_until(lambda: len(acknowledged) > 200)
        finally:
            server.process.kill()
    assert not any(future.exception() for future in futures)
    send_events(site, "survivor", "view", "p1")  # it waits for the lock, and for the other process's log entries
    query = "MATCH (user:Customer) WHERE user.id STARTS WITH 'killed' RETURN user.id AS id, COUNT { (user)-->() } AS n"
    edge_counts = {row["id"]: row["n"] for row in shop.database.query(query)}
    assert acknowledged <= edge_counts.keys() and set(edge_counts.values()) == {3}
    assert all("p2" not in list_ids(site, user) for user in edge_counts)
