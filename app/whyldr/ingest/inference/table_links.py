"""How a directory's tables fit together: the type of each column of ids, and which ids really overlap."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from whyldr.ingest.dataset import Join, Layout
from whyldr.ingest.inference.catalogues import find_links, get_label
from whyldr.ingest.inference.columns import ID_ROLES, Column, classify_header, list_columns
from whyldr.ingest.inference.roles import find_id_columns, infer_roles, is_count
from whyldr.ingest.joins import join_sheets
from whyldr.ingest.readers.tables import Sheet, normalize_header, read_table
from whyldr.ingest.values import ids
from whyldr.schema.vocabulary import ITEM_CODES, has_words

_MIN_COVERED_SHARE = 0.8  # of a type's ids, for a column with another name to be of that type


@dataclass(eq=False)
class SourceTable:
    sheet: Sheet
    join: Join | None = None
    _ids: dict[str, pl.Series] = field(default_factory=dict, init=False)

    @property
    def stem(self) -> str:
        return self.sheet.path.name.partition(".")[0]

    @cached_property
    def columns(self) -> dict[str, Column]:
        return list_columns(self.sheet, Layout(file=self.sheet.path.name))

    @cached_property
    def id_column(self) -> str | None:
        return next((name for name in self.columns if normalize_header(name) == "id"), None)

    @cached_property
    def labels(self) -> dict[str, str]:
        """The label of each column of ids, that of the file's own type first. A bare `id` is of that type."""
        file_role, file_word, *_ = classify_header(self.stem)
        columns = {name: column for name, column in self.columns.items() if file_role != "item" or not is_count(column)}
        inference = infer_roles(columns, {})
        labels = {}
        # `id` only numbers the rows where `movie_id` stands beside it, or in a table of who did what.
        is_row_number = any(column.header[1:3] == (file_word, "id") for column in columns.values()) or (
            "item" in inference.roles and (file_role == "tag" or "user" in inference.roles)
        )
        if self.id_column and not is_row_number and file_role in ID_ROLES:
            labels[self.id_column] = get_label(file_role, file_word)
            columns = {name: column for name, column in columns.items() if column.header.word != file_word}
        for role in ("user", "item"):
            column = inference.get_column(role)
            if column and column.name in columns and (role == "user" or column.header.role):
                labels[column.name] = get_label(role, column.header.word)
        used_words = {self.columns[name].header.word for name in labels}
        others = [
            column
            for name, column in columns.items()
            if column.header.word not in used_words and [name] != inference.roles.get("name")
            if column.header.role in ("group", "tag") or (column.header.is_exact and column.header.ending != "name")
        ]
        labels |= find_links(others, ID_ROLES)
        return dict(sorted(labels.items(), key=lambda pair: pair[1].lower() != file_word))

    def find_column(self, role: str) -> str | None:
        """The first labelled column of users, friends, items or tags."""
        if role in ("user", "tag"):
            return next((name for name, label in self.labels.items() if label == get_label(role, "")), None)
        return next((column.name for column in find_id_columns(map(self.columns.__getitem__, self.labels), role)), None)

    @property
    def has_interactions(self) -> bool:
        """A catalogue may name each item's owner, but it is named after its items."""
        other_end = self.find_column("item") or self.find_column("friend")
        return bool(self.find_column("user") and other_end) and self.id_column not in self.labels

    def read_ids(self, name: str) -> pl.Series:
        if name not in self._ids:
            table = read_table(self.sheet, Layout(file=self.sheet.path.name), [name], [])
            self._ids[name] = ids.clean_ids(table, name).rows[name]
        return self._ids[name]

    def is_key(self, name: str) -> bool:
        return self.read_ids(name).is_unique().all()


def join_tables(tables: list[SourceTable]) -> list[SourceTable]:
    """Order lines get the columns of their orders, which then are no table of their own."""
    results, consumed = [], []
    for table in tables:
        joins = [(other, join) for other in tables if other is not table and (join := _find_join(table, other))]
        for other, join in joins[:1]:
            is_order = not table.find_column("user") and other.find_column("user")
            consumed += [other] if is_order else []
            names = other.columns if is_order else [other.find_column("item") or ""]
            columns = {normalize_header(name): name for name in [*names, *table.columns] if name != join.key}
            table = replace(
                table, sheet=join_sheets(table.sheet, other.sheet, join, list(columns.values()), []), join=join
            )
        results.append(table)
    return [table for table in results if table not in consumed]


def _find_join(table: SourceTable, other: SourceTable) -> Join | None:
    item, other_item = table.find_column("item"), other.find_column("item")
    if item and not table.find_column("user") and other.find_column("user") and not other_item:
        columns = [column for column in table.columns.values() if column.header.role == "basket_id"]
    elif item and other_item and not table.columns[item].header.is_exact and other.columns[other_item].header.is_exact:
        columns = [table.columns[item]]  # a second id, which the catalogue maps to the first
    else:
        return None
    for column in columns:
        keys = [name for name in other.columns if normalize_header(name) == normalize_header(column.name)]
        if other.id_column and column.header.word in other.stem.lower() and not other_item:
            keys.append(other.id_column)
        for key in keys:
            if other.is_key(key) and _count_shared(table.read_ids(column.name), other.read_ids(key)):
                return Join(file=other.sheet.path.name, on=column.name, key=None if key == column.name else key)
    return None


def _count_shared(first: pl.Series, second: pl.Series) -> int:
    return int(first.unique().is_in(second.implode()).sum())


def list_unlinked(tables: list[SourceTable]) -> list[SourceTable]:
    """The tables that share no id with the interactions, even through other tables."""
    known: dict[str, pl.Series] = {}

    def shares_ids(table: SourceTable) -> bool:
        names = [name for name, label in table.labels.items() if label in known]
        return any(_count_shared(table.read_ids(name), known[table.labels[name]]) for name in names)

    pending, linked = list(tables), [table for table in tables if table.has_interactions]
    while linked:
        for table in linked:
            pending.remove(table)
            for name, label in table.labels.items():
                known[label] = pl.concat([known.get(label, pl.Series(dtype=pl.String)), table.read_ids(name)]).unique()
        for table in pending:
            _adopt_label(table, known)
        linked = list(filter(shares_ids, pending))
    return pending if known else []


def _adopt_label(table: SourceTable, known: dict[str, pl.Series]) -> None:
    """As movies.csv describes the `item_id` of ratings.csv. Numbers overlap by chance, so they need a generic name."""
    name = table.find_column("item") or table.id_column
    own_label = table.labels.get(name or "", "Item" if has_words(table.stem, "catalog|meta") else "")
    if not name or (name in table.labels and (own_label in known or classify_header(own_label).role != "item")):
        return
    for label in (label for label in known if classify_header(label).role == "item"):
        is_generic = own_label and ("Item" in (label, own_label) or label.lower() in ITEM_CODES)
        is_covered = _count_shared(known[label], table.read_ids(name)) >= _MIN_COVERED_SHARE * len(known[label])
        if is_covered and (is_generic or table.columns[name].numbers is None):
            table.labels = {name: label} | {key: value for key, value in table.labels.items() if key != name}
            return
