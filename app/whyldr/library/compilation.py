"""Filling numba's cache ahead of a first training: `python -m whyldr.library.compilation`."""

import numpy as np
import polars as pl

from whyldr.graph.changes import Change
from whyldr.graph.projection import estimate_entry_count
from whyldr.graph.timeline import SECONDS_PER_DAY
from whyldr.library.reading import read_frame
from whyldr.library.training import train_model
from whyldr.linalg.sparse import build_diagonal
from whyldr.lists.recommender import Recommender

USER_COUNT, ITEM_COUNT, EVENT_COUNT = 80, 40, 800


def compile_kernels() -> None:
    """Calls every kernel as training, lists and writes do, on a small synthetic graph."""
    random = np.random.default_rng(0)
    counts = {"user": USER_COUNT, "item": ITEM_COUNT, "time": 100 * SECONDS_PER_DAY}
    graph = read_frame(
        pl.DataFrame({name: random.integers(count, size=EVENT_COUNT) for name, count in counts.items()}).with_columns(
            pl.from_epoch("time")
        )
    )
    for preset in ("auto", "h"):
        model = train_model(graph, preset=preset, progress=False)
        model.recommend_items(0, reason=True, explain=True)
    deletion = Change("delete nodes", "User", {"id": ["0"]})
    Recommender(model).apply_log([(graph.position + 1, [deletion])])
    estimate_entry_count([build_diagonal(np.ones(1))])


if __name__ == "__main__":
    compile_kernels()
