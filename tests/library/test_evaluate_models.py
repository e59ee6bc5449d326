"""`evaluate_models`: one rule for every entrant, trained models, and presets on request."""

import numpy as np
import polars as pl
import pytest
import whyldr
from whyldr import InvalidError
from whyldr.learning.evaluation import EvaluationPlan, cross_validate


def generate_pairs(seed, count):
    """A user takes the items of one of three groups."""
    random = np.random.default_rng(seed)
    users = random.integers(45, size=count)
    return pl.DataFrame({"user": users, "item": users % 3 * 20 + random.integers(20, size=count)}).unique()


KNOWN, TEST = generate_pairs(0, 500), generate_pairs(1, 200)
BOOKS_DATASET = """
types = { User = "U", Book = "R" }
recommend = { target = "User-[READ]-Book" }
edges = [{ file = "reads.csv", relation = "READ", from = "User:user", to = "Book:item" }]
"""
UNSEEN_TEST = TEST.join(KNOWN, on=["user", "item"], how="anti")


@pytest.fixture(scope="module")
def graph():
    return whyldr.read_frame(KNOWN)


@pytest.fixture(scope="module")
def model(graph):
    return whyldr.train_model(graph)


def measure_ndcg(graph, **keywords):
    return dict(whyldr.evaluate_models(graph, **keywords).select("model", "ndcg").iter_rows())


def test_baseline_cannot_score_on_items_that_a_model_may_not_list(graph):
    def list_own_items(known_pairs, users, length):
        return dict(known_pairs.group_by("user").agg("item").iter_rows())

    def list_bestsellers(known_pairs, users, length):
        counts = known_pairs["item"].value_counts().sort("count", pl.col("item").cast(str), descending=[True, False])
        return dict.fromkeys(users, counts["item"].to_list())

    baselines = {"own": list_own_items, "bestsellers": list_bestsellers}
    ndcg = measure_ndcg(graph, test=TEST, presets=[], baselines=baselines)
    assert ndcg["own"] == 0 and ndcg["bestsellers"] == ndcg["popular"] > 0
    assert ndcg == measure_ndcg(graph, test=UNSEEN_TEST, presets=[], baselines=baselines)
    with pytest.raises(InvalidError, match="Every pair of `test`"):
        whyldr.evaluate_models(graph, test=KNOWN)


def test_trained_model_is_measured_by_its_own_lists(graph, model):
    def list_with_model(known_pairs, users, length):
        return dict(model.recommend_items(users, n=length).group_by("user").agg("item").iter_rows())

    ndcg = measure_ndcg(graph, test=TEST, models={"mine": model}, baselines={"lists": list_with_model})
    assert ndcg.keys() == {"mine", "lists", "popular"} and ndcg["mine"] == ndcg["lists"] > 2 * ndcg["popular"]


def test_model_of_another_graph_is_matched_by_ids(graph):
    other = whyldr.train_model(whyldr.read_frame(KNOWN.filter(pl.col("user") > 2, pl.col("item") > 2)))
    ndcg = measure_ndcg(graph, test=TEST, models=other)
    assert ndcg["model"] > 2 * ndcg["popular"]


def test_trained_model_is_fitted_again_without_each_fold(graph, model):
    ndcg = measure_ndcg(graph, models={"mine": model}, presets="auto", core=1)
    assert ndcg["mine"] == pytest.approx(ndcg["auto"], abs=0.05) and ndcg["mine"] > 2 * ndcg["popular"]


@pytest.mark.parametrize(("presets", "expected"), [(None, {"auto"}), (["h", "hm"], {"h", "hm"})])
def test_hybrids_are_trained_only_on_request(graph, presets, expected):
    assert measure_ndcg(graph, test=TEST, presets=presets).keys() == expected | {"popular"}


def test_wrong_entrants_are_refused_by_name(graph, model, tmp_path):
    KNOWN.write_csv(tmp_path / "reads.csv")
    (tmp_path / "dataset.toml").write_text(BOOKS_DATASET)
    other = whyldr.train_model(whyldr.read_dataset(tmp_path / "dataset.toml"))
    for keywords, message in (
        ({"presets": ["best"]}, "not 'best'"),
        ({"models": [model]}, "dicts by name"),
        ({"models": {"auto": model}}, "not named"),
        ({"models": {"mine": graph}}, "must be a Model"),
        ({"models": {"mine": other}}, "recommends Book"),
    ):
        with pytest.raises(InvalidError, match=message):
            whyldr.evaluate_models(graph, **keywords)


def test_visits_are_evaluated_beside_session_knn():
    """Each visit walks on through consecutive items, which only their order predicts well."""
    random = np.random.default_rng(0)
    rows = [
        (visit, (first_item + step) % 80, 1_600_000_000 + 7_200 * visit + 60 * step)
        for visit, first_item in enumerate(random.integers(80, size=900).tolist())
        for step in range(4)
    ]
    graph = whyldr.read_frame(pl.DataFrame(rows, ["user", "item", "time"], orient="row"))
    figures = cross_validate(graph, EvaluationPlan(core=1, presets=["auto"]), lambda _: None).figures
    ndcg = {name: model["ndcg"] for name, model in figures["tasks"]["visit"].items()}
    assert ndcg["auto"] > 0.95 > ndcg["session-knn"] > 3 * ndcg["popular"]
