"""Running a plan in the lab: one guest for each platform, with the ordinary runner inside."""

import argparse
import math
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from .. import paths
from ..errors import ToolError, UsageError
from ..lab.command import relay, with_engine
from ..lab.spec import IOMMUS, Controller, GuestSpec, Namespace
from ..lab.vm import Guest
from ..process import say
from ..run import jobfile
from ..run.manifest import Manifest, Point
from .declarations import Declaration

_INTERRUPTED = 130


def assign_platforms(
    manifest: Manifest,
    declared: Declaration,
    points: Sequence[Point],
    scale: dict[str, str],
    options: argparse.Namespace,
) -> None:
    """Give each point the guest that it needs. The command line outranks a declaration's wish."""
    kernel = options.kernel or declared.get("lab_kernel", "stock")
    for point in points:
        wish = options.iommu or declared.get("lab_iommu", "intel")
        iommu = manifest.series_of(point).iommu or wish
        if iommu not in IOMMUS:
            raise declared.error(f"the lab has the IOMMUs {', '.join(IOMMUS)}, and no {iommu!r}")
        point.platform = iommu + ("-built" if kernel == "built" else "")
        guest: dict[str, Any] = {
            "iommu": iommu,
            "kernel": kernel,
            "kernel_modules": options.kernel_modules,
            "kernel_arguments": options.append or "",
            "memory": jobfile.byte_count(scale["lab_memory"]),
            "controllers": 1,
        }
        guest = manifest.lab.setdefault(point.platform, guest)
        drives = min(point.drives, int(scale["lab_controllers"]))
        guest["controllers"] = max(guest["controllers"], drives)


def _spec(guest: dict[str, Any], directory: Path) -> GuestSpec:
    controller = Controller((Namespace(backing="null"),))
    modules = guest["kernel_modules"]
    fields = guest | {
        "kernel_modules": modules and Path(modules),
        "controllers": (controller,) * guest["controllers"],
    }
    # The runner reserves huge pages and changes drivers itself, as on a real machine.
    return GuestSpec(**fields, driver="nvme", huge_pages_2m=0, shares=(directory,))


def measure(
    directory: Path, manifest: Manifest, platforms: Sequence[str], options: argparse.Namespace
) -> None:
    deadline = options.time_budget and time.monotonic() + options.time_budget
    for index, platform in enumerate(platforms):
        spec = _spec(manifest.lab[platform], directory.resolve())
        argv = [str(paths.TOOL), "reproduce", "--platform", platform, "--no-report"]
        argv += ["--out", str(directory.resolve()), "--device", ",".join(spec.addresses())]
        if not manifest.choices["read_only"]:
            argv += ["--erase", ",".join(f"lab{n}" for n in range(len(spec.controllers)))]
        argv += ["--dry-run"] * options.dry_run
        say(f"booting the lab: {spec.iommu} IOMMU, {Path(spec.kernel).name} kernel")
        with Guest(with_engine(spec)) as guest:
            guest.pin()
            if deadline:
                sizes = [len(manifest.on(each)) for each in platforms[index:]]
                share = (deadline - time.monotonic()) * sizes[0] / sum(sizes)
                argv += ["--time-budget", f"{max(share, 1):.0f}s"]
            status = relay(guest, argv, math.inf)
        if status == _INTERRUPTED:
            raise KeyboardInterrupt
        if status != 0:
            kind = UsageError if status == UsageError.exit_status else ToolError
            raise kind(f"the run in the lab ended with status {status}.")
