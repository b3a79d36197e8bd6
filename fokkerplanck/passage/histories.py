"""The accounts of a run on one grid, as piecewise polynomials in time.

However many times are asked for, they then cost one evaluation. The components of a history are
the mass left, what each exit has taken, and the flux into each.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.linalg.tridiagonal import run_line
from fokkerplanck.questions.solver import Course
from grids import Array
from grids.panels import Panels, fit_panels

_RATIO = 5.0  # of the ends of a panel, to begin with
_SLOPE = 12.0  # the error of a polynomial's slope × its panel's width, over that of its values
_MOST = 5000


def compiled_history(
    sinks: Sequence[str],
    rates: Panels,
    exits: Sequence[str],
    start: Array,
    tol: float,
    passing: float,
) -> Panels:
    """From the steps of the compiled loop, for mass that only jumps to neighbours."""
    steps = run_line(rates, len(sinks), start, np.zeros(0), tol, passing)[1]
    # An exit that the cells do not have reads the account of the source, which is empty.
    taken = [1 + (sinks.index(name) if name in sinks else len(sinks)) for name in exits]
    columns = [0, *taken, *(column + len(sinks) + 1 for column in taken)]
    return Panels(steps.edges, steps.terms[..., columns], np.abs(steps.misfits[:, columns]))


def first_edges(span: tuple[float, float], stops: Array) -> Array:
    """Panels that widen with time, and end wherever the coefficients jump."""
    count = math.ceil(math.log(span[1] / span[0]) / math.log(_RATIO))
    return np.union1d([0, *np.geomspace(*span, count + 1)], stops)


def fitted_history(
    run: Callable[[Array], Course], exits: Sequence[str], edges: Array, begin: float, tol: float
) -> tuple[Panels, int]:
    """From runs to the nodes of the panels, with their work. Before `begin` any fit will do."""
    seen: list[tuple[Array, Array, int]] = []

    def accounts(durations: Array) -> Array:
        course = run(durations)
        seen.append((durations, course.errors, course.work))
        kept = course.cells.reshape(len(durations), -1).sum(axis=1)
        return np.stack([kept, *(course.taken.get(name, 0 * kept) for name in exits)], axis=1)

    def accepts(nodes: Array, samples: Array, misfits: Array) -> Array:
        noise = seen[-1][1].reshape(nodes.shape).max(axis=1)
        return np.asarray(
            (misfits.max(axis=1) <= np.maximum(tol, 2 * noise)) | (nodes[:, -1] < begin)
        )

    panels = fit_panels(accounts, edges, accepts, _MOST)
    if panels is None:
        raise AccuracyError(
            "the passage density swings too often to follow. Ask for a shorter time."
        )
    noise = np.zeros(len(panels.widths))
    for durations, errors, _ in seen:
        np.maximum.at(noise, panels.locate(durations), errors)
    misfits = panels.misfits + noise[:, None]
    misfits = np.hstack([misfits, misfits[:, 1:] * _SLOPE / panels.widths[:, None]])
    terms = np.concatenate([panels.terms, panels.slopes()[..., 1:]], axis=2)
    return Panels(panels.edges, terms, misfits), sum(work for *_, work in seen)


def quadrature(history: Panels, span: tuple[float, float]) -> tuple[Array, Array]:
    """Rising times over `span`, both ends included, that resolve `history`, and their weights."""
    parts = history.terms.shape[1] // 2
    count = len(history.edges)
    knots = np.interp(np.arange((count - 1) * parts + 1) / parts, np.arange(count), history.edges)
    begin = span[0] * (1 + 1e-9)  # clear of the panel that ends there, whose fit may be poor
    knots = np.concatenate([[begin, begin], knots[knots > begin], span[1:]])
    return (knots[1:] + knots[:-1]) / 2, knots[1:] - knots[:-1]
