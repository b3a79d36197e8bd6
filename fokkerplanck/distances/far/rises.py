"""Where an integrand, or the ratio of two densities, rises again beyond what is known."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from fokkerplanck.distances.far.ceilings import ceiling
from fokkerplanck.distances.integrands import Integrand, Sample
from fokkerplanck.distances.overlap import InfiniteError
from fokkerplanck.distances.pairs import support
from fokkerplanck.distances.readings import Reading
from fokkerplanck.refinement.peaks import LogFunction
from fokkerplanck.results.lines import Chart, Lines, underflowed
from fokkerplanck.results.outlook import SLACK, Rise, outlook, rise_of
from grids import Array

_OVERFLOW = 750.0
_FIRM = 1e3  # the distance, in widths, beyond which the extent of a start does not count


@dataclass(frozen=True, eq=False)
class Beyond:
    """log(p/q) along lines, give or take `doubts`.

    It is `dark` where p exceeds q by far, unseen by the readings. Where it is not `firm`, a
    solved q may be above its estimate by more than `doubts`.
    """

    lines: Lines
    chart: Chart
    ratios: Array
    doubts: Array
    dark: Array
    fading: Array
    firm: Array

    @classmethod
    def of(cls, p: Reading, q: Reading) -> Beyond | None:
        """None if the readings leave nothing unseen, or if nothing is known of what they do."""
        if not (p.layout and q.layout) or all(map(_whole, (p, q))):
            return None
        if (lines := outlook(p.profile)) is None:
            return None
        chart = Chart.of(p.profile)
        known = np.isfinite(lines.logs)
        points = chart.box.wrap(list(np.where(known, lines.places, chart.centre[:, None, None])))
        sample = Sample(p, q, points, ())
        below, doubts = sample.logs[1], lines.doubts
        if not q.profile.exact:
            unsure = below < sample.doubts[1] + 1
            top, blur = ceiling(q.profile, np.where(known, lines.places, np.nan))
            # A deep reading is accurate where its own sum lies, and too low near its cuts.
            below = np.fmax(below, top) if q.deep else below
            below, doubts = np.where(unsure, top, below), doubts + np.where(unsure, blur, 0)
        lost, fading = underflowed(below)
        lost, fading = lost | (below == -np.inf), fading | lines.fading
        ratios = np.where(lost, np.nan, lines.logs - below - 1e-9 * np.abs(below))
        # What comes after a function has underflowed is read from the last steps before.
        unseen = sample.unsure | fading | np.roll(fading, -1, axis=1) | np.roll(fading, -2, axis=1)
        firm = (chart.radius(lines.places) > _FIRM) | bool(q.profile.exact)
        return cls(lines, chart, ratios, doubts, unseen & (ratios > SLACK), fading, firm)

    def rise(self, integrand: Integrand, negligible: float) -> Rise | None:
        """Where the integrand grows in the dark; `InfiniteError` if it never stops."""
        if self.endless(self._parts(integrand, self.doubts), -1e-3):
            raise InfiniteError
        scores = self._parts(integrand, 0.0)
        return rise_of(
            self.lines, self.chart, scores, self.doubts, self.dark, self.fading, negligible
        )

    def dies_out(self, integrand: Integrand) -> bool:
        """Whether the integrand is falling at the end of every line, on all sides."""
        scores = self._parts(integrand, 0.0)
        ends = np.diff(scores[:, -8:])
        ends = ends[np.isfinite(ends)]
        return bool(ends.size and (ends < 0).all())

    def _parts(self, integrand: Integrand, lower: Array | float) -> Array:
        """The log of what the region round each place adds to the sum, with log p `lower`."""
        lines, chart = self.lines, self.chart
        reach = (chart.lengths(lines.places) / chart.sizes[:, None, None]).max(axis=0)
        gain = integrand.log_far_gain(self.ratios - lower, reach)
        return np.asarray(lines.logs - lower + chart.log_room(lines.places) + gain)

    def exceeds(self, log_ratio: float) -> bool:
        """Whether p/q is clearly above that somewhere in the dark."""
        return bool((self.dark & (self.ratios - self.doubts > log_ratio + SLACK / 2)).any())

    def endless(self, scores: Array, least: float) -> bool:
        """Whether they overflow in the dark, or gain `least` a step for as far as is searched.

        Where a function underflows first, they must be gaining ever faster, in open space.
        """
        scores = np.where(self.dark & (self.ratios - self.doubts > SLACK), scores, np.nan)
        if (scores[self.firm] > _OVERFLOW).any() or (np.diff(scores[:, -4:]) > least).all(
            axis=1
        ).any():
            return True
        places = self.lines.places
        slopes = np.diff(scores) / np.diff(self.chart.radius(places))
        onwards = self.chart.box.encloses(list(places + 1e30 * np.diff(places, prepend=0)))
        faster = (slopes[:, 1:] > 1.001 * slopes[:, :-1]) & (slopes[:, :-1] > 0)
        rising = np.diff(scores)[:, 1:] > 0
        return bool((faster & rising & (self.fading & onwards)[:, 2:]).any())


def _whole(reading: Reading) -> bool:
    """Whether it is known all over its domain."""
    profile = reading.profile
    uncut = reading.grid.box.bounds == support(profile).bounds
    if profile.exact:
        return uncut or not _underflows(profile.exact, Chart.of(profile))
    return uncut and (
        reading.absolute is None or bool((profile.values > 3 * reading.absolute).all())
    )


def _underflows(function: LogFunction, chart: Chart) -> bool:
    return bool(underflowed(chart.at(function, chart.star()))[1].any())
