"""The home's copy of the record of erasures, which outlives the graph."""

from filelock import FileLock
from pydantic import ValidationError

from whyldr.atomic_output import replace_atomically
from whyldr.errors import InvalidError
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.records import erasures
from whyldr.store.records.erasures import ErasureRecord

RECORD_FILE = "erasures.json"


def copy_erasures(database: Database, settings: Settings) -> None:
    """Merges the graph's record into the home's copy."""
    if (record := database.read(erasures.read_record)).erasures:
        path = settings.home.expanduser() / RECORD_FILE
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with FileLock(path.with_suffix(".lock")), replace_atomically(path) as temporary_path:
            temporary_path.touch(0o600)
            temporary_path.write_text(read_erasure_copy(settings).merge(record).model_dump_json())


def read_erasure_copy(settings: Settings) -> ErasureRecord:
    path = settings.home.expanduser() / RECORD_FILE
    try:
        return ErasureRecord.model_validate_json(path.read_bytes()) if path.exists() else ErasureRecord()
    except ValidationError:
        raise InvalidError(f"{path} is damaged. Delete it: the next erasure copies the graph's record again.") from None


def has_missing_erasures(database: Database, settings: Settings) -> bool:
    """Whether the home's copy has an erasure, or the lifting of one, that the graph lacks."""
    copy = read_erasure_copy(settings)
    return bool(copy.erasures and copy.select_newer(database.read(erasures.read_record)))
