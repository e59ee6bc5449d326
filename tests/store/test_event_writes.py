"""Events in Neo4j and in the log: loads, live writes, parallel relationships and the migration of layout 1."""

import time
from datetime import UTC, datetime
from functools import partial

import orjson
import pytest
from support.writes import commit_edit
from whyldr.errors import InvalidError
from whyldr.service.loading import batches
from whyldr.service.serving import edits
from whyldr.service.serving.requests import Edge, Node, TaggedPost
from whyldr.store import migrations
from whyldr.store.data import edge_writes, reads
from whyldr.store.records import metadata

JANUARY = "user,item,quantity,time\nann,a,1,10\nann,a,2,20\nbob,a,1,10\n"
EVENT_COLUMNS = ("source", "target", "weight", "time", "basket")


def read_edges(store):
    query = "MATCH (u:User)-[e]->(i) RETURN u.id AS id, properties(e) AS edge ORDER BY id, id(e)"
    return [(row["id"], row["edge"]) for row in store.database.query(query)]


def put_edge(store, relation="INTERACTED", user="ann", **values):
    """The logged events."""
    edge = Edge.model_validate({"relation": relation, "from": user, "to": "a", **values})
    changes = commit_edit(store.database, partial(edits.put_edges, [edge])).applied
    return [row[2:] for change in changes for row in list_events(change)]


def list_events(change):
    return list(zip(*(change.columns[name] for name in EVENT_COLUMNS), strict=True))


def start_logging(store):
    metadata.run_locked(store.database, lambda transaction, _: metadata.update_state(transaction, logging=True))


def read_log(store):
    entries = metadata.read_log(store.database, 0, metadata.read_state(store.database).position)
    return [row for _, changes in entries for change in changes for row in list_events(change)]


@pytest.mark.parametrize("edges_per_row", [0, 50], ids=["hubs", "leaves"])
def test_later_file_adds_events_and_logs_only_changed_pairs(store, monkeypatch, edges_per_row):
    monkeypatch.setattr(edge_writes, "EDGES_PER_ROW", edges_per_row)
    monkeypatch.setattr(batches, "BATCH_ROWS", 1)
    store.load(JANUARY)
    start_logging(store)
    for table in ("user,item,quantity,time,order_id\nann,a,-1,30,o3\n", JANUARY):
        store.load(table)
    arrays = {"event_weights": [1, 2, -1], "event_times": [10, 20, 30], "event_baskets": ["", "", "o3"]}
    assert read_edges(store) == [("ann", {"weight": 2, "time": 30} | arrays), ("bob", {"weight": 1, "time": 10})]
    assert read_log(store) == [("ann", "a", 1, 10, None), ("ann", "a", 2, 20, None), ("ann", "a", -1, 30, "o3")]


def test_untimed_write_is_an_event_at_its_arrival_and_in_the_next_export(store):
    store.load(JANUARY)
    now = pytest.approx(time.time(), abs=60)
    assert put_edge(store, weight=1) == [(1, 10, None), (2, 20, None), (1, now, None)]
    assert put_edge(store, weight=1) == put_edge(store) == []
    assert put_edge(store, user="cy") == [(None, now, None)]
    assert put_edge(store, user="cy") == []
    assert put_edge(store, user="bob", basket_id=7)[1:] == [(None, now, "7")]
    assert put_edge(store, user="bob", basket_id=7) == []
    assert put_edge(store, user="bob", basket_id=7, time=30) == [(1, 10, None), (1, 30, "7")]
    export_time = int(time.time()) - 5
    for _ in range(2):
        store.load(f"{JANUARY}ann,a,1,{export_time}\ncy,a,1,{export_time}\n")
        edges = dict(read_edges(store))
        assert edges["ann"]["event_times"] == [10, 20, export_time]
        assert edges["cy"] == {"weight": 1, "time": export_time}


def test_fractions_of_a_second_are_stored_and_read(store):
    store.load(JANUARY)
    for moment in ("2024-01-31 10:00:00.1+01", "2024-01-31T09:00:00.900Z", "20240131"):
        put_edge(store, user="cy", time=moment)
    times = reads.read_graph(store.database).events["User-[INTERACTED]->Item"]["time"]
    assert times[-3:].tolist() == [1706659200, 1706691600.1, 1706691600.9]


def test_rating_from_the_future_blocks_no_later_one(store):
    store.load("user,item,rating,time\nann,a,5,2072-01-01\nbob,a,5,2020-01-01\n")
    now = pytest.approx(time.time(), abs=60)
    assert put_edge(store, "RATED", "bob", weight=4, time="2072-01-01") == [(4, now, None)]
    for user in ("ann", "bob"):
        assert put_edge(store, "RATED", user, weight=1) == [(1, now, None)]


def test_large_and_small_log_entries_are_read_in_order(store, monkeypatch):
    store.load(JANUARY)
    start_logging(store)
    for user in ("x", "y" * 500, "z"):
        put_edge(store, user=user)
    monkeypatch.setattr(metadata, "LOG_PAGE_SIZE", 2)
    monkeypatch.setattr(metadata, "MAX_PAGED_ENTRY_BYTES", 400)
    assert [row[0] for row in read_log(store)] == ["x", "y" * 500, "z"]
    metadata.trim_log(store.database, 2)
    assert [row[0] for row in read_log(store)] == ["z"]


def test_old_export_does_not_overwrite_live_rating(store):
    store.load(table := "user,item,rating,time\nann,a,5,10\n")
    assert put_edge(store, "RATED", weight=1)
    store.load(table)
    assert read_edges(store)[0][1]["weight"] == 1
    with pytest.raises(InvalidError, match="`weight` must be 0 to 5, not 50"):
        put_edge(store, "RATED", weight=50)


def test_annotation_is_stamped_only_when_it_changes(store):
    def put_post(**values):
        post = TaggedPost(user="ann", resource="a", **values)
        return [
            change.columns["time"]
            for change in commit_edit(store.database, partial(edits.put_annotations, [post], str)).applied
            if change.action == "annotations"
        ]

    store.load("user,item,tag,time\nann,a,jazz,10\n")
    assert put_post(tags=["jazz"]) == put_post(time=5) == []
    assert put_post(tags=["pop"], time=5) == [[10]]
    assert put_post(tags=["rock"]) == [[pytest.approx(time.time(), abs=60)]]


def test_dates_are_temporal_values(store):
    (store.home / "t.csv").write_text("item,added\na,2024-03-01\n")
    (store.home / "dataset.toml").write_text('nodes = [{ file = "t.csv", id = "Item:item", time = "added" }]')
    store.load(JANUARY)
    start_logging(store)
    for _ in range(2):
        store.run("load", store.home)
    commit_edit(store.database, partial(edits.put_node, "Item", "b", Node(properties={"time": "2024-03-02"})))
    dates = [
        row["time"].to_native() for row in store.database.query("MATCH (i:Item) RETURN i.time AS time ORDER BY time")
    ]
    assert dates == [datetime(2024, 3, day, tzinfo=UTC) for day in (1, 2)]
    logged = [changes[0].columns["properties"] for _, changes in metadata.read_log(store.database, 0, 9)]
    assert logged == [[{"time": f"2024-03-0{day}T00:00:00+00:00"}] for day in (1, 2)]


def test_parallel_relationships_are_events_and_none_is_deleted(store):
    store.database.query("""
        CREATE (u:User {id: 'ann'}), (i:Item {id: 'a'}), (u)-[:BOUGHT {weight: 2, time: 10, note: 'x'}]->(i),
          (u)-[:BOUGHT {weight: 3, time: 20}]->(i),
          (u)-[:RATED {stars: 9, time: 10}]->(i), (u)-[:RATED {stars: 2, time: 20}]->(i)""")
    store.run("init", "--from-neo4j", store.home)
    path = store.home / "dataset.toml"
    assert 'rating = "stars"\nscale = [0.0, 10.0]' in path.read_text()
    path.write_text(path.read_text().replace("writes = false", "writes = true"))
    store.run("load", path)
    assert len(put_edge(store, "BOUGHT", weight=1, time=30)) == 3
    assert put_edge(store, "BOUGHT", weight=4, time=10)[0] == (4, 10, None)
    assert put_edge(store, "RATED", weight=5, time=15) == []
    assert put_edge(store, "RATED", weight=6, time=25) == [(6, 25, None)]
    assert sorted((edge for _, edge in read_edges(store)), key=lambda edge: edge.get("weight") or edge["stars"]) == [
        {"weight": 1, "time": 30}, {"weight": 3, "time": 20}, {"weight": 4, "time": 10, "note": "x"},
        {"stars": 6, "time": 25}, {"stars": 9, "time": 10},
    ]  # fmt: skip
    assert put_edge(store, "BOUGHT", weight=7) and not put_edge(store, "BOUGHT", weight=7)
    assert sorted(edge["weight"] for _, edge in read_edges(store) if "weight" in edge) == [1, 3, 4, 7]


@pytest.mark.parametrize("summed", ["user,item,quantity,time\nann,a,3,20\n", "user,item,quantity\nann,a,3\n"])
def test_reload_itemizes_a_summed_weight(store, summed):
    store.load(summed)
    store.load(JANUARY)
    assert read_edges(store)[0][1] == {"weight": 3, "time": 20, "event_weights": [1, 2], "event_times": [10, 20]}


def test_interrupted_migration_resumes(store, monkeypatch):
    store.load("user,item,quantity,time\nann,a,3,20\nbob,a,1,10\n")
    # Layout 1 logged the rows as sent, where a null kept the stored value.
    columns = [{"source": [user], "target": ["a"], "weight": [None], "time": [None]} for user in ("ann", "gone", "bob")]
    entries = [
        orjson.dumps([{"action": "edges", "name": "User-[INTERACTED]->Item", "columns": own}]) for own in columns
    ]
    store.database.query(
        """MATCH (s:WhyldrStore) SET s.format = 1, s.position = 3, s.schema = replace(s.schema, ',"timed":true', '')
        FOREACH (i IN range(1, 3) | CREATE (:WhyldrChange {position: i, changes: $entries[i - 1]}))""",
        entries=entries,
    )
    monkeypatch.setattr(migrations, "ROWS_PER_STEP", 1)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(migrations, "detect_times", lambda *_: 1 / 0)
        migrations.migrate_store(store.database)
    assert store.database.query("MATCH (s:WhyldrStore) RETURN s.format AS f, s.migrated AS m") == [{"f": 1, "m": 2}]
    migrations.migrate_store(store.database)
    assert metadata.read_state(store.database).schema.relations[0].timed
    assert read_log(store) == [("ann", "a", 3, 20, None), ("gone", "a", None, None, None), ("bob", "a", 1, 10, None)]
