"""The drive's blocks as the kernel's driver shows them, which is what the engine is held to."""

import mmap
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from ..errors import ToolError
from ..machine import nvme, sysfs
from ..machine.pci import Device


@dataclass(frozen=True)
class Medium:
    """A drive's first namespace."""

    device: Device
    identity: nvme.Identity
    nsid: int
    capacity: int
    block_bytes: int
    trims: bool
    zoned: bool

    def _namespace(self) -> nvme.Namespace:
        """Found afresh, because the kernel's names move at each rebind."""
        self.device.require_present()
        found = [each for each in nvme.namespaces(self.device) if each.nsid == self.nsid]
        if nvme.identity(self.device) != self.identity or not found:
            raise ToolError(f"{self.device.address} is no longer the drive that it was.")
        return found[0]

    @contextmanager
    def _opened(self, access: int, length: int) -> Iterator[tuple[int, mmap.mmap]]:
        """A descriptor that bypasses the page cache, and a buffer that is aligned for it."""
        node = self._namespace().node
        descriptor = os.open(node, access | os.O_DIRECT)
        try:
            with mmap.mmap(-1, length) as buffer:
                yield descriptor, buffer
        except OSError as error:
            raise ToolError(
                f"I/O through the kernel's own driver failed on {node}: {error.strerror}. "
                "The engine is not the cause; see dmesg."
            ) from None
        finally:
            os.close(descriptor)

    def read(self, offset: int, length: int) -> bytes:
        with self._opened(os.O_RDONLY, length) as (descriptor, buffer):
            return buffer[: os.preadv(descriptor, [buffer], offset)]

    def write(self, offset: int, data: bytes) -> None:
        with self._opened(os.O_WRONLY | os.O_EXCL, len(data)) as (descriptor, buffer):
            buffer[:] = data
            os.pwritev(descriptor, [buffer], offset)
            os.fsync(descriptor)

    def trim(self, offset: int, length: int) -> None:
        nvme.trim(self._namespace(), offset, length)

    def blank_share(self, data: bytes) -> float:
        """The share of blocks that are one byte repeated, as a drive's unwritten blocks are."""
        size = self.block_bytes
        starts = range(0, len(data), size)
        return sum(data.count(data[at], at, at + size) == size for at in starts) / len(starts)


def of(device: Device) -> Medium:
    identity, namespaces = nvme.identity(device), nvme.namespaces(device)
    if not identity or not namespaces:
        raise ToolError(f"{device.address} has no active namespace.")
    first = namespaces[0]
    if sysfs.number(first.directory / "metadata_bytes") or not first.capacity:
        raise ToolError(
            f"{first.node} has a format with metadata, or one that the kernel cannot read. "
            "`check` needs plain blocks; `nvme format` can make them, and erases the drive."
        )
    zoned = sysfs.read(first.directory / "queue/zoned") not in (None, "none")
    return Medium(
        device, identity, first.nsid, first.capacity, first.block_bytes, nvme.can_trim(first), zoned
    )
