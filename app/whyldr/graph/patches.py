"""The pairs of one hop that were written since the base graph, packed so that a million events take 18 MB."""

import struct
from collections.abc import Iterable, Sequence
from itertools import chain, repeat

import numpy as np

from whyldr.graph.events import EventTable
from whyldr.linalg import sparse

type PatchEvent = tuple[float, float, int]  # value, time, feedback
EVENT_COLUMNS = ("value", "time", "feedback")
# A record's kind. The first record of a write replaces all earlier events of its pair.
_FURTHER_EVENT, _FIRST_EVENT, _NO_EVENT = range(3)
_RECORD = struct.Struct("<ifdbb")
_RECORD_TYPE = np.dtype([("node", "<i4"), ("value", "<f4"), ("time", "<f8"), ("feedback", "i1"), ("kind", "i1")])
MIN_COMPACTED_BYTES = 4_096


class HopPatches:
    """An append-only buffer for each row. One thread writes, and a reader copies a buffer, so it needs no lock."""

    def __init__(self) -> None:
        self._buffers: dict[int, bytearray] = {}
        self._size_limits: dict[int, int] = {}  # of the buffers that have been compacted

    def set_pairs(self, pairs: Iterable[tuple[int, int, Sequence[PatchEvent]]]) -> None:
        """Each is a row, a node, and all of their events."""
        buffers = self._buffers
        for row, node, events in pairs:
            if (buffer := buffers.get(row)) is None:
                buffer = buffers[row] = bytearray()
            buffer += _RECORD.pack(node, *events[0], _FIRST_EVENT) if len(events) == 1 else _pack_pair(node, events)
            if len(buffer) > MIN_COMPACTED_BYTES and len(buffer) > self._size_limits.get(row, 0):
                buffers[row] = bytearray().join(_pack_pair(*pair) for pair in self.get_pairs(row).items())
                self._size_limits[row] = 2 * len(buffers[row])

    def get_pairs(self, row: int) -> dict[int, list[PatchEvent]]:
        """By node, the current events of the row's patched pairs. A deleted pair has none."""
        pairs: dict[int, list[PatchEvent]] = {}
        for node, value, time, feedback, kind in _RECORD.iter_unpack(bytes(self._buffers.get(row, b""))):
            if kind == _FURTHER_EVENT:
                pairs[node].append((value, time, feedback))
            else:
                pairs[node] = [(value, time, feedback)] if kind == _FIRST_EVENT else []
        return pairs

    def patch_table(self, table: EventTable, rows: np.ndarray) -> EventTable:
        """`table` holds the base graph's events of the `rows`."""
        buffers = [bytes(self._buffers.get(row, b"")) for row in rows.tolist()] if self._buffers else []
        if not any(buffers):
            return table
        records = np.frombuffer(b"".join(buffers), _RECORD_TYPE)
        counts = np.fromiter(map(len, buffers), np.int64, len(buffers)) // _RECORD.size
        indices = np.concatenate([table.get_rows(), np.repeat(np.arange(len(rows)), counts)])
        nodes = np.concatenate([table.nodes, records["node"]])
        kinds = np.concatenate([np.full(len(table.nodes), _FURTHER_EVENT, np.int8), records["kind"]])
        keys = sparse.encode_pairs(indices, nodes)
        order = keys.argsort(kind="stable")
        keys, kinds = keys[order], kinds[order]
        write_counts = (kinds != _FURTHER_EVENT).cumsum()
        is_latest_write = write_counts == write_counts[keys.searchsorted(keys, "right") - 1]
        order = order[is_latest_write & (kinds != _NO_EVENT)]
        columns = {name: np.concatenate([table[name], records[name]])[order] for name in EVENT_COLUMNS}
        return EventTable.build(indices[order], nodes[order], len(rows), **columns)


def _pack_pair(node: int, events: Sequence[PatchEvent]) -> bytes:
    if not events:
        return _RECORD.pack(node, 0, 0, 0, _NO_EVENT)
    kinds = chain([_FIRST_EVENT], repeat(_FURTHER_EVENT))
    return b"".join([_RECORD.pack(node, *event, kind) for event, kind in zip(events, kinds, strict=False)])
