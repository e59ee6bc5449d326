"""Responses, and the shapes that several routes share."""

from typing import Any

import orjson
from pydantic import BaseModel, Field
from starlette.responses import Response


class Problem(BaseModel, extra="allow"):
    detail: str = Field(examples=["'UXR', at position 1: no type is 'X'. Choose from User (U), Artist (R)."])
    position: int | None = None
    choices: list[str] | None = None


class Named(BaseModel):
    id: str = Field(examples=["Chet Baker"])
    name: str = Field(examples=["Chet Baker"])


class Labelled(Named):
    label: str = Field(examples=["Artist"])


class Written(BaseModel):
    changed: bool = Field(description="False if the graph was already so")
    skipped: int = Field(0, description="The rows that name an erased user. Left out where there are none.")


def build_json_response(value: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(value), status, media_type="application/json")


def build_problem_response(status: int, message: str, **details: Any) -> Response:
    response = build_json_response({"detail": message.encode(errors="replace").decode(), **details}, status)
    response.headers.update({401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}.get(status, {}))
    return response


def describe_problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """An address too long to parse is refused by the server, in plain text, before we see it."""
    return {
        status: {"model": Problem} | ({"content": {"text/plain": {}}} if status == 400 else {}) for status in statuses
    }
