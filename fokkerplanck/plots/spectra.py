"""The picture of a spectrum."""

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from fokkerplanck.plots.canvas import canvas
from grids import Array


def plot_spectrum(eigenvalues: Array, errors: Array | None, ax: Axes | None) -> Axes:
    """Eigenvalues against their index or, if some are complex, in the plane."""
    ax = canvas(ax)
    values = np.asarray(eigenvalues)
    if values.imag.any():
        ax.axhline(0, color="0.8", linewidth=0.8)
        ax.errorbar(values.real, values.imag, errors, errors, "o")
        ax.set(xlabel="Re λ (rate of decay)", ylabel="Im λ (angular frequency)")
        return ax
    ax.errorbar(np.arange(len(values)), values.real, errors, fmt="o", clip_on=False)
    positive = values.real[values.real > 0]
    if positive.size and positive.min() < 1e-3 * positive.max():
        # A metastable rate would look like a second zero on a linear axis.
        unit = 10 ** np.floor(np.log10(positive.min()))
        decades = np.log10(positive.max() / unit)
        ax.set_yscale("symlog", linthresh=unit, linscale=max(decades / 8, 0.5))
        ax.yaxis.get_major_locator().set_params(numticks=8)  # type: ignore[call-arg]
        ax.set_ylim(0, positive.max() * 10 ** (decades / 20))
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.set(xlabel="index", ylabel="eigenvalue of −L")
    return ax
