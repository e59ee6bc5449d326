"""What a request with no key may ask under `--public`: lists of items that show no user's history."""

from typing import NoReturn

from starlette.exceptions import HTTPException

from whyldr.lists.options import ListOptions
from whyldr.metapath import parser
from whyldr.ownership import get_personal_labels
from whyldr.schema.schema import Schema

PUBLIC_LIST_LENGTH = 20
_DEFAULT_OPTIONS = ListOptions()


def check_item_list(schema: Schema, options: ListOptions) -> None:
    personal_labels = get_personal_labels(schema)
    if (item_label := parser.get_target(schema).end) in personal_labels:
        _require_key(f"A list of {item_label} nodes")
    if options.explain:
        _require_key("`explain`")
    for node in options.linked + options.linked_any + options.not_linked:
        if (label := node.partition(":")[0]) in personal_labels:
            _require_key(f"`linked={label}:…`")


def check_user_list(schema: Schema, options: ListOptions, item_count: int) -> None:
    """A user's list omits their history, so paging or filtering it would show which items that holds."""
    check_item_list(schema, options)
    for name, value in options:
        if name not in ("n", "fields") and value != getattr(_DEFAULT_OPTIONS, name):
            _require_key(f"`{name}` on a user's list")
    if options.n > (max_length := min(PUBLIC_LIST_LENGTH, item_count // 2)):
        _require_key(f"A user's list with `n` above {max_length}")


def check_similar_list(
    schema: Schema, options: ListOptions, label: str, path_text: str | None, user: str | None
) -> None:
    check_item_list(schema, options)
    if user:
        _require_key("`user`")
    path = parser.parse_metapath(path_text, schema) if path_text else ()
    if (end_label := path[-1].end if path else label) != parser.get_target(schema).end:
        _require_key(f"A list of {end_label[:200]} nodes")
    labels = {label, *(hop.end for step in path for route in step.routes for hop in route)}
    if any(step.is_derived and step.start == step.end for step in path):  # one user's events can make such a link
        _require_key("A path over a relation that is derived from events")
    # Between an item and a tag, annotations are only counted.
    if personal_labels := (labels & get_personal_labels(schema)) - schema.annotation_labels:
        _require_key(f"A path through {min(personal_labels)}")


def _require_key(subject: str) -> NoReturn:
    raise HTTPException(401, f"{subject} needs the API key, as `Authorization: Bearer KEY`, even with --public.")
