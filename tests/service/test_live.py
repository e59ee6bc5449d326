"""Writes, jobs and versions beside a running service. Each test uses nodes of its own."""

import json
import shutil
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote

import psutil
import pytest
from support.processes import approximate_scores, wait_until
from whyldr.store.records import jobs

JAZZ = ["Miles Davis", "John Coltrane", "Charlie Parker"]


@pytest.fixture(scope="module")
def replica(sample):
    with sample.serve("--workers", 2) as server:
        yield server


def post_annotations(served, user, *items, tags=()):
    response = served.site.post("/annotations", json=[{"user": user, "resource": item, "tags": tags} for item in items])
    assert response.status_code == 200, response.text
    return response.json()["changed"]


def count_matches(sample, pattern):
    return sample.database.query(f"MATCH {pattern} RETURN count(*) AS n")[0]["n"]


def get_model_version(client):
    return client.get("/recommend/listener-1").json()["model"]


@pytest.mark.parametrize("user", ["AC/DC", "007", "NA", "Björk", "a%2Fb?c#d", "x'}) DETACH DELETE n //", "=1+1"])
def test_a_new_user_is_personal_after_one_post(sample, served, user):
    path = f"/recommend/{quote(user, safe='')}"
    assert served.get(path).json()["source"] == "popular"
    assert post_annotations(served, user, "Miles Davis", tags=["Jazz "]) and not post_annotations(
        served, user, "Miles Davis", tags=["jazz"]
    )
    answer = served.get(path).json()
    assert (answer["user"], answer["source"]) == (user, "personal")
    assert "John Coltrane" in served.get_ids(path) and "Miles Davis" not in served.get_ids(path, n=1000)
    assert sample.run_json("recommend", user) == answer


def test_a_write_shows_on_every_worker_of_a_replica(served, replica):
    first = replica.get_ids("/recommend/listener-5")[0]
    edge = [{"relation": "LISTENED", "from": "listener-5", "to": first}]
    served.site.post("/edges", json=edge)
    assert first not in served.get_ids("/recommend/listener-5")
    new_connection = {"Connection": "close"}  # so that either worker may take it
    wait_until(
        lambda: all(first not in replica.get("/recommend/listener-5", headers=new_connection).text for _ in range(10))
    )
    served.site.request("DELETE", "/edges", json=edge)
    assert served.get_ids("/recommend/listener-5")[0] == first


def test_a_load_beside_the_service_shows_too(sample, served):
    (sample.home / "more.csv").write_text("user,item,tag\nloaded,Metallica,metal\n")
    sample.run("load", sample.home / "more.csv")
    wait_until(lambda: served.get("/recommend/loaded").json()["source"] == "personal", 2)


def test_a_bad_row_refuses_its_whole_batch(sample, served):
    rows = [{"relation": "LISTENED", "from": "half", "to": "Björk"}, {"relation": "HATES", "from": "half", "to": "x"}]
    response = served.site.post("/edges", json=rows)
    assert response.status_code == 422 and "LISTENED" in response.json()["choices"]
    assert count_matches(sample, "(:User {id: 'half'})") == 0


def test_parallel_writers_make_no_duplicates(sample, served, replica):
    def write_posts(turn):
        rows = [{"user": f"racer-{i}", "resource": "Raced", "tags": ["race", f"lap {i % 3}"]} for i in range(20)]
        return (served, replica)[turn % 2].site.post("/annotations", json=rows[:: (-1) ** (turn // 2)]).status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(write_posts, range(24))) == {200}
    assert count_matches(sample, "(:User)-[:MADE]->()-[:ON]->(:Artist {id: 'Raced'})") == 20
    assert count_matches(sample, "(:Tag)<-[:WITH]-()-[:ON]->(:Artist {id: 'Raced'})") == 40


def test_a_new_item_is_recommended_through_its_tags(served):
    post_annotations(served, "curator", "New Quartet", tags=["jazz", "bebop"])
    served.site.put("/nodes/Artist/New Quartet", json={"name": "The New Quartet"})
    body = {"items": JAZZ, "candidates": ["New Quartet", "Metallica"], "explain": True}
    first = served.post("/recommend", json=body).json()["items"][0]
    assert (first["id"], first["name"]) == ("New Quartet", "The New Quartet") and first["score"] > 0
    assert any("The New Quartet" in path["sentence"] for why in first["why"] for path in why["paths"])
    assert served.admin.get("/admin/search?label=Artist&q=new quar").json()["nodes"][0]["id"] == "New Quartet"


def test_a_new_tag_is_shown_as_first_written(sample, served):
    post_annotations(served, "walker", "Metallica", tags=[" Straße", "STRASSE"])
    assert not post_annotations(served, "walker", "Metallica", tags=["strasse"])
    assert served.get("/nodes/Tag/strasse").json()["name"] == "Straße"
    assert served.admin.get("/admin/search?label=Tag&q=strasse").json()["nodes"][0]["name"] == "Straße"


def test_a_property_hides_an_item(served):
    first, second, third = served.get_ids("/recommend/listener-6", n=3)
    served.site.put(f"/nodes/Artist/{first}", json={"properties": {"hidden": True}})
    served.site.put(f"/nodes/Artist/{second}", json={"properties": {"sold out": True}})
    assert served.get_ids("/recommend/listener-6", n=1) == [second]
    assert served.get_ids("/recommend/listener-6", n=1, hide="sold out") == [third]
    served.site.put(f"/nodes/Artist/{first}", json={"properties": {"hidden": None}})
    assert served.get_ids("/recommend/listener-6", n=1) == [first]


def test_removing_an_annotation_brings_its_item_back(served):
    post_annotations(served, "fickle", *JAZZ, tags=["jazz"])
    served.site.request("DELETE", "/annotations", json=[{"user": "fickle", "resource": JAZZ[0]}])
    assert JAZZ[0] in served.get_ids("/recommend/fickle")


def test_adding_and_removing_a_metapath_drops_no_request(sample, served, replica):
    refusal = served.admin.post("/admin/metapaths", json={"path": "UXR"})
    assert (refusal.status_code, refusal.json()["position"]) == (422, 1)
    assert served.admin.post("/admin/metapaths", json={"path": "TR"}).status_code == 422
    before = served.admin.get("/admin/weights").json()["weights"]
    with ThreadPoolExecutor(1) as pool:
        job = pool.submit(served.wait_for_job, served.admin.post("/admin/metapaths", json={"path": "UPRT"}))
        while not job.done():
            assert len(replica.get_ids("/recommend/listener-7")) == 10
            post_annotations(served, "during", "Metallica")
            time.sleep(0.05)
    assert job.result()["state"] == "done" and get_model_version(served) == job.result()["model"]
    assert served.get("/recommend/during").json()["source"] == "personal"
    assert set(served.admin.get("/admin/weights").json()["weights"]) == {*before, "user-knn:UPRT"}
    assert count_matches(sample, "(:WhyldrComponent {name: 'user-knn:UPRT'})") == 1
    assert "user-knn:UPRT" in sample.run_json("train")["weights"]
    assert "user-knn:UPRT" not in sample.run_json("metapaths", "remove", "UPRT")["weights"]
    wait_until(lambda: get_model_version(replica) == sample.run_json("status")["model"]["version"], 5)


def test_a_job_whose_process_died_has_failed_and_added_nothing(sample, served):
    before = served.admin.get("/admin/metapaths").json()
    queued = served.admin.post("/admin/metapaths", json={"path": "RPR"})
    process = psutil.Process(wait_until(lambda: jobs.get_job(sample.database, queued.json()["job"]).get("process")))
    assert process.ppid() == served.process.pid
    process.kill()
    job = served.wait_for_job(queued)
    assert job["state"] == "failed" and "died" in job["error"]
    assert served.admin.get("/admin/metapaths").json() == before


def test_weights_make_a_version_and_a_deleted_node_survives_no_roll_back(sample, served):
    old = served.admin.get("/admin/weights").json()
    name, user = max(old["weights"], key=old["weights"].get), "/recommend/listener-8"
    weights, before = dict.fromkeys(old["weights"], 0) | {name: -1}, served.get_ids(user)
    preview = served.admin.post("/admin/preview/weights", json={"user": "listener-8", "weights": weights}).json()
    assert served.admin.put("/admin/weights", json={"weights": {"nothing": 1}}).status_code == 422
    new = served.admin.put("/admin/weights", json={"weights": weights}).json()
    assert new == {"model": old["model"] + 1, "weights": weights}
    assert served.get_ids(user) == [item["id"] for item in preview["items"]] != before

    served.site.delete(f"/nodes/Artist/{before[0]}")
    served.site.delete("/nodes/User/listener-9")
    assert served.admin.post(f"/admin/models/{old['model']}/activate").json()["active"] == old["model"]
    assert served.get_ids(user, n=9) == before[1:]
    everything = served.admin.get(user, params={"n": 1000, "explain": True}).text
    everything += served.admin.get(f"{user}/users?n=1000").text + json.dumps(sample.run_json("recommend", "listener-8"))
    assert f'"{before[0]}"' not in everything and '"listener-9"' not in everything
    assert served.get("/recommend/listener-9").json()["source"] == "popular"
    sample.run("export", "--out", sample.home / "lists.csv")
    exported = (sample.home / "lists.csv").read_text()
    assert f",{before[0]}," not in exported and "\nlistener-9," not in exported and "\n'=1+1," in exported
    assert count_matches(sample, "(a:Annotation) WHERE NOT (a)<-[:MADE]-() OR NOT (a)-[:ON]->()") == 0


def test_it_retrains_by_itself_and_keeps_few_versions(sample, served):
    newest = served.admin.get("/admin/models").json()["models"][0]["version"]
    with sample.serve(WHYLDR_RETRAIN_AFTER="2", WHYLDR_KEEP_VERSIONS="1") as eager:
        wait_until(lambda: get_model_version(eager) > newest, 120)
        wait_until(lambda: len(list((sample.home / "models").glob("*/"))) == 1)
    (only,) = served.admin.get("/admin/models").json()["models"]
    assert (only["cause"], only["version"]) == ("retrain", newest + 1)
    assert count_matches(sample, "(:WhyldrChange)") == 0


def test_lost_files_are_rebuilt_with_the_stored_weights(sample):
    before = sample.run_json("recommend", "listener-10")
    shutil.rmtree(sample.home / "models")
    assert sample.run_json("recommend", "listener-10") == approximate_scores(before)
