"""A synthetic event log loads with the meaning of each row, or is refused once with a command that loads it."""

import base64
import json
import shlex
import uuid
import zipfile
from datetime import UTC, datetime

import polars as pl
import pytest
import whyldr
from support.ingest import get_rows, get_shared_path, join_notes, read_error, read_input, write_file
from whyldr.errors import InvalidError
from whyldr.events.graph_builder import build_graph
from whyldr.graph.events import Feedback
from whyldr.ingest.inference.drafts import draft
from whyldr.ingest.single import parse_settings

DAY = 1711584000  # 2024-03-28


@pytest.fixture
def write_table(tmp_path):
    """Rows are parted by spaces."""
    return lambda text, name="t.csv": write_file(tmp_path / name, text.replace(" ", "\n").replace("~", " ") + "\n")


def list_pairs(contents, relation_type, feedback=Feedback.LIKED):
    graph = build_graph(contents)
    relation = next(relation for relation in graph.schema.relations if relation.type == relation_type)
    events = graph.events[relation.name].filter_feedback(feedback)
    users, items = graph.nodes[relation.source].ids, graph.nodes[relation.target].ids
    return {f"{users[row]}-{items[node]}" for row, node in zip(events.get_rows(), events.nodes, strict=True)}


def list_targets(contents):
    return {path.split("[")[1].split("]")[0] for path in contents.schema.target}


def load_as_advised(path, stored=None):
    """The refusal, and what its command loads."""
    message = str(read_error(path, stored=stored))
    _, _, source, *words = shlex.split(message.splitlines()[-1])
    options = list(zip(words[::2], words[1::2], strict=True))
    roles = {option[2:]: value for option, value in options if option != "--set"}
    settings = parse_settings(value for option, value in options if option == "--set")
    return message, read_input(source, stored=stored, roles=roles, **settings)


@pytest.mark.parametrize(
    ("types", "expected"),
    [
        ("impression click", {"CLICK"}),
        ("view click", {"CLICK"}),
        ("view addtocart", {"ADDTOCART"}),
        ("pv fav buy", {"BUY"}),
        ("order_completed order_failed recorder_used", {"ORDER_COMPLETED"}),
        ("like star share dislike", {"LIKE", "STAR"}),
        ("shown redeemed", {"REDEEMED"}),
    ],
)
def test_strongest_certain_type_is_the_target(write_table, types, expected):
    path = write_table("user,item,event_type " + " ".join(f"ann,a,{name}" for name in types.split()))
    assert list_targets(read_input(path)) == expected


def test_unknown_types_are_refused_with_counts_and_take_meanings(write_table):
    path = write_table("user,item,action_type ann,a,0 ann,b,0 ann,a,2 bo,b,7 bo,b,7 bo,a,7")
    message, contents = load_as_advised(path)
    assert "0 (unknown, rows: 2), 2 (unknown, rows: 1), 7 (unknown, rows: 3)" in message
    assert list_targets(contents) == {"2"}
    stored = read_input(path, event_types="0:shown,2:disliked,7:bought").schema
    assert (stored.target, stored.dislikes) == (("User-[7]-Item",), ("User-[2]-Item",))
    assert read_input(path, stored=stored).schema == stored
    assert "is no type of event" in str(read_error(path, event_types="7:great"))
    assert "names none of the types" in str(read_error(path, event_types="9:bought"))
    assert "only shown" in str(read_error(path, event_types="0:shown", target="0"))


@pytest.mark.parametrize(
    ("done", "undone"), [("like", "unlike"), ("follow", "unfollow"), ("cart", "remove_from_cart"), ("buy", "refund")]
)
def test_later_take_back_undoes_only_its_own_type(write_table, done, undone):
    rows = f"u,a,{done},1 u,a,{undone},2 u,b,{undone},1 u,b,{done},2 u,c,{done},1 v,c,{undone},2 u,a,star,1"
    contents = read_input(write_table(f"user,item,event,time {rows}"))
    assert list_pairs(contents, done.upper()) == {"u-b", "u-c"}
    assert list_pairs(contents, done.upper(), Feedback.NEUTRAL) == list_pairs(contents, "STAR") == {"u-a"}


def test_ratings_stand_beside_purchases(write_table):
    contents = read_input(write_table("user,item,event,rating u,a,buy, u,b,rate,5 u,c,rate,1 u,d,view,0 v,a,buy,4"))
    assert list_targets(contents) == {"BUY", "RATED"}
    assert (list_pairs(contents, "BUY"), list_pairs(contents, "RATED")) == ({"u-a", "v-a"}, {"u-b", "v-a"})
    assert list_pairs(contents, "RATED", Feedback.ANY) == {"u-b", "u-c", "v-a"}
    contents = read_input(write_table("customer,sku,quantity,rating u,a,2, u,b,1,5"))
    assert (list_pairs(contents, "INTERACTED"), list_pairs(contents, "RATED")) == ({"u-a", "u-b"}, {"u-b"})


def test_each_flag_gives_a_relation_and_the_finer_time_holds(write_table):
    rows = " ".join(f"u,{row},20240328,{DAY + 5}000" for row in ("a,1,1,0", "b,1,0,0", "c,0,0,1", "d,0,0,0"))
    contents = read_input(write_table(f"user,video_id,is_click,is_like,is_hate,date,time_ms {rows}"))
    expected = {"CLICK": "ab", "LIKE": "a", "HATE": "c", "SHOWN": "d"}
    assert get_rows(contents) == {name: [("u", item, DAY + 5) for item in items] for name, items in expected.items()}
    assert (list_targets(contents), contents.schema.dislikes) == ({"LIKE"}, ("User-[HATE]-Item",))


def test_flag_beside_a_weight_adds_to_it(write_table):
    contents = read_input(write_table("user,item,plays,liked,disliked u,a,3,1,0 u,b,2,0,0 u,c,1,0,1"))
    assert list_targets(contents) == {"INTERACTED", "LIKED"}
    assert get_rows(contents)["INTERACTED"] == [("u", "a", 3), ("u", "b", 2)]


def test_only_a_certain_status_drops_rows(write_table):
    assert (
        len(get_rows(read_input(write_table("customer,sku,is_return_customer u,a,true u,b,false")))["INTERACTED"]) == 2
    )
    message, contents = load_as_advised(write_table("patron,book,returned u,a,yes u,b,no"))
    assert "'returned': 'no' (1), 'yes' (1)" in message and len(get_rows(contents)["INTERACTED"]) == 2
    assert "may mark rows" in str(read_error(write_table("customer,sku,account_status u,a,cancelled v,b,active")))


def test_votes_on_a_review_are_no_flags(write_table):
    assert list(get_rows(read_input(write_table("user,item,rating,likes,dislikes u,a,5,3,1 v,a,4,0,0")))) == ["RATED"]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("SessionId,ItemId 1,a 2,a", ["1", "2"]),
        ("session_id,user_id,item_id 7,NA,a 8,7,a 9,NA,a", ["guest-7", "7", "guest-9"]),
        ("anonymousId,userId,product_id c-1,,a c-2,ann,a c-3,bo,a", ["c-1", "ann", "bo"]),
        ("order_id,user_id,item_id 7,,a 8,ann,a", ["ann"]),
    ],
)
def test_session_stands_for_a_missing_user(write_table, table, expected):
    assert [row[0] for row in get_rows(read_input(write_table(table)))["INTERACTED"]] == expected


@pytest.mark.parametrize("suffix", ["jsonl", "parquet", "csv"])
def test_lists_of_one_length_are_read_by_position(tmp_path, suffix):
    def write_lists(ratings):
        frame, path = (
            pl.DataFrame({"user": ["u", "v"], "item": [["a", "b"], ["c"]], "rating": ratings}),
            tmp_path / f"t.{suffix}",
        )
        if suffix == "csv":
            frame = pl.DataFrame([[str(cell) for cell in row] for row in frame.rows()], frame.columns, orient="row")
        getattr(frame, f"write_{suffix.replace('jsonl', 'ndjson')}")(path)
        return path

    assert get_rows(read_input(write_lists([[5, 1], [4]]))) == {"RATED": [("u", "a", 5), ("u", "b", 1), ("v", "c", 4)]}
    assert "differ in length" in str(read_error(write_lists([[5, 1], [4, 2]])))


@pytest.mark.parametrize(
    "table",
    ["year,month,day,hour u,a,2024,3,28,9", "date,time u,a,2024-03-28,09:00", "timestamp u,a,2024032809"],
)
def test_time_in_parts(write_table, table):
    assert get_rows(read_input(write_table(f"user,item,{table}"))) == {"INTERACTED": [("u", "a", DAY + 9 * 3600)]}


@pytest.mark.parametrize(
    ("user_ids", "is_rounded"),
    [
        (range(4000123456789000, 4000123456789050, 10), True),
        ([f"{2**60 + 256 * index}.0" for index in range(2)], True),
        (["4e+18"], True),
        (range(4000123456789000, 4000123456789005), False),
        (range(2**60, 2**60 + 9), False),
    ],
)
def test_rounded_ids_are_refused(write_table, user_ids, is_rounded):
    path = write_table("user,item " + " ".join(f"{user_id},a" for user_id in user_ids))
    if is_rounded:
        assert "saved as a rounded number" in str(read_error(path))
    contents = read_input(path, **({"check_ids": "false"} if is_rounded else {}))
    assert len(get_rows(contents)["INTERACTED"]) == len(user_ids)


def test_name_agrees_between_the_rows_of_an_item(write_table):
    assert "Item" not in get_rows(read_input(write_table("user,asin,title u,a,Good v,a,Broken")))
    contents = read_input(write_table("user,article_id,product_type_name,prod_name u,1,Top,Jade"))
    assert get_rows(contents)["Item"] == [("1", "Jade")]


def test_attributes_of_items_come_from_the_log(write_table):
    rows = " ".join(f"{user},p{item},{item % 2},shelf{item % 2},{item}.5" for user in "uv" for item in range(6))
    actual = get_rows(read_input(write_table(f"user,item,category_id,category_code,price {rows}")))
    assert (actual["HAS_CATEGORY"][1], actual["Category"][1], actual["Item"][1][-1]) == (
        ("p1", "1"),
        ("1", "shelf1"),
        1.5,
    )


def test_all_that_is_open_is_in_one_refusal(tmp_path):
    rows = [f"K{n % 5};Ä{n % 7};{'Kauf' if n % 4 == 0 else 'Ansicht'};0{n % 9 + 1}.02.2024" for n in range(60)]
    path = write_file(tmp_path / "my log.csv", "\n".join(["Kunde;Artikel;Aktion;Datum", *rows]).encode("cp1252"))
    message, contents = load_as_advised(path)
    for cause in ("`encoding`", "is the user", "is the item", "'Ansicht' (45), 'Kauf' (15)", "`time_format"):
        assert cause in message
    assert get_rows(contents)["KAUF"][0] == ("K0", "Ä0", datetime(2024, 2, 1, tzinfo=UTC).timestamp())
    assert list_targets(contents) == {"KAUF"}


@pytest.mark.parametrize(
    ("table", "names"),
    [
        ("1,2014-04-07T10:51:09Z,214,S 2,2014-04-07T10:52:09Z,215,0", "user,time,item,column4"),
        (f"1,22,250,pv,{DAY} 1,23,251,buy,{DAY}", "user,item,column3,event_type,time"),
        ("u1,a,120 u1,b,7 u2,a,31", "user,item,weight"),
    ],
)
def test_proposed_columns_fit_the_values(write_table, table, names):
    assert load_as_advised(write_table(table))[0].endswith(f"--set columns={names}")


def test_hint_names_no_calendar_part_or_flag(write_table):
    assert "counts alike" not in join_notes(
        read_input(write_table("user,item,minute,skipped u,a,14,true u,b,59,false"))
    )


@pytest.mark.parametrize("text", ["tea,jam tea milk,tea,jam", "tea,jam, tea,, milk,tea,jam"])
def test_one_basket_a_line(write_table, text):
    message, contents = load_as_advised(write_table(text))
    assert "one basket a line" in message
    assert list_pairs(contents, "INTERACTED") == {"t-1-tea", "t-1-jam", "t-2-tea", "t-3-milk", "t-3-tea", "t-3-jam"}


def test_zip_and_directory_of_parts_are_one_table(tmp_path):
    frame = pl.DataFrame({"user": ["u", "v"], "item": ["a", "b"], "event": ["buy", "view"]})
    frame.write_parquet(tmp_path / "export", partition_by="event")
    with zipfile.ZipFile(tmp_path / "t.zip", "w") as archive:
        archive.writestr("data/t.jsonl", "\n".join(map(json.dumps, frame.to_dicts())))
        archive.writestr("README.txt", "")
    for name in ("export", "t.zip"):
        assert get_rows(read_input(tmp_path / name)) == {"BUY": [("u", "a")], "VIEW": [("v", "b")]}
    with zipfile.ZipFile(tmp_path / "t.zip", "a") as archive:
        archive.writestr("other.csv", "")
    assert "holds 2 tables" in str(read_error(tmp_path / "t.zip"))


def test_parquet_with_uuids_an_offset_zone_and_unused_types(tmp_path):
    user_id = uuid.UUID(int=7)
    columns = {"user": [user_id.bytes], "item": ["a"], "blob": [b"\xff"], "grid": [[[1]]]}
    times = pl.Series([DAY * 1000]).cast(pl.Datetime("ms", "Poland"))
    pl.DataFrame(columns | {"time": times}).write_parquet(path := tmp_path / "t.parquet")
    # polars writes no zone that is an offset, so a name of the same length is replaced.
    schema = pl.read_parquet_metadata(path)["ARROW:schema"].encode()
    patched_schema = base64.b64encode(base64.b64decode(schema).replace(b"Poland", b"+05:30"))
    assert patched_schema != schema
    path.write_bytes(path.read_bytes().replace(schema, patched_schema))
    assert get_rows(read_input(tmp_path / "t.parquet")) == {"INTERACTED": [(str(user_id), "a", DAY)]}


def test_later_table_joins_the_one_relation_that_fits(write_table):
    path = write_table("user,item,quantity u,a,1")
    stored = read_input(path, relation="BOUGHT").schema
    for settings in ({}, {"relation": "bought"}, {"relation": "purchase"}):
        contents = read_input(path, stored=stored, **settings)
        assert (list(get_rows(contents)), contents.schema) == (["BOUGHT"], stored)
    stored = read_input(write_table("user,item,event u,a,purchase u,b,view", "log.csv"), stored=stored).schema
    assert ([relation.type for relation in stored.relations], stored.target) == (
        ["BOUGHT", "VIEW"],
        ("User-[BOUGHT]-Item",),
    )
    assert load_as_advised(path, stored)[0].endswith("--set relation=BOUGHT")


def test_draft_takes_the_person_behind_a_marketplaces_customer_ids(write_table, tmp_path):
    write_table("customer_id,customer_unique_id k1,ann k2,ann k3,bo", "customers.csv")
    write_table("customer_id,product_id k1,a k2,b k3,a", "purchases.csv")
    write_table("customer_id,product_id k3,b", "impressions.csv")
    contents = read_input(write_file(tmp_path / "dataset.toml", draft(tmp_path)))
    assert (list_targets(contents), list_pairs(contents, "PURCHASES")) == ({"PURCHASES"}, {"ann-a", "ann-b", "bo-a"})


def test_frames_describe_items_and_users():
    events = pl.DataFrame({"user_id": [1, 2], "sku": ["a", "b"]})
    items = {"sku": ["a", "c"], "title": ["Kettle", "Lamp"], "brand": ["Acme", None], "stock": [2**60 + 1, 0]}
    items |= {"description": ["Boils water", ""], "colors": [["red", "blue"], []]}
    graph = whyldr.read_frame(events, items=pl.DataFrame(items), users=pl.DataFrame({"id": [1], "is_vip": [True]}))
    nodes = graph.nodes["Item"]
    assert [nodes.names[row] for row in range(3)] == ["Kettle", "", "Lamp"]
    assert [nodes.properties[name].get_value(0) for name in ("brand", "stock")] == ["Acme", 2**60 + 1]
    assert graph.schema.labels["Item"].text == ("name", "description")
    assert (len(graph.nodes["Brand"].ids), len(graph.nodes["Colors"].ids), graph.integer_labels) == (1, 2, ("User",))
    assert graph.nodes["User"].properties["is_vip"].get_value(0) is True
    with pytest.raises(InvalidError, match="items: no column holds the ids"):
        whyldr.read_frame(events, items=pl.DataFrame({"weight": [1]}))


def test_each_shared_log_loads_or_is_refused_once():
    for path in sorted(get_shared_path("cases/events").glob("*.*sv")):
        if path.stem in ("baskets", "clickouts", "coded-actions"):
            assert load_as_advised(path)[1].edges
        elif path.stem != "rounded-ids":
            assert "IMPRESSION" not in list_targets(read_input(path))
