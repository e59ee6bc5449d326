"""Metapaths and explanations as Cypher, with links that draw them in Neo4j Browser."""

from typing import Any

from whyldr.metapath import cypher, parser
from whyldr.metapath.path import Metapath
from whyldr.schema.schema import Schema
from whyldr.store.connection.database import Database


def compile_metapath(database: Database, path: Metapath, schema: Schema, start: str | None = None) -> dict[str, Any]:
    """A step that is derived from events stands as the stored steps that it comes from. Words have no Cypher."""
    target, text = parser.get_target(schema), parser.format_metapath(path, schema)
    if any(step.is_derived and step.start != step.end for step in path):
        return {
            "path": text,
            "plan": [],
            "cypher": "// Words are derived from names, and are not stored.",
            "browser": None,
        }
    stored = tuple(part for step in path for part in ((target.reversed(), target) if step.is_derived else (step,)))
    note = "// A derived step is shown through the users that it comes from, without its order or weights.\n" * (
        stored != path
    )
    return {
        "path": text,
        "plan": cypher.plan(stored),
        "cypher": note + cypher.whole_path(stored, schema),
        "browser": database.link(cypher.drawing(stored, schema, start)),
    }


def add_browser_links(answer: Any, database: Database, schema: Schema) -> dict[str, Any]:
    """Gives each explained item a link that draws its paths' stored steps. The paths must name all of their nodes."""
    for item in answer["items"]:
        walks = []
        for path in (path for entry in item.get("why", ()) for path in entry["paths"]):
            # A kNN component's walks go out along its path and back, so they can be past the limit.
            steps, ids = (
                parser.parse_metapath(path["metapath"], schema, limited=False),
                [node["id"] for node in path["nodes"]],
            )
            walks += [((step,), ids[index : index + 2]) for index, step in enumerate(steps) if not step.is_derived]
        if walks:
            item["browser"] = database.link(cypher.drawing_of(walks, schema))
    return answer
