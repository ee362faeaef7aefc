"""The control: a series measured against a copy of itself, so the true difference is zero."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

from scipy.optimize import brentq
from scipy.special import chdtrc, chdtri

from .uncertainty import Noise

# For each of two tests: that one control is far off, and that many are a little off.
_LEVEL = 0.025
_FEWEST_FOR_INFLATION = 4


@dataclass(frozen=True)
class Control:
    comparisons: int = 0
    # How many of their 95% intervals contain zero, before any widening.
    containing_zero: int = 0
    # The standard deviation of an error that more rounds do not remove, as a logarithm.
    bias: float = 0
    # Short of a difference: the factor by which their variance exceeds what the rounds say.
    inflation: float = 1

    @property
    def differs(self) -> bool:
        """Whether identical series differ by more than their rounds explain."""
        return self.bias > 0

    @property
    def widening_percent(self) -> float:
        """What was added, in quadrature, to the half-width of every other interval."""
        return 100 * math.expm1(Noise(self.bias**2).reach())


def _bias(errors: Sequence[tuple[float, Noise]]) -> float:
    """Paule and Mandel's estimate: the extra deviation that makes the errors ordinary."""

    def excess(deviation: float) -> float:
        scores = [error**2 / (noise.variance + deviation**2) for error, noise in errors]
        # One control far off among many quiet ones must become plausible too.
        return max(sum(scores) / len(scores), max(scores) / 9) - 1

    least, most = 1e-9, 2 * max(abs(error) for error, _ in errors)
    return float(brentq(excess, least, most)) if excess(least) > 0 else 0


def assess(errors: Sequence[tuple[float, Noise]]) -> Control:
    """From differences that should be zero, each with the noise that its interval allows for."""
    if not errors:
        return Control()
    chances = [max(noise.chance_of(error), 1e-300) for error, noise in errors]
    fisher = chdtrc(2 * len(chances), -2 * sum(map(math.log, chances)))
    differs = min(fisher, min(chances) * len(chances)) < _LEVEL
    containing = sum(chance >= 0.05 for chance in chances)
    if differs:
        return Control(len(errors), containing, _bias(errors))
    inflation = fmean(chdtri(1, chances)) if len(errors) >= _FEWEST_FOR_INFLATION else 1
    return Control(len(errors), containing, inflation=max(1, inflation))
