"""Backups during writes, and restores, on a server in NEO4J_URI."""

import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from itertools import count

import pytest
from support.online_backups import EVERY_VALUE_TYPE, describe_graph
from support.processes import WORKED_EXAMPLE, wait_until
from support.writes import commit_edit
from whyldr.errors import ConflictError, InvalidError
from whyldr.graph.changes import Change
from whyldr.store.backup import reading, writing
from whyldr.store.records import impressions, metadata


@pytest.fixture
def backup_path(store):
    store.load(WORKED_EXAMPLE)
    store.load("user,item,plays,time\nAlice,Track1,1,1700000000\nBob,Track1,2,1700000000\n")
    store.run("train", "--preset", "h")
    store.run("db", "backup", path := store.home / "store.tar")
    return path


def test_restore_keeps_every_value_and_other_nodes(store, backup_path):
    store.database.query(EVERY_VALUE_TYPE)
    store.run("db", "backup", backup_path)
    store.database.query("CREATE (:Note {text: 'mine'})")
    expected = describe_graph(store.database), store.run_json("recommend", "Alice")
    store.load("user,item,tag\nDi,Track9,loud\n")
    store.run("train")
    store.database.query("MATCH (n:Item {id: 'Track1'})<-[edge:INTERACTED]-() SET n.year = 1999, edge.weight = 2")
    store.database.query("MATCH (n:User {id: 'Bob'}) DETACH DELETE n CREATE (:User {id: 'Bob'})")
    store.run("db", "restore", backup_path, "--yes")
    assert (describe_graph(store.database), store.run_json("recommend", "Alice")) == expected


def test_backup_holds_the_impression_log(store, backup_path):
    frames = {"merges": impressions.build_frame("merges", [(1.0, "cookie", "Alice")])}
    for sequence in range(impressions.READ_BATCH_SIZE + 1):
        store.database.transact(partial(impressions.append_batch, writer="w", sequence=sequence, frames=frames))
    store.database.transact(impressions.lock_log)
    store.run("db", "backup", backup_path)
    expected = describe_graph(store.database)
    store.clear()
    store.run("db", "restore", backup_path, "--yes")
    assert describe_graph(store.database) == expected


@pytest.mark.parametrize("chunk_index", [0, 3, 8])
def test_writes_during_the_copy_are_all_in_the_backup(store, backup_path, monkeypatch, chunk_index):
    read_unlocked, indices = reading._read_unlocked, count()

    def read_then_write(*arguments):
        chunk = read_unlocked(*arguments)
        if next(indices) == chunk_index:
            store.load("user,item,plays,time\nAlice,Track1,5,1700000500\nEve,Track7,1,1700000000\n")
            store.load("user,item,tag,time\nBob,Track2,slow,1700000900\n")
            changes = [
                Change("nodes", "Item", {"id": ["Track1"], "properties": [{"year": 1999}]}),
                Change("delete nodes", "User", {"id": ["Carol"]}),
            ]
            commit_edit(store.database, lambda _: changes)
        return chunk

    monkeypatch.setattr(reading, "CHUNK_SIZE", 5)
    monkeypatch.setattr(reading, "_read_unlocked", read_then_write)
    output = store.run("db", "backup", backup_path)
    expected = describe_graph(store.database)
    assert f"position {metadata.read_state(store.database).position} " in output and "Eve" in str(expected)
    store.clear()
    store.run("db", "restore", backup_path, "--yes")
    assert describe_graph(store.database) == expected
    assert not metadata.holds_others_data(store.database)


def test_backup_under_load_holds_a_prefix_of_the_writes_and_the_service_follows_a_restore(store, backup_path):
    """Step n adds a post by user n and deletes the previous one. Each of the two requests is one log entry."""
    stopped, start = threading.Event(), metadata.read_state(store.database).position

    def write_until_stopped(served):
        for number in count():
            annotation = {"user": f"w{number}", "resource": "Track1", "tags": ["upbeat"]}
            served.post("/annotations", json=[annotation]).raise_for_status()
            if stopped.is_set():
                return number
            post = {"user": f"w{number - 1}" if number else "Carol", "resource": "Track1"}
            served.request("DELETE", "/annotations", json=[post]).raise_for_status()

    with store.serve(WHYLDR_RETRAIN_AFTER="0") as served, ThreadPoolExecutor() as pool:
        writer = pool.submit(write_until_stopped, served)
        try:
            wait_until(lambda: metadata.read_state(store.database).position > start + 4)
            store.run("db", "backup", backup_path)
            position = metadata.read_state(store.database).position
            wait_until(lambda: metadata.read_state(store.database).position > position + 4)
        finally:
            stopped.set()
        last_user = f"w{writer.result()}"
        assert served.get(f"/recommend/{last_user}").json()["source"] == "personal"

        store.run("db", "restore", backup_path, "--yes")
        number, is_added = divmod(metadata.read_state(store.database).position - start, 2)
        users = store.database.query("MATCH (n:User)-->(:Annotation) WHERE n.id STARTS WITH 'w' RETURN n.id AS id")
        assert {user["id"] for user in users} == {f"w{number - 1}", f"w{number - 1 + is_added}"}
        assert not metadata.holds_others_data(store.database)
        wait_until(lambda: served.get(f"/recommend/{last_user}").json()["source"] != "personal")


def test_damaged_or_truncated_backup_changes_nothing(store, backup_path):
    store.load("user,item,tag\nDi,Track9,loud\n")
    data, expected = backup_path.read_bytes(), (describe_graph(store.database), store.run_json("recommend", "Di"))
    with tarfile.open(backup_path) as archive:
        offsets = [member.offset_data + member.size // 2 for member in archive]
    for offset in [*offsets[:2], *offsets[-2:]]:
        for damaged in (data[:offset], data[:offset] + bytes([data[offset] ^ 1]) + data[offset + 1 :]):
            backup_path.write_bytes(damaged)
            with pytest.raises(InvalidError, match=r"store\.tar.*unchanged"):
                store.run("db", "restore", backup_path, "--yes")
    assert (describe_graph(store.database), store.run_json("recommend", "Di")) == expected


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("MATCH (n:User {id: 'Bob'}) CREATE (n)-[:PAID]->(:Invoice)", "PAID relationships"),
        ("MATCH (n:WhyldrStore) DELETE n", "nodes that whyldr did not load"),
    ],
)
def test_restore_does_not_delete_the_data_of_others(store, backup_path, query, message):
    store.database.query(query)
    expected = describe_graph(store.database)
    with pytest.raises(ConflictError, match=message):
        store.run("db", "restore", backup_path, "--yes")
    assert describe_graph(store.database) == expected


def test_interrupted_restore_blocks_commands_until_it_is_repeated(store, backup_path, monkeypatch):
    expected, create_elements = describe_graph(store.database), writing._create_elements

    def fail_at_relationships(transaction, kind, **options):
        if kind == "relationships":
            raise OSError("The disk is full.")
        return create_elements(transaction, kind, **options)

    store.clear()
    with monkeypatch.context() as patch, pytest.raises(OSError, match="full"):
        patch.setattr(writing, "_create_elements", fail_at_relationships)
        store.run("db", "restore", backup_path, "--yes")
    with pytest.raises(ConflictError, match="restore has not finished"):
        store.run("train")
    store.run("db", "restore", backup_path, "--yes")
    assert describe_graph(store.database) == expected
