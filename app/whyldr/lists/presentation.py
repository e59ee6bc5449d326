"""The last stage: names, fields, reasons and explanations."""

from functools import partial
from typing import Any

from whyldr.explain.contributions import Explainer
from whyldr.explain.reasons import ReasonWriter, describe_association
from whyldr.lists.answers import Answer, Contribution, Item
from whyldr.lists.candidates import BlendSource, VectorSource
from whyldr.lists.context import ListContext
from whyldr.lists.new_items import mask_new_items
from whyldr.lists.requests import ListKind, Role
from whyldr.lists.selection import Page
from whyldr.metapath import parser
from whyldr.tasks import SIMILAR

_ADJUSTMENT_SENTENCES = {
    "boost": "A boost of this list applies to it.",
    "boost_by": "This list weighs each item by a property's value.",
    "rotation": "You were shown it lately, and did not take it.",
}
_KINDS_WITH_USER = frozenset({ListKind.ITEMS, ListKind.REPEAT, ListKind.TAGS, ListKind.USERS})


def present_page(context: ListContext, page: Page, version: int) -> Answer:
    catalog, options, request, source = context.catalog, context.options, context.request, page.candidates.source
    items = catalog.describe_items(context.label, page.entries)
    answer: Answer = {"model": version, "source": _get_source_name(request.kind, source), "items": items}
    if request.kind in _KINDS_WITH_USER:
        answer = {"user": request.user, **answer}
    if context.metapath:
        answer["path"] = parser.format_metapath(context.metapath, catalog.graph.schema)
    if page.placements or options.fields or options.boost_by:
        for item, (row, score) in zip(items, page.entries, strict=True):
            if row in page.placements:
                item["placement"] = page.placements[row]
            if options.fields:
                item["properties"] = catalog.get_properties(context.label, row, options.fields)
            if options.boost_by and request.role < Role.API:  # the adjusted score would give the property away
                item["score"] = page.candidates.split_score(row, score)[0]
    if options.reason and items:
        reasons = (
            _write_reasons(context, page, source)
            if isinstance(source, BlendSource)
            else _write_associations(context, page, source)
        )
        for item, reason in zip(items, reasons, strict=True):
            item["reason"] = reason
    if options.explain and isinstance(source, BlendSource):
        answer["task"] = source.task
        for item, why in zip(items, _explain_scores(context, page, source) if items else (), strict=True):
            item["why"] = why
    items += map(partial(_describe_unknown_id, context), page.unknown_ids)
    return answer


def _get_source_name(kind: ListKind, source: BlendSource | VectorSource) -> str:
    if isinstance(source, VectorSource) or kind is ListKind.REPEAT:
        return "personal"
    assert source.lists
    return source.ranker.get_source(source.lists, source.offsets)


def _write_reasons(context: ListContext, page: Page, source: BlendSource) -> list[Any]:
    graph, ranker, similar = context.catalog.graph, source.ranker, context.rankers.get(SIMILAR)
    assert source.lists
    rows, is_personal = [row for row, _ in page.entries], bool(source.lists.is_personal[0])
    scores = [
        page.candidates.split_score(*entry)[0] if page.candidates.adjustment else entry[1] for entry in page.entries
    ]

    def is_new(row: int) -> bool:
        is_item = context.label == context.catalog.item_label
        return is_item and bool(mask_new_items(context.model, context.catalog).take(row, mode="clip"))

    columns, fallback = list(map(ranker.find_segment, rows)), None if is_personal else ranker.fallback
    writer = ReasonWriter(source.query, graph, rows, scores, columns, is_personal, is_new, fallback=fallback)
    return writer.write_reasons(partial(similar.find_similar_lists, graph) if similar else None)


def _write_associations(context: ListContext, page: Page, source: VectorSource) -> list[Any]:
    """Each cites the node that gave the item most. An item with no score is on the list by a rule."""
    graph = context.catalog.graph
    label, kind = (
        (context.metapath[0].start, ListKind.SIMILAR)
        if context.metapath
        else (context.catalog.item_label, context.request.kind)
    )
    rows = [row for row, score in page.entries if score > 0]
    anchors = dict(zip(rows, source.find_anchors(rows), strict=True)) if rows else {}
    return [
        describe_association(kind, graph.describe_node(label, anchors[row]), graph.schema)
        if row in anchors
        else _build_plain_reason()
        for row, _ in page.entries
    ]


def _explain_scores(context: ListContext, page: Page, source: BlendSource) -> list[list[Contribution]]:
    assert source.lists
    columns = [source.ranker.find_segment(row) for row, _ in page.entries]
    fallback = None if source.lists.is_personal[0] else source.ranker.fallback
    explanations: list[Any] = Explainer(
        source.query, columns, context.request.reveal, fallback=fallback
    ).explain_items()
    for why, entry in zip(explanations, page.entries, strict=True) if page.candidates.adjustment else ():
        for name, value in page.candidates.split_score(*entry)[1].items():
            if value:
                why.append(
                    {"component": name, "contribution": value, "sentence": _ADJUSTMENT_SENTENCES[name], "paths": []}
                )
        why.sort(key=lambda contribution: -contribution["contribution"])
    return explanations


def _describe_unknown_id(context: ListContext, id: str) -> Item:
    options = context.options
    item: Item = {"id": id, "name": id, "score": 0.0, "placement": "kept"}
    if options.fields:
        item["properties"] = dict.fromkeys(options.fields)
    if options.reason:
        item["reason"] = _build_plain_reason()
    if options.explain:
        item["why"] = []
    return item


def _build_plain_reason() -> Any:
    return {"text": "From our range", "kind": "popular", "nodes": []}
