"""Admin routes that describe the data: a user's history, events over time, loads, and a type's properties."""

from base64 import urlsafe_b64decode, urlsafe_b64encode
from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field, TypeAdapter

from whyldr.api import admin, responses
from whyldr.api.common import KEYED, Segment, Served
from whyldr.errors import InvalidError
from whyldr.graph.nodes import PropertyType
from whyldr.service.inspection import event_counts, history
from whyldr.service.serving.requests import Text
from whyldr.store.records import load_reports, metadata

router = APIRouter(prefix="/admin", tags=["Admin"], dependencies=KEYED, responses=admin.router.responses)
_CURSOR_ADAPTER = TypeAdapter(history.Cursor)


class Event(responses.Labelled):
    relations: list[str] = Field(description="From the user to the item")
    time: float | None = Field(description="Seconds since 1970")
    rating: float | None = None
    weight: float | None = Field(None, description="For a relation that holds no ratings")
    feedback: Literal["liked", "neutral", "disliked"] = Field(description="Of all events of this relation and item")


class History(BaseModel):
    count: int = Field(description="On all pages")
    events: list[Event]
    next: str | None = Field(description="The `cursor` of the next page; null on the last")


class RelationCounts(BaseModel):
    type: str
    source: str
    target: str
    counts: list[int] = Field(description="One for each of `starts`")
    earlier_count: int = Field(description="Outliers before the first bucket")
    later_count: int = Field(description="Outliers after the last bucket")


class Timeline(BaseModel):
    unit: Literal["hour", "day", "week", "month", "year"] | None = Field(description="null if no event has a time")
    starts: list[int] = Field(description="Of each bucket, in seconds since 1970")
    relations: list[RelationCounts]


class Loads(BaseModel):
    load: load_reports.LoadReport | None = None
    sync: load_reports.LoadReport | None = None
    refusal: load_reports.LoadReport | None = Field(None, description="The last load or sync that was refused")
    unfinished: list[str] = Field(description="Sources whose load is running or was interrupted")


@router.get("/history/{user:path}")
def get_history(
    user: Segment,
    service: Served,
    item: Text | None = None,
    n: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0, le=2**31)] = 0,
    cursor: Annotated[str | None, Query(description="The `next` of the previous page")] = None,
) -> History:
    """A user's events on items, or on one `item`, newest first."""
    try:
        position = _CURSOR_ADAPTER.validate_json(urlsafe_b64decode(cursor)) if cursor else None
    except ValueError:
        raise InvalidError(f"cursor: {str(cursor)[:100]!r} is not the `next` of a page.") from None
    page = history.list_user_events(service.recommender, user, item, position, offset, n)
    next_cursor = page["next"] and urlsafe_b64encode(_CURSOR_ADAPTER.dump_json(page["next"])).decode()
    return History(**page | {"next": next_cursor})


@router.get("/timeline")
def get_timeline(service: Served) -> Timeline:
    """Each relation's number of events over time. A relation that is newer than the model is left out."""
    return Timeline(**event_counts.count_events_by_time(service.recommender.graph))


@router.get("/loads")
def get_loads(service: Served) -> Loads:
    """The last load and the last sync, each with what was skipped, and the last refusal."""
    reports = load_reports.read_reports(service.database)
    return Loads(**reports, unfinished=list(metadata.read_state(service.database).loading))


@router.get("/properties/{label}")
def get_properties(label: Segment, service: Served) -> dict[str, PropertyType]:
    """The type of each property that `where` and `fields` can name."""
    graph = service.recommender.graph
    return graph.get_property_types(graph.schema.get_plain_type(label).label)
