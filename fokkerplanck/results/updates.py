"""Bayes's rule: multiplying a density by a weight."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fokkerplanck.errors import AccuracyError
from fokkerplanck.refinement.accuracy import SETTLE, Accuracy
from fokkerplanck.refinement.locating import NoMassError
from fokkerplanck.refinement.peaks import LogFunction
from fokkerplanck.results.cuts import beyond_cut
from fokkerplanck.results.estimate import Estimate
from fokkerplanck.results.laws import Law
from fokkerplanck.results.profile import Profile, Reweighted
from fokkerplanck.results.snapshots import Witness
from grids import Array
from grids.overlaps import remap

Update = tuple[Profile, Estimate]
_CHEAP = 2e-8  # a tolerance that costs nothing in 1D, and keeps long chains from piling up error
_MOST_FACTORS = 8  # of a density that is kept as a function: every evaluation calls them all


def reweight(profile: Profile, log_weight: LogFunction, tol: float | None) -> Update:
    """The law proportional to p × weight, and the log of the integral of that product."""
    accuracy = Accuracy.of(tol, profile.grid.dimension)
    if profile.atom:
        log = log_weight([np.array([x]) for x in profile.atom]).item()
        if log == -np.inf:
            raise ValueError("the weight is zero at the one point that has mass")
        return profile.survivors(), Estimate(log + math.log(profile.mass), 0.0)
    tails = profile.tails
    if profile.exact and isinstance(tails, Law) and tails.factors < _MOST_FACTORS:
        law, evidence = tails.tilted(log_weight, tol)
        return replace(law, time=profile.time), evidence
    if profile.layout:
        best = _from_bulk(profile, log_weight, tol)
        own = (profile.error or 0) / max(profile.mass, 1e-300)
        enough, bearable = tol or min(10 * accuracy.aim + 3 * own, SETTLE), accuracy.settle
    else:
        best, enough, bearable = on_user_cells(profile, log_weight), 1e-6, SETTLE
    # The last run alone is far cheaper to repeat than the whole chain, and often enough.
    cause = "the density has too much error already. Compute it with a smaller tol"
    for depth in sorted({1, max(tails.depth if tails else 1, 1)}):
        if _error(best) <= enough:
            break
        try:
            again = profile.shortened(depth).into_tails("this update").tilted(log_weight, tol)
            best = min(again, best, key=_error)
        except AccuracyError as failure:
            cause = str(failure)
    if best is None or _error(best) > bearable:
        raise AccuracyError(
            f"this update cannot reach an error of {bearable:g}: {cause.rstrip('.')}.", best
        )
    law, evidence = best
    tails = tails and Reweighted.of(tails, (Witness.of(log_weight, law.grid),), evidence.value)
    return replace(
        law, time=profile.time, exact=law.exact if law.blur else None, tails=tails
    ), evidence


def _error(update: Update | None) -> float:
    """What solving again could mend: on a user's cells, that is not the error of the cells."""
    if update is None:
        return math.inf
    law = update[0]
    return float((law.error or 0) if law.layout else (law.shape_doubt * law.grid.volumes).sum())


def on_user_cells(profile: Profile, log_weight: LogFunction) -> Update | None:
    """The product at the cell centres; None if it is zero there only through rounding."""
    grid = profile.grid
    logs = np.broadcast_to(log_weight(grid.points), grid.shape)
    if not -np.inf < logs.max() < np.inf:
        raise NoMassError(f"the largest log_weight on the cells is {logs.max()}; it must be finite")
    with np.errstate(divide="ignore"):
        product, doubt = logs + np.log(profile.values), logs + np.log(profile.shape_doubt)
    if (top := float(product.max())) == -np.inf:
        if doubt.max() == -np.inf:
            raise NoMassError("the weight is zero wherever the density has mass")
        return None
    evidence = top + math.log(float((np.exp(product - top) * grid.volumes).sum()))
    # An error known only in L¹ may sit where the weight is largest.
    error = profile.error and profile.error * math.exp(min(logs.max() - evidence, 600))
    law = Profile(
        grid,
        np.exp(product - evidence),
        profile.domain,
        1.0,
        error and min(2 * error, 2.0),
        known_doubt=np.exp(np.minimum(doubt - evidence, 600)),
    )
    return law, Estimate(evidence, error and (-math.log1p(-error) if error < 1 else math.inf))


def _from_bulk(profile: Profile, log_weight: LogFunction, tol: float | None) -> Update | None:
    """The product with the stored values, and the error that they bring to it."""

    def log_product(points: Sequence[Array]) -> Array:
        return np.asarray(np.log(profile.pdf(points)) + log_weight(points))

    grid, layout = profile.grid, profile.layout
    assert layout
    hints = {axis.name: axis.centres[:: axis.size // 16] for axis in grid.axes}
    rough = log_weight, {grading.name: grading.breaks for grading in layout.gradings}
    product = Law(log_product, profile.domain, grid.box, "the weighted density", hints, rough=rough)
    try:
        law, evidence = product.tabulate(
            tol / 2 if tol else _CHEAP if grid.dimension == 1 else None
        )
    except NoMassError:
        return None
    except AccuracyError as failure:
        if failure.best is None:
            return None
        law, evidence = failure.best

    def gain(points: Sequence[Array]) -> Array:
        return np.asarray(np.exp(np.minimum(log_weight(points) - evidence, 600)))

    # Values cannot stand for a product that jumps between them: that one stays a function.
    law = law if law.blur else law.tabulated()
    law, cells = replace(law, tails=None, support=profile.support), law.grid
    masses, within = profile.shape_doubt * grid.volumes, cells.box.encloses(grid.points)
    carried = remap(masses, grid, cells, overflow=False) * gain(cells.points)
    beyond = float((masses * ~within * gain(grid.points)).sum()) + beyond_cut(profile, gain)
    inherited = float(carried.sum()) + beyond
    law = replace(
        law,
        error=(law.error or 0) + 2 * inherited,
        known_doubt=law.shape_doubt + carried / cells.volumes,
        leak=law.leak + beyond,
    )
    return law, Estimate(evidence, (evidence.error or 0) + inherited + profile.scale_doubt)
