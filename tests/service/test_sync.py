"""`whyldr load --sync`: the store ends up as a first load of the files would leave it."""

import os
import time
from functools import partial

import pytest
from support.sync import DATASET, HEADERS, MONDAY, export_tables, read_data
from whyldr.errors import ConflictError, InvalidError
from whyldr.service.loading import loading
from whyldr.service.serving import edits
from whyldr.service.serving.requests import BatchNode, Edge, Pair, Post, TaggedPost
from whyldr.store.data import writes
from whyldr.store.records import metadata

TUESDAY = {
    "films": "a,Alien,,2020-01-01,horror b,Brazil!,1985,2020-02-02,drama d,Dune,2021,2020-01-04,drama",
    "tags": "ann,a,space,2021-01-01 bo,b,odd,2021-01-01 di,d,sand,2021-01-06",
    "ratings": "ann,a,2,2021-01-04 bo,b,4,2021-01-05 di,d,5,2021-01-06",
    "views": "ann,a,2021-01-02,v2 bo,b,2021-01-01, bo,b,2021-01-06,",
    "friends": "ann,bo di,bo",
}


def get_counts(result):
    return {name.split("[")[-1].split("]")[0]: tuple(each.values()) for name, each in result["changes"].items()}


@pytest.fixture
def expected(store):
    """A first load of Tuesday's tables. The store is left with Monday's."""
    store.run("load", export_tables(store, TUESDAY))
    data = read_data(store)
    store.wipe()
    store.run("load", export_tables(store, MONDAY))
    return data


def test_sync_equals_a_first_load_and_a_repeat_changes_nothing(store, expected):
    before, path = read_data(store), export_tables(store, TUESDAY)
    assert get_counts(store.json("load", path, "--sync", "--dry-run")) == {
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
    store.run("load", path, "--sync", "--yes")
    assert read_data(store) == expected
    assert set(get_counts(store.json("load", path, "--sync")).values()) == {(0, 0, 0, 0)}
    assert not metadata.holds_others_data(store.database)
    store.wipe()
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
    monkeypatch.setattr(loading, "BATCH_ROWS", 1)
    for _ in range(20):
        try:
            store.run("load", path, "--sync", "--yes")
            break
        except OSError:
            assert metadata.read_state(store.database).loading
    assert call_count > 16
    assert (read_data(store), metadata.read_state(store.database).loading) == (expected, [])


def test_http_writes_after_the_export_are_kept_until_a_later_export(store, monkeypatch):
    store.run("load", path := export_tables(store, MONDAY))
    exported = read_data(store)
    for edit, rows in (
        (edits.put_edges, [Edge.model_validate({"relation": "RATED", "from": "ed", "to": "new", "weight": 5})]),
        (edits.put_edges, [Edge.model_validate({"relation": "RATED", "from": "ann", "to": "b", "weight": 4})]),
        (edits.delete_edges, [Pair.model_validate({"relation": "FRIEND", "from": "bo", "to": "ann"})]),
        (edits.delete_annotations, [Post(user="bo", resource="b")]),
        (edits.put_nodes, [BatchNode(id="a", properties={"year": 1980})]),
    ):
        writes.write(store.database, partial(edit, rows))
    writes.write(
        store.database, partial(edits.put_annotations, [TaggedPost(user="ann", resource="a", tags=["x"])], str)
    )
    writes.write(store.database, partial(edits.delete_node, "Film", "c"))
    edited = read_data(store)
    assert get_counts(store.json("load", path, "--sync"))["RATED"] == (0, 0, 0, 3)
    assert read_data(store) == edited
    monkeypatch.setattr(metadata, "LIVE_WRITE_RETENTION_SECONDS", 0)
    metadata.trim_log(store.database, 0)
    assert "too old to be kept" in store.json("load", path, "--sync", "--dry-run")["notes"][-1]
    store.run("load", export_tables(store, MONDAY), "--sync", "--yes")
    assert read_data(store) == exported


def test_http_write_during_a_sync_is_kept(store, monkeypatch):
    store.run("load", export_tables(store, MONDAY))
    mark_loading, rating = loading.mark_loading, {"relation": "RATED", "from": "cy", "to": "c", "weight": 5}

    def write_after_planning(*arguments):
        writes.write(store.database, partial(edits.put_edges, [Edge.model_validate(rating)]))
        return mark_loading(*arguments)

    monkeypatch.setattr(loading, "mark_loading", write_after_planning)
    store.run("load", export_tables(store, TUESDAY), "--sync", "--yes")
    assert store.database.query("MATCH ({id: 'cy'})-[edge]-({id: 'c'}) RETURN edge.weight AS stars") == [{"stars": 5}]


def test_sync_leaves_what_the_source_has_no_table_for(store):
    store.run("load", export_tables(store, MONDAY))
    writes.write(store.database, partial(edits.put_nodes, [BatchNode(id="a", properties={"hidden": True})]))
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
    with pytest.raises(InvalidError, match="Give --as-of"):
        store.run("load", "sample", "--sync")
    for name in HEADERS:
        os.utime(store.home / f"{name}.csv", (time.time() + 3_600,) * 2)
    with pytest.raises(InvalidError, match="in the future"):
        store.run("load", path, "--sync")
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
