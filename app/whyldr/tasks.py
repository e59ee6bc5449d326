"""What can be recommended on a schema. A task carries its own policy, so no other module branches on its name."""

from dataclasses import dataclass
from functools import lru_cache, partial

from whyldr.metapath import parser
from whyldr.metapath.path import Hop, Step
from whyldr.schema.schema import Schema

ITEMS, VISIT, NEW_ITEMS, REPEAT = "items", "visit", "new-items", "repeat"
SIMILAR, TAGS, USERS = "similar", "tags", "users"


@dataclass(frozen=True)
class Task:
    name: str
    target: Step
    seen: Step | None
    query_label: str  # the type of the nodes that lists are for
    is_primary: bool = False  # presets and an admin's metapaths apply to it, and discovery tries every method
    is_temporal: bool = False  # where events have times, it is validated on later ones and falls back on trending
    is_relative: bool = True  # a term's scale depends on the query's best score
    has_stored_lists: bool = False
    merges_new_items: bool = False  # items that no user has are scored by the terms of NEW_ITEMS
    compares_items: bool = False  # the query is an item, and the list holds others like it
    lists_own_items: bool = False  # the candidates are the user's own items, and a score is a probability
    lists_new_items: bool = False  # the candidates are the items that no user has
    reads_visit: bool = False  # the evidence is the query's context nodes, and examples are cut from visits
    default_logit_scale: float = 14  # a typical calibrated value, for α that validation has not measured
    holds_out_rows: bool = False  # a validation query loses all of its pairs, as a post being written has no tags


@lru_cache(maxsize=64)
def get_tasks(schema: Schema) -> dict[str, Task]:
    target, seen = parser.get_target(schema), parser.get_seen(schema)
    item_task = partial(Task, target=target, seen=seen, query_label=target.start, is_temporal=True)
    tasks = [item_task(ITEMS, is_primary=True, has_stored_lists=True, merges_new_items=True)]
    if target.start != target.end:
        tasks += [
            item_task(VISIT, is_relative=False, merges_new_items=True, reads_visit=True, default_logit_scale=40),
            item_task(NEW_ITEMS, is_relative=False, lists_new_items=True),
            item_task(REPEAT, seen=None, is_relative=False, lists_own_items=True),
            item_task(SIMILAR, seen=None, query_label=target.end, has_stored_lists=True, compares_items=True),
        ]
    for kind in schema.annotations:
        if kind.tag and (kind.user, kind.resource) == (target.start, target.end):
            step = Step(((Hop(kind.list_relations()[2]),),))
            tasks.append(Task(TAGS, step, step, step.start, holds_out_rows=True))
    for relation in schema.relations:
        if relation.source == relation.target == target.start != target.end:
            step = Step(((Hop(relation),),))
            tasks.append(Task(USERS, step, step, step.start))
    return {task.name: task for task in tasks}
