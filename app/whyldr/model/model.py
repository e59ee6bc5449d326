"""A trained model. It is a value, and needs no server."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from whyldr.graph.graph import Graph
from whyldr.graph.search import NameIndex
from whyldr.model.ranking import Lists
from whyldr.model.records import ComponentRecord, TrainingConfig, ValidationMetrics, apply_weights, get_weights
from whyldr.scoring.blend import Term
from whyldr.tasks import ITEMS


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

    def __repr__(self) -> str:
        return f"Model({len(self.terms[ITEMS])} components, {self.graph!r})"

    def get_weights(self) -> dict[str, float]:
        """α, by the name of the component."""
        return {term.name: term.alpha for term in self.terms[ITEMS]}

    def replace_weights(self, weights: Mapping[str, float]) -> Self:
        """A model with other α. Components that are left out keep theirs."""
        if self.get_weights() | dict(weights) == self.get_weights():
            return self
        merged = get_weights(records := apply_weights(self.records, weights))
        return replace(
            self,
            records=records,
            metrics={task: metrics for task, metrics in self.metrics.items() if task != ITEMS},
            terms=self.terms | {ITEMS: [replace(term, alpha=merged[term.name]) for term in self.terms[ITEMS]]},
            stored_lists={task: lists for task, lists in self.stored_lists.items() if task != ITEMS},
        )
