"""Runs benchmark suites. Both sides of a ratio are measured in the one run, with Neo4j already up."""

import argparse
import importlib
import sys
from pathlib import Path

from tests.support.ingest import SHARED

SUITES = ["speed", "lists", "serving", "library", "accuracy", "ablation", "scale", "features", "formats", "retrains"]
SUITES += ["maintenance", "commands", "first_load", "large", "rules", "experiments", "events", "clickstream"]

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", metavar="SUITE", choices=SUITES, help=f"{', '.join(SUITES)}; speed by default")
parser.add_argument("--data", type=Path, default=SHARED, help="the directory that holds bench/tasks/ and data/")
parser.add_argument("--tasks", nargs="*", metavar="TASK", help="for accuracy, ablation, lists, serving and features")
parser.add_argument("--no-peers", action="store_true", help="for accuracy: measure only whyldr")
parser.add_argument("--trials", type=int, help="for accuracy: Optuna trials for each peer, in place of its own number")
parser.add_argument(
    "--sizes",
    type=float,
    nargs="*",
    default=[1, 10],
    help="of synthetic inputs, in multiples of Last.fm's tagging data",
)
options = parser.parse_args()
sys.stdout.reconfigure(line_buffering=True)
for task in options.tasks or ():
    if not (options.data / "bench/tasks" / task).is_dir():
        parser.error(f"there is no task {task} in {options.data / 'bench/tasks'}")
for name in options.suites or ["speed"]:
    print(f"\n## {name}")
    importlib.import_module(f"benchmarks.{name}").run_suite(options)
