"""Writing to the store with no service."""

from whyldr.store.data import writes
from whyldr.store.records import metadata


def commit_edit(database, build_changes, is_load=False):
    """`build_changes` takes the stored schema, as the functions of `edits` do."""

    def apply(transaction, state):
        return writes.apply_changes(transaction, state, build_changes(state.require_schema()), is_load=is_load)

    return metadata.run_locked(database, apply)
