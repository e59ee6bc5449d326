"""Commands for whyldr's own Neo4j."""

import threading
from typing import Annotated

import typer

from whyldr.cli.terminal import Json, escape_controls, open_database, print_message, print_result

app = typer.Typer(no_args_is_help=True, help="Run, back up, restore and reset whyldr's own Neo4j.")
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


@app.command()
def up() -> None:
    """Keep Neo4j running, for exploring in its Browser."""
    with open_database(allow_new_home=True) as (database, _):
        database.ping()
        print(f"Neo4j is at {database.address.uri}, and its Browser at {database.address.browser}", flush=True)
        print_message("`whyldr db credentials` prints the password. After Ctrl-C, Neo4j stops when idle.")
        threading.Event().wait()


@app.command()
def down() -> None:
    """Stop Neo4j now, without waiting for WHYLDR_IDLE_SECONDS."""
    from whyldr.neo4j_server import stop_server
    from whyldr.settings import Settings

    print("Neo4j has stopped." if stop_server(Settings()) else "Neo4j is not running.")


@app.command()
def credentials(as_json: Json = False) -> None:
    """Where Neo4j is, and how to log in."""
    with open_database(allow_new_home=True) as (database, _):
        login = {name: getattr(database.address, name) for name in ("uri", "browser", "username", "password")}
    print_result(login, as_json, lambda _: "\n".join(f"{name:9} {value}" for name, value in login.items()))


@app.command()
def abandon_loads() -> None:
    """Let `train` run after a load that was killed and cannot be repeated. The rows that it wrote stay."""
    from whyldr.store.data import writes
    from whyldr.store.records import metadata

    with open_database() as (database, _):
        state = metadata.read_state(database)
        if state.loading and state.schema and not state.schema.existing:  # an offline import adds constraints last
            metadata.create_store(database)
            writes.create_key_constraints(database, state.schema.types)
        sources = metadata.abandon_loads(database)
    lines = [f"Abandoned the load of {escape_controls(source)}. The rows that it wrote stay." for source in sources]
    print("\n".join(lines) or "No load is unfinished.")


@app.command()
def reset(yes: Yes = False) -> None:
    """Delete the data and the models. On a server in NEO4J_URI, or beside others' data, only whyldr's records."""
    from whyldr.service.backups.reset import reset_store
    from whyldr.settings import Settings

    settings = Settings()
    if not yes:
        subject = (
            f"whyldr's records in {settings.neo4j_uri}" if settings.neo4j_uri else f"whyldr's data in {settings.home}"
        )
        typer.confirm(f"Delete {subject}, and the models? (--yes skips this question.)", abort=True, err=True)
    if reset_store(settings):
        print("The store is empty.")
        return
    print("whyldr's records and models are gone. The data is untouched.")
    if not settings.neo4j_uri:
        data_directory = settings.home / "neo4j" / "data"
        print_message(
            f"Not all of it came from whyldr. To erase it anyway, run `whyldr db down` and delete {data_directory}."
        )
