"""The one place where a task's scores become lists: stored lists, the blend, and the blends of new items."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from whyldr.explain.citations import SimilarLists
from whyldr.graph.graph import Graph
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import Query
from whyldr.linalg import sparse
from whyldr.linalg.blocks import map_blocks
from whyldr.model.live_fallback import LiveFallback
from whyldr.scoring.blend import Blend, Term
from whyldr.scoring.blend_kernel import Prior

STORED_LIST_LENGTH = 100
MIN_SEGMENT_WIDTH = 64  # a smaller segment of new items is scored again with the next ones
SEGMENT_GROWTH = 8  # and so is one with less than this multiple of their number
MAX_ROWS_IN_FLIGHT = 200_000  # their lists are held three times, until they are copied
MAX_CANDIDATE_SHARE = 0.05  # a filter that leaves fewer items gives the candidates itself


@dataclass(frozen=True, eq=False)
class Lists:
    items: np.ndarray  # queries × count; -1 pads a list that runs out
    scores: np.ndarray
    is_personal: np.ndarray


class Segment(NamedTuple):
    """A blend, and which of its columns it answers for. Each item belongs to one segment."""

    blend: Blend
    owned: np.ndarray | None = None
    explained: Blend | None = None  # the same scores by component, where `blend` has summed their matrices

    def list_items(self) -> np.ndarray:
        """The item row of each column."""
        return self.blend.get_item_rows(np.arange(self.blend.width))


class RankOptions(NamedTuple):
    item_count: int
    mask: np.ndarray | None
    exclude_seen: bool | None
    offsets: np.ndarray | None


@dataclass(frozen=True, eq=False)
class Ranker:
    """Immutable, so that it can be replaced while lists are being made. Only `live_fallback` changes in place."""

    fitted_segments: tuple[Segment, ...]  # the main blend first
    stored_lists: Lists | None = None  # of those segments, for the base graph's queries
    new_item_blend: Blend | None = None  # which `live_segments` extend; the main blend if None
    live_segments: tuple[Segment, ...] = ()
    replaced_items: np.ndarray | None = None  # a mask of the base graph's items that are in `live_segments`
    live_fallback: LiveFallback | None = None

    @property
    def blend(self) -> Blend:
        return self.fitted_segments[0].blend

    @property
    def fallback(self) -> Term | None:
        """What ranks a list that is not personal. Its columns are item rows."""
        return self.live_fallback.get_term() if self.live_fallback else self.blend.fallback

    def rank_items(
        self,
        query: Query,
        count: int,
        mask: np.ndarray | None,
        exclude_seen: bool | None = None,
        offsets: np.ndarray | None = None,
    ) -> Lists:
        """For a query of one row, the best `count` items that `mask` allows. Ties go to the lower row.

        `offsets` has a number for each item row, which is added to its score before the cut.
        """
        options = RankOptions(count, mask, exclude_seen, offsets)
        lists = self._find_stored_list(query, options) or _rank_segments(self.fitted_segments, query, options)
        if self.live_fallback and not lists.is_personal.item() and self.live_fallback.revision:
            return self._rank_by_live_fallback(query, options)
        if not self.live_segments:
            return lists
        is_full = lists.items.shape[1] == count and lists.items.item(-1) >= 0
        threshold = lists.scores.item(-1) if is_full else -np.inf
        segments = (part for part in self.live_segments if offsets is not None or part.blend.max_score > threshold)
        parts = (_rank_segment(segment, query, options) for segment in segments)
        return _merge_lists([lists, *(part for part in parts if part.scores.item(0) > threshold)], count)

    def rank_rows(
        self,
        graph: Graph | GraphOverlay,
        rows: np.ndarray,
        count: int,
        mask: np.ndarray | None,
        exclude_seen: bool | None = None,
        offsets: np.ndarray | None = None,
    ) -> Lists:
        """`rank_items` for many rows, by blocks. Each list is padded to `count`."""
        label, options = self.blend.task.query_label, RankOptions(count, mask, exclude_seen, offsets)
        lists = build_empty_lists(len(rows), count)
        is_pending = np.ones(len(rows), np.bool_)
        for index in range(len(rows) if self.stored_lists and count <= STORED_LIST_LENGTH else 0):
            if self._find_stored_list(query := Query(graph, label, rows[index : index + 1]), options):
                is_pending[index] = False
                write_lists(lists, slice(index, index + 1), self.rank_items(query, *options))
        rank_block = partial(replace(self, stored_lists=None)._rank_block, graph, options)
        pending = np.flatnonzero(is_pending)
        for start in range(0, len(pending), MAX_ROWS_IN_FLIGHT):
            indices = pending[start : start + MAX_ROWS_IN_FLIGHT]
            write_lists(lists, indices, _concatenate_lists(map_blocks(rank_block, rows[indices])))
        return lists

    def find_similar_lists(self, graph: GraphOverlay, rows: np.ndarray) -> SimilarLists:
        """The stored lists of these items with no copy, unless one of them has to be scored again."""
        lists = self.stored_lists
        if lists is None or rows.max() >= len(lists.items) or self._is_replaced(rows).any():
            lists = self.rank_rows(graph, rows, min(STORED_LIST_LENGTH, self.blend.width), None)
            rows = np.arange(len(rows), dtype=np.int32)
        return SimilarLists(lists.items, lists.scores, lists.is_personal, rows)

    def find_segment(self, item: int) -> tuple[Blend, int]:
        """The blend that explains an item's score, and its column there."""
        for blend, *_ in reversed(self.fitted_segments[1:] + self.live_segments):
            assert blend.item_rows is not None
            if (column := blend.item_rows.searchsorted(item)) < blend.width and blend.item_rows[column] == item:
                return blend, int(column)
        return self.fitted_segments[0].explained or self.blend, item

    def get_source(self, lists: Lists, offsets: np.ndarray | None = None) -> str:
        """For one list: "personal" if evidence ranks its first item or the next two, else the fallback's method."""

        def is_ranked_by_evidence(index: int) -> bool:
            if index >= lists.items.shape[1] or (item := lists.items.item(index)) < 0:
                return False
            offset = offsets.item(item) if offsets is not None and item < len(offsets) else 0
            blend, column = self.find_segment(item)
            return blend.is_ranked_by_evidence(column, lists.scores.item(index) - offset)

        is_personal = lists.is_personal.item(0) and (
            is_ranked_by_evidence(0) or all(map(is_ranked_by_evidence, (1, 2)))
        )
        return "personal" if is_personal or not self.blend.fallback else self.blend.fallback.component.method

    def add_new_items(self, graph: GraphOverlay, rows: set[int]) -> Ranker:
        """With these items scored from their current relations."""
        kept_segments = list(self.live_segments)
        # The segments' widths grow geometrically, so there are few of them and an item is scored again rarely.
        while kept_segments and kept_segments[-1].blend.width <= max(MIN_SEGMENT_WIDTH, SEGMENT_GROWTH * len(rows)):
            rows = rows.union(kept_segments.pop().list_items().tolist())
        items = np.array(sorted(rows), np.int32)
        prototype = self.new_item_blend or self.blend
        newest = Segment(prototype.extend_to_items(Query(graph, prototype.task.target.end, items)))
        ranker = replace(self, live_segments=(*(_disown_items(segment, items) for segment in kept_segments), newest))
        if not len(fitted_items := items[items < self.blend.width]):
            return ranker
        replaced_items = self._is_replaced(np.arange(self.blend.width))
        replaced_items[fitted_items] = True
        fitted_segments = tuple(_disown_items(segment, fitted_items) for segment in self.fitted_segments)
        return replace(ranker, fitted_segments=fitted_segments, replaced_items=replaced_items)

    def _is_replaced(self, items: np.ndarray) -> np.ndarray:
        return np.zeros(len(items), np.bool_) if self.replaced_items is None else self.replaced_items[items]

    def _find_stored_list(self, query: Query, options: RankOptions) -> Lists | None:
        """For a query of one row, if scoring the fitted segments would give the same now."""
        (count, mask, exclude_seen, offsets), stored, row = options, self.stored_lists, query.rows.item()
        if stored is None or exclude_seen is not None or query.context_nodes or not 0 <= row < len(stored.items):
            return None
        if query.label == self.blend.task.target.start:
            if isinstance(query.graph, GraphOverlay) and row in query.graph.user_histories:
                return None
        elif self.replaced_items is not None and self.replaced_items[row]:
            return None
        items, scores = stored.items[row], stored.scores[row]
        if items[0] < 0:  # no list was stored for this row
            return None
        if mask is not None or self.replaced_items is not None:
            is_allowed = ~self._is_replaced(items) if mask is None else mask[items] & ~self._is_replaced(items)
            items, scores = items[is_allowed], scores[is_allowed]
        if offsets is not None:
            items, scores = items[items >= 0], scores[items >= 0]
            items, scores = sparse.rank_entries(items, scores + _gather_offsets(offsets, items), count)
            # No item outside of the stored list can have a higher score.
            if len(items) and scores[-1] <= stored.scores[row, -1] + np.float32(offsets.max(initial=0)):
                return None
        if len(items) < count:
            return None
        return Lists(items[None, :count], scores[None, :count], stored.is_personal[row : row + 1])

    def _rank_block(self, graph: Graph | GraphOverlay, options: RankOptions, rows: np.ndarray) -> Lists:
        label = self.blend.task.query_label
        lists = _rank_segments(self.fitted_segments + self.live_segments, Query(graph, label, rows), options)
        if self.live_fallback and self.live_fallback.revision and len(indices := np.flatnonzero(~lists.is_personal)):
            write_lists(lists, indices, self._rank_by_live_fallback(Query(graph, label, rows[indices]), options))
        return lists

    def _rank_by_live_fallback(self, query: Query, options: RankOptions) -> Lists:
        """For rows with no evidence. Only the main blend has a fallback, so the others get its scores as offsets."""
        assert self.live_fallback
        main_segment, *other_segments = self.fitted_segments + self.live_segments
        parts = [_rank_segment(main_segment, query, options, self.live_fallback.get_prior(self.blend))]
        item_scores = self.live_fallback.get_scores()
        parts += [_rank_segment(segment, query, options, extra_offsets=item_scores) for segment in other_segments]
        return _merge_lists(parts, options.item_count)


def _rank_segments(segments: Sequence[Segment], query: Query, options: RankOptions) -> Lists:
    return _merge_lists([_rank_segment(segment, query, options) for segment in segments], options.item_count)


def _rank_segment(
    segment: Segment,
    query: Query,
    options: RankOptions,
    fallback: Prior | None = None,
    extra_offsets: np.ndarray | None = None,
) -> Lists:
    (count, mask, exclude_seen, offsets), blend, allowed, candidates = options, segment.blend, segment.owned, None
    if mask is not None:
        own_mask = mask[: blend.width] if blend.item_rows is None else mask.take(blend.item_rows, mode="clip")
        allowed = own_mask if allowed is None else own_mask & allowed
        if np.count_nonzero(allowed) < MAX_CANDIDATE_SHARE * blend.width:
            candidates = np.flatnonzero(allowed).astype(np.int32)
    if offsets is not None:
        offsets = _gather_offsets(offsets, slice(blend.width) if blend.item_rows is None else blend.item_rows)
    if extra_offsets is not None and blend.item_rows is not None:
        offsets = _gather_offsets(extra_offsets, blend.item_rows) + (0 if offsets is None else offsets)
    ranking = blend.rank_items(query, count, allowed, candidates, exclude_seen, None, offsets, fallback)
    return Lists(blend.get_item_rows(ranking.items), ranking.scores, ranking.is_personal)


def _gather_offsets(offsets: np.ndarray, items: np.ndarray | slice) -> np.ndarray:
    """As float32. An item that is newer than `offsets` gets 0."""
    item_count = items.stop if isinstance(items, slice) else items.max(initial=-1) + 1
    padded = np.pad(offsets, (0, item_count - len(offsets))) if item_count > len(offsets) else offsets
    return np.ascontiguousarray(padded[items], np.float32)


def build_empty_lists(row_count: int, count: int) -> Lists:
    shape = row_count, count
    return Lists(np.full(shape, -1, np.int32), np.zeros(shape, np.float32), np.zeros(row_count, np.bool_))


def _merge_lists(parts: Sequence[Lists], count: int) -> Lists:
    if len(parts) == 1:
        return parts[0]
    items, scores = (np.concatenate([getattr(part, name) for part in parts], axis=1) for name in ("items", "scores"))
    order = np.arange(len(items))[:, None], np.lexsort((items, -scores, items < 0))[:, :count]
    return Lists(items[order], scores[order], parts[0].is_personal)


def write_lists(target: Lists, selector: slice | np.ndarray, source: Lists) -> None:
    width = source.items.shape[1]
    target.items[selector, :width], target.scores[selector, :width] = source.items, source.scores
    target.is_personal[selector] = source.is_personal


def _concatenate_lists(parts: Sequence[Lists]) -> Lists:
    return Lists(*(np.concatenate([getattr(part, name) for part in parts]) for name in Lists.__annotations__))


def _disown_items(segment: Segment, items: np.ndarray) -> Segment:
    is_disowned = np.isin(segment.list_items(), items)
    if not is_disowned.any():
        return segment
    return segment._replace(owned=~is_disowned if segment.owned is None else segment.owned & ~is_disowned)
