"""A drafted dataset file loads as it is."""

from datetime import UTC, datetime

import pytest
from support.ingest import FORMATS, get_rows, get_shared_path, read_input, save_table, write_file
from whyldr.errors import InvalidError
from whyldr.ingest.inference.drafts import draft


def read_draft(directory, **tables):
    for name, text in tables.items():
        write_file(directory / f"{name}.csv", text)
    return read_input(write_file(directory / "dataset.toml", draft(directory)))


def test_the_draft_for_movielens_gives_the_loaders_ratings_and_tags(tmp_path):
    directory = get_shared_path("data/ml-latest-small")
    contents = read_input(write_file(tmp_path / "dataset.toml", draft(directory)), directory)
    actual, loader = get_rows(contents), get_rows(read_input("movielens", directory))
    for name in ("RATED", "Annotation"):
        assert actual[name] == loader[name]
    assert "User-[RATED]-Movie" in contents.schema.target
    assert contents.schema.get_relation("User-[RATED]->Movie").rating.like_threshold == 4


def test_a_shop_is_drafted_with_names_categories_and_friends(tmp_path):
    contents = read_draft(
        tmp_path,
        products="id,name,categories,price\np1,Kettle,Home|Kitchen,20\n",
        purchases="id,customer_id,product_id,quantity\n1,ann,p1,2\n",
        friends="user,friend\nbob,ann\n",
    )
    assert get_rows(contents) == {
        "Product": [("p1", 20, "Kettle")],
        "FRIENDS": [("ann", "bob")],
        "HAS_CATEGORY": [("p1", "Home"), ("p1", "Kitchen")],
        "PURCHASES": [("ann", "p1", 2)],
    }
    assert contents.schema.target == ("User-[PURCHASES]-Product",)
    assert contents.schema.get_type("Product").letter == "R"


@pytest.mark.parametrize("suffix", FORMATS)
def test_each_format_is_drafted(tmp_path, suffix):
    save_table(tmp_path / f"ratings.{suffix}", [["user", "book", "rating"], ["ann", "a", 8], ["ann", "b", 7]])
    actual = get_rows(read_draft(tmp_path))
    assert actual == {"RATED": [("ann", "a", 8), ("ann", "b", 7)]}


def test_titles_beside_ratings_become_names(tmp_path):
    actual = get_rows(read_draft(tmp_path, ratings="userId,movieId,title,rating\n1,1,Heat,5\n2,1,Heat,4\n"))
    assert actual["Movie"] == [("1", "Heat")]


def test_a_table_of_tags_may_number_its_own_rows(tmp_path):
    actual = get_rows(read_draft(tmp_path, tags="id,user,item,tag\n1,ann,a,Rock\n"))
    assert actual == {"Annotation": [("ann", "a", ["rock"])]}


def test_who_follows_whom_is_drafted_one_way(tmp_path):
    contents = read_draft(tmp_path, follows="user,followee\nbob,ann\n")
    assert get_rows(contents) == {"FOLLOWS": [("bob", "ann")]}
    assert contents.schema.target == ("User-[FOLLOWS]->User",)


@pytest.mark.parametrize("name", ["2024 export (1)", "données", 'a "b" \\ c', "🎵"])
def test_any_file_name_gives_a_draft_that_loads(tmp_path, name):
    assert list(get_rows(read_draft(tmp_path, **{name: "user,item\nann,a\n"})).values()) == [[("ann", "a")]]


def test_a_table_that_is_left_out_is_named_with_its_cause(tmp_path):
    actual = get_rows(read_draft(tmp_path, saved="user,item\nann,a\n", notes="x,y\n1,2\n", old=b"user,item\n\xe9,a"))
    assert actual == {"SAVED": [("ann", "a")]}
    assert "# Left out notes.csv: none of 'x', 'y' is a usual header." in draft(tmp_path)
    assert "# Left out old.csv, line 2: this is not utf-8 text." in draft(tmp_path)


def test_a_directory_with_no_tables_is_refused(tmp_path):
    with pytest.raises(InvalidError, match="There are no tables"):
        draft(tmp_path)


@pytest.mark.parametrize("key", ["order_id", "id"])
def test_order_lines_are_joined_to_orders(tmp_path, key):
    contents = read_draft(
        tmp_path,
        orders=f"{key},customer_id,placed_on,status\n1,ann,2024-03-28,shipped\n2,bo,2024-03-28,cancelled\n",
        lines="id,order_id,product_id,qty\n1,1,a,2\n2,1,b,1\n3,2,a,1\n4,9,a,1\n",
    )
    assert get_rows(contents) == {"LINES": [("ann", "a", 2, 1711584000, "1"), ("ann", "b", 1, 1711584000, "1")]}
    assert "lines.csv: skipped rows whose 'order_id' is not in orders.csv: 1, the first on line 5." in contents.notes


def test_second_id_is_mapped_through_the_catalogue(tmp_path):
    contents = read_draft(
        tmp_path,
        saved="user_id,book_id\nann,1\nann,2\n",
        books="book_id,vendor_book_id,title\n1,2,Emma\n2,77,Dune\n",
        shelves="vendor_book_id,genre\n2,novel\n77,epic\n",
    )
    assert get_rows(contents)["SHELVES"] == [("1", "novel"), ("2", "epic")]


def test_table_with_no_shared_ids_is_left_out(tmp_path):
    contents = read_draft(tmp_path, saved="user,movie_id\nann,1\n", cast="movie_id,actor\n500,Ola\n")
    assert get_rows(contents) == {"SAVED": [("ann", "1")]}
    assert "# Left out cast.csv: no id in 'movie_id' or 'actor' occurs" in draft(tmp_path)


def test_catalogue_is_typed_and_linked_by_its_values(tmp_path):
    contents = read_draft(
        tmp_path,
        saved="user,item_id,seen_pct\nann,1,0\nann,2,80\n",
        films="film_id,mood,price,added,zip,director\n"
        '1,a|b,$4.50,2024-03-28,01,"Roe, Al"\n2,b|c,$3,,02,"Poe, Bo"\n3,c|a,,,03,"Doe, Cy"\n',
    )
    actual = get_rows(contents)
    assert actual["Item"][0] == ("1", 4.5, datetime(2024, 3, 28, tzinfo=UTC), "01", "Roe, Al")
    assert (actual["HAS_MOOD"][:2], actual["HAS_DIRECTOR"][0]) == ([("1", "a"), ("1", "b")], ("1", "Roe, Al"))
    assert "A likely `weight` is 'seen_pct'." in draft(tmp_path)


def test_member_count_of_a_catalogue_is_no_user(tmp_path):
    contents = read_draft(tmp_path, saved="user,game_id\nann,1\n", games="game_id,name,rating,members\n1,Go,8.7,2100\n")
    assert get_rows(contents) == {"Game": [("1", 8.7, 2100, "Go")], "SAVED": [("ann", "1")]}
