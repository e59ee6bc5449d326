"""Metapaths and explanations as Cypher, with links that draw them in Neo4j Browser."""

from itertools import pairwise, product
from typing import Any, cast

from whyldr.lists.answers import Answer, NamedNode
from whyldr.metapath import cypher, parser
from whyldr.metapath.path import Metapath, Step
from whyldr.schema.schema import Schema
from whyldr.store.connection.database import Database

WORDS_COMMENT = "// Words are derived from names, and are not stored."
DERIVED_STEP_COMMENT = "// A derived step is shown through its users, without its order or weights.\n"


def compile_metapath(database: Database, path: Metapath, schema: Schema, start: str | None = None) -> dict[str, Any]:
    """A step that is derived from events stands as the stored steps that it comes from. Words have no Cypher."""
    text = parser.format_metapath(path, schema)
    if any(step.is_derived and not step.is_item_link for step in path):
        return {"path": text, "plan": [], "cypher": WORDS_COMMENT, "browser": None}
    stored_path = tuple(stored_step for step in path for stored_step in _list_stored_steps(step, schema))
    return {
        "path": text,
        "plan": cypher.list_plan_queries(stored_path),
        "cypher": DERIVED_STEP_COMMENT * (stored_path != path) + cypher.build_path_query(stored_path, schema),
        "browser": database.link(cypher.build_visualization_query(stored_path, schema, start)),
    }


def add_browser_links(answer: Answer, database: Database, schema: Schema) -> Answer:
    """Gives each explained item a link that draws its paths. The paths must name all of their nodes."""
    for item in answer["items"]:
        branches = []
        for path in (path for contribution in item.get("why", ()) for path in contribution["paths"]):
            # A kNN component's walks go out along its path and back, so they can be past the limit.
            steps = parser.parse_metapath(path["metapath"], schema, limited=False)
            id_pairs = pairwise(cast(NamedNode, node)["id"] for node in path["nodes"])
            branches += [_build_step_query(step, ids, schema) for step, ids in zip(steps, id_pairs, strict=True)]
        if branches and (url := database.link("\nUNION\n".join(dict.fromkeys(branches)))):
            item["browser"] = url
    return answer


def _list_stored_steps(step: Step, schema: Schema) -> Metapath:
    if not step.is_derived:
        return (step,)
    event_step = parser.get_event_step(step, schema)
    return event_step.reversed(), event_step


def _build_step_query(step: Step, ids: tuple[str, str], schema: Schema) -> str:
    """A derived link between two items is drawn through users who took both, and one to a word as its item alone."""
    if step.is_derived and not step.is_item_link:
        label, id = (step.start, ids[0]) if step.start in schema.labels else (step.end, ids[1])
        return f"MATCH walk = {cypher.format_node('a', label, id, schema)} RETURN walk"
    route_choices = product(*(stored_step.routes for stored_step in _list_stored_steps(step, schema)))
    joined_step = Step(tuple(sum(routes, ()) for routes in route_choices))
    return cypher.build_walks_query([((joined_step,), ids)], schema)
