"""Starting and stopping experiments, and their results."""

import time
from typing import Any

import orjson

from whyldr.errors import ConflictError, InvalidError, NotFoundError
from whyldr.experiments.definitions import Experiment, ExperimentDefinition, Variant
from whyldr.lists.options import suggest_name
from whyldr.service.scenarios import outcomes, plans
from whyldr.service.scenarios.runtime import FLUSH_SECONDS, POLL_SECONDS, ScenarioRuntime
from whyldr.service.scenarios.scenarios import check_scenario, require_no_experiment
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.records import metadata, models, scenarios

STOP_DELAY_SECONDS = 2 * (POLL_SECONDS + FLUSH_SECONDS)  # until every worker has stored its last lists
VERSION_TIMEOUT_SECONDS = 10


def define_holdout(runtime: ScenarioRuntime, name: str, scenario: str, share: float) -> dict[str, Any]:
    """The definition that compares a scenario with the trending list, by what its users buy."""
    metric = "value" if runtime.get_plan(scenario).scenario.value_property else "conversions"
    variants = {"whyldr": {"holdout": False}, "bestsellers": {"holdout": True, "share": share}}
    return {"name": name, "scenario": scenario, "metric": metric, "variants": variants}


def start_experiment(
    runtime: ScenarioRuntime, definition: ExperimentDefinition, start_time: float | None = None
) -> dict[str, Any]:
    recommender, started = runtime.get_recommender(None), start_time or time.time()

    def start(transaction: Transaction, _: metadata.State) -> Experiment:
        if rows := scenarios.read_experiments(transaction, definition.name):
            if (stored := Experiment.model_validate_json(rows[0]["record"])).started == started:
                return stored  # a retry, after a commit whose acknowledgement was lost
            raise ConflictError(f"There is already an experiment {definition.name!r}. Choose another name.")
        plan = plans.get_plan(plans.read_plans(transaction), definition.scenario)
        require_no_experiment(plan)
        if definition.metric == "value" and not plan.scenario.value_property:
            raise InvalidError(f"metric=value: the scenario {plan.name!r} has no `value_property`. Set one first.")
        for name, variant in definition.variants.items():
            try:
                check_scenario(recommender, plans.apply_variant(plan.scenario, variant))
                if variant.model:
                    models.get_model(runtime.database, variant.model)
            except (InvalidError, NotFoundError) as error:
                raise InvalidError(f"variants.{name}: {error}") from None
        experiment = Experiment(**dict(definition), value_property=plan.scenario.value_property, started=started)
        _write_experiment(transaction, experiment)
        return experiment

    experiment = metadata.run_locked(runtime.database, start)
    runtime.refresh()
    deadline = time.monotonic() + VERSION_TIMEOUT_SECONDS
    while not runtime.has_versions(runtime.get_plan(experiment.scenario)) and time.monotonic() < deadline:
        time.sleep(0.05)
    return _describe_experiment(experiment)


def stop_experiment(runtime: ScenarioRuntime, name: str, adopt: str | None = None) -> dict[str, Any]:
    """Returns the final result. A stopped experiment can still have a variant adopted, once."""

    def stop(transaction: Transaction, _: metadata.State) -> None:
        experiment = _read_experiment(transaction, name)[0]
        if adopt is not None and adopt != experiment.adopted:
            if adopt not in experiment.variants:
                raise InvalidError(
                    f"adopt: there is no variant {adopt[:100]!r}. {suggest_name(adopt, experiment.variants)}"
                )
            if experiment.adopted:
                raise ConflictError(f"The experiment {name!r} already had {experiment.adopted!r} adopted.")
            _adopt_variant(transaction, experiment, experiment.variants[adopt])
        update = {"stopped": experiment.stopped or time.time(), "adopted": experiment.adopted or adopt}
        _write_experiment(transaction, experiment.model_copy(update=update))

    metadata.run_locked(runtime.database, stop)
    runtime.refresh()
    return compute_result(runtime, name)


def compute_result(runtime: ScenarioRuntime, name: str) -> dict[str, Any]:
    """The first result after the stop is stored, and is the answer from then on."""
    database = runtime.database
    experiment, result = database.transact(lambda transaction: _read_experiment(transaction, name))
    if result is None:
        if experiment.stopped:
            time.sleep(min(max(experiment.stopped + STOP_DELAY_SECONDS - time.time(), 0), STOP_DELAY_SECONDS))
        runtime.synchronize()
        end_time = (experiment.stopped or time.time()) + STOP_DELAY_SECONDS
        graph = runtime.get_recommender(None).graph
        result = orjson.dumps(outcomes.compute_result(database, graph, experiment, end_time)).decode()
        if experiment.stopped:
            result = metadata.run_locked(
                database, lambda transaction, _: scenarios.write_result(transaction, name, result)
            )
    description, values = _describe_experiment(experiment), orjson.loads(result)
    variants = {key: variant | values["variants"][key] for key, variant in description["variants"].items()}
    return description | values | {"variants": variants}


def list_experiments(database: Database) -> list[dict[str, Any]]:
    """Newest first, without results."""
    experiments = sorted(database.transact(_read_experiments), key=lambda experiment: -experiment.started)
    return list(map(_describe_experiment, experiments))


def _adopt_variant(transaction: Transaction, experiment: Experiment, variant: Variant) -> None:
    """A scenario has no version of its own, since that would never be retrained. So the variant's is activated."""
    plan = plans.get_plan(plans.read_plans(transaction), experiment.scenario)
    if experiment.stopped:
        require_no_experiment(plan)
    scenarios.write_scenario(transaction, plan.name, plans.apply_variant(plan.scenario, variant).model_dump_json())
    if variant.model:
        models.activate_for_admin(transaction, variant.model)


def _read_experiments(transaction: Transaction) -> list[Experiment]:
    return [Experiment.model_validate_json(row["record"]) for row in scenarios.read_experiments(transaction)]


def _read_experiment(transaction: Transaction, name: str) -> tuple[Experiment, Any]:
    """With its stored result, as JSON or None."""
    for row in scenarios.read_experiments(transaction, name):
        return Experiment.model_validate_json(row["record"]), row["result"]
    names = [experiment.name for experiment in _read_experiments(transaction)]
    raise NotFoundError(f"There is no experiment {name[:100]!r}. {suggest_name(name, names)}")


def _write_experiment(transaction: Transaction, experiment: Experiment) -> None:
    record, is_running = experiment.model_dump_json(), experiment.stopped is None
    scenarios.write_experiment(
        transaction, experiment.name, record, experiment.scenario, is_running, experiment.versions
    )


def _describe_experiment(experiment: Experiment) -> dict[str, Any]:
    state = "stopped" if experiment.stopped else "running"
    return experiment.model_dump() | {"state": state, "control": next(iter(experiment.variants))}
