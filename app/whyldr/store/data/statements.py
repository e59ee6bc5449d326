"""What the statements that write data share. A write touches only what differs, so a repeat changes nothing.

MERGE of an edge walks the edges of one of its ends, and locks both. So a change first reads what is
there, and then CREATEs what is new.
"""

from collections.abc import Iterable
from typing import Any

from whyldr.errors import ConflictError, UnavailableError
from whyldr.graph.changes import Columns
from whyldr.metapath.cypher import quote
from whyldr.schema.schema import Schema
from whyldr.store.connection.database import Transaction
from whyldr.store.records.metadata import WriteCounts


class Writer:
    """For one transaction, which holds the store's lock."""

    def __init__(self, transaction: Transaction, schema: Schema, is_load: bool = True) -> None:
        self.transaction, self.schema, self.is_load = transaction, schema, is_load
        self.counts = WriteCounts()

    def run_statement(self, text: str, parameters: dict[str, Any]) -> bool:
        """Whether it changed anything."""
        counters = self.transaction.run(text, parameters).consume().counters
        self.counts.nodes += counters.nodes_created - counters.nodes_deleted
        self.counts.edges += counters.relationships_created - counters.relationships_deleted
        return counters.contains_updates

    def read_value(self, text: str, **parameters: Any) -> Any:
        return self.transaction.run(text, parameters).value()[0]

    def get_keys(self, label: str, ids: Iterable[str]) -> list[Any]:
        """`convert_ids`, for nodes that are to be written. Only in a graph that others made can an id name several."""
        keys = self.convert_ids(label, ids)
        if self.schema.existing:
            self.schema.require_writable(label)
            text = f"""
                UNWIND $keys AS key MATCH {self.format_node("", label, "key")}
                WITH key, count(*) AS nodes WHERE nodes > 1 RETURN key"""
            if shared := self.transaction.run(text, keys=list(set(keys))).value():
                key = self.schema.get_type(label).key
                raise ConflictError(f"Several {label} nodes have the {key} {shared[0]!r}. Give each its own.")
        return keys

    def convert_ids(self, label: str, ids: Iterable[str]) -> list[Any]:
        """Ids as Neo4j holds them."""
        node = self.schema.get_type(label)
        return list(map(node.convert_to_key, ids) if node.integer else ids)

    def format_node(self, variable: str, label: str, id: str) -> str:
        return f"({variable}:{quote(label)} {{{quote(self.schema.get_type(label).key)}: {id}}})"

    def format_match(self, variable: str, label: str, id: str) -> str:
        """Finds a node by its key, before any pattern that starts from it.

        A plan from an empty graph's statistics may scan for each row, and stays cached while a load fills the graph.
        So the index is named where whyldr made it, and `SKIP 0` keeps the next clause out of this one's plan.
        """
        index = f"USING INDEX SEEK {variable}:{quote(label)}({quote(self.schema.get_type(label).key)})"
        return f"MATCH {self.format_node(variable, label, id)} {'' if self.schema.existing else index} WITH * SKIP 0"

    def format_merge(self, variable: str, label: str) -> str:
        """Finds or creates each node of `$rows.variable` once. Rows then name their nodes by index in the list."""
        node = self.format_node("n", label, "id")
        return f"CALL () {{ UNWIND $rows.{variable} AS id MERGE {node} RETURN collect(n) AS {variable} }}"


def is_refused_statement(error: UnavailableError) -> bool:
    """Whether Neo4j answered, and refused a value, as a constraint of an existing graph may."""
    return any(part in (getattr(error.__cause__, "code", None) or "") for part in (".Statement.", ".Schema."))


def assign_indices(keys: Iterable[Any], indices: dict[Any, int]) -> list[int]:
    return [indices.setdefault(key, len(indices)) for key in keys]


def encode_keys(name: str, keys: list[Any]) -> Columns:
    """The distinct keys under the plural of `name`, and each row's index among them under `name`."""
    indices: dict[Any, int] = {}
    return {name: assign_indices(keys, indices), f"{name}s": list(indices)}


def encode_time(seconds: float | None) -> float | None:
    """Whole seconds are stored as an integer."""
    return int(seconds) if seconds is not None and abs(seconds) < 2**53 and seconds % 1 == 0 else seconds
