"""Before the first measurement: what this machine can run, and what that will take."""

import os
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..errors import ToolError
from ..machine import memory
from ..machine.journal import Journal
from ..run import jobfile
from ..run.manifest import Manifest, Point
from ..tables import Table
from . import budget, counters, schedule
from .batch import Bench
from .budget import Pool, Resources
from .rig import Rig

_MEMORY_SHARE = 0.6
_TRIAL = {"rw": "randread", "bs": "4k", "number_ios": "16", "iodepth": "1", "numjobs": "1"}


def resources(rig: Rig, *, may_write: bool) -> Resources:
    huge = sum(memory.free_pages(page) * memory.PAGE_BYTES[page] for page in ("2m", "1g"))
    return Resources(
        nodes=[drive.device.numa_node for drive in rig.drives],
        block_bytes=max(drive.block_bytes for drive in rig.drives),
        iommu=rig.drives[0].device.iommu,
        cpus=len(os.sched_getaffinity(0)),
        near_cpus=[rig.near_cpus(count + 1) for count in range(len(rig.drives))],
        may_write=may_write,
        memory_bytes=int(memory.available_bytes() * _MEMORY_SHARE) + huge,
        lock_bytes=memory.lock_limit(),
    )


def reserve(journal: Journal, points: Sequence[Point], have: Resources) -> dict[Pool, int]:
    wanted = budget.wanted_pages(points, have)
    # 1 GiB pages come first, while memory is least fragmented.
    order = sorted(wanted, key=lambda pool: pool[0])
    return {pool: memory.reserve(journal, *pool, wanted[pool]) for pool in order}


def _trial(manifest: Manifest, point: Point, *also: str) -> Point:
    """A few reads in the point's mode, and with those of its options that `also` names."""
    names = ("ioengine", "direct", "iommu_backend", *also)
    kept = {name: point.options[name] for name in names if name in point.options}
    return replace(point, options=_TRIAL | kept | manifest.series_of(point).options, drives=1)


def _try_modes(bench: Bench, points: Sequence[Point]) -> None:
    manifest = bench.manifest
    bindings: dict[object, dict[str, list[Point]]] = {}
    for point in points:
        series = manifest.series_of(point)
        modes = bindings.setdefault((series.driver, series.domain), {})
        modes.setdefault(repr(_trial(manifest, point).options), []).append(point)
    for modes in bindings.values():
        trials = [_trial(manifest, users[0]) for users in modes.values()]
        series = manifest.series_of(trials[0])
        if not (together := bench.try_out(trials, series)):
            continue
        for trial, users in zip(trials, modes.values(), strict=True):
            if failure := together if len(trials) == 1 else bench.try_out([trial], series):
                for point in users:
                    point.limit("skipped", failure)


def _try_largest(bench: Bench, points: Sequence[Point], option: str) -> None:
    """From the largest value of an option down, until one works."""
    users: dict[int, list[Point]] = {}
    for point in points:
        if point.runnable and (value := jobfile.byte_count(point.options.get(option, "0"))) > 1:
            users.setdefault(value, []).append(point)
    for value in sorted(users, reverse=True):
        trial = _trial(bench.manifest, users[value][0], option)
        if not (failure := bench.try_out([trial], bench.manifest.series_of(trial))):
            return
        for point in users[value]:
            point.limit("skipped", failure)


def _try_limits(bench: Bench, points: Sequence[Point]) -> None:
    """Only the engine can tell how many queues and how much IOVA space there are."""
    _try_largest(bench, [p for p in points if "jobs_per_queue" not in p.options], "numjobs")
    for page in memory.PAGE_BYTES:
        _try_largest(
            bench, [p for p in points if jobfile.page_size(p.options) == page], "dma_aliases"
        )


def filled_drives(points: Sequence[Point]) -> int:
    return max((p.drives for p in points if p.runnable and jobfile.reads(p.options)), default=0)


def make(bench: Bench, journal: Journal, have: Resources, time_budget: float | None) -> None:
    """Fit the platform's points to this machine, and describe it in the manifest."""
    manifest, points = bench.manifest, bench.manifest.on(bench.platform)
    machine = bench.describe()
    for point in points:
        budget.fit(manifest, point, have)
    reserved = reserve(journal, points, have)
    for point in points:
        budget.fit_memory(manifest, point, have, reserved)
    engine_points = [point for point in points if point.runnable and point.uses_engine]
    _try_modes(bench, [point for point in points if point.runnable])
    if engine_points and not any(point.runnable for point in engine_points):
        reason = engine_points[-1].limits["skipped"]
        raise ToolError(f"the engine works in no mode here; see `doctor`. It said: {reason}")
    _try_limits(bench, engine_points)
    source = counters.find(have.iommu)
    machine["counters"] = f"none: {source}" if isinstance(source, str) else source.name
    machine["filled"] = have.may_write and filled_drives(points) > 0
    fill = budget.fill_seconds(max(d.capacity for d in bench.rig.drives)) * machine["filled"]
    if time_budget:
        budget.fit_time(manifest, points, time_budget, fill)
    machine["plan"] = {
        "seconds": round(budget.total_seconds(manifest, points) + fill),
        "written_bytes": _written(bench, points, filled=machine["filled"]),
        "huge_pages": dict(
            sum((Counter({p: n}) for (p, _), n in reserved.items()), Counter[str]())
        ),
        "lock_bytes": have.lock_bytes,
        "most_threads": max((point.threads for point in points if point.runnable), default=0),
        "disk_bytes": budget.disk_bytes(manifest, points),
    }
    manifest.machines[bench.platform] = machine


def _written(bench: Bench, points: Sequence[Point], *, filled: bool) -> list[int]:
    tasks = [task for batch in schedule.everything(bench.manifest, points) for task in batch]
    totals = []
    for index, drive in enumerate(bench.rig.drives):
        link = drive.device.link()
        own = [task for task in tasks if index < task.point.drives]
        fill = drive.capacity if filled and index < filled_drives(points) else 0
        totals.append(
            fill + round(sum(schedule.written_bytes(bench.manifest, t, link) for t in own))
        )
    return totals


def limitations(points: Sequence[Point]) -> Table:
    """The points that fall short, grouped by reason."""
    grouped: dict[tuple[str, str, str], list[str]] = {}
    for point in points:
        for kind, reason in point.limits.items():
            grouped.setdefault((point.experiment, kind, reason), []).append(point.series)
    rows = [
        (experiment, ", ".join(dict.fromkeys(series)), len(series), kind, reason)
        for (experiment, kind, reason), series in grouped.items()
    ]
    return Table(("Experiment", "Series", "Points", "Status", "Reason"), rows)


def summary(manifest: Manifest, platform: str) -> str:
    machine: dict[str, Any] = manifest.machines[platform]
    plan, points = machine["plan"], manifest.on(platform)
    runnable = [point for point in points if point.runnable]
    pages = ", ".join(f"{count} of {page}" for page, count in plan["huge_pages"].items())
    lock = "unlimited" if plan["lock_bytes"] is None else budget.amount(plan["lock_bytes"])
    lines = [
        f"Plan for {platform}{' (emulated)' * bool(manifest.emulated)}, scale {manifest.scale}: "
        f"{len(runnable)} of {len(points)} points, "
        f"up to {max((point.rounds for point in runnable), default=0)} rounds",
        f"  time        about {plan['seconds'] / 3600:.3g} hours",
        f"  huge pages  {pages or 'none'}",
        f"  memlock     {lock}",
        f"  cores       up to {plan['most_threads']} threads on {machine['cpus']} CPU(s)",
        f"  disk        {budget.amount(plan['disk_bytes'])} for results",
        f"  counters    {machine['counters']}",
    ]
    for drive, written in zip(machine["drives"], plan["written_bytes"], strict=True):
        volume = f"up to about {written / 1e12:.3g} TB" if written else "nothing"
        lines.append(f"  writes      {volume} to {drive['address']}, serial {drive['serial']}")
    return "\n".join(lines)
