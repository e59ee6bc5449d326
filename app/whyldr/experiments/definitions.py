"""Scenarios and experiments as admins define them, and the assignment of users to variants. Field names are stored."""

from bisect import bisect_right
from functools import cached_property
from hashlib import blake2b
from itertools import accumulate
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_validator

MAX_SCENARIOS = 200
MAX_VARIANTS = 10
MIN_SHARE = 0.001
SHARE_TOLERANCE = 0.011  # so that three shares of 0.33 are accepted
NAME_PATTERN = r"^[A-Za-z0-9][A-Za-z0-9_.-]{0,63}$"

Name = Annotated[str, Field(pattern=NAME_PATTERN)]
Metric = Literal["clicks", "conversions", "value"]


class Scenario(BaseModel, frozen=True, extra="forbid"):
    options: dict[str, Any] = Field({}, description="List options", examples=[{"n": 5, "rotation": 0.5}])
    value_property: str | None = Field(None, description="The items' number property that a conversion is worth")
    holdout: bool = Field(False, strict=True, description="Serve the trending list under the same filters")


class Variant(BaseModel, frozen=True, extra="forbid"):
    options: dict[str, Any] = Field({}, description="Filters add to the scenario's, and others replace them")
    model: int | None = Field(None, ge=1, lt=2**63, strict=True, description="A version. By default, the active one.")
    share: float | None = Field(None, ge=MIN_SHARE, lt=1, description="Of users. Variants with none split the rest.")
    holdout: bool | None = Field(None, strict=True, description="Serve the trending list under the same filters")


class ExperimentDefinition(BaseModel, frozen=True, extra="forbid"):
    name: Name = Field(examples=["more-variety"])
    scenario: str = Field(examples=["home"])
    metric: Metric = "clicks"
    variants: dict[Name, Variant] = Field(
        min_length=2,
        max_length=MAX_VARIANTS,
        description="The first is the control",
        examples=[{"a": {}, "b": {"options": {"diversity": 0.5}}}],
    )

    @field_validator("variants")
    @classmethod
    def _fill_shares(cls, variants: dict[str, Variant]) -> dict[str, Variant]:
        shares = [variant.share for variant in variants.values() if variant.share]
        total, missing_count = sum(shares), len(variants) - len(shares)
        if missing_count and (1 - total) / missing_count < MIN_SHARE:
            raise ValueError(f"the shares sum to {total:g}, which leaves no users for the variants without one")
        if not missing_count and abs(total - 1) > SHARE_TOLERANCE:
            raise ValueError(f"the shares sum to {total:g}, and must sum to 1")
        return {
            name: variant.model_copy(update={"share": variant.share or (1 - total) / missing_count})
            for name, variant in variants.items()
        }


class Experiment(ExperimentDefinition, frozen=True):
    value_property: str | None = None  # the scenario's, at the start
    started: float = Field(description="Seconds since 1970")
    stopped: float | None = None
    adopted: str | None = None

    @property
    def versions(self) -> set[int]:
        return {variant.model for variant in self.variants.values() if variant.model}

    @property
    def shares(self) -> list[float]:
        shares = [variant.share or 0 for variant in self.variants.values()]
        return [share / sum(shares) for share in shares]

    @cached_property
    def _hash_ranges(self) -> tuple[list[str], list[bytes]]:
        """The variants' names, and the digest at which each but the first starts."""
        return list(self.variants), [(int(total * 2**64) - 1).to_bytes(8) for total in accumulate(self.shares[:-1])]

    def assign_variant(self, user: str | None) -> str:
        """The same in every process, and independent between experiments. With no `user`, the control."""
        names, starts = self._hash_ranges
        if user is None:
            return names[0]
        return names[bisect_right(starts, blake2b(f"{self.name}:{user}".encode(), digest_size=8).digest())]
