"""The second stage: boosts and rotation, each a factor on the likelihood that an item is taken."""

import math
from collections.abc import Mapping
from functools import partial

import numpy as np

from whyldr.lists.candidates import Adjustment, Candidates
from whyldr.lists.context import ListContext
from whyldr.lists.references import MIN_FACTOR, resolve_reference


def adjust_candidates(
    context: ListContext, candidates: Candidates, exposures: Mapping[str, float] | None
) -> Candidates:
    """`exposures` counts, by item id, the recent lists that showed the item to this user in vain."""
    options, scale, adjustment = context.options, candidates.source.logit_scale, None
    if options.boost or options.boost_by:
        names = [("boost", text) for text in options.boost] + [
            ("boost_by", name) for name in [options.boost_by] if name
        ]
        parts = [resolve_reference(context.catalog, context.label, name, text) for name, text in names]
        adjustment = context.catalog.get_combined(
            scale, parts, partial(_combine_boosts, names, parts, scale), context.label
        )
    if options.rotation and exposures:
        log_factors = {**(adjustment.log_factors if adjustment else {}), "rotation": _rotate_items(context, exposures)}
        adjustment = _build_adjustment(log_factors, scale)
    return Candidates(candidates.graph, candidates.source, candidates.mask, adjustment) if adjustment else candidates


def _combine_boosts(
    names: list[tuple[str, str]], parts: list[np.ndarray | None], scale: float | None
) -> Adjustment | None:
    vectors: dict[str, list[np.ndarray]] = {}
    for (option, _), vector in zip(names, parts, strict=True):
        if vector is not None and vector.any():
            vectors.setdefault(option, []).append(vector)
    return _build_adjustment({name: _sum_vectors(group) for name, group in vectors.items()}, scale) if vectors else None


def _rotate_items(context: ListContext, exposures: Mapping[str, float]) -> np.ndarray:
    """The factor is (1 − rotation) ^ exposure², as one ignored showing says little and three say much."""
    catalog, label = context.catalog, context.label
    exposures_by_row = {
        row: count for id, count in exposures.items() if (row := catalog.find_row(label, id)) is not None
    }
    log_factors, counts = np.zeros(catalog.graph.count_nodes(label) + 1), np.array(list(exposures_by_row.values()))
    log_base = math.log(max(1 - context.options.rotation, MIN_FACTOR))
    log_factors[list(exposures_by_row)] = np.maximum(log_base * counts**2, math.log(MIN_FACTOR))
    return log_factors


def _build_adjustment(log_factors: Mapping[str, np.ndarray], scale: float | None) -> Adjustment:
    total = _sum_vectors(list(log_factors.values()))
    offsets = (total / scale).astype(np.float32) if scale else None
    return Adjustment(log_factors, total, math.exp(total.max()), offsets)


def _sum_vectors(vectors: list[np.ndarray]) -> np.ndarray:
    size = min(map(len, vectors))
    return sum((vector[:size] for vector in vectors[1:]), vectors[0][:size])
