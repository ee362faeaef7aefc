"""A run directory's raw files. The standard library alone: the runner reads them too."""

import gzip
import json
import re
import statistics
import subprocess
import zlib
from bisect import bisect_left
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate
from pathlib import Path
from typing import Any

from .. import files
from ..errors import ToolError, UsageError
from ..experiments.manifest import Manifest, Point

DIRECTORY = "raw"
JOB, FIO, STATS = "job.fio", "fio.json", "stats.jsonl"
LATENCY, RECORD = "latency.json.gz", "batch.json"
# A job's role: a measurement, the reference just before one, or the untimed count of events.
TIMED, REFERENCE, COUNTED = "timed", "reference", "counted"

Row = dict[str, Any]
_FILTER = Path(__file__).with_name("rows.jq")
_BATCH_NAME = re.compile(r"(.+)-(\d{5,})")


@dataclass(frozen=True)
class Histogram:
    """Every latency that occurred, in order, and how often."""

    ns: list[int]
    counts: list[int]

    @staticmethod
    def of(counts: Mapping[int, int]) -> "Histogram":
        values = sorted(counts)
        return Histogram(values, [counts[value] for value in values])

    @property
    def total(self) -> int:
        return sum(self.counts)

    def quantile(self, share: float) -> float:
        running = list(accumulate(self.counts))
        rank = share * (running[-1] - 1)
        below, above = (
            self.ns[bisect_left(running, min(int(rank) + n, running[-1]))] for n in (1, 2)
        )
        return below + (above - below) * (rank % 1)


@dataclass(frozen=True)
class Sample:
    point: str
    round: int
    role: str
    row: Row
    histogram: Histogram | None = None


@dataclass
class Run:
    name: str
    manifest: Manifest
    samples: list[Sample] = field(default_factory=list)
    # By point and role: why a job failed that has not succeeded since.
    failures: dict[tuple[str, str], str] = field(default_factory=dict)

    @cached_property
    def _index(self) -> dict[tuple[str, str], dict[int, Sample]]:
        index: dict[tuple[str, str], dict[int, Sample]] = {}
        for sample in self.samples:
            index.setdefault((sample.point, sample.role), {})[sample.round] = sample
        return index

    def rounds(self, point: Point, role: str = TIMED) -> dict[int, Sample]:
        return self._index.get((point.key, role), {})

    def points(self, experiment: str, panel: str, series: str) -> list[Point]:
        wanted = (experiment, panel, series)
        found = [p for p in self.manifest.points if (p.experiment, p.panel, p.series) == wanted]
        return sorted(found, key=lambda point: point.x or 0)

    def paired_medians(self, points: Sequence[Point]) -> dict[int, list[float]]:
        """Each point's medians, rid of drift: as if its reference had been the typical one."""
        pairs = [
            (point.x or 0, sample.row["median_ns"], reference.row["median_ns"])
            for point in points
            for number, sample in self.rounds(point).items()
            if (reference := self.rounds(point, REFERENCE).get(number))
        ]
        medians: dict[int, list[float]] = {}
        typical = statistics.median(pair[2] for pair in pairs) if pairs else 0
        for x, median, reference_median in pairs:
            medians.setdefault(x, []).append(median / reference_median * typical)
        return medians


def _damaged(path: Path, what: str) -> UsageError:
    advice = (
        f" Remove {path.parent} to measure it again."
        if path.parent.parent.name == DIRECTORY
        else ""
    )
    return UsageError(f"{path} is truncated, or is not {what}.{advice}")


def _text(path: Path) -> str:
    """A file's text; also from PATH.gz, since archived runs may be compressed."""
    packed = path.with_name(path.name + ".gz")
    path = packed if packed.exists() and not path.exists() else path
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    try:
        data = gzip.decompress(data) if path.suffix == ".gz" else data
    except (OSError, EOFError, zlib.error):
        raise _damaged(path, "a gzip file") from None
    utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return data.decode("utf-16" if utf16 else "utf-8-sig", errors="replace")


def read_fio(path: Path) -> dict[str, Any]:
    """fio's JSON, which fio may put behind warnings or a server's greeting."""
    text = _text(path)
    for start in re.finditer(r"(?m)^\{", text):
        try:
            report: dict[str, Any] = json.JSONDecoder().raw_decode(text, start.start())[0]
        except ValueError:
            continue
        if "fio version" in report:
            return report
    raise _damaged(path, "fio's JSON output")


def read_output(batch: Path) -> tuple[Path, dict[str, Any]]:
    """The jq filter's input for a batch, with the file to blame if it fails."""
    stats = batch / STATS
    try:
        lines = [json.loads(line) for line in _text(stats).splitlines()] if stats.exists() else []
        if not all(line["schema"] == 1 for line in lines):
            raise ValueError
    except (ValueError, KeyError, TypeError):
        raise _damaged(stats, "the engine's stats") from None
    return batch / FIO, {"fio": read_fio(batch / FIO), "stats": lines}


def rows(outputs: Sequence[tuple[Path, dict[str, Any]]]) -> list[list[Row]]:
    """Each output's rows, from one jq process."""
    if not outputs:
        return []
    program = f"try ({_FILTER.read_text()}\n) catch null"
    text = "".join(json.dumps(output) + "\n" for _, output in outputs)
    try:
        done = subprocess.run(["jq", "-c", program], input=text.encode(), capture_output=True)
    except FileNotFoundError:
        raise ToolError("jq is not installed.") from None
    if done.returncode != 0:
        raise ToolError(f"jq failed: {done.stderr.decode(errors='replace')}")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    for (path, _), result in zip(outputs, results, strict=True):
        if not result:
            raise _damaged(path, "fio's JSON output with jobs in it")
    return results


def _batches(directory: Path, platform: str | None) -> list[Path]:
    found = []
    for entry in sorted((directory / DIRECTORY).glob("*")):
        name = _BATCH_NAME.fullmatch(entry.name)
        if name and platform in (None, name[1]):
            found.append(entry)
        elif not name and entry.suffix != files.PARTIAL and not entry.name.startswith("."):
            raise UsageError(f"{entry} is not one of this run's batches. Move it elsewhere.")
    return found


def next_batch(directory: Path, platform: str) -> Path:
    last = max((int(b.name.rpartition("-")[2]) for b in _batches(directory, platform)), default=0)
    return directory / DIRECTORY / f"{platform}-{last + 1:05}"


def _record(batch: Path, manifest: Manifest, known: set[str]) -> dict[str, Any]:
    try:
        record: dict[str, Any] = json.loads(_text(batch / RECORD))
        jobs = [(job["point"], int(job["round"]), job["role"]) for job in record["jobs"].values()]
        ours = record["seed"] == manifest.seed and all(job[0] in known for job in jobs)
    except (ValueError, KeyError, TypeError, AttributeError):
        ours = False
    if not ours:
        raise _damaged(batch / RECORD, "a record of this run")
    return record


def _histograms(batch: Path) -> dict[str, Histogram]:
    try:
        found = {job: Histogram(**each) for job, each in json.loads(_text(batch / LATENCY)).items()}
        if not all(len(each.ns) == len(each.counts) and each.total for each in found.values()):
            raise ValueError
    except (ValueError, TypeError, AttributeError):
        raise _damaged(batch / LATENCY, "a file of latency histograms") from None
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
        raise _damaged(batch / FIO, "the output of this batch")
    histograms, samples = None, []
    for name, job in record["jobs"].items():
        point, row, histogram = points[job["point"]], by_job[name], None
        if point.uses_engine and row["engine_jobs"] != point.threads:
            raise _damaged(batch / STATS, "the stats of this batch")
        if run.manifest.experiments[point.experiment].exact_latency and job["role"] != COUNTED:
            histograms = histograms or _histograms(batch)
            histogram = histograms.get(name)
            if not histogram or histogram.total != row["latency_samples"]:
                raise _damaged(batch / LATENCY, "the latencies of this batch")
            row |= {"median_ns": histogram.quantile(0.5), "p99_ns": histogram.quantile(0.99)}
        row |= {"exact_latency": bool(histogram), "iops_per_drive": row["iops"] / point.drives}
        row |= {"driver": record.get("driver"), "domain": record.get("domain"), **_health(record)}
        for quantity, count in record.get("counters", {}).items():
            row[f"iotlb_{quantity}_per_io"] = count / row["ios"]
        row["batch"] = batch.name
        samples.append(Sample(point.key, job["round"], job["role"], row, histogram))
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
