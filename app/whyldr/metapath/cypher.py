"""Metapaths as Cypher: the plan that whyldr runs, and the whole-path query that people read."""

import re
from collections.abc import Sequence
from urllib.parse import quote as url_quote
from urllib.parse import urlencode

from whyldr.metapath.path import Hop, Metapath, Route, Step, list_relations
from whyldr.schema.schema import NodeType, Relation, Schema, check_name

DRAWN_BRANCHES = 3
DRAWN_WALKS = 40
# SKIP makes the planner start from these nodes. It would else scan the far label again for each chunk of them.
EACH_NODE = "UNWIND $nodes AS number MATCH (a) WHERE id(a) = number WITH a SKIP 0"


def quote(name: str) -> str:
    """The only way that a label, relation type or property gets into a query."""
    return name if re.fullmatch(r"[A-Za-z][A-Za-z0-9_]*", name) else f"`{check_name(name)}`"


def format_literal(text: str) -> str:
    """A string for a Browser link, which has no parameters and cuts a query at `&`."""

    def escape(match: re.Match[str]) -> str:
        return "\\u" + match[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")

    # Cypher expands \uXXXX before it reads the string, so these two need their own escapes.
    parts = (re.sub(r"[^A-Za-z0-9 '\\-]", escape, text).replace("'", r"\'") for text in text.split("\\"))
    return "'" + r"\u005c\u005c".join(parts) + "'"


def format_hop(hop: Hop, variable: str = "") -> str:
    body = f"-[{variable}:{quote(hop.relation.type)}]-"
    if hop.relation.symmetric:
        return body
    return f"{body}>" if hop.forward else f"<{body}"


def format_id(variable: str, node: NodeType) -> str:
    """The id, as text, of a node that `has_key`."""
    if not node.key:
        return f"elementId({variable})"
    key = f"{variable}.{quote(node.key)}"
    return f"toString(toInteger({key}))" if node.integer else key


def has_key(variable: str, node: NodeType) -> str:
    """True where the key is of the declared type. 7.0 is an integer, as Neo4j finds it by 7."""
    if not node.key:
        return "true"
    key = f"{variable}.{quote(node.key)}"
    return f"{key} = toIntegerOrNull({key})" if node.integer else f"{key} > ''"


def build_key_count_query(node: NodeType) -> str:
    """A row for each `id`, with the number of `nodes` that have it."""
    return (
        f"MATCH (n:{quote(node.label)}) WHERE {has_key('n', node)} WITH {format_id('n', node)} AS id, count(*) AS nodes"
    )


def build_edge_query(relation: Relation, *numbers: str, whole: bool = False) -> str:
    """One relation's edges from some nodes, as columns; or all the edges of its type, which reads no node."""
    # collect() drops nulls, so NaN stands for them.
    columns = [f"collect(coalesce(toFloatOrNull({number}), NaN))" for number in numbers]
    edges = f"MATCH (a)-[edge:{quote(relation.type)}]->(b)"  # to check b's label here would take three times as long
    match = edges if whole else f"{EACH_NODE}\n{edges}"
    return f"{match}\nRETURN {', '.join(['collect(id(a))', 'collect(id(b))', *columns])}"


def list_plan_queries(path: Metapath) -> list[str]:
    """The queries whose results, as matrices, multiply to the path's projection."""
    return [f"// {relation.name}\n{build_edge_query(relation)}" for relation in list_relations(path)]


def build_path_query(path: Metapath, schema: Schema, where: str = "") -> str:
    """Counts the walks between each pair. One MATCH a hop, as one pattern never reuses an edge."""
    if schema.existing:
        return _build_checked_path_query(path, schema, where)
    lines = [f"MATCH (n0:{quote(path[0].start)}){where and ' WHERE ' + where}"]
    for number, step in enumerate(path, 1):
        if step.union:
            lines.append(_build_subquery(step, number, f"RETURN DISTINCT n{number}"))
        else:
            lines += [f"MATCH {pattern}" for pattern in _list_patterns(step.routes[0], number)]
    return "\n".join([*lines, _format_return(path, schema)])


def _build_checked_path_query(path: Metapath, schema: Schema, where: str) -> str:
    """As a snapshot reads a graph that others made: parallel edges count once, and a node needs an id of its own."""
    ends = (label for relation in list_relations(path) for label in (relation.source, relation.target))
    nodes = [schema.get_type(label) for label in dict.fromkeys(ends)]

    def named(variable: str, label: str) -> str:
        node = schema.get_type(label)
        return f"{has_key(variable, node)} AND NOT {format_id(variable, node)} IN shared{node.letter}"

    lines = [
        f"CALL () {{ {build_key_count_query(node)} WHERE nodes > 1 RETURN collect(id) AS shared{node.letter} }}"
        for node in nodes
    ]
    lines.append(f"MATCH (n0:{quote(path[0].start)}) WHERE {named('n0', path[0].start)}{where and f' AND ({where})'}")
    for number, step in enumerate(path, 1):
        branches = []
        for route in step.routes:
            variables = _list_variables(route, number)[1:]
            matches = zip(_list_patterns(route, number), variables, route, strict=True)
            branch = [f"MATCH {pattern} WHERE {named(variable, hop.end)}" for pattern, variable, hop in matches]
            branches.append(
                "\n  ".join([*branch, f"RETURN DISTINCT {', '.join(variables[-1:] if step.union else variables)}"])
            )
        lines.append("CALL (*) {\n  " + "\n  UNION\n  ".join(branches) + "\n}")
    return "\n".join([*lines, _format_return(path, schema)])


def _format_return(path: Metapath, schema: Schema) -> str:
    source, target = (
        format_id("n0", schema.get_type(path[0].start)),
        format_id(f"n{len(path)}", schema.get_type(path[-1].end)),
    )
    return f"RETURN {source} AS source, {target} AS target, count(*) AS walks"


def build_visualization_query(path: Metapath, schema: Schema, start: str | None = None) -> str:
    """A few of the path's walks, for Neo4j Browser. Each step is bounded, so a hub costs no more than a leaf."""
    lines = [f"MATCH {format_node('n0', path[0].start, start, schema)}"]
    for number, step in enumerate(path, 1):
        ending = f"RETURN n{number}, [{{hops}}] AS step{number} LIMIT {DRAWN_BRANCHES}"
        lines.append(_build_subquery(step, number, ending, named=True))
    steps = ", ".join(f"step{number}" for number in range(1, len(path) + 1))
    return "\n".join([*lines, f"RETURN {steps} LIMIT {DRAWN_WALKS}"])


def build_walks_query(walks: Sequence[tuple[Metapath, Sequence[str]]], schema: Schema) -> str:
    """Given walks, each as its metapath and the ids along it, for Neo4j Browser."""
    branches = []
    for path, ids in walks:
        for step, start, end in zip(path, ids, ids[1:], strict=False):
            for route in step.routes:
                inner = "".join(f"{format_hop(hop)}(:{quote(hop.end)})" for hop in route[:-1])
                ends = format_node("a", step.start, start, schema), format_node("b", step.end, end, schema)
                branches.append(
                    f"MATCH walk = {ends[0]}{inner}{format_hop(route[-1])}{ends[1]} RETURN walk LIMIT {DRAWN_BRANCHES}"
                )
    return "\nUNION\n".join(dict.fromkeys(branches))


def format_node(variable: str, label: str, id: str | None, schema: Schema) -> str:
    node, start = schema.get_type(label), f"{variable}:{quote(label)}"
    if id is None:
        return f"({start})"
    if not node.key:
        return f"({start} WHERE {format_id(variable, node)} = {format_literal(id)})"
    value = node.convert_to_key(id)
    return f"({start} {{{quote(node.key)}: {value if isinstance(value, int) else format_literal(id)}}})"


def build_browser_url(browser: str, dbms: str, database: str | None, query: str) -> str:
    parameters = {"dbms": dbms} | ({"db": database} if database else {}) | {"cmd": "edit", "arg": query}
    return f"{browser}?{urlencode(parameters, quote_via=url_quote)}"


def _list_variables(route: Route, number: int) -> list[str]:
    return [f"n{number - 1}", *(f"n{number}_{inner}" for inner in range(1, len(route))), f"n{number}"]


def _list_patterns(route: Route, number: int) -> list[str]:
    nodes = _list_variables(route, number)
    return [f"({a}){format_hop(hop)}({b}:{quote(hop.end)})" for a, hop, b in zip(nodes, route, nodes[1:], strict=False)]


def _build_subquery(step: Step, number: int, ending: str, named: bool = False) -> str:
    branches = []
    for route in step.routes:
        hops = {f"hop{index}": pattern for index, pattern in enumerate(_list_patterns(route, number), 1)}
        lines = [f"MATCH {f'{name} = ' * named}{pattern}" for name, pattern in hops.items()]
        branches.append("\n  ".join([*lines, ending.format(hops=", ".join(hops))]))
    return f"CALL (n{number - 1}) {{\n  " + "\n  UNION\n  ".join(branches) + "\n}"
