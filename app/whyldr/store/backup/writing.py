"""Replacing whyldr's nodes with a backup's. Until the last transaction, the store is marked as being restored."""

import time
import uuid
from collections.abc import Iterator
from functools import partial
from itertools import batched
from typing import IO, Any

import numpy as np

from whyldr.errors import ConflictError
from whyldr.store.backup import scope
from whyldr.store.backup.chunks import KINDS, Chunk, GraphSummary, Kind, Rows, read_chunks, write_chunks
from whyldr.store.backup.scope import QUERIES
from whyldr.store.backup.values import decode_properties
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data import writes
from whyldr.store.records import metadata

STORE_LABEL = "WhyldrStore"
DELETE_BATCH_SIZE = 10_000


def import_graph(database: Database, summary: GraphSummary, file: IO[bytes], scratch_file: IO[bytes]) -> None:
    """Other nodes stay. Raises ConflictError, before any change, if it cannot tell them from whyldr's."""
    database.read(partial(_check_replaceable, summary=summary))
    metadata.create_store(database)
    token = uuid.uuid4().hex
    labels, store_id = database.transact(partial(_mark_store, summary=summary, token=token))
    reused_ids: dict[Kind, list[int]] = {kind: [] for kind in KINDS}
    if database.query(f"MATCH (n{scope.format_labels(labels)}) WHERE NOT n:{STORE_LABEL} RETURN 1 LIMIT 1"):
        write_chunks(scratch_file, _reuse_elements(database, read_chunks(file), reused_ids))
        _delete_elements(database, labels, reused_ids)
        file = scratch_file

    new_ids, record = {id: id for id in reused_ids["nodes"]}, dict[str, Any]()
    for index, (kind, encoded_rows) in enumerate(read_chunks(file)):
        rows = decode_properties(encoded_rows)
        for row in rows:
            if kind == "relationships":
                row[2:4] = new_ids[row[2]], new_ids[row[3]]
            elif STORE_LABEL in row[1]:
                new_ids[row[0]], record = store_id, row[-1] | {"restored": time.time()}
        rows = [row for row in rows if kind == "relationships" or STORE_LABEL not in row[1]]
        new_ids |= database.transact(partial(_create_elements, kind=kind, rows=rows, token=token, index=index))

    create_key_constraints(database, record)
    database.query(QUERIES["unmark" if record else "delete mark"], properties=record, token=token)


def create_key_constraints(database: Database, record: dict[str, Any]) -> None:
    """For the schema in `record`, the properties of a store node. A backup from NEO4J_URI lists no constraints."""
    if record.get("schema") and not (schema := metadata.decode_schema(record["schema"])).existing:
        writes.create_key_constraints(database, schema.types)


def _list_replaced_labels(transaction: Transaction, summary: GraphSummary) -> list[str]:
    record = dict(next(iter(transaction.run(metadata.QUERIES["read"]).value()), {}))
    schema = metadata.decode_schema(record["schema"]) if record.get("schema") and summary.has_data else None
    labels = {*metadata.list_own_labels(transaction), *scope.list_data_labels(schema), *record.get("restoring", ())}
    return sorted(labels)


def _check_replaceable(transaction: Transaction, summary: GraphSummary) -> None:
    labels = _list_replaced_labels(transaction, summary)
    advice = "Nothing was changed. Restore into an empty database, or into a new home with NEO4J_URI unset."
    for label in sorted(set(summary.labels) & set(scope.list_labels(transaction)) - set(labels)):
        if transaction.run(f"MATCH ({scope.format_labels([label])}) RETURN 1 LIMIT 1").value():
            raise ConflictError(f"The backup's label {label} has nodes that whyldr did not load here. {advice}")
    pattern = scope.format_labels(labels)
    query = f"MATCH ({pattern})-[link]-(other) WHERE NOT other{pattern} RETURN type(link) LIMIT 1"
    if link_types := transaction.run(query).value():
        raise ConflictError(
            f"A restore would delete the {link_types[0]} relationships between whyldr's nodes and others. {advice}"
        )


def _mark_store(transaction: Transaction, summary: GraphSummary, token: str) -> tuple[list[str], int]:
    """Returns the labels to delete, and the store node's id. A rerun also deletes what this restore creates."""
    transaction.run(metadata.QUERIES["lock"])
    labels = sorted({*_list_replaced_labels(transaction, summary), *summary.labels})
    return labels, transaction.run(QUERIES["mark"], labels=labels, token=token).value()[0]


def _reuse_elements(database: Database, chunks: Iterator[Chunk], reused_ids: dict[Kind, list[int]]) -> Iterator[Chunk]:
    """Resets the properties of the elements that still exist, and appends them to `reused_ids`. Yields the others."""
    node_ids = set[int]()
    for kind, rows in chunks:
        candidates = rows if kind == "nodes" else [row for row in rows if row[2] in node_ids and row[3] in node_ids]
        [result] = database.query(QUERIES[f"reuse {kind}"], rows=decode_properties(candidates))
        reused_ids[kind] += (ids := set(result["ids"]))
        node_ids.update(ids if kind == "nodes" else ())
        yield kind, [row for row in rows if row[0] not in ids]


def _delete_elements(database: Database, labels: list[str], reused_ids: dict[Kind, list[int]]) -> None:
    """By ids that are listed once: a repeated `LIMIT` would scan the emptied nodes again for each batch."""
    label_expression = scope.format_labels(labels)
    for pattern, condition, kept_ids in (
        ("(source)-[element]->()", f"source{label_expression}", reused_ids["relationships"]),
        ("(element)", f"element{label_expression} AND NOT element:{STORE_LABEL}", reused_ids["nodes"]),
    ):
        ids = np.setdiff1d(
            database.read(partial(scope.collect_ids, match=f"MATCH {pattern} WHERE {condition}")), kept_ids
        )
        # The condition is checked again, as Neo4j may reuse an id before a batch is retried.
        query = f"MATCH {pattern} WHERE id(element) IN $ids WITH * SKIP 0 WHERE {condition} DETACH DELETE element"
        for batch in batched(ids.tolist(), DELETE_BATCH_SIZE, strict=False):
            database.query(query, ids=list(batch))


def _create_elements(transaction: Transaction, kind: Kind, rows: Rows, token: str, index: int) -> dict[int, int]:
    """Returns each new node's id, by its id in the backup."""
    if not transaction.run(QUERIES["count chunk"], token=token, index=index).value():
        raise ConflictError("The restore lost its connection during a commit, or another one began. Run it again.")
    return dict(transaction.run(QUERIES[f"create {kind}"], rows=rows).value()[0])
