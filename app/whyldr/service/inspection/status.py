"""The store's state and its model versions, as `status` and the admin routes report them."""

from typing import Any

from whyldr.service.versions import registry, retention
from whyldr.settings import Settings
from whyldr.store.connection.database import Database
from whyldr.store.data.counts import count_elements
from whyldr.store.records import metadata


def summarize_version(version: registry.Version) -> dict[str, Any]:
    names = {"version", "created", "cause", "based_on", "by_hand", "manual_tasks", "rejection", "figures"}
    return {
        **version.model_dump(mode="json", include=names),
        **version.recipe.model_dump(mode="json", include={"preset", "seed", "budget", "removed"}),
        "added": [record.name for record in version.recipe.added],
        "activated": version.activated,
        "weights": version.get_weights(),
        "blends": {task: version.get_weights(task) for task in dict.fromkeys(record.task for record in version.parts)},
    }


def list_versions(database: Database) -> dict[str, Any]:
    all_versions = registry.read_versions(database)
    rejected = registry.find_rejected(all_versions)
    return {
        "active": metadata.read_state(database).active,
        "rejected": rejected and rejected.version,
        "models": list(map(summarize_version, all_versions)),
    }


def list_versions_with_retention(database: Database, settings: Settings) -> dict[str, Any]:
    """Also when each version is pruned, and when a rejected one is activated after all."""
    listing, prunings = list_versions(database), retention.predict_pruning(database, settings)
    listing["models"] = [
        model | {"pruning": prunings[model["version"]]._asdict()}
        for model in listing["models"]
        if model["version"] in prunings  # else it was pruned between the two reads
    ]
    if listing["rejected"]:
        active, rejected = registry.require_active(database), registry.get_version(database, listing["rejected"])
        listing["rejection_deadline"] = retention.get_rejection_deadline(active, rejected, settings)
    return listing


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
