"""A table with several types of event: a relation for each, and those that are predicted."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import polars as pl

from whyldr.events.targets import find_relations, format_path, get_usual_phrase, select_target
from whyldr.ingest.dataset import Dataset, Edges, build_relation
from whyldr.ingest.errors import FileError, FileSettingError
from whyldr.ingest.readers.tables import Table
from whyldr.ingest.values import conversion
from whyldr.schema.event_types import EventType, classify_event_name, get_event_meaning, normalize_type_name
from whyldr.schema.schema import RatingScale, Relation, Schema

MAX_EVENT_TYPES = 30
_MIN_TARGET_SHARE = 0.05  # of the rows, for an unknown type to be proposed as the target


class Part(NamedTuple):
    """The rows of a table that belong to one relation."""

    edges: Edges
    mask: pl.Series


def split_by_type(table: Table, edges: Edges, stored: Schema) -> list[Part]:
    """A part for each value of `relation_column`, for each of the `flags`, and for the ratings or the other rows."""
    masks = _mask_types(table, edges.relation_column) if edges.relation_column else {}
    weights: dict[str, str | None] = dict.fromkeys(masks, edges.weight)
    for column in edges.flags:
        name, amounts = normalize_type_name(column).removeprefix("IS_"), conversion.parse_amounts(table, column)
        masks[name], weights[name] = (amounts > 0).fill_null(False), column if (amounts > 1).any() else None
    meanings = {name: classify_event_name(edges.event_types.get(name, name)) for name in masks}
    if edges.event_types and not edges.event_types.keys() & masks:
        raise FileSettingError(table.path, None, f"`event_types` names none of the types {', '.join(masks)}.")

    def mask_any(names: list[str]) -> pl.Series:
        return pl.select(pl.any_horizontal(pl.repeat(False, len(table.rows)), *map(masks.get, names))).to_series()

    rest = ~mask_any([name for name in masks if not edges.relation or meanings[name].type == EventType.DISLIKED])
    if edges.rating and not edges.relation:
        is_rated = (conversion.parse_amounts(table, edges.rating) != 0).fill_null(False)
        # A type such as `rate` or `review` says no more than its ratings do.
        rated = [
            name for name, mask in masks.items() if not meanings[name].type and 2 * (mask & is_rated).sum() > mask.sum()
        ]
        rest, masks = rest | is_rated | mask_any(rated), {name: masks[name] for name in masks if name not in rated}
    known = [
        relation
        for relation in stored.relations
        if (relation.source, relation.target) == (edges.source.label, edges.target.label) and not relation.rating
    ]
    parts = []
    for name, mask in masks.items():
        # A stored relation of the same meaning takes the rows, unless the table has that type too.
        matches = [
            relation.type
            for relation in find_relations(known, name)
            if relation.type == name or relation.type not in masks
        ]
        stored_name = matches[0] if len(matches) == 1 and name not in edges.event_types else name
        update = {"relation": stored_name, "rating": None, "weight": weights[name]}
        parts.append(Part(edges.model_copy(update=update), mask))
    name = edges.relation or ("RATED" if edges.rating else "SHOWN")
    update = {"relation": name, "weight": None if edges.rating else edges.weight}
    return [part for part in [*parts, Part(edges.model_copy(update=update), rest)] if part.mask.any()]


def _mask_types(table: Table, column: str) -> dict[str, pl.Series]:
    texts = table.rows[column]
    distinct = texts.unique(maintain_order=True).head(100 * MAX_EVENT_TYPES)
    names = texts.replace_strict(
        distinct, list(map(normalize_type_name, distinct)), default=None, return_dtype=pl.String
    )
    cause = f"{{}} is one of more than {MAX_EVENT_TYPES} values in {column!r}, too many for a `relation_column`."
    if names.n_unique() > MAX_EVENT_TYPES or names.has_nulls():
        is_excess = (names.is_first_distinct().cum_sum() > MAX_EVENT_TYPES) | names.is_null()
        table.reject_rows(is_excess, f"{cause} Select some with `where`, or leave it out.", texts, relation_column="")
    return {name: names == name for name in names.unique().sort()}


def expand_event_types(dataset: Dataset, parts: Mapping[int, list[Part]], stored: Schema, path: Path) -> Dataset:
    """With an [[edges]] table for each part, and a default `target`. `parts` are by the index of their table."""
    tables = [edges for index, edges in enumerate(dataset.edges) if not edges.has_types]
    row_counts: dict[Relation, int] = {}
    base_relations = []
    for index, table_parts in parts.items():
        for edges, mask in table_parts:
            relation = build_relation(edges, stored.relations)
            tables.append(edges.model_copy(update={"phrase": relation.phrase or get_usual_phrase(relation)}))
            relation = replace(relation, rating=RatingScale(0, 0, 0, 0)) if edges.rating else relation
            row_counts[relation] = row_counts.get(relation, 0) + int(mask.sum())
            base_relations += [relation] * bool(edges.rating or edges.relation == dataset.edges[index].relation)
    recommend = dataset.recommend
    if row_counts and not recommend.target:
        target = _select_additions(row_counts, base_relations, stored)
        if not (target or stored.target):
            raise _build_target_error(path, row_counts)
        paths = tuple(dict.fromkeys(map(format_path, target)))
        seen = stored.seen and stored.seen + paths if recommend.seen is None else recommend.seen
        recommend = recommend.model_copy(update={"target": stored.target + paths, "seen": seen})
    return dataset.model_copy(update={"edges": tables, "recommend": recommend})


def _select_additions(
    relations: Collection[Relation], base_relations: list[Relation], stored: Schema
) -> list[Relation]:
    """`base_relations` hold a table's ratings, or its rows whatever their flags, and are always predicted."""
    if not stored.target:
        others = [relation for relation in relations if relation.rating or relation not in base_relations]
        return select_target(others) + base_relations
    # A later table adds only what nothing could be stronger than.
    purchases = [relation for relation in relations if get_event_meaning(relation).type == EventType.BOUGHT]
    return list(filter(stored.is_new_relation, purchases + base_relations))


def describe_types(row_counts: Mapping[Relation, int]) -> str:
    meanings = {
        relation: "ratings" if relation.rating else get_event_meaning(relation).type or "unknown"
        for relation in row_counts
    }
    return ", ".join(
        f"{relation.type} ({meanings[relation]}, rows: {count:,})" for relation, count in row_counts.items()
    )


def _build_target_error(path: Path, row_counts: dict[Relation, int]) -> FileError:
    """It proposes the strongest known type, or else the rarest that is not very rare, as purchases usually are."""

    def rank_relation(relation: Relation) -> tuple[float, ...]:
        meaning, count = get_event_meaning(relation), row_counts[relation]
        return count < _MIN_TARGET_SHARE * sum(row_counts.values()), not meaning.type, -meaning.strength, count

    best = min(
        (relation for relation in row_counts if get_event_meaning(relation).strength), key=rank_relation, default=None
    )
    cause = (
        f"no type of event is surely the one to predict: {describe_types(row_counts)}. Name it with `target`, or "
        f"give types their meanings with `event_types`, as NAME:bought. The meanings are {', '.join(EventType)}."
    )
    return FileSettingError(path, None, cause, **({"target": best.type} if best else {}))
