"""From the components that training chose to a model with all that serving reads."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from whyldr.components.base import is_content_step, list_item_steps
from whyldr.components.neighbors import ItemPeers, Similarity
from whyldr.graph.graph import Graph
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import VISITOR_ROW, Query
from whyldr.graph.search import NameIndex
from whyldr.metapath import parser
from whyldr.metapath.enumeration import is_part_of_target, is_passive_step, list_steps_from
from whyldr.model.fitting import fit_fallback, fit_term, list_cold_items
from whyldr.model.model import Model
from whyldr.model.rankers import build_rankers, mark_visiting_users, rank_unmarked_rows
from whyldr.model.ranking import STORED_LIST_LENGTH, Lists, Ranker
from whyldr.model.records import ComponentRecord, TrainingConfig, ValidationMetrics
from whyldr.model.summation import sum_terms
from whyldr.schema.event_types import EventType, get_event_meaning
from whyldr.scoring.blend import Term, sample_query
from whyldr.tasks import ITEMS, NEW_ITEMS, SIMILAR, get_tasks

# A cosine that rests on a few users is mostly chance, and one between two hits mostly popularity.
USER_SIMILARITY_SETTINGS: dict[str, Any] = {"shrinkage": 10, "centered_count": 2_000}
CO_PURCHASE_WEIGHT = 0.15  # items with the same buyers are mostly complements, so content leads where there is any
NEW_ITEM_SCALE_VISIT_COUNT = 32
MIN_SIMILARITY_NDCG = 0.002  # so that every relation counts for an item that has no other


def fit_model(
    graph: Graph,
    config: TrainingConfig,
    records: Sequence[ComponentRecord],
    metrics: Mapping[str, ValidationMetrics],
    previous: Model | None = None,
) -> Model:
    """An item that the `previous` model lacks counts as new."""
    schema, tasks = graph.schema, get_tasks(graph.schema)
    terms: dict[str, list[Term]] = {}
    for record in (record for record in records if record.kept):
        term = fit_term(graph, record.get_component())
        typical_best = term.typical_best if record.typical_best is None else record.typical_best
        terms.setdefault(record.task, []).append(
            replace(term, alpha=record.alpha, power=record.power, typical_best=typical_best)
        )
    if SIMILAR in tasks:
        terms[SIMILAR] = _fit_similarity_terms(graph, records)
    cold_items = list_cold_items(graph)
    cold_query = Query(graph, tasks[ITEMS].target.end, cold_items)
    extended = ((term, term.scorer.extend_to_items(cold_query)) for term in terms.get(NEW_ITEMS, []))
    labels = [label for label in schema.labels if label not in schema.annotation_labels]
    model = Model(
        graph=graph,
        config=config,
        records=tuple(records),
        metrics=dict(metrics),
        terms=terms,
        fallbacks={name: fit_fallback(graph, tasks[name]) for name in terms if not tasks[name].lists_new_items},
        summed_terms={name: sum_terms(own) for name, own in terms.items() if tasks[name].reads_visit},
        cold_items=cold_items,
        cold_terms=[replace(term, scorer=scorer) for term, scorer in extended if scorer],
        first_seen_times=_inherit_first_seen_times(graph, previous),
        name_indexes={label: NameIndex.build(graph, label) for label in labels},
    )
    for step in (
        step for label in labels for step in list_steps_from(schema, label) if step.start != step.end or step.hop
    ):
        graph.get_degrees(step)
    _ = graph.user_history, graph.baskets
    graph.fit_cache.clear()
    rankers = build_rankers(model).items()
    return replace(
        model,
        stored_lists={name: _rank_all_rows(model, ranker) for name, ranker in rankers if tasks[name].has_stored_lists},
        new_item_scales={
            name: _fit_new_item_scale(graph, ranker) for name, ranker in rankers if tasks[name].reads_visit
        },
    )


def _fit_new_item_scale(graph: Graph, ranker: Ranker) -> float:
    """The factor that brings the new items' scores to the level of the visit blend's, for visits of one item.

    Their α is scaled for the items blend. A sample of items is scored both ways, and the best scores are compared.
    """
    if not ranker.new_item_blend:
        return 1
    target, totals = ranker.blend.task.target, np.zeros(2)
    items = sample_query(graph, target.end)
    as_new_items = ranker.new_item_blend.extend_to_items(items)
    for item in items.rows[:: len(items.rows) // NEW_ITEM_SCALE_VISIT_COUNT or 1].tolist():
        visit = Query(graph, target.start, np.array([VISITOR_ROW], np.int32), {target.end: [item]})
        rankings = ranker.blend.rank_items(visit, 1, candidates=items.rows), as_new_items.rank_items(visit, 1)
        totals += [ranking.scores.sum() for ranking in rankings]
    return float(totals[0] / totals[1]) if (totals > 0).all() else 1


def _fit_similarity_terms(graph: Graph, records: Sequence[ComponentRecord]) -> list[Term]:
    """A relation weighs as the cube root of how well its nearest items alone predicted what users take."""
    schema, target, terms = graph.schema, parser.get_target(graph.schema), []
    accuracies = {
        component.path: record.alone
        for record in records
        if record.task == ITEMS and isinstance(component := record.get_component(), ItemPeers)
        if component.half_life is None and component.feedback == "liked"
    }
    for step in list_item_steps(graph):
        if not (is_part_of_target(step, schema) or is_passive_step(step, schema)) and graph.get_step_matrix(step).nnz:
            component = Similarity.create(
                schema, (step,), **{} if is_content_step(step, schema) else USER_SIMILARITY_SETTINGS
            )
            accuracy = accuracies.get(component.path) or 0
            alpha = max(accuracy, MIN_SIMILARITY_NDCG) ** (1 / 3)
            alpha *= CO_PURCHASE_WEIGHT if step == target.reversed() and _has_orders(graph) else 1
            terms.append(replace(fit_term(graph, component), alpha=alpha))
    total_weight = sum(term.alpha for term in terms)
    return [replace(term, alpha=term.alpha / total_weight) for term in terms]


def _has_orders(graph: Graph) -> bool:
    """Whether the target's events come in baskets, and are not views or ratings, whose sessions hold substitutes."""
    target = parser.get_target(graph.schema)
    relations = [route[0].relation for route in target.routes]
    is_browsing = any(relation.rating or get_event_meaning(relation).type == EventType.VIEWED for relation in relations)
    return not is_browsing and graph.baskets[1] is not graph.get_step_matrix(target)


def _inherit_first_seen_times(graph: Graph, previous: Model | None) -> np.ndarray:
    label = parser.get_target(graph.schema).end
    if previous is None or parser.get_target(previous.graph.schema).end != label:
        return np.full(graph.count_nodes(label), np.nan)
    known_times, now = (
        dict(zip(previous.graph.nodes[label].ids, previous.first_seen_times.tolist(), strict=True)),
        time.time(),
    )
    return np.array([known_times.get(id, now) for id in graph.nodes[label].ids])


def _rank_all_rows(model: Model, ranker: Ranker) -> Lists:
    """A user whom the visit blend answers needs no stored list, and most users of a log of views are such."""
    graph, task = model.graph, ranker.blend.task
    rows = np.arange(graph.count_nodes(task.query_label), dtype=np.int32)
    is_skipped = (
        mark_visiting_users(model, GraphOverlay(graph), rows) if task.is_primary else np.zeros(len(rows), np.bool_)
    )
    return rank_unmarked_rows(ranker, graph, rows, is_skipped, STORED_LIST_LENGTH)
