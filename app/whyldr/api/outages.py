"""Answering 503 while Neo4j is unreachable. The driver would wait minutes for a server that is frozen."""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from fastapi import Request, Response

from whyldr.api.common import Handler
from whyldr.errors import UnavailableError
from whyldr.service.serving.runtime import NEO4J_DOWN, Service

CHECK_INTERVAL_SECONDS = 0.25


async def call_while_reachable[Result](service: Service, function: Callable[[], Awaitable[Result]]) -> Result:
    """Cancelling abandons a blocked thread and frees its slot in the pool, so other routes keep theirs."""
    if service.is_neo4j_reachable:
        task = asyncio.ensure_future(function())
        try:
            while service.is_neo4j_reachable:
                await asyncio.wait([task], timeout=CHECK_INTERVAL_SECONDS)
                if task.done():
                    return task.result()
        finally:
            task.cancel()
    raise UnavailableError(NEO4J_DOWN)


def require_neo4j(handler: Handler) -> Handler:
    async def handle_request(request: Request) -> Response:
        return await call_while_reachable(request.app.state.service, partial(handler, request))

    return handle_request
