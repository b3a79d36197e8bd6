"""What is possible on a smooth potential: a Fourier solve, with no error estimate."""

import numpy as np
from scipy.special import ive

from benchmarks.cases import Case


def fourier(case: Case, modes: int):
    """The densities at the centres of `case.grid(modes)`.

    ψ = p/√π obeys ψ' = −Hψ for a symmetric H, whose exponential is a Chebyshev series.
    """
    grid, temperature = case.grid(modes), case.diffusion[0]
    points = np.broadcast_arrays(*grid.points)
    seconds, radius, level = [], 0.0, 0.0
    for a, axis in enumerate(grid.axes):
        waves = (2 * np.pi * np.fft.fftfreq(modes, axis.widths[0]))[:, None] ** 2
        seconds.append(temperature * np.fft.ifft(waves * np.fft.fft(np.eye(modes)).T, axis=0).real)
        radius += temperature * waves.max()
        ahead, behind = (
            case.drift(*(x + step * (a == b) for b, x in enumerate(points)))[a]
            for step in (1e-5, -1e-5)
        )
        level = level + (ahead + behind) ** 2 / (16 * temperature) + (ahead - behind) / 4e-5
    radius += level.max()
    seconds, level = [4 / radius * second for second in seconds], 2 - 4 / radius * level

    def doubled(psi):
        result = level * psi - seconds[0] @ psi
        return result - psi @ seconds[1] if psi.ndim == 2 else result

    # Capped, so that ψ stays smooth out where the start is nothing but π is less still.
    root = np.exp(-case.potential(*points) / (2 * temperature))
    first = case.start(*points) * root / (root**2 + 1e-12)
    count = int(np.sqrt(radius * case.times[-1] * -np.log(case.accuracy / 1e3)))
    terms = [first, doubled(first) / 2]
    for _ in range(count - 2):
        terms.append(doubled(terms[-1]) - terms[-2])
    weights = 2 * ive(np.arange(count), case.times[:, None] * radius / 2)
    weights[:, 0] /= 2
    return np.tensordot(weights, terms, 1) * root
