"""Comparing stored versions: on request, and before an automatic retraining is activated."""

from pydantic import BaseModel

from whyldr.errors import ConflictError, InvalidError
from whyldr.learning.comparison import Comparison, compare_models
from whyldr.learning.training import Progress
from whyldr.model.model import Model
from whyldr.service.jobs.job_lifecycle import run_as_job
from whyldr.service.versions import registry
from whyldr.service.versions.model_files import open_model
from whyldr.service.versions.registry import Version
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.records import jobs


class ComparisonRequest(BaseModel, frozen=True):
    versions: tuple[int, int]

    @property
    def cause(self) -> str:
        return "compare {} and {}".format(*self.versions)


def make_request(database: Database, version: int, baseline: int | None) -> ComparisonRequest:
    """`baseline` defaults to the active version."""
    baseline = registry.require_active(database).version if baseline is None else baseline
    older, newer = sorted(registry.get_version(database, number).version for number in (version, baseline))
    if older == newer:
        raise InvalidError(f"Version {version} cannot be compared with itself. Name two different versions.")
    return ComparisonRequest(versions=(older, newer))


def compare_versions(
    database: Database, settings: Settings, request: ComparisonRequest, report_progress: Progress
) -> Comparison:
    models = {
        number: open_model(database, settings, registry.get_version(database, number)) for number in request.versions
    }
    return compare_models(models, report_progress)


def run_job(database: Database, settings: Settings, job_id: str, request: ComparisonRequest, report: Progress) -> None:
    with run_as_job(database, job_id, report) as report_progress:
        comparison = compare_versions(database, settings, request, report_progress)
        jobs.send_heartbeat(database, job_id, state="done", comparison=comparison.model_dump_json())


def find_regression(database: Database, settings: Settings, active: Version, candidate: Model) -> str | None:
    """The reason not to activate `candidate`, if it is clearly worse than the active version."""
    models = {active.version: open_model(database, settings, active), active.version + 1: candidate}
    try:
        comparison = compare_models(models, lambda _: None)
    except ConflictError:  # too little data, or another target: there is no evidence against it
        return None
    old, new = comparison.models
    if comparison.worse != new.version:
        return None
    return (
        f"Its NDCG@10 is {new.ndcg:.3f}, against {old.ndcg:.3f} for version {old.version}, "
        f"on the same {comparison.lists:,} held-out lists."
    )
