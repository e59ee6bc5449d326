"""Backing off after a refused login.

After three failed logins, Neo4j locks that user name for every client, and each further failure renews the lock.
"""

import time

from whyldr.errors import UnavailableError

LOGIN_LOCK_SECONDS = 5  # Neo4j's default for dbms.security.auth_lock_time
MIN_DELAY_SECONDS, MAX_DELAY_SECONDS = 15, 120


class LoginBackoff:
    def __init__(self) -> None:
        self._delay_seconds: float = 0
        self._retry_time = -float("inf")
        self._message = ""

    def check_allowed(self) -> None:
        """Repeats the last refusal until its delay has passed."""
        if time.monotonic() < self._retry_time:
            raise UnavailableError(self._message)

    def record_refusal(self, message: str) -> None:
        if (now := time.monotonic()) >= self._retry_time:  # concurrent refusals count as one
            self._delay_seconds = min(max(2 * self._delay_seconds, MIN_DELAY_SECONDS), MAX_DELAY_SECONDS)
            self._message, self._retry_time = message, now + self._delay_seconds
