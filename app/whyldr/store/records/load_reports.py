"""The last load, the last sync and the last refusal of either, kept on the store's node."""

import time
from typing import Literal, get_args

from pydantic import BaseModel, Field

from whyldr.store.connection.database import Database
from whyldr.store.records import metadata

ReportKind = Literal["load", "sync", "refusal"]


class LoadReport(BaseModel, frozen=True):
    """Its field names are stored."""

    source: str
    row_count: int = 0
    notes: list[str] = Field([], description="How the tables were read, and what was skipped")
    changes: dict[str, dict[str, int]] = Field(
        {}, description="Of a sync: by type or relation, how many were added, changed, deleted and kept"
    )
    error: str | None = Field(None, description="Why the load or sync was refused or failed")
    finished: float = Field(default_factory=time.time, description="Seconds since 1970")


def save_report(database: Database, kind: ReportKind, report: LoadReport) -> None:
    """A graph with no store node stays as it is."""
    values = {f"last_{kind}": report.model_dump_json()}
    metadata.run_locked(database, lambda transaction, _: metadata.update_state(transaction, **values))


def read_reports(database: Database) -> dict[ReportKind, LoadReport]:
    return {
        kind: LoadReport.model_validate_json(text)
        for row in database.query(metadata.QUERIES["read"])
        for kind in get_args(ReportKind)
        if (text := row["store"].get(f"last_{kind}"))
    }
