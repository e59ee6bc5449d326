"""Which nodes are whyldr's, in a database that may hold others."""

from collections.abc import Iterable
from typing import Any

import numpy as np

from whyldr.metapath.cypher import quote
from whyldr.schema.schema import Schema
from whyldr.store.connection.database import Transaction, load_queries

QUERIES = load_queries("backups")


def list_labels(transaction: Transaction) -> list[str]:
    """Those of some node or index."""
    return transaction.run(QUERIES["labels"]).value()


def list_data_labels(schema: Schema | None) -> list[str]:
    """Of the nodes that whyldr loaded."""
    return [node.label for node in schema.types] if schema and not schema.existing else []


def collect_ids(transaction: Transaction, match: str, keys: list[Any] | None = None) -> np.ndarray:
    return np.array(transaction.run(f"{match} RETURN collect(id(element))", keys=keys).value()[0], np.int64)


def format_labels(labels: Iterable[str]) -> str:
    """A label expression for any of the `labels`. With none, it matches no node."""
    return ":" + ("|".join(map(quote, labels)) or "(%&!%)")
