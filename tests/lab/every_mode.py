"""A guest in which all five mapping modes, and the kernel's driver, reach the same medium."""

import re
from contextlib import contextmanager

from lab.harness import DEVICE, SECOND_DEVICE, boot, shell
from vfio_nvme.lab.spec import Controller, Namespace

MODES = ("static", "strict", "lazy", "bounce", "none")
KERNEL_DEVICE = "0000:00:12.0"
# The engine's controllers take this much in a command, so that larger I/O is split.
MOST_TRANSFER = 16 << 10


def target(mode, nsid=1):
    """The options that send a job to a namespace in this mode."""
    device = SECOND_DEVICE if mode == "none" else DEVICE
    return {"iommu_mode": mode, "filename": f"{device}/{nsid}"}


def bind_for_every_mode(guest):
    shell(guest, f"lab-bind uio_pci_generic identity {SECOND_DEVICE}")


@contextmanager
def boot_on(images):
    """Three controllers with a namespace for each (image, properties): VFIO, uio and the kernel."""
    namespaces = tuple(
        Namespace(image=image, properties={**properties, "share-rw": "on"})
        for image, properties in images
    )
    ours = Controller(namespaces, {"mdts": "2"})
    with boot(controllers=(ours, ours, Controller(namespaces))) as guest:
        bind_for_every_mode(guest)
        yield guest


def bind_kernel(guest):
    # Behind a translating IOMMU the kernel refuses commands above 128 KiB.
    shell(guest, f"lab-bind nvme identity {KERNEL_DEVICE}")


def kernel_namespaces(guest, count):
    """Map namespace ids to character devices, which the kernel numbers as it finds them."""
    listing = shell(
        guest,
        f"until [ -e /dev/ng0n{count} ] && [ $(ls /sys/block/nvme*/nsid | wc -l) = {count} ]\n"
        "do sleep 0.1; done; grep . /sys/block/nvme*/nsid",
    )
    return {
        int(nsid): f"/dev/ng{name}" for name, nsid in re.findall(r"nvme(\w+)/nsid:(\d+)", listing)
    }


def pattern(seed):
    """Bytes of a prime length, so that a misplaced block or page shows."""
    return bytes((seed * 37 + index * 11) % 255 + 1 for index in range(13))


def filled(seed, length):
    return (pattern(seed) * length)[:length]


def pattern_option(seed):
    return "0x" + pattern(seed).hex()


@contextmanager
def tracing(guest, *events):
    """Yield a function that returns QEMU's trace since the block began."""
    log = guest.tracer._log

    def whole():
        return log.read_bytes() if log.exists() else b""

    start = len(whole())
    with guest.tracer.counting(*events):
        yield lambda: whole()[start:].decode()
