"""Training and exporting on real Dask processes that share no folder with the client."""

import os
import socket
from concurrent.futures import ThreadPoolExecutor

import polars as pl
import psutil
import pytest
from polars.testing import assert_frame_equal
from support.processes import run_process, start_dask_cluster, wait_until
from whyldr.errors import UnavailableError
from whyldr.service.jobs import cluster, trainer
from whyldr.settings import Settings
from whyldr.store.records import jobs


@pytest.fixture
def dask(tmp_path):
    with start_dask_cluster(tmp_path) as found:
        yield found


def test_a_cluster_gives_the_local_lists_though_a_worker_is_killed(sample, dask):
    address, client, worker = dask
    local, remote = sample.home / "local.csv", sample.home / "remote.csv"
    sample.run("train", "--budget", 0.01)
    sample.run("export", "-n", 110, "--out", local)
    with ThreadPoolExecutor(1) as pool:
        training = pool.submit(run_process, sample.env, "train", "--budget", 0.01, "--scheduler", address)
        wait_until(lambda: min(client.run(lambda dask_worker: dask_worker.state.executed_count).values()) > 10, 120)
        assert not training.done()
        worker.kill()
    assert training.result().returncode == 0, training.result().stderr
    sample.run("export", "-n", 110, "--out", remote, "--scheduler", address)
    # A kernel that was just compiled can round differently from its cached copy, and so reorder a near tie.
    remote_lists, local_lists = pl.read_csv(remote), pl.read_csv(local)
    assert_frame_equal(remote_lists.drop("item"), local_lists.drop("item"), abs_tol=1e-4)
    assert (remote_lists["item"] == local_lists["item"]).mean() > 0.995

    (other := sample.home / "whyldr-9.dist-info").mkdir()
    (other / "METADATA").write_text("Name: whyldr\nVersion: 9\n")
    refused = run_process(sample.env | {"PYTHONPATH": str(sample.home)}, "train", "--scheduler", address)
    assert "Install whyldr 9 on the Dask scheduler" in refused.stderr


def test_a_scheduler_that_is_not_there_is_named(store, monkeypatch):
    monkeypatch.setattr(cluster, "CONNECT_TIMEOUT_SECONDS", 0.2)
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(UnavailableError, match="Dask cluster at"):
            store.run("train", "--scheduler", f"127.0.0.1:{closed.getsockname()[1]}")


@pytest.mark.parametrize("victim", ["workers", "scheduler"])
def test_training_fails_and_frees_the_queue_when_the_cluster_dies(store, dask, monkeypatch, victim):
    address, client, _ = dask
    monkeypatch.setattr(cluster, "NO_WORKER_TIMEOUT_SECONDS", 2)
    store.load("user,item\n" + "".join(f"u{index},i{index % 7}\n" for index in range(300)))  # several blocks of rows
    pids = list(client.run(os.getpid).values()) if victim == "workers" else [client.run_on_scheduler(os.getpid)]
    request = trainer.TrainingRequest(recipe={"preset": "h"})

    def kill_processes(step):
        while pids:
            psutil.Process(pids.pop()).kill()

    with pytest.raises(UnavailableError, match="Dask cluster"), cluster.use_scheduler(address):
        job_id = trainer.enqueue_job(store.database, request)
        trainer.run_job(store.database, Settings(home=store.home), job_id, request, kill_processes)
    store.run("train", "--preset", "h")
    assert [job["state"] for job in jobs.read_jobs(store.database)] == ["failed", "done"]
