"""Who may see what, decided by what an answer holds or lets its reader infer.

A filter, a boost or a cap reveals what it reads, so it needs the role that reading it would. A scenario's own options
are an admin's choice and need no role, apart from `explain`.
"""

from collections.abc import Iterator

from whyldr.errors import ForbiddenError
from whyldr.lists.context import ListContext
from whyldr.lists.options import parse_boost, parse_cap
from whyldr.lists.references import get_linked_label, list_references
from whyldr.lists.requests import ListKind, Role
from whyldr.ownership import get_personal_labels
from whyldr.schema.conditions import parse_conditions
from whyldr.schema.schema import Schema


def require_role(role: Role, required_role: Role, subject: str) -> None:
    if role < required_role:
        key = "admin" if required_role is Role.ADMIN else "API"
        message = f"{subject} needs the {key} key, as `Authorization: Bearer KEY`. `whyldr keys` prints it."
        raise ForbiddenError(message)


def get_property_role(schema: Schema, label: str) -> Role:
    """The role that may read the properties of the type's nodes."""
    return Role.ADMIN if label in get_personal_labels(schema) else Role.API


def check_list_access(context: ListContext) -> None:
    """Raises ForbiddenError. It looks up no id, so a refusal does not tell whether a node exists."""
    if context.request.role < Role.ADMIN:
        for required_role, subject in _list_disclosures(context):
            require_role(context.request.role, required_role, subject)


def _list_disclosures(context: ListContext) -> Iterator[tuple[Role, str]]:
    request, label, catalog, metapath = context.request, context.label, context.catalog, context.metapath
    schema = catalog.graph.schema
    personal_labels = get_personal_labels(schema)
    if request.user is not None:
        yield Role.DEMO, "A list for a named user"
    if context.options.explain:
        yield Role.API, "`explain`"
    if label in personal_labels:  # a site may suggest people to a user, and may not ask who has an item
        is_suggestion = label == catalog.user_label and request.kind is not ListKind.AUDIENCE and not request.path
        yield Role.API if is_suggestion else Role.ADMIN, f"This list of {label} nodes"
    elif label != catalog.item_label:
        yield Role.API, f"A list of {label} nodes"
    if request.path and metapath:
        if metapath[0].start == catalog.user_label:
            yield Role.ADMIN, "A path from a user, which lists what they have,"
        if any(step.is_item_link for step in metapath):  # one user's events make such a link
            yield Role.API, "A path over a relation that is derived from events"
        labels = {metapath[0].start, *(hop.end for step in metapath for route in step.routes for hop in route)}
        for crossed_label in (labels & personal_labels) - schema.annotation_labels:  # annotations are only counted
            yield Role.API, f"A path through {crossed_label}"
    open_fields = context.filters[-1].fields if context.filters[1:] else ()
    for option, text in list_references(request.options):
        if label in personal_labels:
            yield Role.ADMIN, f"`{option}` on a list of {label} nodes"
        elif linked_label := get_linked_label(schema, option, text):
            if linked_label in personal_labels:
                yield (
                    Role.ADMIN if linked_label == catalog.user_label else Role.API,
                    f"`{option}` with {linked_label} nodes",
                )
        elif request.role < Role.API and (names := _list_properties(option, text).difference(open_fields)):
            yield (
                Role.API,
                f"`{option}` with the property {min(names)[:200]!r}, which no scenario's `fields` opens here,",
            )


def _list_properties(option: str, text: str) -> set[str]:
    """Those that a value reads. The flags that `hide` reads are public, as every page needs them."""
    if option in ("where", "boost"):
        return {condition.column for condition in parse_conditions(parse_boost(text)[1] if option == "boost" else text)}
    return set() if option == "hide" else {parse_cap(text)[1] if option == "max_per" else text}
