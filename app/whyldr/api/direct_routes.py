"""Calling the busiest routes directly, as FastAPI's middleware and arguments take several times as long as a list.

Such a route is declared as any other, so OpenAPI describes it. It is `async`, and takes `request`, `service`, its
path's parameters, and either `options` from the query or `body`.
"""

from collections.abc import Callable
from functools import lru_cache
from typing import Any, get_type_hints
from urllib.parse import parse_qs, unquote

import orjson
from fastapi import Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.routing import APIRoute
from pydantic import BaseModel, TypeAdapter, ValidationError
from starlette.concurrency import run_in_threadpool
from starlette.types import Receive, Scope, Send

from whyldr.api.errors import EXPECTED_ERRORS, build_error_response
from whyldr.api.large_requests import check_request_size
from whyldr.lists.options import LIST_VALUED_OPTIONS


def call_directly[Endpoint](endpoint: Endpoint) -> Endpoint:
    vars(endpoint)["is_direct"] = True
    return endpoint


class DirectRoute:
    """An ASGI application for a scope that has `app` and `path_params`."""

    def __init__(self, route: APIRoute) -> None:
        self.route = route
        body_type = get_type_hints(route.endpoint, include_extras=True).get("body")
        self._validate_body: Callable[[Any], Any] | None = body_type and TypeAdapter(body_type).validate_python
        self._options_type = get_type_hints(route.endpoint).get("options")

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        try:
            response = await self._call_endpoint(request)
        except Exception as error:
            await build_error_response(request, error)(scope, receive, send)
            if not isinstance(error, EXPECTED_ERRORS):
                raise  # for the server to log
        else:
            await response(scope, receive, send)

    async def _call_endpoint(self, request: Request) -> Response:
        scope, body = request.scope, await request.body() if self._validate_body else b""
        is_large = check_request_size(scope, body)
        arguments = await run_in_threadpool(self._parse, scope, body) if is_large else self._parse(scope, body)
        return await self.route.endpoint(request=request, service=scope["app"].state.service, **arguments)

    def _parse(self, scope: Scope, body: bytes) -> dict[str, Any]:
        arguments: dict[str, Any] = {name: unquote(value) for name, value in scope["path_params"].items()}
        try:
            if self._validate_body:
                arguments["body"] = self._validate_body(orjson.loads(body))
            else:
                arguments["options"] = _parse_query(self._options_type, scope["query_string"])
        except orjson.JSONDecodeError as error:
            fault = {"type": "json_invalid", "loc": ("body",), "msg": f"it is not JSON: {error}"}
            raise RequestValidationError([fault]) from None
        except ValidationError as error:
            first, part = error.errors(include_url=False)[0], "body" if self._validate_body else "query"
            raise RequestValidationError([{**first, "loc": (part, *first["loc"])}]) from None
        return arguments


@lru_cache(maxsize=256)
def _parse_query(options_type: type[BaseModel], query: bytes) -> BaseModel:
    given = parse_qs(query.decode(errors="replace"), keep_blank_values=True)
    return options_type.model_validate(
        {key: values if key in LIST_VALUED_OPTIONS else values[-1] for key, values in given.items()}
    )
