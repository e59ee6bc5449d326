"""What reading a source gives: checked tables in the one shape that the graph is written from."""

from dataclasses import dataclass, field

import polars as pl

from whyldr.schema.schema import AnnotationKind, Relation, Schema


@dataclass(frozen=True)
class Contents:
    """Every id is clean text, every time is seconds since 1970 (UTC), and no frame repeats a key.

    - `nodes`: `id`, then any properties, the display name among them. A null leaves a property as it is.
      A date is a datetime in UTC.
    - `edges`: one frame a relation, and a row an event, as `merge_events` gives them: `source`, `target`, and
      `weight` (or the rating), `time` and `basket` where a table has them. A symmetric relation has `source <= target`.
    - `annotations`: `user`, `resource`, `tags` (a list, which may be empty), and `time` likewise.
    """

    schema: Schema  # the stored one, with this source's added
    nodes: list[tuple[str, pl.DataFrame]] = field(default_factory=list)
    edges: list[tuple[Relation, pl.DataFrame]] = field(default_factory=list)
    annotations: list[tuple[AnnotationKind, pl.DataFrame]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)  # how the files were read, and what was skipped and why
    in_place: bool = False  # the source describes data that is in Neo4j already
    # For each `relation_column`, as `User-[column]->Item`, the names of the relations that its values gave.
    relation_columns: dict[str, list[str]] = field(default_factory=dict)
    integer_labels: frozenset[str] = frozenset()  # the types whose ids all came as integer columns of frames
    has_zoneless_times: bool = False  # they are read as UTC, and may be local
    # By folded label, each `id` with its `name` as first written. It names only a node that exists and has no name.
    first_names: dict[str, pl.DataFrame] = field(default_factory=dict)
