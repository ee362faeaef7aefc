"""Declarations, budgets and the order of measurements."""

import subprocess
from dataclasses import replace
from types import SimpleNamespace

import pytest

from synthetic import plan, tool
from vfio_nvme import paths
from vfio_nvme.errors import ToolError, UsageError
from vfio_nvme.experiments import batch, budget, schedule
from vfio_nvme.experiments import plan as planning
from vfio_nvme.experiments.declarations import SCALES, Catalogue
from vfio_nvme.run import jobfile

GIB = 1 << 30
MACHINE = budget.Resources([0, 0], 512, "intel", 16, [8, 16], True, 64 * GIB, None)


def ids(*only, **how):
    return [declared.id for declared in Catalogue().select(only, **how)]


def test_what_each_selection_runs():
    thesis = ["5.1", "5.3", "5.4", "5.5", "5.6", "5.7", "5.8", "iotlb"]
    assert ids() == thesis
    assert ids("5.2") == ["5.1"]
    assert ids("5.9") == ids("5.8") == ["5.8", "iotlb"]
    more = {"iommufd", "kernel", "flush-queue", "viommu", "breakdown", "scatter", "shared-queue"}
    assert set(ids(everything=True)) == {*thesis, *more}


@pytest.mark.parametrize("scale", SCALES)
def test_every_declaration_resolves_and_the_main_ones_have_all_four_modes(scale):
    manifest = plan(*Catalogue().declarations, scale=scale)
    assert len({point.key for point in manifest.points}) == len(manifest.points)
    for name in ("5.1", "5.3", "5.4", "5.8"):
        assert {"none", "static", "strict", "lazy"} <= set(manifest.experiments[name].series)
    assert not any(jobfile.writes(p.options) for p in manifest.points if p.experiment == "gate")
    assert all(bool(e.differences) == (scale != "full") for e in manifest.experiments.values())


def test_series_have_a_colour_each():
    series = Catalogue().series
    assert len({each.colour for each in series.values()}) == len(series)


def test_full_scale_has_the_published_parameters_and_quick_lists_its_own():
    point = next(p for p in plan("5.4", scale="full").points if p.key == "5.4/write/static/64")
    published = {"runtime": "60s", "dma_pool_size": "1g", "bs": "4k", "sq_doorbell": "commit"}
    assert point.options.items() >= (published | {"iodepth": "64"}).items()
    assert plan("5.4").experiments["5.4"].differences == [
        "leaves out iodepth = 2, 8, 32",
        "repeats is 3, not 5",
        "dma_pool_size is 8m, not 1g",
        "runtime is 250ms, not 60s",
    ]


OWN = "[experiment]\nid = mine\ntitle = Mine\njob = mine.fio\nseries = none lazy\nplot = lines\n"
OWN += "metric = kiops\nsweep = lazy_batch\nvalues = 1 16\n"


def own_jobs(directory, declaration):
    (directory / "mine.fio").write_text("[r]\nioengine=vfio-nvme\nruntime=5s ; brief\ntime_based\n")
    (directory / "mine.experiment").write_bytes(
        declaration.replace("\n", "\r\n").encode("utf-8-sig")
    )
    return directory


def test_a_new_experiment_needs_only_its_two_files(tmp_path):
    catalogue = Catalogue(own_jobs(tmp_path, OWN))
    _, points = catalogue.resolve(*catalogue.select(["mine"]), "full")
    assert [p.key for p in points] == [f"mine/r/{s}/{x}" for s in ("none", "lazy") for x in (1, 16)]
    assert points[-1].options.items() >= {"lazy_batch": "16", "runtime": "5s"}.items()


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("values", "valeus", "unknown key `valeus`"),
        ("none lazy", "none lzay", "not 'lzay'"),
        ("1 16", "1 many", "whole numbers"),
        ("id = mine", "id = ../mine", "file name"),
        ("plot = lines", "plot = bars", "sweep"),
        ("mine.fio", "absent.fio", "absent.fio"),
    ],
)
def test_a_wrong_declaration_is_refused_and_leaves_nothing(capsys, tmp_path, old, new, cause):
    jobs = own_jobs(tmp_path, OWN.replace(old, new))
    status, _, error = tool(capsys, "reproduce", "--jobs", jobs, "--only=mine", "--out", jobs / "o")
    assert status == 2
    assert cause in error
    assert not (jobs / "o").exists()


def test_reproduce_keeps_out_of_a_directory_with_other_files(capsys, tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    status, _, error = tool(capsys, "reproduce", "--out", tmp_path)
    assert (status, [file.name for file in tmp_path.iterdir()]) == (2, ["notes.txt"])
    assert "other files" in error


def test_a_resumed_run_keeps_its_choices(capsys, tmp_path):
    manifest = replace(plan("gate"), lab={"intel": {}}, choices={"scale": "quick"})
    manifest.save(tmp_path)
    status, _, error = tool(capsys, "reproduce", "--out", tmp_path, "--scale", "full")
    assert status == 2
    assert "begun with --scale quick" in error


def order(manifest):
    return [task for tasks in schedule.timed(manifest, manifest.points) for task in tasks]


@pytest.mark.parametrize("emulated", [False, True])
def test_rounds_are_whole_shuffled_by_the_seed_and_need_one_fill(emulated):
    manifest = plan("5.3", "5.4", emulated=emulated)
    tasks, keys = order(manifest), sorted(point.key for point in manifest.points)
    assert sorted(task.point.key for task in tasks[: len(keys)]) == keys
    assert len(tasks) == 3 * len(keys)
    reading = [jobfile.reads(task.point.options) for task in tasks]
    assert sum(now and not last for last, now in zip([False, *reading], reading, strict=False)) == 1
    for phase in (True, False):
        rounds = [task.round for task, reads in zip(tasks, reading, strict=True) if reads == phase]
        assert rounds == sorted(rounds)
    assert tasks == order(manifest) != order(replace(manifest, seed=2))
    assert len({tuple(t.point.key for t in tasks if t.round == n) for n in range(3)}) == 3
    for tasks in schedule.timed(manifest, manifest.points):
        assert len({manifest.series_of(task.point).driver for task in tasks}) == 1
        assert emulated or len(tasks) == 1


def fitted(key, **changes):
    manifest = plan(key.partition("/")[0], scale="full")
    point = next(point for point in manifest.points if point.key == key)
    budget.fit(manifest, point, replace(MACHINE, **changes))
    return point


@pytest.mark.parametrize(
    ("key", "changes", "kind", "reason"),
    [
        ("5.1/write/static", {"may_write": False}, "skipped", "--read-only"),
        ("5.1/read/static", {"iommu": "none"}, "skipped", "no IOMMU"),
        ("viommu/read/amd-vi", {}, "skipped", "this machine's is intel"),
        ("5.8/write/static-1g/128", {}, "skipped", "needs 128.0 GiB"),
        ("iotlb/one/static/1024", {"lock_bytes": GIB}, "skipped", "memlock limit is 1.0 GiB"),
        ("5.5/read-1x1/none", {}, "reduced", "2 of 8 drives"),
        ("5.8/write/static/16", {"block_bytes": 4096}, "reduced", "4096 B"),
        ("5.3/read-32x4/static", {"memory_bytes": GIB}, "reduced", "a pool of 256 MiB"),
        ("5.6/pool-4k/static/16", {}, "reduced", "NUMA"),
        ("5.6/pool-4k/static/32", {}, "oversubscribed", "32 threads on 16"),
    ],
)
def test_a_point_that_does_not_fit_says_why(key, changes, kind, reason):
    limits = fitted(key, **changes).limits
    assert list(limits) == [kind]
    assert reason in limits[kind]


def test_a_point_that_fits_is_untouched_until_huge_pages_run_short():
    point = fitted("5.1/read/none", iommu="none")
    assert point.limits == {}
    budget.fit_memory(plan("5.1"), point, MACHINE, {("2m", 0): 300})
    assert jobfile.pool_bytes(point.options) == GIB // 2
    assert "300 could be had" in point.limits["reduced"]


def test_points_beyond_the_drives_queues_or_iova_space_are_skipped_with_the_engines_words():
    def try_out(trials, _series):
        (options,) = (trial.options for trial in trials)
        if jobfile.threads(options) > 16:
            return "too few queues"
        too_far = options["dma_page_size"] == "1g" and int(options["dma_aliases"]) > 256
        return "too little IOVA space" if too_far else None

    manifest = plan("5.6", "iotlb", scale="full")
    planning._try_limits(SimpleNamespace(manifest=manifest, try_out=try_out), manifest.points)
    skipped = [point for point in manifest.points if not point.runnable]
    assert {(point.x, point.limits["skipped"]) for point in skipped} == {
        *((threads, "too few queues") for threads in (32, 64)),
        *((aliases, "too little IOVA space") for aliases in (512, 1024, 2048, 4096)),
    }
    assert {point.series for point in skipped if point.experiment == "iotlb"} == {"static-1g"}


def test_a_time_budget_takes_as_many_rounds_as_fit():
    manifest = replace(plan(scale="full"), settle_seconds=10)
    budget.fit_time(manifest, manifest.points, 8 * 3600, 0)
    assert budget.total_seconds(manifest, manifest.points) <= 8 * 3600
    rounds = manifest.points[0].rounds
    assert f"from 5 to {rounds}" in manifest.experiments["5.1"].differences[0]
    more = replace(plan(scale="full", repeats=rounds + 1), settle_seconds=10)
    assert budget.total_seconds(more, more.points) > 8 * 3600
    with pytest.raises(UsageError, match="one round takes"):
        budget.fit_time(manifest, manifest.points, 600, 0)


def test_too_little_disk_is_refused(tmp_path):
    with pytest.raises(ToolError, match=str(tmp_path)):
        budget.require_disk(tmp_path, 1 << 60)


@pytest.mark.parametrize(
    ("change", "complaint"),
    [
        ({}, None),
        ({"iommu_mode": "strict", "maps_per_io": 1}, "iommu_mode was strict, not static"),
        ({"dma_page_size": 4096}, "dma_page_size was 4096"),
        ({"iommu_domain": "passthrough"}, "iommu_domain was passthrough"),
        ({"maps_per_io": 1}, "maps for each I/O in static"),
        ({"engine_jobs": 0}, "stats from 0 jobs"),
        ({"errors": 2}, "error 2"),
    ],
)
def test_the_engines_stats_are_held_against_the_request(change, complaint):
    point = next(point for point in plan("gate").points if point.series == "static")
    row = {"error": 0, "errors": 0, "ios": 9, "engine_jobs": 1, "iommu_mode": "static"}
    row |= {"dma_page_size": 2 << 20, "iommu_domain": "translated", "maps_per_io": 0}
    found = list(batch.mismatches(point, row | change))
    assert [complaint in text for text in found] == [True] * bool(complaint)


def test_job_files_take_their_target_from_the_environment_and_warn_of_writes():
    for file in paths.JOBS.glob("*.fio"):
        jobs = jobfile.read(file).values()
        assert {job["filename"] for job in jobs} == {"${DEVICE}"}
        assert any(map(jobfile.writes, jobs)) == ("WRITES TO THE DRIVE" in file.read_text())


def test_what_runs_on_the_machine_under_test_needs_only_the_standard_library():
    code = "import sys, vfio_nvme.cli, vfio_nvme.experiments.reproduce; print(*sys.modules)"
    loaded = subprocess.check_output(["/usr/bin/python3", "-c", code], cwd=paths.SCRIPTS, text=True)
    assert not {"numpy", "scipy", "matplotlib"} & set(loaded.split())
