"""What logging adds to a list, and the time and disk of metrics and results on a large synthetic log."""

import time

import numpy as np
import polars as pl
from whyldr.experiments.attribution import DAY_SECONDS, create_list_id
from whyldr.experiments.definitions import ExperimentDefinition, Scenario
from whyldr.lists.options import ListOptions
from whyldr.lists.requests import ListKind, ListRequest
from whyldr.service.scenarios import experiments, log, scenarios
from whyldr.service.scenarios.runtime import open_runtime
from whyldr.settings import Settings

from benchmarks.common import format_duration, interleave_measurements, measure_seconds, open_scratch_store

ITEM_COUNT, LIST_LENGTH, DAY_COUNT = 5_000, 10, 60
LISTS_PER_USER, LISTS_PER_CLICK, CLICKS_PER_PURCHASE = 10, 20, 5
BATCH_LIST_COUNT, TIMED_LIST_COUNT = 250_000, 2_000
DATASET = """
types = { User = "U", Item = "R" }
recommend = { target = "User-[BOUGHT]-Item" }
nodes = [{ file = "items.csv", id = "Item:item", properties = { price = "number" } }]
edges = [{ file = "orders.csv", relation = "BOUGHT", from = "User:user", to = "Item:item", time = "time" }]
"""


def run_suite(options):
    """The largest of `--sizes` is the number of logged lists, in millions."""
    list_count, random = int(max(options.sizes) * 1e6), np.random.default_rng(0)
    start_time = time.time() - DAY_COUNT * DAY_SECONDS
    items = pl.Series("item", [f"item-{number}" for number in range(ITEM_COUNT)])
    users = pl.Series("user", [f"user-{number}" for number in range(list_count // LISTS_PER_USER)])

    def sample_items(count):
        return items[(ITEM_COUNT * random.random(count) ** 3).astype(int)]

    times = np.sort(random.uniform(start_time, time.time() - 600, list_count))
    user_indices = random.integers(len(users), size=list_count)
    lists = pl.DataFrame({"time": times, "user": users[user_indices], "item": sample_items(list_count)})
    orders = lists.gather_every(LISTS_PER_CLICK * CLICKS_PER_PURCHASE).with_columns(pl.col("time").cast(int) + 60)

    with open_scratch_store() as store:
        orders.write_csv(store.home / "orders.csv")
        items.to_frame().with_columns(price=random.integers(1, 100, ITEM_COUNT)).write_csv(store.home / "items.csv")
        (store.home / "shop.toml").write_text(DATASET)
        store.run("load", store.home / "shop.toml")
        store.run("train")
        with open_runtime(store.database, Settings(home=store.home)) as runtime:
            for name in ("home", "timed"):
                scenarios.save_scenario(runtime, name, Scenario(value_property="price"))
            measure_logging(runtime, orders["user"][:TIMED_LIST_COUNT].to_list())
            definition = ExperimentDefinition(name="test", scenario="home", metric="value", variants={"a": {}, "b": {}})
            experiments.start_experiment(runtime, definition, start_time)
            assign_variant = runtime.get_plan("home").experiment.assign_variant
            lists = lists.with_columns(variant=pl.Series(list(map(assign_variant, users)))[user_indices])
            for batch in lists.iter_slices(BATCH_LIST_COUNT):
                store_batch(runtime, batch, [sample_items(len(batch)) for _ in range(LIST_LENGTH - 1)])
            measure_reports(runtime, len(users))


def measure_logging(runtime, users):
    recommender, stored_options = runtime.get_recommender(None), runtime.get_options("timed")
    requests = [ListRequest(ListKind.ITEMS, ListOptions(scenario="timed"), user) for user in users]

    def measure_lists(answer, finish=lambda: None):
        start_time = time.process_time()
        for request in requests:
            answer(request)
        finish()
        seconds = time.process_time() - start_time
        runtime.buffer.flush()
        return seconds / len(requests)

    plain, logged, stored = interleave_measurements(
        [
            lambda: measure_lists(lambda request: recommender.answer(request, stored_options)),
            lambda: measure_lists(runtime.answer),
            lambda: measure_lists(runtime.answer, runtime.buffer.flush),
        ],
        round_count=9,
    )
    print(f"CPU time of a list, without HTTP: {1e6 * plain:.1f} µs")
    print(f"Logging adds {1e6 * (logged - plain):.1f} µs, or {1e6 * (stored - plain):.1f} µs with storing the batch")


def store_batch(runtime, batch, other_items):
    """Through the buffer and the fold, as served lists go."""
    items = pl.concat_str("item", *map(pl.lit, other_items), separator='","')
    lists = batch.with_columns(
        id=pl.Series(list(map(create_list_id, batch["time"].to_list()))),
        items=pl.concat_str(pl.lit('["'), items, pl.lit('"]')),
        scenario=pl.lit("home"),
        experiment=pl.lit("test"),
        offset=0,
        length=LIST_LENGTH,
        model=1,
    )
    clicks = lists.gather_every(LISTS_PER_CLICK).with_columns(click_time=pl.col("time") + 10)
    runtime.buffer.flush({"lists": lists, "pending_clicks": clicks})
    log.fold_log(runtime.database)


def measure_reports(runtime, user_count):
    metrics = scenarios.compute_metrics(runtime, "home")[0]
    counts = ", ".join(f"{metrics[f'{name}_count']:,} {name}s" for name in ("list", "click", "conversion"))
    print(f"The log has {counts}, from {user_count:,} users")
    reports = {
        "Metrics": lambda: scenarios.compute_metrics(runtime, "home"),
        "An experiment's result": lambda: experiments.compute_result(runtime, "test"),
    }
    for title, report in reports.items():
        print(f"{title}: {format_duration(np.median([measure_seconds(report) for _ in range(3)]))}")
    (store_directory,) = runtime.settings.home.glob("**/data/databases/neo4j")
    size = sum(path.stat().st_size for path in store_directory.rglob("*"))
    print(f"Neo4j's store files, with the small graph and without transaction logs: {size / 1e6:,.0f} MB")
