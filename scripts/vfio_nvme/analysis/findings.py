"""What a run found, in sentences and tables."""

from collections.abc import Iterator
from dataclasses import asdict
from itertools import takewhile
from typing import Any

from ..run import jobfile
from ..run.manifest import Point
from ..run.metrics import METRICS, Metric
from ..run.results import COUNTED, TIMED, Run
from ..tables import Table
from . import intervals, iotlb

# The kernel's driver rides out a lost interrupt after 30 s or more, and fio reports no error.
_STALL_SECONDS = 10
_SWEEP_NAMES = {
    "iodepth": "queue depth",
    "numjobs": "threads",
    "pages": "pages",
    "translations": "translations",
}


def sweep_name(sweep: str | None) -> str:
    return _SWEEP_NAMES.get(sweep or "", sweep or "")


def shortfalls(run: Run, point: Point) -> dict[str, str]:
    """Everything that keeps a point from being what was asked for, with the reasons."""
    found, samples = dict(point.limits), run.rounds(point).values()
    if failure := run.failures.get((point.key, COUNTED)):
        found["uncounted"] = failure
    if failure := run.failures.get((point.key, TIMED)):
        found["failed"] = failure
    elif point.runnable and len(samples) < point.rounds:
        found["incomplete"] = f"{len(samples)} of {point.rounds} rounds are measured"
    if any(sample.row.get("throttled") for sample in samples):
        found["throttled"] = "the drive throttled, or was over its temperature limit"
    asked = jobfile.duration(point.options.get("runtime", "0"))
    longest_ms = max((sample.row.get("runtime_ms") or 0 for sample in samples), default=0)
    overrun = longest_ms / 1000 - asked
    if asked and overrun > _STALL_SECONDS:
        found["stalled"] = f"a round ended {overrun:.0f} s late, so an I/O was stuck; see dmesg"
    return found


def _probes(run: Run, name: str) -> Iterator[tuple[Point, iotlb.Series]]:
    """A model point and the medians of each series that can show a step, or is its control."""
    experiment = run.manifest.experiments[name]
    for panel in experiment.panels if experiment.paired else ():
        for series in experiment.series:
            points = run.points(name, panel, series)
            if points and points[0].options.get("iommu_mode", "static") in ("static", "none"):
                yield points[0], run.paired_medians(points)


def steps(run: Run, name: str) -> Iterator[tuple[Point, iotlb.Series, iotlb.Step | None]]:
    for point, medians in _probes(run, name):
        aliased = run.manifest.experiments[name].sweep == "translations"
        translations = jobfile.pages_per_io(point.options) if aliased else 1
        yield point, medians, iotlb.estimate(medians, translations)


def _step_phrase(point: Point, medians: iotlb.Series, step: iotlb.Step | None, unit: str) -> str:
    if not iotlb.can_decide(medians):
        return "has too few points to tell"
    if not step:
        return f"shows no step from {min(medians)} to {max(medians)} {unit}"
    low, high = step.miss_ns_interval
    cost = f"{step.miss_ns:.0f} ns ({low:.0f} to {high:.0f})"
    if point.options.get("iommu_mode") == "none":
        return f"steps up by {cost} after {step.last_fit_pages}, which is not the IOMMU's doing"
    return (
        f"fits {step.last_fit_pages} {unit} in the IOTLB and misses from "
        f"{step.first_miss_pages}, at {cost} for each miss"
    )


def _step_sentences(run: Run, name: str) -> Iterator[str]:
    experiment = run.manifest.experiments[name]
    phrases: dict[str, list[str]] = {}
    for point, medians, step in steps(run, name):
        phrase = _step_phrase(point, medians, step, sweep_name(experiment.sweep))
        phrases.setdefault(point.panel, []).append(f"{point.series} {phrase}")
    for panel, found in phrases.items():
        yield f"IOTLB size, from {experiment.panels[panel].title}: {'; '.join(found)}."


def _cost_sentence(run: Run, name: str, panel: str) -> str | None:
    experiment = run.manifest.experiments[name]
    metric = METRICS[experiment.panels[panel].metric]
    measured = [
        point
        for series in experiment.series
        for point in run.points(name, panel, series)
        if run.ratios(point, metric)
    ]
    x = max((point.x for point in measured), key=lambda x: x or 0, default=None)
    changes: dict[str, list[str]] = {}
    for point in (point for point in measured if point.x == x):
        baseline, change = run.baseline_of(point), intervals.overhead(run, point, metric)
        base = baseline and intervals.level(run, baseline, metric)
        if not (baseline and change and base):
            continue
        against = f"{baseline.series} at {intervals.figure(base.value)} {metric.unit}"
        flags = "".join(f" [{kind}]" for kind in shortfalls(run, point))
        changes.setdefault(against, []).append(f"{point.series} {change.change()}{flags}")
    if not changes:
        return None
    where = experiment.panels[panel].title + (f", {sweep_name(experiment.sweep)} {x}" if x else "")
    clauses = [f"{metric.name} against {base}: {', '.join(c)}" for base, c in changes.items()]
    return f"{where}, {'; '.join(clauses)}."


def _tolerance_sentences(run: Run, name: str, panel: str, tolerance: int) -> Iterator[str]:
    experiment = run.manifest.experiments[name]
    metric = METRICS[experiment.panels[panel].metric]
    for series, described in experiment.series.items():
        ratios = [
            (point.x, ratio)
            for point in run.points(name, panel, series)
            if (ratio := intervals.overhead(run, point, metric))
        ]
        sign = 1 if metric.higher_is_better else -1
        held = list(takewhile(lambda each: sign * (each[1].value - 1) >= -tolerance / 100, ratios))  # noqa: B023
        goal = f"within {tolerance}% of {described.baseline}"
        bound = 1 - sign * tolerance / 100
        sure = all(
            ratio.low is not None and ratio.high is not None and not ratio.low < bound < ratio.high
            for _, ratio in ratios[: len(held) + 1]
        )
        doubt = "" if sure else " The intervals are too wide to be sure of that."
        if held:
            x, ratio = held[-1]
            extent = ", the most that was measured" if len(held) == len(ratios) else ""
            yield (
                f"{series} stays {goal} up to {x} {sweep_name(experiment.sweep)}{extent}, "
                f"where its {metric.name} is {ratio.change()}.{doubt}"
            )
        elif ratios:
            yield f"{series} is not {goal} even at {ratios[0][0]}: {ratios[0][1].change()}.{doubt}"


def sentences(run: Run, name: str) -> list[str]:
    experiment = run.manifest.experiments[name]
    if experiment.paired:
        return list(_step_sentences(run, name))
    found: list[str] = []
    for panel in experiment.panels:
        if experiment.tolerance:
            found += _tolerance_sentences(run, name, panel, experiment.tolerance)
        found += filter(None, [_cost_sentence(run, name, panel)])
    return found


def headlines(run: Run) -> list[str]:
    """What each mode costs, and the IOTLB's size."""
    experiments = run.manifest.experiments
    costs = [name for name, each in experiments.items() if each.headline]
    costs = costs or [name for name, each in experiments.items() if not each.paired]
    sizes = [name for name, each in experiments.items() if each.paired]
    return [sentence for name in costs + sizes for sentence in sentences(run, name)]


def _cell(run: Run, point: Point, metric: Metric) -> str:
    estimate, flags = intervals.level(run, point, metric), shortfalls(run, point)
    return estimate.text() + "*" * bool(flags) if estimate else next(iter(flags), "-")


def table(run: Run, name: str) -> Table:
    """An experiment's numbers. A star marks a point with a shortfall."""
    experiment = run.manifest.experiments[name]
    points = [point for point in run.manifest.points if point.experiment == name]
    metrics = {panel: METRICS[each.metric] for panel, each in experiment.panels.items()}
    rows: list[list[object]] = []
    if experiment.sweep:
        cells = {(p.panel, p.x, p.series): _cell(run, p, metrics[p.panel]) for p in points}
        for panel, metric in metrics.items():
            for x in sorted({point.x or 0 for point in points if point.panel == panel}):
                row = [cells.get((panel, x, series), "") for series in experiment.series]
                rows.append([panel, x, *row, metric.unit])
        return Table(
            ("Job", sweep_name(experiment.sweep).capitalize(), *experiment.series, "Unit"), rows
        )
    shown = list(dict.fromkeys([*metrics.values(), METRICS["kiops"], METRICS["median"]]))
    for point in points:
        change = intervals.overhead(run, point, metrics[point.panel])
        baseline = experiment.series[point.series].baseline
        against = f"{metrics[point.panel].name} {change.change()} on {baseline}" if change else ""
        rows.append([point.panel, point.series, *(_cell(run, point, m) for m in shown), against])
    return Table(("Job", "Series", *(metric.label for metric in shown), "Change"), rows)


def shortfall_table(run: Run, name: str | None = None) -> Table:
    grouped: dict[tuple[str, str, str], dict[str, list[int | str]]] = {}
    for point in run.manifest.points:
        for kind, reason in (
            shortfalls(run, point).items() if name in (None, point.experiment) else ()
        ):
            series = grouped.setdefault((point.experiment, kind, reason), {})
            series.setdefault(f"{point.panel}/{point.series}", []).extend(filter(None, [point.x]))
    rows = []
    for (experiment, kind, reason), series in grouped.items():
        names = [
            each + (f" at {', '.join(map(str, xs))}" if xs else "") for each, xs in series.items()
        ]
        rows.append((experiment, kind, reason, "; ".join(names)))
    return Table(("Experiment", "Status", "Reason", "Points"), rows)


def as_json(run: Run) -> dict[str, Any]:
    points: list[dict[str, Any]] = []
    for point in run.manifest.points:
        metric = METRICS[run.manifest.experiments[point.experiment].panels[point.panel].metric]
        level, change = intervals.level(run, point, metric), intervals.overhead(run, point, metric)
        points.append(
            {
                **{key: getattr(point, key) for key in ("experiment", "panel", "series", "x")},
                "metric": metric.name,
                "unit": metric.unit,
                "estimate": level and asdict(level),
                "over_baseline": change and asdict(change),
                "shortfalls": shortfalls(run, point),
            }
        )
    sizes = [
        dict(iotlb.as_json(step), experiment=name, panel=point.panel, series=point.series)
        for name in run.manifest.experiments
        for point, medians, step in steps(run, name)
        if iotlb.can_decide(medians)
    ]
    return {
        "run": run.name,
        "emulated": run.manifest.emulated,
        "findings": headlines(run),
        "iotlb": sizes,
        "points": points,
    }
