"""The paper's hybrids, and the component that a metapath makes."""

import re
from contextlib import suppress

from pydantic import ValidationError

from whyldr.components import METHODS, Component
from whyldr.components.factors import Factors
from whyldr.components.neighbors import UserRidge
from whyldr.errors import InvalidError
from whyldr.graph.graph import Graph
from whyldr.graph.projection import check_projection_size
from whyldr.metapath import parser
from whyldr.metapath.enumeration import is_part_of_target, list_steps_between, list_steps_from
from whyldr.metapath.path import Metapath, quote_name
from whyldr.schema.schema import Schema
from whyldr.tasks import ITEMS, get_tasks

_HYBRID = [
    ("popular", "UR"),
    ("user-knn", "UT"),
    ("user-knn", "UR"),
    ("item-knn", "RT"),
    ("item-knn", "RU"),
    ("cosine", "UTR"),
]
PAPER_PRESETS = {"h": _HYBRID, "hm": [*_HYBRID, ("user-knn", "URT"), ("user-knn", "UTR"), ("cosine", "URTR")]}
_NAME = re.compile(r"(?:(?P<method>[a-z-]+):)?(?P<path>.*?)(?:@(?P<half_life>[\w.%]+))?(?:/(?P<feedback>\w+))?", re.S)


def list_preset_components(preset: str, schema: Schema, k: int = 0) -> list[Component]:
    """Those of the preset's components that the schema allows."""
    target = parser.get_target(schema)
    labels, components = {"U": target.start, "R": target.end, "T": schema.tag}, []
    for method, letters in PAPER_PRESETS[preset]:
        if schema.tag or "T" not in letters:
            with suppress(InvalidError):
                text = "-".join(quote_name(str(labels[letter])) for letter in letters)
                components.append(parse_component(text, schema, method, k * ("k" in METHODS[method].model_fields)))
    return list(dict.fromkeys(components))


def split_name(text: str) -> dict[str, str]:
    """The parts of `[method:]path[@half_life][/feedback]` that are there."""
    match = _NAME.fullmatch(text)
    assert match  # every part but the path is optional
    return {name: value for name, value in match.groupdict().items() if value is not None}


def parse_component(text: str, schema: Schema, method: str | None = None, k: int = 0) -> Component:
    """From a metapath or a component's name. With no method, the path's ends decide."""
    settings: dict = split_name(text)
    method, target = settings.pop("method", method), parser.get_target(schema)
    path = parser.parse_metapath(settings.pop("path"), schema)
    if method == "cosine" and path[-1].end != target.end:  # a user's profile, to be compared with the item's
        path += tuple(list_steps_between(schema, path[-1].end, target.end)[:1])
    methods = list_methods(path, schema)
    if method is None and path[0].start not in (target.start, target.end):
        raise InvalidError(
            f"{text!r} starts at {path[0].start}. To recommend, start at {target.start} or {target.end}.",
            position=0,
            choices=[target.start, target.end],
        )
    if method is not None and method not in methods:
        choices = ", ".join(methods) or "other paths"
        raise InvalidError(f"The method {method!r} cannot score {text!r}. Choose from {choices}.", choices=methods)
    component_class = METHODS[method or methods[0]]
    try:
        return component_class.create(
            schema, path, _list_profiles(component_class, schema), **settings | ({"k": k} if k else {})
        )
    except ValidationError as error:
        name = error.errors()[0]["loc"][0]
        advice = {"half_life": "Write it as @2visits, @30days or @8%.", "feedback": "Write /neutral or /disliked."}
        raise InvalidError(
            f"The method {component_class.method!r} cannot take this {name}. {advice.get(str(name), '')}".strip()
        ) from None


def list_methods(path: Metapath, schema: Schema) -> list[str]:
    return [
        name
        for name, component_class in METHODS.items()
        if component_class.accepts_path(path, get_tasks(schema)[ITEMS])
    ]


def check_component(component: Component, graph: Graph) -> Component:
    """Refuses one that the graph cannot support."""
    if component.needs_times(graph.schema) and not graph.timeline.span:
        raise InvalidError(f"{component.name} needs times, and the target's events have none. Load a `time` column.")
    for projected_path in component.list_projections(graph.schema):
        check_projection_size([graph.get_step_matrix(step) for step in projected_path])
    return component


def _list_profiles(component_class: type[Component], schema: Schema) -> tuple[Metapath, ...]:
    """A joint method that an admin adds works on every step from its type."""
    target = parser.get_target(schema)
    steps = (
        list_steps_from(schema, target.start if component_class is UserRidge else target.end)
        if component_class.is_joint
        else []
    )
    return tuple((step,) for step in steps if not (component_class is Factors and is_part_of_target(step, schema)))
