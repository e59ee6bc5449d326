"""The everyday commands, routes and Python calls, on synthetic tags and shops of several sizes and on real tasks."""

import time
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import cycle
from urllib.parse import quote

import numpy as np
import polars as pl
import whyldr
from whyldr.library.model import Model

from benchmarks import common, synthetic
from benchmarks.common import format_duration, measure_command, measure_seconds, sample_ids
from benchmarks.http_load import encode_request, encode_requests, send_requests

DEFAULT_TASKS = ("shop-new",)
REQUEST_COUNT = 40
BATCH_SIZE = 1_000
JOB_TIMEOUT_SECONDS = 3_600
RULES = {"boost": "2:price > 20", "max_per": "3:price", "where": "price < 90"}


def run_suite(options):
    for size in options.sizes:
        print(f"\nSynthetic shop, {size:g}×")
        with common.open_scratch_store() as store:
            _measure_features(store, synthetic.write_shop(size, store.home))
        print(f"\nSynthetic tags, {size:g}×")
        with common.open_scratch_store() as store:
            synthetic.generate_tagging(size).write_parquet(source := store.home / "synthetic.parquet")
            _measure_features(store, source, min(size, 1))
    for task_directory in common.list_task_directories(options, DEFAULT_TASKS):
        print(f"\n{task_directory.name}")
        with common.open_scratch_store() as store:
            _measure_features(store, task_directory / "dataset.toml")


def _measure_features(store, source, later_load_size=None):
    _time_command(store, "load", source)
    _time_command(store, "train")
    recommender = common.open_store_recommender(store)
    graph = recommender.model.graph
    users, items = (
        list(common.sample_histories(graph, BATCH_SIZE, 0)),
        sample_ids(graph, recommender.item_label, BATCH_SIZE),
    )
    has_prices = "price" in graph.nodes[recommender.item_label].properties
    _time_commands(store, recommender, users[0], items)
    _time_python(store, Model(**vars(recommender.model)), users, items, has_prices)
    with store.serve(WHYLDR_RETRAIN_AFTER="0") as served:
        _time_reads(served, recommender, users, items)
        if not graph.schema.annotations:
            _time_scenarios(store, served, users, items)
        _time_writes(served, recommender, users, items)
        if later_load_size:
            _time_reads_during_load(store, served, users, later_load_size)
        job, seconds = common.time_call(
            lambda: served.wait_for_job(
                served.admin.post("/admin/metapaths", json={"path": "UR", "method": "user-knn"}), JOB_TIMEOUT_SECONDS
            )
        )
        assert job["state"] == "done", job
        print(f"POST /admin/metapaths, until its job is done: {format_duration(seconds)}")
    _time_command(store, "metapaths", "remove", "user-knn:UR")
    _time_command(store, "train", "--from-model", store.home / "saved")
    _time_command(store, "db", "backup", store.home / "backup.whyldr")
    _time_command(store, "db", "restore", store.home / "backup.whyldr", "--yes")
    _time_command(store, "train", "--preset", "hm")
    _time_command(store, "evaluate", "--core", "2")


def _time_command(store, *arguments):
    words = (getattr(argument, "name", argument) for argument in arguments)
    print(f"whyldr {' '.join(words)}: {measure_command(store, *arguments)}")


def _time_commands(store, recommender, user, items):
    export = "export", "--out", store.home / "lists.csv"
    for arguments in (
        ["status"],
        ["recommend", user],
        ["recommend", user, "--explain"],
        ["recommend", "--item", items[0], "--item", items[1], "--reason"],
        ["trending"],
        ["similar", items[0]],
        ["complementary", *items[:3]],
        ["audience", items[0]],
        export,
        [*export, "-n", "101"],
        [*export, "--names", "--reason"],
        ["export", "--to-neo4j"],
        ["project", "RT" if recommender.schema.tag else "UR", "--out", store.home / "walks.csv"],
        ["metapaths", "list"],
        ["metapaths", "show", "URUR"],
    ):
        _time_command(store, *arguments)


def _time_python(store, model, users, items, has_prices):
    users, items, model_directory = users[:REQUEST_COUNT], items[:REQUEST_COUNT], store.home / "saved"
    for title, function, arguments in (
        ("recommend_items(user)", model.recommend_items, users),
        ("recommend_items(items=)", lambda item: model.recommend_items(items=[item]), items),
        ("recommend_items()", model.recommend_items, [None] * 3),
        ("recommend_items(user, pin=)", partial(model.recommend_items, pin=items[:2]), users),
        *[("recommend_items(user, boost=, max_per=, where=)", partial(model.recommend_items, **RULES), users)]
        * has_prices,
        *[("recommend_items(boost_by=)", partial(model.recommend_items, boost_by="price"), [None])] * has_prices,
        ("find_complementary_items(cart)", model.find_complementary_items, [items[:5]] * 5),
        ("find_audience", model.find_audience, items[:5]),
        (
            "evaluate_models(models=, test=)",
            lambda test: whyldr.evaluate_models(model.graph, models=model, test=test),
            [pl.DataFrame({"user": users, "item": items})],
        ),
        ("find_similar_items", model.find_similar_items, items),
        ("explain_recommendation", partial(model.explain_recommendation, users[0]), items),
        ("save_model", partial(whyldr.save_model, model), [model_directory]),
        ("load_model", whyldr.load_model, [model_directory] * 3),
    ):
        _print_times(title, [measure_seconds(partial(function, argument)) for argument in arguments])


def _time_reads(served, recommender, all_users, all_items):
    users, items, graph = all_users[:REQUEST_COUNT], all_items[:REQUEST_COUNT], recommender.model.graph
    user_label, item_label, tag_label = recommender.user_label, recommender.item_label, graph.schema.tag
    queries = "", "?n=1000", "?reason=true", "?explain=true", "?diversity=0.5", "?new_item_count=2"
    ids_by_path = {
        **{f"/recommend/{{}}{query}": users for query in queries},
        "/recommend/{}/users": users,
        **({"/recommend/{}/repeat": users} if graph.timeline.span else {}),
        **({f"/recommend/{{}}/tags?item={items[0]}": users} if graph.schema.annotations else {}),
        f"/similar/{user_label}/{{}}": users,
        **{f"/{route}/{item_label}/{{}}": items for route in ("similar", "complementary", "nodes")},
        f"/admin/search?label={item_label}&q={{}}": items,
        f"/admin/nodes/{user_label}/{{}}": users,
        **{path: range(5) for path in ("/trending", "/admin/schema", "/admin/metapaths", "/admin/models", "/metrics")},
    }
    if tag_label:
        hub_tag = recommender.catalog.search_nodes(tag_label, "", 1)[0]["id"]
        ids_by_path |= {
            f"/recommend/{{}}?tag={quote(hub_tag)}": users,
            f"/similar/{item_label}/{{}}?path=RTR": items,
            f"/similar/{tag_label}/{{}}": sample_ids(graph, tag_label, REQUEST_COUNT),
            f"/admin/nodes/{tag_label}/{{}}": [hub_tag] * 5,
        }
    for path, ids in ids_by_path.items():
        _time_requests(served, f"GET {path}", encode_requests(path, ids))
    audience_paths = [f"/audience/{item_label}/{quote(item, safe='')}" for item in items[:5]]
    times = [measure_seconds(lambda path=path: served.admin.get(path).raise_for_status()) for path in audience_paths]
    _print_times("GET /audience", times)
    for path, bodies in {
        "/recommend": [{"items": all_items[start : start + 20]} for start in range(REQUEST_COUNT)],
        "/complementary": [{"items": all_items[start : start + 5]} for start in range(REQUEST_COUNT)],
        "/batch/recommend": [{"users": all_users}] * 3,
        "/admin/preview/weights": [{"user": user, "weights": recommender.model.get_weights()} for user in users],
        "/admin/preview/metapath": [{"path": path} for path in ("URUR", "RUR", "URURUR")],
    }.items():
        _time_requests(served, f"POST {path}", [encode_request(path, body) for body in bodies])
    for option in ("reason", "explain"):
        bodies = ({"items": all_items[start : start + 3], option: True} for start in range(REQUEST_COUNT))
        _time_requests(
            served, f"POST /recommend with {option}", [encode_request("/recommend", body) for body in bodies]
        )


def _time_scenarios(store, served, users, items):
    """A scenario with rules and an experiment, its lists, their clicks, and what is read from them."""
    prices = [{"id": item, "properties": {"price": index % 100 + 0.5}} for index, item in enumerate(items)]
    served.put("/nodes", json=prices).raise_for_status()
    scenario = {"options": RULES | {"pin": items[:1], "rotation": 0.5}, "value_property": "price"}
    _time_requests(served, "PUT /admin/scenarios", [encode_request("/admin/scenarios/home", scenario, "PUT")])
    _time_command(store, "experiments", "start", "holdout", "--scenario", "home")
    for query in (
        "scenario=home",
        "boost_by=price",
        "keep_candidates=true" + "".join(f"&candidates={quote(item)}" for item in items[:50]),
    ):
        _time_requests(served, f"GET /recommend/{{}}?{query[:20]}", encode_requests(f"/recommend/{{}}?{query}", users))
    visitors = [f"visitor-{index}" for index in range(REQUEST_COUNT)]
    answers = [served.get(f"/recommend/{visitor}?scenario=home").raise_for_status().json() for visitor in visitors]
    clicks = [
        {
            "user": visitor,
            "item": answer["items"][0]["id"],
            "type": "view",
            "recommendation_id": answer["recommendation_id"],
        }
        for visitor, answer in zip(visitors, answers, strict=True)
    ]
    views = [{"user": user, "item": item, "type": "view"} for user, item in zip(users, items, strict=False)]
    for title, requests in {
        "POST /events, one click": [encode_request("/events", [click]) for click in clicks],
        f"POST /events, {len(views):,} views": [encode_request("/events", views)],
        "GET the list of a visitor who has just clicked": encode_requests("/recommend/{}?scenario=home", visitors),
        "POST /users/{}/merge": [
            encode_request(f"/users/{quote(user)}/merge", {"from": visitor})
            for user, visitor in zip(users, visitors, strict=False)
        ],
        "GET /admin/scenarios/{}/metrics": encode_requests("/admin/scenarios/{}/metrics", ["home"] * 3),
        "GET /admin/experiments/{}": encode_requests("/admin/experiments/{}", ["holdout"] * 3),
    }.items():
        _time_requests(served, title, requests)
    for arguments in (
        ["recommend", users[0], "--scenario", "home"],
        ["export", "--out", store.home / "mail.csv", "--scenario", "home"],
        ["scenarios", "metrics", "home"],
        ["experiments", "show", "holdout"],
        ["experiments", "stop", "holdout"],
        ["users", "export", users[0]],
    ):
        _time_command(store, *arguments)


def _time_writes(served, recommender, users, items):
    """Each batch has one new item in ten."""
    deletions, sampled_users, user_label = [], users[:REQUEST_COUNT], recommender.user_label
    for turn in range(5):
        chosen_items = [
            items[(row - turn) % len(items)] if row % 10 else f"new {turn} {row}" for row in range(len(users))
        ]
        path, rows = common.build_event_write(recommender.schema, zip(users, chosen_items, strict=True))
        deletions.append(encode_request(path, rows, "DELETE"))
        rows = [row | {"tags": [f"tag-{index}"]} for index, row in enumerate(rows)] if path == "/annotations" else rows
        _time_requests(served, f"POST {path}", [encode_request(path, rows)])
        _time_requests(served, "GET a list, after it", encode_requests("/recommend/{}", sampled_users))
    feeds = [[{"id": item, "properties": {"stock": count}} for item in items] for count in range(3)]
    for title, requests in {
        "GET an explained list": encode_requests("/recommend/{}?explain=true", sampled_users),
        "GET similar users": encode_requests(f"/similar/{user_label}/{{}}", sampled_users),
        f"DELETE {path}": deletions,
        f"PUT /nodes, {len(items):,} rows": [encode_request("/nodes", feed, "PUT") for feed in feeds],
        "GET a list with `where`": encode_requests("/recommend/{}?where=stock%3E0", sampled_users),
        "DELETE /nodes": [encode_request(f"/nodes/{user_label}/{user}", method="DELETE") for user in sampled_users],
        "PUT /admin/weights": [encode_request("/admin/weights", {"weights": recommender.model.get_weights()}, "PUT")],
    }.items():
        _time_requests(served, title, requests)


def _time_reads_during_load(store, served, users, size):
    """Of more synthetic data, whose users and items are all new."""
    table, requests, times = (
        synthetic.generate_tagging(size, seed=1),
        cycle(encode_requests("/recommend/{}", users)),
        [],
    )
    table.with_columns(pl.col("user", "item") + " new").write_parquet(path := store.home / "more.parquet")
    with ThreadPoolExecutor(1) as pool:
        loading = pool.submit(measure_command, store, "load", path)
        while not loading.done():
            times.extend(send_requests(served.url, [next(requests)]).latencies)
            time.sleep(0.05)
    loading.result()
    _print_times("GET a list, during a load", times)


def _time_requests(served, title, requests):
    _print_times(title, send_requests(served.url, requests).latencies)


def _print_times(title, times):
    print(f"{title}: {format_duration(np.median(times))}, at worst {format_duration(max(times))}")
