"""What is predicted and what is disliked, by the meanings of the relations from users to items."""

import shlex
from collections.abc import Collection, Iterable, Sequence
from dataclasses import replace

from whyldr.errors import InvalidError
from whyldr.metapath import parser
from whyldr.metapath.path import quote_name
from whyldr.schema.event_types import EventType, classify_event_name, get_event_meaning
from whyldr.schema.schema import Relation, Schema

USUAL_TYPES = ("view", "click", "cart", "purchase", "like", "dislike", "impression", "unlike", "remove_from_cart")
_TAKE_BACK_NAMES = {"cart": "REMOVE_FROM_CART", "wishlist": "REMOVE_FROM_WISHLIST", "purchase": "REFUND"}
_PHRASES = {
    "view": "viewed",
    "click": "clicked",
    "cart": "put in the cart",
    "purchase": "bought",
    "like": "liked",
    "dislike": "disliked",
}


def format_path(relation: Relation) -> str:
    arrow = ">" * (relation.source == relation.target and not relation.symmetric)
    return f"{quote_name(relation.source)}-[{quote_name(relation.type)}]-{arrow}{quote_name(relation.target)}"


def get_usual_phrase(relation: Relation) -> str:
    """How an explanation says a usual type of event, or "" for any other."""
    event_type, action = get_event_meaning(relation)
    return "" if event_type == EventType.TAKEN_BACK else _PHRASES.get(action, "")


def list_event_relations(schema: Schema) -> list[Relation]:
    """The stored relations from the user type to the item type."""
    target = parser.get_target(schema)
    return [
        relation for relation in schema.relations if (relation.source, relation.target) == (target.start, target.end)
    ]


def find_relations(relations: Collection[Relation], name: str) -> list[Relation]:
    """Those of that name in any letter case, or else of its meaning."""
    meaning = classify_event_name(name)
    return (
        [relation for relation in relations if relation.type == name]
        or [relation for relation in relations if relation.type.casefold() == name.casefold()]
        or [relation for relation in relations if meaning.type and get_event_meaning(relation) == meaning]
    )


def select_target(relations: Collection[Relation]) -> list[Relation]:
    """Ratings, and the strongest type of event unless an unknown name may be a stronger one."""
    rated = [relation for relation in relations if relation.rating]
    meanings = {
        relation: meaning
        for relation in relations
        if not relation.rating and (meaning := get_event_meaning(relation)).strength
    }
    # Beside clicks or plays, a view may be an impression.
    ranks = {relation: (meaning.strength, meaning.action != "view") for relation, meaning in meanings.items()}
    types = {meaning.type for meaning in meanings.values()}
    is_certain = types & {EventType.LIKED, EventType.BOUGHT} or (not rated and (len(ranks) == 1 or None not in types))
    return rated + [relation for relation in ranks if is_certain and ranks[relation] == max(ranks.values())]


def propose_target(relations: Collection[Relation]) -> list[Relation]:
    """For a draft, which is read before it is loaded: where none is surely the strongest, all but views and clicks."""
    positive = [relation for relation in relations if get_event_meaning(relation).strength]
    strongest = select_target([relation for relation in positive if not relation.rating])
    chosen = [relation for relation in positive if relation.rating or relation in strongest or not strongest]
    return [relation for relation in chosen if get_event_meaning(relation).action not in ("view", "click")] or chosen


def list_dislikes(relations: Iterable[Relation]) -> tuple[str, ...]:
    return tuple(
        format_path(relation) for relation in relations if get_event_meaning(relation).type == EventType.DISLIKED
    )


def resolve_event_type(schema: Schema, name: str) -> tuple[Schema, Relation]:
    """The relation for an HTTP `type`: the one of that name or meaning, or else a new one, in a new schema.

    A new purchase joins the target, and a new dislike the dislikes. Raises InvalidError.
    """
    relations, meaning = list_event_relations(schema), classify_event_name(name)
    matches = find_relations(relations, name)
    if len(matches) == 1:
        return schema, matches[0]
    if matches or not meaning.action:
        choices = [relation.type for relation in matches or relations] + [*USUAL_TYPES] * (not matches)
        raise InvalidError(
            f"{name[:200]!r} names no one type of event. Choose from {', '.join(choices)}.", choices=choices
        )
    usual_name = meaning.action.upper()
    if meaning.type == EventType.TAKEN_BACK:
        usual_name = _TAKE_BACK_NAMES.get(meaning.action, f"UN{usual_name}")
    target = parser.get_target(schema)
    relation = Relation(usual_name, target.start, target.end, timed=True)
    if relation.name in (known.name for known in relations):  # a dataset file gave that name another meaning
        return schema, schema.get_relation(relation.name)
    relation = replace(relation, phrase=get_usual_phrase(relation))
    paths = (format_path(relation),) * (meaning.type == EventType.BOUGHT)
    return replace(
        schema,
        relations=tuple(sorted((*schema.relations, relation), key=lambda relation: relation.name)),
        target=schema.target + paths,
        seen=schema.seen and schema.seen + paths,
        dislikes=schema.dislikes + list_dislikes([relation]),
    ), relation


def list_shown_relations(schema: Schema, paths: Sequence[str]) -> list[Relation]:
    """The relations of impressions with which any of `paths` starts."""
    routes = [route for path in paths for route in parser.parse_metapath(path, schema)[0].routes]
    return [route[0].relation for route in routes if get_event_meaning(route[0].relation).type == EventType.SHOWN]


def describe_target_problem(schema: Schema) -> str | None:
    """For a target that holds impressions: the problem, and the command that corrects it."""
    if not (shown := list_shown_relations(schema, schema.target)):
        return None
    problem = f"The target holds {shown[0].type}, so being shown an item counts as liking it."
    others = [
        relation for relation in list_event_relations(schema) if relation not in parser.get_dislike_relations(schema)
    ]
    paths = [path for path in schema.target if not list_shown_relations(schema, [path])]
    if not (paths := paths or list(map(format_path, propose_target(others)))):
        return f"{problem} Load clicks or purchases, and name their relation with `whyldr target RELATION`."
    return f"{problem} To correct it, run: whyldr target {shlex.join(paths)}"


def replace_target(schema: Schema, names: Sequence[str]) -> Schema:
    """Each name is a metapath, or a relation from the user to the item in any letter case. Raises InvalidError."""
    paths = {relation.type.casefold(): format_path(relation) for relation in list_event_relations(schema)}
    target = tuple(dict.fromkeys(paths.get(name.casefold(), name) for name in names))
    seen = schema.seen and tuple(path for path in schema.seen if not list_shown_relations(schema, [path])) + target
    updated = replace(schema, target=target, seen=seen and tuple(dict.fromkeys(seen)))
    check_target(updated)
    return updated


def check_target(schema: Schema, stored_target: Collection[str] = ()) -> None:
    """Impressions may stay in the paths of `stored_target`, which an older release chose."""
    parser.get_seen(schema)
    relations = {route[0].relation for route in parser.get_target(schema).routes}
    for relation in relations & parser.get_dislike_relations(schema):
        raise InvalidError(f"{relation.name} cannot be in both `target` and `dislikes`.")
    for relation in list_shown_relations(schema, [path for path in schema.target if path not in stored_target]):
        raise InvalidError(
            f"{relation.name} holds what was only shown, so it cannot be in `target`. "
            "Name another relation, or give this one another meaning with `event_types` or `event_type`."
        )
