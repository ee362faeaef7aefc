"""One sitting on one machine: plan or resume, measure, and put everything back."""

import signal
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from .. import build
from ..analysis import iotlb
from ..errors import ToolError, UsageError
from ..machine import journal
from ..machine.pci import Device
from ..process import say
from ..run import jobfile, raw
from ..run.manifest import Manifest, Point
from . import budget, counters, declarations, plan, schedule
from .batch import Bench
from .rig import Rig
from .schedule import Task

# A point that fails this often is left until the run is resumed.
_MOST_FAILURES = 2


@dataclass(frozen=True)
class Request:
    devices: Sequence[Device]
    platform: str
    erase: Sequence[str]
    read_only: bool
    dry_run: bool
    time_budget: float | None


class _OutOfTimeError(Exception):
    pass


def refined_values(low: int, high: int, granule: int) -> list[int]:
    """Evenly spaced multiples of `granule`, strictly between two values."""
    parts = schedule.REFINED_POINTS + 1
    spaced = (low + (high - low) * part / parts for part in range(1, parts))
    return sorted({x for value in spaced if low < (x := round(value / granule) * granule) < high})


class _Sitting:
    def __init__(self, bench: Bench, deadline: float | None) -> None:
        self._bench, self._manifest, self._deadline = bench, bench.manifest, deadline
        self._done = {
            (sample.point, sample.round)
            for sample in raw.load(bench.directory, bench.manifest, bench.platform).samples
        }
        self._failures: Counter[str] = Counter()
        # Somebody may have trimmed the drive since the last sitting.
        self._filled = False
        self._expected = self._spent = 0.0

    def _points(self) -> list[Point]:
        return self._manifest.on(self._bench.platform)

    def _due(self, batches: Sequence[Sequence[Task]]) -> Iterator[list[Task]]:
        for batch in batches:
            due = [
                task
                for task in batch
                if (task.point.key, task.round) not in self._done
                and self._failures[task.point.key] < _MOST_FAILURES
                and (task.round != schedule.COUNTING or self._bench.source)
            ]
            if due:
                yield due

    def _prepare(self, batch: Sequence[Task]) -> None:
        rig = self._bench.rig
        if not rig.erasable or batch[0].round == schedule.COUNTING:
            return
        if not jobfile.reads(batch[0].point.options):
            rig.trim(max(task.point.drives for task in batch), self._manifest.settle_seconds)
            self._filled = False
        elif not self._filled:
            say("filling the drive for the reads")
            self._bench.fill(plan.filled_drives(self._points()))
            self._filled = True

    def _measure(self, batch: list[Task]) -> None:
        self._prepare(batch)
        started = time.monotonic()
        failure = self._bench.measure(batch)
        self._spent += time.monotonic() - started
        self._expected += schedule.seconds(self._manifest, batch)
        if not failure:
            self._done |= {(task.point.key, task.round) for task in batch}
        elif len(batch) > 1:
            for task in batch:
                self._measure([task])
        else:
            self._failures[batch[0].point.key] += 1
            say(f"{batch[0].point.key} failed: {failure}")

    def _work_through(self, batches: Sequence[Sequence[Task]], later_seconds: float) -> None:
        planned = list(self._due(batches))
        estimates = [schedule.seconds(self._manifest, batch) for batch in planned]
        for index, tasks in enumerate(planned):
            # Failures since the plan can have thinned a batch.
            for batch in self._due([tasks]):
                pace = self._spent / self._expected if self._expected else 1
                if self._deadline and time.monotonic() + pace * estimates[index] > self._deadline:
                    raise _OutOfTimeError
                self._announce(batch, pace * (sum(estimates[index:]) + later_seconds))
                self._measure(batch)

    def _announce(self, batch: Sequence[Task], seconds_left: float) -> None:
        what = batch[0].point.key + (f" and {len(batch) - 1} more" if len(batch) > 1 else "")
        step = "counting" if batch[0].round == schedule.COUNTING else f"round {batch[0].round + 1}"
        say(f"{len(self._done)} done, about {budget.time_span(seconds_left)} left; {step}: {what}")

    def _refine(self, stage: int) -> None:
        """Add points inside each bracket that the earlier ones have found."""
        groups = list(schedule.refinable(self._manifest, self._points()))
        if not groups or any(point.stage >= stage for point in self._points()):
            return
        results = raw.load(self._bench.directory, self._manifest, self._bench.platform)
        for group in groups:
            fit = iotlb.best_fit(results.paired_medians(group))
            if fit and fit.is_promising():
                model, experiment = group[0], self._manifest.experiments[group[0].experiment]
                aliased = experiment.sweep == "translations"
                granule = jobfile.pages_per_io(model.options) if aliased else 1
                self._manifest.points += [
                    replace(declarations.at(model, experiment, x), stage=stage)
                    for x in refined_values(fit.last_fit, fit.first_miss, granule)
                ]
        self._manifest.save(self._bench.directory)

    def run(self) -> None:
        manifest = self._manifest
        for stage in range(manifest.refinements + 1):
            if stage:
                self._refine(stage)
            later = schedule.foreseen(manifest, self._points(), stage)
            later += self._due(schedule.counting(manifest, self._points()))
            self._work_through(
                schedule.timed(manifest, [p for p in self._points() if p.stage == stage]),
                sum(schedule.seconds(manifest, batch) for batch in later),
            )
        self._work_through(schedule.counting(manifest, self._points()), 0)


def _require_same_machine(directory: Path, recorded: dict[str, Any], now: dict[str, Any]) -> None:
    def serials(drives: Sequence[dict[str, Any]]) -> list[str]:
        return [drive["serial"] for drive in drives]

    for key in ("cpu", "governor", "kernel", "command_line", "fio", "engine", "drives"):
        was, found = (serials(m[key]) if key == "drives" else m.get(key) for m in (recorded, now))
        if was != found:
            raise UsageError(
                f"{directory} was begun with {key} {was}, and this machine has {found}. "
                "Choose a new --out."
            )


@contextmanager
def _restoring() -> Iterator[journal.Journal]:
    with journal.exclusive("reproduce --device"):
        record = journal.Journal(journal.RUN)
        if record.exists():
            say("restoring what a killed run left changed")
            record.restore()
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                signal.signal(number, signal.default_int_handler)
        try:
            yield record
        finally:
            record.restore()


def measure(directory: Path, manifest: Manifest, request: Request) -> None:
    platform, started = request.platform, time.monotonic()
    points, engine = manifest.on(platform), build.engine_directory()
    writes = not request.read_only and any(jobfile.writes(point.options) for point in points)
    with _restoring() as record:
        rig = Rig(request.devices, record)
        bench = Bench(directory, manifest, platform, rig, engine)
        if platform in manifest.machines:
            _require_same_machine(directory, manifest.machines[platform], bench.describe())
            writes = writes or manifest.machines[platform]["filled"]
            if request.erase and not writes:
                raise UsageError(f"{directory} was begun without --erase. Resume it so.")
        if request.erase or (writes and not request.dry_run):
            rig.allow_erasing(request.erase)
        have = plan.resources(rig, may_write=writes or rig.erasable)
        if platform in manifest.machines:
            plan.reserve(record, points, have)
        else:
            say("trying every mode")
            plan.make(bench, record, have, request.time_budget)
            budget.require_disk(directory, manifest.machines[platform]["plan"]["disk_bytes"])
            manifest.save(directory)
        if request.dry_run:
            return
        say(plan.summary(manifest, platform))
        if not any(point.runnable for point in manifest.points):
            raise ToolError(f"no point can run here:\n{plan.limitations(points).text()}")
        source = counters.find(have.iommu)
        bench.source = None if isinstance(source, str) else source
        try:
            _Sitting(bench, request.time_budget and started + request.time_budget).run()
        except _OutOfTimeError:
            say("the time budget is spent. The same command resumes the run.")
