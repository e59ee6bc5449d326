"""What HTTP requests wrote and deleted, as hashes, so that a load or a sync from an older export does not undo it.

The change log cannot tell: it includes loads, and each training may trim it. The hashes of writes expire, as they
outlive an erasure. Those of deletions are kept.
"""

from collections.abc import Iterable, Iterator
from hashlib import blake2b

from whyldr.graph.changes import Change, get_id_columns, select_rows
from whyldr.metapath import parser
from whyldr.schema.schema import Schema, build_annotation_id
from whyldr.store.connection.database import Transaction
from whyldr.store.records import metadata

type Key = tuple[str, ...]  # a label and an id, maybe with a property; or a relation's name and a pair
USED = "used by a write"  # the first part of the key of a node that a write named, and did not delete
READ_QUERY = """
MATCH (write:WhyldrWrite) WHERE $after < write.number <= $until AND write.time >= $time
WITH coalesce(write.deletions, []) AS deletions, CASE WHEN $with_writes THEN write.digests END AS digests
WHERE deletions <> [] OR digests IS NOT NULL RETURN deletions, coalesce(digests, [])"""


def hash_writes(schema: Schema, changes: Iterable[Change]) -> list[int]:
    """Of the pairs, posts and properties that the applied `changes` wrote, and of the nodes that they named."""
    keys: set[Key] = set()
    for change in (change for change in changes if not change.action.startswith("delete")):
        for row, (key, nodes) in enumerate(_list_row_keys(schema, change)):
            properties = change.columns["properties"][row] if change.action == "nodes" else None
            keys.update([key] if properties is None else ((*key, name) for name in properties))
            keys.update((USED, *node) for node in nodes)
        if label := _get_tag_label(schema, change):
            keys.update((USED, label, tag) for tags in change.columns["tags"] for tag in tags)
    return list(map(_hash_key, keys))


def hash_deletions(schema: Schema, changes: Iterable[Change]) -> list[int]:
    """Of what the requested `changes` delete, stored or not. A deleted user is in the record of erasures instead."""
    user_label = parser.get_target(schema).start
    deletions = (change for change in changes if change.action.startswith("delete") and change.name != user_label)
    return [_hash_key(key) for change in deletions for key, _ in _list_row_keys(schema, change)]


class ProtectedKeys:
    """The pairs, posts, nodes and properties that a load must leave as they are."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self.digests = schema, set[int]()

    def __contains__(self, key: Key) -> bool:
        return _hash_key(key) in self.digests

    def find_conflicts(self, change: Change) -> list[bool]:
        """For each row, whether it changes one of them, needs a deleted node, or deletes a node that is in use."""
        if not self.digests:
            return [False] * len(change)
        rows = list(_list_row_keys(self._schema, change))
        # A plain node has a key of its own only where it was deleted.
        deleted_nodes = {node for node in {node for _, nodes in rows for node in nodes} if node in self}
        deletes_nodes = change.action == "delete nodes"
        return [
            key in self or not deleted_nodes.isdisjoint(nodes) or (deletes_nodes and (USED, *key) in self)
            for key, nodes in rows
        ]

    def drop_conflicts(self, change: Change) -> Change:
        """`change` without the rows, tags and properties that conflict."""
        if not self.digests:
            return change
        rows = [row for row, is_conflict in enumerate(self.find_conflicts(change)) if not is_conflict]
        columns = select_rows(change.columns, rows)
        if label := _get_tag_label(self._schema, change):
            deleted_tags = {tag for tag in set().union(*columns["tags"]) if (label, tag) in self}
            columns["tags"] = [[tag for tag in tags if tag not in deleted_tags] for tags in columns["tags"]]
        if change.action == "nodes":
            allowed = [
                {name: value for name, value in properties.items() if (change.name, id, name) not in self}
                for id, properties in zip(columns["id"], columns["properties"], strict=True)
            ]
            rows = [row for row, properties in enumerate(columns["properties"]) if allowed[row] or not properties]
            columns = select_rows(columns | {"properties": allowed}, rows)
        return Change(change.action, change.name, columns)


class LiveWrites:
    """Of the requests from `start_time` on, in seconds since 1970: `deleted`, and `changed`, which includes those.

    Without `with_writes`, both hold only the deletions.
    """

    def __init__(self, schema: Schema, start_time: float, *, with_writes: bool) -> None:
        self.start_time, self._with_writes, self._last_number = start_time, with_writes, 0
        self.deleted, self.changed = ProtectedKeys(schema), ProtectedKeys(schema)

    def refresh(self, transaction: Transaction, state: metadata.State) -> None:
        """`state` must have been read under the store's lock, or a write that is being committed could be missed."""
        if state.live_writes == self._last_number:
            return
        numbers = {"after": self._last_number, "until": state.live_writes}
        result = transaction.run(READ_QUERY, numbers, time=self.start_time, with_writes=self._with_writes)
        for deletions, digests in result:
            self.deleted.digests.update(deletions)
            self.changed.digests.update(deletions, digests)
        self._last_number = state.live_writes


def _list_row_keys(schema: Schema, change: Change) -> Iterator[tuple[Key, list[Key]]]:
    """For each row, the key of what it writes, and the keys of the nodes that it needs."""
    labels = get_id_columns(schema, change.action, change.name)
    is_symmetric = "source" in labels and schema.relation(change.name).symmetric
    for ids in zip(*(change.columns[column] for column in labels), strict=True):
        nodes: list[Key] = [] if change.action.startswith("delete") else list(zip(labels.values(), ids, strict=True))
        if change.action == "annotations":
            yield (change.name, build_annotation_id(*ids)), nodes
        else:
            yield (change.name, *(sorted(ids) if is_symmetric else ids)), nodes


def _get_tag_label(schema: Schema, change: Change) -> str | None:
    kinds = (kind for kind in schema.annotations if change.action == "annotations" and kind.label == change.name)
    return next((kind.tag for kind in kinds), None)


def _hash_key(key: Key) -> int:
    text = "".join(f"{len(part)}:{part}" for part in key)
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)
