"""The memory in which one block of particles takes all its steps."""

from typing import NamedTuple

import numpy as np

from fokkerplanck.particles.kernels.native import inner
from grids import Array


class Block(NamedTuple):
    """The living particles are the first columns of `rows` (see `layout`), the unborn the last."""

    rows: Array
    identities: Array  # the number of each column's particle
    state: Array  # of the random streams
    bits: Array
    halves: Array
    normals: Array
    periods: Array  # (d, 2): the lower bound and the period of each axis, or a period of 0
    tied: bool  # whether a particle's noise must not depend on what became of the others


class Encounters(NamedTuple):
    """Scratch space for the flagged particles of a step."""

    columns: Array  # of the flagged particles in the block
    home: Array  # a probe at each one's position before the step
    fates: Array  # the wall that took it, the number of walls if it was killed, or −1
    fractions: Array  # the part of the step at which that happened
    chosen: Array  # which of the flagged particles meet the wall in hand
    anchors: Array  # a probe on that wall for each of those
    depths: Array
    direction: Array  # (d,)
    routines: Array  # the address of each wall's, and then of `confine_to_edge` if it is needed
    probe: int  # the address of the probing stage
    parameters: Array
    full: bool  # whether a probe holds all of D
    spares: Array  # (walls, some, d): where to put back what each wall absorbs
    stock: Array  # how many spares each wall has left


class Record(NamedTuple):
    """The schedule of a run, and the output of one block."""

    knots: Array
    steps: Array
    births: Array  # rising: when each column's particle joins the run
    positions: Array  # at the end of each leg, with the rows used again in turn
    exit_times: Array
    exit_codes: Array
    stop: Array  # one flag, by which Python ends the run early


@inner
def wrap(rows: Array, first: int, count: int, periods: Array) -> None:
    """Bring the periodic ones of the coordinates that begin at row `first` into range."""
    for axis in range(len(periods)):
        lower, period = periods[axis, 0], periods[axis, 1]
        if period > 0:
            for i in range(count):
                turns = np.floor((rows[first + axis, i] - lower) / period)
                rows[first + axis, i] = max(rows[first + axis, i] - turns * period, lower)
