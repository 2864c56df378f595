"""How often the interval over chunks of text holds a planted mean."""

import math

import numpy as np

from audit.analysis.estimates import Shift
from audit.analysis.sample import Sample


def over(values):
    sample = Sample.of(values, np.ones(len(values)), np.arange(len(values)))
    return Shift.of_means(sample, (0, math.inf))


def test_it_holds_the_mean_from_eight_chunks_on_and_is_withheld_below():
    draws = np.random.default_rng(0).lognormal(0, 0.4, (200, 8))

    held = [low <= math.exp(0.08) <= high for low, high in (over(v).interval() for v in draws)]

    assert 0.92 <= np.mean(held) < 1
    assert over(draws[0, :7]) is None
