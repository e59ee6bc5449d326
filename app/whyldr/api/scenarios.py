"""Admin routes for scenarios."""

from fastapi import APIRouter
from pydantic import BaseModel, Field

from whyldr.api import admin
from whyldr.api.common import KEYED, Segment, Served
from whyldr.api.responses import Written
from whyldr.experiments.definitions import Scenario
from whyldr.service.scenarios import scenarios

router = APIRouter(prefix="/admin", tags=["Scenarios"], dependencies=KEYED, responses=admin.router.responses)


class StoredScenario(Scenario, frozen=True):
    name: str = Field(examples=["home"])
    experiment: str | None = Field(description="The one that is running")
    problems: list[str] = Field(description="The nodes and properties that it names, and the graph now lacks")


class Scenarios(BaseModel):
    scenarios: list[StoredScenario]


class Counts(BaseModel):
    list_count: int
    click_count: int
    conversion_count: int
    value: float


class Rates(Counts):
    click_rate: float = Field(description="Clicks per list")
    conversion_rate: float = Field(description="Conversions per list")
    value_per_list: float


class DayRates(Rates):
    day: str = Field(description="Of the lists, in UTC", examples=["2027-01-31"])


class PositionRates(Rates):
    position: int = Field(description="From 1, with the page's offset")


class ScenarioMetrics(Rates):
    scenario: str
    value_property: str | None
    by_day: list[DayRates]
    by_position: list[PositionRates]


@router.get("/scenarios")
def list_scenarios(service: Served) -> Scenarios:
    """Every scenario, by name."""
    return Scenarios.model_validate({"scenarios": scenarios.list_scenarios(service.scenarios)})


@router.get("/scenarios/{name}")
def get_scenario(name: Segment, service: Served) -> StoredScenario:
    """One scenario."""
    return StoredScenario(**scenarios.describe_scenario(service.scenarios, name))


@router.put("/scenarios/{name}")
def put_scenario(name: Segment, scenario: Scenario, service: Served) -> StoredScenario:
    """Creates or replaces a scenario. Every worker applies it within a second."""
    return StoredScenario(**scenarios.save_scenario(service.scenarios, name, scenario))


@router.delete("/scenarios/{name}")
def delete_scenario(name: Segment, service: Served) -> Written:
    """Deletes a scenario. Its log stays, and counts again if the name is reused."""
    scenarios.delete_scenario(service.scenarios, name)
    return Written(changed=True)


@router.get("/scenarios/{name}/metrics")
def get_scenario_metrics(name: Segment, service: Served) -> ScenarioMetrics:
    """Lists, clicks, conversions and value: in all, by day and by position."""
    return ScenarioMetrics(**scenarios.compute_metrics(service.scenarios, name)[0])
