"""One table, with no dataset file: its headers and values say what each column is."""

import shlex
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import Any

from whyldr.errors import InvalidError
from whyldr.events.contents import Contents
from whyldr.events.targets import find_relations, format_path, list_event_relations
from whyldr.ingest.dataset import Dataset, Layout, Ratings, validate_section
from whyldr.ingest.errors import FileError, FileSettingError, FrameName
from whyldr.ingest.inference import catalogues, proposals
from whyldr.ingest.inference.columns import KNOWN_HEADERS, Column, list_columns
from whyldr.ingest.inference.roles import EDGE_ROLES, LIST_ROLES, ROLES, Inference, find_id_columns, infer_roles
from whyldr.ingest.mapping import build_empty_error, read_contents
from whyldr.ingest.readers.frames import open_frame
from whyldr.ingest.readers.tables import FORMAT_KEYS, Sheet, check_format_keys, normalize_header, open_sheet
from whyldr.metapath import parser
from whyldr.metapath.path import quote_name
from whyldr.schema.event_types import EventType, classify_event_name, get_event_meaning, normalize_type_name
from whyldr.schema.schema import Relation, Schema

_COMMAND_OPTIONS = ("user", "item", "tag", "rating", "weight", "time")  # the other keys are given with --set
_PHRASES = {"RATED": "rated", "INTERACTED": "interacted with"}


def parse_settings(assignments: Iterable[str]) -> dict[str, str]:
    """Each is KEY=VALUE. Several conditions all hold, and no other key may repeat."""
    settings: dict[str, str] = {}
    for assignment in assignments:
        key, separator, value = assignment.partition("=")
        if not separator:
            raise InvalidError(f"Write --set as KEY=VALUE, not {assignment!r}.")
        if key in settings and key != "where":
            raise InvalidError(f"--set {key} is given twice, as {settings[key]!r} and {value!r}.")
        settings[key] = f"{settings[key]} and {value}" if key in settings else value
    return settings


def read_single(path: Path, stored: Schema, columns: dict[str, str], settings: dict[str, str]) -> Contents:
    for key in columns.keys() & settings:
        raise InvalidError(f"Give --{key} or --set {key}, not both.")
    return _read_or_refuse(_TableReader(path, stored), columns | settings)


def read_frame_contents(frame: Any, *, items: Any = None, users: Any = None, **options: Any) -> Contents:
    """Reads a pandas or polars frame as one table, and the frames that describe its items and users.

    Each of `ROLES` names a column: None infers one, and "" leaves it out. Any other key of a table is an option too.
    """
    frames = {"frame": frame, "items": items, "users": users}
    sheets = {name: open_frame(value, name) for name, value in frames.items() if value is not None or name == "frame"}
    options = {key: value for key, value in options.items() if value is not None}
    return _read_or_refuse(_TableReader(sheets["frame"].path, Schema((), ()), sheets), options)


def _read_or_refuse(reader: _TableReader, options: dict[str, Any]) -> Contents:
    """An error's proposed options are tried, so that one refusal has all that is open and a command that loads."""
    errors: list[FileError] = []
    while True:
        try:
            contents = reader.read(dict(options))
        except FileError as error:
            errors.append(error)
            if any(error.options == earlier.options for earlier in errors[:-1]) or not error.options:
                break
            options = options | error.options
        else:
            if not errors:
                return contents
            advice = f"This loads it. Check each choice first:\n{_format_command(reader.path, options)}"
            raise InvalidError("\n".join([*map(str, errors), advice]), **errors[0].details)
    message = "\n".join(dict.fromkeys(map(str, errors)))
    if errors[1:]:
        message += f"\nThe last cause arose with: {_format_command(reader.path, options)}"
    elif isinstance(errors[0], FileSettingError):
        form = "a keyword argument" if isinstance(reader.path, FrameName) else "--set KEY=VALUE"
        message += f" For one table, a setting is {form}."
    raise InvalidError(message, **errors[0].details)


def _format_command(path: Path, options: dict[str, Any]) -> str:
    if isinstance(path, FrameName):
        return f"whyldr.read_frame(frame, {', '.join(f'{key}={value!r}' for key, value in options.items())})"
    words = [
        (f"--{key}", value) if key in _COMMAND_OPTIONS else ("--set", f"{key}={value}")
        for key, value in options.items()
    ]
    return shlex.join(["whyldr", "load", f"./{path}" if str(path).startswith("-") else str(path), *chain(*words)])


def _format_option(path: Path, key: str) -> str:
    return key if isinstance(path, FrameName) else f"--{key}" if key in _COMMAND_OPTIONS else f"--set {key}="


def _split_list(value: Any) -> list[str]:
    return list(map(str, value)) if isinstance(value, list | tuple) else list(filter(None, str(value).split(",")))


@dataclass
class _TableReader:
    path: Path
    stored: Schema
    sheets: dict[str, Sheet] = field(default_factory=dict)  # by file name, so that a second attempt parses nothing
    sheet_key: tuple[Any, ...] = ()
    possible_weights: list[str] = field(default_factory=list)  # left out, so that every row counts alike

    def read(self, options: dict[str, Any]) -> Contents:
        for key in options.keys() & ("columns", "scale", "missing"):
            options[key] = _split_list(options[key])
        if options.get("delimiter") == r"\t":  # a shell passes the escape on as typed
            options["delimiter"] = "\t"
        explicit = {role: options.pop(role) for role in ROLES if role in options}
        own_keys = (*Ratings.model_fields, "event_types", "relation", "target", "split")
        settings = {key: options.pop(key) for key in own_keys if key in options}
        options["file"] = self.path.name
        inference = self._infer_roles(validate_section(Layout, options, self.path), explicit)
        needs: dict[str, tuple[str, ...]] = dict.fromkeys(Ratings.model_fields, ("rating",))
        needs |= {} if "where" in options else {"time_format": ("time",), "decimal": ("weight", "rating", "attributes")}
        for key in (options | settings).keys() & needs:
            if not inference.roles.keys() & needs[key]:
                advice = f"Name one with {_format_option(self.path, needs[key][0])}."
                raise FileError(
                    self.path, None, f"`{key}` needs a column of {needs[key][0]}s, and none was found. {advice}"
                )
        split = self._select_split(inference, settings.pop("split", None))
        builder = _DatasetBuilder(self.path, self.stored, inference, options, split)
        builder.add_nodes(self.sheets if isinstance(self.path, FrameName) else {})
        dataset = builder.build_dataset(settings)
        contents = read_contents(dataset, self.path, self.stored, self.path.parent, self.sheets)
        if all(rows.is_empty() for _, rows in [*contents.edges, *contents.annotations]):
            raise build_empty_error(self.path, contents.notes)
        notes = self._describe_decisions(inference, split) + builder.notes
        contents.notes[:0] = [f"{self.path.name}: {note}" for note in notes]
        return contents

    def _infer_roles(self, layout: Layout, explicit: dict[str, Any]) -> Inference:
        check_format_keys(self.path, layout)
        sheet_key = tuple(getattr(layout, key) for key in FORMAT_KEYS)
        if not isinstance(self.path, FrameName) and sheet_key != self.sheet_key:
            self.sheets.clear()
            self.sheets[self.path.name] = open_sheet(self.path, layout, [*KNOWN_HEADERS, *map(str, explicit.values())])
            self.sheet_key = sheet_key
        sheet = self.sheets[self.path.name]
        columns, line = list_columns(sheet, layout), sheet.grid.lines[sheet.start - 1] if sheet.start else None
        names_by_key = {normalize_header(name): name for name in columns} | {name: name for name in columns}

        def resolve_name(role: str, name: str) -> str:
            if column := names_by_key.get(name) or names_by_key.get(normalize_header(name)):
                return column
            cause = (
                f"there is no column {name!r} for the {role}. The columns are {', '.join(map(repr, columns))[:500]}."
            )
            raise FileError(self.path, line, cause)

        for role, value in explicit.items():
            names = (
                _split_list(value) if role in LIST_ROLES and str(value) not in columns else filter(None, [str(value)])
            )
            explicit[role] = [resolve_name(role, name) for name in names]
        is_described = "items" in self.sheets or (
            self.stored.target and not any(other.type.startswith("HAS_") for other in self.stored.relations)
        )
        inference = infer_roles(columns, ({"attributes": []} if is_described else {}) | explicit)
        if not inference.roles.keys() >= {"user", "item"}:
            proposals.ask_for_ids(inference)
        has_amounts = explicit.keys() & {"rating", "weight", "flags"} or not inference.list_unassigned()
        self.possible_weights = [] if has_amounts else proposals.ask_for_amounts(inference)
        if inference.questions:
            options = {role: name for question in inference.questions for role, name in question.options.items()}
            if sheet.start and any(
                role in options and not find_id_columns(columns.values(), role) for role in ("user", "item")
            ):
                proposals.check_header(sheet, layout)
            cause = "\nAlso, ".join(question.text for question in inference.questions)
            raise FileError(self.path, line, cause, **options if inference.roles.keys() >= {"user", "item"} else {})
        return inference

    def _select_split(self, inference: Inference, mark: Any) -> dict[str, str]:
        """Any column may hold printed lists. `mark` is for the tags, or else the items, and "" splits nothing."""
        column = inference.columns[inference.roles.get("tag", inference.roles["item"])[0]]
        used = [inference.columns[name] for role in ROLES[:-2] for name in inference.roles.get(role, ())]
        # An item's title may hold any mark, so only its header can say that it is a list.
        is_list = (
            "tag" in inference.roles
            or column.header.ending in ("s", "ids")
            or column.name in column.sheet.sequence_columns
        )
        marks = {
            other.name: other.detect_separator()
            for other in used
            if mark != "" and (other.is_list or (other is column and is_list))
        }
        if not isinstance(mark, str | None):
            raise FileSettingError(self.path, None, f"`split` is the mark between values, such as '|', not {mark!r}.")
        if mark and (column.cells.dtype.is_nested() or not column.read_cells().str.contains(mark, literal=True).any()):
            raise FileSettingError(
                self.path, None, f"`split` has no effect: no value of {column.name!r} contains {mark!r}."
            )
        return {name: value for name, value in (marks | ({column.name: mark} if mark else {})).items() if value}

    def _describe_decisions(self, inference: Inference, split: dict[str, str]) -> list[str]:
        names_by_role = {
            role: " + ".join(repr(name.strip()) for name in inference.roles[role])
            for role in ROLES
            if role in inference.roles
        }
        decisions = [
            f"{text} as the {role} ({_format_option(self.path, role)})" for role, text in names_by_role.items()
        ]
        decisions += [
            f"{name!r} as a list, split at {mark!r} ({_format_option(self.path, 'split')})"
            for name, mark in split.items()
        ]
        unused = ", ".join(repr(column.name) for column in inference.list_unassigned())
        notes = [f"read {', '.join(decisions)}." + (f" Left out {unused}." if unused else "")]
        if names := self.possible_weights:
            options = " or ".join(_format_option(self.path, role) for role in ("weight", "rating"))
            notes.append(
                f"every row counts alike, whatever its {' or '.join(map(repr, names))}. To use one, give {options}."
            )
        return notes


class _DatasetBuilder:
    """The table joins the types that the store recommends between, and adds to what is predicted."""

    def __init__(
        self, path: Path, stored: Schema, inference: Inference, layout: dict[str, Any], split: dict[str, str]
    ) -> None:
        self.path, self.stored, self.inference, self.layout, self.split = path, stored, inference, layout, split
        target = parser.get_target(stored) if stored.target else None
        self.labels = {"user": target.start if target else "User", "item": target.end if target else "Item"}
        self.labels["tag"] = stored.tag or "Tag"
        self.relations = list_event_relations(stored) if target else []
        self.tables: catalogues.Tables = {"nodes": [], "edges": [], "annotations": []}
        self.paths: list[str] = []  # added to the target. What the store has already keeps its meaning.
        self.notes: list[str] = []

    def add_nodes(self, frames: dict[str, Sheet]) -> None:
        """From the table's own names and attributes of items, and from the `frames` of items and users."""
        columns, roles = self.inference.columns, self.inference.roles
        for name in roles.get("name", ()):
            self._add_table("nodes", {"id": self._format_ids("item"), "name": name}, ["item"])
        if "attributes" in roles:
            self._add_catalogue(
                "item", columns[roles["item"][0]], [columns[name] for name in roles["attributes"]], self.layout
            )
        for role, sheet in ((role, frames[f"{role}s"]) for role in ("item", "user") if f"{role}s" in frames):
            others = list(list_columns(sheet, Layout(file=sheet.path.name)).values())
            by_header = {normalize_header(column.name): column for column in others}
            keys = [
                by_header.get(normalize_header(roles[role][0])),
                by_header.get("id"),
                *find_id_columns(others, role),
            ]
            if not (key := next(filter(None, keys), None)):
                raise FileError(
                    sheet.path, None, f"no column holds the ids of the {role}s. Name one {roles[role][0]!r}."
                )
            self._add_catalogue(role, key, [column for column in others if column is not key], {})

    def build_dataset(self, settings: dict[str, Any]) -> Dataset:
        stored, roles = self.stored, self.inference.roles
        relation_name, target = settings.pop("relation", None), _split_list(settings.pop("target", ""))
        if "tag" in roles:
            self._add_annotations()
        if "tag" not in roles or relation_name or roles.keys() & set(EDGE_ROLES) - {"time", "status"}:
            for index, keys in enumerate(self.inference.list_edge_keys("INTERACTED")):
                self._add_edges(keys, None if index else relation_name, settings)
        letters = {node.label: node.letter for node in stored.types} or {"User": "U", "Item": "R"}
        for label, letter in (("Annotation", "A"), (self.labels["tag"], "T")):
            letters |= {} if label in letters or letter in letters.values() else {label: letter}
        new_labels = [label for label in catalogues.list_labels(self.tables) if label not in stored.labels]
        paths = [self._format_path(self._find_relation(normalize_type_name(name))) for name in target] or self.paths
        recommend = {
            "target": paths if target else [*stored.target, *paths],
            "seen": stored.seen and [*stored.seen, *paths],
        }
        keys = {"types": catalogues.assign_letters(new_labels, letters), "recommend": recommend if paths else {}}
        return validate_section(Dataset, keys | self.tables, self.path)

    def _format_ids(self, role: str) -> str:
        return f"{self.labels[role]}:{self.inference.roles[role][0]}"

    def _format_path(self, relation_type: str) -> str:
        return format_path(Relation(relation_type, self.labels["user"], self.labels["item"]))

    def _add_table(self, section: str, keys: dict[str, Any], roles: list[str]) -> None:
        names = [name for role in roles for name in self.inference.roles.get(role, ()) if name in self.split]
        self.tables[section].append(self.layout | {"split": {name: self.split[name] for name in names}} | keys)

    def _add_catalogue(self, role: str, key: Column, columns: list[Column], layout: dict[str, Any]) -> None:
        added = catalogues.describe_catalogue(key, self.labels[role], columns, catalogues.find_links(columns))
        for section, tables in added.items():
            self.tables[section] += [layout | table for table in tables]

    def _add_annotations(self) -> None:
        user, item = self.labels["user"], self.labels["item"]
        labels = [kind.label for kind in self.stored.annotations if (kind.user, kind.resource) == (user, item)]
        keys: dict[str, Any] = {role: self.inference.roles.get(role, ()) for role in ("time", "status")}
        keys |= {"user": self._format_ids("user"), "resource": self._format_ids("item"), "tag": self._format_ids("tag")}
        self._add_table("annotations", keys | {"label": [*labels, "Annotation"][0]}, ["item", *keys])
        self.paths += [] if labels else [f"{quote_name(user)}-Annotation-{quote_name(item)}"]

    def _add_edges(self, keys: dict[str, Any], name: str | None, settings: dict[str, Any]) -> None:
        """`name` is the relation that the user chose, if any."""
        if name or "relation" in keys:
            name = self._find_relation(name) if name else self._select_relation(keys["relation"])
            is_new, meaning = all(relation.type != name for relation in self.relations), classify_event_name(name)
            keys |= {"relation": name, "phrase": _PHRASES.get(name) if is_new else None}
            is_predicted = meaning.type in (None, EventType.BOUGHT) or (meaning.strength and not self.stored.target)
            if is_new and is_predicted and "flags" not in keys:  # with flags, the types of event decide
                self.paths.append(self._format_path(name))
        keys |= {key: value for key, value in settings.items() if keys.get("rating") or key not in Ratings.model_fields}
        ends = {"from": self._format_ids("user"), "to": self._format_ids("item")}
        self._add_table("edges", ends | keys, ["user", "item", *filter(keys.get, keys)])

    def _find_relation(self, name: str) -> str:
        matches = find_relations(self.relations, name)
        return matches[0].type if len(matches) == 1 else name

    def _select_relation(self, default: str) -> str:
        """The one stored relation that fits a table of ratings, or of other events."""
        strengths = {
            relation.type: get_event_meaning(relation).strength
            for relation in self.relations
            if bool(relation.rating) == (default == "RATED")
            and relation not in parser.get_dislike_relations(self.stored)
        }
        names = sorted(filter(strengths.get, strengths), key=strengths.__getitem__, reverse=True)
        if not names or default in names:
            return default
        if names[1:]:
            cause = f"these rows could join {' or '.join(names)}. Choose one, or a new name, with --set relation=NAME."
            raise FileError(self.path, None, cause, relation=names[0])
        self.notes.append(f"the rows join the stored relation {names[0]} (--set relation=).")
        return names[0]
