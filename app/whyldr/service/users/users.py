"""Erasing a user for good, merging two ids of one user, and exporting what is held about one."""

import logging
from collections.abc import Collection
from functools import partial
from itertools import batched
from typing import Any, NamedTuple

from whyldr.errors import NotFoundError, WhyldrError
from whyldr.graph.changes import Change
from whyldr.metapath import parser
from whyldr.schema.schema import NodeType
from whyldr.service.scenarios import log
from whyldr.service.users.erasure_copy import copy_erasures, read_erasure_copy
from whyldr.settings import Settings
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data import nodes, tables, writes
from whyldr.store.records import erasures, identities, impressions, metadata

USERS_PER_TRANSACTION = 500  # each takes its edges along


class MergeResult(NamedTuple):
    commit: writes.Commit
    is_erased: bool = False  # one of the two ids is, so nothing was moved


def erase_user(database: Database, settings: Settings, id: str) -> writes.Commit:
    """With the ids that were merged with it. An unknown id is recorded too, as a later file may have it."""

    def erase(transaction: Transaction, state: metadata.State) -> writes.Commit:
        user = _get_user_type(state).clean_id(id)
        return _erase_user(transaction, state, identities.resolve_users(transaction, state, [user]).get(user) or user)

    commit = metadata.run_locked(database, erase)
    _copy_committed_erasures(database, settings)
    return commit


def lift_erasure(database: Database, settings: Settings, id: str) -> None:
    def lift(transaction: Transaction, state: metadata.State) -> bool:
        return erasures.lift_erasures(transaction, state.erasure_keys, [_get_user_type(state).clean_id(id)])

    if not metadata.run_locked(database, lift):
        raise NotFoundError(f"The user {id!r} is not erased.")
    copy_erasures(database, settings)


def merge_users(database: Database, settings: Settings, old_id: str, new_id: str) -> MergeResult:
    """Moves the events and posts of `old_id` to `new_id`, as will be those that come later."""

    def merge(transaction: Transaction, state: metadata.State) -> MergeResult:
        user_type, unchanged = _get_user_type(state), writes.Commit(state.position, [])
        old, new = user_type.clean_id(old_id), user_type.clean_id(new_id)
        users = identities.resolve_users(transaction, state, [old, new])
        if (user := users.get(new, new)) is None and old not in users:  # the visit is an erased person's
            return MergeResult(_erase_user(transaction, state, old), is_erased=True)
        if user is None or (current_user := users.get(old, old)) is None:
            return MergeResult(unchanged, is_erased=True)
        if user != current_user:
            identities.set_aliases(transaction, [old, *identities.list_aliases(transaction, [old])], user)
        if user == current_user or old in users:  # on a shared computer, the earlier person keeps their events
            return MergeResult(unchanged)
        impressions.queue_merge(transaction, old, user)
        return MergeResult(writes.move_user(transaction, state, user_type.label, old, user))

    state = metadata.read_state(database)
    if state.require_schema() and not state.has_aliases:
        metadata.create_store(database)  # that of an earlier release lacks their indexes
    result = metadata.run_locked(database, merge)
    if result.is_erased:
        _copy_committed_erasures(database, settings)
    return result


def export_user(database: Database, id: str) -> dict[str, Any]:
    """The node with its relationships, the ids that were merged into it, and the user's part of the log of lists."""
    state = metadata.read_state(database)
    user_type = _get_user_type(state)
    id = user_type.clean_id(id)
    user = database.read(lambda transaction: identities.resolve_users(transaction, state, [id])).get(id, id)
    if user is None:
        raise NotFoundError(f"The user {id!r} is erased. The graph holds only a keyed hash of the id.")
    records = {
        "relationships": nodes.read_relationships(database, state.require_schema(), user_type, user),
        "merged_ids": database.read(partial(identities.list_aliases, users=[user])),
        **log.export_logged_user(database, user),
    }
    try:
        return nodes.read_node(database, user_type, user) | records
    except NotFoundError:
        if not any(records.values()):
            raise
    return {"label": user_type.label, "id": user, "name": user, "properties": {}} | records


def reapply_erasures(database: Database, settings: Settings) -> None:
    """Repeats the erasures that only the home's copy has, as after a restore."""
    metadata.create_store(database)
    record = database.read(erasures.read_record).merge(read_erasure_copy(settings))
    schema = metadata.read_state(database).schema
    if schema and schema.writable and (label := erasures.get_user_label(schema)) and schema.get_type(label).key:
        aliases = database.read(identities.read_aliases)
        ids = {*database.read(partial(tables.read_ids, node=schema.get_type(label))), *log.list_logged_users(database)}
        # The users go first, so that a run that is interrupted is repeated.
        for users in batched(record.select_erased(ids.union(*aliases.items())), USERS_PER_TRANSACTION, strict=False):
            metadata.run_locked(database, partial(_delete_users, ids=users))
        log.fold_log(database)
    metadata.run_locked(database, lambda transaction, _: erasures.merge_record(transaction, record))


def _erase_user(transaction: Transaction, state: metadata.State, id: str) -> writes.Commit:
    ids = [id, *identities.list_aliases(transaction, [id])]
    erasures.add_erasures(transaction, state.erasure_keys, ids)
    return _delete_users(transaction, state, ids)


def _delete_users(transaction: Transaction, state: metadata.State, ids: Collection[str]) -> writes.Commit:
    identities.delete_aliases(transaction, [*ids, *identities.list_aliases(transaction, ids)])
    impressions.queue_erasure(transaction, ids)
    metadata.update_state(transaction, last_refusal=None)  # it may quote a cell of a file
    deletion = Change("delete nodes", _get_user_type(state).label, {"id": list(ids)})
    return writes.apply_changes(transaction, state, [deletion], is_load=True)  # which keeps no unkeyed hash of an id


def _copy_committed_erasures(database: Database, settings: Settings) -> None:
    try:
        copy_erasures(database, settings)
    except (OSError, WhyldrError) as error:  # a restore copies the record again before it starts
        logging.getLogger("whyldr").warning("Could not copy the record of erasures to the home: %s", error)


def _get_user_type(state: metadata.State) -> NodeType:
    schema = state.require_schema()
    return schema.get_type(parser.get_target(schema).start)
