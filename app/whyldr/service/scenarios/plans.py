"""Stored scenarios, parsed once into what each of their lists needs."""

from collections.abc import Mapping
from typing import Any, NamedTuple

from whyldr.errors import NotFoundError
from whyldr.experiments.definitions import Experiment, Scenario, Variant
from whyldr.lists.options import ITEM_OPTIONS, LIST_VALUED_OPTIONS, ListOptions, parse_ids, suggest_name
from whyldr.store.connection.database import Transaction
from whyldr.store.records import scenarios

_ADDED_FILTERS = LIST_VALUED_OPTIONS - {*ITEM_OPTIONS, "fields", "candidates", "linked_any"}
_RULES = frozenset(ITEM_OPTIONS) - {"scenario"}


class VariantPlan(NamedTuple):
    name: str | None  # None outside an experiment
    options: ListOptions
    model: int | None
    is_holdout: bool


class ScenarioPlan(NamedTuple):
    name: str
    scenario: Scenario
    default: VariantPlan
    experiment: Experiment | None  # the running one
    variants: dict[str, VariantPlan]
    versions: set[int]


def read_plans(transaction: Transaction) -> dict[str, ScenarioPlan]:
    return {
        row["name"]: build_plan(
            row["name"],
            Scenario.model_validate_json(row["record"]),
            row["experiment"] and Experiment.model_validate_json(row["experiment"]),
        )
        for row in scenarios.read_scenarios(transaction)
    }


def get_plan(plans: Mapping[str, ScenarioPlan], name: str) -> ScenarioPlan:
    if name not in plans:
        raise NotFoundError(f"There is no scenario {name[:100]!r}. {suggest_name(name, plans)}")
    return plans[name]


def build_plan(name: str, scenario: Scenario, experiment: Experiment | None = None) -> ScenarioPlan:
    """Raises InvalidError for wrong options."""
    variants = experiment.variants if experiment else {}
    plans = {key: plan_variant(key, scenario, variant) for key, variant in variants.items()}
    versions = experiment.versions if experiment else set()
    return ScenarioPlan(name, scenario, plan_variant(None, scenario, Variant()), experiment, plans, versions)


def plan_variant(name: str | None, scenario: Scenario, variant: Variant) -> VariantPlan:
    applied = apply_variant(scenario, variant)
    options = ListOptions.parse(**applied.options)
    return VariantPlan(name, remove_rules(options) if applied.holdout else options, variant.model, applied.holdout)


def apply_variant(scenario: Scenario, variant: Variant) -> Scenario:
    """The variant's filters add to the scenario's, so that it cannot bring back what is sold out."""
    options: dict[str, Any] = scenario.options | variant.options
    for name in _ADDED_FILTERS.intersection(scenario.options, variant.options):
        values = [*scenario.options[name], *parse_ids(variant.options[name] or [], name)]
        options[name] = list(dict.fromkeys(values))
    return Scenario(
        options=ListOptions.parse(**options).model_dump(exclude_unset=True),
        value_property=scenario.value_property,
        holdout=scenario.holdout if variant.holdout is None else variant.holdout,
    )


def remove_rules[Options: ListOptions](options: Options) -> Options:
    """For a holdout, which keeps the filters and nothing that changes the order."""
    if _RULES.isdisjoint(options.model_fields_set):
        return options
    return options.model_validate(options.model_dump(exclude_unset=True, exclude=set(_RULES)))
