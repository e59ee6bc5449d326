"""Model versions: what Neo4j records of each."""

import json
import time
from collections.abc import Sequence
from typing import Any

from pydantic import BaseModel, Field, computed_field

from whyldr.errors import UnavailableError
from whyldr.model.records import ComponentRecord, TrainingConfig, ValidationMetrics, apply_weights, get_weights
from whyldr.model_files.format_1 import upgrade_records
from whyldr.schema.schema import Schema
from whyldr.store.connection.database import Database
from whyldr.store.records import metadata, models
from whyldr.tasks import ITEMS

NO_MODEL = "There is no model yet. Run `whyldr load`, then `whyldr train` or POST /admin/train."
WEIGHTS_SET = "weights set"
_NODE_PROPERTIES = {"version", "activated", "deactivated", "outdated"}


class Version(BaseModel, frozen=True):
    """Its field names are stored."""

    version: int = 0
    created: float
    trained: float  # when the training that made its files ended
    cause: str  # for people to read
    is_trained: bool = True  # false for a save of weights, which shares the files of the version that it is based on
    manual_tasks: tuple[str, ...] = ()  # those whose α an admin set, which every training keeps until they are cleared
    based_on: int | None = None  # the version that was active, and gave it its settings
    is_trial: bool = False  # trained with --no-activate
    rejection: str | None = None  # why this automatic retraining was not activated
    recipe: TrainingConfig
    graph: Schema
    files: str = Field(pattern=r"^\w+$")
    position: int  # of its graph, in the change log
    logged: int
    parts: tuple[ComponentRecord, ...]
    figures: dict[str, ValidationMetrics] = {}  # by task
    # These change after saving, so they are node properties and not part of the record.
    activated: bool = Field(True, exclude=True)  # has ever been active
    deactivated: float = Field(0, exclude=True)  # when another version last replaced it
    outdated: float | None = Field(None, exclude=True)  # when a later training first ended; a roll-back clears it

    @computed_field  # type: ignore[prop-decorator]
    @property
    def by_hand(self) -> bool:
        return bool(self.manual_tasks)

    def list_kept(self, task: str = ITEMS) -> list[ComponentRecord]:
        return [record for record in self.parts if record.kept and record.task == task]

    def get_weights(self, task: str = ITEMS) -> dict[str, float]:
        return get_weights(self.parts, task)

    def replace_weights(self, weights: dict[str, float], task: str = ITEMS) -> Version:
        """Components that `weights` leaves out keep their α."""
        changes = {
            "cause": WEIGHTS_SET,
            "created": time.time(),
            "is_trained": False,
            "manual_tasks": tuple(dict.fromkeys([*self.manual_tasks, task])),
            "based_on": self.version,
            "is_trial": False,
            "rejection": None,
            "parts": apply_weights(self.parts, weights, task),
            "figures": {name: metrics for name, metrics in self.figures.items() if name != task},
        }
        return self.model_copy(update=changes)


def save_trained(database: Database, version: Version, job_id: str) -> Version:
    """Activates it, unless it is a trial or rejected, or an admin chose another while the job was unfinished."""
    stored = _encode_version(version)
    return get_version(
        database, models.save_trained_model(database, stored, job_id, not version.is_trial, version.rejection)
    )


def save_weights(
    database: Database, weights: dict[str, float], expected_version: int | None = None, task: str = ITEMS
) -> Version:
    """Makes and activates a version with these α. Raises ConflictError unless `expected_version` is active."""
    base = require_active(database)
    if expected_version is not None:
        models.check_is_active(expected_version, base.version)
    version = base.replace_weights(weights, task)
    return version.model_copy(
        update={"version": models.save_edited_model(database, _encode_version(version), base.version)}
    )


def read_versions(database: Database) -> list[Version]:
    """Newest first."""
    return list(map(_decode_version, models.read_models(database)))


def get_version(database: Database, number: int) -> Version:
    return _decode_version(models.get_model(database, number))


def find_rejected(versions: Sequence[Version]) -> Version | None:
    """The latest rejected retraining, until it or a later training is activated. `versions` is newest first."""
    decided = (version for version in versions if version.rejection or (version.activated and version.is_trained))
    latest = next(decided, None)
    return latest if latest and not latest.activated else None


def get_active(database: Database) -> Version | None:
    number = metadata.read_state(database).active
    return None if number is None else get_version(database, number)


def require_active(database: Database) -> Version:
    if version := get_active(database):
        return version
    raise UnavailableError(NO_MODEL)


def _encode_version(version: Version) -> models.StoredModel:
    """Components in use get nodes of their own, where people can see their α."""
    dropped = tuple(record for record in version.parts if not record.kept)
    model = {"created": version.created, "cause": version.cause, "files": version.files, "outdated": version.outdated}
    model["record"] = version.model_copy(update={"parts": dropped}).model_dump_json()
    # A property in Neo4j cannot be a map.
    components = [
        record.model_dump(mode="json") | {"hyperparameters": json.dumps(record.hyperparameters)}
        for record in version.parts
        if record.kept
    ]
    return models.StoredModel(model, components)


def _decode_version(stored: models.StoredModel) -> Version:
    fields = json.loads(stored.model["record"])
    fields |= {name: stored.model[name] for name in stored.model.keys() & _NODE_PROPERTIES}
    version = Version.model_validate(_derive_missing_fields(fields) | fields)
    kept = (
        ComponentRecord.model_validate(node | {"hyperparameters": json.loads(node.get("hyperparameters", "{}"))})
        for node in stored.components
    )
    recipe = version.recipe.model_copy(update={"added": upgrade_records(version.recipe.added)})
    return version.model_copy(update={"parts": upgrade_records([*kept, *version.parts]), "recipe": recipe})


def _derive_missing_fields(fields: dict[str, Any]) -> dict[str, Any]:
    """The fields that releases 0.1 and 0.2 did not store."""
    return {
        "trained": fields["created"],
        "is_trained": fields["cause"] != WEIGHTS_SET,
        "manual_tasks": [ITEMS] if fields.get("by_hand") else [],
    }
