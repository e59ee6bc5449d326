"""Which of a user's own items to cite for each listed item: the most similar one that raises its score.

It reads the terms' own matrices and scores nothing again, so a stored list stays cheap.
"""

from dataclasses import replace
from typing import NamedTuple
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
from whyldr.scoring.layout import ProgramArrays, QueryArrays, Workspace
from whyldr.scoring.program import Program
from whyldr.scoring.scorers import FactorScorer, PriorScorer, SparseScorer

MAX_CITATIONS = 3  # of one node among ten items, where there is a choice
CLOSE_RANK_FACTOR = 4  # a less cited item may stand in if it ranks within this multiple of the closest, and a margin
MAX_FACTOR_TRIALS = 2  # for each listed item, as a trial solves for the user's factors again
# How a user has an item: not at all, as a context node, or by the target's part number `link - FIRST_PART`.
NO_LINK, IN_CONTEXT, FIRST_PART = range(3)
# For each listed item: the own item to cite or -1, how the user has that, and how they have the listed item itself.
CITATION_DTYPE = np.dtype([(name, np.int32) for name in ("cited_item", "link", "own_link")])
# Registers and operand indices. The last two are -1 unless the term goes through neighbors.
_SPARSE_TERM_DTYPE = np.dtype([(name, np.int64) for name in ("evidence", "matrix", "neighbors", "neighbor_items")])


class SimilarLists(NamedTuple):
    """The arrays of a `Lists` of similar items."""

    items: np.ndarray
    scores: np.ndarray
    is_personal: np.ndarray
    rows: np.ndarray  # of each listed item, in those arrays


class FactorTerm(NamedTuple):
    evidence: int = -1  # a register, and -1 if there is no such term
    basis: int = -1  # operand indices
    factors: int = -1
    iteration_count: int = 0


class CitableTerms(NamedTuple):
    link_registers: np.ndarray  # the user's items by any link, then by each part of the target
    sparse_terms: np.ndarray
    factor_term: FactorTerm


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
        sparse_terms, peer_terms, factor_term = [], [], FactorTerm()
        for term in sorted((term for term in blend.terms if term.alpha > 0), key=lambda term: term.alpha):
            scorer, trails = term.scorer, term.component.list_trails(schema)
            label = trails[0][0][-1].end if trails and term.component.feedback == "liked" else None
            if isinstance(scorer, PriorScorer):
                self.prior_terms.insert(0, term)
            elif label == target.end and isinstance(scorer, FactorScorer):
                basis, factors = map(program.add_operand, (scorer.evidence.basis, scorer.item_factors))
                register = program.add_expression(scorer.evidence.vector)
                factor_term = FactorTerm(register, basis, factors, scorer.evidence.iteration_count)  # the heaviest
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
        for term, scorer, step in () if sparse_terms or factor_term.evidence >= 0 else peer_terms:
            evidence = program.add_expression(term.component.read_evidence(graph.base, step))
            links, votes = map(program.add_operand, (graph.base.get_step_matrix(step), scorer.item_matrix))
            sparse_terms.append((evidence, votes, program.add_expression(scorer.evidence), links))
        parts = [replace(read_step(graph, part), picked_label_index=-1) for part in target.parts]
        link_registers = np.array([program.add_expression(links) for links in (read_step(graph, target), *parts)])
        self._terms = CitableTerms(link_registers, np.array(sparse_terms, _SPARSE_TERM_DTYPE), factor_term)

    def cite_items(self, query: Query, listed: np.ndarray, similar: SimilarLists, result: np.ndarray) -> None:
        """Fills the rows of `result` for `listed`: the position, item and column of each that this blend scored."""
        program = self._program
        arguments = program.kernel_arguments, program.prepare_query(query), program.get_workspace()
        _cite_items(*arguments, self._terms, listed, similar, result)


@Kernel
def _cite_items(
    program: ProgramArrays,
    query: QueryArrays,
    workspace: Workspace,
    terms: CitableTerms,
    listed: np.ndarray,
    similar: SimilarLists,
    result: np.ndarray,
) -> None:
    (link_registers, sparse_terms, factor_term), indices, links = terms, workspace.indices, workspace.sums
    starts = np.zeros(len(program.instructions) + 1, np.int64)
    run_instructions(program, query, 0, workspace, starts)
    for index, register in enumerate(link_registers):
        for item in indices[starts[register] : starts[register + 1]]:
            links[item] = links[item] if links[item] >= FIRST_PART else IN_CONTEXT + index
    for position, item, column in listed:
        row, max_rank, trial_count = similar.rows[position], similar.items.shape[1], 0
        citation = result[position]
        citation.own_link = links[item] if item < len(links) else NO_LINK
        for rank in range(similar.items.shape[1] * similar.is_personal[row]):
            own_item = similar.items[row, rank]
            if rank > max_rank or similar.scores[row, rank] <= 0:
                break
            if own_item >= len(links) or not links[own_item]:
                continue
            if not _raises_sparse_score(program, workspace, starts, sparse_terms, own_item, column):
                trial_count += 1
                if trial_count > MAX_FACTOR_TRIALS or factor_term.evidence < 0:
                    continue
                if not _raises_factor_score(program, workspace, starts, factor_term, own_item, column):
                    continue
            citation_count = 0
            for earlier in result[position - position % 10 : position]:
                citation_count += earlier.cited_item == own_item
            is_rare = citation_count < MAX_CITATIONS
            if is_rare or citation.cited_item < 0:
                citation.cited_item, citation.link = own_item, links[own_item]
            max_rank = min(max_rank, CLOSE_RANK_FACTOR * (rank + 10) * (not is_rare))
    for item in indices[starts[link_registers[0]] : starts[link_registers[0] + 1]]:
        links[item] = 0


@Kernel
def _raises_sparse_score(
    program: ProgramArrays, workspace: Workspace, starts: np.ndarray, terms: np.ndarray, own_item: int, column: int
) -> bool:
    """Directly, or through a neighbor who has both items."""
    operands = program.sparse_operands
    for term in terms:
        is_linked = term.neighbors < 0 and kernels.find_entry(operands[term.matrix], own_item, column) > 0
        first, end = (starts[term.neighbors], starts[term.neighbors + 1]) if term.neighbors >= 0 else (0, 0)
        for entry in range(first, end):
            neighbor, weight = workspace.indices[entry], workspace.values[entry]
            if weight * kernels.find_entry(operands[term.matrix], neighbor, column) > 0:
                is_linked |= kernels.find_entry(operands[term.neighbor_items], neighbor, own_item) > 0
        if is_linked:
            for item in workspace.indices[starts[term.evidence] : starts[term.evidence + 1]]:
                if item == own_item:
                    return True
    return False


@Kernel
def _raises_factor_score(
    program: ProgramArrays, workspace: Workspace, starts: np.ndarray, term: FactorTerm, own_item: int, column: int
) -> bool:
    """Whether the score is positive, and lower without `own_item`."""
    basis, item_factors = program.dense_operands[term.basis], program.dense_operands[term.factors][column]
    span = slice(starts[term.evidence], starts[term.evidence + 1])
    items, weights, solution = workspace.indices[span], workspace.values[span], np.empty_like(item_factors)
    solvers.solve_fold_in(items, weights, basis, term.iteration_count, solution)
    score = (solution * item_factors).sum()
    solvers.solve_fold_in(items, weights * (items != own_item), basis, term.iteration_count, solution)
    return bool(score > max((solution * item_factors).sum(), 0))
