"""How long versions are kept. A version's files hold the data of its training, so this bounds deleted data's life."""

import logging
import math
import re
import shutil
import time
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from whyldr.service.versions import registry
from whyldr.service.versions.registry import Version
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.records import jobs, metadata, models
from whyldr.store.records.scenarios import list_pinned_versions

SECONDS_PER_DAY = 86_400
# A model's directory is named by the key of the job that trained it. Its temporary directories add to that name.
MODEL_DIRECTORY_NAME = re.compile(r"\.?(?P<key>[0-9a-f]{32})(\..+)?")

_log = logging.getLogger("whyldr")


class Pruning(NamedTuple):
    on_next_training: bool  # whether one more trained and activated version would delete it
    expires: float | None  # when it is deleted if no other version is made


def prune_versions(database: Database, settings: Settings) -> None:
    """Deletes expired versions, the part of the change log that only they needed, and all unused model files."""
    _replace_expired_active_version(database, settings)
    expiry_times = compute_expiry_times(*_read_retention_inputs(database), settings)
    models.delete_models(database, [number for number, expiry in expiry_times.items() if expiry <= time.time()])
    # In this order: a job exists before its directory, and ends in the transaction that stores its version.
    directories = list(settings.models.glob("*/"))
    used_keys = {job.get("key") for job in jobs.read_jobs(database) if job["state"] in jobs.UNFINISHED_STATES}
    if versions := registry.read_versions(database):
        metadata.trim_log(database, min(version.position for version in versions))
    used_keys |= {version.files for version in versions}
    for directory in directories:
        if (match := MODEL_DIRECTORY_NAME.fullmatch(directory.name)) and match["key"] not in used_keys:
            with suppress(FileNotFoundError):  # another worker deleted it first
                shutil.rmtree(directory)


def predict_pruning(database: Database, settings: Settings) -> dict[int, Pruning]:
    """By version number."""
    (versions, active_number, pinned_numbers), now = _read_retention_inputs(database), time.time()
    if not versions:
        return {}
    new_fields = {"version": versions[0].version + 1, "files": "", "is_trained": True, "activated": True}
    trained = versions[0].model_copy(update=new_fields | {"created": now, "rejection": None})
    replaced = [
        old.model_copy(update={"deactivated": now}) if old.version == active_number else old for old in versions
    ]
    next_times = compute_expiry_times([trained, *replaced], trained.version, pinned_numbers, settings)
    return {
        number: Pruning(next_times[number] <= now, max(expiry, now) if expiry < math.inf else None)
        for number, expiry in compute_expiry_times(versions, active_number, pinned_numbers, settings).items()
    }


def compute_expiry_times(
    versions: Sequence[Version], active_number: int | None, pinned_numbers: Collection[int], settings: Settings
) -> dict[int, float]:
    """By version number: infinity for never, and 0 for one beyond `keep_versions`. `versions` is newest first."""
    rejected, trained = registry.find_rejected(versions), [version for version in versions if version.is_trained]
    protected = {
        active_number,
        *pinned_numbers,
        rejected and rejected.version,
        *(version.version for version in trained[:1]),
    }
    replaced = [version for version in versions if version.deactivated and version.version != active_number]
    # With `keep_versions` 1, as in a purge, there is no version to roll back to.
    last_active = max(replaced, key=lambda version: version.deactivated) if replaced else None
    expiry_times, successor_time = {}, math.inf
    for index, version in enumerate(versions):
        if version.version in protected:
            expiry_times[version.version] = math.inf
        elif index < settings.keep_versions or (version is last_active and settings.keep_versions > 1):
            start_time = min(max(successor_time, version.deactivated), version.outdated or math.inf)
            expiry_times[version.version] = start_time + settings.keep_days * SECONDS_PER_DAY
        else:
            expiry_times[version.version] = 0
        successor_time = version.created
    # A trained version has the learned α of every version that shares its files, and takes no more space than they do.
    return expiry_times | {
        origin.version: max(expiry_times[version.version] for version in versions if version.files == origin.files)
        for origin in trained
    }


def get_rejection_deadline(active: Version, rejected: Version, settings: Settings) -> float:
    """When `rejected` is activated after all, because `active` may hold data that was deleted `keep_days` before."""
    return (active.outdated or rejected.created) + settings.keep_days * SECONDS_PER_DAY


def _replace_expired_active_version(database: Database, settings: Settings) -> None:
    active, rejected = registry.get_active(database), registry.find_rejected(registry.read_versions(database))
    if active and rejected and get_rejection_deadline(active, rejected, settings) <= time.time():
        models.replace_active_model(database, active.version, rejected.version, active.outdated or rejected.created)
        _log.warning("Model %d expired, so the rejected model %d replaces it.", active.version, rejected.version)


def _read_retention_inputs(database: Database) -> tuple[list[Version], int | None, set[int]]:
    return registry.read_versions(database), metadata.read_state(database).active, list_pinned_versions(database)
