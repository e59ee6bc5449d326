"""Lines of a drafted dataset file."""

from typing import Any

import tomlkit


def format_entry(key: str, value: Any, comment: str = "") -> str:
    """One line: a dict is an inline table."""
    if isinstance(value, dict):
        entries, value = value, tomlkit.inline_table()
        value.update(entries)
    line = tomlkit.dumps({key: value}).rstrip("\n")
    return f"{line}  {format_comment(comment)}" if comment else line


def format_comment(text: str) -> str:
    return (
        tomlkit.comment("".join(character if character.isprintable() else " " for character in text))
        .as_string()
        .strip()
    )
