"""Inputs, a scratch store, timers, and one way to print a ratio."""

import os
import statistics
import subprocess
import sys
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from whyldr.metapath import parser
from whyldr.neo4j_server import stop_server
from whyldr.service.versions.model_files import open_recommender
from whyldr.settings import Settings
from whyldr.store.connection.database import connect_database

from tests.support.processes import Store

RANDOM_TASKS = ("lastfm-tags", "lastfm-discover", "lastfm-cross", "citeulike-a")
TEMPORAL_TASKS = ("shop-new", "shop-all", "beauty-next")
NEW_ITEM_TASKS = ("papers-cold",)


class CommandCost(NamedTuple):
    seconds: float
    peak_gibibytes: float

    def __str__(self):
        return f"{format_duration(self.seconds)}, {self.peak_gibibytes:.2f} GiB"


class ManagedStore(NamedTuple):
    """A home whose commands start its Neo4j themselves."""

    home: Path

    @property
    def env(self):
        return os.environ | {"WHYLDR_HOME": str(self.home), "NEO4J_URI": "", "WHYLDR_IDLE_SECONDS": ""}

    def stop_server(self):
        stop_server(Settings(home=self.home, NEO4J_URI=None))


@contextmanager
def open_managed_store():
    with TemporaryDirectory() as home:
        store = ManagedStore(Path(home))
        try:
            yield store
        finally:
            store.stop_server()


def list_task_directories(options, default_tasks):
    return [options.data / "bench/tasks" / name for name in (default_tasks if options.tasks is None else options.tasks)]


@contextmanager
def open_scratch_store():
    with TemporaryDirectory() as scratch_directory:
        home = Path(scratch_directory, "home")
        with connect_database(Settings(home=home, idle_seconds=0, NEO4J_URI=None)) as database:
            yield Store(home, database)


def open_store_recommender(store):
    return open_recommender(store.database, Settings(home=store.home))


def sample_ids(graph, label, count, seed=0):
    """At most `count` distinct ids."""
    ids = graph.nodes[label].ids
    return [ids[row] for row in np.random.default_rng(seed).permutation(len(ids))[:count].tolist()]


def sample_histories(graph, count, max_length):
    """The ids of at most `count` users who have target events, each with a few of their items."""
    target, random = parser.get_target(graph.schema), np.random.default_rng(0)
    pairs, user_ids, item_ids = (
        graph.get_step_matrix(target),
        graph.nodes[target.start].ids,
        graph.nodes[target.end].ids,
    )
    histories = {}
    for row in random.permutation(np.flatnonzero(np.diff(pairs.indptr)))[:count].tolist():
        items = random.permutation(pairs.indices[pairs.indptr[row] : pairs.indptr[row + 1]])[:max_length]
        histories[user_ids[row]] = [item_ids[item] for item in items.tolist()]
    return histories


def build_event_write(schema, pairs):
    """The route and the body that add (user, item) pairs to the target."""
    first_hop, *other_hops = min(parser.get_target(schema).routes, key=len)
    if other_hops:
        return "/annotations", [{"user": user, "resource": item} for user, item in pairs]
    return "/edges", [{"relation": first_hop.relation.type, "from": user, "to": item} for user, item in pairs]


def time_call(function):
    """Its result, and its seconds."""
    start_time = time.perf_counter()
    result = function()
    return result, time.perf_counter() - start_time


def measure_seconds(function):
    return time_call(function)[1]


def interleave_measurements(measurements, round_count, prepare_round=lambda index: None):
    """The median of each function's results. They take turns, so that a busy machine slows all of them alike."""
    results = [[] for _ in measurements]
    for round_index in range(round_count):
        prepare_round(round_index)
        for index in range(len(measurements))[:: (-1) ** round_index]:
            results[index].append(measurements[index]())
    return list(map(statistics.median, results))


def time_interleaved(functions, round_count):
    """The median seconds of each function."""
    return interleave_measurements([partial(measure_seconds, function) for function in functions], round_count)


def measure_command(store, *arguments):
    """A command as a whole process."""
    start_time, command = time.perf_counter(), [sys.executable, "-m", "whyldr", *map(str, arguments)]
    with (log_path := store.home / "command.log").open("w") as log:
        child = subprocess.Popen(command, env=os.environ | store.env, stdout=log, stderr=log)
        peak_kibibytes, status_path = 0, Path(f"/proc/{child.pid}/status")
        # Not wait4's figure, which starts from this process's own peak.
        while child.poll() is None:
            peaks = (int(line.split()[1]) for line in status_path.read_text().splitlines() if "VmHWM" in line)
            peak_kibibytes = max([peak_kibibytes, *peaks])
            time.sleep(0.01)
    if child.returncode:
        sys.exit(log_path.read_text())
    return CommandCost(time.perf_counter() - start_time, peak_kibibytes / 2**20)


def count_model_bytes(store):
    return sum(path.stat().st_size for path in (store.home / "models").rglob("*"))


def print_ratio(title, baseline_seconds, own_seconds, target=None):
    """Above 1, whyldr is the faster."""
    ratio = baseline_seconds / own_seconds
    verdict = "" if target is None else f"; target {target:.3g}×, {'met' if ratio >= target else 'MISSED'}"
    durations = f"{format_duration(own_seconds)} against {format_duration(baseline_seconds)}"
    print(f"{title}: {durations}, {ratio:,.2f}×{verdict}")


def format_duration(seconds):
    return f"{seconds:,.{1 if seconds >= 10 else 2}f} s" if seconds >= 1 else f"{1000 * seconds:.3g} ms"
