"""Reverse diffusion lands on the law, and passes through the solver's densities on the way."""

import numpy as np
import pytest
from scipy import stats

import fokkerplanck as fp


@pytest.mark.parametrize("method", ["sde", "ode"])
@pytest.mark.parametrize("law", [stats.norm(5e9, 1e9), stats.uniform(1e-9, 1e-9), stats.t(2)])
def test_samples_follow_the_law(law, method):
    run = fp.reverse_diffusion(law, particles=3000, seed=0, method=method)
    assert stats.ks_1samp(run.positions[-1, :, 0], law.cdf).pvalue > 0.01
    assert run.distance < run.distance.error


def test_the_way_back_is_the_forward_equations_way_out():
    law = fp.Density(lambda x: np.exp(-4 * (x**2 - 2) ** 2 + x / 2), fp.Box.space(1))
    run = fp.reverse_diffusion(law, particles=5000, seed=0, noise_times=[0.05, 0.5])
    assert run.noise_times[1:].tolist() == [0.5, 0.05, 0]
    forward = fp.evolve(fp.Problem(fp.Langevin(lambda x: x**2 / 2), law.domain), law, [0.5, 0.05])
    for density, positions in zip(forward, run.positions[1:3], strict=True):
        assert stats.ks_1samp(positions[:, 0], density.cdf).pvalue > 0.01


def test_the_flow_of_a_gaussian_is_its_linear_map():
    sigma = np.array([[2, -0.8], [-0.8, 0.5]])
    law = stats.multivariate_normal([1, 3], sigma)
    run = fp.reverse_diffusion(law, particles=200, seed=0, method="ode")
    values, vectors = np.linalg.eigh(sigma)
    mapped = [1, 3] + run.positions[0] @ (vectors * np.sqrt(values) @ vectors.T)
    np.testing.assert_allclose(run.positions[-1], mapped, atol=0.02)


def test_atoms_are_hit_exactly():
    run = fp.reverse_diffusion(fp.Atoms([0, 0.1, 5], [1, 2, 3]), particles=30_000, seed=0)
    points, counts = np.unique(run.positions[-1], return_counts=True)
    assert points.tolist() == [0, 0.1, 5]
    assert stats.chisquare(counts, [5000, 10_000, 15_000]).pvalue > 0.01


@pytest.mark.parametrize("method", ["sde", "ode"])
@pytest.mark.parametrize("shift", [0, 0.5])
def test_the_distance_measures_a_users_score(shift, method):
    def score(x, t):
        return -(x - shift * np.exp(-t)) / (1 + 3 * np.exp(-2 * t))

    run = fp.reverse_diffusion(
        stats.norm(0, 2), particles=10**4, seed=0, score=score, method=method
    )
    assert abs(run.distance - (2 * stats.norm.cdf(shift / 4) - 1)) < run.distance.error < 0.04
