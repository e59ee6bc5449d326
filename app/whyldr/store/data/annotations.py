"""Writing posts: a node each, with edges from its user and to its resource and tags."""

import time

from whyldr.graph.changes import Change, Columns, select_rows
from whyldr.metapath.cypher import format_hop, format_id, quote
from whyldr.metapath.path import Hop
from whyldr.schema.schema import AnnotationKind, build_annotation_id
from whyldr.store.data.statements import Writer, assign_indices, encode_keys, encode_time

CAPTION = "post"  # every post's `name`, which Neo4j Browser shows in place of its id


def put_annotations(writer: Writer, label: str, columns: Columns) -> Columns | None:
    """A post gains tags and keeps its latest time. A live write with no time is stamped if it changes the post."""
    writer.schema.require_writable(label)
    kind = next(kind for kind in writer.schema.annotations if kind.label == label)
    default_time = time.time() if kind.timed and not writer.is_load else None
    posts = _merge_posts(columns)
    stored = _read_posts(writer, kind, f"UNWIND $ids AS id {writer.format_match('post', label, 'id')}", ids=posts["id"])
    new_rows, changed_rows = [], []
    for row, (id, tags, new_time) in enumerate(zip(posts["id"], posts["tags"], posts["time"], strict=True)):
        if id not in stored:
            new_rows.append(row)
            posts["time"][row] = default_time if new_time is None else new_time
            continue
        _, stored_tags, stored_time = stored[id]
        posts["tags"][row] = added_tags = [tag for tag in tags if tag not in stored_tags]
        posts["time"][row] = _get_latest(stored_time, default_time if new_time is None and added_tags else new_time)
        if added_tags or posts["time"][row] != stored_time:
            changed_rows.append(row)
    for rows, are_new in ((new_rows, True), (changed_rows, False)):
        if rows:
            _write_posts(writer, kind, select_rows(posts, rows), are_new)
    del posts["id"]
    return select_rows(posts, new_rows + changed_rows) if new_rows or changed_rows else None


def copy_annotations(writer: Writer, kind: AnnotationKind, old_user: str, new_user: str) -> Change | None:
    """Adds one user's posts to another's. Returns what to log."""
    match = f"{writer.format_match('user', kind.user, '$id')} MATCH (user){format_hop(Hop(kind.list_relations()[0]))}"
    match += f"(post:{quote(kind.label)})"
    if not (posts := _read_posts(writer, kind, match, id=writer.get_keys(kind.user, [old_user])[0])):
        return None
    resources, tags, times = map(list, zip(*posts.values(), strict=True))
    rows = {"user": [new_user] * len(posts), "resource": resources, "tags": tags, "time": times}
    columns = put_annotations(writer, kind.label, rows)
    return Change("annotations", kind.label, columns) if columns else None


def _get_latest(first: float | None, second: float | None) -> float | None:
    return second if first is None else first if second is None else max(first, second)


def _merge_posts(columns: Columns) -> Columns:
    """A row a post, with its `id`."""
    posts: dict[str, list] = {}
    times = columns.get("time") or [None] * len(columns["user"])
    for user, resource, tags, new_time in zip(
        columns["user"], columns["resource"], columns["tags"], times, strict=True
    ):
        post = posts.setdefault(build_annotation_id(user, resource), [user, resource, [], None])
        post[2:] = list(dict.fromkeys(post[2] + tags)), _get_latest(post[3], new_time)
    users, resources, all_tags, all_times = map(list, zip(*posts.values(), strict=True))
    return {"id": list(posts), "user": users, "resource": resources, "tags": all_tags, "time": all_times}


def _read_posts(
    writer: Writer, kind: AnnotationKind, match: str, **parameters: object
) -> dict[str, tuple[str, list[str], float | None]]:
    """By id, the resource, tags and time of each `post` that the Cypher `match` binds."""
    user_relation, *relations = kind.list_relations()
    ends = (
        f"[(post){format_hop(hop)}(n) | {format_id('n', writer.schema.get_type(hop.end))}]"
        for hop in map(Hop, relations)
    )
    resources, tags = [*ends, "[]"][:2]
    text = f"""
        {match} MATCH (post)<-[edge:{quote(user_relation.type)}]-()
        RETURN collect([{format_id("post", writer.schema.get_type(kind.label))}, {resources}[0], {tags},
          edge.{quote(user_relation.time)}])"""
    return {id: (resource, tags, time) for id, resource, tags, time in writer.read_value(text, **parameters)}


def _write_posts(writer: Writer, kind: AnnotationKind, posts: Columns, are_new: bool) -> None:
    """`tags` are only those that a post lacks."""
    user_relation, resource_relation, *tag_relations = kind.list_relations()
    rows, merges = {"id": posts["id"], "time": list(map(encode_time, posts["time"]))}, []
    edge_type, time_property = quote(user_relation.type), quote(user_relation.time)
    if are_new:
        for name, label in (("user", kind.user), ("resource", kind.resource)):
            merges.append(writer.format_merge(f"{name}s", label))
            rows |= encode_keys(name, writer.get_keys(label, posts[name]))
        post = writer.format_node("post", kind.label, f"$rows.id[row], name: '{CAPTION}'")
        clauses = [
            "WITH *, users[$rows.user[row]] AS user, resources[$rows.resource[row]] AS resource",
            f"CREATE (user)-[:{edge_type} {{{time_property}: $rows.time[row]}}]->{post}",
            f"{format_hop(Hop(resource_relation))}(resource)",
        ]
    else:
        clauses = [
            writer.format_match("post", kind.label, "$rows.id[row]"),
            f"MATCH (post)<-[edge:{edge_type}]-() SET edge.{time_property} = $rows.time[row]",
        ]
    for relation in tag_relations:
        merges.append(writer.format_merge("tags", relation.target))
        indices: dict[str, int] = {}
        rows["tag"] = [assign_indices(tags, indices) for tags in posts["tags"]]
        rows["tags"] = writer.get_keys(relation.target, indices)
        clauses.append(
            f"FOREACH (tag IN [i IN $rows.tag[row] | tags[i]] | CREATE (post){format_hop(Hop(relation))}(tag))"
        )
    writer.run_statement("\n".join([*merges, "UNWIND range(0, size($rows.id) - 1) AS row", *clauses]), {"rows": rows})
