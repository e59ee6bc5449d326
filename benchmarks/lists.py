"""Stored lists, visitors and users who have just acted, beside the serving peer. Each is a median of three runs."""

from benchmarks.common import list_task_directories
from benchmarks.serving import open_comparison

DEFAULT_TASKS = ("lastfm-discover", "beauty-next", "electronics-visit")


def run_suite(options):
    for task_directory in list_task_directories(options, DEFAULT_TASKS):
        with open_comparison(task_directory) as comparison:
            comparison.measure_lists()
