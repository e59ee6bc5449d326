"""A model with the changes since laid over it, and every list that it can give."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from copy import copy
from functools import lru_cache, partial
from typing import Any

import numpy as np

from whyldr.errors import InvalidError
from whyldr.explain.citations import SimilarLists
from whyldr.explain.contributions import Explainer
from whyldr.explain.reasons import ReasonWriter, describe_association
from whyldr.graph.changes import Change
from whyldr.graph.history import build_history, list_history_routes
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import VISITOR_ROW, Query
from whyldr.linalg import sparse
from whyldr.lists import associations, filters, reranking
from whyldr.lists.catalog import Catalog
from whyldr.lists.new_items import mask_new_items
from whyldr.lists.options import ListOptions
from whyldr.metapath import parser
from whyldr.metapath.enumeration import list_steps_from
from whyldr.metapath.path import Metapath
from whyldr.model.model import Model
from whyldr.model.rankers import build_rankers
from whyldr.model.ranking import STORED_LIST_LENGTH, Ranker
from whyldr.scoring.evidence import read_excluded
from whyldr.scoring.program import evaluate_query
from whyldr.tasks import ITEMS, REPEAT, SIMILAR, TAGS, USERS

type Answer = dict[str, Any]
type RankFunction = Callable[[int, np.ndarray | None], tuple[list[int], list[float], bool]]
AUDIENCE_CANDIDATE_COUNT = 5_000
_REQUIREMENTS = {
    TAGS: "Recommending tags needs annotations with tags, and this schema has none.",
    REPEAT: "Predicting repeats needs events with times, and this model was trained on none. Load a `time` column.",
}


class Recommender:
    """Lists need no lock. With `reveal`, explanations name other users and what they own."""

    def __init__(self, model: Model, version: int = 0) -> None:
        self.model, self.version, self.schema = model, version, model.graph.schema
        self.graph = GraphOverlay(model.graph)
        self.catalog, self.rankers = Catalog(self.graph, model.name_indexes), build_rankers(model)
        target = parser.get_target(self.schema)
        self.user_label, self.item_label = target.start, target.end
        self._node_counts = {name: ranker.blend.width for name, ranker in self.rankers.items()}
        self._get_diagonal = lru_cache(32)(partial(associations.compute_diagonal, model.graph))

    def apply_log(self, entries: Iterable[tuple[int, Sequence[Change]]]) -> None:
        """Skips an entry that is not the next of the change log. Call it from one thread at a time."""
        graph, start = self.graph, self.graph.position
        try:
            for position, changes in entries:
                if position == graph.position + 1:
                    for change in changes:
                        graph.apply_change(change)
                    graph.position = position
        finally:  # reading the log can fail midway
            if graph.position > start:
                self._score_new_nodes(graph.publish_changes())

    def warm_up(self) -> None:
        """Loads the compiled kernels, so that no request or write waits for them."""
        graph, target = self.model.graph, parser.get_target(self.schema)
        self.recommend_items(
            self.graph.get_id(self.user_label, 0), ListOptions(explain=True, reason=True, exclude_seen=True)
        )
        build_history(graph, list_history_routes(self.schema, target.start), _as_rows(0), graph.timeline.now)

    def replace_weights(self, weights: Mapping[str, float]) -> Recommender:
        """A view of the same graph under other α."""
        preview, ranker = copy(self), self.rankers[ITEMS]
        reweighted = build_rankers(self.model.replace_weights(weights))[ITEMS]
        if rows := {
            row for blend, _ in ranker.live_segments for row in blend.get_item_rows(np.arange(blend.width)).tolist()
        }:
            reweighted = reweighted.add_new_items(self.graph, rows)
        preview.rankers = self.rankers | {ITEMS: reweighted}
        return preview

    def recommend_items(
        self,
        user: str | None,
        options: ListOptions,
        reveal: bool = False,
        items: Sequence[str] = (),
        tags: Sequence[str] = (),
    ) -> Answer:
        """For a user, a visitor (None), or a user who is looking at `items`. Unknown items and tags are ignored."""
        picks = {self.item_label: rows} if items and (rows := self.catalog.find_rows(self.item_label, items)) else {}
        if tag_rows := [row for text in tags for row in self.catalog.find_tags(text)]:
            picks[str(self.schema.tag)] = tag_rows + picks.get(str(self.schema.tag), [])
        return {"user": user, **self._answer_task(ITEMS, self.build_query(user, picks), options, reveal)}

    def recommend_batch(self, users: Iterable[str], options: ListOptions, reveal: bool = False) -> Iterator[Answer]:
        mask = filters.build_mask(self.catalog, self.item_label, options)
        for user in users:
            yield {
                "user": user,
                **self._answer_query(self.rankers[ITEMS], self.build_query(user), options, mask, reveal),
            }

    def list_trending(self, options: ListOptions, reveal: bool = False) -> Answer:
        return self._answer_task(ITEMS, self.build_query(None), options, reveal)

    def recommend_repeats(self, user: str, options: ListOptions, reveal: bool = False) -> Answer:
        return {
            "user": user,
            **self._answer_task(REPEAT, self.build_query(user), options, reveal),
            "source": "personal",
        }

    def recommend_tags(self, user: str, item: str | None, options: ListOptions, reveal: bool = False) -> Answer:
        ids = {self.user_label: [user], self.item_label: [item] if item else []}
        picks = {label: self.catalog.find_rows(label, each) for label, each in ids.items()}
        query = Query(self.graph, self._get_ranker(TAGS).blend.task.query_label, _as_rows(VISITOR_ROW), picks)
        return {"user": user, **self._answer_task(TAGS, query, options, reveal)}

    def recommend_users(self, user: str, options: ListOptions, reveal: bool = False) -> Answer:
        """Where users have no relation to learn from, those who are most alike."""
        if (task := ITEMS if self.user_label == self.item_label else USERS) not in self.rankers:
            return {"user": user, **self.find_similar(self.user_label, user, options, reveal)}
        return {"user": user, **self._answer_task(task, self.build_query(user), options, reveal)}

    def find_similar(
        self,
        label: str,
        id: str,
        options: ListOptions,
        reveal: bool = False,
        path: str | None = None,
        user: str | None = None,
    ) -> Answer:
        """With a `user`, it leaves out what they have or dislike."""
        row = self.catalog.require_row(label, id)
        metapath = parser.parse_metapath(path, self.schema) if path else None
        end = metapath[-1].end if metapath else label
        excluded = [row] * (end == label) + (self._list_seen_items(user) if user and end == self.item_label else [])
        if metapath is None and label == self.item_label and SIMILAR in self.rankers:
            mask = filters.build_mask(
                self.catalog, label, options, excluded if user or row >= self.rankers[SIMILAR].blend.width else ()
            )
            return self._answer_query(
                self.rankers[SIMILAR], Query(self.graph, label, _as_rows(row)), options, mask, reveal
            )
        metapath = metapath or self._get_round_trip(label)
        if metapath[0].start != label or end not in self.model.name_indexes:
            raise InvalidError(
                f"The path must start at {label}, and end at a stored type that is no annotation.", position=0
            )
        vector = associations.score_metapath(self.graph, row, metapath, self._get_diagonal(metapath))
        answer = self._answer_vector(end, vector, options, excluded, "similar", (label, row))
        return answer | {"path": parser.format_metapath(metapath, self.schema)}

    def find_complements(self, label: str, id: str, options: ListOptions, reveal: bool = False) -> Answer:
        row = self._require_item(label, id)
        vector = associations.score_complements(self.model.graph, row)
        return self._answer_vector(label, vector, options, [row], "complementary", (label, row))

    def find_audience(self, label: str, id: str, options: ListOptions, reveal: bool = False) -> Answer:
        """The users whose own lists score the item highest. Its candidates are those nearest to it in the graph."""
        row, graph, target = self._require_item(label, id), self.graph, parser.get_target(self.schema)
        users = np.arange(graph.count_nodes(self.user_label), dtype=np.int32)
        if len(users) > AUDIENCE_CANDIDATE_COUNT and SIMILAR in self.rankers:
            similar = self.rankers[SIMILAR].rank_items(Query(graph, label, _as_rows(row)), STORED_LIST_LENGTH, None)
            items = np.append(similar.items[0], row)
            weights = np.append(similar.scores[0], 1) @ graph.get_step_rows(target.reversed(), items)
            users = np.sort(sparse.rank_entries(np.arange(len(weights)), weights, AUDIENCE_CANDIDATE_COUNT)[0])
        lists = self.rankers[ITEMS].rank_rows(
            graph, users, 1, filters.mask_rows(graph, label, [row]), options.exclude_seen
        )
        is_listed = (lists.items[:, 0] >= 0) & lists.is_personal
        vector = users[is_listed], lists.scores[is_listed, 0]
        return self._answer_vector(self.user_label, vector, options, [], "audience", (label, row))

    def build_query(self, user: str | None, picks: Mapping[str, Sequence[int]] | None = None) -> Query:
        row = None if user is None else self.catalog.find_row(self.user_label, user)
        return Query(self.graph, self.user_label, _as_rows(VISITOR_ROW if row is None else row), picks or {})

    def _score_new_nodes(self, changed_items: set[int]) -> None:
        rankers, cold_items = dict(self.rankers), changed_items.intersection(self.model.cold_items.tolist())
        for name, ranker in self.rankers.items():
            label = ranker.blend.task.target.end
            rows = set(range(self._node_counts[name], node_count := self.graph.count_nodes(label)))
            if label == self.item_label:
                rows |= cold_items | {row for row in changed_items if row >= ranker.blend.width}
            if rows and name != REPEAT:
                rankers[name], self._node_counts[name] = ranker.add_new_items(self.graph, rows), node_count
        self.rankers = rankers

    def _get_ranker(self, task: str) -> Ranker:
        if task not in self.rankers:
            raise InvalidError(_REQUIREMENTS[task])
        return self.rankers[task]

    def _require_item(self, label: str, id: str) -> int:
        if label != self.item_label:
            raise InvalidError(f"This list is for a node of the type {self.item_label}, not {label[:200]}.")
        return self.catalog.require_row(label, id)

    def _list_seen_items(self, user: str) -> list[int]:
        task = self.rankers[ITEMS].blend.task
        return evaluate_query(
            read_excluded(self.graph, task, task.seen or task.target), self.build_query(user)
        ).indices.tolist()

    def _get_round_trip(self, label: str) -> Metapath:
        """By way of items where the type links to them, as they are what tells nodes apart."""
        if not (steps := list_steps_from(self.schema, label)):
            raise InvalidError(f"{label} has no relations to compare by.")
        step = max(steps, key=lambda step: step.end == self.item_label)
        return step, step.reversed()

    def _answer_task(self, task: str, query: Query, options: ListOptions, reveal: bool) -> Answer:
        ranker = self._get_ranker(task)
        mask = filters.build_mask(self.catalog, ranker.blend.task.target.end, options)
        return self._answer_query(ranker, query, options, mask, reveal)

    def _answer_query(
        self, ranker: Ranker, query: Query, options: ListOptions, mask: np.ndarray | None, reveal: bool
    ) -> Answer:
        def rank_items(count: int, mask: np.ndarray | None) -> tuple[list[int], list[float], bool]:
            lists = ranker.rank_items(query, count, mask, options.exclude_seen)
            items = lists.items[0].tolist()
            size = items.index(-1) if items and items[-1] < 0 else len(items)
            return items[:size], lists.scores[0, :size].tolist(), lists.is_personal[0]

        blend = ranker.blend
        answer, rows = self._build_page(blend.task.target.end, rank_items, options, mask)
        if answer["source"] != "personal" and blend.fallback:
            answer["source"] = blend.fallback.component.method
        columns = list(map(ranker.find_segment, rows)) if options.explain or options.reason else []
        if rows and options.explain:
            for item, why in zip(answer["items"], Explainer(query, columns, reveal).explain_items(), strict=True):
                item["why"] = why
        if rows and options.reason:
            scores, is_new = [item["score"] for item in answer["items"]], partial(self._is_new, blend.task.target.end)
            writer = ReasonWriter(query, self.graph, rows, scores, columns, answer["source"] == "personal", is_new)
            for item, reason in zip(answer["items"], writer.write_reasons(self._find_similar_lists), strict=True):
                item["reason"] = reason
        return answer

    def _is_new(self, label: str, row: int) -> bool:
        return label == self.item_label and bool(mask_new_items(self.model, self.graph).take(row, mode="clip"))

    def _find_similar_lists(self, items: np.ndarray) -> SimilarLists:
        if (ranker := self.rankers.get(SIMILAR)) is None:
            return np.empty((1, 0), np.int32), np.empty((1, 0), np.float32), np.zeros(1, np.bool_), np.zeros_like(items)
        lists, replaced = ranker.stored_lists, ranker.replaced_items
        if lists is None or items.max() >= len(lists.items) or (replaced is not None and replaced[items].any()):
            lists = ranker.rank_rows(self.graph, items, min(STORED_LIST_LENGTH, ranker.blend.width), None)
            items = np.arange(len(items), dtype=np.int32)
        return lists.items, lists.scores, lists.is_personal, items

    def _answer_vector(
        self,
        label: str,
        vector: associations.SparseVector,
        options: ListOptions,
        excluded: list[int],
        kind: str,
        anchor: tuple[str, int],
    ) -> Answer:
        def rank_items(count: int, mask: np.ndarray | None) -> tuple[list[int], list[float], bool]:
            is_allowed = slice(None) if mask is None else mask.take(vector[0], mode="clip")
            rows, scores = sparse.rank_entries(vector[0][is_allowed], vector[1][is_allowed], count)
            return rows.tolist(), scores.tolist(), True

        answer, _ = self._build_page(
            label, rank_items, options, filters.build_mask(self.catalog, label, options, excluded)
        )
        for item in answer["items"] if options.reason else ():
            item["reason"] = describe_association(kind, self.graph.describe_node(*anchor), self.schema)
        return answer

    def _build_page(
        self, label: str, rank_items: RankFunction, options: ListOptions, mask: np.ndarray | None
    ) -> tuple[Answer, list[int]]:
        start, end = options.offset, options.offset + options.n
        if not (options.diversity or options.new_item_count):
            rows, scores, is_personal = rank_items(end, mask)
        elif label != self.item_label or SIMILAR not in self.rankers:
            raise InvalidError(f"`diversity` and `new_item_count` apply to items, and this is a list of {label} nodes.")
        else:
            count = -(-end // options.n) * options.n  # whole pages, and whole pools
            rows, scores, is_personal = rank_items(count + -count % reranking.DIVERSITY_POOL_SIZE, mask)
            entries = list(zip(rows, scores, strict=True))
            if options.diversity:
                first = 0 if options.new_item_count else start
                entries = reranking.diversify_entries(entries, options.diversity, first, self._compute_similarities)
            if options.new_item_count:
                is_new = mask_new_items(self.model, self.graph)
                new_rows, new_scores, _ = rank_items(
                    count, is_new if mask is None else is_new[: len(mask)] & mask[: len(is_new)]
                )
                new_entries = list(zip(new_rows, new_scores, strict=True))
                entries = reranking.reserve_positions(entries, new_entries, options.n, options.new_item_count)
            rows, scores = [row for row, _ in entries], [score for _, score in entries]
        rows, items = rows[start:end], self.catalog.describe_items(label, rows[start:end], scores[start:end])
        for item, row in zip(items, rows, strict=True) if options.fields else ():
            item["properties"] = self.catalog.get_properties(label, row, options.fields)
        return {"model": self.version, "source": "personal" if is_personal else "popular", "items": items}, rows

    def _compute_similarities(self, rows: list[int]) -> np.ndarray:
        return reranking.compute_similarities(
            self.rankers[SIMILAR].blend, Query(self.graph, self.item_label, np.array(rows, np.int32))
        )


def _as_rows(row: int) -> np.ndarray:
    return np.array((row,), np.int32)
