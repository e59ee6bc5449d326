"""The dataset file's keys, and its refusals."""

import re
from pathlib import Path

import pytest
from support.ingest import get_rows, join_notes, read_error, read_input, write_file
from whyldr.ingest.dataset import Annotations, Dataset, Download, Edges, Nodes, Recommend, Type
from whyldr.schema.event_types import list_taken_back

HEAD = '[types]\nUser = "U"\nItem = "R"\nTag = "T"\n[recommend]\ntarget = "User-[SAVED]-Item"\n'
SAVED = '[[edges]]\nfile = "t.csv"\nrelation = "SAVED"\nfrom = "User:user"\nto = "Item:item"\n'
POSTS = '[[annotations]]\nfile = "u.csv"\nuser = "User:user"\nresource = "Item:item"\ntag = "Tag:tag"\n'
NODES = '[[nodes]]\nfile = "u.csv"\nid = "Item:id"\n'


@pytest.fixture
def write_dataset(tmp_path):
    def write_files(text, t="user,item\nann,a\n", u=""):
        write_file(tmp_path / "t.csv", t)
        write_file(tmp_path / "u.csv", u)
        return write_file(tmp_path / "dataset.toml", text).parent

    return write_files


def test_rows_of_one_event_sum_their_weights(write_dataset):
    rows = "user,item,n,day\nann,a,1,2024-03-28\nann,b,,\nann,a,2.5,2024-03-28\nann,a,1,2024-01-15\n"
    contents = read_input(write_dataset(HEAD + SAVED + 'weight = "n"\ntime = "day"', rows))
    assert get_rows(contents)["SAVED"] == [
        ("ann", "a", 3.5, 1711584000),
        ("ann", "b", None, None),
        ("ann", "a", 1, 1705276800),
    ]
    assert "SAVED: rows merged into an earlier event, with their weights summed: 1" in join_notes(contents)


def test_a_symmetric_relation_has_each_pair_once(write_dataset):
    friends = '[[edges]]\nfile = "u.csv"\nrelation = "FRIEND"\nfrom = "User:a"\nto = "User:b"\nweight = "n"\n'
    directory = write_dataset(HEAD + SAVED + friends + "symmetric = true", u="a,b,n\ny,x,2\nx,y,2\nz,z,1\n")
    assert get_rows(read_input(directory))["FRIEND"] == [("x", "y", 2), ("z", "z", 1)]


def test_a_phrase_is_kept_until_a_file_gives_another(write_dataset):
    def phrase(keys, stored):
        schema = read_input(write_dataset(HEAD + SAVED + keys), stored=stored).schema
        return schema, schema.get_relation("User-[SAVED]->Item").phrase

    stored, first = phrase('phrase = "put aside"', None)
    assert (first, phrase("", stored)[1], phrase('phrase = "kept"', stored)[1]) == (
        first,
        "put aside",
        "kept",
    )


def test_folding_of_tags_can_be_turned_off(write_dataset):
    head = HEAD.replace('Tag = "T"', 'Tag = { letter = "T", folded = false }')
    directory = write_dataset(head + SAVED + POSTS, u="user,item,tag\nann,a,US\nann,a,us\n")
    assert get_rows(read_input(directory))["Annotation"] == [("ann", "a", ["US", "us"])]


def test_a_schema_may_have_two_kinds_of_annotation(write_dataset):
    text = HEAD.replace("[types]", '[types]\nReview = "Ar"') + SAVED + POSTS + POSTS + 'label = "Review"'
    actual = get_rows(read_input(write_dataset(text, u="user,item,tag\nann,a,x\n")))
    assert actual["Annotation"] == actual["Review"] == [("ann", "a", ["x"])]


def test_nodes_have_names_and_typed_properties(write_dataset):
    keys = 'name = "title"\nproperties = { year = "number", price = "number", sold = "boolean", zip = "text" }'
    rows = "id,title,year,price,sold,zip\na,Old,1999,1.5,Yes,007\nb,,,2,false,\na,New,,,,\n"
    assert read_input(write_dataset(HEAD + SAVED + NODES + keys, u=rows)).nodes[0][1].to_dicts() == [
        {"id": "a", "year": 1999, "price": 1.5, "sold": True, "zip": "007", "name": "New"},
        {"id": "b", "year": None, "price": 2, "sold": False, "zip": None, "name": None},
    ]


@pytest.mark.parametrize(
    ("where", "items"),
    [
        ('"stars >= 4"', "ab"),
        ('"stars < 4"', "c"),
        ('"stars = 4"', "a"),
        ('"kind != ad"', "acd"),
        ('["stars > 3", "kind = buy"]', "ac"),
    ],
)
def test_where_picks_rows(write_dataset, where, items):
    rows = "user,item,stars,kind\nann,a,4.0,buy\nann,b,10,ad\nann,c,3.5,buy\nann,d,,\n"
    actual = get_rows(read_input(write_dataset(f"{HEAD}{SAVED}where = {where}", rows)))
    assert "".join(item for _, item in actual["SAVED"]) == items


def test_tables_may_lie_in_another_directory(write_dataset, tmp_path):
    (tmp_path / "other").mkdir()
    write_file(tmp_path / "other" / "t.csv", "user,item\nbob,b\n")
    assert get_rows(read_input(write_dataset(HEAD + SAVED), tmp_path / "other")) == {"SAVED": [("bob", "b")]}


def test_a_later_file_needs_only_what_it_adds(write_dataset):
    stored = read_input(write_dataset(HEAD + SAVED)).schema
    schema = read_input(write_dataset(POSTS, u="user,item,tag\nann,a,x\n"), stored=stored).schema
    assert schema.target == stored.target
    assert set(schema.relations) > set(stored.relations)


def test_a_file_that_contradicts_the_store_is_refused(write_dataset):
    stored = read_input(write_dataset(HEAD + SAVED)).schema
    error = read_error(write_dataset(HEAD.replace('"R"', '"I"') + SAVED), stored=stored)
    assert "The store has Item with letter = 'R', but this data says 'I'" in str(error)


@pytest.mark.parametrize(
    ("text", "file", "cause"),
    [
        ("[types\n", "dataset.toml", "line 1"),
        (HEAD + SAVED + 'wieght = "n"', "dataset.toml", "edges #1: unknown key `wieght`. Choose from"),
        (HEAD + SAVED.replace("User:user", "user"), "dataset.toml", 'write "Label:column"'),
        (HEAD + SAVED.replace("Item:", "Itme:"), "dataset.toml", "Itme is not under [types]"),
        (HEAD + SAVED.replace("SAVED", "KEPT"), "dataset.toml", "SAVED"),
        (HEAD + SAVED + "symmetric = true", "dataset.toml", "cannot be symmetric"),
        (HEAD + SAVED + 'encoding = "ansi-ish"', "dataset.toml", "there is no text encoding"),
        (HEAD + SAVED + 'where = "n >= many"', "dataset.toml", ">= compares numbers"),
        (HEAD + SAVED + 'weight = "plays"', "t.csv", "no column 'plays'. The columns are 'user', 'item'"),
        (HEAD + SAVED + 'time = "item"\ntime_format = "%Q"', "t.csv", "`time_format`"),
        (HEAD + SAVED.replace("t.csv", "gone.csv"), "gone.csv", "No such file"),
    ],
    ids=range(11),
)
def test_a_bad_dataset_file_is_refused_with_file_and_cause(write_dataset, text, file, cause):
    error = read_error(write_dataset(text))
    assert error.details["file"] == file
    assert cause in str(error)


def test_options_for_one_table_are_refused_for_a_dataset_file(write_dataset):
    assert "`encoding` is an option for one table" in str(read_error(write_dataset(HEAD + SAVED), encoding="cp1252"))


def test_a_directory_with_no_dataset_file_points_to_init(tmp_path):
    assert "whyldr init" in str(read_error(tmp_path))


MANUAL = Path(__file__).parents[2] / "docs" / "dataset.md"


@pytest.mark.parametrize("section", [Dataset, Type, Recommend, Download, Nodes, Edges, Annotations])
def test_the_manual_has_every_key(section):
    text = MANUAL.read_text("utf-8")
    keys = [field.alias or name for name, field in section.model_fields.items()]
    assert [key for key in keys if not re.search(rf"[`.[]{key}\b", text)] == []


def test_the_manuals_example_loads(tmp_path):
    write_file(tmp_path / "dataset.toml", re.search("```toml(.*?)```", MANUAL.read_text("utf-8"), re.DOTALL)[1])
    write_file(tmp_path / "movies.csv", "movieId,title\n1,Heat\n")
    write_file(tmp_path / "ratings.csv", "userId,movieId,rating\n1,1,4\n2,1,3.5\n")
    write_file(tmp_path / "tags.csv", "userId,movieId,tag,timestamp\n1,1,crime,1711584000\n")
    assert get_rows(read_input(tmp_path))["RATED"] == [("1", "1", 4), ("2", "1", 3.5)]


def test_idle_split_is_refused_or_noted(tmp_path):
    def write_dataset(split, item):
        write_file(tmp_path / "t.csv", f"user,item,other\nann,{item},x|y\n")
        edges = f'{{ file = "t.csv", relation = "TOOK", from = "User:user", to = "Item:item", split = {split} }}'
        text = f'types = {{ User = "U", Item = "R" }}\nrecommend.target = "User-[TOOK]-Item"\nedges = [{edges}]'
        return write_file(tmp_path / "dataset.toml", text)

    assert "'other' is not among the columns in use" in str(read_error(write_dataset('{ other = "|" }', "a")))
    assert "Set it to the mark in 'a;b'" in str(read_error(write_dataset('{ item = "|" }', "a;b")))
    assert "no value of 'item' contains '|'" in join_notes(read_input(write_dataset('{ item = "|" }', "a")))


def test_integers_past_2_to_the_53_stay_exact(write_dataset):
    text, rows = HEAD + SAVED + NODES + 'properties = { n = "number" }\n', f"id,n\na,{2**53 + 1}\nb,N/A\nc,{2**53}\n"
    assert read_input(write_dataset(text, u=rows)).nodes[0][1]["n"].to_list() == [2**53 + 1, None, 2**53]
    assert get_rows(read_input(write_dataset(f'{text}where = "n = {2**53}"', u=rows)))["Item"] == [("c", 2**53)]
    assert "too many digits" in str(read_error(write_dataset(text, u=f"{rows}d,0.5\n")))


def test_quotes_in_a_condition_are_part_of_a_bare_value(write_dataset):
    directory = write_dataset(
        f"{HEAD}{SAVED}where = \"brand = Levis' and item != 'b'\"",
        "user,item,brand\nu,a,Levis'\nu,b,Levis'\nu,c,Levis\n",
    )
    assert get_rows(read_input(directory))["SAVED"] == [("u", "a")]


def test_relations_of_an_existing_graph_take_meanings(write_dataset):
    links = "".join(
        f'[[graph.relations]]\nrelation = "{name}"\nfrom = "User"\nto = "Item"\nevent_type = "{meaning}"\n'
        for name, meaning in (("SAVED", "liked"), ("E2", "disliked"), ("E3", "unlike"))
    )
    schema = read_input(write_dataset(HEAD + links)).schema
    assert schema.dislikes == ("User-[E2]-Item",)
    assert [relation.type for relation in list_taken_back(schema, schema.get_relation("User-[E3]->Item"))] == ["SAVED"]
