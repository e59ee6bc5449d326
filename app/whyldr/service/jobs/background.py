"""A job in a process of its own, so that it cannot slow or crash the one that serves."""

import logging
import os
import pickle
import subprocess
import sys
import threading
from functools import partial

from whyldr.errors import WhyldrError
from whyldr.service import logs
from whyldr.service.jobs import trainer
from whyldr.service.versions import comparison
from whyldr.settings import Settings
from whyldr.store.connection.database import Database, connect_database
from whyldr.store.records import jobs

_log = logging.getLogger("whyldr.job")


def submit_job(database: Database, settings: Settings, request: trainer.TrainingRequest, **queue_options: int) -> str:
    return _start_process(settings, trainer.enqueue_job(database, request, **queue_options), request)


def submit_comparison(database: Database, settings: Settings, request: comparison.ComparisonRequest) -> str:
    return _start_process(settings, jobs.create_job(database, request.cause), request)


def _start_process(
    settings: Settings, job: str, request: trainer.TrainingRequest | comparison.ComparisonRequest
) -> str:
    # A pipe carries the settings, as they hold secrets; its closing tells the job that the service is gone.
    process = subprocess.Popen([sys.executable, "-P", "-m", __spec__.name], stdin=subprocess.PIPE, bufsize=0)
    assert process.stdin
    process.stdin.write(pickle.dumps((settings, job, request)))
    threading.Thread(target=_reap_process, args=(process,), daemon=True).start()
    return job


def _reap_process(process: subprocess.Popen[bytes]) -> None:
    process.wait()
    process.communicate()


def _exit_with_parent() -> None:
    os.read(0, 1)
    os._exit(1)


def _main() -> None:
    settings, job, request = pickle.load(sys.stdin.buffer)
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if hasattr(os, "nice"):
        os.nice(10)
    logs.configure()
    log_step = partial(_log.info, extra={"job": job})
    try:
        with connect_database(settings, was_reachable=True) as database:
            if isinstance(request, comparison.ComparisonRequest):
                return comparison.run_job(database, settings, job, request, log_step)
            version = trainer.run_job(database, settings, job, request, log_step)
        if version.rejection:
            _log.warning("Model %d was not activated. %s", version.version, version.rejection, extra={"job": job})
        _log.info("Done", extra={"job": job, "model": version.version, "activated": version.activated})
    except WhyldrError as error:
        _log.error(error, extra={"job": job})


if __name__ == "__main__":
    _main()
