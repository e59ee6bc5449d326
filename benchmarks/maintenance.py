"""Sync, erasure, backup and restore as whole commands, on synthetic graphs of several sizes."""

import shutil

import numpy as np
import polars as pl

from benchmarks import common, synthetic

CHANGED_SHARE = 0.01  # of the tag assignments are deleted from the export, and as many are added


def run_suite(options):
    first_seconds = {}
    for size in options.sizes:
        with common.open_scratch_store() as store:
            table = synthetic.generate_tagging(size).sample(fraction=1, shuffle=True, seed=0)
            print(f"\n{size:g}×: {len(table):,} tag assignments by {table['user'].n_unique():,} users")
            for title, cost in _measure_commands(store, table):
                growth = np.divide(cost.seconds, first_seconds.setdefault(title, cost.seconds))
                print(f"{title}: {cost}, time grown by {growth:.1f}")


def _measure_commands(store, table):
    """Yields each title and cost."""
    table_path, backup_path = store.home / "synthetic.parquet", store.home / "backup.tar"
    changed_count = round(CHANGED_SHARE * len(table))
    users = table.group_by("user").len().sort(pl.col("len"), "user")["user"]
    table[changed_count:].write_parquet(table_path)
    store.run("load", table_path)
    store.run("train", "--preset", "h")  # so that writes are logged, and the backup has a model
    yield "Sync of an unchanged export", common.measure_command(store, "load", table_path, "--sync")
    table[:-changed_count].write_parquet(table_path)
    yield f"Sync with {CHANGED_SHARE:.0%} replaced", common.measure_command(store, "load", table_path, "--sync")
    yield "Backup", common.measure_command(store, "db", "backup", backup_path)
    yield "Erasure of the median user", common.measure_command(store, "users", "delete", users[len(users) // 2])
    yield "Erasure of the most active user", common.measure_command(store, "users", "delete", users[-1])
    restore = "db", "restore", backup_path, "--yes"
    yield "Restore through NEO4J_URI, with both erasures", common.measure_command(store, *restore)
    with common.open_managed_store() as new_store:
        shutil.copy(store.home / "erasures.json", new_store.home)
        yield "Restore into a new home, with both erasures", common.measure_command(new_store, *restore)
