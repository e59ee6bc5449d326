"""`whyldr export` to files and to Neo4j, and how the list commands print."""

import csv
from dataclasses import replace
from functools import partial

import polars as pl
import pytest
from support.synthetic_shop import CUSTOMER_COUNT, DATASET, load_shop
from support.writes import commit_edit
from whyldr.errors import ConflictError, InvalidError
from whyldr.service.exports.user_files import read_user_ids
from whyldr.service.loading.stored_schema import draft_from_neo4j
from whyldr.service.serving import edits
from whyldr.store.data import reads
from whyldr.store.records import metadata

FOREIGN_EDGE = "MATCH (a:Customer {id: 'c0'}), (b:Product {id: 'p9'}) CREATE (a)-[:RECOMMENDED {rank: 0}]->(b)"


@pytest.fixture
def shop(store):
    load_shop(store).run("train")
    return store


def export_rows(shop, *options):
    shop.run("export", "--out", path := shop.home / "lists.csv", *options)
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def read_relationships(shop):
    return shop.database.query(
        "MATCH (a)-[r:RECOMMENDED]->(b) RETURN a.id AS user, b.id AS item, r.rank AS rank, r.score AS score, "
        "r.reason AS reason ORDER BY user, rank"
    )


def test_export_takes_every_list_option(shop):
    for options in (
        ["-n", 2, "--offset", 1],
        ["--where", "year >= 1999", "--exclude", "p5", "--hide", "out_of_stock"],
        ["--candidates", "p0", "--candidates", "p4", "--include-seen"],
        ["--linked", "Customer:c3", "--linked-any", "Customer:c2", "--not-linked", "Customer:c1"],
        ["--diversity", 0.5, "--new-item-count", 1],
        ["--fields", "price", "--reason", "--explain"],
        ["--where", "year > 3000", "--fields", "price", "--explain"],
    ):
        expected_ids = [item["id"] for item in shop.run_json("recommend", "c0", *options)["items"]]
        assert [row["item"] for row in export_rows(shop, *options) if row["user"] == "c0"] == expected_ids, options


def test_campaign_export_escapes_formulas_and_lists_unknown_users(shop):
    (path := shop.home / "users.txt").write_text("c1\n=unknown\n")
    rows = export_rows(shop, "--users", path, "-n", 1, "--names", "--reason", "--fields", "brand")
    assert [row["user"] for row in rows] == ["c1", "'=unknown"]
    assert all(row["name"].startswith("'=Product") and row["brand"] == "'@brand" and row["reason"] for row in rows)


@pytest.mark.parametrize(
    ("name", "data"),
    [
        ("users.txt", b"ann\n17\nNg, Bo\nnew\nann"),
        ("users.txt", "\ufeffann \r\n\r\n 17\r\nNg, Bo\r\nnew\r\n".encode()),
        ("users", "user_id\r\nann\r\n17\r\nNg, Bo\r\nnew\r\n".encode("utf-16")),
        ("users.csv", b'"ann"\n"17"\n"Ng, Bo"\n"new"\n'),
        ("users.csv", b"age;Customer ID\n17;ann\n17;17\n17;Ng, Bo\n17;new\n;\n"),
        ("users.csv", b'id,email\n1,ann\n2,17\n3,"Ng, Bo"\n4,new\n'),
    ],
)
def test_user_file_is_read_as_people_save_it(tmp_path, name, data):
    (path := tmp_path / name).write_bytes(data)
    assert read_user_ids(path, {"ann", "17", "Ng, Bo"}.__contains__) == ["ann", "17", "Ng, Bo", "new"]


@pytest.mark.parametrize(("suffix", "writer"), [("parquet", "write_parquet"), ("xlsx", "write_excel")])
def test_user_file_can_be_a_typed_table(tmp_path, suffix, writer):
    getattr(pl.DataFrame({"city": ["Oslo", "Rome"], "customer": [17, 18]}), writer)(
        path := tmp_path / f"users.{suffix}"
    )
    assert read_user_ids(path, {"17"}.__contains__) == ["17", "18"]


@pytest.mark.parametrize("text", ["", "\n \n", "user\n"])
def test_user_file_without_ids_is_refused(tmp_path, text):
    (path := tmp_path / "users.csv").write_text(text)
    with pytest.raises(InvalidError, match="no user ids"):
        read_user_ids(path, lambda _: False)


def test_relationships_match_the_file_and_replace_only_their_own(shop):
    rows = export_rows(shop, "-n", 3, "--reason", "--to-neo4j")
    assert read_relationships(shop) == [
        row | {"rank": int(row["rank"]), "score": pytest.approx(float(row["score"]), abs=1e-5)} for row in rows
    ]
    shop.database.query(FOREIGN_EDGE)
    assert shop.run_json("export", "--to-neo4j", "-n", 2) == {"relationships": 2 * CUSTOMER_COUNT}
    (path := shop.home / "users.txt").write_text("c0\nunknown\n")
    assert shop.run_json("export", "--to-neo4j", "-n", 1, "--users", path) == {"relationships": 1}
    assert [row["rank"] for row in read_relationships(shop)] == [0, 1, *[1, 2] * (CUSTOMER_COUNT - 1)]
    shop.run("export", "--to-neo4j", "--where", "year > 3000")
    assert [row["rank"] for row in read_relationships(shop)] == [0]


def test_relationships_are_neither_training_data_nor_foreign_data(shop):
    graph, status = repr(reads.read_graph(shop.database)), shop.run_json("status")
    shop.run("export", "--to-neo4j")
    assert "RECOMMENDED" not in draft_from_neo4j(shop.database)
    load_shop(shop)
    assert (repr(reads.read_graph(shop.database)), shop.run_json("status")) == (graph, status)
    for label, id in (("Customer", "c1"), ("Product", "p5")):
        commit_edit(shop.database, partial(edits.delete_node, label, id))
    assert not metadata.holds_others_data(shop.database)
    shop.database.query(FOREIGN_EDGE)
    assert metadata.holds_others_data(shop.database)
    shop.run("db", "reset", "--yes")
    assert [row["rank"] for row in read_relationships(shop)] == [0]


def test_relation_of_the_same_name_is_refused_in_either_order(shop):
    (path := shop.home / "more.toml").write_text(DATASET.replace("BOUGHT", "RECOMMENDED"))
    shop.run("export", "--to-neo4j")
    with pytest.raises(ConflictError, match="must not be trained on"):
        shop.run("load", path)
    metadata.delete_exported_lists(shop.database)
    shop.run("load", path)
    with pytest.raises(ConflictError, match="would be trained on"):
        shop.run("export", "--to-neo4j")


def test_read_only_graph_gets_no_relationships(shop):
    schema_text = metadata.encode_schema(replace(metadata.read_state(shop.database).schema, writable=False))
    shop.database.transact(partial(metadata.update_state, schema=schema_text))
    with pytest.raises(ConflictError, match="writes = true"):
        shop.run("export", "--to-neo4j")
    assert read_relationships(shop) == []


def test_export_needs_a_destination(store):
    with pytest.raises(InvalidError, match="--out"):
        store.run("export")


def test_list_prints_properties_as_stored(shop):
    fields = [word for name in ("year", "price", "launched", "out_of_stock") for word in ("--fields", name)]
    row = shop.run("recommend", "c0", "--candidates", "p4", *fields).splitlines()[-1]
    assert row.split()[-4:] == ["1999", "4.5", "2020-01-14", "false"]
    assert shop.run("recommend", "c0", "--where", "year > 3000") == "The list is empty.\n"
