"""Typed lists of a program's matrices. Importing this module imports numba, so `Program` does that late."""

from collections.abc import Iterable
from typing import Any

import numpy as np
from numba import boolean, float32, from_dtype, int32, types
from numba.extending import typeof_impl
from numba.typed import List

from whyldr.linalg.compiled import Kernel
from whyldr.linalg.kernels import CsrArrays
from whyldr.scoring.layout import INSTRUCTION_DTYPE, ProgramArrays

_SPARSE_TYPE, _DENSE_TYPE = types.Tuple((float32[::1], int32[::1], int32[::1])), float32[:, ::1]
_FIELD_TYPES = {
    "sparse_operands": types.ListType(_SPARSE_TYPE),
    "dense_operands": types.ListType(_DENSE_TYPE),
    "instructions": from_dtype(INSTRUCTION_DTYPE)[::1],
    "route_masks": boolean[:, ::1],
}
_PROGRAM_TYPE = types.NamedTuple([_FIELD_TYPES[name] for name in ProgramArrays._fields], ProgramArrays)

# numba would otherwise infer the type of a tuple with typed lists in Python, on every call.
typeof_impl.register(ProgramArrays)(lambda _value, _context: _PROGRAM_TYPE)


def build_operand_lists(sparse_matrices: Iterable[CsrArrays], dense_matrices: Iterable[np.ndarray]) -> tuple[Any, Any]:
    """Through cached kernels, as a typed list's own methods are compiled again in each process."""
    sparse_list, dense_list = _create_lists()
    for target, operands in ((sparse_list, sparse_matrices), (dense_list, dense_matrices)):
        for operand in operands:
            _append_operand(target, operand)
    return sparse_list, dense_list


@Kernel
def _create_lists() -> tuple[Any, Any]:
    return List.empty_list(_SPARSE_TYPE), List.empty_list(_DENSE_TYPE)


@Kernel
def _append_operand(operands: Any, operand: Any) -> None:
    operands.append(operand)
