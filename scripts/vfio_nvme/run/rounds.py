"""Rounds: the order within one, and when a comparison has had enough of them."""

import math
import random
from collections.abc import Sequence
from statistics import NormalDist, stdev
from typing import TypeVar

_Item = TypeVar("_Item")

# With fewer, a spread that is small by luck ends the measuring too often.
FEWEST_TO_STOP = 5
# Found by simulation over all levels of noise: 5% becomes 3%, and 0.1% becomes 0.03%.
_STOPPING_EXPONENT = 1.17


def shuffled(items: Sequence[_Item], seed: object, number: int) -> list[_Item]:
    """The order in one round. It differs between rounds, and a seed repeats it."""
    return random.Random(f"{seed}/{number}").sample(list(items), len(items))


def allowing_for_stops(risk: float) -> float:
    """The risk at which to take Student's interval, for it to err at most at `risk`.

    Measuring until an interval is narrow favours spreads that are small by luck, so the plain
    95% interval would hold in only 92% of cases.
    """
    return math.pow(risk, _STOPPING_EXPONENT)


def risk_despite_stops(nominal: float) -> float:
    """The inverse of `allowing_for_stops`: what Student's p-value really amounts to."""
    return math.pow(nominal, 1 / _STOPPING_EXPONENT)


def _student(share: float, freedom: int) -> float:
    """Student's quantile by Fisher's expansion: the machine under test has no SciPy."""
    z = NormalDist().inv_cdf(share)
    terms = (z, (z**3 + z) / 4, (5 * z**5 + 16 * z**3 + 3 * z) / 96)
    terms_and_last = (*terms, (3 * z**7 + 19 * z**5 + 17 * z**3 - 15 * z) / 384)
    return sum(term / math.pow(freedom, power) for power, term in enumerate(terms_and_last))


def half_width(ratios: Sequence[float]) -> float:
    """Of the ratios' 95% interval, in percent of their geometric mean.

    It depends on their spread alone and never on their level, so stopping on it does not favour
    any result.
    """
    if len(ratios) < FEWEST_TO_STOP:
        return math.inf
    error = stdev(map(math.log, ratios)) / math.sqrt(len(ratios))
    return 100 * math.expm1(_student(1 - allowing_for_stops(0.05) / 2, len(ratios) - 1) * error)
