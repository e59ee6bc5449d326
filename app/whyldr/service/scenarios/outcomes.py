"""Joining the impression log with the graph's target events, and expiring the log."""

import time
from collections.abc import Mapping
from functools import partial
from typing import Any

import polars as pl

from whyldr.experiments import attribution, metrics, results
from whyldr.experiments.attribution import DAY_SECONDS
from whyldr.experiments.definitions import Experiment
from whyldr.graph.overlay import GraphOverlay
from whyldr.service.scenarios import log
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.records import impressions, scenarios
from whyldr.store.records.impressions import SegmentState

type Tables = Mapping[str, pl.DataFrame]
type ValueProperties = Mapping[str, str | None]  # by scenario
_TABLES = ("clicks", "writes", "values", "merges")
_time = pl.col("time")


def compute_metrics(database: Database, graph: GraphOverlay, properties: ValueProperties) -> dict[str, dict[str, Any]]:
    """For each scenario of `properties`."""
    tables = log.read_tables(database, *_TABLES, "counts")
    counts = pl.concat([tables["counts"], metrics.count_clicks(_convert_clicks(tables, graph, properties))])
    return {name: metrics.summarize_counts(counts.filter(scenario=name)) for name in properties}


def compute_result(database: Database, graph: GraphOverlay, experiment: Experiment, end_time: float) -> dict[str, Any]:
    tables = log.read_tables(database, *_TABLES, "participants")
    merges = attribution.resolve_merges(tables["merges"])
    participants = attribution.apply_merges(tables["participants"].filter(experiment=experiment.name), merges, "user")
    clicks = attribution.deduplicate_clicks(tables["clicks"].filter(experiment=experiment.name))
    events = _list_events(tables, graph, merges, experiment.started)
    events = attribution.add_values(
        events, tables["values"].filter(pl.col("property").eq_missing(experiment.value_property))
    )
    clicks = attribution.apply_merges(clicks, merges, "list_user")
    return results.compute_result(experiment, participants, clicks, events, end_time)


def expire_log(database: Database, graph: GraphOverlay, properties: ValueProperties, keep_days: float) -> None:
    """Deletes rows older than `keep_days`, and keeps their sums. Clicks stay while an experiment needs them."""
    impressions.transact_log(database, partial(_expire_rows, graph=graph, properties=properties, keep_days=keep_days))


def _expire_rows(transaction: Transaction, graph: GraphOverlay, properties: ValueProperties, keep_days: float) -> None:
    segments = log.list_locked_segments(transaction)
    if any(segment.state == SegmentState.DIRTY for segment in segments):
        return
    folded = [segment for segment in segments if segment.state == SegmentState.FOLDED]
    list_cutoff = cutoff = time.time() - keep_days * DAY_SECONDS
    finished_names = []
    for row in scenarios.read_experiments(transaction):
        experiment = Experiment.model_validate_json(row["record"])
        if row["has_result"]:
            finished_names.append(experiment.name)
        else:
            cutoff = min(cutoff, experiment.started)

    click_segments = [segment for segment in folded if segment.table == "clicks"]
    if any(segment.start < cutoff for segment in click_segments):
        tables = {table: impressions.read_table(transaction, table, segments) for table in _TABLES}
        names = tables["clicks"]["scenario"].unique()  # also of deleted scenarios
        clicks = _convert_clicks(tables, graph, {name: properties.get(name) for name in names})
        # In the order of clicking, so that no conversion passes from an expired click to an earlier one.
        is_old = pl.max_horizontal(_time, "click_time") < cutoff
        impressions.write_segments(transaction, "counts", metrics.count_clicks(clicks.filter(is_old)), cutoff)
        log.replace_segments(transaction, click_segments, clicks.remove(is_old))

    def delete_rows(table: str, is_expired: pl.Expr, before: float = float("inf")) -> None:
        old = [segment for segment in folded if segment.table == table and segment.start < before]
        wholly_expired = [segment for segment in old if segment.end < before < float("inf")]
        impressions.delete_segments(transaction, wholly_expired)
        remaining = [segment for segment in old if segment not in wholly_expired]
        frame = impressions.read_table(transaction, table, remaining)
        if len(kept := frame.remove(is_expired)) < len(frame):
            log.replace_segments(transaction, remaining, kept)

    for table, before in {"lists": list_cutoff, "pending_clicks": list_cutoff, "writes": cutoff}.items():
        delete_rows(table, _time < before, before)
    delete_rows("participants", pl.col("experiment").is_in(finished_names))
    delete_rows("values", _time < _time.filter(_time < cutoff).max().over("property", "item"))  # superseded by then
    impressions.delete_idle_writers(transaction)


def _convert_clicks(tables: Tables, graph: GraphOverlay, properties: ValueProperties) -> pl.DataFrame:
    """The clicks of the scenarios of `properties`, with their conversions. All scenarios compete for the last click."""
    merges = attribution.resolve_merges(tables["merges"])
    clicks = attribution.apply_merges(attribution.deduplicate_clicks(tables["clicks"]), merges, "user")
    events = _list_events(tables, graph, merges, clicks["click_time"].first() if len(clicks) else time.time())
    parts = []
    for name in set(properties.values()) or [None]:
        history = tables["values"].filter(pl.col("property").eq_missing(name))
        converted = attribution.add_conversions(clicks, attribution.add_values(events, history))
        scenario_names = [scenario for scenario in properties if properties[scenario] == name]
        parts.append(converted.filter(pl.col("scenario").is_in(scenario_names)))
    return pl.concat(parts)


def _list_events(tables: Tables, graph: GraphOverlay, merges: pl.DataFrame, start_time: Any) -> pl.DataFrame:
    untimed = attribution.apply_merges(tables["writes"].drop_nulls("weight"), merges, "user")
    untimed = untimed.sort("time").unique(["user", "item"], keep="first")
    return pl.concat([attribution.list_target_events(graph, start_time), untimed])
