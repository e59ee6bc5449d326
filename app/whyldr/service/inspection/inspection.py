"""What an admin looks at: the store's state, a metapath before it is added, and links into Neo4j Browser."""

from typing import Any

from whyldr.metapath import cypher, parser
from whyldr.metapath.enumeration import list_steps_from
from whyldr.metapath.path import Metapath
from whyldr.schema.schema import Schema
from whyldr.service.versions import registry
from whyldr.store.connection.database import Database
from whyldr.store.data.counts import count_elements
from whyldr.store.records import metadata


def summarize_version(version: registry.Version) -> dict[str, Any]:
    fields = version.model_dump(include={"version", "created", "cause", "based_on", "by_hand", "rejection", "figures"})
    recipe = version.recipe.model_dump(mode="json", include={"preset", "seed", "budget", "removed"})
    added = [record.name for record in version.recipe.added]
    return fields | recipe | {"added": added, "activated": version.activated, "weights": version.get_weights()}


def list_versions(database: Database) -> dict[str, Any]:
    all_versions = registry.read_versions(database)
    rejected = registry.find_rejected(all_versions)
    return {
        "active": metadata.read_state(database).active,
        "rejected": rejected and rejected.version,
        "models": list(map(summarize_version, all_versions)),
    }


def get_status(database: Database | None) -> dict[str, Any]:
    """`database` is None for a home that has none yet."""
    state, version = (
        (metadata.read_state(database), registry.get_active(database)) if database else (metadata.State(), None)
    )
    rejected = registry.find_rejected(registry.read_versions(database)) if database else None
    return {
        "neo4j": database and {"uri": database.address.uri, "browser": database.address.browser},
        **(count_elements(database, state.schema) if database and state.schema else {"nodes": {}, "edges": {}}),
        "letters": {node.label: node.letter for node in state.schema.types} if state.schema else {},
        "loading": list(state.loading),
        "model": version and summarize_version(version),
        "rejected": rejected and summarize_version(rejected),
        "changed_rows": state.rows - version.logged if version else 0,
    }


def describe_schema(database: Database) -> dict[str, Any]:
    """The types and relations with their counts, and the steps that metapaths are built from."""
    schema = metadata.read_state(database).require_schema()
    counts, target = count_elements(database, schema), parser.get_target(schema)
    return {
        "user": target.start,
        "item": target.end,
        "tag": schema.tag,
        "target": list(schema.target),
        "types": [
            {
                "label": label,
                "letter": node.letter,
                "count": counts["nodes"][label],
                "annotation": label in schema.annotation_labels,
            }
            for label, node in schema.labels.items()
        ],
        "relations": [
            {
                "type": each.type,
                "source": each.source,
                "target": each.target,
                "symmetric": each.symmetric,
                "count": counts["edges"][each.name],
            }
            for each in schema.relations
        ],
        "steps": [
            {"start": label, "end": step.end, "text": parser.format_step(step, schema)}
            for label in schema.labels
            if label not in schema.annotation_labels
            for step in list_steps_from(schema, label)
        ],
    }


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
    stored = tuple(each for step in path for each in ((target.reversed(), target) if step.is_derived else (step,)))
    note = "// A derived step is shown through the users that it comes from, without its order or weights.\n" * (
        stored != path
    )
    return {
        "path": text,
        "plan": cypher.plan(stored),
        "cypher": note + cypher.whole_path(stored, schema),
        "browser": database.link(cypher.drawing(stored, schema, start)),
    }


def add_browser_links(answer: dict[str, Any], database: Database, schema: Schema) -> dict[str, Any]:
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
