"""Which of a user's own items to cite for each listed item: the most similar one that raises its score.

It reads the terms' own matrices and scores nothing again, so a stored list stays cheap.
"""

from dataclasses import replace
from weakref import WeakKeyDictionary

import numpy as np

from whyldr.graph.overlay import GraphOverlay
from whyldr.graph.query import Query
from whyldr.linalg import kernels, solvers
from whyldr.linalg.compiled import Kernel
from whyldr.metapath import parser
from whyldr.ownership import get_personal_labels
from whyldr.scoring.blend import Blend, Term
from whyldr.scoring.evidence import read_step
from whyldr.scoring.interpreter import run_instructions
from whyldr.scoring.program import Program
from whyldr.scoring.scorers import FactorScorer, PriorScorer, SparseScorer

MAX_CITATIONS = 3  # of one node among ten items, where there is a choice
CLOSE_RANK_FACTOR = 4  # a less cited item may stand in if it ranks within this multiple of the closest, and a margin
MAX_FACTOR_TRIALS = 2  # for each listed item, as a trial solves for the user's factors again
# How a user has an item: not at all, as a pick, or by the target's part number `link - FIRST_PART`.
NO_LINK, PICKED, FIRST_PART = range(3)
# The columns of the result, which has a row for each listed item.
CITED_ITEM, CITED_LINK, OWN_LINK = range(3)

type SimilarLists = tuple[
    np.ndarray, np.ndarray, np.ndarray, np.ndarray
]  # as `Lists`, and each listed item's row there
_citers: WeakKeyDictionary[Blend, Citer] = WeakKeyDictionary()


def get_citer(blend: Blend, graph: GraphOverlay) -> Citer:
    if (citer := _citers.get(blend)) is None:
        citer = _citers[blend] = Citer(blend, graph)
    return citer


class Citer:
    """The terms of a blend that a reason can cite: those of a positive weight on what the user likes."""

    def __init__(self, blend: Blend, graph: GraphOverlay) -> None:
        schema, target = graph.schema, parser.get_target(graph.schema)
        self._program = program = Program(schema, target.start)
        self.node_terms: list[tuple[Term, str]] = []  # with the type of their evidence, such as tags
        self.prior_terms: list[Term] = []
        sparse_terms, peer_terms, factor_term = [], [], (-1, -1, -1, 0)
        for term in sorted((term for term in blend.terms if term.alpha > 0), key=lambda term: term.alpha):
            scorer, trails = term.scorer, term.component.list_trails(schema)
            label = trails[0][0][-1].end if trails and term.component.feedback == "liked" else None
            if isinstance(scorer, PriorScorer):
                self.prior_terms.insert(0, term)
            elif label == target.end and isinstance(scorer, FactorScorer):
                basis, factors = map(program.add_operand, (scorer.evidence.basis, scorer.item_factors))
                register = program.add_expression(scorer.evidence.vector)
                factor_term = register, basis, factors, scorer.evidence.iteration_count  # the heaviest one stays
            elif label == target.end and isinstance(scorer, SparseScorer):
                # Evidence that is further from the user holds items that are not their own.
                if scorer.item_matrix is not None and len(trails[0][0]) == 1:
                    sparse_terms.append(
                        (program.add_expression(scorer.evidence), program.add_operand(scorer.item_matrix), -1, -1)
                    )
            elif label == target.start and isinstance(scorer, SparseScorer) and scorer.item_matrix is not None:
                peer_terms += [(term, scorer, head[0]) for head, _ in trails if head[0].end == target.end][:1]
            elif label in schema.labels and label not in get_personal_labels(schema):
                self.node_terms.insert(0, (term, label))
        # A search for neighbors costs as much as the list, so it is only for a blend that has no other terms to cite.
        for term, scorer, step in () if sparse_terms or factor_term[0] >= 0 else peer_terms:
            evidence = program.add_expression(term.component.read_evidence(graph.base, step))
            links, votes = map(program.add_operand, (graph.base.get_step_matrix(step), scorer.item_matrix))
            sparse_terms.append((evidence, votes, program.add_expression(scorer.evidence), links))
        parts = [replace(read_step(graph, part), picked_label_index=-1) for part in target.parts]
        link_registers = np.array([program.add_expression(each) for each in (read_step(graph, target), *parts)])
        self._tables = link_registers, np.array(sparse_terms, np.int64).reshape(-1, 4), factor_term

    def cite_items(self, query: Query, listed: np.ndarray, similar: SimilarLists, result: np.ndarray) -> None:
        """Fills the rows of `result` for `listed`: the position, item and column of each that this blend scored."""
        program = self._program
        arguments = program.kernel_arguments, program.prepare_query(query), program.get_workspace()
        _cite_items(*arguments, self._tables, listed, similar, result)


@Kernel
def _cite_items(
    program: tuple,
    query: tuple,
    workspace: tuple,
    tables: tuple,
    listed: np.ndarray,
    similar: tuple,
    result: np.ndarray,
) -> None:
    (link_registers, sparse_terms, factor_term), (indices, _, links, _, _) = tables, workspace
    similar_items, similar_scores, has_similar, similar_rows = similar
    starts = np.zeros(len(program[0]) + 1, np.int64)
    run_instructions(program, query, 0, workspace, starts)
    for index, register in enumerate(link_registers):
        for item in indices[starts[register] : starts[register + 1]]:
            links[item] = links[item] if links[item] >= FIRST_PART else PICKED + index
    for position, item, column in listed:
        row, max_rank, trial_count = similar_rows[position], similar_items.shape[1], 0
        result[position, OWN_LINK] = links[item] if item < len(links) else NO_LINK
        for rank in range(similar_items.shape[1] * has_similar[row]):
            own_item = similar_items[row, rank]
            if rank > max_rank or similar_scores[row, rank] <= 0:
                break
            if own_item >= len(links) or not links[own_item]:
                continue
            if not _raises_sparse_score(program, workspace, starts, sparse_terms, own_item, column):
                trial_count += 1
                if trial_count > MAX_FACTOR_TRIALS or factor_term[0] < 0:
                    continue
                if not _raises_factor_score(program, workspace, starts, factor_term, own_item, column):
                    continue
            is_rare = (result[position - position % 10 : position, CITED_ITEM] == own_item).sum() < MAX_CITATIONS
            if is_rare or result[position, CITED_ITEM] < 0:
                result[position, CITED_ITEM], result[position, CITED_LINK] = own_item, links[own_item]
            max_rank = min(max_rank, CLOSE_RANK_FACTOR * (rank + 10) * (not is_rare))
    for item in indices[starts[link_registers[0]] : starts[link_registers[0] + 1]]:
        links[item] = 0


@Kernel
def _raises_sparse_score(
    program: tuple, workspace: tuple, starts: np.ndarray, terms: np.ndarray, own_item: int, column: int
) -> bool:
    """Directly, or through a neighbor who has both items."""
    for register, operand, neighbor_register, link_operand in terms:
        is_linked = neighbor_register < 0 and kernels.find_entry(program[3][operand], own_item, column) > 0
        first, end = (starts[neighbor_register], starts[neighbor_register + 1]) if neighbor_register >= 0 else (0, 0)
        for entry in range(first, end):
            neighbor, weight = workspace[0][entry], workspace[1][entry]
            if weight * kernels.find_entry(program[3][operand], neighbor, column) > 0:
                is_linked |= kernels.find_entry(program[3][link_operand], neighbor, own_item) > 0
        if is_linked:
            for item in workspace[0][starts[register] : starts[register + 1]]:
                if item == own_item:
                    return True
    return False


@Kernel
def _raises_factor_score(
    program: tuple, workspace: tuple, starts: np.ndarray, term: tuple, own_item: int, column: int
) -> bool:
    """Whether the score is positive, and lower without `own_item`."""
    register, basis, factors, iteration_count = term
    span, item_factors = slice(starts[register], starts[register + 1]), program[4][factors][column]
    items, weights, solution = workspace[0][span], workspace[1][span], np.empty_like(item_factors)
    solvers.solve_fold_in(items, weights, program[4][basis], iteration_count, solution)
    score = (solution * item_factors).sum()
    solvers.solve_fold_in(items, weights * (items != own_item), program[4][basis], iteration_count, solution)
    return bool(score > max((solution * item_factors).sum(), 0))
