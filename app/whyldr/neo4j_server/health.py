"""The supervisor's health check of a running JVM."""

import logging
import threading
import time

CHECK_INTERVAL_SECONDS = 2
UNRESPONSIVE_TIMEOUT_SECONDS = 120  # well above a garbage collection pause


class HealthMonitor:
    """Queries the database from a thread, so that a frozen JVM cannot block the supervisor."""

    def __init__(self, uri: str, password: str) -> None:
        self._error_code: str | None = None
        self._unanswered_seconds = 0.0
        self._last_poll_time = time.monotonic()
        self._closed = threading.Event()
        threading.Thread(target=self._run_checks, args=(uri, password), daemon=True).start()

    def get_failure(self) -> str | None:
        """Why the JVM needs a restart, if it does. Call it several times a second."""
        now = time.monotonic()
        # A longer gap means that this process was paused too, as in a frozen container.
        self._unanswered_seconds += min(now - self._last_poll_time, 1)
        self._last_poll_time = now
        if not self._closed.is_set() and self._unanswered_seconds > UNRESPONSIVE_TIMEOUT_SECONDS:
            return f"no answer for {UNRESPONSIVE_TIMEOUT_SECONDS} s"
        return self._error_code

    def close(self) -> None:
        self._closed.set()

    def _run_checks(self, uri: str, password: str) -> None:
        if self._closed.wait(CHECK_INTERVAL_SECONDS):  # a short command need not wait for the import
            return
        from whyldr.neo4j_server.driver import neo4j

        logging.getLogger("neo4j").setLevel(logging.CRITICAL)
        with neo4j.GraphDatabase.driver(uri, auth=("neo4j", password), telemetry_disabled=True) as driver:
            while not self._closed.wait(CHECK_INTERVAL_SECONDS):
                try:
                    with driver.session(database="neo4j") as session:
                        session.run("RETURN 1").consume()
                    self._unanswered_seconds = 0
                except neo4j.exceptions.DatabaseError as error:
                    self._error_code = error.code
                except neo4j.exceptions.AuthError:  # the password was changed, and retries would lock the login
                    self.close()
                except neo4j.exceptions.ClientError:  # no restart fixes it
                    self._unanswered_seconds = 0
                except neo4j.exceptions.Neo4jError, neo4j.exceptions.DriverError:
                    continue
