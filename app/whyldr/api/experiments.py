"""Admin routes for experiments."""

from typing import Literal

from fastapi import APIRouter
from pydantic import BaseModel, Field

from whyldr.api import admin
from whyldr.api.common import KEYED, Segment, Served
from whyldr.api.scenarios import Counts
from whyldr.experiments.definitions import Experiment, ExperimentDefinition, Name, Variant
from whyldr.service.scenarios import experiments

router = APIRouter(prefix="/admin", tags=["Experiments"], dependencies=KEYED, responses=admin.router.responses)


class Adoption(BaseModel, extra="forbid"):
    adopt: Name | None = Field(None, description="The variant that becomes the scenario's own")


class StoredExperiment(Experiment, frozen=True):
    state: Literal["running", "stopped"]
    control: str


class Experiments(BaseModel):
    experiments: list[StoredExperiment]


class Estimate(BaseModel):
    user_count: int
    lift: float | None = Field(description="Over the control, per user: 0.1 is 10% more")
    interval: tuple[float, float] | None = Field(description="Holds the true lift at every look, with 95% confidence")


class DayEstimate(Estimate):
    day: str = Field(description="The estimate is of all data up to its end, in UTC", examples=["2027-01-31"])


class VariantResult(Estimate, Counts, Variant):
    clicks_per_user: float
    conversions_per_user: float
    value_per_user: float
    by_day: list[DayEstimate]


class ExperimentResult(StoredExperiment, frozen=True):
    variants: dict[str, VariantResult]  # type: ignore[assignment]
    winner: str | None
    sample_ratio_mismatch: bool = Field(description="The numbers of users do not fit the shares, so nothing wins")
    summary: str = Field(description="One sentence on what is known")


@router.get("/experiments")
def list_experiments(service: Served) -> Experiments:
    """Every experiment, newest first."""
    return Experiments.model_validate({"experiments": experiments.list_experiments(service.database)})


@router.post("/experiments", status_code=201)
def start_experiment(definition: ExperimentDefinition, service: Served) -> StoredExperiment:
    """Splits a scenario's users between variants."""
    return StoredExperiment(**experiments.start_experiment(service.scenarios, definition))


@router.get("/experiments/{name}")
def get_experiment(name: Segment, service: Served) -> ExperimentResult:
    """The result so far, which may be read as often as you like."""
    return ExperimentResult(**experiments.compute_result(service.scenarios, name))


@router.post("/experiments/{name}/stop")
def stop_experiment(name: Segment, service: Served, body: Adoption | None = None) -> ExperimentResult:
    """Stores the final result. Adopting a variant that has a `model` activates that version."""
    return ExperimentResult(**experiments.stop_experiment(service.scenarios, name, body.adopt if body else None))
