"""numba's cache never serves stale code, and one call fills it."""

import gc
import subprocess
import sys
import types

import pytest
from whyldr.library.compilation import compile_kernels
from whyldr.linalg.compiled import Kernel

CALLEE_SOURCE = """
from enum import IntEnum
from typing import NamedTuple
from whyldr.linalg.compiled import Kernel
FACTOR = 2
UNUSED = 1
class Mode(IntEnum):
    FIRST, SECOND = 0, 1
class Pair(NamedTuple):
    left: int
    right: int
@Kernel
def scale(pair: Pair):
    return FACTOR * pair.left + Mode.SECOND + 0
"""
CALLER_SOURCE = """
import callee
from whyldr.linalg.compiled import Kernel
@Kernel
def call(pair):
    return callee.scale(pair)
"""


def compute_caller_fingerprint(callee_source):
    callee = types.ModuleType("callee")
    exec(callee_source, vars(callee))
    exec(CALLER_SOURCE.replace("import callee", ""), namespace := {"callee": callee})
    return namespace["call"].fingerprint


@pytest.mark.parametrize(
    ("old", "new", "is_used"),
    [
        ("FACTOR = 2", "FACTOR = 3", True),
        ("0, 1", "1, 0", True),
        ("left: int\n    right: int", "right: int\n    left: int", True),
        ("pair.left", "pair.right", True),
        ("+ 0", "- 1", True),
        ("UNUSED = 1", "UNUSED = 2", False),
    ],
)
def test_fingerprint_covers_what_a_kernel_uses_from_another_module(old, new, is_used):
    fingerprints = set(map(compute_caller_fingerprint, (CALLEE_SOURCE, CALLEE_SOURCE.replace(old, new))))
    assert len(fingerprints) == 1 + is_used


def test_cached_kernel_follows_a_change_in_another_file(tmp_path):
    (script := tmp_path / "caller.py").write_text(CALLER_SOURCE + "print(call(callee.Pair(5, 0)))")
    for factor in (2, 30):
        (tmp_path / "callee.py").write_text(CALLEE_SOURCE.replace("FACTOR = 2", f"FACTOR = {factor}"))
        assert int(subprocess.check_output([sys.executable, script])) == 5 * factor + 1


def test_compile_kernels_calls_every_kernel(monkeypatch):
    called, call_kernel = set(), Kernel.__call__
    monkeypatch.setattr(Kernel, "__call__", lambda self, *arguments: called.add(self) or call_kernel(self, *arguments))
    compile_kernels()
    gc.unfreeze()  # a service that ran in this process has frozen the kernels, which hides them
    kernels = [value for value in gc.get_objects() if type(value) is Kernel]
    functions = {kernel: kernel._function for kernel in kernels if kernel._function.__module__.startswith("whyldr.")}
    callee_names = {name for function in functions.values() for name in function.__code__.co_names}
    entry_points = {kernel for kernel, function in functions.items() if function.__name__ not in callee_names}
    assert entry_points and [functions[kernel].__name__ for kernel in entry_points - called] == []
