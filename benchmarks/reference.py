"""The true densities, by a Fourier pseudo-spectral method that shares nothing with the library.

The densities are below 1e-9 at the walls, so the box may be taken as periodic.
"""

import hashlib
from pathlib import Path

import numpy as np
from scipy.integrate import solve_ivp

from benchmarks.cases import Case

CACHE = Path(__file__).parent / ".cache"


class Reference:
    def __init__(self, case: Case) -> None:
        self.case, self.grid = case, case.grid(case.modes)
        # Keyed by the values of the coefficients, so that a changed case is solved again.
        inputs = [*case.drift(*self.grid.points), case.start(*self.grid.points), case.diffusion]
        inputs += [case.times, case.push(case.times) if case.push else 0]
        key = hashlib.sha256(b"".join(np.asarray(x, float).tobytes() for x in inputs)).hexdigest()
        path = CACHE / f"{key[:16]}.npy"
        if not path.exists():
            CACHE.mkdir(exist_ok=True)
            np.save(path, self._solve())
        self.values = np.load(path)

    def error(self, densities, grid) -> float:
        """The worst L¹ error of densities at the centres of `grid`, one for each time."""
        matrices = [self._interpolation(a, x) for a, x in enumerate(grid.centres)]
        worst = 0.0
        for exact, found in zip(self.values, densities, strict=True):
            for a, matrix in enumerate(matrices):
                exact = _along(matrix, exact, a)
            worst = max(worst, (np.abs(found - exact) * grid.volumes).sum())
        return worst

    def _interpolation(self, a: int, x, derivative: int = 0):
        """The matrix from the values at the nodes of axis `a` to a derivative at `x`."""
        count, axis = self.case.modes, self.grid.axes[a]
        waves = 2j * np.pi * np.fft.fftfreq(count, axis.widths[0])
        basis = np.exp(np.outer(x - axis.centres[0], waves)) * waves**derivative
        return (basis @ np.fft.fft(np.eye(count)) / count).real

    def _solve(self):
        case, grid = self.case, self.grid
        first, second = (
            [self._interpolation(a, x, order) for a, x in enumerate(grid.centres)]
            for order in (1, 2)
        )
        drift = case.drift(*grid.points)

        def change(t, flat):
            p, total = flat.reshape(grid.shape), 0
            for a, (speed, spread) in enumerate(zip(drift, case.diffusion, strict=True)):
                speed = speed + case.push(t) if case.push and a == 0 else speed
                total = total + spread * _along(second[a], p, a) - _along(first[a], speed * p, a)
            return total.ravel()

        start, span = case.start(*grid.points).ravel(), (0, case.times[-1])
        run = solve_ivp(change, span, start, "DOP853", case.times, rtol=1e-11, atol=1e-12)
        return run.y.T.reshape(-1, *grid.shape)


def _along(matrix, values, a: int):
    return matrix @ values if a == 0 else values @ matrix.T
