"""Admin routes that describe the data: a user's history, events over time, loads, and a type's properties."""

from typing import Annotated, Literal

from fastapi import APIRouter, Query
from pydantic import BaseModel, Field

from whyldr.api import admin, answers
from whyldr.api.common import KEYED, Segment, Served
from whyldr.graph.nodes import PropertyType
from whyldr.service.inspection import events
from whyldr.service.serving.requests import Text
from whyldr.store.records import load_reports, metadata

router = APIRouter(prefix="/admin", tags=["Admin"], dependencies=KEYED, responses=admin.router.responses)


class Event(answers.Labelled):
    relations: list[str] = Field(description="From the user to the item")
    time: float | None = Field(description="Seconds since 1970")
    rating: float | None = None
    weight: float | None = Field(None, description="For a relation that holds no ratings")
    feedback: Literal["liked", "neutral", "disliked"] = Field(description="Of all events of this relation and item")


class History(BaseModel):
    count: int = Field(description="On all pages")
    events: list[Event]


class RelationCounts(BaseModel):
    type: str
    source: str
    target: str
    counts: list[int] = Field(description="One for each of `starts`")


class Timeline(BaseModel):
    unit: Literal["hour", "day", "week", "month", "year"] | None = Field(description="null if no event has a time")
    starts: list[int] = Field(description="Of each bucket, in seconds since 1970")
    relations: list[RelationCounts]


class Loads(BaseModel):
    load: load_reports.LoadReport | None
    sync: load_reports.LoadReport | None
    unfinished: list[str] = Field(description="Sources whose load is running or was interrupted")


@router.get("/history/{user:path}")
def get_history(
    user: Segment,
    service: Served,
    item: Text | None = None,
    n: Annotated[int, Query(ge=1, le=1000)] = 100,
    offset: Annotated[int, Query(ge=0, le=2**31)] = 0,
) -> History:
    """A user's events on items, or on one `item`, newest first."""
    return History(**events.list_user_events(service.recommender, user, item, offset, n))


@router.get("/timeline")
def get_timeline(service: Served) -> Timeline:
    """Each relation's number of events over time. A relation that is newer than the model is left out."""
    return Timeline(**events.count_events_by_time(service.recommender.graph))


@router.get("/loads")
def get_loads(service: Served) -> Loads:
    """The last load and the last sync, each with what was skipped."""
    database = service.database
    load, sync = load_reports.read_report(database, "load"), load_reports.read_report(database, "sync")
    return Loads(load=load, sync=sync, unfinished=list(metadata.read_state(database).loading))


@router.get("/properties/{label}")
def get_properties(label: Segment, service: Served) -> dict[str, PropertyType]:
    """The type of each property that `where` and `fields` can name."""
    graph = service.recommender.graph
    return graph.get_property_types(graph.schema.get_plain_type(label).label)
