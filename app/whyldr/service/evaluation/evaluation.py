"""`whyldr evaluate`: the protocol on the stored graph, and its details as tables."""

from dataclasses import replace

import polars as pl

from whyldr.learning.evaluation import Evaluation, EvaluationPlan, cross_validate
from whyldr.learning.training import Progress
from whyldr.model.records import translate_records
from whyldr.service.versions import registry
from whyldr.store.connection.database import Database
from whyldr.store.data import reads
from whyldr.store.records import metadata


def evaluate_store(database: Database, plan: EvaluationPlan, report_progress: Progress) -> Evaluation:
    """The default model keeps the metapaths that an admin added or removed."""
    metadata.read_state(database).require_loaded()
    report_progress("Reading the graph")
    graph = reads.read_graph(database)
    if active := registry.get_active(database):
        added = tuple(translate_records(active.recipe.added, active.graph, graph.schema))
        plan = replace(plan, config=active.recipe.model_copy(update={"added": added}))
    return cross_validate(graph, plan, report_progress)


def build_details(evaluation: Evaluation) -> dict[str, pl.DataFrame]:
    """folds.csv has each event's part, from 1, or 0 if it has no time. users.csv has each list's figures at 10."""
    folds, target = evaluation.folds, evaluation.folds.task.target
    users, items = (pl.Series(list(folds.graph.nodes[label].ids)) for label in (target.start, target.end))
    parts = {"user": users[folds.events.get_rows()], "item": items[folds.events.nodes], "part": folds.parts + 1}
    tables = [
        pl.DataFrame(
            {
                "model": outcome.model,
                "fold": outcome.fold,
                "user": users[outcome.rows],
                "known": outcome.known_counts,
                "relevant": outcome.relevant_counts,
            }
            | {
                name: values[:, -1] if values.ndim > 1 else values
                for name, values in outcome.compute_measures().items()
            }
        )
        for outcome in evaluation.outcomes
    ]
    return {"folds.csv": pl.DataFrame(parts), "users.csv": pl.concat(tables)}
