"""Every kind of command and buffer, under the sanitizers, on a model that works on its own thread
and completes commands in random order."""

import pytest

from model import test_engine
from model.test_engine import FAULTY, HEALTHY, in_every_mode

engines, fio = test_engine.engines, test_engine.fio

# Commands of 8 KiB, so that many I/Os are split.
THREADED = "threaded=1,mdts=1,compare=1,sgl=1"
VERIFIED = {"rw": "randwrite", "size": "256k", "iodepth": 8, "verify": "crc32c"}
PATTERN = {"size": "256k", "iodepth": 8, "verify": "pattern", "verify_pattern": "0x5a"}


def every_path():
    batches = {"iommu_mode": "strict", "map_batch": 1, "iodepth_batch_submit": 4}
    return in_every_mode() | {
        "batches": {**batches, "offset": "32m"},
        "reuse": {"iommu_mode": "lazy", "lazy_reuse": 1, "offset": "34m"},
        # The rings have room for two parts of each I/O, so the other parts wait.
        "shared": {"numjobs": 2, "jobs_per_queue": 2, "queue_size": 33}
        | {"offset": "36m", "offset_increment": "1m"},
    }


def assert_all_verified(result):
    assert result.status == 0, result.stderr
    assert all(job["read"]["io_bytes"] == job["write"]["io_bytes"] > 0 for job in result.jobs)


@pytest.mark.parametrize("flavour", ["asan", "tsan"])
def test_split_ios_with_sgls_and_separate_metadata(fio, flavour):
    jobs = every_path() | {"scattered": {"dma_aliases": 160, "offset": "40m"}}
    options = {"bsrange": "512-40k", "enable_sgl": 1, "md_per_io_size": 640}
    result = fio(jobs, f"{THREADED},metadata=8", flavour, **VERIFIED, **options)
    assert_all_verified(result)
    assert all(line["commands"] > line["ios"] for line in result.stats)
    assert result.stat("strict")["maps"] == 2 * result.stat("strict")["ios"]


def test_extended_blocks(fio):
    jobs = {
        name: {**job, "offset": 520_000 * i}
        for i, (name, job) in enumerate(in_every_mode().items())
    }
    options = {"bs": 520 * 25, "size": 520 * 500}
    assert_all_verified(fio(jobs, f"{THREADED},metadata=8,extended=1", **VERIFIED | options))


@pytest.mark.parametrize("pool", [0, "1m"])
def test_compare_after_the_dry_run_of_verify_only(fio, pool):
    check = {"verify_only": 1, "verify_mode": "compare", "stonewall": 1}
    jobs = {"write": {"do_verify": 0}, "same": check, "other": {**check, "verify_pattern": "0x11"}}
    result = fio(jobs, THREADED, rw="write", dma_pool_size=pool, **PATTERN)
    assert (result.stat("same")["ios"], result.stat("same")["errors"]) == (64, 0)
    assert result.stat("other")["errors"] > 0
    assert result.status == 1
    assert "Compare Failure" in result.stderr


@pytest.mark.parametrize("flavour", ["asan", "tsan"])
@pytest.mark.parametrize("fault", ["fatal", "unknown-id"])
def test_a_failure_hands_back_every_request_once(fio, flavour, fault):
    endless = {"rw": "randread", "bs": "32k", "iodepth": 8, "time_based": 1, "runtime": 600}
    jobs = every_path() | {"both": {"filename": f"{FAULTY}:{HEALTHY}", "iommu_mode": "strict"}}
    result = fio(jobs, f"{THREADED},fault={fault},after=700", flavour, **endless)
    assert result.status == len(result.jobs) == 9
    assert len(result.messages) == 1
    for index, job in enumerate(result.jobs):
        lines = [line for line in result.stats if line["job_index"] == index]
        done = sum(line["ios"] - line["errors"] for line in lines)
        assert job["read"]["total_ios"] == job["read"]["io_bytes"] / (32 << 10) == done
