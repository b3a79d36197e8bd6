"""Work against precision: the library, the SciPy script and a Fourier solve."""

from dataclasses import replace

import matplotlib.pyplot as plt

import fokkerplanck as fp
from benchmarks import peers
from benchmarks.cases import WELL1D, WELL2D
from benchmarks.races import timed
from benchmarks.reference import Reference
from benchmarks.yardstick import fourier

# The tolerances, the script's cells and the Fourier modes to try.
PLANS = [
    (WELL1D, (1e-2, 1e-4, 1e-6, 1e-8), (64, 256, 1024, 4096), (24, 32, 40, 48, 64)),
    (WELL2D, (1e-2, 1e-3, 1e-4, 1e-6), (32, 64, 128, 192), (24, 32, 40, 48, 64)),
]


def curves(case, tolerances, cells, modes):
    """For each method, rows of (true error, seconds)."""
    reference, fine = Reference(case), case.grid(4000 if len(case.bounds) == 1 else 400)

    def ours(tol):
        run, seconds = timed(lambda: fp.evolve(case.problem(), case.start, case.times, tol=tol))
        return reference.error([density.pdf(*fine.points) for density in run], fine), seconds

    def peer(solve, count, accuracy):
        found, seconds = timed(lambda: solve(replace(case, accuracy=accuracy), count), warm=False)
        return reference.error(found, case.grid(count)), seconds

    yield "fokkerplanck, with an error bar", [ours(tol) for tol in tolerances]
    yield "SciPy script", [peer(peers.scipy_script, n, 10 / n**2) for n in cells]
    yield "Fourier", [peer(fourier, n, case.accuracy) for n in modes]


def draw(path):
    figure, axes = plt.subplots(1, len(PLANS), figsize=(10, 3.8), layout="constrained")
    for ax, (case, *plan) in zip(axes, PLANS, strict=True):
        for who, rows in curves(case, *plan):
            print(f"  {case.name}, {who}:", ", ".join(f"{e:.0e} in {s:.2g} s" for e, s in rows))
            ax.loglog(*zip(*rows, strict=True), "o-", label=who)
        ax.set(title=case.name, xlabel="true L¹ error", ylabel="seconds")
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=3)
    figure.savefig(path, dpi=90)
