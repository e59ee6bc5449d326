"""A job as its own process sees it: waiting in the queue, heartbeats, cancellation and failure."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from types import FrameType

from whyldr.errors import ConflictError, NotFoundError, UnavailableError, WhyldrError
from whyldr.store.connection.database import Database
from whyldr.store.records import jobs

QUEUE_POLL_SECONDS = 0.5
ProgressCallback = Callable[[str], None]


@contextmanager
def run_as_job(database: Database, job_id: str, report: ProgressCallback) -> Iterator[ProgressCallback]:
    """Runs the body once the job is first in the queue, and raises ConflictError in it if the job is cancelled."""
    heartbeat = _Heartbeat(database, job_id)

    def report_progress(step: str) -> None:
        if heartbeat.abort_error:
            raise heartbeat.abort_error
        heartbeat.progress = step
        report(step)

    try:
        with heartbeat.run_in_background():
            if not jobs.claim_job(database, job_id):
                report_progress("Waiting for an earlier job")
                while not jobs.claim_job(database, job_id):
                    time.sleep(QUEUE_POLL_SECONDS)
            yield report_progress
    except BaseException as error:
        message = str(error) if isinstance(error, WhyldrError) else repr(error)
        values = (
            {"state": "cancelled"} if isinstance(error, KeyboardInterrupt) else {"state": "failed", "error": message}
        )
        with suppress(WhyldrError):  # then jobs.fail_dead_jobs ends it
            jobs.send_heartbeat(database, job_id, **values)
        raise


class _Heartbeat:
    def __init__(self, database: Database, job_id: str) -> None:
        self.progress: str | None = None
        self.abort_error: WhyldrError | None = None
        self._database, self._job_id = database, job_id
        self._stopped, self._signal_lock = threading.Event(), threading.Lock()

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        """One training step can take hours, so an abort interrupts the main thread as Ctrl-C does."""
        is_main_thread = threading.current_thread() is threading.main_thread()
        previous_handler = signal.getsignal(signal.SIGINT)

        def handle_interrupt(signal_number: int, frame: FrameType | None) -> None:
            if self.abort_error:
                if not self._stopped.is_set():
                    raise self.abort_error
            elif callable(previous_handler):
                previous_handler(signal_number, frame)

        if is_main_thread:
            signal.signal(signal.SIGINT, handle_interrupt)
        threading.Thread(target=self._send_until_stopped, args=(is_main_thread,), daemon=True).start()
        try:
            yield
        finally:
            self._stopped.set()
            with self._signal_lock:
                if is_main_thread:
                    signal.signal(signal.SIGINT, previous_handler)

    def _send_until_stopped(self, can_interrupt: bool) -> None:
        while not self._stopped.is_set():
            try:
                jobs.check_not_aborted(jobs.send_heartbeat(self._database, self._job_id, progress=self.progress))
            except UnavailableError:
                pass  # the timeout does not advance while Neo4j is unreachable
            except (ConflictError, NotFoundError) as error:
                self.abort_error = error
                with self._signal_lock:
                    if can_interrupt and not self._stopped.is_set():
                        signal.raise_signal(signal.SIGINT)
                return
            self._stopped.wait(jobs.HEARTBEAT_INTERVAL_SECONDS)
