"""The job queue: cancellation, heartbeats, outages and lock-free reads."""

import os
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import psutil
import pytest
from support.processes import WORKED_EXAMPLE, find_jvm, wait_until
from whyldr.neo4j_server.driver import neo4j
from whyldr.service.jobs import background, trainer
from whyldr.service.versions import registry
from whyldr.settings import Settings
from whyldr.store.records import jobs, metadata, models

# `whyldr train`, with a step that reports no progress and lasts until the file argv[1] exists.
BLOCKED_TRAINING = """
import pathlib, sys, time
from whyldr.cli import main
from whyldr.service.jobs import trainer
release_file, require_loaded = pathlib.Path(sys.argv.pop(1)), trainer.require_loaded
def wait_for_release(database):
    trainer.require_loaded = block
def block(database):
    while not release_file.exists():
        time.sleep(0.05)
    require_loaded(database)
trainer.require_loaded = wait_for_release
main()
"""


@pytest.fixture
def loaded(store):
    store.load(WORKED_EXAMPLE)
    return store


@pytest.fixture
def stack():
    with ExitStack() as exit_stack:
        yield exit_stack


def start_blocked_training(store, stack):
    """Returns the process, once it has sent a heartbeat."""
    arguments = [sys.executable, "-c", BLOCKED_TRAINING, store.home / "release", "train", "--preset", "h"]
    process = subprocess.Popen(arguments, env=os.environ | store.env, stderr=subprocess.PIPE, text=True)
    stack.enter_context(process)
    stack.callback(process.kill)
    wait_until(lambda: process.pid in [job.get("process") for job in jobs.read_jobs(store.database)], 90)
    return process


def get_states(store):
    return [job["state"] for job in jobs.read_jobs(store.database)]


def test_cancelling_stops_running_and_queued_processes(loaded, stack):
    running = start_blocked_training(loaded, stack)
    served = stack.enter_context(loaded.serve())
    queued_id = served.admin.post("/admin/train").json()["job"]
    queued_pid = wait_until(lambda: jobs.get_job(loaded.database, queued_id).get("process"), 90)
    assert get_states(loaded) == ["running", "queued"]

    assert served.admin.post(f"/admin/jobs/{queued_id}/cancel").json()["state"] == "cancelled"
    wait_until(lambda: not psutil.pid_exists(queued_pid))
    assert served.admin.post("/admin/jobs/1/cancel").is_success
    assert running.wait(30) == 1 and "Job 1 was cancelled" in running.stderr.read()
    assert get_states(loaded) == ["cancelled", "cancelled"] and not registry.read_versions(loaded.database)

    loaded.run("train", "--preset", "h")
    statuses = [served.admin.post(f"/admin/jobs/{job_id}/cancel").status_code for job_id in (1, 3, 4)]
    assert statuses == [200, 409, 404]


@pytest.mark.parametrize("state", jobs.UNFINISHED_STATES)
def test_heartbeat_timeout_counts_only_time_in_which_neo4j_answers(loaded, state):
    database = loaded.database
    job_id = jobs.create_job(database, "train")
    jobs.send_heartbeat(database, job_id, state=state)

    def advance_clock(seconds):
        query = "MATCH (job:WhyldrJob) SET job.heartbeat = job.heartbeat - $ms, job.checked = job.checked - $ms"
        database.query(query, ms=1000 * seconds)
        jobs.fail_dead_jobs(database)

    for _ in range(4):
        for outage_seconds in (24, 60, 3_600):
            advance_clock(outage_seconds)
        assert jobs.send_heartbeat(database, job_id)["state"] == state
    for _ in range(jobs.HEARTBEAT_TIMEOUT_SECONDS + 5):
        advance_clock(1)
    assert jobs.send_heartbeat(database, job_id)["state"] == "failed"
    assert jobs.claim_job(database, jobs.create_job(database, "next"))


def test_job_is_alive_while_its_process_starts(loaded, monkeypatch):
    database, release_file = loaded.database, loaded.home / "release"
    slow_start = 'until [ -e "$0" ]; do sleep 0.05; done; exit 3'
    monkeypatch.setattr(background, "JOB_COMMAND", ["sh", "-c", slow_start, release_file])
    monkeypatch.setattr(jobs, "HEARTBEAT_INTERVAL_SECONDS", 0.05)
    job_id = background.submit_job(database, Settings(home=loaded.home), trainer.TrainingRequest())
    try:
        for _ in range(3):
            database.query("MATCH (job:WhyldrJob) SET job.heartbeat = 0")
            wait_until(lambda: jobs.get_job(database, job_id)["heartbeat"] > 0)
    finally:
        release_file.touch()
    assert "exit code 3" in wait_until(lambda: jobs.get_job(database, job_id).get("error"))


def test_lost_commit_acknowledgements_repeat_nothing(loaded, monkeypatch):
    database, lost_transactions = loaded.database, []
    execute = database._execute

    def lose_first_acknowledgement(work, lock_query, *arguments):
        result = execute(work, lock_query, *arguments)
        if lock_query and work not in lost_transactions:
            lost_transactions.append(work)
            raise neo4j.exceptions.IncompleteCommit
        return result

    monkeypatch.setattr(database, "_execute", lose_first_acknowledgement)
    request = trainer.TrainingRequest(recipe={"preset": "h"})
    trainer.run_job(database, Settings(home=loaded.home), trainer.enqueue_job(database, request), request, print)
    assert registry.save_weights(database, {}).version == 2
    assert get_states(loaded) == ["done"] and len(registry.read_versions(database)) == 2


@pytest.mark.parametrize(("failure", "seconds"), [("freeze", 24), ("freeze", 55), ("crash", 0)])
def test_jobs_survive_a_neo4j_outage(store, neo4j_home, tmp_path, stack, failure, seconds):
    store.load(WORKED_EXAMPLE)
    processes = [start_blocked_training(store, stack) for _ in range(3)]
    jvm = find_jvm(neo4j_home)
    if failure == "crash":
        jvm.kill()
        (tmp_path / "release").touch()
    else:
        jvm.suspend()
        try:
            (tmp_path / "release").touch()
            time.sleep(seconds)
        finally:
            jvm.resume()
    for process in processes:
        assert process.wait(180) == 0, process.stderr.read()
    assert get_states(store) == ["done"] * 3


def test_reads_do_not_wait_for_the_write_lock(loaded):
    loaded.run("train", "--preset", "h")
    is_locked, can_release = threading.Event(), threading.Event()

    def hold_lock(transaction, state):
        is_locked.set()
        can_release.wait(60)

    with loaded.serve() as served, ThreadPoolExecutor(1) as pool:
        pool.submit(metadata.run_locked, loaded.database, hold_lock)
        assert is_locked.wait(30)
        try:
            for name in ("jobs", "jobs/1", "models", "weights", "metapaths"):
                assert served.admin.get(f"/admin/{name}", timeout=10).status_code == 200
            assert 'whyldr_jobs{state="done"} 1' in served.admin.get("/metrics", timeout=10).text
        finally:
            can_release.set()


def test_reads_see_whole_records_during_writes_and_deletions(loaded, monkeypatch):
    database, names = loaded.database, set(loaded.run_json("train", "--preset", "h")["weights"])
    monkeypatch.setattr(jobs, "KEPT", 2)

    def write_and_delete():
        for _ in range(40):
            jobs.cancel_job(database, jobs.create_job(database, "train"))
            models.delete_models(database, [registry.save_weights(database, {}).version - 1])

    with ThreadPoolExecutor(1) as pool:
        writer = pool.submit(write_and_delete)
        while not writer.done():
            assert all(set(version.get_weights()) == names for version in registry.read_versions(database))
            assert set(get_states(loaded)) <= set(jobs.STATES)
        writer.result()
