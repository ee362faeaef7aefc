"""A QEMU other than the system's."""

from vfio_nvme import apt
from vfio_nvme.lab import emulator


def debian_13():
    """For GuestSpec.qemu. It has flexible data placement, which Debian 12's lacks."""
    return emulator.unpacked(apt.DebianRelease("trixie"), "x86_64")
