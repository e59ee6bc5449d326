"""The schema in the store: how a load extends it, its target, and a draft of one for an existing graph."""

from collections.abc import Sequence
from dataclasses import replace

import orjson

from whyldr.errors import ConflictError
from whyldr.events.contents import Contents
from whyldr.events.targets import replace_target
from whyldr.ingest.inference.graph_drafts import draft_graph
from whyldr.schema.schema import NodeType, Schema
from whyldr.store.connection.database import Database, Transaction
from whyldr.store.data import discovery, writes
from whyldr.store.data.counts import count_elements
from whyldr.store.records import metadata


class StaleSchemaError(Exception):
    """The stored schema changed after a source was read against it."""


def begin_load(database: Database, source: str, contents: Contents, base_schema: Schema | None) -> None:
    """Stores the schema of `contents`, which extends `base_schema`. Lists `source` as loading until `end_load`."""

    def store_schema(transaction: Transaction, state: metadata.State) -> None:
        if state.schema != base_schema:
            raise StaleSchemaError
        # Equal schemas may differ in what a load may update, such as `timed`.
        schema = state.schema.merge(contents.schema) if state.schema else contents.schema
        schema = discovery.detect_times(transaction, schema) if contents.in_place else schema
        metadata.update_state(
            transaction,
            schema=metadata.encode_schema(schema),
            relation_columns=encode_relation_columns(state, contents),
            loading=list(dict.fromkeys([*state.loading, source])),
        )

    create_constraints(database, contents)
    metadata.run_locked(database, store_schema)


def end_load(database: Database, source: str) -> list[str]:
    """Returns the sources whose loads have not ended."""

    def remove_source(transaction: Transaction, state: metadata.State) -> list[str]:
        other_sources = [name for name in state.loading if name != source]
        metadata.update_state(transaction, loading=other_sources)
        return other_sources

    return metadata.run_locked(database, remove_source)


def encode_relation_columns(state: metadata.State, contents: Contents) -> str:
    """`state.relation_columns` after a load of `contents`."""
    columns = orjson.loads(state.relation_columns) | {relation.name: None for relation, _ in contents.edges}
    columns |= {name: column for column, names in contents.relation_columns.items() for name in names}
    return orjson.dumps(columns).decode()


def create_constraints(database: Database, contents: Contents) -> None:
    own_types = check_labels(database, contents)
    metadata.create_store(database)
    writes.create_key_constraints(database, own_types)


def check_labels(database: Database, contents: Contents) -> list[NodeType]:
    """Refuses a new type whose label already has nodes. Returns the types that need a key constraint."""
    if contents.in_place:
        return []
    schema = contents.schema
    # Counted before the schema is read, because a concurrent load stores its schema before its nodes.
    node_counts = count_elements(database, replace(schema, relations=()))["nodes"]
    stored_schema = metadata.read_state(database).schema
    new_types = [node for node in schema.types if not stored_schema or node.label not in stored_schema.labels]
    if foreign_labels := [node.label for node in new_types if node_counts[node.label]]:
        raise ConflictError(
            f"Neo4j already has nodes labelled {', '.join(foreign_labels)}, and whyldr has no record of them. "
            "Nothing was written. To recommend from them, run `whyldr init --from-neo4j`. "
            "Otherwise use other labels or another database, or delete those nodes."
        )
    return new_types if schema.existing else list(schema.types)


def set_target(database: Database, names: Sequence[str]) -> Schema:
    """Each name is a metapath, or the type of a relation from users to items."""

    def store_target(transaction: Transaction, state: metadata.State) -> Schema:
        schema = replace_target(state.require_schema(), names)
        metadata.update_state(transaction, schema=metadata.encode_schema(schema))
        return schema

    return metadata.run_locked(database, store_target)


def draft_from_neo4j(database: Database) -> str:
    return draft_graph(*discovery.discover(database))
