"""The service's memory and disk over many retrainings of the sample, and retraining's share of the time."""

import time
from itertools import count, takewhile

import psutil
from whyldr.store.records import jobs

from benchmarks.common import count_model_bytes, open_scratch_store

TRAINING_COUNT = 20
PACED_RETRAINING_COUNT = 3


def write_post(served, number):
    served.post("/annotations", json=[{"user": f"new-{number}", "resource": "Björk", "tags": ["pop"]}])


def measure_growth(store):
    with store.serve() as served:
        for number in range(1, TRAINING_COUNT + 1):
            write_post(served, number)
            assert served.wait_for_job(served.admin.post("/admin/train"))["state"] == "done"
            served.get_ids("/recommend/listener-1", explain=True)
            if number % 5 == 0:
                memory = psutil.Process(served.process.pid).memory_info().rss / 2**20
                time.sleep(2)  # a job prunes old versions after it is done
                disk = count_model_bytes(store) / 2**20
                print(f"After {number}: {memory:.0f} MiB of memory, {disk:.1f} MiB of models")


def measure_pacing(store):
    """Writes arrive throughout, so that retraining would never stop without pacing."""

    def list_retrainings():
        return [job for job in jobs.read_jobs(store.database) if job["is_automatic"]]

    with store.serve(WHYLDR_RETRAIN_AFTER="1") as served:
        for number in takewhile(lambda _: len(list_retrainings()) < PACED_RETRAINING_COUNT, count(TRAINING_COUNT + 1)):
            write_post(served, number)
            time.sleep(0.5)
    *finished, last = list_retrainings()
    training_seconds = sum(job["heartbeat"] / 1_000 - job["created"] for job in finished)
    share = training_seconds / (last["created"] - finished[0]["created"])
    print(f"Under steady writes, retraining took {share:.0%} of the time")


def run_suite(_):
    with open_scratch_store() as store:
        store.run("load", "sample")
        measure_growth(store)
        measure_pacing(store)
