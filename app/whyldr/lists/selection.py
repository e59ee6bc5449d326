"""The third stage: pins, caps, diversity and positions for new items, and then the page. No score changes."""

import math
import sys
from collections import deque
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from itertools import chain, islice
from typing import NamedTuple

from whyldr import limits
from whyldr.lists import diversity
from whyldr.lists.answers import Placement
from whyldr.lists.candidates import Candidates, Entry
from whyldr.lists.context import ListContext
from whyldr.lists.filters import list_unknown_candidates
from whyldr.lists.new_items import mask_new_items
from whyldr.lists.references import Groups, mask_rows, resolve_reference
from whyldr.tasks import SIMILAR


class Page(NamedTuple):
    candidates: Candidates
    entries: list[Entry]
    placements: Mapping[int, Placement] = {}  # by row, where a rule gave the position
    unknown_ids: Sequence[str] = ()  # kept candidates that the graph lacks, which follow `entries`


class _Queue:
    """Entries in their order. One that a cap refuses waits for the next page."""

    def __init__(self, entries: Iterable[Entry], placement: Placement | None = None, quota: int = sys.maxsize) -> None:
        self._entries, self._waiting = iter(entries), deque[Entry]()
        self.placement, self.quota = placement, quota
        self.positions: dict[int, int] = {}  # by row, of the entries that have been read

    def iterate_entries(self) -> Iterator[Entry]:
        while self._waiting:
            yield self._waiting.popleft()
        for entry in self._entries:
            self.positions[entry[0]] = len(self.positions)
            yield entry

    def defer_entries(self, entries: list[Entry]) -> None:
        self._waiting.extendleft(reversed(entries))


def select_page(context: ListContext, candidates: Candidates, with_seen: Candidates | None = None) -> Page:
    """`with_seen` is the same list with the user's own items, for `keep_candidates`."""
    options = context.options
    start, length = options.offset, options.n
    if not (options.pin or options.max_per or options.diversity or options.new_item_count or with_seen):
        return Page(candidates, candidates.rank_entries(start + length)[start:])
    resolved = (resolve_reference(context.catalog, context.label, "max_per", text) for text in options.max_per)
    caps = [groups for groups in resolved if groups is not None]
    has_page_rules = bool(caps or options.new_item_count)
    queues = _build_queues(context, candidates, has_page_rules)
    positions = queues[-1].positions
    for source in (candidates, with_seen) if with_seen else ():  # those with no score, and then those seen
        queues.append(_Queue(source.score_rows(~mask_rows(candidates.graph, context.label, [-1])), "kept"))
    # The requested window is always one page, so its rules hold at any offset.
    placements: dict[int, Placement | None] = {}
    for page_length in chain([start % length], (length for _ in range(start // length))) if has_page_rules else [start]:
        if page_length and not _fill_page(queues, page_length, caps, placements):
            break
    earlier_count, entries = len(placements), _fill_page(queues, length, caps, placements)
    if options.new_item_count:  # a new item that did not earn its position follows those that did
        ranked = [entry for entry in entries if placements[entry[0]] in ("new", None)]
        first = sum(placements[row] == "pinned" for row, _ in entries)
        entries[first : first + len(ranked)] = sorted(ranked, key=lambda entry: positions.get(entry[0], math.inf))
    page = Page(candidates, entries, {row: placement for row, _ in entries if (placement := placements[row])})
    if not with_seen or len(entries) == length:
        return page
    unknown_ids = list_unknown_candidates(context.catalog, context.label, context.filters)
    return page._replace(unknown_ids=unknown_ids[start - earlier_count :][: length - len(entries)])


def _build_queues(context: ListContext, candidates: Candidates, has_page_rules: bool) -> list[_Queue]:
    """In the order in which they fill a page, with the ranking last."""
    options, graph, queues = context.options, candidates.graph, []
    end = options.offset + options.n
    depth = end + -end % diversity.POOL_SIZE if options.diversity else end + end // 2 if options.max_per else end
    max_depth = limits.CAP_DEPTH if options.max_per else None
    entries = candidates.iterate_entries(depth)
    entries = islice(chain([*islice(entries, 1)], entries), max_depth)  # ranked first, as that decides the `source`
    if options.diversity:
        start = 0 if has_page_rules else options.offset - len(options.pin)
        entries = diversity.diversify_entries(graph, context.rankers[SIMILAR].blend, entries, options.diversity, start)
    if rows := context.catalog.find_rows(context.label, options.pin):
        scores = dict(candidates.score_rows(mask_rows(graph, context.label, rows)))
        queues.append(_Queue([(row, scores[row]) for row in rows if row in scores], "pinned"))
    if options.new_item_count:
        new_entries = candidates.iterate_entries(end, mask_new_items(context.model, context.catalog))
        queues.append(_Queue(islice(new_entries, max_depth), "new", options.new_item_count))
    return [*queues, _Queue(entries)]


def _fill_page(
    queues: Sequence[_Queue], length: int, caps: Sequence[Groups], placements: dict[int, Placement | None]
) -> list[Entry]:
    """Adds the page's rows to `placements`, and skips those that are there. A pin counts for a cap, and ignores it."""
    page: list[Entry] = []
    counters: list[tuple[Groups, dict[Hashable, int]]] = [(groups, {}) for groups in caps]
    for queue in queues:
        deferred, page_end = [], min(length, len(page) + queue.quota)
        for entry in queue.iterate_entries() if len(page) < page_end else ():
            if (row := entry[0]) in placements:
                continue
            if queue.placement != "pinned" and _is_capped(row, counters):
                deferred.append(entry)
                continue
            for groups, counts in counters:
                for group in groups[row]:
                    counts[group] = counts.get(group, 0) + 1
            placements[row] = queue.placement
            page.append(entry)
            if len(page) == page_end:
                break
        queue.defer_entries(deferred)
    return page


def _is_capped(row: int, counters: list[tuple[Groups, dict[Hashable, int]]]) -> bool:
    for groups, counts in counters:
        for group in groups[row]:
            if counts.get(group, 0) >= groups.max_count:
                return True
    return False
