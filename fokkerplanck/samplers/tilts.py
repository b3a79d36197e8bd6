"""The moments of μ(x) exp(y·x − t‖x‖²/2), for many y at once.

The tilt is a bell of width 1/√t round y/t, and a product over the axes. Paths whose bells lie
close together therefore share one lattice of Gauss nodes, and their moments are a matrix product.
The nodes follow both the law's cells and the bell, so either may be the narrower.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.accuracy import SETTLE, Accuracy
from fokkerplanck.results.density import Density
from fokkerplanck.results.jumps import cell_means
from fokkerplanck.samplers.atoms import Atoms
from fokkerplanck.samplers.bells import BLOCK, ORDER, Line, bell_sums
from grids import Array, Axis, Grid, gauss, lattice, outer

_REACH = 6.5  # of the first rule round a bell's centre, in widths
_RULES = 14  # each has more nodes than the last, and reaches further
_LEVERAGE = 20.0  # of an L¹ error on a variance, if it sits 4.5 deviations out
_MOST_NODES = 16_000_000


def tilts_of(law: Density | Atoms) -> AtomTilts | DensityTilts:
    return AtomTilts(law) if isinstance(law, Atoms) else DensityTilts(law)


class AtomTilts:
    """Plain sums over the points."""

    def __init__(self, law: Atoms) -> None:
        self.law, self.centre = law, law.points[law.log_weights.argmax()]
        self.offsets = law.points - self.centre
        self.squares = (self.offsets**2).sum(axis=1)

    def _weights(self, y: Array, t: float) -> Iterator[Array]:
        base, rows = self.law.log_weights - t / 2 * self.squares, BLOCK // len(self.offsets) + 1
        for first in range(0, len(y), rows):
            logs = (y[first : first + rows] - t * self.centre) @ self.offsets.T + base
            weights = np.exp(logs - logs.max(axis=1, keepdims=True))
            yield weights / weights.sum(axis=1, keepdims=True)

    def means(self, y: Array, t: float) -> Array:
        return np.concatenate([w @ self.law.points for w in self._weights(y, t)])

    def moments(self, y: Array, t: float, tol: float | None) -> tuple[Array, Array, float]:
        means, covariances = [], []
        for weights in self._weights(y, t):
            means.append(weights @ self.law.points)
            offsets = self.law.points.T - means[-1][:, :, None]
            covariances.append(offsets * weights[:, None] @ offsets.mT)
        return np.concatenate(means), np.concatenate(covariances), 0.0

    def law_at(self, y: Array, t: float) -> Atoms:
        return Atoms(self.law.points, next(self._weights(y[None], t))[0])


class DensityTilts:
    """Quadrature by a sequence of ever finer rules."""

    def __init__(self, law: Density) -> None:
        self.law, self.profile = law, law.profile
        self.jagged = bool(self.profile.blur or law.domain.inside)
        self.lines = [Line(self.profile, a) for a in range(law.domain.dimension)]

    def means(self, y: Array, t: float) -> Array:
        """By the first rule alone, typically good to 1e-4 of the tilted law's spread."""
        means = self._by_rule(y, t, 0, 1)[0]
        if (lost := np.isnan(means[:, 0])).any():
            means[lost] = self.moments(y[lost], t, 0.1)[0]
        return means

    def moments(self, y: Array, t: float, tol: float | None) -> tuple[Array, Array, float]:
        """Means, covariances, and their largest error in units of each tilted law's spread."""
        accuracy, law = Accuracy.of(tol, y.shape[1]), self.law
        inherited = _LEVERAGE * (law.error or 0.0)
        if t == 0:
            copies = [np.repeat(m[None], len(y), 0) for m in (law.mean(), law.covariance())]
            return copies[0], copies[1], inherited
        aim = accuracy.settle if self.jagged else accuracy.aim
        means, covariances = self._by_rule(y, t, 1, 2)
        errors, rows = np.full(len(y), np.inf), np.arange(len(y))
        for rule in range(2, _RULES):
            mean, covariance = self._by_rule(y[rows], t, rule, 2)
            with np.errstate(all="ignore"):
                spread = np.sqrt(np.diagonal(covariance, axis1=1, axis2=2))
                shift = np.abs(mean - means[rows]) / spread
                change = (
                    np.abs(covariance - covariances[rows]) / spread[:, None] / spread[..., None]
                )
            change = 2 * np.maximum(shift.max(axis=1), change.max(axis=(1, 2)))
            known = ~np.isnan(mean[:, 0])
            errors[rows[known]] = np.nan_to_num(change[known], nan=np.inf)
            means[rows[known]], covariances[rows[known]] = mean[known], covariance[known]
            if not (rows := rows[errors[rows] > aim]).size:
                break
        if (error := float(errors.max())) > accuracy.settle:
            cause = "the law is too rough there" if error < 1 else "the law has no mass near there"
            raise AccuracyError(
                f"at t={t:g} the moments of the law tilted towards {y[errors.argmax()] / t} have "
                f"an error of {min(error, 1):.2g}: {cause}." + " Loosen tol." * (error < 1)
            )
        # Coordinates are rounded too, which shows in a narrow law far from 0.
        error += 1e-11 + 2e-15 * np.sqrt((means**2 / np.diagonal(covariances, 0, 1, 2)).max())
        return means, covariances, error + (0.0 if self.profile.exact else inherited)

    def law_at(self, y: Array, t: float) -> Density:
        if t == 0:
            return self.law
        (mean,), (covariance,), _ = self.moments(y[None], t, 1e2 * SETTLE)
        law, pull = self.law, y - t * mean

        def log_weight(*x: Array) -> Array:
            offsets = [u - m for u, m in zip(x, mean, strict=True)]
            return np.asarray(sum(u * (b - t / 2 * u) for u, b in zip(offsets, pull, strict=True)))

        if not self.profile.layout and not self._fills_cells(t):
            law = self._magnified(mean, 10 * np.sqrt(np.maximum(covariance.diagonal(), 1 / t)))
        return law.reweight(log_weight)[0]

    def _magnified(self, centre: Array, reach: Array) -> Density:
        """A density on a user's cells, on finer ones round `centre`."""
        grid, count = self.law.grid, {1: 2000, 2: 400}.get(len(centre), 60)
        ends = np.clip([centre - reach, centre + reach], *np.transpose(grid.box.bounds)).T
        cells = Grid({name: (*pair, count) for name, pair in zip(grid.names, ends, strict=True)})
        return Density(self.law.pdf(*cells.points), cells)

    def _fills_cells(self, t: float) -> bool:
        return all(axis.widths.max() ** 2 * t < 1 for axis in self.law.grid.axes)

    def _by_rule(self, y: Array, t: float, rule: int, degree: int) -> tuple[Array, Array]:
        """NaN where the rule finds no mass. With `degree` 1 the covariances are left out."""
        count, d = y.shape
        sums, origins = np.zeros((count, *(degree + 1,) * d)), np.zeros((count, d))
        t = max(t, 1e-12 / max(np.ptp(edges) for edges in self.law.grid.edges) ** 2)
        centres, width, reach = y / t, t**-0.5, _REACH * 1.08**rule / math.sqrt(t)
        rows = np.flatnonzero(narrow := self._narrow(centres, width, reach))
        sums[rows] = self._hermite(centres[rows], width, 4 + rule, degree)
        origins[rows] = centres[rows]
        for rows, nodes, weights in self._tiles(centres, ~narrow, width, reach, rule):
            masses = self._values(nodes, weights, rule) * outer(weights)
            cell = np.unravel_index(masses.argmax(), masses.shape)
            origins[rows] = origin = np.array([x[i] for x, i in zip(nodes, cell, strict=True)])
            offsets = [x - at for x, at in zip(nodes, origin, strict=True)]
            sums[rows] = bell_sums(masses, offsets, y[rows] - t * origin, t, degree)
        flat, steps = sums.reshape(count, -1), (degree + 1) ** np.arange(d)[::-1]
        flat = flat / np.where(flat[:, :1] > 0, flat[:, :1], np.nan)
        shifts = flat[:, steps]
        seconds = flat[:, steps[:, None] + steps] if degree == 2 else 0.0
        return origins + shifts, seconds - shifts[:, None] * shifts[..., None]

    def _values(self, nodes: Sequence[Array], weights: Sequence[Array], rule: int) -> Array:
        """The density at the nodes, but its mean over a node's share where it jumps."""
        if not (self.jagged and rule and self.profile.layout):
            return self.profile.pdf(lattice(nodes))
        lead = np.divide(*gauss(ORDER))[0]
        pairs = zip(nodes, weights, strict=True)
        axes = (Axis("", x[0] - lead * w[0] + np.append(0, w.cumsum()), x, False) for x, w in pairs)
        return cell_means(self.profile.pdf, Grid.from_axes(axes))

    def _narrow(self, centres: Array, width: float, reach: float) -> Array:
        """The bells that are narrow beside the law's features, and clear of walls and kinks."""
        pairs = zip(self.lines, centres.T, strict=True)
        narrow = np.all([line.is_smooth(x, width, reach) for line, x in pairs], axis=0)
        if self.jagged and narrow.any():
            around = np.indices((3,) * centres.shape[1]).reshape(centres.shape[1], 1, -1) - 1
            values = self.profile.pdf(list(centres[narrow].T[..., None] + reach * around))
            narrow[narrow] = values.min(axis=1) > 0.9 * values.max(axis=1)
        return np.asarray(narrow)

    def _hermite(self, centres: Array, width: float, order: int, degree: int) -> Array:
        """Sums about each bell's centre, by its own Gauss–Hermite rule."""
        nodes, weights = np.polynomial.hermite_e.hermegauss(order)
        d, powers = centres.shape[1], np.vander(width * nodes, degree + 1, True) * weights[:, None]
        sums, rows = np.empty((len(centres), *(degree + 1,) * d)), BLOCK // order**d + 1
        for first in range(0, len(centres), rows):
            block = centres[first : first + rows].T.reshape(d, -1, *(1,) * d)
            values = self.profile.pdf(list(map(np.add, block, lattice([width * nodes] * d))))
            for _ in range(d):
                values = np.tensordot(values, powers, (1, 0))
            sums[first : first + rows] = values
        return sums

    def _tiles(
        self, centres: Array, chosen: Array, width: float, reach: float, rule: int
    ) -> Iterator[tuple[Array, Sequence[Array], Sequence[Array]]]:
        """Groups of the chosen paths, with the nodes and weights on each axis that serve them."""
        d, groups = centres.shape[1], [np.flatnonzero(chosen)] * bool(chosen.any())
        while groups:
            places = centres[rows := groups.pop()]
            low, high = places.min(axis=0), places.max(axis=0)
            a = int((high - low).argmax())
            # Halving shrinks the lattice, but has a cost that only many paths repay.
            few = len(rows) < 4000 / 8 ** (d - 1) and (d == 1 or (d == 2 and rule < 3))
            if high[a] - low[a] > (8 if few else 2) * reach:
                lower = places[:, a] < (low[a] + high[a]) / 2
                groups += [rows[lower], rows[~lower]]
                continue
            ends = zip(self.lines, low, high, strict=True)
            lines = [line.rule(first, last, width, reach, rule) for line, first, last in ends]
            if 0 < math.prod(len(nodes) for nodes, _ in lines) <= _MOST_NODES:
                yield rows, [nodes for nodes, _ in lines], [weights for _, weights in lines]
