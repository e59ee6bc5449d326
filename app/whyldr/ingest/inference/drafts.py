"""A commented dataset file, drafted from the headers and values of a directory's tables."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from whyldr.errors import InvalidError
from whyldr.events.ratings import build_default_scale, infer_bounds
from whyldr.events.targets import format_path, propose_target, select_target
from whyldr.ingest.dataset import Edges, Layout, build_relation
from whyldr.ingest.event_types import split_by_type
from whyldr.ingest.inference import catalogues, proposals
from whyldr.ingest.inference.columns import KNOWN_HEADERS, classify_header
from whyldr.ingest.inference.roles import EDGE_ROLES, Inference, infer_roles
from whyldr.ingest.inference.table_links import SourceTable, join_tables, list_unlinked
from whyldr.ingest.inference.toml_text import format_comment, format_entry
from whyldr.ingest.readers import files
from whyldr.ingest.readers.tables import open_sheet, read_table
from whyldr.ingest.values import conversion, ids
from whyldr.schema.event_types import normalize_type_name
from whyldr.schema.schema import Relation, Schema
from whyldr.schema.vocabulary import has_words

_OPENING = """\
# Drafted from the tables: read it through, then run `whyldr load dataset.toml --dry-run`.
# Files are relative to this one. "Label:column" names a type and the column that holds its ids.
# A table may also set encoding, delimiter, quoting, columns, sheet, decimal, time_format, split and where.
# Give [[edges]] a phrase, such as "listened to", and explanations will use it."""
_MIN_DISTINCT_SHARE = 0.8  # of the ids in a table of nodes


@dataclass
class _Draft:
    blocks: list[str] = field(default_factory=list)
    tables: catalogues.Tables = field(default_factory=dict)
    relations: list[Relation] = field(default_factory=list)  # from users, which may be predicted
    annotations: dict[str, str] = field(default_factory=dict)  # by the label of their items

    @contextmanager
    def catch_refusal(self, path: Path) -> Iterator[None]:
        try:
            yield
        except InvalidError as error:
            location = "" if "file" in error.details else f"{path.name}: "
            self.blocks.append(format_comment(f"Left out {location}{error}"))

    def add_section(self, section: str, table: SourceTable, keys: dict[str, Any], *comments: str) -> None:
        join = table.join and table.join.model_dump(exclude_defaults=True)
        keys = {"file": table.sheet.path.name, "join": join} | keys
        self.tables.setdefault(section, []).append(keys)
        keys = {key: value[0] if isinstance(value, list) and len(value) == 1 else value for key, value in keys.items()}
        lines = [format_entry(key, value) for key, value in keys.items() if value or type(value) is float]
        self.blocks.append(
            "\n".join([*map(format_comment, "\n".join(comments).splitlines()), f"[[{section}]]", *lines])
        )


def draft(directory: Path) -> str:
    """The text of a dataset.toml that belongs in the directory."""
    result, tables = _Draft(), []
    for path in sorted(directory.glob("[!.~]*")):
        with result.catch_refusal(path):
            if files.get_suffix(path) in files.SUFFIXES:
                table = SourceTable(open_sheet(path, Layout(file=path.name), ["id", *KNOWN_HEADERS]))
                if not table.labels and not table.id_column:
                    raise InvalidError(f"none of {', '.join(map(repr, table.sheet.names))[:200]} is a usual header.")
                for name in table.labels:  # so that a table with a bad id is left out before others depend on it
                    table.read_ids(name)
                tables.append(table)
    if not tables and not result.blocks:
        raise InvalidError(f"There are no tables in {directory}. Their names end in {', '.join(files.SUFFIXES)}.")
    with result.catch_refusal(directory):
        tables = join_tables(tables)
    unlinked = list_unlinked(tables)
    for table in tables:
        with result.catch_refusal(table.sheet.path):
            if not table.labels:
                raise InvalidError("neither its name nor its ids say which type its `id` has.")
            if table in unlinked:
                raise InvalidError(
                    f"no id in {' or '.join(map(repr, table.labels))} occurs in a table that is linked to the users."
                )
            _add_table(result, table)
    ends = Counter([*(relation.target for relation in result.relations), *result.annotations])
    ranks = {label: (label != "Tag", label != "User", classify_header(label).role == "item") for label in ends}
    item = max(ends, key=lambda label: (*ranks[label], ends[label]), default="")
    relations = [relation for relation in result.relations if relation.target == item]
    target = list(map(format_path, propose_target(relations)))
    target += [f"User-{result.annotations[item]}-{item}"] if item in result.annotations else []
    labels = [*catalogues.list_labels(result.tables), *result.annotations.values()]
    letters = catalogues.assign_letters(labels, {item or "Item": "R", "User": "U", "Tag": "T", "Annotation": "A"})
    types = [format_entry(label, letter) for label, letter in letters.items() if label != "Annotation"]
    advice = "" if target else ': name a path from users to items, as "User-[BOUGHT]-Product"'
    recommend_lines = [
        "[recommend]",
        format_entry("target", list(dict.fromkeys(target)), f"what is predicted{advice}"),
        "# " + format_entry("seen", target, "what is never recommended; the target by default"),
    ]
    head = ["\n".join(["[types]  # each label, and its letter in metapaths", *types]), "\n".join(recommend_lines)]
    return "\n\n".join([_OPENING, *head, *result.blocks]) + "\n"


def _add_table(result: _Draft, table: SourceTable) -> None:
    first, *others = table.labels
    user, item = table.find_column("user"), table.find_column("item")
    # A user's only link may be what there is to recommend.
    is_catalogue = not others or (table.is_key(first) and (first != user or classify_header(table.stem).role == "user"))
    if is_catalogue and not (table.has_interactions or table.join):
        _add_catalogue(result, table)
    elif others:
        source = user or (table.join and item) or first
        target = item if item and item != source else next(name for name in table.labels if name != source)
        _add_events(result, table, source, target)
    else:
        raise InvalidError(f"only {first!r} holds ids, so its rows link nothing.")


def _add_catalogue(result: _Draft, table: SourceTable) -> None:
    (key, label), *links = table.labels.items()
    columns = [column for name, column in table.columns.items() if name != key]
    tables = catalogues.describe_catalogue(table.columns[key], label, columns, dict(links))
    node_ids = table.read_ids(key)
    if node_ids.n_unique() < _MIN_DISTINCT_SHARE * len(node_ids) and not tables["nodes"][0]["name"]:
        raise InvalidError(f"{key!r} repeats, and no other column holds ids to link it to.")
    comments = ['A property is "text", "number", "boolean" or "date".']
    # A marketplace may give each order a new customer id, and the person another.
    for column in columns if label == "User" else ():
        if column.header.role == "user" and column.header.ending == "id" and not table.is_key(column.name):
            keys = {"id": f"User:{column.name}", "alias": key}
            entries = ", ".join(format_entry(*entry) for entry in keys.items())
            comments.append(f"Several {key!r} share a {column.name!r}. If that is the person, the keys are: {entries}")
            if has_words(column.name, r"\b(unique|canonical|master)\b"):
                tables["nodes"][0]["properties"].pop(column.name)
                tables["nodes"][0] |= keys
    for section, sections in tables.items():
        for keys in sections:
            result.add_section(section, table, keys, *comments * bool(keys.get("properties") or keys.get("alias")))


def _add_events(result: _Draft, table: SourceTable, source: str, target: str) -> None:
    labels, is_from_user = table.labels, table.labels[source] == "User"
    omitted = ["attributes", *(() if is_from_user else {*EDGE_ROLES, "tag", "name"} - {"weight", "time"})]
    inference = infer_roles(table.columns, {"user": [source], "item": [target]} | dict.fromkeys(omitted, ()))
    names = proposals.ask_for_amounts(inference)
    comments = [f"Not set, as {question.text}" for question in inference.questions]
    for role in (role for question in inference.questions for role in question.options):
        inference.roles.pop(role, None)
    if names:
        comments.append(f"Every row counts alike. A likely `weight` is {' or '.join(map(repr, names))}.")
    users, items = f"{labels[source]}:{source}", f"{labels[target]}:{target}"
    if "name" in inference.roles and table.has_interactions and not table.join:
        result.add_section("nodes", table, {"id": items, "name": inference.roles["name"]}, "Display names.")
    if "tag" in inference.roles and not table.join:
        label = f"{labels[target]}Annotation" if result.annotations else "Annotation"
        label = result.annotations.setdefault(labels[target], label)
        keys: dict[str, Any] = {"user": users, "resource": items, "tag": f"Tag:{inference.roles['tag'][0]}"}
        keys |= {"label": label != "Annotation" and label, "split": _detect_split(inference, "tag")}
        keys |= {role: inference.roles.get(role) for role in ("time", "status")}
        result.add_section("annotations", table, keys, "Rows with the same user and resource form one annotation.")
        if not inference.roles.keys() & {"rating", "weight"}:
            return
    is_symmetric = labels[source] == labels[target] and classify_header(target).word == "friend"
    for keys in inference.list_edge_keys(normalize_type_name(table.stem) or "LINKED"):
        keys = {"from": users, "to": items, "split": _detect_split(inference, "item"), "symmetric": is_symmetric} | keys
        relations = _list_relations(table, keys) if is_from_user else []
        for scale in filter(None, (relation.rating for relation in relations)):
            keys |= {"like_threshold": scale.like_threshold, "dislike_threshold": scale.dislike_threshold}
            keys |= {"phrase": "rated"} if "relation" in keys else {}
        if "relation" not in keys:
            relations = select_target(relations)  # with none, the load lists the types and their counts
            comments += ['To say what a name or code means, set event_types = { NAME = "bought" }.']
        result.relations += relations
        result.add_section(
            "edges", table, keys, "Each row is an event, or a rating of which the latest holds.", *comments
        )


def _list_relations(table: SourceTable, keys: dict[str, Any]) -> list[Relation]:
    edges = Edges.model_validate({"file": table.sheet.path.name} | keys)
    names = [edges.target.column, *filter(None, [edges.relation_column, edges.rating]), *edges.flags]
    rows = ids.clean_ids(read_table(table.sheet, edges, names, []), edges.target.column)
    rows = ids.clean_ids(rows, edges.relation_column) if edges.relation_column else rows
    scale = build_default_scale(*infer_bounds(conversion.parse_amounts(rows, edges.rating))) if edges.rating else None
    parts = [part.edges for part in split_by_type(rows, edges, Schema((), ()))] if edges.has_types else [edges]
    return [replace(build_relation(part, ()), rating=scale if part.rating else None) for part in parts]


def _detect_split(inference: Inference, role: str) -> dict[str, str]:
    column = inference.columns[inference.roles[role][0]]
    return {column.name: separator} if (separator := column.detect_separator()) else {}
