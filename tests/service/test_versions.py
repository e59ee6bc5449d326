"""What trainings, weight saves and pruning preserve."""

import re

import pytest
import whyldr
from support.comparison import generate_events
from support.processes import WORKED_EXAMPLE, wait_until
from typer.testing import CliRunner
from whyldr.cli.commands import app
from whyldr.errors import ConflictError, InvalidError, NotFoundError
from whyldr.service.jobs import trainer
from whyldr.service.jobs.retraining import RETRAINING_REQUEST, is_retraining_due
from whyldr.service.versions import registry, retention
from whyldr.settings import Settings
from whyldr.store.records import jobs, models
from whyldr.tasks import VISIT

IMPRESSION_DATASET = """
types = { User = "U", Item = "R" }
recommend = { target = "User-[SHOWN]-Item" }
edges = [{ file = "shown.csv", relation = "SHOWN", from = "User:user", to = "Item:item" }]"""
AGE_JOB = """
MATCH (job:WhyldrJob {id: $id})
SET job.heartbeat = timestamp() - 1000 * $age, job.created = timestamp() / 1000.0 - $age - $duration"""


@pytest.fixture
def trained(store):
    store.load(WORKED_EXAMPLE)
    store.run("train", "--preset", "h", "--seed", 7, "--budget", 2)
    return store


def save_manual_weights(store):
    names = registry.require_active(store.database).get_weights()
    return registry.save_weights(store.database, {name: index - 1.0 for index, name in enumerate(names)}).get_weights()


def get_version_numbers(store):
    return [version.version for version in registry.read_versions(store.database)]


def test_training_changes_only_the_given_options(trained):
    for arguments, expected in [
        (["train"], ("h", 7, 2)),
        (["metapaths", "add", "UTUR"], ("h", 7, 2)),
        (["train", "--clear-weights"], ("h", 7, 2)),
        (["train", "--seed", 0], ("h", 0, 2)),
        (["train", "--preset", "hm"], ("hm", 0, 2)),
        (["train", "--budget", 1], ("hm", 0, 1)),
    ]:
        trained.run(*arguments)
        recipe = registry.require_active(trained.database).recipe
        assert (recipe.preset, recipe.seed, recipe.budget) == expected


def test_manual_weights_survive_every_command_until_cleared(trained):
    manual = save_manual_weights(trained)
    for options in ([], ["--seed", 1], ["--preset", "hm"]):
        assert trained.run_json("train", *options)["weights"] == manual
    assert trained.run_json("metapaths", "add", "UT", "--method", "user-knn")["weights"] == manual

    weights = trained.run_json("metapaths", "add", "UTUR")["weights"]
    share = 1 / len(weights)  # too little data to learn from
    assert weights == manual | {"walk:UTUR": pytest.approx(share * sum(map(abs, manual.values())), abs=1e-4)}
    del weights["popular:UR"]
    assert trained.run_json("metapaths", "remove", "popular:UR")["weights"] == weights
    assert "dropped: removed by an admin" in trained.run("metapaths", "list")
    assert "--clear-weights" in trained.run("status")

    cleared = trained.run_json("train", "--clear-weights")
    assert not cleared["by_hand"] and len(set(cleared["weights"].values())) == 1
    assert {"walk:UTUR", "cosine:URTR"} <= set(cleared["weights"])


def test_manual_weights_survive_a_schema_change(store):
    store.load("user,item\nAnn,a\nAnn,b\nBo,b\nBo,c\n")
    store.run("train", "--preset", "h")
    manual, schema = save_manual_weights(store), registry.require_active(store.database).graph
    store.load(WORKED_EXAMPLE)
    assert list(store.run_json("train")["weights"].values()) == list(manual.values())
    assert registry.require_active(store.database).graph != schema


def test_manual_visit_weights_are_served_and_kept_while_item_weights_are_learned(store):
    store.load(generate_events(range(200)).write_csv())
    assert re.search(r"NDCG@10 for visit: .* session kNN's 0\.\d+", store.run("train"))
    learned = store.run_json("recommend", "--item", "i1")["items"]
    doubled = {name: 2 * alpha for name, alpha in registry.require_active(store.database).get_weights(VISIT).items()}
    registry.save_weights(store.database, doubled, task=VISIT)
    assert store.run_json("recommend", "--item", "i1")["items"][0]["score"] == pytest.approx(2 * learned[0]["score"])

    figures = store.run_json("train")["figures"]
    assert "items" in figures and VISIT not in figures
    assert registry.require_active(store.database).get_weights(VISIT) == doubled


def test_status_and_train_report_a_target_that_holds_impressions(store, monkeypatch):
    (store.home / "shown.csv").write_text("user,item\nAnn,a\nAnn,b\nBo,b\nBo,c\n")
    (store.home / "dataset.toml").write_text(IMPRESSION_DATASET)
    with monkeypatch.context() as patch:  # as 0.2 did, which knew no impressions
        patch.setattr("whyldr.events.targets.list_shown_relations", lambda *_: [])
        store.run("load", store.home / "dataset.toml")
    problem = store.run_json("status")["target_problem"]
    assert "SHOWN" in problem and problem in store.run("status")
    assert problem in CliRunner().invoke(app, ["train", "--preset", "h"], env=store.env).stderr


def test_saved_model_is_fitted_on_the_stored_data(store, tmp_path):
    events = generate_events(range(60)).drop("time")
    source = whyldr.train_model(whyldr.read_frame(events), preset="h")
    whyldr.save_model(source, tmp_path / "notebook")
    store.load(events.write_csv() + "late,i1\n")
    assert store.run_json("train", "--from-model", tmp_path / "notebook")["weights"] == source.get_weights()
    assert store.run_json("recommend", "late")["source"] == "personal"
    assert store.run_json("train")["weights"] == source.get_weights()
    with pytest.raises(InvalidError, match="Omit --preset"):
        store.run("train", "--from-model", tmp_path / "notebook", "--seed", 1)
    with pytest.raises(NotFoundError, match="no model in"):
        store.run("train", "--from-model", tmp_path / "missing")


def test_removing_the_last_nonzero_manual_weight_is_refused(trained):
    weights = dict.fromkeys(registry.require_active(trained.database).get_weights(), 0.0) | {"popular:UR": 1.0}
    registry.save_weights(trained.database, weights)
    with pytest.raises(ConflictError, match="--clear-weights"):
        trained.run("metapaths", "remove", "popular:UR")


def test_service_keeps_manual_weights_and_refuses_stale_saves(trained):
    with trained.serve(WHYLDR_RETRAIN_AFTER="1") as served:

        def get_weights():
            return served.admin.get("/admin/weights").json()

        page = get_weights()
        saved = served.admin.put("/admin/weights", json=page | {"weights": {"popular:UR": 3}}).json()
        assert served.admin.put("/admin/weights", json=page).status_code == 409
        assert get_weights() == saved

        served.site.post("/annotations", json=[{"user": "Di", "resource": "Track1", "tags": ["upbeat"]}])
        wait_until(lambda: get_weights()["model"] > saved["model"], 120)
        assert served.wait_for_job(served.admin.post("/admin/train"))["state"] == "done"
        assert get_weights()["weights"] == saved["weights"]
        assert served.wait_for_job(served.admin.delete("/admin/weights"))["state"] == "done"
        assert get_weights()["weights"] == page["weights"]


@pytest.mark.parametrize("step", ["Reading the graph", "Fitting the components on all the data"])
@pytest.mark.parametrize("action", ["save", "roll back", "save and roll back"])
def test_finishing_job_does_not_override_an_admin(trained, action, step):
    database, request = trained.database, trainer.TrainingRequest()
    trained.run("train")
    chosen = []

    def act_as_admin(current_step):
        if current_step == step:
            if "save" in action:
                save_manual_weights(trained)
            if "roll back" in action:
                models.activate_model(database, 2 if "save" in action else 1)
            chosen.append(registry.require_active(database).version)

    job_id = trainer.enqueue_job(database, request)
    result = trainer.run_job(database, Settings(home=trained.home), job_id, request, act_as_admin)
    assert not result.activated and [registry.require_active(database).version] == chosen
    models.activate_model(database, result.version)
    assert trained.run_json("recommend", "Carol")["model"] == result.version


def test_pruning_keeps_the_newest_trained_and_the_last_active_until_a_purge(trained):
    settings = Settings(home=trained.home, keep_versions=2)
    trained.run("train")
    models.activate_model(trained.database, 1)
    for _ in range(6):
        save_manual_weights(trained)
    models.activate_model(trained.database, 3)
    save_manual_weights(trained)
    retention.prune_versions(trained.database, settings)
    assert get_version_numbers(trained) == [9, 8, 3, 2, 1]

    trained.run("train", WHYLDR_KEEP_VERSIONS="1")
    assert get_version_numbers(trained) == [10] and len(list(settings.models.glob("*/"))) == 1


def test_weight_saves_after_a_roll_back_keep_the_trained_version(trained):
    settings = Settings(home=trained.home, keep_versions=2)
    trained.run("train")
    models.activate_model(trained.database, 1)
    for _ in range(3):
        save_manual_weights(trained)
        retention.prune_versions(trained.database, settings)
    assert get_version_numbers(trained) == [5, 4, 2, 1]

    predictions = retention.predict_pruning(trained.database, settings)
    assert [number for number, pruning in predictions.items() if pruning.expires is None] == [5, 2, 1]
    trained.run("train", WHYLDR_KEEP_VERSIONS="2")
    expected = [number for number, pruning in predictions.items() if not pruning.on_next_training]
    assert get_version_numbers(trained) == [6, *expected] == [6, 5, 1]


def test_version_in_a_running_experiment_is_not_pruned(trained):
    trained.run("scenarios", "set", "home")
    trained.run("train")
    variants = {"a": {}, "b": {"model": 1}}
    with trained.serve(WHYLDR_RETRAIN_AFTER="0") as served:
        experiment = {"name": "old", "scenario": "home", "metric": "clicks", "variants": variants}
        served.admin.post("/admin/experiments", json=experiment).raise_for_status()
        trained.run("train", WHYLDR_KEEP_VERSIONS="1")
        assert get_version_numbers(trained) == [3, 1]
        served.admin.post("/admin/experiments/old/stop", json={}).raise_for_status()
    retention.prune_versions(trained.database, Settings(home=trained.home, keep_versions=1))
    assert get_version_numbers(trained) == [3]


def test_pruning_deletes_the_files_of_every_ended_job_and_nothing_else(trained):
    settings, database = Settings(home=trained.home), trained.database
    killed_key, running_key = (jobs.get_job(database, jobs.create_job(database, "train"))["key"] for _ in range(2))
    jobs.fail_job(database, "2", "Killed.")
    expected_names = {registry.require_active(database).files, f".{running_key}.draft", ".restore", "photos"}
    for name in [*expected_names, killed_key, f".{killed_key}.draft", f"{killed_key}.scratch"]:
        (settings.models / name).mkdir(exist_ok=True)
    retention.prune_versions(database, settings)
    assert {path.name for path in settings.models.glob("*/")} == expected_names


@pytest.mark.parametrize(("action", "expected"), [("save", True), ("roll back", False), ("cancel", False)])
def test_automatic_retraining_resumes_only_after_a_weight_save(trained, action, expected):
    database, settings = trained.database, Settings(home=trained.home, retrain_after=1, retrain_share=1)
    trained.run("train")
    trained.load("user,item,tag\nDi,Track1,upbeat\n")
    assert is_retraining_due(database, settings)
    job_id = trainer.enqueue_job(database, RETRAINING_REQUEST)
    assert not is_retraining_due(database, settings)
    if action == "cancel":
        jobs.cancel_job(database, job_id)
    else:
        save_manual_weights(trained) if action == "save" else models.activate_model(database, 1)
        trainer.run_job(database, settings, job_id, RETRAINING_REQUEST, lambda step: None)
    assert is_retraining_due(database, settings) == expected


def test_retraining_pauses_in_proportion_to_its_duration(trained):
    database, settings = trained.database, Settings(home=trained.home, retrain_after=1, retrain_share=0.2)
    job_id = trainer.enqueue_job(database, RETRAINING_REQUEST)
    trainer.run_job(database, settings, job_id, RETRAINING_REQUEST, lambda step: None)
    trained.load("user,item,tag\nDi,Track1,upbeat\n")
    for age_seconds, expected in [(4_100, True), (3_000, False)]:
        database.query(AGE_JOB, id=job_id, age=age_seconds, duration=1_000)
        assert is_retraining_due(database, settings) == expected
    assert is_retraining_due(database, settings.model_copy(update={"retrain_hours": 1e-9}))
