"""Running the shell blocks of a docs page."""

import os
import re
import subprocess
import sys
from pathlib import Path


def list_shell_blocks(markdown):
    return re.findall(r"```sh\n(.*?)```", markdown, re.S)


def run_script(script, store):
    env = os.environ | store.env | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    command = ["bash", "-euo", "pipefail", "-c", script]
    process = subprocess.run(command, cwd=store.home, env=env, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return process.stdout
