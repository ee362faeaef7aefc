"""Reports, from a sample of format 1, from made-up runs and from fio's own output."""

import csv
import gzip
import json
import shutil
import statistics
import subprocess
import time
from html.parser import HTMLParser
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synthetic import plan, tool, usual, write_run
from vfio_nvme import paths
from vfio_nvme.analysis import figures, findings, plots
from vfio_nvme.experiments import fio
from vfio_nvme.run import manifest, raw
from vfio_nvme.run.results import REFERENCE, TIMED, Histogram, Run, Sample

SAMPLE = Path(__file__).with_name("format-1")
HOSTILE = "=<script>alert(1)</script>|$\\x$ *b*"


@pytest.fixture
def sample(tmp_path):
    return shutil.copytree(SAMPLE, tmp_path / "run")


def load(directory):
    return raw.load(directory, manifest.load(directory))


def rows_of(directory):
    with (directory / "results.csv").open() as file:
        return list(csv.DictReader(file))


class Page(HTMLParser):
    def __init__(self, file):
        super().__init__()
        self.tags, self.sources, self.text = set(), [], ""
        self.feed(file.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.sources += [value for name, value in attributes if name in ("src", "href")]

    def handle_data(self, data):
        self.text += data


def test_format_1_gives_a_whole_report(capsys, sample):
    status, output, _ = tool(capsys, "report", sample)
    assert status == 0
    assert "5.1: Latency distribution (emulated)" in output
    rows = json.loads((sample / "results.json").read_text())
    assert len(rows) == len(rows_of(sample))
    maps = {row["series"]: row["maps_per_io"] for row in rows if row["status"] == "ok"}
    assert maps == {"static": 0, "strict": 1}
    assert {row["reason"] for row in rows if row["panel"] == "write"} == {
        "it writes, and the run is --read-only"
    }
    page = Page(sample / "report.html")
    assert page.text.index("Findings") < page.text.index("Published result (not this run)")
    assert [source[:11] for source in page.sources] == ["data:image/"]
    assert figures.EMULATED in (sample / "figures/5.1.svg").read_text()
    assert (sample / "figures/5.1.png").read_bytes().startswith(b"\x89PNG")
    assert "](figures/5.1.png)" in (sample / "summary.md").read_text()


def test_the_recorded_runs_findings_follow_from_its_raw_files():
    directory = paths.RESULTS / "lab"
    page = Page(directory / "report.html").text
    sentences = findings.headlines(load(directory))
    assert len(sentences) > 2
    assert [sentence for sentence in sentences if sentence not in page] == []


def test_a_run_with_failures_and_nothing_measured_still_has_its_report(capsys, tmp_path):
    planned = plan("5.1", "iotlb", "breakdown", scale="smoke")
    planned.save(tmp_path)
    job = {"point": "5.1/read/lazy", "round": 0, "role": "timed"}
    record = {"seed": planned.seed, "failure": "it broke", "jobs": {"job0": job}}
    (tmp_path / "raw/host-00001").mkdir(parents=True)
    (tmp_path / "raw/host-00001/batch.json").write_text(json.dumps(record))
    assert tool(capsys, "report", tmp_path)[0] == 0
    statuses = [row["status"] for row in rows_of(tmp_path)]
    assert sorted(statuses) == ["failed"] + ["incomplete"] * (len(planned.points) - 1)
    assert "it broke" in Page(tmp_path / "report.html").text
    assert "lazy (failed)" in (tmp_path / "figures/5.1.svg").read_text()


def test_warnings_in_front_of_fios_json_change_nothing(sample):
    before = load(sample).samples
    file = next(sample.glob("raw/*/fio.json"))
    file.write_text("fio: a warning {with braces}\n{note}\n" + file.read_text() + "\nfio: bye\n")
    assert load(sample).samples == before


@pytest.mark.parametrize(
    "name", ["manifest.json", "batch.json", "fio.json", "stats.jsonl", "latency.json.gz"]
)
@pytest.mark.parametrize("damage", ["truncated", "empty", "foreign", "missing"])
def test_a_damaged_file_is_named(capsys, sample, name, damage):
    file = next(sample.rglob(name))
    foreign = b'{"fio version": "3", "jobs": {"x": 1}}\n'
    content = {"truncated": file.read_bytes()[:-40], "empty": b"", "foreign": foreign}.get(damage)
    if content is None:
        file.unlink()
    else:
        file.write_bytes(
            gzip.compress(content) if damage == "foreign" and "gz" in name else content
        )
    status, _, error = tool(capsys, "report", sample)
    assert status == 2
    assert str(file) in error


def test_a_stray_file_another_runs_batch_and_a_later_format_are_named(capsys, sample):
    batch = next(sample.glob("raw/*/batch.json"))
    for file, content, complaint in (
        (batch, json.dumps(json.loads(batch.read_text()) | {"seed": 7}), "a record of this run"),
        (sample / "raw/notes.txt", "", "not one of this run's batches"),
        (sample / "manifest.json", '{"format": 3}', "reads up to 2"),
    ):
        file.write_text(content)
        status, _, error = tool(capsys, "report", sample)
        assert (status, str(file) in error, complaint in error) == (2, True, True)


def test_a_full_disk_is_named_and_spares_the_old_file(capsys, sample):
    (sample / "results.json").write_text("old")
    (sample / "results.json.partial").symlink_to("/dev/full")
    status, _, error = tool(capsys, "report", sample)
    assert (status, (sample / "results.json").read_text()) == (1, "old")
    assert f"{sample}/results.json: No space left" in error


@given(st.lists(st.integers(1, 40), min_size=1, max_size=60))
def test_a_histograms_median_is_exact(latencies):
    histogram = Histogram.of({value: latencies.count(value) for value in latencies})
    assert histogram.quantile(0.5) == statistics.median(latencies)
    assert (histogram.quantile(0), histogram.quantile(1)) == (min(latencies), max(latencies))


def test_logs_of_several_threads_are_reduced_without_a_torn_line(tmp_path):
    (tmp_path / "job1_lat.1.log").write_text("0, 7001, 1, 512, 0\n1, 7000, 1, 512, 0\n")
    (tmp_path / "job1_lat.2.log").write_text("0, 7001, 1, 512, 0\n1, 70")
    (tmp_path / "job11_lat.3.log").write_text("0, 5, 1, 512, 0\n")
    assert fio.reduce_logs(tmp_path, "job1") == Histogram([7000, 7001], [1, 2])


def test_costs_are_paired_within_rounds_so_drift_cancels(tmp_path):
    drifting = write_run(tmp_path / "run", plan("5.1"), lambda p, n: usual(p, n) * (1 + n), noise=0)
    read, _ = findings.headlines(load(drifting))
    assert "static +1.0% (+1.0% to +1.0%), strict +40% (+40% to +40%), lazy +20%" in read


def test_the_iotlb_is_found_through_drift_by_its_references():
    run = Run("run", plan("iotlb"))
    for index, point in enumerate(run.manifest.points):
        for number in range(point.rounds):
            drift = 1 + (index * 5 + number * 3) % 7 / 3
            missing = point.series == "static-4k" and point.x > 512
            for role, value in ((REFERENCE, 20_000), (TIMED, 20_000 + 6400 * missing)):
                run.samples.append(Sample(point.key, number, role, {"median_ns": value * drift}))
    (sentence,) = findings.headlines(run)
    assert "none shows no step from 64 to 4096" in sentence
    assert (
        "static-4k fits 512 translations in the IOTLB and misses from 1024, at 200 ns" in sentence
    )


def test_shared_queue_answers_its_question(tmp_path):
    def latency(point, _):
        return 10_000 * (2 if point.series == "one-queue" and point.x > 4 else 1)

    run = load(write_run(tmp_path / "run", plan("shared-queue"), latency))
    assert "one-queue stays within 10% of static up to 4 threads," in findings.headlines(run)[0]
    assert "too wide" not in findings.headlines(run)[0]
    noisy = load(write_run(tmp_path / "noisy", plan("shared-queue"), latency, noise=0.2))
    assert "too wide to be sure" in findings.headlines(noisy)[0]


def test_a_round_that_ends_late_is_marked_as_stalled(tmp_path):
    run = load(write_run(tmp_path / "run", plan("5.3")))
    late = run.samples[0]
    late.row["runtime_ms"] = 61_000
    marked = [p.key for p in run.manifest.points if "stalled" in findings.shortfalls(run, p)]
    assert marked == [late.point]


def test_the_stages_add_up_to_the_latency():
    row = {"map_ns_per_io": 3, "unmap_ns_per_io": 5, "copy_ns_per_io": 2}
    row |= {"submission_ns": 9, "mean_ns": 30}
    own = {"map": 3, "unmap": 5, "copy": 2}
    assert plots.stage_times(row, writes=True) == own | {"submit": 4, "device": 16}
    assert plots.stage_times(row, writes=False) == own | {"submit": 6, "device": 14}


def test_an_overlay_shows_both_runs_the_ceiling_and_gaps(capsys, tmp_path):
    emulated = plan("5.7", scale="smoke", emulated=True)
    emulated.points[0].limit("skipped", HOSTILE)
    runs = [
        write_run(tmp_path / "real", plan("5.7", scale="smoke"), model=HOSTILE),
        write_run(tmp_path / "lab", emulated),
    ]
    assert tool(capsys, "report", *runs, "--out", runs[0])[0] == 2
    assert tool(capsys, "report", *runs, "--out", tmp_path / "both")[0] == 0
    drawing = (tmp_path / "both/figures/5.7.svg").read_text()
    for text in ("static [real]", "static [lab, emulated]", "PCIe ceiling: 8 GT/s ×4", "(KIOPS)"):
        assert text in drawing
    (gap,) = [row for row in rows_of(tmp_path / "both") if row["status"] == "skipped"]
    assert (gap["iops"], gap["reason"]) == ("", f"'{HOSTILE}")
    page = Page(tmp_path / "both/report.html")
    assert "script" not in page.tags
    assert page.text.count(HOSTILE) == 2
    assert "<script" not in (tmp_path / "both/summary.md").read_text().replace("\\<", "")


def test_fios_client_output_is_reported_host_by_host(capsys, tmp_path):
    """From two real fio servers on sockets of our own, with fio's null engine."""
    (tmp_path / "job.fio").write_text(f"[{HOSTILE}]\nioengine=null\nsize=1m\nnumjobs=2\n")
    servers = [
        subprocess.Popen(["fio", f"--server=sock:{name}"], cwd=tmp_path, stdout=subprocess.DEVNULL)
        for name in "ab"
    ]
    try:
        for _ in range(500):
            if not all((tmp_path / name).exists() for name in "ab"):
                time.sleep(0.02)
        clients = [word for name in "ab" for word in (f"--client=sock:{name}", "job.fio")]
        command = ["fio", "--output-format=json", *clients]
        output = subprocess.check_output(command, cwd=tmp_path, timeout=60)
    finally:
        for server in servers:
            server.terminate()
            server.wait()
    (tmp_path / "fleet.json").write_bytes(output)
    assert tool(capsys, "report", tmp_path / "fleet.json", "--out", tmp_path / "out")[0] == 0
    rows = sorted((row["host"][0], row["job"], row["ios"]) for row in rows_of(tmp_path / "out"))
    assert rows == [(name, f"'{HOSTILE}", "512") for name in "ab"]
    assert "script" not in Page(tmp_path / "out/report.html").tags
