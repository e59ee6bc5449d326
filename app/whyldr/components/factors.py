"""A low-rank view of all of the items' relations at once."""

from functools import partial, reduce

import numpy as np
from scipy.sparse import csr_array, hstack

from whyldr.components.base import Component, Trail
from whyldr.graph.graph import Graph, cache_on_graph
from whyldr.linalg import solvers, sparse
from whyldr.linalg.blocks import map_blocks
from whyldr.schema.schema import Schema
from whyldr.scoring.evidence import read_step
from whyldr.scoring.expressions import Add, Expression, FoldIn, Function, Multiply, Transform
from whyldr.scoring.scorers import FactorScorer
from whyldr.tasks import ITEMS


class Factors(Component, frozen=True):
    """Implicit ALS (Hu, Koren and Volinsky, 2008) on the items' links over every profile. Shape: items × `rank`.

    score(u, i) = max(0, x · item i's factors), where x is folded in from u's items.
    """

    method = "factors"
    description = "How well it fits the broad patterns of taste in your own items."
    is_joint = True

    rank: int = 64
    absent_weight: float = 0.015  # of a missing link, where one that exists has 1
    penalty: float = 3.0
    epoch_count: int = 4
    iteration_count: int = 6  # of each row's solver

    def fit_scorer(self, graph: Graph) -> FactorScorer:
        shared = self.model_copy(update={"path": "", "task": ITEMS, "half_life": None, "feedback": "liked"})
        item_factors, item_evidence = _fit_factors(graph, shared)
        evidence = self.read_evidence(graph, self.parse_path(graph.schema)[0])
        return FactorScorer.build(FoldIn(evidence, item_factors, self.iteration_count), item_factors, item_evidence)

    def list_trails(self, schema: Schema) -> list[Trail]:
        return [(self.parse_path(schema), (step, step.reversed())) for (step,) in self.parse_profiles(schema)]

    def whiten_factors(self, factors: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """In this basis the missing links and the penalty together cost |x|², so a row needs only its own links."""
        gram = self.absent_weight * (factors.T @ factors).astype(np.float64) + self.penalty * np.eye(self.rank)
        values, vectors = np.linalg.eigh(gram)
        whitening = ((vectors / np.sqrt(values)) @ vectors.T).astype(np.float32)
        return factors @ whitening, whitening

    def solve_rows(self, links: csr_array, basis: np.ndarray, whitening: np.ndarray) -> np.ndarray:
        solve_block = partial(_solve_block, links, basis, self.iteration_count)
        return np.concatenate(map_blocks(solve_block, links.shape[0])) @ whitening


@cache_on_graph
def _fit_factors(graph: Graph, config: Factors) -> tuple[np.ndarray, Expression]:
    """The items' factors, and the expression that gives a new item's."""
    steps = [step for (step,) in config.parse_profiles(graph.schema)]
    links = sparse.binarize(hstack([graph.get_step_matrix(step) for step in steps], format="csr"))
    reverse_links = links.T.tocsr()
    factors = np.random.default_rng(0).standard_normal((links.shape[0], config.rank), np.float32) * np.float32(0.01)
    for _ in range(config.epoch_count):
        feature_factors, whitening = config.whiten_factors(
            config.solve_rows(reverse_links, *config.whiten_factors(factors))
        )
        factors = config.solve_rows(links, feature_factors, whitening)
    item_factors, item_whitening = config.whiten_factors(factors)
    own_links: list[Expression] = [read_step(graph, step) for step in steps]
    binary_links = Transform(
        reduce(lambda left, right: Add(left, right, left.get_width()), own_links), Function.POWER, 0
    )
    folded = FoldIn(binary_links, feature_factors, config.iteration_count)
    return item_factors, Multiply(folded, csr_array(whitening @ item_whitening))


def _solve_block(links: csr_array, basis: np.ndarray, iteration_count: int, rows: np.ndarray) -> np.ndarray:
    return solvers.fold_in_rows(sparse.get_arrays(links[rows]), basis, iteration_count)
