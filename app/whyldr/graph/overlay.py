"""A graph with the changes since laid over it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from itertools import chain
from typing import Any

import numpy as np
from scipy.sparse import csr_array, vstack

from whyldr.graph.changes import Change
from whyldr.graph.derived import split_words
from whyldr.graph.events import COLUMN_DEFAULTS, EventTable, Feedback, merge_tables
from whyldr.graph.graph import Graph
from whyldr.graph.history import History, build_history, list_history_routes
from whyldr.graph.nodes import PropertyType, PropertyValue, convert_to_number, get_property_type
from whyldr.graph.traversal import GraphView
from whyldr.linalg import sparse
from whyldr.metapath import parser
from whyldr.metapath.path import Hop, Route, Step, list_annotation_hops, reverse_route
from whyldr.schema.schema import HAS_WORD, WORD, Relation, build_annotation_id

type Event = tuple[float, float, int]  # value, time, feedback
CACHE_SIZE = 256
EVENT_COLUMNS = ("value", "time", "feedback")
PLAIN_EVENT: Event = 1.0, np.nan, Feedback.LIKED


class GraphOverlay(GraphView):
    """New nodes get rows after the base graph's, and a row is never reused.

    One thread writes. Readers take no lock: they copy a dict or set before they iterate over it.
    """

    def __init__(self, base: Graph) -> None:
        self.base, self.schema, self.position = base, base.schema, base.position
        self._node_revision = self._edge_revision = 0
        self._property_revisions = Counter[tuple[str, str]]()
        self._changed_columns: dict[tuple[str, str, PropertyType], tuple[int, tuple[np.ndarray, ...]]] = {}
        self._cache: dict[Hashable, tuple[tuple[int, int], Any]] = {}
        self.deleted_rows: dict[str, set[int]] = defaultdict(set)  # by label
        self.changed_properties: dict[tuple[str, str], dict[int, Any]] = defaultdict(dict)  # by label and name
        self.changed_rows: dict[Route, set[int]] = defaultdict(set)  # whose walks differ from the base graph's
        self.user_histories: dict[int, tuple[History, int]] = {}  # of changed users, with the row in that history
        self._patches: dict[str, dict[int, dict[int, Sequence[Event]]]] = defaultdict(dict)  # by hop, row and node
        self._touched_rows: dict[str, set[int]] = defaultdict(set)  # by hop, since the last `publish_changes`
        self._new_ids: dict[str, list[str]] = defaultdict(list)
        self._rows: dict[str, dict[str, int]] = defaultdict(dict)
        self._relations = {relation.name: relation for relation in self.schema.relations}
        self._word_relation = parser.get_derived_relations(self.schema).get(HAS_WORD)

    def get_cached[T](self, key: Hashable, compute: Callable[[], T], reads_edges: bool = False) -> T:
        """A result that holds until a node changes or, if it `reads_edges`, an edge does."""
        revision, entry = (self._node_revision, self._edge_revision * reads_edges), self._cache.get(key)
        if entry is None or entry[0] != revision:
            if len(self._cache) >= CACHE_SIZE:
                self._cache.clear()
            entry = self._cache[key] = revision, compute()
        return entry[1]

    def get_changed_column(self, label: str, name: str, property_type: PropertyType) -> tuple[np.ndarray, ...]:
        """The rows whose property has changed, those of them that now have `property_type`, and their values.

        Cached by that property's own changes, or each new node would cost a pass over a whole stock feed.
        """
        key, revision = (label, name, property_type), self._property_revisions[label, name]
        if (entry := self._changed_columns.get(key)) is None or entry[0] != revision:
            changed = self.changed_properties.get((label, name), {}).copy()
            typed = {row: value for row, value in changed.items() if get_property_type(value) == property_type}
            is_text = property_type == "text"
            values = np.array(
                [*(typed.values() if is_text else map(convert_to_number, typed.values()))], object if is_text else float
            )
            entry = self._changed_columns[key] = revision, (np.fromiter(changed, int), np.fromiter(typed, int), values)
        return entry[1]

    def describe_node(self, label: str, row: int) -> dict[str, Any]:
        return {"label": label, "id": self.get_id(label, row), "name": self.get_name(label, row)}

    def count_nodes(self, label: str) -> int:
        return self.base.count_nodes(label) + len(self._new_ids[label])

    def find_row(self, label: str, id: str) -> int | None:
        row = self._rows[label].get(id)
        row = self.base.get_nodes(label).ids.find_row(id) if row is None else row
        return None if row in self.deleted_rows[label] else row

    def get_id(self, label: str, row: int) -> str:
        ids = self.base.get_nodes(label).ids
        return ids[row] if row < len(ids) else self._new_ids[label][row - len(ids)]

    def get_changed_names(self, label: str) -> dict[int, Any]:
        return self.changed_properties[label, self.schema.labels[label].name] if label in self.schema.labels else {}

    def get_name(self, label: str, row: int) -> str:
        """The display name, or else the id."""
        names = self.base.get_nodes(label).names
        name = self.get_changed_names(label).get(row, names[row] if row < len(names) else None)
        return self.get_id(label, row) if name in (None, "") else str(name)

    def get_property(self, label: str, row: int, name: str) -> PropertyValue | None:
        if row in (changed := self.changed_properties.get((label, name), {})):
            return changed[row]
        column = self.base.nodes[label].properties.get(name)
        return column.get_value(row) if column else None

    def get_property_types(self, label: str) -> dict[str, PropertyType]:
        types = {name: column.type for name, column in self.base.nodes[label].properties.items()}
        for (owner, name), values in self.changed_properties.copy().items():
            value_types = filter(None, map(get_property_type, values.copy().values()))
            if owner == label and name != self.schema.labels[label].name and (value_type := next(value_types, None)):
                types.setdefault(name, value_type)
        return types

    def get_hop_rows(self, hop: Hop, rows: np.ndarray) -> EventTable:
        table, patches = self.base.get_hop_rows(hop, rows), self._patches[hop.key]
        if patches and (patched := [(i, patches[row].copy()) for i, row in enumerate(rows.tolist()) if row in patches]):
            replaced = np.array([index << 32 | node for index, patch in patched for node in patch], np.int64)
            table = table.filter_events(~np.isin(sparse.encode_pairs(table.get_rows(), table.nodes), replaced))
            events = [(i, node, *event) for i, patch in patched for node, each in patch.items() for event in each]
            indices, nodes, *columns = (
                np.fromiter(chain.from_iterable(events), float).reshape(-1, 2 + len(EVENT_COLUMNS)).T
            )
            named_columns = dict(zip(EVENT_COLUMNS, columns, strict=True))
            added = EventTable.build(indices.astype(np.int32), nodes.astype(np.int32), len(rows), **named_columns)
            table = merge_tables([table, added], len(rows))
        if deleted := self.deleted_rows[hop.end]:
            table = table.filter_events(~np.isin(table.nodes, list(deleted)))
        if deleted := self.deleted_rows[hop.start]:
            table = table.filter_events(~np.isin(rows, list(deleted))[table.get_rows()])
        return table

    def get_step_rows(self, step: Step, rows: np.ndarray) -> csr_array:
        is_changed = np.zeros(len(rows), np.bool_)
        for route in step.routes:
            if changed := self.changed_rows[route]:
                is_changed |= np.fromiter(map(changed.__contains__, rows.tolist()), np.bool_, len(rows))
        parts = [self.base.get_step_rows(step, rows[~is_changed])]
        parts += [self.count_step_walks(step, rows[is_changed])] if is_changed.any() else []
        width = self.count_nodes(step.end)
        parts = [sparse.wrap_arrays(sparse.get_arrays(part), width) for part in parts]
        return vstack(parts, format="csr")[is_changed.argsort(kind="stable").argsort()] if parts[1:] else parts[0]

    def apply_change(self, change: Change) -> None:
        """Types and relations that are newer than the base graph wait for the next one."""
        name, columns = change.name, change.columns
        if name not in self.schema.labels and name not in self._relations:
            return
        match change.action:
            case "nodes":
                for id, properties in zip(columns["id"], columns["properties"], strict=True):
                    self._put_properties(name, self._get_or_add_row(name, id), properties)
            case "annotations":
                times = columns.get("time", [None] * len(change))
                for post in zip(columns["user"], columns["resource"], columns["tags"], times, strict=True):
                    self._put_annotation(name, *post)
            case "edges":
                self._put_edges(self._relations[name], columns)
            case "delete edges":
                relation = self._relations[name]
                for source, target in zip(columns["source"], columns["target"], strict=True):
                    row, node = self.find_row(relation.source, source), self.find_row(relation.target, target)
                    if row is not None and node is not None:
                        self._set_pair(relation, row, node, ())
            case "delete nodes":
                self._delete_nodes(name, [row for id in columns["id"] if (row := self.find_row(name, id)) is not None])

    def publish_changes(self) -> set[int]:
        """Makes the applied changes visible to queries, and returns the items whose own relations changed."""
        touched_rows, self._touched_rows = self._touched_rows, defaultdict(set)
        target = parser.get_target(self.schema)
        user_routes = list_history_routes(self.schema, target.start)
        routes = [*parser.list_routes(self.schema), *user_routes, *map(reverse_route, user_routes)]
        routes += [step.routes[0] for step in parser.list_derived_steps(self.schema)]
        users, items = set[int](), set[int]()
        for route in dict.fromkeys(routes):
            rows = set(touched_rows[route[0].key])
            for index, hop in enumerate(route[1:], 1):
                if middle_rows := touched_rows[hop.key]:
                    rows.update(
                        self.follow_route(reverse_route(route[:index]), np.array(list(middle_rows))).nodes.tolist()
                    )
            self.changed_rows[route] |= rows
            users.update(rows if route in user_routes else ())
            items.update(rows if route[0].start == target.end else ())
        if user_rows := sorted(users):
            history = build_history(self, user_routes, np.array(user_rows), self.base.timeline.now)
            self.user_histories.update({row: (history, index) for index, row in enumerate(user_rows)})
        self._edge_revision += any(touched_rows.values())
        return items

    def _get_or_add_row(self, label: str, id: str) -> int:
        if (row := self.find_row(label, id)) is None:
            row = self.count_nodes(label)
            self._new_ids[label].append(id)
            self._node_revision += label not in self.schema.annotation_labels
        self._rows[label][id] = row
        return row

    def _set_pair(self, relation: Relation, row: int, node: int, events: Sequence[Event]) -> None:
        forward_key, backward_key = relation.name + ">", relation.name + "><"[not relation.symmetric]
        for key, start, end in ((forward_key, row, node), (backward_key, node, row)):
            self._patches[key].setdefault(start, {})[end] = events
            self._touched_rows[key].add(start)

    def _put_edges(self, relation: Relation, columns: dict[str, list[Any]]) -> None:
        rows = [self._get_or_add_row(relation.source, id) for id in columns["source"]]
        nodes = np.array([self._get_or_add_row(relation.target, id) for id in columns["target"]], np.int32)
        sources, indices = np.unique(rows, return_inverse=True)
        values, times = (np.array(columns.get(name, [None] * len(rows)), np.float64) for name in ("weight", "time"))
        values = values if relation.rating else np.nan_to_num(values, nan=COLUMN_DEFAULTS["value"].item())
        table = EventTable.build(indices, nodes, len(sources), value=values, time=times)
        table = table.classify_pairs(relation, relation in parser.get_dislike_relations(self.schema))
        pairs: dict[tuple[int, int], list[Event]] = defaultdict(list)
        arrays = sources[table.get_rows()], table.nodes, *(table[name] for name in EVENT_COLUMNS)
        for row, node, value, time, feedback in zip(*(array.tolist() for array in arrays), strict=True):
            pairs[row, node].append((value, time, feedback))
        for (row, node), events in pairs.items():
            self._set_pair(relation, row, node, events)

    def _put_annotation(self, label: str, user: str, resource: str, tags: list[str], time: float | None) -> None:
        is_new = self.find_row(label, id := build_annotation_id(user, resource)) is None
        row, (made, *others) = self._get_or_add_row(label, id), self.schema.get_annotation_relations(label)
        if is_new or time is not None:
            event = 1.0, np.nan if time is None else time, Feedback.LIKED
            self._set_pair(made, self._get_or_add_row(made.source, user), row, [event])
        for relation, ids in zip(others, [[resource], tags], strict=False):
            for id in ids:
                self._set_pair(relation, row, self._get_or_add_row(relation.target, id), [PLAIN_EVENT])

    def _put_properties(self, label: str, row: int, properties: dict[str, Any]) -> None:
        node_type = self.schema.node(label)
        for name, value in properties.items():
            if isinstance(value, str) and name in node_type.dates:
                with suppress(ValueError):
                    value = datetime.fromisoformat(value)  # the log is JSON, which has no dates
            self.changed_properties[label, name][row] = value
            self._property_revisions[label, name] += 1
        self._node_revision += 1
        names, relation = (node_type.name,) if node_type.text is None else node_type.text, self._word_relation
        if relation and relation.source == label and properties.keys() & names:
            texts = (
                self.get_name(label, row) if n == node_type.name else self.get_property(label, row, n) for n in names
            )
            words = {self.find_row(WORD, word) for word in split_words(texts)}
            for word in words.symmetric_difference(self.get_hop_rows(Hop(relation), np.array([row])).nodes.tolist()):
                if word is not None:
                    self._set_pair(relation, row, word, [PLAIN_EVENT] if word in words else ())

    def _delete_nodes(self, label: str, rows: Iterable[int]) -> None:
        array = np.fromiter(rows, np.int32)
        for hop in list_annotation_hops(self.schema, label):
            self._delete_nodes(hop.end, self.get_hop_rows(hop, array).nodes)
        for hop, *onward in parser.list_routes(self.schema):
            if hop.start == label and not onward:
                self._touched_rows[hop.key].update(array.tolist())
                self._touched_rows[hop.reversed().key].update(self.get_hop_rows(hop, array).nodes.tolist())
        self.deleted_rows[label].update(array.tolist())
        self._node_revision += 1
