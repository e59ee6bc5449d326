"""A model with the changes since laid over it, and the pipeline that every list goes through."""

import threading
from collections.abc import Iterable, Mapping, Sequence
from copy import copy

import numpy as np

from whyldr.errors import InvalidError
from whyldr.graph.changes import Change
from whyldr.graph.history import build_history, list_history_routes
from whyldr.graph.overlay import GraphOverlay, PublishedChanges
from whyldr.lists.access import check_list_access
from whyldr.lists.adjustment import adjust_candidates
from whyldr.lists.answers import Answer
from whyldr.lists.catalog import Catalog
from whyldr.lists.context import ListContext
from whyldr.lists.options import ITEM_OPTIONS, ListOptions
from whyldr.lists.presentation import present_page
from whyldr.lists.references import find_errors
from whyldr.lists.requests import ListKind, ListRequest
from whyldr.lists.retrieval import plan_list, retrieve_candidates
from whyldr.lists.selection import select_page
from whyldr.model.live import LiveRankers
from whyldr.model.model import Model
from whyldr.tasks import ITEMS, SIMILAR

REBUILT_HISTORY_COUNT = 200  # at a time, so that a write or a list waits only milliseconds for them


class Recommender:
    """Lists wait for no lock."""

    def __init__(self, model: Model, version: int = 0) -> None:
        self.model, self.version, self.schema = model, version, model.graph.schema
        self.graph = GraphOverlay(model.graph)
        self.catalog, self.rankers = Catalog(self.graph, model.name_indexes), LiveRankers(model, self.graph)
        self.user_label, self.item_label = self.catalog.user_label, self.catalog.item_label
        self._write_lock = threading.Lock()

    def answer(
        self,
        request: ListRequest,
        stored_options: ListOptions | None = None,
        exposures: Mapping[str, float] | None = None,
    ) -> Answer:
        """`stored_options` are those of the request's scenario. `exposures` are what `rotation` reads."""
        context = self.build_context(request, stored_options)
        if self.graph.defers_histories and self.graph.is_history_deferred(self.catalog.find_user_row(request.user)):
            self.publish_deferred()  # with those of other recent writers, whose lists are likely to be asked for next
        candidates, with_seen = adjust_candidates(context, retrieve_candidates(context), exposures), None
        if context.options.keep_candidates:
            seen_context = context._replace(options=context.options.model_copy(update={"exclude_seen": False}))
            with_seen = adjust_candidates(seen_context, retrieve_candidates(seen_context), exposures)
        return present_page(context, select_page(context, candidates, with_seen), self.version)

    def build_context(self, request: ListRequest, stored_options: ListOptions | None = None) -> ListContext:
        """Raises the error of a request that is wrong, or that its role may not make."""
        options = request.options.merge(stored_options)
        filters = (request.options, stored_options) if stored_options else (request.options,)
        label, metapath = plan_list(self.model, self.catalog, request)
        context = ListContext(self.model, self.catalog, self.rankers, request, options, filters, label, metapath)
        check_list_access(context)
        if options.scenario and not stored_options:
            raise InvalidError("scenario: scenarios are stored by the service, so this list cannot have one.")
        if options.rotation and not stored_options:
            raise InvalidError(f"rotation={options.rotation}: it needs a `scenario`, whose log it reads.")
        if label != self.item_label or SIMILAR not in self.rankers:
            for name in ITEM_OPTIONS if label != self.item_label else ("diversity", "new_item_count"):
                if getattr(options, name) or getattr(request.options, name):
                    raise InvalidError(f"`{name}` applies to items, and this is a list of {label} nodes.")
        for error in find_errors(self.catalog, label, request.options):
            raise error
        return context

    def list_problems(self, options: ListOptions) -> list[str]:
        """What the options of a list of items name, and the graph lacks."""
        label = self.item_label
        problems = list(map(str, find_errors(self.catalog, label, options)))
        unknown_pins = (id for id in options.pin if self.catalog.find_row(label, id) is None)
        return problems + [f"pin={id[:200]}: There is no {label} {id!r}." for id in unknown_pins]

    def apply_log(self, entries: Iterable[tuple[int, Sequence[Change]]]) -> None:
        """Skips an entry that is not the next of the change log."""
        with self._write_lock:
            graph, start = self.graph, self.graph.position
            try:
                for position, changes in entries:
                    if position == graph.position + 1:
                        for change in changes:
                            graph.apply_change(change)
                        graph.position = position
            finally:  # reading the log can fail midway
                if graph.position > start:
                    self.rankers.apply_changes(graph.publish_batch())

    def publish_deferred(self) -> bool:
        """Rebuilds some deferred histories, unless a write is being applied. Returns whether it did."""
        if not self._write_lock.acquire(blocking=False):
            return False
        try:
            if changes := self.graph.publish_deferred(REBUILT_HISTORY_COUNT):
                self.rankers.apply_changes(changes)
            return changes is not None
        finally:
            self._write_lock.release()

    def has_changed_history(self, user: str | None) -> bool:
        """Whether the user has acted since training, so that no stored list answers them."""
        return bool(self.graph.user_histories) and self.catalog.find_user_row(user) in self.graph.user_histories

    def warm_up(self) -> None:
        """Loads the compiled kernels, so that no request or write waits for them."""
        graph, options = self.model.graph, ListOptions(explain=True, reason=True, exclude_seen=True)
        self.answer(ListRequest(ListKind.ITEMS, options, self.graph.get_id(self.user_label, 0)))
        routes, rows = list_history_routes(self.schema, self.user_label), np.zeros(1, np.int32)
        history = build_history(graph, routes, rows, graph.timeline.now)
        self.rankers.apply_changes(PublishedChanges({}, [(history, rows)], history))

    def replace_weights(self, weights: Mapping[str, float], task: str = ITEMS) -> Recommender:
        """A view of the same graph under other α."""
        preview = copy(self)
        preview.model = self.model.replace_weights(weights, task)
        preview.rankers = self.rankers.replace_model(preview.model)
        return preview
