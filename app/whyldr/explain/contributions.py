"""Each item's score as a sum of its components' contributions, with the real paths behind the leading ones."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

import numpy as np

from whyldr.components import Component
from whyldr.components.base import Trail
from whyldr.explain.path_search import Node, PathSearch, Rows
from whyldr.explain.sentences import WalkNode, write_sentence
from whyldr.explain.shares import ShareCache
from whyldr.graph.graph import cache_on_graph
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import Query
from whyldr.linalg import sparse
from whyldr.metapath import parser
from whyldr.metapath.path import Metapath, Step, list_labels
from whyldr.ownership import get_personal_labels
from whyldr.schema.schema import Schema
from whyldr.scoring.blend import Blend, Term
from whyldr.scoring.evidence import read_step
from whyldr.scoring.program import evaluate_query

PATH_COUNT = 3  # the components of an item that show their strongest path
PIVOT_TRIAL_COUNT = 3
ATTRIBUTED_ITEM_COUNT = 3

type Walk = tuple[Metapath, list[int]]


_read_base_step = cache_on_graph(read_step)  # an expression is compiled once for each instance


@lru_cache(maxsize=1024)
def _list_trails(component: Component, schema: Schema) -> list[Trail]:
    return component.list_trails(schema)


class Contribution(NamedTuple):
    term: Term
    component: Component
    value: float


@dataclass
class Explainer:
    """For a query of one row. Other users and what they own appear as counts, unless `reveal`."""

    query: Query
    columns: list[tuple[Blend, int]]  # for each listed item, the blend that scored it and its column there
    reveal: bool = False
    fallback: Term | None = None  # `Ranker.fallback`, if it ranked the list
    _own_items: dict[Step, np.ndarray] = field(default_factory=dict)
    _nodes: dict[Node, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        assert isinstance(self.query.graph, GraphOverlay)
        self.graph, self.schema = self.query.graph, self.query.graph.schema
        self.items = [
            column if blend.item_rows is None else int(blend.item_rows[column]) for blend, column in self.columns
        ]
        self.search, self.user_label = PathSearch(self.graph), parser.get_target(self.schema).start
        self.shares = ShareCache(self.query, self.columns)
        is_user = self.query.label == self.user_label
        self.own_row = (
            self.query.rows.item() if is_user else next(iter(self.query.context_nodes.get(self.user_label, ())), -1)
        )

    @cached_property
    def term_values(self) -> list[tuple[tuple[Term, ...], list[float]]]:
        """For each item, its blend's terms and what each contributes."""
        result: dict[int, tuple[tuple[Term, ...], list[float]]] = {}
        for blend in dict.fromkeys(blend for blend, _ in self.columns):
            indices = [index for index, (owner, _) in enumerate(self.columns) if owner is blend]
            columns = np.array([[self.columns[index][1] for index in indices]], np.int32)
            ranking = blend.rank_items(self.query, 0, candidates=sparse.NO_INDICES, extras=columns)
            is_fallback, terms = not ranking.is_personal[0], tuple(blend.terms)
            values = ranking.term_values[0] * blend.weights[int(is_fallback), :, None]
            if fallback := self.fallback:
                terms += (fallback,)
                values = np.vstack(
                    [values, fallback.scorer.score_candidates(self.query, blend.get_item_rows(columns[0]))]
                )
            result |= {index: (terms, row) for index, row in zip(indices, values.T.tolist(), strict=True)}
        return [result[index] for index in range(len(self.items))]

    def explain_items(self) -> list[list[dict[str, Any]]]:
        return [self._explain_item(index) for index in range(len(self.items))]

    def list_contributions(self, index: int) -> list[Contribution]:
        """Of the item at `index`, largest first, those of 0 included."""
        pairs = sorted(zip(*self.term_values[index], strict=True), key=lambda pair: -pair[1])
        return [Contribution(term, term.component, value) for term, value in pairs]

    def get_evidence_label(self, component: Component) -> str | None:
        trails = _list_trails(component, self.schema)
        return trails[0][0][-1].end if trails else None

    def describe_node(self, label: str, row: int) -> dict[str, Any]:
        if (label, row) not in self._nodes:
            self._nodes[label, row] = self.graph.describe_node(label, row)
        return dict(self._nodes[label, row])

    def _explain_item(self, index: int) -> list[dict[str, Any]]:
        entries, sentences, remaining_count = {}, set[str](), PATH_COUNT
        for contribution in (entry for entry in self.list_contributions(index) if entry.value):
            path = None
            if remaining_count and contribution.value > 0 and self.get_evidence_label(contribution.component):
                described = filter(None, map(self._describe_walk, self._find_walks(contribution, index)))
                path = next((path for path in described if path["sentence"] not in sentences), None)
                remaining_count -= 1
                sentences.update([path["sentence"]] if path else ())
            entries[contribution.term] = self._describe_contribution(contribution, index, path)
        # An item that any of the model's metapaths reaches shows a path, even one that earned it nothing.
        for contribution in () if sentences else self.list_contributions(index):
            trails = (
                _list_trails(contribution.component, self.schema) if contribution.component.feedback == "liked" else []
            )
            walks = filter(None, (self._connect_query(head + tail, self.items[index]) for head, tail in trails))
            if path := next(filter(None, map(self._describe_walk, walks)), None):
                entries[contribution.term] = self._describe_contribution(contribution, index, path)
                break
        return list(entries.values())

    def _describe_contribution(
        self, contribution: Contribution, index: int, path: dict[str, Any] | None
    ) -> dict[str, Any]:
        component = contribution.component
        descriptions = {
            "disliked": "It resembles items that you disliked.",
            "neutral": "It resembles items that you were indifferent to.",
        }
        sentence = path["sentence"] if path else descriptions.get(component.feedback, component.description)
        entry = {
            "component": contribution.term.name,
            "contribution": contribution.value,
            "sentence": sentence,
            "paths": [path] if path else [],
        }
        return (
            entry | {"items": self._attribute_to_items(contribution, index)}
            if component.is_joint and contribution.value
            else entry
        )

    def _attribute_to_items(self, contribution: Contribution, index: int) -> list[dict[str, Any]]:
        """The query's own items with the largest shares of the contribution."""
        nodes, shares = self.shares.get_shares(contribution.term, index)
        total, (step,) = shares.sum(), contribution.component.parse_path(self.schema)
        if (
            self.get_evidence_label(contribution.component) != step.end
        ):  # a neighbor's share goes to the items in common
            nodes, shares = nodes[shares != 0], shares[shares != 0]
            if step not in self._own_items:
                self._own_items[step] = evaluate_query(_read_base_step(self.graph.base, step), self.query).indices
            own_items = self._own_items[step]
            overlaps = sparse.gather_block(self.graph.base.get_step_matrix(step), nodes, own_items)
            nodes, shares = own_items, shares * sparse.invert_values(overlaps.sum(axis=1)) @ overlaps
        rows, values = sparse.rank_entries(nodes, shares / (total or 1), ATTRIBUTED_ITEM_COUNT)
        pairs = zip(rows.tolist(), values.tolist(), strict=True)
        return [
            self.describe_node(step.end, row) | {"contribution": value * contribution.value}
            for row, value in pairs
            if value > 0
        ]

    def _find_walks(self, contribution: Contribution, index: int) -> Iterator[Walk]:
        """Through the nodes of the evidence that gave the item most."""
        item, trails = self.items[index], _list_trails(contribution.component, self.schema)
        pivots, shares = sparse.rank_entries(*self.shares.get_shares(contribution.term, index), PIVOT_TRIAL_COUNT)
        for pivot in pivots[shares > 0].tolist() if contribution.component.feedback == "liked" else ():
            for head, tail in trails:
                after = self.search.find_walk((pivot,), tail, item, ((self.user_label, self.own_row),))
                if after and (
                    before := self._connect_query(head, pivot, tuple((step.end, item) for step in tail[-1:]))
                ):
                    path, rows = before[0] + tail, before[1] + after[1:]
                    if path and len(set(zip(list_labels(path), rows, strict=True))) == len(rows):
                        yield path, rows
                        break

    def _connect_query(self, path: Metapath, end: int, visited: tuple[Node, ...] = ()) -> Walk | None:
        """A visitor is not in the graph, so their walks start at their context nodes."""
        row, context_nodes = self.query.rows.item(), self.query.context_nodes
        starts: list[tuple[Rows, Metapath]] = [((row,), path)] if row >= 0 else []
        for index, step in enumerate(path):
            if context_nodes.get(step.end) and (index == 0 or step.end == self.schema.tag):
                starts.append((tuple(sorted(set(context_nodes[step.end]))), path[index + 1 :]))
        walks = ((rest, self.search.find_walk(rows, rest, end, visited)) for rows, rest in starts)
        return next(((rest, nodes) for rest, nodes in walks if nodes), None)

    def _describe_walk(self, walk: Walk) -> dict[str, Any] | None:
        (path, rows), schema = walk, self.schema
        links = list(filter(None, map(self.search.find_link, rows, path, rows[1:], strict=False)))
        if not path or len(links) < len(path):  # a concurrent write has removed an edge
            return None
        steps, nodes = [step for step, _ in links], list[WalkNode]()
        for index, (label, row) in enumerate(zip(list_labels(path), rows, strict=True)):
            is_you = label == self.user_label and row == self.own_row
            is_own = bool(index) and nodes[-1].is_you and label not in (self.user_label, *schema.annotation_labels)
            if is_you or is_own or self.reveal or index in (0, len(path)) or label not in get_personal_labels(schema):
                nodes.append(WalkNode(label, row, self.graph.get_name(label, row), is_you=is_you))
            else:
                others, _ = self.search.find_middle_nodes(
                    (rows[index - 1],), (steps[index - 1],), (steps[index],), rows[index + 1]
                )
                nodes.append(
                    WalkNode(
                        label, row, count=max(len(others) - (label == self.user_label and self.own_row in others), 1)
                    )
                )
        starts_in_context = self.query.label == self.user_label and not nodes[0].is_you
        return {
            "metapath": parser.format_metapath(tuple(steps), schema),
            "sentence": write_sentence(nodes, steps, schema, starts_in_context),
            "nodes": [
                {"label": node.label, "count": node.count} if node.count else self.describe_node(node.label, node.row)
                for node in nodes
            ],
            "links": [
                {"relations": [hop.relation.type for hop in step.routes[0]], "walks": count} for step, count in links
            ],
        }
