"""A shop's lists and rules over HTTP, on synthetic purchases with times, ratings and properties."""

import csv
import random
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import polars as pl
import pytest
import whyldr
from support.lists import check_answer
from support.processes import Store, approximate_scores

DEPARTMENTS = ["garden", "kitchen", "music", "sport"]
USER_COUNT, PRODUCT_COUNT, DAY_COUNT = 240, 30, 360  # the products of each department
START_TIME, DAY = 1_700_000_000, 86_400
USER_LIST = "/recommend/u0"  # who shops in the garden department
ITEM_LISTS = [USER_LIST, "/trending", "/similar/Item/garden-1"]
DATASET = """
types = { User = "U", Item = "R", Department = "D" }
recommend = { target = ["User-[BOUGHT]-Item"] }

[[nodes]]
file = "items.csv"
id = "Item:item"
name = "name"
properties = { price = "number", released = "date", brand = "text" }

[[edges]]
file = "items.csv"
relation = "SOLD_IN"
from = "Item:item"
to = "Department:department"

[[edges]]
file = "orders.csv"
relation = "BOUGHT"
from = "User:user"
to = "Item:item"
time = "time"
basket_id = "order"

[[edges]]
file = "ratings.csv"
relation = "RATED"
from = "User:user"
to = "Item:item"
rating = "stars"
scale = [1, 5]
time = "time"
"""


def write_dataset(directory):
    """A user buys in one department. Products 0 and 1 sell together, 2 monthly, and each hit in one week."""
    generator = random.Random(0)
    items, orders, ratings = ["item,name,department,price,released,brand"], [], ["user,item,stars,time"]
    for department in DEPARTMENTS:
        for index in range(PRODUCT_COUNT):
            properties = f"{index + 1},{2000 + index % 20}-06-01,{'Acme' if index % 2 else 'Bolt'}"
            items.append(f"{department}-{index},{department.title()} product {index},{department},{properties}")
    items += ["old-hit,Old hit,music,,,", "new-hit,New hit,music,,,"]
    for user in range(USER_COUNT):
        department = DEPARTMENTS[user % len(DEPARTMENTS)]
        indices = generator.sample(range(3, PRODUCT_COUNT), 8)
        baskets = [(generator.randrange(DAY_COUNT), [f"{department}-{index}"]) for index in indices]
        baskets += [(day, [f"{department}-2"]) for day in range(user % 30, DAY_COUNT, 30) if user % 5 == 0]
        baskets += [(generator.randrange(DAY_COUNT), [f"{department}-0", f"{department}-1"])] * (user % 3 == 1)
        baskets += [(user % 7, ["old-hit"])] * (user % 3 > 0) + [(DAY_COUNT - user % 7, ["new-hit"])] * (user % 3 == 1)
        for number, (day, products) in enumerate(baskets):
            orders += [f"u{user},{item},{START_TIME + day * DAY + number},{user}-{number}" for item in products]
        for day, (item,) in baskets[:3]:
            ratings.append(f"u{user},{item},5,{START_TIME + (day + 1) * DAY}")
        disliked_item = f"{DEPARTMENTS[(user + 1) % len(DEPARTMENTS)]}-{indices[0]}"
        ratings.append(f"u{user},{disliked_item},1,{START_TIME + baskets[0][0] * DAY}")
    tables = {"items.csv": items, "orders.csv": ["user,item,time,order", *orders], "ratings.csv": ratings}
    for name, lines in (tables | {"dataset.toml": [DATASET]}).items():
        (directory / name).write_text("\n".join(lines) + "\n")


@pytest.fixture(scope="module")
def shop(database, tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("shop"), database)
    store.clear()
    write_dataset(store.home)
    store.run("load", store.home / "dataset.toml")
    store.run("train")
    return store


@pytest.fixture(scope="module")
def server(shop):
    with shop.serve(WHYLDR_RETRAIN_AFTER="0") as client:
        yield client


def get_answer(client, path, /, **options):
    answer = client.get(path, params=options).raise_for_status().json()
    check_answer(answer)
    return answer


def post_ids(client, path, **body):
    return [item["id"] for item in client.post(path, json=body).raise_for_status().json()["items"]]


def get_linked_items(shop, user, relation="BOUGHT", max_weight=1_000):
    query = f"MATCH (:User {{id: $user}})-[edge:{relation}]->(item) WHERE coalesce(edge.weight, 1) <= $max_weight"
    return {row["id"] for row in shop.database.query(f"{query} RETURN item.id AS id", user=user, max_weight=max_weight)}


def get_departments(ids):
    return {id.partition("-")[0] for id in ids if not id.endswith("hit")}


def write_edges(server, relation, user, items, **fields):
    rows = [{"relation": relation, "from": user, "to": item} | fields for item in items]
    return server.post("/edges", json=rows).raise_for_status().json()["changed"]


# These tests read the data as it was loaded. Those that write come after them.


def test_every_interface_gives_the_same_lists(shop, server, monkeypatch):
    for name, value in shop.env.items():
        monkeypatch.setenv(name, value)
    graphs = whyldr.read_neo4j(), whyldr.read_dataset(shop.home / "dataset.toml")
    models = [whyldr.train_model(graph) for graph in graphs]
    cases = [
        (USER_LIST, ["recommend", "u0"], "recommend_items", ["u0"]),
        ("/recommend/unknown", ["recommend", "unknown"], "recommend_items", ["unknown"]),
        (f"{USER_LIST}/repeat", ["recommend", "u0", "--repeat"], "recommend_repeats", ["u0"]),
        ("/trending", ["trending"], "list_trending_items", []),
        ("/similar/Item/garden-5", ["similar", "garden-5"], "find_similar_items", ["garden-5"]),
        ("/complementary/Item/garden-0", ["complementary", "garden-0"], "find_complementary_items", ["garden-0"]),
        ("/audience/Item/garden-5", ["audience", "garden-5"], "find_audience", ["garden-5"]),
    ]
    for path, command, method, arguments in cases:
        is_audience = method == "find_audience"
        options = {"n": 7, "reason": True} | ({} if is_audience else {"where": "price > 1", "diversity": 0.2})
        flags = ["-n", 7, "--reason", *([] if is_audience else ["--where", "price > 1", "--diversity", 0.2])]
        answer = get_answer(server.admin, path, **options)
        assert answer["items"] and shop.run_json(*command, *flags) == answer
        expected = [(each["id"], each["score"], each["reason"]["text"]) for each in approximate_scores(answer)["items"]]
        for model in models:
            frame = getattr(model, method)(*arguments, **options)
            assert frame.select("user" if is_audience else "item", "score", "reason").rows() == expected, path


def test_trending_is_recent_and_is_an_unknown_users_list(server):
    answer = get_answer(server, "/trending", n=50, reason=True)
    ids = [item["id"] for item in answer["items"]]
    assert answer["source"] == "trending" and ids[0] == "new-hit" and "old-hit" not in ids
    assert answer["items"][1]["reason"]["kind"] == "trending"
    assert get_answer(server, "/recommend/unknown", n=50, reason=True) == answer | {"user": "unknown"}


def test_repeat_list_leads_with_the_monthly_purchase(shop, server):
    items = get_answer(server, f"{USER_LIST}/repeat", n=100, reason=True)["items"]
    assert {item["id"] for item in items} <= get_linked_items(shop, "u0")
    assert (items[0]["id"], items[0]["reason"]["kind"]) == ("garden-2", "repeat")
    assert "every month" in items[0]["reason"]["text"]
    assert server.get_ids("/recommend/unknown/repeat") == []


def test_exclude_seen_overrides_the_dataset_and_never_lists_a_dislike(shop, server):
    bought, disliked = get_linked_items(shop, "u0"), get_linked_items(shop, "u0", "RATED", 1)
    unseen, every = (set(server.get_ids(USER_LIST, n=1000, exclude_seen=value)) for value in (True, False))
    assert every - unseen == bought and disliked and not disliked & every
    assert set(server.get_ids(USER_LIST, n=1000)) == unseen


def test_posted_items_count_for_one_list(server):
    expected = server.get_ids(USER_LIST, n=200)
    assert post_ids(server, USER_LIST, n=200) == expected
    assert post_ids(server, USER_LIST, n=200, exclude=[f"absent-{index}" for index in range(10_000)]) == expected
    ids = post_ids(server, USER_LIST, n=200, items=["sport-0", "sport-5", "sport-6"])
    assert "sport-0" not in ids and ids.index("sport-1") < expected.index("sport-1")
    assert server.get_ids(USER_LIST, n=200) == expected


def test_complement_is_bought_in_the_same_basket(server):
    (item,) = get_answer(server, "/complementary/Item/garden-0", n=1, reason=True)["items"]
    assert (item["id"], item["reason"]["text"]) == ("garden-1", "Often bought with Garden product 0")
    assert server.get("/complementary/Item/absent").status_code == 404
    assert server.get("/complementary/User/u0").status_code == 422


def test_audience_needs_the_admin_key(shop, server):
    path = "/audience/Item/kitchen-5"
    assert [client.get(path).status_code for client in (server.anonymous, server)] == [401, 403]
    users = get_answer(server.admin, path)["items"]
    assert [int(user["id"][1:]) % len(DEPARTMENTS) for user in users] == [DEPARTMENTS.index("kitchen")] * 10
    (item,) = get_answer(server, f"/recommend/{users[0]['id']}", candidates="kitchen-5")["items"]
    assert item["score"] == pytest.approx(users[0]["score"], abs=1e-5)
    assert not any("kitchen-5" in get_linked_items(shop, user["id"]) for user in users)


def test_similar_list_omits_a_users_items(shop, server):
    path, excluded = "/similar/Item/garden-1", get_linked_items(shop, "u0") | get_linked_items(shop, "u0", "RATED", 1)
    ids = server.get_ids(path, n=1000)
    assert server.get_ids(path, n=1000, user="u0") == [id for id in ids if id not in excluded] != ids
    assert server.get_ids(path, n=1000, user="unknown") == ids


def test_reason_cites_only_the_users_own_positive_evidence(shop, server):
    kinds = set()
    for user in (f"u{index}" for index in range(12)):
        bought = get_linked_items(shop, user)
        for reason in (item["reason"] for item in get_answer(server, f"/recommend/{user}", reason=True)["items"]):
            kinds.add(reason["kind"])
            for node in reason["nodes"]:
                assert node["name"] in reason["text"] and len(reason["text"]) <= 120
                assert node["id"] in {"Item": bought, "Department": DEPARTMENTS}[node["label"]]
    assert "item" in kinds


@pytest.mark.parametrize("path", ITEM_LISTS)
def test_filters_keep_the_order_and_scores(server, path):
    fields = ["price", "released", "brand"]
    pins = ["sport-9", "new-hit"] if path.startswith("/similar") else []  # that list ends before them
    items = get_answer(server, path, n=1000, fields=fields, pin=pins)["items"]
    by_id = {item["id"]: item["properties"] for item in items}
    assert by_id["sport-9"]["released"].startswith("2009-06-01") and by_id["new-hit"] == dict.fromkeys(fields)
    products = {id for id in by_id if not id.endswith("hit")}
    departments = ["Department:garden", "Department:sport"]
    linked_ids = {id for id in by_id if id.startswith(("garden", "sport"))}
    for options, expected_ids in [
        ({"where": ["price >= 10", "price<12"]}, {id for id in products if by_id[id]["price"] in (10, 11)}),
        ({"where": "brand != Acme"}, {id for id in products if by_id[id]["brand"] == "Bolt"}),
        ({"where": "released > 2018-01-01"}, {id for id in products if by_id[id]["released"] > "2018"}),
        ({"linked_any": departments}, linked_ids),
        ({"not_linked": departments}, by_id.keys() - linked_ids),
    ]:
        answer = get_answer(server, path, n=1000, fields=fields, pin=pins, **options)
        assert (
            expected_ids
            and [item for item in items if item["id"] in expected_ids] == (approximate_scores(answer)["items"])
        )


@pytest.mark.parametrize("path", [*ITEM_LISTS, f"{USER_LIST}/repeat", "/complementary/Item/garden-0"])
@pytest.mark.parametrize(
    ("query", "expected_text"),
    [
        ("linkd=Department:garden", "Did you mean 'linked'"),
        ("where=prize>3", "Did you mean 'price'?"),
        ("fields=brnd", "Did you mean 'brand'?"),
        ("hide=outofstock", "No Item has the property 'outofstock'"),
        ("hide=price", "holds number values"),
        ("where=price=cheap", "holds number values"),
        ("where=price", "write a column"),
        ("diversity=2", "diversity"),
    ],
)
def test_bad_option_is_refused_by_name(server, path, query, expected_text):
    response = server.get(f"{path}?{query}")
    assert response.status_code == 422 and expected_text in response.json()["detail"]


@pytest.mark.parametrize("path", ["/recommend", USER_LIST, "/batch/recommend"])
def test_unknown_option_in_a_body_is_refused_by_name(server, path):
    response = server.post(path, json={"reasons": True})
    assert response.status_code == 422 and "Did you mean 'reason'" in response.json()["detail"]


def test_diversity_mixes_departments_on_disjoint_pages(server):
    path = "/similar/Item/garden-5"
    assert (
        get_departments(server.get_ids(path, n=8))
        == {"garden"}
        < get_departments(server.get_ids(path, n=8, diversity=0.9))
    )
    pages = [id for offset in range(0, 140, 35) for id in server.get_ids(path, n=35, offset=offset, diversity=0.5)]
    assert pages == server.get_ids(path, n=140, diversity=0.5) and sorted(pages) == sorted(server.get_ids(path, n=1000))


def test_evaluation_splits_by_time_by_default(shop):
    report_path, details_directory = shop.home / "report.html", shop.home / "details"
    metrics = shop.run_json("evaluate", "--report", report_path, "--details", details_directory)
    assert metrics["split"] == "time" and "whyldr evaluation" in report_path.read_text()
    assert metrics["models"]["auto"]["ndcg"] > 1.5 * metrics["models"]["popular"]["ndcg"]
    users = pl.read_csv(details_directory / "users.csv").filter(model="auto")
    assert users.group_by("fold").agg(pl.mean("ndcg"))["ndcg"].mean() == pytest.approx(
        metrics["models"]["auto"]["ndcg"], abs=1e-4
    )
    with (details_directory / "folds.csv").open() as file:
        parts = [(row["item"], row["part"]) for row in csv.DictReader(file)]
    assert {pair for pair in parts if pair[0].endswith("hit")} == {("old-hit", "1"), ("new-hit", "5")}


def test_written_purchase_changes_the_list_at_once(server):
    path = "/recommend/buyer"
    assert write_edges(server, "BOUGHT", "buyer", ["music-5", "music-6"])
    assert get_answer(server, path)["source"] == "personal" and get_departments(server.get_ids(path, n=5)) == {"music"}
    assert set(server.get_ids(f"{path}/repeat")) == {"music-5", "music-6"}
    assert not write_edges(server, "BOUGHT", "buyer", ["music-5"])
    assert write_edges(server, "BOUGHT", "buyer", ["music-5"], weight=-1, basket_id="return")
    assert server.get_ids(f"{path}/repeat") == ["music-6"]


def test_written_ratings_change_the_list_at_once(server):
    rated = [f"sport-{index}" for index in range(5, 10)]
    write_edges(server, "BOUGHT", "critic", ["garden-5"])
    ranks = []
    for stars in (5, 1):
        assert write_edges(server, "RATED", "critic", rated, weight=stars)
        answer = get_answer(server, "/recommend/critic", n=1000, reason=True, exclude_seen=False)
        ids = [item["id"] for item in answer["items"]]
        ranks.append(sum(ids.index(f"sport-{index}") for index in range(10, PRODUCT_COUNT)))
    assert ranks[0] < ranks[1] and not set(rated) & set(ids)
    assert not set(rated) & {node["id"] for item in answer["items"] for node in item["reason"]["nodes"]}
    response = server.post("/edges", json=[{"relation": "RATED", "from": "critic", "to": "sport-5", "weight": 50}])
    assert response.status_code == 422


def test_new_item_is_recommended_and_similar_before_training(server):
    for department in ("garden", "sport"):
        node = {"name": f"{department.title()} product deluxe"}
        server.put(f"/nodes/Item/{department}-new", json=node).raise_for_status()
        write_edges(server, "SOLD_IN", f"{department}-new", [department])
    for user, department in (("u4", "garden"), ("u7", "sport")):  # who have bought the other recent item
        answer = get_answer(server, f"/recommend/{user}", new_item_count=1)
        assert answer["model"] == 1 and f"{department}-new" in [item["id"] for item in answer["items"]]
    answer = get_answer(server, "/similar/Item/garden-new", n=5)
    assert answer["source"] == "personal" and get_departments(item["id"] for item in answer["items"]) == {"garden"}
    pages = [id for offset in range(0, 200, 10) for id in server.get_ids(USER_LIST, offset=offset, new_item_count=1)]
    assert sorted(pages) == sorted(server.get_ids(USER_LIST, n=1000))


def test_lists_stay_correct_during_writes(shop, server):
    """Readers take no lock. The writes add and delete nodes, and change no score of the user u1."""
    expected_ids, excluded = server.get_ids("/recommend/u1", n=1000), get_linked_items(shop, "u1")

    def write_changes():
        for index in range(40):
            item, properties = f"added-{index}", {"price": index, f"flag_{index}": True}
            server.admin.put(f"/nodes/Item/{item}", json={"properties": properties}).raise_for_status()
            write_edges(server.admin, "SOLD_IN", item, [DEPARTMENTS[index % 4]])
            write_edges(server.admin, "BOUGHT", f"writer-{index % 7}", [item, f"kitchen-{index % PRODUCT_COUNT}"])
            if index % 3 == 2:
                server.admin.delete(f"/nodes/Item/added-{index - 1}").raise_for_status()
                server.admin.delete(f"/nodes/User/writer-{index % 7}").raise_for_status()

    def read_until_done(path, options):
        answers = []
        while not writer.done():
            answers.append(get_answer(server, path, **options))
        return answers

    requests = [
        ("/recommend/u1", {"n": 1000}),
        ("/recommend/u1", {"n": 200, "where": "price >= 0", "not_linked": "Department:music", "reason": True}),
        ("/recommend/u1", {"new_item_count": 3, "diversity": 0.3, "explain": True, "fields": "price"}),
        ("/recommend/writer-1", {"n": 200, "explain": True, "reason": True}),
        ("/similar/Item/kitchen-3", {"n": 200, "user": "writer-2", "reason": True}),
        ("/similar/Item/kitchen-3", {"path": "RUR"}),
    ]
    with ThreadPoolExecutor(len(requests) + 1) as pool:
        writer = pool.submit(write_changes)
        readers = [pool.submit(read_until_done, *request) for request in requests]
    writer.result()
    for (path, options), reader in zip(requests, readers, strict=True):
        assert len(reader.result()) > 2
        for items in (answer["items"] for answer in reader.result()):
            ids = [item["id"] for item in items]
            assert len(set(ids)) == len(ids) >= 10 and not (path.endswith("u1") and excluded & set(ids))
            assert "diversity" in options or all(left["score"] >= right["score"] for left, right in pairwise(items))
    for answer in readers[0].result():
        assert [item["id"] for item in answer["items"] if not item["id"].startswith("added")] == expected_ids
    for user in ("u1", "writer-1"):  # a process that replays the whole log at once
        expected = approximate_scores(get_answer(server, f"/recommend/{user}", n=1000))
        assert shop.run_json("recommend", user, "-n", 1000) == expected


@pytest.mark.parametrize(
    ("path", "method"),
    [
        ("User-Item-[NEXT]->Item@2visits", None),
        ("User-[BOUGHT]-Item@7days", "trending"),
        ("User-[BOUGHT]-Item", "factors"),
        ("User-[BOUGHT]-Item", "user-ridge"),
        ("User-[BOUGHT]-Item", "item-ridge"),
    ],
)
def test_admin_adds_a_component(shop, server, path, method):
    body = {"path": path, "method": method}
    preview = server.admin.post("/admin/preview/metapath", json=body).raise_for_status().json()
    name = preview["component"]
    assert name.startswith(f"{method or 'walk'}:") and name.partition("@")[2] == path.partition("@")[2]
    assert preview["samples"] and shop.run_json("metapaths", "show", name)["cypher"] == preview["cypher"]
    assert shop.database.query(preview["cypher"])
    assert name in shop.run_json("metapaths", "add", name)["weights"]

    weights = server.admin.get("/admin/weights").json()["weights"]
    only_added = dict.fromkeys(weights, 0.0) | {name: 1.0}
    server.admin.put("/admin/weights", json={"weights": only_added}).raise_for_status()
    try:
        trial = {"user": "u0", "weights": only_added, "explain": True, "reason": True}
        items = get_answer(server, USER_LIST, explain=True, reason=True)["items"]
        previewed_items = server.admin.post("/admin/preview/weights", json=trial).json()["items"]
        assert [item["id"] for item in items] == [item["id"] for item in previewed_items]
        assert items[0]["why"][0]["component"] == name or method == "trending"  # which alone is no personal list
        assert items[0]["why"][0]["contribution"] == pytest.approx(items[0]["score"], abs=1e-5)
        assert method == "trending" or get_departments(item["id"] for item in items[:3]) == {"garden"}
        assert server.admin.get(USER_LIST, params={"explain": True}).is_success
    finally:
        version = server.admin.get("/admin/weights").json()["model"] - 1
        server.admin.post(f"/admin/models/{version}/activate").raise_for_status()
