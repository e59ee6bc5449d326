"""The options of every list, in HTTP, the command line, export and Python."""

from collections.abc import Collection, Iterable
from difflib import get_close_matches
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, model_validator

from whyldr import limits
from whyldr.errors import InvalidError
from whyldr.schema.conditions import parse_condition


def convert_id(value: Any) -> Any:
    return str(value) if hasattr(value, "__index__") and not isinstance(value, bool) else value


def parse_id(value: Any, parameter: str) -> str:
    """For Python. A whole float is an integer, as pandas makes those of a column with missing values."""
    if isinstance(value, Real) and not hasattr(value, "__index__") and float(value).is_integer():
        return str(int(float(value)))
    if not (isinstance(value, str) or (isinstance(value, Real) and isinstance(convert_id(value), str))):
        raise InvalidError(f"{parameter}: an id must be a string or an integer, not {repr(value)[:100]}.")
    return str(value)


def parse_ids(values: Any, parameter: str) -> list[str]:
    """One id stands for a list of it."""
    if hasattr(values, "columns"):
        raise InvalidError(f"{parameter}: expected ids, not a {type(values).__name__}. Pass one of its columns.")
    is_collection = isinstance(values, Iterable) and not isinstance(values, str | bytes)
    return [parse_id(value, parameter) for value in (values if is_collection else [values])]


def _check_condition(text: str) -> str:
    parse_condition(text)
    return text


def suggest_name(name: str, choices: Collection[str]) -> str:
    """A sentence with the nearest of the `choices`, or else all of them."""
    if matches := get_close_matches(name[:100], choices, 1):
        return f"Did you mean {matches[0]!r}?"
    return f"Choose from {', '.join(sorted(choices)[:30])}." if choices else "There is none."


_BoundedId = Annotated[str, Field(min_length=1, max_length=limits.ID_BYTES)]
Id = Annotated[_BoundedId, BeforeValidator(convert_id, json_schema_input_type=_BoundedId | int)]
Ids = Annotated[list[Id], Field(max_length=limits.BATCH_ROWS, fail_fast=True)]
Filters = Annotated[list[Id], Field(max_length=limits.FILTERS)]
Conditions = Annotated[list[Annotated[_BoundedId, AfterValidator(_check_condition)]], Field(max_length=limits.FILTERS)]


class ListOptions(BaseModel, frozen=True, extra="forbid"):
    n: int = Field(10, ge=1, le=limits.LIST_LENGTH, description="The length of the list")
    offset: int = Field(0, ge=0, le=2**31, description="How many of the best to skip")
    exclude: Ids = Field([], description="Ids to leave out")
    candidates: Ids | None = Field(None, description="Only these ids")
    tag: Filters = Field([], description="Only those with every one of these tags, each by id or by name")
    linked: Filters = Field([], description="Only those linked to every one of these nodes, each as `Label:id`")
    linked_any: Filters = Field([], description="Only those linked to at least one of these nodes")
    not_linked: Filters = Field([], description="Only those linked to none of these nodes")
    where: Conditions = Field([], description="Conditions on properties that must all hold, as `year >= 2010`")
    hide: Filters = Field([], description="Leave out those where any of these properties is true, as `hidden` does")
    exclude_seen: bool | None = Field(None, description="Whether to leave out what the user has; overrides `seen`")
    diversity: float = Field(0, ge=0, le=1, description="From 0 to 1: how much score to trade for variety")
    new_item_count: int = Field(0, ge=0, le=limits.LIST_LENGTH, description="Positions on each page for new items")
    fields: Filters = Field([], description="Properties to add to each item")
    reason: bool = Field(False, description="Add one line for a customer, on why each item is there")
    explain: bool = Field(False, description="Add each component's contribution, and the paths behind them")

    @model_validator(mode="before")
    @classmethod
    def _check_names(cls, given: Any) -> Any:
        for name in given if isinstance(given, dict) else ():
            if name not in cls.model_fields:
                raise ValueError(f"there is no option {name[:100]!r}. {suggest_name(name, cls.model_fields)}")
        return given

    @classmethod
    def parse(cls, **options: Any) -> Self:
        """For Python and the command line, where one value stands for a list of it. Raises InvalidError."""
        for name in LIST_VALUED_OPTIONS.intersection(options):
            if (value := options.pop(name)) is not None:
                options[name] = parse_ids(value, name)
        try:
            return cls(**options)
        except ValidationError as error:
            fault = error.errors()[0]
            location = "".join(f"{name}: " for name in fault["loc"][:1])
            message = fault["msg"].removeprefix("Value error, ")
            raise InvalidError(f"{location}{message}{'' if message[-1] in '.?' else '.'}") from None


LIST_VALUED_OPTIONS = frozenset(
    {"exclude", "candidates", "tag", "linked", "linked_any", "not_linked", "where", "hide", "fields"}
)
