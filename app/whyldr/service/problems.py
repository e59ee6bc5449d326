"""What needs an admin's attention, for `whyldr status`."""

from functools import partial
from typing import NamedTuple

from whyldr.events.targets import describe_target_problem
from whyldr.service.scenarios.scenarios import list_scenario_problems
from whyldr.service.versions import registry, retention
from whyldr.service.versions.model_files import open_recommender
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.records import metadata


class Problems(NamedTuple):
    target_problem: str | None = None
    scenario_problems: tuple[str, ...] = ()
    rejection_deadline: float | None = None


def find_problems(database: Database, settings: Settings) -> Problems:
    schema, active = metadata.read_state(database).schema, registry.get_active(database)
    rejected = registry.find_rejected(registry.read_versions(database))
    return Problems(
        describe_target_problem(schema) if schema else None,
        tuple(list_scenario_problems(database, partial(open_recommender, database, settings))) if active else (),
        retention.get_rejection_deadline(active, rejected, settings) if active and rejected else None,
    )
