"""Reading the shape of a graph that others made, and checking a description of it. Nothing here writes."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from whyldr.errors import InvalidError
from whyldr.events.ratings import build_default_scale, infer_bounds
from whyldr.metapath.cypher import build_key_count_query, format_hop, has_key, quote
from whyldr.metapath.path import Hop
from whyldr.schema.schema import OWN_PREFIX, NodeType, Relation, Schema, check_name
from whyldr.schema.vocabulary import NAME_PROPERTIES, ROLE_WORDS, TIME_PROPERTIES
from whyldr.store.connection.database import Database, Transaction

SAMPLE_SIZE = 10_000
MIN_KEYED_SHARE = 0.5  # of the sampled nodes, at least, have a likely key all to themselves
_ID = re.compile(r"(?i:(^|_)(id|uid|uuid|key|sku|asin|isbn|code|slug|login|username)$)|[a-z]I[dD]$")


def discover(database: Database) -> tuple[dict[NodeType, int], dict[Relation, int], list[str]]:
    """The likely types, with no letters yet, and relations, each with its count; and what was left out."""
    notes: list[str] = []
    sizes, indexes = _count_labels(database, notes), _read_indexes(database)
    types = {_infer_node_type(database, label, indexes): size for label, size in sizes.items()}
    groups = []
    pairs: Counter[Relation] = Counter()
    text = """
        MATCH (a)-[edge]->(b) WHERE edge.whyldr_export IS NULL
        RETURN type(edge) AS type, labels(a) AS sources, labels(b) AS targets, count(*) AS n"""
    for row in database.scan(text):
        sources, targets = (sorted(sizes.keys() & row[end]) for end in ("sources", "targets"))
        if sources and targets and _is_usable(row["type"], notes):
            groups.append([Relation(row["type"], source, target) for source in sources for target in targets])
            pairs.update(dict.fromkeys(groups[-1], row["n"]))
    # An edge between nodes with several labels fits several relations, and belongs to the largest.
    chosen = sorted({max(fitting, key=pairs.__getitem__) for fitting in groups}, key=lambda relation: relation.name)
    relations = {_infer_relation(database, relation): pairs[relation] for relation in chosen}
    return types, relations, list(dict.fromkeys(notes))


def check(database: Database, schema: Schema, filled: bool) -> list[str]:
    """What whyldr will leave out or merge. Where the graph should be `filled`, a type with no ids is refused."""
    notes, indexes = [], _read_indexes(database)
    for node in schema.types:
        size = database.scan(f"MATCH (n:{quote(node.label)}) RETURN count(n) AS n")[0]["n"]
        text = (
            f"{build_key_count_query(node)} RETURN sum(nodes) AS keyed, count(CASE WHEN nodes = 1 THEN 1 END) AS alone"
        )
        totals, kind = database.scan(text)[0], "integer" if node.integer else "text"
        if size and not totals["alone"]:
            raise InvalidError(
                f"No {node.label} has its own {kind} in {node.key!r}. Check its `key` and `integer` under [types]."
            )
        if filled and not size:
            notes.append(f"{node.label}: the graph has no such nodes.")
        if missing := size - totals["keyed"]:
            notes.append(f"{node.label}: nodes left out, as they have no {kind} in {node.key!r}: {missing:,}.")
        if shared := totals["keyed"] - totals["alone"]:
            notes.append(f"{node.label}: nodes left out, as they share their {node.key!r}: {shared:,}.")
        if schema.writable and node.key and (node.label, node.key) not in indexes:
            index = f"CREATE INDEX FOR (n:{quote(node.label)}) ON (n.{quote(node.key)})"
            notes.append(f"{node.label}: each written row reads all of these nodes, until you run: {index}")
    for relation in schema.relations:
        edges = f"(a){format_hop(Hop(replace(relation, symmetric=False)))}(b:{quote(relation.target)})"
        text = f"""
            MATCH (a:{quote(relation.source)}) CALL (a) {{ MATCH {edges} RETURN count(b) AS n, count(DISTINCT b) AS m }}
            RETURN sum(n) AS edges, sum(m) AS pairs"""
        totals = database.scan(text)[0]
        if filled and not totals["edges"]:
            notes.append(f"{relation.name}: the graph has no such edges. Check the spelling and the direction.")
        if parallel := totals["edges"] - totals["pairs"]:
            rule = "of which the latest rating holds" if relation.rating else "read as events of one pair"
            notes.append(f"{relation.name}: parallel edges, {rule}: {parallel:,}.")
        if scale := relation.rating:
            text = f"""
                MATCH {_format_pattern(relation)} WITH toFloatOrNull(edge.{quote(relation.weight)}) AS rating
                WHERE rating < $minimum OR rating > $maximum RETURN rating LIMIT 1"""
            for row in database.scan(text, minimum=scale.minimum, maximum=scale.maximum):
                raise InvalidError(
                    f"{relation.name}: the rating {row['rating']:g} is outside the scale of {scale.minimum:g} to "
                    f"{scale.maximum:g}. Correct it, or set `scale`."
                )
    return notes


def detect_times(transaction: Transaction, schema: Schema) -> Schema:
    """With `timed` set where most of a sample of the edges have a time."""

    def has_times(relation: Relation) -> bool:
        text = f"""
            MATCH {_format_pattern(relation)} WITH edge LIMIT {SAMPLE_SIZE}
            RETURN 2 * count(edge.{quote(relation.time)}) > count(*)"""
        return transaction.run(text).value()[0]

    return replace(
        schema,
        relations=tuple(
            replace(relation, timed=relation.timed or has_times(relation)) for relation in schema.relations
        ),
        annotations=tuple(
            replace(kind, timed=kind.timed or has_times(kind.list_relations()[0])) for kind in schema.annotations
        ),
    )


def _format_pattern(relation: Relation) -> str:
    return f"(:{quote(relation.source)})-[edge:{quote(relation.type)}]->(:{quote(relation.target)})"


def _count_labels(database: Database, notes: list[str]) -> dict[str, int]:
    """The labels that are kinds of node, rather than marks on some or all of them."""
    groups: Counter[frozenset[str]] = Counter()
    for row in database.scan("MATCH (n) RETURN labels(n) AS labels, count(*) AS n"):
        if row["labels"] and not any(label.startswith(OWN_PREFIX) for label in row["labels"]):
            groups[frozenset(row["labels"])] += row["n"]
    label_sets = {label: {group for group in groups if label in group} for group in groups for label in group}
    for label in sorted(label_sets):
        if not _is_usable(label, notes):
            del label_sets[label]
        elif len(label_sets[label]) == len(groups) > 1 and all(len(label_sets.keys() & group) > 1 for group in groups):
            notes.append(f"Left out {label}, which every node has beside another label.")
            del label_sets[label]
    for label in sorted(label_sets, key=lambda label: (label.startswith("_"), label), reverse=True):
        if wider := [other for other in label_sets if other != label and label_sets[label] <= label_sets[other]]:
            notes.append(f"Left out {label}, as each of its nodes is also a {min(wider)}.")
            del label_sets[label]
    return {label: sum(groups[group] for group in label_sets[label]) for label in sorted(label_sets)}


def _is_usable(name: str, notes: list[str]) -> bool:
    try:
        return bool(check_name(name))
    except InvalidError as error:
        notes.append(f"Left out: {error}")
        return False


def _read_indexes(database: Database) -> dict[tuple[str, str], bool]:
    """Whether each indexed label and property is unique too."""
    rows = database.scan(
        "SHOW RANGE INDEXES YIELD entityType, labelsOrTypes, properties, owningConstraint "
        "WHERE entityType = 'NODE' AND size(properties) = 1 "
        "RETURN labelsOrTypes[0] AS label, properties[0] AS key, owningConstraint IS NOT NULL AS unique"
    )
    return {(row["label"], row["key"]): row["unique"] for row in rows}


def _infer_node_type(database: Database, label: str, indexes: dict[tuple[str, str], bool]) -> NodeType:
    sample = f"MATCH (n:{quote(label)}) WITH n LIMIT {SAMPLE_SIZE}"
    size = database.scan(f"{sample} RETURN count(n) AS n")[0]["n"]
    rows = database.scan(f"{sample} UNWIND keys(n) AS key RETURN DISTINCT key ORDER BY key")
    keys = [row["key"] for row in rows if _is_usable(row["key"], [])]
    name = _find_property(NAME_PROPERTIES + tuple(label.lower() + word for word in NAME_PROPERTIES), keys)
    best: tuple[tuple[Any, ...], NodeType] = ((), NodeType(label, "", "", name or "name"))
    for key in keys:
        hints = (indexes.get((label, key), False), bool(_ID.search(key)), (label, key) in indexes, key == name)
        for node in (replace(best[1], key=key, integer=integer) for integer in (False, True) if any(hints)):
            text = f"{sample} WHERE {has_key('n', node)} RETURN count(DISTINCT n.{quote(key)}) AS n"
            if (distinct := database.scan(text)[0]["n"]) > size * MIN_KEYED_SHARE:
                # Of two ids, a node's own is the one that more nodes differ in, or is named after their label.
                rank = (*hints[:2], distinct, _normalize_name(key) in ("id", f"{_normalize_name(label)}id"), *hints[2:])
                best = max(best, (rank, node), key=lambda candidate: candidate[0])
    return best[1]


def _infer_relation(database: Database, relation: Relation) -> Relation:
    sample = f"MATCH {_format_pattern(relation)} WITH edge LIMIT {SAMPLE_SIZE}"
    rows = database.scan(f"{sample} UNWIND keys(edge) AS key RETURN DISTINCT key")
    keys = sorted(row["key"] for row in rows if _is_usable(row["key"], []))
    relation = replace(relation, time=_find_property(TIME_PROPERTIES, keys) or "time")
    if rating := _find_property(ROLE_WORDS["rating"], keys):
        text = f"{sample} RETURN collect(toFloatOrNull(edge.{quote(rating)})) AS ratings"
        ratings = pl.Series(database.scan(text)[0]["ratings"], dtype=pl.Float64).drop_nans()
        if len(ratings):
            return replace(relation, weight=rating, rating=build_default_scale(*infer_bounds(ratings)))
    return replace(relation, weight=_find_property(ROLE_WORDS["weight"], keys) or "weight")


def _find_property(words: Iterable[str], keys: Iterable[str]) -> str | None:
    keys_by_name = {_normalize_name(key): key for key in keys}
    return next((keys_by_name[word] for word in words if word in keys_by_name), None)


def _normalize_name(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())
