"""Commands that make and describe models."""

from __future__ import annotations

from datetime import datetime
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whyldr.cli.data import format_counts
from whyldr.cli.terminal import (
    Json,
    Scheduler,
    escape_controls,
    format_table,
    open_database,
    print_result,
    show_progress,
)

if TYPE_CHECKING:
    from whyldr.service.jobs.trainer import TrainingRequest
    from whyldr.service.versions.registry import Version
    from whyldr.settings import Settings
    from whyldr.store.connection.database import Database

Budget = Annotated[
    float | None,
    typer.Option(min=1e-6, max=1e6, help="Discovery's estimated work for one list, in millions of steps."),
]
_SEED_OPTION = typer.Option(min=0, max=2**63 - 1, help="The same data and seed give the same result.")
_SPLIT_NOTES = {"random": "", "date": " of what came after a date", "last visit": " of each user's last visit"}
Seed = Annotated[int, _SEED_OPTION]
VersionNumber = Annotated[int, typer.Argument(min=0, max=2**63 - 1, help="As in `whyldr models list`.")]

app = typer.Typer(no_args_is_help=True, help="List, activate and compare model versions.")


class Preset(StrEnum):
    auto = "auto"
    h = "h"
    hm = "hm"


def train(
    preset: Annotated[Preset | None, typer.Option(help="auto discovers metapaths; h and hm are the paper's.")] = None,
    seed: Annotated[int | None, _SEED_OPTION] = None,
    budget: Budget = None,
    clear_weights: Annotated[
        bool, typer.Option("--clear-weights", help="Discard manual weights, and learn α again.")
    ] = False,
    activate: Annotated[bool, typer.Option(help="--no-activate leaves the active version in use.")] = True,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Build the components, learn α, and activate the new model.

    The preset, seed and budget default to the active model's, and its manual weights are kept.
    """
    from whyldr.service.jobs.trainer import TrainingRequest

    options = {"preset": preset and preset.value, "seed": seed, "budget": budget}
    recipe = {name: value for name, value in options.items() if value is not None}
    request = TrainingRequest(recipe=recipe, clear_weights=clear_weights, activate=activate)
    with open_database() as (database, settings):
        print_training(run_training(database, settings, request, scheduler), as_json)


@app.command("list")
def list_versions(as_json: Json = False) -> None:
    """The versions that are kept, newest first, and how each was made."""
    from whyldr.service.inspection import status as store_status

    with open_database() as (database, _):
        print_result(store_status.list_versions(database), as_json, _format_versions)


@app.command("activate")
def activate_version(version: VersionNumber, as_json: Json = False) -> None:
    """Roll back, or forward. Changes to the data since its training still apply."""
    from whyldr.service.inspection import status as store_status
    from whyldr.service.versions import registry
    from whyldr.store.records import models

    with open_database() as (database, _):
        models.activate_model(database, version)
        print_result(store_status.summarize_version(registry.get_version(database, version)), as_json, _model)


@app.command("compare")
def compare_versions(
    version: VersionNumber,
    baseline: Annotated[int | None, typer.Argument(min=0, max=2**63 - 1, help="The active version by default.")] = None,
    as_json: Json = False,
) -> None:
    """Score two versions on the same held-out events, with their overlap, coverage and popularity bias."""
    from whyldr.service.versions import comparison

    with open_database() as (database, settings), show_progress() as progress:
        request = comparison.make_request(database, version, baseline)
        result = comparison.compare_versions(database, settings, request, progress)
    print_result(result.model_dump(), as_json, _format_comparison)


def status(as_json: Json = False) -> None:
    """Counts by type, the active model, and where Neo4j is."""
    from whyldr.neo4j_server import is_new_home
    from whyldr.service.inspection import status as store_status
    from whyldr.settings import Settings

    if is_new_home(Settings()):
        return print_result(store_status.get_status(None) | {"idle_seconds": None}, as_json, _status)
    with open_database() as (database, settings):
        idle_seconds = settings.idle_seconds if database.address.is_managed else None
        print_result(store_status.get_status(database) | {"idle_seconds": idle_seconds}, as_json, _status)


def run_training(
    database: Database, settings: Settings, request: TrainingRequest, scheduler: str | None = None
) -> Version:
    from whyldr.service.jobs import cluster, trainer

    with cluster.use_scheduler(scheduler), show_progress() as progress:
        return trainer.run_job(database, settings, trainer.enqueue_job(database, request), request, progress)


def print_training(version: Version, as_json: bool) -> None:
    from whyldr.service.inspection.status import summarize_version

    parts = format_table(
        ["Component", "α", "NDCG@10 alone"], [(part.name, part.alpha, part.alone) for part in version.list_kept()]
    )
    lines = [parts, "", _model(result := summarize_version(version))]
    if not version.activated:
        if not version.is_trial:
            lines.append("An admin saved weights or activated another version during this training.")
        lines.append(_format_next_steps(version.version))
    print_result(result, as_json, lambda _: "\n".join(lines))


def _format_next_steps(version: int) -> str:
    return f"Measure it with `whyldr models compare {version}`, and use it with `whyldr models activate {version}`."


def _format_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds).strftime("%Y-%m-%d %H:%M")


def _format_versions(listing: dict[str, Any]) -> str:
    def get_state(model: dict[str, Any]) -> str:
        if model["version"] == listing["active"]:
            return "active"
        return "was active" if model["activated"] else "rejected" if model["rejection"] else "not activated"

    rows = [
        (
            *(str(model["version"]), get_state(model), _format_time(model["created"]), model["cause"]),
            *(model["based_on"], model["preset"], "manual" if model["by_hand"] else "learned", len(model["weights"])),
            model["figures"].get("items", {}).get("ndcg"),
        )
        for model in listing["models"]
    ]
    headers = ["Version", "State", "Created", "Cause", "Based on", "Preset", "α", "Components", "Validation NDCG@10"]
    return format_table(headers, rows) if rows else "There is no model yet. Run `whyldr train`."


def _format_comparison(comparison: dict[str, Any]) -> str:
    columns = {"ndcg": "NDCG@10", "precision": "Precision@10", "recall": "Recall@10"}
    columns |= {"coverage": "Coverage", "popularity_bias": "Popularity bias"}
    rows = [(str(model["version"]), *(model[name] for name in columns)) for model in comparison["models"]]
    verdict = f"Version {comparison['worse']} is" if comparison["worse"] else "Neither version is"
    return (
        f"{format_table(['Version', *columns.values()], rows)}\n\n"
        f"Measured on {comparison['lists']:,} held-out lists{_SPLIT_NOTES[comparison['split']]}. "
        f"The versions' lists overlap by {comparison['overlap']:.0%}.\n"
        "Popularity bias is the share of listed items that are in the most popular tenth. "
        f"For the held-out events it is {comparison['held_out_popularity_bias']:.4f}.\n"
        f"{verdict} clearly worse. "
        f"The standard error of the NDCG@10 difference is {comparison['standard_error']:.4f}."
    )


def _model(model: dict[str, Any]) -> str:
    made = _format_time(model["created"])
    is_active, details = model["activated"], f"{model['preset']}, {len(model['weights'])} components, {made}"
    lines = [f"Model {model['version']} is {'active' if is_active else 'saved but not active'} ({details})."]
    for task, figures in model["figures"].items():
        baseline = ", against popularity's {popular_ndcg:.3f}" if figures["popular_ndcg"] else ""
        line = f"Validation NDCG@10 for {task}: {{ndcg:.3f}}{baseline}, on {{lists:,}} lists"
        lines.append(f"{line.format(**figures)}{_SPLIT_NOTES[figures['split']]}.")
    if "items" not in model["figures"]:
        lines.append(
            "An admin set the weights. Training keeps them and their components, until `whyldr train --clear-weights`."
            if model["by_hand"]
            else "The data is too small to learn from: equal weights."
        )
    return "\n".join(lines)


def _status(status: dict[str, Any]) -> str:
    lines = [format_counts(status) + "\n" if status["nodes"] else "There is no data yet. Run `whyldr load`."]
    lines += [f"The load of {escape_controls(source)} has not finished." for source in status["loading"]]
    lines.append(_model(status["model"]) if status["model"] else "There is no model yet. Run `whyldr train`.")
    if rejected := status["rejected"]:
        lines.append(f"Automatic retraining made model {rejected['version']}, which was not activated.")
        lines += [rejected["rejection"], _format_next_steps(rejected["version"])]
    lines += [f"{status['changed_rows']:,} rows have changed since it was trained."] * bool(status["changed_rows"])
    if status["neo4j"] is None:
        return "\n".join([*lines, "Neo4j is not running."])
    lines.append("Neo4j is running at {uri}, and its Browser at {browser}".format(**status["neo4j"]))
    if status["idle_seconds"] is not None:
        lines.append(f"It stops {status['idle_seconds']:g} s after the last command ends, or on `whyldr db down`.")
    return "\n".join(lines)
