"""The rule by which the runner stops adding rounds."""

import math

import numpy as np
import pytest
from scipy.stats import t

from vfio_nvme.run import rounds

RUNS, MOST = 20_000, 60


@pytest.mark.parametrize("count", [5, 8, 40])
def test_the_half_width_is_students(count):
    logs = np.random.default_rng(count).normal(0, 0.05, count)
    margin = t.ppf(0.985, count - 1) * logs.std(ddof=1) / math.sqrt(count)
    assert rounds.half_width(list(np.exp(logs))) == pytest.approx(100 * math.expm1(margin), 0.01)


def test_a_few_rounds_that_happen_to_agree_are_not_precise():
    assert rounds.half_width([1.0] * 4) == math.inf


def error_rate(noise, risk, adjusted):
    """How often the interval misses the truth, when rounds are added until it is within 1."""
    counts = np.arange(1, MOST + 1)[rounds.FEWEST_TO_STOP - 1 :]
    means = noise.cumsum(1)[:, counts - 1] / counts
    squares = (noise**2).cumsum(1)[:, counts - 1] - counts * means**2
    errors = np.sqrt(squares / (counts - 1) / counts)
    narrow = t.ppf(1 - rounds.allowing_for_stops(0.05) / 2, counts - 1) * errors <= 1
    narrow[:, -1] = True
    stop = np.arange(RUNS), narrow.argmax(1)
    taken = rounds.allowing_for_stops(risk) if adjusted else risk
    return (abs(means) > t.ppf(1 - taken / 2, counts - 1) * errors)[stop].mean()


@pytest.mark.parametrize("spread", [0.3, 1, 1.5, 2, 3])
def test_intervals_hold_although_the_runner_stops_when_they_are_narrow(spread):
    noise = np.random.default_rng(1).normal(0, spread, (RUNS, MOST))
    assert error_rate(noise, 0.05, adjusted=True) < 0.053
    assert error_rate(noise, 0.002, adjusted=True) < 0.0026


def test_the_plain_interval_would_not_hold():
    noise = np.random.default_rng(1).normal(0, 2, (RUNS, MOST))
    assert error_rate(noise, 0.05, adjusted=False) > 0.065
