"""What the console reads from the served graph."""

import polars as pl
import pytest
import whyldr
from support.lists import Site, apply_changes
from whyldr.graph.changes import Change
from whyldr.service.inspection.event_counts import count_events_by_time
from whyldr.service.inspection.history import list_user_events

TIME = 1_700_000_000


@pytest.mark.parametrize("relation_type", ["CLICK", "DISLIKE"])
def test_event_of_a_type_newer_than_the_model_is_listed_and_counted_once(relation_type):
    events = pl.DataFrame({"user": ["ann", "bo"], "item": ["a", "b"], "time": [TIME, TIME + 60]})
    site = Site(whyldr.train_model(whyldr.read_frame(events), progress=False))
    columns = {"source": ["ann"], "target": ["b"], "time": [TIME + 120]}
    name = f"User-[{relation_type}]->Item"
    apply_changes(site, Change("edges", name, columns, relation_type, relation_type == "DISLIKE"))
    assert [event["id"] for event in list_user_events(site, "ann", None, None, 0, 10)["events"]] == ["b", "a"]
    assert [sum(relation["counts"]) for relation in count_events_by_time(site.graph)["relations"]] == [2, 1]
