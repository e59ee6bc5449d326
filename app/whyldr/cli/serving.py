"""Commands that serve."""

import os
import shlex
from typing import Annotated

import typer

from whyldr.cli import lists, models
from whyldr.cli.terminal import Json, open_database, print_message, print_result
from whyldr.errors import UnavailableError

DEMO_USER = "listener-12"
LOOPBACK = "127.0.0.1"


def run_demo(
    port: Annotated[int | None, typer.Option(min=0, max=65535, help="8000 by default, or any that is free.")] = None,
) -> None:
    """Load the synthetic sample, train and serve, in a store of its own."""
    from whyldr.api import console, serving, signin
    from whyldr.lists.options import ListOptions
    from whyldr.lists.requests import ListKind, ListRequest
    from whyldr.metapath.parser import parse_metapath
    from whyldr.service.inspection import browser_links
    from whyldr.service.jobs.trainer import TrainingRequest
    from whyldr.service.loading.pipeline import LoadRequest, load_source
    from whyldr.service.scenarios.demo import EXPERIMENT, create_demo_traffic
    from whyldr.service.versions.model_files import open_recommender
    from whyldr.settings import Settings
    from whyldr.store.records import metadata

    try:
        listen_port = serving.find_free_port(LOOPBACK, 8000 if port is None else port)
    except UnavailableError:
        if port is not None:
            raise
        listen_port = serving.find_free_port(LOOPBACK, 0)
    for name in [name for name in os.environ if name.upper().startswith("NEO4J_")]:
        del os.environ[name]
    os.environ["WHYLDR_HOME"] = str(Settings().home.expanduser() / "demo")
    os.environ["WHYLDR_DEMO"] = "true"  # the data is synthetic
    os.environ["WHYLDR_IDLE_SECONDS"] = "0"  # a plain `whyldr db down` does not reach this home
    with open_database(allow_new_home=True) as (database, settings):
        if metadata.read_state(database).active is None:
            load_source(settings, LoadRequest("sample"), print_message)
            models.run_training(database, settings, TrainingRequest())
        recommender = open_recommender(database, settings)
        create_demo_traffic(database, settings, recommender)
        url = serving.format_base_url(LOOPBACK, listen_port, settings.path_prefix)
        answer = recommender.answer(ListRequest(ListKind.ITEMS, ListOptions(n=5, reason=True, explain=True), DEMO_USER))
        compiled_path = browser_links.compile_metapath(
            database, parse_metapath("UTR", recommender.schema), recommender.schema, DEMO_USER
        )
        print(f"\nFor {DEMO_USER}:\n{lists.format_list(answer, max_contribution_count=2)}\n")
        print(f"The console:\n  {url}/#signin={signin.create_token(settings.get_key('admin'))}")
        print(f"The listeners are synthetic, as is the traffic of the scenarios and of the experiment {EXPERIMENT}.")
        print(f"The API, with its manual at {url}/docs:\n  curl '{url}/recommend/{DEMO_USER}?n=5'")
        print(f"Neo4j Browser:\n  {compiled_path['browser']}")
        command = console.format_command(settings)
        print(f"Its password, and the API's keys:\n  {command} db credentials\n  {command} keys")
        print("\nPress Ctrl-C to stop.", flush=True)
        serving.serve(LOOPBACK, listen_port)


def serve(
    host: Annotated[str | None, typer.Option(help="The address to listen on, 127.0.0.1 by default.")] = None,
    port: Annotated[int, typer.Option(min=0, max=65535)] = 8000,
    workers: Annotated[int, typer.Option(min=1, max=256, help="Processes. They share the model's memory.")] = 1,
    public: Annotated[bool, typer.Option("--public", help="Let anyone read item lists, with no key.")] = False,
    access_log: Annotated[
        bool, typer.Option("--access-log", help="Log each request, with the ids in its address.")
    ] = False,
) -> None:
    """The HTTP service and the console."""
    from whyldr.api import serving
    from whyldr.settings import Settings
    from whyldr.store.records import metadata

    if public:
        os.environ["WHYLDR_PUBLIC"] = "true"
    host = host or Settings().host
    port = serving.find_free_port(host, port)
    with open_database(allow_new_home=True) as (database, settings):
        metadata.read_state(database)  # a wrong address, password or format is better said now than logged later
        url = serving.format_base_url(host, port, settings.path_prefix)
        # The shell fills in the key, as this output often goes to a log.
        key_file = shlex.quote(str(settings.home.expanduser().absolute() / "api-key"))
        key_expression = "$WHYLDR_API_KEY" if settings.api_key else f"$(cat {key_file})"
        print(f"The console is at {url}/. `whyldr keys` prints the keys.")
        print("A list, which is of popular items until you replace USER with a user's id:")
        print(
            f"""  curl --noproxy '*' -H "Authorization: Bearer {key_expression}" '{url}/recommend/USER'""", flush=True
        )
        serving.serve(host, port, workers, access_log)


def show_keys(as_json: Json = False) -> None:
    """The admin key and the API key."""
    from whyldr.settings import Settings

    settings = Settings()
    keys_by_role = {"admin": settings.get_key("admin"), "api": settings.get_key("api")}
    print_result(keys_by_role, as_json, lambda _: "\n".join(f"{role:6} {key}" for role, key in keys_by_role.items()))
