"""How many nodes and edges the stored graph has."""

from whyldr.metapath.cypher import quote
from whyldr.schema.schema import Relation, Schema
from whyldr.store.connection.database import Database


def count_elements(database: Database, schema: Schema) -> dict[str, dict[str, int]]:
    def count_matches(pattern: str) -> int:
        return database.scan(f"MATCH {pattern} RETURN count(*) AS n")[0]["n"]

    def format_pattern(relation: Relation) -> str:
        # With one end unlabelled, Neo4j answers from its counters.
        is_only = sum((other.type, other.source) == (relation.type, relation.source) for other in schema.relations) == 1
        target = "" if is_only and not schema.existing else f":{quote(relation.target)}"
        return f"(:{quote(relation.source)})-[:{quote(relation.type)}]->({target})"

    return {
        "nodes": {node.label: count_matches(f"(:{quote(node.label)})") for node in schema.types},
        "edges": {relation.name: count_matches(format_pattern(relation)) for relation in schema.relations},
    }
