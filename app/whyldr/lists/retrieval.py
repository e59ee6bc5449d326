"""The first stage: which scores answer a request, and which nodes its filters allow."""

from collections.abc import Callable

import numpy as np

from whyldr import limits
from whyldr.errors import InvalidError
from whyldr.graph.query import VISITOR_ROW, Query
from whyldr.lists import associations
from whyldr.lists.candidates import BlendSource, Candidates, VectorSource
from whyldr.lists.catalog import Catalog
from whyldr.lists.context import ListContext
from whyldr.lists.filters import build_mask
from whyldr.lists.requests import ListKind, ListRequest
from whyldr.metapath import parser
from whyldr.metapath.enumeration import list_steps_from
from whyldr.metapath.path import Metapath
from whyldr.model.model import Model
from whyldr.model.rankers import build_item_query
from whyldr.scoring.evidence import read_excluded
from whyldr.scoring.program import evaluate_query
from whyldr.tasks import ITEMS, REPEAT, SIMILAR, TAGS, USERS

type Retrieved = tuple[BlendSource | VectorSource, list[int]]  # with the rows to leave out
MIN_REPEAT_PROBABILITY = 0.002  # where nothing repeats, the model scales its scores to below this, and not to 0
_REQUIREMENTS = {
    TAGS: "Recommending tags needs annotations with tags, and this schema has none.",
    REPEAT: "Predicting repeats needs events with times, and this model was trained on none. Load a `time` column.",
}


def plan_list(model: Model, catalog: Catalog, request: ListRequest) -> tuple[str, Metapath | None]:
    """The type of the nodes that a request lists, and the metapath that it follows if no blend answers it."""
    schema, kind, label = model.graph.schema, request.kind, request.label or catalog.item_label
    if kind is ListKind.SIMILAR:
        schema.get_plain_type(label)
        if not request.path and label == catalog.item_label and SIMILAR in model.terms:
            return label, None
        metapath = parser.parse_metapath(request.path, schema) if request.path else _get_round_trip(catalog, label)
        if metapath[0].start != label or metapath[-1].end not in model.name_indexes:
            message = f"The path must start at {label}, and end at a stored type that is no annotation."
            raise InvalidError(message, position=0)
        return metapath[-1].end, metapath
    if label != catalog.item_label:
        raise InvalidError(f"This list is for a node of the type {catalog.item_label}, not {label[:200]}.")
    if kind is ListKind.USERS and catalog.user_label != label and USERS not in model.terms:
        return catalog.user_label, _get_round_trip(catalog, catalog.user_label)  # the most similar users
    if (task := {ListKind.TAGS: TAGS, ListKind.REPEAT: REPEAT}.get(kind)) and task not in model.terms:
        raise InvalidError(_REQUIREMENTS[task])
    if kind is ListKind.TAGS:
        return str(schema.tag), None
    return catalog.user_label if kind in (ListKind.USERS, ListKind.AUDIENCE) else label, None


def retrieve_candidates(context: ListContext) -> Candidates:
    source, excluded_rows = (_follow_metapath if context.metapath else _RETRIEVERS[context.request.kind])(context)
    return Candidates(
        context.catalog.graph, source, build_mask(context.catalog, context.label, context.filters, excluded_rows)
    )


def _retrieve_items(context: ListContext) -> Retrieved:
    model, catalog, request = context.model, context.catalog, context.request
    context_nodes = {}
    if request.items and (item_rows := catalog.find_rows(catalog.item_label, request.items)):
        context_nodes[catalog.item_label] = item_rows
    if request.tags and (tag_rows := [row for text in request.tags for row in catalog.find_tags(text)]):
        tag_label = str(model.graph.schema.tag)
        context_nodes[tag_label] = tag_rows + context_nodes.get(tag_label, [])
    task, query = build_item_query(model, catalog.graph, catalog.find_user_row(request.user), context_nodes)
    return _build_source(context, task, query, logit_scale=model.get_logit_scale(task)), []


def _retrieve_trending(context: ListContext) -> Retrieved:
    catalog = context.catalog
    source = _build_source(context, ITEMS, _build_query(context, catalog.user_label, VISITOR_ROW))
    return source, _list_seen_items(context) + catalog.find_rows(catalog.item_label, context.request.items)


def _retrieve_repeats(context: ListContext) -> Retrieved:
    query = _build_query(context, context.catalog.user_label, context.catalog.find_user_row(context.request.user))
    excluded_rows = _list_seen_items(context, False) if context.options.lists_unscored_items else []
    return _build_source(context, REPEAT, query, min_score=MIN_REPEAT_PROBABILITY), excluded_rows


def _retrieve_tags(context: ListContext) -> Retrieved:
    catalog, request = context.catalog, context.request
    ids = {catalog.user_label: [str(request.user)], catalog.item_label: request.items}
    context_nodes = {label: catalog.find_rows(label, label_ids) for label, label_ids in ids.items()}
    query_label = context.rankers[TAGS].blend.task.query_label
    return _build_source(context, TAGS, _build_query(context, query_label, VISITOR_ROW, context_nodes)), []


def _retrieve_users(context: ListContext) -> Retrieved:
    query = _build_query(context, context.label, context.catalog.find_user_row(context.request.user))
    return _build_source(context, USERS if USERS in context.rankers else ITEMS, query), []


def _retrieve_similar(context: ListContext) -> Retrieved:
    row = context.catalog.require_row(context.label, context.request.items[0])
    source = _build_source(context, SIMILAR, _build_query(context, context.label, row), min_score=0)
    # The blend leaves out its own row, and a list with no mask is quicker.
    needs_mask = row >= source.ranker.blend.width or context.options.lists_unscored_items
    return source, [row] * needs_mask + _list_seen_items(context)


def _follow_metapath(context: ListContext) -> Retrieved:
    catalog, request, metapath = context.catalog, context.request, context.metapath
    assert metapath
    row = catalog.require_row(metapath[0].start, request.items[0] if request.items else str(request.user))
    source = VectorSource(
        *associations.score_metapath(catalog.graph, row, metapath, catalog.get_diagonal(metapath)), [row]
    )
    seen_items = _list_seen_items(context) if context.label == catalog.item_label else []
    return source, [row] * (context.label == metapath[0].start) + seen_items


def _retrieve_complements(context: ListContext) -> Retrieved:
    """The complements of one item, which must exist, or of a cart, whose unknown items are ignored."""
    catalog, request = context.catalog, context.request
    if len(request.items) > limits.CART_ITEMS:
        raise InvalidError(f"items: a cart may have at most {limits.CART_ITEMS:,} items, not {len(request.items):,}.")
    if not request.is_cart:
        catalog.require_row(context.label, request.items[0])
    cart = list(dict.fromkeys(catalog.find_rows(context.label, request.items)))
    scores = associations.score_complements(context.model.graph, cart)
    query = Query(catalog.graph, context.label, np.array(cart, np.int32))
    scores = associations.demote_variants(scores, query, context.model.terms.get(SIMILAR, ()))
    totals = scores.sum(axis=0)
    return VectorSource(rows := np.flatnonzero(totals), totals[rows], cart, scores), cart + _list_seen_items(context)


def _retrieve_audience(context: ListContext) -> Retrieved:
    catalog, options = context.catalog, context.options
    row = catalog.require_row(catalog.item_label, context.request.items[0])
    count, mask = options.offset + options.n, build_mask(catalog, context.label, context.filters)
    vector = associations.score_audience(catalog.graph, context.rankers, row, count, mask, options.exclude_seen)
    return VectorSource(*vector, [row]), []


def _build_source(
    context: ListContext, task: str, query: Query, logit_scale: float | None = None, min_score: float | None = None
) -> BlendSource:
    return BlendSource(task, context.rankers[task], query, context.options.exclude_seen, logit_scale, min_score)


def _build_query(context: ListContext, label: str, row: int, nodes: dict[str, list[int]] | None = None) -> Query:
    return Query(context.catalog.graph, label, np.array((row,), np.int32), nodes or {})


def _list_seen_items(context: ListContext, exclude_seen: bool = True) -> list[int]:
    """What the request's user dislikes, and what they have unless the options allow that."""
    if (row := context.catalog.find_user_row(context.request.user)) == VISITOR_ROW:
        return []
    graph, task = context.catalog.graph, context.rankers[ITEMS].blend.task
    seen = (task.seen or task.target) if exclude_seen and context.options.exclude_seen is not False else None
    expression = context.catalog.get_cached(("seen", seen), lambda: read_excluded(graph, task, seen), task.target.end)
    return evaluate_query(expression, _build_query(context, task.query_label, row)).indices.tolist()


def _get_round_trip(catalog: Catalog, label: str) -> Metapath:
    """By way of items where the type links to them, as they are what tells nodes apart."""
    if not (steps := list_steps_from(catalog.graph.schema, label)):
        raise InvalidError(f"{label} has no relations to compare by.")
    step = max(steps, key=lambda step: step.end == catalog.item_label)
    return step, step.reversed()


_RETRIEVERS: dict[ListKind, Callable[[ListContext], Retrieved]] = {
    ListKind.ITEMS: _retrieve_items,
    ListKind.TRENDING: _retrieve_trending,
    ListKind.REPEAT: _retrieve_repeats,
    ListKind.SIMILAR: _retrieve_similar,
    ListKind.COMPLEMENTARY: _retrieve_complements,
    ListKind.AUDIENCE: _retrieve_audience,
    ListKind.TAGS: _retrieve_tags,
    ListKind.USERS: _retrieve_users,
}
