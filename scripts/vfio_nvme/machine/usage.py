"""Whether anything uses a drive, and whether it holds data."""

import errno
import os
import shutil
import subprocess
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from ..errors import ToolError
from . import nvme, sysfs
from .pci import Device

# udev opens every new node for a moment.
_PATIENCE_SECONDS = 2
_BLKID_FOUND_NOTHING = 2
# By blkid's TYPE: the udev rules that activate such a volume as soon as its disk appears.
_ACTIVATING_RULES = {
    "LVM2_member": "69-*lvm*.rules",
    "linux_raid_member": "*md-raid-assembly.rules",
    "bcache": "*bcache.rules",
}


def _block_names(device: Device) -> list[str]:
    return [name for each in nvme.namespaces(device) for name in (each.name, *each.partitions())]


def _nodes(device: Device) -> set[str]:
    names = _block_names(device)
    names += [name.replace("nvme", "ng") for name in names]
    names += [
        entry.name for kind in ("nvme", "uio") for entry in device.directory.glob(f"{kind}/*")
    ]
    nodes = [sysfs.path("/dev") / name for name in names]
    if device.driver == "vfio-pci":
        nodes += device.vfio_nodes()
    return {str(node) for node in (*nodes, device.directory.resolve() / "resource0")}


def _processes(nodes: set[str]) -> Iterator[str]:
    proc = sysfs.path("/proc")
    for pid in os.listdir(proc):
        if not pid.isdigit() or int(pid) == os.getpid():
            continue
        opened = set()
        # Processes and descriptors come and go, and other users' are closed to us.
        with suppress(OSError):
            for descriptor in os.listdir(f"{proc}/{pid}/fd"):
                with suppress(OSError):
                    opened.add(os.readlink(f"{proc}/{pid}/fd/{descriptor}"))
        for node in sorted(opened & nodes):
            yield f"{node} is open in {sysfs.read(proc / pid / 'comm')} (process {pid})"


def _kernel_users(device: Device, nodes: set[str]) -> Iterator[str]:
    # Unbinding a physical function resets or removes them, whoever has them.
    if count := sysfs.number(device.directory / "sriov_numvfs"):
        yield f"it has virtual functions (sriov_numvfs is {count})"
    for file, use in (("/proc/mounts", "is mounted on {}"), ("/proc/swaps", "is swap space")):
        for line in (sysfs.read(sysfs.path(file)) or "").splitlines():
            source, place, *_ = line.split()
            if str(sysfs.path(source)) in nodes:
                yield f"{source} {use.format(place)}"
    for name in _block_names(device):
        for holder in sysfs.path(f"/sys/class/block/{name}/holders").glob("*"):
            yield f"/dev/{name} is part of {holder.name}"
    # Loop devices and NVMe targets open a disk without claiming it.
    for pattern in (
        "block/loop*/loop/backing_file",
        "kernel/config/nvmet/subsystems/*/namespaces/*/device_path",
    ):
        for setting in sysfs.path("/sys").glob(pattern):
            backing = sysfs.read(setting)
            if backing and str(sysfs.path(backing).resolve()) in nodes:
                yield f"{backing} is named in {setting}"


def _claim(device: Device, stack: ExitStack) -> Iterator[str]:
    """Open exclusively, which finds users in other mount namespaces and in the kernel."""
    nodes = [namespace.node for namespace in nvme.namespaces(device)]
    for node in nodes + (device.vfio_nodes()[:1] if device.driver == "vfio-pci" else []):
        try:
            descriptor = os.open(node, os.O_RDONLY | os.O_EXCL)
        except OSError as error:
            if error.errno != errno.EBUSY:
                raise
            yield f"{node} is held exclusively"
            continue
        if node in nodes:
            stack.callback(os.close, descriptor)
        else:
            # An open VFIO group would hold up its own unbinding.
            os.close(descriptor)


def _users(device: Device, stack: ExitStack) -> list[str]:
    nodes = _nodes(device)
    return [*_kernel_users(device, nodes), *_processes(nodes)] or list(_claim(device, stack))


def users(device: Device) -> list[str] | None:
    """Each use as a phrase. None if this user may not find out."""
    with suppress(OSError), ExitStack() as stack:
        return _users(device, stack)
    return None


@contextmanager
def claimed(device: Device) -> Iterator[None]:
    """Refuse a drive that is in use, and let nobody mount it during the block."""
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while True:
        with ExitStack() as stack:
            found = _users(device, stack)
            if not found:
                yield
                return
        if time.monotonic() > deadline:
            raise ToolError(f"{device.address} is in use: {'; '.join(found)}. End that use first.")
        time.sleep(0.2)


def _signature(node: Path) -> str | None:
    blkid = shutil.which("blkid", path=f"{os.environ.get('PATH', '')}:/usr/sbin:/sbin")
    if not blkid:
        raise ToolError(f"cannot look for data on {node}: blkid (util-linux) is not installed.")
    done = subprocess.run(
        [blkid, "-p", "-o", "export", node], capture_output=True, encoding="utf-8", errors="replace"
    )
    if done.returncode == _BLKID_FOUND_NOTHING and not done.stderr:
        return None
    tags = dict(line.partition("=")[::2] for line in done.stdout.splitlines())
    if "PTTYPE" in tags:
        return f"a partition table ({tags['PTTYPE']})"
    return f"a file system or volume ({tags['TYPE']})" if "TYPE" in tags else "unidentified content"


def contents(device: Device) -> list[str]:
    """The partition tables and file systems on its namespaces, as phrases."""
    found = [(namespace.node, _signature(namespace.node)) for namespace in nvme.namespaces(device)]
    return [f"{node} has {signature}" for node, signature in found if signature]


def _active_rule(pattern: str) -> str | None:
    """A file of the same name that leads to /dev/null switches a rule off."""
    for rule in sysfs.path("/lib/udev/rules.d").glob(pattern):
        masks = (sysfs.path(f"/{top}/udev/rules.d/{rule.name}") for top in ("etc", "run"))
        if not any(sysfs.link_name(mask) == "null" for mask in masks):
            return rule.name
    return None


def refuse_self_activating(device: Device) -> None:
    """Each time that the kernel's driver gets the drive back, udev would put it to use."""
    running = sysfs.path("/run/udev/control").exists()
    rules = {kind: _active_rule(pattern) for kind, pattern in _ACTIVATING_RULES.items()}
    for name in _block_names(device) if running and any(rules.values()) else ():
        signature = _signature(sysfs.path("/dev") / name) or ""
        for kind, rule in rules.items():
            if rule and f"({kind})" in signature:
                raise ToolError(
                    f"/dev/{name} on {device.address} is a volume ({kind}) that udev would "
                    "activate in mid-run. Use a drive without one, or switch that rule off until "
                    "the next boot: sudo mkdir -p /run/udev/rules.d && "
                    f"sudo ln -s /dev/null /run/udev/rules.d/{rule}"
                )
