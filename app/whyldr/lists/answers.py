"""The answer to a request for a list. It is sent as JSON as it is, and OpenAPI describes it by these types."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import Field

type Placement = Literal["pinned", "new", "kept"]
type ReasonKind = Literal[
    "item", "tag", "node", "repeat", "trending", "popular", "new", "personal", "similar", "complementary", "audience"
]


class NamedNode(TypedDict):
    label: Annotated[str, Field(examples=["Artist"])]
    id: Annotated[str, Field(examples=["Chet Baker"])]
    name: Annotated[str, Field(examples=["Chet Baker"])]


class CountedNodes(TypedDict):
    """Other users, or what they own."""

    label: Annotated[str, Field(examples=["User"])]
    count: Annotated[int, Field(examples=[14])]


class Link(TypedDict):
    relations: Annotated[list[str], Field(description="Two where the step goes through annotations")]
    walks: int


class Path(TypedDict):
    metapath: Annotated[str, Field(examples=["UTR"])]
    sentence: Annotated[str, Field(examples=["You used the tag cool jazz, and Chet Baker has that tag."])]
    nodes: list[NamedNode | CountedNodes]
    links: Annotated[list[Link], Field(description="One between each two nodes")]


class Share(NamedNode):
    contribution: float


class Reason(TypedDict):
    text: Annotated[str, Field(examples=["Because you listened to Miles Davis"])]
    kind: ReasonKind
    nodes: Annotated[list[NamedNode], Field(description="Those that the text cites")]


class Contribution(TypedDict):
    component: Annotated[str, Field(examples=["walk:UTR"])]
    contribution: Annotated[float, Field(description="An item's contributions sum to its score")]
    sentence: Annotated[str, Field(description="That of its first path, or else what the component is")]
    paths: list[Path]
    items: NotRequired[Annotated[list[Share], Field(description="The user's own items with the largest shares")]]


class Item(TypedDict):
    id: Annotated[str, Field(examples=["Chet Baker"])]
    name: Annotated[str, Field(examples=["Chet Baker"])]
    score: Annotated[float, Field(examples=[0.42])]
    placement: NotRequired[Annotated[Placement, Field(description="The rule that gave the item its position")]]
    properties: NotRequired[Annotated[dict[str, Any], Field(description="With `fields`")]]
    reason: NotRequired[Reason]
    why: NotRequired[Annotated[list[Contribution], Field(description="With `explain`")]]
    browser: NotRequired[Annotated[str, Field(description="With `explain` and the admin key: a Neo4j Browser link")]]


class Answer(TypedDict):
    user: NotRequired[Annotated[str | None, Field(examples=["listener-12"])]]
    model: int
    source: Annotated[str, Field(json_schema_extra={"enum": ["personal", "trending", "popular"]})]
    items: list[Item]
    path: NotRequired[Annotated[str, Field(description="The metapath that a similar list follows")]]
    task: NotRequired[Annotated[str, Field(description="With `explain`: the task whose blend scored the list")]]
    recommendation_id: NotRequired[Annotated[str, Field(description="With `scenario`. Send it with each click.")]]
    variant: NotRequired[Annotated[str, Field(description="While the scenario runs an experiment")]]
