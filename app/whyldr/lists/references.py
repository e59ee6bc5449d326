"""What an option's value names in the graph: the nodes that match it, or a property's values.

A request that names something unknown is refused. A stored scenario keeps serving: what is unknown matches nothing.
"""

import math
from collections.abc import Callable, Hashable, Iterator
from datetime import datetime
from functools import reduce
from operator import add
from typing import Any

import numpy as np

from whyldr.errors import InvalidError, NotFoundError, WhyldrError
from whyldr.graph.nodes import MAX_EXACT_INTEGER, PropertyType, convert_to_number, get_property_type
from whyldr.graph.overlay import GraphOverlay
from whyldr.lists.catalog import Catalog
from whyldr.lists.options import ListOptions, is_node_reference, parse_boost, parse_cap, suggest_name
from whyldr.metapath.enumeration import list_steps_between
from whyldr.metapath.path import Step
from whyldr.schema.conditions import OPERATORS, Condition, parse_conditions
from whyldr.schema.schema import Schema

GROUP_BLOCK_SIZE = 256
MIN_FACTOR = 1e-6  # for a value of 0 or less, which has no logarithm
_BOOLEANS = {"true": True, "false": False}


def resolve_reference(catalog: Catalog, label: str, option: str, text: str) -> Any:
    """What `_RESOLVERS[option]` gives, or None if the graph lacks what `text` names."""
    result = _resolve_cached(catalog, label, option, text)
    return None if isinstance(result, WhyldrError) else result


def list_references(options: ListOptions) -> list[tuple[str, str]]:
    """Each option that names something in the graph, with each of its values."""
    if options.model_fields_set.isdisjoint(_RESOLVERS):
        return []
    pairs = [(option, value) for option in _RESOLVERS if (value := getattr(options, option))]
    return [(option, text) for option, value in pairs for text in ([value] if isinstance(value, str) else value)]


def find_errors(catalog: Catalog, label: str, options: ListOptions) -> Iterator[WhyldrError]:
    for option, text in list_references(options):
        if isinstance(error := _resolve_cached(catalog, label, option, text), WhyldrError):
            error_type = InvalidError if option == "boost" else type(error)
            yield error_type(f"{option}={text[:200]}: {error}", **error.details)


def get_linked_label(schema: Schema, option: str, text: str) -> str | None:
    """The type of the nodes whose links an option's value reads, or None if it reads properties."""
    match option:
        case "tag":
            return schema.tag
        case "linked" | "linked_any" | "not_linked":
            return text.partition(":")[0]
        case "boost" if is_node_reference(selector := parse_boost(text)[1]):
            return selector.partition(":")[0]
        case "max_per" if (name := parse_cap(text)[1]) in schema.labels:
            return name
    return None


def mask_rows(graph: GraphOverlay, label: str, rows: Any) -> np.ndarray:
    """Every mask ends with False, for a node that a concurrent write has just added."""
    mask = np.zeros(graph.count_nodes(label) + 1, np.bool_)
    mask[rows] = True
    return mask


def intersect_masks(*masks: np.ndarray) -> np.ndarray:
    size = min(map(len, masks))
    result = masks[0][:size].copy()
    for mask in masks[1:]:
        result &= mask[:size]
    result[-1] = False
    return result


def mask_values(graph: GraphOverlay, label: str, name: str, test: str, operand: Any) -> np.ndarray:
    """Where `value test operand` holds. A node with no value of the operand's type fails."""
    compare: Callable[[Any, Any], Any] = OPERATORS[test]
    operand_type = get_property_type(operand)
    assert operand_type
    if operand_type == "text":
        changed_rows, typed_rows, texts = graph.get_changed_column(label, name, "text")
        mask, column = mask_rows(graph, label, []), graph.base.nodes[label].properties.get(name)
        if column and column.type == "text":
            row = column.dictionary.find_row(operand)
            mask[: len(column.values)] = compare(column.values, -1 if row is None else row) & ~np.isnan(column.values)
        mask[changed_rows] = False
        mask[typed_rows] = compare(texts, operand)
        return mask
    numbers, number = graph.read_numbers(label, name, operand_type), convert_to_number(operand)
    mask = compare(numbers, number) & ~np.isnan(numbers)
    for row in np.flatnonzero(numbers == number).tolist() if abs(number) >= MAX_EXACT_INTEGER else ():
        mask[row] = compare(graph.get_property(label, row, name), operand)  # several integers round to this float
    return mask


def _resolve_cached(catalog: Catalog, label: str, option: str, text: str) -> Any:
    def resolve() -> Any:
        try:
            return _RESOLVERS[option](catalog, label, text)
        except (InvalidError, NotFoundError) as error:
            return error.with_traceback(None)

    return catalog.get_cached((option, text), resolve, label, get_linked_label(catalog.graph.schema, option, text))


def _get_type(catalog: Catalog, label: str, name: str) -> PropertyType:
    types = catalog.get_cached("types", lambda: catalog.graph.get_property_types(label), label)
    if name not in types:
        raise InvalidError(f"No {label} has the property {name!r}. {suggest_name(name, types)}", choices=sorted(types))
    return types[name]


def _require_type(catalog: Catalog, label: str, name: str, expected_type: PropertyType) -> None:
    if (property_type := _get_type(catalog, label, name)) != expected_type:
        raise InvalidError(f"The property {name!r} holds {property_type} values, not {expected_type} values.")


def _mask_conditions(catalog: Catalog, label: str, text: str) -> np.ndarray:
    return intersect_masks(*(_mask_condition(catalog, label, condition) for condition in parse_conditions(text)))


def _mask_condition(catalog: Catalog, label: str, condition: Condition) -> np.ndarray:
    (name, test, text), property_type = condition, _get_type(catalog, label, condition.column)
    operand = _parse_operand(text, property_type)
    if operand is None or (test[0] in "<>" and property_type in ("text", "boolean")):
        raise InvalidError(
            f"The property {name!r} holds {property_type} values, so `{name} {test} {text}` cannot apply."
        )
    return mask_values(catalog.graph, label, name, test, operand)


def _parse_operand(text: str, property_type: PropertyType) -> Any:
    try:
        match property_type:
            case "boolean":
                return _BOOLEANS.get(text.lower())
            case "date":
                return datetime.fromisoformat(text)
            case "number" if not math.isfinite(float(text)):
                return None
            case "number":
                return int(text) if text.lstrip("+-").isdecimal() else float(text)
    except ValueError:
        return None
    return text


def _mask_true(catalog: Catalog, label: str, name: str) -> np.ndarray:
    _require_type(catalog, label, name, "boolean")
    return mask_values(catalog.graph, label, name, "=", True)


def _mask_tagged(catalog: Catalog, label: str, text: str) -> np.ndarray:
    if not (tags := catalog.find_tags(text)):
        raise NotFoundError(f"There is no tag {text!r}.")
    return _mask_neighbors(catalog.graph, label, str(catalog.graph.schema.tag), tags)


def _mask_linked(catalog: Catalog, label: str, text: str) -> np.ndarray:
    node_label, colon, id = text.partition(":")
    if not colon:
        raise InvalidError(f"Write a linked node as Label:id, not {text!r}.")
    return _mask_neighbors(catalog.graph, label, node_label, [catalog.require_row(node_label, id)])


def _mask_neighbors(graph: GraphOverlay, label: str, node_label: str, nodes: list[int]) -> np.ndarray:
    rows = [graph.get_step_rows(step, np.array(nodes)).indices for step in _require_steps(graph, node_label, label)]
    return mask_rows(graph, label, np.concatenate(rows))


def _require_steps(graph: GraphOverlay, start: str, end: str) -> list[Step]:
    if not (steps := list_steps_between(graph.schema, start, end)):
        raise InvalidError(f"No relation links {start} to {end}.")
    return list(steps)


def _compute_boost(catalog: Catalog, label: str, text: str) -> np.ndarray:
    """The logarithm of each node's factor."""
    factor, selector = parse_boost(text)
    mask = (_mask_linked if is_node_reference(selector) else _mask_conditions)(catalog, label, selector)
    return mask * math.log(factor)


def _compute_value_boost(catalog: Catalog, label: str, name: str) -> np.ndarray:
    """The logarithm of each node's value over the median, which a node without a value gets."""
    _require_type(catalog, label, name, "number")
    values = catalog.graph.read_numbers(label, name, "number")
    if not (is_positive := np.isfinite(values) & (values > 0)).any():
        return np.zeros(len(values))
    values = np.where(np.isfinite(values), values, np.median(values[np.isfinite(values)]))
    return np.log(np.clip(values / np.median(values[:-1][is_positive[:-1]]), MIN_FACTOR, 1 / MIN_FACTOR))


class Groups(dict[int, tuple[Hashable, ...]]):
    """For each row, the linked nodes or the property's value that a cap counts. Blocks of rows are read on demand."""

    def __init__(self, catalog: Catalog, label: str, text: str) -> None:
        self._graph, self._label, (self.max_count, self._name) = catalog.graph, label, parse_cap(text)
        is_label = self._name in catalog.graph.schema.labels
        self._steps = _require_steps(catalog.graph, label, self._name) if is_label else []
        if not is_label:
            _get_type(catalog, label, self._name)

    def __missing__(self, row: int) -> tuple[Hashable, ...]:
        if not self._steps:
            value = self._graph.get_property(self._label, row, self._name)
            return self.setdefault(row, () if value is None else (value,))
        start = row - row % GROUP_BLOCK_SIZE
        rows = np.arange(start, min(start + GROUP_BLOCK_SIZE, self._graph.count_nodes(self._label)))
        links = reduce(add, (self._graph.get_step_rows(step, rows) for step in self._steps))
        self.update(zip(rows.tolist(), map(tuple, links.tolil().rows), strict=True))
        return self[row]


_RESOLVERS: dict[str, Callable[[Catalog, str, str], Any]] = {
    "where": _mask_conditions,
    "hide": _mask_true,
    "tag": _mask_tagged,
    "linked": _mask_linked,
    "linked_any": _mask_linked,
    "not_linked": _mask_linked,
    "boost": _compute_boost,
    "boost_by": _compute_value_boost,
    "max_per": Groups,
    "fields": _get_type,
}
