"""The instruction clock: one nanosecond of the guest's time for each instruction that it runs.

QEMU counts the instructions, but emulates devices in another thread, its main loop. A guest that
ran on while that thread woke would count its own waiting. So both threads share one host core,
where the main loop always goes first: a command completes before the guest's next instruction.
"""

import json
import os
import statistics
from contextlib import suppress
from pathlib import Path

from ..errors import ToolError, UsageError
from ..process import say
from .spec import GuestSpec

LABEL = (
    "instruction clock: each nanosecond that the guest reports is one instruction. "
    "This is the software's cost alone, not time."
)
QEMU_ARGUMENTS = (
    *("-accel", "tcg,thread=single", "-icount", "shift=0,sleep=off"),
    # Otherwise the date and the random numbers would differ from boot to boot.
    *("-rtc", "base=2025-01-01T00:00:00,clock=vm", "-seed", "1"),
    # Paused, until the threads have their priorities.
    "-S",
)
PROBE_CONTROLLER = (
    *("-blockdev", "null-co,node-name=probe,read-zeroes=on"),
    *("-device", "nvme,serial=probe,drive=probe,addr=1e.0"),
)
KERNEL_ARGUMENTS = (
    *("nokaslr", "randomize_kstack_offset=off", "page_alloc.shuffle=0"),
    # The watchdogs take a jump of an idle guest's clock for a hang.
    *("nowatchdog", "rcupdate.rcu_cpu_stall_suppress=1"),
)
# Reads through the kernel's driver, from a controller that the guest then forgets. On an exact
# clock their mean is their median, but for the timer's interrupts.
PROBE = """set -e
device=/sys/bus/pci/devices/0000:00:1e.0
lab-bind nvme '' ${device##*/}
fio --output-format=json --filename=/dev/$(basename $device/nvme/*/nvme*n1) --direct=1 --size=4k \\
    --io_size=4m --percentile_list=50 --thread --stonewall --name=a --name=b --name=c
echo 1 >$device/remove
"""
_MAX_MEAN_OVER_MEDIAN = 1.1
_STARVED_SECONDS = 20
_STARVED_SHARE = 0.02


def check_spec(spec: GuestSpec) -> None:
    """Refuse a guest in which the clock cannot be exact."""
    namespaces = [each for controller in spec.controllers for each in controller.namespaces]
    if spec.accelerator == "kvm":
        cause = "KVM does not count instructions. Use --accel tcg."
    elif spec.cpus > 1:
        cause = f"{spec.cpus} vCPUs would count each other's instructions. Use --cpus 1."
    elif any(each.backing != "null" or each.image or each.throttle for each in namespaces):
        cause = (
            "a namespace that keeps data completes its commands in QEMU's worker threads, "
            "while the guest runs on. Use --backing null, and no image."
        )
    else:
        return
    raise UsageError(f"the instruction clock cannot be exact: {cause}")


def prioritise(qemu: int, vcpu: int) -> None:
    """Make the main loop preempt the vCPU. Both are named by their thread ids."""
    with suppress(PermissionError):
        # The better way, where it is allowed: the vCPU keeps its fair share of a busy core.
        os.sched_setscheduler(qemu, os.SCHED_FIFO, os.sched_param(1))
        return
    try:
        os.sched_setscheduler(vcpu, os.SCHED_IDLE, os.sched_param(0))
    except OSError as error:
        raise ToolError(
            "the instruction clock cannot be exact: this machine's scheduler refuses both "
            f"SCHED_FIFO and SCHED_IDLE for QEMU's threads ({error.strerror})."
        ) from None


class StarvationWatch:
    """Under SCHED_IDLE, and outside a scheduler group of its own, the vCPU yields to all work."""

    def __init__(self, vcpu: int) -> None:
        self._file = Path(f"/proc/{vcpu}/schedstat")
        self._ran = self._waited = 0
        self._warned = False

    def look(self) -> None:
        with suppress(FileNotFoundError):
            ran, waited, _ = map(int, self._file.read_bytes().split())
            if self._warned or waited - self._waited < _STARVED_SECONDS * 1e9:
                return
            if ran - self._ran < _STARVED_SHARE * (waited - self._waited):
                self._warned = True
                say(
                    "other work on this machine leaves the guest almost no time. Its counts stay "
                    "exact. To speed it up, allow real-time priority (ulimit -r 1), or give the "
                    "command a scheduler group: systemd-run --user --scope -p CPUWeight=100 ..."
                )
            self._ran, self._waited = ran, waited


def check_probe(output: str) -> None:
    """Raise unless the output of PROBE shows that the guest never waited for the device."""
    latencies = [job["read"]["clat_ns"] for job in json.loads(output)["jobs"]]
    excess = statistics.median(each["mean"] / each["percentile"]["50.000000"] for each in latencies)
    if excess > _MAX_MEAN_OVER_MEDIAN:
        raise ToolError(
            "the instruction clock is not exact on this machine: the mean of identical reads is "
            f"{excess:.1f} times their median, so the scheduler lets the guest run ahead of QEMU's "
            "devices. Allow real-time priority (ulimit -r 1), or use --clock wall."
        )
