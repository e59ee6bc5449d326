"""Atomic replacement of a command's output file."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from whyldr.errors import InvalidError


@dataclass(frozen=True)
class OutputKind:
    """What a command writes. It overwrites only an empty file, or one for which `matches` is true."""

    description: str
    matches: Callable[[Path], bool]
    suffixes: tuple[str, ...] = ()


@contextmanager
def replace_atomically(output_path: Path, kind: OutputKind | None = None) -> Iterator[Path]:
    """Yields a temporary path, which replaces `output_path` unless the block raises.

    An existing file keeps its mode. A symlink stays, and its target is replaced.
    """
    target_path = Path(os.path.realpath(output_path))
    _check_output(output_path, target_path, kind)
    temporary_path = target_path.with_name(f".whyldr-{secrets.token_hex(8)}{output_path.suffix.lower()}")
    try:
        if target_path.exists():
            temporary_path.touch(0o600)  # the existing file may be private, or read-only
        yield temporary_path
        with temporary_path.open("ab") as file:
            os.fsync(file.fileno())  # or a power cut could leave neither the old file nor the new
        _check_output(output_path, target_path, kind)  # a file may have appeared during a long computation
        if target_path.exists():
            shutil.copymode(target_path, temporary_path)
        temporary_path.replace(target_path)
    finally:
        temporary_path.unlink(missing_ok=True)


def _check_output(output_path: Path, target_path: Path, kind: OutputKind | None) -> None:
    if kind and kind.suffixes and output_path.suffix.lower() not in kind.suffixes:
        raise InvalidError(f"Cannot write {output_path.name}: end its name with {' or '.join(kind.suffixes)}.")
    if not target_path.parent.is_dir():
        raise InvalidError(f"Cannot write {output_path}: its directory does not exist.")
    if not target_path.exists(follow_symlinks=False):
        return
    if not target_path.is_file():
        raise InvalidError(f"Cannot write {output_path}: it is a directory or a special file.")
    if kind and target_path.stat().st_size and not kind.matches(output_path):
        raise InvalidError(
            f"Cannot write {output_path}: it exists and is not {kind.description}. Remove it, or choose another name."
        )
