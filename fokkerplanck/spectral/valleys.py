"""In two dimensions and up, the least steep way out to infinity."""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable, Sequence

import numpy as np

from fokkerplanck.problem import Problem
from fokkerplanck.refinement.spans import Span
from grids import Array

Cost = Callable[[Array, Array], Array]  # of points and their radii
Pair = tuple[Array, Array]  # the best code of each sphere, and its cost
RADII = 2.0 ** np.arange(-1.5, 20, 1 / 2)
STEP = 1e-5  # of a difference, relative to the distance from the mass


def steepness_of(problem: Problem, points: Sequence[Array], steps: Sequence[Array]) -> Array:
    """∇U·D∇U/4 + killing, the part of W that does not average out across a valley."""
    dynamics = problem.dynamics
    with np.errstate(all="ignore"):
        drift = dynamics.drift(points, 0.0, steps, checked=False)
        parts = dynamics.divergence(points, 0.0, steps, checked=False)
        pushes = [speed - part / 2 for speed, part in zip(drift, parts, strict=True)]
        spread = dynamics.diffusion(points, 0.0, checked=False)
        if not dynamics.diagonal and not dynamics.varying:
            root = np.linalg.pinv(spread.reshape(len(points), -1), hermitian=True)
            pairs = itertools.product(enumerate(pushes), repeat=2)
            total = sum(root[i, j] * first * second for (i, first), (j, second) in pairs)
        else:
            spread = dynamics.diffusivities(points, 0.0, checked=False)
            spread = np.where(spread > 0, spread, spread.max(axis=0))
            total = sum(push**2 / d for push, d in zip(pushes, spread, strict=True))
        total = total / 4 + (problem.killing(points, checked=False) if problem.killing else 0)
    shape = np.broadcast_shapes(*(x.shape for x in points))
    return np.broadcast_to(np.where(np.isnan(total), np.inf, total), shape)


class Spheres:
    """Spheres round the mass; they are round in the metric of the noise if `metric` is true.

    A place on one is a code: a direction in the open axes, and a share along each bounded one.
    Arrays of codes are (d, radii, n).
    """

    def __init__(self, problem: Problem, spans: list[Span], open_axes: list[int]) -> None:
        self.problem, self.spans, self.open_axes = problem, spans, open_axes
        dynamics, d = problem.dynamics, len(spans)
        self.middle = np.array([np.mean(span.ends) for span in spans])
        self.halves = np.array([np.ptp(span.ends) / 2 for span in spans])
        spread = dynamics.diffusivities(self.middle[:, None], 0.0).ravel()
        self.units = np.sqrt(spread) if spread.all() else self.halves
        self.metric = not dynamics.varying and (dynamics.diagonal or len(open_axes) == d)
        self.whitening = np.eye(len(open_axes))
        if self.metric and not dynamics.diagonal:
            tensor = dynamics.diffusion(self.middle[:, None], 0.0)[..., 0]
            tensor = tensor / np.outer(self.units, self.units) + 1e-12 * np.eye(d)
            self.whitening = np.linalg.inv(np.linalg.cholesky(tensor))

    def calmest(self) -> tuple[Array, Array, Array]:
        """The least steep point of each sphere, its steepness and the radius, while they hold."""
        radii = RADII * float((self.halves / self.units)[self.open_axes].min())
        codes = self._cube(13 if len(self.spans) == 2 else 7) + np.zeros((1, len(radii), 1))
        outermost = np.abs(codes[self.open_axes, 0]).max(axis=0) == 1
        starts = codes[..., outermost]
        codes, steepness = self._descend(starts, radii, 0.3, self._steepness)
        if self.problem.dynamics.has_gibbs_law and len(self.open_axes) > 1:
            # A curved valley is soon too narrow for its slope to show, but its depth still does.
            faces = [starts[a, 0] == sign for a in self.open_axes for sign in (-1, 1)]
            tries = [self._descend(starts[..., face], radii, 0.3, self._level)[0] for face in faces]
            floors = self._best(np.concatenate(tries, axis=2), radii, self._level)[0]
            floors, values = self._descend(floors, radii, 1e-3 / RADII[:, None], self._steepness)
            codes = np.where((values < steepness)[:, None], floors, codes)
            steepness = np.minimum(values, steepness)
        # A valley is lost where it runs into overflow, or is narrower than the differences.
        beyond, here = self._points(codes, 1.7 * radii), self._points(codes, radii)
        onward = np.isfinite(self._steepness(beyond, radii)) | ~self.problem.contains(beyond)
        sound = np.isfinite(steepness) & onward[:, 0]
        again = self._steepness(here, 2 * radii)[:, 0]
        for first, allowed in ((8, 1e-2), (16, 1e-6)):
            sound[first:] &= np.isclose(again, steepness, allowed, 0)[first:]
        size = len(radii) if sound.all() else int(sound.argmin())
        return here[:, :size, 0], steepness[:size], radii[:size]

    def _cube(self, count: int) -> Array:
        corners = itertools.product(np.linspace(-1, 1, count), repeat=len(self.spans))
        return np.array(list(corners)).T[:, None]

    def _descend(self, codes: Array, radii: Array, spacing: Array | float, cost: Cost) -> Pair:
        """A pattern search on each sphere, from the best of its `codes`."""
        shrink = 4 if len(self.spans) == 2 else 2
        moves = self._cube(2 * shrink + 1)
        for turn in range(round(32 / math.log2(shrink))):
            best, values = self._best(codes, radii, cost)
            codes = best + spacing / shrink**turn * moves
        return best, values

    def _best(self, codes: Array, radii: Array, cost: Cost) -> Pair:
        points = self._points(codes, radii)
        values = np.where(self.problem.contains(points), cost(points, radii), np.inf)
        return codes[:, np.arange(len(radii)), values.argmin(axis=1), None], values.min(axis=1)

    def _points(self, codes: Array, radii: Array) -> Array:
        lengths = np.linalg.norm(np.tensordot(self.whitening, codes[self.open_axes], 1), axis=0)
        reach = radii[:, None] / (lengths + 1e-300)
        return np.array(
            [
                self.middle[a] + self.units[a] * reach * code
                if a in self.open_axes
                else np.mean(span.bounds) + np.ptp(span.bounds) / 2 * code.clip(-0.999, 0.999)
                for a, (span, code) in enumerate(zip(self.spans, codes, strict=True))
            ]
        )

    def _steepness(self, points: Array, radii: Array) -> Array:
        steps = [
            STEP / 10 * (self.units[a] * radii[:, None] if a in self.open_axes else np.array(half))
            for a, half in enumerate(self.halves)
        ]
        return steepness_of(self.problem, list(points), steps)

    def _level(self, points: Array, radii: Array) -> Array:
        return np.nan_to_num(-self.problem.dynamics.log_gibbs(points, 0, checked=False), nan=np.inf)
