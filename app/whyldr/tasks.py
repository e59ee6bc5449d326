"""What can be recommended on a schema. Every task runs on the same components, with its own target."""

from dataclasses import dataclass, replace
from functools import lru_cache

from whyldr.metapath import parser
from whyldr.metapath.path import Hop, Step
from whyldr.schema.schema import Schema

ITEMS, NEW_ITEMS, REPEAT, SIMILAR, TAGS, USERS = "items", "new-items", "repeat", "similar", "tags", "users"


@dataclass(frozen=True)
class Task:
    name: str
    target: Step
    seen: Step | None
    query_label: str  # the type of the nodes that lists are for


@lru_cache(maxsize=64)
def get_tasks(schema: Schema) -> dict[str, Task]:
    target = parser.get_target(schema)
    items = Task(ITEMS, target, parser.get_seen(schema), target.start)
    tasks = [items]
    if target.start != target.end:
        tasks += [replace(items, name=NEW_ITEMS), replace(items, name=REPEAT, seen=None)]
        tasks.append(Task(SIMILAR, target, None, target.end))
    for kind in schema.annotations:
        if kind.tag and (kind.user, kind.resource) == (target.start, target.end):
            step = Step(((Hop(kind.relations()[2]),),))
            tasks.append(Task(TAGS, step, step, step.start))
    for relation in schema.relations:
        if relation.source == relation.target == target.start != target.end:
            step = Step(((Hop(relation),),))
            tasks.append(Task(USERS, step, step, step.start))
    return {task.name: task for task in tasks}
