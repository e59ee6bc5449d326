"""Choosing a task's components, and learning their α on held-out events."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress
from typing import Any

import numpy as np
from scipy.sparse import csr_array

from whyldr.components import Component
from whyldr.components.popularity import Popular
from whyldr.components.repeats import OwnItemComponent
from whyldr.components.visits import SessionKnn, VisitComponent
from whyldr.components.walks import Walk
from whyldr.errors import InvalidError
from whyldr.graph.graph import Graph, cache_on_graph
from whyldr.graph.query import Query
from whyldr.learning import learners, metrics, presets, splits
from whyldr.learning.costs import measure_cost
from whyldr.learning.discovery import Discovery, discover_components
from whyldr.learning.examples import Examples, collect_examples, concatenate_examples, measure_ndcg
from whyldr.learning.path_statistics import measure_path
from whyldr.learning.splits import Split
from whyldr.linalg import sparse
from whyldr.metapath.enumeration import is_passive_step
from whyldr.model.fitting import fit_fallback, fit_popularity, fit_term, list_cold_items
from whyldr.model.records import ComponentRecord, SplitKind, TrainingConfig, ValidationMetrics
from whyldr.scoring.blend import Blend, Term, isolate_term, measure_typical_best
from whyldr.tasks import Task

LIST_COUNT = 8_000
SIDE_TASK_LIST_COUNT = 1_000
SELECTION_LIST_COUNT = 4_000
ALONE_LIST_COUNT = 300
COST_LIST_COUNT = 64
CALIBRATION_LIST_COUNT, CALIBRATION_LENGTH = 400, 5_000
MIN_LIST_COUNT = 20
MIN_SELECTION_LIST_COUNT = 100
MIN_FREE_SIGN_LIST_COUNT = 1_000
HEAD_LENGTH = 40  # of each list, on which α is fitted again after a large random split
NEW_ITEM_SCALE = 3  # times the typical best score, from which on a new item's term saturates
NEW_ITEM_RANK = 30  # where a typical user's best new item ranks among the others
MIN_GAIN = 0.0005  # in the loss, for a component to stay
MIN_SUMMED_GAIN = 0.0001  # a summed term adds nothing to a list's time
GAIN_PER_ENTRY = 6e-8  # for each matrix entry that a component reads for one list
CHANCE_GAIN = 2.0  # times the noise; a useless component gains about a quarter of that
NEGATIVE_GAIN_FACTOR = 3  # a negative weight is harder to explain, and must gain this much more
MIN_DISLIKE_WEIGHT = 0.15  # as a share of the positive weights, whatever the data says
REMOVED = "removed by an admin"

type Progress = Callable[[str], None]


@dataclass(frozen=True)
class TaskResult:
    records: list[ComponentRecord]  # the dropped components too
    metrics: ValidationMetrics | None  # None where the data is too small to learn from
    score_level: float = 0  # the median validation score at the rank that a typical best new item should get


@dataclass
class TaskTraining:
    graph: Graph  # with the held-out events too
    task: Task
    config: TrainingConfig
    report_progress: Progress = lambda _: None
    _findings: dict[Component, dict[str, Any]] = field(default_factory=dict)
    _unmeasured: set[Component] = field(default_factory=set)

    @property
    def is_automatic(self) -> bool:
        return self.config.preset == "auto" or not self.task.is_primary

    def learn_weights(self, validation: Iterable[Split], given: Sequence[Component] | None = None) -> TaskResult:
        """`given` components skip discovery and selection."""
        added = [record.get_component() for record in self.config.added] if self.task.is_primary else []
        if not (components := self._list_candidates(added, given)):
            return TaskResult([], None)
        weights = np.array([self._guess_weight(component) for component in components])
        rounds = (replace(split, answers=answers) for split in validation if (answers := self._get_answers(split)).nnz)
        first_rounds = _take_selection_rounds(rounds)
        baselines = self._measure_alone(first_rounds[0], components) if first_rounds else {}
        if self.is_automatic and given is None:
            selection = self._select_components(first_rounds, components, weights, added)
            components, weights = selection or self._drop_passive_components(components, weights, added)
        kind, parts = first_rounds[0].kind if first_rounds else "random", list[Examples]()
        for split in chain((first_rounds.pop(0) for _ in range(len(first_rounds))), rounds):  # each is freed in turn
            self.report_progress(f"Scoring held-out {self.task.name}, round {len(parts) + 1}")
            parts.append(self._collect_examples(split, components, weights, self.list_count))
        examples, validation_metrics, score_level = concatenate_examples(parts) if parts else None, None, 0.0
        if examples and len(examples.labels) >= MIN_LIST_COUNT and examples.labels.any():
            self.report_progress(f"Learning α for {self.task.name}")
            weights, powers = self._fit_weights(examples, components, kind)
            # With times, the latest cut is the forecast.
            scored = (examples if kind == "random" else parts[0]).apply_powers(powers)
            logit_scale = self._calibrate_scores(split, components, weights, powers)
            validation_metrics = _measure_blend(scored, weights, kind, logit_scale=logit_scale, **baselines)
            score_level = _find_score_level(
                scored.compute_scores(weights), 1 if self.task.lists_new_items else NEW_ITEM_RANK
            )
        else:
            weights = _enforce_dislikes(weights if self.task.reads_visit else np.ones(len(components)), components)
            powers = np.ones(len(components))
        self._record(components, "alpha", weights.round(6))
        self._record(components, "power", powers * [component.power for component in components])
        for component in compress(components, weights == 0) if self.is_automatic and given is None else ():
            self._findings[component] |= {"kept": component in added, "reason": "its learned weight is 0"}
        self._record(added, "reason", ["added by an admin"] * len(added))
        records = [self._describe(component) for component in dict.fromkeys(chain(components, self._findings))]
        return TaskResult(records, validation_metrics, score_level)

    @property
    def list_count(self) -> int:
        return LIST_COUNT if self.task.is_primary or self.task.reads_visit else SELECTION_LIST_COUNT

    def _list_candidates(self, added: list[Component], given: Sequence[Component] | None) -> list[Component]:
        graph, task, config = self.graph, self.task, self.config
        if given is not None:
            discovery = Discovery(list(given))
        elif self.is_automatic:
            self.report_progress(f"Discovering metapaths for {task.name}")
            discovery = discover_components(graph, task, config.budget)
        else:
            discovery = Discovery(presets.list_preset_components(config.preset, graph.schema, config.k))
            for component in discovery.components:
                try:
                    presets.check_component(component, graph)
                except InvalidError as error:
                    discovery.dropped[component] = f"over the limit: it would hold {error.details['entries']:,} entries"
                    self.report_progress(f"Leaving out {component.name}, {discovery.dropped[component]}")
        self._unmeasured = discovery.unmeasured
        added_names, removed_names = {component.name for component in added}, config.removed if task.is_primary else ()
        for component in [*discovery.components, *discovery.dropped]:
            reason = REMOVED if component.name in removed_names else discovery.dropped.get(component)
            if component.name not in added_names:
                origin = "discovered" if self.is_automatic else f"in the preset {config.preset}"
                self._findings[component] = {"kept": not reason, "reason": reason or origin}
        self._findings |= {presets.check_component(component, graph): {"kept": True} for component in added}
        components = [component for component, findings in self._findings.items() if findings["kept"]]
        if not (task.lists_new_items or any(component.feedback != "disliked" for component in components)):
            components.append(Popular.create(graph.schema, (task.target,), task=task.name))
            self._findings[components[-1]] = {"reason": "there is no other"}
        return components

    def _guess_weight(self, component: Component) -> float:
        """Initial α, used only to retrieve candidates for the first fit."""
        if not self.is_automatic:
            return 1
        if isinstance(component, VisitComponent):
            return component.get_initial_weight(self.graph.schema)
        if isinstance(component, Popular):
            return 0.5 if component.is_temporal else 0.001
        is_own = isinstance(component, OwnItemComponent | Walk) and len(component.parse_path(self.graph.schema)) == 1
        return 0 if component.feedback == "disliked" else 1 if component.is_joint or is_own else 0.2

    def _get_signs(self, components: Sequence[Component], list_count: int) -> np.ndarray:
        """1 or -1 for a weight of that sign, and 0 for a free one.

        A negative weight takes out what other components count twice, and needs enough lists to be told from chance.
        """
        is_free = (self.task.is_primary or self.task.reads_visit) and list_count >= MIN_FREE_SIGN_LIST_COUNT
        return np.array([-1 if component.feedback == "disliked" else int(not is_free) for component in components])

    def _is_representative(self, kind: SplitKind, signs: np.ndarray) -> bool:
        """A large random split is distributed like the lists to come, so its small gains hold. A cut by time is not."""
        return bool(self.task.is_primary and kind == "random" and (signs == 0).any())

    def _get_answers(self, split: Split) -> csr_array:
        """Those that a list could hold, in the blend's columns."""
        answers, task = split.answers, self.task
        if task.lists_own_items:
            pairs = sparse.get_entry_rows(answers.indptr), answers.indices
            return sparse.filter_entries(
                answers, sparse.contains_pairs(split.graph.get_step_matrix(task.target), *pairs)
            )
        return answers[:, list_cold_items(split.graph)] if task.lists_new_items else splits.remove_seen(split, task)

    def _sample_split(self, split: Split, count: int) -> Split:
        return replace(split, answers=splits.sample_rows(split.answers, count, self.config.seed))

    def _build_blend(self, graph: Graph, components: Sequence[Component], weights: Iterable[float]) -> Blend:
        fit = _fit_cold_term if self.task.lists_new_items else fit_term
        terms = [
            replace(fit(graph, component), alpha=alpha) for component, alpha in zip(components, weights, strict=True)
        ]
        if not self.task.lists_new_items:
            return Blend(graph, self.task, terms, fit_fallback(graph, self.task))
        self._record(components, "typical_best", [term.typical_best for term in terms])
        return Blend(graph, self.task, terms, item_rows=list_cold_items(graph))

    def _collect_examples(self, split: Split, components: list[Component], weights: np.ndarray, count: int) -> Examples:
        blend = self._build_blend(split.graph, components, weights)
        return collect_examples(self._sample_split(split, count), blend, self.config.seed)

    def _measure_alone(self, split: Split, components: list[Component]) -> dict[str, float]:
        """Records each component's NDCG@10 on its own, and returns the baselines' by their field of the metrics."""
        graph, sample = split.graph, self._sample_split(split, ALONE_LIST_COUNT)
        liked = [component for component in components if component.feedback != "disliked"]

        def isolate_component(component: Component) -> Blend:
            if self.task.lists_new_items:
                return self._build_blend(graph, [component], [1])
            return isolate_term(graph, self.task, fit_term(graph, component), fit_fallback(graph, self.task))

        self._record(liked, "alone", [measure_ndcg(sample, isolate_component(component)) for component in liked])
        if self.task.lists_new_items:
            return {"popular_ndcg": 0}
        sample, popularity = self._sample_split(split, self.list_count), fit_popularity(graph, self.task)
        baselines = {"popular_ndcg": measure_ndcg(sample, Blend(graph, self.task, [], popularity))}
        if neighbors := [component for component in components if isinstance(component, SessionKnn)]:
            blends = map(isolate_component, neighbors)
            baselines["session_knn_ndcg"] = max(measure_ndcg(sample, blend) for blend in blends)
        return baselines

    def _select_components(
        self, rounds: list[Split], components: list[Component], weights: np.ndarray, added: list[Component]
    ) -> tuple[list[Component], np.ndarray] | None:
        """None where validation cannot judge them."""
        if not rounds or self.task.lists_own_items:
            return None
        self.report_progress(f"Selecting components for {self.task.name}")
        examples = concatenate_examples(
            [self._collect_examples(split, components, weights, SELECTION_LIST_COUNT) for split in rounds]
        )
        if examples.labels.any(axis=1).sum() < MIN_SELECTION_LIST_COUNT:
            return None
        signs = self._get_signs(components, len(examples.labels))
        is_fixed = np.array([component in added for component in components]) | (signs < 0)
        is_representative = self._is_representative(rounds[0].kind, signs)
        chance_gain, negative_factor = (1, 1) if is_representative else (CHANCE_GAIN, NEGATIVE_GAIN_FACTOR)
        min_gains = np.maximum(self._list_min_gains(rounds[0], components), chance_gain * examples.estimate_noise())
        min_gains[is_fixed] = 0
        # Most terms end up with the root curve, and would be misjudged without it.
        fit = learners.fit_softmax(
            examples.apply_powers(np.full(len(signs), 1 if self.task.reads_visit else 0.5)), signs
        )
        indices, gains = learners.select_terms(fit, signs, min_gains, negative_factor)
        if not (signs[indices] >= 0).any():
            return None
        for index, component in enumerate(components):
            reason = f"lowers the validation loss by {'' if index in indices else 'only '}{gains[index]:.4f}"
            findings = {"kept": index in indices, "reason": "counts dislikes" if signs[index] < 0 else reason}
            self._findings[component] |= findings
        selected_weights = learners.fit_softmax(examples.select_terms(indices), signs[indices]).weights
        return [components[index] for index in indices], selected_weights

    def _list_min_gains(self, split: Split, components: list[Component]) -> list[float]:
        """What each must gain in the loss to pay for the time that it adds to a list."""
        if not self.task.is_primary:
            return [MIN_SUMMED_GAIN if component.is_summable else MIN_GAIN for component in components]
        query = split.build_query(self.task, splits.list_rows(self._sample_split(split, COST_LIST_COUNT).answers))
        costs = (measure_cost(fit_term(split.graph, component).scorer, query) for component in components)
        return [max(MIN_GAIN, GAIN_PER_ENTRY * cost) for cost in costs]

    def _drop_passive_components(
        self, components: list[Component], weights: np.ndarray, added: list[Component]
    ) -> tuple[list[Component], np.ndarray]:
        """What was shown and ignored is evidence only if validation says so."""
        schema, is_kept = self.graph.schema, np.ones(len(components), np.bool_)
        for index, component in enumerate(components):
            if component not in added and any(is_passive_step(step, schema) for step in component.parse_path(schema)):
                is_kept[index] = False
                self._findings[component] |= {"kept": False, "reason": "validation did not show that these events help"}
        return (list(compress(components, is_kept)), weights[is_kept]) if is_kept.any() else (components, weights)

    def _fit_weights(
        self, examples: Examples, components: list[Component], kind: SplitKind
    ) -> tuple[np.ndarray, np.ndarray]:
        signs, powers = self._get_signs(components, len(examples.labels)), np.ones(len(components))
        if self.task.lists_own_items:
            return learners.fit_probabilities(examples), powers
        if not self.is_automatic:
            weights = learners.fit_hill_climbing(examples, self.config.seed)
        elif self.task.reads_visit:  # whose terms have fixed curves, so that they can be summed
            weights = learners.fit_softmax(examples, signs).weights
        else:
            weights, powers = learners.fit_curves(examples, signs)
            if self._is_representative(kind, signs) and (signs >= 0).all():
                # A whole shortlist's loss is mostly that of its tail, which prefers flatter curves than its head.
                # A head excludes the items that dislike terms lowered, so it would underestimate their weights.
                head = examples.select_best(examples.apply_powers(powers).compute_scores(weights), HEAD_LENGTH)
                if head.labels.any(axis=1).sum() >= MIN_FREE_SIGN_LIST_COUNT:
                    weights, powers = learners.fit_curves(head, signs)
        return _enforce_dislikes(weights if (weights > 0).any() else np.ones(len(weights)), components), powers

    def _calibrate_scores(
        self, split: Split, components: list[Component], weights: np.ndarray, powers: np.ndarray
    ) -> float | None:
        """The logit scale, from lists that reach far into the catalog, since a boost can lift an item from anywhere."""
        if not (self.task.is_primary or self.task.reads_visit):
            return None
        blend, split = (
            self._build_blend(split.graph, components, weights),
            self._sample_split(split, CALIBRATION_LIST_COUNT),
        )
        terms = [replace(term, power=term.power * power) for term, power in zip(blend.terms, powers, strict=True)]
        rows = splits.list_rows(split.answers)
        ranking = Blend(split.graph, self.task, terms, blend.fallback).rank_items(
            split.build_query(self.task, rows), CALIBRATION_LENGTH
        )
        labels = (sparse.gather_entries(split.answers[rows], ranking.items) > 0) & ranking.is_personal[:, None]
        return learners.fit_logit_scale(np.where(ranking.items < 0, -np.inf, ranking.scores), labels)

    def _record(self, components: Iterable[Component], name: str, values: Iterable[Any]) -> None:
        for component, value in zip(components, values, strict=True):
            self._findings[component][name] = value

    def _describe(self, component: Component) -> ComponentRecord:
        findings, path = self._findings[component], component.parse_path(self.graph.schema)
        entropy = None if component in self._unmeasured else round(measure_path(self.graph, path).entropy, 4)
        return ComponentRecord.describe(component, entropy=entropy, **findings)


@cache_on_graph
def _fit_cold_term(graph: Graph, component: Component) -> Term:
    """A term whose columns are the items that no user has."""
    items = Query(graph, component.get_task(graph.schema).target.end, list_cold_items(graph))
    scorer = fit_term(graph, component).scorer.extend_to_items(items, keeps_empty=True)
    assert scorer  # discovery tries only components that can score new items
    return Term(component, scorer, NEW_ITEM_SCALE * measure_typical_best(scorer, graph))


def _take_selection_rounds(rounds: Iterator[Split]) -> list[Split]:
    """The first, and more of the cuts by time while they have too few lists."""
    taken, list_count = [], 0
    for split in rounds:
        taken.append(split)
        list_count += len(splits.list_rows(split.answers))
        if split.kind == "random" or 2 * list_count >= SELECTION_LIST_COUNT:
            break
    return taken


def _enforce_dislikes(weights: np.ndarray, components: Sequence[Component]) -> np.ndarray:
    """Scaled so that Σ|α| is 1. People rate what they expect to like, so likes understate what a dislike costs."""
    is_dislike = np.array([component.feedback == "disliked" for component in components])
    weights = np.where(is_dislike, np.minimum(weights, 0), weights)
    shortfall = MIN_DISLIKE_WEIGHT * weights.clip(0).sum() + weights[is_dislike].sum()
    weights = weights - is_dislike * max(shortfall, 0) / max(is_dislike.sum(), 1)
    return weights / abs(weights).sum()


def _find_score_level(scores: np.ndarray, rank: int) -> float:
    levels = np.sort(scores, axis=1)[:, -min(rank, scores.shape[1]) :]
    levels = np.where(np.isfinite(levels), levels, np.inf).min(axis=1)
    return float(np.median(levels[np.isfinite(levels)])) if np.isfinite(levels).any() else 0


def _measure_blend(examples: Examples, weights: np.ndarray, kind: SplitKind, **fields: Any) -> ValidationMetrics:
    hits = examples.find_hits(examples.compute_scores(weights))
    return ValidationMetrics(
        lists=len(hits),
        ndcg=round(float(metrics.compute_ndcg(hits, examples.relevant_counts).mean()), 4),
        precision=metrics.compute_precision(hits).mean(axis=0).round(4).tolist(),
        recall=metrics.compute_recall(hits, examples.relevant_counts).mean(axis=0).round(4).tolist(),
        split=kind,
        **fields,
    )
