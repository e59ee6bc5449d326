"""Where Neo4j is: the server in NEO4J_URI, or the home's own, which runs while any process holds it, then idles."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import SplitResult, urlsplit

from whyldr.errors import InvalidError, UnavailableError
from whyldr.neo4j_server.data import has_database

if TYPE_CHECKING:  # the supervisor imports this package, and should not load pydantic
    from whyldr.settings import Settings

BOLT_SCHEMES = {f"{protocol}{tls}" for protocol in ("bolt", "neo4j") for tls in ("", "+s", "+ssc")}


@dataclass(frozen=True)
class Address:
    uri: str
    username: str
    password: str = field(repr=False)
    database: str | None  # None for the login's home database
    browser: str | None
    is_managed: bool = False


@contextmanager
def use_server(settings: Settings) -> Iterator[Address]:
    """The server in the settings, or else the home's own: joined or started, and held until the end."""
    if settings.neo4j_uri:
        if not settings.neo4j_password:
            raise InvalidError("NEO4J_URI is set but NEO4J_PASSWORD is not. Set it, or unset NEO4J_URI.")
        uri, password = settings.neo4j_uri, settings.neo4j_password.get_secret_value()
        browser = _guess_browser_url(_parse_uri(uri))
        yield Address(uri, settings.neo4j_username, password, settings.neo4j_database, browser)
        return
    _require_posix()
    from whyldr.neo4j_server.server_lifecycle import acquire_server

    with acquire_server(settings) as address:
        yield address


@contextmanager
def use_stopped_server(settings: Settings, check_database: Callable[[Address], None] | None = None) -> Iterator[Path]:
    """The home's Neo4j directory, with no server on it. `use_server` waits meanwhile, so do not call it inside.

    If there is a database, `check_database` queries it first and may raise. No command can write in between.
    """
    require_managed(settings)
    _require_posix()
    from whyldr.neo4j_server.server_lifecycle import lock_stopped_server

    with lock_stopped_server(settings, check_database) as neo4j_directory:
        yield neo4j_directory


def stop_server(settings: Settings) -> bool:
    """Stops the home's idle server, and returns whether one was running."""
    require_managed(settings)
    if was_running := _is_running(settings):
        with use_stopped_server(settings):
            pass
    return was_running


def is_new_home(settings: Settings) -> bool:
    """Whether the managed server has no database yet, so that its graph is known to be empty without a start."""
    return not (settings.neo4j_uri or has_database(settings.home.expanduser() / "neo4j") or _is_running(settings))


def _is_running(settings: Settings) -> bool:
    _require_posix()
    from whyldr.neo4j_server.server_lifecycle import is_server_running

    return is_server_running(settings)


def require_managed(settings: Settings) -> None:
    if settings.neo4j_uri:
        raise InvalidError(
            "NEO4J_URI is set, and this works only on whyldr's own Neo4j. Unset it, or use neo4j-admin on that server."
        )


def _require_posix() -> None:
    if sys.platform == "win32":
        raise UnavailableError("whyldr cannot run its own Neo4j on Windows. Set NEO4J_URI.")


def _parse_uri(uri: str) -> SplitResult:
    try:
        parts = urlsplit(uri)
        _ = parts.port  # validates it
    except ValueError as error:
        raise InvalidError(f"NEO4J_URI is not an address ({error}). Write it as bolt://HOST:7687.") from error
    if parts.scheme not in BOLT_SCHEMES:
        problem = f"is an {parts.scheme}:// URL" if parts.scheme in ("http", "https") else "has no Bolt scheme"
        raise InvalidError(
            f"NEO4J_URI {problem}, and whyldr connects over Bolt. "
            "Write it as bolt://HOST:7687, or as neo4j+s://HOST for Aura."
        )
    return parts


def _guess_browser_url(uri: SplitResult) -> str | None:
    """Bolt does not report it. Aura's is hosted centrally; elsewhere, assume the default port on the same host."""
    if not uri.hostname:
        return None
    if uri.hostname.endswith(".neo4j.io"):
        return "https://browser.neo4j.io/"
    host = f"[{uri.hostname}]" if ":" in uri.hostname else uri.hostname
    return f"https://{host}:7473/browser/" if "+s" in uri.scheme else f"http://{host}:7474/browser/"
