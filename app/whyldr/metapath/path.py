"""What a parsed metapath is: steps between types, each author_relation of hops over single relations."""

import re
from dataclasses import dataclass
from functools import cached_property

from whyldr.schema.schema import Relation, Schema


@dataclass(frozen=True)
class Hop:
    """One edge of a relation. A symmetric relation is walked both ways, and counts as forward."""

    relation: Relation
    forward: bool = True

    @property
    def start(self) -> str:
        return self.relation.source if self.forward else self.relation.target

    @property
    def end(self) -> str:
        return self.relation.target if self.forward else self.relation.source

    def reversed(self) -> Hop:
        return self if self.relation.symmetric else Hop(self.relation, not self.forward)

    @cached_property
    def key(self) -> str:
        return self.relation.name + "<>"[self.forward]

    @cached_property
    def text(self) -> str:
        """The hop as it is written after its start."""
        link = f"-[{quote_name(self.relation.type)}]-"
        if self.start == self.end and not self.relation.symmetric:
            link = f"{link}>" if self.forward else f"<{link}"
        return link + quote_name(self.end)


Route = tuple[Hop, ...]


def reverse_route(route: Route) -> Route:
    return tuple(hop.reversed() for hop in reversed(route))


@dataclass(frozen=True)
class Step:
    """One route, whose walks are counted; or a `union` of routes, which counts 1 for a pair that any joins."""

    routes: tuple[Route, ...]
    union: bool = False

    @cached_property
    def start(self) -> str:
        return self.routes[0][0].start

    @cached_property
    def end(self) -> str:
        return self.routes[0][-1].end

    def reversed(self) -> Step:
        return self._reversed

    @cached_property
    def _reversed(self) -> Step:
        return Step(tuple(map(reverse_route, self.routes)), self.union)

    @cached_property
    def key(self) -> str:
        return "|".join(" ".join(hop.key for hop in route) for route in self.routes) + "|" * self.union

    @cached_property
    def parts(self) -> tuple[Step, ...]:
        """A step for each route."""
        return tuple(Step((route,)) for route in self.routes) if self.union else (self,)

    def __hash__(self) -> int:
        return hash(self.key)

    @cached_property
    def is_derived(self) -> bool:
        return self.routes[0][0].relation.derived

    @cached_property
    def is_item_link(self) -> bool:
        """Whether it is a derived step between items, which is computed from users' events."""
        return self.is_derived and self.start == self.end

    @cached_property
    def hop(self) -> Hop | None:
        """The step's only hop, if it is that simple. Only then has it weights."""
        return self.routes[0][0] if len(self.routes) == len(self.routes[0]) == 1 else None


Metapath = tuple[Step, ...]


def reverse_metapath(path: Metapath) -> Metapath:
    return tuple([step.reversed() for step in path[::-1]])


def list_labels(path: Metapath) -> list[str]:
    return [path[0].start, *(step.end for step in path)]


def list_relations(path: Metapath) -> list[Relation]:
    return list(dict.fromkeys(hop.relation for step in path for route in step.routes for hop in route))


def list_annotation_hops(schema: Schema, label: str) -> list[Hop]:
    """The ways from a node to the annotations that cannot outlive it: those it made, and those on it."""
    relation_groups = [kind.list_relations() for kind in schema.annotations]
    hops = [
        hop
        for author_relation, resource_relation, *_ in relation_groups
        for hop in (Hop(author_relation), Hop(resource_relation, forward=False))
    ]
    return [hop for hop in hops if hop.start == label]


def quote_name(name: str) -> str:
    """A label or relation type as a metapath spells it."""
    return name if re.fullmatch(r"\w+", name) else f"`{name}`"
