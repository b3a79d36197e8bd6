"""Costs that have a limit in place of a peer. Each function yields (what, measured, limit)."""

import compileall
import subprocess
import sys
import tracemalloc

import fokkerplanck as fp
import grids
from benchmarks.cases import WELL1D, WELL2D, WELL3D
from benchmarks.races import Options, timed

_CLOCK = "import time; {}; began = time.perf_counter(); {}; print(time.perf_counter() - began)"
_CASES = "import fokkerplanck as fp; from benchmarks import cases"
# Linux only. getrusage would report the parent's peak, which a child inherits.
_PEAK = "1024 * int(open('/proc/self/status').read().split('VmHWM:')[1].split()[0])"


def _printed(code: str) -> float:
    """The number that `code` prints in a new process."""
    return float(subprocess.check_output([sys.executable, "-c", code]))


def _seconds(statement: str, setup: str = "pass", repeats: int = 3) -> float:
    return min(_printed(_CLOCK.format(setup, statement)) for _ in range(repeats))


def importing(options: Options):
    names = ("fokkerplanck", "scipy.sparse.linalg")
    ours, scipy = (_seconds(f"import {name}", repeats=7) for name in names)
    yield "time to import, over that of scipy.sparse.linalg", ours / scipy, 1.3


def first_answer(options: Options):
    for package in (fp, grids):
        compileall.compile_dir(package.__path__[0], quiet=1)  # as pip does when it installs
    for case in ("WELL1D", "WELL2D"):
        call = f"case = cases.{case}; fp.evolve(case.problem(), case.start, case.times)"
        yield f"seconds to the first {case.lower()} run in a new process", _seconds(call, _CASES), 1
    # The exponent is new each time, so that no compiled model can be waiting on disk.
    call = (
        "k = 1 + time.time() % 1; model = fp.SDE(lambda x: -x * (1 + x * x) ** k, noise=1); "
        "fp.simulate(fp.Problem(model, fp.Box.space(1)), fp.Point(0), [1], particles=1000, dt=0.01)"
    )
    yield "seconds to a new model's first particles", _seconds(call, _CASES, 2), 3


def growth(options: Options):
    for case, cells, limit in ((WELL1D, 20_000, 12), (WELL2D, 128, 35), (WELL3D, 40, 35)):
        d, costs = len(case.bounds), []
        for factor in (1, 10 ** (1 / d)):
            count = round((options.cells or cells) * factor)

            def solve(count=count, case=case):
                return fp.evolve(case.problem(count), case.start, case.times)

            seconds = timed(solve)[1]
            tracemalloc.start()
            solve()
            costs.append((seconds, tracemalloc.get_traced_memory()[1]))
            tracemalloc.stop()
        yield f"time for ten times the cells in {d}D", costs[1][0] / costs[0][0], limit
        yield f"memory in arrays for ten times the cells in {d}D", costs[1][1] / costs[0][1], 12


def memory(options: Options):
    def gigabytes(call: str, output: str) -> float:
        return _printed(f"{_CASES}; {call}; print(({_PEAK} - {output}) / 1e9)")

    cells = options.cells or 200
    call = f"run = fp.evolve(cases.WELL3D.problem({cells}), cases.WELL3D.start, [0.25])"
    yield f"GB beyond the output on {cells}³ cells", gigabytes(call, "run[0].values.nbytes"), 2
    call = "run = fp.simulate(cases.WELL1D.problem(), fp.Point(0), [0.1], particles={}, dt=0.01)"
    few, many = (gigabytes(call.format(n), "run.positions.nbytes") for n in (1000, 20_000_000))
    yield "GB beyond the output for 20 million more particles", many - few, 0.05
