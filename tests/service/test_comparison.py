"""Trial versions, comparisons and rejected retrainings, on synthetic users who each keep to one group of items."""

import polars as pl
import pytest
import whyldr
from support.comparison import generate_events
from support.processes import WORKED_EXAMPLE, wait_until
from whyldr.errors import ConflictError, InvalidError, NotFoundError
from whyldr.learning.comparison import compare_models
from whyldr.service.jobs import trainer
from whyldr.service.jobs.retraining import RETRAINING_REQUEST, is_retraining_due
from whyldr.service.versions import registry, retention
from whyldr.settings import Settings


def load_events(store, *arguments, **options):
    store.load(generate_events(*arguments, **options).drop("time").write_csv())


def run_retraining(store):
    job_id = trainer.enqueue_job(store.database, RETRAINING_REQUEST)
    return trainer.run_job(store.database, Settings(home=store.home), job_id, RETRAINING_REQUEST, lambda step: None)


def is_due_after_any_change(store):
    return is_retraining_due(store.database, Settings(home=store.home, retrain_after=1, retrain_share=1))


@pytest.fixture
def trained(store):
    load_events(store, range(200))
    store.run("train", "--preset", "h")
    return store


@pytest.mark.parametrize(("user_count", "split"), [(200, "random"), (200, "date"), (80, "last visit")])
def test_comparison_holds_the_same_events_out_of_both_graphs(user_count, split):
    """The second graph has other row numbers. A leak into it would make it far more accurate."""
    events = generate_events(range(user_count)).drop(["time"] * (split == "random"))
    extra = events.head(1).with_columns(user=pl.lit("a"), item=pl.lit("a"))
    old, new = (
        whyldr.train_model(whyldr.read_frame(each), preset="h") for each in (events, pl.concat([events, extra]))
    )
    comparison = compare_models({1: old, 2: new.replace_weights(old.get_weights())}, lambda step: None)
    assert (comparison.split, comparison.worse) == (split, None) and comparison.overlap > 0.85
    assert comparison.models[1].ndcg == pytest.approx(comparison.models[0].ndcg, abs=0.02)
    assert 0.3 < comparison.models[0].ndcg < 0.8


def test_trial_is_listed_compared_and_activated(trained):
    load_events(trained, range(200, 210))
    assert "whyldr models activate 2" in trained.run("train", "--no-activate", "--preset", "hm")
    assert trained.run_json("recommend", "u1")["model"] == 1
    assert is_due_after_any_change(trained)
    weights = dict.fromkeys(trained.run_json("status")["model"]["weights"], 0.0) | {"popular:UR": 1.0}
    registry.save_weights(trained.database, weights)
    assert [
        (each["cause"], each["based_on"], each["preset"], each["activated"])
        for each in trained.run_json("models", "list")["models"]
    ] == [("weights set", 1, "h", True), ("train", 1, "hm", False), ("train", None, "h", True)]
    assert "not activated" in trained.run("models", "list")

    comparison = trained.run_json("models", "compare", 2)
    learned, popular = comparison["models"]
    assert comparison["worse"] == popular["version"] == 3 and comparison["overlap"] < 0.3
    assert popular["coverage"] < 0.2 < 0.8 < learned["coverage"]
    assert popular["popularity_bias"] > 0.9 > 0.3 > learned["popularity_bias"]
    assert "Neither version is clearly worse" in trained.run("models", "compare", 1, 2)
    assert "Model 2 is active" in trained.run("models", "activate", 2)
    assert trained.run_json("recommend", "u1")["model"] == 2


def test_invalid_comparison_is_refused(store):
    store.load(WORKED_EXAMPLE)
    store.run("train", "--preset", "h")
    assert run_retraining(store).activated
    for versions_given, error, message in [
        ([2], InvalidError, "itself"),
        ([1, 9], NotFoundError, "version 9"),
        ([1], ConflictError, "needs 20"),
    ]:
        with pytest.raises(error, match=message):
            store.run("models", "compare", *versions_given)


def test_worse_retraining_is_kept_inactive_and_not_repeated(trained):
    load_events(trained, range(200, 220))
    assert run_retraining(trained).activated
    registry.save_weights(trained.database, {"popular:UR": 0.0})
    load_events(trained, range(220), seed=1, event_count=40, is_noise=True)
    rejected = run_retraining(trained)
    status = trained.run_json("status")
    assert (status["model"]["version"], status["rejected"]["version"]) == (3, 4)
    assert "for version 3" in rejected.rejection and rejected.rejection in trained.run("status")
    assert not is_due_after_any_change(trained)
    assert trained.run_json("train")["activated"] and trained.run_json("status")["rejected"] is None


def test_rejections_keep_the_active_version_only_for_keep_days(trained):
    database, settings = trained.database, Settings(home=trained.home)
    old_directory = settings.models / registry.require_active(database).files
    load_events(trained, range(200), seed=1, event_count=40, is_noise=True)
    for days, expected_active in [(6, 1), (1, 4)]:
        assert run_retraining(trained).rejection
        database.query("MATCH (model:WhyldrModel) SET model.outdated = model.outdated - $days * 86400", days=days)
        retention.prune_versions(database, settings)
        assert registry.require_active(database).version == expected_active
        if expected_active == 1:
            registry.save_weights(database, {})  # which does not extend the period
    assert not old_directory.exists() and trained.run_json("status")["rejected"] is None


def test_service_reports_a_rejection_and_compares_versions(trained):
    load_events(trained, range(200), seed=1, event_count=40, is_noise=True)
    with trained.serve(WHYLDR_RETRAIN_AFTER="100") as served:
        wait_until(lambda: served.admin.get("/admin/models").json()["rejected"] == 2, 180)
        listing = served.admin.get("/admin/models").json()
        assert listing["active"] == 1 and "NDCG@10" in listing["models"][0]["rejection"]
        assert served.admin.get("/admin/jobs").json()[0]["rejection"] == listing["models"][0]["rejection"]
        assert "whyldr_retraining_rejected 1.0" in served.get("/metrics").text

        assert served.admin.post("/admin/models/compare", json={"version": 9}).status_code == 404
        job = served.wait_for_job(served.admin.post("/admin/models/compare", json={"version": 2}))
        assert job["comparison"]["worse"] == 2 and job["model"] is None
        assert served.admin.post("/admin/models/2/activate").json()["rejected"] is None
        assert "whyldr_retraining_rejected 0.0" in served.get("/metrics").text
        assert served.wait_for_job(served.admin.post("/admin/train", json={"activate": False}))["model"] == 3
        assert served.admin.get("/admin/models").json()["active"] == 2
