"""Results on standard output, and progress on standard error. Users' text is never taken for markup."""

from __future__ import annotations

import json
import re
import subprocess
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated, Any

import typer

from whyldr.errors import WhyldrError

if TYPE_CHECKING:
    from whyldr.settings import Settings
    from whyldr.store.connection.database import Database

Json = Annotated[bool, typer.Option("--json", help="Print the result as JSON.")]
Scheduler = Annotated[str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to do the work.")]


@contextmanager
def open_database(*, allow_new_home: bool = False) -> Iterator[tuple[Database, Settings]]:
    """A home with no database is an error by default, which is reported without starting Neo4j."""
    from whyldr.neo4j_server import is_new_home
    from whyldr.service.startup import prepare_store
    from whyldr.settings import Settings
    from whyldr.store.connection.database import connect_database
    from whyldr.store.records.metadata import State

    settings = Settings()
    if is_new_home(settings):
        if not allow_new_home:
            State().require_schema()
        _start_kernel_compilation()
    with connect_database(settings) as database:
        prepare_store(database, settings)
        yield database, settings


def _start_kernel_compilation() -> None:
    """Fills numba's cache while Neo4j downloads and starts, so that the first training need not."""
    command = [sys.executable, "-P", "-m", "whyldr.library.compilation"]
    process = subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    threading.Thread(target=process.wait, daemon=True).start()


def print_result(result: Any, as_json: bool, format_result: Callable[[Any], str]) -> None:
    print(json.dumps(result, ensure_ascii=False) if as_json else format_result(result), flush=True)


def print_message(text: str) -> None:
    print(escape_controls(text), file=sys.stderr, flush=True)


def escape_controls(value: Any) -> str:
    """With control characters spelled out, as a terminal would obey them."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], str(value))


def format_table(headers: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """Columns of numbers align on the right. Lines are never wrapped, so that they can be searched."""
    from rich.cells import cell_len

    columns = []
    for values in zip(headers, *rows, strict=True):
        texts = [_format_cell(value) for value in values]
        width, is_numeric = max(map(cell_len, texts)), any(isinstance(value, int | float) for value in values)
        padded = ((text, " " * (width - cell_len(text))) for text in texts)
        columns.append([gap + text if is_numeric else text + gap for text, gap in padded])
    return "\n".join("  ".join(line).rstrip() for line in zip(*columns, strict=True))


@contextmanager
def show_progress() -> Iterator[Callable[[str], None]]:
    """A spinner with the current step, or a line for each step where there is no terminal."""
    from rich.console import Console

    console, last_step = Console(stderr=True), ""
    with console.status("Starting") as status:

        def report_step(step: str) -> None:
            nonlocal last_step
            if step != last_step:
                status.update(step) if console.is_terminal else print_message(step)
            last_step = step

        yield report_step


def describe_error(error: Exception) -> str | None:
    """One line for a failure that is not a bug."""
    from pydantic import ValidationError

    if isinstance(error, WhyldrError):
        return escape_controls(error)
    if isinstance(error, OSError):
        location = f" ({error.filename})" if error.filename else ""
        return escape_controls(
            f"{error.strerror or error}{location}. Check the path, its permissions and the free space."
        )
    if isinstance(error, MemoryError):
        return "Out of memory. Use a machine, a container or a ulimit with more."
    if isinstance(error, ValidationError):
        first_error = error.errors()[0]
        name = f"WHYLDR_{first_error['loc'][0]}".upper() if error.title == "Settings" else first_error["loc"][0]
        return f"{name}: {first_error['msg']}."
    return None


def _format_cell(value: Any) -> str:
    if isinstance(value, int | float):
        return f"{value:,}" if isinstance(value, int) else f"{value:.4f}"
    return "" if value is None else escape_controls(value)
