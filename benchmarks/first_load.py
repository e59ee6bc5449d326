"""`whyldr load` of synthetic tagging data against LOAD CSV: into a new home, then as many rows again into that."""

from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from whyldr.settings import Settings
from whyldr.store.connection.database import connect_database
from whyldr.store.data import writes
from whyldr.store.data.counts import count_elements
from whyldr.store.records import metadata

from benchmarks.common import measure_command, measure_seconds, open_managed_store, open_scratch_store, print_ratio
from benchmarks.loading import DATASET, LOAD_CSV, run_auto_commit
from benchmarks.synthetic import generate_tagging

TARGET_ROW_COUNT = 2_000_000
LOADS = (("into a new home, with the start of Neo4j", 3), ("into a store with as many rows", 2))  # and their targets


def run_suite(options):
    for size in options.sizes:
        with TemporaryDirectory() as directory:
            dataset_paths, row_counts = [], []
            for seed in range(len(LOADS)):
                (table_directory := Path(directory, str(seed)).resolve()).mkdir()
                rows = generate_tagging(size, seed).select(u="user", r="item", t="tag")
                rows.write_csv(table_directory / "tags.csv")
                (dataset_path := table_directory / "tags.toml").write_text(DATASET)
                dataset_paths.append(dataset_path)
                row_counts.append(len(rows))
            _compare_loads(dataset_paths, row_counts)


def _compare_loads(dataset_paths, row_counts):
    """whyldr is timed as a whole command, and LOAD CSV as one query on a running server."""
    with open_managed_store() as store:
        costs = [measure_command(store, "load", path) for path in dataset_paths]
        with connect_database(Settings(home=store.home, NEO4J_URI=None)) as database:
            schema = metadata.read_state(database).schema
            expected_counts = count_elements(database, schema)
    with open_scratch_store() as store:
        writes.create_key_constraints(store.database, schema.types)
        for path, row_count, cost, (title, target) in zip(dataset_paths, row_counts, costs, LOADS, strict=True):
            url = path.with_suffix(".csv").as_uri()
            seconds = measure_seconds(partial(run_auto_commit, store.database, LOAD_CSV, url=url))
            title = f"{row_count:,} rows {title} ({cost.peak_gibibytes:.2f} GiB), against LOAD CSV"
            print_ratio(title, seconds, cost.seconds, target if row_count >= TARGET_ROW_COUNT else None)
        assert count_elements(store.database, schema) == expected_counts
