"""Exported lists as relationships, for other applications to query. They are output, and whyldr never reads them."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import partial
from itertools import batched

import polars as pl

from whyldr.errors import ConflictError
from whyldr.metapath import parser
from whyldr.metapath.cypher import format_id
from whyldr.schema.schema import RECOMMENDED, NodeType, Schema
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data.nodes import format_lookup
from whyldr.store.records import metadata

BATCH_ROWS = 10_000
PROPERTY_COLUMNS = ("rank", "score", "reason")


def check_writable(schema: Schema) -> None:
    target = parser.get_target(schema)
    schema.require_writable(target.start, target.end)
    if schema.has_relation_type(RECOMMENDED):
        raise ConflictError(
            f"The data has a relation {RECOMMENDED}, so the lists would be trained on. Export to a file with --out."
        )


def replace_lists(database: Database, lists: pl.DataFrame, users: Sequence[str], deletes_other_lists: bool) -> int:
    """Each of the `users` gets their rows of `lists` in one transaction. Returns the number of relationships."""
    export_time, written_count = datetime.now(UTC), 0
    lists = lists.with_columns(pl.col("user", "item").cast(pl.String), pl.col("score").cast(pl.Float64).round(6))
    list_length = lists["user"].unique_counts().to_numpy().max(initial=1)
    batch_size = max(BATCH_ROWS // int(list_length), 1)
    batch_indices = pl.col("user").replace_strict(list(users), [index // batch_size for index in range(len(users))])
    parts = lists.with_columns(batch=batch_indices).partition_by("batch", as_dict=True)
    for index, batch in enumerate(batched(users, batch_size, strict=False)):
        written_count += metadata.run_locked(
            database, partial(_replace_batch, parts.get((index,), lists.clear()), batch, export_time)
        )
    if deletes_other_lists:
        metadata.delete_exported_lists(database, export_time)
    return written_count


def _replace_batch(
    lists: pl.DataFrame, users: Sequence[str], export_time: datetime, transaction: Transaction, state: metadata.State
) -> int:
    check_writable(schema := state.require_schema())
    target = parser.get_target(schema)
    user_nodes = _find_nodes(transaction, schema.get_type(target.start), users)
    item_nodes = _find_nodes(transaction, schema.get_type(target.end), lists["item"].unique().to_list())
    transaction.run(metadata.QUERIES["delete exported lists of users"], nodes=list(user_nodes.values()))
    columns = lists.select("user", "item", pl.struct(pl.selectors.by_name(PROPERTY_COLUMNS, require_all=False)))
    rows = [
        [user_nodes[user], item_nodes[item], properties]
        for user, item, properties in columns.iter_rows()
        if user in user_nodes and item in item_nodes
    ]
    transaction.run(metadata.QUERIES["create exported lists"], rows=rows, time=export_time)
    return len(rows)


def _find_nodes(transaction: Transaction, node_type: NodeType, ids: Sequence[str]) -> dict[str, int]:
    """Neo4j's own numbers, by id. A node that does not exist is left out, and is not created."""
    text = f"{format_lookup(node_type)} RETURN collect([{format_id('n', node_type)}, id(n)])"
    return dict(transaction.run(text, keys=list(map(node_type.convert_to_key, ids))).value()[0])
