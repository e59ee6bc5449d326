"""Stored nodes, events and posts as frames of ids, in the shape of a source's contents."""

from collections.abc import Iterator, Sequence
from itertools import batched
from typing import Any

import polars as pl

from whyldr.metapath.cypher import EACH_NODE, format_hop, format_id, has_key, quote
from whyldr.metapath.path import Hop
from whyldr.schema.schema import AnnotationKind, NodeType, Relation, Schema
from whyldr.store.connection.database import Transaction
from whyldr.store.data import relationships
from whyldr.store.data.nodes import convert_to_native

CHUNK_NODE_COUNT = 5_000
POST_SCHEMA = pl.Schema(
    {"user": pl.String(), "resource": pl.String(), "tags": pl.List(pl.String), "time": pl.Float64()}
)


def read_ids(transaction: Transaction, node: NodeType) -> list[str]:
    query = f"WHERE {has_key('a', node)} RETURN collect({format_id('a', node)})"
    return [id for chunk in _read_chunks(transaction, node.label, query) for id in chunk]


def read_properties(transaction: Transaction, node: NodeType) -> dict[str, dict[str, Any]]:
    """By id, each node's properties except its key."""
    query = f"WHERE {has_key('a', node)} RETURN collect([{format_id('a', node)}, properties(a)])"
    return {
        id: {name: convert_to_native(value) for name, value in properties.items() if name != node.key}
        for chunk in _read_chunks(transaction, node.label, query)
        for id, properties in chunk
    }


def read_events(transaction: Transaction, schema: Schema, relation: Relation) -> pl.DataFrame:
    """With the columns of `EVENT_SCHEMA`, and `source <= target` in a symmetric relation."""
    query = f"""
        MATCH (a)-[edge:{quote(relation.type)}]->(b) WITH * SKIP 0 WHERE b:{quote(relation.target)}
        RETURN collect({relationships.format_row(schema, relation)})"""
    frames = map(relationships.build_frame, _read_chunks(transaction, relation.source, query))
    events = relationships.decode_relationships(pl.concat([relationships.build_frame([]), *frames]))
    return relationships.merge_parallel_events(relation, events.drop("number").drop_nulls(["source", "target"]))


def read_posts(transaction: Transaction, schema: Schema, kind: AnnotationKind) -> pl.DataFrame:
    user_relation, *relations = kind.list_relations()
    resources, *tags = (
        f"[(a){format_hop(Hop(relation))}(b) | {format_id('b', schema.get_type(relation.target))}]"
        for relation in relations
    )
    time = f"toFloat(edge.{quote(user_relation.time)})"
    values = format_id("user", schema.get_type(kind.user)), f"{resources}[0]", *(tags or ["[]"]), time
    query = f"MATCH (a)<-[edge:{quote(user_relation.type)}]-(user) RETURN collect([{', '.join(values)}])"
    frames = (pl.DataFrame(rows, POST_SCHEMA, orient="row") for rows in _read_chunks(transaction, kind.label, query))
    return pl.concat([POST_SCHEMA.to_frame(), *frames]).drop_nulls(["user", "resource"])


def count_edges(transaction: Transaction, node: NodeType, ids: Sequence[str], hops: Sequence[Hop]) -> list[int]:
    """For each of the `ids`, its node's number of edges along the `hops`."""
    if not (hops and ids):
        return [0] * len(ids)
    degree = " + ".join(f"COUNT {{ (n){format_hop(hop)}(:{quote(hop.end)}) }}" for hop in hops)
    query = f"""
        MATCH (n:{quote(node.label)}) WHERE n.{quote(node.key)} IN $keys WITH n SKIP 0
        RETURN collect([{format_id("n", node)}, {degree}])"""
    degrees = dict(transaction.run(query, keys=list(map(node.convert_to_key, ids))).value()[0])
    return [degrees.get(id, 0) for id in ids]


def _read_chunks(transaction: Transaction, label: str, query: str) -> Iterator[list[Any]]:
    """`query` continues from `a`, a node with the `label`, and returns one list."""
    numbers = transaction.run(f"MATCH (n:{quote(label)}) RETURN collect(id(n))").value()[0]
    for chunk in batched(numbers, CHUNK_NODE_COUNT, strict=False):
        yield transaction.run(f"{EACH_NODE} {query}", nodes=list(chunk)).value()[0]
