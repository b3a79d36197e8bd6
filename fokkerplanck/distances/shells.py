"""What a divergence gains beyond the known tails, read from shells of equal steps in log mass."""

from __future__ import annotations

import math

import numpy as np

from fokkerplanck.distances.far.rises import Beyond
from fokkerplanck.distances.integrands import Integrand, Sample
from fokkerplanck.distances.overlap import InfiniteError
from grids import Array, Box, Grid

_SHELL = 30.0  # the ratio of the masses of successive shells


def in_the_dark(integrand: Integrand, sample: Sample, grid: Grid, box: Box, terms: Array) -> float:
    """What lies where the densities are not known, if the sum goes on as over the last shells."""
    (p, q), dark = sample.logs, integrand.dark(sample)
    masses = np.exp(p) * grid.volumes
    unseen = float((np.exp(np.logaddexp(p, sample.doubts[0])) * grid.volumes)[dark].sum())
    unseen += sample.p.leak
    lit = ~dark & (masses > 0)
    if sample.p.deep and not (sample.p.profile.exact and sample.q.profile.exact):
        for a, side in np.ndindex(grid.dimension, 2):
            if sample.p.layout and grid.edges[a][-side] != box.bounds[a][side]:
                unseen += float(masses.take(-side, a).sum()) * grid.shape[a] / 32
        if sample.p.layout and not sample.p.profile.exact:
            unseen = max(unseen, math.exp(-sample.p.depth))
    if sample.p.deep and sample.q.deep and unseen > 0 and terms.sum() > 1e200:
        raise InfiniteError
    if unseen < 1e-290:
        return 0.0
    if unseen * _SHELL**2 > masses[lit].sum():
        return math.inf
    if integrand.without_p:
        terms = np.where(p > q, terms, np.minimum(terms, masses))
    order = np.argsort(masses[lit])
    depths, terms = np.log(np.cumsum(masses[lit][order])), terms[lit][order]
    sums = np.log(np.cumsum(terms) + 1e-300)
    shells = math.log(unseen) + math.log(_SHELL) * np.array([1, 2])
    shells += max(depths[0] - shells[0], 0)
    last, both = np.exp(np.interp(shells, depths, sums))
    base = np.exp(shells) * integrand.floor / Integrand.floor
    ratio = max((last + base[0]) / (both - last + base[1]), 1 / _SHELL)
    if ratio < 0.9:
        # Across a barrier a slope may be steep in the dark, and flat in the shells round it.
        hidden = 0.0 if integrand.without_p else base[0] / _SHELL / 100
        return float(3 * last * ratio / (1 - ratio) + hidden)
    if both < 1e-12 * terms.sum():
        return float(10 * both)
    if sample.p.deep and sample.q.deep and shells[0] < -40 and _grows(depths, terms, shells[0]):
        # A power times a slow exponential grows for a long way too.
        beyond = Beyond.of(sample.p, sample.q)
        if not (beyond and beyond.dies_out(integrand)):
            raise InfiniteError
    return math.inf


def _grows(depths: Array, terms: Array, deepest: float) -> bool:
    """Whether the sum over all but a mass e⁻ᴰ grows like exp(aD + b√D), with a > 0.

    A shift of a bell gives b alone, and then the sum ends somewhere further out.
    """
    places = deepest * np.array([0.9, 0.65, 0.4])
    sums = np.interp(places, depths, np.log(np.cumsum(terms[::-1])[::-1] + 1e-300))
    basis = np.transpose([-places, np.sqrt(np.abs(places)), np.ones(3)])
    return bool(sums[0] > sums[1] + 0.1 and np.linalg.solve(basis, sums)[0] > 0.01)
