"""Commands for scenarios."""

from __future__ import annotations

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whyldr.cli.list_options import add_list_options
from whyldr.cli.terminal import Json, escape_controls, format_table, open_database, print_result
from whyldr.lists.options import ListOptions

if TYPE_CHECKING:
    from whyldr.service.scenarios.runtime import ScenarioRuntime

app = typer.Typer(no_args_is_help=True, help="Stored list options, and what their lists earn.")
Name = Annotated[str, typer.Argument(help="The scenario's name.")]


@contextmanager
def open_scenarios() -> Iterator[ScenarioRuntime]:
    from whyldr.service.scenarios.runtime import open_runtime

    with open_database() as (database, settings), open_runtime(database, settings) as runtime:
        yield runtime


@app.command("list")
def list_scenarios(as_json: Json = False) -> None:
    """Every scenario, with its options."""
    from whyldr.service.scenarios import scenarios

    with open_scenarios() as runtime:
        described = scenarios.list_scenarios(runtime)
    text = (
        _format_scenarios(described) if described else "There is no scenario. Create one with `whyldr scenarios set`."
    )
    print_result({"scenarios": described}, as_json, lambda _: text)


@app.command("show")
def show_scenario(name: Name, as_json: Json = False) -> None:
    """One scenario, with its options."""
    from whyldr.service.scenarios import scenarios

    with open_scenarios() as runtime:
        print_result(scenarios.describe_scenario(runtime, name), as_json, lambda result: _format_scenarios([result]))


@app.command("set")
@add_list_options
def set_scenario(
    name: Name,
    value_property: Annotated[
        str | None, typer.Option(metavar="NAME", help="The items' number property that a conversion is worth.")
    ] = None,
    as_json: Json = False,
    *,
    options: ListOptions,
) -> None:
    """Create a scenario from list options, or replace all of its options."""
    from whyldr.experiments.definitions import Scenario
    from whyldr.service.scenarios import scenarios

    scenario = Scenario(options=options.model_dump(exclude_unset=True), value_property=value_property)
    with open_scenarios() as runtime:
        saved = scenarios.save_scenario(runtime, name, scenario)
    print_result(saved, as_json, lambda _: _format_scenarios([saved]))


@app.command("delete")
def delete_scenario(name: Name, as_json: Json = False) -> None:
    """Delete a scenario. Lists that name it are then refused."""
    from whyldr.service.scenarios import scenarios

    with open_scenarios() as runtime:
        scenarios.delete_scenario(runtime, name)
    print_result({"changed": True}, as_json, lambda _: f"Deleted the scenario {name}.")


@app.command("metrics")
def show_metrics(name: Name, as_json: Json = False) -> None:
    """A scenario's lists, clicks, conversions and value: in all, by day and by position."""
    from whyldr.service.scenarios import scenarios

    with open_scenarios() as runtime:
        print_result(scenarios.compute_metrics(runtime, name)[0], as_json, _format_metrics)


def _format_scenarios(described: list[dict[str, Any]]) -> str:
    rows = []
    for scenario in described:
        options = json.dumps(scenario["options"], ensure_ascii=False) + " (holdout)" * scenario["holdout"]
        rows.append((scenario["name"], scenario["value_property"], scenario["experiment"], options))
    problems = [
        f"{scenario['name']}: {escape_controls(text)}" for scenario in described for text in scenario["problems"]
    ]
    return "\n".join([format_table(("Scenario", "Value property", "Experiment", "Options"), rows), *problems])


def _format_metrics(metrics: dict[str, Any]) -> str:
    if not metrics["list_count"]:
        return f"No list has been shown yet. Request one with `scenario={metrics['scenario']}`."
    columns = {"Lists": "list_count", "Clicks": "click_count", "Clicks per list": "click_rate"}
    columns |= {"Conversions": "conversion_count"} | ({"Value": "value"} if metrics["value_property"] else {})
    groups = {"day": [*metrics["by_day"], metrics | {"day": "Total"}], "position": metrics["by_position"]}
    return "\n\n".join(
        format_table([key.title(), *columns], ([row[key], *map(row.get, columns.values())] for row in rows))
        for key, rows in groups.items()
    )
