"""Group commit: the requests that wait while one transaction runs share the next, and its log entry."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from whyldr import limits
from whyldr.errors import UnavailableError, WhyldrError
from whyldr.graph.changes import Change
from whyldr.schema.schema import Schema
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data import writes
from whyldr.store.data.statements import is_refused_statement
from whyldr.store.records import metadata

MAX_QUEUED_REQUESTS = 2_000
MAX_QUEUED_ROWS = 5 * limits.BATCH_ROWS
MAX_GATHER_SECONDS = 0.03


class WriteResult(NamedTuple):
    is_changed: bool
    skipped_row_count: int = 0  # of erased users


@dataclass(frozen=True)
class WriteRequest:
    """Its functions get the schema that is stored when its transaction runs, and raise for bad input."""

    build_changes: Callable[[Schema], Sequence[Change]]
    row_count: int = 1
    extend_schema: Callable[[Schema], Schema] | None = None
    result: Future[WriteResult] = field(default_factory=Future)


class WriteQueue:
    """`publish` gets each commit before its requests are answered, and must not raise."""

    def __init__(self, database: Database, publish: Callable[[writes.Commit], None]) -> None:
        self._database, self._publish = database, publish
        self._requests = deque[WriteRequest]()
        self._row_count, self._is_stopped = 0, False
        self._awaited_count = 1  # of waiting requests, at which the committing thread is woken
        self._condition = threading.Condition(threading.Lock())

    @contextmanager
    def running(self) -> Iterator[None]:
        threading.Thread(target=self._commit_until_stopped, daemon=True).start()
        try:
            yield
        finally:
            with self._condition:
                self._is_stopped = True
                self._condition.notify()

    def submit(self, request: WriteRequest) -> Future[WriteResult]:
        with self._condition:
            if len(self._requests) >= MAX_QUEUED_REQUESTS or self._row_count + request.row_count > MAX_QUEUED_ROWS:
                raise UnavailableError(
                    f"{len(self._requests):,} writes with {self._row_count:,} rows are waiting, which is the limit. "
                    "Nothing was written. Send the request again after `Retry-After` seconds."
                )
            self._requests.append(request)
            self._row_count += request.row_count
            if len(self._requests) >= self._awaited_count:
                self._condition.notify()
        return request.result

    def _take_requests(self, max_row_count: int) -> list[WriteRequest]:
        """Leaves out those that were cancelled while they waited."""
        requests, row_count = [], 0
        with self._condition:
            while self._requests and row_count + self._requests[0].row_count <= max_row_count:
                requests.append(self._requests.popleft())
                row_count += requests[-1].row_count
            self._row_count -= row_count
        return [request for request in requests if request.result.set_running_or_notify_cancel()]

    def _commit_until_stopped(self) -> None:
        gather_seconds = 0.0
        while True:
            with self._condition:
                # The last group's clients usually send again. Waiting up to one commit's duration for them
                # amortizes the fixed half of a commit's cost.
                self._condition.wait_for(lambda: len(self._requests) >= self._awaited_count, gather_seconds)
                self._awaited_count = 1
                self._condition.wait_for(lambda: self._requests or self._is_stopped)
                if not self._requests:
                    return
                max_row_count = max(limits.BATCH_ROWS, self._requests[0].row_count)
                is_full = self._row_count > max_row_count
            requests, start_time = self._take_requests(max_row_count), time.monotonic()
            try:
                self._commit_requests(requests)
            except Exception as error:  # Neo4j is unavailable, and each waiting group would wait for its own timeout
                for request in requests + self._take_requests(MAX_QUEUED_ROWS):
                    if not request.result.done():
                        request.result.set_exception(error)
            gather_seconds = 0 if is_full else min(time.monotonic() - start_time, MAX_GATHER_SECONDS)

    def _commit_requests(self, requests: list[WriteRequest]) -> None:
        """Raises only if Neo4j is unavailable. Any other failure is traced to its request by bisection."""
        if not requests:
            return
        try:
            commit, outcomes = metadata.run_locked(self._database, partial(_apply_requests, requests))
        except Exception as error:
            if isinstance(error, UnavailableError) and not is_refused_statement(error):
                raise
            if len(requests) == 1:
                return requests[0].result.set_exception(error)
            self._commit_requests(requests[: len(requests) // 2])
            return self._commit_requests(requests[len(requests) // 2 :])
        self._publish(commit)
        self._awaited_count = len(requests) + len(self._requests)
        for request, outcome in zip(requests, outcomes, strict=True):
            if isinstance(outcome, WriteResult):
                request.result.set_result(outcome)
            else:
                request.result.set_exception(outcome)


def _apply_requests(
    requests: Sequence[WriteRequest], transaction: Transaction, state: metadata.State
) -> tuple[writes.Commit, list[WriteResult | WhyldrError]]:
    """A request that fails its checks has written nothing, so the others go on."""
    schema, changes = state.require_schema(), list[Change]()
    spans: list[range | WhyldrError] = []  # of each request's changes
    for request in requests:
        try:
            extended_schema = request.extend_schema(schema) if request.extend_schema else schema
            own_changes = request.build_changes(extended_schema)
        except WhyldrError as error:
            spans.append(error)
        else:
            spans.append(range(len(changes), len(changes) + len(own_changes)))
            changes += own_changes
            schema = extended_schema
    if schema is not state.schema:
        metadata.update_state(transaction, schema=metadata.encode_schema(schema))
    commit = writes.apply_changes(transaction, replace(state, schema=schema), changes, is_load=False)

    def build_result(span: range) -> WriteResult:
        sent = (index for index in span if changes[index].action != "name nodes")  # those repeat other rows' ids
        skipped_row_count = sum(len(changes[index]) - len(commit.accepted[index]) for index in sent)
        return WriteResult(any(commit.are_changed[index] for index in span), skipped_row_count)

    return commit, [build_result(span) if isinstance(span, range) else span for span in spans]
