"""When the service retrains by itself."""

import time
from collections.abc import Sequence
from functools import lru_cache

from whyldr.service.jobs.trainer import TrainingRequest
from whyldr.service.versions import registry
from whyldr.service.versions.registry import Version
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.records import jobs, metadata

RETRY_SECONDS = 600  # after a retraining that failed or was cancelled
RETRAINING_REQUEST = TrainingRequest(cause="retrain", is_automatic=True)


def is_retraining_due(database: Database, settings: Settings) -> bool:
    """Cheap enough to call every second. Another worker may get the same answer: queue with `max_jobs_ahead=0`."""
    if not settings.retrain_after:
        return False
    all_jobs, state = jobs.read_jobs(database), metadata.read_state(database)
    if state.active is None or state.loading or any(job["state"] in jobs.UNFINISHED_STATES for job in all_jobs):
        return False
    last_retraining = next((job for job in reversed(all_jobs) if job.get("is_automatic")), None)
    if last_retraining and last_retraining["state"] != "done" and last_retraining["heartbeat_age"] < RETRY_SECONDS:
        return False
    baseline = _read_baseline(database, state.active, (state.restored, *(job["created"] for job in all_jobs[-1:])))
    changed_row_count = state.rows - baseline.logged
    if time.time() - baseline.trained >= settings.retrain_hours * 3_600:
        return bool(changed_row_count or baseline.graph.existing)  # others' writes to an existing graph are not logged
    is_paused = last_retraining and last_retraining["heartbeat_age"] < compute_pause(last_retraining, settings)
    return changed_row_count >= settings.retrain_after and not is_paused


def compute_pause(job: jobs.Job, settings: Settings) -> float:
    """The seconds after the end of `job` for which its duration is `retrain_share` of the whole."""
    duration_seconds = job["heartbeat"] / 1_000 - job["created"]
    return duration_seconds * (1 / settings.retrain_share - 1)


def select_baseline(versions: Sequence[Version], active_number: int) -> Version:
    """The version that changed rows are counted from: the newest, so that a roll-back is not undone at once.

    A job's result that a weight save left inactive does not count, as its data is not being served.
    Nor does a trial. A rejected retraining does, or it would be repeated at once.
    """
    candidates = [version for version in versions if version.activated or not version.is_trial]
    newest_activated = next(version for version in candidates if version.activated)
    is_weight_save = newest_activated.version == active_number and not newest_activated.is_trained
    return newest_activated if is_weight_save and not candidates[0].rejection else candidates[0]


@lru_cache(maxsize=1)
def _read_baseline(database: Database, active_number: int, cache_key: tuple[float, ...]) -> Version:
    """Versions change only with the active one, a job or a restore. `cache_key` stands for the last two."""
    return select_baseline(registry.read_versions(database), active_number)
