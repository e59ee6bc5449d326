"""Lists and their explanations over HTTP, on the sample. Nothing here writes."""

import csv
import re
from collections import defaultdict
from urllib.parse import quote

import polars as pl
import pytest
from support.lists import check_answer
from whyldr.metapath import cypher, parser
from whyldr.store.records import metadata

USER = "listener-12"
LIST = f"/recommend/{USER}"


def graph_ids(sample, query, **parameters):
    return {row["id"] for row in sample.database.query(query, **parameters)}


def seen(sample, user=USER):
    return graph_ids(sample, "MATCH (:User {id: $u})-[:LISTENED|MADE|ON*1..2]->(a:Artist) RETURN a.id AS id", u=user)


def test_a_long_list_is_the_catalogue_less_what_the_user_has(sample, served):
    answer = check_answer(served.get(LIST, params={"n": 1000}).json())
    assert (answer["user"], answer["source"], answer["model"]) == (USER, "personal", 1)
    keys = [(-item["score"], item["id"]) for item in answer["items"]]
    assert {id for _, id in keys} == graph_ids(sample, "MATCH (a:Artist) RETURN a.id AS id") - seen(sample)
    assert keys == sorted(keys)


def test_stored_pages_and_computed_ones_are_one_list(served):
    whole = served.get_ids(LIST, n=1000)
    assert served.get_ids(LIST) == whole[:10] == served.get_ids(LIST, explain=True)
    assert served.get_ids(LIST, n=20, offset=90) == whole[90:110]
    assert served.get_ids(LIST, n=3, exclude=[whole[0], whole[2], "nobody"]) == [whole[1], whole[3], whole[4]]
    assert served.get_ids(LIST, offset=10**6) == []


def test_the_command_line_and_the_export_give_the_same_lists(sample, served):
    assert sample.run_json("recommend", USER, "-n", 4) == served.get(LIST, params={"n": 4}).json()
    assert served.get_ids(LIST)[0] in sample.run("recommend", USER, "--explain")
    sample.run("export", "-n", 5, "--out", sample.home / "lists.csv")
    rows = list(csv.DictReader((sample.home / "lists.csv").read_text().splitlines()))
    assert list(rows[0]) == ["user", "item", "rank", "score"] and len(rows) == 5 * 400
    assert [row["item"] for row in rows if row["user"] == USER] == served.get_ids(LIST, n=5)
    sample.run("export", "-n", 120, "--out", sample.home / "lists.parquet")
    assert pl.read_parquet(sample.home / "lists.parquet").filter(user=USER)["item"].to_list() == served.get_ids(
        LIST, n=120
    )


def test_an_unknown_user_gets_the_most_popular(sample, served):
    answer = served.get("/recommend/nobody", params={"explain": True}).json()
    counted = sample.database.query(
        "MATCH (u:User)-[:LISTENED|MADE|ON*1..2]->(a:Artist) "
        "RETURN a.id AS id, count(DISTINCT u) AS users ORDER BY users DESC, id LIMIT 10"
    )
    assert answer["source"] == "popular"
    assert [item["id"] for item in answer["items"]] == [row["id"] for row in counted]
    assert [(why["component"], why["paths"]) for why in answer["items"][0]["why"]] == [("popular:UR", [])]


def test_filters_apply_before_the_cut_and_leave_scores_alone(sample, served):
    scores = {item["id"]: item["score"] for item in served.get(LIST, params={"n": 1000}).json()["items"]}
    tagged = graph_ids(sample, "MATCH (:Tag {id: 'metal'})<-[:WITH]-()-[:ON]->(a) RETURN a.id AS id")
    expected = [id for id in scores if id in tagged][:5]
    assert len(expected) == 5
    assert served.get_ids(LIST, n=5, tag=" METAL ") == expected == served.get_ids(LIST, n=5, linked="Tag:metal")
    answer = served.get(LIST, params={"candidates": [*expected[::-1], *seen(sample), "nothing"]}).json()
    assert [item["id"] for item in answer["items"]] == expected
    assert [item["score"] for item in answer["items"]] == pytest.approx([scores[id] for id in expected], abs=1e-5)
    assert served.get(LIST, params={"tag": "no such tag"}).status_code == 404


def test_a_visitor_gets_the_genre_of_their_items_or_tags(sample, served):
    jazz = graph_ids(sample, "MATCH (a:Artist {genre: 'jazz'}) RETURN a.id AS id")
    for body in ({"items": ["Miles Davis", "unknown"]}, {"tags": ["Jazz"]}):
        answer = served.post("/recommend", json=body | {"n": 5}).json()
        assert answer["source"] == "personal"
        assert {item["id"] for item in answer["items"]} <= jazz - set(body.get("items", []))
    assert served.post("/recommend", json={}).json()["source"] == "popular"
    assert set(served.get_ids("/similar/Artist/Miles Davis", n=5)) <= jazz - {"Miles Davis"}


def test_similar_nodes_of_any_type(sample, served):
    for path in ("/similar/Artist/AC/DC", "/similar/Artist/AC%2FDC"):
        answer = served.get(path, params={"path": "RTR"}).json()
        assert len(answer["items"]) == 10 and all(0 < item["score"] <= 1 for item in answer["items"])
    assert "bebop" in served.get_ids("/similar/Tag/jazz")
    assert USER not in served.get_ids(f"/similar/User/{USER}", n=1000)
    assert served.get("/similar/Tag/jazz", params={"path": "RTR"}).status_code == 422
    assert served.get("/similar/Artist/nobody").status_code == 404


def test_tags_and_people(sample, served):
    assert "jazz" in served.get_ids(f"{LIST}/tags", item="Miles Davis", n=3)
    friends = graph_ids(sample, "MATCH (:User {id: $u})-[:FRIEND]-(f) RETURN f.id AS id", u=USER)
    people = served.get_ids(f"{LIST}/users", n=1000)
    assert len(people) == 399 - len(friends) and not {USER, *friends} & set(people)
    slashed = served.get("/recommend/" + quote(f"{USER}/tags", safe="")).json()
    assert (slashed["user"], slashed["source"]) == (f"{USER}/tags", "popular")


def test_a_batch_is_its_users_lists(served):
    lists = served.post("/batch/recommend", json={"users": [USER, 7], "n": 3}).json()["lists"]
    assert lists == [served.get(path, params={"n": 3}).json() for path in (LIST, "/recommend/7")]


def explained(client):
    for user in (USER, "listener-3", "listener-250"):
        yield client.get(f"/recommend/{user}", params={"explain": True}).json()
    yield client.get(LIST, params={"explain": True, "offset": 150}).json()
    yield client.get(f"{LIST}/users", params={"explain": True, "n": 3}).json()
    yield client.get(f"{LIST}/tags", params={"explain": True, "n": 3, "item": "Björk"}).json()
    for body in ({"items": ["Björk", "AC/DC"]}, {"tags": ["jazz"]}):
        yield client.post("/recommend", json=body | {"explain": True}).json()


def test_contributions_sum_to_the_score_and_every_path_exists(sample, served):
    schema, checked = metadata.read_state(sample.database).schema, set()
    for answer in explained(served.admin):
        for item in check_answer(answer)["items"]:
            assert sum(why["contribution"] for why in item["why"]) == pytest.approx(item["score"], abs=1e-5)
            paths = [path for why in item["why"] for path in why["paths"]]
            assert bool(paths) == ("/browser/?" in item.get("browser", ""))
            assert paths or all(why["component"].startswith(("popular", "factors")) for why in item["why"])
            for path in paths:
                nodes, steps = path["nodes"], parser.parse_metapath(path["metapath"], schema)
                assert nodes[-1]["id"] == item["id"] and item["name"] in path["sentence"]
                for step, link, start, end in zip(steps, path["links"], nodes, nodes[1:], strict=False):
                    checked.add((step, start["id"], end["id"], link["walks"]))
    assert len(checked) > 100
    for step, start, end, walks in checked:
        events = step.is_item_link and parser.get_event_step(step, schema)
        path = (events.reversed(), events) if events else (step,)  # for a computed step, a user has both
        rows = sample.database.query(cypher.build_path_query(path, schema, "n0.id = $start"), start=start)
        counts = {row["target"]: row["walks"] for row in rows}
        assert counts[end] >= 1 if step.is_item_link else counts[end] == walks


def test_without_the_admin_key_other_users_are_counts(sample, served):
    counts = defaultdict(list)
    for answer in explained(served):
        query = "MATCH (:User {id: $user})-[:CREATED]->(p) RETURN p.id AS id"
        own_ids = {answer["user"], *graph_ids(sample, query, user=answer["user"])}
        for item in answer["items"]:
            assert "browser" not in item
            for path in (path for why in item["why"] for path in why["paths"]):
                personal_nodes = [node for node in path["nodes"] if node["label"] in ("User", "Playlist")]
                assert {node["id"] for node in personal_nodes if "id" in node} <= {*own_ids, item["id"]}
                assert not re.search(r"listener-\d+(?![\d'])", path["sentence"].replace(item["id"], ""))
                for node in personal_nodes:
                    counts[node["label"]] += [node["count"]] if "count" in node else []
    assert min(counts["User"]) >= 1 < max(counts["User"])


@pytest.mark.parametrize("query", ["n=0", "n=1001", "n=ten", "offset=-1", "linked=metal", "linked=Nothing:x"])
def test_a_bad_option_is_named(served, query):
    response = served.get(f"{LIST}?{query}")
    assert response.status_code == 422 and isinstance(response.json()["detail"], str)


def test_keys_and_hosts(sample, served):
    assert served.get(LIST, headers={"Host": "evil.example"}).status_code == 400
    assert served.get(LIST, headers={"Host": "localhost:1"}).status_code == 200
    assert served.anonymous.post("/edges", json=[]).status_code == 401
    assert served.site.post("/edges", json=[]).json() == {"changed": False}
    assert [client.get("/admin/weights").status_code for client in (served.anonymous, served, served.admin)] == [
        401,
        403,
        200,
    ]
    assert served.get("/%61dmin/weights").status_code == 404
    assert served.post("/signin", json={"token": "99999999999.0"}).status_code == 401
    assert not {"key-for-tests", sample.database.address.password} & set(served.log.read_text().split('"'))


def test_limits_on_size(served):
    assert served.site.post("/annotations", content=b" " * 10_000_001).status_code == 413
    response = served.site.post("/annotations", content=iter([b" " * 10**6] * 11))
    assert response.status_code == 413 and "10,000,000 bytes" in response.json()["detail"]
    assert "10000" in served.site.post("/annotations", json=[{"user": "a", "resource": "b"}] * 10_001).json()["detail"]
    assert "2,000 bytes" in served.site.post("/annotations", json=[{"user": "é" * 1001, "resource": "b"}]).text


def test_metrics_and_offline_docs(served):
    served.get(LIST)
    text = served.get("/metrics").text
    for line in (
        'whyldr_lists_total{source="personal"}',
        'route="recommend"',
        "whyldr_model_age_seconds",
        'whyldr_jobs{state="done"} 1',
    ):
        assert line in text
    assert "//" not in served.get("/docs").text.replace("// ", "")
    assert served.get("/static-offline-docs/swagger-ui-bundle.js").is_success


def test_the_command_leads_with_a_reason_that_has_a_path(sample):
    (item,) = sample.run_json("recommend", "listener-12", "-n", 1, "--explain")["items"]
    first = next(reason for reason in item["why"] if reason["paths"])
    assert first["sentence"] in sample.run("recommend", "listener-12", "-n", 1, "--explain").splitlines()[2]
