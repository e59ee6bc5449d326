"""A source as CSV files for Neo4j's offline importer: what `statements.Writer` makes of an empty graph."""

import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

import polars as pl

from whyldr.events.contents import Contents
from whyldr.events.graph_builder import index_contents
from whyldr.events.merging import EVENT_SCHEMA, PAIR, PARTITION_ROWS, sort_into_batches
from whyldr.schema.schema import Relation
from whyldr.store.data.relationships import encode_relationships

ARRAY_DELIMITER = "\x1f"
# A header gives meaning to most punctuation, and has no escapes.
_PROPERTY_NAME = re.compile(r"\w([\w .-]*\w)?")
_TYPE_NAMES = {pl.String: "string", pl.Int64: "long", pl.Float64: "double", pl.Boolean: "boolean"}


class NotImportableError(Exception):
    """The importer cannot make the graph that transactions would."""


class ImportWriter:
    """Numbers the nodes itself, which spares the importer a lookup of both ends of each relationship."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.node_count = self.edge_count = 0
        self._first_numbers: dict[str, int] = {}  # by label
        self._file_names: dict[tuple[str, str], str] = {}  # by the importer's option, and the label or relation
        self._has_line_breaks = False

    def write_contents(self, contents: Contents) -> None:
        schema = contents.schema
        nodes, edges = index_contents(replace(contents, nodes=_check_property_types(contents.nodes)))
        for label, table in nodes.items():
            key = table["id"].cast(pl.Int64 if schema.node(label).integer else pl.String).alias(schema.node(label).key)
            self._append_nodes(label, table.drop("id").with_columns(key) if table.width > 1 else key.to_frame())
        for relation in schema.relations:
            for events in sort_into_batches(edges.pop(relation.name), PARTITION_ROWS):
                is_arm = bool(schema.annotation_labels & {relation.source, relation.target})
                if not is_arm:
                    missing = (
                        pl.lit(None, dtype).alias(name) for name, dtype in EVENT_SCHEMA.items() if name not in events
                    )
                    events = encode_relationships(events.with_columns(missing))
                self._append_relationships(relation, events)

    def finish(self, record_label: str, record: dict[str, Any]) -> list[str]:
        """Writes one more node, with the properties in `record`. Returns the importer's options."""
        self._append_nodes(record_label, pl.DataFrame([record]))
        return [
            "--id-type=actual",
            f"--array-delimiter=U+{ord(ARRAY_DELIMITER):04X}",
            f"--multiline-fields={str(self._has_line_breaks).lower()}",  # it makes parsing single-threaded
            # The importer finds no file whose path has no directory.
            *(f"--{option}=./{file_name}" for (option, _), file_name in self._file_names.items()),
        ]

    def _append_nodes(self, label: str, properties: pl.DataFrame) -> None:
        self._first_numbers[label] = self.node_count
        keys = pl.DataFrame({":ID": pl.int_range(len(properties), eager=True) + self.node_count})
        self._append_rows("nodes", label, keys.with_columns(pl.lit(label).alias(":LABEL")), properties)
        self.node_count += len(properties)

    def _append_relationships(self, relation: Relation, rows: pl.DataFrame) -> None:
        keys = rows.select(
            (pl.col("source").cast(pl.Int64) + self._first_numbers[relation.source]).alias(":START_ID"),
            (pl.col("target").cast(pl.Int64) + self._first_numbers[relation.target]).alias(":END_ID"),
            pl.lit(relation.type).alias(":TYPE"),
        )
        names = {"weight": relation.weight, "time": relation.time}
        self._append_rows("relationships", relation.name, keys, rows.drop(PAIR).rename(names, strict=False))
        self.edge_count += len(keys)

    def _append_rows(self, option: str, name: str, keys: pl.DataFrame, properties: Iterable[pl.Series]) -> None:
        if keys.is_empty():
            return
        rows = keys.with_columns(map(self._encode_property, properties))
        file_name = self._file_names.setdefault((option, name), f"{len(self._file_names)}.csv")
        with (self.directory / file_name).open("ab") as file:
            rows.write_csv(file, include_header=file.tell() == 0, quote_style="non_numeric")

    def _encode_property(self, values: pl.Series) -> pl.Series:
        """The values as the importer parses them, named `NAME:TYPE`."""
        if not _PROPERTY_NAME.fullmatch(values.name):
            raise NotImportableError(f"the property name {values.name!r} has punctuation")
        if values.dtype == pl.Datetime:
            # The zone's name, as the driver sends it: in Cypher, a bare offset compares unequal to that.
            return values.dt.to_string("%Y-%m-%dT%H:%M:%S%.fZ[UTC]").alias(f"{values.name}:datetime")
        is_array = values.dtype == pl.List
        elements = values.explode() if is_array else values
        if elements.dtype == pl.String:
            if elements.str.contains(f"[\0{ARRAY_DELIMITER}]").any():
                raise NotImportableError(f"a value of {values.name!r} has the character U+0000 or U+001F")
            self._has_line_breaks |= elements.str.contains("[\r\n]").any()
        header = f"{values.name}:{_TYPE_NAMES[type(elements.dtype)]}{'[]' * is_array}"
        return (values.cast(pl.List(pl.String)).list.join(ARRAY_DELIMITER) if is_array else values).alias(header)


def _check_property_types(nodes: list[tuple[str, pl.DataFrame]]) -> list[tuple[str, pl.DataFrame]]:
    """Returns the tables without their empty properties. A column of the importer has one type."""
    tables = [
        (label, table[[each.name for each in table if each.count() or each.name == "id"]]) for label, table in nodes
    ]
    dtypes: dict[tuple[str, str], pl.DataType] = {}
    for label, table in tables:
        for name, dtype in table.schema.items():
            if dtypes.setdefault((label, name), dtype) != dtype:
                raise NotImportableError(f"the property {name!r} of {label} has values of several types")
    return tables
