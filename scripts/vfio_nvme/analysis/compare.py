"""Telling a regression from noise, between two sets of runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from statistics import fmean, variance

from scipy.special import stdtrit

from ..run.manifest import Point
from ..run.metrics import COMMANDS, MAPS, METRICS, Metric
from ..run.results import Run
from . import intervals
from .shortfalls import shortfalls

RAW, OVERHEAD, COUNT = "raw", "overhead", "count"
REGRESSION, IMPROVEMENT, UNCHANGED, TOO_NOISY = "regression", "improvement", "ok", "too noisy"
# Worse than the threshold, but within the noise.
SUSPECT = "suspect"

# For the whole comparison, shared among all of its rows.
_FALSE_ALARMS = 0.05
# One run cannot show how far whole runs drift. In the lab they can by this much, as a deviation.
_EMULATED_DRIFT = 0.2
_SMALLEST_COUNT_CHANGE = 0.01
_MODE = ("driver", "iommu_mode", "iommu_backend", "dma_page_size", "iommu_page_size")
_MACHINE = ("cpu", "cpus", "governor", "kernel", "command_line", "fio", "filled")
_DRIVE = ("model", "serial", "firmware", "iommu", "link", "block_bytes")

# A variance, with its degrees of freedom.
_Part = tuple[float, int]


@dataclass(frozen=True)
class Change:
    point: str
    kind: str
    metric: str
    unit: str
    base: float
    new: float
    # Times and throughput as a ratio of new to base; counts as a difference.
    change: float
    low: float | None
    high: float | None
    verdict: str


@dataclass
class Comparison:
    threshold_percent: float
    emulated: bool
    changes: list[Change] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    # What fails a gate, besides regressions.
    objections: list[str] = field(default_factory=list)

    @property
    def regressions(self) -> list[Change]:
        return [change for change in self.changes if change.verdict == REGRESSION]


@dataclass(frozen=True)
class _Side:
    mean: float
    # Of the mean. Empty where nothing shows the noise.
    parts: list[_Part]


def _side(runs: Sequence[Sequence[float]], drift: float | None) -> _Side:
    """The noise between runs, and at least what the noise between their rounds implies.

    With one run, and a quantity that can drift, the run is taken to be as far off as a single
    round can be, and at least `drift`.
    """
    means = [fmean(run) for run in runs]
    freedom = sum(len(run) - 1 for run in runs)
    within = sum(variance(run) * (len(run) - 1) for run in runs if len(run) > 1) / max(1, freedom)
    of_rounds = within * fmean(1 / len(run) for run in runs) / len(runs)
    parts = [(of_rounds, freedom)] if freedom else []
    if len(runs) > 1:
        parts = [(max(variance(means) / len(runs), of_rounds), len(runs) - 1)]
    elif drift is not None and freedom:
        parts = [(of_rounds + max(within, drift**2), freedom)]
    return _Side(fmean(means), parts)


def _margin(base: _Side, new: _Side, rows: int) -> float | None:
    """Welch's interval, widened by Bonferroni's rule for the number of rows."""
    if not base.parts or not new.parts:
        return None
    parts = base.parts + new.parts
    total = sum(part for part, _ in parts)
    if total < 1e-24:
        return 0
    freedom = total**2 / sum(part**2 / degrees for part, degrees in parts)
    return float(stdtrit(freedom, 1 - _FALSE_ALARMS / rows / 2)) * math.sqrt(total)


@dataclass(frozen=True)
class _Row:
    key: str
    kind: str
    metric: Metric
    base: _Side
    new: _Side

    def _shown(self, value: float) -> float:
        # Two rounds and many rows give margins that a float cannot hold.
        return value if self.kind == COUNT else math.exp(min(value, 700))

    def judge(self, rows: int, threshold: float) -> Change:
        difference, margin = self.new.mean - self.base.mean, _margin(self.base, self.new, rows)
        shown = self._shown
        worse = -difference if self.metric.higher_is_better else difference
        if self.kind == COUNT:
            limit = max(threshold * self.base.mean, _SMALLEST_COUNT_CHANGE)
            # A whole number for each I/O is the design's doing, and needs no repeats.
            if margin is None and all(s.mean == round(s.mean) for s in (self.base, self.new)):
                margin = 0
        elif self.metric.higher_is_better:
            limit = -math.log(1 - threshold) if threshold < 1 else math.inf
        else:
            limit = math.log(1 + threshold)
        verdict = UNCHANGED if margin is not None and margin <= limit else TOO_NOISY
        if margin is not None and abs(worse) > max(margin, limit):
            verdict = REGRESSION if worse > 0 else IMPROVEMENT
        elif worse > limit:
            verdict = SUSPECT
        low, high = (None if margin is None else shown(difference + s * margin) for s in (-1, 1))
        unit = "× baseline" if self.kind == OVERHEAD else self.metric.unit
        levels = (shown(self.base.mean), shown(self.new.mean), shown(difference))
        return Change(self.key, self.kind, self.metric.name, unit, *levels, low, high, verdict)


_Measured = Sequence[tuple[Run, Point]]


def _measured(runs: Sequence[Run]) -> dict[str, list[tuple[Run, Point]]]:
    """Where each declared point was measured. Refinements differ from run to run."""
    found: dict[str, list[tuple[Run, Point]]] = {}
    for run in runs:
        for point in run.manifest.points:
            if point.stage == 0 and run.rounds(point):
                found.setdefault(point.key, []).append((run, point))
    return found


def _observations(measured: _Measured, kind: str, metric: Metric) -> list[list[float]]:
    runs = [
        run.ratios(point, metric)
        if kind == OVERHEAD
        else list(intervals.values(run, point, metric).values())
        for run, point in measured
    ]
    if kind != COUNT:
        runs = [[math.log(value) for value in run if value > 0] for run in runs]
    return [run for run in runs if run]


def _rows(key: str, base: _Measured, new: _Measured) -> Iterator[_Row]:
    run, point = base[0]
    metric = METRICS[run.manifest.experiments[point.experiment].panels[point.panel].metric]
    for kind, each in ((RAW, metric), (OVERHEAD, metric), (COUNT, MAPS), (COUNT, COMMANDS)):
        sides = []
        for measured in (base, new):
            drift = _EMULATED_DRIFT if measured[0][0].manifest.emulated else 0
            if runs := _observations(measured, kind, each):
                sides.append(_side(runs, drift if kind == RAW else None))
        if len(sides) == 2:
            yield _Row(key, kind, each, *sides)


def _modes(measured: _Measured) -> set[str]:
    rows = [sample.row for run, point in measured for sample in run.rounds(point).values()]
    return {
        " ".join(str(row[key]) for key in _MODE if row.get(key))
        + (f" {row['domain']}" if row.get("driver") == "nvme" else "")
        for row in rows
    }


def _facts(run: Run) -> Iterator[tuple[str, object]]:
    yield from (("scale", run.manifest.scale), ("emulated", run.manifest.emulated))
    for machine in run.manifest.machines.values():
        yield from ((key, machine[key]) for key in _MACHINE)
        yield from ((f"drive {key}", drive[key]) for drive in machine["drives"] for key in _DRIVE)


def _differing(
    base: Sequence[tuple[str, object]], new: Sequence[tuple[str, object]]
) -> Iterator[str]:
    for name in dict.fromkeys(name for name, _ in (*base, *new)):
        was, now = (sorted({str(v) for n, v in side if n == name}) for side in (base, new))
        if was != now:
            yield f"{name} differs: {', '.join(was) or 'unset'} against {', '.join(now) or 'unset'}"


def _warnings(base: Sequence[Run], new: Sequence[Run]) -> Iterator[str]:
    yield from _differing(*([fact for run in side for fact in _facts(run)] for side in (base, new)))
    old_points, new_points = _measured(base), _measured(new)
    for key in (key for key in old_points if key in new_points):
        options = (
            [
                item
                for _, point in side[key]
                for item in (*point.options.items(), ("drives", point.drives))
            ]
            for side in (old_points, new_points)
        )
        experiment = old_points[key][0][1].experiment
        yield from (f"in {experiment}, {text}" for text in _differing(*options))


def _missing(side: str, runs: Sequence[Run], expected: Sequence[str]) -> Iterator[str]:
    for run in runs:
        points = {point.key: point for point in run.manifest.points}
        for key in expected:
            point = points.get(key)
            short = shortfalls(run, point) if point else {"skipped": "not in its plan"}
            for kind in {"skipped", "failed", "incomplete"} & set(short):
                yield f"{key} is missing from the {side} run {run.name}: {short[kind]}"


def _too_noisy(comparison: Comparison, base: Sequence[Run]) -> Iterator[str]:
    """Points of which no timing could show the threshold. Overheads speak for their baseline."""
    timings = [change for change in comparison.changes if change.kind != COUNT]
    settled = {change.point for change in timings if change.verdict not in (TOO_NOISY, SUSPECT)}
    overheads = {change.point for change in timings if change.kind == OVERHEAD}
    for key, measured in _measured(base).items():
        if key in overheads and (baseline := measured[0][0].baseline_of(measured[0][1])):
            settled |= {baseline.key} - overheads
    # Overheads cannot see everything slow down alike.
    settled -= {change.point for change in timings if change.verdict == SUSPECT}
    for key in dict.fromkeys(change.point for change in timings if change.point not in settled):
        yield f"{key} is too noisy to show a change of {comparison.threshold_percent:g}%"


def compare(base: Sequence[Run], new: Sequence[Run], threshold_percent: float) -> Comparison:
    everyone = [*base, *new]
    comparison = Comparison(threshold_percent, any(run.manifest.emulated for run in everyone))
    old_points, new_points = _measured(base), _measured(new)
    shared = [key for key in old_points if key in new_points]
    rows = [row for key in shared for row in _rows(key, old_points[key], new_points[key])]
    # Exact counts cannot raise a false alarm, so they take no share of the allowance.
    uncertain = max(1, sum(bool(_margin(row.base, row.new, 1)) for row in rows))
    comparison.changes = [row.judge(uncertain, threshold_percent / 100) for row in rows]
    comparison.warnings = list(dict.fromkeys(_warnings(base, new)))
    planned = [p.key for run in everyone for p in run.manifest.points if p.stage == 0]
    for side, runs in (("base", base), ("new", new)):
        comparison.objections += _missing(side, runs, list(dict.fromkeys(planned)))
    for key in shared:
        was, now = _modes(old_points[key]), _modes(new_points[key])
        if was != now:
            modes = f"{', '.join(sorted(was))} against {', '.join(sorted(now))}"
            comparison.objections.append(f"{key} ran in another mode: {modes}")
    comparison.objections += _too_noisy(comparison, base)
    return comparison
