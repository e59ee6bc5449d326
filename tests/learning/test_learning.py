"""Metrics, learners and the evaluation protocol."""

import csv
import io

import ir_measures
import numpy as np
import polars as pl
import pytest
import whyldr
from support.processes import WORKED_EXAMPLE
from whyldr.errors import InvalidError
from whyldr.learning import evaluation, learners, metrics
from whyldr.learning.examples import Examples


def format_table(rows):
    return "user,item,tag,time\n" + "".join(
        f"u{user},i{item},t{tag},{1_600_000_000 + time}\n" for user, item, tag, time in rows
    )


def generate_communities(seed=0, user_count=150, is_shuffled=False):
    """Each item has a tag of its own and its community's, so a held-out post that stayed would give itself away."""
    random = np.random.default_rng(seed)
    for user in range(user_count):
        for index in random.choice(20, 12, replace=False):
            group = random.integers(5) if is_shuffled else user % 5
            time = random.integers(10**6)
            yield from ((user, 20 * group + index, tag, time) for tag in (f"-{20 * group + index}", group))


def test_metrics_agree_with_ir_measures():
    random = np.random.default_rng(0)
    truth = [set(random.choice(30, random.integers(1, 15), replace=False)) for _ in range(40)]
    lists = [random.permutation(30)[:10] for _ in truth]
    hits, relevant = (
        np.array([[item in t for item in own] for t, own in zip(truth, lists, strict=True)]),
        np.array(list(map(len, truth))),
    )
    qrels = {str(q): {str(item): 1 for item in items} for q, items in enumerate(truth)}
    run = {str(q): {str(item): -float(rank) for rank, item in enumerate(items)} for q, items in enumerate(lists)}
    actual = {
        ir_measures.nDCG @ 10: metrics.compute_ndcg(hits, relevant).mean(),
        ir_measures.P @ 3: metrics.compute_precision(hits)[:, 2].mean(),
        ir_measures.R @ 7: metrics.compute_recall(hits, relevant)[:, 6].mean(),
    }
    assert actual == pytest.approx(ir_measures.calc_aggregate(list(actual), qrels, run))


@pytest.fixture(scope="module")
def examples():
    """Held-out items drawn by the softmax of 4·s₀² + 2·s₁. The third component is noise."""
    random = np.random.default_rng(0)
    features = random.random((3_000, 3, 40), np.float32)
    chosen = (4 * features[:, 0] ** 2 + 2 * features[:, 1] + random.gumbel(size=(3_000, 40))).argmax(axis=1)
    return Examples(features, np.zeros((3_000, 40), np.float32), np.arange(40) == chosen[:, None], np.ones(3_000, int))


def test_learners_find_planted_weights(examples):
    signs = np.ones(3)
    powers = learners.choose_powers(examples, signs)
    assert powers[:2].tolist() == [2, 1]
    fit = learners.fit_softmax(examples.apply_powers(powers), signs)
    assert fit.weights == pytest.approx([4, 2, 0], abs=0.4)
    assert learners.select_terms(fit, signs, np.full(3, 0.002))[0] == [0, 1]
    assert learners.select_terms(fit, signs, np.array([0.002, 0.002, 0]))[0] == [0, 1, 2]
    assert np.argsort(learners.fit_hill_climbing(examples, 0)).tolist() == [2, 1, 0]


def test_head_of_a_shortlist_keeps_its_hits_and_the_planted_curves(examples):
    weights, powers = learners.fit_curves(examples, np.ones(3))
    scores = examples.apply_powers(powers).compute_scores(weights)
    head = examples.select_best(scores, 20)
    head_scores = head.apply_powers(powers).compute_scores(weights)
    assert head.features.shape == (3_000, 3, 20) and (head.find_hits(head_scores) == examples.find_hits(scores)).all()
    assert learners.fit_curves(head, np.ones(3))[0][:2] == pytest.approx([4, 2], abs=0.6)


def test_logit_scale_recovers_planted_scale(examples):
    scores = examples.apply_powers(np.array([2, 1, 1])).compute_scores(np.array([2 / 3, 1 / 3, 0]))
    assert learners.fit_logit_scale(scores, examples.labels) == pytest.approx(6, rel=0.05)


def test_softmax_weights_keep_their_signs(examples):
    weights = learners.fit_softmax(examples, np.array([1.0, -1, 0])).weights
    assert weights[0] > 0 and weights[1] == 0


def test_evaluate_finds_planted_communities_and_writes_its_files(store):
    store.load(format_table(generate_communities()))
    outputs = "--report", store.home / "report.html", "--details", store.home / "details"
    figures = store.run_json("evaluate", "--split", "random", *outputs)
    models = figures["models"]
    assert min(models[name]["ndcg"] for name in ("h", "hm", "auto")) > 3 * models["popular"]["ndcg"]
    assert figures["components"]["popular:UR"]["ndcg"] == models["popular"]["ndcg"]
    assert len(models["hm"]["weights"]) == 9 and set(models["hm"]["weights"]) <= set(figures["components"])
    assert figures["tasks"]["tags"]["auto"]["ndcg"] > figures["tasks"]["tags"]["popular"]["ndcg"]
    assert len(models["h"]["precision"]) == 10 and models["h"]["spread"]["ndcg"] > 0
    page = (store.home / "report.html").read_text()
    assert page.count("<polyline") == 4 + len(figures["components"]) and "http" not in page
    folds, users = (
        list(csv.DictReader((store.home / "details" / name).read_text().splitlines()))
        for name in ("folds.csv", "users.csv")
    )
    assert [sum(row["part"] == str(part) for row in folds) for part in range(1, 6)] == [360] * 5
    by_fold = [[float(row["ndcg"]) for row in users if (row["model"], row["fold"]) == ("h", fold)] for fold in "1234"]
    assert np.mean(list(map(np.mean, by_fold))) == pytest.approx(models["h"]["ndcg"], abs=1e-4)
    assert "NDCG@10" in store.run("evaluate", "--split", "time")


@pytest.mark.parametrize("split", ["random", "time"])
def test_on_shuffled_data_nothing_beats_popularity(split):
    table = format_table(generate_communities(user_count=300, is_shuffled=True))
    graph, plan = whyldr.read_frame(pl.read_csv(io.StringIO(table))), evaluation.EvaluationPlan(split=split)
    figures = evaluation.cross_validate(graph, plan, lambda _: None).figures
    results = figures["models"] | figures["components"]
    assert max(result["ndcg"] for result in results.values()) < results["popular"]["ndcg"] + 0.025


def test_too_little_data_gets_equal_weights_and_a_note(store):
    store.load(WORKED_EXAMPLE)
    assert "equal weights" in store.run("train", "--preset", "hm")
    assert list(store.run_json("status")["model"]["weights"].values()) == pytest.approx([1 / 9] * 9, abs=1e-5)
    assert [item["id"] for item in store.run_json("recommend", "Carol")["items"]] == ["Track3"]
    store.run("train", "--preset", "auto")
    assert store.run_json("recommend", "Alice", "--explain")["items"][0]["id"] == "Track2"
    with pytest.raises(InvalidError, match="smaller core"):
        store.run("evaluate")


def test_lists_do_not_depend_on_load_order(store):
    rows, exports = list(generate_communities(user_count=60)), []
    for batches in ([rows], [rows[:400:-1], rows[:500]]):
        store.clear()
        for batch in batches:
            store.load(format_table(batch))
        store.run("train", "--seed", 3)
        store.run("export", "--out", store.home / "lists.csv")
        exports.append((store.home / "lists.csv").read_text())
    assert exports[0] == exports[1]
    model = whyldr.train_model(whyldr.read_frame(pl.read_csv(io.StringIO(format_table(rows)))), seed=3)
    exported = pl.read_csv(io.StringIO(exports[0])).select("user", "item", "rank")
    assert exported.rows() == model.recommend_items().select(exported.columns).rows()


def test_discovery_reports_what_it_dropped_and_keeps_to_its_budget(store):
    store.load(format_table(generate_communities(user_count=60)))
    store.run("train", "--budget", 0.001)
    records = store.run_json("metapaths", "list")["metapaths"]
    assert any(record["reason"].startswith("over the budget") for record in records if not record["kept"])
    kept = [record for record in records if record["kept"] and record["task"] != "repeat"]  # nobody repeats an item
    assert kept and all(record["entropy"] is not None and record["alone"] is not None for record in kept)
    assert "dropped: over the budget" in store.run("metapaths", "list")


def test_each_prior_is_measured_alone_by_its_own_ranking():
    """Old hits lead the counts, and the latest events go to other items."""
    random, days = np.random.default_rng(0), np.sort(np.random.default_rng(1).integers(100, size=6_000))
    items = random.integers(15, size=6_000) + 15 * (days > 75) + 30 * random.integers(5, size=6_000) * (days % 3 == 0)
    events = pl.DataFrame({"user": random.integers(600, size=6_000), "item": items, "time": 1.6e9 + 86_400 * days})
    model = whyldr.train_model(whyldr.read_frame(events), progress=False)
    alone = {record.name: record.alone for record in model.records if record.task == "items"}
    assert alone["trending:UR@4%"] > 2 * alone["popular:UR"]
