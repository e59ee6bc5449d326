"""What a source's tables hold: counts, node ids and the time of the export."""

import time
from collections import defaultdict

import polars as pl

from whyldr.events.contents import Contents
from whyldr.events.merging import PAIR, partition_by_pair

MAX_CLOCK_SKEW_SECONDS = 60
MAX_UTC_OFFSET_SECONDS = 14 * 3_600


def count_rows(contents: Contents) -> int:
    return sum(len(table) for _, table in [*contents.nodes, *contents.edges, *contents.annotations])


def list_node_ids(contents: Contents) -> dict[str, list[pl.Series]]:
    """By label, the columns that name its nodes. Posts have no ids of their own."""
    ids: dict[str, list[pl.Series]] = defaultdict(list)
    for label, table in contents.nodes:
        ids[label].append(table["id"])
    for relation, table in contents.edges:
        ids[relation.source].append(table["source"])
        ids[relation.target].append(table["target"])
    for kind, table in contents.annotations:
        ids[kind.user].append(table["user"])
        ids[kind.resource].append(table["resource"])
        if kind.tag:
            ids[kind.tag].append(table["tags"].explode().drop_nulls())
    return ids


def count_elements(contents: Contents) -> dict[str, dict[str, int]]:
    """The nodes and edges that the source would create in an empty graph."""
    nodes = {label: pl.concat(columns).n_unique() for label, columns in list_node_ids(contents).items()}
    edges = {
        relation.name: sum(part.n_unique(PAIR) for part in partition_by_pair(table))
        for relation, table in contents.edges
    }
    for kind, table in contents.annotations:
        user_relation, resource_relation, *tag_relations = kind.list_relations()
        nodes[kind.label] = edges[user_relation.name] = edges[resource_relation.name] = len(table)
        edges |= {relation.name: int(table["tags"].list.len().sum()) for relation in tag_relations}
    return {"nodes": nodes, "edges": edges}


def compute_export_time(contents: Contents, modification_time: float) -> float:
    """The time of the newest event, or 0 if there is none, in seconds since 1970.

    Copying a file changes its `modification_time`, so that is only an upper bound. An event past it is misdated.
    Times with no zone may be ahead of UTC. Unless the files end with their newest event, the earliest reading holds.
    """
    bound, offset = min(modification_time, time.time()), MAX_UTC_OFFSET_SECONDS * contents.has_zoneless_times
    columns = (table["time"] for _, table in [*contents.edges, *contents.annotations] if "time" in table)
    newest_times = (times.filter(times <= bound + offset + MAX_CLOCK_SKEW_SECONDS).max() for times in columns)
    newest_time = max((newest for newest in newest_times if isinstance(newest, int | float)), default=0)
    return max(min(bound, newest_time - offset * (abs(newest_time - bound) > MAX_CLOCK_SKEW_SECONDS)), 0)
