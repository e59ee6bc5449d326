"""The console's files, and signing in to it."""

import shlex
import sys
from pathlib import Path

from fastapi import APIRouter, Request, Response
from pydantic import Field
from starlette.staticfiles import StaticFiles

from whyldr.api import signin
from whyldr.api.access import Access, set_access
from whyldr.api.common import Served
from whyldr.api.responses import build_json_response, build_problem_response, describe_problems
from whyldr.service.serving.requests import Body
from whyldr.settings import Settings

router = APIRouter(tags=["Console"])
_FILES = StaticFiles(directory=Path(__file__).parent.parent / "console")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; object-src 'none'; base-uri 'none'; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Referrer-Policy": "no-referrer",
    "Cache-Control": "no-cache",
}


class Token(Body, frozen=True):
    token: str = Field(max_length=100)


def format_command(settings: Settings) -> str:
    """The shell command that runs whyldr on this service's home. The demo sets a home that the user's shell lacks."""
    if not settings.demo:
        return "whyldr"
    home = str(settings.home.expanduser().absolute())
    return f"WHYLDR_HOME={shlex.quote(home)} {shlex.quote(sys.executable)} -m whyldr"


@router.get("/console/environment.json", include_in_schema=False)
@set_access(Access.OPEN)
async def get_environment(service: Served) -> Response:
    """The sign-in page needs it too, so it takes no key. Only the demo, which listens on loopback, names a path."""
    return build_json_response({"command": format_command(service.settings), "demo": service.settings.demo})


@router.get("/", include_in_schema=False)
@router.get("/console/{file:path}", include_in_schema=False)
@set_access(Access.OPEN)
async def get_console_file(request: Request) -> Response:
    response = await _FILES.get_response(request.path_params.get("file", "index.html"), request.scope)
    response.headers.update(_HEADERS)
    return response


@router.post("/signin", responses=describe_problems(400, 401, 413, 422))
@set_access(Access.OPEN)
async def sign_in(body: Token, service: Served) -> Response:
    """Gives the admin key for the token in a sign-in link."""
    if signin.is_valid_token(body.token, key := service.settings.get_key("admin")):
        return build_json_response({"key": key})
    return build_problem_response(401, "This link has expired. Enter the admin key, which `whyldr keys` prints.")
