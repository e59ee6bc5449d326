"""Components that give every query the same scores."""

import numpy as np

from whyldr.components.base import Component, Trail, parse_half_life
from whyldr.graph.events import Feedback
from whyldr.graph.graph import Graph, cache_on_graph
from whyldr.linalg import sparse
from whyldr.metapath.path import Metapath, Step, reverse_route
from whyldr.schema.schema import Schema
from whyldr.scoring.scorers import PriorScorer
from whyldr.tasks import Task

DEFAULT_TRENDING_HALF_LIFE = "4%"


class Popular(Component, frozen=True):
    """score(item) = the number of nodes that link to it, over the largest such number. Shape: items."""

    method = "popular"
    description = "How popular it is, which is the same for everyone."

    # Ungated, a negative weight outweighs a short history, and an item that nothing links to leads its list.
    is_gated: bool = True

    @classmethod
    def accepts_path(cls, path: Metapath, task: Task) -> bool:
        return len(path) == 1 and path[0].end == task.target.end

    def fit_scorer(self, graph: Graph) -> PriorScorer:
        counts = self.count_links(graph)
        return PriorScorer((counts / (counts.max(initial=0) or 1)).astype(np.float32), self.is_gated)

    def count_links(self, graph: Graph) -> np.ndarray:
        return graph.get_degrees(self.parse_path(graph.schema)[0].reversed())

    def weigh_links(self, graph: Graph, ages: np.ndarray) -> np.ndarray:
        """What a link adds to its item's count, by the seconds since its last event. NaN is an undated one."""
        return np.ones(len(ages))

    def list_trails(self, schema: Schema) -> list[Trail]:
        return []


class Trending(Popular, frozen=True):
    """Popularity in which a link is halved for every `half_life` since its last event, so a user counts once."""

    method = "trending"
    description = "How much it has been taken up lately, which is the same for everyone."
    is_temporal = True

    def count_links(self, graph: Graph) -> np.ndarray:
        (step,) = self.parse_path(graph.schema)
        items, ages = _list_all_links(graph, step)
        return np.bincount(items, self.weigh_links(graph, ages), graph.count_nodes(step.end))

    def weigh_links(self, graph: Graph, ages: np.ndarray) -> np.ndarray:
        half_life, _ = parse_half_life(self.half_life or DEFAULT_TRENDING_HALF_LIFE, graph)
        # The floor ranks items with only old or undated links by their number.
        return np.nan_to_num(np.exp2(-ages / half_life)) + 1e-6


def list_links(graph: Graph, step: Step, items: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The item and the age of each link that `step` has to one of `items`. An event after `now` has the age 0."""
    parts = []
    for route in step.routes:
        table = graph.follow_route(reverse_route(route), items).filter_feedback(Feedback.LIKED)
        table = table.filter_events(table["value"] > 0)
        parts.append((items[table.get_rows()], table.nodes, np.maximum(graph.timeline.now - table["time"], 0)))
    return merge_events(*map(np.concatenate, zip(*parts, strict=True)))


def merge_events(items: np.ndarray, users: np.ndarray, ages: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The item and the least age of each distinct pair."""
    pairs = sparse.encode_pairs(items, users)
    order = np.argsort(pairs, kind="stable")
    starts = np.flatnonzero(np.diff(pairs[order], prepend=-1))
    return items[order[starts]], np.fmin.reduceat(ages[order], starts)


@cache_on_graph
def _list_all_links(graph: Graph, step: Step) -> tuple[np.ndarray, np.ndarray]:
    return list_links(graph, step, np.arange(graph.count_nodes(step.end)))
