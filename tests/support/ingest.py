"""What the ingest tests share: saving a table in each format, reading it, and comparing the result."""

import csv
import gzip
import io
import json
from pathlib import Path

import polars as pl
import pytest
import xlsxwriter
from whyldr.errors import InvalidError
from whyldr.ingest.sources import read_source

FORMATS = ("csv", "tsv", "csv.gz", "parquet", "jsonl", "jsonl.gz", "xlsx")
SHARED = Path(__file__).parents[3] / "shared"


def get_shared_path(name):
    if not (SHARED / name).exists():
        pytest.skip(f"there is no {SHARED / name}")
    return SHARED / name


def format_delimited(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


def write_file(path, content):
    data = content.encode() if isinstance(content, str) else content
    path.write_bytes(gzip.compress(data) if path.suffix == ".gz" else data)
    return path


def save_table(path, rows):
    """The rows, header first, in the format that the name says."""
    header, *body = rows
    if path.suffix == ".parquet":
        pl.DataFrame(body, list(header), orient="row").write_parquet(path)
    elif path.suffix == ".xlsx":
        write_workbook(path, Sheet1=rows)
    elif ".jsonl" in path.suffixes:
        write_file(path, "".join(json.dumps(dict(zip(header, row, strict=True))) + "\n" for row in body))
    else:
        write_file(path, format_delimited(rows, delimiter="\t" if ".tsv" in path.suffixes else ","))
    return path


def write_workbook(path, **sheets):
    with xlsxwriter.Workbook(path, {"default_date_format": "dd/mm/yyyy hh:mm", "in_memory": True}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            sheet.add_write_handler(str, lambda sheet, *cell: sheet.write_string(*cell))
            for line, row in enumerate(rows):
                sheet.write_row(line, 0, row)
    return path


def read_input(source, directory=None, stored=None, roles=None, **settings):
    return read_source(str(source), directory, stored, Path("unused"), roles, settings)


def read_error(*arguments, **settings):
    with pytest.raises(InvalidError) as caught:
        read_input(*arguments, **settings)
    return caught.value


def get_rows(contents):
    """The rows of each label and relation type."""
    parts = [
        *contents.nodes,
        *((relation.type, rows) for relation, rows in contents.edges),
        *((kind.label, rows) for kind, rows in contents.annotations),
    ]
    actual = {}
    for name, rows in parts:
        actual.setdefault(name, []).extend(rows.rows())
    return actual


def join_notes(contents):
    return "\n".join(contents.notes)
