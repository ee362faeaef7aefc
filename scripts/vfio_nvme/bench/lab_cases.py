"""The workloads that the benchmark runs in the lab, under each clock, and who runs them."""

from collections.abc import Sequence
from pathlib import Path

from .figures import Case, Options, Ratio, Target

READ = {"rw": "randread", "bs": "4k", "norandommap": "1"}
_DEEP = {**READ, "iodepth": "32"}
_BATCHES = {**_DEEP, "iodepth_batch_submit": "32", "iodepth_batch_complete_min": "32"}
_KERNEL = ("libaio", "io_uring", "io_uring_cmd")
_AHEAD = (Ratio("static", "SPDK", Target(1)),)

WALL_CLOCK = (
    Case(
        "depth 1",
        READ,
        (
            Ratio("static", "SPDK", Target(1.5)),
            *(Ratio("static", peer) for peer in _KERNEL),
            *(Ratio(mode, "static") for mode in ("strict", "lazy", "lazy_reuse", "bounce")),
        ),
    ),
    Case(
        "depth 32",
        _DEEP,
        (
            Ratio("static", "SPDK", Target(2.6)),
            *(Ratio("static", peer) for peer in _KERNEL),
            *(Ratio(mode, "static") for mode in ("sq_doorbell=commit", "strict", "lazy")),
            *(Ratio(mode, "static") for mode in ("lazy_reuse", "bounce")),
        ),
    ),
    Case("depth 32, 2 MiB pages", _DEEP, (Ratio("static on 2 MiB", "none", Target(0.97)),)),
    Case(
        "batches of 32",
        _BATCHES,
        (Ratio("strict map_batch", "static"), Ratio("lazy map_batch", "static")),
    ),
    Case("writes, depth 32", {**_DEEP, "rw": "randwrite"}, _AHEAD),
    Case(
        "128 KiB reads, depth 32",
        {**_DEEP, "bs": "128k"},
        # SPDK's own buffers are on 2 MiB pages, and it describes them with SGLs.
        (
            Ratio("static", "SPDK"),
            Ratio("static with SGLs", "SPDK"),
            Ratio("static on 2 MiB", "SPDK"),
            Ratio("static on 2 MiB with SGLs", "SPDK"),
        ),
    ),
    Case("two jobs, depth 32", {**_DEEP, "numjobs": "2"}, _AHEAD),
)

INSTRUCTION_CLOCK = (
    Case("depth 1", READ, (Ratio("static", "SPDK", Target(1.42)),)),
    Case(
        "depth 32",
        _DEEP,
        (
            Ratio("static", "SPDK", Target(1.36)),
            Ratio("lazy_reuse", "static", Target(0.92)),
            *(Ratio(mode, "static") for mode in ("strict", "lazy", "bounce", "none")),
            *(Ratio(option, "static") for option in ("static with SGLs", "jobs_per_queue=2")),
        ),
    ),
    Case(
        "batches of 32",
        _BATCHES,
        (
            Ratio("static", "SPDK"),
            Ratio("strict map_batch on 2 MiB", "static", Target(0.72)),
            *(Ratio(mode, "static") for mode in ("strict map_batch", "lazy map_batch")),
        ),
    ),
    Case(
        "128 KiB reads, depth 32",
        {**_DEEP, "bs": "128k"},
        (Ratio("static", "SPDK", Target(1.2)),),
    ),
)


def contestants(addresses: Sequence[str], spdk: Path | None) -> dict[str, Options]:
    ours = {"ioengine": "vfio-nvme", "filename": addresses[0], "stats_file": "stats"}
    huge = {**ours, "dma_page_size": "2m"}
    kernel = {"filename": "/dev/nvme0n1", "direct": "1", "thread": "1"}
    return {
        "static": ours,
        "static with SGLs": {**ours, "enable_sgl": "1"},
        "static on 2 MiB": huge,
        "static on 2 MiB with SGLs": {**huge, "enable_sgl": "1"},
        "sq_doorbell=commit": {**ours, "sq_doorbell": "commit"},
        "strict": {**ours, "iommu_mode": "strict"},
        "strict map_batch": {**ours, "iommu_mode": "strict", "map_batch": "1"},
        "strict map_batch on 2 MiB": {**huge, "iommu_mode": "strict", "map_batch": "1"},
        "jobs_per_queue=2": {**ours, "jobs_per_queue": "2"},
        "lazy": {**ours, "iommu_mode": "lazy"},
        "lazy map_batch": {**ours, "iommu_mode": "lazy", "map_batch": "1"},
        "lazy_reuse": {**ours, "iommu_mode": "lazy", "lazy_reuse": "1"},
        "bounce": {**ours, "iommu_mode": "bounce"},
        "none": {**ours, "iommu_mode": "none", "filename": addresses[1]},
        "libaio": {"ioengine": "libaio", **kernel},
        "io_uring": {"ioengine": "io_uring", **kernel},
        "io_uring_cmd": {"ioengine": "io_uring_cmd", "filename": "/dev/ng0n1", "thread": "1"},
        "SPDK": {
            "ioengine": str(spdk),
            "filename": f"trtype=PCIe traddr={addresses[3].replace(':', '.')} ns=1",
            "thread": "1",
        },
    }
