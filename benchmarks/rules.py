"""Whether a boost means what it says, on a task's held-out events, and what a scenario's rules cost over HTTP."""

import numpy as np
import polars as pl
import whyldr
from whyldr.tasks import ITEMS

from benchmarks import common
from benchmarks.http_load import encode_requests, measure_inverse_throughput, send_requests

VALUE_PROPERTY = "price"
SAMPLE_USER_COUNT = 500
SAMPLE_ITEM_COUNT = 200
MIN_HIT_COUNT = 30  # of a group of likelihoods, for its rate to mean anything
CONNECTION_COUNT = 4
SCENARIO = {
    "where": [f"{VALUE_PROPERTY} > 0.5"],
    "boost": [f"2:{VALUE_PROPERTY} > 5"],
    "max_per": [f"2:{VALUE_PROPERTY}"],
}


def run_suite(options):
    for task_directory in common.list_task_directories(options, ["shop-new"]):
        print(f"\n{task_directory.name}")
        with common.open_scratch_store() as store:
            store.run("load", task_directory / "dataset.toml")
            store.run("train")
            model = whyldr.Model(**vars(common.open_store_recommender(store).model))
            test_pairs = pl.read_csv(task_directory / "test.tsv", separator="\t", infer_schema=False)
            print_calibration(model, test_pairs)
            print_revenue(model, test_pairs)
            print_rail_overlap(model)
            print_scenario_cost(store, test_pairs["user"].unique().sort().to_list())


def mark_hits(lists, test_pairs):
    return lists.join(test_pairs.with_columns(hit=True), on=["user", "item"], how="left").fill_null(False)


def print_calibration(model, test_pairs):
    """Each user's 1,000 best items, grouped by their share of the user's likelihood in steps of two."""
    users = test_pairs["user"].unique().sort().sample(fraction=1, shuffle=True, seed=0).head(SAMPLE_USER_COUNT)
    likelihood = (pl.col("score").cast(pl.Float64) * model.get_logit_scale(ITEMS)).exp()
    groups = (
        mark_hits(model.recommend_items(users, n=1000), test_pairs)
        .with_columns(share=likelihood / likelihood.sum().over("user"))
        .with_columns(estimate=pl.col("share") * pl.col("hit").sum().over("user"))
        .group_by(group=pl.col("share").log(2).floor())
        .agg(pl.mean("estimate"), rate=pl.mean("hit"), hit_count=pl.sum("hit"))
        .filter(pl.col("hit_count") >= MIN_HIT_COUNT)
        .sort("group")
    )
    for group, estimate, rate, hit_count in groups.iter_rows():
        print(f"Share 2^{group:.0f}: estimated {estimate:.2%}, taken {rate:.2%} ({hit_count:,} times)")
    slope, _ = np.polyfit(groups["estimate"].log(), groups["rate"].log(), 1, w=groups["hit_count"].sqrt())
    print(f"An item ranked as twice as likely is taken {2**slope:.2f} times as often.")


def print_revenue(model, test_pairs):
    """Revenue is the price of each listed item that the user then took, counted once."""
    relevant_counts, discounts = test_pairs.group_by("user").len(), 1 / np.log2(np.arange(10) + 2)
    ideal_gains = pl.Series(discounts.cumsum())[relevant_counts["len"].clip(upper_bound=10) - 1]
    for boost_by in (None, VALUE_PROPERTY):
        lists = model.recommend_items(relevant_counts["user"], boost_by=boost_by, fields=VALUE_PROPERTY)
        hits = (
            mark_hits(lists, test_pairs).filter("hit").join(relevant_counts.with_columns(ideal=ideal_gains), on="user")
        )
        ndcg = (1 / (hits["rank"] + 1).log(2) / hits["ideal"]).sum() / len(relevant_counts)
        revenue = hits[VALUE_PROPERTY].sum() / len(relevant_counts)
        print(f"boost_by={boost_by}: NDCG@10 {ndcg:.4f}, and the top 10 earns {revenue:.2f} for each user")


def print_rail_overlap(model):
    """Over a sample of the 1,000 trending items. A variant shares over half of the words of both names."""
    anchors = model.list_trending_items(n=1000).sample(SAMPLE_ITEM_COUNT, seed=0).select("item", "name").rows()
    shared_count, variant_counts = 0, np.zeros(2)
    for item, name in anchors:
        rails = model.find_similar_items(item, n=5), model.find_complementary_items(item, n=5)
        shared_count += len(set(rails[0]["item"]) & set(rails[1]["item"]))
        words = set(name.split())
        variant_counts += [
            sum(
                2 * len(words & other) > max(len(words), len(other)) for other in map(set, map(str.split, rail["name"]))
            )
            for rail in rails
        ]
    shared, similar, complementary = np.append(shared_count, variant_counts) / (5 * len(anchors))
    print(f"The top 5s share {shared:.0%}. Variants fill {similar:.0%} of similar, {complementary:.0%} of complements.")


def print_scenario_cost(store, users):
    with store.serve(WHYLDR_RETRAIN_AFTER="0") as served:
        served.admin.put("/admin/scenarios/home", json={"options": SCENARIO}).raise_for_status()
        loads = [encode_requests(f"/recommend/{{}}{query}", users) for query in ("", "?scenario=home")]
        for requests in loads:
            send_requests(served.url, requests, CONNECTION_COUNT)  # to warm the server
        times = common.interleave_measurements(
            [lambda load=load: measure_inverse_throughput(served.url, load, CONNECTION_COUNT) for load in loads], 5
        )
        common.print_ratio("A scenario with a filter, a boost and a cap, against the plain list", *times, 1 / 1.5)
