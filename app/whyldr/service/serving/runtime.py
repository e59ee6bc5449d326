"""What a serving process holds: its recommenders, kept in step with Neo4j, and its queue of writes."""

import gc
import logging
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain

from whyldr.errors import ConflictError, UnavailableError
from whyldr.linalg.blocks import limit_blas_threads
from whyldr.lists.recommender import Recommender
from whyldr.service.jobs import background
from whyldr.service.jobs.retraining import RETRAINING_REQUEST, is_retraining_due
from whyldr.service.jobs.trainer import TrainingRequest
from whyldr.service.periodic import start_periodic
from whyldr.service.scenarios.runtime import ScenarioRuntime
from whyldr.service.serving.edits import list_clicks
from whyldr.service.serving.write_queue import WriteQueue, WriteRequest, WriteResult
from whyldr.service.startup import prepare_store
from whyldr.service.versions import registry
from whyldr.service.versions.model_files import open_recommender
from whyldr.service.versions.retention import prune_versions
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.data.writes import Commit
from whyldr.store.records import jobs, metadata

POLL_SECONDS = 0.2
NEO4J_TIMEOUT_SECONDS = 5
JOB_CHECK_SECONDS = 1
PRUNE_SECONDS = 3_600
DEFERRED_REBUILD_SECONDS = 0.25  # after which trending counts a write
NEO4J_DOWN = "Neo4j does not answer. Send the request again later."

_log = logging.getLogger("whyldr")


def _freeze_objects() -> None:
    """Keeps the libraries' and the model's objects out of full collections, which would stop lists for 0.3 s each."""
    gc.unfreeze()
    gc.collect()
    gc.freeze()


class Service:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings, self.database = settings, database
        self.current: Recommender | None = None
        self.model_created = 0.0  # when the version in use was made
        self._problem = "The service is starting. Try again in a moment."
        self._state = metadata.State()
        self._restore_time = 0.0  # `State.restored` when the version in use was opened
        self._pinned: dict[int, Recommender] = {}  # by version, those of running experiments
        self._is_store_prepared = False
        self._last_poll_time = time.monotonic()
        self._last_prune_time = -float("inf")
        self._reload_lock, self._log_lock = threading.Lock(), threading.Lock()
        self.scenarios = ScenarioRuntime(database, settings, self.get_recommender)
        self._write_queue = WriteQueue(database, self._publish_commit)

    @property
    def recommender(self) -> Recommender:
        if self.current is None:
            raise UnavailableError(self._problem)
        return self.current

    @property
    def is_neo4j_reachable(self) -> bool:
        return time.monotonic() - self._last_poll_time < NEO4J_TIMEOUT_SECONDS

    def get_recommender(self, version: int | None = None) -> Recommender:
        """The active one, or a running experiment's. It does not wait for one that is being opened."""
        if version in (None, (active := self.recommender).version):
            return active
        if (recommender := self._pinned.get(version or 0)) is None:
            raise UnavailableError(f"Model {version} is not open yet. Try again in a moment.")
        return recommender

    @contextmanager
    def running(self) -> Iterator[None]:
        """A thread for each job, so that neither a large load nor opening a model holds up the others."""
        stopped = threading.Event()
        with limit_blas_threads(), self._write_queue.running():
            # Polling starts first, or a slow start would look like an outage of Neo4j.
            start_periodic(self._poll, POLL_SECONDS, stopped)
            with suppress(Exception):  # `_maintain` tries again, and logs the failure
                self.reload_model()
                self.scenarios.refresh()
                self._open_pinned_versions()
            start_periodic(self._follow_log, POLL_SECONDS, stopped)
            start_periodic(self._rebuild_deferred_histories, DEFERRED_REBUILD_SECONDS, stopped)
            start_periodic(self._maintain, POLL_SECONDS, stopped)
            start_periodic(self._retrain_if_due, JOB_CHECK_SECONDS, stopped)
            start_periodic(partial(jobs.fail_dead_jobs, self.database), JOB_CHECK_SECONDS, stopped)
            try:
                with self.scenarios.running():
                    yield
            finally:
                stopped.set()

    def submit_write(self, request: WriteRequest) -> Future[WriteResult]:
        """The result comes once the write is durable, and shows in this process's lists."""
        if not self.is_neo4j_reachable:
            raise UnavailableError(NEO4J_DOWN)
        return self._write_queue.submit(request)

    def apply_commit(self, commit: Commit) -> None:
        """Shows a commit of this process, and every earlier one, in its lists."""
        with self._log_lock, suppress(UnavailableError):  # it is committed, so polling will bring it
            for recommender in self._list_recommenders():
                self._catch_up(recommender, commit)

    def find_tag_id(self, text: str) -> str | None:
        """The id of the served tag with this id or name."""
        if (recommender := self.current) and (label := recommender.schema.tag):
            if recommender.graph.find_row(label, text) is not None:
                return text
            return next((recommender.graph.get_id(label, row) for row in recommender.catalog.find_tags(text)), None)
        return None

    def submit_job(self, request: TrainingRequest, **queue_options: int) -> str:
        return background.submit_job(self.database, self.settings, request, **queue_options)

    def reload_model(self) -> None:
        """Opens the active version, if it is not the one in use. Requests go to the old one meanwhile."""
        with self._reload_lock:
            try:
                self._open_active_version()
            except Exception as error:
                self._problem = str(error)
                raise

    def _open_active_version(self) -> None:
        if not self._is_store_prepared or self._state.restored != self._restore_time:  # a restore may have been killed
            prepare_store(self.database, self.settings)
            self._is_store_prepared = True
        state = metadata.read_state(self.database)
        if state.active is None:
            self.current, self._problem = None, registry.NO_MODEL
        elif self._is_stale(state):
            version = registry.require_active(self.database)
            with self._open_version(version) as recommender:
                kept = self._list_recommenders() if state.restored == self._restore_time else []
                self._pinned = {old.version: old for old in kept if old.version in self.scenarios.pinned_versions}
                self._pinned.pop(version.version, None)
                self.current, self.model_created, self._restore_time = recommender, version.created, state.restored
            self._last_prune_time = -float("inf")  # so that a replica deletes its copies of purged versions at once
            _log.info("Serving a model", extra={"model": version.version})

    def _open_pinned_versions(self) -> None:
        with self._reload_lock:
            numbers = self.scenarios.pinned_versions - {self.recommender.version}
            self._pinned = {number: kept for number, kept in self._pinned.items() if number in numbers}
            for number in sorted(numbers - self._pinned.keys()):
                with self._open_version(registry.get_version(self.database, number)) as recommender:
                    self._pinned = self._pinned | {number: recommender}

    @contextmanager
    def _open_version(self, version: registry.Version) -> Iterator[Recommender]:
        """No write is shown during the block, so the recommender misses none if the block starts to serve it."""
        recommender = open_recommender(self.database, self.settings, version)
        recommender.warm_up()
        self._catch_up(recommender, Commit(metadata.read_state(self.database).position, []))  # holding up no write
        with self._log_lock:
            self._catch_up(recommender, Commit(metadata.read_state(self.database).position, []))
            recommender.graph.defers_histories = True
            yield recommender

    def _list_recommenders(self) -> list[Recommender]:
        return [self.current, *self._pinned.values()] if self.current else []

    def _is_stale(self, state: metadata.State) -> bool:
        current = self.current
        if not current or state.restored != self._restore_time:
            return True
        return current.version != state.active or current.graph.position < state.trimmed

    def _publish_commit(self, commit: Commit) -> None:
        try:
            self.apply_commit(commit)
            self.scenarios.record_write(commit.applied, list_clicks(commit.accepted))
        except Exception:  # the write is durable, so it is acknowledged all the same
            _log.exception("Could not apply a committed write to the served model")

    def _catch_up(self, recommender: Recommender, commit: Commit) -> None:
        """Reads the log's entries before the commit's own. A served recommender needs `_log_lock`."""
        own_entries = [(commit.position, commit.applied)] if commit.applied else []
        earlier = metadata.read_log(self.database, recommender.graph.position, commit.position - len(own_entries))
        recommender.apply_log(chain(earlier, own_entries))

    def _poll(self) -> None:
        if self._is_store_prepared or not metadata.is_outdated(self.database):
            self._state = metadata.read_state(self.database)
        self._last_poll_time = time.monotonic()

    def _follow_log(self) -> None:
        with self._log_lock:
            for recommender in self._list_recommenders() if self._state.restored == self._restore_time else ():
                self._catch_up(recommender, Commit(self._state.position, []))

    def _rebuild_deferred_histories(self) -> None:
        for recommender in self._list_recommenders():
            while recommender.publish_deferred():
                time.sleep(0.001)  # a lock is not fair, so a waiting commit needs a pause to take it

    def _maintain(self) -> None:
        if self._is_stale(self._state):
            self.reload_model()
        if self.current and time.monotonic() - self._last_prune_time > PRUNE_SECONDS:
            self._last_prune_time = time.monotonic()
            _freeze_objects()
            prune_versions(self.database, self.settings)
        if self.current:
            self._open_pinned_versions()

    def _retrain_if_due(self) -> None:
        if self.current and is_retraining_due(self.database, self.settings):
            with suppress(ConflictError):  # another worker or replica was first
                self.submit_job(RETRAINING_REQUEST, max_jobs_ahead=0)
