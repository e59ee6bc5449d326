"""How new rows meet the stored events of one pair. Plain Python, as most commits hold only a few rows."""

import math
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from whyldr.schema.schema import Relation

NO_TIME = math.inf  # the `sent_time` of a write that gave none
RETRY_SECONDS = 60  # within which an identical write with no time is a retry
EXPORT_TOLERANCE_SECONDS = 1_800  # between a write's arrival and the time of its row in an export
SECONDS_PER_DAY = 86_400


class Event(NamedTuple):
    weight: float | None = None  # or the rating
    time: float | None = None
    basket: str | None = None
    sent_time: float | None = None  # only where `time` is an HTTP write's arrival: the later time that it gave

    @property
    def amount(self) -> float:
        return 1.0 if self.weight is None else self.weight

    @property
    def stated_time(self) -> float | None:
        """The time that the file or the request gave."""
        return self.time if self.sent_time is None else None if self.sent_time == NO_TIME else self.sent_time


def combine_events(
    relation: Relation, events: Sequence[Event], combine_weights: Callable[[list[float]], float] = sum
) -> list[Event]:
    """The latest rating, or one event for each time and basket, oldest first."""
    if len(events) < 2:
        return list(events)
    if relation.rating:
        return [max(reversed(events), key=lambda event: (event.weight is not None, _get_order(event)))]
    weights: dict[Event, list[float]] = {}
    for event in events:
        weights.setdefault(Event(None, *event[1:]), []).extend(() if event.weight is None else [event.weight])
    combined = (Event(combine_weights(values), *key[1:]) if values else key for key, values in weights.items())
    return sorted(combined, key=_get_order)


def join_histories(relation: Relation, events: Sequence[Event], stored: Sequence[Event]) -> list[Event]:
    """For two ids of one user. An event that both have with one time counts once, and untimed weights add up."""
    both = [*stored, *events]
    if relation.rating:
        return combine_events(relation, both)
    untimed = combine_events(relation, [event for event in both if event.time is None])
    return untimed + combine_events(relation, [event for event in both if event.time is not None], max)


def merge_rows(relation: Relation, rows: Sequence[Event], stored: Sequence[Event], is_load: bool) -> list[Event]:
    """The pair's events after a load or a request. `rows` and `stored` are results of `combine_events`."""
    if relation.rating:
        return [_choose_rating(rows[0], stored[0]) if stored else rows[0]._replace(sent_time=None)]
    if not stored:
        return list(rows)
    if len(rows) == 1 and rows[0].time is None and rows[0].basket is None:  # its weight is the pair's total
        if rows[0].weight is None or math.isclose(rows[0].weight, _sum_amounts(stored), rel_tol=1e-12):
            return list(stored)
        if is_load:
            return [Event(rows[0].weight, stored[-1].time)]
    unmatched, events, new_rows = dict(enumerate(stored)), [], []
    indices = {(event.stated_time, event.basket): index for index, event in unmatched.items()}
    for row in rows:
        index = _find_untimed(row, unmatched) if row.stated_time is None else indices.get((row.stated_time, row.basket))
        if index is None or (event := unmatched.pop(index, None)) is None:
            new_rows.append(row)
        else:
            events.append(event if row.weight is None else event._replace(weight=row.weight))
    # A row may also state a stored event again, more or less exactly.
    restated: list[list[Event]] = [[] for _ in new_rows]
    rows_by_second: dict[float, list[int]] = defaultdict(list)  # so that a long history takes linear time
    for index, row in enumerate(new_rows):
        rows_by_second[(row.time or 0) // 1].append(index)
    for event in unmatched.values():
        is_exact = event.time is not None and event.sent_time is None
        candidates = rows_by_second.get((event.time or 0) // 1, ()) if is_exact else range(len(new_rows))
        matches = [index for index in candidates if _restates(new_rows[index], event, restated[index], is_load)]
        index = min(matches, key=lambda index: abs((new_rows[index].time or 0) - (event.time or 0)), default=None)
        (events if index is None else restated[index]).append(event)
    for row, replaced in zip(new_rows, restated, strict=True):
        has_weight = len(replaced) > 1 or any(event.weight is not None for event in replaced)
        events.append(row._replace(weight=_sum_amounts(replaced)) if row.weight is None and has_weight else row)
    if is_load and _itemizes_total(rows, events):
        events = [event for event in events if event.time is not None or event.basket is not None]
    return sorted(events, key=_get_order)


def _get_order(event: Event) -> tuple[float, str]:
    return -math.inf if event.time is None else event.time, event.basket or ""


def _sum_amounts(events: Iterable[Event]) -> float:
    return sum(event.amount for event in events)


def _choose_rating(row: Event, stored: Event) -> Event:
    """The latest holds, unless its time is still to come. A row with no rating only marks a new pair as seen."""
    if row.weight is None or (row.weight == stored.weight and (row.time is None or row.sent_time is not None)):
        return stored
    now = time.time()
    is_stored_valid = stored.weight is not None and stored.time is not None and stored.time <= now
    # A file's local times, read as UTC, can be hours ahead.
    if is_stored_valid and row.time is not None and not (stored.time or 0) <= row.time <= now + SECONDS_PER_DAY:
        return stored
    return Event(row.weight, stored.time if row.time is None else row.time)


def _find_untimed(row: Event, stored: dict[int, Event]) -> int | None:
    """The index of the event that a row with no time repeats: its basket's, or that of an identical recent write."""
    for index, event in reversed(stored.items()):
        if event.basket != row.basket:
            continue
        if row.basket is not None:
            is_match = (event.amount < 0) == (row.amount < 0) or row.weight is None  # a return is an event of its own
        elif row.time is None or event.time is None:
            is_match = row.time is event.time
        else:
            is_match = (event.sent_time, event.amount) == (NO_TIME, row.amount)
            is_match &= abs(row.time - event.time) <= RETRY_SECONDS
        if is_match:
            return index
    return None


def _restates(row: Event, event: Event, others: list[Event], is_load: bool) -> bool:
    """Whether `row` is `event` with another time or basket, given the `others` that it already stands for."""
    if row.time is None or (row.amount < 0) != (event.amount < 0):
        return False
    if event.stated_time is None and event.basket is not None and event.basket == row.basket:
        return not others
    if not is_load or event.time is None:
        return False
    if None not in (row.basket, event.basket) and row.basket != event.basket:
        return False
    if event.sent_time is None:  # reloaded with `basket_id` or fractions of a second added or removed
        return math.floor(row.time) == event.time or row.time in (event.time, math.floor(event.time))
    is_date = row.time % SECONDS_PER_DAY == 0
    has_room = not others or _sum_amounts([*others, event]) <= row.amount
    delay = event.time - row.time
    return has_room and -EXPORT_TOLERANCE_SECONDS <= delay <= EXPORT_TOLERANCE_SECONDS + is_date * SECONDS_PER_DAY


def _itemizes_total(rows: Sequence[Event], events: Sequence[Event]) -> bool:
    """Whether the rows replace an untimed total: they add up to it, or it has no weight and one is positive."""
    total = next((event for event in events if event.time is None and event.basket is None), None)
    if total is None or any(row.time is None and row.basket is None for row in rows):
        return False
    if total.weight is None:
        return any(row.amount > 0 for row in rows)
    return math.isclose(total.weight, _sum_amounts(rows))
