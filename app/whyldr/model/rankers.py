"""A model's rankers, and which of them answers a person."""

from collections.abc import Mapping, Sequence

import numpy as np

from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import Query
from whyldr.metapath import parser
from whyldr.model.model import Model
from whyldr.model.ranking import Ranker, Segment
from whyldr.scoring.blend import Blend
from whyldr.tasks import ITEMS, NEW_ITEMS, get_tasks


def build_rankers(model: Model) -> dict[str, Ranker]:
    """By task."""
    graph, tasks, rankers = model.graph, get_tasks(model.graph.schema), {}
    for name, fallback in model.fallbacks.items():
        segments, new_item_blend = [Segment(Blend(graph, tasks[name], model.terms[name], fallback))], None
        if tasks[name].merges_new_items and NEW_ITEMS in model.terms:
            new_item_blend = Blend(graph, tasks[NEW_ITEMS], model.terms[NEW_ITEMS])  # only ever extended
            if len(model.cold_items):
                is_warm = np.ones(segments[0].blend.width, np.bool_)
                is_warm[model.cold_items] = False
                cold_blend = Blend(graph, tasks[NEW_ITEMS], model.cold_terms, item_rows=model.cold_items)
                segments = [Segment(segments[0].blend, is_warm), Segment(cold_blend)]
        rankers[name] = Ranker(tuple(segments), model.stored_lists.get(name), new_item_blend)
    return rankers


def build_item_query(
    model: Model, graph: GraphOverlay, user_row: int, context_nodes: Mapping[str, Sequence[int]]
) -> tuple[str, Query]:
    """The task that ranks items for a user or VISITOR_ROW, who is looking at `context_nodes`, and its query."""
    return ITEMS, Query(graph, parser.get_target(graph.schema).start, np.array((user_row,), np.int32), context_nodes)
