"""The `where` grammar."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from whyldr.schema.conditions import parse_conditions


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("brand != Acme and price < 1", [("brand", "!=", "Acme"), ("price", "<", "1")]),
        ("a=1 AND b=2 && c=3 & d=4", [(name, "=", str(index)) for index, name in enumerate("abcd", 1)]),
        ("genre = rock and roll", [("genre", "=", "rock and roll")]),
        ("genre = rock and roll and year > 1960", [("genre", "=", "rock and roll"), ("year", ">", "1960")]),
        ("brand = Levis'", [("brand", "=", "Levis'")]),
        ("brand = 'Tis", [("brand", "=", "'Tis")]),
        ("brand = 'Levi''s'", [("brand", "=", "Levi's")]),
        ('title = "a and b = c" and year=1', [("title", "=", "a and b = c"), ("year", "=", "1")]),
        ('size = 12"', [("size", "=", '12"')]),
        ("note = ''", [("note", "=", "")]),
    ],
)
def test_conditions_are_split_and_unquoted(text, expected):
    assert list(parse_conditions(text)) == expected


@pytest.mark.parametrize("text", ["", "year", "year =", "year => 3", "a = 1 or b = 2", "a = 1, b = 2", "a < b"])
def test_malformed_condition_is_refused(text):
    with pytest.raises(ValueError):
        parse_conditions(text)


@given(st.lists(st.tuples(st.text("ab'\" =<and&,\n"), st.sampled_from("'\"")), min_size=1, max_size=3))
def test_any_quoted_value_is_read_back(pairs):
    text = " and ".join(f"name != {quote}{value.replace(quote, quote * 2)}{quote}" for value, quote in pairs)
    assert list(parse_conditions(text)) == [("name", "!=", value) for value, _ in pairs]
