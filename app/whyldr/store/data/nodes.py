"""Nodes by id: reading one and its relationships, and checking the types of the properties that a request writes."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

from whyldr.errors import InvalidError, NotFoundError
from whyldr.graph.nodes import PropertyType, get_property_type
from whyldr.metapath.cypher import has_key, quote
from whyldr.schema.schema import NodeType, Schema
from whyldr.store.connection.database import Database, Transaction

TYPE_SAMPLE_SIZE = 100
RESERVED_TYPES: dict[str, PropertyType] = {"hidden": "boolean"}  # lists read these on every schema


def format_lookup(node_type: NodeType) -> str:
    """Cypher that binds `n` to the nodes of `$keys`, in one scan even where the key has no index."""
    key = f"n.{quote(node_type.key)}" if node_type.key else "elementId(n)"
    return f"MATCH (n:{quote(node_type.label)}) WHERE {key} IN $keys AND {has_key('n', node_type)}"


def read_node(database: Database, node_type: NodeType, id: str) -> dict[str, Any]:
    """Its label, id, display name and other properties, as JSON can hold them."""
    text = f"{format_lookup(node_type)} RETURN properties(n) LIMIT 1"
    matches = database.transact(lambda transaction: transaction.run(text, keys=[node_type.convert_to_key(id)]).value())
    if not matches:
        raise NotFoundError(f"There is no {node_type.label} {id!r}.")
    properties = {name: _convert_to_json(value) for name, value in sorted(matches[0].items()) if name != node_type.key}
    name = properties.pop(node_type.name, None)
    return {
        "label": node_type.label,
        "id": id,
        "name": id if name in (None, "") else str(name),
        "properties": properties,
    }


def read_relationships(database: Database, schema: Schema, node_type: NodeType, id: str) -> list[dict[str, Any]]:
    """Every relationship of a node, also of types that the schema lacks. A post comes with its resource and tags."""
    format_link = "[type({0}), startNode({0}) = {1}, properties({0}), labels({2}), properties({2}), {3}]".format
    onward = f"[(other)-[next_edge]->(far) WHERE far <> n | {format_link('next_edge', 'other', 'far', '[]')}]"
    onward = f"CASE WHEN any(label IN labels(other) WHERE label IN $post_labels) THEN {onward} ELSE [] END"
    text = f"""
        {format_lookup(node_type)} WITH n SKIP 0
        MATCH (n)-[edge]-(other) RETURN {format_link("edge", "n", "other", onward)}"""

    def describe_link(row: list[Any]) -> dict[str, Any]:
        type, is_outgoing, properties, labels, node_properties, links = row
        label = next((label for label in labels if label in schema.labels), min(labels, default=""))
        other_type = schema.labels.get(label) or NodeType(label, "")
        # The other node's remaining properties may be another person's data.
        node = {"label": label, "id": node_properties.get(other_type.key), "name": node_properties.get(other_type.name)}
        link = {"type": type, "direction": "out" if is_outgoing else "in", "properties": properties, "node": node}
        return link | ({"relationships": describe_links(links)} if links else {})

    def describe_links(rows: list[list[Any]]) -> list[dict[str, Any]]:
        return sorted(map(describe_link, rows), key=lambda link: (link["type"], str(link["node"]["id"])))

    parameters = {"keys": [node_type.convert_to_key(id)], "post_labels": list(schema.annotation_labels)}
    return _convert_to_json(
        describe_links(database.read(lambda transaction: transaction.run(text, parameters).value()))
    )


def check_property_types(
    transaction: Transaction, node_type: NodeType, ids: Sequence[str], rows: Sequence[dict[str, Any]]
) -> None:
    """Each value must have the type that the stored nodes hold or, for a new property, that most of `rows` do."""
    values_by_name: dict[str, dict[str, Any]] = {}
    for id, properties in zip(ids, rows, strict=True):
        for name, value in properties.items():
            if value is not None and name != node_type.name and name not in node_type.dates:
                values_by_name.setdefault(name, {})[id] = value
    for name, values in values_by_name.items():
        expected_type = (
            RESERVED_TYPES.get(name)
            or _find_commonest_type(_sample_values(transaction, node_type, name))
            or _find_commonest_type(values.values())
        )
        for id, value in values.items():
            if get_property_type(value) != expected_type:
                raise InvalidError(
                    f"`{name}` of {node_type.label} nodes has the type {expected_type}, "
                    f"and {value!r:.60} (for {id!r:.60}) has the type {get_property_type(value)}. Nothing was written."
                )


def convert_to_native(value: Any) -> Any:
    """The driver's temporal types become Python's."""
    return value.to_native() if hasattr(value, "to_native") else value


def _sample_values(transaction: Transaction, node_type: NodeType, name: str) -> list[Any]:
    value = f"n.{quote(name)}"
    text = f"MATCH (n:{quote(node_type.label)}) WHERE {value} IS NOT NULL RETURN {value} LIMIT {TYPE_SAMPLE_SIZE}"
    return list(map(convert_to_native, transaction.run(text).value()))


def _find_commonest_type(values: Iterable[Any]) -> PropertyType | None:
    counts = Counter(filter(None, map(get_property_type, values)))
    return max(counts, key=counts.__getitem__, default=None)


def _convert_to_json(value: Any) -> Any:
    """A graph that others made can hold lists, durations, points and bytes."""
    if isinstance(value, float) and not math.isfinite(value):
        return None
    if isinstance(value, bool | int | float | str | None):
        return value
    if isinstance(value, dict):
        return {name: _convert_to_json(entry) for name, entry in sorted(value.items())}
    if hasattr(value, "iso_format"):
        return value.iso_format().replace(".000000000", "")
    return list(map(_convert_to_json, value)) if isinstance(value, list | tuple | bytes | bytearray) else str(value)
