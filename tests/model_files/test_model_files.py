"""Damaged model files are detected when they are opened."""

import json
import os
import re
import shutil
import subprocess
import sys
import tarfile

import numpy as np
import psutil
import pytest
from scipy.sparse import csr_array
from support.formats import restore_fixture
from support.processes import ROOT
from whyldr.errors import DamagedFilesError
from whyldr.graph.strings import StringArray
from whyldr.model_files import format_1, tree

NPY_HEADER_BYTES = 128
TREE = {
    "matrix": csr_array(np.eye(3)),
    "nested": {"npy": StringArray.encode(["a", "é"]), "empty": np.zeros((0, 2)), "number": 1.5},
    "fortran": np.asfortranarray(np.arange(6).reshape(2, 3)),
}


def fill_array(path, byte):
    path.write_bytes(path.read_bytes()[:NPY_HEADER_BYTES].ljust(path.stat().st_size, byte))


@pytest.fixture
def release_directory(tmp_path):
    """A model of whyldr 0.1, which has no checksums."""
    with tarfile.open(ROOT / "tests/fixtures/format-1/models.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    return next(tmp_path.glob("models/*/"))


def load_tree(directory):
    return tree.load_tree(directory, [StringArray])


def test_saved_tree_loads_unchanged(tmp_path):
    tree.save_tree(tmp_path / "model", TREE, 2)
    loaded = load_tree(tmp_path / "model")
    assert (loaded["matrix"].toarray() == np.eye(3)).all()
    assert (loaded["fortran"] == TREE["fortran"]).all()
    assert (list(loaded["nested"]["npy"]), loaded["nested"]["empty"].shape) == (["a", "é"], (0, 2))


def test_unlisted_class_is_never_constructed(tmp_path):
    tree.save_tree(tmp_path / "model", TREE, 2)
    with pytest.raises(DamagedFilesError, match="StringArray"):
        tree.load_tree(tmp_path / "model", [])


def test_any_changed_truncated_or_missing_file_is_detected(tmp_path):
    tree.save_tree(directory := tmp_path / "model", TREE, 2)
    for path in list(directory.iterdir()):
        data = path.read_bytes()
        flipped = [data[:i] + bytes([data[i] ^ 2]) + data[i + 1 :] for i in range(len(data) - 1, -1, -13)]
        for damaged in [b"", data[:-1], data + b"x", *flipped, None]:
            path.unlink() if damaged is None else path.write_bytes(damaged)
            with pytest.raises(DamagedFilesError):
                load_tree(directory)
        path.write_bytes(data)


def test_loaded_arrays_hold_no_file_descriptors(tmp_path):
    tree.save_tree(tmp_path / "model", {str(index): np.arange(3) for index in range(300)}, 2)
    descriptor_count = psutil.Process().num_fds()
    loaded = load_tree(tmp_path / "model")
    assert len(loaded) == 300
    assert psutil.Process().num_fds() <= descriptor_count


def test_out_of_range_indices_are_detected_without_checksums(release_directory):
    """A migration reads only the graph, so damage to the other arrays is harmless."""
    assert format_1.read_graph(release_directory)
    snapshot = dict(json.loads((release_directory / tree.INDEX_FILE).read_text())["tree"]["dict"])["snapshot"]
    fields = [value for name, value in snapshot["dict"] if name in ("ids", "names", "edges")]
    paths = [release_directory / f"{number}.npy" for number in re.findall(r'"npy": "?(\d+)', json.dumps(fields))]
    assert len(paths) > 20
    for path in paths:
        if (array := np.load(path)).dtype not in (np.int32, np.int64) or not array.size:
            continue
        data = path.read_bytes()
        fill_array(path, b"\x7f")
        with pytest.raises(DamagedFilesError):
            format_1.read_graph(release_directory)
        path.write_bytes(data)


@pytest.mark.parametrize("key", ["format", "tree", "dict", "npy", "csr", "shape", "snapshot", "ids", "User", "edges"])
def test_changed_index_key_is_detected_without_checksums(release_directory, key):
    path = release_directory / tree.INDEX_FILE
    path.write_text(path.read_text().replace(json.dumps(key), '"changed"', 1))
    with pytest.raises(DamagedFilesError):
        tree.read_format(release_directory, 2)
        format_1.read_graph(release_directory)


@pytest.mark.parametrize("is_migrated", [False, True])
@pytest.mark.parametrize("pattern", ["*.npy", "index.json"])
def test_damaged_model_is_rebuilt_and_logged(store, caplog, is_migrated, pattern):
    user = next(iter(restore_fixture(store, "format-1")["lists"]))
    results = []
    if is_migrated:
        store.run("recommend", user)
    for byte in (b"\0", b"\x7f"):  # the second time, the files are those of the rebuild
        for path in store.home.glob(f"models/**/{pattern}"):
            fill_array(path, byte)
        caplog.clear()
        results.append(store.run_json("recommend", user, "-n", 3))
        assert caplog.text.count("are damaged") == 1
    assert results[0] == results[1]
    assert len({item["id"] for item in results[0]["items"]}) == 3


@pytest.mark.parametrize("is_writable", [True, False])
def test_kernel_runs_with_or_without_cache_directory(tmp_path, is_writable):
    (script := tmp_path / "kernel.py").write_text(
        "from whyldr.linalg.compiled import Kernel\n@Kernel\ndef double(x): return 2 * x\nassert double(2) == 4"
    )
    if not is_writable:  # a file in the way stops root too, which ignores modes
        shutil.copy(script, tmp_path / "__pycache__")
    directories = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], str(script))
    subprocess.run([sys.executable, script], env=os.environ | directories, check=True)
    assert bool(list(tmp_path.rglob("*.nbi"))) == is_writable
