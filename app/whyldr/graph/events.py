"""The events of one relation, grouped by their source node, and the feedback that they add up to."""

from collections.abc import Sequence
from dataclasses import dataclass
from enum import IntEnum

import numpy as np
from scipy.sparse import csr_array

from whyldr.linalg import sparse
from whyldr.schema.schema import Relation


class Feedback(IntEnum):
    DISLIKED = -1
    NEUTRAL = 0  # a middling rating, or weights that sum to 0
    LIKED = 1
    ANY = 2  # only selects, and is never a pair's feedback


MAX_WEIGHT = 1e30  # so that no sum overflows
CANCELLATION_TOLERANCE = 1e-6  # of a pair's weights, so that returns cancel despite rounding
COLUMN_DEFAULTS: dict[str, np.generic] = {
    "value": np.float32(1),  # the weight, or the rating
    "time": np.float64("nan"),  # seconds since 1970
    "basket": np.int32(-1),
    "feedback": np.int8(Feedback.LIKED),  # of the event's whole pair
}


@dataclass(frozen=True, eq=False)
class EventTable:
    """A CSR layout in which a row can hold a node several times. A pair's events are adjacent, oldest first."""

    offsets: np.ndarray
    nodes: np.ndarray
    columns: dict[str, np.ndarray]  # one that holds only its default is left out

    @classmethod
    def build(cls, rows: np.ndarray, nodes: np.ndarray, row_count: int, **columns: np.ndarray) -> EventTable:
        typed = {name: np.asarray(values, COLUMN_DEFAULTS[name].dtype) for name, values in columns.items()}
        typed = {name: values for name, values in typed.items() if not _is_default(name, values)}
        order = np.argsort(typed["time"], kind="stable") if "time" in typed else np.arange(len(rows))
        order = order[np.argsort(sparse.encode_pairs(rows, nodes)[order], kind="stable")]
        offsets = np.append(0, np.bincount(rows, minlength=row_count).cumsum())
        return cls(offsets, nodes[order].astype(np.int32), {name: values[order] for name, values in typed.items()})

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name] if name in self.columns else np.full(len(self.nodes), COLUMN_DEFAULTS[name])

    def get_rows(self) -> np.ndarray:
        """The row of each event."""
        return sparse.get_entry_rows(self.offsets)

    def select_rows(self, rows: np.ndarray) -> EventTable:
        """Row -1, and one past the end of the table, are empty."""
        starts = self.offsets.take(rows, mode="clip")
        counts = self.offsets.take(rows + 1, mode="clip") - starts
        offsets = np.append(0, counts.cumsum())
        return self._select_events(np.arange(offsets[-1]) + np.repeat(starts - offsets[:-1], counts), offsets)

    def filter_events(self, mask: np.ndarray) -> EventTable:
        return self._select_events(mask, np.append(0, mask.cumsum())[self.offsets])

    def filter_feedback(self, feedback: Feedback) -> EventTable:
        if feedback == Feedback.ANY or (feedback == Feedback.LIKED and "feedback" not in self.columns):
            return self
        return self.filter_events(self["feedback"] == feedback)

    def mark_pair_ends(self) -> np.ndarray:
        """Whether each event is the last of its pair."""
        is_last = np.append(self.nodes[1:] != self.nodes[:-1], True)
        is_last[self.offsets[self.offsets > 0] - 1] = True
        return is_last[: len(self.nodes)]

    def transpose(self, node_count: int) -> EventTable:
        # scipy's conversion is a stable counting sort.
        positions = np.arange(len(self.nodes))
        transposed = csr_array((positions, self.nodes, self.offsets), (len(self.offsets) - 1, node_count)).tocsc()
        columns = {name: values[transposed.data] for name, values in self.columns.items()}
        return EventTable(transposed.indptr.astype(np.int64), transposed.indices.astype(np.int32), columns)

    def sum_pairs(self, node_count: int, weighted: bool = False) -> csr_array:
        """Each pair's number of events or, if `weighted`, the sum of their values."""
        values = self["value"].copy() if weighted else np.ones(len(self.nodes), np.float32)
        matrix = sparse.wrap_arrays((values, self.nodes.copy(), self.offsets.astype(np.int32)), node_count)
        matrix.sum_duplicates()
        return matrix

    def classify_pairs(self, relation: Relation, is_dismissal: bool) -> EventTable:
        """With the `feedback` column that the values give."""
        if not (is_dismissal or relation.rating or (self["value"] <= 0).any()):
            return EventTable(self.offsets, self.nodes, {k: v for k, v in self.columns.items() if k != "feedback"})
        is_last, values = self.mark_pair_ends(), self["value"].astype(np.float64)
        pair_indices = is_last.cumsum() - is_last
        if is_dismissal:
            feedback = np.full(is_last.sum(), Feedback.DISLIKED)
        elif scale := relation.rating:
            ratings = values[is_last].astype(np.float32)  # NaN, for an item that is seen and not rated, is neutral
            conditions = [ratings >= np.float32(scale.like_threshold), ratings <= np.float32(scale.dislike_threshold)]
            feedback = np.select(conditions, [Feedback.LIKED, Feedback.DISLIKED], Feedback.NEUTRAL)
        else:
            totals, magnitudes = np.bincount(pair_indices, values), np.bincount(pair_indices, abs(values))
            feedback = np.sign(totals) * (abs(totals) > CANCELLATION_TOLERANCE * magnitudes)
        return EventTable(self.offsets, self.nodes, self.columns | {"feedback": feedback.astype(np.int8)[pair_indices]})

    def _select_events(self, selector: np.ndarray, offsets: np.ndarray) -> EventTable:
        columns = {name: values[selector] for name, values in self.columns.items()}
        return EventTable(offsets, self.nodes[selector], columns)


def classify_pair(relation: Relation, is_dismissal: bool, values: Sequence[float]) -> int:
    """`EventTable.classify_pairs` for one pair, in a hundredth of its time. The latest value is last."""
    if is_dismissal:
        return Feedback.DISLIKED
    if scale := relation.rating:
        rating, like, dislike = np.array((values[-1], scale.like_threshold, scale.dislike_threshold), np.float32)
        return Feedback.LIKED if rating >= like else Feedback.DISLIKED if rating <= dislike else Feedback.NEUTRAL
    if abs(total := sum(values)) <= CANCELLATION_TOLERANCE * sum(map(abs, values)):
        return Feedback.NEUTRAL
    return Feedback.LIKED if total > 0 else Feedback.DISLIKED


def _is_default(name: str, values: np.ndarray) -> bool:
    return bool((np.isnan(values) if name == "time" else values == COLUMN_DEFAULTS[name]).all())


def merge_tables(tables: list[EventTable], row_count: int) -> EventTable:
    """Row by row, the events of all of the `tables`."""
    if len(tables) == 1:
        return tables[0]
    names = {name for table in tables for name in table.columns}
    columns = {name: np.concatenate([table[name] for table in tables]) for name in sorted(names)}
    rows = np.concatenate([table.get_rows() for table in tables])
    return EventTable.build(rows, np.concatenate([table.nodes for table in tables]), row_count, **columns)
