"""What happens at the boundary."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from grids import real_array


@dataclass(frozen=True)
class Reflecting:
    """No flux crosses the wall. At a position wall of `Kramers`, the velocity is mirrored."""


@dataclass(frozen=True)
class Absorbing:
    """The density is zero at the wall. At a position wall of `Kramers`, nothing comes in.

    Parameters
    ----------
    reinject
        A start. What the wall absorbs is put back at once with this law.
    """

    reinject: Any = None


@dataclass(frozen=True)
class Robin:
    """The outward flux is `k` times the density at the wall; `k` is a speed."""

    k: float

    def __post_init__(self) -> None:
        k = real_array(self.k, "k")
        if k.ndim or not 0 <= k < float("inf"):
            raise ValueError(f"Robin needs one finite k ≥ 0, not {self.k!r}")
        vars(self).update(k=float(k))


Wall = Reflecting | Absorbing | Robin


def every_wall(walls: Wall | Mapping[str, Wall] | None, names: tuple[str, ...]) -> dict[str, Wall]:
    """The condition at each of the walls called `names`."""
    if walls is None:
        walls = Reflecting()
    if not isinstance(walls, Mapping):
        if not isinstance(_checked(walls), Reflecting) and not names:
            raise ValueError(f"walls={walls!r}, but every axis is periodic or infinite")
        return dict.fromkeys(names, walls)
    for name in walls:
        if name not in names:
            raise ValueError(
                f"unknown wall {name!r}; the walls are {', '.join(map(repr, names)) or 'none'}. "
                "A periodic axis and an infinite end have no wall."
            )
    return {name: _checked(walls.get(name, Reflecting())) for name in names}


def _checked(wall: object) -> Wall:
    if not isinstance(wall, Wall):
        raise TypeError(f"a wall must be Reflecting(), Absorbing() or Robin(k), not {wall!r:.80}")
    return wall
