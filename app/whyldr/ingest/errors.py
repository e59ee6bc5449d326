"""Errors that name an input file and its line."""

from pathlib import Path

from whyldr.errors import InvalidError


class FrameName(Path):
    """Stands for the path of a table that is a frame, which has rows and no lines."""


def format_position(path: Path, line: int) -> str:
    return f"{'row' if isinstance(path, FrameName) else 'line'} {line}"


class FileError(InvalidError):
    """`options` are keys of the table, with values that would settle it."""

    def __init__(self, path: Path, line: int | None, cause: str, **options: str) -> None:
        location = path.name if line is None else f"{path.name}, {format_position(path, line)}"
        super().__init__(f"{location}: {cause}", file=path.name, line=line)
        self.options = options


class FileSettingError(FileError):
    """The user can correct it with a table's setting, which the message names."""
