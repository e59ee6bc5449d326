"""New rows against a pair's stored events: none is lost, and none counts twice."""

import time
from random import Random

import pytest
from whyldr.events.pairs import NO_TIME, Event, combine_events, join_histories, merge_rows
from whyldr.schema.schema import RatingScale, Relation

BOUGHT = Relation("BOUGHT", "User", "Item", timed=True)
RATED = Relation("RATED", "User", "Item", rating=RatingScale(0, 5, 4, 2))
DAY = 86_400
NOON = 19_000 * DAY + DAY / 2
FUTURE = time.time() + 1_000 * DAY


def build_arrival(delay=0.25, weight=None, basket=None, sent_time=NO_TIME):
    return Event(weight, NOON + delay, basket, sent_time)


ARRIVAL = build_arrival()
LIVE_CASES = {
    "untimed write adds": ([Event(5, 10)], build_arrival(weight=1), [Event(5, 10), build_arrival(weight=1)]),
    "retry": ([ARRIVAL], build_arrival(30, weight=1), [build_arrival(weight=1)]),
    "later repeat": ([ARRIVAL], build_arrival(90), [ARRIVAL, build_arrival(90)]),
    "other weight": ([ARRIVAL], build_arrival(1, weight=2), [ARRIVAL, build_arrival(1, weight=2)]),
    "after a timed event": ([Event(1, NOON)], ARRIVAL, [Event(1, NOON), ARRIVAL]),
    "0.8 s apart": ([Event(1, NOON)], Event(1, NOON + 0.8), [Event(1, NOON), Event(1, NOON + 0.8)]),
    "basket, then its time": ([build_arrival(weight=2, basket="x")], Event(None, 10, "x"), [Event(2, 10, "x")]),
    "time, then its basket": ([Event(2, 10, "x")], build_arrival(basket="x"), [Event(2, 10, "x")]),
    "return of a basket": (
        [Event(2, 10, "x")],
        build_arrival(weight=-1, basket="x"),
        [Event(2, 10, "x"), build_arrival(weight=-1, basket="x")],
    ),
    "retry from a fast clock": ([build_arrival(sent_time=NOON + 2)], Event(None, NOON + 2), None),
    "two from a fast clock": (
        [build_arrival(sent_time=NOON + 2)],
        build_arrival(1, sent_time=NOON + 2.8),
        [build_arrival(sent_time=NOON + 2), build_arrival(1, sent_time=NOON + 2.8)],
    ),
    "total": ([Event(5)], Event(7), [Event(7)]),
    "total beside timed events": ([Event(5, 10)], Event(7), [Event(7), Event(5, 10)]),
}
LOAD_CASES = {
    "export of a write": ([ARRIVAL], [Event(3, NOON - 20)], [Event(3, NOON - 20)]),
    "with its basket": ([build_arrival(weight=2)], [Event(None, NOON, "x")], [Event(2, NOON, "x")]),
    "other basket": (
        [build_arrival(basket="y")],
        [Event(1, NOON, "x")],
        [Event(1, NOON, "x"), build_arrival(basket="y")],
    ),
    "earlier purchase": ([ARRIVAL], [Event(1, NOON - 3_600)], [Event(1, NOON - 3_600), ARRIVAL]),
    "write after the export": ([ARRIVAL, build_arrival(99)], [Event(1, NOON)], [Event(1, NOON), build_arrival(99)]),
    "loaded row claims no write": ([Event(1, NOON), build_arrival(99)], [Event(1, NOON)], None),
    "dates": ([ARRIVAL, build_arrival(9_000)], [Event(2, NOON - DAY / 2)], [Event(2, NOON - DAY / 2)]),
    "next file": ([Event(1, NOON)], [Event(1, NOON + 5)], [Event(1, NOON), Event(1, NOON + 5)]),
    "fractions added": ([Event(2, 10)], [Event(1, 10.1), Event(1, 10.9)], [Event(1, 10.1), Event(1, 10.9)]),
    "fractions removed": ([Event(1, 10.1), Event(1, 10.9)], [Event(None, 10)], [Event(2, 10)]),
    "baskets added": ([Event(3, 10)], [Event(1, 10, "x"), Event(2, 10, "y")], [Event(1, 10, "x"), Event(2, 10, "y")]),
    "baskets removed": ([Event(1, 10, "x"), Event(2, 10, "y")], [Event(3, 10)], [Event(3, 10)]),
    "times added": ([Event(3)], [Event(1, 10), Event(2, 20)], [Event(1, 10), Event(2, 20)]),
    "other total": ([Event(1, 10), Event(2, 20)], [Event(7)], [Event(7, 20)]),
    "same total": ([Event(1, 10), Event(2, 20)], [Event(3)], None),
}


@pytest.mark.parametrize(("stored", "row", "expected"), LIVE_CASES.values(), ids=LIVE_CASES)
def test_live_write(stored, row, expected):
    assert merge_rows(BOUGHT, [row], stored, is_load=False) == (expected or stored)


@pytest.mark.parametrize(("stored", "rows", "expected"), LOAD_CASES.values(), ids=LOAD_CASES)
def test_load(stored, rows, expected):
    assert merge_rows(BOUGHT, rows, stored, is_load=True) == (expected or stored)


@pytest.mark.parametrize(
    ("stored", "row", "expected"),
    [
        (Event(5, 10), Event(1, 20), Event(1, 20)),
        (Event(5, 20), Event(1, 10), Event(5, 20)),
        (Event(5, 20), Event(1), Event(1, 20)),
        (Event(5, 20), Event(None, 30), Event(5, 20)),
        (Event(5, 20), build_arrival(weight=5), Event(5, 20)),
        (Event(5, FUTURE), Event(1, 10), Event(1, 10)),
        (Event(5, 10), Event(1, FUTURE), Event(5, 10)),
    ],
)
def test_latest_rating_holds(stored, row, expected):
    assert merge_rows(RATED, [row], [stored], is_load=True) == [expected]


def test_joined_histories_count_a_shared_event_once():
    joined = join_histories(BOUGHT, [Event(2), Event(1, 10), Event(1, 30)], [Event(3), Event(1, 10)])
    assert joined == [Event(5), Event(1, 10), Event(1, 30)]


@pytest.mark.parametrize("seed", range(200))
def test_writes_retries_and_exports_count_each_purchase_once(seed):
    random, stored, purchases, now = Random(seed), [], [], NOON
    for number in range(12):
        now += random.choice([61, 300, 5_000, DAY]) + random.random()
        weight, basket = random.choice([None, 1, 2]), random.choice([None, f"order-{number}"])
        purchases.append(Event(weight, now // 1 - random.randrange(20), basket))
        is_timed = random.random() < 0.3
        for delay in sorted(random.sample(range(50), random.randint(1, 3))):
            row = purchases[-1] if is_timed else Event(weight, now + delay / 100, basket, NO_TIME)
            stored = merge_rows(BOUGHT, [row], stored, is_load=False)
        if random.random() < 0.3:
            export = combine_events(BOUGHT, purchases[: random.randint(1, len(purchases))])
            stored = merge_rows(BOUGHT, export, stored, is_load=True)
        assert sorted(event.amount for event in stored) == sorted(event.amount for event in purchases)
    assert merge_rows(BOUGHT, purchases, stored, is_load=True) == purchases
