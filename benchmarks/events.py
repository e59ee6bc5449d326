"""Single events and whole visits, beside a route that commits each event to the same Neo4j. One worker a side."""

from collections import defaultdict
from functools import partial
from urllib.parse import quote

import numpy as np
from whyldr.metapath import parser

from benchmarks import common
from benchmarks.common import format_duration, interleave_measurements, print_ratio
from benchmarks.http_load import encode_request, measure_inverse_throughput, send_requests, serve_app

CONNECTION_COUNT, ROUND_COUNT = 64, 3
USER_COUNT, ITEM_COUNT = 20_000, 3_000
PEER_EVENT_COUNT, OWN_EVENT_COUNT, LATENCY_EVENT_COUNT, VISIT_COUNT = 1_500, 6_000, 200, 1_500
LIST_LAG = 2 * CONNECTION_COUNT  # visits between an event and its person's list, so that the event is answered by then


def run_suite(options):
    for task_directory in common.list_task_directories(options, ["lastfm-discover"]):
        print(f"\n{task_directory.name}")
        with common.open_scratch_store() as store:
            store.run("load", dataset_path := task_directory / "dataset.toml")
            common.measure_command(store, "train")
            peer_environment = store.env | {"PEER_DATASET": str(dataset_path), "OPENBLAS_NUM_THREADS": "1"}
            with (
                store.serve(WHYLDR_RETRAIN_AFTER="0") as served,
                serve_app("benchmarks.event_service:app", **peer_environment) as peer_url,
            ):
                served.admin.put("/admin/scenarios/home", json={"options": {}}).raise_for_status()
                Traffic(peer_url, served.url, common.open_store_recommender(store).model.graph).compare_sides()


class Traffic:
    """Every round draws other pairs, so that nearly no event is a retry."""

    def __init__(self, peer_url, own_url, graph):
        self.peer_url, self.own_url, self.random = peer_url, own_url, np.random.default_rng(0)
        target = parser.get_target(graph.schema)
        self.target_type = min(target.routes, key=len)[0].relation.type
        self.known_users = list(common.sample_histories(graph, USER_COUNT, 0))
        self.known_items = list(graph.nodes[target.end].ids)
        self.new_users = [f"visitor-{number}" for number in range(USER_COUNT)]
        self.new_items = [f"item-{number}" for number in range(ITEM_COUNT)]

    def compare_sides(self):
        for users, event_type, name in (
            (self.new_users, "view", "a new visitor's view"),
            (self.known_users, self.target_type, "a known user's event of the target"),
        ):
            sides = [partial(self.measure_visits, url, users, event_type) for url in (self.peer_url, self.own_url)]
            self.print_rates(f"Visits ({name}, then that person's list)", sides, 2)
        for users, items, name in (
            (self.known_users, self.known_items, "known"),
            (self.new_users, self.new_items, "new"),
        ):
            counts = {self.peer_url: PEER_EVENT_COUNT, self.own_url: OWN_EVENT_COUNT}
            sides = [partial(self.measure_events, url, users, items, count) for url, count in counts.items()]
            self.print_rates(f"Single events of {name} users and items", sides, 2)
        sides = [partial(self.measure_event_latency, url) for url in (self.peer_url, self.own_url)]
        peer_latency, own_latency = map(format_duration, interleave_measurements(sides, ROUND_COUNT))
        print(f"One event's latency, on one connection: {own_latency} against {peer_latency}")

    def print_rates(self, title, sides, target):
        interleave_measurements(sides, 1)  # to warm both servers, and Neo4j
        peer_time, own_time = interleave_measurements(sides, ROUND_COUNT)
        print_ratio(f"{title}, {1 / own_time:,.0f} a second against {1 / peer_time:,.0f}", peer_time, own_time, target)

    def draw_pairs(self, users, items, count):
        return [
            (users[user], items[item]) for user, item in self.random.integers((len(users), len(items)), size=(count, 2))
        ]

    def encode_events(self, pairs, event_type):
        return [encode_request("/events", [{"user": user, "item": item, "type": event_type}]) for user, item in pairs]

    def measure_events(self, url, users, items, count):
        requests = self.encode_events(self.draw_pairs(users, items, count), self.target_type)
        return measure_inverse_throughput(url, requests, CONNECTION_COUNT)

    def measure_event_latency(self, url):
        """`measure_latency` would repeat its first requests, and a retry writes nothing."""
        pairs = self.draw_pairs(self.new_users, self.new_items, LATENCY_EVENT_COUNT)
        return float(np.median(send_requests(url, self.encode_events(pairs, self.target_type)).latencies))

    def measure_visits(self, url, users, event_type):
        """The peer keeps no visitor's events, so those are sent with the request for a list."""
        pairs, histories, lists = self.draw_pairs(users, self.known_items, VISIT_COUNT), defaultdict(list), []
        for user, item in pairs:
            histories[user].append(item)
            if url == self.peer_url and users is self.new_users:
                lists.append(encode_request("/recommend", {"items": histories[user]}))
            else:
                lists.append(encode_request(f"/recommend/{quote(user, safe='')}?scenario=home"))
        events = self.encode_events(pairs, event_type)
        alternating = [request for both in zip(events[LIST_LAG:], lists, strict=False) for request in both]
        return 2 * measure_inverse_throughput(
            url, events[:LIST_LAG] + alternating + lists[-LIST_LAG:], CONNECTION_COUNT
        )
