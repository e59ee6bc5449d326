"""A commented dataset file, drafted from the headers and values of a directory's tables."""

import re
from collections import Counter
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from string import ascii_lowercase
from typing import Any

import polars as pl

from whyldr.errors import InvalidError
from whyldr.ingest.dataset import Layout, Ratings
from whyldr.ingest.event_types import format_path, parse_relation_types, select_strongest
from whyldr.ingest.inference import headers
from whyldr.ingest.inference.profiles import Profile
from whyldr.ingest.inference.roles import find_name_column, infer_roles
from whyldr.ingest.inference.table_links import SourceTable, check_table, find_unlinked, join_tables
from whyldr.ingest.inference.toml_text import format_comment, format_entry
from whyldr.ingest.readers.files import SUFFIXES, get_suffix
from whyldr.ingest.readers.tables import Sheet, normalize_header, open_sheet
from whyldr.ingest.values import conversion as values
from whyldr.ingest.values.ratings import infer_bounds
from whyldr.schema.vocabulary import is_dislike

_OPENING = """\
# Drafted from the tables: read it through, then run `whyldr load dataset.toml --dry-run`.
# Files are relative to this one. "Label:column" names a type and the column that holds its ids.
# A table may also set encoding, delimiter, quoting, columns, sheet, decimal, time_format, split and where.
# Give [[edges]] a phrase, such as "listened to", and explanations will use it."""
_MIN_DISTINCT_SHARE = 0.8  # of the ids in a table of nodes that has no names
_PHRASES = {"RATED": "rated"}


@dataclass
class _DraftBuilder:
    blocks: list[str] = field(default_factory=list)
    labels: dict[str, None] = field(default_factory=dict)
    annotated: list[str] = field(default_factory=list)  # the types that have annotations
    # Each way from a user to a type: the type, the path, and its key under [recommend], if it has one.
    links: list[tuple[str, str, str]] = field(default_factory=list)

    @contextmanager
    def catch_refusal(self) -> Iterator[None]:
        try:
            yield
        except InvalidError as error:
            self.blocks.append(format_comment(f"Left out {error}"))

    def add_edges(self, table: SourceTable, source: str, target: str, comment: str, keys: dict[str, Any]) -> None:
        relation, labels = keys.get("relation", ""), table.labels
        ends = {"from": f"{labels[source]}:{source}", "to": f"{labels[target]}:{target}"}
        join = table.join and table.join.model_dump(exclude_defaults=True)
        head = {"join": join, "relation": relation, "phrase": _PHRASES.get(relation)}
        self.add_section("edges", table.sheet, comment, head | ends | {"split": _draft_split(table, target)} | keys)
        self.labels |= dict.fromkeys([labels[source], labels[target]])

    def add_section(self, section: str, sheet: Sheet, comment: str, keys: dict[str, Any]) -> None:
        entries = {"file": sheet.path.name} | keys
        lines = [format_entry(key, value) for key, value in entries.items() if value or type(value) is float]
        self.blocks.append("\n".join([*map(format_comment, comment.split("\n")), f"[[{section}]]", *lines]))


def draft(directory: Path) -> str:
    """The text of a dataset.toml that belongs in the directory."""
    paths = [path for path in sorted(directory.glob("[!.~]*")) if path.is_file() and get_suffix(path) in SUFFIXES]
    if not paths:
        raise InvalidError(f"There are no tables in {directory}. Their names end in {', '.join(SUFFIXES)}.")
    builder = _DraftBuilder()
    tables = []
    for path in paths:
        with builder.catch_refusal():
            table = SourceTable(open_sheet(path, Layout(file=path.name), ["id", *headers.KNOWN_HEADERS]))
            check_table(table)
            tables.append(table)
    with builder.catch_refusal():
        tables = join_tables(tables)
    unlinked = find_unlinked(tables)
    for table in tables:
        with builder.catch_refusal():
            if table in unlinked or not table.labels:
                cause = unlinked.get(table, "neither its name nor its ids say which type its `id` has.")
                raise InvalidError(f"{table.sheet.path.name}: {cause}")
            _add_table(builder, table)
    ends = Counter(label for label, _, _ in builder.links if label != "Tag")
    item = max(
        ends,
        key=lambda label: (label != "User", headers.classify_header(label).role == "item", ends[label]),
        default="",
    )
    target, dislikes = (
        list(dict.fromkeys(path for label, path, key in builder.links if (label, key) == (item, expected_key)))
        for expected_key in ("target", "dislikes")
    )
    types = [
        format_entry(label, letter)
        for label, letter in assign_letters(
            builder.labels, {item: "R", "User": "U", "Tag": "T", "Annotation": "A"}
        ).items()
        if label != "Annotation"
    ]
    advice = "" if target else ': name a path from users to items, as "User-[BOUGHT]-Product"'
    recommend_lines = [
        format_entry("target", target, f"what is predicted{advice}"),
        "# " + format_entry("seen", target, "what is never recommended; the target by default"),
        "# " * (not dislikes) + format_entry("dislikes", dislikes, "relations that count against an item"),
    ]
    head = [
        "\n".join(["[types]  # each label, and its letter in metapaths", *types]),
        "\n".join(["[recommend]", *recommend_lines]),
    ]
    return "\n\n".join([_OPENING, *head, *builder.blocks]) + "\n"


def _add_table(builder: _DraftBuilder, table: SourceTable) -> None:
    first, *others = table.labels
    user, item, tag = map(table.find_column, ("user", "item", "tag"))
    if table.has_interactions or table.join:
        is_catalogue = False
    elif others:  # a user's only link may be what there is to recommend
        is_named_after_key = headers.classify_column(table.stem).role == "user"
        is_catalogue = table.is_key(first) and (first != user or is_named_after_key)
    else:
        is_catalogue = True
    if is_catalogue:
        _add_nodes(builder, table)
    elif user and item and tag and not table.join and "tag" in infer_roles(table.profiles, {}).columns:
        _add_annotations(builder, table, user, item, tag)
    elif others:
        source = user or (table.join and item) or first
        target = item if item and item != source else next(name for name in table.labels if name != source)
        _add_events(builder, table, source, target)
    else:
        raise InvalidError(f"{table.sheet.path.name}: only {first!r} holds ids, so its rows link nothing.")


def _add_nodes(builder: _DraftBuilder, table: SourceTable) -> None:
    (key, label), *_ = table.labels.items()
    columns = [each for name, each in table.profiles.items() if name not in table.labels]
    name_words = r"^(name|title|(display|full|company|\w+ display) name)$"
    names = [
        find_name_column(columns, table.profiles[key]),
        *(each for each in columns if headers.has_words(each.name, name_words)),
    ]
    # A description is the name only where nothing else is.
    name = min(filter(None, names), key=lambda each: normalize_header(each.name) == "description", default=None)
    node_ids = table.read_ids(key)
    if not name and node_ids.n_unique() < _MIN_DISTINCT_SHARE * len(node_ids):
        raise InvalidError(f"{table.sheet.path.name}: {key!r} repeats, and no other column holds ids to link it to.")
    columns = [each for each in columns if each is not name and each.name not in ("id", "name")]
    for column in columns:
        if column.dtype == pl.List or (column.numbers is None and column.detect_separator()):
            table.labels[column.name] = "".join(map(str.capitalize, headers.split_words(column.name))) or "Value"
    properties = {
        each.name: _infer_type(each) for each in columns if each.name not in table.labels and len(each.distinct)
    }
    keys = {"id": f"{label}:{key}", "name": name and name.name, "properties": properties}
    builder.add_section("nodes", table.sheet, 'A property is "text", "number", "boolean" or "date".', keys)
    builder.labels[label] = None
    for other in list(table.labels)[1:]:
        builder.add_edges(
            table, key, other, f"Each {label}'s {other}.", {"relation": f"HAS_{table.labels[other].upper()}"}
        )


def _infer_type(column: Profile) -> str:
    """The type that every value of the column has, so that the draft loads."""
    texts = column.read_all_distinct()
    if texts.str.contains(r"^0\d+$").any() or headers.has_words(column.name, r"(id|code|zip|phone|isbn\d*)$"):
        return "text"
    parsers = {"number": values.parse_numbers, "boolean": values.parse_booleans}
    if column.numbers is None or (column.times is not None and headers.has_words(column.name, r"date|time|\b(ts|at)$")):
        parsers = {"date": lambda table, name: values.parse_dates(table, [name])} | parsers
    return next(
        (kind for kind, parse in parsers.items() if column.parse_texts(parse, texts, strict=True) is not None), "text"
    )


def _infer_keys(builder: _DraftBuilder, table: SourceTable, ends: dict[str, str]) -> tuple[dict[str, Any], str]:
    """The other columns by role, and comments on those that are left out. It adds the items' display names."""
    inference = infer_roles(table.profiles, {role: [name] if name else [] for role, name in ends.items()})
    comments = [
        f"Set {' or '.join(format_entry(role, name) for role, name in readings)}: each fits, so none is set."
        for readings in inference.ambiguities
    ]
    if names := inference.possible_weights:
        comments.append(f"Every row counts alike. A likely `weight` is {' or '.join(map(repr, names))}.")
    keys = {role: names if names[1:] else names[0] for role, names in inference.columns.items() if role not in ends}
    if (name := keys.pop("name", None)) and table.has_interactions and not table.join:
        node_keys = {"id": f"{table.labels[ends['item']]}:{ends['item']}", "name": name}
        builder.add_section("nodes", table.sheet, "Display names.", node_keys)
    return keys, "".join(f"\n{comment}" for comment in comments)


def _add_annotations(builder: _DraftBuilder, table: SourceTable, user: str, item: str, tag: str) -> None:
    item_label = table.labels[item]
    label = "Annotation" if item_label == [*builder.annotated, item_label][0] else f"{item_label}Annotation"
    roles, _ = _infer_keys(builder, table, {"user": user, "item": item, "tag": tag})
    keys = {
        "user": f"User:{user}",
        "resource": f"{item_label}:{item}",
        "tag": f"Tag:{tag}",
        "split": _draft_split(table, tag),
        "time": roles.get("time"),
        "status": roles.get("status"),
        "label": label != "Annotation" and label,
    }
    builder.add_section("annotations", table.sheet, "Rows with the same user and resource form one annotation.", keys)
    builder.labels |= dict.fromkeys(["User", item_label, "Tag", label])
    builder.annotated.append(item_label)
    builder.links.append((item_label, f"User-{label}-{item_label}", "target"))
    if roles.keys() & {"rating", "weight"}:
        _add_events(builder, table, user, item)


def _add_events(builder: _DraftBuilder, table: SourceTable, source: str, target: str) -> None:
    labels = table.labels
    is_from_user = labels[source] == "User"
    omitted = ["tag"] if is_from_user else ["tag", "status", "relation_column", "rating", "basket_id"]
    keys, advice = _infer_keys(builder, table, {"user": source, "item": target} | dict.fromkeys(omitted, ""))
    is_symmetric = labels[source] == labels[target] and headers.classify_header(target).word == "friend"
    relation = re.sub(r"\W+", "_", table.stem.upper()) or "LINKED"
    comment = "Each row is an event. A weight below 0 is a return."
    types = target_types = [relation]
    if column := keys.get("relation_column"):
        row_counts = Counter(
            dict(parse_relation_types(table.read_column(column), column).drop_nulls().value_counts().rows())
        )
        relation, types, target_types = "", sorted(row_counts), select_strongest(row_counts)
        comment = f"Relations: {', '.join(types)}."
    elif column := keys.get("rating"):
        scale = Ratings().build_scale(None, infer_bounds(values.parse_amounts(table.read_column(column), column)))
        keys |= {"like_threshold": scale.like_threshold, "dislike_threshold": scale.dislike_threshold}
        relation, comment = "RATED", "The latest rating of a pair holds."
        types = target_types = [relation]
    builder.add_edges(table, source, target, comment + advice, keys | {"relation": relation, "symmetric": is_symmetric})
    for name in types if is_from_user else ():
        path = format_path("User", name, labels[target])
        key = "dislikes" if is_dislike(name) else "target" if name in target_types else ""
        builder.links.append((labels[target], path.replace("->", "-") if is_symmetric else path, key))


def _draft_split(table: SourceTable, name: str) -> dict[str, str]:
    return {name: separator} if (separator := table.profiles[name].detect_separator()) else {}


def assign_letters(labels: Collection[str], taken: dict[str, str]) -> dict[str, str]:
    letters = dict(taken)
    for label in labels:
        characters = (re.sub("[^A-Za-z]", "", label) + ascii_lowercase * len(labels)).capitalize()
        unused = (characters[:size] for size in range(1, len(characters)) if characters[:size] not in letters.values())
        letters.setdefault(label, next(unused))
    return {label: letter for label, letter in letters.items() if label in labels}
