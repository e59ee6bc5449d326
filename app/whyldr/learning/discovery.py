"""The components worth trying on a graph: its short metapaths, pruned before anything is learned."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from itertools import combinations, islice
from typing import Any

import numpy as np

from whyldr.components import Component, item_pairs, visits
from whyldr.components.base import is_content_step, list_item_steps
from whyldr.components.factors import Factors
from whyldr.components.neighbors import ItemPeers, ItemRidge, Peers, UserRidge
from whyldr.components.popularity import Popular, Trending
from whyldr.components.repeats import Due, Repeat
from whyldr.components.walks import Strength, Walk
from whyldr.graph.events import Feedback
from whyldr.graph.graph import Graph
from whyldr.graph.projection import count_walks
from whyldr.learning.path_statistics import measure_path
from whyldr.metapath import parser
from whyldr.metapath.enumeration import (
    enumerate_metapaths,
    is_part_of_target,
    is_passive_step,
    list_steps_between,
    list_steps_from,
)
from whyldr.metapath.path import Metapath, reverse_metapath
from whyldr.schema.schema import NEAR
from whyldr.tasks import Task

MAX_WALK_STEPS = 3
MAX_ENTROPY = 0.98
MAX_OVERLAP = 0.9
MAX_MEASURED_PATHS = 150
MAX_STEPS_PER_LIST = 100_000  # what one component can cost, as its walks are cut at each hub
EVIDENCE_HALF_LIVES = ("0.3visits", "2visits", "8%")
TRENDING_HALF_LIVES = ("1%", "4%", "16%")
VOTE_HALF_LIFE = "8%"
VISIT_VOTE_HALF_LIFE, HISTORY_HALF_LIFE = "50%", "16%"
LINK_EXPONENTS = {1: (0.5, 2), 2: (0.25,), 3: (0.5,)}  # by the number of steps between items
MAX_MATCHED_PAIRS = MAX_COMPARED_PROPERTIES = 3
# Few items are new, so their scorers can afford more neighbors and factors.
NEW_ITEM_SETTINGS: dict[type[Component], dict[str, Any]] = {
    ItemRidge: {"k": 300, "penalty": 1.0},
    Factors: {"rank": 128, "absent_weight": 0.005, "penalty": 1.5, "epoch_count": 6},
}


@dataclass
class Discovery:
    components: list[Component] = field(default_factory=list)
    dropped: dict[Component, str] = field(default_factory=dict)  # with the reason
    unmeasured: set[Component] = field(default_factory=set)  # those dropped because their paths cost too much


def discover_components(graph: Graph, task: Task, budget: float) -> Discovery:
    if task.lists_own_items:
        return Discovery([*_list_popularity(graph, task), *_list_repeats(graph, task)])
    if task.reads_visit:
        return Discovery(list(_list_visit_components(graph, task)))
    discovery = _prune_candidates(graph, task, budget)
    components = discovery.components
    if task.is_primary or task.lists_new_items:
        components += _list_joint(graph, task, components)
    if task.is_primary and graph.timeline.span:
        components += [*_list_sequential(graph, task), *_list_repeats(graph, task)]
    if task.is_primary:
        components += list(_list_variants(graph, task, components))
    if not task.lists_new_items:
        components[:0] = _list_popularity(graph, task)
    discovery.components = list(dict.fromkeys(components))
    return discovery


def _prune_candidates(graph: Graph, task: Task, budget: float) -> Discovery:
    """Shorter paths come first, so they win on overlap and get the budget."""
    discovery, remaining_steps, measured_count = Discovery(), budget * 1e6, 0
    for component_class, path in sorted(_list_candidates(graph, task), key=lambda candidate: len(candidate[1])):
        is_timed_peers = component_class is Peers and graph.timeline.span
        settings: dict[str, Any] = {"vote_half_life": VOTE_HALF_LIFE, "exponent": 2} if is_timed_peers else {}
        component = component_class.create(graph.schema, path, task=task.name, **settings)
        factors = [
            graph.get_step_matrix(step) for step in (path if component_class is Walk else path + reverse_metapath(path))
        ]
        cost = min(count_walks(factors).sum() / max(factors[0].shape[0], 1), MAX_STEPS_PER_LIST)
        if not cost:
            reason = "the graph has no such walk"
        elif cost > remaining_steps or measured_count >= MAX_MEASURED_PATHS:
            reason = f"over the budget: it costs about {cost:,.0f} steps a list"
            discovery.unmeasured.add(component)
        else:
            reason, measured_count = _find_redundancy(graph, component, discovery.components), measured_count + 1
        if reason:
            discovery.dropped[component] = reason
        else:
            discovery.components.append(component)
            remaining_steps -= cost
    return discovery


def _list_candidates(graph: Graph, task: Task) -> Iterator[tuple[type[Component], Metapath]]:
    schema, target, is_new = graph.schema, task.target, task.lists_new_items
    has_neighbors = task.is_primary or task.lists_new_items
    for path in enumerate_metapaths(schema, target.start, MAX_WALK_STEPS if has_neighbors else 2):
        is_seen = len(path) == 1 and task.seen and set(path[0].routes) <= set(task.seen.routes)
        is_usable = not (task.holds_out_rows and path[0] == target)
        if is_new:  # from the user's items, so that a visitor, who has nothing else, gets scores on the same scale
            is_usable = path[0].end == target.end and is_content_step(path[-1].reversed(), schema)
        if path[-1].end == target.end and is_usable and not is_seen:
            yield Walk, path
        if task.is_primary and (len(path) == 1 or (len(path) == 2 and path[0] == target)):
            yield Peers, path
    for step in list_item_steps(graph) if has_neighbors else ():
        if step.is_derived:
            yield Walk, (target, step, step.reversed())
        if not is_new or is_content_step(step, schema):
            yield ItemPeers, (step,)


def _find_redundancy(graph: Graph, component: Component, accepted: list[Component]) -> str:
    path = component.parse_path(graph.schema)
    statistics = measure_path(graph, path)
    if len(path) > 1 and statistics.entropy > MAX_ENTROPY:
        return f"entropy {statistics.entropy:.2f}: it leads everyone to the same nodes"
    for other in accepted:
        other_path = other.parse_path(graph.schema)
        is_comparable = type(other) is type(component) and other_path[-1].end == path[-1].end
        if is_comparable and (overlap := statistics.compute_overlap(measure_path(graph, other_path))) > MAX_OVERLAP:
            return f"overlaps {other.name} by {overlap:.2f}"
    return ""


def _list_popularity(graph: Graph, task: Task) -> list[Component]:
    schema, target = graph.schema, task.target
    steps = [step.reversed() for step in list_steps_from(schema, target.end) if not is_part_of_target(step, schema)]
    steps = [target, *(step for step in steps if step != target and graph.get_step_matrix(step).nnz)]
    components: list[Component] = [Popular.create(schema, (step,), task=task.name) for step in steps]
    for half_life in TRENDING_HALF_LIVES if graph.timeline.span and task.is_temporal else ():
        timed_steps = [step for step in steps if step.start == target.start]
        components += [Trending.create(schema, (step,), task=task.name, half_life=half_life) for step in timed_steps]
    return components


def _list_joint(graph: Graph, task: Task, accepted: list[Component]) -> Iterator[Component]:
    schema, target, is_new = graph.schema, task.target, task.lists_new_items
    user_paths, item_paths = (
        tuple(component.parse_path(schema) for component in accepted if isinstance(component, component_class))
        for component_class in (Peers, ItemPeers)
    )
    # Selection cannot judge one profile of a joint component, so impressions are in none.
    user_paths, item_paths = (
        tuple(path for path in paths if not any(is_passive_step(step, schema) for step in path))
        for paths in (user_paths, item_paths)
    )
    # The target already holds its parts' links.
    factor_paths = ((target.reversed(),),) * is_new + tuple(
        path for path in item_paths if not is_part_of_target(path[0], schema)
    )
    for step in [target] if is_new else list_steps_between(schema, target.start, target.end):
        if step.hop and Walk.create(schema, (step,)) in accepted and "value" in graph.get_hop_events(step.hop).columns:
            yield Strength.create(schema, (step,))
        for component_class, profiles in ((UserRidge, user_paths), (ItemRidge, item_paths), (Factors, factor_paths)):
            if profiles and item_paths and graph.get_step_matrix(step).nnz:
                settings = NEW_ITEM_SETTINGS.get(component_class, {}) if is_new else {}
                yield component_class.create(schema, (step,), profiles, task=task.name, **settings)
    # The joint ridge selects one set of `k` neighbors, which can omit the nearest items by a single relation.
    for path in item_paths if is_new else ():
        yield ItemRidge.create(schema, (target,), (path,), task=task.name, **NEW_ITEM_SETTINGS[ItemRidge])


def _list_sequential(graph: Graph, task: Task) -> Iterator[Component]:
    """Walks over the relations that the order of events gives."""
    schema, target = graph.schema, task.target
    steps = [
        step
        for step in parser.list_derived_steps(schema)
        if step.is_item_link and parser.get_event_step(step, schema) is target
    ]
    near = parser.find_derived_step(schema, NEAR)
    for step in steps:
        if step != near and graph.get_step_matrix(step).nnz:
            yield Walk.create(schema, (target, step))
    if near and graph.get_step_matrix(near).nnz:
        yield from (Walk.create(schema, (target, *[near] * count)) for count in (2, 3))
        for step in list_item_steps(graph):
            if is_content_step(step, schema):
                yield Walk.create(schema, (target, step, step.reversed(), near))


def _list_repeats(graph: Graph, task: Task) -> Iterator[Component]:
    schema, path = graph.schema, (task.target,)
    if _allows_repeats(task):
        yield Due.create(schema, path, task=task.name)
        yield from (
            Repeat.create(schema, path, task=task.name, half_life=half_life) for half_life in (None, "4%", "16%")
        )
        yield from (
            Walk.create(schema, path, task=task.name, half_life=half_life)
            for half_life in (None, *EVIDENCE_HALF_LIVES, "30%")
        )


def _list_visit_components(graph: Graph, task: Task) -> Iterator[Component]:
    schema, target, is_timed = graph.schema, (task.target,), graph.timeline.span > 0
    yield visits.VisitCount.create(schema, target)
    for half_life in TRENDING_HALF_LIVES if is_timed else ():
        yield visits.VisitTrend.create(schema, target, half_life=half_life)
    if same_visit := parser.find_derived_step(schema, parser.SAME_VISIT):
        create_knn = partial(visits.SessionKnn.create, schema, (task.target, same_visit), half_life=visits.WHOLE_VISIT)
        vote_half_life = VISIT_VOTE_HALF_LIFE if is_timed else None
        yield from (create_knn(exponent=exponent, vote_half_life=vote_half_life) for exponent in (1, 2))
    history: dict[str, Any] = {"source": "history", "half_life": HISTORY_HALF_LIFE if is_timed else None}
    for measure in _list_pair_measures(graph, task):
        yield measure.model_copy(update={"half_life": visits.WHOLE_VISIT})
        if graph.visits.has_order:
            yield measure.model_copy(update={"half_life": visits.LAST_ITEMS})
        if isinstance(measure, visits.Links) and measure.exponent == LINK_EXPONENTS[1][0]:
            yield measure.model_copy(update=history)
    if _allows_repeats(task):
        yield visits.OwnHistory.create(schema, target, **history)


def _list_pair_measures(graph: Graph, task: Task) -> Iterator[Component]:
    schema, target = graph.schema, (task.target,)
    for path, is_recent in item_pairs.list_item_walks(graph):
        for exponent in LINK_EXPONENTS[len(path)] if path[0].is_item_link else LINK_EXPONENTS[1][:1]:
            yield visits.Links.create(schema, target + path, is_recent=is_recent, exponent=exponent)
    if same_visit := parser.find_derived_step(schema, parser.SAME_VISIT):
        yield visits.VisitFactors.create(schema, (task.target, same_visit), exponent=2)
    paths = [(step,) for step in item_pairs.list_content_steps(graph)]
    for profiles in [*zip(paths), *islice(combinations(paths, 2), MAX_MATCHED_PAIRS)]:
        yield visits.Match.create(schema, target, profiles)
    names = [name for name, column in graph.nodes[task.target.end].properties.items() if column.type == "number"]
    for name in sorted(names)[:MAX_COMPARED_PROPERTIES]:
        yield visits.Closeness.create(schema, target, property_name=name)


def _allows_repeats(task: Task) -> bool:
    return not (task.seen and set(task.target.routes) <= set(task.seen.routes))


def _list_variants(graph: Graph, task: Task, components: list[Component]) -> Iterator[Component]:
    """The same components on decayed evidence, and on the items that a user disliked or was indifferent to."""
    schema, item = graph.schema, task.target.end
    feedback = set(np.unique(graph.user_history.feedback).tolist())
    for component in components:
        path = component.parse_path(schema)
        is_item_based = isinstance(component, ItemPeers | ItemRidge | Factors)
        is_walk = isinstance(component, Walk) and len(path) > 1 and path[0].end == item
        if graph.timeline.span and (is_item_based or is_walk or (isinstance(component, Peers) and len(path) == 1)):
            yield from (component.model_copy(update={"half_life": half_life}) for half_life in EVIDENCE_HALF_LIVES)
        is_content_walk = is_walk and len(path) == 3 and path[0] == task.target and is_content_step(path[1], schema)
        is_joint_on_target = component.is_joint and is_item_based and path[0] == task.target
        is_taste = isinstance(component, ItemPeers) and path == (task.target.reversed(),)
        if Feedback.DISLIKED in feedback and (is_taste or (is_content_walk and not path[1].is_derived)):
            yield component.model_copy(update={"feedback": "disliked"})
        if Feedback.NEUTRAL in feedback and is_joint_on_target:
            yield component.model_copy(update={"feedback": "neutral"})
