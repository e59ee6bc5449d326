"""Each column's role follows from its header and its values. All tables are synthetic."""

import json
from decimal import Decimal

import polars as pl
import pytest
from support.ingest import get_rows, join_notes, read_error, read_input, save_table, write_file
from whyldr.errors import InvalidError
from whyldr.ingest.single import parse_settings, read_frame_contents

DAY = 1711584000  # 2024-03-28


@pytest.fixture
def write_table(tmp_path):
    return lambda content, name="t.csv": write_file(tmp_path / name, content)


@pytest.mark.parametrize(
    ("header", "cells", "relation", "expected"),
    [
        ("my_score", ["9", "2"], "RATED", [9, 2]),
        ("Score", ["4.5", "1"], "RATED", [4.5, 1]),
        ("review/overall", ["5", "1"], "RATED", [5, 1]),
        ("rating:float", ["5", "1"], "RATED", [5, 1]),
        ("label", ["5", "2"], "RATED", [5, 2]),
        ("is_recommended", ["True", "False"], "RATED", [1, 0]),
        ("score", ["0.37", "812"], "INTERACTED", [0.37, 812]),
        ("label", ["1", "0"], "INTERACTED", [1, 0]),
        ("clicked", ["yes", "no"], "INTERACTED", [1, 0]),
        ("listen_count", ["3", "0"], "INTERACTED", [3, 0]),
        ("Qty Ordered", ["3", "-1"], "INTERACTED", [3, -1]),
        *((name, ["2024-03-28", ""], "INTERACTED", [DAY, None]) for name in ("date_created", "last_seen_dt", "Tag0")),
    ],
)
def test_third_column_gets_same_role_in_file_and_frame(write_table, header, cells, relation, expected):
    columns = {"user": ["ann", "bo"], "item": ["a", "b"], header: cells}
    expected_rows = {relation: [("ann", "a", expected[0]), ("bo", "b", expected[1])]}
    assert get_rows(read_input(write_table(pl.DataFrame(columns).write_csv()))) == expected_rows
    if ":" not in header:
        assert get_rows(read_frame_contents(pl.DataFrame(columns))) == expected_rows


@pytest.mark.parametrize(
    ("header", "cells"),
    [("average_rating", (4, 3)), ("price", (4, 3)), ("play_time", (61, 7200)), ("user_type", ("buyer", "seller"))],
)
def test_attribute_gets_no_role(write_table, header, cells):
    contents = read_input(write_table(f"user,item,{header}\nann,a,{cells[0]}\nbo,b,{cells[1]}\n"))
    assert get_rows(contents) == {"INTERACTED": [("ann", "a"), ("bo", "b")]}


def test_omitted_amount_is_named_with_its_consequence(write_table):
    notes = join_notes(read_input(write_table("user,item,read_pct\nann,a,0\nbo,b,95\n")))
    assert "every row counts alike, whatever its 'read_pct'. To use one, give --weight or --rating" in notes


def test_unknown_header_on_rating_scale_names_both_readings(write_table):
    path = write_table("user,item,Punkte\nann,a,5\nann,b,1\nbo,a,4\n")
    assert "'Punkte' could be a `rating`, a `weight`, or neither" in str(read_error(path))
    assert list(get_rows(read_input(path, roles={"rating": "Punkte"}))) == ["RATED"]
    assert get_rows(read_input(path, roles={"weight": ""}))["INTERACTED"][0] == ("ann", "a")


def test_frequent_zero_is_no_rating_unless_scale_is_set(write_table):
    path = write_table("user,item,rating\nann,a,0\nann,b,0\nbo,a,0\nbo,b,9\n")
    assert [row[2] for row in get_rows(read_input(path))["RATED"]] == [None, None, None, 9]
    assert [row[2] for row in get_rows(read_input(path, scale="0,10"))["RATED"]] == [0, 0, 0, 9]


def test_mostly_empty_user_names_both_candidates(write_table):
    path = write_table(
        "hit_date,hit_timestamp,user_id,anonymous_user_id,item_id\n"
        f"20240328,{DAY + 5}000,,v1,a\n20240328,{DAY + 6}000,,v1,(not set)\n20240328,{DAY + 7}000,m1,v2,b\n"
    )
    assert "the user could be 'anonymous_user_id' or 'user_id'" in str(read_error(path))
    contents = read_input(path, roles={"user": "anonymous_user_id"})
    assert get_rows(contents) == {"INTERACTED": [("v1", "a", DAY + 5), ("v2", "b", DAY + 7)]}


@pytest.mark.parametrize(
    ("users", "settings", "expected"),
    [
        ("NA NA 7", {}, "7"),
        ("NA NA 7", {"missing": ""}, "NA NA 7"),
        ("NA NA ann", {}, "NA NA ann"),
        ("ann shop bo", {"missing": "shop"}, "ann bo"),
        ("7.0 nan 8.0", {}, "7 8"),
        ('"7,0" "8,0"', {}, "7 8"),
        ("7.0 7.5", {}, "7.0 7.5"),
        ("#SPILL! ann", {}, "ann"),
    ],
)
def test_placeholders_and_float_suffixes_are_no_ids(write_table, users, settings, expected):
    path = write_table("user,item\n" + "".join(f"{user},i{index}\n" for index, user in enumerate(users.split())))
    assert [row[0] for row in get_rows(read_input(path, **settings))["INTERACTED"]] == expected.split()


def test_parquet_ids_stay_exact(tmp_path):
    items = pl.Series([Decimal(70), Decimal(8), Decimal(9)], dtype=pl.Decimal(38, 9))
    pl.DataFrame({"user": [1.0, 2.0, float("nan")], "item": items}).write_parquet(tmp_path / "t.parquet")
    assert get_rows(read_input(tmp_path / "t.parquet")) == {"INTERACTED": [("1", "70"), ("2", "8")]}


@pytest.mark.parametrize("suffix", ["xlsx", "parquet", "csv"])
def test_rounded_ids_are_refused_and_text_ids_kept(tmp_path, suffix):
    path, long_ids = tmp_path / f"t.{suffix}", [1490000000000000011, 1490000000000000012]
    save_table(path, [["user", "item"], *([float(user_id), "a"] for user_id in long_ids)])
    assert "saved as a rounded number" in str(read_error(path))
    save_table(path, [["user", "item"], *([str(user_id), "a"] for user_id in long_ids)])
    assert [int(row[0]) for row in get_rows(read_input(path))["INTERACTED"]] == long_ids


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("order_id,status\na,1,paid\nb,1,\nc,2,Refunded\nd,2,\ne,3,partially_refunded", "abe"),
        ("created_at,Payment Status\na,2024-03-28,voided\nb,2024-03-28,\nc,2024-03-29,paid", "c"),
        ("order_id,line_status\na,1,returned\nb,1,", "b"),
        ("order_id,is_returned\na,1,true\nb,1,false\nc,1,", "bc"),
        ("quantity,status\na,1,completed\nb,-1,returned\nc,1,wc-cancelled", "ab"),
    ],
)
def test_void_orders_are_skipped(write_table, table, expected):
    path = write_table("Email,Line sku," + table.replace("\n", "\nann@example.com,"))
    assert "".join(row[1] for row in get_rows(read_input(path))["INTERACTED"]) == expected
    assert len(get_rows(read_input(path, status=""))["INTERACTED"]) == table.count("\n")


@pytest.mark.parametrize("delimiter", ["::", " ", "\t", ","])
def test_headerless_file_loads_with_the_advised_setting(write_table, delimiter):
    path = write_table(f"1,10,5,{DAY}\n2,11,3,{DAY}\n".replace(",", delimiter), "t.dat")
    assert str(read_error(path)).endswith("--set columns=user,item,rating,time")
    actual = get_rows(read_input(path, columns="user,item,rating,time"))
    assert actual == {"RATED": [("1", "10", 5, DAY), ("2", "11", 3, DAY)]}


@pytest.mark.parametrize("table", ["user,item,\nann,a,1\n", "x^,user,item\n1,ann,a\n"])
def test_unusual_header_cell_does_not_matter(write_table, table):
    assert get_rows(read_input(write_table(table))) == {"INTERACTED": [("ann", "a")]}


def test_backslash_quotes_load_with_the_advised_setting(write_table):
    path = write_table('"user";"ISBN";"Book-Title"\n"1";"9X";"A \\"B\\" C"\n')
    assert '`quoting = "backslash"`' in str(read_error(path))
    assert get_rows(read_input(path, quoting="backslash"))["Item"] == [("9X", 'A "B" C')]


@pytest.mark.parametrize("form", ["lines", "array", "parquet"])
def test_nested_objects_become_dotted_columns(tmp_path, form):
    lines = [{"sku": "a", "quantity": 2}, {"sku": "b", "quantity": 1}]
    records = [
        {"customer": {"id": 7}, "lines": lines, "taxes": [{"pct": 1}, {"pct": 2}]},
        {"customer": {"id": 8}, "lines": [], "taxes": []},
    ]
    path = tmp_path / ("t.parquet" if form == "parquet" else "t.json")
    if form == "parquet":
        pl.DataFrame(records).write_parquet(path)
    else:
        path.write_text(json.dumps(records, indent=2) if form == "array" else "\n".join(map(json.dumps, records)))
    assert get_rows(read_input(path)) == {"INTERACTED": [("7", "a", 2), ("7", "b", 1)]}
    assert "no column 'lines'" in str(read_error(path, roles={"item": "lines"}))


def test_truncated_json_array_is_refused(write_table):
    assert "not closed" in str(read_error(write_table('[{"user": 1, "item": 2}', "t.json")))


CONDITION_TABLE = "user,item,shelf,date\nann,a,x,28/03/2024\nann,b,y,29/03/2024\nann,c,rock and roll,31/03/2024\n"


@pytest.mark.parametrize(
    ("conditions", "expected"),
    [
        (["shelf != x", "shelf != y"], "c"),
        (["shelf = rock and roll and item != a"], "c"),
        (["date >= 2024-03-29"], "bc"),
    ],
)
def test_all_conditions_hold(write_table, conditions, expected):
    settings = parse_settings(f"where={condition}" for condition in conditions)
    rows = get_rows(read_input(write_table(CONDITION_TABLE), **settings))["INTERACTED"]
    assert "".join(row[1] for row in rows) == expected


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"where": "shelf = z"}, "no row is left to load: skipped rows for INTERACTED that fail `shelf = z`"),
        ({"where": "shelf = x or shelf = y"}, "only by `and`"),
        ({"split": "|"}, "`split` has no effect"),
        ({"sheet": "A"}, "`sheet` has no effect"),
        ({"decimal": ","}, "`decimal` needs a column of weights"),
    ],
)
def test_ineffective_setting_is_refused(write_table, settings, cause):
    assert cause in str(read_error(write_table(CONDITION_TABLE), **settings))


def test_repeated_setting_is_refused():
    with pytest.raises(InvalidError, match="given twice"):
        parse_settings(["sheet=A", "sheet=B"])


@pytest.mark.parametrize(("header", "values"), [("feedback", ("up", "down")), ("rating", ("like", "dislike"))])
def test_opinions_in_words_become_target_and_dislikes(write_table, header, values):
    schema = read_input(write_table(f"user,item,{header}\nann,a,{values[0]}\nann,b,{values[1]}\n")).schema
    assert [*schema.target, *schema.dislikes] == [f"User-[{value.upper()}]-Item" for value in values]


def test_tags_of_an_order_are_no_annotations(write_table):
    contents = read_input(write_table("customer,sku,quantity,tags\nann,a,2,wholesale\n"))
    assert get_rows(contents) == {"INTERACTED": [("ann", "a", 2)]}


def test_spellings_of_an_event_type_are_one_relation(write_table):
    contents = read_input(write_table("user,item,event\nann,a,like\nann,b,Like.\nann,c,\uff4cike\n"))
    assert list(get_rows(contents)) == ["LIKE"]
