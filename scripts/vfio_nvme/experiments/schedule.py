"""The order in which points are measured, and how long that takes."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby

from ..machine.pci import Link
from ..run import jobfile
from ..run.manifest import Manifest, Point

# The round of the untimed pass that counts IOTLB events.
COUNTING = -1
# Points inside a bracket, for each refinement.
REFINED_POINTS = 7
# Starting fio is so slow in an emulator that one process measures several points.
_EMULATED_WINDOW = 60
# Without a link to go by, assume PCIe 4.0 ×4.
_USUAL_LINK = Link(16, 4, 256)


@dataclass(frozen=True)
class Task:
    point: Point
    round: int


def _round(manifest: Manifest, points: Sequence[Point], number: int) -> Iterator[list[Task]]:
    """One round. A point stays near the others of its cell, since machines drift."""
    cells: dict[object, list[Task]] = {}
    for point in points:
        paired = manifest.experiments[point.experiment].paired
        cell = point.key if paired else (point.experiment, point.panel, point.x)
        if number < point.rounds:
            cells.setdefault(cell, []).append(Task(point, number))
    shuffler = random.Random(f"{manifest.seed}/{number}/{len(points)}")
    for tasks in shuffler.sample(list(cells.values()), len(cells)):
        yield shuffler.sample(tasks, len(tasks))


def _batches(manifest: Manifest, cells: Iterator[list[Task]]) -> Iterator[list[Task]]:
    if not manifest.emulated:
        yield from ([task] for cell in cells for task in cell)
        return
    window: dict[object, list[Task]] = {}
    for cell in cells:
        for task in cell:
            series = manifest.series_of(task.point)
            window.setdefault((series.driver, series.domain), []).append(task)
        if sum(map(len, window.values())) >= _EMULATED_WINDOW:
            yield from window.values()
            window = {}
    yield from window.values()


def timed(manifest: Manifest, points: Sequence[Point]) -> list[list[Task]]:
    """Batches, each for one fio process, in order.

    One round of writes comes before the fill and the reads, and the other rounds after them.
    So the drive is filled once, and every figure has its points as early as can be.
    """
    runnable = [point for point in points if point.runnable]
    reading = [point for point in runnable if jobfile.reads(point.options)]
    writing = [point for point in runnable if not jobfile.reads(point.options)]
    rounds = range(max((point.rounds for point in runnable), default=0))
    phases = [(writing, 0), *((reading, n) for n in rounds), *((writing, n) for n in rounds[1:])]
    return [b for group, n in phases for b in _batches(manifest, _round(manifest, group, n))]


def counting(manifest: Manifest, points: Sequence[Point]) -> list[list[Task]]:
    counted = [
        point
        for point in points
        if point.runnable and point.stage == 0 and manifest.experiments[point.experiment].counters
    ]
    return [[Task(point, COUNTING)] for point in counted]


def refinable(manifest: Manifest, points: Sequence[Point]) -> Iterator[list[Point]]:
    """The points of each series in which an IOTLB's step could show."""

    def series(point: Point) -> tuple[str, str, str]:
        return point.experiment, point.panel, point.series

    probes = [
        point
        for point in points
        if manifest.experiments[point.experiment].paired
        and point.runnable
        and point.options.get("iommu_mode", "static") == "static"
    ]
    return (list(group) for _, group in groupby(sorted(probes, key=series), key=series))


def _io_seconds(manifest: Manifest, point: Point) -> float:
    """A guess at one command's time, for jobs that end after a number of them."""
    pages = jobfile.pages_per_io(point.options)
    return (30 + 4 * pages if manifest.emulated else 6 + pages) * 1e-6


def _job_seconds(manifest: Manifest, point: Point) -> float:
    if "runtime" not in point.options:
        return jobfile.byte_count(point.options["number_ios"]) * _io_seconds(manifest, point)
    return sum(jobfile.duration(point.options.get(key, "0")) for key in ("ramp_time", "runtime"))


def _jobs(manifest: Manifest, task: Task) -> int:
    return 2 if manifest.experiments[task.point.experiment].paired and task.round >= 0 else 1


def seconds(manifest: Manifest, batch: Sequence[Task]) -> float:
    rebinding, job_start = (2.5, 0.4) if manifest.emulated else (4, 1)
    settling = 0 if jobfile.reads(batch[0].point.options) else manifest.settle_seconds
    jobs = sum(_jobs(manifest, t) * (_job_seconds(manifest, t.point) + job_start) for t in batch)
    return rebinding + settling + jobs


def written_bytes(manifest: Manifest, task: Task, link: Link | None) -> float:
    """For each drive: as much as the link and a fast drive's latency allow."""
    options = task.point.options
    if not jobfile.writes(options):
        return 0
    block, in_flight = (
        jobfile.block_bytes(options),
        jobfile.depth(options) * jobfile.threads(options),
    )
    iops = min(
        in_flight / _io_seconds(manifest, task.point), (link or _USUAL_LINK).write_iops(block)
    )
    return _jobs(manifest, task) * _job_seconds(manifest, task.point) * iops * block


def foreseen(manifest: Manifest, points: Sequence[Point], stage: int = 0) -> list[list[Task]]:
    """For estimates: stand-ins for the refinements that may follow `stage`."""
    stand_ins = [group[-1] for group in refinable(manifest, points)]
    return timed(manifest, stand_ins * REFINED_POINTS * (manifest.refinements - stage))


def everything(manifest: Manifest, points: Sequence[Point]) -> list[list[Task]]:
    return timed(manifest, points) + foreseen(manifest, points) + counting(manifest, points)
