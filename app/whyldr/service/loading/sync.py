"""Making the store match a source, for the relations and types that the source has tables for."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from itertools import batched
from typing import Any

import orjson
import polars as pl

from whyldr.errors import ConflictError, InvalidError
from whyldr.events.contents import Contents
from whyldr.events.merging import EVENT_SCHEMA, PAIR
from whyldr.graph.changes import Change
from whyldr.metapath.path import Hop
from whyldr.schema.schema import AnnotationKind, NodeType, Relation, build_annotation_id
from whyldr.service.loading import loading
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data import tables, writes
from whyldr.store.data.live_writes import LiveWrites
from whyldr.store.records import metadata

MAX_DELETED_SHARE = 0.2  # of a table, without confirmation
DELETED_NODES_PER_BATCH = 500  # each takes its edges along
POST = ["user", "resource"]


@dataclass(frozen=True)
class Step:
    """`list_batches` builds the changes on demand, as they take several times the memory of their frame."""

    name: str
    operation: str  # "added", "changed" or "deleted"
    list_batches: Callable[[], Iterator[Change]]


@dataclass
class SyncPlan:
    live_writes: LiveWrites
    steps: list[Step] = field(default_factory=list)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # by name and operation, or "kept"
    large_deletions: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def count_writes(self) -> int:
        return sum(count for each in self.counts.values() for name, count in each.items() if name != "kept")

    def check_deletions(self) -> None:
        if self.large_deletions:
            raise ConflictError(
                f"The sync would delete more than {MAX_DELETED_SHARE:.0%}: {'; '.join(self.large_deletions)}. "
                "Nothing was written. Check that the export is complete, then repeat with --yes."
            )


def plan_sync(database: Database, contents: Contents, export_time: float) -> SyncPlan:
    """Compares the source with the store, and writes nothing."""
    if contents.schema.existing:
        raise ConflictError("--sync deletes data, so it is refused in a graph that others made. Load without it.")
    if export_time > time.time() + 60:
        raise InvalidError(
            f"The export's time, {_format_time(export_time)}, is in the future, so HTTP writes since the export "
            "would be undone. Give the right one with --as-of, and its UTC offset."
        )
    loading.check_labels(database, contents)
    live_writes, notes = LiveWrites(contents.schema, export_time), []
    if (state := metadata.read_state(database)).schema:
        metadata.run_locked(database, live_writes.refresh)
    if state.live_writes_trimmed > export_time:
        notes.append(
            f"The export is of {_format_time(export_time)}, but HTTP writes up to "
            f"{_format_time(state.live_writes_trimmed)} are too old to be kept. If it is newer, give --as-of."
        )
    contents = _add_vanished_relations(contents, orjson.loads(state.relation_columns))
    return database.read(lambda transaction: _Planner(transaction, contents, live_writes, notes).build_plan())


def _add_vanished_relations(contents: Contents, stored_columns: dict[str, str | None]) -> Contents:
    """With an empty table for each relation that a `relation_column` once gave, and no longer does."""
    loaded_names = {relation.name for relation, _ in contents.edges}
    empty_tables = [
        (relation, EVENT_SCHEMA.to_frame())
        for relation in contents.schema.relations
        if relation.name not in loaded_names and stored_columns.get(relation.name) in contents.relation_columns
    ]
    return replace(contents, edges=contents.edges + empty_tables)


def apply_sync(
    database: Database, source: str, contents: Contents, plan: SyncPlan, advance: Callable[[int], None]
) -> None:
    """Each batch is atomic, and a changed pair or post is replaced within one. So a second run completes the first."""

    def write_batch(step: Step, batch: Change, transaction: Transaction, state: metadata.State) -> None:
        plan.live_writes.refresh(transaction, state)
        change = plan.live_writes.drop_conflicts(batch)
        deletions = [_build_deletion(change)] if step.operation == "changed" and change.action != "nodes" else []
        writes.apply_changes(transaction, state, [*deletions, change], is_load=True)

    with loading.mark_loading(database, source, contents):
        for step in plan.steps:
            for batch in step.list_batches():
                metadata.run_locked(database, partial(write_batch, step, batch))
                advance(_count_keys(batch))


class _Planner:
    def __init__(self, transaction: Transaction, contents: Contents, live_writes: LiveWrites, notes: list[str]) -> None:
        self.transaction, self.contents, self.schema = transaction, contents, contents.schema
        self.plan = SyncPlan(live_writes, notes=list(notes))

    def build_plan(self) -> SyncPlan:
        """Nodes are deleted last, once their edges are gone."""
        node_deletions = [
            self._plan_nodes(self.schema.node(label), pl.concat(ids))
            for label, ids in loading.list_node_ids(self.contents).items()
        ]
        for kind, posts in self.contents.annotations:
            self._plan_posts(kind, posts)
        for relation, events in self.contents.edges:
            self._plan_edges(relation, events)
        self.plan.steps += node_deletions
        return self.plan

    def _count_step(self, step: Step) -> Step:
        counts = self.plan.counts.setdefault(step.name, dict.fromkeys(["added", "changed", "deleted", "kept"], 0))
        for batch in step.list_batches():
            counts[step.operation] += (count := _count_keys(self.plan.live_writes.drop_conflicts(batch)))
            counts["kept"] += _count_keys(batch) - count
        return step

    def _add_step(self, name: str, operation: str, list_batches: Callable[[], Iterator[Change]]) -> None:
        self.plan.steps.append(self._count_step(Step(name, operation, list_batches)))

    def _check_share(self, name: str, unit: str, deleted_count: int, stored_count: int) -> None:
        if deleted_count > MAX_DELETED_SHARE * stored_count:
            self.plan.large_deletions.append(f"{deleted_count:,} of the {stored_count:,} {unit} of {name}")

    def _plan_nodes(self, node: NodeType, used_ids: pl.Series) -> Step:
        """Adds the steps that write nodes, and returns the one that deletes them."""
        label, stored, used = node.label, tables.read_properties(self.transaction, node), set(used_ids.unique())
        frames = [table for name, table in self.contents.nodes if name == label]
        blank = dict.fromkeys(column for table in frames for column in table.columns if column != "id")
        listed: dict[str, dict[str, Any]] = defaultdict(dict)
        for row in (row for table in frames for row in table.iter_rows(named=True)):
            listed[row["id"]] |= {name: value for name, value in row.items() if name != "id" and value is not None}
        added = {id: listed.get(id, {}) for id in sorted(used - stored.keys())}
        changed = {
            id: differences
            for id in sorted(used & stored.keys() if frames else ())
            if (differences := _select_differences(blank | listed.get(id, {}), stored[id]))
        }
        self._add_step(label, "added", partial(_list_node_batches, label, added))
        self._add_step(label, "changed", partial(_list_node_batches, label, changed))
        # With no table of its own, a type loses only nodes that nothing else describes.
        unused = sorted(id for id in stored.keys() - used if frames or not stored[id])
        degrees = tables.count_edges(self.transaction, node, unused, self._list_other_hops(label))
        deleted = [id for id, degree in zip(unused, degrees, strict=True) if frames or not degree]
        step = self._count_step(Step(label, "deleted", partial(_list_id_batches, label, deleted)))
        if frames:
            unlisted_count = len(changed.keys() - listed.keys())
            self._check_share(label, "nodes", self.plan.counts[label]["deleted"] + unlisted_count, len(stored))
            for count, text in (
                (unlisted_count, "nodes that lose their properties but stay, as other tables still name them"),
                (sum(degrees), "edges of other relations that are deleted with their nodes"),
            ):
                self.plan.notes += [f"{label}: {text}: {count:,}."] if count else []
        return step

    def _list_other_hops(self, label: str) -> list[Hop]:
        """From `label`, along the relations that the source has no table for."""
        covered = {relation.name for relation, _ in self.contents.edges}
        covered |= {arm.name for kind, _ in self.contents.annotations for arm in kind.relations()}
        others = [relation for relation in self.schema.relations if relation.name not in covered]
        hops = [Hop(each) for each in others] + [Hop(each, forward=False) for each in others if not each.symmetric]
        return [hop for hop in hops if hop.start == label]

    def _plan_edges(self, relation: Relation, events: pl.DataFrame) -> None:
        name, stored = relation.name, tables.read_events(self.transaction, self.schema, relation)
        complete = pl.concat([EVENT_SCHEMA.to_frame(), events], how="diagonal_relaxed")
        weight = pl.col("weight") if relation.rating else pl.col("weight").fill_null(1)
        added, changed, deleted = _compare_tables(complete.with_columns(weight), stored.with_columns(weight), PAIR)
        for operation, pairs in (("added", added), ("changed", changed)):
            part = Contents(self.schema, edges=[(relation, events.join(pairs, PAIR, "semi"))])
            self._add_step(name, operation, partial(loading.list_batches, part))
        self._add_step(name, "deleted", partial(_list_pair_batches, name, deleted))
        deleted_count, pair_count = self.plan.counts[name]["deleted"], stored.n_unique(PAIR)
        # An export that is cut off in time loses events of pairs that stay.
        lost_event_count = len(stored) - len(events) - self.plan.counts[name]["kept"]
        if deleted_count * len(stored) >= lost_event_count * pair_count:
            self._check_share(name, "pairs", deleted_count, pair_count)
        else:
            self._check_share(name, "events", lost_event_count, len(stored))

    def _plan_posts(self, kind: AnnotationKind, posts: pl.DataFrame) -> None:
        label, stored = kind.label, tables.read_posts(self.transaction, self.schema, kind)
        complete, tags = pl.concat([stored.clear(), posts], how="diagonal_relaxed"), pl.col("tags").list.sort()
        added, changed, deleted = _compare_tables(complete.with_columns(tags), stored.with_columns(tags), POST)
        for operation, keys in (("added", added), ("changed", changed)):
            part = Contents(self.schema, annotations=[(kind, posts.join(keys, POST, "semi"))])
            self._add_step(label, operation, partial(loading.list_batches, part))
        ids = [build_annotation_id(*row) for row in deleted.iter_rows()]
        self._add_step(label, "deleted", partial(_list_id_batches, label, ids))
        self._check_share(label, "posts", self.plan.counts[label]["deleted"], len(stored))
        if kind.tag and posts["tags"].list.len().sum() == 0:  # the source has no column of tags
            tag_count = int(stored["tags"].list.len().sum())
            self._check_share(label, "tags", tag_count, tag_count)


def _compare_tables(
    expected: pl.DataFrame, stored: pl.DataFrame, key: list[str]
) -> tuple[pl.DataFrame, pl.DataFrame, pl.DataFrame]:
    """The keys that only `expected` has, those whose rows differ, and those that only `stored` has."""
    both = pl.concat([expected, stored.select(expected.columns)])
    keys = both.filter(both.is_unique()).select(key).unique().sort(key)
    shared = keys.join(expected, key, "semi").join(stored, key, "semi")
    return keys.join(stored, key, "anti"), shared, keys.join(expected, key, "anti")


def _select_differences(expected: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in expected.items() if stored.get(name) != value}


def _list_node_batches(label: str, properties_by_id: dict[str, dict[str, Any]]) -> Iterator[Change]:
    for ids in batched(properties_by_id, loading.BATCH_ROWS, strict=False):
        yield Change("nodes", label, {"id": list(ids), "properties": [properties_by_id[id] for id in ids]})


def _list_id_batches(label: str, ids: list[str]) -> Iterator[Change]:
    for batch in batched(ids, DELETED_NODES_PER_BATCH, strict=False):
        yield Change("delete nodes", label, {"id": list(batch)})


def _list_pair_batches(name: str, pairs: pl.DataFrame) -> Iterator[Change]:
    for part in pairs.iter_slices(loading.BATCH_ROWS):
        yield Change("delete edges", name, part.to_dict(as_series=False))


def _build_deletion(change: Change) -> Change:
    """Of the pairs or posts in `change`, because a write only adds to what they hold."""
    if change.action == "annotations":
        ids = map(build_annotation_id, change.columns["user"], change.columns["resource"], strict=True)
        return Change("delete nodes", change.name, {"id": list(ids)})
    pairs = pl.DataFrame({end: change.columns[end] for end in PAIR}).unique(maintain_order=True)
    return Change("delete edges", change.name, pairs.to_dict(as_series=False))


def _count_keys(change: Change) -> int:
    """Its nodes, posts or pairs."""
    return len(_build_deletion(change)) if change.action == "edges" else len(change)


def _format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")
