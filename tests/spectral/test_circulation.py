"""Spectra without reversibility."""

import numpy as np
import pytest

import fokkerplanck as fp
from fokkerplanck import SDE, Absorbing, AccuracyError, Box, Kramers, Problem

PLANE, CIRCLE = Box.space(2), Box(x=(0, 2 * np.pi), periodic="x")
SPIRAL = Problem(SDE(lambda x, y: [-x - 2 * y, x - 2 * y], diffusion=1), PLANE)


def washboard(force):
    return Problem(SDE(lambda x: force - np.sin(x), diffusion=0.5), CIRCLE)


def hopf(growth, shear):
    def drift(x, y):
        velocity = (growth + 2j - (1 + shear * 1j) * (x**2 + y**2)) * (x + 1j * y)
        return [velocity.real, velocity.imag]

    return Problem(SDE(drift, diffusion=0.1), PLANE)


def kramers(potential, friction):
    return Problem(Kramers(potential, friction=friction), PLANE)


SPECTRA = {
    "locked": (
        washboard(0.5),
        [
            0.7904295128470843 + 0.40493908929375294j,
            2.2802423840599735 + 0.9810898113419017j,
            4.76485991307699 + 1.4946439323070309j,
        ],
    ),
    "running": (
        washboard(1.5),
        [
            0.6679707361289121 + 1.3410636148514878j,
            2.269371503685805 + 2.8998679347856213j,
            4.782690984201417 + 4.451619762689854j,
        ],
    ),
    "spiral": (SPIRAL, [1.5 + 1.3228756555322954j, 3, 3 + 2.6457513110645907j]),
    # The real eigenvalue 1.56 is nearer to 0 than either.
    "limit cycle": (hopf(1, 0), [0.1321970541415782 + 2j, 0.46590486782116275 + 4j]),
    "focus": (
        hopf(-0.5, 0.5),
        [
            0.8766522950272341 + 1.822014181972955j,
            1.9971634666081297 + 3.541487567275484j,
            2.3191918643030998,
        ],
    ),
    "underdamped": (
        kramers(lambda x: x**2 / 2, 1),
        [0.5 + 0.8660254037844386j, 1, 1 + 1.7320508075688772j],
    ),
    "overdamped": (
        kramers(lambda x: x**2 / 2, 3),
        [0.38196601125010515, 0.7639320225002103, 1.1458980337503155],
    ),
    "Duffing": (
        kramers(lambda x: x**4 / 4 - x**2 / 2, 1),
        [
            0.7180964053839047,
            0.9953256945833435 + 1.026640568791603j,
            1.0719260396264545 + 1.9411132285073913j,
        ],
    ),
    "barrier": (
        kramers(lambda x: 3 * (x**2 - 1) ** 2, 2),
        [
            0.05465550214978865,
            1.5440846405255773 + 4.398748641872647j,
            1.5545879031217384 + 4.2713009194419245j,
        ],
    ),
}


@pytest.mark.parametrize(("problem", "halves"), SPECTRA.values(), ids=SPECTRA)
def test_complex_eigenvalues_by_rising_real_part(problem, halves):
    truth = np.array([0, *(w for z in halves for w in (z, z.conjugate())[: 1 + bool(z.imag)])])
    found = fp.spectrum(problem, len(truth), tol=1e-4)
    assert not found.reversible
    assert not fp.is_reversible(problem)
    assert (np.abs(found.eigenvalues - truth) <= found.errors).all()
    assert (found.errors <= 1e-4 * np.abs(truth)).all()


def test_the_radial_mode_of_a_limit_cycle():
    found = fp.spectrum(hopf(1, 0), 10, tol=1e-3)
    k = np.abs(found.eigenvalues.imag[1:]).argmin() + 1
    assert abs(found.eigenvalues[k] - 1.5647191927032644) <= found.errors[k]


def test_critical_damping_is_a_jordan_block():
    gap = fp.spectral_gap(kramers(lambda x: x**2 / 2, 2), tol=1e-2)
    assert abs(gap - 1) <= gap.error <= 1e-2


def test_left_and_right_modes_are_dual():
    found, x = fp.spectrum(washboard(0.5), 4), np.linspace(0, 2 * np.pi, 64, endpoint=False)
    right, left = (np.array([mode(x) for mode in side]) for side in (found.right, found.left))
    np.testing.assert_allclose(right @ left.T * x[1], np.eye(4), atol=1e-7)
    waves = 1j * np.fft.fftfreq(64, 1 / 64)
    slope, bend = (np.fft.ifft(np.fft.fft(right) * waves**n) for n in (1, 2))
    image = (0.5 - np.sin(x)) * slope + 0.5 * bend
    np.testing.assert_allclose(image, -found.eigenvalues[:, None] * right, atol=1e-4)


def test_survivors_of_a_rotation_that_killing_does_not_feel():
    # Radial modes ignore the rotation: φ = exp(−r²/4) has the rate 1, and ψ = exp(−3r²/4).
    model = SDE(lambda x, y: [-x - y, x - y], diffusion=1)
    problem = Problem(model, PLANE, killing=lambda x, y: 0.75 * (x**2 + y**2))
    rate, law = fp.decay_rate(problem, tol=1e-4), fp.quasi_stationary(problem, tol=1e-4)
    assert abs(rate - 1) <= rate.error
    assert law.pdf(1, 0) == pytest.approx(0.75 / np.pi * np.exp(-0.75), rel=1e-4)


def test_reinjection():
    # From a reflecting wall at 0 back to that wall's neighbourhood: cos(k) = cos(k/4).
    problem = Problem(SDE(0, diffusion=1), Box(x=(0, 1)), {"x+": Absorbing(fp.Point(0.25))})
    gap = fp.spectral_gap(problem)
    assert abs(gap - (8 * np.pi / 5) ** 2) <= gap.error <= 1e-6 * gap


def test_the_constants_belong_to_the_symmetric_part():
    for call in (fp.poincare_constant, fp.log_sobolev_constant):
        constant = call(SPIRAL, tol=1e-4)
        assert abs(constant - 1) <= constant.error <= 1e-4
        assert call(kramers(lambda x: x**2 / 2, 1)) == np.inf


def test_a_rotation_does_not_hide_a_heavy_tail():
    def drift(x, y):
        pull = 30 / (30 + x**2 + y**2)
        return [-pull * x - y, x - pull * y]

    with pytest.raises(AccuracyError, match="continuous"):
        fp.spectral_gap(Problem(SDE(drift, diffusion=1), PLANE))
