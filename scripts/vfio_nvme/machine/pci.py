"""What sysfs says about a PCI device, whichever driver has it."""

import re
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError
from . import sysfs

_NVME_CLASS = "0x010802"
_QEMU_VENDOR = "0x1b36"
_EXPRESS_CAPABILITY = 0x10
_IOMMU_KINDS = {"dmar": "intel", "ivhd": "amd", "smmu": "arm"}


@dataclass(frozen=True)
class Link:
    gigatransfers: float
    lanes: int
    payload_bytes: int

    def bytes_per_second(self) -> float:
        coding = 8 / 10 if self.gigatransfers < 8 else 128 / 130
        return self.gigatransfers * 1e9 * self.lanes * coding / 8

    def write_iops(self, block_bytes: int) -> float:
        """An upper bound: data and commands with their packet headers, and nothing else."""
        header, command = 12, 64
        packets = -(-block_bytes // self.payload_bytes) + 1
        return self.bytes_per_second() / (block_bytes + command + packets * header)


@dataclass(frozen=True)
class Device:
    address: str

    @property
    def directory(self) -> Path:
        return sysfs.path("/sys/bus/pci/devices") / self.address

    @property
    def driver(self) -> str | None:
        return sysfs.link_name(self.directory / "driver")

    @property
    def group(self) -> str | None:
        """The IOMMU group, which VFIO's no-IOMMU mode makes up."""
        return sysfs.link_name(self.directory / "iommu_group")

    @property
    def has_iommu(self) -> bool:
        name = sysfs.read(self.directory / "iommu_group/name")
        return self.group is not None and name != "vfio-noiommu"

    @property
    def domain(self) -> str | None:
        return sysfs.read(self.directory / "iommu_group/type") if self.has_iommu else None

    @property
    def iommu(self) -> str:
        """intel, amd, arm, virtio, other or none."""
        if not self.has_iommu:
            return "none"
        unit = self.directory / "iommu"
        if "virtio" in str(unit.resolve()) or any((unit / "device").glob("virtio*")):
            return "virtio"
        return _IOMMU_KINDS.get((sysfs.link_name(unit) or "")[:4], "other")

    @property
    def numa_node(self) -> int | None:
        node = sysfs.number(self.directory / "numa_node", -1)
        return node if node >= 0 else None

    @property
    def emulated(self) -> bool:
        return sysfs.read(self.directory / "vendor") == _QEMU_VENDOR

    def neighbours(self) -> list["Device"]:
        """The other members of its IOMMU group."""
        members = sorted((self.directory / "iommu_group/devices").glob("*"))
        return [Device(member.name) for member in members if member.name != self.address]

    def vfio_nodes(self) -> list[Path]:
        """The group's node, then the device's own where the kernel has one."""
        group = self.group if self.has_iommu else f"noiommu-{self.group}"
        own = [sysfs.path("/dev/vfio/devices") / d.name for d in self.directory.glob("vfio-dev/*")]
        return [node for node in (sysfs.path(f"/dev/vfio/{group}"), *own) if node.exists()]

    def link(self) -> Link | None:
        speed = re.match(r"[\d.]+", sysfs.read(self.directory / "current_link_speed") or "")
        lanes = sysfs.number(self.directory / "current_link_width")
        payload = self._payload_bytes()
        return Link(float(speed[0]), lanes, payload) if speed and lanes and payload else None

    def _payload_bytes(self) -> int | None:
        """Max_Payload_Size, from Device Control. Only root can read that far."""
        with (self.directory / "config").open("rb") as file:
            config = file.read(256)
        offset, seen = config[0x34] & ~3, set()
        while offset and offset + 8 < len(config) and offset not in seen:
            if config[offset] == _EXPRESS_CAPABILITY:
                return 128 << (config[offset + 8] >> 5)
            seen.add(offset)
            offset = config[offset + 1] & ~3
        return None


def controllers() -> list[Device]:
    directories = sorted(sysfs.path("/sys/bus/pci/devices").glob("*"))
    return [Device(d.name) for d in directories if sysfs.read(d / "class") == _NVME_CLASS]


def find(text: str) -> Device:
    """The NVMe controller at an address, in any spelling that the engine takes."""
    pattern = r"(?:([0-9a-f]{4,8})[:.])?([0-9a-f]{2})[:.]([0-9a-f]{2})\.([0-7])"
    found = re.fullmatch(pattern, text.strip().lower().replace("\\:", ":"))
    advice = "The `devices` command lists the NVMe controllers."
    if not found:
        raise UsageError(f"{text!r} is not a PCI address, such as 0000:01:00.0. {advice}")
    device = Device(f"{found[1] or '0000'}:{found[2]}:{found[3]}.{found[4]}")
    if not device.directory.exists():
        raise UsageError(f"there is no PCI device {device.address}. {advice}")
    if sysfs.read(device.directory / "class") != _NVME_CLASS:
        raise UsageError(f"{device.address} is not an NVMe controller. {advice}")
    return device
