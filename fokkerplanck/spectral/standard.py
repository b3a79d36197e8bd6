"""A `scipy.stats` law without its location and scale, which only multiply its constants."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from grids import Array, real_array


@dataclass(frozen=True)
class Standard:
    """The `law` of (x − `loc`)/`scale`."""

    law: Any
    loc: float
    scale: float

    def of(self, x: Any) -> Array:
        return (real_array(x, "a coordinate") - self.loc) / self.scale


def standard_form(p: Any) -> Standard | None:
    """For a shifted law with a zero or a pole at an end. Cells can crowd towards one only at 0."""
    family = getattr(p, "dist", None)
    if not (hasattr(family, "shapes") and hasattr(p, "logpdf")):
        return None
    assert family
    names = [*(family.shapes or "").replace(",", " ").split(), "loc", "scale"]
    given = dict(zip(names, p.args, strict=False)) | p.kwds
    loc, scale = given.pop("loc", 0.0), given.pop("scale", 1.0)
    if np.ndim(loc) or np.ndim(scale) or not (np.isfinite(loc) and loc and 0 < scale < np.inf):
        return None
    law = family(**given)
    ends = np.ravel(law.support())
    with np.errstate(all="ignore"):
        regular = len(ends) != 2 or np.isfinite(law.logpdf(ends[np.isfinite(ends)])).all()
    return None if regular else Standard(law, float(loc), float(scale))
