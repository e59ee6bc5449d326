"""What this process may use of its machine."""

import math
import os
from contextlib import suppress
from functools import cache
from pathlib import Path, PurePosixPath

import psutil

CGROUP_DIRECTORY, OWN_CGROUPS_PATH = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def count_cores() -> int:
    """The CPUs that this process may run on, or fewer under a CPU quota, which is rounded up."""
    counts = [os.process_cpu_count() or 1]
    for directory in _list_cgroup_directories("cpu"):
        for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):  # cgroup v2, then v1
            with suppress(OSError, ValueError):  # no quota is "max" or -1
                quota, period = map(int, " ".join((directory / name).read_text() for name in names).split())
                counts.append(math.ceil(quota / period))
    return min(count for count in counts if count > 0)


def _list_cgroup_directories(controller: str) -> list[Path]:
    """Those that may limit this process: its own cgroup and its ancestors, in the layouts of cgroup v2 and v1."""
    directories = [CGROUP_DIRECTORY, CGROUP_DIRECTORY / controller]
    with suppress(OSError):
        for line in OWN_CGROUPS_PATH.read_text().splitlines():
            _, controllers, path = line.split(":", 2)
            if not controllers or controller in controllers.split(","):
                relative_path = PurePosixPath(path.lstrip("/"))
                root = CGROUP_DIRECTORY / controller if controllers else CGROUP_DIRECTORY
                directories += [root / part for part in (relative_path, *relative_path.parents)]
    return directories


CORES = count_cores()


@cache
def get_memory_limit() -> int:
    """In bytes: the machine's, or less under a container's limit or a `ulimit`."""
    sizes = [psutil.virtual_memory().total]
    for directory in _list_cgroup_directories("memory"):
        for name in ("memory.max", "memory.limit_in_bytes"):
            with suppress(OSError, ValueError):
                sizes.append(int((directory / name).read_text()))
    with suppress(AttributeError):  # psutil reads these on Linux and FreeBSD
        sizes += [psutil.Process().rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA)]
    return min(size for size in sizes if size > 0)
