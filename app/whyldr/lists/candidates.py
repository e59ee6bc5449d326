"""The list that passes from stage to stage. It is ranked on demand, as only the last stages know how deep to go."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import Query
from whyldr.linalg import sparse
from whyldr.lists.references import intersect_masks
from whyldr.model.ranking import STORED_LIST_LENGTH, Lists, Ranker

DEPTH_GROWTH = 4

type Entry = tuple[int, float]  # a row and its score


@dataclass(slots=True)
class BlendSource:
    """Scores from a task's blend."""

    task: str
    ranker: Ranker
    query: Query
    exclude_seen: bool | None
    logit_scale: float | None = None  # a score times this is a log-likelihood; None where scores are never negative
    min_score: float | None = None  # the list ends where the scores reach it
    lists: Lists | None = None  # from the first ranking, which tells where the scores came from
    offsets: np.ndarray | None = None  # those in `lists`

    def rank_rows(
        self, count: int, mask: np.ndarray | None, offsets: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        lists = self.ranker.rank_items(self.query, count, mask, self.exclude_seen, offsets)
        rows, scores = lists.items[0], lists.scores[0]
        if not lists.is_personal[0]:  # the fallback's scores are shares of the most taken item's count
            self.logit_scale = None
        if self.lists is None:
            self.lists, self.offsets = lists, offsets
        min_score = -math.inf if self.min_score is None else self.min_score
        if len(rows) and (rows[-1] < 0 or scores[-1] <= min_score):
            is_listed = (rows >= 0) & (scores > min_score)
            return rows[is_listed], scores[is_listed]
        return rows, scores


@dataclass(slots=True)
class VectorSource:
    """Scores that are computed in advance, for the nodes that have one."""

    rows: np.ndarray
    scores: np.ndarray
    anchors: Sequence[int]  # the nodes that the list is about
    anchor_scores: csr_array | None = None  # anchors × nodes, if there can be several; it sums to `scores`
    logit_scale = None
    min_score = 0

    def rank_rows(
        self, count: int, mask: np.ndarray | None, offsets: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        is_allowed = slice(None) if mask is None else mask.take(self.rows, mode="clip")
        return sparse.rank_entries(self.rows[is_allowed], self.scores[is_allowed], count)

    def find_anchors(self, rows: list[int]) -> list[int]:
        """For each row, the anchor that gave it most."""
        if self.anchor_scores is None:
            return [*self.anchors] * len(rows)
        columns = np.minimum(rows, self.anchor_scores.shape[1] - 1)  # a newer node has no score
        return [self.anchors[index] for index in self.anchor_scores[:, columns].argmax(axis=0)]


class Adjustment(NamedTuple):
    """Each array has a value for each row, and one more for a node that a concurrent write has just added."""

    log_factors: Mapping[str, np.ndarray]  # by option
    total: np.ndarray
    max_factor: float
    offsets: np.ndarray | None  # `total` in the scale of the source's scores, if they are log-likelihoods


@dataclass(slots=True)
class Candidates:
    graph: GraphOverlay
    source: BlendSource | VectorSource
    mask: np.ndarray | None
    adjustment: Adjustment | None = None

    def rank_entries(self, count: int, within: np.ndarray | None = None) -> list[Entry]:
        """The best `count` of those that the mask `within` allows too. Ties go to the lower row."""
        mask = self.mask if within is None else within if self.mask is None else intersect_masks(self.mask, within)
        rows, scores = self._rank_adjusted(count, mask) if self.adjustment else self.source.rank_rows(count, mask)
        return list(zip(rows.tolist(), scores.tolist(), strict=True))

    def iterate_entries(self, expected_count: int, within: np.ndarray | None = None) -> Iterator[Entry]:
        start, depth = 0, expected_count
        while True:
            yield from (entries := self.rank_entries(depth, within))[start:]
            if len(entries) < depth:
                return
            # Smaller steps at first, as a stored list can answer those.
            start, depth = depth, depth * (2 if depth < STORED_LIST_LENGTH else DEPTH_GROWTH)

    def score_rows(self, within: np.ndarray) -> list[Entry]:
        """All of `within` that may be listed, best first, with 0 for those that the source has no score for."""
        rows = np.flatnonzero(within if self.mask is None else intersect_masks(self.mask, within)).tolist()
        scores = dict(self.rank_entries(len(rows), within)) if rows else {}
        unscored_rows = () if self.source.min_score is None else (row for row in rows if row not in scores)
        return [*scores.items(), *((row, 0.0) for row in unscored_rows)]

    def split_score(self, row: int, score: float) -> tuple[float, dict[str, float]]:
        """The score before its adjustment, and what each option added."""
        parts = self.adjustment.log_factors if self.adjustment else {}
        log_factors = {name: float(values.take(row, mode="clip")) for name, values in parts.items()}
        additions = {}
        for name, log_factor in log_factors.items():
            scale = self.source.logit_scale
            additions[name] = log_factor / scale if scale else max(score, 0) * (1 - math.exp(-log_factor))
            score -= additions[name]
        return score, additions

    def _rank_adjusted(self, count: int, mask: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        assert self.adjustment
        if self.source.logit_scale:
            ranked = self.source.rank_rows(count, mask, self.adjustment.offsets)
            if self.source.logit_scale:
                return ranked
        depth = 2 * count
        while True:  # until no factor can lift a deeper row onto the list
            rows, scores = self.source.rank_rows(depth, mask)
            adjusted = np.where(scores > 0, scores * np.exp(self.adjustment.total.take(rows, mode="clip")), scores)
            order = np.lexsort((rows, -adjusted))[:count]
            if len(rows) < depth or scores[-1] <= 0 or scores[-1] * self.adjustment.max_factor < adjusted[order[-1]]:
                return rows[order], adjusted[order]
            depth *= DEPTH_GROWTH
