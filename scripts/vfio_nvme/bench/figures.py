"""A benchmark's results: medians of paired ratios, and the targets that they are held to."""

import json
import math
import random
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import ToolError
from ..run import fio_output
from ..run.fio_output import Row
from ..run.jobfile import render

Options = Mapping[str, str]


@dataclass(frozen=True)
class Target:
    bound: float
    at_least: bool = True

    def text(self) -> str:
        return f"{'≥' if self.at_least else '≤'} {self.bound:g}"

    def met_by(self, value: float) -> bool:
        return value >= self.bound if self.at_least else value <= self.bound


@dataclass(frozen=True)
class Figure:
    measure: str
    value: float
    # A 95% interval, where there were enough rounds for one.
    low: float | None = None
    high: float | None = None
    target: Target | None = None


def median_of(measure: str, values: Sequence[float], target: Target | None = None) -> Figure:
    """The interval comes from order statistics, which assume nothing about the noise."""
    ordered, count = sorted(values), len(values)
    outside = 0
    while sum(math.comb(count, below) for below in range(outside + 1)) <= 0.025 * 2**count:
        outside += 1
    low, high = (ordered[outside - 1], ordered[-outside]) if outside else (None, None)
    return Figure(measure, statistics.median(ordered), low, high, target)


@dataclass(frozen=True)
class Ratio:
    """One contestant's IOPS over another's."""

    above: str
    below: str
    target: Target | None = None


@dataclass(frozen=True)
class Case:
    """A workload. Its contestants run next to each other, so that they share the noise."""

    title: str
    workload: Options
    ratios: tuple[Ratio, ...]

    def contestants(self) -> list[str]:
        return list(dict.fromkeys(name for r in self.ratios for name in (r.above, r.below)))


def rows_of(output: str, stats: str = "") -> dict[str, Row]:
    """By job name. Fails unless every job did I/O without an error."""
    report, _ = json.JSONDecoder().raw_decode(output[output.index("{\n") :])
    lines = [json.loads(line) for line in stats.splitlines()]
    (rows,) = fio_output.rows([(Path("fio's output"), {"fio": report, "stats": lines})])
    for row in rows:
        if row["error"] or not row["ios"]:
            raise ToolError(f"the benchmark's job {row['job']} failed, or did no I/O.")
    return {row["job"]: row for row in rows}


def run_rounds(
    cases: Sequence[Case],
    contestants: Mapping[str, Options],
    rounds: int,
    run: Callable[[str], dict[str, Row]],
) -> dict[tuple[str, str], list[Row]]:
    """Each round is one fio run. Returns the rows by case and contestant, in round order."""
    order = random.Random(0)
    results: dict[tuple[str, str], list[Row]] = {}
    for _ in range(rounds):
        entries = [
            (case, name)
            for case in order.sample(cases, len(cases))
            for name in order.sample(case.contestants(), len(case.contestants()))
        ]
        alone = {"stonewall": "1", "group_reporting": "1"}
        rows = run(
            render(
                (f"job{index}", {**contestants[name], **case.workload, **alone})
                for index, (case, name) in enumerate(entries)
            )
        )
        for index, (case, name) in enumerate(entries):
            results.setdefault((case.title, name), []).append(rows[f"job{index}"])
    return results


def paired(case: Case, results: Mapping[tuple[str, str], list[Row]]) -> list[Figure]:
    figures = []
    for ratio in case.ratios:
        pairs = zip(results[case.title, ratio.above], results[case.title, ratio.below], strict=True)
        values = [above["iops"] / below["iops"] for above, below in pairs]
        measure = f"{case.title}: IOPS of {ratio.above} over {ratio.below}"
        figures.append(median_of(measure, values, ratio.target))
    return figures
