"""A metapath's size, entropy and a few of its walks, before it is added."""

from typing import Any

import numpy as np

from whyldr.errors import InvalidError
from whyldr.explain.path_search import PathSearch
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.projection import count_walks, estimate_entry_count, get_entry_limit
from whyldr.learning import presets
from whyldr.learning.path_statistics import measure_path
from whyldr.metapath.parser import parse_metapath
from whyldr.metapath.path import Metapath
from whyldr.store.connection.database import Database
from whyldr.store.data import reads
from whyldr.store.records import metadata

SAMPLE_WALK_COUNT = 5
MAX_CHANGED_SHARE = 0.01  # of the events; entropy and derived steps ignore an overlay's changes


def get_current_graph(database: Database, served: GraphOverlay | None) -> GraphOverlay:
    """The `served` graph, unless it lacks a type or relation, or much has changed since its training."""
    state = metadata.read_state(database)
    if served and served.schema == state.require_schema():
        event_count = sum(len(table.nodes) for table in served.base.events.values())
        if state.rows - served.base.logged_row_count <= MAX_CHANGED_SHARE * event_count:
            return served
    return GraphOverlay(reads.read_graph(database))


def check_methods(graph: GraphOverlay, text: str) -> dict[str, InvalidError]:
    """By method, the error that adding `text` with that method would raise. `text` is a path or a component's name."""
    base, schema, errors = graph.base.copy(), graph.schema, {}
    settings = presets.split_name(text)
    unprefixed_text = text.removeprefix(f"{settings.get('method')}:")
    for method in presets.list_methods(parse_metapath(settings["path"], schema), schema):
        try:
            presets.check_component(presets.parse_component(unprefixed_text, schema, method), base)
        except InvalidError as error:
            errors[method] = error
    return errors


def measure_metapath(graph: GraphOverlay, path: Metapath) -> dict[str, Any]:
    search, random = PathSearch(graph), np.random.default_rng(0)
    # Counted first, as a write can add nodes meanwhile.
    counts = {label: graph.count_nodes(label) for step in path for label in (step.start, step.end)}
    factors = [graph.get_step_rows(step, np.arange(counts[step.start]))[:, : counts[step.end]] for step in path]
    walk_counts, samples = count_walks(factors), []
    for start in random.permutation(np.flatnonzero(walk_counts))[: 20 * SAMPLE_WALK_COUNT].tolist():
        nodes = [(path[0].start, start)]
        for step in path:
            if not len(next_nodes := search.reach_nodes((nodes[-1][1],), (step,))[0]):
                break
            nodes.append((step.end, int(random.choice(next_nodes))))
        else:
            samples.append([graph.describe_node(*node) for node in nodes])
        if len(samples) == SAMPLE_WALK_COUNT:
            break
    return {
        "walks": float(walk_counts.sum(dtype=np.float64)),
        "entries": round(estimate_entry_count(factors)),
        "entry_limit": get_entry_limit(),
        # A copy, or the scorers of every path that was ever previewed would stay in memory.
        "entropy": measure_path(graph.base.copy(), path).entropy,
        "samples": samples,
    }
