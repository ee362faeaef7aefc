"""The engine under fio's own --server and --client, on the guest's loopback."""

import json
import re

import pytest

from lab.harness import DEVICE, SECOND_DEVICE, boot, job_file, shell, well_behaved
from vfio_nvme.lab.spec import Controller

PORTS = {DEVICE: 8765, SECOND_DEVICE: 8766}
IOS = 32


@pytest.fixture(scope="module")
def guest():
    with boot(controllers=(Controller(), Controller())) as guest:
        for port in PORTS.values():
            guest.start(f"exec fio --server=ip:127.0.0.1,{port}")
            listening = f"grep -q ':{port:04X} 00000000:0000 0A' /proc/net/tcp"
            shell(guest, f"until {listening}; do sleep 0.1; done")
        yield guest


def client(guest, addresses, **options):
    """Send a job to each device's server. Returns the client's result and the stats lines."""
    script, servers = ": >/tmp/stats\n", ""
    for address in addresses:
        job = {
            "ioengine": "vfio-nvme",
            "filename": address,
            "stats_file": "/tmp/stats",
            "rw": "randwrite",
            "size": IOS * 4096,
            "iodepth": 4,
            "verify": "crc32c",
            "verify_state_save": 0,
            **options,
        }
        port = PORTS[address]
        script += f"cat >{port}.fio <<'END'\n{job_file({'job': job}, {})}END\n"
        servers += f" --client=ip:127.0.0.1,{port} {port}.fio"
    with well_behaved(guest):
        result = guest.run(f"{script}fio --output-format=json{servers}")
    return result, list(map(json.loads, shell(guest, "cat /tmp/stats").splitlines()))


def reported_jobs(result):
    assert result.status == 0, result.stdout + result.stderr
    report = json.loads(result.stdout[re.search(r"(?m)^\{", result.stdout).start() :])
    return [job for job in report["client_stats"] if job["jobname"] != "All clients"]


def test_one_client_after_another_even_a_refused_one(guest):
    first, (first_stats,) = client(guest, [DEVICE], iommu_mode="strict")
    refused, no_stats = client(guest, [DEVICE], expect_serial="another")
    last, (last_stats,) = client(guest, [DEVICE], iommu_mode="lazy", iommu_backend="iommufd")

    assert refused.status != 0
    assert 'its serial number is "lab0"' in refused.stdout + refused.stderr
    assert no_stats == []
    for result in (first, last):
        (job,) = reported_jobs(result)
        assert (job["error"], job["write"]["total_ios"], job["read"]["total_ios"]) == (0, IOS, IOS)
    assert (first_stats["iommu_mode"], first_stats["maps"]) == ("strict", 2 * IOS)
    assert (last_stats["iommu_mode"], last_stats["iommu_backend"]) == ("lazy", "iommufd")
    assert first_stats["run_id"] != last_stats["run_id"]


def test_a_server_shuts_the_controller_down_after_its_last_job(guest):
    life = ("pci_nvme_mmio_start_success", "pci_nvme_mmio_shutdown_set")
    second = f"4\n[second]\nstonewall\nioengine=vfio-nvme\nfilename={DEVICE}\nsize=64k"
    with guest.tracer.counting(*life) as counts:
        result, _ = client(guest, [DEVICE], number_ios=second)
    assert [job["error"] for job in reported_jobs(result)] == [0, 0]
    assert counts == dict.fromkeys(life, 1)


def test_two_servers_on_two_devices(guest):
    with guest.tracer.counting("pci_nvme_io_cmd") as counts:
        result, stats = client(guest, PORTS, numjobs=2, offset_increment="1m")
    jobs = reported_jobs(result)
    assert sorted((job["port"], job["error"], job["read"]["total_ios"]) for job in jobs) == [
        (port, 0, IOS) for port in PORTS.values() for _ in range(2)
    ]
    assert sorted(line["serial"] for line in stats) == ["lab0", "lab0", "lab1", "lab1"]
    assert counts == {"pci_nvme_io_cmd": 4 * 2 * IOS}
