"""Replacing whyldr's nodes with a backup's. Until the last transaction, the store is marked as being restored."""

import time
import uuid
from functools import partial
from itertools import batched
from typing import IO, Any

from whyldr.errors import ConflictError
from whyldr.store.backup import scope
from whyldr.store.backup.chunks import GraphSummary, Kind, read_chunks
from whyldr.store.backup.scope import QUERIES
from whyldr.store.backup.values import decode_value
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data import writes
from whyldr.store.records import metadata

STORE_LABEL = "WhyldrStore"
DELETE_BATCH_SIZE = 10_000


def import_graph(database: Database, summary: GraphSummary, file: IO[bytes]) -> None:
    """Other nodes stay. Raises ConflictError, before any change, if it cannot tell them from whyldr's."""
    database.read(partial(_check_replaceable, summary=summary))
    metadata.create_store(database)
    token = uuid.uuid4().hex
    labels, store_id = database.transact(partial(_mark_store, summary=summary, token=token))
    _delete_elements(database, labels)

    new_ids, store_properties = dict[int, int](), None
    for index, (kind, rows) in enumerate(read_chunks(file)):
        for row in rows:
            row[-1] = {name: decode_value(value) for name, value in row[-1].items()}
            if kind == "relationships":
                row[2:4] = new_ids[row[2]], new_ids[row[3]]
            elif STORE_LABEL in row[1]:
                new_ids[row[0]], store_properties = store_id, row[-1] | {"restored": time.time()}
        rows = [row for row in rows if kind == "relationships" or STORE_LABEL not in row[1]]
        new_ids |= database.transact(partial(_create_elements, kind=kind, rows=rows, token=token, index=index))

    if (
        store_properties
        and (text := store_properties.get("schema"))
        and not (schema := metadata.decode_schema(text)).existing
    ):
        writes.create_key_constraints(database, schema.types)
    database.query(QUERIES["unmark" if store_properties else "delete mark"], properties=store_properties, token=token)


def _list_replaced_labels(transaction: Transaction, summary: GraphSummary) -> list[str]:
    record = dict(next(iter(transaction.run(metadata.QUERIES["read"]).value()), {}))
    schema = metadata.decode_schema(record["schema"]) if record.get("schema") and summary.has_data else None
    labels = {*scope.list_record_labels(transaction), *scope.list_data_labels(schema), *record.get("restoring", ())}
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


def _delete_elements(database: Database, labels: list[str]) -> None:
    """By ids that are listed once: a repeated `LIMIT` would scan the emptied nodes again for each batch."""
    label_expression = scope.format_labels(labels)
    for pattern, condition in (
        ("(source)-[element]->()", f"source{label_expression}"),
        ("(element)", f"element{label_expression} AND NOT element:{STORE_LABEL}"),
    ):
        ids = database.scan(f"MATCH {pattern} WHERE {condition} RETURN collect(id(element)) AS ids")[0]["ids"]
        # The condition is checked again, as Neo4j may reuse an id before a batch is retried.
        query = f"MATCH {pattern} WHERE id(element) IN $ids WITH * SKIP 0 WHERE {condition} DETACH DELETE element"
        for batch in batched(ids, DELETE_BATCH_SIZE, strict=False):
            database.query(query, ids=list(batch))


def _create_elements(transaction: Transaction, kind: Kind, rows: list[Any], token: str, index: int) -> dict[int, int]:
    """Returns each new node's id, by its id in the backup."""
    if not transaction.run(QUERIES["count chunk"], token=token, index=index).value():
        raise ConflictError("The restore lost its connection during a commit, or another one began. Run it again.")
    return dict(transaction.run(QUERIES[f"create {kind}"], rows=rows).value()[0])
