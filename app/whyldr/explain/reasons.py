"""One line under each item, for a customer. It cites positive evidence that contributes, and no other user."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from whyldr.explain.citations import CITATION_DTYPE, FIRST_PART, IN_CONTEXT, MAX_CITATIONS, SimilarLists, get_citer
from whyldr.explain.sentences import get_verb
from whyldr.explain.shares import ShareCache
from whyldr.graph.events import EventTable, Feedback
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import VISITOR_ROW, Query
from whyldr.graph.timeline import SECONDS_PER_DAY
from whyldr.metapath import parser
from whyldr.ownership import get_personal_labels
from whyldr.schema.schema import Schema
from whyldr.scoring.blend import Blend, Term

MAX_NAME_LENGTH = 90
MAX_CITED_CONTEXT_ITEMS = 8  # the latest of a visit
MAX_CACHED_REASONS = 50_000
MIN_NODE_SUPPORT = 0.1  # of a term's typical best score, for a tag or another node to be cited
_INTERVALS = {
    "day": 1,
    "week": 7,
    "two weeks": 14,
    "month": 30,
    "two months": 61,
    "three months": 91,
    "six months": 182,
    "year": 365,
}
_NO_LISTS = np.empty((1, 0), np.int32), np.empty((1, 0), np.float32), np.zeros(1, np.bool_)

type Reason = dict[str, Any]


@dataclass
class ReasonWriter:
    """For one list. Equal reasons can be the same object."""

    query: Query
    graph: GraphOverlay
    items: list[int]
    scores: list[float]
    columns: list[tuple[Blend, int]]  # for each listed item, the blend that scored it and its column there
    is_personal: bool
    is_new: Callable[[int], bool]
    fallback: Term | None = None  # `Ranker.fallback`, if it ranked the list

    def write_reasons(self, find_similar: Callable[[np.ndarray], SimilarLists] | None) -> list[Reason]:
        query, graph, task = self.query, self.graph, self.columns[0][0].task
        target = parser.get_target(graph.schema)
        if self.is_personal and task.compares_items:
            similar = describe_association("similar", graph.describe_node(query.label, query.rows.item()), graph.schema)
            return [similar if score > 0 else _build_reason("popular", "From our range") for score in self.scores]
        if not self.is_personal or task.target != target:
            return list(map(self._describe_without_node, range(len(self.items))))
        cache: dict[tuple[int, int], Reason] = graph.get_cached("item reasons", dict, target.end)
        if len(cache) > MAX_CACHED_REASONS:
            cache.clear()
        reasons: list[Reason] = []
        deleted_items = graph.deleted_rows[target.end]
        citations = self._cite_items(find_similar)
        for index, context_item in self._cite_context_items(target.end).items():
            citations[index] = context_item, IN_CONTEXT, citations[index][2]
        for index, (own_item, link, own_link) in enumerate(citations):
            if own_link >= FIRST_PART:
                reason = _build_reason("repeat", self._describe_repeat(self.items[index], own_link))
            elif own_item < 0 or own_item in deleted_items:
                reason = self._cite_node(index, reasons[index - index % 10 :]) or self._describe_without_node(index)
            elif not (reason := cache.get((own_item, link), {})):
                text, node = (
                    f"Because you {_get_own_verb(graph.schema, link)}",
                    graph.describe_node(target.end, own_item),
                )
                reason = cache[own_item, link] = _build_reason("item", text, node)
            reasons.append(reason)
        return reasons

    def _cite_items(self, find_similar: Callable[[np.ndarray], SimilarLists] | None) -> list[Any]:
        """For each item, the fields of CITATION_DTYPE."""
        items, result = np.array(self.items, np.int32), np.full(len(self.items), -1, CITATION_DTYPE)
        if self.query.rows.item() != VISITOR_ROW:
            similar = find_similar(items) if find_similar else SimilarLists(*_NO_LISTS, np.zeros_like(items))
            for blend, listed in self._listed_by_blend.items():
                get_citer(blend, self.graph).cite_items(self.query, listed, similar, result)
        return result.tolist()

    def _cite_context_items(self, label: str) -> dict[int, int]:
        """By index, for each item that evidence ranks: the context item that gives it most, if no other source does."""
        query = self.query
        if not (context_items := list(dict.fromkeys(reversed(query.context_nodes.get(label, ()))))):
            return {}
        indices = [index for index in range(len(self.items)) if self._is_ranked_by_evidence(index)]
        other_nodes = {name: nodes for name, nodes in query.context_nodes.items() if name != label}
        if len(context_items) == 1 and not other_nodes and query.rows.item() == VISITOR_ROW:
            return dict.fromkeys(indices, context_items[0])
        context_items, cited = context_items[:MAX_CITED_CONTEXT_ITEMS], dict[int, int]()
        # The first source is the user's history with the other nodes, and each further one is an item alone.
        visitor = np.array([VISITOR_ROW], np.int32)
        sources = [Query(query.graph, query.label, query.rows, other_nodes)]
        sources += [Query(query.graph, query.label, visitor, {label: [item]}) for item in context_items]
        for blend, listed in self._listed_by_blend.items():
            evidence = np.array([blend.compute_evidence(source, listed[:, 2]) for source in sources]).clip(min=0)
            pairs = zip(listed[:, 0].tolist(), evidence.argmax(axis=0).tolist(), strict=True)
            cited |= {index: context_items[source - 1] for index, source in pairs if source}
        return {index: cited[index] for index in indices if index in cited}

    def _is_ranked_by_evidence(self, index: int) -> bool:
        blend, column = self.columns[index]
        return self.is_personal and blend.is_ranked_by_evidence(column, self.scores[index])

    @cached_property
    def _listed_by_blend(self) -> dict[Blend, np.ndarray]:
        """The index, the row and the column of each item that a blend scored."""
        groups: dict[Blend, list[tuple[int, int, int]]] = {}
        for index, (blend, column) in enumerate(self.columns):
            groups.setdefault(blend, []).append((index, self.items[index], column))
        return {blend: np.array(listed, np.int32) for blend, listed in groups.items()}

    def _cite_node(self, index: int, earlier_reasons: list[Reason]) -> Reason | None:
        blend, reasons = self.columns[index][0], []
        for term, label in get_citer(blend, self.graph).node_terms:
            nodes, shares = self._shares.get_shares(term, index)
            if shares.sum() > MIN_NODE_SUPPORT * term.typical_best:
                row = int(nodes[shares.argmax()])
                node, kind = self.graph.describe_node(label, row), "tag" if label == self.graph.schema.tag else "node"
                if not node["name"].isdecimal() and row not in self.graph.deleted_rows[label]:
                    reasons.append(_build_reason(kind, "Because of your interest in", node))
                    if earlier_reasons.count(reasons[-1]) < MAX_CITATIONS:
                        return reasons[-1]
        return reasons[0] if reasons else None

    def _describe_without_node(self, index: int) -> Reason:
        (blend, column), is_personal = self.columns[index], self._is_ranked_by_evidence(index)
        if self.is_new(self.items[index]):
            return _build_reason("new", "New, and picked for you" if is_personal else "New")
        if is_personal:
            return _build_reason("personal", "Picked for you")
        priors = [(self.fallback, self.items[index])] if self.fallback else []
        priors += [(term, column) for term in get_citer(blend, self.graph).prior_terms if self.is_personal]
        values = [term.alpha * _get_prior_score(term, column) ** term.power for term, column in priors]
        if not any(values):
            return _build_reason("popular", "From our range")
        is_trending = priors[values.index(max(values))][0].component.is_temporal
        return _build_reason(*(("trending", "Trending now") if is_trending else ("popular", "Popular with others")))

    @cached_property
    def _shares(self) -> ShareCache:
        return ShareCache(self.query, self.columns)

    @cached_property
    def _own_events(self) -> list[EventTable]:
        routes = parser.get_target(self.graph.schema).routes
        return [self.graph.follow_route(route, self.query.rows).filter_feedback(Feedback.LIKED) for route in routes]

    def _describe_repeat(self, item: int, link: int) -> str:
        verb = _get_own_verb(self.graph.schema, link)
        times = np.concatenate(
            [table["time"][(table.nodes == item) & (table["value"] > 0)] for table in self._own_events]
        )
        gaps = np.diff(np.unique(times[~np.isnan(times)] // SECONDS_PER_DAY))
        if len(gaps) < 2:
            return f"You {verb} this before"
        mean_gap = float(gaps.mean())
        name = min(_INTERVALS, key=lambda name: abs(math.log(_INTERVALS[name] / mean_gap)))
        is_regular = gaps.std() < 0.6 * mean_gap and abs(math.log(_INTERVALS[name] / mean_gap)) < 0.4
        return f"You {verb} this about every {name}" if is_regular else f"You {verb} this on {len(gaps) + 1} occasions"


def describe_association(kind: str, node: dict[str, Any], schema: Schema) -> Reason:
    """For a list that is about one node."""
    verb, _ = get_verb(parser.get_target(schema).parts[0], schema)
    verb = verb if verb in ("bought", "purchased", "ordered", "liked", "viewed", "watched", "saved") else "chosen"
    texts = {"similar": "Similar to", "complementary": f"Often {verb} with", "audience": "Likely to be interested in"}
    if node["label"] in get_personal_labels(schema) and node["label"] != parser.get_target(schema).end:
        return _build_reason("personal", "Has similar tastes")
    return _build_reason(kind, texts[kind], node)


def _get_prior_score(term: Term, column: int) -> float:
    scores = term.scorer.item_scores  # type: ignore[attr-defined]
    return scores.item(column) if column < len(scores) else 0


@lru_cache(maxsize=64)
def _get_own_verb(schema: Schema, link: int) -> str:
    if link == IN_CONTEXT:
        return "looked at"
    verb, _ = get_verb(parser.get_target(schema).parts[link - FIRST_PART], schema)
    return "chose" if verb == "interacted with" or " that " in verb else verb


def _build_reason(kind: str, text: str, node: dict[str, Any] | None = None) -> Reason:
    if node is None:
        return {"text": text, "kind": kind, "nodes": []}
    name = " ".join(node["name"].split())
    name = name if len(name) <= MAX_NAME_LENGTH else name[: MAX_NAME_LENGTH - 1] + "…"
    return {"text": f"{text} {name}", "kind": kind, "nodes": [node]}
