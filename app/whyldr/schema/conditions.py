"""The `where` grammar, which filters a table's rows and a list's items alike.

conditions = condition {("and" | "&" | "&&") condition}
condition  = column ("=" | "==" | "!=" | "<" | "<=" | ">" | ">=") value

A value may be in single or double quotes, within which that quote is doubled. In a bare value, `and` ends the
condition only if a comparison follows, so `genre = rock and roll` is one condition.
"""

import operator
import re
from functools import lru_cache
from typing import NamedTuple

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
_AND = r"(?<!\s)\s++(?:and|&&?)\s++"
_CONDITION = re.compile(
    r"(?P<column>[^<>=!]++)(?P<test>[<>!=]=|[<>=])\s*+"
    rf"""(?:(?P<quoted>"(?:[^"]|"")*+"|'(?:[^']|'')*+')(?:{_AND}|\Z)"""
    rf"|(?P<bare>[^<>=].*?)(?:{_AND}(?=(?:(?!\sand\s)[^<>=!])++(?:[<>=]|!=))|\Z))",
    re.IGNORECASE | re.DOTALL,
)
_OTHER_CONNECTIVE = re.compile(r"\s(or|\|\|?)\s|[,;]", re.IGNORECASE)


class Condition(NamedTuple):
    column: str
    test: str
    value: str  # without its quotes


@lru_cache(maxsize=1024)
def parse_conditions(text: str) -> tuple[Condition, ...]:
    """Raises ValueError."""
    conditions, rest = list[Condition](), text.strip()
    while rest or not conditions:
        if not (match := _CONDITION.match(rest)):
            raise ValueError(f'write a column, one of = != < <= > >=, and a value, as "rating >= 4", not {text!r:.200}')
        test, quoted, value = match.group("test", "quoted", "bare")
        if quoted:
            value = quoted[1:-1].replace(quoted[0] * 2, quoted[0])
        elif (connective := _OTHER_CONNECTIVE.search(value)) and set(value[connective.end() :]) & set("<>="):
            raise ValueError(f"conditions can be joined only by `and`. Quote the value if {value!r:.200} is one")
        if test[0] in "<>" and not (NUMBER.fullmatch(value) or DATE.fullmatch(value)):
            raise ValueError(f"{test} compares numbers or dates such as 2024-01-31, and {value!r:.200} is neither")
        conditions.append(Condition(match["column"].strip(), test, value))
        rest = rest[match.end() :]
    return tuple(conditions)
