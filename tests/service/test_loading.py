"""Tables into Neo4j."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from support.loading import PLAYS
from support.processes import SHARED, WORKED_EXAMPLE, list_events, needs_shared
from support.sync import read_data
from whyldr.errors import ConflictError, InvalidError
from whyldr.service.loading import batches, stored_schema, sync
from whyldr.service.loading.pipeline import LoadRequest, load_source
from whyldr.settings import Settings
from whyldr.store.data import edge_writes, reads
from whyldr.store.records import load_reports, metadata


def read_elements(store):
    """The data, with Neo4j's own ids, so that a rewritten node or edge shows."""
    nodes = "MATCH (n) WHERE NOT labels(n)[0] STARTS WITH 'Whyldr' RETURN elementId(n) AS id, n ORDER BY id"
    edges = "MATCH ()-[edge]->() RETURN elementId(edge) AS id, properties(edge) AS edge ORDER BY id"
    return store.database.query(nodes) + store.database.query(edges)


def list_weights(store):
    rows = store.database.query("MATCH (u)-[e:INTERACTED]->(i) RETURN u.id + ' ' + i.id AS pair, e.weight AS weight")
    return sorted((row["pair"], row["weight"]) for row in rows)


def test_loading_twice_changes_nothing_and_logs_nothing(store):
    first = store.load(PLAYS)
    before = read_elements(store)
    reads.read_graph(store.database)  # turns the log on
    assert store.load(PLAYS) == first
    assert read_elements(store) == before
    assert metadata.read_state(store.database).position == 0


@pytest.mark.parametrize("edges_per_row", [0, 50], ids=["hubs", "leaves"])
def test_loading_more_adds_and_replaces_weights(store, monkeypatch, edges_per_row):
    monkeypatch.setattr(edge_writes, "EDGES_PER_ROW", edges_per_row)
    store.load(PLAYS)
    result = store.load("user,item,tag,plays\nann,x,jazz,9\nann,y,rock,1\nbob,x,pop,\ncy,x,pop,5\n")
    assert result["nodes"] == {"Annotation": 5, "Item": 2, "Tag": 3, "User": 3}
    assert result["edges"]["Annotation-[WITH]->Tag"] == 7
    assert list_weights(store) == [("ann x", 9), ("ann y", 1), ("bob x", 2), ("bob y", None), ("cy x", 5)]


def test_a_load_after_a_graph_read_goes_to_the_log(store):
    store.load(WORKED_EXAMPLE)
    graph = reads.read_graph(store.database)
    store.load("user,item,tag\nDan,Track1,upbeat\n")
    entries = list(metadata.read_log(store.database, graph.position, metadata.read_state(store.database).position))
    assert [change.columns for _, changes in entries for change in changes] == [
        {"user": ["Dan"], "resource": ["Track1"], "tags": [["upbeat"]], "time": [None]}
    ]


def test_a_bad_file_writes_nothing(store):
    with pytest.raises(InvalidError, match=r"table\.csv.*line 6.*many"):
        store.load(PLAYS + "cy,y,pop,many,\n")
    assert store.database.query("MATCH (n) RETURN n") == []


def get_settings(store):
    return Settings(home=store.home, NEO4J_URI=store.env["NEO4J_URI"], NEO4J_PASSWORD=store.env["NEO4J_PASSWORD"])


def interrupt_load(store, path):
    """After its first batch."""

    def interrupt(*_):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        load_source(get_settings(store), LoadRequest(str(path)), advance=interrupt)


def test_refused_load_is_reported_unless_it_is_a_dry_run(store):
    store.load(PLAYS)
    (path := store.home / "bad.csv").write_text(PLAYS + "cy,y,pop,many,\n")
    for options, expected_kinds in ((["--dry-run"], {"load"}), ([], {"load", "refusal"})):
        with pytest.raises(InvalidError) as refusal:
            store.run("load", path, *options)
        assert (reports := load_reports.read_reports(store.database)).keys() == expected_kinds
    assert (reports["refusal"].source, reports["refusal"].error) == (str(path), str(refusal.value))


@pytest.mark.parametrize("first_table", ["", "user,item,event_type\nann,x,view\n"], ids=["empty", "loaded"])
def test_overlapping_loads_equal_consecutive_ones(store, monkeypatch, first_table):
    (ratings := store.home / "ratings.csv").write_text("user,item,rating\nann,y,5\n")
    (posts := store.home / "posts.csv").write_text("user,item,tag\nbo,z,rock\n")
    begin_load, states = stored_schema.begin_load, []

    def load_other_source(*arguments):
        monkeypatch.undo()
        load_source(get_settings(store), LoadRequest(str(posts)))
        return begin_load(*arguments)

    for is_overlapping in (False, True):
        store.clear()
        if first_table:
            store.load(first_table)
        if is_overlapping:
            monkeypatch.setattr(stored_schema, "begin_load", load_other_source)
        else:
            store.run("load", posts)
        store.run("load", ratings)
        states.append((metadata.read_state(store.database), read_data(store)))
    assert states[0] == states[1]
    assert {"User-Annotation-Item", "User-[RATED]-Item"} <= set(states[1][0].schema.target)


def test_load_waits_for_a_sync(store, monkeypatch):
    """The sync plans to delete `y`, which the load uses."""
    store.load("user,item\nann,x\nann,y\n")
    (export := store.home / "export.csv").write_text("user,item\nann,x\n")
    (other := store.home / "other.csv").write_text("user,item\nbo,y\n")
    apply_plan, is_waiting, loads = sync.apply_plan, Event(), []

    def notify(note):
        if note.startswith("Waiting"):
            is_waiting.set()

    def start_load(*arguments):
        loads.append(pool.submit(load_source, get_settings(store), LoadRequest(str(other)), notify))
        assert is_waiting.wait(60)
        return apply_plan(*arguments)

    monkeypatch.setattr(sync, "apply_plan", start_load)
    with ThreadPoolExecutor() as pool:
        load_source(get_settings(store), LoadRequest(str(export), is_sync=True, is_confirmed=True))
        loads[0].result()
    assert list_weights(store) == [("ann x", None), ("bo y", None)]


def test_next_months_table_joins_the_one_relation_that_fits(store):
    (path := store.home / "dataset.toml").write_text(
        """
        types = { User = "U", Product = "R" }
        recommend = { target = "User-[BOUGHT]-Product" }
        edges = [{ file = "bought.csv", relation = "BOUGHT", from = "User:user", to = "Product:item" }]"""
    )
    (store.home / "bought.csv").write_text("user,item\nann,x\n")
    store.run("load", path)
    assert store.load("user,item,time\nann,y,2021-11-01\n")["edges"] == {"User-[BOUGHT]->Product": 2}
    store.run("load", table := store.home / "table.csv", "--set", "relation=RENTED")
    store.run("target", "bought", "rented")
    with pytest.raises(InvalidError, match="--set relation="):
        store.load("user,item\nbo,y\n")
    edges = store.run_json("load", table, "--set", "relation=bought")["edges"]
    assert edges == {"User-[BOUGHT]->Product": 3, "User-[RENTED]->Product": 1}


def test_target_command_replaces_only_the_target(store):
    store.load("user,item,event_type\nann,x,purchase\nann,y,view\nbo,x,view\n")
    expected = read_elements(store)
    assert store.run_json("target") == {"target": ["User-[PURCHASE]-Item"]}
    store.run("target", "view", "User-[PURCHASE]-Item")
    with pytest.raises(InvalidError, match="CLICK"):
        store.run("target", "CLICK")
    assert store.run_json("target") == {"target": ["User-[VIEW]-Item", "User-[PURCHASE]-Item"]}
    assert read_elements(store) == expected


def test_an_interrupted_load_is_completed_by_running_it_again(store, monkeypatch):
    monkeypatch.setattr(batches, "BATCH_ROWS", 2)
    (path := store.home / "table.csv").write_text(PLAYS)
    expected = store.run_json("load", path, "--dry-run")
    interrupt_load(store, path)
    assert store.run_json("status")["nodes"]["Annotation"] == 2
    with pytest.raises(ConflictError, match=r"table\.csv has not finished.*run it again"):
        store.run("train")
    result = store.load(PLAYS)
    assert {part: result[part] for part in ("nodes", "edges")} == {part: expected[part] for part in ("nodes", "edges")}
    assert store.run_json("status")["loading"] == []


def test_killed_load_of_a_renamed_file_can_be_abandoned(store):
    (path := store.home / "old-name.csv").write_text(PLAYS)
    interrupt_load(store, path)
    store.load(PLAYS)
    with pytest.raises(ConflictError, match="whyldr db abandon-loads"):
        metadata.read_state(store.database).require_loaded()
    assert "old-name.csv" in store.run("db", "abandon-loads")
    metadata.read_state(store.database).require_loaded()


@pytest.mark.parametrize("options", [[], ["--dry-run"]])
@pytest.mark.parametrize(("label", "earlier_table"), [("User", ""), ("Annotation", ""), ("Tag", "user,item\nann,x\n")])
def test_load_refuses_a_label_with_foreign_nodes(store, label, earlier_table, options):
    if earlier_table:
        store.load(earlier_table)
    store.database.query(f"CREATE (:{label} {{id: 'ann', name: 'Theirs'}})")
    expected = read_elements(store), metadata.read_state(store.database)
    (path := store.home / "plays.csv").write_text(PLAYS)
    with pytest.raises(ConflictError, match=f"labelled {label},.*init --from-neo4j"):
        store.run("load", path, *options)
    assert (read_elements(store), metadata.read_state(store.database)) == expected


def test_reset_drops_only_our_constraints(store):
    store.database.query("CREATE (:Invoice)")
    store.database.query("CREATE CONSTRAINT theirs FOR (n:Invoice) REQUIRE n.id IS UNIQUE")
    store.load(PLAYS)
    store.run("db", "reset", "--yes")
    assert store.database.query("SHOW CONSTRAINTS YIELD name") == [{"name": "theirs"}]
    store.database.query("DROP CONSTRAINT theirs")


def test_a_dry_run_gives_the_real_counts_and_writes_nothing(store):
    dry = store.run_json("load", "sample", "--dry-run")
    assert store.database.query("MATCH (n) RETURN n") == []
    assert dry == store.run_json("load", "sample")


def test_a_graph_read_is_the_same_in_chunks(store, monkeypatch):
    store.load(PLAYS)
    whole = reads.read_graph(store.database)
    monkeypatch.setattr(reads, "CHUNK_NODE_COUNT", 1)
    monkeypatch.setattr(reads, "MAX_UNCHUNKED_EDGES", 0)
    parts = reads.read_graph(store.database)
    assert whole.events["User-[INTERACTED]->Item"].sum_pairs(2, weighted=True).toarray().tolist() == [[4, 0], [2, 1]]
    assert list_events(parts) == list_events(whole)


def test_a_store_from_a_newer_version_is_left_alone(store):
    store.load(WORKED_EXAMPLE)
    store.database.query("MATCH (store:WhyldrStore) SET store.format = store.format + 1")
    before = read_elements(store)
    with pytest.raises(ConflictError, match="Upgrade whyldr"):
        store.load(PLAYS)
    assert read_elements(store) == before


@needs_shared
def test_lastfm(store):
    store.run("load", "lastfm", SHARED / "data/hetrec2011-lastfm-2k")
    rows = store.database.query("MATCH ()-[edge]->() RETURN type(edge) AS type, count(*) AS edges")
    counts = {row["type"]: row["edges"] for row in rows}
    assert counts == {"WITH": 186_479, "MADE": 71_064, "ON": 71_064, "LISTENED": 92_834, "FRIEND": 12_717}
    names = store.database.query("MATCH (n:Artist) RETURN count(*) - count(n.name) AS none, collect(n.name) AS all")[0]
    assert names["none"] == 390
    assert {'"Weird Al" Yankovic', "Björk"} <= set(names["all"])
    assert not metadata.holds_others_data(store.database)
