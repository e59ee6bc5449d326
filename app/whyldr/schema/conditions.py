"""The `where` grammar, which filters a table's rows and a list's items alike."""

import operator
import re
from typing import Any, NamedTuple

NUMBER = re.compile(r"-?\d+(\.\d+)?")
DATE = re.compile(r"\d{4}-\d\d-\d\d([T ].+)?")
OPERATORS = {
    "=": operator.eq,
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}


class Condition(NamedTuple):
    column: str
    test: str
    value: str


def parse_condition(text: Any) -> Condition:
    """Raises ValueError."""
    parts = re.fullmatch(r"([^<>=!]+)([<>!=]=|[<>=])\s*([^<>=\s].*)", str(text).strip())
    if not parts:
        raise ValueError(f'write a column, one of = != < <= > >=, and a value, as "rating >= 4", not {text!r}')
    column, test, value = parts[1].rstrip(), parts[2], parts[3]
    if test[0] in "<>" and not (NUMBER.fullmatch(value) or DATE.fullmatch(value)):
        raise ValueError(f"{test} compares numbers or dates such as 2024-01-31, and {value!r} is neither")
    return Condition(column, test, value)
