"""Every contestant in one boot, each kind of driver on an identical controller of its own."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from ..errors import ToolError
from ..lab.command import with_engine
from ..lab.spec import Controller, GuestSpec, Namespace
from ..lab.vm import Guest
from ..process import say, tail
from ..run.fio_output import Row
from ..run.jobfile import render
from .figures import Case, Figure, Options, Ratio, Target, median_of, paired, rows_of, run_rounds

_READ = {"rw": "randread", "bs": "4k", "norandommap": "1"}
_DEEP = {**_READ, "iodepth": "32"}
_BATCHES = {**_DEEP, "iodepth_batch_submit": "32", "iodepth_batch_complete_min": "32"}
_KERNEL = ("libaio", "io_uring", "io_uring_cmd")
_AHEAD = (Ratio("static", "SPDK", Target(1)),)
_DOORBELL_IOS = 4096
_SPDK_TRIES = 3
_KILLED = 137
_Result = TypeVar("_Result")

_CASES = (
    Case(
        "depth 1",
        _READ,
        (
            Ratio("static", "SPDK", Target(1.3)),
            *(Ratio("static", peer) for peer in _KERNEL),
            *(Ratio(mode, "static") for mode in ("strict", "lazy", "lazy_reuse", "bounce")),
        ),
    ),
    Case(
        "depth 32",
        _DEEP,
        (
            Ratio("static", "SPDK", Target(2)),
            *(Ratio("static", peer) for peer in _KERNEL),
            *(Ratio(mode, "static") for mode in ("sq_doorbell=commit", "strict", "lazy")),
            Ratio("lazy_reuse", "static", Target(0.9)),
            Ratio("bounce", "static", Target(0.75)),
        ),
    ),
    Case("depth 32, 2 MiB pages", _DEEP, (Ratio("static on 2 MiB", "none", Target(0.97)),)),
    Case(
        "batches of 32",
        _BATCHES,
        (Ratio("strict map_batch", "static", Target(0.6)), Ratio("lazy map_batch", "static")),
    ),
    Case("writes, depth 32", {**_DEEP, "rw": "randwrite"}, _AHEAD),
    Case(
        "128 KiB reads, depth 32",
        {**_DEEP, "bs": "128k"},
        # SPDK's own buffers are on 2 MiB pages, and it describes them with SGLs.
        (
            *_AHEAD,
            Ratio("static with SGLs", "SPDK"),
            Ratio("static on 2 MiB", "SPDK"),
            Ratio("static on 2 MiB with SGLs", "SPDK"),
        ),
    ),
    Case("two jobs, depth 32", {**_DEEP, "numjobs": "2"}, _AHEAD),
)


def _contestants(addresses: Sequence[str], spdk: Path | None) -> dict[str, Options]:
    ours = {"ioengine": "vfio-nvme", "filename": addresses[0], "stats_file": "stats"}
    kernel = {"filename": "/dev/nvme0n1", "direct": "1", "thread": "1"}
    return {
        "static": ours,
        "static with SGLs": {**ours, "enable_sgl": "1"},
        "static on 2 MiB": {**ours, "dma_page_size": "2m"},
        "static on 2 MiB with SGLs": {**ours, "dma_page_size": "2m", "enable_sgl": "1"},
        "sq_doorbell=commit": {**ours, "sq_doorbell": "commit"},
        "strict": {**ours, "iommu_mode": "strict"},
        "strict map_batch": {**ours, "iommu_mode": "strict", "map_batch": "1"},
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


def _cases(spdk: Path | None, only: str) -> list[Case]:
    cases = [
        replace(case, ratios=tuple(r for r in case.ratios if spdk or r.below != "SPDK"))
        for case in _CASES
        if only in case.title
    ]
    return [case for case in cases if case.ratios]


class HangError(ToolError):
    pass


def _fio(guest: Guest, jobs: str, seconds_each: float) -> dict[str, Row]:
    limit = 30 + jobs.count("ioengine=") * (seconds_each + 3)
    result = guest.run(
        f"cd $(mktemp -d); touch stats; cat >job.fio <<'END'\n{jobs}END\n"
        f"timeout -s KILL {limit:.0f} fio --output-format=json job.fio && echo STATS && cat stats",
        limit + 60,
    )
    if result.status == _KILLED:
        raise HangError(f"fio did not end in {limit:.0f} s in the lab.")
    if result.status:
        raise ToolError(f"fio failed in the lab:\n{tail(result.stderr)}")
    output, _, stats = result.stdout.rpartition("STATS\n")
    return rows_of(output, stats)


def despite_hangs(attempt: Callable[[], _Result], with_spdk: bool) -> _Result:
    """SPDK's plugin has no timeout, so a run with it is repeated, whichever of its jobs hung."""
    for _ in range(_SPDK_TRIES - 1 if with_spdk else 0):
        try:
            return attempt()
        except HangError as hang:
            say(f"{hang} SPDK's plugin was among its jobs; running them again")
    return attempt()


def _doorbells(guest: Guest, name: str, options: Options, depth: int, most: float) -> Figure:
    job = {**options, **_READ, "iodepth": str(depth), "number_ios": str(_DOORBELL_IOS)}

    def count() -> dict[str, int]:
        with guest.tracer.counting("pci_nvme_mmio_doorbell_*", "pci_nvme_io_cmd") as counts:
            _fio(guest, render([("doorbells", job)]), 30)
        return counts

    counts = despite_hangs(count, name == "SPDK")
    commands = counts.pop("pci_nvme_io_cmd")
    return Figure(
        f"depth {depth}: doorbell writes for each I/O, {name}",
        sum(counts.values()) / commands,
        target=Target(most, at_least=False) if name == "static" else None,
    )


def _doorbell_effects(results: dict[tuple[str, str], list[Row]]) -> list[Figure]:
    figures = []
    for name in ("static", "sq_doorbell=commit"):
        if rows := results.get(("depth 32", name)):
            burst = [1 / row["sq_doorbells_per_io"] for row in rows]
            figures += [
                median_of(f"depth 32: commands in each submission doorbell, {name}", burst),
                median_of(
                    f"depth 32: mean latency in µs, {name}", [r["mean_ns"] / 1e3 for r in rows]
                ),
            ]
    return figures


def measure(rounds: int, seconds: float, spdk: Path | None, only: str) -> list[Figure]:
    drives = (Controller((Namespace(backing="null"),)),) * 4
    spec = with_engine(GuestSpec(kernel="built", controllers=drives))
    addresses, cases = spec.addresses(), _cases(spdk, only)
    contestants = _contestants(addresses, spdk)
    timing = {"time_based": "1", "runtime": f"{seconds * 1000:.0f}ms", "ramp_time": "100ms"}
    timed = {name: {**options, **timing} for name, options in contestants.items()}

    with Guest(spec) as guest:
        guest.pin()
        # SPDK keeps a lock file in /var/tmp.
        bound = guest.run(
            f"lab-bind uio_pci_generic '' {addresses[1]} && lab-bind nvme '' {addresses[2]} && "
            "mount -t tmpfs tmpfs /var/tmp"
        )
        if bound.status:
            raise ToolError(f"cannot bind the lab's controllers: {bound.stderr}")

        def one_round(jobs: str) -> dict[str, Row]:
            say("timing a round in the lab")
            return despite_hangs(lambda: _fio(guest, jobs, seconds), "traddr=" in jobs)

        results = run_rounds(cases, timed, rounds, one_round) if cases else {}
        figures = [figure for case in cases for figure in paired(case, results)]
        figures += _doorbell_effects(results)
        for name in ("static", "SPDK") if spdk else ("static",):
            for depth, most in ((1, 1.05), (32, 0.25)):
                figures.append(_doorbells(guest, name, contestants[name], depth, most))
    return figures
