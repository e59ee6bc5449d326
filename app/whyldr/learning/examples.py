"""What α is learned from: every term's values for a shortlist of each validation query's items."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from whyldr.learning import metrics
from whyldr.learning.splits import Split, list_rows
from whyldr.linalg import sparse
from whyldr.linalg.blocks import map_blocks
from whyldr.linalg.compiled import Kernel
from whyldr.scoring.blend import Blend

# The length of a shortlist, and the number of random items that stand for all the rest, as a list ranks those too.
SAMPLE_SIZES, VISIT_SAMPLE_SIZES = (200, 24), (40, 2)


@dataclass(frozen=True)
class Examples:
    features: np.ndarray  # lists × terms × candidates
    offsets: np.ndarray  # lists × candidates: 0, or -inf where a list has too few
    labels: np.ndarray  # lists × candidates: the weight of one that was held out, and else 0
    relevant_counts: np.ndarray  # lists: the number held out, on the shortlist or not

    def select_terms(self, indices: Sequence[int]) -> Examples:
        return replace(self, features=self.features.take(indices, axis=1))

    def apply_powers(self, powers: np.ndarray) -> Examples:
        features = self.features.copy()
        for index in np.flatnonzero(powers != 1):
            features[:, index] = np.copysign(abs(features[:, index]) ** float(powers[index]), features[:, index])
        return replace(self, features=features)

    def select_best(self, scores: np.ndarray, count: int) -> Examples:
        """Each list's `count` candidates with the highest `scores`, in their order."""
        columns = np.sort(np.argsort(-scores, axis=1, kind="stable")[:, :count], axis=1)
        offsets, labels = (np.take_along_axis(array, columns, axis=1) for array in (self.offsets, self.labels))
        features = np.take_along_axis(self.features, columns[:, None], axis=2)
        return replace(self, features=features, offsets=offsets, labels=labels)

    def estimate_noise(self) -> float:
        """1 / the effective number of observations, in which each list's labels share one weight."""
        counts = np.count_nonzero(self.labels, axis=1)
        return float((1 / counts[counts > 0]).mean() / np.count_nonzero(counts))

    def compute_scores(self, weights: np.ndarray) -> np.ndarray:
        return weights.astype(np.float32) @ self.features + self.offsets

    def find_hits(self, scores: np.ndarray) -> np.ndarray:
        return _find_hits(scores, self.labels, metrics.LIST_LENGTH)

    def compute_ndcg(self, weights: np.ndarray) -> float:
        return float(metrics.compute_ndcg(self.find_hits(self.compute_scores(weights)), self.relevant_counts).mean())


def concatenate_examples(parts: Sequence[Examples]) -> Examples:
    if len(parts) == 1:
        return parts[0]
    return Examples(*(np.concatenate([getattr(part, name) for part in parts]) for name in Examples.__annotations__))


def collect_examples(split: Split, blend: Blend, seed: int) -> Examples:
    """The blend's weights choose the shortlists. The columns of the split's answers are the blend's."""
    return concatenate_examples(map_blocks(partial(_collect_block, split, blend, seed), list_rows(split.answers)))


def rank_split(split: Split, blend: Blend, rows: np.ndarray) -> np.ndarray:
    """The list for each of these rows of the split's answers, padded with -1."""
    items = np.concatenate(map_blocks(partial(_rank_block, split, blend), rows))
    return np.pad(items, ((0, 0), (0, metrics.LIST_LENGTH - items.shape[1])), constant_values=-1)


def measure_ndcg(split: Split, blend: Blend) -> float:
    answers, rows = split.answers, list_rows(split.answers)
    hits = sparse.gather_entries(answers[rows], rank_split(split, blend, rows)) > 0
    return round(float(metrics.compute_ndcg(hits, np.diff(answers.indptr)[rows]).mean()), 4)


def _rank_block(split: Split, blend: Blend, rows: np.ndarray) -> np.ndarray:
    return blend.rank_items(split.build_query(blend.task, rows), metrics.LIST_LENGTH).items


def _collect_block(split: Split, blend: Blend, seed: int, rows: np.ndarray) -> Examples:
    task, query = blend.task, split.build_query(blend.task, rows)
    length, negative_count = VISIT_SAMPLE_SIZES if task.reads_visit else SAMPLE_SIZES
    draws = np.random.default_rng(seed).integers(blend.width, size=0 if task.lists_own_items else negative_count)
    negatives = ((draws + rows[:, None].astype(np.int64) * 7919) % blend.width).astype(np.int32)
    ranking = blend.rank_items(query, length, extras=negatives)
    answers, items = split.answers[rows], ranking.items
    # A full shortlist leaves items unranked.
    is_usable = (negatives[:, :, None] != items[:, None, :]).all(axis=2) & (items[:, -1:] >= 0)
    is_usable &= (sparse.gather_entries(answers, negatives) == 0) & (items.shape[1] < blend.width)
    own_items = split.graph.get_step_rows(task.target, query.rows)
    is_usable &= sparse.gather_entries(own_items, blend.get_item_rows(negatives)) == 0
    candidates = np.c_[items, np.where(is_usable, negatives, -1)]
    if task.reads_visit:  # the visit's own items are never answers, even where the schema lets them be listed
        offsets, entries = query.context_arrays
        contexts = sparse.build_matrix(sparse.get_entry_rows(offsets), entries[:, 1], entries[:, 2] + 1, answers.shape)
        candidates[sparse.gather_entries(contexts, candidates) > 0] = -1
    # In order of item, so that ties do not favor the shortlist's own ranking.
    order = candidates.argsort(axis=1)
    candidates = np.take_along_axis(candidates, order, axis=1)
    features = np.take_along_axis(ranking.term_values, order[:, None], axis=2)
    offsets = np.where(candidates < 0, np.float32(-np.inf), np.float32(0))
    return Examples(features, offsets, sparse.gather_entries(answers, candidates), np.diff(answers.indptr))


@Kernel
def _find_hits(scores: np.ndarray, labels: np.ndarray, length: int) -> np.ndarray:
    """Whether each of a row's first ranks falls to a labeled column. Ties go to the lower column."""
    hits = np.zeros((len(scores), length), np.bool_)
    for row in range(len(scores)):
        for column in range(scores.shape[1]):
            if labels[row, column]:
                rank, score = 0, scores[row, column]
                for other in range(scores.shape[1]):
                    rank += (scores[row, other] > score) | ((scores[row, other] == score) & (other < column))
                if rank < length:
                    hits[row, rank] = True
    return hits
