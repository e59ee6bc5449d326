"""Tables as batches of changes, each written in a transaction of its own."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from whyldr.events.contents import Contents
from whyldr.events.merging import sort_into_batches
from whyldr.graph.changes import Change
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data import writes
from whyldr.store.data.live_writes import LiveWrites
from whyldr.store.records import metadata

BATCH_ROWS = 10_000


def list_batches(contents: Contents) -> Iterator[Change]:
    for label, table in contents.nodes:
        for part in table.iter_slices(BATCH_ROWS):
            rows = part.to_dicts()
            ids = [row.pop("id") for row in rows]
            properties = [{key: value for key, value in row.items() if value is not None} for row in rows]
            yield Change("nodes", label, {"id": ids, "properties": properties})
    # Sorted, a node's rows fall in one batch, and neighbours in the graph are neighbours on disk.
    for kind, table in contents.annotations:
        for part in table.sort("user", "resource").iter_slices(BATCH_ROWS):
            yield Change("annotations", kind.label, part.to_dict(as_series=False))
    for relation, table in contents.edges:
        for part in sort_into_batches(table, BATCH_ROWS):
            yield Change("edges", relation.name, part.to_dict(as_series=False))


def write_batches(
    database: Database, batches: Iterable[Change], live_writes: LiveWrites, select: Callable[[Change], list[Change]]
) -> Iterator[tuple[Change, Change]]:
    """Writes the changes that `select` gives for each batch, while `live_writes` is current.

    Yields each batch, and the last of its changes.
    """

    def write_batch(batch: Change, transaction: Transaction, state: metadata.State) -> Change:
        live_writes.refresh(transaction, state)
        changes = select(batch)
        writes.apply_changes(transaction, state, changes, is_load=True)
        return changes[-1]

    for batch in batches:
        yield batch, metadata.run_locked(database, partial(write_batch, batch))


def write_contents(
    database: Database, contents: Contents, live_writes: LiveWrites, advance: Callable[[int], None] = lambda _: None
) -> int:
    """Adds and updates. Returns the number of rows that it skipped, because HTTP deleted them after the export."""
    skipped_count = 0
    for batch, written in write_batches(
        database, list_batches(contents), live_writes, lambda batch: [live_writes.deleted.drop_conflicts(batch)]
    ):
        skipped_count += len(batch) - len(written)
        advance(len(batch))
    return skipped_count


def write_first_names(database: Database, contents: Contents) -> None:
    """Gives each stored node with a folded id and no name the spelling that the source has first."""
    for label, names in contents.first_names.items():
        for part in names.iter_slices(BATCH_ROWS):
            changes = [Change("name nodes", label, part.to_dict(as_series=False))]
            metadata.run_locked(database, partial(writes.apply_changes, changes=changes, is_load=True))
