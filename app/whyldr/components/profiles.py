"""Weighted profiles along metapaths, and neighbor searches whose cost does not grow with the graph."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.sparse import csr_array

from whyldr.components.base import read_decayed_step
from whyldr.graph.graph import Graph, cache_on_graph
from whyldr.linalg import sparse
from whyldr.metapath import parser
from whyldr.metapath.path import Metapath
from whyldr.scoring.evidence import add_context_tags
from whyldr.scoring.expressions import Add, Expression, Function, Multiply, OwnRow, Transform
from whyldr.scoring.program import evaluate_all_rows


@dataclass(frozen=True)
class ProfileSpec:
    """A profile is log(1 + walks) · log(1 + n / (1 + frequency)) over a step's ends, with a norm of 1.

    Along a longer path it is the sum of the profiles of the first step's ends. Several paths are concatenated, so
    that their cosines are averaged.
    """

    paths: tuple[Metapath, ...]
    direct_limit: int  # entries in a profile of one step
    summed_limit: int  # in a longer one
    half_life: str | None = None


@cache_on_graph
def build_profile(graph: Graph, spec: ProfileSpec) -> Expression:
    if len(spec.paths) > 1:
        vector, *others = (build_profile(graph, replace(spec, paths=(path,))) for path in spec.paths)
        for other in others:
            vector = Add(vector, other, offset=vector.get_width())
        return Transform(vector, Function.NORMALIZE, 2)
    (path,) = spec.paths
    step = path[0]
    vector = read_decayed_step(graph, step, spec.half_life)
    if step.start == step.end and not step.is_derived:  # or two linked nodes would have nothing in common
        vector = Add(vector, OwnRow(graph.count_nodes(step.end)))
    vector = Transform(vector, Function.LOG)
    if len(path) > 1:
        onward = compute_profiles(graph, replace(spec, paths=(path[1:],), half_life=None))
        vector = add_context_tags(graph, Multiply(vector, onward, spec.summed_limit), path)
    else:
        rarity = np.log1p(graph.count_nodes(step.start) / (1 + graph.get_degrees(step.reversed())))
        vector = Multiply(vector, sparse.build_diagonal(rarity), spec.direct_limit)
    return Transform(vector, Function.NORMALIZE, 2)


@cache_on_graph
def compute_profiles(graph: Graph, spec: ProfileSpec) -> csr_array:
    """nodes × features."""
    return evaluate_all_rows(build_profile(graph, spec), graph, spec.paths[0][0].start)


@cache_on_graph
def build_postings(graph: Graph, spec: ProfileSpec, limit: int, only_taken_items: bool = False) -> csr_array:
    """features × nodes, with the `limit` strongest nodes of each feature."""
    profiles = compute_profiles(graph, spec)
    if only_taken_items:
        is_taken = graph.get_degrees(parser.get_target(graph.schema).reversed()) > 0
        profiles = sparse.filter_entries(profiles, np.repeat(is_taken, np.diff(profiles.indptr)))
    return sparse.keep_largest_magnitudes(profiles.T.tocsr(), limit)
