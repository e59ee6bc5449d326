"""`whyldr load --sync`: the store ends up as a first load of the files would leave it."""

import pytest
from support.sync import DATASET, MONDAY, build_edges, export_tables, format_now, post_events, read_data, write_live
from whyldr.errors import ConflictError, InvalidError
from whyldr.graph.changes import Change
from whyldr.schema.schema import build_annotation_id
from whyldr.service.loading import batches, stored_schema
from whyldr.store.data import writes
from whyldr.store.records import load_reports, metadata

TUESDAY = {
    "films": "a,Alien,,2020-01-01,horror b,Brazil!,1985,2020-02-02,drama d,Dune,2021,2020-01-04,drama",
    "tags": "ann,a,space,2021-01-01 bo,b,odd,2021-01-01 di,d,sand,2021-01-06",
    "ratings": "ann,a,2,2021-01-04 bo,b,4,2021-01-05 di,d,5,2021-01-06",
    "views": "ann,a,2021-01-02,v2 bo,b,2021-01-01, bo,b,2021-01-06,",
    "friends": "ann,bo di,bo",
}


def get_counts(result):
    return {name.split("[")[-1].split("]")[0]: tuple(row.values()) for name, row in result["changes"].items()}


@pytest.fixture
def expected(store):
    """A first load of Tuesday's tables. The store is left with Monday's."""
    store.run("load", export_tables(store, TUESDAY))
    data = read_data(store)
    store.clear()
    store.run("load", export_tables(store, MONDAY))
    return data


def test_sync_equals_a_first_load_and_a_repeat_changes_nothing(store, expected):
    before, path = read_data(store), export_tables(store, TUESDAY)
    assert get_counts(store.run_json("load", path, "--sync", "--dry-run")) == {
        "Film": (1, 2, 1, 0),
        "Genre": (1, 0, 1, 0),
        "User": (1, 0, 1, 0),
        "Tag": (1, 0, 1, 0),
        "Annotation": (1, 1, 1, 0),
        "IN": (2, 0, 2, 0),
        "RATED": (1, 1, 2, 0),
        "VIEWED": (0, 2, 1, 0),
        "FRIEND": (1, 0, 1, 0),
    }
    with pytest.raises(ConflictError, match=r"2 of the 4 pairs of User-\[RATED\]->Film.*--yes"):
        store.run("load", path, "--sync")
    assert read_data(store) == before
    changes = store.run_json("load", path, "--sync", "--yes")["changes"]
    assert read_data(store) == expected
    reports = load_reports.read_reports(store.database)
    assert reports["sync"].changes == changes and "2 of the 4 pairs" in reports["refusal"].error
    assert set(get_counts(store.run_json("load", path, "--sync")).values()) == {(0, 0, 0, 0)}
    assert not metadata.holds_others_data(store.database)
    store.clear()
    store.run("load", path, "--sync")
    assert read_data(store) == expected


def test_interrupted_sync_is_completed_by_a_repeat(store, expected, monkeypatch):
    path, apply_changes, call_count = export_tables(store, TUESDAY), writes.apply_changes, 0

    def fail_every_fourth_batch(*arguments, **options):
        nonlocal call_count
        result, call_count = apply_changes(*arguments, **options), call_count + 1
        if call_count % 4 == 0:
            raise OSError("interrupted")
        return result

    monkeypatch.setattr(writes, "apply_changes", fail_every_fourth_batch)
    monkeypatch.setattr(batches, "BATCH_ROWS", 1)
    for _ in range(20):
        try:
            store.run("load", path, "--sync", "--yes")
            break
        except OSError:
            assert metadata.read_state(store.database).loading
    assert call_count > 16
    assert (read_data(store), metadata.read_state(store.database).loading) == (expected, [])


def test_http_writes_after_the_export_are_kept_until_a_later_export(store):
    store.run("load", export_tables(store, MONDAY))
    write_live(
        store,
        build_edges("RATED", "ed new", "ann b", weight=[5, 4]),
        Change("delete edges", "User-[FRIEND]->User", {"source": ["bo"], "target": ["ann"]}),
        Change("delete nodes", "Annotation", {"id": [build_annotation_id("bo", "b")]}),
        Change("nodes", "Film", {"id": ["a"], "properties": [{"year": 1980}]}),
        Change("annotations", "Annotation", {"user": ["ann"], "resource": ["a"], "tags": [["x"]], "time": [None]}),
        Change("delete nodes", "Film", {"id": ["c"]}),
    )
    edited = read_data(store)
    path = export_tables(store, MONDAY)  # a copy, with a new modification time
    assert get_counts(store.run_json("load", path, "--sync"))["RATED"] == (0, 0, 0, 3)
    assert read_data(store) == edited

    export_tables(store, {"views": f"{MONDAY['views']} bo,a,{format_now()},"})
    store.run("load", path, "--sync", "--yes")
    synced = read_data(store)
    store.clear()
    store.run("load", path)
    assert synced == read_data(store)


@pytest.mark.parametrize("offset_seconds", [None, 27 * 86_400])
def test_copied_export_with_no_times_or_a_misdated_event_keeps_the_writes(store, offset_seconds):
    time = format_now(offset_seconds) if offset_seconds else ""
    table = f"user,item,time\nann,a,{time}\nbo,a,{time and '2020-01-01'}\n"
    store.load(table)
    write_live(store, build_edges("INTERACTED", "cy b", item_label="Item"))
    expected = read_data(store)
    (path := store.home / "copy.csv").write_text(table)
    assert "--as-of" in store.run_json("load", path, "--sync", "--yes")["notes"][-1]
    assert read_data(store) == expected
    store.run("load", path, "--sync", "--yes", "--as-of", "now")
    assert not any("cy" in row for row in read_data(store))


@pytest.mark.parametrize("options", [[], ["--sync", "--yes"]], ids=["load", "sync"])
@pytest.mark.parametrize("is_stored", [True, False], ids=["stored", "not yet stored"])
def test_what_http_deleted_later_does_not_come_back(store, monkeypatch, options, is_stored):
    deletions = [
        Change("delete edges", "User-[VIEWED]->Film", {"source": ["bo"], "target": ["b"]}),
        Change("delete edges", "User-[FRIEND]->User", {"source": ["di"], "target": ["bo"]}),
        Change("delete nodes", "Annotation", {"id": [build_annotation_id("bo", "b")]}),
        Change("delete nodes", "Film", {"id": ["d"]}),
        Change("delete nodes", "Tag", {"id": ["space"]}),
    ]
    store.run("load", export_tables(store, TUESDAY))
    write_live(store, *deletions)
    expected = {row for row in read_data(store) if not row.startswith(("User", "Tag"))}
    if not is_stored:
        store.clear()
        store.run("load", export_tables(store, dict.fromkeys(TUESDAY, "") | {"ratings": "ann,a,2,2021-01-04"}))
        write_live(store, *deletions)
    monkeypatch.setattr(metadata, "LIVE_WRITE_RETENTION_SECONDS", 0)
    metadata.trim_log(store.database, 0)
    store.run("load", path := export_tables(store, TUESDAY), *options)
    assert {row for row in read_data(store) if not row.startswith(("User", "Tag"))} == expected
    store.run("load", path, *options, "--as-of", "now")
    assert any("Dune" in row for row in read_data(store))


def test_sync_that_could_undo_expired_writes_is_refused(store, monkeypatch):
    store.run("load", path := export_tables(store, MONDAY))
    write_live(store, build_edges("VIEWED", "bo a"))
    monkeypatch.setattr(metadata, "LIVE_WRITE_RETENTION_SECONDS", 0)
    metadata.trim_log(store.database, 0)
    expected = read_data(store)
    with pytest.raises(ConflictError, match=r"no longer recorded.*--as-of"):
        store.run("load", path, "--sync", "--yes")
    assert read_data(store) == expected
    assert get_counts(store.run_json("load", path, "--sync", "--yes", "--as-of", "now"))["VIEWED"] == (0, 0, 1, 0)


def test_catalog_with_no_times_is_refused_only_after_expired_writes_to_the_catalog(store, monkeypatch):
    def sync_price(price, *options):
        metadata.trim_log(store.database, 0)
        (store.home / "items.csv").write_text(f"item,price\na,{price}\nb,1\n")
        store.run("load", path, "--sync", *options)

    def read_price():
        return store.database.query("MATCH (item:Item {id: 'a'}) RETURN item.price AS price")[0]["price"]

    store.load("user,item\nann,a\nbo,b\n")
    (path := store.home / "catalog.toml").write_text(
        'nodes = [{ file = "items.csv", id = "Item:item", properties = { price = "number" } }]'
    )
    monkeypatch.setattr(metadata, "LIVE_WRITE_RETENTION_SECONDS", 0)
    write_live(store, build_edges("INTERACTED", "cy b", item_label="Item"))
    sync_price(2)
    assert read_price() == 2
    write_live(store, Change("nodes", "Item", {"id": ["a"], "properties": [{"price": 3}]}))
    with pytest.raises(ConflictError, match=r"no longer recorded.*--as-of"):
        sync_price(2)
    assert read_price() == 3
    sync_price(2, "--as-of", "now")
    assert read_price() == 2


@pytest.mark.parametrize("options", [[], ["--sync"]], ids=["load", "sync"])
def test_live_event_and_its_exported_row_are_one_event(store, options):
    """The export also has an older event of that pair, which HTTP never sent."""
    store.run("load", export_tables(store, MONDAY))
    event_time = format_now(-2)
    write_live(store, build_edges("VIEWED", "bo b"))
    path = export_tables(store, {"views": f"{MONDAY['views']} bo,b,2021-02-01, bo,b,{event_time},"})
    for _ in range(2):
        store.run("load", path, *options)
        query = "MATCH ({id: 'bo'})-[edge:VIEWED]->({id: 'b'}) RETURN edge.weight AS count"
        assert store.database.query(query) == [{"count": 3}]


def test_http_write_during_a_sync_is_kept(store, monkeypatch):
    store.run("load", export_tables(store, MONDAY))
    begin_load = stored_schema.begin_load

    def write_after_planning(*arguments):
        write_live(store, build_edges("RATED", "cy c", weight=[5]))
        return begin_load(*arguments)

    monkeypatch.setattr(stored_schema, "begin_load", write_after_planning)
    store.run("load", export_tables(store, TUESDAY), "--sync", "--yes")
    assert store.database.query("MATCH ({id: 'cy'})-[edge]-({id: 'c'}) RETURN edge.weight AS stars") == [{"stars": 5}]


def test_sync_leaves_what_the_source_has_no_table_for(store):
    store.run("load", export_tables(store, MONDAY))
    write_live(store, Change("nodes", "Film", {"id": ["a"], "properties": [{"hidden": True}]}))
    before, path = read_data(store), export_tables(store, MONDAY | {"views": "ann,a,2021-01-01,v1 ann,a,2021-01-02,v2"})
    lines = [line for line in DATASET.splitlines() if ".csv" not in line or "views.csv" in line]
    path.write_text("\n".join(lines))
    store.run("load", path, "--sync", "--yes")
    assert {row.split()[0] for row in before ^ read_data(store)} == {"VIEWED"}
    store.run("load", export_tables(store, MONDAY), "--sync")
    assert read_data(store) == before


def test_export_cut_off_in_time_needs_confirmation(store):
    views = [f"ann,a,2021-01-{day:02},v{day}" for day in range(1, 11)]
    store.run("load", export_tables(store, MONDAY | {"views": " ".join(views)}))
    with pytest.raises(ConflictError, match="3 of the 10 events"):
        store.run("load", export_tables(store, {"views": " ".join(views[:7])}), "--sync")
    store.run("load", export_tables(store, {"views": " ".join(views[:8])}), "--sync")


def test_invalid_options_are_refused(store):
    path = export_tables(store, MONDAY)
    with pytest.raises(InvalidError, match="options of --sync"):
        store.run("load", path, "--yes")
    with pytest.raises(InvalidError, match="in the future"):
        store.run("load", path, "--sync", "--as-of", format_now(3_600))
    assert read_data(store) == set()
    store.run("load", path, "--sync", "--as-of", "2021-01-01T00:00Z")
    assert read_data(store)


def test_sync_deletes_relation_whose_value_left_the_column(store):
    def write_table(name, rows):
        (path := store.home / name).write_text("\n".join(rows.split()))
        return path

    store.run("load", write_table("monday.csv", "user,item,event_type ann,a,purchase bo,a,view cy,b,view"))
    store.run("load", write_table("ratings.csv", "user,item,rating bo,a,5"))
    path = write_table("tuesday.csv", "user,item,event_type ann,a,purchase")
    with pytest.raises(ConflictError, match=r"2 of the 2 pairs of User-\[VIEW\]->Item"):
        store.run("load", path, "--sync")
    store.run("load", path, "--sync", "--yes")
    edges = store.database.query("MATCH (a:User)-[edge]->() RETURN a.id AS user, type(edge) AS type ORDER BY user")
    assert edges == [{"user": "ann", "type": "PURCHASE"}, {"user": "bo", "type": "RATED"}]
    assert store.database.query("MATCH (a:User {id: 'cy'}) RETURN a") == []
    store.run("load", path, "--sync")  # an empty relation needs no confirmation


@pytest.mark.parametrize("options", [[], ["--sync", "--yes", "--as-of", "now"]], ids=["load", "sync"])
def test_rows_of_a_merged_user_follow_the_new_id(store, options):
    path = export_tables(store, MONDAY | {"tags": f"{MONDAY['tags']} cy,a,odd,2021-01-03"})
    store.run("load", path)
    store.run("users", "merge", "ann", "--from", "cy")
    expected = read_data(store)
    assert "merged users" in store.run_json("load", path, *options)["notes"][-1]
    assert read_data(store) == expected
    export_tables(store, {"views": f"{MONDAY['views']} cy,b,2021-03-01,"})
    store.run("load", path, *options)
    assert [row.split(" [(")[0] for row in read_data(store) - expected] == ["VIEWED ['ann', 'b']"]


def test_pair_deleted_before_a_merge_does_not_come_back(store):
    store.run("load", path := export_tables(store, MONDAY))
    write_live(store, Change("delete edges", "User-[VIEWED]->Film", {"source": ["cy"], "target": ["c"]}))
    store.run("users", "merge", "ann", "--from", "cy")
    expected = read_data(store)
    store.run("load", path)
    assert read_data(store) == expected


def test_sync_keeps_visitors_and_the_relations_that_events_added(store):
    (path := store.home / "dataset.toml").write_text(
        """
        types = { User = "U", Item = "R" }
        recommend = { target = "User-[BOUGHT]-Item" }
        nodes = [{ file = "customers.csv", id = "User:user", name = "name" }]
        edges = [{ file = "orders.csv", relation = "BOUGHT", from = "User:user", to = "Item:item" }]"""
    )
    (store.home / "orders.csv").write_text("user,item\nann,x\n")
    (customers := store.home / "customers.csv").write_text("user,name\nann,Ann\nbo,Bo\n")
    store.run("load", path)
    post_events(store, [{"user": user, "item": "y", "type": "view"} for user in ("ann", "bo", "cookie")])
    customers.write_text("user,name\nann,Ann\n")
    store.run("load", path, "--sync", "--yes", "--as-of", "now")
    rows = store.database.query("MATCH (user)-[:VIEW]->() RETURN user.id AS id ORDER BY id")
    assert rows == [{"id": "ann"}, {"id": "cookie"}]
    assert metadata.read_state(store.database).schema.has_relation_type("VIEW")


def test_tag_keeps_its_first_spelling_until_a_sync_deletes_it(store):
    def list_tags():
        return store.database.query("MATCH (tag:Tag) RETURN tag.id AS id, tag.name AS name")

    store.load("user,item,tag\nann,x,Straße\n")
    store.load("user,item,tag\nbo,x,STRASSE\n")
    assert list_tags() == [{"id": "strasse", "name": "Straße"}]
    (path := store.home / "export.csv").write_text("user,item,tag\nann,x,Rock\n")
    store.run("load", path, "--sync", "--yes")
    assert list_tags() == [{"id": "rock", "name": "Rock"}]
