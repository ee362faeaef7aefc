"""Inspecting a machine, against a made-up /sys, /proc and /dev."""

import json
import struct

import pytest

from synthetic import tool
from vfio_nvme.errors import ToolError
from vfio_nvme.experiments import counters, rig
from vfio_nvme.machine import binding, doctor, facts, journal, nvme, pci, sysfs, usage

ADDRESS = "0000:01:00.0"
DRIVE = pci.Device(ADDRESS)
HOME = f"sys/bus/pci/devices/{ADDRESS}"


class Tree:
    def __init__(self, root):
        self.root = root

    def file(self, name, content=""):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())

    def link(self, name, target):
        path = self.root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.symlink_to(self.root / target)

    def device(self, address, kind, driver):
        home = f"sys/bus/pci/devices/{address}"
        self.file(f"{home}/class", kind)
        self.link(f"{home}/driver", f"sys/bus/pci/drivers/{driver}")
        self.link(f"{home}/iommu_group", "sys/kernel/iommu_groups/7")
        self.link(f"sys/kernel/iommu_groups/7/devices/{address}", home)


@pytest.fixture
def tree(tmp_path, monkeypatch):
    """One multipath drive, whose head has another number than its controller."""
    monkeypatch.setattr(sysfs, "ROOT", tmp_path)
    monkeypatch.setenv("VFIO_NVME_ENGINE_DIR", str(tmp_path))
    tree = Tree(tmp_path)
    tree.device(ADDRESS, "0x010802", "nvme")
    for name, content in {
        "numa_node": 1,
        "nvme/nvme0/model": "Some \x1b[2J SSD   ",
        "nvme/nvme0/serial": "S1  ",
        "nvme/nvme0/nvme3c0n1/nsid": 1,
    }.items():
        tree.file(f"{HOME}/{name}", content)
    tree.file("sys/kernel/iommu_groups/7/type", "DMA-FQ")
    tree.file("sys/block/nvme3n1/nvme3n1p1/partition", 1)
    tree.file("dev/nvme3n1", bytes(1 << 20))
    tree.file("proc/mounts", "/dev/sda1 / ext4 rw 0 0")
    return tree


def test_devices_lists_what_the_kernel_knows(capsys, tree):
    tree.device("0000:02:00.0", "0x020000", "ixgbe")
    (found,) = json.loads(tool(capsys, "devices", "--json")[1])
    expected = {"address": ADDRESS, "serial": "S1", "driver": "nvme", "iommu_group": 7}
    expected |= {"iommu_domain": "DMA-FQ", "numa_node": 1, "namespaces": ["nvme3n1"]}
    assert found.items() >= (expected | {"in_use": False}).items()
    table = tool(capsys, "devices")[1]
    assert "Some  [2J SSD" in table
    assert "\x1b" not in table


@pytest.mark.parametrize(
    ("name", "content", "use"),
    [
        ("proc/mounts", "/dev/nvme3n1p1 /data ext4 rw 0 0", "nvme3n1p1 is mounted on /data"),
        ("proc/swaps", "Filename Type\n/dev/nvme3n1 partition", "is swap space"),
        ("sys/class/block/nvme3n1p1/holders/md0", "", "is part of md0"),
        ("sys/block/loop0/loop/backing_file", "/dev/nvme3n1", "loop0"),
    ],
)
def test_the_kernels_uses_of_a_multipath_head_are_found(tree, name, content, use):
    tree.file(name, content)
    (found,) = usage.users(DRIVE)
    assert use in found


@pytest.mark.parametrize("node", ["nvme3n1", "nvme3n1p1", "ng3n1", "nvme0"])
def test_a_process_with_any_of_its_nodes_open_is_found(tree, node):
    tree.link("proc/99999999/fd/3", f"dev/{node}")
    tree.file("proc/99999999/comm", "dd")
    assert usage.users(DRIVE) == [f"{tree.root}/dev/{node} is open in dd (process 99999999)"]


def test_a_partition_table_counts_as_data(tree):
    assert usage.contents(DRIVE) == []
    entry = struct.pack("<B3xB3xII", 0, 0x83, 64, 512)
    tree.file("dev/nvme3n1", (bytes(446) + entry + bytes(48) + b"\x55\xaa").ljust(1 << 20, b"\0"))
    assert "a partition table (dos)" in usage.contents(DRIVE)[0]


@pytest.mark.parametrize("spelling", [ADDRESS, "01:00.0", "0000.01.00.0", r"0000\:01\:00.0"])
def test_addresses_are_spelled_as_for_the_engine(tree, spelling):
    assert pci.find(spelling) == DRIVE


@pytest.mark.parametrize(
    ("address", "cause"),
    [
        ("/dev/nvme0n1", "not a PCI address"),
        ("03:00.0", "no PCI device"),
        ("02:00.0", "not an NVMe"),
    ],
)
def test_bind_refuses_what_is_no_nvme_controller(capsys, tree, address, cause):
    tree.device("0000:02:00.0", "0x020000", "ixgbe")
    status, _, error = tool(capsys, "bind", address)
    assert status == 2
    assert cause in error


def test_a_drive_that_changed_its_serial_gets_no_job(tree):
    drive = rig.Drive(DRIVE, nvme.identity(DRIVE), 1, 1 << 20, 512, trims=True)
    # A regular file where the node should be is no target either.
    with pytest.raises(ToolError, match="lost its namespace"):
        drive.target()
    tree.file(f"{HOME}/nvme/nvme0/serial", "S2")
    with pytest.raises(ToolError, match="'S1', and now has 'S2'"):
        drive.target()


def test_a_drive_in_use_does_not_keep_the_others_from_their_driver(tree, monkeypatch):
    other = pci.Device("0000:02:00.0")
    tree.device(other.address, "0x010802", "nvme")
    (tree.root / "run/fio-vfio-nvme").mkdir(parents=True)
    record, restored = journal.Journal("test"), []
    for device in (DRIVE, other):
        record.remember_binding(device)

    def switch(wanted):
        if DRIVE in wanted:
            raise ToolError("it is in use.")
        restored.extend(wanted)

    monkeypatch.setattr(binding, "switch", switch)
    with pytest.raises(ToolError, match="in use"):
        record.restore()
    assert (restored, record.exists()) == ([other], True)


def test_the_pcie_ceiling_comes_from_the_link(tree):
    config = bytearray(256)
    config[0x34], config[0x40:0x42], config[0x70], config[0x78] = 0x40, b"\x01\x70", 0x10, 1 << 5
    tree.file(f"{HOME}/config", bytes(config))
    assert DRIVE.link() is None
    tree.file(f"{HOME}/current_link_speed", "8.0 GT/s PCIe")
    tree.file(f"{HOME}/current_link_width", 4)
    assert DRIVE.link() == pci.Link(8, 4, 256)
    # The thesis's drive levels off at 890 KIOPS on this link.
    assert 890e3 < DRIVE.link().write_iops(4096) < 910e3


def test_jobs_go_on_whole_cores_near_the_drive(tree, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: set(range(8)))
    tree.file(f"{HOME}/local_cpulist", "0-1,4-5")
    for cpu in range(8):
        siblings = f"{cpu % 4},{cpu % 4 + 4}"
        tree.file(f"sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list", siblings)
    assert facts.cpus_near(DRIVE) == ([1, 0, 4, 5], [2, 3, 6, 7])


def test_the_health_log_gives_temperature_and_throttling():
    log = bytearray(512)
    log[0:3], log[216], log[220], log[224], log[228] = b"\x02\x57\x01", 3, 1, 40, 2
    expected = {"celsius": 70, "too_hot": 1, "throttle_events": 4, "throttle_seconds": 42}
    assert nvme.parse_health(log) == expected


def test_doctor_gives_a_fix_for_each_problem(capsys, tree, monkeypatch):
    monkeypatch.setattr("resource.getrlimit", lambda _: (8 << 20, 8 << 20))
    tree.device("0000:01:00.1", "0x020000", "ixgbe")
    tree.file("proc/cpuinfo", "vendor_id\t: GenuineIntel")
    tree.file("sys/kernel/security/lockdown", "none [integrity] confidentiality")
    status, output, _ = tool(capsys, "doctor", ADDRESS, "--json")
    fixes = {}
    for check in json.loads(output):
        assert check["status"] != doctor.OK
        fixes[check["name"]] = fixes.get(check["name"], "") + check["fix"]
    expected = {
        "IOMMU": "intel_iommu=on",
        "module": "modprobe vfio-pci",
        f"{ADDRESS} driver": f"bind {ADDRESS}",
        f"{ADDRESS} group": "0000:01:00.1/driver/unbind",
        "memlock": "prlimit",
        "huge pages": "echo 520",
        "kernel lockdown": "mokutil",
    }
    assert status == 1
    assert {name: fix in fixes[name] for name, fix in expected.items()} == dict.fromkeys(
        expected, True
    )


PERF = """# started on Mon Jan  6 10:00:00 2025

9000,,dmar0/iotlb_lookup/,1001,100.00,,
8000,,dmar0/iotlb_hit/,1001,100.00,,
500,,dmar1/iotlb_lookup/,1001,100.00,,
490,,dmar1/iotlb_hit/,1001,100.00,,
"""


def source(tree, monkeypatch, units, events):
    monkeypatch.setattr("shutil.which", lambda name: name == "perf")
    for unit in units:
        for event in events:
            tree.file(f"sys/bus/event_source/devices/{unit}/events/{event}")
    return counters.find("any")


def test_intels_misses_are_lookups_less_hits_over_all_units(tree, monkeypatch):
    assert "no performance counters" in source(tree, monkeypatch, [], [])
    found = source(tree, monkeypatch, ["dmar0", "dmar1"], ["iotlb_lookup", "iotlb_hit"])
    assert "dmar0/iotlb_hit/,dmar1/iotlb_lookup/" in found.wrapper[-2]
    assert found.totals(PERF) == {"misses": 1010}
    with pytest.raises(ToolError, match="counted no IOTLB event"):
        found.totals(PERF.replace("490", "<not counted>"))


def test_amds_counters_and_one_that_is_not_supported(tree, monkeypatch):
    found = source(
        tree, monkeypatch, ["amd_iommu_0"], ["mem_iommu_tlb_pte_mis", "cmd_processed_inv"]
    )
    text = "77,,amd_iommu_0/mem_iommu_tlb_pte_mis/,5,100.00,,\n"
    text += "12,,amd_iommu_0/cmd_processed_inv/,5,100.00,,\n"
    assert found.totals(text) == {"misses": 77, "invalidations": 12}
    assert found.totals(text.replace("12,", "<not supported>,")) == {"misses": 77}
