"""Check that the whyldr installed beside this Python serves its demo, from a directory outside the checkout."""

import os
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from urllib.request import ProxyHandler, build_opener

from whyldr.api.serving import find_free_port

START_TIMEOUT_SECONDS = 300


def is_ready(port: int) -> bool:
    with suppress(OSError), build_opener(ProxyHandler({})).open(f"http://127.0.0.1:{port}/readyz", timeout=5):
        return True
    return False


def main() -> None:
    port = find_free_port("127.0.0.1", 0)
    command = [str(Path(sys.executable).with_name("whyldr")), "demo", "--port", str(port)]
    deadline = time.monotonic() + START_TIMEOUT_SECONDS
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as directory,  # Neo4j may still be stopping
        subprocess.Popen(command, cwd=directory, env=os.environ | {"WHYLDR_HOME": f"{directory}/home"}) as demo,
    ):
        try:
            while not is_ready(port):
                if demo.poll() is not None or time.monotonic() > deadline:
                    sys.exit("The demo did not answer /readyz.")
                time.sleep(0.5)
        finally:
            demo.terminate()
    print("The demo answered /readyz.")


if __name__ == "__main__":
    main()
