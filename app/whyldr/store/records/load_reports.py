"""The last load and the last sync, kept on the store's node."""

import time
from typing import Literal

from pydantic import BaseModel, Field

from whyldr.store.connection.database import Database
from whyldr.store.records import metadata

type LoadKind = Literal["load", "sync"]


class LoadReport(BaseModel, frozen=True):
    """Its field names are stored."""

    source: str
    row_count: int
    notes: list[str] = Field(description="How the tables were read, and what was skipped")
    finished: float = Field(default_factory=time.time, description="Seconds since 1970")


def save_report(database: Database, kind: LoadKind, source: str, row_count: int, notes: list[str]) -> None:
    report = LoadReport(source=source, row_count=row_count, notes=notes)
    metadata.run_locked(
        database,
        lambda transaction, _: metadata.update_state(transaction, **{f"last_{kind}": report.model_dump_json()}),
    )


def read_report(database: Database, kind: LoadKind) -> LoadReport | None:
    rows = database.query(metadata.QUERIES["read"])
    text = rows[0]["store"].get(f"last_{kind}") if rows else None
    return LoadReport.model_validate_json(text) if text else None
