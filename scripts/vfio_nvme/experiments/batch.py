"""Measuring a batch of points with one fio process, and checking what came back."""

import gzip
import hashlib
import json
import shutil
import time
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .. import files
from ..errors import ToolError, UsageError
from ..machine import binding, facts
from ..machine.memory import MIB, PAGE_BYTES
from ..run import fio_output, jobfile, raw
from ..run.fio_output import RAW, STATS
from ..run.jobfile import Options
from ..run.manifest import Manifest, Point, Series
from ..run.results import COUNTED, REFERENCE, TIMED
from . import counters, declarations, fio, schedule
from .fio import JobError
from .rig import Rig
from .schedule import COUNTING, Task

_EVERY_JOB = {
    "thread": "1",
    "allow_file_create": "0",
    "group_reporting": "1",
    "lat_percentiles": "1",
    "cpus_allowed_policy": "split",
}
# Options that the engine's stats repeat as they were in effect.
_REPORTED = (
    *("iommu_mode", "iommu_backend", "sq_doorbell", "dma_pool_order", "dma_aliases"),
    *("lazy_queue", "lazy_reuse", "map_batch", "jobs_per_queue"),
)
_MOST_LOGGED_IOPS = 250_000
_FEWEST_LOG_ENTRIES = 1024
_PATIENCE_SECONDS = 300


@dataclass(frozen=True)
class Job:
    """One of fio's reporting groups."""

    name: str
    task: Task
    role: str
    point: Point
    logged: bool


def mismatches(point: Point, row: dict[str, Any]) -> Iterator[str]:
    """Where a job's results differ from what was asked for."""
    options = point.options
    if row["error"] or row["errors"] or not row["ios"]:
        yield f"{row['ios']} I/Os and error {row['error'] or row['errors']}"
    if not point.uses_engine:
        return
    if row["engine_jobs"] != point.threads:
        yield f"stats from {row['engine_jobs']} jobs, not {point.threads}"
        return
    asked: dict[str, object] = {key: options[key] for key in _REPORTED if key in options}
    asked["dma_page_size"] = PAGE_BYTES[jobfile.page_size(options)]
    if options.get("iommu_mode") != "none":
        asked["iommu_domain"] = "translated"
    for key, value in asked.items():
        if str(row[key]) != str(value) and value != "auto":
            yield f"{key} was {row[key]}, not {value}"
    maps_each_io = row["iommu_mode"] in ("strict", "lazy")
    if bool(row["maps_per_io"]) != maps_each_io:
        yield f"{row['maps_per_io']} maps for each I/O in {row['iommu_mode']} mode"


@dataclass
class Bench:
    """What a platform's batches have in common."""

    directory: Path
    manifest: Manifest
    platform: str
    rig: Rig
    engine: Path
    source: counters.Source | None = None

    def describe(self) -> dict[str, Any]:
        library = self.engine / "vfio-nvme"
        digest = hashlib.sha256(library.read_bytes()).hexdigest()[:12] if library.exists() else None
        drives = [drive.describe() for drive in self.rig.drives]
        return {**facts.describe(), "engine": digest, "drives": drives}

    def _jobs(self, batch: Sequence[Task]) -> list[Job]:
        jobs: list[Job] = []
        for task in batch:
            experiment = self.manifest.experiments[task.point.experiment]
            roles = {COUNTED if task.round == COUNTING else TIMED: task.point}
            if experiment.paired and task.round != COUNTING:
                reference = declarations.at(task.point, experiment, experiment.values[0])
                roles = {REFERENCE: reference, **roles}
            for role, point in roles.items():
                logged = experiment.exact_latency and role != COUNTED
                jobs.append(Job(f"job{len(jobs)}", task, role, point, logged))
        return jobs

    def _own_options(self, job: Job) -> Options:
        options = job.point.options | _EVERY_JOB
        seed = f"{self.manifest.seed}/{job.task.point.key}/{job.task.round}/{job.role}"
        options["randseed"] = str(zlib.crc32(seed.encode()))
        if job.point.uses_engine:
            options["stats_file"] = STATS
        if job.role == COUNTED:
            # The counters cannot leave out a ramp.
            options.pop("ramp_time", None)
        if job.logged:
            # Growing the log in mid-run would stall the job.
            rate = _MOST_LOGGED_IOPS * jobfile.duration(options.get("runtime", "0"))
            expected = jobfile.byte_count(options.get("number_ios", "0")) or int(rate)
            options["log_entries"] = str(max(expected, _FEWEST_LOG_ENTRIES))
            options |= {"write_lat_log": job.name, "disable_slat": "1", "disable_clat": "1"}
        return options

    def _sections(self, job: Job) -> Iterator[tuple[str, Options]]:
        places = self.rig.place(job.point.drives, jobfile.threads(job.point.options))
        for index, (drive, cpus) in enumerate(zip(self.rig.drives, places, strict=False)):
            options = self._own_options(job) | drive.target()
            options["cpus_allowed"] = ",".join(map(str, cpus))
            yield job.name, options | ({} if index else {"stonewall": "1"})

    def _run(self, scratch: Path, jobs: Sequence[Job], series: Series) -> dict[str, Any]:
        count = max(job.point.drives for job in jobs)
        writes = any(jobfile.writes(job.point.options) for job in jobs)
        if writes and not self.rig.erasable:
            raise ToolError("a write job was due on drives that --erase does not name.")
        counted = self.source if jobs[0].role == COUNTED else None
        record: dict[str, Any] = {"started": time.time(), "before": self.rig.health(count)}
        self.rig.hand_over(series, count)
        record |= {"driver": series.driver, "domain": self.rig.drives[0].device.domain}
        expected = schedule.seconds(self.manifest, [job.task for job in jobs])
        try:
            fio.run(
                scratch,
                jobfile.render(section for job in jobs for section in self._sections(job)),
                self.engine,
                timeout=_PATIENCE_SECONDS + 10 * expected,
                read_only=not writes,
                wrapper=counted.wrapper if counted else (),
            )
        except JobError:
            self.rig.take_back()
            raise
        self.rig.take_back()
        record["after"] = self.rig.health(count)
        if counted:
            try:
                record["counters"] = counted.totals((scratch / counters.FILE).read_text())
            except ToolError as error:
                raise JobError(str(error)) from None
        return record

    def _check(self, scratch: Path, jobs: Sequence[Job]) -> None:
        try:
            rows = {
                row["job"]: row for row in fio_output.rows([fio_output.read_output(scratch)])[0]
            }
        except UsageError as error:
            raise JobError(str(error)) from None
        histograms = {job.name: fio.reduce_logs(scratch, job.name) for job in jobs if job.logged}
        for job in jobs:
            if job.name not in rows:
                raise JobError(f"fio reported nothing for {job.point.key}.")
            wrong = list(mismatches(job.point, rows[job.name]))
            if job.logged and histograms[job.name].total != rows[job.name]["latency_samples"]:
                wrong.append(f"{scratch}/{job.name}_lat.*.log lacks some of its latencies")
            if wrong:
                raise JobError(f"fio did not run what was asked for: {'; '.join(wrong)}.")
        if histograms:
            text = json.dumps({name: vars(each) for name, each in histograms.items()})
            files.write(scratch / raw.LATENCY, gzip.compress(text.encode(), 6, mtime=0))

    def _scratch(self) -> Path:
        scratch = self.directory / RAW / f"{self.platform}{files.PARTIAL}"
        shutil.rmtree(scratch, ignore_errors=True)
        scratch.mkdir(parents=True)
        return scratch

    def _attempt(self, scratch: Path, jobs: Sequence[Job], series: Series) -> dict[str, Any]:
        try:
            record = self._run(scratch, jobs, series)
            self._check(scratch, jobs)
        except JobError as error:
            if shutil.disk_usage(scratch).free < MIB:
                largest = max(scratch.iterdir(), key=lambda file: file.stat().st_size)
                raise ToolError(f"cannot write {largest}: No space left on device.") from None
            return {"failure": str(error)}
        finally:
            fio.drop_logs(scratch)
        return record

    def measure(self, batch: Sequence[Task]) -> str | None:
        """Return why it failed, if it did. A batch appears in raw/ whole, or not at all."""
        scratch, jobs = self._scratch(), self._jobs(batch)
        try:
            record = self._attempt(scratch, jobs, self.manifest.series_of(batch[0].point))
            failure: str | None = record.get("failure")
            # Which of several points failed is only known once they have run singly.
            if not failure or len(batch) == 1:
                record["seed"] = self.manifest.seed
                record["jobs"] = {
                    job.name: {
                        "point": job.task.point.key,
                        "round": job.task.round,
                        "role": job.role,
                    }
                    for job in jobs
                }
                files.write_json(scratch / raw.RECORD, record)
                scratch.rename(raw.next_batch(self.directory, self.platform))
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        return failure

    def try_out(self, points: Sequence[Point], series: Series) -> str | None:
        """Run points that share a binding, and keep nothing. Return why they failed."""
        scratch = self._scratch()
        jobs = [Job(f"job{n}", Task(p, 0), TIMED, p, False) for n, p in enumerate(points)]
        try:
            return self._attempt(scratch, jobs, series).get("failure")
        except ToolError as error:
            # No such driver or domain type here. Anything worse recurs in take_back.
            self.rig.take_back()
            return str(error)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)

    def fill(self, count: int) -> None:
        """Write every block, since a drive answers reads of trimmed ones without its flash."""
        if not self.rig.erasable:
            raise ToolError("a fill was due on drives that --erase does not name.")
        options = {"rw": "write", "bs": "1m", "iodepth": "8", "end_fsync": "1"} | _EVERY_JOB
        self.rig.hand_over(Series("", "", binding.KERNEL), count)
        jobs = [("fill", jobfile.for_kernel(options) | d.target()) for d in self.rig.drives[:count]]
        slowest = max(drive.capacity for drive in self.rig.drives) / (20 * MIB)
        scratch = self._scratch()
        try:
            timeout = _PATIENCE_SECONDS + slowest
            fio.run(scratch, jobfile.render(jobs), self.engine, timeout=timeout, read_only=False)
        finally:
            shutil.rmtree(scratch, ignore_errors=True)
        time.sleep(self.manifest.settle_seconds)
