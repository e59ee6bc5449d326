"""Held-out events leave every relation and every projection."""

import numpy as np
import polars as pl
import pytest
import whyldr
from support.graphs import DAY, SCHEMA, START_TIME, build_graph_from_changes, generate_changes, list_rows
from whyldr.learning import splits
from whyldr.learning.protocol import Folds, extract_core
from whyldr.tasks import ITEMS, TAGS, USERS, get_tasks

TASKS = get_tasks(SCHEMA)
ORDERS_DATASET = """
types = { User = "U", Order = "O", Item = "R" }
recommend = { target = ["User-Order-Item"] }
edges = [
    { file = "orders", relation = "PLACED", from = "User:user", to = "Order:order", time = "time" },
    { file = "lines", relation = "CONTAINS", from = "Order:order", to = "Item:item" },
    { file = "carts", relation = "CARTED", from = "User:user", to = "Item:item", time = "time" },
]
"""


def project(graph, text):
    return graph.project_metapath(text).matrix.toarray()


def get_pairs(graph, task):
    return graph.get_step_matrix(task.target).toarray() > 0


def assert_annotations_are_whole(graph):
    has_user, has_item, has_tag = (project(graph, text).any(axis=1) for text in ("AU", "AR", "AT"))
    assert (has_user == has_item).all() and has_user[has_tag].all()


def list_times(graph, user):
    """Of the user's events over every relation."""
    names = [relation.name for relation in graph.schema.relations if relation.source == "User"]
    return np.concatenate([graph.events[name].select_rows(np.array([user]))["time"] for name in names])


def read_orders(directory, user_count, has_times=True):
    """Each order's items are put in the cart at the time of the order."""
    random, rows = np.random.default_rng(0), []
    for user in range(user_count):
        for day in random.choice(100, 8, replace=False):
            rows += [(user, f"{user}-{day}", item, START_TIME + day * DAY) for item in random.choice(30, 2, False)]
    lines = pl.DataFrame(rows, ["user", "order", "item", "time"], orient="row")
    (path := directory / "dataset.toml").write_text(ORDERS_DATASET.replace("" if has_times else ', time = "time"', ""))
    return whyldr.read_dataset(path, tables={"orders": lines.unique("order"), "lines": lines, "carts": lines})


@pytest.mark.parametrize("name", [ITEMS, TAGS, USERS])
@pytest.mark.parametrize("seed", range(3))
def test_random_splits_partition_pairs_and_remove_exactly_their_answers(name, seed):
    graph, task = build_graph_from_changes(generate_changes(np.random.default_rng(seed), 15, 80)), TASKS[name]
    parts = list(splits.generate_splits(graph, task, 10**6, seed))
    assert (sum(split.answers for split in parts).toarray() == get_pairs(graph, task)).all()
    for split in parts:
        assert split.kind == "random"
        assert (get_pairs(split.graph, task) == get_pairs(graph, task) - split.answers.toarray()).all()


def test_held_out_annotation_loses_its_tags():
    graph = build_graph_from_changes(generate_changes(np.random.default_rng(0), 15, 80))
    split = next(splits.generate_splits(graph, TASKS[ITEMS], 10**6, 0))
    assert_annotations_are_whole(split.graph)
    assert project(split.graph, "AT").sum() < project(graph, "AT").sum()


def test_cut_by_date_removes_later_events_of_every_relation():
    graph = build_graph_from_changes(generate_changes(np.random.default_rng(0), 15, 80, has_times=True))
    _ = graph.user_history, project(graph, "Item-[NEXT]->Item")  # views, which the cut graph must not inherit
    known = splits.cut_events(graph, cutoff := START_TIME + 30 * DAY)
    for name, table in graph.events.items():
        if "time" in table.columns:
            assert known.events[name]["time"].tolist() == table["time"][table["time"] < cutoff].tolist()
    assert_annotations_are_whole(known)
    assert known.timeline.now < cutoff and len(known.user_history.nodes) < len(graph.user_history.nodes)
    assert project(known, "Item-[NEXT]->Item").sum() < project(graph, "Item-[NEXT]->Item").sum()


@pytest.mark.parametrize("kind", ["date", "last visit"])
@pytest.mark.parametrize("source", ["annotations", "orders"])
def test_answers_are_later_than_all_known_events(kind, source, tmp_path, monkeypatch):
    monkeypatch.setattr(splits, "AMPLE_DATE_LISTS", 1 if kind == "date" else 10**6)
    monkeypatch.setattr(splits, "MIN_DATE_LISTS", 10**6)
    changes = generate_changes(np.random.default_rng(0), 15, 80, has_times=True)
    graph = read_orders(tmp_path, 20) if source == "orders" else build_graph_from_changes(changes)
    task = get_tasks(graph.schema)[ITEMS]
    events, parts = splits.get_target_events(graph, task), list(splits.generate_splits(graph, task, 10**6, 0))
    assert parts and all(split.kind == kind and split.answers.nnz for split in parts)
    for split in parts:
        all_times = np.concatenate([list_times(split.graph, user) for user in list_rows(graph, "User")])
        for user, item in zip(*split.answers.nonzero(), strict=True):
            answer_time = events["time"][(events.get_rows() == user) & (events.nodes == item)].max()
            assert answer_time > (all_times if kind == "date" else list_times(split.graph, user)).max()
        if source == "orders":
            assert (project(split.graph, "OU").any(axis=1) == project(split.graph, "OR").any(axis=1)).all()
            assert (get_pairs(split.graph, task) == (project(split.graph, "User-[CARTED]-Item") > 0)).all()
        else:
            assert_annotations_are_whole(split.graph)
    # Events are held out, and not whole pairs, so a repeat can be an answer.
    assert any((get_pairs(split.graph, task) * split.answers.toarray()).any() for split in parts)


def test_random_split_removes_item_from_all_of_users_orders(tmp_path):
    graph = read_orders(tmp_path, 20, has_times=False)
    task = get_tasks(graph.schema)[ITEMS]
    split = next(splits.generate_splits(graph, task, 10**6, 0))
    assert (
        split.answers.nnz and (get_pairs(split.graph, task) == get_pairs(graph, task) - split.answers.toarray()).all()
    )


def test_hidden_items_keep_content_and_lose_users():
    graph = build_graph_from_changes(generate_changes(np.random.default_rng(0), 15, 80))
    is_hidden = np.isin(list_rows(graph, "Item"), items := np.array([2, 5, 9]))
    split = splits.hide_items(graph, TASKS[ITEMS], items)
    assert (project(split.graph, "UR") == project(graph, "UR") * ~is_hidden).all()
    assert (split.answers.toarray() == project(graph, "UR") * is_hidden).all()
    assert all((project(split.graph, text) == project(graph, text)).all() for text in ("RT", "RGr"))


def test_core_drops_rare_nodes_and_folds_by_time_predict_future():
    random = np.random.default_rng(0)
    rows = [
        (user, item, "common", random.integers(10**6)) for user in range(30) for item in random.choice(20, 9, False)
    ]
    rows += [(99, 0, "rare", 5), (0, 999, "common", 5)]
    frame = pl.DataFrame(rows, ["user", "item", "tag", "time"], orient="row").with_columns(pl.col("time") + START_TIME)
    graph = whyldr.read_frame(frame)
    graph = extract_core(graph, task := get_tasks(graph.schema)[ITEMS], 3)
    assert min(get_pairs(graph, task).sum(axis=axis).min() for axis in (0, 1)) >= 3
    users, items, tags = map(graph.list_ids, ("User", "Item", "Tag"))
    assert 99 not in users and 999 not in items and tags == ["common"]
    times = {(user, item): time for user, item, _, time in rows}
    for split in Folds.deal_by_time(graph, task).generate_test_splits():
        known_times, answer_times = (
            [times[users[row], items[column]] for row, column in zip(*pairs.nonzero(), strict=True)]
            for pairs in (get_pairs(split.graph, task), split.answers)
        )
        assert max(known_times) < min(answer_times)
