"""A job in a process of its own, so that it cannot slow or crash the one that serves."""

import logging
import os
import pickle
import subprocess
import sys
import threading
import time
from contextlib import suppress
from functools import partial

from whyldr.errors import WhyldrError
from whyldr.service import logs
from whyldr.service.jobs import comparison, trainer
from whyldr.settings import Settings
from whyldr.store.connection.database import Database, connect_database
from whyldr.store.records import jobs

JOB_COMMAND = (sys.executable, "-P", "-m", __spec__.name)

_log = logging.getLogger("whyldr.job")


def submit_job(database: Database, settings: Settings, request: trainer.TrainingRequest, **queue_options: int) -> str:
    return _start_process(database, settings, trainer.enqueue_job(database, request, **queue_options), request)


def submit_comparison(database: Database, settings: Settings, request: comparison.ComparisonRequest) -> str:
    return _start_process(database, settings, jobs.create_job(database, request.cause), request)


def _start_process(
    database: Database, settings: Settings, job_id: str, request: trainer.TrainingRequest | comparison.ComparisonRequest
) -> str:
    # A pipe carries the settings, as they hold secrets; its closing tells the job that the service is gone.
    process = subprocess.Popen(JOB_COMMAND, stdin=subprocess.PIPE, bufsize=0)
    assert process.stdin
    process.stdin.write(pickle.dumps((settings, job_id, request)))
    threading.Thread(target=_watch_process, args=(database, job_id, process), daemon=True).start()
    return job_id


def _watch_process(database: Database, job_id: str, process: subprocess.Popen[bytes]) -> None:
    """Sends the job's heartbeats until its process does: on a busy machine, imports outlast the heartbeat timeout."""
    is_starting = True
    while is_starting and process.poll() is None:
        with suppress(WhyldrError):
            is_starting = jobs.renew_starting_job(database, job_id)
        time.sleep(jobs.HEARTBEAT_INTERVAL_SECONDS)
    if exit_code := process.wait():
        with suppress(WhyldrError):  # then jobs.fail_dead_jobs ends it
            jobs.fail_job(database, job_id, f"The job's process died, with exit code {exit_code}.")
    process.communicate()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _main() -> None:
    settings, job_id, request = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(10)
    logs.configure_logging()
    log_step = partial(_log.info, extra={"job": job_id})
    try:
        with connect_database(settings, was_reachable=True) as database:
            if isinstance(request, comparison.ComparisonRequest):
                return comparison.run_job(database, settings, job_id, request, log_step)
            version = trainer.run_job(database, settings, job_id, request, log_step)
        if version.rejection:
            _log.warning("Model %d was not activated. %s", version.version, version.rejection, extra={"job": job_id})
        _log.info("Done", extra={"job": job_id, "model": version.version, "activated": version.activated})
    except WhyldrError as error:
        _log.error(error, extra={"job": job_id})


if __name__ == "__main__":
    _main()
