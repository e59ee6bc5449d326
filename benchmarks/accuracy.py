"""NDCG@10 on each task's test pairs, for whyldr and the tuned peers, and what training and tuning cost."""

import runpy
from collections import Counter
from contextlib import redirect_stdout
from functools import partial
from io import StringIO
from pathlib import Path
from statistics import geometric_mean
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl
import whyldr

from benchmarks import common, visit_accuracy
from benchmarks.common import format_duration, print_ratio, time_call

PAPER_TASK = "lastfm-tags"  # the paper's setting, where its own hybrids are measured too


def run_suite(options):
    compute_metrics = runpy.run_path(str(options.data / "bench/score.py"))["compute_metrics"]
    gains, total_seconds = [], Counter()
    all_tasks = common.TEMPORAL_TASKS + common.NEW_ITEM_TASKS + common.RANDOM_TASKS + visit_accuracy.VISIT_TASKS
    for task_directory in common.list_task_directories(options, all_tasks):

        def score_lists(path, task_directory=task_directory):
            return compute_metrics(task_directory, path)["ndcg@10"]

        measure_whyldr, measure_peers = _measure_whyldr, partial(_measure_peers, trial_count=options.trials)
        if (task_directory / "visits.tsv").exists():
            measure_whyldr, measure_peers = visit_accuracy.measure_whyldr, visit_accuracy.measure_peers
        ndcg, seconds = measure_whyldr(task_directory, score_lists)
        if options.no_peers:
            continue
        results = dict(measure_peers(task_directory, score_lists))
        gains.append(ndcg / max(peer_ndcg for peer_ndcg, _ in results.values()))
        print(f"{task_directory.name}, NDCG@10 against the best of these peers: {gains[-1]:.3f}×")
        total_seconds.update(whyldr=seconds, peers=sum(peer_seconds for _, peer_seconds in results.values()))
    if gains:
        print(f"NDCG@10 against the best peer, as a geometric mean: {geometric_mean(gains):.3f}×")
        print_ratio("whyldr train, against tuning the peers", total_seconds["peers"], total_seconds["whyldr"])


def _read_candidate_ids(task_directory):
    """Empty where a task ranks every item."""
    path = task_directory / "new.tsv"
    return path.read_text().splitlines()[1:] if path.exists() else []


def _measure_whyldr(task_directory, score_lists):
    """Through `load`, `train` and `export`. Returns the default preset's NDCG@10 and training seconds."""
    candidates = [f"--candidates={id}" for id in _read_candidate_ids(task_directory)]
    with common.open_scratch_store() as store:
        store.run("load", task_directory / "dataset.toml")
        for preset in ("h", "hm", "auto") if task_directory.name == PAPER_TASK else ("auto",):
            cost = common.measure_command(store, "train", "--preset", preset)
            store.run("export", "-n", 10, "--out", lists_path := store.home / "lists.csv", *candidates)
            ndcg, figures = score_lists(lists_path), store.run_json("status")["model"]["figures"]
            forecast = figures.get("new-items" if candidates else "items", {}).get("ndcg")
            print(f"{task_directory.name}, {preset}: {ndcg:.4f} (validation {forecast}); train {cost}")
    return ndcg, cost.seconds


def _measure_peers(task_directory, score_lists, trial_count):
    """Each peer's name, with its NDCG@10 and its tuning seconds."""
    from benchmarks import peers
    from benchmarks.peer_data import PeerData, Validation

    data = PeerData(whyldr.read_dataset(task_directory / "dataset.toml"))
    user_ids, item_ids = (
        pl.Series(list(data.graph.nodes[label].ids)) for label in (data.target.start, data.target.end)
    )
    if candidate_ids := _read_candidate_ids(task_directory):
        data.candidates = item_ids.is_in(candidate_ids).arg_true().to_numpy()
    validation = Validation(data, trial_count)
    for name, tune_peer in peers.select_peers(data).items():
        with redirect_stdout(StringIO()):  # irspack draws progress bars
            fit_scores, seconds = time_call(partial(tune_peer, validation))
            items = data.rank_items(fit_scores(data), np.arange(len(user_ids)))
        rows, ranks = np.indices(items.shape).reshape(2, -1)
        with TemporaryDirectory() as directory:
            lists = pl.DataFrame({"user": user_ids[rows], "item": item_ids[items.ravel()], "rank": ranks + 1})
            lists.write_csv(lists_path := Path(directory, "lists.csv"))
            ndcg = score_lists(lists_path)
        print(f"{task_directory.name}, {name}: {ndcg:.4f}; tuning {format_duration(seconds)}")
        yield name, (ndcg, seconds)
