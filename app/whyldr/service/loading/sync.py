"""Making the store match a source, for the relations and types that the source has tables for."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from functools import partial
from itertools import batched
from typing import Any, Literal

import orjson
import polars as pl

from whyldr.errors import ConflictError
from whyldr.events.contents import Contents
from whyldr.events.merging import EVENT_KEY, EVENT_SCHEMA, PAIR
from whyldr.graph.changes import Action, Change
from whyldr.metapath.path import Hop
from whyldr.schema.schema import AnnotationKind, NodeType, Relation, build_annotation_id, normalize_text
from whyldr.service.loading import batches
from whyldr.service.loading.source_tables import list_node_ids
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data import tables
from whyldr.store.data.live_writes import LiveWrites
from whyldr.store.records import erasures, metadata

MAX_DELETED_SHARE = 0.2  # of a table, without confirmation
DELETED_NODES_PER_BATCH = 500  # each takes its edges along
POST = ["user", "resource"]
type Operation = Literal["added", "changed", "deleted"]
WRITE_OPERATIONS: tuple[Operation, ...] = ("added", "changed")
type BatchFactory = Callable[[], Iterator[Change]]  # changes take several times the memory of their frame


@dataclass
class SyncPlan:
    live_writes: LiveWrites
    missing_events: Contents  # of the pairs that HTTP wrote after the export, which lose no event
    steps: list[tuple[Operation, BatchFactory]] = field(default_factory=list)
    counts: dict[str, dict[str, int]] = field(default_factory=dict)  # by name and operation, or "kept"
    large_deletions: list[str] = field(default_factory=list)
    expired_writes: str | None = None  # describes the HTTP writes that it may undo, as their hashes have expired
    notes: list[str] = field(default_factory=list)

    def count_keys(self) -> int:
        return sum(sum(counts.values()) for counts in self.counts.values())

    def check_deletions(self, *, is_confirmed: bool) -> None:
        if self.expired_writes:
            raise ConflictError(f"{self.expired_writes} Nothing was written.")
        if self.large_deletions and not is_confirmed:
            raise ConflictError(
                f"The sync would delete more than {MAX_DELETED_SHARE:.0%}: {'; '.join(self.large_deletions)}. "
                "Nothing was written. Check that the export is complete, then repeat with --yes."
            )


def plan_sync(database: Database, contents: Contents, live_writes: LiveWrites) -> SyncPlan:
    """Compares the source with the store, and writes nothing."""
    if contents.schema.existing:
        raise ConflictError("--sync deletes data, so it is refused in a graph that others made. Load without it.")
    state, export_time = metadata.read_state(database), live_writes.start_time
    contents = _add_vanished_relations(contents, orjson.loads(state.relation_columns))
    plan = database.read(lambda transaction: _Planner(transaction, contents, live_writes).build_plan())
    dating = f"The export is of {format_time(export_time)}" if export_time else "The export has no event with a time"
    # A catalog has no times, and would otherwise be refused a week after the site's first event.
    is_all_guarded = export_time or state.catalog_writes_trimmed
    guarded_counts = (plan.counts[name] for name in (plan.counts if is_all_guarded else _list_user_tables(contents)))
    if state.live_writes_trimmed > export_time and any(row["changed"] or row["deleted"] for row in guarded_counts):
        plan.expired_writes = (
            f"{dating}, and HTTP writes up to {format_time(state.live_writes_trimmed)} are no longer recorded, "
            "so the sync could undo them. If the export is newer than that, give its time with --as-of."
        )
    if any(counts["kept"] for counts in plan.counts.values()):
        scope = "later" if export_time else "all"
        plan.notes.append(f"{dating}, so {scope} HTTP writes are kept. To set the export's time, give --as-of.")
    return plan


def apply_plan(database: Database, plan: SyncPlan) -> Iterator[int]:
    """Yields each batch's number of keys. A pair or post is replaced within one, so a rerun completes a killed one."""

    def select_changes(operation: Operation, batch: Change) -> list[Change]:
        change = plan.live_writes.changed.drop_conflicts(batch)
        return [_build_deletion(change), change] if operation == "changed" and change.action != "nodes" else [change]

    batches.write_contents(database, plan.missing_events, plan.live_writes)
    for operation, list_batches in plan.steps:
        written = batches.write_batches(database, list_batches(), plan.live_writes, partial(select_changes, operation))
        yield from (_count_keys(batch) for batch, _ in written)


def format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%d %H:%M UTC")


def _add_vanished_relations(contents: Contents, stored_columns: dict[str, str | None]) -> Contents:
    """With an empty table for each relation that a `relation_column` once gave, and no longer does."""
    loaded_names = {relation.name for relation, _ in contents.edges}
    empty_tables = [
        (relation, EVENT_SCHEMA.to_frame())
        for relation in contents.schema.relations
        if relation.name not in loaded_names and stored_columns.get(relation.name) in contents.relation_columns
    ]
    return replace(contents, edges=contents.edges + empty_tables)


def _list_user_tables(contents: Contents) -> list[str]:
    """The names of the relations and annotations that hold users' pairs or posts."""
    names: list[tuple[Action, str]] = [("edges", relation.name) for relation, _ in contents.edges]
    names += [("annotations", kind.label) for kind, _ in contents.annotations]
    return [name for action, name in names if erasures.list_user_columns(contents.schema, action, name)]


class _Planner:
    def __init__(self, transaction: Transaction, contents: Contents, live_writes: LiveWrites) -> None:
        self.transaction, self.contents, self.schema = transaction, contents, contents.schema
        self.protected_keys, self.plan = live_writes.changed, SyncPlan(live_writes, Contents(self.schema))

    def build_plan(self) -> SyncPlan:
        """Nodes are deleted last, once their edges are gone."""
        node_deletions = [
            self._plan_nodes(self.schema.get_type(label), pl.concat(ids))
            for label, ids in list_node_ids(self.contents).items()
        ]
        for kind, posts in self.contents.annotations:
            self._plan_posts(kind, posts)
        for relation, events in self.contents.edges:
            self._plan_edges(relation, events)
        self.plan.steps += [("deleted", list_batches) for list_batches in node_deletions]
        return self.plan

    def _count_step(self, name: str, operation: Operation, list_batches: BatchFactory) -> None:
        counts = self.plan.counts.setdefault(name, dict.fromkeys(["added", "changed", "deleted", "kept"], 0))
        for batch in list_batches():
            counts[operation] += (count := _count_keys(self.protected_keys.drop_conflicts(batch)))
            counts["kept"] += _count_keys(batch) - count

    def _add_step(self, name: str, operation: Operation, list_batches: BatchFactory) -> None:
        self._count_step(name, operation, list_batches)
        self.plan.steps.append((operation, list_batches))

    def _check_share(self, name: str, unit: str, deleted_count: int, stored_count: int) -> None:
        if deleted_count > MAX_DELETED_SHARE * stored_count:
            self.plan.large_deletions.append(f"{deleted_count:,} of the {stored_count:,} {unit} of {name}")

    def _plan_nodes(self, node: NodeType, used_ids: pl.Series) -> BatchFactory:
        """Adds the steps that write nodes, and returns the batches that delete them."""
        label, stored, used = node.label, tables.read_properties(self.transaction, node), set(used_ids.unique())
        frames = [table for name, table in self.contents.nodes if name == label]
        blank = dict.fromkeys(column for table in frames for column in table.columns if column != "id")
        listed: dict[str, dict[str, Any]] = defaultdict(dict)
        for row in (row for table in frames for row in table.iter_rows(named=True)):
            listed[row["id"]] |= {name: value for name, value in row.items() if name != "id" and value is not None}
        for id, properties in stored.items() if node.folded else ():
            if node.name not in listed.get(id, {}) and normalize_text(str(properties.get(node.name))) == id:
                properties.pop(node.name, None)  # the id's first spelling, which no table of nodes gave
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
        is_user = label == erasures.get_user_label(self.schema)
        # A user with none of the table's properties is a visitor whom it never listed.
        deleted = {
            id: degree
            for id, degree in zip(unused, degrees, strict=True)
            if not degree or (frames and not (is_user and blank.keys().isdisjoint(stored[id])))
        }
        self._count_step(label, "deleted", list_deletions := partial(_list_id_batches, label, list(deleted)))
        if frames:
            unlisted_count = len(changed.keys() - listed.keys())
            self._check_share(label, "nodes", self.plan.counts[label]["deleted"] + unlisted_count, len(stored))
            is_kept = self.protected_keys.find_conflicts(Change("delete nodes", label, {"id": list(deleted)}))
            edge_count = sum(degree for degree, kept in zip(deleted.values(), is_kept, strict=True) if not kept)
            for count, text in (
                (unlisted_count, "nodes that lose their properties but stay, as other tables still name them"),
                (edge_count, "edges of other relations that are deleted with their nodes"),
            ):
                self.plan.notes += [f"{label}: {text}: {count:,}."] if count else []
        return list_deletions

    def _list_other_hops(self, label: str) -> list[Hop]:
        """From `label`, along the relations that the source has no table for."""
        covered = {relation.name for relation, _ in self.contents.edges}
        covered |= {relation.name for kind, _ in self.contents.annotations for relation in kind.list_relations()}
        others = [relation for relation in self.schema.relations if relation.name not in covered]
        backward_hops = [Hop(relation, forward=False) for relation in others if not relation.symmetric]
        return [hop for hop in [*map(Hop, others), *backward_hops] if hop.start == label]

    def _plan_edges(self, relation: Relation, events: pl.DataFrame) -> None:
        name, stored = relation.name, tables.read_events(self.transaction, self.schema, relation)
        complete = pl.concat([EVENT_SCHEMA.to_frame(), events], how="diagonal_relaxed")
        weight = pl.col("weight") if relation.rating else pl.col("weight").fill_null(1)
        added, changed, deleted = _compare_tables(complete.with_columns(weight), stored.with_columns(weight), PAIR)
        for operation, pairs in zip(WRITE_OPERATIONS, (added, changed), strict=True):
            part = Contents(self.schema, edges=[(relation, events.join(pairs, PAIR, "semi"))])
            self._add_step(name, operation, partial(batches.list_batches, part))
        self._add_step(name, "deleted", partial(_list_pair_batches, name, deleted))
        if not relation.rating and self.plan.counts[name]["kept"]:
            is_kept = self.protected_keys.find_conflicts(Change("edges", name, changed.to_dict(as_series=False)))
            kept_events = complete.join(changed.filter(pl.Series(is_kept, dtype=pl.Boolean)), PAIR, "semi")
            missing = kept_events.drop_nulls("time").join(stored, EVENT_KEY, "anti", nulls_equal=True)
            self.plan.missing_events.edges.append((relation, missing))

        # An export that is cut off in time loses events of pairs that stay.
        deleted_count, pair_count = self.plan.counts[name]["deleted"], stored.n_unique(PAIR)
        replaced = Change("delete edges", name, pl.concat([changed, deleted]).to_dict(as_series=False))
        pairs = pl.DataFrame(self.protected_keys.drop_conflicts(replaced).columns, changed.schema)
        lost_event_count = len(stored.join(pairs, PAIR, "semi")) - len(events.join(pairs, PAIR, "semi"))
        if deleted_count * len(stored) >= lost_event_count * pair_count:
            self._check_share(name, "pairs", deleted_count, pair_count)
        else:
            self._check_share(name, "events", lost_event_count, len(stored))

    def _plan_posts(self, kind: AnnotationKind, posts: pl.DataFrame) -> None:
        label, stored = kind.label, tables.read_posts(self.transaction, self.schema, kind)
        if kind.tag and self.protected_keys.digests:
            all_tags = posts["tags"].explode().drop_nulls().unique()
            deleted_tags = [tag for tag in all_tags if (kind.tag, tag) in self.protected_keys]
            posts = posts.with_columns(pl.col("tags").list.filter(~pl.element().is_in(deleted_tags)))
        complete, tags = pl.concat([stored.clear(), posts], how="diagonal_relaxed"), pl.col("tags").list.sort()
        added, changed, deleted = _compare_tables(complete.with_columns(tags), stored.with_columns(tags), POST)
        for operation, keys in zip(WRITE_OPERATIONS, (added, changed), strict=True):
            part = Contents(self.schema, annotations=[(kind, posts.join(keys, POST, "semi"))])
            self._add_step(label, operation, partial(batches.list_batches, part))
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
    for ids in batched(properties_by_id, batches.BATCH_ROWS, strict=False):
        yield Change("nodes", label, {"id": list(ids), "properties": [properties_by_id[id] for id in ids]})


def _list_id_batches(label: str, ids: list[str]) -> Iterator[Change]:
    for batch in batched(ids, DELETED_NODES_PER_BATCH, strict=False):
        yield Change("delete nodes", label, {"id": list(batch)})


def _list_pair_batches(name: str, pairs: pl.DataFrame) -> Iterator[Change]:
    for part in pairs.iter_slices(batches.BATCH_ROWS):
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
