"""Numbers, sweeps and lists as people write them."""

import re
from collections.abc import Iterable, Sequence

from ..run.metrics import Metric
from .intervals import figure

Value = int | str | None

_SWEEPS = {
    "iodepth": "queue depth",
    "numjobs": "threads",
    "bs": "block size",
    "rw": "access pattern",
    "rwmixread": "share of reads",
    "rwmixwrite": "share of writes",
}
_SWEEP_AXES = {
    "iodepth": "Queue depth (I/Os in flight)",
    "numjobs": "Number of threads",
    "pages": "Number of pages in use",
    "translations": "Number of translations in use",
}
_COUNTED = ("numjobs", "pages", "translations")
_IN_BYTES = re.compile(r"bs|ba|blockalign|offset.*|(?!queue_).*(size|stride)")


def sentence_case(text: str) -> str:
    return text[:1].upper() + text[1:]


def listed(items: Iterable[str]) -> str:
    *others, last = items
    return f"{', '.join(others)} and {last}" if others else last


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def number(value: float, metric: Metric) -> str:
    return f"{value:,.0f}" if metric.unit == "instructions" else figure(value)


def amount(value: float, metric: Metric) -> str:
    return f"{number(value, metric)} {metric.unit}"


def sweep_name(sweep: str | None) -> str:
    return _SWEEPS.get(sweep or "", sweep or "")


def sweep_axis(sweep: str) -> str:
    return _SWEEP_AXES.get(sweep) or sentence_case(_SWEEPS.get(sweep, "")) or f"Value of {sweep}"


def sweep_value(sweep: str | None, value: Value) -> str:
    if isinstance(value, int) and _IN_BYTES.fullmatch(sweep or ""):
        power = max(n for n in range(5) if n == 0 or (value and value % 1024**n == 0))
        return f"{value // 1024**power} {('B', 'KiB', 'MiB', 'GiB', 'TiB')[power]}"
    return f"{value}{'%' * (sweep or '').startswith('rwmix')}"


def at(sweep: str | None, values: Sequence[Value], among: Sequence[Value] = ()) -> str:
    """Such as "at queue depth 1 to 16 and 64": three or more neighbours in `among` are a range."""
    groups: list[list[Value]] = []
    for value in values:
        adjoins = groups and among and among.index(value) == among.index(groups[-1][-1]) + 1
        if adjoins and isinstance(value, int):
            groups[-1].append(value)
        else:
            groups.append([value])
    parts: list[str] = []
    for group in groups:
        shown = [sweep_value(sweep, value) for value in group]
        parts += [f"{shown[0]} to {shown[-1]}"] if len(shown) > 2 else shown
    if sweep in _COUNTED:
        noun = sweep_name(sweep)
        return f"at {listed(parts)} {noun[:-1] if list(values) == [1] else noun}"
    return f"at {sweep_name(sweep)} {listed(parts)}"
