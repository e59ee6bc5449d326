"""How a directory's tables fit together: the type of each column of ids, and which ids really overlap."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import polars as pl

from whyldr.errors import InvalidError
from whyldr.ingest.dataset import Join, Layout
from whyldr.ingest.inference import headers
from whyldr.ingest.inference.profiles import Profile, profile_columns
from whyldr.ingest.inference.roles import find_id_columns, infer_roles, is_count
from whyldr.ingest.joins import join_sheets
from whyldr.ingest.readers.tables import Sheet, Table, normalize_header, read_table
from whyldr.ingest.values import ids

_LABELS = {"user": "User", "friend": "User", "tag": "Tag"}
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
    def profiles(self) -> dict[str, Profile]:
        return profile_columns(self.sheet, Layout(file=self.sheet.path.name))

    @cached_property
    def id_column(self) -> str | None:
        return next((name for name in self.profiles if normalize_header(name) == "id"), None)

    @cached_property
    def labels(self) -> dict[str, str]:
        """The label of each column of ids. A bare `id` is of the type that the file is named after."""
        columns, file_meaning = list(self.profiles.values()), headers.classify_column(self.stem)
        if file_meaning.role == "item":
            columns = [each for each in columns if not is_count(each)]
        inference = infer_roles({each.name: each for each in columns}, {})
        # It only numbers the rows where `movie_id` stands beside it, or in a table of who did what.
        is_row_number = any(each.meaning[1:3] == (file_meaning.word, "id") for each in columns) or (
            "item" in inference.columns and (file_meaning.role == "tag" or "user" in inference.columns)
        )
        labels = {}
        if self.id_column and not is_row_number and file_meaning.role in headers.ID_ROLES:
            labels[self.id_column] = _LABELS.get(file_meaning.role, file_meaning.word.capitalize())
            # `artist_name` beside the `id` of artists.csv is that artist's name.
            columns = [each for each in columns if each.meaning.word != file_meaning.word]
        best = {role: find_id_columns(columns, role)[:1] for role in ("user", "item")}
        for column in columns:
            role, word, ending, is_exact = column.meaning
            same_word = [each for each in columns if each.meaning.word == word]
            if role not in headers.ID_ROLES or find_id_columns(same_word, role)[:1] != [column]:
                continue
            is_other_role = column.name in (inference.get_column("weight"), inference.get_column("name"))
            is_contact_name = role == "friend" and (ending in headers.NAME_ENDINGS or not is_exact)
            if column in best.get(role, ()) or not (
                is_other_role or is_contact_name or (role in best and not is_exact)
            ):
                labels[column.name] = _LABELS.get(role, "Item" if word == "stockcode" else word.capitalize())
        if "User" not in labels.values() and len(inference.columns.keys() & {"user", "item"}) == 2:
            labels[inference.columns["user"][0]] = "User"
        return dict(sorted(labels.items(), key=lambda pair: pair[1].lower() != file_meaning.word))

    def find_column(self, role: str) -> str | None:
        """The first labelled column of users, friends, items or tags."""
        if role in ("user", "tag"):
            return next((name for name, label in self.labels.items() if label == _LABELS[role]), None)
        columns = [self.profiles[name] for name in self.labels]
        return next((each.name for each in find_id_columns(columns, role)), None)

    @property
    def has_interactions(self) -> bool:
        """A catalogue may name each item's owner, but it is named after its items."""
        is_catalogue = self.id_column in self.labels
        return (
            bool(self.find_column("user") and (self.find_column("item") or self.find_column("friend")))
            and not is_catalogue
        )

    def read_column(self, name: str) -> Table:
        return read_table(self.sheet, Layout(file=self.sheet.path.name), [name], [])

    def read_ids(self, name: str) -> pl.Series:
        if name not in self._ids:
            self._ids[name] = ids.clean_ids(self.read_column(name), name).rows[name]
        return self._ids[name]

    def is_key(self, name: str) -> bool:
        return self.read_ids(name).is_unique().all()


def join_tables(tables: list[SourceTable]) -> list[SourceTable]:
    """Order lines get the columns of their orders, which then are no table of their own."""
    results, consumed = [], []
    for table in tables:
        matches = ((other, join) for other in tables if other is not table and (join := _find_join(table, other)))
        other, join = next(matches, (None, None))
        if other and join:
            is_order = not table.find_column("user") and other.find_column("user")
            consumed += [other] if is_order else []
            names = other.profiles if is_order else [other.find_column("item") or ""]
            columns = {normalize_header(name): name for name in [*names, *table.profiles] if name != join.key}
            table = replace(
                table, sheet=join_sheets(table.sheet, other.sheet, join, list(columns.values()), []), join=join
            )
        results.append(table)
    return [table for table in results if table not in consumed]


def _find_join(table: SourceTable, other: SourceTable) -> Join | None:
    item, other_item = table.find_column("item"), other.find_column("item")
    if not item:
        return None
    if not table.find_column("user") and other.find_column("user") and not other_item:
        columns = [each for each in table.profiles.values() if each.meaning.role == "basket_id"]
    elif other_item and not table.profiles[item].meaning.is_exact and other.profiles[other_item].meaning.is_exact:
        columns = [table.profiles[item]]  # a second id, which the catalogue maps to the first
    else:
        return None
    for column in columns:
        keys = [
            each.name
            for each in other.profiles.values()
            if normalize_header(each.name) == normalize_header(column.name)
        ]
        if other.id_column and column.meaning.word in other.stem.lower() and column.meaning.role == "basket_id":
            keys.append(other.id_column)
        for key in keys:
            if other.is_key(key) and _count_shared(table.read_ids(column.name), other.read_ids(key)):
                return Join(file=other.sheet.path.name, on=column.name, key=None if key == column.name else key)
    return None


def _count_shared(first: pl.Series, second: pl.Series) -> int:
    return int(first.unique().is_in(second.implode()).sum())


def find_unlinked(tables: list[SourceTable]) -> dict[SourceTable, str]:
    """The tables that share no id with the interactions, even through other tables, each with the cause.

    A catalogue whose ids are those of a type under another name gets that type's label.
    """
    known: dict[str, pl.Series] = {}
    pending, linked = list(tables), [table for table in tables if table.has_interactions]
    if not linked:
        return {}
    while linked:
        for table in linked:
            pending.remove(table)
            for name, label in table.labels.items():
                known[label] = pl.concat([known.get(label, pl.Series(dtype=pl.String)), table.read_ids(name)]).unique()
        for table in pending:
            _adopt_label(table, known, tables)
        linked = [
            table
            for table in pending
            if any(
                label in known and _count_shared(table.read_ids(name), known[label])
                for name, label in table.labels.items()
            )
        ]
    return {
        table: f"no id in {' or '.join(map(repr, table.labels))} occurs in a table that is linked to the users."
        for table in pending
        if table.labels
    }


def _adopt_label(table: SourceTable, known: dict[str, pl.Series], tables: list[SourceTable]) -> None:
    """As movies.csv describes the `item_id` of ratings.csv. Numbers overlap by chance, so names must agree too."""
    name = table.find_column("item") or table.id_column
    if not name or (own_label := table.labels.get(name)) in known:
        return
    for label, known_ids in known.items():
        if own_label:
            is_generic = "Item" in (label, own_label) or label.lower() in headers.ITEM_CODES
            may_match = is_generic and _is_item_label(own_label)
        else:
            is_catalogue = headers.has_words(table.stem, r"catalog|meta|inventory|titles")
            may_match = is_catalogue or table.profiles[name].numbers is None
        has_catalogue = any(
            each.stem.lower().startswith(label.lower()) and not each.has_interactions for each in tables
        )
        if not (may_match and _is_item_label(label)) or (
            has_catalogue and not table.stem.lower().startswith(label.lower())
        ):
            continue
        if _count_shared(known_ids, table.read_ids(name)) >= _MIN_COVERED_SHARE * len(known_ids):
            table.labels = {name: label} | {key: value for key, value in table.labels.items() if key != name}
            return


def _is_item_label(label: str) -> bool:
    return headers.classify_column(label).role == "item"


def check_table(table: SourceTable) -> None:
    """Reads the columns of ids, so that a table with a bad one is left out before others depend on it."""
    if not table.labels and not table.id_column:
        names = ", ".join(map(repr, table.sheet.names))[:200]
        raise InvalidError(f"{table.sheet.path.name}: none of {names} is a usual header.")
    for name in table.labels:
        table.read_ids(name)
