"""What callers may ask for and send, within the limits."""

from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Field, StrictBool, StrictFloat, StrictInt, WithJsonSchema

from whyldr import limits
from whyldr.errors import InvalidError
from whyldr.events.times import parse_time
from whyldr.lists.options import Id, convert_id


def _parse_time(value: Any) -> float | None:
    try:
        return None if value is None else parse_time(value)
    except InvalidError as error:
        raise ValueError(error) from None


def _drop_invalid_id(value: Any) -> str | None:
    return value if isinstance(value, str) and value.isascii() and len(value) <= limits.ID_BYTES else None


Text = Annotated[str, Field(max_length=limits.TEXT_CHARACTERS)]
Tag = Annotated[Text, BeforeValidator(convert_id, json_schema_input_type=Text | int)]
Time = Annotated[
    float | None,
    BeforeValidator(_parse_time),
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


class EventFields(Body, frozen=True):
    weight: Annotated[Number, Field(ge=-1e30, le=1e30)] | None = Field(
        None, description="A count, below 0 for a return; or the rating, where the relation holds ratings"
    )
    time: Time = None
    basket_id: Id | None = Field(None, description="The order or visit that the event belongs to")


class Edge(EventFields, Pair, frozen=True):
    pass


class SiteEvent(EventFields, frozen=True):
    user: Id = Field(description="A customer's id, or a visitor's cookie", examples=["listener-12"])
    item: Id = Field(examples=["Miles Davis"])
    type: Text = Field(description="A relation from user to item, or a usual type such as cart", examples=["view"])
    # One that is of no list is ignored, whatever it is, as it must not lose the event.
    recommendation_id: Annotated[str | None, BeforeValidator(_drop_invalid_id, json_schema_input_type=Any)] = Field(
        None, description="That of the list in which the user found the item"
    )


class UserMerge(Body, frozen=True):
    source: Id = Field(alias="from", description="The id before sign-in", examples=["cookie-17"])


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
