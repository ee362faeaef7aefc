"""Zoned namespaces through zonemode=zbd, against the zones that the kernel's driver then sees."""

import base64
import json

import pytest

from lab.every_mode import MODES, bind_for_every_mode, filled, pattern_option, target, tracing
from lab.harness import DEVICE, SECOND_DEVICE, boot, fio, refusal, shell
from vfio_nvme.lab.spec import Controller, Namespace

BLOCK = 4096
ZONE, CAPACITY, IO = 128 << 10, 96 << 10, 32 << 10
# More zones than one report holds, and the jobs use those of the second report.
ZONES, FIRST_ZONE, JOB_ZONES = 96, 70, 3
MOST_OPEN = 12
PROTECTED_DEVICE = "0000:00:12.0"
# 64 KiB in a command, and 32 KiB in an append.
LIMITS = {"mdts": "4", "zoned.zasl": "3"}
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
    controller = Controller((Namespace(size=ZONES * ZONE, properties=ZONED),), LIMITS)
    protected = Controller((Namespace(size=ZONES * ZONE, properties=ZONED | {"ms": 8, "pi": 1}),))
    with boot(controllers=(controller, controller, protected)) as guest:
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


def read_zones(guest, device, first, count=1):
    read = f"dd if={device} bs={ZONE} skip={first} count={count} iflag=direct status=none | base64"
    return base64.b64decode(shell(guest, read))


def bind_for_the_engine(guest):
    shell(guest, f"lab-bind vfio-pci DMA {DEVICE} {PROTECTED_DEVICE}")
    bind_for_every_mode(guest)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"rw": "randwrite"}, "Set zonemode=zbd"),
        ({"rw": "write", "zonemode": "zbd", "bs": CAPACITY}, "Lower bs to 65536"),
        ({"rw": "write", "zonemode": "zbd", "bs": 2 * IO, "zone_append": 1}, "Lower bs to 32768"),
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
        medium = read_zones(guest, device, first_zone(modes[-1]), 2)
        assert medium[: 2 * IO] == filled(2, IO) + filled(3, IO)
        assert medium[ZONE : ZONE + CAPACITY] == filled(1, IO) * (CAPACITY // IO)
    bind_for_the_engine(guest)


def test_a_run_that_is_refused_resets_no_zone(guest):
    reset = {"initial_zone_reset": 1, "size": IO}
    assert "enable_wrr" in refusal(guest, {"good": reset, "bad": {"enable_wrr": 1}})
    read_only = 'f() { "$@" --readonly; }; f'
    assert "--readonly forbids" in refusal(guest, {"job": reset}, read_only)


def test_zones_are_reset_at_the_start_and_appended_to(guest):
    elsewhere = {mode: target(mode) for mode in ("static", "none")}
    fio(guest, elsewhere, rw="write", zonemode="zbd", bs=IO, size="1z")
    jobs = in_every_mode(rw="write", bs=BLOCK, iodepth=16, io_size=CAPACITY + IO, zone_append=1)
    # The last job asks for the reset, which still comes before the first one reads the zones.
    jobs["read"] = {"filename": f"{DEVICE}/1", "size": IO, "stonewall": 1, "initial_zone_reset": 1}
    jobs["none"]["initial_zone_reset"] = 1
    with tracing(guest, "pci_nvme_io_cmd") as trace:
        fio(guest, jobs, buffer_pattern=pattern_option(4))
    assert trace().count("opc 0x7d ") == len(MODES) * (CAPACITY + IO) // BLOCK
    assert (trace().count("opc 0x79 "), trace().count("opc 0x1 ")) == (2, 0)

    shell(guest, "lab-bind nvme")
    for address, modes in ((DEVICE, MODES[:-1]), (SECOND_DEVICE, MODES[-1:])):
        device, used = kernels_view(guest, address)
        assert used == {
            first_zone(mode) + index: size
            for mode in modes
            for index, size in enumerate((CAPACITY, IO))
        }
        for zone, size in used.items():
            assert read_zones(guest, device, zone)[:size] == filled(4, BLOCK) * (size // BLOCK)
    bind_for_the_engine(guest)


def test_appended_blocks_get_the_reference_tags_of_their_place(guest):
    job = {"filename": PROTECTED_DEVICE, "rw": "write", "zonemode": "zbd", "offset": "2z"}
    job |= {"size": "2z", "iodepth": 8, "zone_append": 1, "pi_chk": "GUARD,REFTAG"}
    run = fio(guest, {"job": job}, verify="crc32c")
    assert run.job("job")["read"]["io_bytes"] == 2 * CAPACITY
