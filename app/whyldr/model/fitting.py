"""Fitting components on a graph."""

import numpy as np

from whyldr.components import Component
from whyldr.components.popularity import DEFAULT_TRENDING_HALF_LIFE, Popular, Trending
from whyldr.graph.events import Feedback
from whyldr.graph.graph import Graph, cache_on_graph
from whyldr.metapath import parser
from whyldr.metapath.enumeration import list_steps_between
from whyldr.scoring.blend import Term, measure_typical_best
from whyldr.tasks import Task


@cache_on_graph
def fit_term(graph: Graph, component: Component) -> Term:
    scorer, task = component.fit_scorer(graph), component.get_task(graph.schema)
    if component.max_score:
        return Term(component, scorer, component.max_score, power=component.power)
    return Term(component, scorer, 1 if task.lists_new_items else measure_typical_best(scorer, graph, task))


def fit_fallback(graph: Graph, task: Task) -> Term:
    """What ranks a query that no component knows anything of."""
    if graph.timeline.span and task.is_temporal:
        return fit_term(graph, Trending.create(graph.schema, (task.target,), half_life=DEFAULT_TRENDING_HALF_LIFE))
    return fit_popularity(graph, task)


def fit_popularity(graph: Graph, task: Task) -> Term:
    return fit_term(graph, Popular.create(graph.schema, (task.target,), task=task.name))


@cache_on_graph
def list_cold_items(graph: Graph) -> np.ndarray:
    """Those that no user has any link to."""
    target = parser.get_target(graph.schema)
    items, is_cold = np.arange(graph.count_nodes(target.end)), np.ones(graph.count_nodes(target.end), np.bool_)
    for step in list_steps_between(graph.schema, target.end, target.start):
        is_cold &= np.diff(graph.count_step_walks(step, items, Feedback.ANY).indptr) == 0
    return np.flatnonzero(is_cold).astype(np.int32)
