"""Commands for the data of one person."""

import json
from typing import Annotated

import typer

from whyldr.cli import models
from whyldr.cli.terminal import Json, Scheduler, escape_controls, open_database, print_message, print_result
from whyldr.errors import ConflictError

app = typer.Typer(no_args_is_help=True, help="Export or erase what is held about a user.")
User = Annotated[str, typer.Argument(help="The user's id.")]


@app.command("export")
def export_user(user: User) -> None:
    """Print the user's properties, relationships and posts as JSON."""
    from whyldr.service.users import users

    with open_database() as (database, _):
        print(json.dumps(users.export_user(database, user), ensure_ascii=False, indent=2))


@app.command("delete")
def erase_user(user: User, as_json: Json = False) -> None:
    """Erase the user. Later loads, restores and roll-backs do not bring them back."""
    from whyldr.service.users import users

    with open_database() as (database, settings):
        was_stored = users.erase_user(database, settings, user)
    result = "Erased {}. Run `whyldr users purge` to drop the older models." if was_stored else "There is no user {}."
    print_result(
        {"changed": was_stored}, as_json, lambda _: f"{result.format(escape_controls(user))} Loads will skip this id."
    )


@app.command("lift-erasure")
def lift_erasure(user: User) -> None:
    """Let loads write an erased user's rows again."""
    from whyldr.service.users import users

    with open_database() as (database, settings):
        users.lift_erasure(database, settings, user)
    print(f"Loads no longer skip {escape_controls(user)}.")


@app.command("purge")
def purge_models(scheduler: Scheduler = None, as_json: Json = False) -> None:
    """Train again with the active model's settings, and drop every older version, its files and the change log."""
    from whyldr.service.jobs.trainer import TrainingRequest

    with open_database() as (database, settings):
        purging_settings = settings.model_copy(update={"keep_versions": 1})
        version = models.run_training(database, purging_settings, TrainingRequest(cause="purge"), scheduler)
    if not version.activated:
        raise ConflictError("An admin activated another version meanwhile, and its files were kept. Run this again.")
    models.print_training(version, as_json)
    print_message("The older versions and the change log are deleted.")
