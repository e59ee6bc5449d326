"""Outages of Neo4j and suspended clients: commands wait, and the service's connection fails without waiting."""

import resource
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import pytest
from support.processes import WORKED_EXAMPLE, find_jvm
from whyldr.errors import UnavailableError
from whyldr.neo4j_server import health
from whyldr.store.connection import database as database_module
from whyldr.store.connection.database import Database
from whyldr.store.data import reads
from whyldr.store.records import metadata


@pytest.fixture
def jvm(store, neo4j_home):
    return find_jvm(neo4j_home)


@pytest.fixture
def service_database(store):
    store.load(WORKED_EXAMPLE)
    with closing(Database(store.database.address, fail_fast=True)) as database:
        database.ping()  # a pooled connection has no timeout of its own
        yield database


@contextmanager
def suspend(process):
    process.suspend()
    try:
        yield
    finally:
        process.resume()


def create_marker(database, name):
    metadata.run_locked(
        database, lambda transaction, _: transaction.run("MERGE (:Marker {name: $name})", name=name).data()
    )


def list_markers(database):
    return [row["name"] for row in database.query("MATCH (n:Marker) RETURN n.name AS name ORDER BY name")]


@pytest.mark.parametrize("freeze_seconds", [0, 60])
def test_freeze_fails_requests_and_delays_commands(store, service_database, jvm, freeze_seconds):
    with closing(Database(store.database.address)) as new_database, ThreadPoolExecutor() as pool:
        with suspend(jvm):
            commands = [pool.submit(create_marker, each, "command") for each in (store.database, new_database)]
            with pytest.raises(UnavailableError):
                create_marker(service_database, "request")
            time.sleep(freeze_seconds)
        for future in commands:
            future.result()
    assert list_markers(service_database) == ["command"]


def test_freeze_inside_a_transaction_fails_the_request(service_database, jvm):
    def freeze_and_write(transaction):
        jvm.suspend()
        transaction.run("CREATE (:Marker {name: 'request'})").consume()

    try:
        with pytest.raises(UnavailableError):
            service_database.transact(freeze_and_write)
    finally:
        jvm.resume()
    assert list_markers(service_database) == []


def test_slow_request_on_a_responsive_server_succeeds(service_database, monkeypatch):
    monkeypatch.setattr(database_module, "FAIL_FAST_START_TIMEOUT_SECONDS", 2)
    assert service_database.transact(lambda _: time.sleep(3) or "done") == "done"


@pytest.mark.parametrize("unread_row_count", [0, 1_000])
def test_suspended_writer_loses_the_lock_and_retries(store, service_database, monkeypatch, unread_row_count):
    has_lock, resumed = threading.Event(), threading.Event()

    def write_and_pause(transaction, _):
        transaction.run("CREATE (:Marker {name: 'suspended'})").consume()
        if not resumed.is_set():  # a result larger than the socket's buffers blocks the server's writer too
            transaction.run("UNWIND range(1, $count) AS i RETURN $text", count=unread_row_count, text="x" * 50_000)
        has_lock.set()
        resumed.wait(60)

    with ThreadPoolExecutor() as pool:
        try:
            with monkeypatch.context() as patch:
                patch.setattr(database_module, "TRANSACTION_TIMEOUT_SECONDS", 8)
                writer = pool.submit(metadata.run_locked, store.database, write_and_pause)
                assert has_lock.wait(30)
            with pytest.raises(UnavailableError):
                create_marker(service_database, "request")
            pool.submit(create_marker, store.database, "command").result(25)
        finally:
            resumed.set()
        writer.result()
    assert list_markers(store.database) == ["command", "suspended"]


def test_graph_read_has_no_transaction_timeout(store, monkeypatch):
    store.load(WORKED_EXAMPLE)
    read_graph, attempts = reads._read_graph, []

    def read_slowly(*arguments):
        attempts.append(time.sleep(4))
        return read_graph(*arguments)

    monkeypatch.setattr(database_module, "TRANSACTION_TIMEOUT_SECONDS", 1)
    monkeypatch.setattr(reads, "_read_graph", read_slowly)
    reads.read_graph(store.database)
    assert len(attempts) == 1


def test_health_monitor_reports_an_unresponsive_server(store, jvm, monkeypatch):
    monkeypatch.setattr(health, "CHECK_INTERVAL_SECONDS", 0.1)
    monkeypatch.setattr(health, "UNRESPONSIVE_TIMEOUT_SECONDS", 2)
    address = store.database.address
    with closing(health.HealthMonitor(address.uri, address.password)) as monitor:
        assert not any(time.sleep(0.1) or monitor.get_failure() for _ in range(30))
        with suspend(jvm):
            assert any(time.sleep(0.1) or monitor.get_failure() for _ in range(30))


def test_failed_disk_write_restarts_neo4j_and_the_command_completes(store, jvm, neo4j_home):
    store.load(WORKED_EXAMPLE)
    jvm.rlimit(resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    create_marker(store.database, "command")
    assert not jvm.is_running()
    assert list_markers(store.database) == ["command"]
    assert "Neo.DatabaseError" in (neo4j_home / "run/restarts.log").read_text()
