"""The rows of a change, and the nodes that they name."""

from collections.abc import Sequence
from typing import Any

from whyldr.schema.schema import Schema

Columns = dict[str, list[Any]]


def get_id_columns(schema: Schema, action: str, name: str) -> dict[str, str]:
    """The label of each column that has one node's id in a row. A post's `tags` are a list, and are not among them."""
    if action.endswith("nodes"):
        return {"id": name}
    if action.endswith("edges"):
        relation = schema.relation(name)
        return {"source": relation.source, "target": relation.target}
    made, on, *_ = schema.get_annotation_relations(name)
    return {"user": made.source, "resource": on.target}


def select_rows(columns: Columns, rows: Sequence[int]) -> Columns:
    return {name: [values[row] for row in rows] for name, values in columns.items()}
