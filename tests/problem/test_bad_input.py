"""Bad input gets an error that names the cause."""

import math

import numpy as np
import pytest

import fokkerplanck as fp

LINE, SQUARE = fp.Box(x=(-2, 2)), fp.Box(x=(-2, 2), y=(-2, 2))
WELL = fp.SDE(lambda x: -x, noise=1)


def run(model=WELL, box=LINE, start=None, times=1, **options):
    start = start or fp.Point([0.5] * box.dimension)
    return fp.evolve(fp.Problem(model, box, **options), start, times)


CASES = {
    "drift is nan": lambda: run(fp.SDE(lambda x: np.sqrt(x), noise=1)),
    "potential is nan": lambda: run(fp.Langevin(np.log)),
    "noise is nan": lambda: run(fp.SDE(0, noise=np.nan)),
    "vector of 2 components": lambda: run(fp.SDE(lambda x, y: x, noise=1), SQUARE),
    "potential must be a scalar": lambda: run(fp.Langevin(lambda x, y: (x, y)), SQUARE),
    "diffusion is negative": lambda: run(fp.SDE(0, diffusion=lambda x: x)),
    "not positive semi-definite": lambda: run(fp.SDE(0, diffusion=[[1, 2], [2, 1]]), SQUARE),
    "temperature must be positive": lambda: run(fp.Langevin(np.square, temperature=-1)),
    "exactly one of noise": lambda: fp.SDE(0),
    "Write it with NumPy": lambda: run(fp.Langevin(lambda x: math.exp(x))),
    "axis order": lambda: run(fp.Langevin(lambda y, x: x * y), SQUARE),
    "default for t": lambda: run(fp.Langevin(lambda x, t=0: x * t)),
    "call it t": lambda: run(fp.Langevin(lambda x, time: x * time)),
    "real numbers": lambda: run(fp.Langevin("x**2")),
    "outside the domain": lambda: run(start=fp.Point(3)),
    "one coordinate for each": lambda: run(start=fp.Point(0, 0)),
    "negative duration": lambda: run(times=[1, -1]),
    "times must be finite": lambda: run(times=[1, np.inf]),
    "non-empty": lambda: run(times=[]),
    "unknown wall 'y\\+'": lambda: run(walls={"y+": fp.Absorbing()}),
    "unknown axis 'y'": lambda: fp.Box(x=(0, 1), periodic="y"),
    "unknown axis 'z' in breaks": lambda: run(breaks={"z": [0]}),
    "killing is negative": lambda: run(killing=lambda x: x),
    "lower < upper": lambda: fp.Box(x=(1, 0)),
    "ambiguous": lambda: fp.Grid(x=[0, 1, 10]),
    "limit is 20,000,000 cells": lambda: fp.Grid(dict.fromkeys("xyz", (0, 1, 10**5))),
    "Ask for fewer times": lambda: run(box=fp.Grid(x=(0, 1, 10**6)), times=np.arange(1, 999)),
    "use simulate": lambda: run(fp.SDE(0, noise=1), fp.Box.space(5)),
    "True or False": lambda: run(box=fp.Box(x=(0, 1), inside=lambda x: x < 0.7)),
    "tol must be one positive": lambda: fp.stationary(fp.Problem(WELL, LINE), tol=0),
}


@pytest.mark.parametrize("words", CASES)
def test_the_cause_is_named(words):
    with pytest.raises((ValueError, TypeError), match=words):
        CASES[words]()


def test_untidy_input_gives_the_same_answer():
    tidy = run(fp.SDE(lambda x, y: (-x, 1.0), noise=(1.0, 2.0)), SQUARE, fp.Point(1.0, 0.0), [1.0])
    model = fp.SDE([lambda x, y: -x, 1], noise=np.float32([1, 2]))
    box = fp.Box({"x": [-2, 2], "y": np.int8([-2, 2])})
    assert np.array_equal(run(model, box, fp.Point([1, 0]), 1)[0].values, tidy[0].values)


def test_the_repr_says_what_each_coefficient_depends_on():
    problem = fp.Problem(fp.Langevin(lambda x, k=2: k * x, temperature=lambda t: t), LINE)
    assert "potential(x), temperature(t)" in repr(problem)
    assert "temperature=3" in repr(problem.at(3))
