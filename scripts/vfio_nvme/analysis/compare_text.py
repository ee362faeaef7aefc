"""A comparison in words and tables."""

import json
from dataclasses import asdict

from ..tables import Table, markdown_text, printable
from .compare import COUNT, Change, Comparison
from .intervals import figure, percent

_WIDEST_RATIO = 100


def _row(change: Change) -> tuple[str, ...]:
    def shown(value: float) -> str:
        return f"{value:+.3f}" if change.kind == COUNT else percent(value)

    if change.low is None or change.high is None:
        interval = "needs repeats"
    elif change.kind != COUNT and change.high > _WIDEST_RATIO * change.change:
        interval = "needs more repeats"
    else:
        interval = f"{shown(change.low)} to {shown(change.high)}"
    levels = figure(change.base), figure(change.new), shown(change.change)
    return change.point, f"{change.metric} ({change.unit})", *levels, interval, change.verdict


def passes(comparison: Comparison, *, gate: bool) -> bool:
    return not comparison.regressions and not (gate and comparison.objections)


def _conclusion(comparison: Comparison, *, gate: bool) -> str:
    count = len(comparison.regressions)
    text = f"{count or 'No'} regression{'s' * (count > 1)} beyond both the noise and "
    text += f"{comparison.threshold_percent:g}%."
    if gate:
        text += f" The gate {'passes' if passes(comparison, gate=True) else 'fails'}."
    return text + " The times are emulated." * comparison.emulated


def render(comparison: Comparison, form: str, *, gate: bool) -> str:
    if form == "json":
        outcome = {
            "passed": passes(comparison, gate=gate),
            "regressions": len(comparison.regressions),
        }
        return json.dumps(outcome | asdict(comparison), indent=2)
    header = ("Point", "Measure", "Base", "New", "Change", "Interval", "Verdict")
    table = Table(header, [_row(change) for change in comparison.changes])
    notes = [f"Warning: {text}." for text in comparison.warnings]
    notes += [f"{'Gate' if gate else 'Warning'}: {text}." for text in comparison.objections]
    conclusion = _conclusion(comparison, gate=gate)
    if form == "markdown":
        bullets = "\n".join(f"- {markdown_text(note)}" for note in notes)
        return "\n\n".join(filter(None, (f"**{conclusion}**", bullets, table.markdown())))
    return "\n".join([table.text(), "", *map(printable, notes), conclusion])
