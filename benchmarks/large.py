"""A million synthetic users, 200,000 items and 20 million events with times, beside a tenth of that."""

from contextlib import ExitStack
from functools import partial

import numpy as np
import psutil

from benchmarks import common, synthetic
from benchmarks.common import format_duration, measure_command, print_ratio
from benchmarks.http_load import encode_request, encode_requests, measure_latency, send_requests
from tests.support.processes import ADMIN_KEY, API_KEY, start_service

SIZES = (100_000, 20_000, 2_000_000), (1_000_000, 200_000, 20_000_000)  # users, items, events
REQUEST_COUNT = 500


def run_suite(_):
    with ExitStack() as stack:
        stores = [stack.enter_context(common.open_managed_store()) for _ in SIZES]
        for store, size in zip(stores, SIZES, strict=True):
            synthetic.generate_events(*size).write_csv(path := store.home / "events.csv")
            print(f"{size[2]:,} events, load: {measure_command(store, 'load', path)}")
            measure_training(store, size)
        compare_serving(stores)


def measure_training(store, size):
    print(f"{size[2]:,} events, train: {measure_command(store, 'train')}")
    print(f"{size[2]:,} events, export: {measure_command(store, 'export', '--out', store.home / 'lists.parquet')}")
    print(f"{size[2]:,} events, recommend: {measure_command(store, 'recommend', 'user-7')}")
    print(f"{size[2]:,} events, model files: {common.count_model_bytes(store) / 2**30:.2f} GiB")
    store.stop_server()


def compare_serving(stores):
    random, keys = np.random.default_rng(0), {"WHYLDR_ADMIN_KEY": ADMIN_KEY, "WHYLDR_API_KEY": API_KEY}
    with ExitStack() as stack:
        servers = [stack.enter_context(start_service(store.env | keys, "serve")) for store in stores]
        user_lists, item_lists = (
            [[f"{name}-{row}" for row in random.integers(size[index], size=REQUEST_COUNT)] for size in SIZES]
            for index, name in enumerate(("user", "item"))
        )
        list_requests = [encode_requests("/recommend/{}", users) for users in user_lists]

        def compare_sizes(title, request_lists):
            pairs = zip(servers, request_lists, strict=True)
            times = common.interleave_measurements([partial(measure_latency, a.url, b) for a, b in pairs], 3)
            print_ratio(f"{title}, the large graph against the small", *times, 1 / 2)

        compare_sizes("A stored list", list_requests)
        visitors = (np.reshape(items, (-1, 5)).tolist() for items in item_lists)
        compare_sizes("A visitor", [[encode_request("/recommend", {"items": a}) for a in each] for each in visitors])
        for server, users, items in zip(servers, user_lists, item_lists, strict=True):
            relation = server.admin.get("/admin/schema").json()["relations"][0]["type"]
            edges = [{"relation": relation, "from": user, "to": item} for user, item in zip(users, items, strict=True)]
            seconds = send_requests(server.url, [encode_request("/edges", edges)]).seconds_per_request
            print(f"Writing {len(edges)} events: {format_duration(seconds)}")
        compare_sizes("A user who has just taken an item", list_requests)
        for server in servers:
            memory = psutil.Process(server.process.pid).memory_info()
            own_bytes = memory.rss - memory.shared
            print(f"A worker: {memory.rss / 2**30:.2f} GiB, of which {own_bytes / 2**30:.2f} its own")
