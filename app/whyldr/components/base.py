"""A component is a frozen config: a method, its metapath and every hyperparameter."""

import re
from abc import ABC, abstractmethod
from typing import Any, ClassVar, Literal, Self

from pydantic import BaseModel, Field
from scipy.sparse import csr_array

from whyldr.graph.events import Feedback
from whyldr.graph.graph import Graph, cache_on_graph
from whyldr.graph.history import list_history_routes
from whyldr.graph.timeline import SECONDS_PER_DAY
from whyldr.metapath import parser
from whyldr.metapath.enumeration import list_steps_from
from whyldr.metapath.path import Metapath, Step
from whyldr.schema.schema import Schema
from whyldr.scoring.evidence import read_step
from whyldr.scoring.expressions import Evidence, Weighting
from whyldr.scoring.scorers import Scorer
from whyldr.tasks import ITEMS, NEW_ITEMS, Task, get_tasks

type Trail = tuple[Metapath, Metapath]  # from the query to a node of the evidence, and from there to the item
HALF_LIFE_PATTERN = r"^(0\.0{0,5}[1-9]\d{0,5}|[1-9]\d{0,5}(?:\.\d{1,6})?)(visits|days|%)$"


class Component(BaseModel, ABC, frozen=True, extra="forbid"):
    method: ClassVar[str]
    description: ClassVar[str]  # for an explanation that has no path
    is_joint: ClassVar[bool] = False  # it works on several `profiles` at once, and on a path of one step
    is_temporal: ClassVar[bool] = False  # it needs times
    max_score: ClassVar[float] = 0  # if its scores have this bound, its term has that scale and a fixed `power`
    power: ClassVar[float] = 1
    is_summable: ClassVar[bool] = False  # it is linear in a matrix whose entries are those of every summable one

    path: str
    task: str = ITEMS
    profiles: tuple[str, ...] = ()
    half_life: str | None = Field(None, pattern=HALF_LIFE_PATTERN, description="As 2visits, 30days, or 8% of the span")
    feedback: Literal["liked", "neutral", "disliked"] = Field("liked", description="Which of the user's items it reads")

    @classmethod
    def create(cls, schema: Schema, path: Metapath, profiles: tuple[Metapath, ...] = (), **settings: Any) -> Self:
        text, *profile_texts = (parser.format_metapath(metapath, schema) for metapath in (path, *profiles))
        return cls(path=text, profiles=tuple(profile_texts), **settings)

    @classmethod
    def accepts_path(cls, path: Metapath, task: Task) -> bool:
        """By default, one from the query's type to the recommended type."""
        return (path[0].start, path[-1].end) == (task.query_label, task.target.end) and not (cls.is_joint and path[1:])

    @abstractmethod
    def fit_scorer(self, graph: Graph) -> Scorer: ...

    def list_trails(self, schema: Schema) -> list[Trail]:
        """The metapaths along which a score can be explained."""
        path = self.parse_path(schema)
        return [(path[:-1], path[-1:])]

    def list_projections(self, schema: Schema) -> list[Metapath]:
        """The metapaths whose whole projections it holds."""
        return []

    @property
    def name(self) -> str:
        suffixes = f"@{self.half_life}" * bool(self.half_life), f"/{self.feedback}" * (self.feedback != "liked")
        # Only that task has components that differ in nothing but their profile.
        profile = f" by {self.profiles[0]}" if self.task == NEW_ITEMS and len(self.profiles) == 1 else ""
        return f"{self.method}:{self.path}{''.join(suffixes)}{profile}"

    @property
    def reads_history(self) -> bool:
        """Whether, in the visit blend, its evidence is the user's stored history and not the visit."""
        return False

    def needs_times(self, schema: Schema) -> bool:
        uses_order = any(step.is_item_link for step in self.parse_path(schema))
        return self.is_temporal or self.half_life is not None or uses_order

    def parse_path(self, schema: Schema) -> Metapath:
        return parser.parse_metapath(self.path, schema)

    def parse_profiles(self, schema: Schema) -> tuple[Metapath, ...]:
        return tuple(parser.parse_metapath(text, schema) for text in self.profiles)

    def get_task(self, schema: Schema) -> Task:
        return get_tasks(schema)[self.task]

    def read_evidence(self, graph: Graph, step: Step, age_weighting: Weighting = Weighting.RECENCY) -> Evidence:
        return read_decayed_step(graph, step, self.half_life, self.feedback, age_weighting)

    def get_empty_matrix(self, graph: Graph, label: str) -> csr_array | None:
        """The item matrix of a component for new items, whose columns come from `Scorer.extend_to_items`."""
        is_empty = self.get_task(graph.schema).lists_new_items
        return csr_array((graph.count_nodes(label), 0), dtype="float32") if is_empty else None


@cache_on_graph
def read_decayed_step(
    graph: Graph,
    step: Step,
    half_life: str | None,
    feedback: str = "liked",
    age_weighting: Weighting = Weighting.RECENCY,
) -> Evidence:
    if feedback == "disliked":  # over any relation to the type
        routes = list_history_routes(graph.schema, step.start)
        step = Step(tuple(route for route in routes if route[-1].end == step.end) or step.routes, union=True)
    if half_life is None:
        return read_step(graph, step, feedback=Feedback[feedback.upper()])
    amount, unit = parse_half_life(half_life, graph)
    return read_step(
        graph, step, Weighting.VISITS if unit == "visits" else age_weighting, amount, Feedback[feedback.upper()]
    )


def parse_half_life(text: str, graph: Graph) -> tuple[float, str]:
    """An amount of "visits" or of "seconds"."""
    amount, unit = re.findall(HALF_LIFE_PATTERN, text)[0]
    if unit == "visits":
        return float(amount), unit
    return max(float(amount) * (SECONDS_PER_DAY if unit == "days" else graph.timeline.span / 100), 1), "seconds"


def list_item_steps(graph: Graph) -> list[Step]:
    """The steps that describe an item, the one to its words included."""
    item = parser.get_target(graph.schema).end
    word_steps = [step for step in parser.list_derived_steps(graph.schema) if step.start == item != step.end]
    steps = [*list_steps_from(graph.schema, item), *word_steps]
    return [step for step in steps if not step.is_derived or graph.get_step_matrix(step).nnz]


def is_content_step(step: Step, schema: Schema) -> bool:
    """Whether an item can have this step before any user has taken it."""
    return step.end != parser.get_target(schema).start and not step.is_item_link
