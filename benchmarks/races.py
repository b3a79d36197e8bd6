"""The library and a peer on one case, each timed at the accuracy that the case asks for."""

import json
import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

import fokkerplanck as fp
from benchmarks import peers
from benchmarks.cases import GAP, Case
from benchmarks.reference import CACHE, Reference


@dataclass(frozen=True)
class Lap:
    who: str
    error: float
    seconds: float


@dataclass(frozen=True)
class Options:
    """`search` ignores the cached grids. `cells` fixes the peer's grid, to try the scripts."""

    search: bool = False
    cells: int | None = None


def timed(call: Callable, warm: bool = True, budget: float = 2.0):
    """A result, and the least time of as many calls as fit in `budget` seconds."""
    if warm:
        call()
    times = []
    while sum(times) < budget:
        began = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - began)
    return result, min(times)


def smallest_grid(case: Case, who: str, solve: Callable, error: Callable, options: Options) -> Lap:
    """The peer on the fewest cells, to 5%, with which it reaches the accuracy."""
    path = CACHE / f"{case.name}-{case.accuracy:g}.json"
    known = json.loads(path.read_text()) if path.exists() and not options.search else None
    cells, passed, failed = options.cells or known or case.cells, {}, 0
    for _ in range(4):
        result, seconds = timed(lambda cells=cells: solve(case, cells), warm=False)
        lap = Lap(f"{who}, {cells} cells an axis", error(result, cells), seconds)
        if options.cells or (cells == known and lap.error <= case.accuracy):
            return lap
        if lap.error <= case.accuracy:
            passed[cells] = lap
        else:
            failed = max(failed, cells)
        # The error falls like the square of the cell size.
        cells = max(math.ceil(1.005 * cells * math.sqrt(lap.error / case.accuracy)), failed + 1)
        if passed and cells > 0.95 * min(passed):
            break
    if not passed:
        return lap
    CACHE.mkdir(exist_ok=True)
    path.write_text(json.dumps(min(passed)))
    return passed[min(passed)]


def run(case: Case, options: Options) -> list[Lap]:
    reference = Reference(case)
    found, seconds = timed(
        lambda: fp.evolve(case.problem(), case.start, case.times, tol=case.accuracy)
    )
    fine = case.grid(4000 if len(case.bounds) == 1 else 400)
    error = reference.error([density.pdf(*fine.points) for density in found], fine)
    peer = smallest_grid(
        case,
        "SciPy BDF",
        peers.scipy_script,
        lambda densities, cells: reference.error(densities, case.grid(cells)),
        options,
    )
    return [Lap(f"fokkerplanck, claiming {found.error:.1e}", error, seconds), peer]


def same_grid(case: Case, options: Options) -> list[Lap]:
    """Time integration alone. The peer works to rounding error, and so is the reference too."""
    cells = options.cells or case.cells
    found, seconds = timed(
        lambda: fp.evolve(case.problem(cells), case.start, case.times, tol=case.accuracy)[-1]
    )
    exact, peer = timed(lambda: peers.matrix_exponential(case, cells), warm=False)
    error = (np.abs(found.values - exact) * found.grid.volumes).sum()
    return [Lap(f"fokkerplanck, {cells}³ cells", error, seconds), Lap("expm_multiply", 0, peer)]


def gap(case: Case, options: Options) -> list[Lap]:
    found, seconds = timed(lambda: fp.spectral_gap(case.problem(), tol=case.accuracy))
    peer = smallest_grid(
        case, "eigs", peers.shift_invert_gap, lambda value, _: abs(value / GAP - 1), options
    )
    ours = Lap(f"fokkerplanck, claiming {found.error / found:.1e}", abs(found / GAP - 1), seconds)
    return [ours, peer]
