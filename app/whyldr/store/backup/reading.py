"""Copying the graph as it is at one position of the log, while writes continue.

Neo4j has no snapshot isolation. So the elements are listed under the store's lock, and copied without it. Under the
lock again, they are listed once more, and those that are new, or that the log says have changed, are read again.
The impression log has a lock of its own. It is copied last, so that it lacks every user whom the graph has erased.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from itertools import batched, compress
from typing import IO

import numpy as np

from whyldr.errors import ConflictError, InvalidError, UnavailableError
from whyldr.metapath.cypher import quote
from whyldr.schema.schema import build_annotation_id
from whyldr.store.backup import scope
from whyldr.store.backup.chunks import KINDS, Chunk, GraphSummary, Kind, Rows, read_chunks, write_chunks
from whyldr.store.backup.scope import QUERIES, collect_ids
from whyldr.store.backup.values import encode_properties
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.records import impressions, metadata

CHUNK_SIZE = 10_000
LARGE_NODE_CHUNK_SIZE = 20  # each may hold a megabyte
MATCH_LARGE_NODES = "MATCH (element:WhyldrChange|WhyldrSnapshot) WHERE coalesce(size(element.changes) > 2000, true)"
# Other records are read again under the lock.
IMMUTABLE_LABELS = {"WhyldrChange", "WhyldrSnapshot", "WhyldrWrite", "WhyldrAlias"}
SEGMENT_LABEL = "WhyldrLogSegment"
type Ids = dict[Kind, np.ndarray]


@dataclass(frozen=True)
class _Listing:
    summary: GraphSummary
    ids: Ids
    large_node_ids: np.ndarray

    def split_ids(self, ids: Ids) -> Iterator[tuple[Kind, tuple[int, ...]]]:
        is_large = np.isin(ids["nodes"], self.large_node_ids)
        groups: list[tuple[Kind, np.ndarray, int]] = [
            ("nodes", ids["nodes"][is_large], LARGE_NODE_CHUNK_SIZE),
            ("nodes", ids["nodes"][~is_large], CHUNK_SIZE),
            ("relationships", ids["relationships"], CHUNK_SIZE),
        ]
        return ((kind, chunk) for kind, group, size in groups for chunk in batched(group.tolist(), size, strict=False))


def export_graph(database: Database, file: IO[bytes], scratch_file: IO[bytes]) -> GraphSummary:
    """All of the managed server's database; of another server's, only what is whyldr's."""
    list_elements = partial(_list_elements, is_whole=database.address.is_managed)

    def begin(transaction: Transaction, state: metadata.State) -> _Listing:
        metadata.update_state(transaction, logging=True)
        return list_elements(transaction, state)

    def finish(start: _Listing, transaction: Transaction, state: metadata.State) -> tuple[_Listing, Ids, list[Chunk]]:
        end, changed = list_elements(transaction, state), _find_changed(database, transaction, state, start)
        valid = {kind: np.setdiff1d(np.intersect1d(start.ids[kind], end.ids[kind]), changed[kind]) for kind in KINDS}
        missing = {kind: np.setdiff1d(end.ids[kind], valid[kind], assume_unique=True) for kind in KINDS}
        return end, valid, [(kind, _read_rows(transaction, kind, ids)) for kind, ids in end.split_ids(missing)]

    def copy(idle_transaction: Transaction) -> GraphSummary:
        idle_transaction.run("RETURN 1").consume()  # while it is open, Neo4j reuses no deleted element's id
        start = metadata.run_locked(database, begin)
        if not len(start.ids["nodes"]):
            raise InvalidError(
                f"There is no data at {database.address.uri} to back up. Check WHYLDR_HOME and NEO4J_URI."
            )
        write_chunks(scratch_file, (_read_unlocked(database, kind, ids) for kind, ids in start.split_ids(start.ids)))
        end, valid_ids, fresh_chunks = metadata.run_locked(database, partial(finish, start))
        write_chunks(file, _merge_chunks(read_chunks(scratch_file), valid_ids, fresh_chunks))
        if database.query(f"MATCH (:{SEGMENT_LABEL}) RETURN 1 LIMIT 1"):
            database.transact(impressions.lock_log)  # the first call ever also takes the store's lock
            database.transact(partial(_copy_impression_log, file=file, offset=file.tell()))
        return end.summary

    return database.read(copy)


def _copy_impression_log(transaction: Transaction, file: IO[bytes], offset: int) -> None:
    impressions.lock_log(transaction)
    ids = collect_ids(transaction, f"MATCH (element:{SEGMENT_LABEL})").tolist()
    batches = batched(ids, impressions.READ_BATCH_SIZE, strict=False)
    write_chunks(file, (("nodes", _read_rows(transaction, "nodes", batch)) for batch in batches), offset)


def _list_elements(transaction: Transaction, state: metadata.State, is_whole: bool) -> _Listing:
    data_labels = scope.list_data_labels(state.schema)
    labels = scope.list_labels(transaction) if is_whole else metadata.list_own_labels(transaction) + data_labels
    pattern = "" if is_whole else scope.format_labels(labels)
    index_queries = ("constraint statements", "index statements") if is_whole else ()
    summary = GraphSummary(
        store_format=metadata.FORMAT,
        position=state.position,
        labels=labels,
        has_data=is_whole or bool(data_labels),
        index_statements=[text for name in index_queries for text in transaction.run(QUERIES[name]).value()],
    )
    ids: Ids = {
        "nodes": collect_ids(transaction, f"MATCH (element{pattern}) WHERE NOT element:{SEGMENT_LABEL}"),
        "relationships": collect_ids(transaction, f"MATCH ({pattern})-[element]->({pattern})"),
    }
    return _Listing(summary, ids, collect_ids(transaction, MATCH_LARGE_NODES))


def _find_changed(database: Database, transaction: Transaction, state: metadata.State, start: _Listing) -> Ids:
    """The elements whose properties may have changed since `start`."""
    if state.trimmed > start.summary.position:
        raise ConflictError("A training trimmed the change log during the backup. Run the backup again.")
    records = scope.format_labels(set(metadata.list_own_labels(transaction)) - IMMUTABLE_LABELS - {SEGMENT_LABEL})
    changed: dict[Kind, list[np.ndarray]] = {
        "nodes": [collect_ids(transaction, f"MATCH (element{records})")],
        "relationships": [collect_ids(transaction, f"MATCH ({records})-[element]-()")],
    }
    # By the label of the nodes, and the type of their changed relationships: None for the nodes themselves.
    touched: dict[tuple[str, str | None], set[str]] = defaultdict(set)
    for _, changes in metadata.read_log(database, start.summary.position, state.position):
        for change in changes:
            schema, columns = state.require_schema(), change.columns
            if change.action == "nodes":
                touched[change.name, None].update(columns["id"])
            elif change.action == "edges":
                relation = schema.get_relation(change.name)
                touched[relation.source, relation.type].update(columns["source"])
            elif change.action == "annotations":
                ids = map(build_annotation_id, columns["user"], columns["resource"], strict=True)
                touched[change.name, schema.get_annotation_relations(change.name)[0].type].update(ids)
            elif not change.action.startswith("delete"):  # a deletion shows in the listing
                return start.ids
    for (label, relation_type), node_ids in touched.items():
        node = state.require_schema().get_type(label)
        pattern = f":{quote(label)} {{{quote(node.key)}: key}}"
        pattern = f"({pattern})-[element:{quote(relation_type)}]-()" if relation_type else f"(element{pattern})"
        element_ids = collect_ids(
            transaction, f"UNWIND $keys AS key MATCH {pattern}", list(map(node.convert_to_key, node_ids))
        )
        changed["relationships" if relation_type else "nodes"].append(element_ids)
    return {kind: np.concatenate(arrays) for kind, arrays in changed.items()}


def _read_rows(transaction: Transaction, kind: Kind, ids: tuple[int, ...]) -> Rows:
    return encode_properties(transaction.run(QUERIES[f"read {kind}"], ids=ids).value()[0])


def _read_unlocked(database: Database, kind: Kind, ids: tuple[int, ...]) -> Chunk:
    try:
        return kind, database.transact(lambda transaction: _read_rows(transaction, kind, ids))
    except UnavailableError:  # reading an element fails while a commit deletes it
        return kind, metadata.run_locked(database, lambda transaction, _: _read_rows(transaction, kind, ids))


def _merge_chunks(copied: Iterator[Chunk], valid_ids: Ids, fresh: list[Chunk]) -> Iterator[Chunk]:
    yield from (chunk for chunk in fresh if chunk[0] == "nodes")
    for kind, rows in copied:
        ids, valid = [row[0] for row in rows], valid_ids[kind]  # `valid` is sorted
        yield kind, list(compress(rows, valid.searchsorted(ids, "right") > valid.searchsorted(ids)))
    yield from (chunk for chunk in fresh if chunk[0] == "relationships")
