"""The nodes of one type: ids, display names and typed properties."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta
from typing import Any, Literal

import numpy as np

from whyldr.graph.strings import StringArray

type PropertyType = Literal["boolean", "number", "text", "date"]
type PropertyValue = bool | int | float | str | date
CREATION_TIME = "time"  # the date property that says when a node was created
MAX_EXACT_INTEGER = 2**53  # of a float64
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


def get_property_type(value: Any) -> PropertyType | None:
    """None for a value that no column holds, such as a list."""
    if isinstance(value, bool):
        return "boolean"
    if isinstance(value, int | float):
        return "number"
    return "text" if isinstance(value, str) else "date" if isinstance(value, date) else None


def convert_to_number(value: Any) -> float:
    """A date becomes seconds since 1970. One with no time zone is UTC."""
    if not isinstance(value, date):
        return float(value)
    instant = value if isinstance(value, datetime) else datetime(value.year, value.month, value.day)
    return instant.replace(tzinfo=instant.tzinfo or UTC).timestamp()


@dataclass(frozen=True, eq=False)
class PropertyColumn:
    type: PropertyType
    values: np.ndarray  # float64, and NaN where a node has none. For text, the row in `dictionary`.
    dictionary: StringArray  # sorted
    remainders: np.ndarray | None = None  # what rounding to `values` took from integers past MAX_EXACT_INTEGER

    @classmethod
    def encode(cls, values: list[Any]) -> PropertyColumn | None:
        """Takes the commonest type among `values`, and treats values of any other as missing."""
        types = [get_property_type(value) for value in values]
        if not (column_type := max(sorted(filter(None, set(types))), key=types.count, default=None)):
            return None
        values = [value if own_type == column_type else None for value, own_type in zip(values, types, strict=True)]
        texts = sorted(set(values) - {None}) if column_type == "text" else []
        convert = {text: row for row, text in enumerate(texts)}.__getitem__ if texts else convert_to_number
        numbers = np.array([np.nan if value is None else convert(value) for value in values], np.float64)
        remainders = np.zeros(len(values), np.int16)
        for row in np.flatnonzero(abs(numbers) >= MAX_EXACT_INTEGER).tolist():
            remainders[row] = values[row] - int(numbers[row]) if abs(numbers[row]) <= 2**64 else 0
        return cls(column_type, numbers, StringArray.encode(texts), remainders if remainders.any() else None)

    def filter_rows(self, mask: np.ndarray) -> PropertyColumn:
        remainders = None if self.remainders is None else self.remainders[mask]
        return replace(self, values=self.values[mask], remainders=remainders)

    def get_value(self, row: int) -> PropertyValue | None:
        if row >= len(self.values) or np.isnan(number := float(self.values[row])):
            return None
        match self.type:
            case "boolean":
                return bool(number)
            case "text":
                return self.dictionary[int(number)]
            case "date":
                return EPOCH + timedelta(seconds=number)
        remainder = 0 if self.remainders is None else int(self.remainders[row])
        return int(number) + remainder if number.is_integer() else number


@dataclass(frozen=True, eq=False)
class NodeTable:
    """Rows are sorted by id, so the order of loading leaves no trace."""

    ids: StringArray
    names: StringArray  # "" for a node without one
    properties: dict[str, PropertyColumn] = field(default_factory=dict)

    @classmethod
    def encode(
        cls, ids: Iterable[str], names: Iterable[str | None] | None = None, properties: Mapping[str, list[Any]] = {}
    ) -> NodeTable:
        """`ids` must be sorted."""
        encoded_ids = StringArray.encode(ids)
        encoded_names = (
            StringArray.create_blank(len(encoded_ids))
            if names is None
            else StringArray.encode(name or "" for name in names)
        )
        columns = {name: column for name, values in properties.items() if (column := PropertyColumn.encode(values))}
        return cls(encoded_ids, encoded_names, columns)

    def filter_rows(self, mask: np.ndarray) -> NodeTable:
        columns = {name: column.filter_rows(mask) for name, column in self.properties.items()}
        return NodeTable(self.ids.filter_rows(mask), self.names.filter_rows(mask), columns)
