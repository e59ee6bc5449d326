"""What each user was shown lately and did not take, for `rotation`."""

import threading
from collections import OrderedDict, defaultdict

import orjson

from whyldr.experiments.attribution import DAY_SECONDS

HALF_LIFE_SECONDS = 7 * DAY_SECONDS
WINDOW_SECONDS = 4 * HALF_LIFE_SECONDS
MAX_ENTRIES_PER_USER = 50  # lists in each scenario, and items taken
MAX_BYTES = 128_000_000
ENTRY_BYTES = 300  # of Python's objects, besides the items' ids

type Entry = tuple[float, int, bytes]  # a list's time, offset and items as JSON


class ExposureIndex:
    """Thread safe. Adding an entry twice changes nothing. Past `MAX_BYTES`, the longest inactive users are evicted."""

    def __init__(self) -> None:
        # By scenario and user, then by list id. What a user took is under the scenario None, by item.
        self._entries: OrderedDict[tuple[str | None, str], dict[str, Entry]] = OrderedDict()
        self._aliases: dict[str, frozenset[str]] = {}
        self._lock = threading.Lock()
        self.size = 0

    def add_list(self, time: float, id: str, user: str, scenario: str | None, offset: int, items: bytes) -> None:
        with self._lock:
            if (entries := self._entries.get(key := (scenario, user))) is None:
                entries = self._entries[key] = {}
            else:
                self._entries.move_to_end(key)
            if id not in entries:
                self.size += ENTRY_BYTES + len(items)
            elif entries[id][0] >= time:
                return
            entries[id] = time, offset, items
            if len(entries) > MAX_ENTRIES_PER_USER:
                self.size -= ENTRY_BYTES + len(entries.pop(min(entries, key=entries.__getitem__))[2])
            while self.size > MAX_BYTES:
                self.size -= sum(ENTRY_BYTES + len(entry[2]) for entry in self._entries.popitem(False)[1].values())

    def add_event(self, time: float, user: str, item: str) -> None:
        """A click or a target event, which cancels the item's earlier exposures."""
        self.add_list(time, item, user, None, 0, b"")

    def add_merge(self, user: str, new_user: str) -> None:
        aliases = frozenset({user, new_user, *self._aliases.get(user, ()), *self._aliases.get(new_user, ())})
        self._aliases |= dict.fromkeys(aliases, aliases)

    def get_exposures(self, scenario: str, user: str, now: float, is_first_page: bool = True) -> dict[str, float]:
        """By item, the number of showings, each halved every `HALF_LIFE_SECONDS`.

        A later page gets what the user's latest first page got, so that the pages are disjoint.
        """
        aliases = self._aliases.get(user, (user,))
        with self._lock:
            lists = [entry for id in aliases for entry in self._entries.get((scenario, id), {}).values()]
            events = [pair for id in aliases for pair in self._entries.get((None, id), {}).items()]
        if not is_first_page:
            now = max((time for time, offset, _ in lists if not offset), default=now)
            lists = [entry for entry in lists if entry[0] < now]
        event_times = {item: time for item, (time, _, _) in sorted(events) if time < now}
        exposures: dict[str, float] = defaultdict(float)
        for time, _, items in lists:
            if now - time < WINDOW_SECONDS:
                weight = 0.5 ** ((now - time) / HALF_LIFE_SECONDS)
                for item in orjson.loads(items):
                    if item not in event_times or event_times[item] < time:
                        exposures[item] += weight
        return dict(exposures)
