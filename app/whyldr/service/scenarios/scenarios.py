"""Saving, describing and deleting scenarios, and their metrics."""

import re
from collections.abc import Callable
from typing import Any

from whyldr.errors import ConflictError, InvalidError
from whyldr.experiments.definitions import MAX_SCENARIOS, NAME_PATTERN, Scenario, Variant
from whyldr.lists.options import ListOptions, suggest_name
from whyldr.lists.recommender import Recommender
from whyldr.service.scenarios import outcomes, plans
from whyldr.service.scenarios.plans import ScenarioPlan
from whyldr.service.scenarios.runtime import ScenarioRuntime
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.records import metadata, scenarios


def save_scenario(runtime: ScenarioRuntime, name: str, scenario: Scenario) -> dict[str, Any]:
    if not re.fullmatch(NAME_PATTERN, name):
        raise InvalidError(
            f"{name[:100]!r} cannot name a scenario: use 1 to 64 letters, digits, '_', '.' and '-', "
            "starting with a letter or a digit."
        )
    scenario = plans.apply_variant(scenario, Variant())  # so that the options are stored in their full form
    check_scenario(runtime.get_recommender(None), scenario)

    def save(transaction: Transaction, _: metadata.State) -> None:
        stored = plans.read_plans(transaction)
        if name in stored:
            require_no_experiment(stored[name])
        elif len(stored) >= MAX_SCENARIOS:
            raise InvalidError(f"There may be at most {MAX_SCENARIOS} scenarios. Delete one first.")
        scenarios.write_scenario(transaction, name, scenario.model_dump_json())

    if not runtime.plans:  # the store of an earlier release lacks the log's constraints
        metadata.create_store(runtime.database)
    metadata.run_locked(runtime.database, save)
    runtime.refresh()
    runtime.record_values()
    return _describe_plan(runtime, plans.build_plan(name, scenario))


def delete_scenario(runtime: ScenarioRuntime, name: str) -> None:
    def delete(transaction: Transaction, _: metadata.State) -> None:
        require_no_experiment(plans.get_plan(plans.read_plans(transaction), name))
        scenarios.delete_scenario(transaction, name)

    metadata.run_locked(runtime.database, delete)
    runtime.refresh()


def describe_scenario(runtime: ScenarioRuntime, name: str) -> dict[str, Any]:
    runtime.refresh()
    return _describe_plan(runtime, runtime.get_plan(name))


def list_scenarios(runtime: ScenarioRuntime) -> list[dict[str, Any]]:
    runtime.refresh()
    return [_describe_plan(runtime, plan) for plan in runtime.plans.values()]


def compute_metrics(runtime: ScenarioRuntime, name: str | None = None) -> list[dict[str, Any]]:
    """Of one scenario, or of all."""
    runtime.synchronize()
    properties = runtime.value_properties if name is None else {name: runtime.get_plan(name).scenario.value_property}
    if not properties:
        return []
    summaries = outcomes.compute_metrics(runtime.database, runtime.get_recommender(None).graph, properties)
    return [{"scenario": key, "value_property": properties[key]} | summary for key, summary in summaries.items()]


def list_scenario_problems(database: Database, open_recommender: Callable[[], Recommender]) -> list[str]:
    """What the stored scenarios name, and the graph now lacks."""
    if not (stored := database.transact(plans.read_plans)):
        return []
    recommender = open_recommender()
    return [f"Scenario {name}: {text}" for name, plan in stored.items() for text in _list_problems(recommender, plan)]


def check_scenario(recommender: Recommender, scenario: Scenario) -> None:
    options = ListOptions.parse(**scenario.options)
    if recommender.item_label == recommender.user_label:
        raise InvalidError("This graph recommends users, and a scenario would log their ids where no erasure reaches.")
    if options.scenario:
        raise InvalidError(f"scenario={options.scenario[:100]}: a scenario cannot name another.")
    problems = recommender.list_problems(options) + _list_value_problems(recommender, scenario.value_property)
    if problems:
        raise InvalidError(problems[0])


def require_no_experiment(plan: ScenarioPlan) -> None:
    if plan.experiment:
        raise ConflictError(
            f"The scenario {plan.name!r} is running the experiment {plan.experiment.name!r}. Stop that first."
        )


def _describe_plan(runtime: ScenarioRuntime, plan: ScenarioPlan) -> dict[str, Any]:
    problems = _list_problems(runtime.get_recommender(None), plan)
    experiment = plan.experiment and plan.experiment.name
    return {"name": plan.name, **plan.scenario.model_dump(), "experiment": experiment, "problems": problems}


def _list_problems(recommender: Recommender, plan: ScenarioPlan) -> list[str]:
    variants = [plan.default, *plan.variants.values()]
    problems = [text for variant in variants for text in recommender.list_problems(variant.options)]
    return list(dict.fromkeys(problems + _list_value_problems(recommender, plan.scenario.value_property)))


def _list_value_problems(recommender: Recommender, name: str | None) -> list[str]:
    label = recommender.item_label
    names = [key for key, kind in recommender.graph.get_property_types(label).items() if kind == "number"]
    if name is None or name in names:
        return []
    return [f"value_property: No {label} has the number property {name[:200]!r}. {suggest_name(name, names)}"]
