"""Flexible data placement, against io_uring_cmd and the room that nvme-cli sees in each unit."""

import json
from collections import Counter

import pytest

from lab import other_fio, other_qemu
from lab.every_mode import KERNEL_DEVICE, MODES, bind_for_every_mode, bind_kernel, target
from lab.harness import DEVICE, SECOND_DEVICE, boot, fio, refusal, shell
from vfio_nvme.lab.spec import Controller, Namespace

BLOCK, IO, REGION, UNIT = 512, 32 << 10, 512 << 10, 1 << 20
# With two reclaim groups, a placement id differs from its place in the list.
PLACEMENT = {"fdp": "on", "fdp.nruh": "4", "fdp.nrg": "2", "fdp.runs": str(UNIT)}


@pytest.fixture(scope="module")
def newest():
    return other_fio.newest()


@pytest.fixture(scope="module")
def guest():
    namespaces = (Namespace(size=16 << 20, properties={"fdp.ruhs": "0-3"}),)
    # The engine has to split each write in two.
    ours = Controller(namespaces, {"mdts": "2"}, subsystem=PLACEMENT)
    kernels = Controller(namespaces, subsystem=PLACEMENT)
    with boot(qemu=other_qemu.debian_13(), controllers=(ours, ours, kernels)) as guest:
        bind_for_every_mode(guest)
        yield guest


def written(guest, address):
    """The bytes in the reclaim unit of each placement id, in the order of the drive's list."""
    script = f"""cd /sys/bus/pci/devices/{address}/nvme
        nvme fdp status /dev/$(echo nvme*) --namespace-id=1 --output-format=json"""
    return [UNIT - each["ruamw"] * BLOCK for each in json.loads(shell(guest, script))["ruhss"]]


def test_streams_are_refused(guest, newest):
    job = {"size": IO, "dataplacement": "streams", "plids": 1}
    assert "cannot honour dataplacement=streams" in refusal(guest, {"job": job}, newest.prefix)


def test_writes_reach_the_units_that_they_reach_with_io_uring_cmd(guest, newest):
    shared = {"rw": "randwrite", "bs": IO, "iodepth": 4, "verify": "crc32c", "fdp": 1}
    jobs, expected = {}, Counter()
    for index, mode in enumerate(MODES):
        places = (index + 1, index + 3)
        jobs[mode] = {"offset": index * REGION, "size": 2 * (index + 1) * IO}
        jobs[mode]["fdp_pli"] = ",".join(map(str, places))
        expected.update(dict.fromkeys(places, (index + 1) * IO))
    ours = {mode: job | target(mode) for mode, job in jobs.items()}
    assert {line["fdp"] for line in fio(guest, ours, newest.prefix, **shared).stats} == {1}

    bind_kernel(guest)
    kernel = {"ioengine": "io_uring_cmd", "filename": shell(guest, "ls /dev/ng*").strip()}
    fio(guest, {mode: job | kernel for mode, job in jobs.items()}, newest.prefix, **shared)
    shell(guest, f"lab-bind nvme identity {DEVICE} {SECOND_DEVICE}")
    by_engine = map(sum, zip(written(guest, DEVICE), written(guest, SECOND_DEVICE), strict=True))
    assert list(by_engine) == written(guest, KERNEL_DEVICE) == [expected[i] for i in range(8)]
