"""The visit task's validation: held-out visits, each cut at a random point."""

from dataclasses import replace

import numpy as np

from whyldr.graph.graph import Graph
from whyldr.graph.query import VISITOR_ROW, ContextNodes
from whyldr.graph.visits import Visits
from whyldr.learning import splits
from whyldr.learning.splits import Split
from whyldr.linalg import sparse
from whyldr.metapath import parser
from whyldr.tasks import Task

FUTURE_SHARE = 0.12  # of the events
MIN_FUTURE_VISIT_COUNT = 30  # of several items; with fewer, a sample of the users is held out in place of a period
HELD_USER_SHARE, HELD_ITEM_SHARE = 0.25, 2 / 3
MAX_CUTS_PER_VISIT, AMPLE_LIST_COUNT = 4, 4_000
KNOWN_USER_SHARE = 0.4  # of the examples whose user has a history, as the others stand for visitors


def split_visits(graph: Graph, task: Task, list_count: int, seed: int) -> Split:
    """The items before a cut predict the next new one, or all the new ones that share its time.

    Both sides of a cut are held out, so no link between them comes from that visit.
    """
    random, visits = np.random.default_rng(seed), graph.visits
    cutoff = float(np.quantile(visits.times, 1 - FUTURE_SHARE, method="higher")) if len(visits.times) else -np.inf
    held_out = visits.select_events(visits.times >= cutoff)
    has_past = graph.timeline.span and (np.isfinite(visits.times) & (visits.times < cutoff)).mean() > 0.5
    if has_past and len(_list_long_visits(held_out)) >= MIN_FUTURE_VISIT_COUNT:
        split = Split(splits.cut_events(graph, cutoff), held_out.matrix, "date")
    else:
        step = parser.get_visit_step(graph.schema)
        shape = graph.count_nodes(step.start), visits.item_count
        pairs = sparse.build_matrix(visits.users, visits.items, visits.weights, shape)
        is_held = (random.random(shape[0]) < HELD_USER_SHARE)[sparse.get_entry_rows(pairs.indptr)]
        pairs = sparse.filter_entries(pairs, is_held & (random.random(pairs.nnz) < HELD_ITEM_SHARE))
        held_out = visits.select_events(sparse.contains_pairs(pairs, visits.users, visits.items))
        split = Split(splits.hold_out_pairs(graph, replace(task, target=step), pairs), held_out.matrix)
    return _cut_visits(split, task, held_out, list_count, random)


def _list_long_visits(visits: Visits) -> np.ndarray:
    return np.flatnonzero(np.diff(visits.matrix.indptr) > 1)


def _cut_visits(split: Split, task: Task, visits: Visits, list_count: int, random: np.random.Generator) -> Split:
    indices = random.permutation(_list_long_visits(visits))
    # Where visits are few, those that have other cuts are cut again.
    sizes, count = np.diff(visits.matrix.indptr)[indices], min(list_count, max(len(indices), AMPLE_LIST_COUNT))
    indices = np.concatenate([indices[sizes > 1 + turn] for turn in range(MAX_CUTS_PER_VISIT)])[:count]
    starts, ends = visits.indices.searchsorted(indices), visits.indices.searchsorted(indices, side="right")
    contexts, answers = list[ContextNodes](), [sparse.NO_INDICES]
    for start, end in zip(starts.tolist(), ends.tolist(), strict=True):
        order = start + np.lexsort((random.random(end - start), visits.times[start:end]))
        items, times = visits.items[order], visits.times[order]
        firsts = np.sort(np.unique(items, return_index=True)[1])
        # Short visits are the commonest, so most cuts come after one to three items.
        later = firsts[int(len(firsts) ** random.random() ** 2) :]
        contexts.append({task.target.end: items[: later[0]].tolist()})
        answers.append(items[later[times[later] == times[later[0]]]])
    rows = np.repeat(np.arange(len(contexts)), [len(items) for items in answers[1:]])
    matrix = sparse.build_matrix(rows, np.concatenate(answers), np.ones(len(rows)), (len(contexts), visits.item_count))
    users = np.where(random.random(len(starts)) < KNOWN_USER_SHARE, visits.users[starts], VISITOR_ROW)
    return replace(split, answers=matrix, users=users.astype(np.int32), contexts=contexts)
