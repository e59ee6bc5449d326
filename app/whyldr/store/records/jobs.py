"""The queue of trainings and comparisons, which is also the lock that lets one run at a time."""

import json
import os
import socket
import uuid
from functools import cache, partial
from typing import Any

import psutil

from whyldr import limits
from whyldr.errors import ConflictError, NotFoundError
from whyldr.store.connection.database import Database, Transaction, load_queries
from whyldr.store.connection.unlocked import query_complete_rows
from whyldr.store.records import metadata

QUERIES = load_queries("jobs")
KEPT = 100
HEARTBEAT_INTERVAL_SECONDS = 1
HEARTBEAT_TIMEOUT_SECONDS = 20  # counted only while Neo4j is reachable
MAX_CHECK_INTERVAL_SECONDS = 2  # a longer gap between two checks may be an outage
UNFINISHED_STATES = ("queued", "running")
STATES = (*UNFINISHED_STATES, "done", "failed", "cancelled")
_REQUIRED_PROPERTIES = {"id", "number", "name", "state", "created", "heartbeat"}
Job = dict[str, Any]


def create_job(
    database: Database, name: str, max_jobs_ahead: int = limits.QUEUED_JOBS, is_automatic: bool = False
) -> str:
    """Returns its id, which is a sequence number. Its `key` is unique across stores and restores too."""
    key = uuid.uuid4().hex

    def create(transaction: Transaction, state: metadata.State) -> str:
        state.require_schema()
        all_jobs = transaction.run(QUERIES["read"]).value()
        for job in all_jobs:
            if job.get("key") == key:  # a retry, after a commit whose acknowledgement was lost
                return job["id"]
        ahead = [job["id"] for job in all_jobs if job["state"] in UNFINISHED_STATES]
        if len(ahead) > max_jobs_ahead:
            raise ConflictError(f"{len(ahead)} jobs are unfinished. Wait for job {ahead[0]} or cancel it, then retry.")
        return transaction.run(QUERIES["create"], name=name, key=key, is_automatic=is_automatic, kept=KEPT).value()[0]

    fail_dead_jobs(database)
    return metadata.run_locked(database, create)


def read_jobs(database: Database) -> list[Job]:
    """The last jobs, oldest first. Takes no lock."""
    rows = query_complete_rows(database, QUERIES["read"], lambda row: set(row["job"] or ()) >= _REQUIRED_PROPERTIES)
    return [
        row["job"]
        | {"heartbeat_age": row["heartbeat_age"], "comparison": json.loads(row["job"].get("comparison", "null"))}
        for row in rows
    ]


def get_job(database: Database, job_id: str) -> Job:
    for job in read_jobs(database):
        if job["id"] == job_id:
            return job
    raise _make_not_found_error(job_id)


def claim_job(database: Database, job_id: str) -> bool:
    """Starts the job if every earlier one has ended. Jobs join the queue only at its end, so this needs no lock."""
    fail_dead_jobs(database)
    earlier_jobs = (job for job in read_jobs(database) if job["number"] < int(job_id))
    if any(job["state"] in UNFINISHED_STATES for job in earlier_jobs):
        return False
    check_not_aborted(send_heartbeat(database, job_id, state="running"))
    return True


def send_heartbeat(database: Database, job_id: str, **values: Any) -> Job:
    """For the job's own process."""
    return database.transact(
        partial(update_job, job_id=job_id, machine=_get_machine_id(), process=os.getpid(), **values)
    )


def renew_starting_job(database: Database, job_id: str) -> bool:
    """For the parent of the job's process. Returns false, and renews nothing, once that process sends heartbeats."""
    job = get_job(database, job_id)
    if is_starting := "process" not in job and job["state"] in UNFINISHED_STATES:
        database.transact(partial(update_job, job_id=job_id))
    return is_starting


def fail_job(database: Database, job_id: str, cause: str) -> None:
    """Does nothing to a job that has ended."""
    database.transact(partial(update_job, job_id=job_id, state="failed", error=f"{cause} The model is unchanged."))


def cancel_job(database: Database, job_id: str) -> Job:
    """The job's process sees the new state at its next heartbeat, and stops."""
    job = database.transact(partial(update_job, job_id=job_id, state="cancelled"))
    if job["state"] != "cancelled":
        raise ConflictError(f"Job {job_id} cannot be cancelled: its state is {job['state']!r}.")
    return job


def update_job(transaction: Transaction, job_id: str, **values: Any) -> Job:
    """Locks and returns the job. Sets `values` and renews the heartbeat only if it is unfinished."""
    for job in transaction.run(QUERIES["update"], id=job_id, values=values).value():
        return job
    raise _make_not_found_error(job_id)


def check_not_aborted(job: Job) -> None:
    """A job that timed out must not resume, as the next one may be running."""
    if job["state"] == "cancelled":
        raise ConflictError(f"Job {job['id']} was cancelled. The model is unchanged.")
    if job["state"] == "failed":
        raise ConflictError(f"Job {job['id']} was marked as failed: {job['error']}")


def supersede_jobs(transaction: Transaction, version: int) -> None:
    """Records that an admin chose `version`, so that no unfinished job activates its result."""
    transaction.run(QUERIES["supersede"], version=version)


def fail_dead_jobs(database: Database) -> None:
    """Call it more often than MAX_CHECK_INTERVAL_SECONDS: the heartbeat timeout advances only by these checks."""
    for job in read_jobs(database):
        if job["state"] not in UNFINISHED_STATES:
            continue
        if job.get("machine") == _get_machine_id() and not psutil.pid_exists(job["process"]):
            fail_job(database, job["id"], "The job's process died.")
        elif job["heartbeat_age"] > 2 * HEARTBEAT_INTERVAL_SECONDS:
            database.transact(partial(_fail_on_heartbeat_timeout, job=job))


def _fail_on_heartbeat_timeout(transaction: Transaction, job: Job) -> None:
    missed_seconds = transaction.run(
        QUERIES["count_missed_seconds"], id=job["id"], heartbeat=job["heartbeat"], cap=MAX_CHECK_INTERVAL_SECONDS
    ).value()
    if missed_seconds and missed_seconds[0] > HEARTBEAT_TIMEOUT_SECONDS:
        error = f"The job's process died or was suspended: no heartbeat for {HEARTBEAT_TIMEOUT_SECONDS} seconds."
        update_job(transaction, job["id"], state="failed", error=f"{error} The model is unchanged.")


def _make_not_found_error(job_id: str) -> NotFoundError:
    return NotFoundError(f"There is no job {job_id!r}.")


@cache
def _get_machine_id() -> str:
    # Containers can share a host name, but then not their first process.
    return f"{socket.gethostname()} {psutil.Process(psutil.pids()[0]).create_time():.0f}"
