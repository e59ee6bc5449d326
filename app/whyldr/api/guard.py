"""What every request passes first: the Host check, the path prefix, the keys, the size limit, and the clock."""

import hmac
import ipaddress
import time
from functools import lru_cache
from urllib.parse import urlsplit

from fastapi import Request
from fastapi.routing import APIRoute
from starlette.applications import Starlette
from starlette.middleware.body_limit import RequestBodyLimitMiddleware
from starlette.middleware.cors import CORSMiddleware
from starlette.responses import RedirectResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whyldr import limits
from whyldr.api import metrics
from whyldr.api.access import Access, get_access
from whyldr.api.direct_routes import DirectRoute
from whyldr.api.errors import TOO_LARGE, build_error_response
from whyldr.api.responses import build_problem_response
from whyldr.api.serving import normalize_prefix
from whyldr.errors import ForbiddenError
from whyldr.lists.access import require_role
from whyldr.lists.requests import Role
from whyldr.settings import Settings

CORS_MAX_AGE_SECONDS = 7_200  # the most that Chromium accepts


class Guard:
    """Sets `scope["role"]`, and passes the request to its route."""

    def __init__(self, app: Starlette, settings: Settings) -> None:
        self.app = app
        self.keys = {Role.ADMIN: settings.get_key("admin").encode(), Role.API: settings.get_key("api").encode()}
        self.keyless_role = Role.DEMO if settings.demo else Role.PUBLIC
        self.public_access = (
            {Access.PUBLIC, Access.DEMO} if settings.demo else {Access.PUBLIC} if settings.public else ()
        )
        self.prefix = normalize_prefix(settings.path_prefix)
        allowed_hosts = {name.strip().lower() for name in settings.allowed_hosts.split(",") if name.strip()}
        self.checks_host = is_loopback(settings.host) or bool(allowed_hosts)
        self.hosts = {*allowed_hosts, settings.host.lower()}
        self.direct_routes: dict[str, list[DirectRoute]] = {}  # by method, in the router's order
        for route in app.routes:
            if isinstance(route, APIRoute) and hasattr(route.endpoint, "is_direct"):
                (method,) = set(route.methods or ()) - {"HEAD"}
                self.direct_routes.setdefault(method, []).append(DirectRoute(route))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self.app(scope, receive, send)
        start_time, status = time.perf_counter(), 500

        async def send_and_record_status(message: Message) -> None:
            nonlocal status
            status = message.get("status", status)
            await send(message)

        try:
            await self._choose_application(scope)(scope, receive, send_and_record_status)
        finally:
            route_name = getattr(scope.get("route"), "name", "other")
            metrics.latency(route_name, status).observe(time.perf_counter() - start_time)

    def _choose_application(self, scope: Scope) -> ASGIApp:
        """What answers the request: its route, or a refusal."""
        headers = dict(scope["headers"])
        if self.checks_host:
            name, is_local = _parse_host(headers.get(b"host", b""))
            if not is_local and name not in self.hosts:
                return build_problem_response(
                    400, f"This service does not answer to the host {name!r}. Add it to WHYLDR_ALLOWED_HOSTS."
                )
        # Routes match the path as it was sent, so that %2F in an id is never taken for a slash.
        path = scope["raw_path"].decode(errors="replace")
        if prefix := self.prefix:
            if path == prefix:  # the console's links are relative
                return RedirectResponse(f"{prefix}/")
            if path.startswith(f"{prefix}/"):  # else the proxy has stripped it
                path = path.removeprefix(prefix)
        scope["root_path"], scope["path"] = prefix, prefix + path
        role = scope["role"] = self._get_role(headers.get(b"authorization", b""))
        application, is_public = self._find_route(scope, path), False
        if role < Role.API:
            is_preflight = scope["method"] == "OPTIONS" and b"origin" in headers
            method = headers.get(b"access-control-request-method", b"").decode("latin-1") if is_preflight else ""
            routes = [scope["route"]] if "route" in scope else self.app.routes
            access = get_access(routes, {**scope, "method": method or scope["method"]})
            is_public = access in self.public_access
        try:
            if path.startswith("/admin/"):
                require_role(role, Role.ADMIN, "This")
            if role < Role.API and not is_public and access is not Access.OPEN:
                require_role(role, Role.API, "This")
        except ForbiddenError as error:
            return build_error_response(Request(scope), error)
        max_bytes = limits.BODY_BYTES if role >= Role.API else limits.KEYLESS_BODY_BYTES
        if b"transfer-encoding" in headers:
            application = RequestBodyLimitMiddleware(application, max_bytes)
        elif int(headers.get(b"content-length", 0)) > max_bytes:
            application = build_problem_response(413, TOO_LARGE)
        if not is_public:
            return application
        # A page may not send a key, so `Authorization` is no allowed header.
        return CORSMiddleware(application, ["*"], ["GET", "POST"], max_age=CORS_MAX_AGE_SECONDS)

    def _find_route(self, scope: Scope, path: str) -> ASGIApp:
        for direct_route in self.direct_routes.get(scope["method"], ()):
            if match := direct_route.route.path_regex.match(path):
                scope["app"], scope["route"], scope["path_params"] = self.app, direct_route.route, match.groupdict()
                return direct_route
        return self.app

    def _get_role(self, authorization: bytes) -> Role:
        scheme, _, key = authorization.partition(b" ")
        if scheme.lower() == b"bearer":
            for role, expected_key in self.keys.items():
                if hmac.compare_digest(key.strip(), expected_key):
                    return role
        return self.keyless_role


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"


@lru_cache(maxsize=64)
def _parse_host(header: bytes) -> tuple[str, bool]:
    try:
        name = urlsplit("//" + header.decode("latin-1")).hostname or ""
    except ValueError:
        name = ""
    return name, is_loopback(name)
