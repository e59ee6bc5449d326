"""Calling the list routes directly, as FastAPI's middleware and arguments take several times as long as a list.

A list has no side effects, so a large or failed request is passed to FastAPI, which formats every error response.
"""

from collections.abc import Callable
from functools import lru_cache
from inspect import iscoroutinefunction
from typing import Any, get_type_hints
from urllib.parse import parse_qs, unquote

import orjson
from fastapi import Request, Response
from fastapi.routing import APIRoute
from starlette.applications import Starlette
from starlette.routing import Route
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from whyldr.api import lists
from whyldr.api.large_requests import INLINE_BODY_BYTES, INLINE_QUERY_BYTES
from whyldr.lists.options import LIST_VALUED_OPTIONS, ListOptions


class DirectDispatcher:
    def __init__(self, app: Starlette, full_app: ASGIApp) -> None:
        self.app, self.full_app = app, full_app
        # By method and in the router's order, each with the type of its options if it can be called directly.
        self.routes: dict[str, list[tuple[Route, type[ListOptions] | None]]] = {}
        for route in lists.router.routes:
            assert isinstance(route, APIRoute)
            hints = get_type_hints(route.endpoint) if iscoroutinefunction(route.endpoint) else {}
            for method in route.methods or ():
                self.routes.setdefault(method, []).append((route, hints.get("options") or hints.get("body")))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        path = scope["path"].removeprefix(scope["root_path"])
        for route, options_type in self.routes.get(scope["method"], ()):
            if match := route.path_regex.match(path):
                if not options_type or not _is_small(scope):
                    break
                scope["app"], scope["route"] = self.app, route
                request = Request(scope, receive)
                body = await request.body() if scope["method"] == "POST" else b""
                response = await self._call_endpoint(route.endpoint, request, match.groupdict(), options_type, body)
                return await (response or self.full_app)(scope, _replay_body(body, receive), send)
        await self.full_app(scope, receive, send)

    async def _call_endpoint(
        self, endpoint: Callable[..., Any], request: Request, path: dict[str, str], kind: type[ListOptions], body: bytes
    ) -> Response | None:
        arguments: dict[str, Any] = {name: unquote(value) for name, value in path.items()}
        try:
            if request.scope["method"] == "POST":
                arguments["body"] = kind.model_validate(orjson.loads(body))
            else:
                arguments["options"] = _parse_query(kind, request.scope["query_string"])
            return await endpoint(request, service=self.app.state.service, **arguments)
        except Exception:  # FastAPI repeats the call, and its exception handlers apply
            return None


def _is_small(scope: Scope) -> bool:
    if scope["method"] == "GET":
        return len(scope["query_string"]) <= INLINE_QUERY_BYTES
    headers = dict(scope["headers"])
    is_json = headers.get(b"content-type") == b"application/json" and b"transfer-encoding" not in headers
    return is_json and 0 < int(headers.get(b"content-length", 0)) <= INLINE_BODY_BYTES


def _replay_body(body: bytes, receive: Receive) -> Receive:
    messages: list[Message] = [{"type": "http.request", "body": body}] * bool(body)

    async def receive_message() -> Message:
        return messages.pop() if messages else await receive()

    return receive_message


@lru_cache(maxsize=256)
def _parse_query(kind: type[ListOptions], query: bytes) -> ListOptions:
    given = parse_qs(query.decode(errors="replace"), keep_blank_values=True)
    return kind.model_validate(
        {key: values if key in LIST_VALUED_OPTIONS else values[-1] for key, values in given.items()}
    )
