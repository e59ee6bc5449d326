"""The command that measures accuracy."""

from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from whyldr import limits
from whyldr.cli.models import Seed
from whyldr.cli.terminal import Json, format_table, open_database, print_result, show_progress


class Split(StrEnum):
    auto = "auto"
    random = "random"
    time = "time"


def evaluate(
    core: Annotated[int, typer.Option(min=0, metavar="P", help="Drop users, items and tags with fewer uses.")] = 5,
    k: Annotated[int, typer.Option(min=1, max=limits.NEIGHBOURS, help="Neighbours, in the paper's components.")] = 50,
    seed: Seed = 0,
    split: Annotated[
        Split, typer.Option(help="How pairs are dealt into five parts. auto is by time where there are times.")
    ] = Split.auto,
    report: Annotated[Path | None, typer.Option(metavar="FILE.html", help="Write a page with the figures.")] = None,
    details: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Write the folds and each user's figures.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Measure H, HM, the default model and each component, by the paper's protocol. Changes no model."""
    from whyldr.atomic_output import replace_atomically
    from whyldr.learning.evaluation import EvaluationPlan
    from whyldr.service.evaluation import evaluation
    from whyldr.service.evaluation.report import render_report
    from whyldr.service.exports import exports

    with ExitStack() as stack:
        # Entered first, so that a bad output path is refused before the evaluation runs.
        if details:
            details.mkdir(parents=True, exist_ok=True)
            detail_paths = {
                name: stack.enter_context(replace_atomically(details / name, kind))
                for name, kind in exports.DETAILS.items()
            }
        report_path = report and stack.enter_context(replace_atomically(report, exports.REPORT))
        with open_database() as (database, _), show_progress() as progress:
            result = evaluation.evaluate_store(database, EvaluationPlan(core, k, seed, split.value), progress)
        if report_path:
            report_path.write_text(render_report(result.figures), "utf-8")
        if details:
            for name, frame in evaluation.build_details(result).items():
                exports.write_table(frame, detail_paths[name])
    print_result(result.figures, as_json, _format_figures)


def _format_figures(figures: dict[str, Any]) -> str:
    models = figures["models"]
    groups = [f"{group['least']} to {group['most']}" for group in models["auto"]["by_activity"]]
    activity = [(name, *(group["ndcg"] for group in model["by_activity"])) for name, model in models.items()]
    sections = [
        "The {core}-core has {users:,} users, {items:,} items and {pairs:,} pairs. ".format(**figures)
        + "The split is {split}. ± is across folds.".format(**figures),
        _format_measures("Model", models),
        format_table(["NDCG@10 by the user's pairs", *groups], activity),
        _format_measures("Component alone", figures["components"]),
        *(_format_measures(f"The {task} task", models) for task, models in figures["tasks"].items()),
    ]
    return "\n\n".join(sections)


def _format_measures(title: str, models: dict[str, Any]) -> str:
    rows = [
        (
            name,
            model["ndcg"],
            model["spread"]["ndcg"],
            model["precision"][-1],
            model["recall"][-1],
            model["coverage"],
            model["novelty"],
        )
        for name, model in sorted(models.items(), key=lambda named: -named[1]["ndcg"])
    ]
    return format_table([title, "NDCG@10", "±", "Precision@10", "Recall@10", "Coverage", "Novelty"], rows)
