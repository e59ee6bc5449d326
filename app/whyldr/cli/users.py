"""Commands for the data of one person."""

import json
from typing import Annotated

import typer

from whyldr.cli import models
from whyldr.cli.terminal import Json, Scheduler, escape_controls, open_database, print_message, print_result
from whyldr.errors import ConflictError

app = typer.Typer(no_args_is_help=True, help="Export, merge or erase what is held about a user.")
User = Annotated[str, typer.Argument(help="The user's id.")]


@app.command("export")
def export_user(user: User) -> None:
    """Print the user's properties, relationships and posts as JSON."""
    from whyldr.service.users import users

    with open_database() as (database, _):
        print(json.dumps(users.export_user(database, user), ensure_ascii=False, indent=2))


@app.command("merge")
def merge_users(
    user: User,
    old_id: Annotated[str, typer.Option("--from", help="The id that the user had before, such as a cookie.")],
    as_json: Json = False,
) -> None:
    """Move another id's events and posts to the user. Later events under that id follow them."""
    from whyldr.service.users import users

    with open_database() as (database, settings):
        commit, is_erased = users.merge_users(database, settings, old_id, user)
    if is_erased:
        text = "One of the two ids is erased, so nothing was moved."
    else:
        text = f"Merged {old_id} into {user}." if commit.applied else f"{old_id} has nothing to move to {user}."
    result = {"changed": bool(commit.applied)} | ({"skipped": 1} if is_erased else {})
    print_result(result, as_json, lambda _: escape_controls(text))


@app.command("delete")
def erase_user(user: User, as_json: Json = False) -> None:
    """Erase the user. Later writes, loads, restores and roll-backs do not bring them back."""
    from whyldr.service.scenarios.log import fold_log
    from whyldr.service.users import users

    with open_database() as (database, settings):
        was_stored = bool(users.erase_user(database, settings, user).applied)
        fold_log(database)
    result = "Erased {}. Run `whyldr users purge` to drop the older models." if was_stored else "There is no user {}."
    print_result(
        {"changed": was_stored},
        as_json,
        lambda _: f"{result.format(escape_controls(user))} Loads and writes will skip this id.",
    )


@app.command("lift-erasure")
def lift_erasure(user: User) -> None:
    """Let loads and HTTP requests write an erased user's rows again."""
    from whyldr.service.users import users

    with open_database() as (database, settings):
        users.lift_erasure(database, settings, user)
    print(f"Loads and writes no longer skip {escape_controls(user)}.")


@app.command("purge")
def purge_models(scheduler: Scheduler = None, as_json: Json = False) -> None:
    """Train again with the active model's settings, and drop every older version, its files and the change log."""
    from whyldr.service.jobs.trainer import TrainingRequest
    from whyldr.service.scenarios.log import fold_log
    from whyldr.store.records.scenarios import list_pinned_versions

    with open_database() as (database, settings):
        if pinned := sorted(list_pinned_versions(database)):
            raise ConflictError(
                f"A running experiment uses model {pinned[0]}, so it cannot be dropped. "
                "Stop that with `whyldr experiments stop`, and run this again."
            )
        fold_log(database)
        purging_settings = settings.model_copy(update={"keep_versions": 1})
        version = models.run_training(database, purging_settings, TrainingRequest(cause="purge"), scheduler)
    if not version.activated:
        raise ConflictError("An admin activated another version meanwhile, and its files were kept. Run this again.")
    models.print_training(version, as_json)
    print_message("The older versions and the change log are deleted.")
