"""A day of synthetic traffic with no training: the time of lists before and after it, a restart, and the memory."""

import time

import numpy as np
import psutil
from whyldr.metapath import parser

from benchmarks import common
from benchmarks.common import format_duration, print_ratio
from benchmarks.http_load import encode_request, encode_requests, measure_latency, send_requests

EVENTS_PER_VISITOR, PURCHASE_SHARE = 5, 0.05
EVENTS_PER_REQUEST, CONNECTION_COUNT = 50, 4
CHUNK_VISITOR_COUNT, SAMPLE_SIZE = 10_000, 300


def run_suite(options):
    """The smallest of `--sizes` is the number of events, in millions."""
    visitor_count, random = int(min(options.sizes) * 1e6) // EVENTS_PER_VISITOR, np.random.default_rng(0)
    (task_directory, *_) = common.list_task_directories(options, ["electronics-visit"])
    with common.open_scratch_store() as store:
        store.run("load", task_directory / "dataset.toml")
        common.measure_command(store, "train")
        graph = common.open_store_recommender(store).model.graph
        target = parser.get_target(graph.schema)
        items, types = list(graph.nodes[target.end].ids), ["view", target.routes[0][0].relation.type]
        popularity = 1 / random.permutation(np.arange(10, len(items) + 10))

        def send_visits(url, visitors):
            """Returns the seconds that they took."""
            users = random.permutation(np.repeat(visitors, EVENTS_PER_VISITOR)).tolist()
            rows = random.choice(len(items), len(users), p=popularity / popularity.sum())
            events = [
                {"user": user, "item": items[row], "type": types[is_purchase]}
                for user, row, is_purchase in zip(
                    users, rows, (random.random(len(users)) < PURCHASE_SHARE).tolist(), strict=True
                )
            ]
            batches = (
                events[start : start + EVENTS_PER_REQUEST] for start in range(0, len(events), EVENTS_PER_REQUEST)
            )
            requests = [encode_request("/events", batch) for batch in batches]
            return send_requests(url, requests, CONNECTION_COUNT).seconds_per_request * len(requests)

        visitors = [f"visitor-{number}" for number in range(visitor_count)]
        lists = {
            "A visitor's list": encode_requests("/recommend/{}", visitors[:SAMPLE_SIZE]),
            "A known user's list": encode_requests(
                "/recommend/{}", common.sample_ids(graph, target.start, SAMPLE_SIZE)
            ),
        }

        def measure_lists(url):
            return [np.median([measure_latency(url, requests) for _ in range(3)]) for requests in lists.values()]

        with store.serve(WHYLDR_RETRAIN_AFTER="0") as served:
            send_visits(served.url, visitors[:SAMPLE_SIZE])
            before, first_memory = measure_lists(served.url), _format_memory(served)
            starts = range(SAMPLE_SIZE, visitor_count, CHUNK_VISITOR_COUNT)
            seconds = sum(send_visits(served.url, visitors[start : start + CHUNK_VISITOR_COUNT]) for start in starts)
            rate = (visitor_count - SAMPLE_SIZE) * EVENTS_PER_VISITOR / seconds
            print(
                f"{visitor_count * EVENTS_PER_VISITOR:,} events, {EVENTS_PER_REQUEST} a request: {rate:,.0f} a second"
            )
            for title, *times in zip(lists, before, measure_lists(served.url), strict=True):
                print_ratio(f"{title} after them, against before", *times, 1 / 1.5)
            print(f"The worker's memory: {_format_memory(served)}, from {first_memory}")
            expected = served.get(f"/recommend/{visitors[-1]}").json()["items"]
        start_time = time.perf_counter()
        with store.serve(WHYLDR_RETRAIN_AFTER="0") as served:
            actual = served.get(f"/recommend/{visitors[-1]}").json()["items"]
            print(f"A restart: {format_duration(time.perf_counter() - start_time)}, and {_format_memory(served)}")
        assert [item["id"] for item in actual] == [item["id"] for item in expected]


def _format_memory(served):
    return f"{psutil.Process(served.process.pid).memory_info().rss / 2**30:.2f} GiB"
