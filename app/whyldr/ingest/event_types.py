"""A `relation_column`: one relation for each type of event, and the types that are predicted or disliked."""

from collections import Counter
from collections.abc import Callable

import polars as pl

from whyldr.ingest.dataset import Dataset, Edges
from whyldr.ingest.readers.tables import Table
from whyldr.metapath.path import quote_name
from whyldr.schema.schema import Schema
from whyldr.schema.vocabulary import EVENT_STRENGTHS, get_event_strength, is_dislike

MAX_EVENT_TYPES = 30


def parse_relation_types(table: Table, column: str) -> pl.Series:
    """`Add to cart` is ADD_TO_CART."""
    words = table.rows[column].str.normalize("NFKC").str.strip_chars().str.replace(r"(\w)[.!]+$", "$1")
    types = words.str.to_uppercase().str.replace_all(r"\W+", "_")
    cause = f"{{}} is one of more than {MAX_EVENT_TYPES} values in {column!r}, too many for a `relation_column`."
    table.reject_rows(types.is_first_distinct().cum_sum() > MAX_EVENT_TYPES, cause, table.rows[column])
    return types


def expand_event_types(dataset: Dataset, stored: Schema, read_types: Callable[[Edges], pl.Series]) -> Dataset:
    """With an [[edges]] table for each type, and with defaults for `target` and `dislikes`."""
    tables: list[Edges] = []
    row_counts: Counter[str] = Counter()
    new_paths: dict[str, str] = {}  # by type
    for edges in dataset.edges:
        if not edges.relation_column:
            tables.append(edges)
            continue
        source, target = edges.source.label, edges.target.label
        for name, row_count in sorted(read_types(edges).value_counts().rows()):
            tables.append(edges.model_copy(update={"relation": name}))
            row_counts[name] += row_count
            if not any((each.type, each.source, each.target) == (name, source, target) for each in stored.relations):
                new_paths[name] = format_path(source, name, target)
    recommend = dataset.recommend
    if not recommend.target and new_paths:
        # A later table adds to the target only a type that nothing could be stronger than.
        names = [name for name in select_strongest(row_counts) if name in new_paths]
        names = [name for name in names if not stored.target or get_event_strength(name) == len(EVENT_STRENGTHS)]
        paths = tuple(new_paths[name] for name in names)
        seen = stored.seen and stored.seen + paths if recommend.seen is None else recommend.seen
        recommend = recommend.model_copy(update={"target": stored.target + paths, "seen": seen})
    if recommend.dislikes is None and (paths := tuple(path for name, path in new_paths.items() if is_dislike(name))):
        recommend = recommend.model_copy(update={"dislikes": stored.dislikes + paths})
    return dataset.model_copy(update={"edges": tables, "recommend": recommend})


def format_path(source: str, relation_type: str, target: str) -> str:
    return f"{quote_name(source)}-[{quote_name(relation_type)}]-{'>' * (source == target)}{quote_name(target)}"


def select_strongest(row_counts: Counter[str]) -> list[str]:
    """By their names. Of names that say nothing, the rarest is the strongest."""
    strengths = {name: get_event_strength(name) for name in row_counts if not is_dislike(name)}
    strongest = [name for name, strength in strengths.items() if strength == max(strengths.values())]
    return [min(strongest, key=row_counts.__getitem__)] if strongest and not strengths[strongest[0]] else strongest
