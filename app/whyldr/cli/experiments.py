"""Commands for experiments."""

import json
from datetime import UTC, datetime
from typing import Annotated, Any

import typer
from pydantic import ValidationError

from whyldr.cli.scenarios import open_scenarios
from whyldr.cli.terminal import Json, format_table, open_database, print_result
from whyldr.errors import InvalidError
from whyldr.lists.options import describe_fault

DEFAULT_HOLDOUT_SHARE = 0.1

app = typer.Typer(no_args_is_help=True, help="Compare variants of a scenario on live traffic.")
Name = Annotated[str, typer.Argument(help="The experiment's name.")]


@app.command("start")
def start_experiment(
    name: Name,
    scenario: Annotated[str, typer.Option(metavar="NAME", help="The scenario whose users are split.")],
    holdout: Annotated[
        float | None,
        typer.Option(
            metavar="SHARE", help=f"The share of users who get bestsellers, {DEFAULT_HOLDOUT_SHARE} by default."
        ),
    ] = None,
    variants: Annotated[
        str | None, typer.Option(metavar="JSON", help='As {"a": {}, "b": {"options": {"diversity": 0.5}}}.')
    ] = None,
    metric: Annotated[str | None, typer.Option(help="clicks, conversions or value.")] = None,
    as_json: Json = False,
) -> None:
    """Measure how much more a scenario sells than the bestsellers do, or compare --variants."""
    from whyldr.experiments.definitions import ExperimentDefinition
    from whyldr.service.scenarios import experiments

    if holdout is not None and variants is not None:
        raise InvalidError('Give --holdout or --variants, not both. A variant can have `"holdout": true`.')
    with open_scenarios() as runtime:
        try:
            if variants is None:
                share = DEFAULT_HOLDOUT_SHARE if holdout is None else holdout
                fields = experiments.define_holdout(runtime, name, scenario, share)
            else:
                fields = {"name": name, "scenario": scenario, "variants": json.loads(variants)}
            definition = ExperimentDefinition.model_validate(fields | ({"metric": metric} if metric else {}))
        except json.JSONDecodeError as error:
            raise InvalidError(f"--variants is not JSON: {error}.") from None
        except ValidationError as error:
            fault = error.errors()[0]
            raise InvalidError(describe_fault(fault, ".".join(map(str, fault["loc"])))) from None
        started = experiments.start_experiment(runtime, definition)
    shares = ", ".join(f"{variant['share']:.0%} get {key}" for key, variant in started["variants"].items())
    text = f"Started {name}: of the users of {scenario}, {shares}. Run `whyldr experiments show {name}` at any time."
    print_result(started, as_json, lambda _: text)


@app.command("list")
def list_experiments(as_json: Json = False) -> None:
    """Every experiment, newest first."""
    from whyldr.service.scenarios import experiments

    with open_database() as (database, _):
        described = experiments.list_experiments(database)
    keys = ("name", "scenario", "metric", "state", "adopted")
    rows = [[*map(row.get, keys), f"{datetime.fromtimestamp(row['started'], UTC):%Y-%m-%d}"] for row in described]
    text = format_table([*map(str.title, keys), "Started"], rows) if rows else "There is no experiment."
    print_result({"experiments": described}, as_json, lambda _: text)


@app.command("show")
def show_experiment(name: Name, as_json: Json = False) -> None:
    """Each variant's lift over the control, with an interval that holds however often you look."""
    from whyldr.service.scenarios import experiments

    with open_scenarios() as runtime:
        print_result(experiments.compute_result(runtime, name), as_json, _format_result)


@app.command("stop")
def stop_experiment(
    name: Name,
    adopt: Annotated[str | None, typer.Option(metavar="VARIANT", help="Make this variant the scenario's own.")] = None,
    as_json: Json = False,
) -> None:
    """Stop splitting the users, and store the result."""
    from whyldr.service.scenarios import experiments

    with open_scenarios() as runtime:
        print_result(experiments.stop_experiment(runtime, name, adopt), as_json, _format_result)


def _format_result(result: dict[str, Any]) -> str:
    metric, rows = result["metric"], []
    for name, variant in result["variants"].items():
        lift = (
            "control" if name == result["control"] else None if variant["lift"] is None else f"{variant['lift']:+,.1%}"
        )
        interval = variant["interval"] and "{:+,.1%} to {:+,.1%}".format(*variant["interval"])
        rows.append((name, variant["user_count"], variant[f"{metric}_per_user"], lift, interval))
    lines = [
        format_table(("Variant", "Users", f"{metric.title()} per user", "Lift", "Interval"), rows),
        result["summary"],
    ]
    if adopted := result["adopted"]:
        model = result["variants"][adopted]["model"]
        lines.append(f"{result['scenario']} adopted {adopted}{f', which activated version {model}' if model else ''}.")
    return "\n".join(lines)
