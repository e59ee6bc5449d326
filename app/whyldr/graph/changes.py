"""A batch of writes of one kind, as columns. Loads, HTTP writes and the change log all use it."""

from dataclasses import dataclass
from typing import Any, Literal

Action = Literal["nodes", "name nodes", "edges", "annotations", "delete nodes", "delete edges"]


@dataclass(frozen=True)
class Change:
    """Applying a change twice is the same as applying it once.

    - `nodes`: `id`, `properties`. `delete nodes`: `id`.
    - `edges`: `source`, `target`, and maybe `weight`, `time` and `basket`. A row is an event. In the log, a pair's
      rows are all of its events. Outside it, `sent_time` is as in `events.pairs.Event`.
    - `delete edges`: `source`, `target`.
    - `annotations`: `user`, `resource`, `tags`, and maybe `time`. In the log, `tags` are the added ones and
      `time` is the resulting one.
    - `name nodes`: `id`, `name`. It names the nodes that exist and have no name, and is logged as `nodes`.
    """

    action: Action
    name: str  # a label, or a relation's name
    columns: dict[str, list[Any]]
    # In the log, for events from users to items. A model whose schema lacks their relation can serve them by these.
    relation_type: str | None = None
    is_dislike: bool = False

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))
