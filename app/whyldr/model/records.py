"""What a training is asked for, and what it found. Both are stored with the model, under these field names."""

from collections.abc import Iterable, Mapping, Sequence
from numbers import Real
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from whyldr.components import METHODS, Component
from whyldr.errors import InvalidError
from whyldr.schema.schema import Schema
from whyldr.tasks import ITEMS, get_tasks

Preset = Literal["auto", "h", "hm"]
SplitKind = Literal["random", "date", "last visit"]
MAX_MANUAL_WEIGHT = 1_000_000


class ComponentRecord(BaseModel, frozen=True):
    """A component's config, with what training found of it."""

    name: str
    task: str = ITEMS
    method: str
    path: str
    profiles: tuple[str, ...] = ()
    k: int = Field(0, description="The number of neighbors, for a method that has them")
    hyperparameters: dict[str, Any] = {}
    kept: bool = True
    reason: str = ""
    alpha: float = 0
    power: float = Field(1, description="The curve: the scaled score is raised to ½, 1 or 2")
    typical_best: float | None = Field(
        None, description="The scale of its scores, where only validation can measure it"
    )
    entropy: float | None = None
    alone: float | None = Field(None, description="Validation NDCG@10 of the component on its own")

    @classmethod
    def describe(cls, component: Component, **findings: Any) -> Self:
        settings = component.model_dump()
        fields = {name: settings.pop(name) for name in ("task", "path", "profiles", "k") if name in settings}
        return cls(name=component.name, method=component.method, hyperparameters=settings, **fields, **findings)

    def get_component(self) -> Component:
        settings = self.hyperparameters | ({"k": self.k} if self.k else {})
        return METHODS[self.method](path=self.path, task=self.task, profiles=self.profiles, **settings)


class TrainingConfig(BaseModel, frozen=True):
    preset: Preset = "auto"
    seed: int = Field(0, ge=0, lt=2**63)
    budget: float = Field(4, gt=0, le=1e6, description="Discovery's estimated work for one list, in millions of steps")
    k: int = 0  # for the paper's components; 0 for their own number
    added: tuple[ComponentRecord, ...] = ()
    removed: tuple[str, ...] = ()


class ValidationMetrics(BaseModel, frozen=True):
    """Accuracy on the held-out events that α was learned from. Precision and recall are for lists of 1 to 10."""

    lists: int
    ndcg: float
    popular_ndcg: float
    precision: list[float]
    recall: list[float]
    split: SplitKind = "random"
    session_knn_ndcg: float | None = Field(None, description="For the visit task, that of session kNN on its own")
    logit_scale: float | None = Field(None, description="Where Σ|α| is 1, score × this is an item's log-likelihood")


def translate_records(records: Sequence[ComponentRecord], old: Schema, new: Schema) -> list[ComponentRecord]:
    """Those that still apply. A later load can make a path's short spelling ambiguous, or change the target.

    Raises InvalidError if `new` lacks a relation that a kept component reads.
    """
    translated, tasks = [], get_tasks(new)
    for record in (record for record in records if record.task in tasks):
        try:
            component = _respell_component(record.get_component(), old, new)
            path, _ = component.parse_path(new), component.parse_profiles(new)
        except InvalidError as error:
            if record.kept:
                raise InvalidError(f"The data lacks a path of the component {record.name}. {error}") from None
            continue
        if component.accepts_path(path, tasks[record.task]):
            spelling = {"name": component.name, "path": component.path, "profiles": component.profiles}
            translated.append(record.model_copy(update=spelling))
    return translated


def _respell_component(component: Component, old: Schema, new: Schema) -> Component:
    try:
        component.parse_path(new), component.parse_profiles(new)
    except InvalidError:
        spelling = component.create(new, component.parse_path(old), component.parse_profiles(old))
        return component.model_copy(update={"path": spelling.path, "profiles": spelling.profiles})
    return component


def get_weights(records: Iterable[ComponentRecord], task: str = ITEMS) -> dict[str, float]:
    return {record.name: record.alpha for record in records if record.kept and record.task == task}


def apply_weights(
    records: Sequence[ComponentRecord], weights: Mapping[str, float], task: str = ITEMS
) -> tuple[ComponentRecord, ...]:
    """With manual α. Components that `weights` leaves out keep theirs."""
    if not (current := get_weights(records, task)):
        tasks = list(dict.fromkeys(record.task for record in records if record.kept))
        raise InvalidError(f"The model has no weights for {task!r}. Choose from {', '.join(tasks)}.", choices=tasks)
    for name, alpha in weights.items():
        if name not in current:
            raise InvalidError(
                f"The model has no component {name!r}. Choose from {', '.join(current)}.", choices=list(current)
            )
        if not (isinstance(alpha, Real) and abs(alpha) <= MAX_MANUAL_WEIGHT):
            raise InvalidError(
                f"The weight of {name} must be between -{MAX_MANUAL_WEIGHT:,} and {MAX_MANUAL_WEIGHT:,}."
            )
    if not any((current | dict(weights)).values()):
        raise InvalidError("At least one weight must differ from 0.")
    return tuple(
        record.model_copy(update={"alpha": float(weights[record.name])})
        if record.kept and record.task == task and record.name in weights
        else record
        for record in records
    )
