"""A synthetic film site."""

from datetime import UTC, datetime

import polars as pl

DATASET = """
types = { User = "U", Film = "R", Genre = "G" }
recommend = { target = ["User-[RATED]-Film"] }
edges = [
    { file = "ratings", relation = "RATED", from = "User:user", to = "Film:film", rating = "rating" },
    { file = "films", relation = "IN", from = "Film:id", to = "Genre:genre" },
]

[[nodes]]
file = "films"
id = "Film:id"
name = "title"
text = []
properties = { year = "number", studio = "text", sold_out = "boolean", hidden = "boolean", released = "date" }
"""
GENRES = ("comedy", "horror", "western", "musical", "noir", "war")
FILMS = pl.DataFrame(
    [
        {
            "id": f"{genre}-{index}",
            "title": f"The {genre} number {index}" + " and its long subtitle" * 9 * (index < 5),
            "genre": genre,
            "year": 1990 + index if index % 7 else None,
            "studio": ("Acme", "Big Pictures", None)[index % 3],
            "sold_out": (True, False, False, None)[index % 4],
            "hidden": index == 19,
            "released": datetime(2020, 1, 1 + index, tzinfo=UTC),
        }
        for genre in GENRES
        for index in range(20)
    ]
    + [{"id": "a-film-with-no-links"}]
)
VISIBLE_FILMS = FILMS.filter(pl.col("hidden").ne_missing(True))
