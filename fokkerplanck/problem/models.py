"""The equations that a user can write down."""

from dataclasses import KW_ONLY, dataclass
from typing import Any, Literal


@dataclass(frozen=True, eq=False)
class SDE:
    """The process dX = μ dt + σ dB, with diffusion tensor D = σσᵀ/2.

    Parameters
    ----------
    drift
        μ: a vector with one component for each axis.
    noise, diffusion
        Exactly one of σ and D. A scalar acts on every axis independently, a flat sequence is
        the diagonal, and a sequence of rows is the matrix. σ may be d×m.
    correlation
        Of the Brownian motions behind `noise`: a matrix, or one number if there are two.
    convention
        ``"ito"`` or ``"stratonovich"``.

    Examples
    --------
    >>> ornstein_uhlenbeck = SDE(lambda x: -x, noise=1)
    """

    drift: Any
    _: KW_ONLY
    noise: Any = None
    diffusion: Any = None
    correlation: Any = None
    convention: Literal["ito", "stratonovich"] = "ito"

    def __post_init__(self) -> None:
        if (self.noise is None) == (self.diffusion is None):
            raise TypeError("SDE takes exactly one of noise= (σ) and diffusion= (D = σσᵀ/2)")
        if self.correlation is not None and self.noise is None:
            raise TypeError("correlation= goes with noise=; diffusion= already includes it")
        if self.convention not in ("ito", "stratonovich"):
            raise ValueError(f"convention must be 'ito' or 'stratonovich', not {self.convention!r}")


@dataclass(frozen=True, eq=False)
class Langevin:
    """Overdamped motion in a potential, with flux J = M((F − ∇V)p − T∇p), so that D = TM.

    Without a force the stationary law is proportional to exp(−V/T), whatever M(x).

    Parameters
    ----------
    potential
        V. Its gradient is never asked for.
    temperature
        T, in the units of V. It may depend on time only.
    mobility, diffusion
        At most one of M (by default 1) and D: a scalar, a diagonal or a matrix.
    force
        F: a vector that acts beside −∇V.

    Examples
    --------
    >>> double_well = Langevin(lambda x: (x**2 - 1) ** 2, temperature=0.5)
    """

    potential: Any
    _: KW_ONLY
    temperature: Any = 1.0
    mobility: Any = None
    diffusion: Any = None
    force: Any = None

    def __post_init__(self) -> None:
        if self.mobility is not None and self.diffusion is not None:
            raise TypeError("Langevin takes mobility= or diffusion= (D = TM), not both")


@dataclass(frozen=True, eq=False)
class Kramers:
    """Motion with inertia: dx = v dt, dv = (−∇V/m − γv) dt + √(2γT/m) dB.

    The axes of the domain are the positions, then the velocities.

    Parameters
    ----------
    potential
        V, a function of the positions.
    friction
        γ, a rate: one number or one for each position. It may depend on the positions.
    temperature
        T, in the units of V. It may depend on time only.
    mass
        m: one number, or one for each position.

    Examples
    --------
    >>> duffing = Kramers(lambda x: x**4 / 4 - x**2 / 2, friction=1, temperature=0.5)
    """

    potential: Any
    _: KW_ONLY
    friction: Any
    temperature: Any = 1.0
    mass: Any = 1.0


Model = SDE | Langevin | Kramers
