"""What a row means: the merge rules, and the dataset keys for ratings, baskets and types of event."""

from collections import Counter
from datetime import UTC, datetime
from random import Random

import polars as pl
import pytest
from support.ingest import get_rows, join_notes, read_error, read_input, write_file
from whyldr.events.merging import EVENT_SCHEMA, merge_events
from whyldr.ingest.inference.drafts import draft
from whyldr.schema.schema import RatingScale, Relation
from whyldr.store.data.edge_writes import build_columns, group_rows

HEAD = '[types]\nUser = "U"\nItem = "R"\n[recommend]\ntarget = "User-[DID]-Item"\n'
EDGES = '[[edges]]\nfile = "t.csv"\nrelation = "DID"\nfrom = "User:user"\nto = "Item:item"\n'
EVENT_TABLE = "user,item,event_type,time\nann,a,view,1\nann,a,Add to cart,2\nann,a,purchase,3\nbob,b,dislike,4\n"


@pytest.mark.parametrize("symmetric", [False, True])
@pytest.mark.parametrize("scale", [None, RatingScale(-2, 3, 2, 0)])
def test_frames_and_single_pairs_merge_rows_alike(scale, symmetric):
    random, relation = Random(0), Relation("DID", "User", "User", symmetric, rating=scale)
    choices = "abcdef", "abcdef", [None, -1.0, 1.0, 2.0], [1.0, 1.8, 3.0], [None] if scale else [None, "x", "y"]
    rows = pl.DataFrame([list(map(random.choice, choices)) for _ in range(300)], EVENT_SCHEMA, orient="row")
    if scale and symmetric:  # between directions, equal times have no order
        rows = rows.with_columns(time=pl.int_range(pl.len()).shuffle(0).cast(pl.Float64))
    actual = pl.DataFrame(build_columns(group_rows(relation, rows.to_dict(as_series=False))), EVENT_SCHEMA)
    assert Counter(actual.rows()) == Counter(merge_events(relation, rows).rows())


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
    later = read_tables("user,item\nann,a\n", stored=contents.schema).schema.get_type("Item")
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
