"""Fitting points to a machine's drives, cores, memory and time. Nothing is dropped silently."""

import shutil
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..amounts import amount, time_span
from ..errors import ToolError, UsageError
from ..machine import binding
from ..machine.memory import MIB, PAGE_BYTES
from ..run import jobfile
from ..run.manifest import Manifest, Point
from . import estimates
from .schedule import Schedule

# Huge pages of a size on a NUMA node.
Pool = tuple[str, int | None]

# 2 MiB pages for a job's rings and lists, and for a controller's own.
_SPARE_PAGES = 2
_SMALLEST_REDUCED_POOL = 2 * MIB


@dataclass(frozen=True)
class Resources:
    # Each drive's NUMA node.
    nodes: Sequence[int | None]
    block_bytes: int
    iommu: str
    cpus: int
    # How many are near the first drive, the first two, and so on.
    near_cpus: Sequence[int]
    may_write: bool
    # For all of a point's buffers, and how much of that may be pinned.
    memory_bytes: int
    lock_bytes: int | None


def _pages_per_job(point: Point) -> int:
    copies = 2 if point.options.get("iommu_mode") == "bounce" else 1
    page = PAGE_BYTES[jobfile.page_size(point.options)]
    return copies * -(-jobfile.pool_bytes(point.options) // page)


def huge_pages(point: Point, nodes: Sequence[int | None]) -> Counter[Pool]:
    needs: Counter[Pool] = Counter()
    page, jobs = jobfile.page_size(point.options), jobfile.threads(point.options)
    if page != "4k":
        for node in nodes[: point.drives]:
            needs[page, node] += jobs * _pages_per_job(point)
            needs["2m", node] += (jobs + 1) * _SPARE_PAGES
    return needs


def _buffer_bytes(point: Point) -> int:
    return point.threads * _pages_per_job(point) * PAGE_BYTES[jobfile.page_size(point.options)]


def _locked_bytes(point: Point) -> int:
    """Every alias counts against the limit."""
    aliases = int(point.options.get("dma_aliases", 0))
    return max(_buffer_bytes(point), aliases * PAGE_BYTES[jobfile.page_size(point.options)])


def _huge_pages_together(points: Sequence[Point], resources: Resources) -> Counter[Pool]:
    return sum((huge_pages(point, resources.nodes) for point in points), Counter[Pool]())


def memory_shortage(
    points: Sequence[Point], resources: Resources, reserved: Mapping[Pool, int] | None
) -> str | None:
    """Why these points cannot hold their buffers at the same time."""
    needed, locked = sum(map(_buffer_bytes, points)), sum(map(_locked_bytes, points))
    if needed > resources.memory_bytes:
        return f"needs {amount(needed)} of memory, of {amount(resources.memory_bytes)} to spare"
    if resources.lock_bytes is not None and locked > resources.lock_bytes:
        return f"needs {amount(locked)} pinned; the memlock limit is {amount(resources.lock_bytes)}"
    for pool, count in _huge_pages_together(points, resources).items():
        if reserved is not None and count > reserved.get(pool, 0):
            return f"needs {count} huge pages of {pool[0]}; {reserved.get(pool, 0)} could be had"
    return None


def fit_memory(
    manifest: Manifest,
    point: Point,
    resources: Resources,
    reserved: Mapping[Pool, int] | None = None,
) -> None:
    """Halve the pool until it fits, unless its size is what the experiment varies."""
    shortage = memory_shortage([point], resources, reserved)
    if not shortage or not point.runnable:
        return
    asked = point.options
    while memory_shortage([point], resources, reserved):
        half = jobfile.byte_count(point.options.get("dma_pool_size", "0")) // 2
        if manifest.experiments[point.experiment].paired or half < _SMALLEST_REDUCED_POOL:
            point.options = asked
            point.limit("skipped", shortage)
            return
        point.options = point.options | {"dma_pool_size": str(half)}
    point.limit("reduced", f"a pool of {amount(jobfile.pool_bytes(point.options))}: {shortage}")


def _obstacle(manifest: Manifest, point: Point, resources: Resources) -> str | None:
    series = manifest.series_of(point)
    if jobfile.writes(point.options) and not resources.may_write:
        return "it writes, and the run is --read-only"
    if series.iommu not in (None, resources.iommu):
        return f"it is for the IOMMU kind {series.iommu}, and this machine's is {resources.iommu}"
    translates = series.driver == binding.VFIO or series.domain not in (None, "identity")
    return "this machine has no IOMMU" if translates and resources.iommu == "none" else None


def fit(manifest: Manifest, point: Point, resources: Resources) -> None:
    if obstacle := _obstacle(manifest, point, resources):
        point.limit("skipped", obstacle)
        return
    if point.drives > len(resources.nodes):
        point.limit("reduced", f"{len(resources.nodes)} of {point.drives} drives")
        point.drives = len(resources.nodes)
    if jobfile.block_bytes(point.options) < resources.block_bytes:
        point.limit("reduced", f"the drive's smallest block is {resources.block_bytes} B")
        point.options = point.options | {"bs": str(resources.block_bytes)}
    if point.threads > resources.cpus:
        point.limit("oversubscribed", f"{point.threads} threads on {resources.cpus} CPU(s)")
    elif point.threads > (near := resources.near_cpus[point.drives - 1]):
        point.limit("reduced", f"only {near} CPU(s) are on the drives' NUMA nodes")
    fit_memory(manifest, point, resources)


def wanted_pages(teams: Iterable[Sequence[Point]], resources: Resources) -> dict[Pool, int]:
    """Enough for the largest team. 1 GiB pages get what memory the 2 MiB pages leave."""
    wanted: Counter[Pool] = Counter()
    for team in teams:
        wanted |= _huge_pages_together(team, resources)
    small = sum(count for (page, _), count in wanted.items() if page == "2m")
    left = max(0, resources.memory_bytes - small * PAGE_BYTES["2m"]) // PAGE_BYTES["1g"]
    for pool in [pool for pool in wanted if pool[0] == "1g"]:
        wanted[pool] = min(wanted[pool], left)
        left -= wanted[pool]
    return dict(wanted)


def total_seconds(schedule: Schedule, points: Sequence[Point]) -> float:
    return estimates.seconds(schedule.manifest, estimates.everything(schedule, points))


def fit_time(schedule: Schedule, points: Sequence[Point], budget: float, fixed: float) -> None:
    """Lower the number of rounds until the estimate, with `fixed` seconds more, fits."""
    asked = [point.rounds for point in points]
    for most in range(max(asked), 0, -1):
        for point in points:
            point.rounds = min(point.rounds, most)
        if (needed := total_seconds(schedule, points) + fixed) <= budget:
            break
    else:
        raise UsageError(
            f"one round takes about {time_span(needed)}, and --time-budget leaves "
            f"{time_span(budget)}. Raise it, or choose less with --only or --scale."
        )
    for point, rounds in zip(points, asked, strict=True):
        differences = schedule.manifest.experiments[point.experiment].differences
        cut = f"--time-budget cut the rounds from {rounds} to {point.rounds}"
        if point.rounds < rounds and cut not in differences:
            differences.append(cut)


def require_disk(directory: Path, needed: int) -> None:
    free = shutil.disk_usage(directory).free
    if free < needed:
        raise ToolError(
            f"{directory} needs {amount(needed)} and its disk has {amount(free)} free. "
            "Make room, or choose another --out."
        )
