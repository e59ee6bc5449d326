"""Shared by the tests of comparison."""

import numpy as np
import polars as pl

GROUP_COUNT, GROUP_SIZE = 10, 15


def generate_events(users, seed=0, event_count=8, is_noise=False):
    random, rows = np.random.default_rng(seed), []
    for user in users:
        group = user % GROUP_COUNT * GROUP_SIZE + np.arange(GROUP_SIZE)
        items = random.choice(GROUP_COUNT * GROUP_SIZE if is_noise else group, event_count, replace=False)
        rows += [(f"u{user}", f"i{item}", 1_700_000_000 + 86_400 * int(random.integers(300))) for item in items]
    return pl.DataFrame(rows, ["user", "item", "time"], orient="row")
