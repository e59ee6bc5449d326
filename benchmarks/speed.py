"""Loading, arithmetic, commands, reads and writes on the whole of Last.fm, each beside its baseline."""

import subprocess
import sys
from functools import partial

import numpy as np
from whyldr.lists.options import ListOptions
from whyldr.lists.requests import ListKind, ListRequest
from whyldr.model.ranking import STORED_LIST_LENGTH
from whyldr.service.exports import exports

from benchmarks import common, cypher_baseline, http_load, kernels, loading
from benchmarks.common import interleave_measurements, measure_command, measure_seconds, print_ratio, time_interleaved
from benchmarks.http_load import encode_requests, measure_latency

USER_COUNT = 200
# The peers install pandas and pyarrow, which the driver would import.
IMPORT_SCRIPT = "import sys; sys.modules.update(pandas=None, pyarrow=None); import numpy, neo4j"
BARE_WRITE = """
UNWIND $rows AS row
MERGE (u:User {id: row.user}) MERGE (r:Artist {id: row.resource})
MERGE (a:Annotation {id: row.user + ' ' + row.resource}) MERGE (u)-[:MADE]->(a) MERGE (a)-[:ON]->(r)
FOREACH (tag IN row.tags | MERGE (t:Tag {id: tag}) MERGE (a)-[:WITH]->(t))"""


def run_suite(options):
    lastfm_directory = options.data / "data/hetrec2011-lastfm-2k"
    with common.open_scratch_store() as store:
        loading.compare_loading(store, lastfm_directory)
    with common.open_scratch_store() as store:
        store.run("load", "lastfm", lastfm_directory)
        for preset in ("hm", "auto"):
            print(f"train --preset {preset}: {measure_command(store, 'train', '--preset', preset)}")
        recommender = common.open_store_recommender(store)
        kernels.compare_neighbor_searches(graph := recommender.model.graph)
        users = common.sample_ids(graph, "User", USER_COUNT)
        live_times = cypher_baseline.measure_live_query(store.database, users)
        _compare_commands(store, recommender, live_times.mean() * graph.count_nodes("User"))
        with store.serve(WHYLDR_RETRAIN_AFTER="0") as served:
            _compare_reads(store, served, graph, users, np.median(live_times))
            _compare_writes(store, served, graph)


def _compare_commands(store, recommender, live_seconds_for_all):
    output_path = store.home / "lists.csv"

    def export_lists(length):
        request = ListRequest(ListKind.ITEMS, ListOptions(n=length))
        exports.write_table(exports.build_export(recommender, request, None, has_names=False), output_path)

    exporters = [partial(export_lists, length) for length in (10, STORED_LIST_LENGTH + 1)]
    scipy_time, stored_time, scored_time = time_interleaved(
        [partial(kernels.rank_with_scipy, recommender.model), *exporters], 3
    )
    print_ratio("Export, against scipy products", scipy_time, stored_time, 1)
    print_ratio("Export past the stored lists, against scipy products", scipy_time, scored_time, 1)
    print_ratio("Export, against the live query", live_seconds_for_all, stored_time, 50)
    commands = [
        partial(measure_command, store, "export", "--out", output_path),
        partial(subprocess.run, [sys.executable, "-c", IMPORT_SCRIPT], check=True),
        partial(measure_command, store, "recommend", "2"),
    ]
    export_time, *times = time_interleaved(commands, 5)
    print_ratio("Export as a whole process, against the live query", live_seconds_for_all, export_time, 50)
    print_ratio("whyldr recommend, against importing numpy and neo4j", *times, 1 / 3)


def _compare_reads(store, served, graph, users, live_seconds):
    stored_requests = 4 * encode_requests("/recommend/{}", graph.nodes["User"].ids)
    with http_load.serve_app("benchmarks.http_load:empty_app") as empty_url:
        loads = [(empty_url, encode_requests("/healthz", stored_requests)), (served.url, stored_requests)]
        times = interleave_measurements([partial(http_load.measure_inverse_throughput, *load, 32) for load in loads], 3)
    print_ratio("Stored lists under load, against an empty route", *times, 0.5)

    def compare_latency(title, requests, target=None):
        print_ratio(f"{title}, against the live query", live_seconds, measure_latency(served.url, requests), target)

    compare_latency("A visitor's list", cypher_baseline.encode_visitor_requests(store.database, users), 2)
    for title, path, target in (
        ("A stored list", "/recommend/{}", 50),
        ("Ten explained items", "/recommend/{}?explain=true", 1),
        ("Tags", "/recommend/{}/tags?item=289", None),
        ("People", "/recommend/{}/users", None),
        ("Within a tag", "/recommend/{}?tag=jazz", None),
        ("Similar users", "/similar/User/{}", None),
    ):
        compare_latency(title, encode_requests(path, users), target)
    served.post(
        "/annotations", json=[{"user": user, "resource": "289", "tags": ["24"]} for user in users]
    ).raise_for_status()
    compare_latency("A just-changed user's list", encode_requests("/recommend/{}", users), 2)


def _compare_writes(store, served, graph):
    random, id_lists = (
        np.random.default_rng(0),
        [list(graph.nodes[label].ids) for label in ("User", "Artist", *["Tag"] * 3)],
    )

    def measure_write(write_posts):
        rows = zip(*(random.choice(ids, 1_000).tolist() for ids in id_lists), strict=True)
        posts = [{"user": user, "resource": item, "tags": tags} for user, item, *tags in rows]
        return measure_seconds(partial(write_posts, posts))

    measurements = [
        partial(measure_write, lambda posts: store.database.query(BARE_WRITE, rows=posts)),
        partial(measure_write, lambda posts: served.post("/annotations", json=posts).raise_for_status()),
    ]
    interleave_measurements(measurements, 10)  # to warm both sides
    print_ratio(
        "Posting 1,000 annotations, against the bare write", *interleave_measurements(measurements, 20), 1 / 1.5
    )
