"""A graph from checked tables, as loading them into an empty store and reading that would give."""

from collections import defaultdict

import polars as pl

from whyldr.events.contents import Contents
from whyldr.graph.events import MAX_WEIGHT, EventTable
from whyldr.graph.graph import Graph
from whyldr.graph.nodes import NodeTable
from whyldr.graph.take_backs import apply_take_backs
from whyldr.metapath import parser
from whyldr.schema.schema import NodeType, Relation, Schema


def build_graph(contents: Contents) -> Graph:
    schema, (node_frames, edge_frames) = contents.schema, index_contents(contents)
    nodes = {label: _encode_nodes(schema.get_type(label), frame) for label, frame in node_frames.items()}
    events = {
        relation.name: build_events(schema, relation, len(node_frames[relation.source]), edge_frames[relation.name])
        for relation in schema.relations
    }
    return Graph(schema, nodes, apply_take_backs(schema, events), integer_labels=tuple(sorted(contents.integer_labels)))


def index_contents(contents: Contents) -> tuple[dict[str, pl.DataFrame], dict[str, pl.DataFrame]]:
    """By label, every node, sorted by id. By relation name, its events, whose ends are row indices of those nodes."""
    schema, edges = contents.schema, _collect_edges(contents)
    node_frames: dict[str, list[pl.DataFrame]] = {
        label: [pl.DataFrame(schema={"id": pl.String})] for label in schema.labels
    }
    for label, frame in contents.nodes:
        node_frames[label].append(frame)
    for relation in schema.relations:
        for end, label in (("source", relation.source), ("target", relation.target)):
            node_frames[label].append(edges[relation.name].select(id=pl.col(end).unique()))
    for label, names in contents.first_names.items():  # first, so that any other name replaces it
        ids = pl.concat(frame["id"] for frame in node_frames[label])
        known_names = names.filter(pl.col("id").is_in(ids.implode()))
        node_frames[label].insert(0, known_names.rename({"name": schema.get_type(label).name}))
    merged = {
        label: pl.concat(frames, how="diagonal_relaxed").group_by("id").last(ignore_nulls=True).sort("id")
        for label, frames in node_frames.items()
    }
    id_types = {label: pl.Enum(frame["id"]) for label, frame in merged.items()}
    for relation in schema.relations:
        ends = {"source": relation.source, "target": relation.target}
        indices = (pl.col(end).cast(id_types[label]).to_physical().cast(pl.UInt32) for end, label in ends.items())
        edges[relation.name] = edges[relation.name].with_columns(indices)
    return merged, edges


def build_events(schema: Schema, relation: Relation, source_count: int, events: pl.DataFrame) -> EventTable:
    """`source` and `target` are rows. A symmetric relation's events are given in one direction."""
    if relation.symmetric:
        mirrored = events.filter(pl.col("source") != pl.col("target")).with_columns(source="target", target="source")
        events = pl.concat([events, mirrored])
    weight = pl.col("weight").cast(pl.Float64).fill_nan(None).clip(-MAX_WEIGHT, MAX_WEIGHT)
    basket = pl.col("basket")
    expressions = {
        "weight": (weight if relation.rating else weight.fill_null(1)).alias("value"),
        "time": pl.col("time").cast(pl.Float64),
        # A hash, so that a basket has one code in every relation. Codes are compared only within one user.
        "basket": pl.when(basket.is_not_null()).then((basket.hash() % 2**31).cast(pl.Int32)).otherwise(-1),
    }
    ends = pl.col("source", "target").cast(pl.Int32)
    columns = events.select(ends, *(expression for name, expression in expressions.items() if name in events)).to_dict()
    sources, targets = (columns.pop(end).to_numpy() for end in ("source", "target"))
    table = EventTable.build(
        sources, targets, source_count, **{name: column.to_numpy() for name, column in columns.items()}
    )
    return table.classify_pairs(relation, relation in parser.get_dislike_relations(schema))


def _collect_edges(contents: Contents) -> dict[str, pl.DataFrame]:
    """By relation name, those of the annotations included."""
    empty = pl.DataFrame(schema={"source": pl.String, "target": pl.String})
    frames: dict[str, list[pl.DataFrame]] = defaultdict(list)
    for relation, frame in contents.edges:
        frames[relation.name].append(frame)
    for kind, frame in contents.annotations:
        user_relation, resource_relation, *tag_relations = kind.list_relations()
        frame = frame.with_columns(id=pl.format("{}:{}:{}", pl.col("user").str.len_chars(), "user", "resource"))
        frames[user_relation.name].append(
            frame.select(pl.selectors.by_name("time", require_all=False), source="user", target="id")
        )
        frames[resource_relation.name].append(frame.select(source="id", target="resource"))
        for relation in tag_relations:
            frames[relation.name].append(frame.explode("tags").drop_nulls("tags").select(source="id", target="tags"))
    return {
        relation.name: pl.concat([empty, *frames[relation.name]], how="diagonal_relaxed")
        for relation in contents.schema.relations
    }


def _encode_nodes(node_type: NodeType, frame: pl.DataFrame) -> NodeTable:
    properties = frame.to_dict(as_series=False)
    ids = properties.pop("id")
    return NodeTable.encode(ids, properties.pop(node_type.name, None), properties)
