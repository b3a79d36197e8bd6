"""Random numbers from SFC64 streams that run side by side, so that LLVM vectorises them."""

import math

import numpy as np

from fokkerplanck.particles.kernels.native import inner
from grids import Array

STREAMS = 64  # for the normals of a step; one more serves the walls
BATCH = 2 * STREAMS  # normals from one turn of every stream
WORD = STREAMS + 8  # the distance between the four words of one stream's state
STATE = 4 * WORD

f32, i32, u64 = np.float32, np.int32, np.uint64


def seeded(generator: np.random.Generator, blocks: int) -> Array:
    """The states of all streams, for each of `blocks`."""
    return generator.integers(2**64, size=(blocks, STATE), dtype=u64)


@inner
def next_bits(state: Array, stream: int) -> np.uint64:
    """64 bits, the same as NumPy's SFC64 gives from that state."""
    a, b = state[stream], state[WORD + stream]
    c, counter = state[2 * WORD + stream], state[3 * WORD + stream]
    bits: np.uint64 = a + b + counter
    state[stream] = b ^ (b >> u64(11))
    state[WORD + stream] = c + (c << u64(3))
    state[2 * WORD + stream] = ((c << u64(24)) | (c >> u64(40))) + bits
    state[3 * WORD + stream] = counter + u64(1)
    return bits


@inner
def uniform(state: Array) -> float:
    """Strictly between 0 and 1."""
    return (float(next_bits(state, STREAMS) >> u64(12)) + 0.5) * 2.0**-52


@inner
def normal(state: Array) -> float:
    return math.sqrt(-2 * math.log(uniform(state))) * math.cos(2 * math.pi * uniform(state))


@inner
def fill_normals(state: Array, bits: Array, halves: Array, normals: Array, count: int) -> None:
    """At least `count` standard normals in each row. `halves` is `bits` viewed as int32.

    Box–Muller in single precision with polynomials, good to about 1e-6 and ending at 6.66.
    """
    for row in range(len(normals)):
        for batch in range((count + BATCH - 1) // BATCH):
            for stream in range(STREAMS):
                bits[stream] = next_bits(state, stream)
            # Short loops overlap better in the processor than one long one.
            for k in range(STREAMS):
                normals[row, batch * BATCH + k] = _radius(halves[k])
            for k in range(STREAMS):
                radius = normals[row, batch * BATCH + k]
                cosine, sine = _half_turn(halves[STREAMS + k])
                # The bit that the radius left over picks the other half of the circle.
                normals[row, batch * BATCH + k] = (radius if halves[k] < 0 else -radius) * cosine
                normals[row, batch * BATCH + STREAMS + k] = radius * sine


@inner
def _radius(word: np.int32) -> np.float32:
    """√(−2 log u) for the u in (0, 1] that the low 31 bits give."""
    pattern = f32(f32(i32(word & 0x7FFFFFFF)) + f32(0.5)).view(i32)
    # Split into 2^exponent times a mantissa between √½ (whose pattern this is) and √2.
    exponent = i32(i32(pattern - 0x3F3504F3) >> 23)
    mantissa = i32(pattern - (exponent << 23)).view(f32)
    s = (mantissa - f32(1)) / (mantissa + f32(1))
    q = s * s
    series = s * (f32(4) + q * (f32(4 / 3) + q * (f32(4 / 5) + q * f32(4 / 7))))
    return f32(np.sqrt(f32(i32(31 - exponent)) * f32(2 * math.log(2)) - series))


@inner
def _half_turn(word: np.int32) -> tuple[np.float32, np.float32]:
    """The cosine and sine of an angle that is uniform on (−π/2, π/2), by its half."""
    a = f32(word) * f32(math.pi / 4 * 2.0**-31)
    q = a * a
    sine = a * (f32(1) + q * (f32(-1 / 6) + q * (f32(1 / 120) + q * f32(-1 / 5040))))
    cosine = f32(1) + q * (f32(-1 / 2) + q * (f32(1 / 24) + q * (f32(-1 / 720) + q / f32(40320))))
    return cosine * cosine - sine * sine, f32(2) * sine * cosine
