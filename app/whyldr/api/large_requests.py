"""Handling large requests in a thread, so that the event loop keeps answering other clients."""

import asyncio
from typing import Any

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.exceptions import HTTPException
from starlette.types import Scope

from whyldr import limits
from whyldr.api.common import Handler

INLINE_QUERY_BYTES = 2_000
INLINE_BODY_BYTES = 8_000


def check_request_size(scope: Scope, body: bytes) -> bool:
    """Sets `scope["is_large"]`, and returns it. Parsing holds the GIL, so too many values are refused first."""
    is_large = scope["is_large"] = len(body) > INLINE_BODY_BYTES or len(scope["query_string"]) > INLINE_QUERY_BYTES
    if is_large and sum(map(body.count, b",[{")) > limits.JSON_VALUES:
        message = f"A request's body may have at most {limits.JSON_VALUES:,} JSON values. Send smaller batches."
        raise HTTPException(413, message)
    return is_large


def offload_large_requests(handler: Handler, has_body: bool) -> Handler:
    async def handle_request(request: Request) -> Response:
        body = await request.body() if has_body else b""
        if not check_request_size(request.scope, body):
            return await handler(request)

        async def receive_body() -> dict[str, Any]:
            return {"type": "http.request", "body": body}

        # FastAPI validates inside its coroutine, so the thread needs an event loop of its own.
        return await run_in_threadpool(lambda: asyncio.run(handler(Request(request.scope, receive_body))))

    return handle_request
