"""Nodes and relationships as CSV files for Neo4j's offline importer, with the values that transactions would store."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from whyldr.events.contents import Contents
from whyldr.events.graph_builder import index_contents
from whyldr.events.merging import EVENT_SCHEMA, PAIR, PARTITION_ROWS, sort_into_batches
from whyldr.store.data.annotations import CAPTION
from whyldr.store.data.relationships import encode_relationships

ARRAY_DELIMITER = "\x1f"
MAX_FILE_COUNT = 500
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
        self._file_names: dict[tuple[str, ...], str] = {}  # by the importer's option, and the header
        self._has_line_breaks = False

    def append_contents(self, contents: Contents) -> None:
        schema, first_numbers = contents.schema, {}
        nodes, edges = index_contents(replace(contents, nodes=_check_property_types(contents.nodes)))
        for label, table in nodes.items():
            node, first_numbers[label] = schema.get_type(label), self.node_count
            keys = table["id"].cast(pl.Int64 if node.integer else pl.String).alias(node.key)
            if label in schema.annotation_labels:
                table = table.with_columns(name=pl.lit(CAPTION))
            self.append_nodes([label], len(table), [*table.drop("id"), keys])
        for relation in schema.relations:
            ends = (pl.col(end).cast(pl.Int64) + first_numbers[getattr(relation, end)] for end in PAIR)
            property_names = {"weight": relation.weight, "time": relation.time}
            for events in sort_into_batches(edges.pop(relation.name).with_columns(ends), PARTITION_ROWS):
                if not schema.annotation_labels & {relation.source, relation.target}:
                    missing = (
                        pl.lit(None, dtype).alias(name) for name, dtype in EVENT_SCHEMA.items() if name not in events
                    )
                    events = encode_relationships(events.with_columns(missing))
                for rows in _partition_by_time_type(events):
                    properties = rows.drop(PAIR).rename(property_names, strict=False)
                    self.append_relationships(relation.type, rows["source"], rows["target"], properties)

    def append_nodes(self, labels: Sequence[str], count: int, properties: Iterable[pl.Series]) -> None:
        """They get the numbers from `node_count` on. Nothing is appended if NotImportableError is raised."""
        keys = pl.DataFrame({":ID": pl.int_range(self.node_count, self.node_count + count, eager=True)})
        label_column = pl.lit(ARRAY_DELIMITER.join(labels) or None, pl.String).alias(":LABEL")
        self._append_rows("nodes", keys.with_columns(label_column), properties)
        self.node_count += count

    def append_relationships(
        self, type: str, sources: pl.Series, targets: pl.Series, properties: Iterable[pl.Series]
    ) -> None:
        keys = pl.DataFrame({":START_ID": sources, ":END_ID": targets}).with_columns(pl.lit(type).alias(":TYPE"))
        self._append_rows("relationships", keys, properties)
        self.edge_count += len(keys)

    def list_options(self) -> list[str]:
        return [
            "--id-type=actual",
            f"--array-delimiter=U+{ord(ARRAY_DELIMITER):04X}",
            f"--multiline-fields={str(self._has_line_breaks).lower()}",  # it makes parsing single-threaded
            # The importer finds no file whose path has no directory.
            *(f"--{option}=./{file_name}" for (option, *_), file_name in self._file_names.items()),
        ]

    def _append_rows(self, option: str, keys: pl.DataFrame, properties: Iterable[pl.Series]) -> None:
        if keys.is_empty():
            return
        rows = keys.with_columns(map(self._encode_property, properties))
        if (header := (option, *rows.columns)) not in self._file_names and len(self._file_names) >= MAX_FILE_COUNT:
            raise NotImportableError(f"the data has more than {MAX_FILE_COUNT} sets of properties")
        with (self.directory / self._file_names.setdefault(header, f"{len(self._file_names)}.csv")).open("ab") as file:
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
        elif elements.dtype == pl.Float64 and elements.is_infinite().any():
            raise NotImportableError(f"a value of {values.name!r} is infinite")
        header = f"{values.name}:{_TYPE_NAMES[type(elements.dtype)]}{'[]' * is_array}"
        return (values.cast(pl.List(pl.String)).list.join(ARRAY_DELIMITER) if is_array else values).alias(header)


def _partition_by_time_type(rows: pl.DataFrame) -> list[pl.DataFrame]:
    """A `time` is stored as an integer where it is whole."""
    if "time" not in rows:
        return [rows]
    has_fraction = (pl.col("time") % 1 != 0).fill_null(False)
    return [rows.filter(~has_fraction).cast({"time": pl.Int64}), rows.filter(has_fraction)]


def _check_property_types(nodes: list[tuple[str, pl.DataFrame]]) -> list[tuple[str, pl.DataFrame]]:
    """Returns the tables without their empty properties. A column of the importer has one type."""
    tables = [
        (label, table[[column.name for column in table if column.count() or column.name == "id"]])
        for label, table in nodes
    ]
    dtypes: dict[tuple[str, str], pl.DataType] = {}
    for label, table in tables:
        for name, dtype in table.schema.items():
            if dtypes.setdefault((label, name), dtype) != dtype:
                raise NotImportableError(f"the property {name!r} of {label} has values of several types")
    return tables
