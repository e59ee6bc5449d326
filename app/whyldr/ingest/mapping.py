"""A dataset file's tables, mapped to nodes, edges and annotations."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

import polars as pl

from whyldr.errors import InvalidError
from whyldr.events.contents import Contents
from whyldr.events.merging import merge_events
from whyldr.graph.events import MAX_WEIGHT
from whyldr.ingest.dataset import (
    Annotations,
    Dataset,
    Edges,
    IdColumn,
    Layout,
    Nodes,
    SchemaConflictError,
    build_schema,
)
from whyldr.ingest.errors import FileError, FrameName
from whyldr.ingest.event_types import expand_event_types, parse_relation_types
from whyldr.ingest.joins import join_sheets
from whyldr.ingest.readers.tables import Sheet, Table, normalize_header, open_sheet, read_table
from whyldr.ingest.values import conversion as values
from whyldr.ingest.values import ids
from whyldr.ingest.values.ratings import parse_ratings
from whyldr.ingest.values.statuses import is_void_status, skip_void_rows
from whyldr.metapath import parser
from whyldr.schema.schema import NodeType, Relation, Schema


def read_contents(
    dataset: Dataset, path: Path, stored: Schema, directory: Path, sheets: Mapping[str, Sheet]
) -> Contents:
    """`path` is where `dataset` came from. `sheets` stand in for the files that they are named after."""
    return _DatasetReader(path, directory, sheets, stored).read(dataset)


class _DatasetReader:
    def __init__(self, path: Path, directory: Path, sheets: Mapping[str, Sheet], stored: Schema) -> None:
        self.path, self.directory, self.sheets = path, directory, sheets
        self.stored = self.schema = stored
        self.notes: list[str] = []
        self.relations: dict[str, Relation] = {}  # by name, with what the rows show: a scale, and times
        self.aliases: dict[str, pl.DataFrame] = {}
        self.first_names: dict[str, pl.DataFrame] = {}
        self.has_integer_ids: dict[str, bool] = {}

    def read(self, dataset: Dataset) -> Contents:
        self.notes += [dataset.note] if dataset.note else []
        expanded = expand_event_types(dataset, self.stored, self._read_event_types)
        try:
            self.schema = build_schema(expanded, self.stored)
        except InvalidError as error:
            can_reset = dataset.graph and self.stored.existing and isinstance(error, SchemaConflictError)
            advice = " To describe the graph anew, run `whyldr db reset`, which keeps its data." if can_reset else ""
            raise FileError(self.path, None, f"{error}{advice}") from None
        self.relations = {relation.name: relation for relation in self.schema.relations}
        nodes = [(table.id.label, self._read_nodes(table)) for table in dataset.nodes if self._is_present(table)]
        edge_frames, annotation_frames = defaultdict(list), defaultdict(list)
        relation_columns: dict[str, list[str]] = {}
        for edges in filter(self._is_present, dataset.edges):
            for name, rows in (frames := self._read_edges(edges)).items():
                edge_frames[name].append(rows)
            if edges.relation_column:
                column = Relation(normalize_header(edges.relation_column), edges.source.label, edges.target.label)
                relation_columns.setdefault(column.name, []).extend(frames)
        for annotations in filter(self._is_present, dataset.annotations):
            annotation_frames[annotations.label].append(self._read_annotations(annotations))
        events = [self._merge_edges(name, frames) for name, frames in edge_frames.items()]
        posts = {label: _merge_annotations(frames) for label, frames in annotation_frames.items()}
        kinds = {
            kind.label: replace(kind, timed=True) if kind.label in posts and _has_times(posts[kind.label]) else kind
            for kind in self.schema.annotations
        }
        self._note_former_targets()
        return Contents(
            replace(self.schema, relations=tuple(self.relations.values()), annotations=tuple(kinds.values())),
            nodes,
            events,
            [(kinds[label], rows) for label, rows in posts.items()],
            list(dict.fromkeys(self.notes)),  # a file that is read twice says each thing once
            in_place=dataset.graph is not None,
            relation_columns=relation_columns,
            first_names=self.first_names,
            integer_labels=frozenset(filter(self.has_integer_ids.get, self.has_integer_ids)),
        )

    def _is_present(self, layout: Layout) -> bool:
        if absent := layout.optional and layout.file not in self.sheets and not (self.directory / layout.file).exists():
            self.notes.append(f"{layout.file}: this optional table is not there.")
        return not absent

    def _open_sheet(self, layout: Layout, columns: list[str]) -> Sheet:
        return self.sheets.get(layout.file) or open_sheet(self.directory / layout.file, layout, columns)

    def _read_table(self, layout: Layout, required: list[str], *optional: str | None) -> Table:
        """The rows that meet the conditions and have a value in each `required` column."""
        tested = [condition.column for condition in layout.where]
        columns = list(dict.fromkeys(filter(None, [*required, *optional, *tested])))
        if isinstance(layout, Edges) and (join := layout.join):
            sheets = (
                self._open_sheet(layout, [*columns, join.on]),
                self._open_sheet(join, [*columns, join.key or join.on]),
            )
            sheet = join_sheets(*sheets, join, list(map(layout.get_source_column, columns)), self.notes)
        else:
            sheet = self._open_sheet(layout, columns)
        table = read_table(sheet, layout, columns, self.notes)
        if isinstance(layout, Edges | Annotations) and layout.status:
            basket, weight = (layout.basket_id, layout.weight) if isinstance(layout, Edges) else (None, None)
            order_columns = [basket] if basket else [required[0], *layout.time] if layout.time else []
            table = skip_void_rows(table, layout.status, order_columns, weight)
        table = values.filter_rows(
            table, f" for {layout.relation}" if isinstance(layout, Edges) and layout.relation else ""
        )
        for column in required:
            table = ids.clean_ids(table, column)
        if table.rows.is_empty():
            self.notes.append(f"{layout.file}: no rows to load.")
        return table

    def _resolve_ids(self, table: Table, id_column: IdColumn) -> pl.Series:
        label, column = id_column
        node_ids = ids.parse_ids(table, column, self.schema.node(label))
        if label not in self.aliases or isinstance(table.layout, Nodes):
            self._record_spellings(label, node_ids, table.rows[column])
            is_integer = isinstance(table.path, FrameName) and column in table.integer_columns
            if node_ids.count():
                self.has_integer_ids[label] = self.has_integer_ids.get(label, True) and is_integer
            return node_ids
        known = self.aliases[label].drop_nulls().unique("alias", keep="last")
        aliased_ids = table.rows[column].replace_strict(known["alias"], known["id"], default=None)
        is_unknown = aliased_ids.is_null() & node_ids.is_not_null()
        table.note_rows(is_unknown, f"rows whose {column!r} is no alias, kept as an id")
        if is_unknown.any():
            self.has_integer_ids[label] = False
        return aliased_ids.fill_null(node_ids)

    def _record_spellings(self, label: str, node_ids: pl.Series, texts: pl.Series) -> None:
        if (node := self.schema.node(label)).folded and node.name not in ("id", node.key):
            names = pl.DataFrame({"id": node_ids, "name": texts}).drop_nulls()
            names = pl.concat([self.first_names.get(label, names.clear()), names]).unique(
                "id", keep="first", maintain_order=True
            )
            self.first_names[label] = names.with_columns(pl.col("name").str.replace_all(r"\s+", " ").str.strip_chars())

    def _read_nodes(self, nodes: Nodes) -> pl.DataFrame:
        label = nodes.id.label
        table = self._read_table(nodes, [nodes.id.column], nodes.name, nodes.alias, *nodes.property_types, *nodes.time)
        rows = pl.DataFrame({"id": self._resolve_ids(table, nodes.id)})
        if nodes.alias:
            pairs = rows.with_columns(alias=table.rows[nodes.alias])
            self.aliases[label] = pl.concat([self.aliases.get(label, pairs.clear()), pairs])
        return _build_nodes(nodes, self.schema.node(label), table, rows)

    def _read_edge_table(self, edges: Edges) -> Table:
        required = [edges.source.column, edges.target.column, *filter(None, [edges.relation_column])]
        return self._read_table(
            edges, required, edges.weight, edges.rating, edges.basket_id, *edges.time, *edges.status
        )

    def _read_event_types(self, edges: Edges) -> pl.Series:
        if not (edges.relation_column and self._is_present(edges)):
            return pl.Series(dtype=pl.String)
        return parse_relation_types(self._read_edge_table(edges), edges.relation_column)

    def _read_edges(self, edges: Edges) -> dict[str, pl.DataFrame]:
        """By relation name."""
        table = self._read_edge_table(edges)
        types = parse_relation_types(table, edges.relation_column) if edges.relation_column else None
        columns = {"source": self._resolve_ids(table, edges.source), "target": self._resolve_ids(table, edges.target)}
        type_names = [edges.relation] if types is None else types.unique().sort()
        for name in filter(is_void_status, type_names if edges.relation_column else ()):
            advice = "To take a purchase back, give the row the purchase's type and a weight below 0."
            self.notes.append(f"{edges.file}: {name} is a relation of its own, and cancels no other row. {advice}")
        names = {name: Relation(name, edges.source.label, edges.target.label).name for name in type_names}
        rated = [name for name in names.values() if edges.rating or self.relations[name].rating]
        if rated and (edges.basket_id or edges.relation_column):
            raise FileError(table.path, None, f"{rated[0]} holds ratings: remove `basket_id` or `relation_column`.")
        if column := edges.rating or edges.weight:
            if rated:
                relation = self.relations[rated[0]]
                columns["weight"], scale = parse_ratings(table, column, edges, relation.rating)
                self.relations[relation.name] = replace(relation, rating=scale)
            else:
                columns["weight"] = _parse_weights(table, column)
            table.note_rows(columns["weight"].is_null(), f"rows kept without a {'rating' if rated else 'weight'}")
        if edges.time:
            columns["time"] = values.parse_times(table, edges.time)
        if edges.basket_id:
            columns["basket"] = table.rows[edges.basket_id]
        rows = pl.DataFrame(columns)
        return {name: rows if types is None else rows.filter(types == key) for key, name in names.items()}

    def _merge_edges(self, name: str, frames: list[pl.DataFrame]) -> tuple[Relation, pl.DataFrame]:
        rows, relation = pl.concat(frames, how="diagonal"), self.relations[name]
        relation = self.relations[name] = replace(relation, timed=relation.timed or _has_times(rows))
        events = merge_events(relation, rows)
        if (repeat_count := len(rows) - len(events)) and not relation.symmetric:
            rule = "with their weights summed" if "weight" in rows else "which counts once"
            cause = "replaced by a later rating" if relation.rating else f"merged into an earlier event, {rule}"
            self.notes.append(f"{relation.type}: rows {cause}: {repeat_count:,}.")
        return relation, events

    def _read_annotations(self, annotations: Annotations) -> pl.DataFrame:
        user, resource, tag = annotations.user, annotations.resource, annotations.tag
        table = self._read_table(
            annotations, [user.column, resource.column], tag and tag.column, *annotations.time, *annotations.status
        )
        rows = pl.DataFrame({"user": self._resolve_ids(table, user), "resource": self._resolve_ids(table, resource)})
        rows = rows.with_columns(tags=self._resolve_ids(table, tag) if tag else pl.lit(None, pl.String))
        return rows.with_columns(time=values.parse_times(table, annotations.time)) if annotations.time else rows

    def _note_former_targets(self) -> None:
        if self.stored.target:
            before, after = (
                {route[0].relation.name for route in parser.get_target(schema).routes}
                for schema in (self.stored, self.schema)
            )
            for name in sorted(before - after):
                self.notes.append(f"{name} is no longer in the target. Its edges stay in the store.")


def _has_times(rows: pl.DataFrame) -> bool:
    return "time" in rows and rows["time"].count() > 0


def _parse_weights(table: Table, column: str) -> pl.Series:
    weights = values.parse_amounts(table, column)
    cause = f"the weight {{}} in {column!r} is not between {-MAX_WEIGHT:g} and {MAX_WEIGHT:g}."
    table.reject_rows(weights.abs() > MAX_WEIGHT, cause, table.rows[column])
    table.note_rows(weights < 0, f"rows whose {column!r} is below 0, read as returns")
    return weights


def _build_nodes(nodes: Nodes, node: NodeType, table: Table, rows: pl.DataFrame) -> pl.DataFrame:
    for key in {"id", node.key}.intersection(nodes.property_types):
        raise FileError(table.path, None, f"`{key}` is each node's key, so it cannot be among its `properties`.")
    for column, kind in nodes.property_types.items():
        cells = table.rows[column]
        if kind == "boolean":
            cells = values.parse_booleans(table, column)
        elif kind == "date":
            cells = values.parse_dates(table, [column])
        elif kind == "number":
            cells = values.parse_exact_numbers(table, column)
        rows = rows.with_columns(cells.alias(column))
    if nodes.time:
        rows = rows.with_columns(time=values.parse_dates(table, nodes.time))
    if nodes.name and node.name not in ("id", node.key):
        rows = rows.with_columns(table.rows[nodes.name].alias(node.name))
    repeats = ~rows["id"].is_first_distinct()
    changed = repeats & rows.to_struct().is_first_distinct()
    table.note_rows(changed, "rows that repeat an id with other values, which replace the earlier ones")
    return rows.group_by("id", maintain_order=True).last(ignore_nulls=True) if repeats.any() else rows


def _merge_annotations(frames: list[pl.DataFrame]) -> pl.DataFrame:
    tags, time = pl.col("tags").drop_nulls().unique(maintain_order=True), pl.selectors.matches("^time$").max()
    return pl.concat(frames, how="diagonal").group_by("user", "resource", maintain_order=True).agg(tags, time)
