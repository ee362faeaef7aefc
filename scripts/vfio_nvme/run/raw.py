"""A run directory's raw files: one folder for each fio process."""

import json
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from .. import files
from ..errors import UsageError
from .fio_output import FIO, RAW, STATS, Row, damaged, read_output, read_text, rows
from .manifest import Manifest, Point
from .metrics import INSTRUCTIONS
from .results import COUNTED, Histogram, Run, Sample

JOB, LATENCY, RECORD = "job.fio", "latency.json.gz", "batch.json"

_BATCH_NAME = re.compile(r"(.+)-(\d{5,})")


def _batches(directory: Path, platform: str | None) -> list[Path]:
    found = []
    for entry in sorted((directory / RAW).glob("*")):
        name = _BATCH_NAME.fullmatch(entry.name)
        if name and platform in (None, name[1]):
            found.append(entry)
        elif not name and entry.suffix != files.PARTIAL and not entry.name.startswith("."):
            raise UsageError(f"{entry} is not one of this run's batches. Move it elsewhere.")
    return found


def next_batch(directory: Path, platform: str) -> Path:
    last = max((int(b.name.rpartition("-")[2]) for b in _batches(directory, platform)), default=0)
    return directory / RAW / f"{platform}-{last + 1:05}"


def _record(batch: Path, manifest: Manifest, known: set[str]) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(read_text(batch / RECORD))
        jobs = [(job["point"], int(job["round"]), job["role"]) for job in record["jobs"].values()]
        ours = record["seed"] == manifest.seed and all(job[0] in known for job in jobs)
    except (ValueError, KeyError, TypeError, AttributeError):
        ours = False
    if not ours:
        raise damaged(batch / RECORD, "a record of this run")
    return record


def _histograms(batch: Path) -> dict[str, Histogram]:
    try:
        found = {
            job: Histogram(**each) for job, each in json.loads(read_text(batch / LATENCY)).items()
        }
        if not all(len(each.ns) == len(each.counts) and each.total for each in found.values()):
            raise ValueError
    except (ValueError, TypeError, AttributeError):
        raise damaged(batch / LATENCY, "a file of latency histograms") from None
    return found


def _health(record: dict[str, Any]) -> Row:
    pairs = zip(record.get("before", ()), record.get("after", ()), strict=False)
    known = [(before, after) for before, after in pairs if before and after]
    throttled = [
        bool(after["too_hot"])
        or any(after[key] > before[key] for key in after if "throttle" in key)
        for before, after in known
    ]
    return {
        "celsius_before": max((before["celsius"] for before, _ in known), default=None),
        "celsius_after": max((after["celsius"] for _, after in known), default=None),
        "throttled": any(throttled) if known else None,
    }


def _samples(
    batch: Path, record: dict[str, Any], found: list[Row], run: Run, points: Mapping[str, Point]
) -> list[Sample]:
    by_job = {row["job"]: row for row in found}
    if set(by_job) != set(record["jobs"]):
        raise damaged(batch / FIO, "the output of this batch")
    histograms, samples = None, []
    for name, job in record["jobs"].items():
        point, row, histogram = points[job["point"]], by_job[name], None
        if point.uses_engine and row["engine_jobs"] != point.threads:
            raise damaged(batch / STATS, "the stats of this batch")
        if run.manifest.experiments[point.experiment].exact_latency and job["role"] != COUNTED:
            histograms = histograms or _histograms(batch)
            histogram = histograms.get(name)
            if not histogram or histogram.total != row["latency_samples"]:
                raise damaged(batch / LATENCY, "the latencies of this batch")
            row |= {"median_ns": histogram.quantile(0.5), "p99_ns": histogram.quantile(0.99)}
        row |= {"exact_latency": bool(histogram), "iops_per_drive": row["iops"] / point.drives}
        row |= {"driver": record.get("driver"), "domain": record.get("domain"), **_health(record)}
        for quantity, count in record.get("counters", {}).items():
            row[f"iotlb_{quantity}_per_io"] = count / row["ios"]
        row["clock"] = run.manifest.experiments[point.experiment].clock
        if row["clock"] == INSTRUCTIONS:
            row["instructions_per_io"] = 1e9 / row["iops"]
        row["batch"] = batch.name
        group = f"{batch.name}/{job['group']}" if "group" in job else ""
        samples.append(Sample(point.key, job["round"], job["role"], row, histogram, group))
    return samples


def load(directory: Path, manifest: Manifest, platform: str | None = None) -> Run:
    run = Run(directory.resolve().name, manifest)
    points = {point.key: point for point in manifest.points}
    records = {b: _record(b, manifest, set(points)) for b in _batches(directory, platform)}
    good = [batch for batch, record in records.items() if "failure" not in record]
    for batch, found in zip(good, rows([read_output(batch) for batch in good]), strict=True):
        run.samples += _samples(batch, records[batch], found, run, points)
    measured = {(sample.point, sample.round) for sample in run.samples}
    for record in records.values():
        for job in record["jobs"].values():
            if (job["point"], job["round"]) not in measured:
                run.failures[job["point"], job["role"]] = str(record["failure"])
    return run
