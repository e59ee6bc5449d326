"""The schema with its counts, for the console."""

from typing import Any

from whyldr.metapath import parser
from whyldr.metapath.enumeration import list_steps_from
from whyldr.store.connection.database import Database
from whyldr.store.data.counts import count_elements
from whyldr.store.records import metadata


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
                "type": relation.type,
                "source": relation.source,
                "target": relation.target,
                "symmetric": relation.symmetric,
                "count": counts["edges"][relation.name],
            }
            for relation in schema.relations
        ],
        "derived_relations": [
            {"type": relation.type, "source": relation.source, "target": relation.target}
            for relation in parser.get_derived_relations(schema).values()
        ],
        "steps": [
            {"start": label, "end": step.end, "text": parser.format_step(step, schema)}
            for label in schema.labels
            if label not in schema.annotation_labels
            for step in list_steps_from(schema, label)
        ],
    }
