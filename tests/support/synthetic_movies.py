"""Synthetic ratings with times, and names that are hard to search for."""

import csv

from support.processes import Store

DATASET = """
types = { User = "U", Movie = "R", Tag = "T", Genre = "G" }
recommend = { target = "User-[RATED]-Movie" }

[[edges]]
file = "ratings.csv"
relation = "RATED"
from = "User:user"
to = "Movie:movie"
rating = "rating"
scale = [1, 5]
time = "time"

[[edges]]
file = "movies.csv"
relation = "HAS_GENRE"
from = "Movie:movie"
to = "Genre:genre"

[[nodes]]
file = "movies.csv"
id = "Movie:movie"
name = "title"
properties = { year = "number", studio = "text" }

[[annotations]]
file = "tags.csv"
user = "User:user"
resource = "Movie:movie"
tag = "Tag:tag"
"""
TITLES = [
    "Björk: Biophilia Live",
    "Matrix, The (1999)",
    "Star Wars: Episode V - The Empire Strikes Back (1980)",
    "Lord of the Rings: The Fellowship of the Ring, The (2001)",
    "Lord of the Rings: The Two Towers, The (2002)",
    "Emma",
    "Emma",
    "Smørrebrød",
    *(f"Film {number}" for number in range(8, 40)),
]
SHELL_STUDIO = 'O\'Neil "$(echo x)" `y` \\ & Sons'
USER_COUNT, RATINGS_PER_USER, START_TIME, DAY = 60, 12, 1_704_067_200, 86_400


def create_movie_store(home, database):
    """User `uN` rated `mN` and the 11 movies after it, one a day from 1 January 2024. The first is a dislike."""
    ratings = [
        (f"u{user}", f"m{(user + day) % len(TITLES)}", 5 if day else 1, START_TIME + day * DAY)
        for user in range(USER_COUNT)
        for day in range(RATINGS_PER_USER)
    ]
    movies = [
        (f"m{index}", title, 1980 + index, SHELL_STUDIO if index % 2 else "Acme", ["Drama", "Comedy"][index % 3 == 0])
        for index, title in enumerate(TITLES)
    ]
    tables = {
        "ratings": [("user", "movie", "rating", "time"), *ratings, ("u0", "", 5, START_TIME)],
        "movies": [("movie", "title", "year", "studio", "genre"), *movies],
        "tags": [("user", "movie", "tag"), *((f"u{n}", f"m{n + 1}", f"tag {n % 3}") for n in range(30))],
    }
    for name, rows in tables.items():
        with (home / f"{name}.csv").open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows(rows)
    (home / "dataset.toml").write_text(DATASET)
    store = Store(home, database)
    store.clear()
    store.run("load", home / "dataset.toml")
    store.run("train")
    return store
