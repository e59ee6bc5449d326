"""The commands, in the order that a new user meets them."""

from typing import Annotated

import typer

from whyldr.cli import backups, data, db, evaluation, experiments, lists, metapaths, models, scenarios, serving, users

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print(version("whyldr"))
        raise typer.Exit


@app.callback()
def whyldr(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Recommendations from a Neo4j graph, with the paths that explain them. Start with `whyldr demo`."""


app.command("demo")(serving.run_demo)
app.command()(data.init)
app.command()(data.load)
app.command()(data.target)
app.command()(models.train)
app.command()(serving.serve)
app.command()(lists.recommend)
for command in (lists.trending, lists.similar, lists.complementary, lists.audience, lists.export):
    app.command()(command)
app.command()(evaluation.evaluate)
app.command()(metapaths.project)
app.command()(models.status)
app.command("keys")(serving.show_keys)
app.add_typer(scenarios.app, name="scenarios")
app.add_typer(experiments.app, name="experiments")
app.add_typer(models.app, name="models")
app.add_typer(metapaths.app, name="metapaths")
db.app.command()(backups.backup)
db.app.command()(backups.restore)
app.add_typer(users.app, name="users")
app.add_typer(db.app, name="db")
