"""Running Neo4j's admin tool on a stopped database."""

import os
import re
import subprocess
from pathlib import Path
from typing import IO

from whyldr.neo4j_server.java import build_admin_command
from whyldr.settings import Settings


def run_admin_tool(
    settings: Settings,
    directory: Path,
    verb: str,
    *options: str,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: IO[bytes] | int = subprocess.DEVNULL,
) -> str | None:
    """Runs the admin tool on the database under `directory`, and returns its standard error if it fails."""
    (directory / "conf").mkdir(exist_ok=True)
    result = subprocess.run(
        build_admin_command(settings, "database", *verb.split(), "neo4j", *options),
        cwd=directory,
        env=os.environ | {"NEO4J_HOME": str(directory), "NEO4J_CONF": str(directory / "conf")},
        stdin=stdin,
        stdout=stdout,
        stderr=subprocess.PIPE,
        close_fds=False,  # so that a tool which outlives this process still keeps the server off
    )
    if result.returncode == 0:
        return None
    return result.stderr.decode(errors="replace").strip() or f"the admin tool ended with {result.returncode}"


def describe_failure(error_text: str) -> str:
    if match := re.search(r"[Ff]ailed .*?database 'neo4j': (.+)", error_text):
        return match[1].removesuffix(": reading from stdin").rstrip(".")
    lines = [line for line in error_text.splitlines() if not line.startswith(("Run with", "\t", "---"))]
    return lines[-1].rstrip(".")
