"""Holding out target events, so that they leave every relation and every projection."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from whyldr.graph.events import EventTable, Feedback, merge_tables
from whyldr.graph.graph import Graph
from whyldr.graph.query import ContextNodes, Query
from whyldr.linalg import sparse
from whyldr.metapath import parser
from whyldr.metapath.path import Hop, Route, Step, reverse_route
from whyldr.model.records import SplitKind
from whyldr.scoring.evidence import read_excluded
from whyldr.scoring.program import evaluate_query
from whyldr.tasks import Task

RANDOM_PART_COUNT = 8
FUTURE_SHARE = 0.15  # of the timed events, which one cut by date predicts
LATER_VISIT_WEIGHT = 0.5  # of an answer that comes after the user's next visit
MAX_TIME_SPLIT_COUNT = 3
# A cut by date needs this many lists, or the lower number and this share of the users who have several visits.
AMPLE_DATE_LISTS, MIN_DATE_LISTS, MIN_DATE_USER_SHARE = 2_000, 100, 0.25


@dataclass(frozen=True, eq=False)
class Split:
    graph: Graph  # without the held-out events
    answers: csr_array  # queries × items that were taken in those events, repeats included, with their weights
    kind: SplitKind = "random"
    # How `generate_splits` made `graph`, so that the same events can be held out of another.
    undated_answers: csr_array | None = None
    cutoff: float | np.ndarray | None = None
    # For held-out visits, a row of `answers` is a cut: its user's row or VISITOR_ROW, and the items before it.
    users: np.ndarray | None = None
    contexts: Sequence[ContextNodes] = ()

    def build_query(self, task: Task, rows: np.ndarray) -> Query:
        """For these rows of `answers`."""
        if self.users is None:
            return Query(self.graph, task.query_label, rows)
        return Query(self.graph, task.query_label, self.users[rows], row_contexts=[self.contexts[row] for row in rows])


def get_target_events(graph: Graph, task: Task) -> EventTable:
    rows = np.arange(graph.count_nodes(task.target.start))
    table = merge_tables([graph.follow_route(route, rows) for route in task.target.routes], len(rows))
    return table.filter_events((table["feedback"] == Feedback.LIKED) & (table["value"] > 0))


def convert_to_pairs(graph: Graph, task: Task, events: EventTable, mask: np.ndarray) -> csr_array:
    return sparse.binarize(events.filter_events(mask).sum_pairs(graph.count_nodes(task.target.end)))


def assign_parts(pairs: csr_array, task: Task, part_count: int, seed: int) -> np.ndarray:
    """Deals the pairs into equal parts at random."""
    random, rows, columns = np.random.default_rng(seed), sparse.get_entry_rows(pairs.indptr), pairs.indices
    if task.holds_out_rows:
        return (random.permutation(pairs.shape[0]) % part_count)[rows]
    if task.target == task.target.reversed():  # a pair is the same pair both ways
        rows, columns = np.minimum(rows, columns), np.maximum(rows, columns)
    distinct_pairs, indices = np.unique(sparse.encode_pairs(rows, columns), return_inverse=True)
    return (random.permutation(len(distinct_pairs)) % part_count)[indices]


def list_rows(matrix: csr_array) -> np.ndarray:
    """Those that have an entry."""
    return np.flatnonzero(np.diff(matrix.indptr)).astype(np.int32)


def sample_rows(matrix: csr_array, count: int, seed: int) -> csr_array:
    """With the entries of at most `count` random rows."""
    is_sampled = np.zeros(matrix.shape[0], np.bool_)
    is_sampled[np.random.default_rng(seed).permutation(list_rows(matrix))[:count]] = True
    return sparse.filter_entries(matrix, np.repeat(is_sampled, np.diff(matrix.indptr)))


def generate_splits(graph: Graph, task: Task, list_count: int, seed: int) -> Iterator[Split]:
    """Splits with disjoint answers, until about `list_count` queries have some. With times, the latest comes first.

    Pairs with no time are held out at random in every kind of split.
    """
    events = get_target_events(graph, task)
    times = np.minimum(events["time"], graph.timeline.now)
    # The timeline also counts dislikes and returns, so the liked events may have no second time to cut at.
    is_temporal = task.is_temporal and graph.timeline.span > 0 and len(np.unique(times[~np.isnan(times)])) > 1
    times = times if is_temporal else np.full(len(times), np.nan)
    undated = convert_to_pairs(graph, task, events, np.isnan(times))
    parts, remaining_count = assign_parts(undated, task, RANDOM_PART_COUNT, seed), list_count
    cuts = _choose_cuts(events, times) if is_temporal else []
    for index in range(len(cuts) or RANDOM_PART_COUNT):
        answers = held_out = sample_rows(sparse.filter_entries(undated, parts == index), remaining_count, seed + index)
        known, cutoff = graph, None
        kind: SplitKind = "random"
        if cuts:
            kind, starts, ends = cuts[index]
            users = events.get_rows()
            has_history = np.bincount(users, ~(times >= starts[users]), len(starts)) > 0
            is_answer = (times >= starts[users]) & (times < ends[users]) & has_history[users]
            next_times = np.full(len(starts), np.inf)
            np.minimum.at(next_times, users[is_answer], times[is_answer])
            next_pairs = convert_to_pairs(graph, task, events, is_answer & (times == next_times[users]))
            later_pairs = convert_to_pairs(graph, task, events, is_answer) * np.float32(LATER_VISIT_WEIGHT)
            answers = answers.maximum(next_pairs).maximum(later_pairs)
            known = cut_events(graph, cutoff := starts[0] if kind == "date" else starts)
        yield Split(hold_out_pairs(known, task, held_out), answers, kind, held_out, cutoff)
        row_count = len(list_rows(answers))
        if (remaining_count := remaining_count - row_count) < row_count / 2:
            return


def _choose_cuts(events: EventTable, times: np.ndarray) -> list[tuple[SplitKind, np.ndarray, np.ndarray]]:
    """Each cut's kind, and for each user the period to predict.

    A cut at one date is what a site faces. But where few users are active on both sides of any date, it leaves too
    few lists to learn from, and each user's last visits stand in.
    """
    user_count, users, is_dated = len(events.offsets) - 1, events.get_rows(), ~np.isnan(times)
    first_times, visit_bounds = np.full(user_count, np.inf), [np.full(user_count, np.inf)]
    np.minimum.at(first_times, users[is_dated], times[is_dated])
    for _ in range(MAX_TIME_SPLIT_COUNT):
        is_earlier, latest = times < visit_bounds[-1][users], np.full(user_count, -np.inf)
        np.maximum.at(latest, users[is_earlier], times[is_earlier])
        visit_bounds.append(np.where(latest > first_times, latest, visit_bounds[-1]))  # a first visit always stays
    distinct_times, counts = np.unique(times[is_dated], return_counts=True)
    future_shares = counts[::-1].cumsum()[::-1][1:] / counts.sum()  # from each time but the first
    indices = [abs(future_shares - FUTURE_SHARE * count).argmin() for count in range(1, MAX_TIME_SPLIT_COUNT + 1)]
    dates = np.unique(distinct_times[1:][indices])[::-1]
    date, last_times = dates[0], visit_bounds[1]
    list_count = np.count_nonzero((first_times < date) & (last_times >= date) & (last_times < np.inf))
    is_representative = list_count >= max(MIN_DATE_LISTS, MIN_DATE_USER_SHARE * np.isfinite(last_times).sum())
    kind: SplitKind
    if list_count >= AMPLE_DATE_LISTS or is_representative:
        kind, bounds = "date", [np.full(user_count, date) for date in (np.inf, *dates)]
    else:
        kind, bounds = "last visit", visit_bounds
    return [(kind, start, end) for end, start in pairwise(bounds)]


def remove_seen(split: Split, task: Task) -> csr_array:
    """The answers that a list could hold."""
    answers = split.answers
    if split.kind == "random":
        return answers
    query = split.build_query(task, np.arange(answers.shape[0], dtype=np.int32))
    excluded = evaluate_query(read_excluded(split.graph, task, task.seen), query)
    return sparse.filter_entries(
        answers, ~sparse.contains_pairs(excluded, sparse.get_entry_rows(answers.indptr), answers.indices)
    )


def cut_events(graph: Graph, cutoff: float | np.ndarray) -> Graph:
    """Removes the events of every relation from `cutoff` on, which is one time or one for each user.

    What a user made from then on, such as an annotation or an order, goes whole.
    """
    schema, target = graph.schema, parser.get_target(graph.schema)
    first_hops = {route[0] for route in target.routes if route[1:]}
    first_hops |= {Hop(kind.list_relations()[0]) for kind in schema.annotations}
    owned = {hop: graph.get_hop_events(hop) for hop in first_hops if hop.end not in (target.start, target.end)}
    default_cutoff = np.inf if isinstance(cutoff, np.ndarray) else cutoff
    cutoffs = {label: np.full(graph.count_nodes(label), default_cutoff) for label in schema.labels}
    cutoffs[target.start][:] = cutoff
    for hop, table in owned.items():
        np.minimum.at(cutoffs[hop.end], table.nodes, cutoffs[hop.start][table.get_rows()])
    masks = {}
    for relation in schema.relations:
        if "time" in (table := graph.events[relation.name]).columns:
            limits = np.minimum(cutoffs[relation.source][table.get_rows()], cutoffs[relation.target][table.nodes])
            masks[relation.name] = ~(table["time"] >= limits)
    known = graph.filter_events(masks)
    for hop, table in owned.items():
        is_removed = np.bincount(table.nodes, minlength=graph.count_nodes(hop.end)) > 0
        is_removed[known.get_hop_events(hop).nodes] = False
        known = remove_nodes(known, {hop.end: is_removed})
    return known


def hold_out_pairs(graph: Graph, task: Task, pairs: csr_array) -> Graph:
    """Removes the last edge of every walk that joins one of the `pairs`. An annotation goes whole, with its tags."""
    known = graph
    for route in dict.fromkeys(task.target.routes + (task.seen.routes if task.seen else ())) if pairs.nnz else ():
        known = _cut_route(known, route, pairs)
    return known


def remove_nodes(graph: Graph, is_removed: Mapping[str, np.ndarray]) -> Graph:
    """Removes every edge of the nodes that are marked, by label."""
    masks = {}
    for relation in graph.schema.relations:
        table = graph.events[relation.name]
        ends = (relation.source, table.get_rows), (relation.target, table.nodes.view)
        if marks := [is_removed[label][get_rows()] for label, get_rows in ends if label in is_removed]:
            masks[relation.name] = ~np.any(marks, axis=0)
    return graph.filter_events(masks)


def hide_items(graph: Graph, task: Task, items: np.ndarray) -> Split:
    """As if the `items` were new: they keep their content, and lose every link to a user."""
    pairs, is_hidden = graph.get_step_matrix(task.target), np.zeros(graph.count_nodes(task.target.end), np.bool_)
    is_hidden[items] = True
    masks, user = {}, task.target.start
    for hop, *onward in parser.list_routes(graph.schema):
        if (hop.start, onward[-1].end if onward else hop.end) == (user, task.target.end):
            # Of an annotation only the link to its author goes, as a new item can have tags.
            edges = graph.events[hop.relation.name]
            ends = edges.nodes if hop.forward else edges.get_rows()
            hidden_ends = graph.follow_route(reverse_route(tuple(onward)), items).nodes if onward else items
            masks[hop.relation.name] = ~np.isin(ends, hidden_ends)
    answers = sparse.filter_entries(pairs, is_hidden[pairs.indices])
    known = graph.filter_events(masks)
    remaining = known.get_step_matrix(task.target)  # a target through other nodes, such as orders
    return Split(hold_out_pairs(known, task, sparse.filter_entries(remaining, is_hidden[remaining.indices])), answers)


def _cut_route(graph: Graph, route: Route, pairs: csr_array) -> Graph:
    last = route[-1]
    if len(route) > 1:
        edges = graph.get_hop_events(last)
        # For each last edge, whether a user who reaches it holds out its item.
        owners = graph.count_step_walks(Step((reverse_route(route[:-1]),)), edges.get_rows(), Feedback.ANY)
        edge_indices = sparse.get_entry_rows(owners.indptr)
        is_held = sparse.contains_pairs(pairs, owners.indices, edges.nodes[edge_indices])
        is_cut = np.bincount(edge_indices[is_held], minlength=len(edges.nodes)) > 0
        pairs = edges.filter_events(is_cut).sum_pairs(graph.count_nodes(last.end))
        if last.start in graph.schema.annotation_labels:
            return remove_nodes(graph, {last.start: np.diff(pairs.indptr) > 0})
    pairs = pairs + pairs.T if last.relation.symmetric else pairs if last.forward else pairs.T.tocsr()
    table = graph.events[last.relation.name]
    return graph.filter_events({last.relation.name: ~sparse.contains_pairs(pairs, table.get_rows(), table.nodes)})
