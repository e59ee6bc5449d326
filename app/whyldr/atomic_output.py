"""Atomic replacement of a file or a directory."""

import os
import secrets
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from whyldr.errors import InvalidError

MAX_STEM_LENGTH = 40  # so that a temporary name stays within the file system's limit


@dataclass(frozen=True)
class OutputKind:
    """What a command writes. It overwrites only an empty file, or one for which `matches` is true."""

    description: str
    matches: Callable[[Path], bool]
    suffixes: tuple[str, ...] = ()


@contextmanager
def replace_atomically(
    output_path: Path, kind: OutputKind | None = None, *, is_directory: bool = False
) -> Iterator[Path]:
    """Yields a temporary path, `.STEM.RANDOM.SUFFIX`, which replaces `output_path` unless the block raises.

    An existing file keeps its mode. A symlink stays, and its target is replaced. With `is_directory`, the temporary
    path is an empty directory of mode 0700.
    """
    target_path = Path(os.path.realpath(output_path))
    _check_output(output_path, target_path, kind, is_directory)
    temporary_name = f".{target_path.stem[:MAX_STEM_LENGTH]}.{secrets.token_hex(8)}{output_path.suffix.lower()}"
    temporary_path = target_path.with_name(temporary_name)
    try:
        if is_directory:
            temporary_path.mkdir(0o700)
        elif target_path.exists():
            temporary_path.touch(0o600)  # the existing file may be private, or read-only
        yield temporary_path
        if not is_directory:
            with temporary_path.open("ab") as file:
                os.fsync(file.fileno())  # or a power cut could leave neither the old file nor the new
        _check_output(output_path, target_path, kind, is_directory)  # it may have appeared during a long computation
        if target_path.is_dir():  # a rename cannot replace a directory that has entries
            old_path = target_path.rename(temporary_path.with_name(f"{temporary_name}.old"))
            temporary_path.rename(target_path)
            shutil.rmtree(old_path)
            return
        if target_path.exists():
            shutil.copymode(target_path, temporary_path)
        temporary_path.replace(target_path)
    finally:
        shutil.rmtree(temporary_path, ignore_errors=True) if is_directory else temporary_path.unlink(missing_ok=True)


def _check_output(output_path: Path, target_path: Path, kind: OutputKind | None, is_directory: bool) -> None:
    if kind and kind.suffixes and output_path.suffix.lower() not in kind.suffixes:
        raise InvalidError(f"Cannot write {output_path.name}: end its name with {' or '.join(kind.suffixes)}.")
    if not target_path.parent.is_dir():
        raise InvalidError(f"Cannot write {output_path}: its directory does not exist.")
    if not target_path.exists(follow_symlinks=False):
        return
    if not (target_path.is_dir() if is_directory else target_path.is_file()):
        actual_type = "not a directory" if is_directory else "a directory or a special file"
        raise InvalidError(f"Cannot write {output_path}: it is {actual_type}.")
    has_content = any(target_path.iterdir()) if is_directory else target_path.stat().st_size > 0
    if kind and has_content and not kind.matches(output_path):
        raise InvalidError(
            f"Cannot write {output_path}: it exists and is not {kind.description}. Remove it, or choose another name."
        )
