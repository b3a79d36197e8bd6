"""Two laws on the same axes, and the tolerance of a distance between them."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import Any

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.accuracy import SETTLE
from fokkerplanck.results.density import Density, public_best
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.laws import Law, is_scipy_law, law_support, read_law
from fokkerplanck.results.profile import Profile
from grids import Box

Pair = tuple[Profile, Profile]


def read_pair(p: Any, q: Any) -> Pair:
    """A `scipy.stats` law takes the other's axes: it wraps round them, but is never cut short."""
    first, second = _domain(p, "p"), _domain(q, "q")
    if first.dimension != second.dimension:
        raise ValueError(f"p has {first.dimension} axes, but q has {second.dimension}")
    if isinstance(p, Density) and isinstance(q, Density):
        if first.names != second.names and set(first.names) == set(second.names):
            raise ValueError(
                f"p has axes {first.names}, but q has {second.names}: reorder them with .marginal"
            )
        if circles(first) != circles(second):
            raise ValueError(f"p and q must wrap round the same axes; got {first} and {second}")
    box = first if isinstance(p, Density) else second
    pairs = zip(box.names, circles(box), strict=True)
    space = Box({name: ends or (-np.inf, np.inf) for name, ends in pairs}, periodic=box.periodic)
    return _profile(p, space, "p"), _profile(q, space, "q")


def read_factors(p: Any, q: Any) -> list[Pair]:
    """The pair or, if both are lists with one law for each axis, the pair on each axis."""
    listed = all(isinstance(law, list | tuple) and is_scipy_law(law) for law in (p, q))
    if not (listed and len(p) == len(q) == len(law_support(p)) == len(law_support(q))):
        return [read_pair(p, q)]
    lines = [Box({name: (-np.inf, np.inf)}) for name in Box.space(len(p)).names]
    triples = zip(p, q, lines, strict=True)
    return [(_profile(one, line, "p"), _profile(other, line, "q")) for one, other, line in triples]


def circles(box: Box) -> list[tuple[float, float] | None]:
    """For each axis, its bounds if it wraps round."""
    pairs = zip(box.names, box.bounds, strict=True)
    return [ends if name in box.periodic else None for name, ends in pairs]


def support(profile: Profile) -> Box:
    return profile.support or profile.domain


def _domain(law: Any, name: str) -> Box:
    if isinstance(law, Density):
        return law.domain
    if not (is_scipy_law(law) or hasattr(law, "dataset")):
        raise TypeError(
            f"{name} must be a Density or a frozen, continuous scipy.stats law, not {law!r:.80}. "
            "For a function or an array, pass Density(law, domain)."
        )
    return Box.space(len(law_support(law)))


def _profile(value: Any, space: Box, name: str) -> Profile:
    if isinstance(value, Density):
        return value.profile
    law = read_law(value, space, name)
    with public_best():
        profile = law.tabulate(None)[0]
    if space.periodic:
        return profile
    # It is normalised already, and more closely than any quadrature could do it.
    assert isinstance(profile.tails, Law)
    law = replace(profile.tails, log_function=law.log_function, error=0.0, witness=None)
    return replace(profile, exact=law.log_density, tails=law)


def own_error(profile: Profile) -> float:
    """The L¹ error that a density brings: for a function, that of its normaliser alone."""
    if profile.exact and isinstance(profile.tails, Law):
        return profile.tails.error * profile.mass
    return profile.error or 0.0


def accepted(
    name: str, found: Estimate, tol: float | None, floor: float, blur: float, cause: str
) -> Estimate:
    """`found`, if it meets `tol`. Without one, it need not be sharper than its inputs' `blur`."""
    scale, error = max(abs(found), floor), found.error or 0.0
    if error <= (max(SETTLE * scale, blur) if tol is None else tol * scale):
        return found
    raise AccuracyError(
        f"{name} reached a relative error of {error / scale:.2g}: {cause.rstrip('.')}.",
        found if math.isfinite(error) else None,
    )
