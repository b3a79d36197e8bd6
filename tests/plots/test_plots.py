"""Each picture renders, and what it draws is the answer."""

import matplotlib.pyplot as plt
import numpy as np
import pytest
from PIL import Image
from scipy import stats

import fokkerplanck as fp
from fokkerplanck.plots.spectra import plot_spectrum

plt.switch_backend("Agg")
LINE = (-np.inf, np.inf)


@pytest.fixture(autouse=True)
def render():
    yield
    for number in plt.get_fignums():
        plt.figure(number).canvas.draw()
    plt.close("all")


def spring(domain):
    return fp.Problem(fp.Langevin(lambda *x: sum(y**2 for y in x) / 2), domain)


def test_a_curve_in_small_units_under_a_name_that_is_no_formula():
    law, (_, ax) = stats.norm(3e-9, 1e-9), plt.subplots()
    assert fp.Density(law, fp.Box({"$x_{$": LINE})).plot(ax) is ax
    x, y = ax.lines[0].get_data()
    np.testing.assert_allclose(y, law.pdf(x), rtol=1e-5)
    assert -2e-9 < ax.get_xlim()[0] < 0
    assert ax.get_xlabel() == r"\$x_{\$"


def test_heavy_tails_do_not_squeeze_the_peak_and_a_light_peak_is_shown():
    assert 5 < fp.Density(stats.cauchy(), fp.Box(x=LINE)).plot().get_xlim()[1] < 30
    pair = fp.Density(lambda x: np.exp(-(x**2)) + 0.05 * np.exp(-((x - 80) ** 2)), fp.Box(x=LINE))
    assert pair.plot().get_xlim()[1] > 80


def test_a_singular_end_does_not_flatten_the_curve():
    problem = fp.Problem(fp.SDE(lambda x: 0.2 - x, noise=np.sqrt), fp.Box(x=(0, np.inf)))
    ax = fp.stationary(problem).plot()
    assert ax.get_xlim()[0] == 0
    assert 2 < ax.get_ylim()[1] < 20


def test_a_colour_map_has_the_first_axis_across():
    ax = fp.Density([stats.norm(5), stats.norm(-2)], fp.Box(a=LINE, b=LINE)).plot()
    mesh = ax.collections[0]
    peak = np.unravel_index(mesh.get_array().argmax(), mesh.get_array().shape)
    np.testing.assert_allclose(mesh.get_coordinates()[peak], [5, -2], atol=0.1)
    assert (ax.get_xlabel(), ax.get_ylabel()) == ("a", "b")


@pytest.mark.parametrize("width", [2, 1e6])
def test_marginals_share_axes_only_if_their_scales_agree(width):
    laws = [stats.norm(), stats.norm(1), stats.norm(0, width)]
    ax = fp.Density(laws, fp.Box.space(3)).plot()
    assert len(ax.child_axes) == (0 if width == 2 else 3)
    lines = [line for panel in (ax, *ax.child_axes) for line in panel.lines]
    for line, law in zip(lines, laws, strict=True):
        x, y = line.get_data()
        assert np.abs(y - law.pdf(x)).max() < 1e-3 * y.max()


def test_a_run_has_a_legend_for_few_times_and_a_colour_bar_for_many():
    run = fp.evolve(spring(fp.Box(x=LINE)), fp.Point(1), np.linspace(0, 5, 200))
    ax = run[::100].plot()
    assert [text.get_text() for text in ax.get_legend().texts] == ["t = 0", "t = 2.513"]
    assert list(ax.lines[0].get_xdata()) == [1, 1]
    ax = run.plot()
    assert ax.get_legend() is None
    assert len(ax.figure.axes) == 2


def test_contours_hold_the_stated_share_of_the_mass():
    run = fp.evolve(spring(fp.Box.space(2)), fp.Point(0, 0), [0, 10], tol=1e-3)
    for path, share in zip(run.plot().collections[0].get_paths(), (0.9, 0.5), strict=True):
        np.testing.assert_allclose(np.hypot(*path.vertices.T), stats.rayleigh.ppf(share), rtol=0.01)


def test_expectations_in_one_and_three_dimensions():
    ax = fp.expectation(spring(fp.Box(x=LINE)), lambda x: x, [0, 1]).plot()
    for line, t in zip(ax.lines, (0, 1), strict=True):
        np.testing.assert_allclose(line.get_ydata(), line.get_xdata() * np.exp(-t), atol=1e-5)
    grid = fp.Grid(x=(-1, 1, 6), y=(-1, 1, 5), z=(0, 3, 4))
    assert fp.expectation(spring(grid), lambda x, y, z: x, [1]).plot().get_title() == "at z = 1.5"


def test_stream_lines_are_drawn_only_where_there_is_a_current():
    still = spring(fp.Box.space(2))
    law = fp.stationary(still)
    assert [text.get_text() for text in fp.current(still, law).plot().texts] == ["no current"]
    turning = still.replace(model=fp.SDE(lambda x, y: (-x - y, x - y), diffusion=1))
    ax = fp.current(turning, law, tol=1e-3).plot()
    radii = [np.hypot(*np.transpose(line)) for line in ax.collections[1].get_segments()]
    assert len(radii) > 10
    assert max(map(np.ptp, radii)) < 0.1


def test_spectra():
    assert plot_spectrum(np.array([0, 1.0, 2]), None, None).get_yscale() == "linear"
    assert plot_spectrum(np.array([0, 1e-20, 2]), np.zeros(3), None).get_yscale() == "symlog"
    ax = plot_spectrum(np.array([0, 1 + 2j, 1 - 2j]), np.zeros(3), None)
    assert ax.lines[-1].get_xydata().tolist() == [[0, 0], [1, 2], [1, -2]]


@pytest.mark.parametrize("d", [1, 2])
def test_a_film_has_a_frame_for_each_time_in_order(d, tmp_path):
    run = fp.evolve(spring(fp.Box.space(d)), fp.Point(*[2] * d), [1, 0, 0.5, 1], tol=1e-3)
    run.animate(tmp_path / "run.gif", fps=5)
    with Image.open(tmp_path / "run.gif") as film:
        assert (film.n_frames, film.info["duration"]) == (3, 200)
    assert "data:image/png" in run.animate().to_jshtml()
    ax = plt.gcf().axes[0]
    assert ax.get_title() == "t = 1"
    drawn = ax.lines[1].get_ydata() if d == 1 else ax.images[0].get_array()
    assert drawn.max() == pytest.approx((2 * np.pi * (1 - np.exp(-2))) ** (-d / 2), rel=1e-2)
    with pytest.raises(ValueError, match=r"\.gif or \.mp4"):
        run.animate(tmp_path / "run.png")
