"""The columns that describe a type's nodes, as the [[nodes]] and [[edges]] tables of a dataset file."""

import re
from collections.abc import Collection, Mapping
from string import ascii_lowercase
from typing import Any

from whyldr.ingest.inference.columns import ID_ENDINGS, Column
from whyldr.ingest.inference.roles import find_id_columns, find_name_column
from whyldr.ingest.values import conversion
from whyldr.schema.vocabulary import has_words, split_words

_TEXT_HEADER = r"\b(desc|description|summary|abstract|overview|plot|synopsis|text|body)$"
type Tables = dict[str, list[dict[str, Any]]]


def find_links(columns: Collection[Column], roles: Collection[str] = ("group", "tag")) -> dict[str, str]:
    """For each word of the `roles`, such as `brand`, the column with its ids and their label."""
    links = {}
    for role, word in dict.fromkeys(column.header[:2] for column in columns if column.header.role in roles):
        for column in find_id_columns([other for other in columns if other.header.word == word], role)[:1]:
            links[column.name] = get_label(role, word)
    return links


def get_label(role: str, word: str) -> str:
    return {"user": "User", "friend": "User", "tag": "Tag"}.get(
        role, "Item" if word == "stockcode" else word.capitalize()
    )


def describe_catalogue(key: Column, label: str, columns: Collection[Column], links: Mapping[str, str]) -> Tables:
    """A name, typed properties and text. A column of `links` or of lists gives a relation to its label."""
    names = [column for column in columns if has_words(column.name, r"^(name|title|(display|full|company) name)$")]
    name = next(iter(names), None) or find_name_column(columns, key)
    columns = [
        column
        for column in columns
        if column is not name and column.name not in ("id", "name") and len(column.distinct)
    ]
    lists = [
        column
        for column in columns
        if column.is_list
        or (column.numbers is None and not has_words(column.name, _TEXT_HEADER) and column.detect_separator())
    ]
    links = {column.name: "".join(map(str.capitalize, split_words(column.name))) or "Value" for column in lists} | dict(
        links
    )
    properties = {column.name: _infer_type(column) for column in columns if column not in lists}
    texts = [header for header, kind in properties.items() if kind == "text" and has_words(header, _TEXT_HEADER)]
    file, ids, names_used = {"file": key.sheet.path.name}, f"{label}:{key.name}", [name.name] if name else []
    node_keys = {
        "id": ids,
        "name": name and name.name,
        "properties": properties,
        "text": names_used + texts if texts else None,
    }
    tables: Tables = {"nodes": [file | node_keys] if name or properties or not links else [], "edges": []}
    for column in (column for column in columns if column.name in links):
        other_ids, mark = f"{links[column.name]}:{column.name}", column.detect_separator()
        relation = {"relation": f"HAS_{links[column.name].upper()}", "from": ids, "to": other_ids}
        tables["edges"].append(file | relation | {"split": {column.name: mark} if mark else {}})
        # `category_name` or `category_code` spells out `category_id`.
        stem = split_words(column.name)[:-1]
        others = [other for other in columns if other is not column and other.numbers is None]
        spellings = [other.name for other in others if split_words(other.name) in ([*stem, "name"], [*stem, "code"])]
        tables["nodes"] += [
            file | {"id": other_ids, "name": name} for name in spellings[: column.header.ending in ID_ENDINGS[:-1]]
        ]
    return tables


def _infer_type(column: Column) -> str:
    """The type that every value of the column has, so that it loads."""
    texts = column.read_cells().unique().str.strip_chars().replace("", None).drop_nulls()
    if texts.str.contains(r"^0\d+$").any() or has_words(column.name, r"(id|code|zip|phone|isbn\d*)$"):
        return "text"
    parsers = {"number": conversion.parse_exact_numbers, "boolean": conversion.parse_booleans}
    if column.numbers is None or (column.times is not None and has_words(column.name, r"date|time|\b(ts|at)$")):
        parsers = {"date": lambda table, name: conversion.parse_dates(table, [name])} | parsers
    return next((kind for kind, parse in parsers.items() if column.parse_texts(parse, texts, True) is not None), "text")


def list_labels(tables: Tables) -> list[str]:
    ends = ("id", "from", "to", "user", "resource", "tag")
    ids = (table.get(end) for section in tables.values() for table in section for end in ends)
    return list(dict.fromkeys(text.partition(":")[0] for text in ids if text))


def assign_letters(labels: Collection[str], taken: dict[str, str]) -> dict[str, str]:
    letters = dict(taken)
    for label in labels:
        characters = (re.sub("[^A-Za-z]", "", label) + ascii_lowercase * (len(labels) + len(taken))).capitalize()
        unused = (characters[:size] for size in range(1, len(characters)) if characters[:size] not in letters.values())
        letters.setdefault(label, next(unused))
    return {label: letter for label, letter in letters.items() if label in labels}
