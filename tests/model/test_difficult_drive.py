"""What real drives do and QEMU never does. The model aborts where such a drive would go wrong."""

import random

import pytest

from model import test_engine
from model.test_engine import MODES, VERIFIED, in_every_mode

engines, fio = test_engine.engines, test_engine.fio

P4500, PM1725A = "pci_id=0x80860a54", "pci_id=0x144da822"
# Behaviours that come with a PCI id, and the quirks that the stats must then name.
KINDS = {
    "pci_id=0": [],
    f"{P4500},deaf_ms=1900,stripes=1": ["pause-after-function-reset", "large-rings", "stripes"],
    f"{PM1725A},fragile_ms=2300": ["pause-after-disable", "broken-write-zeroes"],
}
# Each is drawn by itself, and the first value is an ordinary drive's.
SWITCHES = {
    "reset_ms": (0, 700, 20000),
    "shutdown_ms": (0, 7000, 1000000),
    "not_ready_ms": (0, 5000),
    "not_ready_status": (0x82, 0x84),
    "late_reads": (0, 100),
    "whole_trim_page": (0, 1),
    "no_namespace_list": (0, 1),
    "chains_at_page_end": (0, 1),
    "admin_multiple": (0, 64),
    "no_cache": (0, 1),
    "hmb_pages": (0, 3, 2500),
    "window_mib": (0, 1, 3000),
    "doorbell_stride": (0, 3, 8),
    "entries": (2048, 2, 3, 16),
    "queues": (64, 1, 2),
    "mdts": (7, 1, 5),
    "block_shift": (9, 12),
    "page_kib": (4, 16, 64),
    "reverse": (0, 1),
    "threaded": (0, 1),
}


@pytest.mark.parametrize("seed", range(12))
def test_data_survives_any_combination(fio, seed):
    draw = random.Random(seed)
    kind = list(KINDS)[seed % len(KINDS)]
    drive = {name: draw.choice(values) for name, values in SWITCHES.items()}
    model = ",".join([kind, *(f"{name}={value}" for name, value in drive.items())])
    block = 1 << drive["block_shift"]
    shared = {
        **VERIFIED,
        "size": "1m",
        "bsrange": f"{block}-{draw.choice(('16k', '128k'))}",
        "iodepth": min(draw.choice((1, 8, 32)), drive["entries"] - 1),
        "iomem_align": draw.choice((0, 512)),
        "host_memory_buffer": draw.choice((0, 1)),
        "write_cache": draw.choice(("keep", "off")),
        "fsync": 16,
        "randseed": seed,
    }
    jobs = in_every_mode(stonewall=1)
    trims = {"rw": "trimwrite", "bsrange": "16k-16k", "verify": 0}
    jobs["trims"] = jobs[draw.choice(MODES)] | trims
    result = fio(jobs, model, **shared)
    assert result.status == 0, (model, result.stderr)
    assert [job["error"] for job in result.jobs] == [0] * len(jobs)
    assert all(result.job(mode)["read"]["io_bytes"] > 1 << 19 for mode in MODES)
    assert result.job("trims")["trim"]["io_bytes"] == 1 << 20
    assert len(result.messages) == (drive["shutdown_ms"] > 10000)
    quirks = KINDS[kind] + ["no-namespace-list"] * drive["no_namespace_list"]
    for line in result.stats:
        assert line["quirks"] == quirks + ["no-flush"] * drive["no_cache"]
        assert line["host_memory_buffer"] == bool(
            drive["hmb_pages"] and shared["host_memory_buffer"]
        )


def test_a_trim_has_a_whole_page_without_another_commands_leftovers(fio):
    result = fio(
        in_every_mode(), "whole_trim_page=1", rw="trimwrite", bs="64k", size="2m", iodepth=1
    )
    assert result.status == 0, result.stderr
    assert [job["trim"]["io_bytes"] for job in result.jobs] == [2 << 20] * len(MODES)


def test_no_short_prp_list_ends_with_its_page(fio):
    job = {**VERIFIED, "bs": "128k", "iomem_align": 512, "iodepth": 32, "size": "8m"}
    result = fio({"job": job}, "chains_at_page_end=1", iodepth_batch_submit=32)
    assert result.status == 0, result.stderr


def test_a_namespace_that_stays_unready_is_refused_before_any_io(fio):
    result = fio({"job": VERIFIED}, "not_ready_ms=100000,not_ready_status=0x84")
    assert (result.status, result.stats) == (1, [])
    assert 'still answers "Format in Progress" after 30 s' in result.messages[0]
    assert fio({"job": VERIFIED}, "not_ready_ms=100000", io_timeout=101).status == 0


def test_only_what_crosses_a_stripe_is_split(fio):
    jobs = {"across": {"offset": "64k"}, "inside": {"offset": "1m"}}
    result = fio(jobs, f"{P4500},stripes=1,mdts=5", **{**VERIFIED, "bs": "128k", "size": "512k"})
    assert [(result.stat(job)["ios"], result.stat(job)["commands"]) for job in jobs] == [
        (8, 16),
        (8, 8),
    ]


def test_a_stripe_with_interleaved_metadata_takes_two_commands_and_none_is_lost(fio):
    # 256 blocks make a stripe, and 252 fit a command.
    size = 3 * 256 * 520
    drive = f"{P4500},stripes=1,mdts=5,metadata=8,extended=1"
    result = fio({"job": {**VERIFIED, "bs": size, "size": 2 * size}}, drive)
    assert (result.status, result.stat("job")["ios"], result.stat("job")["commands"]) == (0, 4, 24)


def test_a_delayed_job_cannot_change_the_cache_under_a_running_one(fio):
    reads = {"rw": "read", "time_based": 1, "runtime": 2, "rate_iops": 100}
    late = {**reads, "startdelay": "500ms", "write_cache": "off"}
    result = fio({"late": late, "first": {**reads, "stonewall": 1, "write_cache": "on"}})
    assert "still running has another write_cache" in result.messages[0]
    assert result.stat("first")["write_cache"] == "on"


def test_a_drive_without_a_cache_gets_no_flush(fio):
    line = fio({"job": {"rw": "write", "size": "64k", "fsync": 4}}, "no_cache=1").stat("job")
    assert (line["write_cache"], line["commands"], line["errors"]) == ("none", 16, 0)
    assert line["flushes"] >= 3


def test_write_zeroes_is_refused_where_it_goes_wrong(fio):
    announced = "patch_structure=1,patch_at=520,patch_value=12"
    result = fio({"job": {"rw": "write", "write_mode": "zeroes"}}, f"{PM1725A},{announced}")
    assert (result.status, result.stats) == (1, [])
    assert "get Write Zeroes wrong" in result.messages[0]


@pytest.mark.parametrize(
    ("model", "options", "entries"),
    [
        ("", {}, [64, 256]),
        ("", {"queue_size_iodepth": 64}, [256, 256]),
        ("entries=128", {"queue_size_iodepth": 64}, [128, 128]),
        (P4500, {}, [1024, 1024]),
        (P4500, {"queue_size": 100}, [100, 100]),
        (f"{PM1725A},zero_mqes=1,entries=64", {"iodepth": 63}, [64, 64]),
    ],
)
def test_ring_sizes(fio, model, options, entries):
    jobs = {"shallow": {"iodepth": 1}, "deep": {"iodepth": options.get("iodepth", 64)}}
    result = fio(jobs, model, number_ios=100, **options)
    assert [result.stat(job)["queue_size"] for job in jobs] == entries
    assert ("zero-queue-size" in result.stat("deep")["quirks"]) == ("zero_mqes" in model)
