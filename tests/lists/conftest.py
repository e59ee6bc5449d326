import numpy as np
import polars as pl
import pytest
import whyldr
from support.films import DATASET, FILMS, GENRES


@pytest.fixture(scope="session")
def ratings():
    """Each user likes a genre and, less so, the next. They dislike a third, and are neutral on a fourth."""
    random, rows = np.random.default_rng(0), [("newcomer", "noir-3", 5)]
    for user in range(180):
        for shift, rating, count in ((0, 5, 7), (1, 4, 2), (3, 1, 2), (4, 3, 1)):
            genre = GENRES[(user + shift) % 6]
            rows += [(f"u{user}", f"{genre}-{index}", rating) for index in random.choice(20, count, replace=False)]
    return pl.DataFrame(rows, ["user", "film", "rating"], orient="row")


@pytest.fixture(scope="session")
def model(ratings, tmp_path_factory):
    (path := tmp_path_factory.mktemp("films") / "dataset.toml").write_text(DATASET)
    return whyldr.train_model(whyldr.read_dataset(path, tables={"ratings": ratings, "films": FILMS}))
