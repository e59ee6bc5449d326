"""A list's filters as a mask of the nodes that may be listed. A filter changes no score."""

from collections.abc import Iterable, Sequence
from functools import partial

import numpy as np

from whyldr.graph.overlay import GraphOverlay
from whyldr.lists.catalog import Catalog
from whyldr.lists.options import ListOptions
from whyldr.lists.references import intersect_masks, mask_rows, mask_values, resolve_reference

HIDDEN = "hidden"
_GRAPH_FILTERS = ("where", "tag", "linked", "linked_any", "not_linked", "hide")


def build_mask(
    catalog: Catalog, label: str, filters: Iterable[ListOptions], excluded_rows: Sequence[int] = ()
) -> np.ndarray | None:
    """The nodes that pass all of `filters`, or None for every node. The caller must not change it."""
    graph, masks = catalog.graph, []
    for options in filters:
        if names := [(name, text) for name in _GRAPH_FILTERS for text in getattr(options, name)]:
            parts = [resolve_reference(catalog, label, name, text) for name, text in names]
            masks.append(
                catalog.get_combined(tuple(names), parts, partial(_mask_matches, graph, label, names, parts), label)
            )
        if options.candidates is not None:
            masks.append(mask_rows(graph, label, catalog.find_rows(label, options.candidates)))
        if options.exclude:
            excluded_rows = [*excluded_rows, *catalog.find_rows(label, options.exclude)]
    if (visible := catalog.get_cached("visible", partial(_mask_visible, graph, label), label)) is not None:
        masks.append(visible)
    if not excluded_rows:
        return intersect_masks(*masks) if masks[1:] else masks[0] if masks else None
    return intersect_masks(~mask_rows(graph, label, excluded_rows), *masks)


def list_unknown_candidates(catalog: Catalog, label: str, filters: Sequence[ListOptions]) -> list[str]:
    """Those that pass the filters. An unknown id has no property and no link."""
    if any(options.where or options.tag or options.linked or options.linked_any for options in filters):
        return []
    first, *others = [options.candidates for options in filters if options.candidates is not None]
    ids = set(first).intersection(*others).difference(*(options.exclude for options in filters))
    return [id for id in dict.fromkeys(first) if id in ids and catalog.find_row(label, id) is None]


def _mask_visible(graph: GraphOverlay, label: str) -> np.ndarray | None:
    is_hidden = mask_values(graph, label, HIDDEN, "=", True)
    visible = intersect_masks(~is_hidden, ~mask_rows(graph, label, list(graph.deleted_rows[label])))
    return None if visible[:-1].all() else visible


def _mask_matches(
    graph: GraphOverlay, label: str, names: Sequence[tuple[str, str]], parts: Sequence[np.ndarray | None]
) -> np.ndarray:
    nothing = mask_rows(graph, label, [])

    def list_masks(*options: str) -> list[np.ndarray]:
        pairs = zip(names, parts, strict=True)
        return [nothing if mask is None else mask for (option, _), mask in pairs if option in options]

    masks = list_masks("where", "tag", "linked") + [~mask for mask in list_masks("not_linked", "hide")]
    if alternatives := list_masks("linked_any"):
        masks.append(~intersect_masks(*(~mask for mask in alternatives)))
    return intersect_masks(*masks)
