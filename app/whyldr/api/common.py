"""What the routes share."""

from collections.abc import Callable, Coroutine
from typing import Annotated, Any
from urllib.parse import unquote

from fastapi import Depends, Request, Response, Security
from fastapi.security import HTTPBearer
from pydantic import AfterValidator

from whyldr.service.serving.runtime import Service


async def _get_service(request: Request) -> Service:
    return request.app.state.service


Handler = Callable[[Request], Coroutine[Any, Any, Response]]
Served = Annotated[Service, Depends(_get_service)]
Segment = Annotated[str, AfterValidator(lambda raw: unquote(raw))]
KEYED = [Security(HTTPBearer(auto_error=False))]  # for OpenAPI; the guard does the checking
