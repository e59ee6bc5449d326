"""Expressions compiled to one instruction table, in which a shared subexpression is evaluated once."""

import threading
from functools import cached_property, partial
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
from scipy.sparse import csr_array

from whyldr.graph.graph import Graph
from whyldr.graph.history import list_history_routes
from whyldr.graph.query import Query
from whyldr.linalg import sparse
from whyldr.linalg.blocks import stack_blocks
from whyldr.schema.schema import Schema
from whyldr.scoring import interpreter
from whyldr.scoring.expressions import BatchExpression, Expression, Opcode
from whyldr.scoring.layout import INSTRUCTION_DTYPE, ProgramArrays, QueryArrays, Workspace

_NO_INPUTS = np.empty(0, np.float32), np.empty(0, np.int32), np.empty(0, np.int32)
_thread_state = threading.local()
_compiled_expressions: WeakKeyDictionary[Expression, CompiledExpression] = WeakKeyDictionary()


class Program:
    """Add every expression and operand before the first run."""

    def __init__(self, schema: Schema, label: str) -> None:
        self.routes = list(list_history_routes(schema, label))
        self._instructions: dict[tuple[Any, ...], int] = {}
        self._route_sets: list[set[int]] = []
        self._operands: dict[str, list[Any]] = {"sparse": [], "dense": [], "batch": []}
        self._max_width = self._capacity = 1

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "kernel_arguments"}

    def add_expression(self, expression: Expression) -> int:
        """Returns its register."""
        opcode, width, inputs, operand, count, option, selector, parameter = expression.encode()
        left, right, *_ = *map(self.add_expression, inputs), 0, 0
        row = opcode, width, left, right, self.add_operand(operand), count, option, selector, parameter
        if row not in self._instructions:
            self._instructions[row] = len(self._instructions)
            self._capacity += min(width, count) if opcode == Opcode.MULTIPLY and count else width
            self.reserve_width(width)
        return self._instructions[row]

    def add_operand(self, operand: Any) -> int:
        """Returns its index among those of its kind."""
        if operand is None:
            return 0
        if isinstance(operand, tuple):
            self.routes += [route for route in operand if route not in self.routes]
            if (route_set := set(map(self.routes.index, operand))) not in self._route_sets:
                self._route_sets.append(route_set)
            return self._route_sets.index(route_set)
        kind = (
            "batch" if isinstance(operand, BatchExpression) else "sparse" if isinstance(operand, csr_array) else "dense"
        )
        operands = self._operands[kind]
        if not any(operand is known for known in operands):
            operands.append(operand)
        return next(index for index, known in enumerate(operands) if operand is known)

    def reserve_width(self, width: int) -> None:
        self._max_width = max(self._max_width, width)

    @cached_property
    def kernel_arguments(self) -> ProgramArrays:
        from whyldr.scoring.operands import build_operand_lists

        masks = np.zeros((len(self._route_sets), len(self.routes)), np.bool_)
        for index, route_set in enumerate(self._route_sets):
            masks[index, list(route_set)] = True
        lists = build_operand_lists(map(sparse.get_arrays, self._operands["sparse"]), self._operands["dense"])
        return ProgramArrays(*lists, np.array(list(self._instructions), INSTRUCTION_DTYPE), masks)

    def prepare_query(self, query: Query) -> QueryArrays:
        history, history_rows = query.get_history(tuple(self.routes))
        batches = [expression.evaluate(query) for expression in self._operands["batch"]]
        inputs = sparse.get_arrays(batches[0]) if batches else _NO_INPUTS
        if len(batches) > 1:
            sizes = np.concatenate([[0], *(np.diff(batch.indptr) for batch in batches)])
            columns = np.concatenate([batch.indices for batch in batches], dtype=np.int32)
            inputs = np.concatenate([batch.data for batch in batches]), columns, sizes.cumsum(dtype=np.int32)
        return QueryArrays(history.arrays, history_rows, query.rows, *query.context_arrays, inputs)

    def get_workspace(self) -> Workspace:
        """The thread's own, which is reused as touching fresh pages would cost more than a list."""
        workspace = getattr(_thread_state, "workspace", None)
        capacity, width = self._capacity + 2 * self._max_width + 2, self._max_width
        if workspace is None or len(workspace.indices) < capacity or len(workspace.sums) < width:
            if workspace:
                capacity, width = max(capacity, len(workspace.indices)), max(width, len(workspace.sums))
            workspace = _thread_state.workspace = Workspace(
                indices=np.empty(capacity, np.int32),
                values=np.empty(capacity, np.float32),
                sums=np.zeros(width, np.float32),
                totals=np.zeros(width, np.float32),
                all_columns=np.arange(width, dtype=np.int32),
            )
        return workspace


class CompiledExpression:
    def __init__(self, expression: Expression, schema: Schema, label: str) -> None:
        self._program, self._label, self._width = Program(schema, label), label, expression.get_width()
        self._register = self._program.add_expression(expression)

    def evaluate(self, query: Query) -> csr_array:
        program = self._program
        arguments = program.kernel_arguments, program.prepare_query(query), program.get_workspace(), self._register
        return sparse.wrap_arrays(interpreter.evaluate_register(*arguments), self._width)

    def evaluate_rows(self, graph: Graph, rows: np.ndarray) -> csr_array:
        return self.evaluate(Query(graph, self._label, rows))


def evaluate_query(expression: Expression, query: Query) -> csr_array:
    if (compiled := _compiled_expressions.get(expression)) is None:
        compiled = CompiledExpression(expression, query.graph.schema, query.label)
        if not isinstance(expression, BatchExpression):  # which its own program would keep alive
            _compiled_expressions[expression] = compiled
    return compiled.evaluate(query)


def evaluate_all_rows(expression: Expression, graph: Graph, label: str, width: int = 1) -> csr_array:
    """`width` is that of the dense rows that a `BatchExpression` in it holds."""
    compiled = CompiledExpression(expression, graph.schema, label)
    return stack_blocks(partial(compiled.evaluate_rows, graph), graph.count_nodes(label), width)
