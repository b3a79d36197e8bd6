"""What a path did within one step beside a wall, sampled exactly for frozen coefficients.

`before` and `after` are the gaps to the wall at the two ends of the free step, and
`variance` is that of the step across the wall.
"""

import math

from fokkerplanck.particles.kernels.native import inner
from fokkerplanck.particles.kernels.streams import normal, uniform
from grids import Array


@inner
def overshoot(u: float, before: float, after: float, variance: float) -> float:
    """How far beyond the wall a Brownian bridge went, for a uniform `u`; negative if not at all."""
    x = 2 * before * after / variance
    if x > 0 and u * (1 + x * (1 + x * (1 / 2 + x / 6))) > 1:
        return -1.0  # then u > exp(−x), which spares most paths the logarithm
    swing = (before - after) ** 2 - 2 * variance * math.log(u)
    return (math.sqrt(swing) - before - after) / 2


@inner
def hitting_fraction(state: Array, before: float, after: float, variance: float) -> float:
    """The part s of the step after which a bridge that touched first did so.

    s/(1 − s) is inverse Gaussian, with mean before/|after| and shape before²/variance.
    """
    if before <= 0:
        return 0.0
    after = abs(after)
    w = variance * normal(state) ** 2 / (2 * before)
    rest = after + w + math.sqrt(w * (w + 2 * after))
    if uniform(state) * (rest + after) > rest:
        rest = after * after / rest
    return before / (before + rest)


@inner
def bessel_gap(state: Array, before: float, drift: float, variance: float, stops: bool) -> float:
    """The gap after a step whose variance is proportional to the gap; −1 if the wall caught it.

    This is a squared Bessel process, whose transition is a Poisson mixture of gamma laws. A
    Gaussian step would miss the power law by which the density diverges or vanishes there.
    """
    scale = variance / (2 * before)
    shape, rate = drift / scale, before / scale
    if shape <= 0 or (stops and shape < 1):
        rate -= _gamma(state, 1 - shape)
        if rate < 0:
            return -1.0
        shape = 1.0
    product, floor = uniform(state), math.exp(-rate)
    while product > floor:
        product *= uniform(state)
        shape += 1
    return scale * _gamma(state, shape)


@inner
def _gamma(state: Array, shape: float) -> float:
    """By Marsaglia and Tsang's rejection."""
    boost = 1.0
    if shape < 1:
        boost = uniform(state) ** (1 / shape)
        shape += 1
    d = shape - 1 / 3
    while True:
        z = normal(state)
        w = z / math.sqrt(9 * d)
        # 1 − (1 + w)³ + 3 log(1 + w), arranged so that a large shape does not cancel to noise.
        excess = 3 * (math.log1p(w) - w) - w * w * (3 + w) if w > -1 else -math.inf
        if not math.log(uniform(state)) >= z * z / 2 + d * excess:
            return boost * d * (1 + w) * (1 + w) * (1 + w)
