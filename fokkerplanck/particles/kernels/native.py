"""How kernels are compiled, and the few operations that numba lacks."""

import functools
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, register_jitable

F = TypeVar("F", bound=Callable[..., Any])

# Kernels allocate nothing, so reference counts are off. NaN and infinity keep their meaning.
OPTIONS = {"error_model": "numpy", "fastmath": {"contract", "arcp"}, "_nrt": False}
_WHOLE, _REAL = types.int64, types.float64
STAGE = types.int64(*map(types.CPointer, (_REAL, types.float32, _REAL)), types.int64, _REAL, _REAL)


def kernel(function: F) -> F:
    """Compile a function that Python calls."""
    return cast(F, _cached(function, functools.partial(numba.njit, nogil=True)))


def inner(function: F) -> F:
    """Let kernels call a function. From Python it stays plain Python."""
    return cast(F, register_jitable(forceinline=True, **OPTIONS)(function))


@functools.cache
def routine(function: Callable[..., int], *arguments: Any) -> Any:
    """Compile a function that kernels call at its ``.address``, for these types of arguments.

    So a problem waits only for the routines that it needs, and the caller stays cacheable.
    """
    signature = types.int64(*arguments)
    return _cached(function, functools.partial(numba.cfunc, signature))


def _cached(function: Callable[..., Any], compiler: Callable[..., Any]) -> Any:
    # numba files its cache under this name, and itself watches only the function's own file.
    function.__qualname__ = f"{function.__name__}_{_digest()}"
    try:
        return compiler(cache=True, **OPTIONS)(function)
    except RuntimeError:  # there is no directory to cache in
        return compiler(**OPTIONS)(function)


@functools.cache
def _digest() -> str:
    """Of every file that goes into a kernel."""
    here = Path(__file__).parent
    files = sorted([*here.glob("*.py"), *here.parent.glob("layout.py")])
    return f"{zlib.crc32(b''.join(file.read_bytes() for file in files)):08x}"


def _call(builder: Any, address: Any, arguments: list[Any]) -> Any:
    kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments])
    return builder.call(builder.inttoptr(address, kind.as_pointer()), arguments)


def _call_stage(
    _: Any, address: Any, rows: Any, normals: Any, parameters: Any, count: Any, t: Any, dt: Any
) -> Any:
    """Call the stage at `address`, which takes bare pointers for the arrays."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        arrays = zip(signature.args[1:4], values[1:4], strict=True)
        pointers = [context.make_array(kind)(context, builder, a).data for kind, a in arrays]
        return _call(builder, values[0], [*pointers, *values[4:]])

    return _WHOLE(_WHOLE, rows, normals, parameters, _WHOLE, _REAL, _REAL), generate


def _call_routine(_: Any, address: Any, arguments: Any) -> Any:
    """Call the routine at `address` with a tuple of exactly the types it was compiled for."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return _call(builder, values[0], cgutils.unpack_tuple(builder, values[1]))

    return _WHOLE(_WHOLE, arguments), generate


def _select(_: Any, condition: Any, yes: Any, no: Any) -> Any:
    """`yes` where `condition` is not zero, without a branch."""

    def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.select(
            builder.fcmp_unordered("!=", values[0], values[0].type(0)), *values[1:]
        )

    return _REAL(_REAL, _REAL, _REAL), generate


def _comparison(operator: str) -> Any:
    def compare(_: Any, a: Any, b: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            return builder.uitofp(builder.fcmp_ordered(operator, *values), values[0].type)

        return _REAL(_REAL, _REAL), generate

    return intrinsic(compare)


def polynomial(coefficients: list[float]) -> Any:
    """A function for kernels, from the constant term up. It has no loop, so it vectorises."""

    def horner(_: Any, x: Any) -> Any:
        def generate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            total, *rest = map(values[0].type, reversed(coefficients))
            for coefficient in rest:
                total = builder.fadd(builder.fmul(total, values[0]), coefficient)
            return total

        return _REAL(_REAL), generate

    return intrinsic(horner)


call_stage, call_routine, select = map(intrinsic, (_call_stage, _call_routine, _select))
less, at_most, equal = map(_comparison, ("<", "<=", "=="))
