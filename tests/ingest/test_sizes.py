"""A file past a limit is refused before it is held in memory."""

import gzip
import zipfile

import pytest
import xlsxwriter
from support.ingest import FORMATS, get_rows, read_error, read_input, save_table, write_file
from whyldr import machine
from whyldr.ingest.inference import columns
from whyldr.ingest.readers import files


def test_a_gzip_bomb_is_refused(tmp_path):
    (tmp_path / "t.csv.gz").write_bytes(gzip.compress(b"user,item\n" * 1_000_000) * 50)
    assert "more than the limit of 100 times its size" in str(read_error(tmp_path / "t.csv.gz"))


def test_a_workbook_bomb_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "EXPANSION_EXEMPT_BYTES", 1_000_000)
    with zipfile.ZipFile(tmp_path / "t.xlsx", "w", zipfile.ZIP_DEFLATED) as book:
        book.writestr("xl/sharedStrings.xml", " " * 2_000_000)
    assert "100 times its size" in str(read_error(tmp_path / "t.xlsx"))


def test_a_stray_cell_in_a_sheets_far_corner_is_refused(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "t.xlsx") as book:
        sheet = book.add_worksheet()
        sheet.write_row("A1", ["user", "item"])
        sheet.write("XFD20000", "stray")
    assert "expands past the limit of 500,000,000 bytes of memory" in str(read_error(tmp_path / "t.xlsx"))


def test_a_very_wide_row_is_refused(tmp_path):
    assert "100,001 columns" in str(read_error(write_file(tmp_path / "t.csv", "user,item\n" + "," * 100_000)))


def test_json_with_a_new_key_on_each_line_is_refused(tmp_path):
    text = "".join(f'{{"user-{number}": "a"}}\n' for number in range(20_000))
    assert "20,000 columns are past the limit" in str(read_error(write_file(tmp_path / "t.jsonl", text)))


@pytest.mark.parametrize("suffix", [suffix for suffix in FORMATS if suffix != "xlsx"])
def test_only_columns_that_are_read_count_towards_memory(tmp_path, suffix, monkeypatch):
    monkeypatch.setattr(machine, "get_memory_limit", lambda: 8_000_000)
    monkeypatch.setattr(columns, "SAMPLE_SIZE", 100)
    rows = [("user", "item", "comment"), *((f"u{number}", "a", "words " * 1_500) for number in range(1_000))]
    path = save_table(tmp_path / f"t.{suffix}", rows)
    assert len(get_rows(read_input(path))["INTERACTED"]) == 1_000
    assert "bytes of memory, past the limit of 8,000,000" in str(read_error(path, name="comment"))
