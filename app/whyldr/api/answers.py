"""The shapes of answers, for OpenAPI. Lists are sent as ready-made bytes, and tests hold them to these."""

from typing import Any, Literal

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


class Unnamed(BaseModel):
    """Other users, or what they own."""

    label: str = Field(examples=["User"])
    count: int = Field(examples=[14])


class Link(BaseModel):
    relations: list[str] = Field(description="Two where the step goes through annotations", examples=[["WITH", "ON"]])
    walks: int


class Path(BaseModel):
    metapath: str = Field(examples=["UTR"])
    sentence: str = Field(examples=["You used the tag cool jazz, and Chet Baker has that tag."])
    nodes: list[Labelled | Unnamed]
    links: list[Link] = Field(description="One between each two nodes")


class Share(Labelled):
    contribution: float


class Reason(BaseModel):
    text: str = Field(examples=["Because you listened to Miles Davis"])
    kind: Literal[
        "item",
        "tag",
        "node",
        "repeat",
        "trending",
        "popular",
        "new",
        "personal",
        "similar",
        "complementary",
        "audience",
    ]
    nodes: list[Labelled] = Field(description="Those that the text cites")


class Contribution(BaseModel):
    component: str = Field(examples=["walk:UTR"])
    contribution: float = Field(description="An item's contributions sum to its score")
    sentence: str = Field(description="That of its first path, or else what the component is")
    paths: list[Path]
    items: list[Share] | None = Field(
        None, description="For factors and ridges: the user's own items with the largest shares"
    )


class Item(Named):
    score: float = Field(examples=[0.42])
    properties: dict[str, Any] | None = Field(None, description="With `fields`")
    reason: Reason | None = Field(None, description="With `reason`")
    why: list[Contribution] | None = Field(None, description="With `explain`")
    browser: str | None = Field(None, description="With `explain` and the admin key: the paths in Neo4j Browser")


class Ranking(BaseModel):
    user: str | None = Field(None, examples=["listener-12"])
    path: str | None = None
    model: int
    source: Literal["personal", "trending", "popular"]
    items: list[Item]


class Rankings(BaseModel):
    lists: list[Ranking]


class Written(BaseModel):
    changed: bool = Field(description="False if the graph was already so")


def sent(value: Any, status: int = 200) -> Response:
    return Response(orjson.dumps(value), status, media_type="application/json")


def problem(status: int, message: str, **details: Any) -> Response:
    response = sent({"detail": message.encode(errors="replace").decode(), **details}, status)
    response.headers.update({401: {"WWW-Authenticate": "Bearer"}, 503: {"Retry-After": "2"}}.get(status, {}))
    return response


def problems(*statuses: int) -> dict[int | str, dict[str, Any]]:
    """An address too long to parse is refused by the server, in plain text, before we see it."""
    return {
        status: {"model": Problem} | ({"content": {"text/plain": {}}} if status == 400 else {}) for status in statuses
    }
