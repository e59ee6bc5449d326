"""Reading whyldr's records without the write lock."""

import time
from collections.abc import Callable
from typing import Any

from whyldr.errors import UnavailableError
from whyldr.store.connection.database import Database

RETRY_DELAYS_SECONDS = (0.01, 0.05, 0.2, 0.5)
Row = dict[str, Any]


def query_complete_rows(
    database: Database, query: str, is_complete: Callable[[Row], bool], **parameters: Any
) -> list[Row]:
    """Neo4j has no snapshot isolation: a read that overlaps a commit can fail or see partial nodes, so retry."""
    for delay in RETRY_DELAYS_SECONDS:
        try:
            if all(map(is_complete, rows := database.query(query, **parameters))):
                return rows
        except UnavailableError as error:
            if getattr(error.__cause__, "code", None) != "Neo.ClientError.Statement.EntityNotFound":
                raise
        time.sleep(delay)
    return database.query(query, **parameters)
