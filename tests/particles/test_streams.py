"""The random numbers, against NumPy and against the normal law."""

import numpy as np
from scipy import stats

from fokkerplanck import SDE, Box, Point, Problem
from fokkerplanck.particles import simulate
from fokkerplanck.particles.kernels import streams


def test_bits_are_those_of_numpys_sfc64():
    reference = np.random.SFC64(7)
    state = np.zeros(4 * streams.WORD, np.uint64)
    state[5 :: streams.WORD] = reference.state["state"]["state"]
    with np.errstate(over="ignore"):
        bits = [streams.next_bits(state, 5) for _ in range(100)]
    assert bits == reference.random_raw(100).tolist()


def test_normals_and_their_tails():
    problem = Problem(SDE([0, 0], noise=1), Box.space(2))
    z = simulate(problem, Point(0, 0), 1, particles=2_000_000, dt=1, seed=0).positions[0]
    edges = np.r_[-np.inf, np.linspace(-4.5, 4.5, 91), np.inf]
    counts = np.histogram(z, edges)[0]
    assert stats.chisquare(counts, np.diff(stats.norm.cdf(edges)) * z.size).pvalue > 1e-3
    # The other axis, a neighbour, the partner in a Box–Muller pair, and the next block.
    for other in (z[:, 1], *(np.roll(z[:, 0], shift) for shift in (1, streams.STREAMS, 1024))):
        for power in (1, 2):
            assert abs(np.corrcoef(z[:, 0] ** power, other**power)[0, 1]) < 4.5 / np.sqrt(len(z))
