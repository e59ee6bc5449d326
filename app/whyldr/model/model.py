"""A trained model. It is a value, and needs no server."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from whyldr.graph.graph import Graph
from whyldr.graph.search import NameIndex
from whyldr.model.ranking import Lists
from whyldr.model.records import ComponentRecord, TrainingConfig, ValidationMetrics, apply_weights, get_weights
from whyldr.model.summation import sum_terms
from whyldr.scoring.blend import Term
from whyldr.tasks import ITEMS, get_tasks


@dataclass(frozen=True, eq=False, repr=False)
class Model:
    graph: Graph
    config: TrainingConfig
    records: tuple[ComponentRecord, ...]  # the dropped components too
    metrics: dict[str, ValidationMetrics]  # by task
    terms: dict[str, list[Term]]  # by task
    fallbacks: dict[str, Term]  # by task
    cold_items: np.ndarray  # that no user had
    cold_terms: list[Term]  # the terms for new items, extended to those
    first_seen_times: np.ndarray  # of each item that an earlier model lacked, by the clock; else NaN
    name_indexes: dict[str, NameIndex] = field(default_factory=dict)
    stored_lists: dict[str, Lists] = field(default_factory=dict)  # by task
    summed_terms: dict[str, list[Term]] = field(default_factory=dict)  # by task: `terms` with matrices summed
    new_item_scales: dict[str, float] = field(default_factory=dict)  # by task: a factor on the α of new items

    def __repr__(self) -> str:
        return f"Model({len(self.terms[ITEMS])} components, {self.graph!r})"

    def get_weights(self, task: str = ITEMS) -> dict[str, float]:
        """α, by the name of the component. It is empty for a task that the model has not learned."""
        return get_weights(self.records, task)

    def replace_weights(self, weights: Mapping[str, float], task: str = ITEMS) -> Self:
        """A model with other α for `task`. Components that are left out keep theirs."""
        if self.get_weights(task) | dict(weights) == self.get_weights(task):
            return self
        merged = get_weights(records := apply_weights(self.records, weights, task), task)
        terms = [replace(term, alpha=merged[term.name]) for term in self.terms[task]]
        return replace(
            self,
            records=records,
            metrics={name: metrics for name, metrics in self.metrics.items() if name != task},
            terms=self.terms | {task: terms},
            summed_terms=self.summed_terms | ({task: sum_terms(terms)} if task in self.summed_terms else {}),
            stored_lists={name: lists for name, lists in self.stored_lists.items() if name != task},
        )

    def get_logit_scale(self, task: str = ITEMS) -> float:
        """score × this is the logarithm of the likelihood that an item is taken, up to a constant for each list."""
        metrics = self.metrics.get(task)
        total_weight = sum(abs(term.alpha) for term in self.terms.get(task, ()))
        scale = (metrics and metrics.logit_scale) or get_tasks(self.graph.schema)[task].default_logit_scale
        return scale / (total_weight or 1)
