"""The arguments that the scoring kernels share, with named fields."""

from typing import Any, NamedTuple

import numpy as np

from whyldr.linalg.kernels import CsrArrays

# `left` and `right` are input registers. `expressions.Instruction` describes the others, with `size` for `count`.
INSTRUCTION_DTYPE = np.dtype(
    [(name, np.int64) for name in ("opcode", "width", "left", "right", "operand", "count", "option", "selector")]
    + [("parameter", np.float32)],
    align=True,
)


class ProgramArrays(NamedTuple):
    sparse_operands: Any  # a typed list of `CsrArrays`
    dense_operands: Any  # a typed list of float32 matrices
    instructions: np.ndarray  # of INSTRUCTION_DTYPE
    route_masks: np.ndarray  # route sets × the routes of the history


class QueryArrays(NamedTuple):
    history: tuple  # `History.arrays`
    history_rows: np.ndarray  # for each row of the query, its row in the history
    own_rows: np.ndarray  # for each row of the query, its node
    context_offsets: np.ndarray  # these two are `Query.context_arrays`
    context_nodes: np.ndarray
    inputs: CsrArrays  # the results of the batch expressions, stacked


class Workspace(NamedTuple):
    """Register i is the sparse vector at `starts[i]:starts[i + 1]` of `indices` and `values`."""

    indices: np.ndarray
    values: np.ndarray
    sums: np.ndarray  # dense, and all zeros between uses
    totals: np.ndarray  # likewise
    all_columns: np.ndarray  # 0, 1, 2, ...
