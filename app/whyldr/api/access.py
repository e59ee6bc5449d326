"""Which routes answer without a key. A route that has no mark needs one."""

from collections.abc import Callable, Iterable
from enum import Enum, auto

from starlette.routing import BaseRoute, Match
from starlette.types import Scope


class Access(Enum):
    OPEN = auto()
    PUBLIC = auto()  # open under `--public`, within what lists/access.py allows
    DEMO = auto()  # likewise under `whyldr demo`
    KEY = auto()


def set_access[Endpoint](access: Access) -> Callable[[Endpoint], Endpoint]:
    def mark_endpoint(endpoint: Endpoint) -> Endpoint:
        vars(endpoint)["access"] = access
        return endpoint

    return mark_endpoint


def get_endpoint(route: BaseRoute) -> object:
    """A route's function, or a mount's application."""
    return getattr(route, "endpoint", None) or getattr(route, "app", None)


def get_access(routes: Iterable[BaseRoute], scope: Scope) -> Access:
    """The mark of the route that the router will choose."""
    for route in routes:
        if route.matches(scope)[0] is Match.FULL:
            return getattr(get_endpoint(route), "access", Access.KEY)
    return get_access(routes, {**scope, "method": "GET"}) if scope["method"] == "HEAD" else Access.KEY
