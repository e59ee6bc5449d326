"""Loading, training, exporting and serving synthetic graphs of several sizes."""

import time

import numpy as np
import psutil

from benchmarks import common, cypher_baseline, synthetic
from benchmarks.common import format_duration, measure_command, print_ratio
from benchmarks.http_load import encode_requests, measure_latency, send_requests
from tests.support.processes import start_dask_cluster

CLUSTER_SIZE = 10  # the size that is trained on Dask too
USER_COUNT = 60


def run_suite(options):
    first_costs = {}
    for size in options.sizes:
        with common.open_scratch_store() as store:
            table, path = synthetic.generate_tagging(size), store.home / "synthetic.parquet"
            table.write_parquet(path)
            print(f"\n{size:g}×: {len(table):,} tag assignments by {table['user'].n_unique():,} users")
            users = table["user"].unique().sort().sample(USER_COUNT, seed=0).to_list()
            del table
            for name, *arguments in (["load", path], ["train"], ["export", "--out", store.home / "lists.csv"]):
                cost = measure_command(store, name, *arguments)
                print(f"{name}: {cost}, grown by {np.divide(cost, first_costs.setdefault(name, cost)).round(1)}")
            figures = store.run_json("status")["model"]["figures"]["items"]
            print(f"Validation: {figures['ndcg']}, against popularity's {figures['popular_ndcg']}")
            print(f"Model files: {common.count_model_bytes(store) / 2**30:.2f} GiB")
            _measure_serving(store, users)
            _measure_worker_memory(store, users)
            if size == CLUSTER_SIZE:
                with start_dask_cluster(store.home) as (address, *_):
                    print(f"train on two Dask workers: {measure_command(store, 'train', '--scheduler', address)}")


def _measure_serving(store, users):
    live_seconds, start_time = np.median(cypher_baseline.measure_live_query(store.database, users)), time.perf_counter()
    with store.serve() as served:
        served.get("/readyz").raise_for_status()
        print(f"Ready after {format_duration(time.perf_counter() - start_time)}")
        for title, requests, target in (
            ("A stored list", encode_requests("/recommend/{}", users), 50),
            ("A visitor's list", cypher_baseline.encode_visitor_requests(store.database, users), 4),
            ("Ten explained items", encode_requests("/recommend/{}?explain=true", users), 1),
        ):
            print_ratio(f"{title}, against the live query", live_seconds, measure_latency(served.url, requests), target)
        response, seconds = common.time_call(lambda: served.admin.post("/admin/metapaths", json={"path": "RTR"}))
        print(f"Adding RTR: {response.status_code} after {format_duration(seconds)}")


def _measure_worker_memory(store, users):
    """Each worker's resident memory, and the part of it that is not the model's files or other shared pages."""
    with store.serve("--workers", 2) as served:
        time.sleep(5)  # for the second worker
        send_requests(served.url, 4 * encode_requests("/recommend/{}?explain=true", users), 16)
        children = sorted(psutil.Process(served.process.pid).children(), key=lambda child: -child.memory_info().rss)
        for memory in (child.memory_info() for child in children[:2]):
            print(
                f"A worker: {memory.rss / 2**20:.0f} MiB, of which {(memory.rss - memory.shared) / 2**20:.0f} its own"
            )
