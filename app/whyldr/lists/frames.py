"""Lists as polars frames, for Python and for export."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import UTC, datetime
from typing import Any, cast

import numpy as np
import polars as pl

from whyldr.errors import NotFoundError
from whyldr.graph.nodes import convert_to_number
from whyldr.lists.answers import Answer
from whyldr.lists.filters import build_mask
from whyldr.lists.options import ITEM_OPTIONS, ListOptions
from whyldr.lists.recommender import Recommender
from whyldr.lists.references import resolve_reference
from whyldr.lists.requests import ListKind, ListRequest
from whyldr.model.rankers import rank_users

_LIST_SCHEMA = {"user": pl.String, "item": pl.String, "rank": pl.Int64, "score": pl.Float32, "name": pl.String}
_ADDED_COLUMNS = ("placement", "recommendation_id", "variant")
_PER_LIST_OPTIONS = {*ITEM_OPTIONS, "keep_candidates", "reason", "explain", "fields"} - {"scenario"}
_PROPERTY_TYPES = {"boolean": pl.Boolean, "number": pl.Float64, "text": pl.String, "date": pl.Datetime("us", "UTC")}


def build_user_lists(
    recommender: Recommender,
    request: ListRequest,
    users: Sequence[str] | None,
    stored_options: ListOptions | None = None,
    get_exposures: Callable[[str], Mapping[str, float]] | None = None,
) -> pl.DataFrame:
    """The list of `request` for each of `users`, or for everyone."""
    graph, user_label, item_label = recommender.graph, recommender.user_label, recommender.item_label
    context = recommender.build_context(request, stored_options)
    options = context.options
    if users is None:
        rows = np.setdiff1d(np.arange(graph.count_nodes(user_label)), list(graph.deleted_rows[user_label]))
        users = [graph.get_id(user_label, row) for row in rows.tolist()]
    else:
        rows = np.array(list(map(recommender.catalog.find_user_row, users)))
    is_plain = not any(getattr(options, name) for name in _PER_LIST_OPTIONS)
    if not is_plain or request.kind is not ListKind.ITEMS or request.items or request.tags:

        def answer_user(user: str) -> Answer:
            exposures = get_exposures(user) if get_exposures and options.rotation else None
            return {**recommender.answer(request._replace(user=user), stored_options, exposures), "user": user}

        return convert_answers(recommender, map(answer_user, users), options)
    mask = build_mask(recommender.catalog, item_label, context.filters)
    count = min(options.offset + options.n, graph.count_nodes(item_label))
    lists = rank_users(
        recommender.model, recommender.rankers, graph, rows.astype(np.int32), count, mask, options.exclude_seen
    )
    indices, ranks = np.nonzero(lists.items[:, options.offset :] >= 0)
    ranks += options.offset
    items, positions = np.unique(lists.items[indices, ranks], return_inverse=True)
    ids, names = (
        pl.Series([get(item_label, row) for row in items.tolist()], dtype=pl.String)
        for get in (graph.get_id, graph.get_name)
    )
    columns = (
        pl.Series(users, dtype=pl.String)[indices],
        ids[positions],
        ranks + 1,
        lists.scores[indices, ranks],
        names[positions],
    )
    frame = pl.DataFrame(dict(zip(_LIST_SCHEMA, columns, strict=True)), _LIST_SCHEMA)
    return _restore_integer_ids(recommender, frame)


def convert_answers(
    recommender: Recommender, answers: Iterable[Answer], options: ListOptions, lists_users: bool = False
) -> pl.DataFrame:
    """A row for each item. `reason` is its text, and each of the `fields` is a column."""
    rows, has_placements = [], bool(options.pin or options.new_item_count or options.keep_candidates)
    for answer in answers:
        for rank, item in enumerate(answer["items"], options.offset + 1):
            row: dict[str, Any] = {
                "user": answer.get("user"),
                "item": item["id"],
                "rank": rank,
                "score": item["score"],
                "name": item["name"],
            }
            row |= {"reason": item["reason"]["text"]} if options.reason else {}
            row |= {"why": [entry["sentence"] for entry in item.get("why", ())]} if options.explain else {}
            row |= {"placement": item.get("placement")} if has_placements else {}
            rows.append(row | {_name_column(name): value for name, value in item.get("properties", {}).items()})
    schema: dict[str, Any] = _LIST_SCHEMA | ({"reason": pl.String} if options.reason else {})
    schema |= {"why": pl.List(pl.String)} if options.explain else {}
    schema |= {"placement": pl.String} if has_placements else {}
    label = recommender.user_label if lists_users else recommender.item_label
    for name in options.fields:
        column = _name_column(name)
        schema[column] = _get_column_type(recommender, label, name)
        for row in rows if schema[column] == pl.Datetime else ():
            if row[column]:  # ISO 8601 in an answer, where a live write may have given no time zone
                row[column] = datetime.fromtimestamp(convert_to_number(datetime.fromisoformat(row[column])), UTC)
    frame = pl.DataFrame(rows, schema, strict=False)
    if lists_users:
        frame = frame.drop("user").rename({"item": "user"})
    return _restore_integer_ids(recommender, frame)


def build_explanation(recommender: Recommender, user: str, item: str) -> pl.DataFrame:
    recommender.catalog.require_row(recommender.item_label, item)
    options = ListOptions.parse(candidates=[item], explain=True, exclude_seen=False)
    if not (items := recommender.answer(ListRequest(ListKind.ITEMS, options, user, reveal=True))["items"]):
        raise NotFoundError(f"{item!r} is hidden, or {user!r} dislikes it, so it has no score for them.")
    return pl.DataFrame(items[0]["why"], {"component": pl.String, "contribution": pl.Float64, "sentence": pl.String})


def _get_column_type(recommender: Recommender, label: str, name: str) -> Any:
    """Decided by all of the nodes, so that every page has the same type."""
    if (property_type := resolve_reference(recommender.catalog, label, "fields", name)) == "number":
        numbers = np.nan_to_num(recommender.graph.read_numbers(label, name, "number"))
        is_large = abs(numbers) >= 2**63  # the largest integers round up to that
        large_values = (recommender.graph.get_property(label, row, name) for row in np.flatnonzero(is_large).tolist())
        if (numbers % 1 == 0).all() and all(-(2**63) <= cast(int, value) < 2**63 for value in large_values):
            return pl.Int64
    return _PROPERTY_TYPES[property_type or "text"]


def _name_column(property_name: str) -> str:
    return (
        f"{property_name}_property"
        if property_name in (*_LIST_SCHEMA, "reason", "why", *_ADDED_COLUMNS)
        else property_name
    )


def _restore_integer_ids(recommender: Recommender, frame: pl.DataFrame) -> pl.DataFrame:
    """A column stays text if the caller named an unknown user whose id is no integer."""
    for column, label in (("user", recommender.user_label), ("item", recommender.item_label)):
        if column in frame and label in recommender.model.graph.integer_labels:
            integers = frame[column].cast(pl.Int64, strict=False)
            frame = frame.with_columns(integers) if integers.null_count() == frame[column].null_count() else frame
    return frame
