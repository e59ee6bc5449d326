"""The metapaths of a schema, up to a length."""

from collections.abc import Iterator
from functools import lru_cache
from itertools import islice

from whyldr.metapath import parser
from whyldr.metapath.path import Metapath, Step, reverse_route
from whyldr.schema.schema import Schema

MAX_PATH_COUNT = 2_000


@lru_cache(maxsize=1024)
def list_steps_from(schema: Schema, label: str) -> list[Step]:
    """Every step that leaves a type, the target first. None stops at an annotation."""
    target = parser.get_target(schema)
    unions = [target] if target.start == target.end else [target, target.reversed()]
    covered = [step.routes for step in unions]
    plain = [Step((route,)) for route in parser.list_routes(schema) if (route,) not in covered]
    dislikes = parser.get_dislike_relations(schema)
    steps = [step for step in unions + plain if step.routes[0][0].relation not in dislikes]
    return [step for step in steps if step.start == label and step.end not in schema.annotation_labels]


def list_steps_between(schema: Schema, start: str, end: str) -> list[Step]:
    return [step for step in list_steps_from(schema, start) if step.end == end]


def is_part_of_target(step: Step, schema: Schema) -> bool:
    target = parser.get_target(schema)
    return not step.union and step.routes[0] in target.routes + target.reversed().routes


def is_passive_step(step: Step, schema: Schema) -> bool:
    """Whether it joins users and items by events that show no interest, such as impressions."""
    target = parser.get_target(schema)
    if {step.start, step.end} != {target.start, target.end} or step.union or step.is_derived:
        return False
    interest_routes = parser.get_visit_step(schema).routes
    return step.routes[0] not in interest_routes and reverse_route(step.routes[0]) not in interest_routes


def enumerate_metapaths(schema: Schema, start: str, length: int) -> Iterator[Metapath]:
    """Shortest first. Past two steps, the target stands for the relations that it unites."""
    paths: list[Metapath] = [()]
    for steps in range(1, length + 1):
        longer = ((*path, step) for path in paths for step in list_steps_from(schema, path[-1].end if path else start))
        allowed = (path for path in longer if steps <= 2 or not any(is_part_of_target(s, schema) for s in path))
        paths = list(islice(allowed, MAX_PATH_COUNT))
        yield from paths
