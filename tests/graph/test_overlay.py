"""A `GraphOverlay` after random changes, against a graph that is built from all of them."""

from collections import Counter

import numpy as np
import pytest
from support.graphs import (
    FEEDBACK_SCHEMA,
    build_graph_from_changes,
    build_overlay,
    generate_changes,
    generate_path,
    index_by_ids,
    list_rows,
)
from whyldr.graph.changes import Change
from whyldr.graph.history import list_history_routes
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import Query
from whyldr.lists import associations
from whyldr.metapath.parser import format_metapath, parse_metapath

SCHEMA = FEEDBACK_SCHEMA


def generate_deletions(random, changes):
    deletions = [
        Change("delete nodes", label, {"id": [f"n{random.integers(8)}"]}) for label in ("User", "Item", "Tag", "Group")
    ]
    for change in (change for change in changes if change.action == "edges"):
        sources, targets = change.columns["source"][:2], change.columns["target"][:2]
        # The reversed pair is the same edge only in a symmetric relation.
        pairs = {"source": [sources[0], targets[-1]], "target": [targets[0], sources[-1]]}
        deletions.append(Change("delete edges", change.name, pairs))
    return deletions


@pytest.fixture(scope="module", params=range(12))
def graphs(request):
    """The overlay and the rebuilt graph. A deleted id can come back, as the changes are shuffled."""
    random, options = np.random.default_rng(request.param), {"has_times": request.param % 2, "min_weight": -2}
    initial = generate_changes(random, 8, 20, SCHEMA, **options)
    later = [*generate_changes(random, 11, 4, SCHEMA, **options), *generate_deletions(random, initial)]
    later = [later[index] for index in random.permutation(len(later))[: 1 + 2 * request.param]]
    later = [change for change in later for _ in range(random.integers(1, 3))]  # a replay changes nothing
    overlay = build_overlay(build_graph_from_changes(initial, SCHEMA), later)
    return overlay, build_graph_from_changes(initial + later, SCHEMA)


def test_nodes_equal_those_of_rebuilt_graph(graphs):
    overlay, rebuilt = graphs
    for label in SCHEMA.labels:
        rows = [row for row in range(overlay.count_nodes(label)) if row not in overlay.deleted_rows[label]]
        ids = [overlay.get_id(label, row) for row in rows]
        assert sorted(ids) == list(rebuilt.nodes[label].ids)
        assert [overlay.find_row(label, id) for id in ids] == rows


def test_walks_equal_those_of_rebuilt_graph(graphs):
    random = np.random.default_rng(0)
    for path in (generate_path(random, 1 + index % 3, SCHEMA) for index in range(60)):
        start, end = path[0].start, path[-1].end
        actual, expected = (
            index_by_ids(graph.follow_metapath(path, list_rows(graph, start)), graph, start, end) for graph in graphs
        )
        assert actual == expected, format_metapath(path, SCHEMA)


def describe_history(graph, user):
    overlay = graph if isinstance(graph, GraphOverlay) else GraphOverlay(graph)
    routes, events = list_history_routes(SCHEMA, "User"), Counter()
    history, (index,) = Query(graph, "User", np.array([overlay.find_row("User", user)], np.int32)).get_history(routes)
    for route, offsets in zip(routes, history.offsets, strict=True) if index < history.offsets.shape[1] - 1 else ():
        for event in range(offsets[index], offsets[index + 1]):
            node = overlay.get_id(route[-1].end, history.nodes[event])
            events[route, node, history.values[event], history.feedback[event], history.visits[event]] += 1
    return events


def test_histories_equal_those_of_rebuilt_graph(graphs):
    overlay, rebuilt = graphs
    for user in rebuilt.nodes["User"].ids:
        assert describe_history(overlay, user) == describe_history(rebuilt, user), user


@pytest.mark.parametrize("text", ["RTR", "RUR", "UUU", "URTRU"])
def test_pathsim_equals_dense_formula(graphs, text):
    (overlay, rebuilt), path = graphs, parse_metapath(text, SCHEMA)
    label, diagonal = path[0].start, associations.compute_diagonal(overlay.base, path)
    walks, ids = rebuilt.follow_metapath(path, list_rows(rebuilt, label)).toarray(), list(rebuilt.nodes[label].ids)
    row = walks.diagonal().argmax()
    expected = {
        ids[other]: 2 * walks[row, other] / (walks[row, row] + walks[other, other]) for other in walks[row].nonzero()[0]
    }
    nodes, scores = associations.score_metapath(overlay, overlay.find_row(label, ids[row]), path, diagonal)
    actual = {overlay.get_id(label, node): score for node, score in zip(nodes, scores, strict=True)}
    assert actual == pytest.approx(expected)
