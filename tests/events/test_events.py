"""What a row means: the merge rules, and the dataset keys for ratings, baskets and types of event."""

from datetime import UTC, datetime
from random import Random

import polars as pl
import pytest
from support.ingest import get_rows, join_notes, read_error, read_input, write_file
from whyldr.events.merging import EVENT_SCHEMA, merge_events
from whyldr.ingest.inference.drafts import draft
from whyldr.schema.schema import RatingScale, Relation

HEAD = '[types]\nUser = "U"\nItem = "R"\n[recommend]\ntarget = "User-[DID]-Item"\n'
EDGES = '[[edges]]\nfile = "t.csv"\nrelation = "DID"\nfrom = "User:user"\nto = "Item:item"\n'
EVENT_TABLE = "user,item,event_type,time\nann,a,view,1\nann,a,Add to cart,2\nann,a,purchase,3\nbob,b,dislike,4\n"


def find_latest(times):
    return max((time for time in times if time is not None), default=None)


def merge_pair(relation, rows, stored, arrival_time):
    """The reference, for one pair. `rows` are (weight, time, basket); events are {(time, basket): weight}."""
    stamp, latest = arrival_time if relation.timed else None, find_latest(time for time, _ in stored)
    rows = [
        (
            weight,
            time or find_latest(t for _, t, b in rows if b == basket) or find_latest(t for _, t, _ in rows),
            basket,
        )
        for weight, time, basket in rows
    ]
    if relation.rating:
        weight, time, _ = max(reversed(rows), key=lambda row: (row[0] is not None, row[1] or 0))
        old = next(iter(stored.values()), None)
        is_stale = old is not None and time and latest and time < latest
        if stored and (weight is None or is_stale or (weight == old and not time)):
            return stored
        return {(time or find_latest([latest, stamp]), None): weight}
    events = {}
    for weight, time, basket in rows:
        old = events.get((time, basket))
        events[time, basket] = old if weight is None else weight + (old or 0)
    if list(events) == [(None, None)]:
        total, weight = sum(1 if each is None else each for each in stored.values()), events[None, None]
        return stored if stored and weight in (None, total) else {(find_latest([latest, stamp]), None): weight}
    result = dict(stored)
    for (time, basket), weight in stored.items() if arrival_time is None else ():
        if time and any(t == time and None in (b, basket) for t, b in events):
            del result[time, basket]
        elif not time and not basket:
            is_positive = any(each is None or each > 0 for each in events.values())
            if is_positive if weight is None else weight == sum(filter(None, events.values())):
                del result[time, basket]
    for (time, basket), weight in events.items():
        times = [t for t, b in stored if b == basket]
        key = time or (find_latest(times) if times else stamp), basket
        result[key] = stored.get(key) if weight is None else weight
    return result


def build_frame(rows):
    return pl.DataFrame(rows, EVENT_SCHEMA, orient="row")


def group_events(frame):
    pairs = {}
    for source, _, weight, time, basket in frame.rows():
        assert (time, basket) not in pairs.setdefault(source, {})
        pairs[source][time, basket] = weight
    return pairs


@pytest.mark.parametrize("timed", [False, True])
@pytest.mark.parametrize("scale", [None, RatingScale(-2, 3, 2, 0)])
@pytest.mark.parametrize("seed", range(3))
def test_merge_matches_reference_and_replay_changes_nothing(seed, scale, timed):
    random, relation = Random(seed), Relation("DID", "User", "Item", rating=scale, timed=timed)
    baskets, expected, stored = [None] if scale else [None, None, "x", "y"], {}, build_frame([])
    for step in range(6):
        arrival_time = random.choice([None, 100 + step])
        rows = [
            (
                f"u{random.randrange(300)}",
                "a",
                *map(random.choice, ([None, -1, 1, 2, 3], [None, None, 1, 2, 3], baskets)),
            )
            for _ in range(400)
        ]
        previous = dict(expected)
        for user in {row[0] for row in rows}:
            own_rows = [row[2:] for row in rows if row[0] == user]
            expected[user] = merge_pair(relation, own_rows, expected.get(user, {}), arrival_time)
        changed = merge_events(relation, build_frame(rows), stored, arrival_time)
        assert group_events(changed) == {user: each for user, each in expected.items() if each != previous.get(user)}
        stored = pl.concat([stored.join(changed, "source", "anti"), changed])
        assert merge_events(relation, build_frame(rows), stored, arrival_time and arrival_time + 50).is_empty()


@pytest.fixture
def read_tables(tmp_path):
    def read_files(table, dataset=None, **options):
        path = write_file(tmp_path / "t.csv", table)
        return read_input(write_file(tmp_path / "dataset.toml", dataset) if dataset else path, **options)

    return read_files


def test_latest_rating_holds_across_tables(read_tables, tmp_path):
    write_file(tmp_path / "u.csv", "user,item,stars,time\nann,a,4,1\nann,b,2,9\n")
    keys = 'rating = "stars"\ntime = "time"\n'
    dataset = HEAD + EDGES + keys + EDGES.replace("t.csv", "u.csv") + keys
    contents = read_tables("user,item,stars,time\nann,a,1,5\nann,a,5,2\nann,b,5,3\n", dataset)
    assert get_rows(contents) == {"DID": [("ann", "a", 1, 5), ("ann", "b", 2, 9)]}
    assert contents.schema.relations == (contents.edges[0][0],) and contents.schema.relations[0].timed


@pytest.mark.parametrize(
    ("ratings", "settings", "expected"),
    [
        ([0.5, 4], {}, (0, 5, 4, 2)),
        ([-1, 9], {}, (0, 10, 8, 4)),
        ([0, 1], {}, (0, 1, 0.8, 0.4)),
        ([-1, 1], {}, (-1, 1, 0.6, -0.2)),
        ([1, 3], {"scale": "1,7", "like_threshold": "5"}, (1, 7, 5, 2.8)),
        ([1, 3], {"like_threshold": "1"}, (0, 5, 1, -1)),
    ],
)
def test_scale_and_thresholds_follow_values_and_keys(read_tables, ratings, settings, expected):
    table = "user,item,Book-Rating\n" + "".join(f"ann,{index},{rating}\n" for index, rating in enumerate(ratings))
    scale = read_tables(table, **settings).edges[0][0].rating
    assert tuple(vars(scale).values()) == pytest.approx(expected)


def test_later_table_uses_stored_scale(read_tables, tmp_path):
    stored = read_tables("user,item,rating\nann,a,5\n", like_threshold="3").schema
    assert read_tables("user,item,rating\nann,a,1\n", stored=stored).schema == stored
    path = write_file(tmp_path / "t.csv", "user,item,rating\nann,a,1\nann,b,50\n")
    assert "line 3: the rating '50' in 'rating' is outside the scale of 0 to 5" in str(read_error(path, stored=stored))


def test_outlier_does_not_stretch_the_scale(tmp_path):
    path = write_file(tmp_path / "t.csv", "user,item,rating\n" + "ann,a,4\n" * 20 + "ann,b,50\n")
    assert read_error(path).details["line"] == 22


def test_baskets_and_returns_are_events(read_tables):
    contents = read_tables("user,item,quantity,order_id\nann,a,2,o1\nann,a,1,o1\nann,a,-3,o2\n")
    assert get_rows(contents) == {"INTERACTED": [("ann", "a", 3, "o1"), ("ann", "a", -3, "o2")]}
    assert "below 0, read as returns: 1" in join_notes(contents)


@pytest.mark.parametrize("is_drafted", [False, True])
def test_event_types_become_relations(read_tables, tmp_path, is_drafted):
    write_file(tmp_path / "t.csv", EVENT_TABLE)
    contents = read_tables(EVENT_TABLE, draft(tmp_path) if is_drafted else None)
    assert {name: rows[0][2] for name, rows in get_rows(contents).items()} == {
        "VIEW": 1, "ADD_TO_CART": 2, "PURCHASE": 3, "DISLIKE": 4
    }  # fmt: skip
    assert contents.schema.target == ("User-[PURCHASE]-Item",)
    assert contents.schema.dislikes == ("User-[DISLIKE]-Item",)
    later = read_tables("user,item,event_type,time\nann,c,share,9\n", stored=contents.schema)
    assert (later.schema.target, later.schema.dislikes) == (contents.schema.target, contents.schema.dislikes)


def test_nodes_have_dates_text_and_extracted_columns(read_tables):
    nodes = """[[nodes]]
        file = "t.csv"
        id = "Item:item"
        name = "title"
        text = ["title", "plot"]
        time = "added"
        extract.year = { column = "title", pattern = '(\\d{4})' }
        properties = { year = "number" }"""
    contents = read_tables("user,item,title,plot,added\nann,a,Heat (1995),A heist,2024-03-01\n", HEAD + EDGES + nodes)
    assert contents.nodes[0][1].to_dicts() == [
        {"id": "a", "name": "Heat (1995)", "plot": "A heist", "year": 1995, "time": datetime(2024, 3, 1, tzinfo=UTC)}
    ]
    later = read_tables("user,item\nann,a\n", stored=contents.schema).schema.node("Item")
    assert (later.text, later.dates) == (("name", "plot"), ("time",))


@pytest.mark.parametrize(
    ("dataset", "cause"),
    [
        (HEAD + EDGES + 'rating = "n"\nweight = "n"', "`rating` or `weight`, not both"),
        (HEAD + EDGES + "like_threshold = 4", "`like_threshold` needs `rating`"),
        (HEAD + EDGES + 'rating = "n"\nlike_threshold = 2\ndislike_threshold = 3', "above `dislike_threshold`"),
        (HEAD + EDGES + 'rating = "n"\nbasket_id = "n"', "remove `basket_id`"),
        (HEAD + EDGES + 'relation_column = "n"', "either `relation` or `relation_column`"),
        (HEAD + EDGES + 'extract.x = { column = "n", pattern = "a" }', "needs a group"),
        (HEAD + 'dislikes = "User-[DID]-Item"\n' + EDGES, "both `target` and `dislikes`"),
    ],
    ids=range(7),
)
def test_contradictory_keys_are_refused(tmp_path, dataset, cause):
    write_file(tmp_path / "t.csv", "user,item,n\nann,a,3\n")
    assert cause in str(read_error(write_file(tmp_path / "dataset.toml", dataset)))
