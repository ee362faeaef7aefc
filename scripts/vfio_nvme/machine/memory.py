"""Memory for DMA: what there is, and reserving huge pages."""

import os
import resource
from pathlib import Path

from . import sysfs
from .journal import Journal

MIB, GIB = 1 << 20, 1 << 30
PAGE_BYTES = {"4k": 4096, "2m": 2 * MIB, "32m": 32 * MIB, "512m": 512 * MIB, "1g": GIB}
_CAP_IPC_LOCK = 14


def base_page() -> str:
    """The size of the kernel's own pages: 4k, or on arm64 also 16k or 64k."""
    return f"{os.sysconf('SC_PAGE_SIZE') >> 10}k"


def pool_directory(page: str, node: int | None = None) -> Path:
    base = "/sys/kernel/mm" if node is None else f"/sys/devices/system/node/node{node}"
    return sysfs.path(f"{base}/hugepages/hugepages-{PAGE_BYTES[page] >> 10}kB")


def free_pages(page: str, node: int | None = None) -> int:
    return sysfs.number(pool_directory(page, node) / "free_hugepages")


def is_mounted(page: str) -> bool:
    """Whether there is a hugetlbfs with such pages, as iommu_mode=none needs."""
    return any(os.statvfs(at).f_bsize == PAGE_BYTES[page] for at in sysfs.mount_points("hugetlbfs"))


def mount_command(page: str) -> str:
    place = f"/dev/hugepages{page.upper()}"
    return f"sudo mkdir -p {place} && sudo mount -t hugetlbfs -o pagesize={page} none {place}"


def available_bytes() -> int:
    kibibytes = sysfs.field(sysfs.path("/proc/meminfo"), "MemAvailable") or "0"
    return int(kibibytes.split()[0]) << 10


def reserve(journal: Journal, page: str, node: int | None, count: int) -> int:
    """Try to have `count` free pages. Return how many there are, which can be fewer."""
    total = pool_directory(page, node) / "nr_hugepages"
    lacking = count - free_pages(page, node)
    if lacking > 0 and total.exists():
        # Surplus pages count in the total, but go by themselves once nothing pins them.
        surplus = sysfs.number(total.with_name("surplus_hugepages"))
        journal.remember_setting(total, sysfs.number(total) - surplus)
        sysfs.write(total, sysfs.number(total) + lacking)
    return free_pages(page, node)


def lock_limit() -> int | None:
    """How many bytes this process may pin; None for any number."""
    capabilities = int(sysfs.field(sysfs.path("/proc/self/status"), "CapEff") or "0", 16)
    limit = resource.getrlimit(resource.RLIMIT_MEMLOCK)[0]
    return None if capabilities >> _CAP_IPC_LOCK & 1 or limit == resource.RLIM_INFINITY else limit
