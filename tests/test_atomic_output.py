"""An output file is replaced atomically, keeps its mode, and never overwrites another kind of file."""

import os
import stat
from contextlib import suppress

import numpy as np
import polars as pl
import pytest
from whyldr.atomic_output import replace_atomically
from whyldr.errors import InvalidError
from whyldr.service.exports import exports

KINDS = [
    ("out.csv", exports.LISTS),
    ("out.parquet", exports.LISTS),
    ("out.csv", exports.PROJECTION),
    ("out.parquet", exports.PROJECTION),
    ("out.npz", exports.PROJECTION),
    ("out.html", exports.REPORT),
    *exports.DETAILS.items(),
]
FOREIGN_WRITERS = {
    "text": lambda file: file.write(b"My thesis\n"),
    "binary": lambda file: file.write(bytes(range(256))),
    "csv": lambda file: file.write(b"user,item,rank,score,comment\n"),
    "parquet": lambda file: pl.DataFrame({"user": ["a"], "item": ["b"]}).write_parquet(file),
    "npz": lambda file: np.savez(file, data=[1]),
}


def write_output(path, text="new", kind=None):
    with replace_atomically(path, kind) as temporary_path:
        temporary_path.write_text(text)


@pytest.mark.parametrize("content", FOREIGN_WRITERS)
@pytest.mark.parametrize(("name", "kind"), KINDS)
def test_foreign_file_is_refused(tmp_path, name, kind, content):
    with (tmp_path / name).open("wb") as file:
        FOREIGN_WRITERS[content](file)
    expected = (tmp_path / name).read_bytes()
    with pytest.raises(InvalidError, match=f"is not {kind.description}"), replace_atomically(tmp_path / name, kind):
        pytest.fail("the work started")
    assert (tmp_path / name).read_bytes() == expected


def test_foreign_file_created_during_write_is_kept(tmp_path):
    with pytest.raises(InvalidError), replace_atomically(tmp_path / "out.csv", exports.LISTS):
        (tmp_path / "out.csv").write_text("thesis")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["thesis"]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o444, 0o666])
@pytest.mark.parametrize("name", ["target", "link.csv"])
def test_mode_and_symlink_are_kept(tmp_path, name, mode):
    (target := tmp_path / "target").write_text("old")
    target.chmod(mode)
    (tmp_path / "link.csv").symlink_to("target")
    with replace_atomically(tmp_path / name) as temporary_path:
        temporary_path.write_text("new")
        assert stat.S_IMODE(temporary_path.stat().st_mode) == 0o600
        assert target.read_text() == "old"
    assert (tmp_path / "link.csv").is_symlink()
    assert (target.read_text(), stat.S_IMODE(target.stat().st_mode)) == ("new", mode)


def test_failed_write_keeps_old_file(tmp_path):
    write_output(tmp_path / "out", "old")
    with pytest.raises(KeyboardInterrupt), replace_atomically(tmp_path / "out") as temporary_path:
        temporary_path.write_text("partial")
        raise KeyboardInterrupt
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("is_interrupted", [False, True])
def test_directory_is_replaced_whole_or_not_at_all(tmp_path, is_interrupted):
    with replace_atomically(tmp_path / "out", is_directory=True) as directory:
        (directory / "old").touch()
    with suppress(KeyboardInterrupt), replace_atomically(tmp_path / "out", is_directory=True) as directory:
        (directory / "new").touch()
        if is_interrupted:
            raise KeyboardInterrupt
    assert [path.name for path in tmp_path.rglob("*")] == ["out", "old" if is_interrupted else "new"]


def test_file_is_not_replaced_by_a_directory(tmp_path):
    write_output(tmp_path / "out")
    with pytest.raises(InvalidError, match="not a directory"), replace_atomically(tmp_path / "out", is_directory=True):
        pytest.fail("the work started")


@pytest.mark.parametrize("create", [os.mkdir, os.mkfifo, lambda path: path.symlink_to(path)])
def test_special_file_is_refused(tmp_path, create):
    create(tmp_path / "out")
    with pytest.raises(InvalidError, match="special file"):
        write_output(tmp_path / "out")


def test_empty_file_is_replaced(tmp_path):
    (tmp_path / "out.csv").touch()
    write_output(tmp_path / "out.csv", kind=exports.LISTS)
    assert (tmp_path / "out.csv").read_text() == "new"


def test_each_command_replaces_only_its_own_output(store, tmp_path):
    rows = (f"u{user},i{(user + offset) % 20}\n" for user in range(30) for offset in range(8))
    (tmp_path / "input.csv").write_text("user,item\n" + "".join(rows))
    store.run("load", tmp_path / "input.csv")
    store.run("train", "--preset", "h")
    commands = [
        *(("export", "--out", tmp_path / f"lists.{suffix}") for suffix in ("csv", "parquet")),
        *(("project", "UR", "--out", tmp_path / f"pairs.{suffix}") for suffix in ("csv", "parquet", "npz")),
        ("evaluate", "--details", tmp_path / "details", "--report", tmp_path / "details" / "report.html"),
    ]
    for command in commands:
        store.run(*command)
        command[-1].chmod(0o640)
        store.run(*command)
        assert stat.S_IMODE(command[-1].stat().st_mode) == 0o640
        with pytest.raises(InvalidError, match="it exists and is not"):
            store.run(*command[:-1], tmp_path / "input.csv")
