"""A formula as a C function that the compiled loop can call: machine code, or else NumPy."""

import ctypes
import math
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import lru_cache
from graphlib import TopologicalSorter
from typing import Any

import numba
import numpy as np
import sympy as sp
from sympy.printing.str import StrPrinter

from fokkerplanck.particles.calculus import Calculus
from fokkerplanck.particles.equation import Equation
from fokkerplanck.particles.formulas import Formula
from fokkerplanck.particles.kernels import elementary, native, outlines, splines
from fokkerplanck.particles.layout import FLAG
from fokkerplanck.particles.tracing import Tape, Term
from grids import Array

Pairs = tuple[tuple[Any, Any], ...]  # a row or a symbol, and its expression
# (rows, normals, parameters, count, t, dt) -> the number of flags raised, or −1 on failure.
_PROTOTYPE = ctypes.CFUNCTYPE(
    ctypes.c_int64, *[ctypes.c_void_p] * 3, ctypes.c_int64, ctypes.c_double, ctypes.c_double
)


@dataclass(frozen=True)
class Stage:
    """The function at `address`, kept alive by `owner`, and what it has raised.

    `smooth` says that the user's functions are known to have no kink and no jump, and
    `tabulated` that some are tables.
    """

    address: int
    parameters: Array
    owner: Any
    smooth: bool = False
    tabulated: bool = False
    failures: list[BaseException] = field(default_factory=list)


def compiled(
    formula: Formula,
    bind: Callable[[Calculus], Equation],
    samples: Array,
    sources: int,
    t: float,
    stride: int,
) -> Stage | None:
    """Machine code for `formula`, or None if it cannot be traced on the rows `samples`."""
    tape = Tape()
    rows = tape.variables("r", samples)
    normals = tape.variables("z", np.zeros((sources, samples.shape[1])))
    clock = Term(tape, sp.Symbol("t"), np.float64(t)), Term(tape, sp.Symbol("dt"), np.float64(1))
    try:
        with np.errstate(all="ignore"):
            new = formula(bind(tape), rows, normals, *clock)
        outputs = tuple((row, tape.term(value[0]).expression) for row, value in new.items())
    except Exception:
        # A user's function may refuse symbols in any way. A true fault shows again on arrays.
        return None
    function = _compile(outputs, tuple(tape.pinned.items()), stride)
    facts = tape.smooth, bool(tape.tables)
    return function and Stage(function.address, tape.numbers(), function, *facts)


def interpreted(
    formula: Formula, equation: Equation, height: int, sources: int, stride: int
) -> Stage:
    """`formula` run by NumPy on blocks of `height` rows."""
    failures: list[BaseException] = []

    def view(address: int, kind: Any, rows: int, count: int) -> Array:
        memory = (kind * (rows * stride)).from_address(address)
        return np.frombuffer(memory, kind).reshape(rows, stride)[:, :count]

    def call(block: int, normals: int, _: int, count: int, t: float, dt: float) -> int:
        try:
            rows = view(block, ctypes.c_double, height, count)
            draws = view(normals, ctypes.c_float, sources, count).astype(float)
            with np.errstate(all="ignore"):
                for row, values in formula(equation, rows, draws, t, dt).items():
                    rows[row] = values
            return int(np.count_nonzero(rows[FLAG]))
        except BaseException as error:
            # An exception cannot pass through C. The caller raises it again.
            failures.append(error)
            return -1

    owner = _PROTOTYPE(call)
    address = ctypes.cast(owner, ctypes.c_void_p).value or 0
    return Stage(address, np.zeros(1), owner, failures=failures)


def _print_power(printer: Any, power: Any) -> str:
    base, exponent = map(printer.doprint, power.args)
    if not power.exp.is_Integer:
        return f"power({base}, {exponent})"
    product = "*".join([f"({base})"] * abs(int(power.exp)))
    return f"({product})" if power.exp > 0 else f"(1.0/({product}))"


_Printer = type(
    "_Printer",
    (StrPrinter,),
    {"_print_Pow": _print_power, "_print_Integer": lambda _, number: f"{number.p}.0"},
)
_MATH = "expm1 log log1p fabs tan asin acos atan atan2 sinh cosh tanh asinh atanh"
_NAMES: dict[str, Callable[..., Any] | float] = {
    **{name: getattr(math, name) for name in _MATH.split()},
    **{name: getattr(native, name) for name in ("select", "less", "at_most", "equal")},
    **{name: getattr(elementary, name) for name in ("exp", "sin", "cos")},
    "spline": splines.spline,
    "outline": outlines.outline,
    "square_root": math.sqrt,
    "power": math.pow,
    "signum": np.sign,
    "round_down": np.floor,
    "double": np.float64,
    "E": math.e,
    "pi": math.pi,
}


def source(outputs: Pairs, pinned: Pairs, stride: int) -> str:
    """A loop over particles. It holds our own symbols only, and no number or text of the user's."""
    values = [value for _, value in outputs + pinned]
    shared, results = sp.cse(values, sp.numbered_symbols("s"), order="none")
    defined = dict(shared) | dict(zip(dict(pinned), results[len(outputs) :], strict=True))
    needs = {name: sorted(value.free_symbols, key=str) for name, value in defined.items()}
    names = {
        symbol.name for value in [*results, *defined.values()] for symbol in value.free_symbols
    }
    read = {k: sorted(int(name[1:]) for name in names if name[0] == k) for k in "prz"}
    text = _Printer().doprint
    # Constant offsets let LLVM prove that rows do not overlap, and so vectorise the loop.
    body = [f"r{k} = rows[{k * stride} + i]" for k in read["r"]]
    body += [f"z{k} = double(normals[{k * stride} + i])" for k in read["z"]]
    ordered = TopologicalSorter(needs).static_order()
    body += [f"{name} = {text(defined[name])}" for name in ordered if name in defined]
    for (row, _), value in zip(outputs, results, strict=False):
        body.append(f"rows[{row * stride} + i] = {text(value)}")
    body.append(f"flags += rows[{FLAG * stride} + i] != 0.0")
    lines = [f"p{k} = data[{k}]" for k in read["p"]]
    lines += ["flags = 0", "for i in range(count):", *(f"    {line}" for line in body)]
    head = "def stage(rows, normals, data, count, t, dt):"
    return "\n    ".join([head, *lines, "return flags"])


@lru_cache(maxsize=256)
def _compile(outputs: Pairs, pinned: Pairs, stride: int) -> Any:
    code = compile(source(outputs, pinned, stride), "<particles>", "exec")
    scope: dict[str, Any] = dict(_NAMES)
    exec(code, scope)
    if not set(scope["stage"].__code__.co_names) <= {*_NAMES, "range"}:
        return None  # SymPy rewrote the formula with a function that we do not have
    return numba.cfunc(native.STAGE, **native.OPTIONS)(scope["stage"])
