"""Writing and deleting nodes. Each function returns the columns to log, or None if nothing differed."""

from whyldr.graph.changes import Columns, select_rows
from whyldr.metapath.cypher import format_hop, quote
from whyldr.metapath.path import list_annotation_hops
from whyldr.schema.schema import RECOMMENDED
from whyldr.store.data.nodes import check_property_types
from whyldr.store.data.statements import Writer


def put_nodes(writer: Writer, label: str, columns: Columns) -> Columns | None:
    """Only the rows that differ are logged, as most of a stock feed repeats the last one."""
    keys, properties = writer.get_keys(label, columns["id"]), columns["properties"]
    if not writer.is_load:  # a load's types are declared in its dataset file
        check_property_types(writer.transaction, writer.schema.get_type(label), columns["id"], properties)
    text = f"""
        UNWIND range(0, size($id) - 1) AS row
        MERGE {writer.format_node("n", label, "$id[row]")}
        WITH n, row, $properties[row] AS new
        WHERE any(key IN keys(new) WHERE coalesce(n[key] <> new[key], coalesce(n[key], new[key]) IS NOT NULL))
        SET n += new RETURN collect(row)"""
    result = writer.transaction.run(text, id=keys, properties=properties)
    rows = set(result.value()[0])
    if created_count := result.consume().counters.nodes_created:  # a node with no properties differs in none
        rows.update(row for row, new in enumerate(properties) if all(value is None for value in new.values()))
    writer.counts.nodes += created_count
    writer.counts.property_rows += len(rows) - created_count
    return select_rows(columns, sorted(rows)) if rows else None


def name_nodes(writer: Writer, label: str, columns: Columns) -> Columns | None:
    """Only those that exist and have no name. The result is for the action `nodes`."""
    name = writer.schema.get_type(label).name
    text = f"""
        UNWIND range(0, size($id) - 1) AS row {writer.format_match("n", label, "$id[row]")}
        WHERE n.{quote(name)} IS NULL SET n.{quote(name)} = $name[row] RETURN collect(row)"""
    rows = writer.read_value(text, id=writer.get_keys(label, columns["id"]), name=columns["name"])
    writer.counts.property_rows += len(rows)
    nodes = {"id": columns["id"], "properties": [{name: value} for value in columns["name"]]}
    return select_rows(nodes, rows) if rows else None


def delete_nodes(writer: Writer, label: str, columns: Columns) -> Columns | None:
    match = f"UNWIND $id AS id {writer.format_match('n', label, 'id')}"
    posts = [
        f"[(n){format_hop(hop)}(post:{quote(hop.end)}) | post]" for hop in list_annotation_hops(writer.schema, label)
    ]
    parameters = {"id": writer.get_keys(label, columns["id"])}
    # Exported lists are not in the tally of edges, so DETACH DELETE must not count them.
    exported = f"{match} MATCH (n)-[own:{RECOMMENDED}]-() WHERE own.whyldr_export IS NOT NULL DELETE own"
    writer.transaction.run(exported, parameters)
    text = f"{match} UNWIND {' + '.join([*posts, '[n]'])} AS gone DETACH DELETE gone"
    return columns if writer.run_statement(text, parameters) else None
