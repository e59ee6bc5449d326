"""What callers may ask for and send, within the limits."""

from datetime import UTC, datetime
from typing import Annotated

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    Field,
    StrictBool,
    StrictFloat,
    StrictInt,
    WithJsonSchema,
)

from whyldr import limits
from whyldr.lists.options import Id, convert_id


def _in_utc(time: datetime | None) -> datetime | None:
    return time and time.replace(tzinfo=time.tzinfo or UTC)


Text = Annotated[str, Field(max_length=limits.TEXT_CHARACTERS)]
Tag = Annotated[Text, BeforeValidator(convert_id, json_schema_input_type=Text | int)]
Time = Annotated[
    datetime | None,
    AfterValidator(_in_utc),
    WithJsonSchema({"type": ["string", "number", "null"]}),
    Field(description="ISO 8601, or seconds since 1970"),
]
Number = Annotated[StrictFloat, Field(allow_inf_nan=False)]
Property = StrictBool | Annotated[StrictInt, Field(ge=-(2**63), lt=2**63)] | Number | Text | None


class Body(BaseModel, extra="forbid", frozen=True):
    pass


class Post(Body, frozen=True):
    user: Id = Field(examples=["listener-12"])
    resource: Id = Field(examples=["Miles Davis"])
    label: Text | None = Field(None, description="The kind of annotation, where the schema has several")


class TaggedPost(Post, frozen=True):
    tags: list[Tag] = Field([], max_length=limits.POST_TAGS, fail_fast=True, examples=[["jazz"]])
    time: Time = None


class Pair(Body, frozen=True):
    relation: Text = Field(examples=["LISTENED"])
    source: Id = Field(alias="from", examples=["listener-12"])
    target: Id = Field(alias="to", examples=["Miles Davis"])


class Edge(Pair, frozen=True):
    weight: Annotated[Number, Field(ge=-1e30, le=1e30)] | None = Field(
        None, description="A count, below 0 for a return; or the rating, where the relation holds ratings"
    )
    time: Time = None
    basket_id: Id | None = Field(None, description="The order or visit that the event belongs to")


class Node(Body, frozen=True):
    name: Text | None = Field(None, examples=["Miles Davis"])
    properties: dict[str, Property] = Field(
        {},
        max_length=limits.NODE_PROPERTIES,
        description="Merged into the node's; null removes one",
        examples=[{"hidden": True}],
    )


class BatchNode(Node, frozen=True):
    label: Text | None = Field(None, description="The node's type. By default, the type that is recommended.")
    id: Id = Field(examples=["Miles Davis"])
