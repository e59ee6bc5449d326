"""Seeded synthetic data, with power-law users, items and tags, hub tags and planted communities."""

import numpy as np
import polars as pl

# At size 1, about Last.fm's.
USER_COUNT, ITEM_COUNT, TAG_COUNT, ASSIGNMENT_COUNT, COMMUNITY_COUNT = 2_000, 4_000, 2_000, 200_000, 20
HUB_TAG_COUNT = 20
IN_COMMUNITY_SHARE = 0.8  # of a user's posts
ITEMS_PER_COMMUNITY = 200
START_TIME, SPAN_SECONDS = 1_700_000_000, 365 * 86_400
SESSION_COUNT = 25_000  # of a shop at size 1, with four events each
SHOP_DATASET = """
types = { User = "U", Product = "R", Category = "C" }
nodes = [{ file = "products.parquet", id = "Product:item", properties = { price = "number" } }]

[[edges]]
file = "events.parquet"
from = "User:user"
to = "Product:item"
time = "time"
relation_column = "event_type"
basket_id = "session"

[[edges]]
file = "products.parquet"
relation = "IN"
from = "Product:item"
to = "Category:category"
"""


def _draw_power_law(random, count, exponent, draw_count, shift=1):
    weights = (np.arange(count) + shift) ** -exponent
    return random.choice(count, draw_count, p=weights / weights.sum())


def _draw_pairs(random, user_count, item_count, group_count, pair_count):
    """A node's community is its number modulo `group_count`."""
    users = _draw_power_law(random, user_count, 0.8, pair_count, shift=user_count / 200)
    local_indices = _draw_power_law(random, item_count // group_count, 0.8, pair_count, 3.0)
    is_local = random.random(pair_count) < IN_COMMUNITY_SHARE
    global_items = _draw_power_law(random, item_count, 0.9, pair_count, 10.0)
    return users, np.where(is_local, local_indices * group_count + users % group_count, global_items)


def generate_events(user_count, item_count, event_count, seed=0):
    """Columns user, item and time, over one year. Every user and item has at least one event."""
    random = np.random.default_rng(seed)
    users, items = _draw_pairs(random, user_count, item_count, max(1, item_count // ITEMS_PER_COMMUNITY), event_count)
    users[:user_count], items[-item_count:] = np.arange(user_count), np.arange(item_count)
    times = START_TIME + random.integers(SPAN_SECONDS, size=event_count)
    table = pl.DataFrame({"user": users, "item": items, "time": times}).sort("time")
    return table.with_columns(pl.format(name + "-{}", name).alias(name) for name in ("user", "item"))


def write_shop(size, directory):
    """A clickstream of views, carts and purchases in sessions, with a catalog. Returns its dataset file."""
    random, item_count = np.random.default_rng(0), round(ITEM_COUNT * size)
    session_count, category_count = round(SESSION_COUNT * size), max(1, item_count // ITEMS_PER_COMMUNITY)
    sessions = np.repeat(np.arange(session_count), random.geometric(1 / 4, session_count))
    users = _draw_power_law(random, session_count, 0.5, session_count, shift=session_count / 200)
    categories, first_indices = (
        random.integers(category_count, size=session_count),
        _draw_power_law(random, ITEMS_PER_COMMUNITY, 0.8, session_count),
    )
    indices = (first_indices[sessions] + random.geometric(1 / 5, len(sessions))) % ITEMS_PER_COMMUNITY
    times = START_TIME + random.integers(SPAN_SECONDS, size=session_count)[sessions] + np.arange(len(sessions)) % 600
    events = {
        "user": users[sessions],
        "item": (indices * category_count + categories[sessions]) % item_count,
        "event_type": random.choice(["view", "cart", "purchase"], len(sessions), p=[0.75, 0.1, 0.15]),
        "session": sessions,
        "time": times,
    }
    items = np.arange(item_count)
    products = {"item": items, "category": items % category_count, "price": random.lognormal(3, 1, item_count).round(2)}
    pl.DataFrame(events).write_parquet(directory / "events.parquet")
    pl.DataFrame(products).write_parquet(directory / "products.parquet")
    (dataset_path := directory / "shop.toml").write_text(SHOP_DATASET)
    return dataset_path


def generate_tagging(size, seed=0):
    """Each post has three draws of a tag: a hub's, or one of the item's community."""
    random, group_count = np.random.default_rng(seed), max(1, round(COMMUNITY_COUNT * size))
    counts = USER_COUNT, ITEM_COUNT, TAG_COUNT, ASSIGNMENT_COUNT / 2.35
    user_count, item_count, tag_count, post_count = (round(count * size) for count in counts)

    users, items = _draw_pairs(random, user_count, item_count, group_count, post_count)
    users, items, group_tag_count = np.repeat(users, 3), np.repeat(items, 3), tag_count // group_count
    tag_indices = (
        _draw_power_law(random, group_tag_count, 1.2, len(items)) + items // group_count % 7
    ) % group_tag_count
    local_tags = HUB_TAG_COUNT + tag_indices * group_count + items % group_count
    tags = np.where(
        random.random(len(items)) < 0.25, _draw_power_law(random, HUB_TAG_COUNT, 1.0, len(items)), local_tags
    )
    table = pl.DataFrame({"user": users, "item": items, "tag": tags}).unique(maintain_order=True)
    return table.select(pl.format(name + "-{}", name).alias(name) for name in table.columns)
