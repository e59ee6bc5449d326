"""Events that a later one takes back, as `unlike` does a like. The store keeps both."""

import numpy as np

from whyldr.graph.events import EventTable
from whyldr.linalg import sparse
from whyldr.metapath import parser
from whyldr.schema.event_types import list_taken_back
from whyldr.schema.schema import Relation, Schema


def apply_take_backs(schema: Schema, events: dict[str, EventTable]) -> dict[str, EventTable]:
    """`events` has every relation's table, by its name."""
    events = dict(events)
    for relation in schema.relations:
        for other in list_taken_back(schema, relation):
            events[other.name] = take_back_events(schema, other, events[other.name], events[relation.name])
    return events


def take_back_events(schema: Schema, relation: Relation, events: EventTable, take_backs: EventTable) -> EventTable:
    """An event that is no later than its pair's last take-back weighs 0, so the item stays seen. A dislike is removed.

    Both tables have the same rows. Where either has no time, the take-back counts as the later.
    """
    if not len(take_backs.nodes):
        return events
    is_last = take_backs.mark_pair_ends()
    pairs = sparse.encode_pairs(take_backs.get_rows(), take_backs.nodes)[is_last]
    event_pairs = sparse.encode_pairs(events.get_rows(), events.nodes)
    indices = np.searchsorted(pairs, event_pairs).clip(max=len(pairs) - 1)
    is_taken_back = (pairs[indices] == event_pairs) & ~(events["time"] > take_backs["time"][is_last][indices])
    if relation in parser.get_dislike_relations(schema):
        return events.filter_events(~is_taken_back)
    values = np.where(is_taken_back, np.float32(0), events["value"])
    return EventTable(events.offsets, events.nodes, events.columns | {"value": values}).classify_pairs(relation, False)
