"""Run a NumPy function on symbols, to learn its formula.

Every number that meets a symbol becomes a parameter. A function is traced afresh for each
run, so its globals are never stale, while its formula, and so its compiled code, stays the same.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from functools import lru_cache, partial, reduce
from typing import Any

import numpy as np
import sympy as sp
from numpy.lib.mixins import NDArrayOperatorsMixin

from fokkerplanck.particles import tables
from fokkerplanck.particles.calculus import Field
from fokkerplanck.particles.kernels import outlines, splines
from fokkerplanck.particles.symbols import (
    LOGIC,
    ROUGH,
    UFUNCS,
    outline,
    select,
    spline,
    square_root,
)
from fokkerplanck.problem import Coefficient, Vectorized
from grids import Array, Mesh

MAX_OPERATIONS = 2000  # beyond this, compiling costs more than it is likely to save


class UntraceableError(Exception):
    """The function does something that symbols cannot follow."""


class Tape:
    """The parameters of one trace, and its calculus."""

    def __init__(self) -> None:
        self.parameters: list[float] = []
        self.pinned: dict[Any, Any] = {}
        self.tables: dict[Any, int] = {}  # the parameter that says where each one's numbers are
        self.operations = 0
        self.smooth = True

    def numbers(self) -> Array:
        """The parameters, and after them the splines and meshes."""
        parts = [np.array([*self.parameters, 0.0])]
        for table, index in self.tables.items():
            parts[0][index] = sum(map(len, parts))
            parts.append((outlines if isinstance(table, Mesh) else splines).flattened(table))
        return np.concatenate(parts)

    def term(self, value: Any) -> Term:
        if isinstance(value, Term):
            return value
        self.parameters.append(float(value))
        return Term(self, sp.Symbol(f"p{len(self.parameters) - 1}"), value)

    def variables(self, prefix: str, samples: Array) -> Array:
        """A column of symbols, one for each row of `samples`."""
        column = np.empty((len(samples), 1), object)
        for i, sample in enumerate(samples):
            column[i, 0] = Term(self, sp.Symbol(f"{prefix}{i}"), sample)
        return column

    def apply(self, function: Any, *arguments: Any) -> Term:
        self.operations += 1
        if self.operations > MAX_OPERATIONS:
            raise UntraceableError("too many operations")
        samples = [a.sample if isinstance(a, Term) else a for a in arguments]
        if function is np.power and not isinstance(exponent := arguments[1], Term):
            # The usual exponents stay in the formula, where they become products.
            base = arguments[0].expression
            if exponent == 0.5:
                return Term(self, square_root(base), function(*samples))
            if float(exponent).is_integer() and abs(exponent) <= 12:
                return Term(self, base ** int(exponent), function(*samples))
        rule = select if function is np.where else UFUNCS.get(function)
        if function in LOGIC and all(np.asarray(sample).dtype == bool for sample in samples):
            rule = LOGIC[function]
        if rule is None:
            raise UntraceableError(function.__name__)
        return Term(self, rule(*(self.term(a).expression for a in arguments)), function(*samples))

    def evaluate(self, coefficient: Coefficient, x: Array, t: Term) -> Array:
        if coefficient.constant:
            return coefficient([np.zeros(1)])
        points = x[: len(coefficient.names), 0]
        arguments = points[:, None] if isinstance(coefficient.value, Vectorized) else points
        result = _leaves(tables.call(coefficient, list(arguments), t, self._lookup))
        terms = np.array([self.term(leaf) for leaf in result], object)
        # Symbols lack the axis of points, so a function may treat them differently from arrays.
        expected = coefficient([point.sample for point in points], t.sample, checked=False)
        for term, row in zip(terms, expected.reshape(-1, expected.shape[-1]), strict=True):
            if not np.allclose(term.sample, row, rtol=1e-9, atol=0, equal_nan=True):
                raise UntraceableError("symbols and arrays give different values")
        self.smooth &= not any(term.expression.has(*ROUGH) for term in terms)
        return terms.reshape(*coefficient.shape, 1)

    def pin(self, x: Array) -> Array:
        column = np.empty((len(x), 1), object)
        for i, term in enumerate(map(self.term, x[:, 0])):
            symbol = sp.Symbol(f"y{len(self.pinned)}")
            self.pinned[symbol], column[i, 0] = term.expression, Term(self, symbol, term.sample)
        return column

    def partials(self, field: Field, x: Array, reach: Callable[[], Array]) -> Iterator[Array]:
        values = field(x)
        for variable in x[:, 0]:
            yield np.frompyfunc(partial(self._slope, variable), 1, 1)(values)

    def _lookup(self, table: Any, x: list[Term]) -> Term:
        if len(x) > splines.AXES:
            raise UntraceableError("a table of many axes")
        if table not in self.tables:
            self.tables[table] = len(self.parameters)
            self.parameters.append(0.0)
        places = [term.expression for term in x] + [0] * (splines.AXES - len(x))
        arguments = *sp.symbols(f"data p{self.tables[table]}"), *places, -1
        samples = [term.sample for term in x]
        if isinstance(table, Mesh):
            return Term(self, outline(*arguments), table.depth(*samples))
        return Term(self, spline(*arguments), table(np.stack(samples, axis=-1)))

    def _slope(self, variable: Term, value: Any) -> Any:
        if not isinstance(value, Term):
            return 0.0
        slope = _derivative(value.expression, variable.expression)
        return Term(self, slope, np.zeros_like(variable.sample))


class Term(NDArrayOperatorsMixin):
    """An expression that NumPy takes for a number, with its values at a few sample points."""

    def __init__(self, tape: Tape, expression: Any, sample: Any) -> None:
        self.tape, self.expression, self.sample = tape, expression, sample

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if method != "__call__" or options:
            raise UntraceableError(ufunc.__name__)
        if ufunc.__name__.endswith("(vectorized)"):
            return ufunc(*map(_boxed, inputs))
        return self._broadcast(ufunc, *inputs)

    def __array_function__(self, function: Any, types: Any, args: Any, options: Any) -> Any:
        if function is np.where:
            return self._broadcast(function, *args, **options)
        if function is np.clip:
            value, low, high = args
            value = value if low is None else np.maximum(value, low)
            return value if high is None else np.minimum(value, high)
        if function is np.polyval:
            return reduce(lambda total, term: total * args[1] + term, args[0])
        if function in (np.zeros_like, np.ones_like, np.full_like):
            return self.tape.term(function(0.0, *args[1:], **options))
        if function in (np.stack, np.vstack) and len(args) == 1 and not options:
            return np.array(args[0], object)
        raise UntraceableError(function.__name__)

    def __getattr__(self, name: str) -> Any:
        # On an array of objects, np.exp calls each one's method `exp`.
        ufunc = vars(np).get(name)
        if not isinstance(ufunc, np.ufunc):
            raise AttributeError(name)
        return partial(ufunc, self)

    def __bool__(self) -> bool:
        raise UntraceableError("a branch on a coordinate")

    def _rebind(self, other: Any) -> Any:
        """Makes ``a += b`` fall back on ``a = a + b``."""
        return NotImplemented

    __iadd__ = __isub__ = __imul__ = __itruediv__ = __ipow__ = _rebind

    def _broadcast(self, function: Any, *inputs: Any) -> Any:
        def apply(*items: Any) -> Any:
            traced = any(isinstance(item, Term) for item in items)
            return self.tape.apply(function, *items) if traced else function(*items)

        if any(isinstance(item, np.ndarray | list | tuple) for item in inputs):
            return np.frompyfunc(apply, len(inputs), 1)(*map(_boxed, inputs))
        return apply(*inputs)


def _boxed(value: Any) -> Any:
    return np.array(value, object) if isinstance(value, Term) else value


def _leaves(result: Any) -> list[Any]:
    if isinstance(result, np.ndarray):
        return list(result.flat)
    if isinstance(result, list | tuple):
        return [leaf for item in result for leaf in _leaves(item)]
    return [result]


@lru_cache(maxsize=4096)
def _derivative(expression: Any, symbol: Any) -> Any:
    if expression.is_Add:
        # A sum over many coordinates has few terms in each.
        return sp.Add(*(part.diff(symbol) for part in expression.args if part.has(symbol)))
    return expression.diff(symbol)
