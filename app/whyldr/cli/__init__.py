"""The command line. Commands import what they need when they run, so that `--help` is quick."""

import gc
import os
import sys


def main() -> None:
    gc.set_threshold(100_000)  # or much of a short command goes on searching its imports for garbage
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # or it starts a thread for each core, whatever the CPU quota
    from whyldr.cli.commands import app
    from whyldr.cli.terminal import describe_error

    try:
        app(prog_name="whyldr")
    except Exception as error:
        if (message := describe_error(error)) is None:
            raise
        sys.exit(f"Error: {message}")
    finally:
        gc.freeze()  # the same, on the way out
