"""The parser, and the two things that a metapath compiles to."""

import csv
import resource
from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse import load_npz
from support.graphs import (
    SCHEMA,
    build_graph_from_changes,
    build_overlay,
    generate_changes,
    generate_path,
    index_by_ids,
    list_rows,
)
from support.processes import WORKED_EXAMPLE, run_process
from support.writes import commit_edit
from whyldr import limits
from whyldr.errors import InvalidError
from whyldr.explain.path_search import PathSearch
from whyldr.graph import projection
from whyldr.graph.changes import Change
from whyldr.metapath import cypher
from whyldr.metapath.parser import format_metapath, parse_metapath
from whyldr.store.data import reads, writes
from whyldr.store.records import metadata


def write_changes(database, changes):
    metadata.create_store(database)
    writes.create_key_constraints(database, SCHEMA.types)
    database.transact(lambda transaction: metadata.update_state(transaction, schema=metadata.encode_schema(SCHEMA)))
    return commit_edit(database, lambda _: changes).applied


@pytest.mark.parametrize(
    "texts",
    [
        ("UTR", "User-Tag-Item", "User-Annotation-Tag-Annotation-Item", "UATAR", " U - T - R "),
        ("UUR", "User-[FRIEND]-User-Item", "User-[:FRIEND]->User-Item"),
        ("RGr", "Item-[`odd type`]-Group"),
        ("Item-[CITES]->Item<-[CITES]-Item", "R->R<-R"),
    ],
)
def test_forms_of_one_path_parse_alike(texts):
    assert len({parse_metapath(text, SCHEMA) for text in texts}) == 1


def test_a_bare_step_from_user_to_item_is_the_target():
    (step,) = parse_metapath("UR", SCHEMA)
    assert step.union and len(step.routes) == 2
    assert not parse_metapath("User-[LIKES]-Item", SCHEMA)[0].union


@pytest.mark.parametrize(
    ("text", "position", "choice"),
    [
        ("UXR", 1, "Tag (T)"),
        ("RR", 1, "Item-[CITES]->Item"),
        ("UGr", 1, "User-Tag"),
        ("U", 1, "User (U)"),
        ("U=R", 1, "-"),
    ],
)
def test_parse_error_gives_the_position_and_the_choices(text, position, choice):
    with pytest.raises(InvalidError) as error:
        parse_metapath(text, SCHEMA)
    assert error.value.details["position"] == position
    assert choice in error.value.details["choices"]


def test_a_long_path_is_refused():
    with pytest.raises(InvalidError, match="at most 8 steps"):
        parse_metapath("UR" * 5, SCHEMA)


@given(st.integers(0, 10**6), st.integers(1, 5))
def test_formatting_round_trips(seed, step_count):
    path = generate_path(np.random.default_rng(seed), step_count)
    parsed = parse_metapath(format_metapath(path, SCHEMA), SCHEMA)

    def list_hops(each):
        return [part for step in each for part in ([step] if step.union else step.routes[0])]

    assert list_hops(parsed) == list_hops(path)
    assert parse_metapath(format_metapath(parsed, SCHEMA), SCHEMA) == parsed


@given(st.text("URTAGr-<>[]`: CITES\n", max_size=20) | st.text(max_size=8))
def test_any_text_parses_or_is_refused(text):
    try:
        assert parse_metapath(text, SCHEMA)
    except InvalidError as error:
        assert 0 <= error.details.get("position", 0) <= len(text)


@pytest.mark.parametrize("label", ["a`b", "a\\u0060", "WhyldrStore", ""])
def test_a_label_that_could_leave_its_quotes_is_refused(label):
    with pytest.raises(InvalidError):
        replace(SCHEMA, types=(*SCHEMA.types, replace(SCHEMA.types[0], label=label, letter="X")))


@pytest.mark.parametrize("seed", range(3))
def test_projection_whole_path_query_and_overlay_agree(store, seed):
    random = np.random.default_rng(seed)
    write_changes(store.database, generate_changes(random))
    base = reads.read_graph(store.database)
    later = [*generate_changes(random, node_count=8, row_count=4), Change("delete nodes", "User", {"id": ["n1"]})]
    later += [Change("delete nodes", "Tag", {"id": ["n2"]}), *generate_changes(random, row_count=2)]
    reversed_pair = {"source": later[2].columns["target"][:1], "target": later[2].columns["source"][:1]}
    later.append(Change("delete edges", later[2].name, reversed_pair))
    overlay = build_overlay(base, write_changes(store.database, later))
    for _ in range(12):
        path = generate_path(random, random.integers(1, 4))
        start, end = path[0].start, path[-1].end
        rows = store.database.query(cypher.build_path_query(path, SCHEMA))
        expected = {(row["source"], row["target"]): row["walks"] for row in rows}
        graph = reads.read_metapath_graph(store.database, SCHEMA, path)
        assert index_by_ids(projection.project_metapath(graph, path), graph, start, end) == expected
        nodes, counts = PathSearch(overlay).reach_nodes(tuple(range(overlay.count_nodes(start))), path)
        reached = {overlay.get_id(end, node): count for node, count in zip(nodes, counts, strict=True)}
        assert reached == {node: sum(n for (_, last), n in expected.items() if last == node) for _, node in expected}
        walks = overlay.follow_metapath(path, list_rows(overlay, start))
        assert index_by_ids(walks, overlay, start, end) == expected, format_metapath(path, SCHEMA)


def test_the_worked_example_gives_its_two_matrices(store):
    store.load(WORKED_EXAMPLE)
    store.run("project", "UR", "--out", store.home / "ur.npz")
    ids = np.load(store.home / "ur.npz")
    assert ids["sources"].tolist() == ["Alice", "Bob", "Carol"]
    assert ids["targets"].tolist() == ["Track1", "Track2", "Track3"]
    assert load_npz(store.home / "ur.npz").toarray().tolist() == [[0, 0, 1], [0, 1, 0], [1, 1, 0]]
    store.run("project", "UTR", "--out", store.home / "utr.csv")
    assert list(csv.reader((store.home / "utr.csv").read_text().splitlines())) == [
        ["source", "target", "walks"],
        *(["Alice", track, "1"] for track in ("Track2", "Track3")),
        *(["Bob", track, "1"] for track in ("Track2", "Track3")),
        *(["Carol", track, "2"] for track in ("Track1", "Track2")),
    ]


def test_entry_estimate_is_near_exact_count():
    graph, path = (
        build_graph_from_changes(generate_changes(np.random.default_rng(0), 60, 300)),
        parse_metapath("UTR", SCHEMA),
    )
    estimate = projection.estimate_entry_count([graph.get_step_matrix(step) for step in path])
    assert estimate == pytest.approx(graph.project_metapath("UTR").matrix.nnz, rel=0.35)


def test_projection_past_limit_is_refused_from_estimate(store, monkeypatch):
    write_changes(store.database, generate_changes(np.random.default_rng(0), node_count=60, row_count=300))
    monkeypatch.setattr(limits, "PROJECTION_ENTRIES", 500)
    with pytest.raises(InvalidError, match=r"about [\d,]+ entries.*Try a shorter path"):
        store.run("project", "UTR", "--out", store.home / "utr.csv")
    assert not list(store.home.glob("*.csv"))


@pytest.mark.parametrize("line", [("project", "UTR", "--out", "utr.csv"), ("metapaths", "add", "RTR")])
def test_the_limit_is_lower_under_a_memory_cap(store, line):
    store.load("user,item,tag\n" + "".join(f"user {row},item {row},hub\n" for row in range(8_000)))
    cap = partial(resource.setrlimit, resource.RLIMIT_DATA, (2**31, 2**31))
    refused = run_process(store.env, *line, cwd=store.home, preexec_fn=cap)
    assert refused.returncode == 1 and "the limit is 26,843,545 with 2.0 GiB of memory" in refused.stderr


def test_preset_reports_dropped_components(store, monkeypatch):
    store.load("user,item,tag\n" + "".join(f"user {row},item {row},hub\n" for row in range(40)))
    monkeypatch.setattr(limits, "PROJECTION_ENTRIES", 500)
    store.run("train", "--preset", "hm")
    monkeypatch.delattr(reads, "read_metapath_graph")  # the model's copy of the graph is enough to refuse
    with pytest.raises(InvalidError, match="the limit is 500"):
        store.run("project", "UTR", "--out", store.home / "utr.csv")
    dropped = {
        each["name"]: each["reason"] for each in store.run_json("metapaths", "list")["metapaths"] if not each["kept"]
    }
    assert dropped["user-knn:UTR"].startswith("over the limit") and "user-knn:UR" not in dropped
