"""The expressions that read a query's own events, built from metapath steps."""

from whyldr.graph.events import Feedback
from whyldr.graph.graph import Graph
from whyldr.graph.history import list_history_routes
from whyldr.graph.overlay import GraphOverlay
from whyldr.metapath import parser
from whyldr.metapath.path import Metapath, Step
from whyldr.scoring.expressions import Add, Evidence, Expression, OwnRow, Weighting
from whyldr.tasks import Task


def read_step(
    graph: Graph | GraphOverlay,
    step: Step,
    weighting: Weighting | None = None,
    half_life: float = 0,
    feedback: Feedback = Feedback.LIKED,
) -> Evidence:
    """By default, the step's walks."""
    if weighting is None:
        weighting = Weighting.PAIR if step.union or step.hop else Weighting.COUNT
        weighting = Weighting.VALUE if step.is_derived else weighting
    target, labels = parser.get_target(graph.schema), list(graph.schema.labels)
    # A context node is a like, which says nothing of the other relations between users and items.
    is_other = (step.start, step.end) == (target.start, target.end) and not set(step.routes) & set(target.routes)
    reads_context = step.end in labels and not is_other and feedback in (Feedback.LIKED, Feedback.ANY)
    label_index = labels.index(step.end) if reads_context else -1
    return Evidence(step.routes, graph.count_nodes(step.end), weighting, half_life, feedback, label_index)


def add_context_tags(graph: Graph, vector: Expression, path: Metapath) -> Expression:
    """Adds a visitor's tags to a vector at the end of `path`, if the path first comes to tags there."""
    tag = graph.schema.tag
    if len(path) < 2 or [step.end for step in path].count(tag or "") != 1 or path[-1].end != tag:
        return vector
    context_tags = Evidence((), graph.count_nodes(tag), picked_label_index=list(graph.schema.labels).index(tag))
    return Add(vector, context_tags, balanced=True)


def read_excluded(graph: Graph | GraphOverlay, task: Task, seen: Step | None) -> Expression:
    """What a query is never recommended: what it reaches over `seen`, its dislikes, and its own node."""
    item, width = task.target.end, graph.count_nodes(task.target.end)
    if task.compares_items:
        return OwnRow(width)
    routes = tuple(route for route in list_history_routes(graph.schema, task.query_label) if route[-1].end == item)
    excluded: Expression = Evidence(routes, width, feedback=Feedback.DISLIKED)
    if seen:
        label_index = list(graph.schema.labels).index(item)
        excluded = Add(excluded, Evidence(seen.routes, width, feedback=Feedback.ANY, picked_label_index=label_index))
    return Add(excluded, OwnRow(width)) if task.query_label == item else excluded
