"""A graph with the changes since laid over it."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime
from functools import cached_property, lru_cache
from itertools import chain, islice, repeat
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array, vstack

from whyldr.graph.changes import Change
from whyldr.graph.derived import split_words
from whyldr.graph.events import COLUMN_DEFAULTS, MAX_WEIGHT, EventTable, Feedback, classify_pair, merge_tables
from whyldr.graph.graph import Graph
from whyldr.graph.history import History, build_history, list_history_routes
from whyldr.graph.nodes import PropertyType, PropertyValue, convert_to_number, get_property_type
from whyldr.graph.patches import EVENT_COLUMNS, HopPatches, PatchEvent
from whyldr.graph.take_backs import take_back_events
from whyldr.graph.traversal import GraphView
from whyldr.linalg import sparse
from whyldr.metapath import parser
from whyldr.metapath.path import Hop, Route, Step, list_annotation_hops, quote_name, reverse_route
from whyldr.schema.event_types import list_taken_back
from whyldr.schema.schema import HAS_WORD, WORD, Relation, Schema, build_annotation_id

CACHE_SIZE = 256
PLAIN_EVENTS: list[PatchEvent] = [(1.0, np.nan, Feedback.LIKED.value)]
# In events. Each publication builds a History, which stays in memory while any of its users is unchanged.
HISTORY_OVERHEAD, MIN_COMPACTED_HISTORY_SIZE = 100, 2_000_000
_ANY_NODE = object()  # a key of revisions


class PublishedChanges(NamedTuple):
    items: dict[Route, set[int]]  # the changed rows of each route that starts at the item type
    previous: list[tuple[History, np.ndarray]]  # the changed users' earlier events, and their rows in each history
    current: History  # of exactly the changed users


class GraphOverlay(GraphView):
    """New nodes get rows after the base graph's, and a row is never reused.

    One thread writes. Readers take no lock: they copy a dict or set before they iterate over it.
    """

    def __init__(self, base: Graph) -> None:
        self.base, self.schema, self.position = base, base.schema, base.position
        self.added_relations: tuple[Relation, ...] = ()  # from users to items, and newer than `schema`
        self.deleted_rows: dict[str, set[int]] = defaultdict(set)  # by label
        self.changed_properties: dict[tuple[str, str], dict[int, Any]] = defaultdict(dict)  # by label and name
        self.changed_rows: dict[Route, set[int]] = defaultdict(set)  # whose walks differ from the base graph's
        # Of each changed user, a history and their row in it. None while that is deferred, when a query builds it.
        self.user_histories: dict[int, tuple[History, int] | None] = {}
        self.defers_histories = False  # until `publish_deferred`, as many cost little more to build than one
        self._outdated_histories: dict[int, tuple[History, int] | None] = {}  # as last published; None for a new user
        self._history_size, self._history_size_limit = 0, MIN_COMPACTED_HISTORY_SIZE
        self._revisions = Counter[Hashable]()  # by label, by label and property, and by the set of a step's ends
        self._cache: dict[Hashable, tuple[Hashable, Any]] = {}
        self._patches: dict[str, HopPatches] = defaultdict(HopPatches)  # by hop
        self._touched_rows: dict[str, set[int]] = defaultdict(set)  # by hop, since the last `publish_batch`
        self._unpublished_deletions: dict[str, list[int]] = defaultdict(list)  # by label
        self._new_ids: dict[str, list[str]] = defaultdict(list)
        self._rows: dict[str, dict[str, int]] = defaultdict(dict)
        self._relations = {relation.name: relation for relation in self.schema.relations}
        self._dislike_names = {relation.name for relation in parser.get_dislike_relations(self.schema)}
        self._extended_schema = self.schema  # with `added_relations`
        self._word_relation = parser.get_derived_relations(self.schema).get(HAS_WORD)

    def get_cached[T](
        self,
        key: Hashable,
        compute: Callable[[], T],
        label: str | None = None,
        *,
        linked_label: str | None = None,
        property_name: str | None = None,
    ) -> T:
        """A result that holds until a node of `label` changes, or any node if that is None.

        With `linked_label`, also until such a node or a step between the two does. With `property_name`, it depends
        on that property alone.
        """
        get_revision = self._revisions.get
        revision: Hashable = get_revision((label, property_name) if property_name else label or _ANY_NODE)
        if linked_label:
            revision = revision, get_revision(linked_label), get_revision(frozenset((label, linked_label)))
        if (entry := self._cache.get(key)) is None or entry[0] != revision:
            if len(self._cache) >= CACHE_SIZE:
                self._cache.clear()
            entry = self._cache[key] = revision, compute()
        return entry[1]

    def get_changed_column(self, label: str, name: str, property_type: PropertyType) -> tuple[np.ndarray, ...]:
        """The rows whose property has changed, those of them that now have `property_type`, and their values."""

        def build_column() -> tuple[np.ndarray, ...]:
            changed = self.changed_properties.get((label, name), {}).copy()
            typed = {row: value for row, value in changed.items() if get_property_type(value) == property_type}
            is_text = property_type == "text"
            values = np.array(
                [*(typed.values() if is_text else map(convert_to_number, typed.values()))], object if is_text else float
            )
            return np.fromiter(changed, int), np.fromiter(typed, int), values

        return self.get_cached(("column", label, name, property_type), build_column, label, property_name=name)

    def read_numbers(self, label: str, name: str, property_type: PropertyType) -> np.ndarray:
        """A property as floats, by row. NaN for a node with no value of that type, and as the last element."""
        changed_rows, typed_rows, values = self.get_changed_column(label, name, property_type)
        numbers, column = np.full(self.count_nodes(label) + 1, np.nan), self.base.nodes[label].properties.get(name)
        if column and column.type == property_type:
            numbers[: len(column.values)] = column.values
        numbers[changed_rows] = np.nan
        numbers[typed_rows] = values
        return numbers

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
        table = self._read_hop_rows(hop, rows)
        if deleted := self.deleted_rows[hop.end]:
            table = table.filter_events(~_mark_members(table.nodes, deleted))
        if deleted := self.deleted_rows[hop.start]:
            table = table.filter_events(~_mark_members(rows, deleted)[table.get_rows()])
        return table

    def list_row_events(self, relation: Relation, row: int) -> list[tuple[int, float, float, int]]:
        """Each event's node, value, time and feedback, in no order. For one row, quicker than `get_hop_rows`."""
        pairs, table = self._patches[relation.name + ">"].get_pairs(row), self.base.events.get(relation.name)
        events: list[Any] = [(node, *event) for node, pair_events in pairs.items() for event in pair_events]
        if table is not None and 0 <= row < len(table.offsets) - 1:
            span = slice(*table.offsets[row : row + 2].tolist())
            columns = (
                table.columns[name][span].tolist() if name in table.columns else repeat(COLUMN_DEFAULTS[name].item())
                for name in EVENT_COLUMNS
            )
            events += (
                event for event in zip(table.nodes[span].tolist(), *columns, strict=False) if event[0] not in pairs
            )
        deleted = self.deleted_rows[relation.target]
        return [event for event in events if event[0] not in deleted] if deleted else events

    def follow_route(self, route: Route, rows: np.ndarray) -> EventTable:
        """No history has a route for an added relation, so its dislikes join the target's first route."""
        tables = [super().follow_route(route, rows)]
        if self.added_relations and route == parser.get_target(self.schema).routes[0]:
            tables += [self.get_hop_rows(hop, rows) for hop in self.list_added_dislike_hops()]
        return merge_tables(tables, len(rows))

    def get_step_rows(self, step: Step, rows: np.ndarray) -> csr_array:
        is_changed = np.zeros(len(rows), np.bool_)
        for route in step.routes:
            if changed := self.changed_rows[route]:
                is_changed |= _mark_members(rows, changed)
        parts = [self.base.get_step_rows(step, rows[~is_changed])]
        parts += [self.count_step_walks(step, rows[is_changed])] if is_changed.any() else []
        width = self.count_nodes(step.end)
        parts = [sparse.wrap_arrays(sparse.get_arrays(part), width) for part in parts]
        return vstack(parts, format="csr")[is_changed.argsort(kind="stable").argsort()] if parts[1:] else parts[0]

    def apply_change(self, change: Change) -> None:
        """Newer types than the base graph's wait for the next one, as do relations that have no `relation_type`."""
        name, columns = change.name, change.columns
        if change.relation_type and name not in self._relations:
            self._add_relation(change.relation_type, change.is_dislike)
        if name not in self.schema.labels and name not in self._relations:
            return
        match change.action:
            case "nodes":
                for id, properties in zip(columns["id"], columns["properties"], strict=True):
                    self._put_properties(name, self._get_or_add_row(name, id), properties)
            case "annotations":
                self._put_annotations(name, columns)
            case "edges":
                self._put_edges(self._relations[name], columns)
            case "delete edges":
                relation = self._relations[name]
                for source, target in zip(columns["source"], columns["target"], strict=True):
                    row, node = self.find_row(relation.source, source), self.find_row(relation.target, target)
                    if row is not None and node is not None:
                        self._set_pairs(relation, [(row, node, ())])
            case "delete nodes":
                self._delete_nodes(name, [row for id in columns["id"] if (row := self.find_row(name, id)) is not None])

    def publish_batch(self) -> PublishedChanges:
        """Makes the applied changes visible to queries."""
        self._apply_take_backs()
        self._touch_deleted_nodes()
        touched_rows, self._touched_rows = self._touched_rows, defaultdict(set)
        target = parser.get_target(self.schema)
        users, items = set[int](), dict[Route, set[int]]()
        for route, is_history_route in _list_tracked_routes(self.schema):
            rows = set(touched_rows.get(route[0].key, ()))
            for index, hop in enumerate(route[1:], 1):
                if middle_rows := touched_rows.get(hop.key):
                    backwards = reverse_route(route[:index])
                    rows.update(self.follow_route(backwards, np.array(list(middle_rows))).nodes.tolist())
            if not rows:
                continue
            start, end = route[0].start, route[-1].end
            self.changed_rows[route] |= rows
            self._revisions[frozenset((start, end))] += 1
            users.update(rows if is_history_route else ())
            if start == target.end:
                items[route] = rows
        for hop in self.list_added_dislike_hops():
            users.update(touched_rows.get(hop.key, ()))
        base_user_count = self.base.count_nodes(target.start)
        for row in users.difference(self._outdated_histories):
            base_entry = (self.base.user_history, row) if row < base_user_count else None
            self._outdated_histories[row] = self.user_histories.get(row, base_entry)
        if self.defers_histories:
            self.user_histories.update(dict.fromkeys(users))
            users = set()
        return PublishedChanges(items, *self._replace_histories(sorted(users)))

    def is_history_deferred(self, row: int) -> bool:
        return row in self._outdated_histories

    def publish_deferred(self, count: int) -> PublishedChanges | None:
        """Rebuilds the oldest `count` histories that `publish_batch` deferred. None if there are none."""
        users = sorted(islice(self._outdated_histories, count))
        return PublishedChanges({}, *self._replace_histories(users)) if users else None

    @cached_property
    def _empty_history(self) -> History:
        return self._rebuild_histories([])

    def _replace_histories(self, users: list[int]) -> tuple[list[tuple[History, np.ndarray]], History]:
        """Returns the `previous` and `current` of `PublishedChanges`."""
        groups: dict[History, list[int]] = defaultdict(list)
        for history, index in filter(None, map(self._outdated_histories.pop, users)):
            groups[history].append(index)
        current = self._rebuild_histories(users) if users else self._empty_history
        if self._history_size > self._history_size_limit:
            self._history_size = 0
            self._rebuild_histories(sorted(self.user_histories))
            self._history_size_limit = max(3 * self._history_size, MIN_COMPACTED_HISTORY_SIZE)
        return [(history, np.array(indices, np.int32)) for history, indices in groups.items()], current

    def _rebuild_histories(self, users: list[int]) -> History:
        routes = list_history_routes(self.schema, parser.get_target(self.schema).start)
        history = build_history(self, routes, np.array(users, np.int32), self.base.timeline.now)
        self.user_histories.update({row: (history, index) for index, row in enumerate(users)})
        self._history_size += len(history.nodes) + HISTORY_OVERHEAD
        return history

    def _read_hop_rows(self, hop: Hop, rows: np.ndarray) -> EventTable:
        """With the events of deleted nodes."""
        if hop.relation in self.added_relations:
            table = EventTable(np.zeros(len(rows) + 1, np.int64), sparse.NO_INDICES, {})
        else:
            table = self.base.get_hop_rows(hop, rows)
        return self._patches[hop.key].patch_table(table, rows)

    def _add_relation(self, relation_type: str, is_dislike: bool) -> None:
        target = parser.get_target(self.schema)
        relation = Relation(relation_type, target.start, target.end, timed=True)
        self._relations[relation.name] = relation
        self._dislike_names.update([relation.name] * is_dislike)
        dislikes = self._extended_schema.dislikes + (quote_name(target.start) + Hop(relation).text,) * is_dislike
        self._extended_schema = replace(self.schema, relations=tuple(self._relations.values()), dislikes=dislikes)
        self.added_relations += (relation,)

    def list_added_dislike_hops(self) -> list[Hop]:
        return [Hop(relation) for relation in self.added_relations if relation.name in self._dislike_names]

    def _count_node_change(self, label: str) -> None:
        self._revisions[label] += 1
        self._revisions[_ANY_NODE] += label not in self.schema.annotation_labels

    def _get_or_add_row(self, label: str, id: str) -> int:
        if (row := self.find_row(label, id)) is None:
            return self._add_row(label, id)
        self._rows[label][id] = row
        return row

    def _add_row(self, label: str, id: str) -> int:
        row = self.count_nodes(label)
        self._new_ids[label].append(id)
        self._rows[label][id] = row
        self._count_node_change(label)
        return row

    def _set_pairs(self, relation: Relation, pairs: Sequence[tuple[int, int, Sequence[PatchEvent]]]) -> None:
        """Each is a source row, a target row, and all of their events."""
        forward_key, backward_key = relation.name + ">", relation.name + "><"[not relation.symmetric]
        backwards = [(node, row, events) for row, node, events in pairs]
        for key, hop_pairs in ((forward_key, pairs), (backward_key, backwards)):
            self._patches[key].set_pairs(hop_pairs)
            self._touched_rows[key].update([pair[0] for pair in hop_pairs])

    def _put_edges(self, relation: Relation, columns: dict[str, list[Any]]) -> None:
        pairs: dict[tuple[str, str], list[tuple[float, float]]] = defaultdict(list)
        default_value = np.nan if relation.rating else 1.0
        weights, times = (columns.get(name) or repeat(None) for name in ("weight", "time"))
        for source, target, weight, time in zip(columns["source"], columns["target"], weights, times, strict=False):
            value = default_value if weight is None else max(-MAX_WEIGHT, min(weight, MAX_WEIGHT))
            pairs[source, target].append((value, np.nan if time is None else time))
        is_dislike, patches = relation.name in self._dislike_names, []
        for (source, target), events in pairs.items():
            feedback = classify_pair(relation, is_dislike, [value for value, _ in events])
            row, node = self._get_or_add_row(relation.source, source), self._get_or_add_row(relation.target, target)
            patches.append((row, node, [(*event, feedback) for event in events]))
        self._set_pairs(relation, patches)

    def _put_annotations(self, label: str, columns: dict[str, list[Any]]) -> None:
        user_relation, *others = self.schema.get_annotation_relations(label)
        rows, user_pairs, times = [], [], columns.get("time") or repeat(None)
        for user, resource, time in zip(columns["user"], columns["resource"], times, strict=False):
            row = self.find_row(label, id := build_annotation_id(user, resource))
            rows.append(self._add_row(label, id) if row is None else row)
            if row is None or time is not None:
                event = 1.0, np.nan if time is None else time, Feedback.LIKED
                user_pairs.append((self._get_or_add_row(user_relation.source, user), rows[-1], [event]))
        self._set_pairs(user_relation, user_pairs)
        for relation, id_lists in zip(others, [[[id] for id in columns["resource"]], columns["tags"]], strict=False):
            nodes = {id: self._get_or_add_row(relation.target, id) for id in dict.fromkeys(chain(*id_lists))}
            pairs = [(row, nodes[id], PLAIN_EVENTS) for row, ids in zip(rows, id_lists, strict=True) for id in ids]
            self._set_pairs(relation, pairs)

    def _put_properties(self, label: str, row: int, properties: dict[str, Any]) -> None:
        node_type = self.schema.get_type(label)
        for name, value in properties.items():
            if isinstance(value, str) and name in node_type.dates:
                with suppress(ValueError):
                    value = datetime.fromisoformat(value)  # the log is JSON, which has no dates
            self.changed_properties[label, name][row] = value
            self._revisions[label, name] += 1
        self._count_node_change(label)
        names, relation = (node_type.name,) if node_type.text is None else node_type.text, self._word_relation
        if relation and relation.source == label and properties.keys() & names:
            texts = (
                self.get_name(label, row) if n == node_type.name else self.get_property(label, row, n) for n in names
            )
            words = {self.find_row(WORD, word) for word in split_words(texts)}
            for word in words.symmetric_difference(self.get_hop_rows(Hop(relation), np.array([row])).nodes.tolist()):
                if word is not None:
                    self._set_pairs(relation, [(row, word, PLAIN_EVENTS if word in words else ())])

    def _delete_nodes(self, label: str, rows: list[int]) -> None:
        for hop in list_annotation_hops(self.schema, label):
            self._delete_nodes(hop.end, self.get_hop_rows(hop, np.array(rows, np.int32)).nodes.tolist())
        self.deleted_rows[label].update(rows)
        self._unpublished_deletions[label] += rows
        self._count_node_change(label)

    def _apply_take_backs(self) -> None:
        """The log has a pair's events as they are stored, also those that a later event took back."""
        for take_back_hop, hop in _list_take_back_hops(self._extended_schema):
            rows = np.array([*self._touched_rows[take_back_hop.key] | self._touched_rows[hop.key]], np.int32)
            if len(rows) and len((take_backs := self.get_hop_rows(take_back_hop, rows)).nodes):
                before = self.get_hop_rows(hop, rows)
                after = _group_pairs(take_back_events(self._extended_schema, hop.relation, before, take_backs), rows)
                for pair, events in _group_pairs(before, rows).items():
                    if [event[0] for event in events] != [event[0] for event in after[pair]]:
                        self._set_pairs(hop.relation, [(*pair, after[pair])])

    def _touch_deleted_nodes(self) -> None:
        deletions, self._unpublished_deletions = self._unpublished_deletions, defaultdict(list)
        hops = [Hop(relation) for relation in self._relations.values()] if deletions else []
        for hop in [*hops, *map(Hop.reversed, hops)]:
            if rows := deletions.get(hop.start):
                self._touched_rows[hop.key].update(rows)
                self._touched_rows[hop.reversed().key].update(self._read_hop_rows(hop, np.array(rows)).nodes.tolist())


@lru_cache(maxsize=8)
def _list_tracked_routes(schema: Schema) -> list[tuple[Route, bool]]:
    """The keys of `changed_rows`, and whether each is part of a user's history."""
    user_routes = list_history_routes(schema, parser.get_target(schema).start)
    routes = [*parser.list_routes(schema), *user_routes, *map(reverse_route, user_routes)]
    routes += [step.routes[0] for step in parser.list_derived_steps(schema)]
    return [(route, route in user_routes) for route in dict.fromkeys(routes)]


@lru_cache(maxsize=8)
def _list_take_back_hops(schema: Schema) -> list[tuple[Hop, Hop]]:
    """Each relation that takes events back, with each relation whose events those are."""
    return [(Hop(relation), Hop(other)) for relation in schema.relations for other in list_taken_back(schema, relation)]


def _group_pairs(table: EventTable, rows: np.ndarray) -> dict[tuple[int, int], list[PatchEvent]]:
    pairs: dict[tuple[int, int], list[PatchEvent]] = defaultdict(list)
    arrays = rows[table.get_rows()], table.nodes, *(table[name] for name in EVENT_COLUMNS)
    for row, node, value, time, feedback in zip(*(array.tolist() for array in arrays), strict=True):
        pairs[row, node].append((value, time, feedback))
    return pairs


def _mark_members(values: np.ndarray, members: set[int]) -> np.ndarray:
    """Unlike `np.isin`, it takes no longer for a large set."""
    return np.fromiter(map(members.__contains__, values.tolist()), np.bool_, len(values))
