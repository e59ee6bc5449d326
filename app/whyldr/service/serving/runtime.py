"""What a serving process holds: the newest recommender, kept in step with Neo4j."""

import logging
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import partial
from itertools import chain

from whyldr.errors import ConflictError, UnavailableError, WhyldrError
from whyldr.graph.changes import Change
from whyldr.linalg.blocks import limit_blas_threads
from whyldr.lists.recommender import Recommender
from whyldr.schema.schema import Schema
from whyldr.service.jobs import background
from whyldr.service.jobs.trainer import TrainingRequest
from whyldr.service.versions import registry
from whyldr.service.versions.model_files import open_recommender
from whyldr.service.versions.registry import RETRAIN
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.data import writes
from whyldr.store.records import jobs, metadata

POLL_SECONDS = 0.2
NEO4J_TIMEOUT_SECONDS = 5
RETRY_SECONDS = 600  # after a retraining that failed or was cancelled
JOB_CHECK_SECONDS = 1
PRUNE_SECONDS = 3_600

_log = logging.getLogger("whyldr")


class Service:
    def __init__(self, settings: Settings, database: Database) -> None:
        self.settings, self.database = settings, database
        self.current: Recommender | None = None
        self.model_created = 0.0  # when the version in use was made
        self._problem = "The service is starting. Try again in a moment."
        self._state = metadata.State()
        self._restored = 0.0  # `State.restored` when the version in use was opened
        self._baseline: registry.Version | None = None
        self._heard = time.monotonic()
        self._pruned = self._looked = -float("inf")
        self._swapping, self._following = threading.Lock(), threading.Lock()

    @property
    def recommender(self) -> Recommender:
        if self.current is None:
            raise UnavailableError(self._problem)
        return self.current

    @property
    def is_neo4j_reachable(self) -> bool:
        return time.monotonic() - self._heard < NEO4J_TIMEOUT_SECONDS

    @contextmanager
    def running(self) -> Iterator[None]:
        """A thread for each job, so that neither a large load nor opening a model holds up the others."""
        ended = threading.Event()
        with limit_blas_threads():
            # Polling starts first, or a slow migration would look like an outage of Neo4j.
            threading.Thread(target=self._repeat, args=(self._poll, ended), daemon=True).start()
            self._attempt(self.reload_model, "")
            for work in (self._follow, self._maintain):
                threading.Thread(target=self._repeat, args=(work, ended), daemon=True).start()
            check_jobs = partial(jobs.fail_dead_jobs, self.database)
            threading.Thread(target=self._repeat, args=(check_jobs, ended, JOB_CHECK_SECONDS), daemon=True).start()
            try:
                yield
            finally:
                ended.set()

    def write(self, changes_for: Callable[[Schema], Sequence[Change]]) -> bool:
        """Commits, and shows the changes in this process before it returns. Says whether anything differed."""
        position, made = writes.write(self.database, changes_for)
        with self._following, suppress(UnavailableError):  # it is committed, so polling will bring it
            if self.current:
                self._catch_up(self.current, position, made)
        return bool(made)

    def tag_id(self, text: str) -> str:
        """The id of the tag with this id or name, or else the text, as the id of a new tag."""
        if (recommender := self.current) and (label := recommender.schema.tag):
            return next((recommender.graph.get_id(label, row) for row in recommender.catalog.find_tags(text)), text)
        return text

    def submit_job(self, request: TrainingRequest, **queue_options: int) -> str:
        return background.submit_job(self.database, self.settings, request, **queue_options)

    def reload_model(self) -> None:
        """Opens the active version, if it is not the one in use. Requests go to the old one meanwhile."""
        with self._swapping:
            state = metadata.read_state(self.database)
            if state.active is None:
                self.current, self._problem = None, registry.NO_MODEL
            elif self._is_stale(state):
                self._baseline = self._read_baseline(state.active)
                version = registry.require_active(self.database)
                recommender = open_recommender(self.database, self.settings, version)
                recommender.warm_up()
                with self._following:
                    self._catch_up(recommender, metadata.read_state(self.database).position)
                    self.current, self.model_created = recommender, version.created
                    self._restored = state.restored
                _log.info("Serving a model", extra={"model": version.version})

    def _is_stale(self, state: metadata.State) -> bool:
        current = self.current
        if not current or state.restored != self._restored:
            return True
        return current.version != state.active or current.graph.position < state.trimmed

    def _catch_up(self, recommender: Recommender, position: int, last: Sequence[Change] = ()) -> None:
        """Call it holding `_following`. `last` is the entry at `position`, where this process wrote it."""
        others = metadata.read_log(self.database, recommender.graph.position, position - bool(last))
        recommender.apply_log(chain(others, [(position, last)] if last else []))

    def _poll(self) -> None:
        self._state, self._heard = metadata.read_state(self.database), time.monotonic()

    def _follow(self) -> None:
        with self._following:
            if self.current and self._state.restored == self._restored:
                self._catch_up(self.current, self._state.position)

    def _maintain(self) -> None:
        if self._is_stale(self._state):
            self.reload_model()
        if time.monotonic() - self._looked > 1:
            self._looked = time.monotonic()
            self._retrain_if_due()
        if self.current and time.monotonic() - self._pruned > PRUNE_SECONDS:
            self._pruned = time.monotonic()
            registry.prune_versions(self.database, self.settings)

    def _read_baseline(self, active_version: int | None) -> registry.Version:
        """The version that retraining counts from: the newest, so that a roll-back is not undone at once.

        A job's result that a weight save left inactive does not count, as its data is not being served.
        Nor does a trial. A rejected retraining does, or it would be repeated at once.
        """
        all_versions = [each for each in registry.read_versions(self.database) if each.activated or not each.is_trial]
        newest_activated = next((version for version in all_versions if version.activated), all_versions[0])
        is_weight_save = newest_activated.version == active_version and newest_activated.cause == registry.WEIGHTS_SET
        return newest_activated if is_weight_save and not all_versions[0].rejection else all_versions[0]

    def _retrain_if_due(self) -> None:
        state, baseline, settings = self._state, self._baseline, self.settings
        if not (baseline and self.current and settings.retrain_after) or state.loading:
            return
        changed, hours = state.rows - baseline.logged, (time.time() - baseline.created) / 3_600
        stale = hours >= settings.retrain_hours and (
            changed or baseline.graph.existing
        )  # others' writes are not logged
        if changed < settings.retrain_after and not stale:
            return
        for job in jobs.read_jobs(self.database)[-1:]:
            if job["state"] in jobs.UNFINISHED_STATES:
                return
            if job["name"] == RETRAIN and job["state"] != "done" and job["heartbeat_age"] < RETRY_SECONDS:
                return
        self._baseline = self._read_baseline(metadata.read_state(self.database).active)
        if self._baseline.version == baseline.version:
            with suppress(ConflictError):  # another worker or replica was first
                self.submit_job(TrainingRequest(cause=RETRAIN), max_jobs_ahead=0)

    def _repeat(self, work: Callable[[], None], ended: threading.Event, interval: float = POLL_SECONDS) -> None:
        problem = ""
        while not ended.wait(interval):
            problem = self._attempt(work, problem)

    def _attempt(self, work: Callable[[], None], last_problem: str) -> str:
        """Logs a failure once, however often it repeats."""
        try:
            work()
        except Exception as error:
            self._problem = str(error)
            if self._problem != last_problem:
                _log.error(error, exc_info=not isinstance(error, WhyldrError))
            return self._problem
        if last_problem:
            _log.info("Recovered")
        return ""
