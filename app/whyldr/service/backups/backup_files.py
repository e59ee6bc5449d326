"""The backup file: a tar of the graph, the model files, and a manifest with the checksum of each."""

import hashlib
import io
import tarfile
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import IO

from pydantic import BaseModel, ValidationError

from whyldr.errors import ConflictError, InvalidError
from whyldr.store.backup.chunks import GraphSummary
from whyldr.store.records.metadata import FORMAT as STORE_FORMAT

FORMAT = 1
GRAPH_MEMBER, MANIFEST_MEMBER, MODELS_MEMBER = "graph.jsonl.zst", "manifest.json", "models"
CHECKSUM_MEMBER = "manifest.sha256"
DUMP_MEMBER = "neo4j.dump"  # whyldr 0.1 wrote this instead of the graph and the manifest


class _Header(BaseModel):
    format: int


class _Manifest(_Header):
    graph: GraphSummary
    checksums: dict[str, str]  # SHA-256, by member name


def write_backup(path: Path, summary: GraphSummary, graph_file: IO[bytes], model_directories: Iterable[Path]) -> None:
    with tarfile.open(path, "w") as archive:
        checksums = {GRAPH_MEMBER: _add_member(archive, GRAPH_MEMBER, graph_file)}
        for directory in model_directories:
            for model_path in directory.rglob("*"):
                name = f"{MODELS_MEMBER}/{model_path.relative_to(directory.parent).as_posix()}"
                # If a version is pruned meanwhile, its files are rebuilt after a restore.
                with suppress(FileNotFoundError, IsADirectoryError), model_path.open("rb") as file:
                    checksums[name] = _add_member(archive, name, file)
        manifest = _Manifest(format=FORMAT, graph=summary, checksums=checksums).model_dump_json().encode()
        checksum = _add_member(archive, MANIFEST_MEMBER, io.BytesIO(manifest))
        _add_member(archive, CHECKSUM_MEMBER, io.BytesIO(checksum.encode()))


def extract_backup(path: Path, directory: Path) -> GraphSummary | None:
    """Verifies every file. None for a backup with a dump, which has its own checksum."""
    try:
        with tarfile.open(path, "r:") as archive:
            # A backup may hold models/ as a symlink. Its files are then rebuilt from the graph.
            archive.extractall(directory, filter(tarfile.TarInfo.isfile, archive), filter="data")
        if (directory / DUMP_MEMBER).exists():
            return None
        _verify_member(path, directory, MANIFEST_MEMBER, (directory / CHECKSUM_MEMBER).read_text("latin-1"))
        text = (directory / MANIFEST_MEMBER).read_bytes()
        is_newer = _Header.model_validate_json(text).format > FORMAT
        if is_newer or (manifest := _Manifest.model_validate_json(text)).graph.store_format > STORE_FORMAT:
            raise ConflictError(f"{path} is from a newer whyldr. Upgrade whyldr. The data is unchanged.")
        for name, checksum in manifest.checksums.items():
            _verify_member(path, directory, name, checksum)
    except tarfile.TarError, FileNotFoundError, ValidationError:
        raise InvalidError(f"{path} is not a whole backup from `whyldr db backup`. The data is unchanged.") from None
    return manifest.graph


def is_backup(path: Path) -> bool:
    try:
        with tarfile.open(path, "r:") as archive:
            names = {name.partition("/")[0] for name in archive.getnames()}
    except tarfile.TarError:
        return False
    return names - {MODELS_MEMBER} in ({GRAPH_MEMBER, MANIFEST_MEMBER, CHECKSUM_MEMBER}, {DUMP_MEMBER})


def _add_member(archive: tarfile.TarFile, name: str, file: IO[bytes]) -> str:
    """Returns its checksum."""
    checksum, member = _compute_checksum(file), tarfile.TarInfo(name)
    member.size, member.mode = file.seek(0, io.SEEK_END), 0o600
    file.seek(0)
    archive.addfile(member, file)
    return checksum


def _verify_member(path: Path, directory: Path, name: str, expected_checksum: str) -> None:
    with (directory / name).open("rb") as file:
        if _compute_checksum(file) != expected_checksum:
            raise InvalidError(f"{path} is damaged: {name} does not match its checksum. The data is unchanged.")


def _compute_checksum(file: IO[bytes]) -> str:
    file.seek(0)
    return hashlib.file_digest(file, "sha256").hexdigest()  # type: ignore[call-overload]
