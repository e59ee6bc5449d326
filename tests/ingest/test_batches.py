"""A file that is read in many chunks, batches and temporary files gives what it gives in one."""

import gc
import json
import tempfile

import polars as pl
import pytest
import whyldr
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from polars.testing import assert_frame_equal
from support.ingest import format_delimited, get_rows, read_error, read_input, write_file
from whyldr import machine
from whyldr.errors import InvalidError
from whyldr.events import merging as events
from whyldr.ingest.readers import delimited, files, grids
from whyldr.schema.schema import RatingScale, Relation

HEADER = ["user", "item", "weight"]
BODY = [[f"ü{number % 7}", f'"{number}",\n🎵', number] for number in range(200)]
CSV = format_delimited([HEADER, *BODY])
RECORDS = [dict(zip(HEADER, row, strict=True)) | {"is_new": False} for row in BODY]
NESTED_RECORDS = [{"user": user, "events": [{"item": item}, {"item": "b"}]} for user, item, _ in BODY]
FILES = {
    "lf.csv": CSV,
    "crlf.csv.gz": CSV.replace("\n", "\r\n"),
    "cr.csv": CSV.replace("\n", "\r").rstrip(),
    "utf-16.csv": CSV.encode("utf-16"),
    "repeated-header.csv": f"{CSV}\n{CSV}",
    "short-row.csv": f"{CSV}ann\n",
    "long-row.csv": f"{CSV}ann,a,1,,x\n",
    "open-quote.csv": f'{CSV}ann,"a,1\nbob,b,2\n',
    "bad-number.csv": f"{CSV}ann,a,many\n",
    "bad-byte.csv": CSV.encode() + b"ann,\xff,1\n",
    "nul.csv": f"{CSV}ann,\0,1\n",
    "lines.jsonl": "\n".join(map(json.dumps, RECORDS)),
    "late-key.jsonl": "\n".join(map(json.dumps, [*RECORDS, RECORDS[0] | {"tags": ["x", "y"]}])),
    "array.json": json.dumps(RECORDS, indent=1),
    "nested.json": json.dumps(NESTED_RECORDS),
    "open-array.json": json.dumps(RECORDS, indent=1)[:-1],
    "cut-record.json": json.dumps(RECORDS, indent=1)[:-9],
    "bad-record.json": json.dumps(RECORDS, indent=1).replace(": 150", ": ?"),
}
INVALID_NAMES = ("short", "long", "open", "bad", "nul", "cut")


def use_small_batches(monkeypatch, chunk_bytes):
    monkeypatch.setattr(files, "CHUNK_BYTES", chunk_bytes)
    monkeypatch.setattr(delimited, "HEAD_CHARACTERS", 30)
    monkeypatch.setattr(grids, "PART_BYTES", 2_000)
    monkeypatch.setattr(grids, "MEMORY_SHARE", 5_000 / machine.get_memory_limit())


def read_outcome(path):
    try:
        contents = read_input(path)
    except InvalidError as error:
        return str(error)
    return get_rows(contents), contents.notes


@pytest.mark.parametrize("chunk_bytes", [7, 1_000])
@pytest.mark.parametrize("name", FILES)
def test_batch_size_changes_no_row_note_or_error(tmp_path, monkeypatch, name, chunk_bytes):
    path = write_file(tmp_path / name, FILES[name])
    expected = read_outcome(path)
    assert isinstance(expected, str) == name.startswith(INVALID_NAMES)
    use_small_batches(monkeypatch, chunk_bytes)
    assert read_outcome(path) == expected


def test_temporary_files_are_deleted(tmp_path, monkeypatch):
    use_small_batches(monkeypatch, 1_000)
    (directory := tmp_path / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(directory))
    modified_time = directory.stat().st_mtime_ns
    read_input(write_file(tmp_path / "t.csv", CSV))
    gc.collect()
    assert directory.stat().st_mtime_ns > modified_time and not list(directory.iterdir())


def test_unwritable_temporary_directory_is_named(tmp_path, monkeypatch):
    use_small_batches(monkeypatch, 1_000)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "absent"))
    assert "Set TMPDIR" in str(read_error(write_file(tmp_path / "t.csv", CSV)))


@pytest.mark.parametrize("options", [{}, {"symmetric": True}, {"rating": RatingScale(0, 5, 4, 2)}], ids=str)
@settings(max_examples=25, derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck))
@given(
    rows=st.lists(
        st.tuples(*2 * [st.sampled_from("abcd")], st.none() | st.integers(1, 5), st.none() | st.integers(0, 2)),
        min_size=4,
        max_size=40,
    )
)
def test_partitions_change_no_event(monkeypatch, options, rows):
    relation = Relation("KNOWS", "User", "User", **options)
    frame = pl.DataFrame(rows, list(events.EVENT_SCHEMA.items())[:4], orient="row")
    with monkeypatch.context() as patch:
        patch.setattr(events, "PARTITION_ROWS", 3)
        actual = events.merge_events(relation, frame)
    assert_frame_equal(actual, events.merge_events(relation, frame), check_row_order=False)


@pytest.mark.parametrize("form", ["frame", "csv", "parquet", "ndjson"])
def test_header_that_looks_like_a_regex_is_text(tmp_path, form):
    frame = pl.DataFrame({"user": ["a", "b"], "item": ["x", "y"], "^a.*$": ["p", "q"]})
    if form != "frame":
        getattr(frame, f"write_{form}")(path := tmp_path / f"table.{form}")
    graph = whyldr.read_frame(frame) if form == "frame" else whyldr.read_dataset(path)
    assert graph.project_metapath("UR").matrix.toarray().tolist() == [[1, 0], [0, 1]]
