"""A model's rankers, and which of them answers a person."""

import math
from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from whyldr.graph.events import Feedback
from whyldr.graph.graph import Graph
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import ContextNodes, Query
from whyldr.graph.visits import VISIT_GAP_SECONDS
from whyldr.metapath import parser
from whyldr.model.model import Model
from whyldr.model.new_item_links import build_new_item_term
from whyldr.model.ranking import Lists, Ranker, Segment, build_empty_lists, write_lists
from whyldr.schema.event_types import get_event_meaning
from whyldr.schema.schema import Relation
from whyldr.scoring.blend import Blend, Term
from whyldr.scoring.scorers import PriorScorer
from whyldr.tasks import ITEMS, NEW_ITEMS, SIMILAR, VISIT, Task, get_tasks


def build_rankers(model: Model) -> dict[str, Ranker]:
    """By task."""
    graph, tasks, rankers = model.graph, get_tasks(model.graph.schema), {}
    for name in model.fallbacks:
        segments, new_item_blend = [_build_segment(model, tasks[name])], None
        if tasks[name].merges_new_items and NEW_ITEMS in model.terms:
            scale = model.new_item_scales.get(name, 1)
            new_item_terms = [replace(term, alpha=scale * term.alpha) for term in model.terms[NEW_ITEMS]]
            new_item_blend = Blend(graph, tasks[NEW_ITEMS], new_item_terms)  # only ever extended
            # A visit's components score the items that no user has themselves, from their content.
            if len(model.cold_items) and not tasks[name].reads_visit:
                is_warm = np.ones(segments[0].blend.width, np.bool_)
                is_warm[model.cold_items] = False
                cold_blend = Blend(graph, tasks[NEW_ITEMS], model.cold_terms, item_rows=model.cold_items)
                segments = [Segment(segments[0].blend, is_warm), Segment(cold_blend)]
        rankers[name] = Ranker(tuple(segments), model.stored_lists.get(name), new_item_blend)
    return rankers


def _build_segment(model: Model, task: Task) -> Segment:
    graph, terms, fallback = model.graph, model.terms[task.name], model.fallbacks[task.name]
    if not task.reads_visit:
        return Segment(Blend(graph, task, terms, fallback))
    similar = Blend(graph, get_tasks(graph.schema)[SIMILAR], model.terms[SIMILAR])
    new_item_term = build_new_item_term(graph.schema, similar, terms)
    summed, explained = (
        Blend(graph, task, [*map(_center_prior, own_terms), new_item_term], fallback)
        for own_terms in (model.summed_terms[task.name], terms)
    )
    return Segment(summed, explained=explained)


def _center_prior(term: Term) -> Term:
    """So that a typical item with no evidence scores 0, as an item that is newer than the model does."""
    if not isinstance(term.scorer, PriorScorer):
        return term
    values = term.scorer.item_scores ** np.float32(term.power)
    return replace(term, scorer=replace(term.scorer, item_scores=values - np.median(values)), power=1)


def build_item_query(
    model: Model, graph: GraphOverlay, user_row: int, context_nodes: ContextNodes
) -> tuple[str, Query]:
    """The task that ranks items for a user or VISITOR_ROW, who is looking at `context_nodes`, and its query.

    Only the items task reads tags.
    """
    target = parser.get_target(graph.schema)
    if user_row >= 0 and (visit_items := _list_visit_items(model, graph, user_row)):
        context_nodes = {**context_nodes, target.end: [*visit_items, *context_nodes.get(target.end, ())]}
    is_visit = VISIT in model.terms and context_nodes.keys() == {target.end}
    return VISIT if is_visit else ITEMS, Query(graph, target.start, np.array((user_row,), np.int32), context_nodes)


def rank_users(
    model: Model,
    rankers: Mapping[str, Ranker],
    graph: GraphOverlay,
    rows: np.ndarray,
    count: int,
    mask: np.ndarray | None,
    exclude_seen: bool | None = None,
) -> Lists:
    """Each user's list from the task that `build_item_query` chooses, padded to `count`."""
    has_visit = mark_visiting_users(model, graph, rows)
    lists = rank_unmarked_rows(rankers[ITEMS], graph, rows, has_visit, count, mask, exclude_seen)
    for index in np.flatnonzero(has_visit).tolist():
        task, query = build_item_query(model, graph, rows.item(index), {})
        write_lists(lists, slice(index, index + 1), rankers[task].rank_items(query, count, mask, exclude_seen))
    return lists


def mark_visiting_users(model: Model, graph: GraphOverlay, rows: np.ndarray) -> np.ndarray:
    """Whether each user's list starts from a stored visit."""
    if not _list_visit_relations(model, graph):
        return np.zeros(len(rows), np.bool_)
    return np.array([row >= 0 and bool(_list_visit_items(model, graph, row)) for row in rows.tolist()], np.bool_)


def rank_unmarked_rows(
    ranker: Ranker,
    graph: Graph | GraphOverlay,
    rows: np.ndarray,
    is_skipped: np.ndarray,
    count: int,
    mask: np.ndarray | None = None,
    exclude_seen: bool | None = None,
) -> Lists:
    """`Ranker.rank_rows`, with an empty list for each skipped row."""
    ranked = ranker.rank_rows(graph, rows[~is_skipped], count, mask, exclude_seen)
    if not is_skipped.any():
        return ranked
    lists = build_empty_lists(len(rows), count)
    write_lists(lists, ~is_skipped, ranked)
    return lists


def _list_visit_relations(model: Model, graph: GraphOverlay) -> list[Relation]:
    """Those outside the target whose events are a visit's items.

    A model with no visit task takes only relations that it has no events of, and reads the others as it was trained to.
    """
    relations = [relation for relation in graph.added_relations if get_event_meaning(relation).strength]
    target, step = parser.get_target(graph.schema), parser.get_visit_step(graph.schema)
    for hop, *onward in step.routes[len(target.routes) :]:
        table = model.graph.events[hop.relation.name]
        if hop.forward and not onward and (not len(table.nodes) or ("time" in table.columns and VISIT in model.terms)):
            relations.append(hop.relation)
    return relations


def _list_visit_items(model: Model, graph: GraphOverlay, row: int) -> list[int]:
    """The items of a user's timed events outside the target, oldest first.

    For a user who has target events, only those since shortly before the model's data ends.
    """
    events = [
        (time, item)
        for relation in _list_visit_relations(model, graph)
        for item, value, time, feedback in graph.list_row_events(relation, row)
        if feedback == Feedback.LIKED and value > 0 and not math.isnan(time)
    ]
    if events and _has_target_events(graph, row):
        start_time = model.graph.timeline.now - VISIT_GAP_SECONDS
        events = [event for event in events if event[0] >= start_time]
    return [item for _, item in sorted(events)]


def _has_target_events(graph: GraphOverlay, row: int) -> bool:
    hops = (route[0] for route in parser.get_target(graph.schema).routes)
    return any(
        graph.list_row_events(hop.relation, row) if hop.forward else len(graph.get_hop_rows(hop, np.array([row])).nodes)
        for hop in hops
    )
