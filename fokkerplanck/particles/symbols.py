"""NumPy's functions as SymPy expressions.

A truth value is the number 0 or 1. Where SymPy's own function would assume complex numbers,
or have a derivative that is 0/0 at a point where particles may start, a plain one stands in.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import sympy as sp


def _function(name: str, slopes: Callable[..., tuple[Any, ...]] | None = None) -> Any:
    """A function that prints as `name`, with these partial derivatives, or else flat."""

    def fdiff(self: Any, argindex: int = 1) -> Any:
        return sp.sympify(slopes(*self.args)[argindex - 1] if slopes else 0)

    return type(name, (sp.Function,), {"fdiff": fdiff})


less, at_most, equal = _function("less"), _function("at_most"), _function("equal")
sign, floor = _function("signum"), _function("round_down")
magnitude = _function("fabs", lambda x: (sign(x),))
log1p = _function("log1p", lambda x: (1 / (1 + x),))
expm1 = _function("expm1", lambda x: (sp.exp(x),))
square_root: Any = _function("square_root", lambda x: (select(x, 1 / (2 * square_root(x)), 0),))
power: Any = _function(
    "power",
    lambda x, p: (select(x, p * power(x, p - 1), 0), select(x, power(x, p) * sp.log(x), 0)),
)


def _select_derivative(self: Any, symbol: Any) -> Any:
    # Not the chain rule: the branch that is not taken may be NaN.
    condition, *branches = self.args
    return select(condition, *(branch.diff(symbol) for branch in branches))


select: Any = type("select", (sp.Function,), {"_eval_derivative": _select_derivative})
ROUGH = select, less, at_most, sign, floor, magnitude  # may leave a kink or a jump


def _lookup(name: str) -> Any:
    """Of (all numbers, where its own begin, x, y, z, the axis of its slope or else −1)."""

    def slopes(*arguments: Any) -> tuple[Any, ...]:
        first = (lookup(*arguments[:5], k) if arguments[5] == -1 else sp.nan for k in range(3))
        return 0, 0, *first, 0

    lookup: Any = _function(name, slopes)
    return lookup


spline, outline = _lookup("spline"), _lookup("outline")


def _either(a: Any, b: Any) -> Any:
    return a + b - a * b


def _log_add_exp(a: Any, b: Any) -> Any:
    return select(less(a, b), b + log1p(sp.exp(a - b)), a + log1p(sp.exp(b - a)))


UFUNCS: dict[Any, Callable[..., Any]] = {
    np.add: lambda a, b: a + b,
    np.subtract: lambda a, b: a - b,
    np.multiply: lambda a, b: a * b,
    np.divide: lambda a, b: a / b,
    np.negative: lambda a: -a,
    np.positive: _function("double", lambda x: (1,)),
    np.conjugate: lambda a: a,
    np.reciprocal: lambda a: 1 / a,
    np.square: lambda a: a**2,
    np.power: power,
    np.sqrt: square_root,
    np.hypot: lambda a, b: square_root(a**2 + b**2),
    np.absolute: magnitude,
    np.fabs: magnitude,
    np.sign: sign,
    np.floor: floor,
    np.ceil: lambda a: -floor(-a),
    np.remainder: lambda a, b: a - b * floor(a / b),
    np.maximum: lambda a, b: select(less(a, b), b, a),
    np.minimum: lambda a, b: select(less(b, a), b, a),
    np.heaviside: lambda a, b: select(a, less(0, a), b),
    np.exp: sp.exp,
    np.expm1: expm1,
    np.log: sp.log,
    np.log1p: log1p,
    np.logaddexp: _log_add_exp,
    np.sin: sp.sin,
    np.cos: sp.cos,
    np.tan: sp.tan,
    np.arcsin: sp.asin,
    np.arccos: sp.acos,
    np.arctan: sp.atan,
    np.arctan2: sp.atan2,
    np.sinh: sp.sinh,
    np.cosh: sp.cosh,
    np.tanh: sp.tanh,
    np.arcsinh: sp.asinh,
    np.arctanh: sp.atanh,
    np.less: less,
    np.less_equal: at_most,
    np.greater: lambda a, b: less(b, a),
    np.greater_equal: lambda a, b: at_most(b, a),
    np.equal: equal,
    np.not_equal: lambda a, b: 1 - equal(a, b),
}

# What a ufunc means when all its arguments are truth values.
LOGIC: dict[Any, Callable[..., Any]] = {
    **dict.fromkeys([np.logical_and, np.bitwise_and], lambda a, b: a * b),
    **dict.fromkeys([np.logical_or, np.bitwise_or, np.add], _either),
    **dict.fromkeys([np.logical_not, np.invert], lambda a: equal(a, 0)),
}
