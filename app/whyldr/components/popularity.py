"""Components that give every query the same scores."""

import numpy as np

from whyldr.components.base import Component, Trail, parse_half_life
from whyldr.graph.events import Feedback
from whyldr.graph.graph import Graph
from whyldr.metapath.path import Metapath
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

    def list_trails(self, schema: Schema) -> list[Trail]:
        return []


class Trending(Popular, frozen=True):
    """Popularity in which a link is halved for every `half_life` since its last event, so a user counts once."""

    method = "trending"
    description = "How much it has been taken up lately, which is the same for everyone."
    is_temporal = True

    def count_links(self, graph: Graph) -> np.ndarray:
        (step,) = self.parse_path(graph.schema)
        half_life, _ = parse_half_life(self.half_life or DEFAULT_TRENDING_HALF_LIFE, graph)
        counts, rows = np.zeros(graph.count_nodes(step.end)), np.arange(graph.count_nodes(step.start))
        for route in step.routes:
            table = graph.follow_route(route, rows).filter_feedback(Feedback.LIKED)
            table = table.filter_events(table["value"] > 0)
            table = table.filter_events(table.mark_pair_ends())
            ages = np.maximum(graph.timeline.now - table["time"], 0)
            # The floor ranks items with only old or undated links by their number.
            counts += np.bincount(table.nodes, np.nan_to_num(np.exp2(-ages / half_life)) + 1e-6, len(counts))
        return counts
