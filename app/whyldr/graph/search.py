"""Finding nodes by any part of their name, with one scan of a flat buffer."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice

import numpy as np

from whyldr.graph.graph import Graph
from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.strings import StringArray
from whyldr.metapath import parser
from whyldr.schema.schema import normalize_text

_ACCENTS = re.compile("[\u0300-\u036f]")
# Unicode does not decompose these.
_BASE_LETTERS = str.maketrans({"ø": "o", "ł": "l", "đ": "d", "ð": "d", "\u0131": "i", "æ": "ae", "œ": "oe"})


@dataclass(frozen=True, eq=False)
class NameIndex:
    """Normalized names between line breaks, highest degree first."""

    label: str
    lines: StringArray
    rows: np.ndarray  # of each line

    @classmethod
    def build(cls, graph: Graph, label: str) -> NameIndex:
        degrees, nodes = np.zeros(graph.count_nodes(label)), graph.nodes[label]
        for hop, *onward in parser.list_routes(graph.schema):
            if hop.start == label and not onward:
                degrees += np.diff(graph.get_hop_events(hop).offsets)
        rows = np.argsort(-degrees, kind="stable").astype(np.int32)
        lines = (_format_line(nodes.names[row] or nodes.ids[row]) for row in rows.tolist())
        return cls(label, StringArray.encode(lines), rows)

    def search_rows(self, graph: GraphOverlay, text: str, count: int) -> list[int]:
        """The node with that id, then whole names, those that start with `text`, that hold it, and that hold its words.

        Accents are ignored.
        """
        normalized, deleted = normalize_text(text), graph.deleted_rows[self.label]
        changed_lines = {row: _strip_accents(line) for row, line in _get_changed_lines(graph, self.label).items()}
        groups = [[graph.find_row(self.label, normalized if graph.schema.get_type(self.label).folded else text)]]
        query = _strip_accents(normalized)
        words = sorted(re.findall(r"\w+", query), key=len, reverse=True)  # the longest is likely the rarest
        for needles in ([f"\n{query}\n"], [f"\n{query}"], [query], words or [query]):
            unchanged = (row for row in self._scan_lines(*needles) if row not in changed_lines and row not in deleted)
            changed = (row for row, line in changed_lines.items() if all(needle in line for needle in needles))
            groups += [list(islice(unchanged, count)), list(changed)]
        return list(dict.fromkeys(row for row in chain(*groups) if row is not None and row not in deleted))[:count]

    def find_named_rows(self, graph: GraphOverlay, name: str) -> list[int]:
        """The nodes with this whole name."""
        line = _format_line(name)
        rows = {*self._rows_by_line.get(line, ()), *_index_changed_names(graph, self.label).get(line, ())}
        rows -= graph.deleted_rows[self.label]
        return sorted(row for row in rows if _format_line(graph.get_name(self.label, row)) == line)

    @cached_property
    def _rows_by_line(self) -> dict[str, list[int]]:
        return _group_rows(zip(self.rows.tolist(), self.lines, strict=True))

    @cached_property
    def _unaccented_lines(self) -> StringArray:
        is_ascii = self.lines.utf8.max(initial=0) < 128
        return self.lines if is_ascii else StringArray.encode(map(_strip_accents, self.lines))

    def _scan_lines(self, needle: str, *other_needles: str) -> Iterator[int]:
        """The rows whose lines hold every needle."""
        lines, pattern, start = self._unaccented_lines, re.compile(re.escape(needle.encode())), 0
        while start < lines.offsets[-1] and (match := pattern.search(lines.utf8.data, start)):
            index = int(lines.offsets.searchsorted(match.start(), "right")) - 1
            if all(other in lines[index] for other in other_needles):
                yield int(self.rows[index])
            start = lines.offsets[index + 1]


def _strip_accents(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFD", text))).translate(_BASE_LETTERS)


def _format_line(name: str) -> str:
    return f"\n{normalize_text(name)}\n"


def _group_rows(lines: Iterable[tuple[int, str]]) -> dict[str, list[int]]:
    rows = defaultdict(list)
    for row, line in lines:
        rows[line].append(row)
    return rows


def _get_changed_lines(graph: GraphOverlay, label: str) -> dict[int, str]:
    rows = {*graph.get_changed_names(label).copy(), *range(graph.base.count_nodes(label), graph.count_nodes(label))}
    return {row: _format_line(graph.get_name(label, row)) for row in sorted(rows)}


def _index_changed_names(graph: GraphOverlay, label: str) -> dict[str, list[int]]:
    return graph.get_cached(("names", label), lambda: _group_rows(_get_changed_lines(graph, label).items()), label)
