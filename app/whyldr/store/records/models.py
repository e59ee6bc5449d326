"""Model versions in the graph: each one's components, their α, and which version is active."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import count
from typing import Any

from whyldr.errors import ConflictError, NotFoundError
from whyldr.store.connection.database import Database, Transaction, load_queries
from whyldr.store.connection.unlocked import Row, query_complete_rows
from whyldr.store.records import jobs, metadata

QUERIES = load_queries("models")


@dataclass(frozen=True)
class StoredModel:
    """The properties of a model's node, and of its components' nodes."""

    model: dict[str, Any]
    components: list[dict[str, Any]]


def save_trained_model(
    database: Database, stored: StoredModel, job_id: str, activate: bool, rejection: str | None
) -> int:
    """Adds the next version and ends the job, atomically. A `rejection` or an admin's choice overrides `activate`."""

    def save(transaction: Transaction, _: metadata.State) -> int:
        job = jobs.update_job(transaction, job_id)
        jobs.check_not_aborted(job)
        if job["state"] == "done":  # a retry, after a commit whose acknowledgement was lost
            return job["model"]
        if activate:
            transaction.run(QUERIES["mark outdated"])
        version = _create_model(transaction, stored)
        if activate and not rejection and "superseded_by" not in job:
            transaction.run(QUERIES["activate"], version=version)
        jobs.update_job(transaction, job_id, state="done", model=version, rejection=rejection)
        return version

    return metadata.run_locked(database, save)


def save_edited_model(database: Database, stored: StoredModel, base_version: int) -> int:
    """Adds and activates the next version, if `base_version` is still the active one."""

    def save(transaction: Transaction, state: metadata.State) -> int:
        if saved_versions := transaction.run(QUERIES["find"], record=stored.model["record"]).value():
            return saved_versions[0]  # a retry, after a commit whose acknowledgement was lost
        check_is_active(base_version, state.active)
        version = _create_model(transaction, stored)
        _activate_over_jobs(transaction, version)
        return version

    return metadata.run_locked(database, save)


def check_is_active(expected_version: int, active_version: int | None) -> None:
    if expected_version != active_version:
        raise ConflictError(
            f"The change is based on version {expected_version}, but version {active_version} is now active. "
            "Nothing was saved. Review the active version, then retry."
        )


def get_model(database: Database, version: int) -> StoredModel:
    for stored in read_models(database, version):
        return stored
    raise _make_not_found_error(version)


def read_models(database: Database, version: int | None = None) -> list[StoredModel]:
    """Newest first. Takes no lock."""
    return [StoredModel(**row) for row in query_complete_rows(database, QUERIES["read"], _is_complete, version=version)]


def activate_model(database: Database, version: int) -> None:
    metadata.run_locked(database, lambda transaction, _: activate_for_admin(transaction, version))


def activate_for_admin(transaction: Transaction, version: int) -> None:
    """A roll-back or roll-forward, after which the version has its whole retention period again."""
    _activate_over_jobs(transaction, version)
    transaction.run(QUERIES["set outdated"], version=version, time=None)


def replace_active_model(database: Database, old_version: int, new_version: int, outdated_time: float) -> None:
    """Does nothing unless `old_version` is still the active one."""

    def replace(transaction: Transaction, state: metadata.State) -> None:
        if state.active == old_version:
            transaction.run(QUERIES["activate"], version=new_version)
            transaction.run(QUERIES["set outdated"], version=old_version, time=outdated_time)

    metadata.run_locked(database, replace)


def delete_models(database: Database, versions: list[int]) -> None:
    """Also deletes the snapshots that no remaining version or running job needs."""

    def delete(transaction: Transaction, state: metadata.State) -> None:
        transaction.run(QUERIES["delete"], versions=[version for version in versions if version != state.active])
        transaction.run(QUERIES["delete unused snapshots"])

    metadata.run_locked(database, delete)


def save_snapshot(database: Database, files: str, job_id: str, chunks: Iterable[bytes]) -> None:
    """Each chunk is written under the store's lock, so that a backup sees all of it or none."""

    def save(index: int, data: bytes, transaction: Transaction, _: metadata.State) -> None:
        transaction.run(QUERIES["create snapshot chunk"], files=files, job=job_id, index=index, data=data)

    for index, data in enumerate(chunks):
        metadata.run_locked(database, partial(save, index, data))


def read_snapshot(database: Database, files: str) -> Iterator[bytes]:
    for index in count():
        if not (rows := database.query(QUERIES["read snapshot chunk"], files=files, index=index)):
            return
        yield rows[0]["data"]


def _create_model(transaction: Transaction, stored: StoredModel) -> int:
    components = [component | {"place": index} for index, component in enumerate(stored.components)]
    return transaction.run(QUERIES["create"], model=stored.model, components=components).value()[0]


def _activate_over_jobs(transaction: Transaction, version: int) -> None:
    if not transaction.run(QUERIES["activate"], version=version).value():
        raise _make_not_found_error(version)
    jobs.supersede_jobs(transaction, version)


def _is_complete(row: Row) -> bool:
    model, components = row["model"] or {}, row["components"]
    return (
        model.keys() >= {"version", "record"}
        and 0 < len(components) == model.get("component_count", len(components))
        and all(set(component or ()) >= {"name", "method", "path", "alpha"} for component in components)
    )


def _make_not_found_error(version: int) -> NotFoundError:
    return NotFoundError(f"There is no model version {version}.")
