"""One function for each kind of plot. Each draws one panel of an experiment."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import numpy as np
from matplotlib.ticker import FuncFormatter, NullFormatter

from ..machine.pci import Link
from ..run import jobfile
from ..run.fio_output import Row
from ..run.manifest import Experiment, Point, Series
from ..run.metrics import METRICS, Metric
from ..run.results import Run
from ..tables import printable
from . import findings, intervals
from .intervals import Estimate

# Matplotlib has no type information in the versions that distributions ship.
Axes = Any

_MARKERS = "osD^vP*Xph"
_RUN_LINES = ("-", "--", ":", "-.")
_RUN_HATCHES = ("", "///", "...", "xx")
_STAGE_COLOURS = {
    "map": "#EE7733",
    "copy": "#009988",
    "submit": "#33BBEE",
    "device": "#DDDDDD",
    "unmap": "#332288",
}
_X_UNITS = {"iodepth": "commands", "numjobs": "count", "pages": "count", "translations": "count"}
_CURVE_POINTS = 300


def plain(text: str) -> str:
    """Matplotlib reads $...$ as mathematics."""
    return printable(text).replace("$", r"\$")


@dataclass(frozen=True)
class Trace:
    """One series of one run, in one panel."""

    run: Run
    experiment: Experiment
    series: Series
    points: list[Point]
    label: str
    series_index: int
    run_index: int

    @property
    def style(self) -> dict[str, Any]:
        line = _RUN_LINES[self.run_index % len(_RUN_LINES)]
        return {"color": self.series.colour, "linestyle": line, "label": self.label}

    @property
    def marker(self) -> str:
        return _MARKERS[self.series_index % len(_MARKERS)]

    def absence(self) -> str:
        kinds = [kind for point in self.points for kind in findings.shortfalls(self.run, point)]
        return next((kind for kind in ("failed", "skipped") if kind in kinds), "not measured")


def _errors(estimates: Sequence[Estimate]) -> list[list[float]]:
    return [
        [each.value - (each.low or each.value) for each in estimates],
        [(each.high or each.value) - each.value for each in estimates],
    ]


def _limit_from_zero(
    estimates: Sequence[Estimate], metric: Metric, room: float
) -> tuple[float, float]:
    """An interval from two rounds can be huge, and must not flatten the data."""
    most = max((each.value for each in estimates), default=0)
    # The few events of a job's start must not fill an axis of counts.
    most = max(most, 1) if metric.unit == "per I/O" or not most else most
    highest = max((each.high or each.value for each in estimates), default=0)
    return 0, room * min(max(highest, most), 1.6 * most)


def _rows(axes: Axes, traces: Sequence[Trace]) -> None:
    axes.set_yticks(range(len(traces)), [trace.label for trace in traces])
    axes.set_ylim(len(traces) - 0.4, -0.6)
    axes.grid(False, axis="y")


def _note(axes: Axes, position: int, text: str) -> None:
    where = axes.get_yaxis_transform()
    style = {"ha": "right", "va": "center", "fontsize": 8}
    # A long whisker passes behind it.
    axes.text(0.99, position, text, transform=where, bbox={"color": "white", "pad": 1}, **style)


def bars(axes: Axes, traces: Sequence[Trace], metric: Metric) -> None:
    drawn = []
    for position, trace in enumerate(traces):
        point = trace.points[0]
        if not (estimate := intervals.level(trace.run, point, metric)):
            _note(axes, position, trace.absence())
            continue
        hatch = _RUN_HATCHES[trace.run_index % len(_RUN_HATCHES)]
        style = {"color": trace.series.colour, "hatch": hatch, "edgecolor": "white", "capsize": 3}
        errors = _errors([estimate]) if estimate.low else None
        axes.barh(position, estimate.value, 0.7, xerr=errors, **style)
        star = "*" * bool(findings.shortfalls(trace.run, point))
        _note(axes, position, intervals.figure(estimate.value) + star)
        drawn.append(estimate)
    _rows(axes, traces)
    axes.set_xlim(_limit_from_zero(drawn, metric, 1.2))
    axes.set_xlabel(metric.label)


def _curves(axes: Axes, traces: Sequence[Trace], metric: Metric) -> list[Estimate]:
    drawn = []
    for trace in traces:
        found = [
            (p, level) for p in trace.points if (level := intervals.level(trace.run, p, metric))
        ]
        if not found:
            axes.plot([], [], **trace.style | {"label": f"{trace.label} ({trace.absence()})"})
            continue
        xs, levels = [point.x for point, _ in found], [level for _, level in found]
        ys = [level.value for level in levels]
        axes.plot(xs, ys, marker=trace.marker, markersize=5, **trace.style)
        axes.errorbar(
            xs, ys, _errors(levels), fmt="none", color=trace.series.colour, alpha=0.5, capsize=2
        )
        for point, level in found:
            if findings.shortfalls(trace.run, point):
                axes.plot(
                    point.x, level.value, trace.marker, color=trace.series.colour, mfc="white", ms=5
                )
        drawn += levels
    sweep = traces[0].experiment.sweep or ""
    ticks = sorted({int(x) for trace in traces for x in trace.experiment.values})
    axes.set_xscale("log", base=2)
    axes.set_xticks(ticks, [f"{x // 1024}Ki" if x % 1024 == 0 else str(x) for x in ticks])
    axes.set_xlim(ticks[0] / 1.2, ticks[-1] * 1.2)
    axes.minorticks_off()
    unit = _X_UNITS.get(sweep, "fio's unit")
    axes.set_xlabel(f"{findings.sweep_name(sweep).capitalize()} ({unit})")
    axes.set_ylabel(metric.label)
    return drawn


def _ceiling(trace: Trace) -> tuple[float, str] | None:
    point = trace.points[0]
    drives = trace.run.manifest.machines.get(point.platform, {}).get("drives")
    if not drives or not drives[0]["link"]:
        return None
    link = Link(**drives[0]["link"])
    label = f"PCIe ceiling: {link.gigatransfers:g} GT/s ×{link.lanes}, {link.payload_bytes} B"
    return link.write_iops(jobfile.block_bytes(point.options)) / 1000, label


def lines(axes: Axes, traces: Sequence[Trace], metric: Metric) -> None:
    drawn = _curves(axes, traces, metric)
    if traces[0].experiment.pcie_ceiling and metric == METRICS["kiops"]:
        for ceiling in dict.fromkeys(map(_ceiling, traces)):
            if ceiling:
                axes.axhline(ceiling[0], color="black", linestyle=(0, (6, 3)), label=ceiling[1])
                drawn.append(Estimate(ceiling[0]))
            else:
                axes.plot([], [], " ", label="no PCIe ceiling: the drive reports no link")
    axes.set_ylim(_limit_from_zero(drawn, metric, 1.05))


def steps(axes: Axes, traces: Sequence[Trace], metric: Metric) -> None:
    ys = [level.value for level in _curves(axes, traces, metric)]
    if ys:
        margin = max(0.35 * (max(ys) - min(ys)), 0.01 * max(ys))
        axes.set_ylim(max(0, min(ys) - margin), max(ys) + margin)
    for trace in traces:
        for point, _, step in findings.steps(trace.run, trace.points[0].experiment):
            if step and point in trace.points:
                span = step.last_fit_pages, step.first_miss_pages
                label = f"its step: {span[0]} to {span[1]}"
                axes.axvspan(*span, color=trace.series.colour, alpha=0.25, label=label)


def distribution(axes: Axes, traces: Sequence[Trace], _: Metric) -> None:
    for trace in traces:
        samples = trace.run.rounds(trace.points[0]).values()
        histograms = [sample.histogram for sample in samples if sample.histogram]
        if not histograms:
            axes.plot([], [], **trace.style | {"label": f"{trace.label} ({trace.absence()})"})
            continue
        latencies = np.concatenate([each.ns for each in histograms]) / 1000
        order = np.argsort(latencies)
        counts = np.concatenate([each.counts for each in histograms])[order]
        at_least = np.cumsum(counts[::-1])[::-1] / counts.sum()
        # A vector figure cannot hold every latency, so thin the curve evenly on its log axis.
        levels = np.geomspace(1, at_least[-1], _CURVE_POINTS)
        kept = np.unique(np.searchsorted(-at_least, -levels).clip(max=len(counts) - 1))
        marks = {"marker": trace.marker, "markevery": 0.15, "markersize": 4}
        axes.plot(latencies[order][kept], at_least[kept], **marks, **trace.style)
    if any(len(line.get_xdata()) for line in axes.lines):
        axes.set_yscale("log")
        low, high = axes.get_xlim()
        if high > 10 * max(low, 0):
            axes.set_xscale("log")
            axes.xaxis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:g}"))
            axes.xaxis.set_minor_formatter(NullFormatter())
    axes.set_xlabel("Latency (µs)")
    axes.set_ylabel("I/Os at least this slow (share of all)")


def stage_times(row: Row, *, writes: bool) -> dict[str, float]:
    """Nanoseconds. A write is copied before submission, and a read after completion."""
    own = {name: row[f"{name}_ns_per_io"] or 0 for name in ("map", "copy", "unmap")}
    submit = max(0, (row["submission_ns"] or 0) - own["map"] - own["copy"] * writes)
    return own | {"submit": submit, "device": max(0, row["mean_ns"] - submit - sum(own.values()))}


def stages(axes: Axes, traces: Sequence[Trace], metric: Metric) -> None:
    drawn = []
    for position, trace in enumerate(traces):
        point = trace.points[0]
        if not (total := intervals.level(trace.run, point, METRICS["mean"])):
            _note(axes, position, trace.absence())
            continue
        writes = jobfile.writes(point.options)
        times = [stage_times(s.row, writes=writes) for s in trace.run.rounds(point).values()]
        left = 0.0
        for stage, colour in _STAGE_COLOURS.items():
            width = total.value * fmean(each[stage] / sum(each.values()) for each in times)
            axes.barh(position, width, 0.7, left, color=colour, edgecolor="white", label=stage)
            left += width
        if total.low:
            axes.errorbar(total.value, position, xerr=_errors([total]), color="black", capsize=3)
        _note(axes, position, intervals.figure(total.value))
        drawn.append(total)
    _rows(axes, traces)
    axes.set_xlim(_limit_from_zero(drawn, metric, 1.2))
    axes.set_xlabel(METRICS["mean"].label)


Plot = Callable[[Axes, Sequence[Trace], Metric], None]
PLOTS: dict[str, Plot] = {
    "bars": bars,
    "lines": lines,
    "iotlb": steps,
    "distribution": distribution,
    "stages": stages,
}
