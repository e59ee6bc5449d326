"""A connection to Neo4j, with whyldr's timeouts and retry policy."""

import logging
import re
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextlib import contextmanager
from functools import cache, partial
from typing import Any, TypeVar
from urllib.parse import urlsplit

from whyldr.errors import UnavailableError
from whyldr.metapath.cypher import build_browser_url
from whyldr.neo4j_server import Address, use_server
from whyldr.neo4j_server.driver import neo4j
from whyldr.resources import CYPHER
from whyldr.settings import Settings
from whyldr.store.connection import driver_errors
from whyldr.store.connection.login_backoff import LOGIN_LOCK_SECONDS, LoginBackoff

# The driver's failures reach users as our errors, so it need not print them too.
logging.getLogger("neo4j").setLevel(logging.CRITICAL)

TRANSACTION_TIMEOUT_SECONDS = 30  # the longest that a suspended client holds a lock
RETRY_TIMEOUT_SECONDS = 90  # a minute's outage, plus a restart
FAIL_FAST_RETRY_TIMEOUT_SECONDS = 0.2  # enough to replace a stale pooled connection
FAIL_FAST_START_TIMEOUT_SECONDS = 5  # to begin a transaction and acquire its lock
PING_INTERVAL_SECONDS = 1
LIVENESS_CHECK_SECONDS = 1  # a pooled connection that was idle for longer is checked, as a proxy may have dropped it

Transaction = neo4j.Transaction
Rows = list[dict[str, Any]]
Result = TypeVar("Result")


class Database:
    """Retries through an outage, once the server is known to exist. `fail_fast` raises within seconds instead.

    A transaction function may run again after a commit whose acknowledgement was lost, except with `fail_fast`.
    """

    def __init__(self, address: Address, *, fail_fast: bool = False, was_reachable: bool = False) -> None:
        self.address = address
        self._fail_fast = fail_fast
        self._was_reachable = was_reachable or address.is_managed
        self._is_version_checked = False
        self._login_backoff = LoginBackoff()
        try:
            self._driver = _create_driver(address)
        except neo4j.exceptions.ConfigurationError as error:
            raise UnavailableError(f"NEO4J_URI is invalid: {error}") from error

    def transact(self, work: Callable[[Transaction], Result]) -> Result:
        """Runs `work` atomically. Reads go to a cluster's leader too, so they see every write."""
        return self._retry(lambda transaction, _: work(transaction), None, TRANSACTION_TIMEOUT_SECONDS)

    def transact_locked(self, lock_query: str, work: Callable[[Transaction, Rows], Result]) -> Result:
        """Passes `work` the rows of `lock_query`, which may wait for a lock."""
        return self._retry(work, lock_query, TRANSACTION_TIMEOUT_SECONDS)

    def read(self, work: Callable[[Transaction], Result]) -> Result:
        """A transaction with no timeout, for reads that grow with the graph. `work` must take no lock."""
        return self._retry(lambda transaction, _: work(transaction), None, None)

    def query(self, text: str, **parameters: Any) -> Rows:
        return self.transact(lambda transaction: _read_rows(transaction.run(text, parameters)))

    def scan(self, text: str, **parameters: Any) -> Rows:
        """One query through `read`."""
        return self.read(lambda transaction: _read_rows(transaction.run(text, parameters)))

    def ping(self) -> None:
        self.query("RETURN 1")

    def link(self, query: str) -> str | None:
        """A link that opens Neo4j Browser with the query in its editor."""
        uri = urlsplit(self.address.uri)
        dbms = f"{uri.scheme}://{self.address.username}@{uri.netloc}"
        return self.address.browser and build_browser_url(self.address.browser, dbms, self.address.database, query)

    def close(self) -> None:
        self._driver.close()

    def _retry(
        self, work: Callable[[Transaction, Rows], Result], lock_query: str | None, timeout: float | None
    ) -> Result:
        # The driver's own retries cover neither a terminated transaction nor a database that needs a restart.
        retry_timeout = FAIL_FAST_RETRY_TIMEOUT_SECONDS if self._fail_fast else RETRY_TIMEOUT_SECONDS
        deadline, delay = None, 0.25
        while True:
            self._login_backoff.check_allowed()
            attempt = partial(self._execute, work, lock_query, timeout)
            try:
                return self._monitor(attempt) if self._fail_fast else attempt(lambda: None)
            except (neo4j.exceptions.DriverError, neo4j.exceptions.Neo4jError) as error:
                if driver_errors.is_pool_timeout(error):
                    # Each dropped connection in the pool would take a whole timeout. Closing the old driver would
                    # abort other threads' transactions, so its sockets are left to the garbage collector.
                    self._driver = _create_driver(self.address)
                deadline = deadline or time.monotonic() + retry_timeout
                if time.monotonic() > deadline or not self._should_retry(error):
                    translated_error = driver_errors.translate_error(error, self.address)
                    if driver_errors.is_login_refused(error):
                        self._login_backoff.record_refusal(str(translated_error))
                    raise translated_error from error
                if driver_errors.is_login_locked(error):
                    time.sleep(LOGIN_LOCK_SECONDS)
                if timeout and driver_errors.is_timeout(error):
                    timeout *= 2  # or a write that is merely slow would never finish
            time.sleep(delay)
            delay = min(2 * delay, 2)

    def _should_retry(self, error: driver_errors.Failure) -> bool:
        if self._fail_fast:
            return driver_errors.is_pool_timeout(error) or (
                isinstance(error, neo4j.exceptions.DriverError) and error.is_retryable()
            )
        return driver_errors.is_temporary(error) and (self._was_reachable or not driver_errors.is_unreachable(error))

    def _execute(
        self,
        work: Callable[[Transaction, Rows], Result],
        lock_query: str | None,
        timeout: float | None,
        checkpoint: Callable[[], None],
    ) -> Result:
        """Calls `checkpoint` before and after `work`. If that raises, the transaction is rolled back."""
        with self._driver.session(database=self.address.database) as session:
            if not self._is_version_checked:
                driver_errors.check_version(session.run("RETURN 1").consume().server.agent, self.address)
                self._is_version_checked = self._was_reachable = True
            with session.begin_transaction(timeout=timeout) as transaction:
                rows = _read_rows(transaction.run(lock_query)) if lock_query else []
                checkpoint()
                result = work(transaction, rows)
                checkpoint()
                return result

    def _monitor(self, attempt: Callable[[Callable[[], None]], Result]) -> Result:
        """Runs `attempt` on a thread, because the driver has no read timeout for a client to set.

        A transaction that has started may be slow, as long as the server answers pings.
        """
        future: Future[Result] = Future()
        started, cancelled = threading.Event(), threading.Event()

        def checkpoint() -> None:
            if cancelled.is_set():
                raise TimeoutError
            started.set()

        def run_attempt() -> None:
            try:
                future.set_result(attempt(checkpoint))
            except Exception as error:
                future.set_exception(error)

        threading.Thread(target=run_attempt, daemon=True).start()
        deadline = time.monotonic() + FAIL_FAST_START_TIMEOUT_SECONDS
        try:
            while not wait([future], PING_INTERVAL_SECONDS).done:
                if started.is_set():
                    self.ping()
                elif time.monotonic() > deadline:
                    raise UnavailableError(
                        f"Neo4j at {self.address.uri} did not start a transaction in "
                        f"{FAIL_FAST_START_TIMEOUT_SECONDS} s: it is not responding, or another client holds the "
                        "write lock. Try again."
                    )
            return future.result()
        finally:
            cancelled.set()


def _read_rows(result: neo4j.Result) -> Rows:
    """With each node as its properties. `Result.data` does that too, but copies a byte array one byte at a time."""

    def convert_value(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(convert_value, value))
        return {key: convert_value(item) for key, item in value.items()} if hasattr(value, "items") else value

    return list(map(convert_value, result))


def _create_driver(address: Address) -> neo4j.Driver:
    return neo4j.GraphDatabase.driver(
        address.uri,
        auth=(address.username, address.password),
        telemetry_disabled=True,
        notifications_min_severity="OFF",
        connection_timeout=2,
        connection_acquisition_timeout=3,
        liveness_check_timeout=LIVENESS_CHECK_SECONDS,
    )


@contextmanager
def connect_database(settings: Settings, *, fail_fast: bool = False, was_reachable: bool = False) -> Iterator[Database]:
    """The server that the settings name, or the home's own, kept running meanwhile."""
    with use_server(settings) as address:
        database = Database(address, fail_fast=fail_fast, was_reachable=was_reachable)
        try:
            yield database
        finally:
            database.close()


@cache
def load_queries(file: str) -> dict[str, str]:
    """The queries of a file in cypher/, by the `// name:` line above each."""
    parts = re.split(r"^// name: (.+)$", (CYPHER / f"{file}.cypher").read_text("utf-8"), flags=re.MULTILINE)
    return {name: text.strip().rstrip(";") for name, text in zip(parts[1::2], parts[2::2], strict=True)}
