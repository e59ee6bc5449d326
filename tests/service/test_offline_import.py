"""A first load through Neo4j's offline importer, against the same load in transactions."""

import json
import subprocess
import sys
from collections import Counter

import polars as pl
import psutil
import pytest
from support.processes import WORKED_EXAMPLE, wait_until
from typer.testing import CliRunner
from whyldr.cli.commands import app
from whyldr.ingest.sources import read_source
from whyldr.neo4j_server import is_new_home, stop_server
from whyldr.service.loading import batches, offline_import, source_tables, stored_schema
from whyldr.settings import Settings
from whyldr.store.connection.database import connect_database
from whyldr.store.data import import_files
from whyldr.store.data.import_files import NotImportableError
from whyldr.store.records import metadata

DATASET = """
types = { User = "U", "Item =;," = "R", Tag = "T" }
recommend = { target = "U-[BOUGHT]-R" }
nodes = [
  { file = "items.parquet", id = "Item =;,:id", name = "name", properties = PROPERTIES },
  { file = "updates.parquet", id = "Item =;,:id", name = "name" },
]
annotations = [{ file = "tags.parquet", user = "User:u", resource = "Item =;,:r", tag = "Tag:t", time = "time" }]

[[edges]]
file = "orders.parquet"
from = "User:u"
to = "Item =;,:r"
relation = "BOUGHT"
weight = "weight"
time = "time"
basket_id = "basket"

[[edges]]
file = "ratings.parquet"
from = "User:u"
to = "Item =;,:r"
relation = "RATED"
rating = "stars"

[[edges]]
file = "friends.parquet"
from = "User:u"
to = "User:v"
relation = "KNOWS"
symmetric = true
""".replace("PROPERTIES", '{ "unit price" = "number", stock = "number", sold = "boolean", added = "date" }')
TEXTS = ['a "quoted", \\"text\\', "two\r\nlines", "Björk 🎵;", "007", "=1+1"]
TIME = 1_700_000_000
TABLES = {
    "items": {
        "id": TEXTS,
        "name": [*TEXTS[1:], None],
        "unit price": [0.1, 1e-7, 2.0, None, -1e30],
        "stock": [2**62, None, 0, -1, 5],
        "sold": [True, False, None, True, True],
        "added": ["2020-02-29", None, "1960-01-01", "2024-01-01", None],
    },
    "updates": {"id": ["007", "=1+1", "Björk 🎵;", "isolated"], "name": ["renamed", "named", None, None]},
    "tags": {"u": ["ann", "ann", "bo", "007"], "r": TEXTS[:1] * 2 + ["new"] * 2, "t": ["x", "y", None, "x"]}
    | {"time": [TIME, TIME + 1.5, None, TIME]},
    "orders": {
        "u": ["ann"] * 3 + ["bo"] * 2 + ["cy", "cy"],
        "r": ["007"] * 3 + [TEXTS[1]] * 2 + ["007", "new"],
        "weight": [1.5, None, -1, 2, 3, None, 4],
        "time": [TIME, TIME + 1, TIME + 2.25, TIME, TIME + 1, None, None],
        "basket": ["a;b", 'c,"d"', None, None, None, None, "e"],
    },
    "ratings": {"u": ["ann", "ann", "bo"], "r": ["007", "007", "new"], "stars": [1, 5, 2]},
    "friends": {"u": ["bo", "ann", "di"], "v": ["ann", "bo", "di"]},
}
LOAD_SCRIPT = """
from whyldr.cli import main
from whyldr.service.loading import offline_import
offline_import.MIN_ROW_COUNT = 0
main()
"""


@pytest.fixture
def settings(tmp_path, monkeypatch):
    settings = Settings(home=tmp_path / "a, home", idle_seconds=600)
    monkeypatch.setenv("WHYLDR_HOME", str(settings.home))
    monkeypatch.setenv("WHYLDR_IDLE_SECONDS", "600")
    monkeypatch.setattr(offline_import, "MIN_ROW_COUNT", 0)
    yield settings
    stop_server(settings)


@pytest.fixture
def dataset_path(tmp_path):
    for name, columns in TABLES.items():
        pl.DataFrame(columns, strict=False).write_parquet(tmp_path / f"{name}.parquet")
    (path := tmp_path / "dataset.toml").write_text(DATASET)
    return path


def run_command(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def read_everything(database):
    """Each node and relationship, with the types of its values. whyldr's record is among them."""
    database.query("MATCH (n:WhyldrStore) REMOVE n.last_load")  # it holds the time of the load
    # The two servers default to different versions of Cypher, and only 25 turns a list into text.
    properties = "[key IN keys({0}) | key + '=' + valueType({0}[key]) + coalesce(toStringOrNull({0}[key]), '')]"
    node_rows = database.query(
        f"CYPHER 5 MATCH (n) RETURN labels(n), properties(n) AS values, {properties.format('n')} AS types"
    )
    edge_rows = database.query(
        "CYPHER 5 MATCH (a)-[e]->(b) RETURN labels(a), a.id, type(e), labels(b), b.id, properties(e) AS values, "
        f"{properties.format('e')} AS types"
    )
    for row in node_rows + edge_rows:
        row["types"].sort()
    return Counter(json.dumps(row, sort_keys=True, default=repr) for row in node_rows + edge_rows)


def list_constraints(database):
    return {row["name"] for row in database.query("SHOW CONSTRAINTS YIELD name")}


def test_import_gives_the_graph_of_a_transactional_load(store, settings, dataset_path, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 2)
    monkeypatch.setattr(import_files, "PARTITION_ROWS", 2)
    metadata.delete_metadata(store.database)  # drops other tests' constraints
    expected_counts = store.run_json("load", dataset_path)
    with connect_database(settings) as database:  # an empty database whose server is then idle
        database.query("CREATE USER visitor SET PASSWORD 'for-this-test'")
        assert "another command" in get_import_error(settings, dataset_path)
        database.query("CREATE INDEX mine FOR (n:Note) ON n.text")
    assert "nodes or indexes" in get_import_error(settings, dataset_path)
    with connect_database(settings) as database:
        database.query("DROP INDEX mine")
        database.query("CREATE (:Note)")
    assert "nodes or indexes" in get_import_error(settings, dataset_path)
    with connect_database(settings) as database:
        assert database.query("MATCH (n:Note) DELETE n RETURN count(*) AS count") == [{"count": 1}]

    result = run_command("load", dataset_path, "--json")
    assert "offline importer" in result.stderr and "instead" not in result.stderr
    assert json.loads(result.stdout) == expected_counts
    with connect_database(settings) as database:
        assert read_everything(database) == read_everything(store.database)
        assert list_constraints(database) == list_constraints(store.database)
        assert not metadata.holds_others_data(database)
        assert database.query("SHOW USERS YIELD user WHERE user = 'visitor' RETURN user")


def get_import_error(settings, path):
    with pytest.raises(NotImportableError) as failure:
        offline_import.import_contents(settings, str(path), read_source(str(path), None, None, settings.cache))
    return str(failure.value)


def test_interrupted_import_can_be_repeated(store, settings, dataset_path, monkeypatch):
    with subprocess.Popen([sys.executable, "-c", LOAD_SCRIPT, "load", dataset_path]) as load:
        try:
            database_directory = settings.home / "neo4j/draft/data/databases/neo4j"
            wait_until(lambda: database_directory.exists() or load.poll() is not None, 240)
        finally:
            for process in [parent := psutil.Process(load.pid), *parent.children()]:
                process.kill()
    assert is_new_home(settings)

    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:  # after the import, and before the constraints
        patch.setattr(stored_schema, "create_constraints", interrupt)
        assert run_command("load", dataset_path).exit_code != 0
    assert "has not finished" in run_command("status").stdout
    assert "offline" not in run_command("load", dataset_path).stderr
    metadata.delete_metadata(store.database)
    store.run("load", dataset_path)
    with connect_database(settings) as database:
        assert read_everything(database) == read_everything(store.database)
        assert list_constraints(database) == list_constraints(store.database)
    assert not (settings.home / "neo4j/draft").exists()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"unit price" = ', '"price:eur" = ', "'price:eur' has punctuation"),
        ('name = "name" }', 'name = "name", properties = { stock = "text" } }', "several types"),
        ('"updates.parquet"', '"controls.parquet"', "U+001F"),
    ],
)
def test_data_that_csv_cannot_hold_is_not_imported(settings, dataset_path, old, new, cause):
    directory = dataset_path.parent
    items, updates = (pl.read_parquet(directory / f"{name}.parquet") for name in ("items", "updates"))
    items.with_columns(pl.lit(1).alias("price:eur")).write_parquet(directory / "items.parquet")
    updates.with_columns(stock=pl.lit("many")).write_parquet(directory / "updates.parquet")
    updates.with_columns(name=pl.lit("a\x1fb")).write_parquet(directory / "controls.parquet")
    dataset_path.write_text(DATASET.replace(old, new))
    assert cause in get_import_error(settings, dataset_path)
    assert is_new_home(settings)


def test_refused_import_falls_back_to_transactions(store, tmp_path, monkeypatch):
    def refuse(*_):
        raise NotImportableError("a cause")

    monkeypatch.setattr(offline_import, "is_import_faster", lambda *_: True)
    monkeypatch.setattr(offline_import, "import_contents", refuse)
    assert store.load(WORKED_EXAMPLE)["nodes"]["User"] == 3


def test_importer_is_only_for_large_loads_on_the_managed_server(settings, dataset_path, monkeypatch):
    contents = read_source(str(dataset_path), None, None, settings.cache)
    assert offline_import.is_import_faster(settings, contents)
    assert not offline_import.is_import_faster(Settings(NEO4J_URI="bolt://127.0.0.1:1"), contents)
    monkeypatch.setattr(offline_import, "MIN_ROW_COUNT", source_tables.count_rows(contents) + 1)
    assert not offline_import.is_import_faster(settings, contents)


def test_dry_run_on_a_new_home_does_not_start_neo4j(settings, dataset_path):
    assert "Nothing was written" in run_command("load", dataset_path, "--dry-run").stdout
    assert not settings.home.exists()
