"""Lists on a site that changes, beside implicit's ALS behind FastAPI: one worker a side, and four connections.

A round is a write, and then one request for each sampled user on each side, so no cache of answers would help.
"""

import time
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import batched
from pathlib import Path

import numpy as np
import polars as pl
from whyldr import limits
from whyldr.graph.graph import Graph
from whyldr.metapath import parser

from benchmarks import common
from benchmarks.common import format_duration, interleave_measurements, print_ratio, sample_ids
from benchmarks.http_load import encode_request, encode_requests, measure_inverse_throughput, send_requests, serve_app
from tests.support.processes import ServiceClient

DEFAULT_TASKS = ("lastfm-discover", "beauty-next")
CONNECTION_COUNT = 4
ROUND_COUNT = 3
USER_COUNT = 2_000
OPTION_USER_COUNT = 300
VISITOR_ITEM_COUNT = 5
BACKLOG_WRITE_COUNT = 100_000
READS_PER_WRITE = 9
MAX_MIXED_LOAD_SECONDS = 30


def run_suite(options):
    for task_directory in common.list_task_directories(options, DEFAULT_TASKS):
        with open_comparison(task_directory) as comparison:
            comparison.write_prices()
            comparison.compare_options("for an unchanged user", comparison.add_new_item)
            comparison.measure_lists()
            comparison.measure_other_states()


@contextmanager
def open_comparison(task_directory):
    print(f"\n{task_directory.name}")
    with common.open_scratch_store() as store:
        store.run("load", dataset_path := task_directory / "dataset.toml")
        common.measure_command(store, "train")
        with (
            store.serve(WHYLDR_RETRAIN_AFTER="0") as served,
            serve_app("benchmarks.als_service:app", PEER_DATASET=str(dataset_path), OPENBLAS_NUM_THREADS="1") as url,
        ):
            yield Comparison(served, url, common.open_store_recommender(store).model.graph, task_directory)


@dataclass
class Comparison:
    served: ServiceClient
    peer_url: str
    graph: Graph
    task_directory: Path
    random: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def __post_init__(self):
        self.target = parser.get_target(self.graph.schema)
        self.all_users, self.all_items = (
            list(self.graph.nodes[label].ids) for label in (self.target.start, self.target.end)
        )
        self.histories = common.sample_histories(self.graph, USER_COUNT, VISITOR_ITEM_COUNT)
        self.users = list(self.histories)
        self.list_requests = encode_requests("/recommend/{}", self.users)

    def measure_lists(self):
        self.compare_sides("Stored lists", self.list_requests, 3)
        self.compare_sides("Stored lists, after a new item", self.list_requests, 3, self.add_new_item)
        requests = [encode_request("/recommend", {"items": items}) for items in self.list_visits()]
        self.compare_sides("Visitors", requests, 2, self.add_new_item)
        self.compare_sides("Every user has just taken an item", self.list_requests, 1, self.add_user_events)

    def list_visits(self):
        """The task's own, or else a few items of each sampled user."""
        if not (path := self.task_directory / "visits.tsv").exists():
            return list(self.histories.values())
        visits = pl.read_csv(path, separator="\t", infer_schema=False).group_by("user", maintain_order=True).agg("item")
        return visits["item"].head(USER_COUNT).to_list()

    def measure_other_states(self):
        items = sample_ids(self.graph, self.target.end, USER_COUNT)
        self.compare_sides(
            "/similar", encode_requests(f"/similar/{self.target.end}/{{}}", items), 0.5, self.add_new_item
        )
        self.compare_options("for a user who has just taken an item", self.add_user_events)
        before = self.measure_in_turns(
            [(url, self.list_requests) for url in (self.peer_url, self.served.url)], self.add_user_events
        )
        self.write_pairs(self.draw_pairs(self.random.choice(self.all_users, BACKLOG_WRITE_COUNT).tolist()))
        title = f"After {BACKLOG_WRITE_COUNT:,} writes"
        after = self.compare_sides(title, self.list_requests, None, self.add_user_events)
        # One store cannot be in both states in turn, so also give the change relative to the peer's.
        print_ratio(f"{title}, against before them", before[1], after[1], 1 / 1.5)
        print(f"{title}, change in the ratio to the peer: {after[0] / after[1] / (before[0] / before[1]):.2f}×")
        self.measure_mixed_load()

    def compare_sides(self, title, requests, target, write=lambda _: None):
        """Returns the peer's and whyldr's seconds for each list."""
        times = self.measure_in_turns([(self.peer_url, requests), (self.served.url, requests)], write)
        print_ratio(f"{title} ({1 / times[1]:,.0f} lists a second against {1 / times[0]:,.0f})", *times, target)
        return times

    def compare_options(self, description, write):
        targets = {"reason=true": 1 / 2, "where=price%3C50": 1 / 1.5}
        users = self.users[:OPTION_USER_COUNT]
        requests = [encode_requests(f"/recommend/{{}}?{query}", users) for query in ("", *targets)]
        plain_time, *times = self.measure_in_turns([(self.served.url, batch) for batch in requests], write)
        for (query, target), option_time in zip(targets.items(), times, strict=True):
            print_ratio(f"{query}, against the plain list, {description}", plain_time, option_time, target)

    def measure_in_turns(self, loads, write):
        for url, requests in loads:
            send_requests(url, requests[:30], CONNECTION_COUNT)  # to warm the server
        measurements = [partial(measure_inverse_throughput, *load, CONNECTION_COUNT) for load in loads]
        return interleave_measurements(measurements, ROUND_COUNT, write)

    def measure_mixed_load(self):
        """Until the training ends, or for MAX_MIXED_LOAD_SECONDS."""
        job_path = f"/admin/jobs/{self.served.admin.post('/admin/train').raise_for_status().json()['job']}"
        deadline, parts = time.monotonic() + MAX_MIXED_LOAD_SECONDS, []
        while not parts or (
            time.monotonic() < deadline and self.served.admin.get(job_path).json()["state"] in ("queued", "running")
        ):
            requests = []
            for writer, *readers in self.random.choice(self.users, (100, 1 + READS_PER_WRITE)).tolist():
                requests.append(encode_request(*common.build_event_write(self.graph.schema, self.draw_pairs([writer]))))
                requests += encode_requests("/recommend/{}", readers)
            parts.append(send_requests(self.served.url, requests, CONNECTION_COUNT).latencies)
        latencies = np.concatenate(parts).reshape(-1, 1 + READS_PER_WRITE)
        for name, values in (("reads", latencies[:, 1:]), ("writes", latencies[:, 0])):
            p50, p99 = map(format_duration, np.percentile(values, [50, 99]))
            print(f"Nine reads to one write, during a training, {values.size:,} {name}: p50 {p50}, p99 {p99}")

    def add_new_item(self, _):
        self.write_pairs([(self.users[0], f"new-{self.random.integers(2**62)}")])

    def add_user_events(self, _):
        self.write_pairs(self.draw_pairs(self.users))

    def draw_pairs(self, users):
        return [(user, self.all_items[self.random.integers(len(self.all_items))]) for user in users]

    def write_pairs(self, pairs):
        for batch in batched(pairs, limits.BATCH_ROWS, strict=False):
            send_requests(self.served.url, [encode_request(*common.build_event_write(self.graph.schema, batch))])
            send_requests(self.peer_url, [encode_request("/events", batch)])

    def write_prices(self):
        """Synthetic ones, from 0 to 100, for a filter that passes half of the items."""
        rows = ({"id": id, "properties": {"price": 100 * self.random.random()}} for id in self.all_items)
        for batch in batched(rows, limits.BATCH_ROWS, strict=False):
            self.served.put("/nodes", json=batch).raise_for_status()
