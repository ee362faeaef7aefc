"""Zoned namespaces through zonemode=zbd, against the zones that the kernel's driver then sees."""

import base64
import json

import pytest

from lab.every_mode import MODES, bind_for_every_mode, filled, pattern_option, target
from lab.harness import DEVICE, SECOND_DEVICE, boot, fio, refusal, shell
from vfio_nvme.lab.spec import Controller, Namespace

BLOCK = 4096
ZONE, CAPACITY, IO = 128 << 10, 96 << 10, 32 << 10
# More zones than one report holds, and the jobs use those of the second report.
ZONES, FIRST_ZONE, JOB_ZONES = 96, 70, 3
MOST_OPEN = 12
ZONED = {
    "zoned": "on",
    "zoned.zone_size": ZONE,
    "zoned.zone_capacity": CAPACITY,
    "zoned.max_open": MOST_OPEN,
    "zoned.max_active": MOST_OPEN,
    "logical_block_size": BLOCK,
    "physical_block_size": BLOCK,
}


@pytest.fixture(scope="module")
def guest():
    controller = Controller((Namespace(size=ZONES * ZONE, properties=ZONED),), {"mdts": "4"})
    with boot(controllers=(controller, controller)) as guest:
        bind_for_every_mode(guest)
        yield guest


def first_zone(mode):
    return FIRST_ZONE + MODES.index(mode) * JOB_ZONES


def in_every_mode(**options):
    zoned = {"zonemode": "zbd", "bs": IO, "size": f"{JOB_ZONES}z"}
    return {
        mode: {**target(mode), "offset": f"{first_zone(mode)}z", **zoned, **options}
        for mode in MODES
    }


def kernels_view(guest, address):
    """The namespace's block device, and the bytes written to each zone that is not empty."""
    device = "/dev/" + shell(guest, f"cd /sys/bus/pci/devices/{address}/nvme/*; echo nvme*n1")
    report = json.loads(shell(guest, f"nvme zns report-zones -o json {device}"))["zone_list"]
    assert len(report) == ZONES
    used = {
        index: CAPACITY if zone["state"] == "FULL" else (zone["wp"] - zone["slba"]) * BLOCK
        for index, zone in enumerate(report)
        if zone["state"] != "EMPTY"
    }
    return device.strip(), used


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rw": "randwrite"}, "Set zonemode=zbd"),
        ({"rw": "write", "zonemode": "zbd", "bs": CAPACITY}, "Lower bs to 65536"),
    ],
)
def test_writes_that_could_miss_the_write_pointer_are_refused(guest, options, words):
    assert words in refusal(guest, {"job": options})


def test_zones_are_filled_reset_and_resumed(guest):
    data = {"verify": "pattern", "verify_pattern": pattern_option(1)}
    with guest.tracer.counting("pci_nvme_reset_zone") as counts:
        run = fio(guest, in_every_mode(rw="randwrite", iodepth=4, job_max_open_zones=2, **data))
        assert {job["read"]["io_bytes"] for job in run.jobs} == {JOB_ZONES * CAPACITY}
        # Each job finds its first zone full, resets it, and stops inside it.
        fio(guest, in_every_mode(rw="write", io_size=IO, buffer_pattern=pattern_option(2)))
        # A new run learns the write pointer from the drive.
        fio(guest, in_every_mode(rw="write", io_size=IO, buffer_pattern=pattern_option(3)))
    assert counts["pci_nvme_reset_zone"] == len(MODES)

    shell(guest, "lab-bind nvme")
    for address, modes in ((DEVICE, MODES[:-1]), (SECOND_DEVICE, MODES[-1:])):
        device, used = kernels_view(guest, address)
        assert used == {
            first_zone(mode) + index: CAPACITY if index else 2 * IO
            for mode in modes
            for index in range(JOB_ZONES)
        }
        last = first_zone(modes[-1])
        read = f"dd if={device} bs={ZONE} skip={last} count=2 iflag=direct status=none | base64"
        medium = base64.b64decode(shell(guest, read))
        assert medium[: 2 * IO] == filled(2, IO) + filled(3, IO)
        assert medium[ZONE : ZONE + CAPACITY] == filled(1, IO) * (CAPACITY // IO)
    shell(guest, f"lab-bind vfio-pci DMA {DEVICE}")
    bind_for_every_mode(guest)
