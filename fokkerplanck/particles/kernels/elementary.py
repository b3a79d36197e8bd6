"""exp, sin and cos in plain arithmetic. A call to the C library would stop LLVM vectorising."""

import math

import numpy as np

from fokkerplanck.particles.kernels.native import inner, polynomial, select

# Added to a number, this rounds it to a whole one, which is then in the low bits of the sum.
_ROUNDER = 1.5 * 2.0**52
_ROUNDER_BITS = np.float64(_ROUNDER).view(np.int64)
# In two parts, of which the first has so few bits that its multiples are exact.
_LOG_2 = 6.93147180369123816490e-01, 1.90821492927058770002e-10
_PI = 3.14159265346825122833, 1.21542010130123844986e-10
_exp_series = polynomial([1 / math.factorial(k) for k in range(13)])
_sin_series = polynomial([(-1) ** k / math.factorial(2 * k + 1) for k in range(11)])


@inner
def exp(x: float) -> float:
    x = select(x < -746, -746.0, select(x > 710, 710.0, x))
    whole, bits = _rounded(x * (1 / math.log(2)))
    series = _exp_series(x - whole * _LOG_2[0] - whole * _LOG_2[1])
    # Two factors, so that the result underflows and overflows as it should.
    return float(series * _power_of_two(bits >> 1) * _power_of_two(bits - (bits >> 1)))


@inner
def sin(x: float) -> float:
    whole, bits = _rounded(x * (1 / math.pi))
    return _sine_beyond(x, whole, bits)


@inner
def cos(x: float) -> float:
    whole, bits = _rounded(x * (1 / math.pi) + 0.5)
    return _sine_beyond(x, whole - 0.5, bits)


@inner
def _sine_beyond(x: float, half_turns: float, parity: np.int64) -> float:
    rest = x - half_turns * _PI[0] - half_turns * _PI[1]
    return float(select(parity & 1, -rest, rest) * _sin_series(rest * rest))


@inner
def _rounded(x: float) -> tuple[float, np.int64]:
    shifted = np.float64(x + _ROUNDER)
    return shifted - _ROUNDER, shifted.view(np.int64) - _ROUNDER_BITS


@inner
def _power_of_two(exponent: np.int64) -> float:
    return np.int64((exponent + 1023) << 52).view(np.float64)
