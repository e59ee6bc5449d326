"""Random tables: what is saved is what is read, however it is saved."""

import csv
from datetime import UTC, datetime

import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from support.ingest import FORMATS, format_delimited, get_rows, read_input, save_table, write_file
from whyldr.errors import InvalidError
from whyldr.schema.schema import normalize_text

quick = settings(max_examples=40, derandomize=True, database=None, deadline=None, phases=[Phase.generate])
# A text file's line ends are all read as \n, and no format but Parquet holds a NUL.
letters = st.characters(exclude_categories=["Cs"], exclude_characters="\0\r\ufffe\uffff")
tricky = ["007", "7", "7.5", "1e3", "NA", "null", "NULL", "true", "=1+1", "2024-01-02", " a", "a "]
texts = st.sampled_from(tricky) | st.text("a,;|\t\"'\\\n #", max_size=4) | st.text(letters, max_size=6)
ids = texts.filter(lambda text: text.strip() and not text.endswith(".0"))


@pytest.fixture(scope="module")
def directory(tmp_path_factory):
    return tmp_path_factory.mktemp("tables")


@pytest.mark.parametrize("suffix", FORMATS)
@settings(quick, max_examples=15)
@given(pairs=st.lists(st.tuples(ids, ids), min_size=1, max_size=8, unique=True))
def test_ids_stay_exact(directory, suffix, pairs):
    path = save_table(directory / f"t.{suffix}", [("user", "item"), *pairs])
    assert get_rows(read_input(path, missing="")) == {"INTERACTED": pairs}


@quick
@given(
    rows=st.lists(
        st.tuples(ids, ids, texts, st.integers(0, 10**6), st.integers(10**9, 2 * 10**9)),
        min_size=1,
        max_size=6,
        unique_by=lambda row: row[:2],
    ),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    end=st.sampled_from(["\n", "\r\n"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    decimal=st.sampled_from(".,"),
    clock=st.sampled_from(["%Y-%m-%dT%H:%M:%SZ", "%d %b %Y %H:%M:%S", "%B %d, %Y %I:%M:%S %p"]),
    case=st.sampled_from([str.lower, str.upper, " {} ".format]),
    title=st.sampled_from([[], [["My export"], []]]),
    order=st.permutations(range(5)),
    suffix=st.sampled_from(["csv", "txt.gz"]),
)
def test_any_way_of_saving_gives_the_same_contents(
    directory, rows, delimiter, quoting, end, encoding, decimal, clock, case, title, order, suffix
):
    table = [[case(name) for name in ("user", "item", "tag", "weight", "time")]] + [
        [
            *named,
            f"{cents / 100:.2f}".replace(".", decimal),
            datetime.fromtimestamp(time, UTC).strftime(clock),
        ]
        for *named, cents, time in rows
    ]
    table = title + [[row[index] for index in order] for row in table]
    text = format_delimited(table, delimiter=delimiter, quoting=quoting, lineterminator=end)
    assert get_rows(read_input(write_file(directory / f"t.{suffix}", text.encode(encoding)), missing="", split="")) == {
        "INTERACTED": [(user, item, cents / 100, time) for user, item, _, cents, time in rows],
        "Annotation": [
            (user, item, [normalize_text(tag)] * bool(normalize_text(tag)), time) for user, item, tag, _, time in rows
        ],
    }


@settings(quick, max_examples=80)
@given(body=st.text('a1,.:-/"\n\r ', max_size=30), header=st.permutations(["tags", "rating", "date"]))
def test_any_text_is_read_or_refused_by_name(directory, body, header):
    path = write_file(directory / "t.csv", f"user,item,{header[0]}\nann,a,\nbob,b,{body}")
    try:
        assert next(iter(get_rows(read_input(path)).values()))[0][:2] == ("ann", "a")
    except InvalidError as error:
        assert error.details["file"] == "t.csv"
        assert error.details["line"] >= 3
