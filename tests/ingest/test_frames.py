"""pandas and polars frames are read as files are."""

from datetime import UTC, datetime

import pandas as pd
import polars as pl
import pytest
from support.ingest import get_rows, write_file
from whyldr.errors import InvalidError
from whyldr.ingest.single import read_frame_contents
from whyldr.ingest.sources import read_source

pytestmark = pytest.mark.parametrize("make_frame", [pl.DataFrame, pd.DataFrame], ids=["polars", "pandas"])


@pytest.mark.parametrize("zone", [None, UTC])
def test_frame_keeps_integer_ids_gaps_and_times(make_frame, zone):
    times = [datetime(2024, 3, 28, tzinfo=zone), None, None]
    columns = {"userId": [1, 2, None], "film": ["a", "b", "c"], "stars": [4.5, float("nan"), 1], "when": times}
    contents = read_frame_contents(make_frame(columns), time="when", weight=None, like_threshold=3)
    assert get_rows(contents) == {"RATED": [("1", "a", 4.5, 1711584000), ("2", "b", None, None)]}
    assert contents.integer_labels == {"User"}
    assert contents.edges[0][0].rating.like_threshold == 3


@pytest.mark.parametrize(
    ("columns", "options", "message"),
    [
        ({"user": ["a", "b"], "item": ["x", "y"], "n": ["1", "many"]}, {"weight": "n"}, "row 1: 'many' in 'n' is not"),
        ({"who": ["a"], "item": ["x"]}, {}, "read_frame(frame, user='who')"),
        ({"user": ["a"], "song": ["x"], "artist": ["y"]}, {}, "read_frame(frame, item='song')"),
        ({"user": ["a"], "item": ["x"]}, {"rating": "stars"}, "there is no column 'stars' for the rating"),
        ({"user": [{"a": 1}], "item": ["x"]}, {}, "read_frame(frame, user='user.a')"),
    ],
)
def test_errors_name_column_row_and_keyword(make_frame, columns, options, message):
    with pytest.raises(InvalidError) as caught:
        read_frame_contents(make_frame(columns), **options)
    assert message in str(caught.value) and "--" not in str(caught.value)


def test_frame_stands_in_for_a_file(make_frame, tmp_path):
    write_file(tmp_path / "movies.csv", "movieId,title,genres\n1,Heat (1995),Crime\n")
    write_file(tmp_path / "tags.csv", "userId,movieId,tag,timestamp\n")
    frame = make_frame({"userId": [7], "movieId": [1], "rating": [4.0], "timestamp": [1711584000]})
    contents = read_source("movielens", tmp_path, None, tmp_path, tables={"ratings.csv": frame})
    assert get_rows(contents)["RATED"] == [("7", "1", 4, 1711584000)]
    assert contents.integer_labels == {"User"}
    with pytest.raises(InvalidError, match=r"`tables` has 'rating\.csv'"):
        read_source("movielens", tmp_path, None, tmp_path, tables={"rating.csv": frame})
