"""Backup, reset and restore: the home's own server, and whyldr's files."""

import io
import json
import os
import subprocess
import sys
import tarfile

import pytest
from support.formats import check_lists, get_lists, restore_fixture
from support.online_backups import EVERY_VALUE_TYPE, describe_graph
from support.processes import WORKED_EXAMPLE, Store, write_dump
from support.writes import commit_edit
from typer.testing import CliRunner
from whyldr.cli.commands import app
from whyldr.errors import ConflictError, InvalidError
from whyldr.graph.changes import Change
from whyldr.service.backups import restore
from whyldr.settings import Settings
from whyldr.store.connection.database import connect_database
from whyldr.store.records import metadata

MODEL_NAME = "0123456789abcdef" * 2
CSV_VALUES = """
UNWIND [$texts, [$texts], [[1, 2], [3]], [[0.1, NaN, 1e-300]], [[true]], [1, 9007199254740993], [1.0, -0.0, 1e300]]
  + [[Infinity], [['']], [['a', '']], [[1], [1.0]], [[]], ['a\\u001fb']] AS values
WITH values, 'p' + replace(randomUUID(), '-', '') AS name UNWIND values AS value
CREATE (a:Sample:` Odd, label`)-[edge:`HAS ONE`]->(a) SET a[name] = value, edge[name] = value"""
KILL_SCRIPT = """
import os
from pathlib import Path
from whyldr.cli import main
from whyldr.service.backups import maintenance
from whyldr.store.backup import reading
from whyldr.neo4j_server import dumps
dumps.load_dump = lambda *_: None
{} = lambda *_: os.kill(os.getpid(), 9)
main()
"""


def run_command(home, *arguments):
    result = CliRunner().invoke(app, list(map(str, arguments)), env={"WHYLDR_HOME": str(home)}, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


def get_user_lists(home):
    return [json.loads(run_command(home, "recommend", user, "--json")) for user in ("Alice", "Bob", "Carol")]


def test_backup_reset_and_restore(own_server, tmp_path, monkeypatch):
    """One test, as each step starts or stops a JVM. The restore uses the offline importer."""
    monkeypatch.setattr(restore, "MIN_IMPORT_BYTES", 0)
    monkeypatch.setattr(restore.writing, "import_graph", None)
    home, backup = tmp_path / "home", tmp_path / "store.tar"
    settings = Settings(home=home)
    (table := tmp_path / "table.csv").write_text(WORKED_EXAMPLE)
    with connect_database(settings) as database:
        run_command(home, "load", table)
        run_command(home, "train", "--preset", "h")
        database.query("CREATE INDEX notes FOR (n:Note) ON n.text")
        database.query("CREATE (:Note {text: 'mine'})-[:ABOUT]->()")
        database.query(EVERY_VALUE_TYPE)
        database.query(CSV_VALUES, texts=["", " a ", 'q"\\"', "two\r\nlines", "Björk 🎵;"])
        before, expected_graph = get_user_lists(home), describe_graph(database)
        run_command(home, "db", "backup", backup)
        for command in (["reset"], ["restore", backup]):
            with pytest.raises(ConflictError, match="Another command"):
                run_command(home, "db", *command, "--yes")
        database.query("MATCH (n) WHERE n:Note|Sample|WhyldrFuture OR labels(n) = [] DETACH DELETE n")
    assert backup.stat().st_mode & 0o777 == 0o600

    assert "empty" in run_command(home, "db", "reset", "--yes")
    assert not any(settings.models.iterdir())
    assert not (home / "neo4j/data/databases").exists()

    run_command(home, "db", "restore", backup, "--yes")
    assert any(settings.models.iterdir())
    with connect_database(settings) as database:
        assert describe_graph(database) == expected_graph
        assert get_user_lists(home) == before
        assert all(answer["items"] for answer in before)
        assert {"notes", "whyldr_key_User"} <= {row["name"] for row in database.query("SHOW INDEXES YIELD name")}

    assert "untouched" in run_command(home, "db", "reset", "--yes")
    with connect_database(settings) as database:
        assert database.query("MATCH (n:Note) RETURN n.text AS text") == [{"text": "mine"}]
        assert metadata.read_state(database).schema is None
        assert metadata.holds_others_data(database)  # so a second reset keeps it too


def test_restore_killed_after_its_swap_has_no_erased_user(store, tmp_path):
    """The database is read directly, since a command would apply the missing erasure as it starts."""
    store.load(WORKED_EXAMPLE)
    store.run("db", "backup", backup_path := tmp_path / "store.tar")
    store.run("users", "delete", "Carol")
    script = KILL_SCRIPT.format("maintenance.delete_models")
    environment = os.environ | {"WHYLDR_HOME": str(store.home)}
    assert (
        subprocess.run([sys.executable, "-c", script, "db", "restore", backup_path], env=environment).returncode == -9
    )
    with connect_database(Settings(home=store.home)) as database:
        assert database.query("MATCH (n:User) RETURN n.id AS id ORDER BY id") == [{"id": "Alice"}, {"id": "Bob"}]


def test_backup_with_a_dump_restores(own_server, tmp_path):
    """As whyldr 0.1 wrote it."""
    settings = Settings(home=(home := tmp_path / "home"))
    with connect_database(settings) as database:
        fixture = restore_fixture(Store(home, database), "format-1")
    with (tmp_path / "neo4j.dump").open("wb") as file:
        write_dump(settings, file)
    with tarfile.open(backup_path := tmp_path / "store.tar", "w") as archive:
        archive.add(tmp_path / "neo4j.dump", "neo4j.dump")
        archive.add(settings.models, "models")
    run_command(tmp_path / "other", "db", "restore", backup_path, "--yes")
    with connect_database(Settings(home=tmp_path / "other")) as database:
        check_lists(get_lists(Store(tmp_path / "other", database), fixture["lists"]), fixture["lists"])


@pytest.mark.parametrize("other", ["CREATE (:User {id: 'me'})", "MATCH (n:User {id: 'Bob'}) CREATE (n)-[:IS]->(n)"])
def test_data_from_others_is_told_from_whyldrs(store, other):
    assert not metadata.holds_others_data(store.database)
    store.load(WORKED_EXAMPLE)
    commit_edit(store.database, lambda _: [Change("delete nodes", "User", {"id": ["Carol"]})])
    assert not metadata.holds_others_data(store.database)
    store.database.query(other)
    assert metadata.holds_others_data(store.database)


def test_a_file_that_is_no_backup_is_named(tmp_path):
    (file := tmp_path / "notes.txt").write_text("not a backup")
    with pytest.raises(InvalidError, match=r"notes\.txt is not a whole backup"):
        run_command(tmp_path / "home", "db", "restore", file, "--yes")


def test_a_damaged_dump_is_named_by_its_backup(own_server, tmp_path):
    with tarfile.open(file := tmp_path / "store.tar", "w") as archive:
        archive.addfile(tarfile.TarInfo("neo4j.dump"), io.BytesIO())
    with pytest.raises(InvalidError, match=r"Cannot restore \S+store\.tar: .*unchanged") as refusal:
        run_command(tmp_path / "home", "db", "restore", file, "--yes")
    assert "neo4j.dump" not in str(refusal.value)


def write_tar(path, *names):
    with tarfile.open(path, "w") as archive:
        for name in names:
            archive.addfile(tarfile.TarInfo(name), io.BytesIO())


def list_files(directory):
    return sorted(path for path in directory.rglob("*") if path.is_file() and path.suffix != ".lock")


def test_failed_backup_keeps_the_previous_one(store, tmp_path):
    write_tar(backup_path := tmp_path / "store.tar", "neo4j.dump")
    expected = backup_path.read_bytes()
    with pytest.raises(InvalidError, match="no data"):
        store.run("db", "backup", backup_path)
    assert [path.read_bytes() for path in list_files(tmp_path)] == [expected]


@pytest.mark.parametrize("members", [None, ["thesis.tex"], ["models/a"], ["neo4j.dump", "system.dump"]])
def test_backup_replaces_only_a_backup(store, tmp_path, members):
    store.load(WORKED_EXAMPLE)
    (path := tmp_path / "thesis.txt").write_text("Chapter 1")
    if members:
        write_tar(path, *members)
    expected = path.read_bytes()
    with pytest.raises(InvalidError, match="is not a backup"):
        store.run("db", "backup", path)
    assert path.read_bytes() == expected
    for _ in range(2):
        store.run("db", "backup", tmp_path / "store.tar")


@pytest.mark.parametrize(
    ("arguments", "killed_function"),
    [
        (["backup"], "reading.export_graph"),
        (["backup"], "os.fsync"),
        (["restore", "--yes"], "dumps.load_dump"),
        (["restore", "--yes"], "Path.rename"),
    ],
)
def test_reset_deletes_what_a_killed_command_left(store, tmp_path, arguments, killed_function):
    store.load(WORKED_EXAMPLE)
    write_tar(backup_path := tmp_path / "store.tar", "neo4j.dump", f"models/{MODEL_NAME}/index.json")
    line = [sys.executable, "-c", KILL_SCRIPT.format(killed_function), "db", *arguments, backup_path]
    assert subprocess.run(line, env=os.environ | store.env).returncode == -9
    store.run("db", "reset", "--yes")
    assert list_files(tmp_path) == [backup_path, tmp_path / "table.csv"]


def test_symlinked_model_directory_is_backed_up_reset_and_restored(store, tmp_path):
    (other_file := tmp_path / "volume/photos/cat.png").parent.mkdir(parents=True)
    other_file.write_text("content")
    (store.home / "models").symlink_to(volume := tmp_path / "volume")
    store.load(WORKED_EXAMPLE)
    store.run("train", "--preset", "h")
    expected_files = list_files(volume)
    store.run("db", "backup", tmp_path / "store.tar")
    store.run("db", "reset", "--yes")
    assert list_files(volume) == [other_file]
    store.clear()
    for _ in range(2):
        store.run("db", "restore", tmp_path / "store.tar", "--yes")
        assert list_files(volume) == expected_files
    assert (store.home / "models").is_symlink()
