"""The response bodies of the admin routes."""

from typing import Any, Literal

from pydantic import BaseModel, Field

from whyldr.api.responses import Labelled, Named
from whyldr.learning.comparison import Comparison
from whyldr.model.records import ComponentRecord, ValidationMetrics


class QueuedJob(BaseModel):
    job: str = Field(examples=["3"])


class Job(BaseModel):
    id: str
    name: str
    state: Literal["queued", "running", "done", "failed", "cancelled"]
    created: float
    progress: str | None = None
    model: int | None = Field(None, description="The version that it made")
    superseded_by: int | None = Field(None, description="An admin chose this version meanwhile, so `model` is inactive")
    rejection: str | None = Field(None, description="Why this automatic retraining's `model` was not activated")
    comparison: Comparison | None = Field(None, description="The result of POST /admin/models/compare")
    error: str | None = None


class Metapaths(BaseModel):
    model: int
    metapaths: list[ComponentRecord]


class Weights(BaseModel):
    model: int
    weights: dict[str, float] = Field(examples=[{"walk:UTR": 0.3}])


class Pruning(BaseModel):
    on_next_training: bool = Field(description="One more activated training would delete the version")
    expires: float | None = Field(description="When it is deleted if no other version is made; null for never")


class Version(BaseModel):
    version: int
    created: float = Field(description="Seconds since 1970")
    cause: str = Field(description="train, retrain, weights set, clear weights, or add, remove or import NAME")
    based_on: int | None = Field(description="The version that was active when it was made")
    activated: bool = Field(description="It has been active at some time")
    rejection: str | None = Field(description="Why this automatic retraining was not activated")
    by_hand: bool = Field(description="An admin set its weights")
    manual_tasks: list[str] = Field(description="The blends whose α an admin set")
    pruning: Pruning
    preset: str
    seed: int
    budget: float
    added: list[str] = Field(description="Components that an admin added")
    removed: list[str]
    weights: dict[str, float]
    blends: dict[str, dict[str, float]] = Field(description="By task, each component's α")
    figures: dict[str, ValidationMetrics] = Field(description="By task: items, visit, new-items, repeat and others")


class Versions(BaseModel):
    active: int | None
    rejected: int | None = Field(description="The latest rejected retraining, until it or a later one is activated")
    rejection_deadline: float | None = Field(None, description="When `rejected` is activated, if no later one is")
    models: list[Version]


class MetapathPreview(BaseModel):
    path: str
    component: str | None = Field(description="What adding it would make; null if it cannot recommend")
    refusal: str | None = Field(description="Why `component` is null")
    methods: list[str]
    method_refusals: dict[str, str] = Field(description="For those of `methods` that cannot be added, the cause")
    costly_methods: list[str] = Field(description="Those of `methods` whose projection would exceed `entry_limit`")
    plan: list[str]
    cypher: str
    browser: str | None
    walks: float
    entries: int = Field(description="Estimated")
    entry_limit: int
    entropy: float
    samples: list[list[Labelled]]


class WeightedNode(Named):
    weight: float


class NeighborGroup(BaseModel):
    path: str
    relations: list[str]
    label: str
    count: int
    nodes: list[WeightedNode]


class Profile(Labelled):
    properties: dict[str, Any]
    neighbours: list[NeighborGroup]


class Matches(BaseModel):
    nodes: list[Labelled]
