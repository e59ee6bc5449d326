"""Measuring an xlsx or ods workbook in a streaming pass, as its reader aborts the process when out of memory.

The reader allocates every cell up to the last one with a value, and copies shared or repeated text into each.
A sheet's declared dimension is optional and may be wrong, so it is not used.
"""

import io
import re
import zipfile
from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from xml.parsers import expat

from whyldr.ingest.readers import sizes

_SHARED_STRINGS = "xl/sharedstrings.xml"
_MEASURED_MEMBERS = re.compile(r"xl[/\\].*\.xml|content\.xml", re.IGNORECASE)


def check_workbook(path: Path, data: bytes) -> None:
    if not zipfile.is_zipfile(file := io.BytesIO(data)):
        return  # an xls sheet has at most 65,536 rows of 256 columns
    with zipfile.ZipFile(file) as archive:
        sizes.check_bytes(path, sum(member.file_size for member in archive.infolist()), path.stat().st_size)
        xlsx, ods = _XlsxScanner(path), _OdsScanner(path)
        names = filter(_MEASURED_MEMBERS.fullmatch, archive.namelist())
        for name in sorted(names, key=lambda name: name.lower() != _SHARED_STRINGS):
            scanner = ods if name.lower() == "content.xml" else xlsx
            parser = expat.ParserCreate()
            parser.StartElementHandler, parser.EndElementHandler = scanner.start_element, scanner.end_element
            parser.CharacterDataHandler, parser.buffer_text = scanner.add_text, True
            with archive.open(name) as member:
                parser.ParseFile(member)


@dataclass
class _Scanner:
    """`row` and `column` are the current cell's, from 1. The totals cover all sheets, as all may be loaded."""

    path: Path
    row: int = 0
    column: int = 0
    row_count: int = 0
    column_count: int = 0
    total_cells: int = 0
    total_text_length: int = 0

    def include_cell(self) -> None:
        self.row_count, self.column_count = max(self.row_count, self.row), max(self.column_count, self.column)

    def finish_sheet(self) -> None:
        sizes.check_shape(self.path, self.row_count, self.column_count)
        self.total_cells += self.row_count * self.column_count
        sizes.check_content(self.path, self.row_count, self.total_cells, self.total_text_length)
        self.row = self.column = self.row_count = self.column_count = 0


@dataclass
class _XlsxScanner(_Scanner):
    shared_lengths: list[int] = field(default_factory=list)
    text: str = ""  # of the current shared string or cell
    is_shared: bool = False

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        match _strip_prefix(name):
            case "c":
                self.text, self.is_shared = "", attributes.get("t") == "s"
                letters = (reference := attributes.get("r", "")).rstrip("0123456789")
                self.column = _parse_column(letters) or self.column + 1
                self.row = int(reference[len(letters) :] or self.row)
            case "v" | "is":
                self.include_cell()
            case "row":
                self.row, self.column = int(attributes.get("r", self.row + 1)), 0
            case "si":
                self.shared_lengths.append(0)

    def add_text(self, text: str) -> None:
        if self.is_shared:
            self.text = text
        elif self.shared_lengths and not self.row:
            self.shared_lengths[-1] += len(text)

    def end_element(self, name: str) -> None:
        match _strip_prefix(name):
            case "v" if self.is_shared and self.text:
                self.total_text_length += self.shared_lengths[int(self.text)]
            case "sheetData":
                self.finish_sheet()


@dataclass
class _OdsScanner(_Scanner):
    row_repeats: int = 1
    cell_repeats: int = 0

    def start_element(self, name: str, attributes: dict[str, str]) -> None:
        match name:
            case "table:table-row":
                self.row_repeats = _parse_count(attributes, "table:number-rows-repeated")
                self.row, self.column = self.row + self.row_repeats, 0
            case "table:table-cell" | "table:covered-table-cell":
                column_repeats = _parse_count(attributes, "table:number-columns-repeated")
                self.column += column_repeats
                self.cell_repeats = self.row_repeats * column_repeats
                # Spreadsheets pad a sheet with repeated empty cells, which the reader skips.
                values = [text for key, text in attributes.items() if key.startswith(("office:", "table:formula"))]
                if values:
                    self.include_cell()
                    self.add_text(max(values, key=len))
            case "text:s":
                self.total_text_length += _parse_count(attributes, "text:c") * self.cell_repeats

    def add_text(self, text: str) -> None:
        self.total_text_length += len(text) * self.cell_repeats

    def end_element(self, name: str) -> None:
        if name in ("table:table-cell", "table:covered-table-cell"):
            self.cell_repeats = 0
        elif name == "table:table":
            self.finish_sheet()


def _strip_prefix(name: str) -> str:
    return name.rpartition(":")[2]


def _parse_count(attributes: dict[str, str], key: str) -> int:
    return max(int(attributes.get(key, 1)), 1)


@cache
def _parse_column(letters: str) -> int:
    return sum(26**index * (ord(letter) - 64) for index, letter in enumerate(reversed(letters.upper()[:8])))
