"""Under `ulimit -v 3500000`, a small file that expands hugely is refused by name, and ordinary files load."""

import gzip
import json
import subprocess
import sys
import zipfile

import polars as pl
import pytest
import xlsxwriter

READ_SCRIPT = """
import resource, sys
resource.setrlimit(resource.RLIMIT_AS, (3_500_000 * 1024,) * 2)
from pathlib import Path
from whyldr.errors import InvalidError
from whyldr.ingest.sources import read_source
try:
    print(len(read_source(sys.argv[1], None, None, Path("unused")).edges[0][1]), "edges")
except InvalidError as error:
    print(error)
"""
IDS = [f"x{number}" for number in range(1_000)]
LONG_TEXT = " " * 1_000_000 + "x"
XLSX_HEADER = '<row><c t="s"><v>0</v></c><c t="s"><v>1</v></c></row>'


def read_with_memory_limit(path):
    result = subprocess.run([sys.executable, "-c", READ_SCRIPT, path], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr[-1_000:]
    return result.stdout.strip()


def write_xlsx(path, rows_xml, sheet_count=1):
    """The sheets declare no dimension. The shared strings are user, item and LONG_TEXT."""
    with xlsxwriter.Workbook(path) as book:
        for _ in range(sheet_count):
            book.add_worksheet().write("A1", "user")
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    strings = "".join(f"<si><t>{text}</t></si>" for text in ("user", "item", "x" * len(LONG_TEXT)))
    members["xl/sharedStrings.xml"] = f"<sst>{strings}</sst>"
    for number in range(1, sheet_count + 1):
        members[f"xl/worksheets/sheet{number}.xml"] = (
            f"<worksheet><sheetData>{XLSX_HEADER}{rows_xml}</sheetData></worksheet>"
        )
    write_zip(path, members)


def format_ods_row(*texts, rows=1, columns=1):
    cells = "".join(
        f'<table:table-cell table:number-columns-repeated="{columns}"'
        + (f' office:value-type="string"><text:p>{text}</text:p></table:table-cell>' if text else "/>")
        for text in texts
    )
    return f'<table:table-row table:number-rows-repeated="{rows}">{cells}</table:table-row>'


def write_ods(path, *rows):
    table = f'<table:table table:name="Sheet1">{format_ods_row("user", "item")}{"".join(rows)}</table:table>'
    members = {
        "mimetype": "application/vnd.oasis.opendocument.spreadsheet",
        "META-INF/manifest.xml": "<manifest:manifest/>",
        "content.xml": f"<office:document-content>{table}</office:document-content>",
    }
    write_zip(path, members)


def write_zip(path, members):
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)


def write_split_dataset(path):
    path.with_name("t.csv").write_text("user,item,tag\n" + ",".join("|".join(IDS[start:]) for start in range(3)))
    path.write_text("""
        types = { User = "U", Item = "R", Tag = "T" }
        recommend.target = "User-Annotation-Item"
        [[annotations]]
        file = "t.csv"
        user = "User:user"
        resource = "Item:item"
        tag = "Tag:tag"
        split = { user = "|", item = "|", tag = "|" }""")


def write_parquet(path, **columns):
    pl.select(**columns).write_parquet(path, statistics=False)


OVERSIZED_WRITERS = {
    "list-product.jsonl": lambda path: path.write_text(json.dumps({"user": IDS, "item": IDS[1:], "tag": IDS[2:]})),
    "list-product.parquet": lambda path: pl.DataFrame(
        {"user": [IDS], "item": [IDS[1:]], "tag": [IDS[2:]]}
    ).write_parquet(path),
    "list-product.toml": write_split_dataset,
    "list-times-text.jsonl": lambda path: path.write_text(json.dumps({"user": LONG_TEXT, "item": IDS * 100})),
    "long-list.jsonl.gz": lambda path: path.write_bytes(gzip.compress(b'{"user":[' + b"[]," * 30_000_000 + b"1]}")),
    "long-list.parquet": lambda path: write_parquet(path, user=1, item=pl.repeat(True, 20_000_000).implode()),
    "equal-rows.parquet": lambda path: write_parquet(path, user=pl.repeat(True, 49_000_000), item=True),
    "repeated-text.parquet": lambda path: write_parquet(
        path, user=pl.int_range(100_000), item=pl.lit(LONG_TEXT).cast(pl.Categorical)
    ),
    "repeated-text-list.parquet": lambda path: write_parquet(
        path, user=1, item=pl.repeat(LONG_TEXT, 100_000, dtype=pl.Categorical).implode()
    ),
    "compressed-text.parquet": lambda path: write_parquet(path, user=1, item=pl.lit(LONG_TEXT * 101)),
    "far-cell.xlsx": lambda path: write_xlsx(path, '<row><c r="XFD1048576"><v>1</v></c></row>'),
    "far-row.xlsx": lambda path: write_xlsx(path, '<row r="1048576">' + "<c/>" * 200 + "<c><v>1</v></c></row>"),
    "many-sheets.xlsx": lambda path: write_xlsx(path, '<row><c r="CV40000"><v>1</v></c></row>', sheet_count=100),
    "repeated-text.xlsx": lambda path: write_xlsx(path, '<row><c t="s"><v>2</v></c></row>' * 10_000),
    "repeated-cells.ods": lambda path: write_ods(path, format_ods_row("x", rows=9_000, columns=9_000)),
    "far-cell.ods": lambda path: write_ods(path, format_ods_row("", rows=10**6), format_ods_row("", "x", columns=99)),
    "repeated-text.ods": lambda path: write_ods(path, format_ods_row(LONG_TEXT, rows=10_000)),
    "repeated-spaces.ods": lambda path: write_ods(path, format_ods_row('<text:s text:c="2147483647"/>')),
    "wide-and-long.csv": lambda path: path.write_text("user,item" + ",x" * 16_382 + "\n" * 15_000),
    "wide-and-long.jsonl": lambda path: path.write_text(json.dumps(dict.fromkeys(IDS, 1)) + "\n{}" * 200_000),
    "many-rows.csv": lambda path: path.write_text("user,item\n" + "a,b\n" * 20_000_000),
    "nested.jsonl": lambda path: path.write_text('{"user":' + "[" * 100_000 + "]" * 100_000 + "}"),
    "nested-arrays.toml": lambda path: path.write_text("note = " + "[" * 5_000 + "]" * 5_000),
    "nested-tables.toml": lambda path: path.write_text("note = " + "{a=" * 5_000 + "1" + "}" * 5_000),
    "nested-keys.toml": lambda path: path.write_text("a." * 5_000 + "a = 1"),
    "nested-header.toml": lambda path: path.write_text("[" + "a." * 5_000 + "a]"),
}


@pytest.mark.parametrize("name", OVERSIZED_WRITERS)
def test_oversized_file_is_refused_with_its_limit(tmp_path, name):
    OVERSIZED_WRITERS[name](tmp_path / name)
    message = read_with_memory_limit(tmp_path / name).removeprefix(name)
    assert "limit" in message or "more than 100 levels" in message


@pytest.mark.parametrize(
    ("name", "row_count"), [("t.csv", 500_000), ("t.parquet", 500_000), ("t.jsonl", 50_000), ("t.xlsx", 5_000)]
)
def test_ordinary_file_loads(tmp_path, name, row_count):
    table = pl.select(user=pl.int_range(row_count) // 20, item=pl.int_range(row_count) % 997, rating=4.5)
    writers = {"csv": table.write_csv, "parquet": table.write_parquet, "jsonl": table.write_ndjson}
    writers.get(name.removeprefix("t."), table.write_excel)(tmp_path / name)
    assert read_with_memory_limit(tmp_path / name) == f"{row_count} edges"


def test_empty_padding_cells_do_not_count(tmp_path):
    write_ods(tmp_path / "t.ods", format_ods_row("ann", "a"), format_ods_row("", rows=1_048_574, columns=16_384))
    write_xlsx(tmp_path / "t.xlsx", '<row><c><v>1</v></c><c><v>2</v></c></row><row><c r="XFD1048576" s="0"/></row>')
    assert read_with_memory_limit(tmp_path / "t.ods") == read_with_memory_limit(tmp_path / "t.xlsx") == "1 edges"
