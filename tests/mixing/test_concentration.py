import numpy as np
import pytest
from scipy import stats

import fokkerplanck as fp
from fokkerplanck.results.reports import Table

LINE = fp.Box.space(1)


def test_gaussian_tail_in_the_metric_of_the_noise():
    problem = fp.Problem(fp.Langevin(lambda x: x**2 / 2, mobility=4), LINE)
    sizes = np.array([0, 0.5, 4])
    found = fp.concentration(problem, lambda x: x / 2, sizes)
    for tail, truth in zip(found.tail, stats.norm.sf(2 * sizes), strict=True):
        assert abs(tail - truth) <= tail.error < 1e-4 * truth
    assert found.gaussian == pytest.approx(np.exp(-2 * sizes**2), rel=1e-4)
    assert found.exponential == pytest.approx(3 * np.exp(-2 * sizes), rel=1e-4)
    assert len(found.plot().lines) == 3


def test_laplace_has_no_gaussian_bound():
    found = fp.concentration(stats.laplace(), np.abs)
    assert found.tail == pytest.approx(np.exp(-1 - found.deviations))
    assert found.gaussian is None
    assert "C_LSI is infinite" in str(found)


@pytest.mark.parametrize("f", [lambda x: 1.01 * x, lambda x: x**2 / 40, lambda x: x > 0])
def test_a_steep_function_is_refused(f):
    with pytest.raises(ValueError, match="≤ 1"):
        fp.concentration(stats.norm(), f)


@pytest.mark.parametrize(
    ("law", "lipschitz", "bound"),
    [
        (stats.norm(3, 2), 2, 2),
        (stats.halfnorm(), 1, 1),
        (stats.uniform(), stats.norm.pdf(0), None),
        (stats.arcsine(), stats.norm.pdf(0) * np.pi / 2, None),
        (stats.laplace(), np.inf, None),
        (stats.gennorm(1.9), np.inf, None),
        (fp.Problem(fp.Langevin(lambda x: x**2 / 2 + np.logaddexp(x, -x)), LINE), 1, 1),
        (stats.multivariate_normal([0, 1], [[2, 1], [1, 2]]), 3**0.5, 3**0.5),
    ],
)
def test_contraction(law, lipschitz, bound):
    found = fp.contraction(law)
    assert found.lipschitz == pytest.approx(lipschitz, abs=found.lipschitz.error)
    assert found.lipschitz.error < 1e-3
    assert found.bound == (bound and pytest.approx(bound, rel=1e-5))
    assert ("left out" in str(found)) == (bound is None)


def test_text_in_a_table_stays_text():
    html = Table(["<i>"], [["<b>"]], "<u>", ["<s>"])._repr_html_()
    assert all(f"&lt;{tag}&gt;" in html and f"<{tag}>" not in html for tag in "ibus")
