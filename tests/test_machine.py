"""Thread counts follow a container's CPU quota."""

import pytest
from whyldr import machine


@pytest.mark.parametrize(
    ("own_cgroups", "files", "expected"),
    [
        ("0::/", {}, 64),
        ("0::/", {"cpu.max": "max 100000"}, 64),
        ("0::/", {"cpu.max": "150000 100000"}, 2),
        ("0::/", {"cpu.max": "10000 100000"}, 1),
        ("0::/", {"cpu.max": "12800000 100000"}, 64),
        ("0::/pod/app", {"pod/cpu.max": "300000 100000", "pod/app/cpu.max": "max 100000"}, 3),
        ("4:cpu,cpuacct:/docker/1", {"cpu/cpu.cfs_quota_us": "400000", "cpu/cpu.cfs_period_us": "100000"}, 4),
        ("4:cpu:/app", {"cpu/app/cpu.cfs_quota_us": "50000", "cpu/app/cpu.cfs_period_us": "10000"}, 5),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, 64),
    ],
)
def test_core_count_is_the_least_of_affinity_and_quotas(tmp_path, monkeypatch, own_cgroups, files, expected):
    for name, text in (files | {"own": own_cgroups}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(machine, "CGROUP_DIRECTORY", tmp_path)
    monkeypatch.setattr(machine, "OWN_CGROUPS_PATH", tmp_path / "own")
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    assert machine.count_cores() == expected
