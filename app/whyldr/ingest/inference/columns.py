"""What a column shows: the role that the whole words of its header suggest, and the kind of its values."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from typing import NamedTuple

import polars as pl

from whyldr.ingest.dataset import Layout
from whyldr.ingest.errors import FileError
from whyldr.ingest.readers.tables import LINE, LIST_SEPARATORS, Sheet, Table, convert_to_text, normalize_header
from whyldr.ingest.values import conversion, ids
from whyldr.schema.vocabulary import ROLE_WORDS, SECONDARY_WORDS, has_words, split_words

SAMPLE_SIZE = 20_000
ID_ROLES = ("user", "friend", "item", "tag", "group")
ID_ENDINGS = ("id", "uuid", "guid", "uri", "key", "code", "no", "nr", "number", "idx", "ids")
NAME_ENDINGS = ("name", "title", "value", "email")
TIME_RANGE = 315_532_800, 4_102_444_800  # 1980 to 2100, which leaves out durations and most counts
_ROLES_BY_WORD = {word: role for role in SECONDARY_WORDS for word in (*ROLE_WORDS[role], *SECONDARY_WORDS[role])}
# For a header's words, joined by spaces. The first match holds.
_PATTERNS = {
    "attribute": r"\b(avg|average|mean|median|max|min|helpful\w*|birth\w*|dob|release\w*|expir\w+|regist\w+|signup"
    r"|(ratings?|reviews?|comments?|votes?|stock|followers?) (count|number|quantity)|in stock)\b",
    "time": r"(date|time|timestamp)\b|\b(ts|dt|when|epoch)\b| (at|on)$",
    "rating": r"(ratings?|\b(stars?|overall|rate|grade|vote|score))( value| given| out of| to| \d+)*$",
    "weight": r"\b(quantity|qty|units)\b|\b(count|cnt|plays|listens|views|clicks|purchases|visits|frequency)$",
    "opinion": r"^(is )?(recommend(ed)?|voted up)$",
    "relation_column": r"\b(type|kind|behaviou?r|action|event|interaction|activity|feedback|verb)$",
}
_BRACKETED_LIST = r"""^\[(['"\d-][^{]*)?\]$"""  # as Python or JSON prints one


class Header(NamedTuple):
    role: str
    word: str
    ending: str = ""
    is_exact: bool = False  # the whole header is a usual one


KNOWN_HEADERS = {
    (word + ending).replace("categorys", "categories"): Header(role, word, ending, True)
    for role, words in ROLE_WORDS.items()
    for word in words
    for ending in (
        ("id", "", "s", "ids", *NAME_ENDINGS[:3]) if role in ID_ROLES else ID_ENDINGS if role == "basket_id" else [""]
    )
}


@lru_cache(maxsize=4096)
def classify_header(name: str) -> Header:
    """Also for a label or a file's stem. `shop_book_id` holds the ids of books, and `user_zip_code` no users."""
    key, words = normalize_header(name), split_words(name) or [""]
    field = KNOWN_HEADERS.get(normalize_header(name.rpartition(".")[2]))  # of a nested object
    if field and (field.ending == "id" or field.role == "weight"):
        return field
    if key in KNOWN_HEADERS:
        return KNOWN_HEADERS[key]
    for ending in ("", *ID_ENDINGS, *NAME_ENDINGS):
        if key.endswith(ending) and (word := key.removesuffix(ending)) in _ROLES_BY_WORD:
            words = [word, *filter(None, [ending])]
    ending = words.pop() if words[1:] and words[-1] in (*ID_ENDINGS, *NAME_ENDINGS) else ""
    for role, pattern in _PATTERNS.items():
        if key not in _ROLES_BY_WORD and (has_words(name, pattern) or has_words(name.rpartition(".")[2], pattern)):
            return Header(role, words[-1])
    for word in reversed(
        [] if words[0] in ("is", "has", "n", "num", "total") else words if ending == "id" else words[-1:]
    ):
        singular = word if word in _ROLES_BY_WORD else word.removesuffix("s")
        role = _ROLES_BY_WORD.get(singular, "")
        if role and (role != "basket_id" or ending in ID_ENDINGS or word == "session"):
            return Header(role, singular, ending or "s" * (word != singular))
    return Header("", key)


@dataclass(frozen=True, eq=False)
class Column:
    sheet: Sheet
    layout: Layout
    name: str

    @property
    def header(self) -> Header:
        return classify_header(self.name)

    def read_cells(self, step: int = 1) -> pl.Series:
        """As text, or lists of it. A column of any other type is empty here, and is refused only if it is used."""
        try:
            [cells] = self.sheet.grid.read_columns([self.sheet.names.index(self.name)], self.sheet.start, step)
            return convert_to_text(cells)
        except FileError, TypeError:
            return pl.repeat(None, len(self.sheet.grid.lines[self.sheet.start :: step]), dtype=pl.String, eager=True)

    @cached_property
    def cells(self) -> pl.Series:
        """Rows from the whole table, aligned with those of its other columns."""
        return self.read_cells((len(self.sheet.grid.lines) - self.sheet.start) // SAMPLE_SIZE + 1)

    @cached_property
    def is_list(self) -> bool:
        return self.cells.dtype == pl.List or bool(
            self.cells.count() and self.cells.str.contains(_BRACKETED_LIST).all()
        )

    @cached_property
    def sample(self) -> pl.Series:
        """One value of each row of `cells`, without padding, repeats of the header and marks for no value."""
        texts = self.cells.list.first() if self.cells.dtype == pl.List else self.cells
        texts = (texts.str.extract(r"""([^\[\],'"]+)""") if self.is_list else texts).str.strip_chars()
        is_missing = texts.is_in(["", self.name.strip(), *ids.find_placeholders(texts)])
        return texts.set(is_missing.fill_null(False), None)

    @cached_property
    def distinct(self) -> pl.Series:
        texts = self.sample.drop_nulls().unique(maintain_order=True)
        return texts.filter(~texts.str.contains(conversion.MISSING_VALUE))

    @property
    def filled_share(self) -> float:
        return self.sample.count() / max(len(self.sample), 1)

    def parse_texts(
        self, parse: Callable[[Table, str], pl.Series], texts: pl.Series, is_strict: bool = False
    ) -> pl.Series | None:
        """None unless all `texts` fit. Where two readings do, `is_strict` gives None, and otherwise the first holds."""
        rows = pl.DataFrame({LINE: pl.int_range(len(texts), eager=True), self.name: texts})
        try:
            parsed = parse(Table(self.sheet.path, self.layout, rows, [], self.sheet.grid.delimiter), self.name)
        except FileError as error:
            settled = replace(self, layout=self.layout.model_copy(update=error.options))
            return settled.parse_texts(parse, texts, True) if error.options and not is_strict else None
        return parsed.drop_nulls() if parsed.count() else None

    @cached_property
    def numbers(self) -> pl.Series | None:
        """The distinct values, with true and false as 1 and 0."""
        return self.parse_texts(conversion.parse_amounts, self.distinct)

    @cached_property
    def times(self) -> pl.Series | None:
        times = self.parse_texts(lambda table, name: conversion.parse_times(table, [name]), self.distinct.head(200))
        return times if times is not None and times.is_between(*TIME_RANGE).sum() > len(times) / 2 else None

    @property
    def is_binary(self) -> bool:
        return self.numbers is not None and set(self.numbers) <= {-1, 0, 1}

    @property
    def is_row_number(self) -> bool:
        return self.numbers is not None and len(self.numbers) == len(self.sample) >= 20 and self.numbers.is_sorted()

    @property
    def fits_rating_scale(self) -> bool:
        """Whole or half points, up to 10."""
        return self.numbers is not None and (self.numbers.is_between(-1, 10) & (self.numbers * 2 % 1 == 0)).all()

    def is_determined_by(self, key: Column, min_key_count: int = 5) -> bool | None:
        """Whether the rows of one key agree, as they do on an item's title. None where too few keys repeat."""
        pairs = pl.DataFrame({"key": key.sample, "value": self.sample}).drop_nulls()
        counts = pairs.group_by("key").agg(pl.len(), pl.col("value").n_unique()).filter(pl.col("len") > 1)["value"]
        return (counts == 1).sum() >= 0.8 * len(counts) if len(counts) >= min_key_count else None

    def detect_separator(self) -> str | None:
        """The mark between the values of a list that is written as text."""
        if self.is_list:
            return "," if self.cells.dtype == pl.String else None
        is_plural = self.header.ending in ("s", "ids")
        are_codes = is_plural and self.header.role == "item" and self.distinct.str.contains(r"^(\S*\d\S* ?)+$").all()
        if self.name in self.sheet.sequence_columns or (are_codes and self.distinct.str.contains(" ").any()):
            return " "
        counts = {mark: int(self.distinct.str.contains(mark, literal=True).sum()) for mark in LIST_SEPARATORS}
        mark, is_group = max(counts, key=counts.__getitem__), self.header.role == "group"
        # Unlike the parts of "Smith, Ann", those of a list occur both first and later.
        lists = self.distinct.str.split(mark).list.eval(pl.element().str.strip_chars())
        later_parts = lists.list.slice(1).explode(empty_as_null=True).drop_nulls()
        recurs = (
            counts[mark] >= 3 - is_group
            and later_parts.is_in(lists.list.first().implode()).sum() >= len(later_parts) / 2
        )
        return mark if counts[mark] and (recurs or is_plural or (mark == "|" and is_group)) else None

    def describe_values(self, count: int = 3) -> str:
        counts = self.sample.drop_nulls().alias("value").value_counts().sort("count", "value", descending=[True, False])
        values = [f"{value[:30]!r} ({row_count:,})" for value, row_count in counts.head(count).rows()]
        return f"{self.name!r}: {', '.join(values + ['…'] * (len(counts) > count)) or 'empty'}"


def list_columns(sheet: Sheet, layout: Layout) -> dict[str, Column]:
    return {name: Column(sheet, layout, name) for name in sheet.names[: len(sheet.grid.dtypes)] if name.strip()}
