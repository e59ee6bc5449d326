"""One table, as people really save it."""

import codecs
from datetime import UTC, date, datetime, timedelta, timezone
from decimal import Decimal

import polars as pl
import pytest
from support.ingest import (
    FORMATS,
    format_delimited,
    get_rows,
    join_notes,
    read_error,
    read_input,
    save_table,
    write_file,
    write_workbook,
)
from whyldr.events.graph_builder import build_graph

HEADER = ["user", "item", "tag", "weight", "time"]
BODY = [
    ["007", "AC/DC", "Sci-Fi", "1.5", "2024-01-15"],
    ["7", 'Björk; "live", 1997', "two\nlines", "2", "2024-02-03"],
    ["NA", "null", "", "1250.25", "2024-12-31"],
]
ROWS = [HEADER, *BODY]
CLEAN = format_delimited(ROWS)
EXPECTED = {
    "INTERACTED": [
        ("007", "AC/DC", 1.5, 1705276800),
        ("7", 'Björk; "live", 1997', 2, 1706918400),
        ("NA", "null", 1250.25, 1735603200),
    ],
    "Annotation": [
        ("007", "AC/DC", ["sci-fi"], 1705276800),
        ("7", 'Björk; "live", 1997', ["two lines"], 1706918400),
        ("NA", "null", [], 1735603200),
    ],
}
COMMAS = [[*row[:3], row[3].replace(".", ","), row[4]] for row in ROWS]
SAVED = {
    "semicolons and decimal commas": format_delimited(COMMAS, delimiter=";"),
    "quoted decimal commas": format_delimited(COMMAS),
    "pipes": format_delimited(ROWS, delimiter="|"),
    "byte-order mark": codecs.BOM_UTF8 + CLEAN.encode(),
    "Excel's Unicode text": format_delimited(ROWS, delimiter="\t", lineterminator="\r\n").encode("utf-16"),
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "everything quoted": format_delimited(ROWS, quoting=1),
    "empty rows": format_delimited([[], HEADER, BODY[0], [""] * 5, [], [" "], *BODY[1:], []]),
    "a title": format_delimited([["Tags by user, and by item"], [], *ROWS]),
    "a space after each comma": format_delimited(ROWS, quoting=1).replace('","', '", "'),
    "a separator line": "sep=;\n" + format_delimited(ROWS, delimiter=";"),
    "headers in capitals with spaces": format_delimited([[f" {name.upper()} " for name in HEADER], *BODY]),
    "other headers": format_delimited([["User ID", "movieId", "Keyword", "count", "created_at"], *BODY]),
    "columns in another order": format_delimited(row[::-1] for row in ROWS),
    "an index column": format_delimited([index or "", *row] for index, row in enumerate(ROWS)),
    "a delimiter after each row": format_delimited([*row, ""] for row in ROWS),
    "two files joined": format_delimited([HEADER, BODY[0], HEADER, *BODY[1:]]),
}


@pytest.fixture
def table(tmp_path):
    return lambda content: write_file(tmp_path / "t.csv", content)


@pytest.mark.parametrize("suffix", FORMATS)
def test_each_format_gives_the_same_graph(tmp_path, suffix):
    assert get_rows(read_input(save_table(tmp_path / f"t.{suffix}", ROWS))) == EXPECTED


@pytest.mark.parametrize("way", SAVED)
def test_each_way_of_saving_gives_the_same_graph(table, way):
    assert get_rows(read_input(table(SAVED[way]))) == EXPECTED


def test_it_says_how_it_read_the_headers(table):
    contents = read_input(table("userId,movieId,title,tags,mood\n1,2,Heat,crime|LA,ok\n"))
    assert contents.notes[0] == (
        "t.csv: read 'userId' as the user (--user), 'movieId' as the item (--item), 'tags' as the tag (--tag), "
        "'title' as the name (--set name=), 'tags' as a list, split at '|' (--set split=). Left out 'mood'."
    )
    assert get_rows(contents) == {"Item": [("2", "Heat")], "Annotation": [("1", "2", ["crime", "la"])]}
    letters = {node.label: node.letter for node in contents.schema.types}
    assert letters == {"User": "U", "Item": "R", "Tag": "T", "Annotation": "A"}


def test_skipped_rows_are_counted_with_their_cause(table):
    message = join_notes(read_input(table('Export\nuser,item\n"a\nb",x\n\n,y\n,z\nuser,item\nc,\n')))
    assert "skipped rows above the header: 1, the first on line 1." in message
    assert "skipped empty rows: 1, the first on line 5." in message
    assert "skipped rows with nothing in 'user': 2, the first on line 6." in message
    assert "skipped repeats of the header: 1, the first on line 8." in message
    assert "skipped rows with nothing in 'item': 1, the first on line 9." in message


def test_spellings_of_a_tag_are_one_tag(table):
    tags = ["Sci-Fi", "sci-fi ", "\uff33\uff23\uff29-\ufb01", "caf\u00e9", "CAFE\u0301", "\u00a0café"]
    rows = [["user", "item", "tag"], *(["ann", "a", tag] for tag in tags)]
    assert get_rows(read_input(table(format_delimited(rows))))["Annotation"] == [("ann", "a", ["sci-fi", "café"])]


def test_an_ambiguous_header_names_the_option_that_settles_it(table):
    path = table("user,artist,track\nann,Björk,Jóga\n")
    assert "the item could be 'artist' or 'track'." in str(read_error(path))
    assert get_rows(read_input(path, roles={"item": "Track"})) == {"INTERACTED": [("ann", "Jóga")]}


@pytest.mark.parametrize(
    ("content", "location", "settings", "row"),
    [
        ("user,item\nann,Björk\n".encode("cp1252"), "line 2", {"encoding": "cp1252"}, ("ann", "Björk")),
        ("user,item\nann,a\n".encode("utf-16-le"), "line 1", {"encoding": "utf-16-le"}, ("ann", "a")),
        ("user;item;weight\nann;a;1.234\n", "line 2", {"decimal": ","}, ("ann", "a", 1234)),
        ('user,item,weight\nann,a,"1,234"\n', "line 2", {"decimal": ","}, ("ann", "a", 1.234)),
        (
            "user,item,date\nann,a,01/02/2024\n",
            "line 2",
            {"time_format": "%d/%m/%Y"},
            ("ann", "a", 1706745600),
        ),
        ('user,item\nann,"Weird Al" live\n', "line 2", {"quoting": "false"}, ("ann", '"Weird Al" live')),
        ("ann,a\n", "line 1", {"columns": "user,item"}, ("ann", "a")),
    ],
)
def test_an_ambiguous_file_names_the_setting_that_settles_it(table, content, location, settings, row):
    path = table(content)
    message = str(read_error(path))
    assert f"t.csv, {location}:" in message
    assert f"`{next(iter(settings))}" in message
    assert "\nwhyldr load " in message
    assert get_rows(read_input(path, **settings)) == {"INTERACTED": [row]}


def test_a_tab_can_be_typed_as_an_escape(table):
    assert get_rows(read_input(table("user\titem\na,b\tc\n"), delimiter="\\t")) == {"INTERACTED": [("a,b", "c")]}


@pytest.mark.parametrize(
    ("spelling", "hours"),
    [
        *((day, 0) for day in ("2024-03-28", "2024/3/28", "20240328", "28.03.2024", "3/28/2024", "28/03/24")),
        *((day, 0) for day in ("28-Mar-24", "28 March 2024", "March 28th, 2024", "Thu, 28 Mar 2024")),
        *((count, 0) for count in ("1711584000", "1711584000.0", "1711584000000", "1711584000000000000")),
        ("2024-03-28T14:00:00Z", 14),
        ("2024-03-28 14:00:00.250", 14 + 0.25 / 3600),
        ("2024-03-28T14:00:00+02:00", 12),
        ("2024-03-28 14:00:00 UTC", 14),
        ("3/28/2024 2:00 PM", 14),
        ("28.03.2024 14:00", 14),
        ("Thu, 28 Mar 2024 14:00:00 +0200", 12),
        ("Thu Mar 28 14:00:00 2024", 14),
        ("Thu Mar 28 14:00:00 +0200 2024", 12),
        ("March 28, 2024 at 2:00\u202fPM", 14),
        ("45379", 0),
        ("45379.25", 6),
    ],
)
def test_spellings_of_a_time(table, spelling, hours):
    contents = read_input(table(format_delimited([["user", "item", "time"], ["ann", "a", spelling]])))
    assert get_rows(contents)["INTERACTED"] == [("ann", "a", 1711584000 + 3600 * hours)]


@pytest.mark.parametrize("form", ["%d %B %Y", "%B %d, %Y", "%d-%b-%y"])
def test_every_month_is_read_by_name(table, form):
    days = [datetime(2024, month, 1, tzinfo=UTC) for month in range(1, 13)]
    rows = [["user", "item", "date"], *(["ann", day.month, day.strftime(form)] for day in days)]
    actual = get_rows(read_input(table(format_delimited(rows))))["INTERACTED"]
    assert [time for _, _, time in actual] == [day.timestamp() for day in days]


def test_only_a_repeated_id_with_another_name_is_noted(table):
    assert "repeat an id" not in join_notes(read_input(table("user,item,title\nann,1,Heat\nbob,1,Heat\n")))
    assert "repeat an id" in join_notes(read_input(table("user,item,title\nann,1,Heat\nbob,1,Up\n"), name="title"))


def test_one_plain_date_settles_the_order_for_its_column(table):
    actual = get_rows(read_input(table("user,item,date\nann,a,01/02/2024\nann,b,28/03/2024\n")))
    assert [time for _, _, time in actual["INTERACTED"]] == [1706745600, 1711584000]


@pytest.mark.parametrize("spelling", ["1250.5", "1,250.5", "1.250,5", "1 250,5", "1’250.5", "1.2505E+03"])
def test_spellings_of_a_number(table, spelling):
    assert get_rows(read_input(table(f"user;item;plays\nann;a;{spelling}\n")))["INTERACTED"] == [("ann", "a", 1250.5)]


def test_a_row_with_no_weight_or_time_is_kept(table):
    contents = read_input(table("user,item,plays,date\nann,a,N/A,\nann,b,#DIV/0!,NULL\n"))
    assert get_rows(contents)["INTERACTED"] == [("ann", "a", None, None), ("ann", "b", None, None)]
    assert "rows kept without a weight: 2" in join_notes(contents)


@pytest.mark.parametrize(
    ("content", "line", "cause"),
    [
        ("", None, "the file is empty"),
        ("user,item\n", None, "no row is left to load"),
        ("who,what\nann,a\n", 1, "no header says which column is the user"),
        ("user,item,item\nann,a,b\n", 1, "more than one column 'item'"),
        ('user,item\n"a\nb",c\nann\n', 4, "expected 2 fields, found 1"),
        ("user,item\nann,Good, Bad\n", 2, "expected 2 fields, found 3"),
        ("user,item\n" + "ann,a\n" * 99 + "ann,b,,,c\n", 101, "expected 2 fields, found 5"),
        ('user,item\nann,a\nann,"b\nbob,c\n', 3, "a quote is not closed"),
        ("user,item,rating\nann,a,4\nann,b,good\n", 3, "'good' in 'rating' is not a number"),
        ("user,item,rating\nann,a,inf\n", 2, "not a finite number"),
        ("user,item,weight\nann,a,-1e31\n", 2, "is not between -1e+30 and"),
        ("user,item,date\nann,a,2024-02-30\n", 2, "'2024-02-30' in 'date' is not a time"),
        ("user,item,date\nann,a,28/03/2024\nann,b,03/28/2024\n", 3, "is not a time"),
        (f"user,item\nann,{'x' * 2001}\n", 2, "1 to 2,000 bytes, not 2,001"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_a_bad_table_is_refused_with_file_line_and_cause(table, content, line, cause):
    error = read_error(table(content))
    assert error.details == {"file": "t.csv", "line": line}
    assert cause in str(error)


@pytest.mark.parametrize("suffix", ["csv.gz", "parquet", "xlsx", "jsonl"])
def test_a_file_cut_short_is_refused(tmp_path, suffix):
    path = save_table(tmp_path / f"t.{suffix}", ROWS)
    path.write_bytes(path.read_bytes()[:-30])
    assert read_error(path).details["file"] == path.name


@pytest.mark.parametrize("suffix", ["parquet", "xlsx", "jsonl"])
def test_ids_saved_as_numbers_are_written_in_full(tmp_path, suffix):
    rows = [["user", "item"], [123456789012345, 7.0], [1, 9780439023481.0]]
    actual = get_rows(read_input(save_table(tmp_path / f"t.{suffix}", rows)))
    assert actual == {"INTERACTED": [("123456789012345", "7"), ("1", "9780439023481")]}


def test_json_keeps_long_ids_lists_and_missing_keys(tmp_path):
    text = '{"user": 12345678901234567890, "item": "x7", "tags": ["A", "b, c"]}\n\n{"item": 7, "user": "007"}\n'
    assert get_rows(read_input(write_file(tmp_path / "t.jsonl", text)))["Annotation"] == [
        ("12345678901234567890", "x7", ["a", "b, c"]),
        ("007", "7", []),
    ]


@pytest.mark.parametrize("line", ["[1]", '{"user": "ann",}', '{"user": "\\ud83d", "item": "a"}'])
def test_a_bad_json_line_is_named(tmp_path, line):
    path = write_file(tmp_path / "t.jsonl", f'{{"user": "ann", "item": "a"}}\n{line}\n')
    assert read_error(path).details == {"file": "t.jsonl", "line": 2}


@pytest.mark.parametrize(
    "time",
    [
        date(2024, 3, 28),
        datetime(2024, 3, 28),
        datetime(2024, 3, 28, tzinfo=UTC),
        datetime(2024, 3, 28, 2, tzinfo=timezone(timedelta(hours=2))),
    ],
    ids=str,
)
def test_parquet_types_are_read_for_what_they_are(tmp_path, time):
    columns = {
        "user": pl.Series([2**64 - 1], dtype=pl.UInt64),
        "item": pl.Series(["007"], dtype=pl.Categorical),
        "tags": [["A", None]],
        "weight": [Decimal("1.250")],
        "time": [time],
        "extra": [{"unused": 1}],
    }
    pl.DataFrame(columns).write_parquet(tmp_path / "t.parquet")
    assert get_rows(read_input(tmp_path / "t.parquet")) == {
        "INTERACTED": [(str(2**64 - 1), "007", 1.25, 1711584000)],
        "Annotation": [(str(2**64 - 1), "007", ["a"], 1711584000)],
    }


def test_a_workbook_is_read_from_the_sheet_with_the_table(tmp_path):
    rows = [[], [None, "Export"], [None, *HEADER], [None, "007", 7, "A", 1.234, datetime(2024, 2, 1, 6)]]
    path = write_workbook(tmp_path / "t.xlsx", Cover=[["Read me"]], Data=rows, Blank=[], Old=[HEADER[:2], [1, 2]])
    contents = read_input(path)
    assert get_rows(contents)["INTERACTED"] == [("007", "7", 1.234, 1706767200)]
    assert "read only the sheet 'Data' of 4" in join_notes(contents)
    assert get_rows(read_input(path, sheet="Old")) == {"INTERACTED": [("1", "2")]}
    assert "Choose from Cover, Data, Blank, Old" in str(read_error(path, sheet="New"))


def test_a_workbook_names_its_own_row_numbers(tmp_path):
    path = write_workbook(tmp_path / "t.xlsx", Data=[[], [], ["user", "item", "rating"], [], ["ann", "a", "good"]])
    assert read_error(path).details["line"] == 5


def test_a_table_joins_the_types_that_the_store_recommends(table):
    stored = read_input("sample").schema
    contents = read_input(table("user,item,rating\nann,Björk,5\n"), stored=stored)
    assert contents.schema.target == (*stored.target, "User-[RATED]-Artist")
    assert contents.edges[0][0].phrase == "rated"
    assert read_input(table("user,item,rating\nbob,Björk,4\n"), stored=contents.schema).schema == contents.schema


def test_a_tag_is_named_as_first_written(table):
    contents = read_input(table("user,item,tag\nann,a, Straße\nbob,a,STRASSE\nbob,a,jazz\n"))
    names = build_graph(contents).nodes["Tag"].names
    assert [names[0], names[1]] == ["jazz", "Straße"]
