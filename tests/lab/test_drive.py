"""A drive's state, its NUMA node and its life across jobs, under real VFIO and uio."""

import re

import pytest

from lab.every_mode import tracing
from lab.harness import DEVICE, SECOND_DEVICE, boot, fio, refusal, shell, try_fio
from vfio_nvme.lab.spec import Controller

SHORT = {"rw": "randwrite", "size": "64k", "iodepth": 4, "verify": "crc32c"}
LIFE = ("pci_nvme_mmio_start_success", "pci_nvme_mmio_shutdown_set")
NODE = "/sys/bus/pci/devices/$DEVICE/numa_node"


@pytest.fixture(scope="module")
def guest():
    """Node 1 has no memory, and is nearer to node 2, which has little, than to node 0."""
    words = []
    for node, size in ((0, "1792M"), (2, "256M")):
        words += ["-object", f"memory-backend-ram,id=ram{node},size={size}"]
    for node in ("0,memdev=ram0,cpus=0", "1,cpus=1", "2,memdev=ram2"):
        words += ["-numa", f"node,nodeid={node}"]
    for pair in ("0,dst=1,val=30", "0,dst=2,val=30", "1,dst=2,val=15"):
        words += ["-numa", f"dist,src={pair}"]
    # A BAR that is too large for the space under 4 GiB, and so lies just above.
    words += ["-device", "pci-testdev,membar=4G,addr=0x1a"]
    # With Intel's id the engine does not take it for QEMU's, and waits for its namespace.
    controllers = (Controller(), Controller(properties={"use-intel-id": "on"}))
    with boot(qemu_arguments=tuple(words), cpus=2, huge_pages_2m=16, controllers=controllers) as it:
        yield it


def in_sequence(*jobs):
    return {f"job{index}": {"stonewall": 1, **job} for index, job in enumerate(jobs)}


@pytest.mark.parametrize(("driver", "mode"), [("uio_pci_generic", "none"), ("vfio-pci", "strict")])
def test_stonewalled_jobs_share_a_controller_and_each_has_its_settings(guest, driver, mode):
    shell(guest, f"lab-bind {driver}")
    jobs = in_sequence({}, {"write_cache": "off", "power_state": 0}, {})
    with guest.tracer.counting(*LIFE) as counts:
        run = fio(guest, jobs, iommu_mode=mode, **SHORT)
    assert counts == dict.fromkeys(LIFE, 1)
    assert [line["write_cache"] for line in run.stats] == ["on", "off", "on"]
    described = {"model": "QEMU NVMe Ctrl", "temperature_celsius": 50, "power_state": 0}
    assert {name: run.stat("job1")[name] for name in described} == described


def test_an_idle_controller_makes_way_for_the_kernel_and_for_another_back_end(guest):
    rebind = f"lab-bind nvme '' {DEVICE} && lab-bind vfio-pci '' {DEVICE}"
    other = {"filename": SECOND_DEVICE, "exec_prerun": rebind}
    run = fio(guest, in_sequence({}, {"iommu_backend": "iommufd"}, other, {}), **SHORT)
    assert [line["iommu_backend"] for line in run.stats] == ["type1", "iommufd", "type1", "type1"]


def test_no_queue_lies_under_4_gib_or_in_a_pci_window(guest):
    resources = map(str.split, shell(guest, "cat /sys/bus/pci/devices/*/resource").splitlines())
    windows = [range(int(first, 16), int(last, 16) + 1) for first, last, _ in resources]
    assert any(1 << 32 in window for window in windows)
    with tracing(guest, "pci_nvme_create_sq", "pci_nvme_mmio_asqaddr_hi") as trace:
        assert try_fio(guest, {"job": SHORT}).status == 0
        addresses = [int(found, 16) for found in re.findall(r"addr(?:ess)?=(0x\w+)", trace())]
    assert len(addresses) >= 2
    assert [at for at in addresses if at < 1 << 32 or any(at in each for each in windows)] == []


def test_a_node_without_memory_gives_way_to_the_nearest_with_some(guest):
    nodes = shell(guest, "cd /sys/devices/system/node; cat node*/cpulist has_memory").split("\n")
    empty, small = nodes.index("1"), nodes.index("")
    assert str(empty) not in nodes[3]
    shell(guest, f"echo {empty} >{NODE}")
    line = fio(guest, {"job": SHORT}).stat("job")
    placed = [line[name] for name in ("device_numa_node", "queue_numa_node", "numa_node")]
    assert placed == [empty, small, small]
    message = refusal(guest, {"job": {"dma_pool_size": "400m"}})
    assert f"too little memory on NUMA node {small}: buffers need 400" in message
