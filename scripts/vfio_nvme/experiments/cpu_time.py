"""The CPU time of a job on the kernel's driver, interrupts included.

A completion's interrupt unmaps the buffer, and so holds much of what the IOMMU costs. It mostly
arrives while the job sleeps, and the kernel then charges it to no process. So this counts the time
for which the job's CPUs were not idle, and what the kernel did on the other CPUs meanwhile.
"""

import os
import re
from collections.abc import Collection
from pathlib import Path

from .fio import JobError

# fio runs these just before and after a job's I/O, and keeps their output in NAME.WHEN.txt.
HOOKS = {"exec_prerun": "exec cat /proc/stat", "exec_postrun": "exec cat /proc/stat"}
_MOMENTS = ("prerun", "postrun")
_COLUMNS = ("user", "nice", "system", "idle", "iowait", "irq", "softirq", "steal")
_UNUSED = ("idle", "iowait", "steal")
_IN_KERNEL = ("system", "irq", "softirq")


def _ticks(file: Path) -> dict[int, dict[str, int]]:
    text = file.read_text(encoding="utf-8", errors="replace") if file.exists() else ""
    if not (lines := re.findall(r"(?m)^cpu(\d+)((?: \d+){8})", text)):
        raise JobError(f"fio did not save /proc/stat in {file.name}.")
    return {int(n): dict(zip(_COLUMNS, map(int, rest.split()), strict=True)) for n, rest in lines}


def busy_cpus(directory: Path, job: str, cpus: Collection[int], seconds: float) -> float:
    """How many CPUs the job kept busy in its `seconds`. 0 if that is too little to tell.

    Taking the samples is work, not idleness, so it does not count.
    """
    before, after = (_ticks(directory / f"{job}.{moment}.txt") for moment in _MOMENTS)

    def spent(cpu: int, columns: Collection[str]) -> float:
        ticks = sum(after[cpu][name] - before[cpu][name] for name in columns)
        return ticks / os.sysconf("SC_CLK_TCK")

    own = sum(seconds - spent(cpu, _UNUSED) for cpu in cpus)
    others = sum(spent(cpu, _IN_KERNEL) for cpu in before.keys() & after.keys() - set(cpus))
    return max(own + others, 0) / seconds if seconds else 0


def drop_samples(directory: Path) -> None:
    for moment in _MOMENTS:
        for file in directory.glob(f"*.{moment}.txt"):
            file.unlink()
