"""The huge pages of a killed `none` job, which the engine keeps in files on hugetlbfs.

Its controller may still write to them, so they must stay until it has been reset or is gone.
"""

from pathlib import Path

from . import sysfs
from .pci import Device


def of(device: Device) -> list[Path]:
    places = sysfs.mount_points("hugetlbfs")
    return [file for place in places for file in place.glob(f"vfio-nvme.{device.address}.*")]


def release(device: Device) -> None:
    for file in of(device):
        file.unlink(missing_ok=True)
