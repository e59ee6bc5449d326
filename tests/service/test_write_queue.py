"""Group commit, against Neo4j. Requests that are submitted before the queue runs form one group."""

from functools import partial

import neo4j
import pytest
from whyldr.errors import InvalidError, UnavailableError
from whyldr.service.serving import edits, write_queue
from whyldr.service.serving.requests import Node, SiteEvent
from whyldr.service.serving.write_queue import WriteQueue, WriteRequest
from whyldr.store.data import reads
from whyldr.store.records import metadata


@pytest.fixture
def commits():
    return []


@pytest.fixture
def queue(store, commits):
    store.load("user,item,event_type,time\nann,a,purchase,2024-01-01\nann,a,view,2024-01-01\n")
    reads.read_graph(store.database)  # which starts the log
    return WriteQueue(store.database, commits.append)


def build_request(*rows):
    events = [SiteEvent(user=user, item="a", type=event_type) for user, event_type in rows]
    return WriteRequest(partial(edits.put_events, events), len(events), partial(edits.add_event_types, events))


def run_requests(queue, requests):
    futures = list(map(queue.submit, requests))
    with queue.running():
        return [future.exception(60) or future.result().is_changed for future in futures]


def list_users(store):
    return [row["id"] for row in store.database.query("MATCH (user:User) RETURN user.id AS id ORDER BY id")]


def test_waiting_requests_share_one_log_entry_and_few_statements(store, queue, commits, monkeypatch):
    statements, run_statement = [], neo4j.Transaction.run

    def count_and_run(transaction, text, *arguments, **keywords):
        statements.append(text)
        return run_statement(transaction, text, *arguments, **keywords)

    monkeypatch.setattr(neo4j.Transaction, "run", count_and_run)
    results = run_requests(queue, [build_request((f"user-{index % 60}", "view")) for index in range(64)])
    assert results == [True] * 60 + [False] * 4
    assert len(statements) == 4  # lock, read, write, log
    assert [commit.position for commit in commits] == [metadata.read_state(store.database).position] == [1]


def test_bad_request_fails_alone_and_leaves_nothing(store, queue):
    store.database.query("CREATE CONSTRAINT unique_code IF NOT EXISTS FOR (item:Item) REQUIRE item.code IS UNIQUE")
    properties = [("a", {"code": 1}), ("b", {"code": "one"}), ("c", {"code": 1})]
    nodes = [WriteRequest(partial(edits.put_node, "Item", id, Node(properties=own))) for id, own in properties]
    try:
        results = run_requests(
            queue,
            [
                build_request(("bo", "view")),
                build_request(("cy", "cart"), ("é" * 1_500, "view")),
                *nodes,
                build_request(("di", "view")),
            ],
        )
    finally:
        store.database.query("DROP CONSTRAINT unique_code")
    assert list(map(type, results)) == [bool, InvalidError, bool, InvalidError, UnavailableError, bool]
    assert results[1].details == {"row": 1, "field": "user"}
    assert list_users(store) == ["ann", "bo", "di"]
    assert not metadata.read_state(store.database).schema.has_relation_type("CART")


@pytest.mark.parametrize("limit_name", ["MAX_QUEUED_REQUESTS", "MAX_QUEUED_ROWS"])
def test_full_queue_refuses_at_once_and_cancelled_request_is_not_written(store, queue, monkeypatch, limit_name):
    monkeypatch.setattr(write_queue, limit_name, 2)
    cancelled, kept = (queue.submit(build_request((user, "view"))) for user in ("bo", "cy"))
    with pytest.raises(UnavailableError, match="2 writes with 2 rows are waiting"):
        queue.submit(build_request(("di", "view")))
    assert cancelled.cancel()
    with queue.running():
        assert kept.result(60).is_changed and queue.submit(build_request(("ed", "view"))).result(60).is_changed
    assert list_users(store) == ["ann", "cy", "ed"]


def test_lone_request_after_a_large_group_is_committed(store, queue, commits):
    futures = [queue.submit(build_request((f"user-{index}", "view"))) for index in range(8)]
    with queue.running():
        assert all(future.result(60).is_changed for future in futures)
        assert queue.submit(build_request(("bo", "view"))).result(60).is_changed
    assert [commit.position for commit in commits] == [1, 2]
