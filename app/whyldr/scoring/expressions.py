"""Expressions that turn a query's history into a sparse vector. A `Program` compiles them.

They are saved with a model, so their class and field names are part of its format.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from scipy.sparse import csr_array

from whyldr.graph.events import Feedback
from whyldr.graph.query import Query
from whyldr.metapath.path import Route


class Opcode(IntEnum):
    EVIDENCE, OWN_ROW, INPUT, MULTIPLY, TRANSFORM, ADD, RIDGE, FOLD_IN = range(8)


class Weighting(IntEnum):
    PAIR = 0  # 1 for each node, however many events reach it
    COUNT = 1  # the number of events
    VALUE = 2  # the sum of their weights
    AGE = 3  # events, halved every `half_life` seconds before now
    RECENCY = 4  # the same, before the query's own last event
    VISITS = 5  # events, halved every `half_life` of the query's own visits
    DUE = 6  # near 1 where the time since a node's last event is its usual interval


class Function(IntEnum):
    LOG = 0  # log(1 + x)
    POWER = 1  # x ^ parameter
    NORMALIZE = 2  # to an L1 or L2 norm of 1, as the parameter says
    DIVIDE_BY_MEAN = 3


class Instruction(NamedTuple):
    opcode: Opcode
    width: int
    inputs: tuple[Expression, ...] = ()
    operand: Any = None  # a sparse matrix, a dense one, routes, or a `BatchExpression`
    size: int = 0  # a limit, an offset or a number of iterations
    option: int = 0
    selector: int = 0
    parameter: float = 0


class Expression(ABC):
    @abstractmethod
    def encode(self) -> Instruction: ...

    def get_width(self) -> int:
        return self.encode().width

    def list_routes(self) -> list[Route]:
        """Those over which it reads the query's events."""
        instruction = self.encode()
        own_routes = instruction.operand if instruction.opcode == Opcode.EVIDENCE else ()
        return [*own_routes, *(route for expression in instruction.inputs for route in expression.list_routes())]


class BatchExpression(Expression):
    """For what the kernel cannot compute. Python evaluates it first, for the whole query."""

    @abstractmethod
    def evaluate(self, query: Query) -> csr_array: ...


@dataclass(frozen=True, eq=False)
class Evidence(Expression):
    """The nodes that the query's events reach over `routes`, and its context nodes of one type."""

    routes: tuple[Route, ...]
    width: int  # newer nodes are left out
    weighting: int = Weighting.PAIR
    half_life: float = 0
    feedback: int = Feedback.LIKED
    picked_label_index: int = -1

    def encode(self) -> Instruction:
        settings = self.picked_label_index, self.weighting, self.feedback, self.half_life
        return Instruction(Opcode.EVIDENCE, self.width, (), self.routes, *settings)


@dataclass(frozen=True, eq=False)
class OwnRow(Expression):
    """1 at the query's own node."""

    width: int

    def encode(self) -> Instruction:
        return Instruction(Opcode.OWN_ROW, self.width)


@dataclass(frozen=True, eq=False)
class Multiply(Expression):
    """`vector @ matrix`. With a `limit`, only that many of its largest positive entries."""

    vector: Expression
    matrix: csr_array
    limit: int = 0
    excludes_own_row: bool = False

    def encode(self) -> Instruction:
        width = self.matrix.shape[1]
        return Instruction(Opcode.MULTIPLY, width, (self.vector,), self.matrix, self.limit, self.excludes_own_row)


@dataclass(frozen=True, eq=False)
class Transform(Expression):
    vector: Expression
    function: int
    parameter: float = 0

    def encode(self) -> Instruction:
        width = self.vector.get_width()
        return Instruction(Opcode.TRANSFORM, width, (self.vector,), option=self.function, parameter=self.parameter)


@dataclass(frozen=True, eq=False)
class Add(Expression):
    """`left + right`, with `right` shifted by `offset` columns. If `balanced`, it is scaled to `left`'s sum."""

    left: Expression
    right: Expression
    offset: int = 0
    balanced: bool = False

    def encode(self) -> Instruction:
        width = max(self.left.get_width(), self.offset + self.right.get_width())
        return Instruction(Opcode.ADD, width, (self.left, self.right), None, self.offset, self.balanced)


@dataclass(frozen=True, eq=False)
class Ridge(Expression):
    """The weights on `neighbors` whose rows of `profiles` best reconstruct `profile`."""

    profile: Expression
    neighbors: Expression
    profiles: csr_array
    penalty: float
    iteration_count: int

    def encode(self) -> Instruction:
        inputs, width = (self.profile, self.neighbors), self.profiles.shape[0]
        return Instruction(Opcode.RIDGE, width, inputs, self.profiles, self.iteration_count, parameter=self.penalty)


@dataclass(frozen=True, eq=False)
class FoldIn(Expression):
    """The latent factors that best reproduce `vector`, whose values are confidences, from the rows of `basis`."""

    vector: Expression
    basis: np.ndarray
    iteration_count: int

    def encode(self) -> Instruction:
        return Instruction(Opcode.FOLD_IN, self.basis.shape[1], (self.vector,), self.basis, self.iteration_count)
