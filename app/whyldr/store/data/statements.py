"""A change as Cypher. A write touches only what differs, so a repeat changes nothing.

MERGE of an edge walks the edges of one of its ends, and locks both. So a change first reads what is
there, and then CREATEs what is new.
"""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

import polars as pl

from whyldr.errors import ConflictError
from whyldr.events.merging import EVENT_SCHEMA, PAIR
from whyldr.graph.changes import Change
from whyldr.metapath.cypher import has_key, link, quote
from whyldr.metapath.path import Hop, list_annotation_hops
from whyldr.schema.schema import RECOMMENDED, Relation, Schema, build_annotation_id
from whyldr.store.connection.database import Transaction
from whyldr.store.data import relationships
from whyldr.store.data.nodes import check_property_types
from whyldr.store.data.rows import Columns, select_rows

# A node's edges are read whole if it has at most this many for each target that a change names.
EDGES_PER_ROW = 50


class Writer:
    """For one transaction, which holds the store's lock. `arrival_time` is None for a load."""

    def __init__(self, transaction: Transaction, schema: Schema, arrival_time: int | None = None) -> None:
        self.transaction, self.schema, self.arrival_time = transaction, schema, arrival_time
        self.added_node_count = self.added_edge_count = 0  # net of deletions
        self.property_row_count = 0  # logged rows that only update an existing node

    def apply_change(self, change: Change) -> Change | None:
        """Returns the change to log, or None if nothing differed."""
        actions: dict[str, Callable[[str, Columns], Columns | None]] = {
            "nodes": self._put_nodes,
            "edges": self._put_edges,
            "annotations": self._put_annotations,
            "delete nodes": self._delete_nodes,
            "delete edges": self._delete_edges,
        }
        columns = actions[change.action](change.name, change.columns)
        return replace(change, columns=columns) if columns else None

    def read_events(self, relation: Relation, pairs: pl.DataFrame) -> pl.DataFrame:
        events = relationships.decode_relationships(self._read_relationships(relation, pairs))
        return relationships.merge_parallel_events(relation, events.drop("number"))

    @staticmethod
    def build_event_frame(columns: Columns) -> pl.DataFrame:
        return pl.DataFrame(columns, {name: EVENT_SCHEMA[name] for name in columns}, strict=False)

    def _run_statement(self, text: str, parameters: dict[str, Any]) -> bool:
        """Whether it changed anything."""
        counters = self.transaction.run(text, parameters).consume().counters
        self.added_node_count += counters.nodes_created - counters.nodes_deleted
        self.added_edge_count += counters.relationships_created - counters.relationships_deleted
        return counters.contains_updates

    def _put_nodes(self, label: str, columns: Columns) -> Columns | None:
        """Only the rows that differ are logged, as most of a stock feed repeats the last one."""
        keys, properties = self._get_keys(label, columns["id"]), columns["properties"]
        if self.arrival_time is not None:  # a load's types are declared in its dataset file
            check_property_types(self.transaction, self.schema.node(label), columns["id"], properties)
        text = f"""
            UNWIND range(0, size($id) - 1) AS row
            MERGE {self._format_node("n", label, "$id[row]")}
            WITH n, row, $properties[row] AS new
            WHERE any(key IN keys(new) WHERE coalesce(n[key] <> new[key], coalesce(n[key], new[key]) IS NOT NULL))
            SET n += new RETURN collect(row)"""
        result = self.transaction.run(text, id=keys, properties=properties)
        rows = set(result.value()[0])
        if created_count := result.consume().counters.nodes_created:  # a node with no properties differs in none
            rows.update(row for row, new in enumerate(properties) if all(value is None for value in new.values()))
        self.added_node_count += created_count
        self.property_row_count += len(rows) - created_count
        return select_rows(columns, sorted(rows)) if rows else None

    def _put_edges(self, name: str, columns: Columns) -> Columns | None:
        relation, rows = self.schema.relation(name), self.build_event_frame(columns)
        self._check_keys(relation.source, columns["source"])
        self._check_keys(relation.target, columns["target"])
        stored = self._read_relationships(relation, rows)
        events, written = relationships.plan_relationships(relation, rows, stored, self.arrival_time)
        if events.is_empty():
            return None
        properties = {"weight": relation.weight, "time": relation.time}
        properties |= {array: array for array in relationships.ARRAY_PROPERTIES.values()}
        is_new = written["number"].is_null()
        if is_new.any():
            self._create_relationships(relation, written.filter(is_new), properties)
        if not is_new.all():
            self._update_relationships(relation, written.filter(~is_new), properties)
        return events.to_dict(as_series=False)

    def _create_relationships(self, relation: Relation, rows: pl.DataFrame, properties: dict[str, str]) -> None:
        parameters = {column: rows[column].to_list() for column in properties if rows[column].count()}
        entries = ", ".join(f"{quote(properties[column])}: ${column}[row]" for column in parameters)
        text = f"""
            {self._format_merge("sources", relation.source)}
            {self._format_merge("targets", relation.target)}
            UNWIND range(0, size($source) - 1) AS row
            WITH row, sources[$source[row]] AS a, targets[$target[row]] AS b
            CREATE (a)-[:{quote(relation.type)} {{{entries}}}]->(b)"""
        for end in PAIR:
            parameters |= _encode_keys(end, self._convert_ids(getattr(relation, end), rows[end].to_list()))
        self._run_statement(text, parameters)

    def _update_relationships(self, relation: Relation, rows: pl.DataFrame, properties: dict[str, str]) -> None:
        values = {column: f"${column}[row]" for column in properties}
        # An unchanged time keeps its type, which in a graph that others made may be temporal.
        seconds, time = relationships.format_seconds(relation), f"edge.{quote(relation.time)}"
        values["time"] = (
            f"CASE WHEN coalesce({seconds} <> $time[row], true) THEN coalesce($time[row], {time}) ELSE {time} END"
        )
        # No hint forces a seek by number. In this form, a plan that scans does so once, and not for each row.
        text = f"""
            MATCH ()-[edge]->() WHERE id(edge) IN $number WITH edge, $rows[toString(id(edge))] AS row
            SET {", ".join(f"edge.{quote(name)} = {values[column]}" for column, name in properties.items())}"""
        indices = {str(number): index for index, number in enumerate(rows["number"])}
        self._run_statement(text, rows.select("number", *properties).to_dict(as_series=False) | {"rows": indices})

    def _read_relationships(self, relation: Relation, pairs: pl.DataFrame) -> pl.DataFrame:
        """Those of the `pairs`, and maybe others of their sources."""
        if relation.symmetric:
            pairs = pairs.select(source=pl.min_horizontal(PAIR), target=pl.max_horizontal(PAIR))
        groups = pairs.group_by("source").agg(pl.col("target").unique())
        target_type, edge = self.schema.node(relation.target), link(Hop(relation), "edge")
        text = f"""
            UNWIND range(0, size($sources) - 1) AS row {self._format_match("a", relation.source, "$sources[row]")}
            WITH a, $targets[row] AS targets, COUNT {{ (a){link(Hop(relation))}() }} AS degree WHERE degree > 0
            WITH a, targets, degree <= size(targets) * {EDGES_PER_ROW} AS is_scanned
            CALL (a, targets, is_scanned) {{
              WITH * WHERE is_scanned MATCH (a){edge}(b) WITH * SKIP 0
              WHERE b:{quote(relation.target)} AND {has_key("b", target_type)}
                AND (size(targets) > 100 OR b.{quote(target_type.key)} IN targets) RETURN edge
              UNION
              UNWIND CASE WHEN NOT is_scanned THEN targets END AS target
              {self._format_match("b", relation.target, "target")}
              CALL (a, b) {{ MATCH (a){edge}(b) RETURN collect(edge) AS edges }}
              UNWIND edges AS edge RETURN edge
            }}
            WITH DISTINCT edge RETURN collect({relationships.format_row(self.schema, relation)})"""
        sources = self._convert_ids(relation.source, groups["source"].to_list())
        targets = [self._convert_ids(relation.target, ids) for ids in groups["target"].to_list()]
        rows = self.transaction.run(text, sources=sources, targets=targets).value()[0]
        return relationships.build_frame(rows)

    def _put_annotations(self, label: str, columns: Columns) -> Columns | None:
        """A post gains tags and keeps its latest time. A live write with no time is stamped if it changes the post."""
        self.schema.require_writable(label)
        kind = next(kind for kind in self.schema.annotations if kind.label == label)
        ids = list(map(build_annotation_id, columns["user"], columns["resource"], strict=True))
        stored, default_time = self._read_annotations(label, ids), self.arrival_time if kind.timed else None
        posts = columns | {
            "id": ids,
            "tags": list(columns["tags"]),
            "time": list(columns.get("time", [None] * len(ids))),
        }
        new_rows, changed_rows = [], []
        for row, (id, tags, time) in enumerate(zip(ids, posts["tags"], posts["time"], strict=True)):
            if id not in stored:
                new_rows.append(row)
                posts["time"][row] = default_time if time is None else time
                continue
            stored_time, stored_tags = stored[id]
            posts["tags"][row] = added_tags = [tag for tag in tags if tag not in stored_tags]
            times = stored_time, default_time if time is None and added_tags else time
            posts["time"][row] = max((each for each in times if each is not None), default=None)
            if added_tags or posts["time"][row] != stored_time:
                changed_rows.append(row)
        for rows, are_new in ((new_rows, True), (changed_rows, False)):
            if rows:
                self._write_annotations(label, select_rows(posts, rows), are_new)
        del posts["id"]
        return select_rows(posts, new_rows + changed_rows) if new_rows or changed_rows else None

    def _read_annotations(self, label: str, ids: list[str]) -> dict[str, tuple[int | None, list[str]]]:
        """The time and tags of those that exist, by id."""
        made, _, *tagged = self.schema.get_annotation_relations(label)
        tags = "[]"
        for arm in tagged:
            tags = f"[(post){link(Hop(arm))}(tag) | toString(tag.{quote(self.schema.node(arm.target).key)})]"
        text = f"""
            UNWIND $id AS id {self._format_match("post", label, "id")} MATCH (post)<-[edge:{quote(made.type)}]-()
            RETURN collect([id, edge.{quote(made.time)}, {tags}])"""
        return {id: (time, tags) for id, time, tags in self.transaction.run(text, id=ids).value()[0]}

    def _write_annotations(self, label: str, posts: Columns, are_new: bool) -> None:
        """`tags` are only those that a post lacks."""
        made, on, *tagged = self.schema.get_annotation_relations(label)
        parameters = {"id": posts["id"], "time": posts["time"]}
        merges, post = [], self._format_node("post", label, "$id[row]")
        if are_new:
            for name, end in (("user", made.source), ("resource", on.target)):
                merges.append(self._format_merge(f"{name}s", end))
                parameters |= _encode_keys(name, self._get_keys(end, posts[name]))
            clauses = [
                "WITH *, users[$user[row]] AS user, resources[$resource[row]] AS resource",
                f"CREATE (user)-[:{quote(made.type)} {{{quote(made.time)}: $time[row]}}]->{post}",
                f"{link(Hop(on))}(resource)",
            ]
        else:
            clauses = [
                self._format_match("post", label, "$id[row]"),
                f"MATCH (post)<-[edge:{quote(made.type)}]-() SET edge.{quote(made.time)} = $time[row]",
            ]
        for arm in tagged:
            merges.append(self._format_merge("tags", arm.target))
            indices: dict[str, int] = {}
            parameters["tag"] = [_assign_indices(tags, indices) for tags in posts["tags"]]
            parameters["tags"] = self._get_keys(arm.target, list(indices))
            clauses.append(f"FOREACH (tag IN [i IN $tag[row] | tags[i]] | CREATE (post){link(Hop(arm))}(tag))")
        self._run_statement("\n".join([*merges, "UNWIND range(0, size($id) - 1) AS row", *clauses]), parameters)

    def _delete_nodes(self, label: str, columns: Columns) -> Columns | None:
        posts = [f"[(n){link(hop)}(post:{quote(hop.end)}) | post]" for hop in list_annotation_hops(self.schema, label)]
        text = f"""
            UNWIND $id AS id {self._format_match("n", label, "id")}
            UNWIND {" + ".join([*posts, "[n]"])} AS gone DETACH DELETE gone"""
        parameters = {"id": self._get_keys(label, columns["id"])}
        # Exported lists are not in the tally of edges, so DETACH DELETE must not count them.
        exported = f"""
            UNWIND $id AS id {self._format_match("n", label, "id")} MATCH (n)-[own:{RECOMMENDED}]-()
            WHERE own.whyldr_export IS NOT NULL DELETE own"""
        self.transaction.run(exported, parameters)
        return columns if self._run_statement(text, parameters) else None

    def _delete_edges(self, name: str, columns: Columns) -> Columns | None:
        relation = self.schema.relation(name)
        source, target = (self._format_match(end, getattr(relation, end), f"${end}[row]") for end in PAIR)
        text = f"""
            UNWIND range(0, size($source) - 1) AS row {source} {target}
            MATCH (source){link(Hop(relation), "edge")}(target) DELETE edge"""
        keys = {end: self._get_keys(getattr(relation, end), columns[end]) for end in PAIR}
        return columns if self._run_statement(text, keys) else None

    def _get_keys(self, label: str, ids: list[str]) -> list[Any]:
        self._check_keys(label, ids)
        return self._convert_ids(label, ids)

    def _convert_ids(self, label: str, ids: list[str]) -> list[Any]:
        """Ids as Neo4j holds them."""
        node = self.schema.node(label)
        return list(map(node.value, ids)) if node.integer else ids

    def _check_keys(self, label: str, ids: list[str]) -> None:
        """Only in a graph that others made can an id name several nodes."""
        if not self.schema.existing:
            return
        self.schema.require_writable(label)
        text = f"""
            UNWIND $keys AS key MATCH {self._format_node("", label, "key")}
            WITH key, count(*) AS nodes WHERE nodes > 1 RETURN key"""
        if shared := self.transaction.run(text, keys=self._convert_ids(label, list(set(ids)))).value():
            key = self.schema.node(label).key
            raise ConflictError(f"Several {label} nodes have the {key} {shared[0]!r}. Give each its own.")

    def _format_node(self, variable: str, label: str, id: str) -> str:
        return f"({variable}:{quote(label)} {{{quote(self.schema.node(label).key)}: {id}}})"

    def _format_match(self, variable: str, label: str, id: str) -> str:
        """Finds a node by its key, before any pattern that starts from it.

        A plan from an empty graph's statistics may scan for each row, and stays cached while a load fills the graph.
        So the index is named where whyldr made it, and `SKIP 0` keeps the next clause out of this one's plan.
        """
        index = f"USING INDEX SEEK {variable}:{quote(label)}({quote(self.schema.node(label).key)})"
        return f"MATCH {self._format_node(variable, label, id)} {'' if self.schema.existing else index} WITH * SKIP 0"

    def _format_merge(self, variable: str, label: str) -> str:
        """Finds or creates each distinct node once. Rows then name their nodes by index in the list."""
        node = self._format_node("n", label, "id")
        return f"CALL () {{ UNWIND ${variable} AS id MERGE {node} RETURN collect(n) AS {variable} }}"


def _assign_indices(keys: Iterable[Any], indices: dict[Any, int]) -> list[int]:
    return [indices.setdefault(key, len(indices)) for key in keys]


def _encode_keys(name: str, keys: list[Any]) -> Columns:
    """The distinct keys under the plural of `name`, and each row's index among them under `name`."""
    indices: dict[Any, int] = {}
    return {name: _assign_indices(keys, indices), f"{name}s": list(indices)}
