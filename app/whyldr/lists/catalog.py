"""Nodes as callers name them, by id or by name, and as lists show them."""

from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from datetime import date
from functools import lru_cache, partial
from typing import Any

import numpy as np

from whyldr.errors import InvalidError, NotFoundError
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import VISITOR_ROW
from whyldr.graph.search import NameIndex
from whyldr.linalg import sparse
from whyldr.lists.answers import Item
from whyldr.lists.associations import compute_diagonal
from whyldr.metapath.enumeration import list_steps_from
from whyldr.metapath.parser import format_metapath, get_target
from whyldr.schema.schema import normalize_text

MIN_CACHED_ID_COUNT = 100  # a batch repeats its options' ids for each user


class Catalog:
    def __init__(self, graph: GraphOverlay, name_indexes: Mapping[str, NameIndex]) -> None:
        self.graph, self.name_indexes = graph, name_indexes
        target = get_target(graph.schema)
        self.user_label, self.item_label = target.start, target.end
        self.get_diagonal = lru_cache(32)(partial(compute_diagonal, graph.base))

    def get_cached[T](self, key: Hashable, compute: Callable[[], T], label: str, linked_label: str | None = None) -> T:
        """A result that holds until a node of either type changes, or a step between the two."""
        return self.graph.get_cached((label, key), compute, label, linked_label=linked_label)

    def get_combined[T](self, key: Hashable, parts: Sequence[object], compute: Callable[[], T], label: str) -> T:
        """A result that holds while the cached `parts` do. The entry keeps them alive, so their ids stay unique."""
        return self.get_cached((key, *map(id, parts)), lambda: (parts, compute()), label)[1]

    def find_row(self, label: str, id: str) -> int | None:
        return self.graph.find_row(label, normalize_text(id) if self.graph.schema.labels[label].folded else id)

    def find_user_row(self, user: str | None) -> int:
        """VISITOR_ROW for no user, or an unknown one."""
        return VISITOR_ROW if user is None or (row := self.find_row(self.user_label, user)) is None else row

    def find_rows(self, label: str, ids: Sequence[str]) -> list[int]:
        """Leaves out the ids that are unknown."""

        def search_ids() -> list[int]:
            return [row for id in ids if (row := self.find_row(label, id)) is not None]

        return search_ids() if len(ids) < MIN_CACHED_ID_COUNT else [*self.get_cached(tuple(ids), search_ids, label)]

    def require_row(self, label: str, id: str) -> int:
        if (row := self.find_row(self.graph.schema.get_plain_type(label).label, id)) is None:
            raise NotFoundError(f"There is no {label} {id!r}.")
        return row

    def find_tags(self, text: str) -> list[int]:
        """The tag with this id, or else those with this name."""
        if not (label := self.graph.schema.tag):
            raise InvalidError("This schema has no tags.")
        return self.find_rows(label, [text]) or self.name_indexes[label].find_named_rows(self.graph, text)

    def search_nodes(self, label: str, text: str, count: int) -> list[dict[str, Any]]:
        index = self.name_indexes[self.graph.schema.get_plain_type(label).label]
        return [self.graph.describe_node(label, row) for row in index.search_rows(self.graph, text, count)]

    def describe_items(self, label: str, entries: Iterable[tuple[int, float]]) -> list[Item]:
        graph, items = self.graph, list[Item]()
        texts: dict[int, tuple[str, str]] = self.get_cached("ids and names", dict, label)
        for row, score in entries:
            id, name = texts.get(row) or texts.setdefault(row, (graph.get_id(label, row), graph.get_name(label, row)))
            items.append({"id": id, "name": name, "score": score})
        return items

    def get_properties(self, label: str, row: int, names: Iterable[str]) -> dict[str, Any]:
        values = {name: self.graph.get_property(label, row, name) for name in names}
        return {name: value.isoformat() if isinstance(value, date) else value for name, value in values.items()}

    def describe_neighbors(self, label: str, id: str, count: int) -> dict[str, Any]:
        """A node, and its strongest neighbors by each relation."""
        graph, row, groups = self.graph, self.require_row(label, id), []
        for step in dict.fromkeys(part for union in list_steps_from(graph.schema, label) for part in union.parts):
            events = graph.follow_route(step.routes[0], np.array([row]))
            links = events.sum_pairs(graph.count_nodes(step.end), weighted=True)
            is_other = (links.indices != row) | (step.end != label) | bool(step.hop)  # a tag shares posts with itself
            nodes, weights = sparse.rank_entries(links.indices[is_other], np.nan_to_num(links.data[is_other]), count)
            if len(nodes):
                described = (self.graph.describe_node(step.end, node) for node in nodes.tolist())
                groups.append(
                    {
                        "path": format_metapath((step,), graph.schema),
                        "relations": [hop.relation.type for hop in step.routes[0]],
                        "label": step.end,
                        "count": int(is_other.sum()),
                        "nodes": [
                            node | {"weight": weight} for node, weight in zip(described, weights.tolist(), strict=True)
                        ],
                    }
                )
        return self.graph.describe_node(label, row) | {"neighbours": groups}
