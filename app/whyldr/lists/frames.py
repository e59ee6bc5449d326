"""Lists as polars frames, for Python and for export."""

from collections.abc import Iterable, Sequence
from datetime import UTC, datetime
from typing import Any

import numpy as np
import polars as pl

from whyldr.errors import NotFoundError
from whyldr.graph.nodes import convert_to_number
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import VISITOR_ROW
from whyldr.lists import filters
from whyldr.lists.options import ListOptions
from whyldr.lists.recommender import Answer, Recommender
from whyldr.tasks import ITEMS

_LIST_SCHEMA = {"user": pl.String, "item": pl.String, "rank": pl.Int64, "score": pl.Float32, "name": pl.String}
_PROPERTY_TYPES = {"boolean": pl.Boolean, "number": pl.Float64, "text": pl.String, "date": pl.Datetime("us", "UTC")}


def build_user_lists(recommender: Recommender, users: Sequence[str] | None, options: ListOptions) -> pl.DataFrame:
    """For `users`, or for everyone."""
    graph, user_label, item_label = recommender.graph, recommender.user_label, recommender.item_label
    if users is None:
        rows = np.setdiff1d(np.arange(graph.count_nodes(user_label)), list(graph.deleted_rows[user_label]))
        users = [graph.get_id(user_label, row) for row in rows.tolist()]
    else:
        found_rows = (recommender.catalog.find_row(user_label, user) for user in users)
        rows = np.array([VISITOR_ROW if row is None else row for row in found_rows])
    if options.reason or options.explain or options.fields or options.diversity or options.new_item_count:
        return convert_answers(recommender, recommender.recommend_batch(users, options), options)
    mask, count = (
        filters.build_mask(recommender.catalog, item_label, options),
        min(options.offset + options.n, graph.count_nodes(item_label)),
    )
    lists = recommender.rankers[ITEMS].rank_rows(graph, rows.astype(np.int32), count, mask, options.exclude_seen)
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
    rows = []
    for answer in answers:
        for rank, item in enumerate(answer["items"], options.offset + 1):
            row = {
                "user": answer.get("user"),
                "item": item["id"],
                "rank": rank,
                "score": item["score"],
                "name": item["name"],
            }
            row |= {"reason": item["reason"]["text"]} if options.reason else {}
            row |= {"why": [entry["sentence"] for entry in item.get("why", ())]} if options.explain else {}
            rows.append(row | {_name_column(name): value for name, value in item.get("properties", {}).items()})
    schema: dict[str, Any] = _LIST_SCHEMA | ({"reason": pl.String} if options.reason else {})
    schema |= {"why": pl.List(pl.String)} if options.explain else {}
    label = recommender.user_label if lists_users else recommender.item_label
    for name in options.fields:
        column = _name_column(name)
        schema[column] = _get_column_type(recommender.graph, label, name)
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
    if not (items := recommender.recommend_items(user, options, reveal=True)["items"]):
        raise NotFoundError(f"{item!r} is hidden, or {user!r} dislikes it, so it has no score for them.")
    schema = {"component": pl.String, "contribution": pl.Float64, "sentence": pl.String}
    return pl.DataFrame([{name: entry[name] for name in schema} for entry in items[0]["why"]], schema)


def _get_column_type(graph: GraphOverlay, label: str, name: str) -> Any:
    """Decided by all of the nodes, so that every page has the same type."""
    if (property_type := filters.get_checked_type(graph, label, name)) == "number":
        column, changed = graph.base.nodes[label].properties.get(name), graph.changed_properties.get((label, name), {})
        changed_numbers = [value for value in changed.copy().values() if isinstance(value, int | float)]
        numbers = np.nan_to_num(np.append(column.values if column else [], np.array(changed_numbers, np.float64)))
        if ((numbers % 1 == 0) & (abs(numbers) <= 2**53)).all():
            return pl.Int64
    return _PROPERTY_TYPES[property_type]


def _name_column(property_name: str) -> str:
    return f"{property_name}_property" if property_name in (*_LIST_SCHEMA, "reason", "why") else property_name


def _restore_integer_ids(recommender: Recommender, frame: pl.DataFrame) -> pl.DataFrame:
    """A column stays text if the caller named an unknown user whose id is no integer."""
    for column, label in (("user", recommender.user_label), ("item", recommender.item_label)):
        if column in frame and label in recommender.model.graph.integer_labels:
            integers = frame[column].cast(pl.Int64, strict=False)
            frame = frame.with_columns(integers) if integers.null_count() == frame[column].null_count() else frame
    return frame
