"""The kernel that runs a program's instructions for one row of a query.

Instruction i writes register i, a sparse vector at `starts[i]:starts[i + 1]` of the workspace's indices and values.
"""

from typing import Any

import numpy as np

from whyldr.graph.events import Feedback
from whyldr.linalg import kernels, solvers
from whyldr.linalg.compiled import Kernel
from whyldr.scoring.expressions import Function, Opcode, Weighting
from whyldr.scoring.layout import ProgramArrays, QueryArrays, Workspace

MAX_HALF_LIVES = 8  # an older event is left out, which keeps decayed evidence short


@Kernel
def run_instructions(
    program: ProgramArrays, query: QueryArrays, row: int, workspace: Workspace, starts: np.ndarray
) -> None:
    all_indices, all_values, sums, totals = workspace.indices, workspace.values, workspace.sums, workspace.totals
    all_columns, own_rows = workspace.all_columns, query.own_rows
    sparse_operands, dense_operands = program.sparse_operands, program.dense_operands
    input_data, input_columns, input_offsets = query.inputs
    for register in range(len(program.instructions)):
        instruction = program.instructions[register]
        opcode, width, left, right = instruction.opcode, instruction.width, instruction.left, instruction.right
        operand, count, option = instruction.operand, instruction.count, instruction.option
        indices, values = all_indices[starts[register] :], all_values[starts[register] :]
        left_indices = all_indices[starts[left] : starts[left + 1]]
        left_values = all_values[starts[left] : starts[left + 1]]
        right_indices = all_indices[starts[right] : starts[right + 1]]
        right_values = all_values[starts[right] : starts[right + 1]]
        size, parameter = 0, instruction.parameter
        if opcode == Opcode.EVIDENCE:
            size = _sum_events(query, row, instruction, program.route_masks[operand], sums[:width], indices, values)
        elif opcode == Opcode.OWN_ROW:
            indices[0], values[0], size = own_rows[row], 1, int(0 <= own_rows[row] < width)
        elif opcode == Opcode.INPUT:
            input_row = operand * len(own_rows) + row
            for entry in range(input_offsets[input_row], input_offsets[input_row + 1]):
                indices[size], values[size] = input_columns[entry], input_data[entry]
                size += 1
        elif opcode == Opcode.MULTIPLY:
            excluded, matrix = own_rows[row] if option else -1, sparse_operands[operand]
            size = kernels.multiply_row(
                left_indices, left_values, matrix, count, excluded, sums[:width], all_columns, indices, values
            )
        elif opcode == Opcode.TRANSFORM:
            size = _copy_indices(left_indices, 0, indices)
            _transform_values(left_values, option, parameter, values)
        elif opcode == Opcode.ADD:
            scale = np.float32((left_values.sum() or 1) / right_values.sum() if option else 1)
            _copy_indices(left_indices, 0, indices)
            size = len(left_indices) + _copy_indices(right_indices, count, indices[len(left_indices) :])
            for position in range(size):
                is_left = position < len(left_indices)
                sums[indices[position]] += (
                    left_values[position] if is_left else scale * right_values[position - len(left_indices)]
                )
            size = kernels.extract_sums(indices[:size], sums, indices, values, 0)
        elif opcode == Opcode.RIDGE:
            for position in range(len(left_indices)):
                totals[left_indices[position]] = left_values[position]
            size = _copy_indices(right_indices, 0, indices)
            solvers.solve_ridge(totals, right_indices, sparse_operands[operand], parameter, count, sums, values)
            for index in left_indices:
                totals[index] = 0
        elif opcode == Opcode.FOLD_IN and len(left_indices):
            size = _copy_indices(all_columns[:width], 0, indices)
            solvers.solve_fold_in(left_indices, left_values, dense_operands[operand], count, values)
        starts[register + 1] = starts[register] + size


@Kernel
def evaluate_register(
    program: ProgramArrays, query: QueryArrays, workspace: Workspace, register: int
) -> kernels.CsrArrays:
    """One register's vector for each row of the query."""
    row_count, starts = len(query.own_rows), np.zeros(len(program.instructions) + 1, np.int64)
    data, columns, offsets = np.empty(0, np.float32), np.empty(0, np.int32), np.zeros(row_count + 1, np.int32)
    for row in range(row_count):
        run_instructions(program, query, row, workspace, starts)
        span = slice(starts[register], starts[register + 1])
        columns = kernels.append_entries(columns, np.int64(offsets[row]), workspace.indices[span])
        data = kernels.append_entries(data, np.int64(offsets[row]), workspace.values[span])
        offsets[row + 1] = offsets[row] + span.stop - span.start
    return data[: offsets[-1]], columns[: offsets[-1]], offsets


@Kernel
def _copy_indices(source: np.ndarray, offset: int, target: np.ndarray) -> int:
    for position in range(len(source)):
        target[position] = source[position] + offset
    return len(source)


@Kernel
def _transform_values(source: np.ndarray, function: int, parameter: float, target: np.ndarray) -> None:
    scale = 1.0
    if function == Function.NORMALIZE or function == Function.DIVIDE_BY_MEAN:
        total = 0.0
        for value in source:
            total += value * (np.float64(value) if parameter == 2 else 1.0)
        norm = np.sqrt(total) if parameter == 2 else total
        scale = (len(source) if function == Function.DIVIDE_BY_MEAN else 1) / norm if norm > 0 else 0.0
    for position in range(len(source)):
        value = source[position]
        if function == Function.LOG:
            target[position] = np.log1p(value)
        elif function == Function.POWER:
            target[position] = value**parameter
        else:
            target[position] = value * scale


@Kernel
def _sum_events(
    query: QueryArrays,
    query_row: int,
    instruction: Any,
    route_mask: np.ndarray,
    sums: np.ndarray,
    indices: np.ndarray,
    values: np.ndarray,
) -> int:
    """Runs an instruction that `Evidence` encoded."""
    offsets, nodes, event_values, feedback, ages, visits = query.history
    row, context_label_index, weighting = query.history_rows[query_row], instruction.count, instruction.option
    requested_feedback, half_life = instruction.selector, instruction.parameter
    size, context_count, last_age = 0, 0, np.float32(np.inf)
    context_nodes = query.context_nodes[query.context_offsets[query_row] : query.context_offsets[query_row + 1]]
    for label_index, node, visit in context_nodes:
        if label_index == context_label_index:
            context_count, last_age = context_count + 1, np.float32(0)
            if node < len(sums) and weighting != Weighting.DUE:
                weight = _compute_decay(visit, half_life) if weighting == Weighting.VISITS else 1.0
                size = _add_weight(node, weight, weighting, sums, indices, size)
    route_count = len(offsets) if 0 <= row < offsets.shape[1] - 1 else 0
    for route in range(route_count if weighting == Weighting.RECENCY else 0):
        for event in range(offsets[route, row], offsets[route, row + 1]):
            last_age = min(last_age, ages[event]) if route_mask[route] and visits[event] >= 0 else last_age
    for route in range(route_count):
        end, first_age, repeat_count = offsets[route, row + 1], 0.0, 0
        for event in range(offsets[route, row], end if route_mask[route] else 0):
            node, weight = nodes[event], 1.0
            if node >= len(sums) or (requested_feedback != Feedback.ANY and feedback[event] != requested_feedback):
                continue
            is_return = event_values[event] <= 0 and requested_feedback == Feedback.LIKED
            if weighting == Weighting.VALUE:
                weight = event_values[event]
            elif weighting == Weighting.DUE:
                if visits[event] >= 0 and not is_return:
                    first_age, repeat_count = first_age if repeat_count else ages[event], repeat_count + 1
                if event + 1 < end and nodes[event + 1] == node:
                    continue
                interval = (first_age - ages[event]) / max(repeat_count - 1, 1)
                phase = (ages[event] + half_life) / (interval + half_life)
                weight, repeat_count = max(repeat_count - 1, 0) / (repeat_count + 1) * min(phase, 1 / phase), 0
            elif weighting != Weighting.PAIR and is_return:
                continue
            elif weighting >= Weighting.AGE:
                age = ages[event] - (last_age if weighting == Weighting.RECENCY else 0)
                distance = visits[event] + context_count if weighting == Weighting.VISITS else age
                weight = _compute_decay(distance, half_life) if visits[event] >= 0 else 0.0
            size = _add_weight(node, weight, weighting, sums, indices, size)
    count = 0
    for node in indices[:size]:
        indices[count], values[count] = node, sums[node]
        count += sums[node] > 1e-30
        sums[node] = 0
    return count


@Kernel
def _compute_decay(distance: float, half_life: float) -> float:
    return np.exp2(-distance / half_life) if distance <= MAX_HALF_LIVES * half_life else 0.0


@Kernel
def _add_weight(node: int, weight: float, weighting: int, sums: np.ndarray, indices: np.ndarray, size: int) -> int:
    if weight == 0:
        return size
    is_new, total = sums[node] == 0, np.float32(1.0 if weighting == Weighting.PAIR else sums[node] + weight)
    indices[size], sums[node] = node, total or np.float32(1e-35)  # never 0, which would list the node twice
    return size + is_new
