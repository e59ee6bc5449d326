"""Nodes' events over several routes, in the flat layout that the scoring kernel reads."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from whyldr.graph.events import EventTable, Feedback
from whyldr.graph.traversal import GraphView
from whyldr.linalg import sparse
from whyldr.linalg.compiled import Kernel
from whyldr.metapath import parser
from whyldr.metapath.enumeration import list_steps_from
from whyldr.metapath.path import Route
from whyldr.schema.schema import Schema


@dataclass(frozen=True, eq=False)
class History:
    """The events of row r over route k are `offsets[k, r]:offsets[k, r + 1]`. A pair's events are adjacent."""

    offsets: np.ndarray
    nodes: np.ndarray
    values: np.ndarray
    feedback: np.ndarray
    ages: np.ndarray  # seconds before now, and 0 for a later event
    visits: np.ndarray  # how many of the row's distinct times are later; -1 for an event with no time

    @cached_property
    def arrays(self) -> tuple[np.ndarray, ...]:
        return self.offsets, self.nodes, self.values, self.feedback, self.ages, self.visits


@lru_cache(maxsize=64)
def list_history_routes(schema: Schema, label: str) -> tuple[Route, ...]:
    """Every route that a user's history covers. Other types read only the routes that a program needs."""
    target = parser.get_target(schema)
    if label != target.start:
        return ()
    steps = [*list_steps_from(schema, label), parser.get_seen(schema) or target]
    steps += [step for step in parser.list_derived_steps(schema) if step.start == label]
    dislikes = [route for route in parser.list_routes(schema) if route[0].start == label and len(route) == 1]
    dislikes = [route for route in dislikes if route[0].relation in parser.get_dislike_relations(schema)]
    return tuple(dict.fromkeys([route for step in steps for route in step.routes] + dislikes))


def build_history(graph: GraphView, routes: tuple[Route, ...], rows: np.ndarray, now: float | None) -> History:
    """With `now`, the rows are users: events get their ages, and a dislike overrides other feedback on its node."""
    tables = [graph.follow_route(route, rows) for route in routes]
    tables = tables if now is None else _prepare_user_tables(routes, tables)
    starts = np.cumsum([0, *(len(table.nodes) for table in tables)])
    offsets = np.array([table.offsets + start for table, start in zip(tables, starts, strict=False)], np.int64)
    offsets = offsets.reshape(len(routes), len(rows) + 1)
    tables = tables or [EventTable(offsets, sparse.NO_INDICES, {})]
    nodes = np.concatenate([table.nodes for table in tables])
    values, feedback = (np.concatenate([table[name] for table in tables]) for name in ("value", "feedback"))
    ages, visits = np.zeros(len(nodes), np.float32), np.full(len(nodes), -1, np.int32)
    if now is not None and any("time" in table.columns for table in tables):
        _date_events(offsets, np.concatenate([table["time"] for table in tables]), now, ages, visits)
    return History(offsets, nodes, values, feedback, ages, visits)


def _prepare_user_tables(routes: tuple[Route, ...], tables: list[EventTable]) -> list[EventTable]:
    disliked_pairs: dict[str, list[np.ndarray]] = {}
    for route, table in zip(routes, tables, strict=True):
        if "feedback" in table.columns and len((disliked := table.filter_feedback(Feedback.DISLIKED)).nodes):
            pairs = sparse.encode_pairs(disliked.get_rows(), disliked.nodes)
            disliked_pairs.setdefault(route[-1].end, []).append(pairs)
    prepared = []
    for route, table in zip(routes, tables, strict=True):
        if len(route) > 1 and "time" in table.columns:  # walks to one node are not adjacent
            table = EventTable.build(table.get_rows(), table.nodes, len(table.offsets) - 1, **table.columns)
        if route[-1].end in disliked_pairs:
            pairs = sparse.encode_pairs(table.get_rows(), table.nodes)
            is_disliked = np.isin(pairs, np.concatenate(disliked_pairs[route[-1].end]))
            feedback = np.where(is_disliked, np.int8(Feedback.DISLIKED), table["feedback"])
            table = EventTable(table.offsets, table.nodes, table.columns | {"feedback": feedback})
        prepared.append(table)
    return prepared


@Kernel
def _date_events(offsets: np.ndarray, times: np.ndarray, now: float, ages: np.ndarray, visits: np.ndarray) -> None:
    for row in range(offsets.shape[1] - 1):
        count = 0
        for route in range(len(offsets)):
            count += offsets[route, row + 1] - offsets[route, row]
        keys, events, count = np.empty(count, np.float64), np.empty(count, np.int64), 0
        for route in range(len(offsets)):
            for event in range(offsets[route, row], offsets[route, row + 1]):
                if not np.isnan(times[event]):
                    keys[count], events[count] = -times[event], event
                    count += 1
        visit, previous_key = -1, np.inf
        for position in np.argsort(keys[:count]):
            visit += keys[position] != previous_key
            previous_key = keys[position]
            visits[events[position]], ages[events[position]] = visit, max(now + previous_key, 0)
