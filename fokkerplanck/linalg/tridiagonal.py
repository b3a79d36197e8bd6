"""Running a chain of neighbours forward, with rates that may change, in one compiled loop."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fokkerplanck.linalg.chain import Chain
from fokkerplanck.linalg.collocation import stalled
from fokkerplanck.linalg.flow import Leg
from grids import Array
from grids.panels import POINTS, Panels, fit_panels

_VALUES = 16_000_000  # in the polynomials for the rates


def rate_table(chain: Chain, source: Array | None) -> Array:
    """Rows of the rates up, down and into each sink, and then of any source."""
    exits = [] if chain.exits is None else chain.exits.toarray()
    return np.array([*chain.bands[1:], *exits, *([] if source is None else [source])])


def steady_rates(table: Array, duration: float) -> Panels:
    return Panels(np.array([0.0, duration]), table.reshape(1, 1, -1), np.zeros((1, 1)))


def fit_rates(
    tables: Callable[[Array], Array], size: int, t0: float, edges: Array, tol: float
) -> Panels | None:
    """Polynomials in the time since `t0`, or None if the rates change too often or too roughly."""

    def accepts(nodes: Array, samples: Array, misfits: Array) -> Array:
        high, low = (
            part.reshape(len(nodes), -1, size) for part in (samples.max(1), samples.min(1))
        )
        widths = nodes[:, -1] - nodes[:, 0]
        # Times are rounded, and so are rates that change quickly.
        blur = 1e-13 * (abs(t0) + nodes[:, -1]) / (widths + 1e-300)
        excess = np.maximum(misfits.reshape(high.shape) - blur[:, None, None] * (high - low), 0)
        paces = np.abs(high[:, :2]).sum(axis=1) + 1e-300
        # An error in the rates tilts the balance between any two neighbours by as much.
        tilt = (excess[:, :2].max(axis=1) / paces).sum(axis=1) - 3e-14 * size
        rest = high[:, 2:].max(axis=2) + 1e-25 * paces.max(axis=1, keepdims=True)
        drain = (excess[:, 2:].max(axis=2) / rest).max(axis=1, initial=0) - 1e-13
        # A brief wiggle does little harm, and noise or a kink would be chased without end.
        return np.asarray(
            np.maximum(tilt, 5 * drain) <= np.where(widths < edges[-1] / 100, 10, 0.3) * tol
        )

    return fit_panels(tables, edges, accepts, _VALUES // (4 * POINTS * size))


def run_line(
    rates: Panels, sinks: int, vector: Array, times: Array, tol: float, passing: float = 1.0
) -> tuple[Leg, Panels]:
    """The solution at the rising `times`, and through all the time that `rates` cover.

    The second has the mass, what each sink has taken and the source has put in, and then the rates
    of these. `tol` is relative
    to the mass and, for the fluxes, to the share of it that is expected to be `passing`. The last
    column of `taken` is what the source has put in.
    """
    from fokkerplanck.linalg.line_kernel import march

    states, errors, ends, records = march(
        rates.edges, rates.terms, sinks, vector, times, tol, passing
    )
    if ends[-1] < rates.edges[-1]:
        raise stalled(ends[-1], rates.edges[-1])
    history = Panels(ends, records[:, :-1], records[:, -1])
    taken = history(times)[:, 1 : sinks + 2] if len(times) else np.zeros((0, sinks + 1))
    return Leg(states, taken, errors, 500 * len(ends) * len(vector)), history
