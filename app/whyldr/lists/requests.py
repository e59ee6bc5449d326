"""A request for a list, from HTTP, the command line, export or Python."""

from collections.abc import Sequence
from enum import IntEnum, StrEnum, auto
from typing import NamedTuple

from whyldr.lists.options import ListOptions


class ListKind(StrEnum):
    ITEMS = auto()
    TRENDING = auto()
    REPEAT = auto()
    SIMILAR = auto()
    COMPLEMENTARY = auto()
    AUDIENCE = auto()
    TAGS = auto()
    USERS = auto()


class Role(IntEnum):
    """Who asks. Each may see all that the roles before it may."""

    PUBLIC = 0
    DEMO = 1  # no key either, but the data is synthetic
    API = 2
    ADMIN = 3


class ListRequest(NamedTuple):
    kind: ListKind
    options: ListOptions
    user: str | None = None
    items: Sequence[str] = ()  # the ids of the nodes that the list is about, oldest first
    tags: Sequence[str] = ()
    label: str | None = None  # the type of `items`; None for the type that is recommended
    path: str | None = None  # a metapath that a similar list follows
    role: Role = Role.ADMIN
    reveal: bool = False  # explanations name other users and what they own
    is_cart: bool = False  # for complements: `items` may be any number, known or not
