"""Migrating a model of format 1. Only this module knows that format.

Its directory holds the graph that it was trained on. The components are fitted again from that, with the
hyperparameters that were then built in, and keep their α.
"""

import json
import shutil
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter
from scipy.sparse import csr_array

from whyldr.graph.events import EventTable
from whyldr.graph.graph import Graph
from whyldr.graph.nodes import NodeTable, PropertyColumn
from whyldr.graph.strings import StringArray
from whyldr.linalg import sparse
from whyldr.model.records import ComponentRecord
from whyldr.model_files import tree
from whyldr.schema.schema import Schema

MIGRATED_DIRECTORY = "format-2"  # inside the old one, whose files go only once this is whole
_PROFILE_LIMITS = {"direct_limit": 500, "summed_limit": 100, "posting_limit": 1_000}
_RIDGE = {"penalty": 1.0, "iteration_count": 5}
_HYPERPARAMETERS: dict[str, dict[str, Any]] = {
    "popular": {"is_gated": False},
    "walk": {"row_limit": 1_000, "frontier_limit": 100},
    "peers": _PROFILE_LIMITS | {"k": 100, "exponent": 4},
    "item-peers": _PROFILE_LIMITS | {"k": 100, "row_limit": 1_000, "exponent": 2},
    "user-ridge": _PROFILE_LIMITS | _RIDGE | {"k": 200, "row_limit": 1_000},
    "item-ridge": _PROFILE_LIMITS | _RIDGE | {"k": 100, "row_limit": 1_000},
    "user-knn": {"k": 50},
    "item-knn": {"k": 50},
    "factors": {"rank": 64, "absent_weight": 0.015, "penalty": 3.0, "epoch_count": 4, "iteration_count": 6},
}
MIN_WEIGHT = 1e-20  # an edge of weight 0 counted as liking


def upgrade_records(records: Sequence[ComponentRecord]) -> tuple[ComponentRecord, ...]:
    """A record of format 1 has no hyperparameters, and its `k` is 0 for the method's own number."""

    def upgrade_record(record: ComponentRecord) -> ComponentRecord:
        settings = {"half_life": None} | _HYPERPARAMETERS.get(record.method, {})
        default_k = settings.pop("k", 0)
        return record.model_copy(update={"hyperparameters": settings, "k": default_k and (record.k or default_k)})

    return tuple(record if record.hyperparameters else upgrade_record(record) for record in records)


def read_graph(directory: Path) -> Graph:
    """Raises DamagedFilesError. The release wrote no checksums, so the structure is checked."""

    def decode(value: dict[str, Any]) -> Any:
        if "npy" in value:
            return tree.map_array(directory / f"{value['npy']}.npy")
        if "csr" in value:
            matrix = csr_array(tuple(value["csr"]), shape=tuple(value["shape"]))
            _check_offsets(matrix.indptr, len(value["csr"][0]))
            matrix.check_format(full_check=True)
            return matrix
        if "texts" in value:
            strings = StringArray(*value["texts"])
            _check_offsets(strings.offsets, len(strings.utf8))
            str(strings.utf8.data, "utf-8")
            return strings
        return dict(value["dict"])

    with tree.report_damage(directory):
        if (directory / tree.CHECKSUM_FILE).exists():
            tree.verify_checksums(directory)
        index = dict(json.loads((directory / tree.INDEX_FILE).read_text())["tree"]["dict"])
        snapshot = json.loads(json.dumps(index["snapshot"]), object_hook=decode)
        schema = TypeAdapter(Schema).validate_json(snapshot["schema"])
        nodes = {label: _convert_nodes(snapshot, label) for label in schema.labels}
        events = {}
        for relation in schema.relations:
            edges = snapshot["edges"][relation.name]
            if (
                edges.shape != (len(nodes[relation.source].ids), len(nodes[relation.target].ids))
                or not edges.has_canonical_format
            ):
                raise ValueError(f"the matrix of {relation.name} has the wrong shape, or repeats an entry")
            rows, values = sparse.get_entry_rows(edges.indptr), np.maximum(edges.data, MIN_WEIGHT)
            events[relation.name] = EventTable.build(rows, edges.indices, edges.shape[0], value=values)
        return Graph(schema, nodes, events, snapshot["position"], snapshot["logged"])


def delete_files(directory: Path) -> None:
    """Those of format 1, and the drafts of killed migrations. The index goes last, as it marks unfinished work."""
    for draft_directory in directory.glob(f"*{MIGRATED_DIRECTORY}.*"):
        shutil.rmtree(draft_directory, ignore_errors=True)
    for path in [*directory.glob("*.npy"), directory / tree.CHECKSUM_FILE, directory / tree.INDEX_FILE]:
        path.unlink(missing_ok=True)


def _convert_nodes(snapshot: dict[str, Any], label: str) -> NodeTable:
    ids, properties = snapshot["ids"][label], {}
    for name, rows in snapshot["flags"].get(label, {}).items():
        values = np.full(len(ids), np.nan)
        values[rows] = 1
        properties[name] = PropertyColumn("boolean", values, StringArray.encode([]))
    if not all(left < right for left, right in pairwise(ids)):
        raise ValueError(f"the ids of {label} are not in order")
    return NodeTable(ids, snapshot["names"][label], properties)


def _check_offsets(offsets: np.ndarray, length: int) -> None:
    if offsets[0] != 0 or offsets[-1] != length or (offsets[1:] < offsets[:-1]).any():
        raise ValueError(f"offsets do not ascend from 0 to {length:,}")
