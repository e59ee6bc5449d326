"""Scenarios and experiments through HTTP, with two workers."""

import time
from collections import Counter, defaultdict
from random import Random

import pytest
from support.processes import Store, wait_until
from support.tea_shop import CUSTOMER_COUNT, PRICES, create_shop

SUMS = ("list_count", "click_count", "conversion_count", "value")
NEW_CONNECTION = {"Connection": "close"}  # so that either worker may answer
EVEN_SPLIT = {"a": {}, "b": {}}


@pytest.fixture(scope="module")
def shop(database, tmp_path_factory):
    return create_shop(Store(tmp_path_factory.mktemp("home"), database))


@pytest.fixture(scope="module")
def served(shop):
    with shop.serve("--workers", "2") as served:
        yield served


def put_scenario(served, name, **options):
    response = served.admin.put(f"/admin/scenarios/{name}", json={"options": options, "value_property": "price"})
    assert response.status_code == 200, response.text
    return response.json()


def get_list(served, user, scenario, **options):
    return served.get(f"/recommend/{user}", params={"scenario": scenario, **options}, headers=NEW_CONNECTION).json()


def list_ids(answer):
    return [item["id"] for item in answer["items"]]


def wait_for_workers():
    """The documented second, in which a change reaches every worker. Polling with lists would log them."""
    time.sleep(1)


def post_event(served, user, item, type, **fields):
    event = {"user": user, "item": item, "type": type, **fields}
    response = served.post("/events", json=[event], headers=NEW_CONNECTION)
    assert response.status_code == 200, response.text


def test_counts_equal_those_of_the_client(served):
    put_scenario(served, "counted", n=4, hide="sold_out")
    variants = {"a": {}, "b": {"options": {"where": "price < 20"}}, "c": {"holdout": True}}
    definition = {"name": "counted", "scenario": "counted", "metric": "value", "variants": variants}
    assert served.admin.post("/admin/experiments", json=definition).status_code == 201
    wait_for_workers()

    random, prices, expected = Random(0), dict(PRICES), Counter()
    by_variant, users, clicked, bought = defaultdict(Counter), defaultdict(set), set(), set()
    for step in range(100):
        answer = get_list(served, user := f"c{random.randrange(CUSTOMER_COUNT)}", "counted")
        assert all(PRICES[id] % 5 and (answer["variant"] != "b" or prices[id] < 20) for id in list_ids(answer))
        users[answer["variant"]].add(user)
        counts, item, action = Counter(list_count=1), random.choice(list_ids(answer)), random.random()
        if action < 0.4:
            for _ in range(2):
                post_event(served, user, item, "click", recommendation_id=answer["recommendation_id"])
            clicked.add((user, item))
            counts["click_count"] = 1
        expected += counts
        if 0.2 < action < 0.5 and (user, item) not in bought:
            post_event(served, user, item, "BOUGHT", weight=2, recommendation_id="expired")
            bought.add((user, item))
            counts += (conversion := Counter(conversion_count=1, value=2 * prices[item]))
            expected += conversion if (user, item) in clicked else Counter()
        by_variant[answer["variant"]] += counts
        if step == 50:
            prices = {id: price + 0.5 for id, price in prices.items()}
            served.put("/nodes", json=[{"id": id, "properties": {"price": price}} for id, price in prices.items()])

    def has_expected_metrics():
        metrics = served.admin.get("/admin/scenarios/counted/metrics").json()
        return {name: metrics[name] for name in SUMS} == expected

    assert all(expected[name] for name in SUMS) and sum(map(len, users.values())) == len(set.union(*users.values()))
    wait_until(has_expected_metrics)
    result = served.admin.post("/admin/experiments/counted/stop").json()
    for name, variant in result["variants"].items():
        assert Counter({key: variant[key] for key in SUMS}) == by_variant[name]
        assert variant["user_count"] == len(users[name])
    assert 'whyldr_scenario_lists{scenario="counted"} 100.0' in served.get("/metrics").text

    post_event(served, user, "p4", "BOUGHT")
    assert served.admin.get("/admin/experiments/counted").json() == result
    assert served.get("/admin/scenarios/counted/metrics").status_code == 403


def test_rotation_holds_across_workers(served):
    put_scenario(served, "rotated", n=5, rotation=0.5)
    wait_for_workers()
    (ignored,) = {id for _ in range(3) for id in list_ids(get_list(served, "c5", "rotated", n=1, rotation=0))}
    wait_until(lambda: served.admin.get("/admin/scenarios/rotated/metrics").json()["list_count"] == 3)
    wait_for_workers()
    assert ignored not in list_ids(get_list(served, "c5", "rotated"))
    assert ignored in list_ids(get_list(served, "c5", "rotated", rotation=0))


def test_an_experiment_on_versions_locks_its_scenario_until_a_variant_is_adopted(shop, served):
    saved = put_scenario(served, "versions", n=3, hide="sold_out")
    component = next(iter(served.admin.get("/admin/weights").json()["weights"]))
    assert served.admin.put("/admin/weights", json={"weights": {component: 2}}).json()["model"] == 2
    variants = {"new": {}, "old": {"model": 1, "options": {"n": 2, "where": "price > 3"}}}
    definition = {"name": "versions", "scenario": "versions", "variants": variants}
    assert served.admin.post("/admin/experiments", json=definition).status_code == 201
    for response in (
        served.admin.put("/admin/scenarios/versions", json={}),
        served.admin.delete("/admin/scenarios/versions"),
        served.admin.post("/admin/experiments", json=definition | {"name": "second"}),
    ):
        assert response.status_code == 409 and "'versions'" in response.json()["detail"]

    def list_variants():
        answers = [get_list(served, f"c{number}", "versions") for number in range(20)]
        return {(answer.get("variant"), answer.get("model"), len(answer.get("items", ()))) for answer in answers}

    wait_until(lambda: list_variants() == {("new", 2, 3), ("old", 1, 2)})
    assert served.get("/trending", params={"scenario": "versions"}).json()["variant"] == "new"
    assert served.admin.post("/admin/experiments/versions/stop", json={"adopt": "olde"}).status_code == 422
    assert "which activated version 1" in shop.run("experiments", "stop", "versions", "--adopt", "old")
    wait_until(lambda: list_variants() == {(None, 1, 2)})
    assert shop.run_json("scenarios", "show", "versions")["options"] == saved["options"] | {
        "n": 2,
        "where": ["price > 3"],
    }


def test_a_scenario_whose_node_disappears_keeps_filtering_and_is_reported(shop, served):
    assert served.post("/edges", json=[{"relation": "BY", "from": "p0", "to": "gone"}]).is_success
    wait_for_workers()
    put_scenario(served, "brand", linked="Brand:gone")
    assert served.delete("/nodes/Brand/gone").is_success
    wait_until(lambda: get_list(served, "nobody", "brand").get("items") == [])
    assert "Scenario brand: " in shop.run("status") and "gone" in shop.run("scenarios", "list")
    assert served.admin.delete("/admin/scenarios/brand").is_success
    assert served.admin.get("/admin/scenarios/brand").status_code == 404


@pytest.mark.parametrize(
    ("name", "body", "cause"),
    [
        ("wrong", {"options": {"hyde": "sold_out"}}, "Did you mean 'hide'?"),
        ("wrong", {"options": {"hide": "soldout"}}, "Did you mean 'sold_out'?"),
        ("wrong", {"options": {"n": 0}}, "n"),
        ("wrong", {"options": {"linked": "Brand:none"}}, "'none'"),
        ("wrong", {"options": {"scenario": "home"}}, "cannot name another"),
        ("wrong", {"value_property": "sold_out"}, "number property"),
        ("two words", {}, "cannot name a scenario"),
    ],
)
def test_a_wrong_scenario_is_refused_with_the_cause(served, name, body, cause):
    response = served.admin.put(f"/admin/scenarios/{name}", json=body)
    assert response.status_code == 422 and cause in response.json()["detail"]
    assert served.admin.get(f"/admin/scenarios/{name}").status_code == 404


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"scenario": "plainn"}, 404, "Did you mean 'plain'?"),
        ({"variants": {"a": {}}}, 422, "at least 2"),
        ({"variants": {"a": {"share": 0.9}, "b": {"share": 0.5}}}, 422, "sum to 1.4"),
        ({"variants": {"a": {}, "b": {"model": 99}}}, 422, "variants.b: There is no model version 99"),
        ({"variants": {"a": {}, "b": {"options": {"hide": "nothing"}}}}, 422, "variants.b: "),
        ({"metric": "value"}, 422, "value_property"),
    ],
)
def test_a_wrong_experiment_is_refused_with_the_cause(served, fields, status, cause):
    served.admin.put("/admin/scenarios/plain", json={})
    definition = {"name": "wrong", "scenario": "plain", "variants": EVEN_SPLIT} | fields
    response = served.admin.post("/admin/experiments", json=definition)
    assert response.status_code == status and cause in response.json()["detail"]
    assert served.admin.get("/admin/experiments/wrong").status_code == 404
