"""Writes to the data. Loads and HTTP requests all go through `apply_changes`, under the store's lock."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace
from functools import partial
from itertools import groupby
from typing import NamedTuple

from whyldr.graph.changes import Change, Columns, select_rows
from whyldr.metapath.cypher import quote
from whyldr.schema.schema import NodeType
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data import annotations, edge_writes, live_writes, node_writes
from whyldr.store.data.statements import Writer
from whyldr.store.records import erasures, identities, metadata

_ACTIONS: dict[str, Callable[[Writer, str, Columns], Columns | None]] = {
    "nodes": node_writes.put_nodes,
    "name nodes": node_writes.name_nodes,
    "annotations": annotations.put_annotations,
    "delete nodes": node_writes.delete_nodes,
    "delete edges": edge_writes.delete_edges,
}


class Commit(NamedTuple):
    position: int  # of the log, after it
    applied: list[Change]  # what differed, as the log holds it
    accepted: Sequence[Change] = ()  # each requested change, with merged users' ids replaced and no erased user's row
    are_changed: Sequence[bool] = ()  # for each requested change


def apply_changes(
    transaction: Transaction, state: metadata.State, changes: Sequence[Change], *, is_load: bool
) -> Commit:
    """Writes the changes in order, with one log entry."""
    writer = _create_writer(transaction, state, is_load)
    accepted = _resolve_users(transaction, state, changes, is_load)
    applied: list[Change] = []
    are_changed = [False] * len(changes)
    entries = [(index, change) for index, change in enumerate(accepted) if len(change)]
    for are_edges, run in groupby(entries, lambda entry: entry[1].action == "edges"):
        tables: dict[str, dict[int, Columns]] = defaultdict(dict)  # by relation, as adjacent ones share statements
        for index, change in run:
            if are_edges:
                tables[change.name][index] = change.columns
            elif columns := _ACTIONS[change.action](writer, change.name, change.columns):
                applied.append(
                    Change("nodes" if change.action == "name nodes" else change.action, change.name, columns)
                )
                are_changed[index] = True
        for name, columns_by_index in tables.items():
            logged, flags = edge_writes.put_edges(writer, name, list(columns_by_index.values()))
            applied += [logged] if logged else []
            for index, is_changed in zip(columns_by_index, flags, strict=True):
                are_changed[index] = is_changed
    return Commit(_record_changes(writer, state, applied, accepted), applied, accepted, are_changed)


def move_user(transaction: Transaction, state: metadata.State, label: str, old_id: str, new_id: str) -> Commit:
    """Adds one user's events and posts to another's, and deletes the first."""
    writer = _create_writer(transaction, state, is_load=False)
    schema = writer.schema
    copies = [
        edge_writes.copy_edges(writer, relation, label, old_id, new_id)
        for relation in schema.relations
        if label in (relation.source, relation.target) and not schema.is_annotation_relation(relation)
    ]
    copies += [
        annotations.copy_annotations(writer, kind, old_id, new_id) for kind in schema.annotations if kind.user == label
    ]
    applied = [change for change in copies if change]
    if columns := node_writes.delete_nodes(writer, label, {"id": [old_id]}):
        applied.append(Change("delete nodes", label, columns))
    return Commit(_record_changes(writer, state, applied, ()), applied)


def _create_writer(transaction: Transaction, state: metadata.State, is_load: bool) -> Writer:
    (schema := state.require_schema()).require_writable()
    return Writer(transaction, schema, is_load)


def create_key_constraints(database: Database, types: Iterable[NodeType]) -> None:
    for node in types:
        name, label = quote(metadata.KEY_CONSTRAINT_PREFIX + node.label), quote(node.label)
        database.query(f"CREATE CONSTRAINT {name} IF NOT EXISTS FOR (n:{label}) REQUIRE n.{quote(node.key)} IS UNIQUE")


def _record_changes(writer: Writer, state: metadata.State, applied: list[Change], requested: Sequence[Change]) -> int:
    """Returns the log's position. A deletion over HTTP is remembered even if it found nothing."""
    schema, is_live = writer.schema, not writer.is_load
    digests = live_writes.hash_writes(schema, applied) if is_live and not schema.existing else []
    deletions = live_writes.hash_deletions(schema, requested) if is_live else []
    if applied or deletions:
        changes_catalog = bool(digests) and not all(map(partial(live_writes.is_activity, schema), applied))
        logged = applied if state.logging else []
        metadata.record_changes(writer.transaction, logged, writer.counts, digests, deletions, changes_catalog)
    return state.position + bool(applied and state.logging)


def _resolve_users(
    transaction: Transaction, state: metadata.State, changes: Sequence[Change], is_load: bool
) -> Sequence[Change]:
    if not (state.erasure_keys or state.has_aliases):
        return changes
    schema = state.require_schema()
    # Deleting a merged id must not delete its user. A sync deletes what it found under an id, before any merge.
    literal_actions = ("delete nodes", "delete edges") if is_load else ("delete nodes",)
    names = [
        [] if change.action in literal_actions else erasures.list_user_columns(schema, change.action, change.name)
        for change in changes
    ]
    ids = (id for change, own in zip(changes, names, strict=True) for name in own for id in change.columns[name])
    if not (users := identities.resolve_users(transaction, state, ids)):
        return changes

    def resolve_change(change: Change, own_names: list[str]) -> Change:
        columns = {name: [users.get(id, id) for id in change.columns[name]] for name in own_names}
        rows = [row for row in range(len(change)) if all(values[row] is not None for values in columns.values())]
        return replace(change, columns=select_rows(change.columns | columns, rows))

    return list(map(resolve_change, changes, names, strict=True))
