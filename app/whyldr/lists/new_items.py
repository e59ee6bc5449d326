"""Which items are new: recently created, and not merely obscure."""

import time

import numpy as np

from whyldr.graph.nodes import CREATION_TIME, convert_to_number
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.timeline import SECONDS_PER_DAY
from whyldr.lists.catalog import Catalog
from whyldr.lists.references import mask_rows
from whyldr.metapath import parser
from whyldr.model.model import Model

NEW_ITEM_SECONDS = 30 * SECONDS_PER_DAY
MAX_NEW_SPAN_SHARE = 0.1  # or every item of a young site would be new


def mask_new_items(model: Model, catalog: Catalog) -> np.ndarray:
    """By its creation time where an item has one, and else by when it was first seen."""
    return catalog.get_cached("new items", lambda: _compute_mask(model, catalog.graph), catalog.item_label)


def _compute_mask(model: Model, graph: GraphOverlay) -> np.ndarray:
    base, target = model.graph, parser.get_target(graph.schema)
    now, span = base.timeline.now, base.timeline.span
    changed_times = graph.changed_properties.get((target.end, CREATION_TIME), {}).copy()
    mask = ~mask_rows(graph, target.end, [-1])
    was_added = model.first_seen_times > time.time() - NEW_ITEM_SECONDS
    first_event_times = base.get_view("first event times", lambda: _find_first_event_times(model))
    mask[: len(was_added)] = was_added | (first_event_times > now - min(NEW_ITEM_SECONDS, MAX_NEW_SPAN_SHARE * span))
    creation_times = np.full(len(mask), np.nan)
    if (column := base.nodes[target.end].properties.get(CREATION_TIME)) and column.type == "date":
        creation_times[: len(column.values)] = column.values
        now = now if span else min(np.nanmax(column.values), time.time())
    for row, value in changed_times.items():
        creation_times[row] = convert_to_number(value) if hasattr(value, "year") else np.nan
    return np.where(np.isnan(creation_times), mask, creation_times > (now or time.time()) - NEW_ITEM_SECONDS)


def _find_first_event_times(model: Model) -> np.ndarray:
    """-inf for an item with an undated event, or with none."""
    graph, target = model.graph, parser.get_target(model.graph.schema)
    times = np.full(graph.count_nodes(target.end), np.inf)
    for route in target.routes if graph.timeline.span else ():
        events = graph.follow_route(route, np.arange(graph.count_nodes(target.start)))
        np.minimum.at(times, events.nodes, np.where(np.isnan(events["time"]), -np.inf, events["time"]))
    return np.where(times < np.inf, times, -np.inf)
