"""A list's options as a mask of the nodes that may be listed. A filter changes no score."""

from collections.abc import Callable, Iterable
from datetime import datetime
from functools import partial
from typing import Any

import numpy as np

from whyldr.errors import InvalidError, NotFoundError
from whyldr.graph.nodes import PropertyType, convert_to_number, get_property_type
from whyldr.graph.overlay import GraphOverlay
from whyldr.lists.catalog import Catalog
from whyldr.lists.options import ListOptions, suggest_name
from whyldr.metapath.enumeration import list_steps_between
from whyldr.schema.conditions import OPERATORS, Condition, parse_condition

HIDDEN = "hidden"
_BOOLEANS = {"true": True, "false": False}


def build_mask(
    catalog: Catalog, label: str, options: ListOptions, excluded_rows: Iterable[int] = ()
) -> np.ndarray | None:
    """None if every node is allowed. It ends with False, for a node that a concurrent write has just added."""
    graph = catalog.graph
    for name in options.fields:
        get_checked_type(graph, label, name)
    masks = (
        []
        if (visible := graph.get_cached(("visible", label), partial(_mask_visible, graph, label))) is None
        else [visible]
    )
    for text in options.where:
        masks.append(graph.get_cached(("where", label, text), partial(_mask_where, graph, label, text)))
    for name in options.hide:
        masks.append(~graph.get_cached(("true", label, name), partial(_mask_true, graph, label, name)))
    for text in options.tag:
        if not (tags := catalog.find_tags(text)):
            raise NotFoundError(f"There is no tag {text!r}.")
        masks.append(_mask_linked(graph, label, [(str(graph.schema.tag), tag) for tag in tags]))
    masks += [_mask_linked(graph, label, [_parse_node(catalog, text)]) for text in options.linked]
    if options.linked_any:
        masks.append(_mask_linked(graph, label, [_parse_node(catalog, text) for text in options.linked_any]))
    if options.not_linked:
        masks.append(~_mask_linked(graph, label, [_parse_node(catalog, text) for text in options.not_linked]))
    if options.candidates is not None:
        masks.append(mask_rows(graph, label, catalog.find_rows(label, options.candidates)))
    if excluded := [*catalog.find_rows(label, options.exclude), *excluded_rows]:
        masks.append(~mask_rows(graph, label, excluded))
    if len(masks) == 1 and not masks[0][-1]:
        return masks[0]
    if not masks:
        return None
    size = min(map(len, masks))
    mask = np.logical_and.reduce([each[:size] for each in masks])
    mask[-1] = False
    return mask


def mask_rows(graph: GraphOverlay, label: str, rows: Any) -> np.ndarray:
    mask = np.zeros(graph.count_nodes(label) + 1, np.bool_)
    mask[rows] = True
    return mask


def get_checked_type(graph: GraphOverlay, label: str, name: str) -> PropertyType:
    types = graph.get_cached(("types", label), partial(graph.get_property_types, label))
    if name not in types:
        raise InvalidError(f"No {label} has the property {name!r}. {suggest_name(name, types)}", choices=sorted(types))
    return types[name]


def _mask_visible(graph: GraphOverlay, label: str) -> np.ndarray | None:
    is_removed = _mask_values(graph, label, HIDDEN, OPERATORS["="], True)
    is_removed |= mask_rows(graph, label, list(graph.deleted_rows[label]))[: len(is_removed)]
    return np.append(~is_removed[:-1], False) if is_removed.any() else None


def _mask_where(graph: GraphOverlay, label: str, text: str) -> np.ndarray:
    return _mask_condition(graph, label, parse_condition(text))


def _mask_true(graph: GraphOverlay, label: str, name: str) -> np.ndarray:
    return _mask_condition(graph, label, Condition(name, "=", "true"), "boolean")


def _mask_condition(
    graph: GraphOverlay, label: str, condition: Condition, expected_type: str | None = None
) -> np.ndarray:
    (name, test, text), property_type = condition, get_checked_type(graph, label, condition.column)
    compare, value = OPERATORS[test], _parse_value(text.strip("'\""), property_type)
    if (
        value is None
        or expected_type not in (None, property_type)
        or (test[0] in "<>" and property_type in ("text", "boolean"))
    ):
        raise InvalidError(
            f"The property {name!r} holds {property_type} values, so `{name} {test} {text}` cannot apply."
        )
    return _mask_values(graph, label, name, compare, value)


def _mask_values(
    graph: GraphOverlay, label: str, name: str, compare: Callable[[Any, Any], Any], operand: Any
) -> np.ndarray:
    """Where `compare(value, operand)` holds. A node with no value of the operand's type fails."""
    operand_type: Any = get_property_type(operand)
    changed_rows, typed_rows, values = graph.get_changed_column(label, name, operand_type)
    mask, column = mask_rows(graph, label, []), graph.base.nodes[label].properties.get(name)
    if column and column.type == operand_type:
        number = convert_to_number(operand) if operand_type != "text" else column.dictionary.find_row(operand)
        mask[: len(column.values)] = compare(column.values, -1 if number is None else number) & ~np.isnan(column.values)
    mask[changed_rows] = False
    mask[typed_rows] = compare(values, operand if operand_type == "text" else convert_to_number(operand))
    return mask


def _parse_value(text: str, property_type: PropertyType) -> Any:
    parse: dict[str, Callable[[str], Any]] = {"number": float, "date": datetime.fromisoformat, "text": str}
    try:
        value = _BOOLEANS.get(text.lower()) if property_type == "boolean" else parse[property_type](text)
    except ValueError:
        return None
    return None if isinstance(value, float) and np.isnan(value) else value


def _parse_node(catalog: Catalog, text: str) -> tuple[str, int]:
    label, colon, id = text.partition(":")
    if not colon:
        raise InvalidError(f"Write a linked node as Label:id, not {text!r}.")
    return label, catalog.require_row(label, id)


def _mask_linked(graph: GraphOverlay, label: str, nodes: list[tuple[str, int]]) -> np.ndarray:
    """The nodes of `label` that are linked to any of `nodes`."""

    def compute_mask() -> np.ndarray:
        rows = []
        for start, row in nodes:
            if not (steps := list_steps_between(graph.schema, start, label)):
                raise InvalidError(f"No relation links {start} to {label}.")
            rows += [graph.get_step_rows(step, np.array([row])).indices for step in steps]
        return mask_rows(graph, label, np.concatenate(rows))

    return graph.get_cached(("linked", label, *nodes), compute_mask, reads_edges=True)
