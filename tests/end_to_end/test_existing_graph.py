"""A graph that whyldr did not make: its own labels, directions and keys, and its irregularities."""

import csv
import re
import tomllib
from functools import partial

import numpy as np
import pytest
from support.processes import ROOT, run_process
from support.writes import commit_edit
from whyldr.errors import ConflictError, InvalidError
from whyldr.metapath import cypher, parser
from whyldr.service.serving import edits
from whyldr.service.serving.requests import Edge, Node, Pair, TaggedPost
from whyldr.store.data import reads
from whyldr.store.records import metadata

SHOP = """
CREATE (ann:Customer:Premium {customerId: 1, fullName: 'Ann'}), (bob:Customer {customerId: 2, fullName: 'Bob'}),
  (cy:Customer {customerId: 10.0, fullName: 'Cy'}), (di:Customer {customerId: 11}), (ed:Customer {customerId: 12}),
  (:Customer {customerId: 13}), (:Customer {customerId: 14}), (:Customer {customerId: 15}),
  (keyless:Customer), (text:Customer {customerId: '2'}), (twin:Customer {customerId: 7}), (:Customer {customerId: 7}),
  (tea:Product {sku: 'tea', title: 'Tea'}), (pot:Product {sku: 'pot', title: 'Pot'}),
  (cup:Product:`Gift idea` {sku: 'cup', title: 'Cup'}), (card:`Gift idea` {id: 'card'}),
  (blank:Product {sku: ''}), (bob)-[:WANTS]->(cup), (bob)-[:WANTS]->(card),
  (hot:Tag {name: 'Hot'}), (acme:Brand {code: 'acme'}), (acme)-[:MAKES]->(tea), (acme)-[:MAKES]->(pot),
  (ann)-[:BOUGHT {quantity: 2, at: date('1970-01-02')}]->(tea),
  (ann)-[:BOUGHT {quantity: 3, at: datetime('1970-01-03T00:00Z')}]->(tea), (ann)-[:BOUGHT {at: 5}]->(pot),
  (bob)-[:BOUGHT]->(tea), (cy)-[:BOUGHT]->(cup), (cy)-[:BOUGHT]->(blank), (di)-[:BOUGHT]->(cup),
  (keyless)-[:BOUGHT]->(tea), (keyless)-[:BOUGHT]->(cup), (text)-[:BOUGHT]->(cup),
  (twin)-[:BOUGHT]->(tea), (twin)-[:BOUGHT]->(cup),
  (ann)-[:KNOWS]->(bob), (bob)-[:KNOWS]->(ann), (bob)-[:KNOWS]->(twin), (twin)-[:KNOWS]->(cy), (cy)-[:KNOWS]->(cy),
  (ann)-[:WROTE]->(first:Review)-[:ABOUT]->(pot), (first)-[:TAGGED]->(hot), (first)-[:TAGGED]->(hot),
  (ed)-[:WROTE]->(second:Review)-[:ABOUT]->(cup), (second)-[:TAGGED]->(hot)"""


@pytest.fixture
def shop(store):
    """The graph, and its drafted file, not yet loaded."""
    for row in store.database.query("SHOW CONSTRAINTS YIELD name WHERE name STARTS WITH 'whyldr_key'"):
        store.database.query(f"DROP CONSTRAINT {cypher.quote(row['name'])}")
    store.database.query(SHOP)
    store.run("init", "--from-neo4j", store.home)
    return store


def load(shop, *replacements):
    text = (file := shop.home / "dataset.toml").read_text()
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    file.write_text(text)
    return shop.run_json("load", file)


def read_foreign_elements(shop):
    """All that is not whyldr's: nodes, edges and indexes."""
    queries = [
        "MATCH (n) WHERE NOT labels(n)[0] STARTS WITH 'Whyldr' RETURN elementId(n) AS id, labels(n), n ORDER BY id",
        "MATCH ()-[e:!WHYLDR_BLENDS]->() RETURN elementId(e) AS id, properties(e) ORDER BY id",
        "SHOW INDEXES YIELD name, labelsOrTypes WHERE NOT coalesce(labelsOrTypes[0], '') STARTS WITH 'Whyldr'",
    ]
    return list(map(shop.database.query, queries))


def write(shop, edit, *arguments):
    return commit_edit(shop.database, partial(edit, *arguments)).applied


def build_edges(source, target, kind=Edge, **values):
    return [kind.model_validate({"relation": "BOUGHT", "from": source, "to": target, **values})]


def test_the_draft_finds_keys_names_and_the_target(shop):
    draft = tomllib.loads((shop.home / "dataset.toml").read_text())
    assert draft["types"] == {
        "Brand": {"letter": "B", "key": "code"},
        "Customer": {"letter": "U", "key": "customerId", "integer": True, "name": "fullName"},
        "Gift idea": {"letter": "G", "key": "", "name": "title"},
        "Product": {"letter": "R", "key": "sku", "name": "title"},
        "Review": {"letter": "A", "key": "", "annotation": ["WROTE", "ABOUT", "TAGGED"]},
        "Tag": {"letter": "T", "key": "name"},
    }
    assert draft["recommend"]["target"] == ["Customer-[BOUGHT]->Product", "Customer-[WROTE]->Review-[ABOUT]->Product"]
    bought = {"relation": "BOUGHT", "from": "Customer", "to": "Product", "weight": "quantity", "time": "at"}
    assert bought in draft["graph"]["relations"]
    assert metadata.read_state(shop.database).schema is None


def test_from_draft_to_lists_to_reset_their_graph_is_untouched(shop):
    before = read_foreign_elements(shop)
    load(shop)
    shop.run("train")
    first = shop.run_json("recommend", "2", "--explain")["items"][0]
    assert (first["id"], first["name"]) == ("pot", "Pot")
    schema = metadata.read_state(shop.database).schema
    assert any(reason["paths"] for reason in first["why"])
    assert shop.database.query(cypher.build_walks_query([(parser.parse_metapath("UR", schema), ["2", "tea"])], schema))
    assert shop.run_json("recommend", "02")["source"] == "trending"
    assert read_foreign_elements(shop) == before

    shop.database.query("MATCH (c:Customer {customerId: 2}), (p:Product {sku: 'pot'}) CREATE (c)-[:BOUGHT]->(p)")
    shop.run("train")
    assert [item["id"] for item in shop.run_json("recommend", "2")["items"]] == ["cup"]

    before = read_foreign_elements(shop)
    shop.run("db", "reset", "--yes")
    assert read_foreign_elements(shop) == before
    assert shop.database.query("MATCH (n) WHERE labels(n)[0] STARTS WITH 'Whyldr' RETURN n") == []


def test_irregular_data_is_counted_and_read_as_stated(shop):
    notes = "\n".join(load(shop)["notes"])
    assert "Customer: nodes left out, as they have no integer in 'customerId': 2." in notes
    assert "Customer: nodes left out, as they share their 'customerId': 2." in notes
    assert "Customer-[BOUGHT]->Product: parallel edges, read as events of one pair: 1." in notes
    graph = reads.read_graph(shop.database)
    assert list(graph.nodes["Customer"].ids) == ["1", "10", "11", "12", "13", "14", "15", "2"]
    assert list(graph.nodes["Product"].ids) == ["cup", "pot", "tea"]
    assert graph.count_nodes("Gift idea") == 2
    events = graph.events["Customer-[BOUGHT]->Product"].select_rows(np.array([0]))
    assert events.sum_pairs(3, weighted=True).toarray().tolist() == [[0, 1, 5]]
    assert events.nodes.tolist() == [1, 2, 2]
    assert events["time"][events.mark_pair_ends()].tolist() == [5, 2 * 86_400]


def test_projections_agree_with_the_whole_path_query_and_can_be_drawn(shop):
    load(shop)
    schema = metadata.read_state(shop.database).schema
    for text in ("RUR", "UUU", "UTR", "G-U-R-B", "Product-[BOUGHT]-Customer-[BOUGHT]-Product"):
        path = parser.parse_metapath(text, schema)
        shop.run("project", text, "--out", out := shop.home / "walks.csv")
        with out.open() as file:
            projected = sorted((row["source"], row["target"], int(row["walks"])) for row in csv.DictReader(file))
        walked = sorted(tuple(row.values()) for row in shop.database.query(cypher.build_path_query(path, schema)))
        assert projected == walked != [], text
        assert any(
            shop.database.query(cypher.build_visualization_query(path, schema, source)) for source, _, _ in walked
        ), text


def test_writes_and_tables_are_refused_until_the_file_allows_them(shop):
    load(shop)
    before = read_foreign_elements(shop)
    with pytest.raises(ConflictError, match="writes = true"):
        write(shop, edits.delete_node, "Customer", "1")
    with pytest.raises(ConflictError, match="writes = true"):
        shop.load("user,item\n1,cup\n")
    assert read_foreign_elements(shop) == before


def test_writes_use_their_keys(shop):
    assert any("CREATE INDEX" in note for note in load(shop, ("writes = false", "writes = true"))["notes"])
    indexes = read_foreign_elements(shop)[2]
    assert write(shop, edits.put_edges, build_edges("10", "tea", weight=4) + build_edges("99", "tea"))
    assert not write(shop, edits.put_edges, build_edges("10", "tea", weight=4) + build_edges("1", "tea"))
    assert write(shop, edits.put_node, "Customer", "99", Node(name="Flo"))
    assert write(shop, edits.delete_edges, build_edges("1", "tea", Pair))
    assert write(shop, edits.delete_node, "Customer", "2")
    shop.load("user,item,title\n99,mug,Mug\n")
    rows = shop.database.query(
        "MATCH (c:Customer)-[e]->(p:Product) WHERE c.fullName IS NOT NULL AND p.title IN ['Tea', 'Mug'] "
        "RETURN c.customerId, c.fullName, e.quantity, p.sku ORDER BY c.customerId, p.sku"
    )
    actual = [tuple(row.values()) for row in rows]
    assert actual == [(10, "Cy", 4, "tea"), (99, "Flo", None, "mug"), (99, "Flo", None, "tea")]
    assert read_foreign_elements(shop)[2] == indexes

    before = read_foreign_elements(shop)
    with pytest.raises(ConflictError, match="Several Customer nodes have the customerId 7"):
        write(shop, edits.put_edges, build_edges("7", "pot"))
    with pytest.raises(InvalidError, match="whole number"):
        write(shop, edits.put_edges, build_edges("01", "pot"))
    with pytest.raises(InvalidError, match=r"line 3.*whole number"):
        shop.load("user,item\n1,cup\n007,cup\n")
    with pytest.raises(ConflictError, match="Review"):
        write(shop, edits.put_annotations, [TaggedPost(user="1", resource="cup", tags=["Hot"])], str)
    with pytest.raises(ConflictError, match="Review"):
        shop.load("user,item,tag\n1,cup,Hot\n")
    assert read_foreign_elements(shop) == before
    assert not metadata.read_state(shop.database).loading


def test_a_wrong_description_is_refused_or_noted(shop):
    with pytest.raises(InvalidError, match="No Product has its own text in 'code'"):
        load(shop, ('"sku"', '"code"'))
    assert metadata.read_state(shop.database).schema is None
    actual = load(shop, ('key = "code", name', 'key = "sku", name'), ('"MAKES"', '"MADE"'))
    assert (
        "Brand-[MADE]->Product: the graph has no such edges. Check the spelling and the direction." in actual["notes"]
    )
    with pytest.raises(InvalidError, match=r"key = 'sku'.*db reset"):
        load(shop, ('key = "sku"', 'key = "title"'))


def test_the_manuals_example_loads(shop):
    example = re.search(r"```toml\n(.*?)```", (ROOT / "docs/existing-graph.md").read_text(), re.DOTALL)[1]
    (shop.home / "dataset.toml").write_text(example)
    dry_run_result = shop.run_json("load", shop.home, "--dry-run")
    assert metadata.read_state(shop.database).schema is None
    assert load(shop) == dry_run_result
    assert dry_run_result["edges"]["Customer-[BOUGHT]->Product"] == 12


def test_a_routing_address_and_a_wrong_password(shop):
    uri = shop.database.address.uri.replace("bolt://", "neo4j://")
    assert "Customer (U)" in shop.run("load", shop.home, NEO4J_URI=uri)
    wrong = shop.env | {"NEO4J_URI": uri, "NEO4J_PASSWORD": "not-the-password"}
    result = run_process(wrong, "init", "--from-neo4j", shop.home / "other")
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert "Check NEO4J_USERNAME and NEO4J_PASSWORD" in result.stderr
