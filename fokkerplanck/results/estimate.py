"""A number with its error."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, NoReturn, Self

from fokkerplanck.refinement.ladder import Resolution


class Estimate(float):
    """A float that knows its absolute error.

    Attributes
    ----------
    value
        The number as a plain float.
    error
        A bound on its distance from the truth. On a `Grid` it is None unless asked for.
    resolution
        The cells behind it, on a `Box`.

    Examples
    --------
    >>> gap = Estimate(0.19360561, 2.4e-7)
    >>> gap, gap < 1
    (0.19360561 ± 2.4e-07, True)
    """

    error: float | None
    resolution: Resolution | None

    def __new__(
        cls,
        value: float,
        error: float | None = None,
        resolution: Resolution | None = None,
        **more: Any,
    ) -> Self:
        self = super().__new__(cls, value)
        vars(self).update(more, error=error and float(error), resolution=resolution)
        return self

    @property
    def value(self) -> float:
        return float(self)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is frozen")

    def __repr__(self) -> str:
        return with_error(self.value, self.error)


class Constant(Estimate):
    """The best constant of a functional inequality; `inf` where the inequality fails.

    Attributes
    ----------
    lower, upper
        Bounds on the constant. `upper` is `inf` if none is known.
    attained
        Whether some function attains the supremum.
    candidate
        What sets it: ``"gap"``, ``"extremal"`` (a non-constant function), ``"tail"``, or
        ``"noiseless"`` (a direction in which no noise acts).
    witness
        A function of the coordinates whose ratio is near the supremum.
    """

    name: str
    form: str
    upper: float
    attained: bool
    candidate: str
    find_witness: Callable[[], Any]

    @classmethod
    def infinite(cls, name: str, form: str, candidate: str, witness: Callable[[], Any]) -> Self:
        facts = {"upper": math.inf, "attained": False, "candidate": candidate}
        return cls(math.inf, 0.0, None, name=name, form=form, find_witness=witness, **facts)

    @property
    def lower(self) -> float:
        return max(self.value - (self.error or 0.0), 0.0)

    @cached_property
    def witness(self) -> Any:
        return self.find_witness()

    def __getstate__(self) -> dict[str, Any]:
        # A witness holds the user's functions, which seldom pickle.
        return {**vars(self), "find_witness": None, "witness": None}

    def __repr__(self) -> str:
        return f"{self.name} = {super().__repr__()} (E(f, f) = ∫ {self.form} dπ)"


def with_error(value: complex, error: float | None) -> str:
    """The value to about the digits that its error leaves, then the error."""
    if error is None or not math.isfinite(abs(value)):
        return f"{value:.10g}"
    digits = 2 + math.log10(max(abs(value), 1e-300)) - math.log10(min(max(error, 1e-300), 1e300))
    return f"{value:.{math.ceil(min(max(digits, 1), 15))}g} ± {error:.2g}"
