"""A job's answer in words."""

from collections.abc import Iterator, Sequence

from ..analysis import phrases, words
from ..analysis.verdicts import BETTER, INCONCLUSIVE, SAME, WORSE, Verdict
from ..run.metrics import METRICS, WALL, Metric
from .rows import Row, label


def _effect(verdict: Verdict, metric: Metric, *, named: bool) -> str:
    what = f"{'the ' * (metric.name != 'throughput')}{metric.name}" if named else "it"
    if verdict.kind == SAME:
        return f"leaves {what} the same within {verdict.margin_percent:g}%"
    if verdict.kind == INCONCLUSIVE:
        return (
            f"has an effect on {what} that this run cannot resolve ({phrases.span(verdict.ratio)})"
        )
    verb = "raises" if verdict.ratio.value > 1 else "lowers"
    return f"{verb} {what} by {phrases.size(verdict.ratio.value)}"


def _against(rows: Sequence[Row]) -> str:
    """For rows with one baseline."""
    assert rows[0].baseline
    effects = [
        f"{row.label} {_effect(verdict, row.metric, named=index == 0)}"
        for index, row in enumerate(rows)
        if (verdict := row.verdict())
    ]
    listed = ", and ".join(effects) if len(effects) == 2 else words.listed(effects)
    return f"against {label(rows[0].reading, rows[0].baseline)}, {listed}"


def _cpu_time(rows: Sequence[Row]) -> Iterator[str]:
    """A drive that is the bottleneck hides the cost from throughput, but not from the CPU."""
    for row in rows:
        cpu, main = row.verdict(METRICS["cpu"]), row.verdict()
        if cpu and main and cpu.kind in (BETTER, WORSE) and cpu.kind != main.kind:
            more = "more" if cpu.ratio.value > 1 else "less"
            yield f"{row.label} takes {phrases.size(cpu.ratio.value)} {more} CPU time for each I/O."


def sentences(rows: Sequence[Row]) -> Iterator[str]:
    judged = [row for row in rows if row.verdict()]
    for kernel, opening in ((True, "With the kernel's driver"), (False, "In user space")):
        ours = [row for row in judged if row.reading.uses_kernel(row.point) == kernel]
        baselines = dict.fromkeys(row.baseline.series for row in ours if row.baseline)
        parts = [
            _against([r for r in ours if r.baseline and r.baseline.series == b]) for b in baselines
        ]
        if parts:
            yield f"{opening}: {'; '.join(parts)}."
        if rows[0].clock == WALL:
            yield from _cpu_time([row for row in ours if not row.is_rivalry])
    verdicts = [verdict for row in judged if (verdict := row.verdict())]
    if open_ones := [verdict for verdict in verdicts if verdict.kind == INCONCLUSIVE]:
        yield phrases.to_settle(rows[0].reading, open_ones)
    if not judged:
        yield "There is none, since no series was measured together with its baseline."
