"""Replicas that rebuild a version's files, components that come back, and previews of untrained data."""

from dataclasses import replace

import pytest
from support.comparison import generate_events
from support.processes import WORKED_EXAMPLE, wait_until
from whyldr.errors import ConflictError
from whyldr.service.jobs import trainer
from whyldr.service.versions import registry, snapshots
from whyldr.service.versions.model_files import open_active_model
from whyldr.settings import Settings
from whyldr.store.records import jobs, metadata

SNAPSHOT_NAMES = "MATCH (chunk:WhyldrSnapshot) RETURN DISTINCT chunk.files AS files"


def load_tagged_events(store, users, seed=0):
    events = generate_events(users, seed)
    store.load(events.with_columns(tag="t" + events["item"].str.slice(-1), plays=events["time"] % 7 + 1).write_csv())


@pytest.mark.parametrize("has_manual_weights", [False, True])
def test_replica_without_files_serves_the_same_lists(store, tmp_path_factory, monkeypatch, has_manual_weights):
    monkeypatch.setattr(snapshots, "CHUNK_BYTES", 4_096)
    load_tagged_events(store, range(100))
    name = next(iter(store.run_json("train")["weights"]))
    if has_manual_weights:
        registry.save_weights(store.database, {name: 3.0})
    load_tagged_events(store, range(90, 200), seed=1)
    store.load("user,item,tag,time\nu3,new,t1,1700000000\n")
    replica = replace(store, home=tmp_path_factory.mktemp("replica"))
    for arguments in [*(["recommend", f"u{user}"] for user in (1, 3, 95, 150)), ["similar", "i4"], ["trending"]]:
        expected = store.run_json(*arguments)
        assert expected["items"] and replica.run_json(*arguments) == expected
    assert not metadata.holds_others_data(store.database)


def test_snapshots_are_deleted_with_their_version_or_job(store):
    store.load(WORKED_EXAMPLE)
    store.run("train", "--preset", "h")
    job_id = trainer.enqueue_job(store.database, request := trainer.TrainingRequest())

    def cancel_at_last_step(step):
        if step.startswith("Fitting"):
            jobs.cancel_job(store.database, job_id)

    with pytest.raises(ConflictError, match="cancelled"):
        trainer.run_job(store.database, Settings(home=store.home), job_id, request, cancel_at_last_step)
    store.run("train", WHYLDR_KEEP_VERSIONS="1")
    assert store.database.query(SNAPSHOT_NAMES) == [{"files": registry.require_active(store.database).files}]


def test_every_discovered_component_can_be_removed_and_added_again(store):
    load_tagged_events(store, range(30))
    store.run("train")
    model = open_active_model(store.database, Settings(home=store.home))
    components = [each.get_component() for each in model.records if each.task == "items"]
    removed = replace(model, records=tuple(each.model_copy(update={"kept": False}) for each in model.records))
    for component in components:
        request = trainer.make_add_request(component.name, None, 0, model.graph.schema, removed)
        assert request.add.get_component() == component

    joint_components = {component.method: component for component in components if component.is_joint}
    assert joint_components.keys() == {"factors", "user-ridge", "item-ridge"}
    for component in joint_components.values():
        store.run("metapaths", "add", component.name)
        assert component.name not in store.run_json("metapaths", "remove", component.name)["weights"]
        store.run("metapaths", "add", component.name)
        assert component in [part.get_component() for part in registry.require_active(store.database).list_kept()]


def test_preview_sees_rows_and_relations_loaded_since_the_training(store):
    store.load(generate_events(range(100)).drop("time").write_csv())
    store.run("train", "--preset", "h")
    with store.serve(WHYLDR_RETRAIN_AFTER="0") as served:

        def get_preview(path):
            return served.admin.post("/admin/preview/metapath", json={"path": path}).raise_for_status().json()

        assert get_preview("User-Item")["walks"] == 800
        store.load("user,item\nlate,new\n")
        wait_until(lambda: get_preview("User-Item")["walks"] == 801)
        store.load("user,item,tag\nu1,i1,jazz\nu2,i2,jazz\n")
        preview = get_preview("User-Tag-Item")
        assert preview["walks"] == 4 and {walk[1]["id"] for walk in preview["samples"]} == {"jazz"}
