"""The impression log in a real Neo4j, with a runtime for each process that a test stands in for."""

import csv
import time
from contextlib import contextmanager

import pytest
from support.processes import Store
from support.tea_shop import CUSTOMER_COUNT, PRICES, create_shop, load_orders
from whyldr.errors import UnavailableError
from whyldr.experiments import attribution
from whyldr.experiments.definitions import ExperimentDefinition, Scenario
from whyldr.lists.options import ListOptions
from whyldr.lists.requests import ListKind, ListRequest
from whyldr.service.scenarios import buffer, experiments, log, outcomes, scenarios
from whyldr.service.scenarios.demo import EXPERIMENT, create_demo_traffic
from whyldr.service.scenarios.runtime import open_runtime
from whyldr.service.users.users import merge_users
from whyldr.settings import Settings
from whyldr.store.records import impressions

SUMS = ("list_count", "click_count", "conversion_count", "value")


@pytest.fixture(scope="module")
def shop(database, tmp_path_factory):
    return create_shop(Store(tmp_path_factory.mktemp("home"), database))


@pytest.fixture
def runtime(shop, monkeypatch):
    """With an empty log, and the scenario `home`."""
    monkeypatch.setattr(experiments, "STOP_DELAY_SECONDS", 0)
    shop.database.query("MATCH (n:WhyldrScenario|WhyldrExperiment|WhyldrLogSegment) DELETE n")
    with start_process(shop) as runtime:
        scenarios.save_scenario(runtime, "home", Scenario(options={"n": 5}, value_property="price"))
        yield runtime


def start_process(shop):
    return open_runtime(shop.database, Settings(home=shop.home))


def show_list(runtime, user, **options):
    return runtime.answer(ListRequest(ListKind.ITEMS, ListOptions(scenario="home", **options), user))


def click_item(runtime, answer, index, user=None):
    item = answer["items"][index]["id"]
    runtime.record_write([], [(answer["recommendation_id"], user or answer["user"], item, time.time())])
    return item


def read_sums(runtime):
    (metrics,) = scenarios.compute_metrics(runtime, "home")
    return [metrics[name] for name in SUMS]


def start_experiment(runtime):
    definition = ExperimentDefinition(name="test", scenario="home", variants={"a": {}, "b": {"holdout": True}})
    experiments.start_experiment(runtime, definition)


def test_a_click_counts_once_whether_it_is_early_late_or_repeated(shop, runtime):
    answer = show_list(runtime, "c0")
    with start_process(shop) as other:
        click_item(other, answer, 0)
        other.record_write([], [(attribution.create_list_id(time.time()), "c0", "p0", 1), ("unknown", "c0", "p0", 1)])
        assert read_sums(other)[:2] == [0, 0]
    assert read_sums(runtime)[:2] == [1, 1]
    for index in (0, 2, 2):
        click_item(runtime, answer, index)
        runtime.synchronize()
    positions = shop.run_json("scenarios", "metrics", "home")["by_position"]
    assert [row["click_count"] for row in positions] == [1, 0, 1, 0, 0]


def test_a_later_load_converts_and_expiry_keeps_the_sums(shop, runtime):
    item = click_item(runtime, show_list(runtime, "c1"), 1)
    runtime.synchronize()
    load_orders(shop, [("c1", item, int(time.time()))])
    with start_process(shop) as other:
        assert read_sums(other) == [1, 1, 1, PRICES[item]]
        for _ in range(2):
            outcomes.expire_log(shop.database, other.get_recommender(None).graph, other.value_properties, 1e-9)
    assert read_sums(runtime) == [1, 1, 1, PRICES[item]]
    assert log.list_logged_users(shop.database) == []


def test_compaction_bounds_the_segments_and_loses_nothing(shop, runtime):
    start_experiment(runtime)
    answers = []
    for index in range(2 * log.MIN_COMPACTED_COUNT):
        answers.append(show_list(runtime, f"c{index % 5}"))
        click_item(runtime, answers[index // 2], index % 2)
        runtime.buffer.flush()
        log.fold_log(shop.database)
    tables = [segment.table for segment in shop.database.transact(impressions.list_segments).segments]
    assert max(map(tables.count, tables)) < log.MIN_COMPACTED_COUNT
    assert read_sums(runtime)[:2] == [len(answers), len(answers)]
    variants = experiments.compute_result(runtime, "test")["variants"].values()
    assert [sum(variant[name] for variant in variants) for name in ("user_count", *SUMS[:2])] == [5, 16, 16]


@contextmanager
def fail_transactions(database, is_committed):
    def transact(work):
        if is_committed:
            type(database).transact(database, work)
        raise UnavailableError("The connection was lost.")

    with pytest.MonkeyPatch.context() as patch, pytest.raises(UnavailableError):
        patch.setattr(database, "transact", transact)
        yield


@pytest.mark.parametrize("is_committed", [False, True])
def test_a_failed_flush_is_stored_once_and_drops_are_counted(shop, runtime, monkeypatch, is_committed):
    show_list(runtime, "c0")
    with fail_transactions(shop.database, is_committed):
        runtime.buffer.flush()
    log.fold_log(shop.database)
    monkeypatch.setattr(buffer, "MAX_BUFFER_BYTES", 3 * buffer.ROW_BYTES)
    dropped = buffer.DROPPED_ROWS.labels("lists")._value
    dropped_count = dropped.get()
    assert all(show_list(runtime, "c0")["items"] for _ in range(10))
    runtime.buffer.flush()
    assert (read_sums(runtime)[0], dropped.get() - dropped_count) == (4, 7)


def test_the_log_follows_a_merge_and_then_an_erasure(shop, runtime):
    start_experiment(runtime)
    for user in ("cookie", "account", "c2"):
        click_item(runtime, show_list(runtime, user), 0)
    runtime.synchronize()
    merge_users(shop.database, runtime.settings, "cookie", "account")
    export = log.export_logged_user(shop.database, "account")
    assert (
        [row["user"] for row in export["lists"]] == [row["user"] for row in export["clicks"]] == ["cookie", "account"]
    )
    assert len(export["lists"][0]["items"]) == 5
    variants = experiments.compute_result(runtime, "test")["variants"]
    assert sum(variant["user_count"] for variant in variants.values()) == 2
    assert variants[export["lists"][0]["variant"]]["click_count"] >= 2

    show_list(runtime, "cookie")  # still in the buffer at the erasure
    shop.run("users", "delete", "account")
    runtime.synchronize()
    assert log.list_logged_users(shop.database) == ["c2"]
    assert read_sums(runtime)[:2] == [1, 1]


def test_rotation_holds_across_processes(shop, runtime):
    for _ in range(3):
        answer = show_list(runtime, "c3", n=2)
    clicked, ignored = click_item(runtime, answer, 0), answer["items"][1]["id"]
    runtime.buffer.flush()
    ids = [item["id"] for item in shop.run_json("recommend", "c3", "--scenario", "home", "--rotation", 0.5)["items"]]
    assert ids[0] == clicked and ignored not in ids


def test_an_export_logs_each_list_under_its_variant(shop, runtime):
    start_experiment(runtime)
    shop.run("export", "--scenario", "home", "--out", shop.home / "lists.csv")
    with (shop.home / "lists.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert len(rows) == 5 * CUSTOMER_COUNT == 5 * len({row["recommendation_id"] for row in rows})
    assert [row["user"] for row in rows] == sorted(row["user"] for row in rows)
    for user in {row["variant"]: row["user"] for row in rows}.values():
        answer = show_list(runtime, user)
        expected = [(item["id"], answer["variant"]) for item in answer["items"]]
        assert [(row["item"], row["variant"]) for row in rows if row["user"] == user] == expected
    runtime.record_write([], [(rows[7]["recommendation_id"], rows[7]["user"], rows[7]["item"], time.time())])
    metrics = scenarios.compute_metrics(runtime, "home")[0]
    assert (metrics["list_count"], metrics["by_position"][2]["click_count"]) == (CUSTOMER_COUNT + 2, 1)


def test_the_demo_has_two_weeks_of_traffic(shop, runtime):
    scenarios.delete_scenario(runtime, "home")
    for _ in range(2):
        create_demo_traffic(shop.database, runtime.settings, runtime.get_recommender(None))
    result = shop.run_json("experiments", "show", EXPERIMENT)
    assert result["state"] == "running" and len(result["variants"]["bestsellers"]["by_day"]) >= 15
    assert sum(variant["list_count"] for variant in result["variants"].values()) == read_sums(runtime)[0]
    assert all(read_sums(runtime)[:3])
