"""Commands that make and describe models."""

from __future__ import annotations

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from whyldr.cli import model_text
from whyldr.cli.terminal import Json, Scheduler, format_table, open_database, print_message, print_result, show_progress
from whyldr.errors import InvalidError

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
    from_model: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Fit the components and α of a model that Python saved.")
    ] = None,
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
    if from_model and (recipe or clear_weights):
        raise InvalidError(
            "--from-model takes that model's settings and α. Omit --preset, --seed, --budget and --clear-weights."
        )
    cause = f"import {from_model.resolve().name}" if from_model else "train"
    request = TrainingRequest(
        cause=cause, recipe=recipe, clear_weights=clear_weights, activate=activate, source_directory=from_model
    )
    with open_database() as (database, settings):
        print_training(run_training(database, settings, request, scheduler), as_json)


@app.command("list")
def list_versions(as_json: Json = False) -> None:
    """The versions that are kept, newest first, and how each was made."""
    from whyldr.service.inspection import status as store_status

    with open_database() as (database, _):
        print_result(store_status.list_versions(database), as_json, model_text.format_versions)


@app.command("activate")
def activate_version(version: VersionNumber, as_json: Json = False) -> None:
    """Roll back, or forward. Changes to the data since its training still apply."""
    from whyldr.service.inspection import status as store_status
    from whyldr.service.versions import registry
    from whyldr.store.records import models

    with open_database() as (database, _):
        models.activate_model(database, version)
        print_result(
            store_status.summarize_version(registry.get_version(database, version)), as_json, model_text.format_version
        )


@app.command("compare")
def compare_versions(
    version: VersionNumber,
    baseline: Annotated[int | None, typer.Argument(min=0, max=2**63 - 1, help="The active version by default.")] = None,
    as_json: Json = False,
) -> None:
    """Score two versions on the same held-out events, with their overlap, coverage and popularity bias."""
    from whyldr.service.jobs import comparison

    with open_database() as (database, settings), show_progress() as progress:
        request = comparison.make_request(database, version, baseline)
        result = comparison.compare_versions(database, settings, request, progress)
    print_result(result.model_dump(), as_json, model_text.format_comparison)


def status(as_json: Json = False) -> None:
    """Counts by type, the active model, what needs attention, and where Neo4j is."""
    from whyldr.neo4j_server import is_new_home
    from whyldr.service.inspection.status import get_status
    from whyldr.service.problems import Problems, find_problems
    from whyldr.settings import Settings

    if is_new_home(Settings()):
        result = get_status(None) | Problems()._asdict() | {"idle_seconds": None}
    else:
        with open_database() as (database, settings):
            result = get_status(database) | find_problems(database, settings)._asdict()
            result["idle_seconds"] = settings.idle_seconds if database.address.is_managed else None
    print_result(result, as_json, model_text.format_status)


def run_training(
    database: Database, settings: Settings, request: TrainingRequest, scheduler: str | None = None
) -> Version:
    from whyldr.service.jobs import cluster, trainer

    with cluster.use_scheduler(scheduler), show_progress() as progress:
        return trainer.run_job(database, settings, trainer.enqueue_job(database, request), request, progress)


def print_training(version: Version, as_json: bool) -> None:
    from whyldr.events.targets import describe_target_problem
    from whyldr.service.inspection.status import summarize_version

    rows = [(record.name, record.alpha, record.alone) for record in version.list_kept()]
    summary = summarize_version(version)
    lines = [format_table(["Component", "α", "NDCG@10 alone"], rows), "", model_text.format_version(summary)]
    if not version.activated:
        if not version.is_trial:
            lines.append("An admin saved weights or activated another version during this training.")
        lines.append(model_text.format_next_steps(version.version))
    print_result(summary, as_json, lambda _: "\n".join(lines))
    if problem := describe_target_problem(version.graph):
        print_message(problem)
