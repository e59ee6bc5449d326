"""Stock feeds: PUT /nodes, GET /nodes, the types of properties, and what counts towards retraining."""

from functools import partial

import pytest
from support.processes import Store
from support.synthetic_shop import load_shop
from support.writes import commit_edit
from whyldr.service.serving import edits
from whyldr.service.serving.requests import BatchNode
from whyldr.store.records import metadata


@pytest.fixture(scope="module")
def shop(database, tmp_path_factory):
    (store := Store(tmp_path_factory.mktemp("home"), database)).clear()
    load_shop(store).run("train")
    return store


@pytest.fixture(scope="module")
def client(shop):
    with shop.serve(WHYLDR_RETRAIN_AFTER="0") as served:
        yield served


def get_properties(client, id):
    return client.get(f"/nodes/Product/{id}").json()["properties"]


def count_changed_rows(shop):
    return shop.run_json("status")["changed_rows"]


def test_feed_is_stored_and_filters_lists_at_once(client):
    first, second, *_ = client.get_ids("/recommend/c0")
    feed = [
        {"label": "Product", "id": first, "name": "Renamed", "properties": {"out_of_stock": True, "brand": None}},
        {"id": second, "properties": {"price": 1}},
        {"id": second, "properties": {"price": 99, "launched": "2021-02-03"}},
    ]
    assert client.put("/nodes", json=feed).json() == {"changed": True}
    assert client.put("/nodes", json=feed).json() == {"changed": False}
    node = client.get(f"/nodes/Product/{first}").json()
    assert (node["label"], node["id"], node["name"]) == ("Product", first, "Renamed")
    assert node["properties"].keys() == {"price", "year", "launched", "out_of_stock"}
    assert get_properties(client, second)["launched"] == "2021-02-03T00:00:00+00:00"
    assert first not in client.get_ids("/recommend/c0", hide="out_of_stock")
    assert client.get_ids("/recommend/c0", where="price > 50") == [second]


def test_node_that_was_read_can_be_written_back_unchanged(client):
    assert client.put("/nodes", json=[client.get("/nodes/Product/p0").json()]).json() == {"changed": False}


def test_reading_needs_a_key_and_personal_labels_need_the_admin_key(client):
    assert client.anonymous.get("/nodes/Product/p0").status_code == 401
    assert [client.get(f"/nodes/Customer/{id}").status_code for id in ("c0", "unknown")] == [403, 403]
    assert client.admin.get("/nodes/Customer/c0").json()["name"] == "c0"
    assert client.get("/nodes/Product/unknown").status_code == 404
    assert client.get("/nodes/Unknown/p0").status_code == 422


@pytest.mark.parametrize(
    "properties",
    [{"hidden": "true"}, {"price": "cheap"}, {"price": True}, {"brand": 7}, {"launched": "soon"}, {"id": "p2"}],
    ids=str,
)
def test_wrong_type_refuses_the_whole_batch(client, properties):
    feed = [
        {"label": "Customer", "id": "refused"},
        {"id": "p0", "properties": {"year": 1}},
        {"id": "p1", "properties": properties},
    ]
    response = client.put("/nodes", json=feed)
    assert response.status_code == 422 and f"`{next(iter(properties))}`" in response.json()["detail"]
    assert client.put("/nodes/Product/p1", json={"properties": properties}).status_code == 422
    assert get_properties(client, "p0")["year"] == 1995
    assert client.admin.get("/nodes/Customer/refused").status_code == 404


def test_new_property_takes_one_type_until_it_is_removed(client):
    def put_sizes(*sizes):
        feed = [{"id": f"p{index}", "properties": {"size": size}} for index, size in enumerate(sizes)]
        return client.put("/nodes", json=feed).status_code

    statuses = put_sizes(1, "L"), put_sizes(1, 2.5), put_sizes("S", "L"), put_sizes(None, None), put_sizes("S", "L")
    assert statuses == (422, 200, 422, 200, 200)


def test_only_added_and_deleted_nodes_count_towards_retraining(shop, client):
    start_count = count_changed_rows(shop)
    client.put("/nodes", json=[{"id": "p0", "properties": {"price": 7}}, {"id": "p1", "name": "Other"}])
    assert count_changed_rows(shop) == start_count
    client.put("/nodes", json=[{"id": "p0", "properties": {"price": 8}}, {"id": "bare"}, {"id": "named", "name": "N"}])
    assert count_changed_rows(shop) == start_count + 2
    assert client.get("/similar/Product/bare").status_code == 200
    client.delete("/nodes/Product/bare")
    assert count_changed_rows(shop) == start_count + 3


def test_only_rows_that_differ_are_logged(shop):
    feed = [BatchNode(id=f"p{index}", properties={"year": year}) for index, year in enumerate((1995, 1900, 1997))]
    (change,) = commit_edit(shop.database, partial(edits.put_nodes, feed)).applied
    assert change.columns["id"] == ["p1"]


def test_property_updates_count_once_the_log_reaches_its_bound(shop, monkeypatch):
    monkeypatch.setattr(metadata, "MAX_PROPERTY_ROWS", 3 * metadata.MIN_ROWS_PER_ENTRY)
    shop.run("train")
    counts = []
    for price in range(100, 104):
        commit_edit(shop.database, partial(edits.put_nodes, [BatchNode(id="p0", properties={"price": price})]))
        counts.append(count_changed_rows(shop))
    assert counts == [0, 0, *[metadata.MAX_PROPERTY_ROWS] * 2]
