"""Random graphs and metapaths over a schema that has every kind of relation."""

from collections import defaultdict
from dataclasses import replace

import numpy as np
import polars as pl
from whyldr.events.contents import Contents
from whyldr.events.graph_builder import build_graph
from whyldr.graph.changes import Change
from whyldr.graph.overlay import GraphOverlay
from whyldr.metapath import parser
from whyldr.metapath.path import Step
from whyldr.schema.schema import AnnotationKind, NodeType, RatingScale, Relation, Schema

DAY = 86_400
START_TIME = 1_600_000_000
POSTS = AnnotationKind("Annotation", "User", "Item", "Tag")
LIKES = Relation("LIKES", "User", "Item")
PLAIN_RELATIONS = (
    LIKES,
    Relation("FRIEND", "User", "User", symmetric=True),
    Relation("CITES", "Item", "Item"),
    Relation("odd type", "Item", "Group"),
)
SCHEMA = Schema(
    tuple(map(NodeType, ("Annotation", "Group", "Item", "Tag", "User"), ("A", "Gr", "R", "T", "U"), strict=False)),
    (*PLAIN_RELATIONS, *POSTS.list_relations()),
    (POSTS,),
    ("User-Annotation-Item", "User-[LIKES]-Item"),
    tag="Tag",
)
RATED = Relation("RATED", "User", "Item", rating=RatingScale(1, 5, 4, 2))
HID = Relation("HID", "User", "Item")
FEEDBACK_SCHEMA = replace(
    SCHEMA,
    relations=(*SCHEMA.relations, RATED, HID),
    target=(*SCHEMA.target, "User-[RATED]-Item"),
    dislikes=("User-[HID]-Item",),
)

generator = np.random.default_rng


def generate_changes(random, node_count=6, row_count=12, schema=SCHEMA, has_times=False, min_weight=1):
    """Few nodes, so that self-loops and pairs with an edge each way are common. With times, LIKES has repeats."""

    def draw_pairs(relation):
        pairs = {tuple(random.integers(node_count, size=2)) for _ in range(row_count)}
        pairs = [tuple(f"n{index}" for index in pair) for pair in pairs]
        return sorted({tuple(sorted(pair)) if relation.symmetric else pair for pair in pairs})

    def draw_times(count):
        return (START_TIME + DAY * random.choice(60, count, replace=count > 60)).tolist()

    users, items = map(list, zip(*draw_pairs(LIKES), strict=True))
    tags = [[f"n{tag}" for tag in random.choice(node_count, random.integers(4), replace=False)] for _ in users]
    columns = {"user": users, "resource": items, "tags": tags} | ({"time": draw_times(len(users))} if has_times else {})
    changes = [Change("annotations", "Annotation", columns)]
    for relation in (relation for relation in schema.relations if relation not in POSTS.list_relations()):
        events = [
            (*pair, time)
            for pair in draw_pairs(relation)
            for time in draw_times(random.integers(1, 4) if has_times and relation == LIKES else 1)
        ]
        sources, targets, times = map(list, zip(*events, strict=True))
        weights = random.integers(1 if relation.rating else min_weight, 6, size=len(events)).astype(float).tolist()
        columns = {"source": sources, "target": targets, "weight": weights}
        changes.append(Change("edges", relation.name, columns | ({"time": times} if has_times else {})))
    return changes


def build_graph_from_changes(changes, schema=SCHEMA):
    """Applies the changes to plain dicts, as the reference for `GraphOverlay`."""
    nodes, edges, posts = defaultdict(dict), defaultdict(dict), {}
    for change in changes:
        rows = [{name: values[index] for name, values in change.columns.items()} for index in range(len(change))]
        if change.action == "nodes":
            for row in rows:
                nodes[change.name].setdefault(row["id"], {}).update(row["properties"])
        elif change.action == "annotations":
            for row in rows:
                post = posts.setdefault((row["user"], row["resource"]), {"tags": set(), "time": None})
                post["tags"], post["time"] = post["tags"] | set(row["tags"]), row.get("time", post["time"])
                for label, id in [("User", row["user"]), ("Item", row["resource"]), *(("Tag", t) for t in row["tags"])]:
                    nodes[label].setdefault(id, {})
        elif change.action == "delete nodes":
            for id in change.columns["id"]:
                _delete_node(schema, nodes, edges, posts, (change.name, id))
        else:
            relation = schema.get_relation(change.name)
            pairs = [tuple((sorted if relation.symmetric else list)((row["source"], row["target"]))) for row in rows]
            for pair in pairs:
                edges[relation].pop(pair, None)
            for pair, row in zip(pairs, rows, strict=True) if change.action == "edges" else ():
                edges[relation].setdefault(pair, []).append((row.get("weight"), row.get("time")))
                nodes[relation.source].setdefault(row["source"], {})
                nodes[relation.target].setdefault(row["target"], {})
    edge_schema = {"source": pl.String, "target": pl.String, "weight": pl.Float64, "time": pl.Int64}
    post_schema = {"user": pl.String, "resource": pl.String, "tags": pl.List(pl.String), "time": pl.Int64}
    edge_rows = {
        relation: [(*pair, *event) for pair, events in pairs.items() for event in events]
        for relation, pairs in edges.items()
    }
    post_rows = [(*pair, sorted(post["tags"]), post["time"]) for pair, post in posts.items()]
    contents = Contents(
        schema=schema,
        nodes=[(label, pl.DataFrame([{"id": id} | own for id, own in ids.items()])) for label, ids in nodes.items()],
        edges=[(relation, pl.DataFrame(rows, edge_schema, orient="row")) for relation, rows in edge_rows.items()],
        annotations=[(POSTS, pl.DataFrame(post_rows, post_schema, orient="row"))],
    )
    return build_graph(contents)


def _delete_node(schema, nodes, edges, posts, node):
    label, id = node
    nodes[label].pop(id, None)
    for relation, pairs in edges.items():
        for pair in [pair for pair in pairs if node in zip((relation.source, relation.target), pair, strict=True)]:
            del pairs[pair]
    for pair, post in list(posts.items()):
        post["tags"] -= {id} if label == schema.tag else set()
        if node in zip(("User", "Item"), pair, strict=True):
            del posts[pair]


def build_overlay(graph, changes):
    overlay = GraphOverlay(graph)
    for change in changes:
        overlay.apply_change(change)
        overlay.publish_batch()
    return overlay


def generate_path(random, step_count, schema=SCHEMA):
    target = parser.get_target(schema)
    steps = [target, target.reversed(), *(Step((route,)) for route in parser.list_routes(schema))]
    path = [steps[random.integers(len(steps))]]
    while len(path) < step_count:
        next_steps = [step for step in steps if step.start == path[-1].end]
        path.append(next_steps[random.integers(len(next_steps))])
    return tuple(path)


def index_by_ids(matrix, graph, source_label, target_label):
    """The nonzero entries, keyed by their ids, which two graphs can share although their rows differ."""
    overlay, entries = graph if isinstance(graph, GraphOverlay) else GraphOverlay(graph), matrix.tocoo()
    return {
        (overlay.get_id(source_label, row), overlay.get_id(target_label, column)): value
        for row, column, value in zip(*entries.coords, entries.data, strict=True)
        if value
    }


def list_rows(graph, label):
    return np.arange(graph.count_nodes(label), dtype=np.int32)
