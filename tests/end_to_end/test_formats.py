"""What an earlier release stored still opens, and gives nearly the same lists."""

import json
import os
import signal
import subprocess
import sys
from collections import Counter

import pytest
from support.formats import check_lists, get_lists, restore_fixture
from support.processes import approximate_scores
from whyldr.errors import ConflictError
from whyldr.model_files import current_format, format_1

DATA_NODES = """
MATCH (n:User|Item|Tag|Annotation) RETURN labels(n)[0] AS label, properties(n) AS properties"""
DATA_EDGES = """
MATCH (a:User|Annotation)-[edge]->(b) RETURN a.id AS source, b.id AS target, type(edge) AS type,
  properties(edge) AS properties"""
# The fixtures age, so the defaults would retrain them and prune their versions.
NO_MAINTENANCE = {"WHYLDR_RETRAIN_AFTER": "0", "WHYLDR_KEEP_DAYS": "36500"}
# whyldr, killed when it first calls the storage function that argv[1] names.
KILLED_COMMAND = """
import os, signal, sys
from whyldr.cli import main
from whyldr.model_files import current_format, format_1, tree
name = sys.argv.pop(1)
module = next(module for module in (format_1, current_format, tree) if hasattr(module, name))
setattr(module, name, lambda *_: os.kill(os.getpid(), signal.SIGKILL))
main()
"""


def list_model_files(store):
    return {path: path.read_bytes() for path in store.home.glob("models/*/**") if path.is_file()}


def count_records(records):
    return Counter(json.dumps(record, sort_keys=True) for record in records)


@pytest.mark.parametrize(
    ("name", "added_component"), [("format-1", "item-knn:RT"), ("format-1-weighted", "user-knn:UTUR")]
)
def test_format_1_is_migrated_once(store, caplog, name, added_component):
    fixture = restore_fixture(store, name)
    check_lists(get_lists(store, fixture["lists"]), fixture["lists"])
    assert caplog.text.count("Migrating the model") == 1 and "damaged" not in caplog.text
    (directory,) = store.home.glob(f"models/*/{format_1.MIGRATED_DIRECTORY}")
    assert list(directory.parent.iterdir()) == [directory]
    assert added_component in store.run_json("train")["weights"]


def test_format_2_opens_unchanged(store):
    fixture = restore_fixture(store, "format-2")
    expected_files = list_model_files(store)
    assert get_lists(store, fixture["lists"]) == {
        user: approximate_scores(answer) for user, answer in fixture["lists"].items()
    }
    assert store.run_json("status")["model"]["weights"] == fixture["weights"]
    assert list_model_files(store) == expected_files and not (store.home / "models" / "rebuild.lock").exists()


def test_every_stored_version_keeps_its_weights_and_lists(store):
    fixture = restore_fixture(store, "format-1-weighted")
    with store.serve(**NO_MAINTENANCE) as server:
        assert server.admin.get("/admin/weights").json()["weights"] == fixture["versions"][-1]["weights"]
        for version in fixture["versions"]:
            server.admin.post(f"/admin/models/{version['version']}/activate").raise_for_status()
            assert server.admin.get("/admin/weights").json()["weights"] == version["weights"]
            check_lists(get_lists(store, version["lists"]), version["lists"])
        metrics = {each["version"]: each["figures"] for each in server.admin.get("/admin/models").json()["models"]}
    assert "damaged" not in server.log.read_text()
    for node in (node["properties"] for node in fixture["nodes"] if node["label"] == "WhyldrModel"):
        expected = json.loads(node["record"])["figures"]
        defaults = {"split": "random", "logit_scale": None, "session_knn_ndcg": None}  # which format 1 lacks
        assert metrics.pop(node["version"]) == {task: figures | defaults for task, figures in expected.items()}
    assert metrics == {}


@pytest.mark.parametrize("function_name", ["read_graph", "save_model", "_compute_checksums", "delete_files"])
def test_killed_migration_loses_nothing_and_runs_again(store, caplog, function_name):
    fixture = restore_fixture(store, "format-1-weighted")
    old_files = list_model_files(store)
    arguments = [sys.executable, "-c", KILLED_COMMAND, function_name, "recommend", "u0"]
    assert subprocess.run(arguments, env=os.environ | store.env).returncode == -signal.SIGKILL
    assert old_files.items() <= list_model_files(store).items()
    check_lists(get_lists(store, fixture["lists"]), fixture["lists"])
    assert "damaged" not in caplog.text
    (directory,) = store.home.glob(f"models/*/{format_1.MIGRATED_DIRECTORY}")
    assert list(directory.parent.iterdir()) == [directory]


def test_migration_and_training_keep_the_data_and_manual_weights(store):
    fixture = restore_fixture(store, "format-1-weighted")
    assert store.run_json("train")["weights"] == pytest.approx(fixture["versions"][-1]["weights"])
    assert fixture["hidden_item"] not in [item["id"] for item in store.run_json("recommend", "u4", "-n", 80)["items"]]

    nodes = fixture["nodes"]
    expected_nodes = [node for node in nodes if not node["label"].startswith("Whyldr")]
    expected_edges = [
        edge | {end: nodes[edge[end]]["properties"]["id"] for end in ("source", "target")}
        for edge in fixture["edges"]
        if not edge["type"].startswith("WHYLDR_")
    ]
    assert count_records(store.database.query(DATA_NODES)) == count_records(expected_nodes)
    assert count_records(store.database.query(DATA_EDGES)) == count_records(expected_edges)


def test_model_files_from_a_newer_release_are_refused(store):
    restore_fixture(store, "format-1")
    for index in store.home.glob("models/*/index.json"):
        index.write_text(json.dumps(json.loads(index.read_text()) | {"format": 99}))
    expected_files = list_model_files(store)
    with pytest.raises(ConflictError, match=rf"has format 99, .* reads {current_format.FORMAT}\. Upgrade whyldr"):
        store.run("recommend", "u0")
    assert list_model_files(store) == expected_files
