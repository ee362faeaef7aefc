"""A mean and how well it is known, with noise from several sources."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean, variance

from scipy.special import stdtr, stdtrit

from ..run.manifest import Experiment
from ..run.metrics import WALL
from ..run.rounds import allowing_for_stops, risk_despite_stops

# On the instruction clock, how far one boot is from the typical one, as a standard deviation.
# Rounds within a boot cannot show this.
BOOT_DEVIATION = 0.0012
# Keeps exactly equal rounds from dividing by zero.
_TINY = 1e-24


@dataclass(frozen=True)
class Noise:
    """The variance of a mean. One that is assumed, not estimated, has unlimited freedom."""

    variance: float
    freedom: float = math.inf
    # Whether the measuring went on until the variance looked small.
    stopped: bool = False

    def __add__(self, other: "Noise") -> "Noise":
        """Independent sources together, with Welch and Satterthwaite's degrees of freedom."""
        total = self.variance + other.variance
        doubt = self.variance**2 / self.freedom + other.variance**2 / other.freedom
        return Noise(total, total**2 / doubt if doubt else math.inf, self.stopped or other.stopped)

    def reach(self, tail: float = 0.025) -> float:
        """How far off the mean is in one direction, except with the probability `tail`."""
        tail = allowing_for_stops(2 * tail) / 2 if self.stopped else tail
        return -float(stdtrit(min(self.freedom, 1e6), tail)) * math.sqrt(self.variance)

    def chance_of(self, difference: float) -> float:
        """The two-sided p-value of a difference."""
        score = abs(difference) / math.sqrt(self.variance + _TINY)
        chance = 2 * float(stdtr(min(self.freedom, 1e6), -score))
        return risk_despite_stops(chance) if self.stopped else chance


def stops_early(experiment: Experiment) -> bool:
    return experiment.precision is not None and experiment.clock == WALL


@dataclass(frozen=True)
class Rounds:
    """The logarithms of one comparison's ratios."""

    count: int
    mean: float
    # Between rounds; 0 where there is only one.
    variance: float
    stopped: bool = False

    @staticmethod
    def of(ratios: Sequence[float], stopped: bool = False) -> "Rounds":
        logs = [math.log(ratio) for ratio in ratios]
        return Rounds(len(logs), fmean(logs), variance(logs) if len(logs) > 1 else 0, stopped)

    @property
    def noise(self) -> Noise:
        return Noise(self.variance / self.count, max(1, self.count - 1), self.stopped)
