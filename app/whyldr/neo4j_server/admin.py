"""Running Neo4j's admin tool on a stopped database."""

import os
import re
import subprocess
from pathlib import Path
from typing import IO

from whyldr.neo4j_server.java import admin_command
from whyldr.settings import Settings


def run_admin_tool(
    settings: Settings,
    folder: Path,
    verb: str,
    *options: str,
    stdin: IO[bytes] | int = subprocess.DEVNULL,
    stdout: IO[bytes] | int = subprocess.DEVNULL,
) -> str | None:
    """Runs the admin tool on the database under `folder`, and returns its complaints if it fails."""
    (folder / "conf").mkdir(exist_ok=True)
    result = subprocess.run(
        admin_command(settings, "database", *verb.split(), "neo4j", *options),
        cwd=folder,
        env=os.environ | {"NEO4J_HOME": str(folder), "NEO4J_CONF": str(folder / "conf")},
        stdin=stdin,
        stdout=stdout,
        stderr=subprocess.PIPE,
        close_fds=False,  # so that a tool which outlives this process still keeps the server off
    )
    if result.returncode == 0:
        return None
    return result.stderr.decode(errors="replace").strip() or f"the admin tool ended with {result.returncode}"


def describe_failure(complaints: str) -> str:
    if named := re.search(r"[Ff]ailed .*?database 'neo4j': (.+)", complaints):
        return named[1].removesuffix(": reading from stdin").rstrip(".")
    lines = [line for line in complaints.splitlines() if not line.startswith(("Run with", "\t", "---"))]
    return lines[-1].rstrip(".")
