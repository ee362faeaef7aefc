"""Finding the step in latency against pages. Only `estimate` needs more than the standard library.

The medians are regressed on each candidate shape: a sharp step after one of the page counts, or
the gradual one of a cache that replaces at random, where a share 1 - size/pages of accesses miss.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, fields
from itertools import combinations, pairwise
from statistics import fmean, median, pvariance

# Latency medians by number of pages; several where there were repeats.
Series = Mapping[int, Sequence[float]]

# Clocks tick in steps of up to 10 ns, so a smaller step can be rounding alone.
_SMALLEST_STEP_NS = 15
_FALSE_STEPS = 0.02
_SPIKE = 6
_PLAINLY_BETTER = 200
# From a median absolute deviation to a normal one, and from a mean's variance to a median's.
_MAD_TO_DEVIATION, _MEDIAN_VARIANCE = 1.4826, math.pi / 2


@dataclass(frozen=True)
class _Line:
    slope: float
    residuals: list[float]
    spread: float

    @property
    def squares(self) -> float:
        return sum(residual**2 for residual in self.residuals)


def _regress(xs: Sequence[float], ys: Sequence[float]) -> _Line:
    x_mean, y_mean = fmean(xs), fmean(ys)
    centred = [(x - x_mean, y - y_mean) for x, y in zip(xs, ys, strict=True)]
    spread = sum(x * x for x, _ in centred)
    slope = sum(x * y for x, y in centred) / spread
    return _Line(slope, [y - slope * x for x, y in centred], spread)


@dataclass(frozen=True)
class Fit:
    last_fit: int
    first_miss: int
    step_ns: float
    error_ns: float
    freedom: int
    candidates: int

    def is_promising(self) -> bool:
        """Worth measuring more points for."""
        return self.step_ns > 2 * self.error_ns


def _shapes(pages: Sequence[int], levels: Sequence[float]) -> Iterator[tuple[float, int, _Line]]:
    for last in range(len(pages) - 1):
        sharp = _regress([float(count > pages[last]) for count in pages], levels)
        yield sharp.squares, last, sharp
        if 0 < last < len(pages) - 2:
            gradual = _regress([max(0, 1 - pages[last] / count) for count in pages], levels)
            # It has to be clearly the better one.
            yield 2 * gradual.squares, last, gradual


def _best_shape(levels: Mapping[int, float]) -> tuple[int, _Line]:
    _, last, line = min(_shapes(list(levels), list(levels.values())), key=lambda shape: shape[0])
    return last, line


def _without_spike(levels: dict[int, float]) -> dict[int, float]:
    """Drop one point that stands far above its neighbours: a cold or disturbed measurement."""
    pages, values = list(levels), list(levels.values())
    if len(pages) < 5:
        return levels
    height, index = max(
        (values[n] - max(values[abs(n - 1)], values[n + 1]), n) for n in range(len(pages) - 1)
    )
    rest = {count: level for count, level in levels.items() if count != pages[index]}
    line = _best_shape(rest)[1]
    noise = math.sqrt(line.squares / (len(rest) - 2))
    # A first miss that overshoots a little is no spike.
    return rest if height > max(_SPIKE * noise, _SMALLEST_STEP_NS, line.slope / 2) else levels


def _first_level(levels: dict[int, float]) -> dict[int, float]:
    """Where there are plainly two steps, as with two levels of cache, keep only the first."""
    pages, values = list(levels), list(levels.values())
    best, end = _best_shape(levels)[1].squares / _PLAINLY_BETTER, len(pages)
    for first, second in combinations(range(2, len(pages) - 1), 2):
        plateaus = values[:first], values[first:second], values[second:]
        squares = sum(pvariance(plateau) * len(plateau) for plateau in plateaus)
        rises = [fmean(upper) - fmean(lower) for lower, upper in pairwise(plateaus)]
        # A drift before a large step is not a step of its own.
        real = min(rises) >= max(_SMALLEST_STEP_NS, max(rises) / 5)
        if second - first >= 2 and real and squares < best:
            best, end = squares, second
    return {count: levels[count] for count in pages[:end]}


def _repeat_variance(series: Series) -> tuple[float, int]:
    """The variance of a point's median as its repeats show it, with the degrees of freedom."""
    gaps = [abs(a - b) for v in series.values() for a, b in pairwise(v)]
    if not gaps:
        return 0, 0
    variance = (_MAD_TO_DEVIATION * median(gaps)) ** 2 / 2
    # A robust scale is worth about a third as many observations.
    return _MEDIAN_VARIANCE * variance / median(map(len, series.values())), len(gaps) // 3


def can_decide(series: Series) -> bool:
    """Whether there are enough points to tell a step from noise."""
    return len(series) >= 4 or (len(series) >= 2 and _repeat_variance(series)[1] >= 2)


def best_fit(series: Series) -> Fit | None:
    """The likeliest upward step, unless a steady slope explains the medians as well."""
    if not can_decide(series):
        return None
    levels = _first_level(_without_spike({n: median(series[n]) for n in sorted(series)}))
    pages, values = list(levels), list(levels.values())
    last, line = _best_shape(levels)
    slopes = _regress(pages, values), _regress([math.log(count) for count in pages], values)
    if len(pages) > 2 and any(slope.squares <= line.squares for slope in slopes):
        return None
    if line.slope < _SMALLEST_STEP_NS:
        return None
    repeat_variance, repeat_freedom = _repeat_variance(series)
    variance = max(line.squares / max(1, len(pages) - 2), repeat_variance)
    error = math.sqrt(variance / line.spread)
    freedom = len(pages) - 2 + repeat_freedom
    return Fit(pages[last], pages[last + 1], line.slope, error, freedom, len(pages) - 1)


@dataclass(frozen=True)
class Step:
    last_fit_pages: int
    first_miss_pages: int
    miss_ns: float
    # 95% confidence.
    miss_ns_interval: tuple[float, float]


def estimate(series: Series, translations_per_io: int = 1) -> Step | None:
    from scipy.special import stdtrit

    fit = best_fit(series)
    if not fit:
        return None
    # The best of several candidates has to clear a higher bar than a single one would.
    if fit.step_ns <= stdtrit(fit.freedom, 1 - _FALSE_STEPS / fit.candidates) * fit.error_ns:
        return None
    margin = float(stdtrit(fit.freedom, 0.975)) * fit.error_ns
    low, miss, high = (
        round((fit.step_ns + side * margin) / translations_per_io, 1) for side in (-1, 0, 1)
    )
    return Step(fit.last_fit, fit.first_miss, miss, (low, high))


def as_json(step: Step | None) -> dict[str, object]:
    return asdict(step) if step else dict.fromkeys(each.name for each in fields(Step))


STEP, NO_STEP, INCONCLUSIVE = "step", "no step", "inconclusive"


@dataclass(frozen=True)
class Result:
    verdict: str
    steps: tuple[Step, ...] = ()
    # Without a step: any larger than this, in a whole I/O's latency, is ruled out.
    ruled_out_ns: float | None = None
    ruled_out_percent: float | None = None
    # If inconclusive: how many more repeats of every point would probably settle it.
    more_repeats: int | None = None


def analyse(series: Series, translations_per_io: int = 1, level: float = _FALSE_STEPS) -> Result:
    step = estimate(series, translations_per_io)
    return Result(STEP, (step,)) if step else Result(INCONCLUSIVE)
