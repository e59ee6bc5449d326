"""Synthetic data with an answer that anyone can check, through the default training."""

import numpy as np
import polars as pl
import pytest
import whyldr
from support.graphs import DAY, START_TIME

GENRES = ("comedy", "horror", "western", "musical")


def train_on_rows(rows, *extra_columns, **options):
    """Each row is a user, an item, a day, and then the `extra_columns`."""
    frame = pl.DataFrame(rows, ["user", "item", "time", *extra_columns], orient="row")
    frame = frame.with_columns((pl.col("time") * DAY + START_TIME).cast(pl.Int64))
    return whyldr.train_model(whyldr.read_frame(frame), **options)


def generate_noise(random, user_count, event_count, day_count):
    return [
        (f"u{user}", f"other {item}", random.uniform(0, day_count))
        for user in range(user_count)
        for item in random.choice(100, event_count, replace=False)
    ]


def list_items(frame):
    return frame["item"].to_list()


def generate_hits():
    random = np.random.default_rng(0)
    rows = generate_noise(random, 200, 5, 400)
    rows += [(f"u{user}", "last year's hit", random.uniform(20, 40)) for user in range(150)]
    return rows + [(f"u{user}", "last week's hit", random.uniform(393, 400)) for user in range(40)]


def test_last_weeks_hit_trends_and_last_years_does_not():
    model = train_on_rows(generate_hits())
    trending = list_items(model.list_trending_items())
    assert trending[0] == "last week's hit" and "last year's hit" not in trending
    assert list_items(model.recommend_items("unknown")) == trending


def test_without_times_trending_is_popularity():
    frame = pl.DataFrame([row[:2] for row in generate_hits()], ["user", "item"], orient="row")
    model = whyldr.train_model(whyldr.read_frame(frame))
    assert list_items(model.list_trending_items(n=2)) == ["last year's hit", "last week's hit"]
    with pytest.raises(whyldr.InvalidError, match="needs events with times"):
        model.recommend_repeats("u0")


def test_far_future_typo_does_not_move_now():
    model = train_on_rows([*generate_hits(), ("u0", "typo", 20_000), ("u1", "other 1", 25_000)])
    assert (model.graph.timeline.now - START_TIME) / DAY == pytest.approx(400, abs=1)
    assert list_items(model.list_trending_items(n=1)) == ["last week's hit"]


def test_monthly_staple_comes_again():
    random = np.random.default_rng(0)
    rows = generate_noise(random, 150, 8, 360)
    rows += [(f"u{user}", f"staple {user % 30}", day) for user in range(150) for day in range(user % 29, 360, 30)]
    model, users = train_on_rows(rows), range(0, 150, 7)
    staples = [f"staple {user % 30}" for user in users]
    repeats = pl.concat(model.recommend_repeats(f"u{user}", n=2, reason=True) for user in users)
    best, second = (repeats.filter(rank=rank) for rank in (1, 2))
    assert list_items(best) == staples and best["score"].min() > 0.5 > second["score"].max()
    assert all(reason.endswith("about every month") for reason in best["reason"])
    assert "staple 0" not in list_items(model.recommend_items("u0", n=200))
    assert "staple 0" in list_items(model.recommend_items("u0", n=200, exclude_seen=False))


def test_repeat_probability_is_low_where_nobody_repeats():
    model = train_on_rows(generate_noise(np.random.default_rng(0), 100, 8, 360))
    assert (model.recommend_repeats("u0")["score"] < 0.1).all()


@pytest.fixture(scope="module")
def series_model():
    """Each user reads two to four volumes in order from each of two series, and may start at any volume."""
    random, rows = np.random.default_rng(0), []
    for user in range(600):
        day = random.uniform(0, 200)
        for series in random.choice(8, 2, replace=False):
            for volume in range(first := random.integers(1, 6), first + random.integers(2, 5)):
                rows.append((f"u{user}", f"s{series}v{volume}", day := day + random.uniform(5, 15)))
    return train_on_rows([*rows, ("beginner", "s3v1", 200), ("latecomer", "s3v5", 200)])


def test_volume_2_follows_volume_1(series_model):
    assert list_items(series_model.recommend_items(["beginner", "latecomer"], n=1)) == ["s3v2", "s3v6"]


def test_visitors_last_item_counts_most(series_model):
    assert list_items(series_model.recommend_items(items=["s1v3", "s2v3"], n=1)) == ["s2v4"]
    assert list_items(series_model.recommend_items(items=["s2v3", "s1v3"], n=1)) == ["s1v4"]
    assert list_items(series_model.recommend_items("beginner", items=["s1v3"], n=1)) == ["s1v4"]


@pytest.fixture(scope="module")
def rating_model():
    """Each user likes two genres and dislikes another. Horror is liked most often."""
    random, rows = np.random.default_rng(0), []
    for user in range(240):
        *liked, disliked = random.choice(GENRES, 3, replace=False, p=[0.2, 0.4, 0.2, 0.2])
        for genre, rating, count in (*((genre, 5, 6) for genre in liked), (disliked, 1, 3)):
            rows += [(f"u{user}", f"{genre} {index}", rating) for index in random.choice(25, count, replace=False)]
    for user, rating in (("fan", 5), ("hater", 1)):
        rows += [(user, f"horror {index}", rating) for index in range(5)]
        rows += [(user, f"comedy {index}", 5) for index in range(2)]
    rows += [("only dislikes", f"horror {index}", 1) for index in range(5)]
    return whyldr.train_model(whyldr.read_frame(pl.DataFrame(rows, ["user", "item", "rating"], orient="row")))


def count_horror(frame):
    return frame["item"].str.starts_with("horror").sum()


@pytest.mark.parametrize("user", ["hater", "only dislikes"])
def test_user_who_hates_genre_gets_none_of_it(rating_model, user):
    assert count_horror(rating_model.list_trending_items()) >= 5
    assert count_horror(rating_model.recommend_items(user)) == 0


def test_ratings_of_1_and_5_give_different_lists(rating_model):
    assert count_horror(rating_model.recommend_items("fan")) >= 5 > count_horror(rating_model.recommend_items("hater"))


def test_disliked_item_is_never_listed(rating_model):
    items = list_items(rating_model.recommend_items("hater", n=100, exclude_seen=False))
    assert "comedy 0" in items and "horror 0" not in items
    assert "horror 0" not in list_items(rating_model.find_similar_items("horror 9", user="hater", n=100))


def test_weaker_events_are_evidence():
    random, rows = np.random.default_rng(0), []
    for user in range(240):
        for position, index in enumerate(random.choice(25, 10, replace=False)):
            kind = "purchase" if position % 4 == 3 else "view"
            rows.append((f"u{user}", f"{GENRES[user % 4]} {index}", user / 2 + position * 10, kind))
    rows += [(genre, f"{genre} {index}", 150 + index, "view") for genre in GENRES for index in range(4)]
    model = train_on_rows(rows, "event_type")
    assert model.graph.schema.target == ("User-[PURCHASE]-Item",)
    lists = model.recommend_items(GENRES, n=3)
    assert [item.split()[0] for item in lists["item"]] == lists["user"].to_list()
