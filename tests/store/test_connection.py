"""Connecting to a server in NEO4J_URI: the database, the Browser's URL, and errors that name their cause."""

import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from unittest.mock import patch
from urllib.parse import urlsplit

import pytest
from support.proxy import start_proxy
from whyldr.errors import InvalidError, UnavailableError
from whyldr.neo4j_server import use_server
from whyldr.settings import Settings
from whyldr.store.connection import database as database_module
from whyldr.store.connection import driver_errors
from whyldr.store.connection.database import Database, connect_database

both_schemes = pytest.mark.parametrize("scheme", ["bolt", "neo4j"])


def get_connection_error(uri, password="secret", **settings):
    with (
        patch.object(Database, "_execute", autospec=True, side_effect=Database._execute) as execute,
        pytest.raises((InvalidError, UnavailableError)) as failure,
        connect_database(Settings(NEO4J_URI=uri, NEO4J_PASSWORD=password, **settings)) as database,
    ):
        database.ping()
    assert execute.call_count <= 1, "it was retried"
    assert "\n" not in str(failure.value)
    return str(failure.value)


@contextmanager
def serve_mock(handle_socket):
    def handle(connection, *_):
        with suppress(OSError):
            handle_socket(connection)

    with socketserver.TCPServer(("127.0.0.1", 0), handle) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


@both_schemes
def test_untrusted_certificate_is_named(scheme, tmp_path):
    arguments = "openssl req -x509 -newkey rsa:2048 -nodes -keyout key.pem -out certificate.pem -subj /CN=test"
    subprocess.run(arguments.split(), cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "certificate.pem", tmp_path / "key.pem")
    with serve_mock(lambda connection: context.wrap_socket(connection, server_side=True)) as host:
        assert "failed verification: self-signed" in get_connection_error(f"{scheme}+s://{host}")


@both_schemes
def test_old_bolt_protocol_is_named(scheme):
    with serve_mock(lambda connection: (connection.recv(20), connection.sendall(bytes(4)))) as host:
        assert "5.26 or newer" in get_connection_error(f"{scheme}://{host}")


def test_old_server_is_named_by_the_first_query(database, monkeypatch):
    for agent in ("Neo4j/5.26.0", "Neo4j/5.27-aura", "Neo4j/2025.01.0"):
        driver_errors.check_version(agent, database.address)
    monkeypatch.setattr(driver_errors, "MINIMUM_VERSION", (9999, 0))
    assert "runs Neo4j/" in get_connection_error(database.address.uri, database.address.password)


@pytest.mark.parametrize("uri", ["http://127.0.0.1:1", "https://127.0.0.1:1", "127.0.0.1:1", "bolt://127.0.0.1:x"])
def test_uri_that_is_not_bolt_is_refused(uri):
    assert "bolt://HOST:7687" in get_connection_error(uri)


@both_schemes
def test_address_that_never_answered_is_not_retried(scheme):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        uri = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
        assert "Connection refused" in get_connection_error(uri)
        listener.listen()
        assert "Cannot reach" in get_connection_error(uri)


@both_schemes
def test_wrong_setting_is_named(database, scheme):
    address = database.address
    host = urlsplit(address.uri).netloc
    assert "NEO4J_PASSWORD" in get_connection_error(f"{scheme}://{host}", "wrong")
    assert "NEO4J_DATABASE" in get_connection_error(f"{scheme}://{host}", address.password, NEO4J_DATABASE="missing")
    assert "remove +s" in get_connection_error(f"{scheme}+s://{host}")
    assert "HTTP" in get_connection_error(f"{scheme}://{urlsplit(address.browser).netloc}")


def test_refused_login_does_not_lock_out_other_clients(database):
    database.query("CREATE OR REPLACE USER site SET PASSWORD 'new password' CHANGE NOT REQUIRED")
    address = replace(database.address, username="site", password="old password")
    with closing(Database(address, fail_fast=True)) as outdated_client:
        for _ in range(10):
            with pytest.raises(UnavailableError, match="refused the login"):
                outdated_client.ping()
    with closing(Database(replace(address, password="new password"), fail_fast=True)) as client:
        assert client.query("SHOW CURRENT USER YIELD user") == [{"user": "site"}]


@pytest.mark.parametrize("fail_fast", [False, True])
def test_connections_that_a_proxy_dropped_fail_no_call(database, monkeypatch, fail_fast):
    monkeypatch.setattr(database_module, "LIVENESS_CHECK_SECONDS", 0)
    with start_proxy(urlsplit(database.address.uri).port) as proxy:
        address = replace(database.address, uri=f"bolt://127.0.0.1:{proxy.port}")
        with closing(Database(address, fail_fast=fail_fast)) as client:
            with ExitStack() as stack:
                for _ in range(5):
                    stack.enter_context(stack.enter_context(client._driver.session()).begin_transaction())
            proxy.drop_connections()
            assert [client.query("RETURN 1 AS one") for _ in range(5)] == [[{"one": 1}]] * 5


def test_default_database_is_the_home_database(database):
    with connect_database(
        Settings(NEO4J_URI=database.address.uri, NEO4J_PASSWORD=database.address.password)
    ) as external:
        assert external.address.database is None
        assert external.query("CALL db.info() YIELD name RETURN name") == [{"name": "neo4j"}]
        assert "db=" not in external.link("RETURN 1")


def test_aura_uses_the_hosted_browser():
    # `use_server` only parses the URI, and opens no connection.
    with use_server(Settings(NEO4J_URI="neo4j+s://example.databases.neo4j.io", NEO4J_PASSWORD="secret")) as address:
        assert address.browser == "https://browser.neo4j.io/"


def test_rows_hold_plain_values(store):
    query = "CREATE (n:Sample {data: $data}) RETURN n, [{node: n}] AS nested, n.data AS data"
    node = {"data": b"\x00\xff"}
    assert store.database.query(query, **node) == [{"n": node, "nested": [{"node": node}], **node}]
