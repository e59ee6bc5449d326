"""A batch of writes of one kind, as columns. Loads, HTTP writes and the change log all use it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal

from whyldr.schema.schema import Schema

Columns = dict[str, list[Any]]
Action = Literal["nodes", "name nodes", "edges", "annotations", "delete nodes", "delete edges"]


@dataclass(frozen=True)
class Change:
    """Applying a change twice is the same as applying it once.

    - `nodes`: `id`, `properties`. `delete nodes`: `id`.
    - `edges`: `source`, `target`, and maybe `weight`, `time` and `basket`. A row is an event. In the log, a pair's
      rows are all of its events. Outside it, `sent_time` is as in `events.pairs.Event`.
    - `delete edges`: `source`, `target`.
    - `annotations`: `user`, `resource`, `tags`, and maybe `time`. In the log, `tags` are the added ones and
      `time` is the resulting one.
    - `name nodes`: `id`, `name`. It names the nodes that exist and have no name, and is logged as `nodes`.
    """

    action: Action
    name: str  # a label, or a relation's name
    columns: Columns
    # In the log, for events from users to items. A model whose schema lacks their relation can serve them by these.
    relation_type: str | None = None
    is_dislike: bool = False

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))


def get_id_columns(schema: Schema, action: str, name: str) -> dict[str, str]:
    """The label of each column that has one node's id in a row. A post's `tags` are a list, and are not among them."""
    if action.endswith("nodes"):
        return {"id": name}
    if action.endswith("edges"):
        relation = schema.get_relation(name)
        return {"source": relation.source, "target": relation.target}
    user_relation, resource_relation, *_ = schema.get_annotation_relations(name)
    return {"user": user_relation.source, "resource": resource_relation.target}


def select_rows(columns: Columns, rows: Sequence[int]) -> Columns:
    return {name: [values[row] for row in rows] for name, values in columns.items()}
