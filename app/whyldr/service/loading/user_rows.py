"""A source's rows of erased and of merged users."""

from dataclasses import replace

import polars as pl

from whyldr.events.contents import Contents
from whyldr.events.merging import merge_events
from whyldr.graph.changes import Action, Change
from whyldr.service.loading.source_tables import list_node_ids
from whyldr.store.connection.database import Database
from whyldr.store.data.live_writes import ProtectedKeys
from whyldr.store.records import erasures, identities, metadata


def resolve_user_rows(database: Database, contents: Contents, deleted: ProtectedKeys) -> Contents:
    """Skips the rows of erased users, and moves those of merged users to their new ids. Notes count both.

    A merged user's own properties are skipped, and so are the rows that are `deleted` under the old id.
    """
    schema, state = contents.schema, metadata.read_state(database)
    if not (columns := list_node_ids(contents).get(erasures.get_user_label(schema) or "")):
        return contents
    ids = pl.concat(columns).unique().to_list()
    if not (new_ids := database.read(lambda transaction: identities.resolve_users(transaction, state, ids))):
        return contents
    erased_ids = [id for id, new_id in new_ids.items() if new_id is None]
    merged_ids = {id: new_id for id, new_id in new_ids.items() if new_id is not None}
    counts = {"Skipped rows of erased users": 0, "Rows of merged users, which follow their new ids": 0}
    erased_key, merged_key = counts

    def resolve_table(action: Action, name: str, table: pl.DataFrame) -> pl.DataFrame:
        if not (names := erasures.list_user_columns(schema, action, name)):
            return table
        remaining = table.filter(~pl.any_horizontal(pl.col(names).is_in(erased_ids)))
        counts[erased_key] += len(table) - len(remaining)
        is_merged = pl.any_horizontal(pl.col(names).is_in(list(merged_ids)))
        moved, remaining = remaining.filter(is_merged), remaining.filter(~is_merged)
        if action == "nodes" or moved.is_empty():
            return remaining
        is_deleted = pl.Series(deleted.find_conflicts(Change(action, name, moved.to_dict(as_series=False))))
        moved = moved.filter(~is_deleted).with_columns(pl.col(names).replace(merged_ids))
        counts[merged_key] += len(moved)
        if action == "annotations":
            return _merge_posts(pl.concat([remaining, moved]))
        moved = moved.filter(pl.col("source") != pl.col("target")) if len(names) == 2 else moved
        return merge_events(schema.get_relation(name), pl.concat([remaining, moved]))

    resolved = replace(
        contents,
        nodes=[(label, resolve_table("nodes", label, table)) for label, table in contents.nodes],
        edges=[(relation, resolve_table("edges", relation.name, table)) for relation, table in contents.edges],
        annotations=[(kind, resolve_table("annotations", kind.label, table)) for kind, table in contents.annotations],
    )
    return replace(resolved, notes=contents.notes + [f"{text}: {count:,}." for text, count in counts.items() if count])


def _merge_posts(posts: pl.DataFrame) -> pl.DataFrame:
    tags = pl.col("tags").explode().drop_nulls().unique(maintain_order=True)
    time = pl.selectors.by_name("time", require_all=False).max()
    return posts.group_by("user", "resource", maintain_order=True).agg(tags, time)
