"""A dataset file's tables, mapped to nodes, edges and annotations."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from whyldr.errors import InvalidError
from whyldr.events.contents import Contents
from whyldr.events.merging import merge_events
from whyldr.events.targets import describe_target_problem
from whyldr.events.times import MIN_PLAUSIBLE_SECONDS, is_zoneless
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
from whyldr.ingest.event_types import Part, describe_types, expand_event_types, split_by_type
from whyldr.ingest.joins import join_sheets
from whyldr.ingest.readers.tables import Sheet, Table, normalize_header, open_sheet, read_table
from whyldr.ingest.values import conversion as values
from whyldr.ingest.values import ids
from whyldr.ingest.values.ratings import parse_ratings
from whyldr.ingest.values.statuses import skip_void_rows
from whyldr.metapath import parser
from whyldr.schema.event_types import EventType, get_event_meaning
from whyldr.schema.schema import NodeType, Relation, Schema


def read_contents(
    dataset: Dataset, path: Path, stored: Schema, directory: Path, sheets: Mapping[str, Sheet]
) -> Contents:
    """`path` is where `dataset` came from. `sheets` stand in for the files that they are named after."""
    return _DatasetReader(path, directory, sheets, stored).read(dataset)


def build_empty_error(path: Path, notes: list[str]) -> FileError:
    causes = " ".join(note.removeprefix(f"{path.name}: ") for note in notes)
    return FileError(path, None, f"no row is left to load: {causes}")


class _DatasetReader:
    def __init__(self, path: Path, directory: Path, sheets: Mapping[str, Sheet], stored: Schema) -> None:
        self.path, self.directory, self.sheets = path, directory, sheets
        self.stored = self.schema = stored
        self.notes: list[str] = []
        self.relations: dict[str, Relation] = {}  # by name, with what the rows show: a scale, and times
        self.aliases: dict[str, pl.DataFrame] = {}
        self.first_names: dict[str, pl.DataFrame] = {}
        self.has_integer_ids: dict[str, bool] = {}
        self.has_zoneless_times = False

    def read(self, dataset: Dataset) -> Contents:
        self.notes += [dataset.note] if dataset.note else []
        edge_tables = {index: edges for index, edges in enumerate(dataset.edges) if self._is_present(edges)}
        # The schema depends on the rows of these.
        tables = {index: self._read_edge_table(edges) for index, edges in edge_tables.items() if edges.has_types}
        parts = {index: split_by_type(tables[index], edge_tables[index], self.stored) for index in tables}
        if parts and not (any(parts.values()) or dataset.recommend.target or self.stored.target):
            raise build_empty_error(self.path, self.notes)
        has_types = any(edges.has_types for edges in dataset.edges)
        expanded = expand_event_types(dataset, parts, self.stored, self.path) if has_types else dataset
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
        for index, edges in edge_tables.items():
            frames = self._read_edges(
                edges, tables.pop(index) if index in parts else self._read_edge_table(edges), parts.get(index)
            )
            for relation, rows in frames:
                edge_frames[relation.name].append(rows)
            for header in filter(None, [edges.relation_column, "flags" * bool(edges.flags)]):
                column = Relation(normalize_header(header), edges.source.label, edges.target.label)
                relation_columns.setdefault(column.name, []).extend(relation.name for relation, _ in frames)
        for annotations in filter(self._is_present, dataset.annotations):
            annotation_frames[annotations.label].append(self._read_annotations(annotations))
        events = [self._merge_edges(name, frames) for name, frames in edge_frames.items()]
        posts = {label: _merge_annotations(frames) for label, frames in annotation_frames.items()}
        kinds = {
            kind.label: replace(kind, timed=True) if kind.label in posts and _has_times(posts[kind.label]) else kind
            for kind in self.schema.annotations
        }
        self._note_former_targets()
        self.notes += filter(None, [describe_target_problem(self.schema)])
        return Contents(
            replace(self.schema, relations=tuple(self.relations.values()), annotations=tuple(kinds.values())),
            nodes,
            events,
            [(kinds[label], rows) for label, rows in posts.items()],
            list(dict.fromkeys(self.notes)),  # a file that is read twice says each thing once
            in_place=dataset.graph is not None,
            relation_columns=relation_columns,
            first_names=self.first_names,
            has_zoneless_times=self.has_zoneless_times,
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
        purpose = f" for {layout.relation}" if isinstance(layout, Edges) and layout.relation else ""
        table = values.filter_rows(table, purpose)
        if isinstance(layout, Edges) and layout.guest_id:
            table = ids.fill_guest_ids(table, layout.source.column, layout.guest_id)
        for column in required:
            table = ids.clean_ids(table, column, purpose * self._is_attribute(layout))
        if table.rows.is_empty():
            self.notes.append(f"{layout.file}: no rows to load.")
        return table

    def _is_attribute(self, part: Layout | Relation) -> bool:
        """Whether it links items to what describes them, as to a brand. Its rows are then no events."""
        source = part.source.label if isinstance(part, Edges) else part.source if isinstance(part, Relation) else None
        return bool(source and self.schema.target) and source != parser.get_target(self.schema).start

    def _resolve_ids(self, table: Table, id_column: IdColumn) -> pl.Series:
        label, column = id_column
        node_ids = ids.parse_ids(table, column, self.schema.get_type(label))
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
        if (node := self.schema.get_type(label)).folded and node.name not in ("id", node.key):
            names = pl.DataFrame({"id": node_ids, "name": texts}).drop_nulls()
            names = pl.concat([self.first_names.get(label, names.clear()), names]).unique(
                "id", keep="first", maintain_order=True
            )
            self.first_names[label] = names.with_columns(pl.col("name").str.replace_all(r"\s+", " ").str.strip_chars())

    def _parse_times(self, table: Table, columns: Sequence[str]) -> pl.Series:
        self.has_zoneless_times |= is_zoneless(table.rows[columns[-1]])
        return values.parse_times(table, columns)

    def _read_nodes(self, nodes: Nodes) -> pl.DataFrame:
        label = nodes.id.label
        table = self._read_table(nodes, [nodes.id.column], nodes.name, nodes.alias, *nodes.property_types, *nodes.time)
        rows = pl.DataFrame({"id": self._resolve_ids(table, nodes.id)})
        if nodes.alias:
            pairs = rows.with_columns(alias=table.rows[nodes.alias])
            self.aliases[label] = pl.concat([self.aliases.get(label, pairs.clear()), pairs])
        return _build_nodes(nodes, self.schema.get_type(label), table, rows)

    def _read_edge_table(self, edges: Edges) -> Table:
        required = [edges.source.column, edges.target.column, *filter(None, [edges.relation_column])]
        optional = edges.weight, edges.rating, edges.basket_id, edges.guest_id, *edges.time, *edges.status, *edges.flags
        return self._read_table(edges, required, *optional)

    def _read_edges(self, edges: Edges, table: Table, parts: list[Part] | None) -> list[tuple[Relation, pl.DataFrame]]:
        """With no `parts`, all rows are of the table's `relation`."""
        columns = {"source": self._resolve_ids(table, edges.source), "target": self._resolve_ids(table, edges.target)}
        if edges.time:
            columns["time"] = self._parse_times(table, edges.time)
            if columns["time"].count() and (columns["time"].abs() < MIN_PLAUSIBLE_SECONDS).all():
                self.notes.append(
                    f"{edges.file}: {edges.time[0]!r} is read as seconds since 1970, so only its order is right."
                )
        if edges.basket_id:
            columns["basket"] = table.rows[edges.basket_id]
        rows = pl.DataFrame(columns)
        if parts is None:
            return [self._add_weights(edges, table, rows)]
        frames = [
            self._add_weights(part, replace(table, rows=table.rows.filter(mask)), rows.filter(mask))
            for part, mask in parts
        ]
        if types := describe_types({relation: len(rows) for relation, rows in frames}):
            self.notes.append(f"{edges.file}: the types of event are {types}. `event_types` and `target` change them.")
        return frames

    def _add_weights(self, edges: Edges, table: Table, rows: pl.DataFrame) -> tuple[Relation, pl.DataFrame]:
        relation = self.relations[Relation(edges.relation, edges.source.label, edges.target.label).name]
        is_rated = bool(edges.rating or relation.rating)
        if is_rated and edges.basket_id and not edges.has_types:
            raise FileError(table.path, None, f"{relation.name} holds ratings: remove `basket_id`.")
        rows = rows.drop("basket", strict=False) if is_rated else rows
        if not (column := edges.rating or edges.weight):
            return relation, rows
        if is_rated:
            weights, scale = parse_ratings(table, column, edges, relation.rating)
            relation = self.relations[relation.name] = replace(relation, rating=scale)
        else:
            weights = _parse_weights(table, column, get_event_meaning(relation).type == EventType.TAKEN_BACK)
        if weights.count() or not edges.has_types:
            table.note_rows(weights.is_null(), f"rows kept without a {'rating' if is_rated else 'weight'}")
        return relation, rows.insert_column(2, weights.alias("weight"))

    def _merge_edges(self, name: str, frames: list[pl.DataFrame]) -> tuple[Relation, pl.DataFrame]:
        rows, relation = pl.concat(frames, how="diagonal"), self.relations[name]
        relation = self.relations[name] = replace(relation, timed=relation.timed or _has_times(rows))
        events = merge_events(relation, rows)
        if (repeat_count := len(rows) - len(events)) and not (relation.symmetric or self._is_attribute(relation)):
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
        return rows.with_columns(time=self._parse_times(table, annotations.time)) if annotations.time else rows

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


def _parse_weights(table: Table, column: str, is_take_back: bool) -> pl.Series:
    weights = values.parse_amounts(table, column)
    weights = weights.abs() if is_take_back else weights  # its type has the sign already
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
