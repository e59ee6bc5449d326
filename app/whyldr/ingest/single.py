"""One table, with no dataset file: its headers and values say what each column is."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from whyldr.errors import InvalidError
from whyldr.events.contents import Contents
from whyldr.ingest.dataset import Dataset, Layout, Ratings, validate_section
from whyldr.ingest.errors import FileError, FileSettingError, FrameName
from whyldr.ingest.event_types import format_path
from whyldr.ingest.inference import headers
from whyldr.ingest.inference.profiles import Profile, profile_columns
from whyldr.ingest.inference.roles import ROLES, Inference, infer_roles
from whyldr.ingest.mapping import read_contents
from whyldr.ingest.readers.frames import open_frame
from whyldr.ingest.readers.tables import Sheet, check_format_keys, normalize_header, open_sheet
from whyldr.metapath import parser
from whyldr.metapath.path import quote_name
from whyldr.schema.conditions import NUMBER
from whyldr.schema.schema import Schema

_COMMAND_OPTIONS = ("user", "item", "tag", "rating", "weight", "time")  # the other roles are given with --set
_EDGE_ROLES = ("relation_column", "rating", "weight", "basket_id")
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
    options: dict[str, Any] = settings | columns
    for key in options.keys() & ("columns", "scale", "missing", "status"):
        options[key] = options[key].split(",") if options[key] else []
    if options.get("delimiter") == r"\t":  # a shell passes the escape on as typed
        options["delimiter"] = "\t"
    try:
        return _read_with_options(path, None, stored, options)
    except FileSettingError as error:
        raise InvalidError(f"{error} For one table, a setting is --set KEY=VALUE.", **error.details) from None


def read_frame_contents(frame: Any, **options: Any) -> Contents:
    """Reads a pandas or polars frame as one table.

    Each of `ROLES` names a column: None infers one, and "" leaves it out. Any other key of a table, such as
    `like_threshold`, is an option too.
    """
    sheet = open_frame(frame, "frame")
    options = {key: value for key, value in options.items() if value is not None}
    try:
        return _read_with_options(sheet.path, sheet, Schema((), ()), options)
    except FileSettingError as error:
        raise InvalidError(f"{error} For a frame, a setting is a keyword argument.", **error.details) from None


def _read_with_options(path: Path, sheet: Sheet | None, stored: Schema, options: dict[str, Any]) -> Contents:
    explicit = {role: _list_names(role, options.pop(role)) for role in ROLES if role in options}
    rating_options = {key: options.pop(key) for key in Ratings.model_fields if key in options}
    separator = options.pop("split", None)
    options["file"] = path.name
    layout = validate_section(Layout, options, path)
    check_format_keys(path, layout)
    expected = [*headers.KNOWN_HEADERS, *(name for names in explicit.values() for name in names)]
    sheet = sheet or open_sheet(path, layout, expected)
    profiles = profile_columns(sheet, layout)
    inference = _assign_roles(sheet, profiles, explicit)
    roles = {role: inference.columns[role][0] for role in ROLES if role in inference.columns}
    split = _select_split(path, profiles, roles, separator)
    required_roles = dict.fromkeys(rating_options, ("rating",)) | (
        {} if layout.where else {"time_format": ("time",), "decimal": ("weight", "rating")}
    )
    for key, needed in required_roles.items():
        if key in options | rating_options and not roles.keys() & needed:
            advice = f"Name one with {_format_option(path, needed[0])}."
            raise FileError(path, None, f"`{key}` needs a column of {needed[0]}s, and none was found. {advice}")
    description = _build_dataset(roles, options, rating_options, split, inference.columns.get("status", []), stored)
    contents = read_contents(
        validate_section(Dataset, description, path), path, stored, path.parent, {path.name: sheet}
    )
    if all(rows.is_empty() for _, rows in [*contents.edges, *contents.annotations]):
        causes = [note.removeprefix(f"{path.name}: ") for note in contents.notes if ": skipped rows " in note]
        cause = f"no row has both a user in {roles['user']!r} and an item in {roles['item']!r}."
        raise FileError(path, None, f"no row is left to load: {' '.join(causes)}" if causes else cause)
    contents.notes[:0] = [f"{path.name}: {note}" for note in _describe_decisions(sheet, inference, split)]
    return contents


def _list_names(role: str, value: Any) -> list[str]:
    names = value if role == "status" and isinstance(value, list | tuple) else [value]
    return [str(name) for name in names if name != ""]


def _format_option(path: Path, role: str, value: str = "COLUMN") -> str:
    if isinstance(path, FrameName):
        return f"{role}={value}".rstrip("=")
    return f"--{role} {value}".rstrip() if role in _COMMAND_OPTIONS else f"--set {role}={value}"


def _describe_decisions(sheet: Sheet, inference: Inference, split: dict[str, str]) -> list[str]:
    path, columns = sheet.path, inference.columns
    decisions = [
        f"{' + '.join(repr(name.strip()) for name in columns[role])} as the {role} ({_format_option(path, role, '')})"
        for role in ROLES
        if role in columns
    ]
    decisions += [
        f"{name!r} as a list, split at {mark!r} ({_format_option(path, 'split', '')})" for name, mark in split.items()
    ]
    unused = [repr(name) for name in sheet.names if name.strip() and not any(name in each for each in columns.values())]
    notes = [f"read {', '.join(decisions)}." + (f" Left out {', '.join(unused)}." if unused else "")]
    if names := inference.possible_weights:
        options = " or ".join(_format_option(path, role) for role in ("weight", "rating"))
        notes.append(
            f"every row counts alike, whatever its {' or '.join(map(repr, names))}. To use one, give {options}."
        )
    return notes


def _assign_roles(sheet: Sheet, profiles: dict[str, Profile], explicit: dict[str, list[str]]) -> Inference:
    path, line = sheet.path, sheet.grid.lines[sheet.start - 1] if sheet.start else None
    column_list = f"The columns are {', '.join(map(repr, sheet.names))[:500]}."
    names_by_key = {normalize_header(name): name for name in profiles} | {name: name for name in profiles}

    def resolve_name(role: str, name: str) -> str:
        if column := names_by_key.get(name) or names_by_key.get(normalize_header(name)):
            return column
        raise FileError(path, line, f"there is no column {name!r} for the {role}. {column_list}")

    inference = infer_roles(
        profiles, {role: [resolve_name(role, name) for name in names] for role, names in explicit.items()}
    )
    ambiguous_roles = {role for readings in inference.ambiguities for role, _ in readings}
    if missing := [role for role in ("user", "item") if role not in inference.columns.keys() | ambiguous_roles]:
        if sheet.start and any(NUMBER.fullmatch(name.strip()) for name in sheet.names):
            names = _suggest_names(sheet)
            raise FileError(path, line, f"there is no header. Name the columns in order, as --set columns={names}")
        cause = f"no header says which column is the {' or the '.join(missing)}. {column_list} Name it with "
        cause += " and ".join(_format_option(path, role) for role in missing)
        if not sheet.start:
            raise FileError(path, line, f"{cause}.")
        raise FileSettingError(path, line, f"{cause}, or set `columns` where there is no header.")
    if inference.ambiguities:
        raise FileError(path, line, " Also, ".join(_describe_ambiguity(path, each) for each in inference.ambiguities))
    return inference


def _suggest_names(sheet: Sheet) -> str:
    names = ["user", "item"]
    sheet = replace(sheet, names=[f"column{index + 1}" for index in range(len(sheet.names))], start=0)
    for column in list(profile_columns(sheet, Layout(file=sheet.path.name)).values())[2:]:
        role = "time" if column.times is not None else "rating" if column.fits_rating_scale else "weight"
        is_taken = role in names or (role != "time" and {"rating", "weight"} & set(names))
        names.append(column.name if is_taken or (role == "weight" and column.numbers is None) else role)
    return ",".join(names)


def _describe_ambiguity(path: Path, readings: list[tuple[str, str]]) -> str:
    (role, column), (other_role, _), *_ = readings
    if role == other_role:
        names = " or ".join(repr(name) for _, name in readings)
        return f"the {role} could be {names}. Choose with {_format_option(path, role)}."
    options = " or ".join(_format_option(path, each, repr(column)) for each in (role, other_role))
    omission = _format_option(path, other_role, "''")
    return f"{column!r} could be a {role} or a {other_role}. Choose with {options}, or leave it out with {omission}."


def _select_split(path: Path, profiles: dict[str, Profile], roles: dict[str, str], mark: str | None) -> dict[str, str]:
    """The tags or else the items may be lists. `mark` is the `split` setting, and "" splits nothing."""
    column = profiles[roles.get("tag", roles["item"])]
    if mark is None:
        # An item's title may hold any mark, so only its header can say that it is a list.
        is_list = "tag" in roles or column.meaning.is_plural or column.name in column.sheet.sequence_columns
        mark = column.detect_separator() if is_list else None
    elif not isinstance(mark, str):
        raise FileSettingError(path, None, f"`split` is the mark between values, such as '|', not {mark!r}.")
    elif mark and not column.read_all_distinct().str.contains(mark, literal=True).any():
        raise FileSettingError(path, None, f"`split` has no effect: no value of {column.name!r} contains {mark!r}.")
    return {column.name: mark} if mark else {}


def _build_dataset(
    roles: dict[str, str],
    layout: dict[str, Any],
    rating_options: dict[str, Any],
    split: dict[str, str],
    status: list[str],
    stored: Schema,
) -> dict[str, Any]:
    """The table joins the types that the store recommends between, and adds to what is predicted."""
    user, item, tag = "User", "Item", stored.tag or "Tag"
    if stored.target:
        user, item = parser.get_target(stored).start, parser.get_target(stored).end
    letters = {user: "U", item: "R"} | ({tag: "T"} if "tag" in roles else {})
    users, items = f"{user}:{roles['user']}", f"{item}:{roles['item']}"
    layout = layout | {"split": {} if "tag" in roles else split}
    table = layout | {"time": [roles["time"]] if "time" in roles else [], "status": status}
    dataset: dict[str, Any] = {"types": {k: v for k, v in letters.items() if k not in stored.labels}}
    paths: tuple[str, ...] = ()  # what the store has already keeps its meaning
    if "tag" in roles:
        kind = next((kind for kind in stored.annotations if (kind.user, kind.resource) == (user, item)), None)
        annotations = {"user": users, "resource": items, "tag": f"{tag}:{roles['tag']}"}
        dataset["annotations"] = [table | annotations | {"label": kind.label if kind else "Annotation", "split": split}]
        paths += () if kind else (f"{quote_name(user)}-Annotation-{quote_name(item)}",)
    edges = table | {"from": users, "to": items} | {role: roles[role] for role in _EDGE_ROLES if role in roles}
    if "relation_column" in roles:
        dataset["edges"] = [edges | rating_options]
    elif roles.keys() & _EDGE_ROLES or "tag" not in roles:
        relation = "RATED" if "rating" in roles else "INTERACTED"
        known = any((each.type, each.source, each.target) == (relation, user, item) for each in stored.relations)
        dataset["edges"] = [
            edges | rating_options | {"relation": relation, "phrase": None if known else _PHRASES[relation]}
        ]
        paths += () if known else (format_path(user, relation, item),)
    if "name" in roles:
        dataset["nodes"] = [layout | {"id": items, "name": roles["name"]}]
    if paths:
        dataset["recommend"] = {"target": stored.target + paths, "seen": stored.seen and stored.seen + paths}
    return dataset
