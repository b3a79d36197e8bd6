"""Running a chain of neighbours forward, with rates that may change, in one compiled loop."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from fokkerplanck.linalg.chain import Chain
from fokkerplanck.linalg.collocation import stalled
from fokkerplanck.linalg.flow import Leg
from grids import Array
from grids.panels import POINTS, Panels, fit_panels

_VALUES = 8_000_000  # in the polynomials for the rates


def rate_table(chain: Chain, source: Array | None) -> Array:
    """Rows of the rates up, down and into each sink, and then of any source."""
    exits = [] if chain.exits is None else chain.exits.toarray()
    return np.array([*chain.bands[1:], *exits, *([] if source is None else [source])])


def steady_rates(table: Array, duration: float) -> Panels:
    return Panels(np.array([0.0, duration]), table.reshape(1, 1, -1), np.zeros((1, 1)))


def fit_rates(
    tables: Callable[[Array], Array], size: int, edges: Array, tol: float
) -> Panels | None:
    """Polynomials in time for the rates, or None if they change too often or too roughly."""
    # An error in the rates tilts the balance between any two neighbours by as much.
    shares = max(tol / (3 * size), 3e-14), max(tol / 20, 1e-13)

    def allowed(samples: Array, widths: Array) -> Array:
        sizes = np.abs(samples).max(axis=1).reshape(len(samples), -1, size)
        sizes[:, :2] = shares[0] * sizes[:, :2].sum(axis=1, keepdims=True)
        sizes[:, 2:] = shares[1] * sizes[:, 2:].max(axis=2, keepdims=True)
        return np.asarray(sizes.reshape(len(samples), -1))

    return fit_panels(tables, edges, allowed, _VALUES // (4 * POINTS * size))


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
