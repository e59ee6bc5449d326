"""What recent HTTP writes changed, as hashes, so that a sync from an older export does not undo them.

The change log cannot tell: it includes loads, and each training may trim it.
"""

import time
from collections.abc import Iterable, Iterator
from hashlib import blake2b

from whyldr.graph.changes import Change
from whyldr.metapath import parser
from whyldr.schema.schema import Schema, build_annotation_id
from whyldr.store.connection.database import Transaction
from whyldr.store.data.rows import get_id_columns, select_rows
from whyldr.store.records import metadata

type Key = tuple[str, ...]  # a label and an id, maybe with a property; or a relation's name and a pair
USED = "used by a write"  # the first part of the key of a node that a write named, and did not delete


def hash_writes(schema: Schema, changes: Iterable[Change]) -> list[int]:
    """Of the pairs, posts and properties that the applied `changes` wrote, and of the nodes that they named."""
    keys: set[Key] = set()
    for change in changes:
        for row, (key, nodes) in enumerate(_list_row_keys(schema, change)):
            properties = change.columns["properties"][row] if change.action == "nodes" else None
            keys.update([key] if properties is None else ((*key, name) for name in properties))
            keys.update((USED, *node) for node in nodes)
    return list(map(_hash_key, keys))


def hash_deletions(schema: Schema, changes: Iterable[Change]) -> list[int]:
    """Of what the requested `changes` delete, stored or not. A deleted user is in the record of erasures instead."""
    user_label = parser.get_target(schema).start
    deletions = (change for change in changes if change.action.startswith("delete") and change.name != user_label)
    return [_hash_key(key) for change in deletions for key, _ in _list_row_keys(schema, change)]


def record_live_write(transaction: Transaction, schema: Schema, changes: Iterable[Change]) -> None:
    transaction.run(metadata.QUERIES["record live write"], time=time.time(), digests=hash_writes(schema, changes))


class LiveWrites:
    """Those made from `start_time` on, in seconds since 1970."""

    def __init__(self, schema: Schema, start_time: float) -> None:
        self._schema, self._start_time = schema, start_time
        self._last_number, self._digests = 0, set[int]()

    def refresh(self, transaction: Transaction, state: metadata.State) -> None:
        """Call it under the store's lock, or a write that is being committed could be missed for good."""
        result = transaction.run(metadata.QUERIES["read live writes"], after=self._last_number, time=self._start_time)
        self._digests.update(digest for digests in result.value() for digest in digests)
        self._last_number = state.live_writes

    def drop_conflicts(self, change: Change) -> Change:
        """`change` without the rows and properties that would undo one of these writes."""
        if not self._digests:
            return change
        rows = []
        for row, (key, nodes) in enumerate(_list_row_keys(self._schema, change)):
            # A plain node has a key of its own only where it was deleted.
            keys = [key, *nodes, *([(USED, *key)] if change.action == "delete nodes" else [])]
            if self._digests.isdisjoint(map(_hash_key, keys)):
                rows.append(row)
        columns = select_rows(change.columns, rows)
        if change.action == "nodes":
            kept = [
                {name: value for name, value in each.items() if _hash_key((change.name, id, name)) not in self._digests}
                for id, each in zip(columns["id"], columns["properties"], strict=True)
            ]
            rows = [row for row, each in enumerate(columns["properties"]) if kept[row] or not each]
            columns = select_rows(columns | {"properties": kept}, rows)
        return Change(change.action, change.name, columns)


def _list_row_keys(schema: Schema, change: Change) -> Iterator[tuple[Key, list[Key]]]:
    """For each row, the key of what it writes, and the keys of the nodes that it needs."""
    labels = get_id_columns(schema, change.action, change.name)
    is_symmetric = "source" in labels and schema.relation(change.name).symmetric
    for row, ids in enumerate(zip(*(change.columns[column] for column in labels), strict=True)):
        nodes: list[Key] = [] if change.action.startswith("delete") else list(zip(labels.values(), ids, strict=True))
        if change.action == "annotations":
            nodes += [
                (arm.target, tag)
                for arm in schema.get_annotation_relations(change.name)[2:]
                for tag in change.columns["tags"][row]
            ]
            yield (change.name, build_annotation_id(*ids)), nodes
        else:
            yield (change.name, *(sorted(ids) if is_symmetric else ids)), nodes


def _hash_key(key: Key) -> int:
    text = "".join(f"{len(part)}:{part}" for part in key)
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)
