"""The options of every list, in HTTP, the command line, export and Python."""

import math
import re
from collections.abc import Callable, Collection, Iterable, Mapping
from difflib import get_close_matches
from functools import lru_cache
from numbers import Real
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, ValidationError, model_validator

from whyldr import limits
from whyldr.errors import InvalidError
from whyldr.schema.conditions import parse_conditions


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


@lru_cache(maxsize=256)
def is_node_reference(selector: str) -> bool:
    """Whether it is `Label:id`, and not a condition."""
    return bool(re.match(r"[^<>=!:]+:", selector))


@lru_cache(maxsize=256)
def parse_boost(text: str) -> tuple[float, str]:
    """The factor, and the condition or linked node. Raises ValueError."""
    factor_text, _, selector = (part.strip() for part in text.partition(":"))
    factor = float(factor_text) if re.fullmatch(r"(\d+\.?\d*|\.\d+)(e[+-]?\d+)?", factor_text) else math.nan
    if math.isnan(factor) or not selector:
        raise ValueError(
            f"write a factor and a condition or a node, as `2:brand = Acme` or `0.5:Category:Tea`, not {text!r:.200}"
        )
    if not 1 / limits.BOOST_FACTOR <= factor <= limits.BOOST_FACTOR:
        raise ValueError(
            f"the factor of {text!r:.200} must be from {1 / limits.BOOST_FACTOR} to {limits.BOOST_FACTOR:,}"
        )
    try:
        is_node_reference(selector) or parse_conditions(selector)
    except ValueError as error:
        raise ValueError(f"in {text!r:.200}, {error}") from None
    return factor, selector


@lru_cache(maxsize=256)
def parse_cap(text: str) -> tuple[int, str]:
    """The largest count, and the type or property. Raises ValueError."""
    if not (match := re.fullmatch(r"\s*0*([1-9][0-9]{0,8})\s*:\s*(\S.*)", text, re.DOTALL)):
        raise ValueError(f"write a count of at least 1 and a type or a property, as `2:Brand`, not {text!r:.200}")
    return int(match[1]), match[2].rstrip()


def describe_fault(fault: Mapping[str, Any], subject: str) -> str:
    """One of pydantic's errors as a sentence that names the value."""
    message, value = fault["msg"].removeprefix("Value error, "), fault.get("input")
    if fault["type"] not in ("value_error", "json_invalid") and isinstance(value, str | int | float):
        message += f", not {value!r:.100}"
    return f"{subject}{': ' * bool(subject)}{message}{'' if message.endswith(('.', '?')) else '.'}"


def _check_with(parse: Callable[[str], Any]) -> AfterValidator:
    return AfterValidator(lambda text: parse(text) and text)


def suggest_name(name: str, choices: Collection[str]) -> str:
    """A sentence with the nearest of the `choices`, or else all of them."""
    if matches := get_close_matches(name[:100], choices, 1):
        return f"Did you mean {matches[0]!r}?"
    return f"Choose from {', '.join(sorted(choices)[:30])}." if choices else "There is none."


_BoundedId = Annotated[str, Field(min_length=1, max_length=limits.ID_BYTES)]
Id = Annotated[_BoundedId, BeforeValidator(convert_id, json_schema_input_type=_BoundedId | int)]
Ids = Annotated[list[Id], Field(max_length=limits.BATCH_ROWS, fail_fast=True)]
Filters = Annotated[list[Id], Field(max_length=limits.FILTERS)]
_FILTER_COUNT = Field(max_length=limits.FILTERS)
Conditions = Annotated[list[Annotated[_BoundedId, _check_with(parse_conditions)]], _FILTER_COUNT]
Boosts = Annotated[list[Annotated[_BoundedId, _check_with(parse_boost)]], _FILTER_COUNT]
Caps = Annotated[list[Annotated[_BoundedId, _check_with(parse_cap)]], _FILTER_COUNT]


class ListOptions(BaseModel, frozen=True, extra="forbid"):
    n: int = Field(10, ge=1, le=limits.LIST_LENGTH, description="The length of the list")
    offset: int = Field(0, ge=0, le=2**31, description="How many of the best to skip")
    exclude: Ids = Field(default_factory=list, description="Ids to leave out")
    candidates: Ids | None = Field(None, description="Only these ids")
    tag: Filters = Field(
        default_factory=list, description="Only those with every one of these tags, each by id or by name"
    )
    linked: Filters = Field(
        default_factory=list, description="Only those linked to every one of these nodes, each as `Label:id`"
    )
    linked_any: Filters = Field(default_factory=list, description="Only those linked to at least one of these nodes")
    not_linked: Filters = Field(default_factory=list, description="Only those linked to none of these nodes")
    where: Conditions = Field(
        default_factory=list, description="Conditions on properties that must all hold, as `year >= 2010`"
    )
    hide: Filters = Field(
        default_factory=list, description="Leave out those where any of these properties is true, as `hidden` does"
    )
    exclude_seen: bool | None = Field(None, description="Whether to leave out what the user has; overrides `seen`")
    keep_candidates: bool = Field(
        False, description="List all `candidates` that pass the filters, seen or unknown last"
    )
    boost: Boosts = Field(
        default_factory=list, description="A factor and a condition or a linked node, as `2:brand = Acme`"
    )
    boost_by: _BoundedId | None = Field(None, description="Rank by the likelihood times this number property")
    rotation: float = Field(0, ge=0, le=1, description="From 0 to 1: how much to lower what was shown and ignored")
    pin: list[Id] = Field(
        default_factory=list, max_length=limits.PINS, description="Ids that lead the first page, in this order"
    )
    max_per: Caps = Field(
        default_factory=list, description="At most so many of a page share a linked node or a value, as `2:Brand`"
    )
    diversity: float = Field(0, ge=0, le=1, description="From 0 to 1: how much score to trade for variety")
    new_item_count: int = Field(0, ge=0, le=limits.LIST_LENGTH, description="Positions on each page for new items")
    fields: Filters = Field(default_factory=list, description="Properties to add to each item")
    reason: bool = Field(False, description="Add one line for a customer, on why each item is there")
    explain: bool = Field(False, description="Add each component's contribution, and the paths behind them")
    scenario: _BoundedId | None = Field(None, description="Apply this scenario's options, and log the list as shown")

    @property
    def lists_unscored_items(self) -> bool:
        return bool(self.pin or self.keep_candidates)

    def merge(self, stored: ListOptions | None) -> ListOptions:
        """These options in place of the `stored` ones, where they were given. Raises InvalidError."""
        merged = self if stored is None else stored
        if stored is not None and (names := self.model_fields_set & _REPLACING_OPTIONS):
            merged = stored.model_copy(update={name: getattr(self, name) for name in names})
        if merged.max_per and merged.offset > limits.CAP_OFFSET:
            raise InvalidError(
                f"offset: with `max_per` it may be at most {limits.CAP_OFFSET:,}, not {merged.offset:,}."
            )
        if not merged.keep_candidates:
            return merged
        if merged.candidates is None:
            raise InvalidError("keep_candidates=true: it needs `candidates`.")
        has_length = "n" in merged.model_fields_set
        return merged if has_length else merged.model_copy(update={"n": max(len(merged.candidates), 1)})

    @model_validator(mode="before")
    @classmethod
    def _check_names(cls, given: Any) -> Any:
        names = cls.model_fields
        for name in given if isinstance(given, dict) else ():
            if name not in names:
                raise ValueError(f"there is no option {name[:100]!r}. {suggest_name(name, names)}")
        return given

    @classmethod
    def parse(cls, /, **options: Any) -> Self:
        """For Python and the command line, where one value stands for a list of it. Raises InvalidError."""
        options = {name: value for name, value in options.items() if value is not None or name not in cls.model_fields}
        options |= {name: parse_ids(options[name], name) for name in LIST_VALUED_OPTIONS.intersection(options)}
        try:
            return cls(**options)
        except ValidationError as error:
            fault = error.errors()[0]
            raise InvalidError(describe_fault(fault, "".join(map(str, fault["loc"][:1])))) from None


_REPLACING_OPTIONS = frozenset(ListOptions.model_fields) - {"scenario"}
LIST_VALUED_OPTIONS = frozenset(
    {name for name, field in ListOptions.model_fields.items() if field.default_factory} | {"candidates"}
)
ITEM_OPTIONS = ("boost", "boost_by", "rotation", "pin", "max_per", "diversity", "new_item_count", "scenario")
