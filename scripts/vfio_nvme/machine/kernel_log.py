"""IOMMU faults, from the kernel's log."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from ..errors import ToolError
from . import sysfs
from .pci import Device

_FAULT = re.compile(
    r"DMAR: \[DMA|AMD-Vi: Event logged|arm-smmu.*(event.* received|[Ff]ault)|virtio.iommu.*fault"
)
_ADDRESS = re.compile(r"\b[0-9a-f]{2}:[0-9a-f]{2}\.[0-7]\b")
_MAX_RECORD = 8192


def is_fault_of(message: str, devices: Sequence[Device]) -> bool:
    """Some drivers name no PCI device in a fault, and such a one may be anybody's."""
    named = _ADDRESS.findall(message)
    ours = not named or any(device.address.endswith(name) for device in devices for name in named)
    return ours and _FAULT.search(message) is not None


class FaultWatch:
    def __init__(self, descriptor: int, device: Device) -> None:
        self._descriptor = descriptor
        # A bridge, or VMD, can put its own id on the drive's DMA.
        self._devices = [device, *device.bridges()]

    def _messages(self) -> Iterator[str]:
        while True:
            try:
                record = os.read(self._descriptor, _MAX_RECORD)
            except BlockingIOError:
                return
            except BrokenPipeError:
                raise ToolError("the kernel's log overflowed, and may have held faults.") from None
            yield record.decode(errors="replace").partition(";")[2].partition("\n")[0]

    def new_faults(self) -> list[str]:
        return [message for message in self._messages() if is_fault_of(message, self._devices)]


@contextmanager
def watching(device: Device) -> Iterator[FaultWatch]:
    descriptor = os.open(sysfs.path("/dev/kmsg"), os.O_RDONLY | os.O_NONBLOCK)
    try:
        os.lseek(descriptor, 0, os.SEEK_END)
        yield FaultWatch(descriptor, device)
    finally:
        os.close(descriptor)
