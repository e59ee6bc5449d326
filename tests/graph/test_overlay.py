"""A `GraphOverlay` after random changes, against a graph that is built from all of them."""

from collections import Counter
from itertools import count

import numpy as np
import polars as pl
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
from whyldr.events.contents import Contents
from whyldr.events.graph_builder import build_graph
from whyldr.graph import overlay as overlay_module
from whyldr.graph import patches
from whyldr.graph.changes import Change
from whyldr.graph.events import Feedback
from whyldr.graph.history import list_history_routes
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import Query
from whyldr.lists import associations
from whyldr.metapath.parser import format_metapath, parse_metapath
from whyldr.metapath.path import Hop
from whyldr.schema.schema import NodeType, Relation, Schema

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
    with pytest.MonkeyPatch.context() as patch:
        if request.param % 3 == 0:  # compact as often as possible
            patch.setattr(patches, "MIN_COMPACTED_BYTES", 0)
            patch.setattr(overlay_module, "MIN_COMPACTED_HISTORY_SIZE", 0)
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


def test_row_events_equal_hop_rows(graphs):
    overlay = graphs[0]
    for relation in SCHEMA.relations:
        for row in set(range(overlay.count_nodes(relation.source))) - overlay.deleted_rows[relation.source]:
            table = overlay.get_hop_rows(Hop(relation), np.array([row]))
            expected = np.column_stack([table.nodes, table["value"], table["time"], table["feedback"]])
            actual = np.array(sorted(overlay.list_row_events(relation, row), key=lambda event: (event[0], event[2])))
            np.testing.assert_array_equal(actual.reshape(-1, 4), expected)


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


LIKE = Relation("LIKE", "User", "Item", timed=True)
SHOP = Schema((NodeType("Item", "R"), NodeType("User", "U")), (LIKE,), target=("User-[LIKE]-Item",))


def build_event_change(relation_type, user, item, *times):
    columns = {"source": [user] * len(times), "target": [item] * len(times), "time": list(times)}
    return Change("edges", f"User-[{relation_type}]->Item", columns, relation_type, relation_type == "DISLIKE")


def build_shop_overlay(*changes):
    events = pl.DataFrame({"source": ["ann", "bob"], "target": ["a", "b"], "time": [10.0, 10.0]})
    return build_overlay(build_graph(Contents(SHOP, edges=[(LIKE, events)])), changes)


def get_feedback(overlay, user):
    routes = list_history_routes(SHOP, "User")
    history, (index,) = Query(overlay, "User", np.array([overlay.find_row("User", user)])).get_history(routes)
    events = (event for offsets in history.offsets for event in range(offsets[index], offsets[index + 1]))
    return {overlay.get_id("Item", history.nodes[event]): history.feedback[event] for event in events}


def test_added_relations_are_served_before_a_training():
    overlay = build_shop_overlay(
        build_event_change("VIEW", "cy", "b", 20), build_event_change("DISLIKE", "ann", "b", 30)
    )
    view, _ = overlay.added_relations
    assert overlay.list_row_events(view, overlay.find_row("User", "cy")) == [(1, 1, 20, Feedback.LIKED)]
    assert get_feedback(overlay, "ann") == {"a": Feedback.LIKED, "b": Feedback.DISLIKED}


@pytest.mark.parametrize(
    ("writes", "expected"),
    [
        ([("UNLIKE", "a", 20)], {"a": Feedback.NEUTRAL}),
        ([("UNLIKE", "a", 5)], {"a": Feedback.LIKED}),
        ([("UNLIKE", "a", 20), ("LIKE", "a", 10, 30)], {"a": Feedback.LIKED}),
        ([("UNLIKE", "a", 20), ("LIKE", "a", 10, 15)], {"a": Feedback.NEUTRAL}),
        ([("DISLIKE", "b", 20), ("UNDISLIKE", "b", 30)], {"a": Feedback.LIKED}),
    ],
)
def test_later_event_takes_back_earlier_ones(writes, expected):
    changes = [build_event_change(relation_type, "ann", *values) for relation_type, *values in writes]
    assert get_feedback(build_shop_overlay(*changes), "ann") == expected


def test_deferred_histories_are_served_at_once_and_published_once():
    overlay = build_shop_overlay()
    overlay.defers_histories = True
    for user in ("ann", "bob", "cy"):
        overlay.apply_change(build_event_change("LIKE", user, "c", 20))
    published = [overlay.publish_batch()]
    assert not len(published[0].current.nodes)
    assert get_feedback(overlay, "ann").keys() == {"a", "c"} and get_feedback(overlay, "cy").keys() == {"c"}
    overlay.apply_change(build_event_change("LIKE", "ann", "d", 30))
    published += [overlay.publish_batch(), *iter(lambda: overlay.publish_deferred(1), None)]
    assert sorted(row for changes in published for _, rows in changes.previous for row in rows) == [0, 1]
    assert sum(len(changes.current.nodes) for changes in published) == 6 and all(overlay.user_histories.values())


def test_cached_value_outlives_changes_of_other_labels():
    overlay, counter = build_shop_overlay(), count()

    def get_values():
        options = [{}, {"linked_label": "User"}, {"property_name": "price"}]
        return [overlay.get_cached(index, counter.__next__, "Item", **option) for index, option in enumerate(options)]

    assert get_values() == [0, 1, 2]
    for change, expected in [
        (build_event_change("LIKE", "bob", "a", 20), [0, 3, 2]),
        (build_event_change("LIKE", "cy", "a", 20), [0, 4, 2]),
        (Change("nodes", "Item", {"id": ["a"], "properties": [{"size": 1}]}), [5, 6, 2]),
        (Change("nodes", "Item", {"id": ["a"], "properties": [{"price": 1}]}), [7, 8, 9]),
    ]:
        overlay.apply_change(change)
        overlay.publish_batch()
        assert get_values() == expected
