"""The drives under test during a run: which driver has them, and that they are still the same."""

import re
import time
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

from ..errors import ToolError, UsageError
from ..machine import binding, facts, nvme, usage
from ..machine.journal import Journal
from ..machine.pci import Device
from ..run.jobfile import Options
from ..run.manifest import Series


@dataclass(frozen=True)
class Drive:
    device: Device
    identity: nvme.Identity
    nsid: int
    capacity: int
    block_bytes: int
    trims: bool

    def namespace(self) -> nvme.Namespace:
        """Found afresh from the PCI address, because the kernel's names move."""
        found = nvme.identity(self.device)
        if not found or found.serial != self.identity.serial:
            raise ToolError(
                f"{self.device.address} had the serial number {self.identity.serial!r}, and now "
                f"has {found and found.serial!r}. Nothing more is sent to it."
            )
        for namespace in nvme.namespaces(self.device):
            if namespace.nsid == self.nsid and namespace.node.is_block_device():
                return namespace
        raise ToolError(f"{self.device.address} has lost its namespace {self.nsid}.")

    def target(self) -> Options:
        """The job options that lead to this drive, and to no other."""
        if self.device.driver == binding.KERNEL:
            return {"filename": str(self.namespace().node)}
        filename = f"{self.device.address.replace(':', '.')}/{self.nsid}"
        return {"filename": filename, "expect_serial": self.identity.serial}

    def describe(self) -> dict[str, Any]:
        link = self.device.link()
        return {
            "address": self.device.address,
            **asdict(self.identity),
            "nsid": self.nsid,
            "capacity": self.capacity,
            "block_bytes": self.block_bytes,
            "trims": self.trims,
            "iommu": self.device.iommu,
            "iommu_domain": self.device.domain,
            "numa_node": self.device.numa_node,
            "link": link and asdict(link),
        }


def _drive(device: Device) -> Drive:
    identity, namespaces = nvme.identity(device), nvme.namespaces(device)
    if not identity or not namespaces:
        raise ToolError(f"{device.address} has no active namespace.")
    if not re.fullmatch(r"[\w .+/()-]+", identity.serial, re.ASCII):
        raise ToolError(f"{device.address}: a job file cannot name the serial {identity.serial!r}.")
    first = namespaces[0]
    return Drive(
        device, identity, first.nsid, first.capacity, first.block_bytes, nvme.can_trim(first)
    )


class Rig:
    """Between batches the kernel's driver has the drives: only it shows serials and health."""

    def __init__(self, devices: Sequence[Device], journal: Journal) -> None:
        for device in devices:
            with usage.claimed(device):
                journal.remember_binding(device)
                journal.remember_owners(device)
        self._home = {device: binding.to(binding.KERNEL, device.domain) for device in devices}
        for device, home in self._home.items():
            # `bind --no-iommu` left this domain; the machine's own is the one before that.
            if (bound := Journal(device.address)).exists():
                self._home[device] = binding.to(home.driver or "", bound.original(device).domain)
        binding.switch(self._home)
        self.drives = [_drive(device) for device in devices]
        self._cpus = [facts.cpus_near(device) for device in devices]
        self._erasable = False

    def allow_erasing(self, serials: Sequence[str]) -> None:
        ours = [drive.identity.serial for drive in self.drives]
        if set(serials) != set(ours):
            listed = "; ".join(
                f"{each.device.address} is {each.identity.model!r}, serial {each.identity.serial}"
                for each in self.drives
            )
            raise UsageError(
                f"these experiments destroy all data on the drives: {listed}. Nothing was written. "
                "Name each serial number, and no other, in --erase SERIAL[,SERIAL], "
                "or leave out the writes with --read-only."
            )
        self._erasable = True

    @property
    def erasable(self) -> bool:
        return self._erasable

    def _with_their_groups(self, count: int) -> list[Device]:
        used = [drive.device for drive in self.drives[:count]]
        neighbours = [other for device in used for other in device.neighbours()]
        return [device for device in self._home if device in used or device in neighbours]

    def hand_over(self, series: Series, count: int) -> None:
        """Bind the first `count` drives as a series needs them."""
        for drive in self.drives[:count]:
            drive.namespace()
        binding.switch(
            {
                device: binding.to(series.driver, series.domain or self._home[device].domain)
                for device in self._with_their_groups(count)
            }
        )
        if series.driver == binding.KERNEL:
            for drive in self.drives[:count]:
                with usage.claimed(drive.device):
                    drive.namespace()

    def take_back(self) -> None:
        binding.switch({device: binding.to(binding.KERNEL) for device in self._home})
        for drive in self.drives:
            drive.namespace()

    def health(self, count: int) -> list[dict[str, int] | None]:
        return [nvme.health(drive.device) for drive in self.drives[:count]]

    def trim(self, count: int, settle_seconds: float) -> None:
        if not self._erasable:
            raise ToolError("a trim was due on drives that --erase does not name.")
        for drive in self.drives[:count]:
            if drive.trims:
                nvme.trim(drive.namespace())
        time.sleep(settle_seconds)

    def near_cpus(self, count: int) -> int:
        return len({cpu for near, _ in self._cpus[:count] for cpu in near})

    def place(self, count: int, threads: int) -> list[list[int]]:
        """CPUs for each drive's threads: near it, and shared only when all are taken."""
        taken: set[int] = set()
        places = []
        for near, far in self._cpus[:count]:
            free = [cpu for cpu in (*near, *far) if cpu not in taken]
            chosen = (free if len(free) >= threads else [*near, *far])[:threads]
            taken.update(chosen)
            places.append(chosen)
        return places
