"""What HTTP requests wrote and deleted, as hashes, so that a load or a sync from an older export does not undo it.

The change log cannot tell: it includes loads, and each training may trim it. The hashes of writes expire, as they
outlive an erasure. Those of deletions are kept.
"""

from collections.abc import Iterable
from hashlib import blake2b

from whyldr.graph.changes import Change, get_id_columns, select_rows
from whyldr.metapath import parser
from whyldr.schema.schema import Schema, build_annotation_id
from whyldr.store.connection.database import Transaction
from whyldr.store.records import metadata
from whyldr.store.records.erasures import list_user_columns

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
        if change.action == "nodes":
            rows = zip(change.columns["id"], change.columns["properties"], strict=True)
            keys.update((change.name, id, name) for id, properties in rows for name in properties)
        else:
            keys.update(_list_row_keys(schema, change))
        for column, label in get_id_columns(schema, change.action, change.name).items():
            keys.update((USED, label, id) for id in set(change.columns[column]))
        if tag_label := _get_tag_label(schema, change):
            keys.update((USED, tag_label, tag) for tag in set().union(*change.columns["tags"]))
    return list(map(_hash_key, keys))


def is_activity(schema: Schema, change: Change) -> bool:
    """Whether it writes users' pairs or posts, or deletes something. A catalog with no times can undo neither."""
    is_of_users = change.action != "nodes" and bool(list_user_columns(schema, change.action, change.name))
    return is_of_users or change.action.startswith("delete")


def hash_deletions(schema: Schema, changes: Iterable[Change]) -> list[int]:
    """Of what the requested `changes` delete, stored or not. A deleted user is in the record of erasures instead."""
    user_label = parser.get_target(schema).start
    deletions = (change for change in changes if change.action.startswith("delete") and change.name != user_label)
    return [_hash_key(key) for change in deletions for key in _list_row_keys(schema, change)]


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
        keys = _list_row_keys(self._schema, change)
        if change.action == "delete nodes":
            return [key in self or (USED, *key) in self for key in keys]
        conflicts = [key in self for key in keys]
        if change.action != "delete edges":
            for column, label in get_id_columns(self._schema, change.action, change.name).items():
                # A plain node has a key of its own only where it was deleted.
                deleted_ids = {id for id in set(change.columns[column]) if (label, id) in self}
                rows = zip(conflicts, change.columns[column], strict=True)
                conflicts = [is_conflict or id in deleted_ids for is_conflict, id in rows]
        return conflicts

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


def _list_row_keys(schema: Schema, change: Change) -> list[Key]:
    """For each row, the key of the node, pair or post that it writes or deletes."""
    names = get_id_columns(schema, change.action, change.name)
    rows = zip(*(change.columns[name] for name in names), strict=True)
    if change.action == "annotations":
        return [(change.name, build_annotation_id(*ids)) for ids in rows]
    is_symmetric = "source" in names and schema.get_relation(change.name).symmetric
    return [(change.name, *(sorted(ids) if is_symmetric else ids)) for ids in rows]


def _get_tag_label(schema: Schema, change: Change) -> str | None:
    kinds = (kind for kind in schema.annotations if change.action == "annotations" and kind.label == change.name)
    return next((kind.tag for kind in kinds), None)


def _hash_key(key: Key) -> int:
    text = "".join([f"{len(part)}:{part}" for part in key])
    return int.from_bytes(blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)
