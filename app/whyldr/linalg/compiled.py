"""Compiling a loop with numba when it is first called. Importing numba takes longer than giving a stored list."""

import zlib
from collections.abc import Callable
from enum import EnumType
from functools import cached_property
from types import ModuleType
from typing import Any

FAST_MATH_FLAGS = {"reassoc", "contract", "arcp", "nsz"}


class Kernel:
    """Releases the GIL. Typed loosely, as numba's integers are not Python's."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: Any) -> Any:
        return self._dispatcher(*arguments)

    @cached_property
    def fingerprint(self) -> int:
        """A checksum of its code, and of the kernels, constants and named tuples that it refers to in any module."""
        code, namespace = self._function.__code__, self._function.__globals__
        modules = [namespace[name] for name in code.co_names if isinstance(namespace.get(name), ModuleType)]
        namespaces = [namespace, *map(vars, modules)]
        values = [names[name] for names in namespaces for name in code.co_names if name in names]
        values += self._function.__annotations__.values()
        return zlib.crc32(repr((code.co_code, code.co_consts, code.co_names, *map(_describe_value, values))).encode())

    @cached_property
    def _dispatcher(self) -> Any:
        from numba import njit

        # numba checks only a kernel's own file, and names its cache files after the function. Without the
        # fingerprint it would load stale copies of what the kernel takes from other files.
        self._function.__qualname__ = f"{self._function.__name__}_{self.fingerprint:08x}"
        options: dict[str, Any] = {"nogil": True, "fastmath": FAST_MATH_FLAGS, "error_model": "numpy"}
        try:
            return njit(self._function, cache=True, **options)
        except RuntimeError:  # neither the package nor the home directory is writable, so each process compiles
            return njit(self._function, **options)

    @property
    def _numba_type_(self) -> Any:
        """What numba asks of a global, when one kernel calls another."""
        return self._dispatcher._numba_type_


class _PrefetchKernel(Kernel):
    """numba has no function for this instruction."""

    @cached_property
    def _dispatcher(self) -> Any:
        from llvmlite import ir
        from numba import njit, types
        from numba.core import cgutils
        from numba.extending import intrinsic

        def generate_code(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
            data = context.make_array(signature.args[0])(context, builder, arguments[0]).data
            address = builder.bitcast(builder.gep(data, [arguments[1]]), cgutils.voidptr_t)
            function_type = ir.FunctionType(ir.VoidType(), [address.type, *[cgutils.int32_t] * 3])
            declaration = cgutils.get_or_insert_function(builder.module, function_type, "llvm.prefetch.p0")
            builder.call(declaration, [address, *map(cgutils.int32_t, (0, 2, 1))])  # a read, into L2, of data

        function: Any = intrinsic(lambda _, array, index: (types.void(array, types.intp), generate_code))
        return njit(lambda array, index: function(array, index))


@_PrefetchKernel
def prefetch(array: Any, index: int) -> None:
    """Hints that this element of the flattened array will be read soon."""


def _describe_value(value: Any) -> Any:
    """What the compiled code depends on, in a form whose `repr` is the same in every process."""
    if isinstance(value, Kernel):
        return value.fingerprint
    if isinstance(value, EnumType):
        return list(value.__members__.items())
    if isinstance(value, type) and hasattr(value, "_fields"):
        return [(name, _describe_value(annotation)) for name, annotation in value.__annotations__.items()]
    return value if isinstance(value, int | float | str | tuple) else None
