"""Exporting and erasing a user."""

import json

import pytest
from support.processes import wait_until
from support.sync import MONDAY, export_tables, read_data
from whyldr.errors import InvalidError, NotFoundError
from whyldr.service.startup import prepare_store
from whyldr.settings import Settings
from whyldr.store.records import metadata

USER = "erased-person"
TABLES = {name: rows.replace("ann", USER) for name, rows in MONDAY.items()}


def count_mentions(store, *, with_records=False):
    if with_records:
        return str(store.database.query("MATCH (n) RETURN properties(n)")).count(USER)
    return sum(USER in row for row in read_data(store))


def test_export_has_every_event_post_and_incoming_edge(store):
    ratings = " ".join(f"{USER},f{number},4,2021-01-05" for number in range(300))
    store.run("load", export_tables(store, TABLES | {"ratings": f"{ratings} bo,b,1,2021-01-05"}))
    store.database.query("MATCH (n:User) SET n.email = n.id + '@example.org'")
    text = store.run("users", "export", USER)
    user, links = json.loads(text), {}
    for link in user["relationships"]:
        links.setdefault(link["type"], []).append(link)
    assert user["properties"] == {"email": f"{USER}@example.org"} and "bo@" not in text
    assert {type: len(group) for type, group in links.items()} == {"FRIEND": 2, "MADE": 1, "RATED": 300, "VIEWED": 1}
    assert links["VIEWED"][0]["properties"]["event_baskets"] == ["v1", "v2"]
    assert links["VIEWED"][0]["node"] == {"label": "Film", "id": "a", "name": "Alien"}
    assert [link["node"]["id"] for link in links["MADE"][0]["relationships"]] == ["a", "gory", "space"]
    with pytest.raises(NotFoundError, match="no User 'nobody'"):
        store.run("users", "export", "nobody")


def test_loads_skip_an_erased_user_until_it_is_lifted(store):
    store.run("load", path := export_tables(store, TABLES))
    before = read_data(store)
    assert store.run_json("users", "delete", USER) == {"changed": True}
    for options in ([], ["--sync"]):
        assert "Skipped rows of erased users: 7." in store.run_json("load", path, *options)["notes"]
        assert count_mentions(store, with_records=True) == 0
    assert USER not in (store.home / "erasures.json").read_text()
    assert not metadata.holds_others_data(store.database)
    with pytest.raises(NotFoundError, match="is erased"):
        store.run("users", "export", USER)
    store.run("users", "lift-erasure", USER)
    store.run("load", path)
    assert read_data(store) == before
    with pytest.raises(NotFoundError, match="not erased"):
        store.run("users", "lift-erasure", USER)


def test_erasure_of_an_unknown_user_outlives_the_graph(store):
    store.run("load", export_tables(store, MONDAY))
    assert store.run_json("users", "delete", USER) == {"changed": False}
    store.clear()
    store.run("load", path := export_tables(store, TABLES))
    assert count_mentions(store) == 0
    (store.home / "erasures.json").write_text("{")
    with pytest.raises(InvalidError, match=r"erasures\.json is damaged"):
        store.run("load", path)


def test_http_erasure_survives_a_roll_back_and_is_purged(store):
    store.run("load", path := export_tables(store, TABLES))
    store.run("train", "--seed", 7)
    with store.serve() as served:
        assert served.get(f"/admin/users/{USER}").status_code == 403
        assert served.admin.get(f"/admin/users/{USER}").json() == json.loads(store.run("users", "export", USER))
        weights = dict.fromkeys(served.admin.get("/admin/weights").json()["weights"], 0.25)
        served.admin.put("/admin/weights", json={"weights": weights}).raise_for_status()
        assert served.delete(f"/nodes/User/{USER}").json() == {"changed": True}
        assert (store.home / "erasures.json").exists()
        served.admin.post("/admin/models/1/activate").raise_for_status()
        assert served.admin.get(f"/admin/nodes/User/{USER}").status_code == 404
        served.admin.post("/admin/models/2/activate").raise_for_status()
        skipped = {"changed": False, "skipped": 1}
        assert served.put(f"/nodes/User/{USER}", json={"name": "Someone"}).json() == skipped
        for route, row in [
            ("/edges", {"relation": "FRIEND", "from": "bo", "to": USER}),
            ("/edges", {"relation": "RATED", "from": USER, "to": "c", "weight": 5}),
            ("/events", {"user": USER, "item": "c", "type": "view"}),
            ("/annotations", {"user": USER, "resource": "c"}),
        ]:
            assert served.post(route, json=[row]).json() == skipped
        store.run("load", path)
        assert count_mentions(store) == 0

        def count_files():
            files = (path for path in (store.home / "models").rglob("*") if path.is_file())
            return sum(USER.encode() in path.read_bytes() for path in files)

        assert count_files() and count_mentions(store, with_records=True)
        model = store.run_json("users", "purge")
        assert (model["seed"], model["weights"]) == (7, weights)
        assert count_files() == count_mentions(store, with_records=True) == 0
        wait_until(lambda: served.get("/recommend/bo").json()["model"] == model["version"])

        assert served.admin.delete(f"/admin/erasures/{USER}").json() == {"changed": True}
        assert served.admin.delete(f"/admin/erasures/{USER}").status_code == 404
        served.post("/edges", json=[{"relation": "RATED", "from": USER, "to": "c", "weight": 5}]).raise_for_status()
        assert len(served.admin.get(f"/admin/users/{USER}").json()["relationships"]) == 1


def test_restore_repeats_later_erasures_and_lifts(store):
    store.run("load", path := export_tables(store, TABLES))
    store.run("users", "delete", "bo")
    store.run("db", "backup", backup_path := store.home / "backup.tar")
    store.run("users", "lift-erasure", "bo")
    store.run("users", "delete", USER)
    (store.home / "erasures.json").unlink()  # as when another replica took the request
    for _ in range(2):
        store.run("db", "restore", backup_path, "--yes")
        assert count_mentions(store) == 0
        store.run("load", path)
        assert count_mentions(store) == 0 and json.loads(store.run("users", "export", "bo"))["relationships"]
        store.clear()  # the second time, only the home has the record


def test_start_applies_the_erasures_that_the_graph_lacks(store):
    store.run("load", export_tables(store, TABLES))
    store.run("users", "delete", USER)
    store.database.query("MATCH (erasure:WhyldrErasure) DELETE erasure CREATE (:User {id: $id})", id=USER)
    assert count_mentions(store, with_records=True)
    prepare_store(store.database, Settings(home=store.home))
    assert count_mentions(store, with_records=True) == 0
    with pytest.raises(NotFoundError, match="is erased"):
        store.run("users", "export", USER)


def test_merge_equals_loading_the_rows_under_one_id(store):
    def build_tables(old_id):
        extra = {
            "ratings": f"{old_id},a,1,2021-02-01 {old_id},c,2,2021-02-01",
            "views": f"{old_id},a,2021-02-02,v9 {old_id},b,2021-02-02,v9",
            "tags": f"{old_id},a,slow,2021-02-03 {old_id},c,slow,2021-02-03",
            "friends": f"{old_id},di",
        }
        return {name: f"{rows} {extra.get(name, '')}".strip() for name, rows in TABLES.items()}

    store.run("load", export_tables(store, build_tables(USER)))
    expected = read_data(store)
    store.clear()
    store.run("load", path := export_tables(store, build_tables("cookie")))
    for is_first in (True, False):
        assert store.run_json("users", "merge", USER, "--from", "cookie") == {"changed": is_first}
        assert read_data(store) == expected
    assert store.run_json("users", "merge", "cookie", "--from", USER) == {"changed": False}
    store.run("load", path)
    assert read_data(store) == expected and not metadata.holds_others_data(store.database)
    assert json.loads(store.run("users", "export", "cookie"))["merged_ids"] == ["cookie"]


def test_erasure_covers_merged_ids_and_a_shared_cookie_merges_no_people(store):
    store.run("load", export_tables(store, TABLES))
    before = read_data(store)
    for user, old_id in [("bo", "shared"), (USER, "shared"), ("phone", "tablet"), (USER, "phone")]:
        store.run("users", "merge", user, "--from", old_id)
    assert read_data(store) == before
    assert json.loads(store.run("users", "export", USER))["merged_ids"] == ["phone", "shared", "tablet"]
    assert store.run_json("users", "delete", "tablet") == {"changed": True}
    assert store.run_json("users", "merge", USER, "--from", "laptop") == {"changed": False, "skipped": 1}
    assert count_mentions(store, with_records=True) == 0
    for id in (USER, "phone", "shared", "tablet", "laptop"):
        with pytest.raises(NotFoundError, match="is erased"):
            store.run("users", "export", id)
    assert json.loads(store.run("users", "export", "bo"))["relationships"]
