"""Laying an experiment's panels out as a figure, for one run or several."""

import io
import textwrap
import warnings
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import matplotlib
from matplotlib.figure import Figure

from ..run.manifest import Experiment
from ..run.metrics import INVALIDATIONS, METRICS, MISSES, Metric
from ..run.results import Run
from . import findings, intervals, plots
from .plots import Plot, Trace, plain

_STYLE = {
    "font.size": 9,
    "font.sans-serif": ["DejaVu Sans", "Verdana", "Arial"],
    "axes.titlesize": 9.5,
    "axes.grid": True,
    "axes.axisbelow": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.formatter.useoffset": False,
    "grid.color": "#E6E6E6",
    "svg.fonttype": "none",
    # The same results give the same file.
    "svg.hashsalt": "fio-vfio-nvme",
}
EMULATED = "Emulated (QEMU): not a real drive's or IOMMU's times"
_WIDTH_INCHES = 9


@dataclass(frozen=True)
class Picture:
    name: str
    title: str
    svg: bytes
    png: bytes


@dataclass(frozen=True)
class _Cell:
    title: str
    plot: Plot
    traces: Sequence[Trace]
    metric: Metric


def _traces(runs: Sequence[Run], name: str, panel: str) -> list[Trace]:
    names = list(dict.fromkeys(s for run in runs for s in run.manifest.experiments[name].series))
    traces = []
    for series_index, series in enumerate(names):
        for run_index, run in enumerate(runs):
            experiment = run.manifest.experiments[name]
            if points := run.points(name, panel, series):
                label = experiment.series[series].label
                if len(runs) > 1:
                    label += f" [{run.name}{', emulated' * bool(run.manifest.emulated)}]"
                label = plain(textwrap.shorten(label, 70)).lstrip("_")
                described = experiment.series[series]
                traces.append(
                    Trace(run, experiment, described, points, label, series_index, run_index)
                )
    return traces


def _caption(cells: Sequence[_Cell]) -> str:
    traces = [trace for cell in cells for trace in cell.traces]
    measured = [(t.run, p) for t in traces for p in t.points if t.run.rounds(p)]
    kinds = dict.fromkeys(kind for run, p in measured for kind in findings.shortfalls(run, p))
    parts = []
    if cells[0].plot is plots.distribution:
        parts.append("All rounds together.")
    elif any(len(run.rounds(point)) > 1 for run, point in measured):
        parts.append("Whiskers: 95% confidence.")
    if kinds:
        parts.append(f"Star or hollow marker: {', '.join(kinds)}.")
    return " ".join(parts)


def _draw(name: str, title: str, cells: Sequence[_Cell], columns: int) -> Picture:
    rows = -(-len(cells) // columns)
    has_rows = cells[0].plot in (plots.bars, plots.stages)
    most = max(len(cell.traces) for cell in cells)
    height = rows * (1 + 0.26 * most if has_rows else 3.1) + 1.1
    figure = Figure(figsize=(_WIDTH_INCHES, height), constrained_layout=True)
    legend: dict[str, object] = {}
    for index, cell in enumerate(cells):
        axes = figure.add_subplot(rows, columns, index + 1)
        cell.plot(axes, cell.traces, cell.metric)
        axes.set_title(
            plain(cell.title)
            if columns == 1
            else textwrap.fill(plain(cell.title), 100 // columns - 4)
        )
        if has_rows and index % columns and cell.traces[0].label == cells[0].traces[0].label:
            same = [t.label for t in cell.traces] == [t.label for t in cells[index - 1].traces]
            axes.tick_params(labelleft=not same)
        handles, labels = axes.get_legend_handles_labels()
        legend |= dict(zip(labels, handles, strict=True))
    _frame(figure, height, title, cells, legend)
    svg, png = io.BytesIO(), io.BytesIO()
    figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    # The layout is settled, and working it out again would double the time.
    figure.set_constrained_layout(False)
    figure.savefig(png, format="png", dpi=110, metadata={"Software": None})
    return Picture(name, title, svg.getvalue(), png.getvalue())


def _frame(
    figure: Figure, height: float, title: str, cells: Sequence[_Cell], legend: dict[str, object]
) -> None:
    """The title above the panels; the legend, caption and warning below them."""
    figure.suptitle(plain(title), fontweight="bold", fontsize=11)
    columns = max(1, min(len(legend), 130 // (max(map(len, legend), default=0) + 10)))
    legend_lines = -(-len(legend) // columns)
    figure.supxlabel("\n" * (round(legend_lines * 1.45) + 1), fontsize=9)
    if legend:
        place = {"loc": "lower center", "bbox_to_anchor": (0.5, 0.2 / height)}
        figure.legend(legend.values(), legend.keys(), ncol=columns, frameon=False, **place)
    figure.text(0.99, 0.06 / height, _caption(cells), ha="right", fontsize=8, color="#444444")
    if any(trace.run.manifest.emulated for cell in cells for trace in cell.traces):
        figure.text(0.01, 0.06 / height, EMULATED, fontsize=8.5, fontweight="bold", color="#AA3311")


def _counter_cells(experiment: Experiment, panels: Sequence[_Cell]) -> Iterator[_Cell]:
    """For each panel: latency, misses and invalidations side by side."""
    plot = plots.lines if experiment.sweep else plots.bars
    for cell in panels:
        if any(intervals.values(t.run, p, MISSES) for t in cell.traces for p in t.points):
            yield _Cell(
                cell.title,
                plots.steps if experiment.paired else plot,
                cell.traces,
                METRICS["median"],
            )
            yield _Cell("Misses", plot, cell.traces, MISSES)
            yield _Cell("Invalidations", plot, cell.traces, INVALIDATIONS)


def draw(runs: Sequence[Run], name: str) -> list[Picture]:
    """An experiment's figure, and one of its IOTLB events if they were counted."""
    experiment = runs[0].manifest.experiments[name]
    panels = {key: p for run in runs for key, p in run.manifest.experiments[name].panels.items()}
    cells = [
        _Cell(panel.title, plots.PLOTS[experiment.plot], traces, METRICS[panel.metric])
        for key, panel in panels.items()
        if (traces := _traces(runs, name, key))
    ]
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        warnings.simplefilter("ignore", PendingDeprecationWarning)
        pictures = [_draw(name, f"{name}: {experiment.title}", cells, min(2, len(cells)))]
        if counted := list(_counter_cells(experiment, cells)):
            title = f"{name}: latency beside IOTLB events, counted in a separate pass"
            pictures.append(_draw(f"{name}-counters", title, counted, 3))
    return pictures
