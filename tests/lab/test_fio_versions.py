"""The core of the engine on the newest fio in the distribution's archive, and across versions."""

import subprocess

import pytest

from lab import other_fio
from lab.every_mode import MODES, bind_for_every_mode, target, tracing
from lab.harness import boot, fio, try_fio
from vfio_nvme import build
from vfio_nvme.lab.spec import Controller, Namespace
from vfio_nvme.process import run

BLOCK, IO, REGION = 512, 4096, 128 << 10
SIZE = 4 << 20
OLD = b"\xee"
ZONE = 64 << 10
ZONED = Namespace(
    size=SIZE, properties={"zoned": "on", "zoned.zone_size": ZONE, "zoned.max_active": 16}
)
PLAIN_ID, ZONED_ID, FAULTY_ID = 1, 2, 3


@pytest.fixture(scope="module")
def newest():
    return other_fio.newest()


@pytest.fixture(scope="module")
def image(tmp_path_factory):
    path = tmp_path_factory.mktemp("medium") / "image"
    path.write_bytes(OLD * SIZE)
    return path


@pytest.fixture(scope="module")
def guest(image):
    plain = Namespace(image=image, properties={"share-rw": "on"})
    faulty = Namespace(size=SIZE, errors=({"event": "read_aio", "sector": 0},))
    controller = Controller((plain, ZONED, faulty))
    with boot(controllers=(controller, controller)) as guest:
        bind_for_every_mode(guest)
        yield guest


def in_every_mode(name, nsid, first_region, **options):
    return {
        f"{name}-{mode}": {
            **target(mode, nsid),
            "offset": (first_region + index) * REGION,
            "size": REGION,
            "iodepth": 4,
            **options,
        }
        for index, mode in enumerate(MODES)
    }


@pytest.mark.parametrize("ours", ["system", "newest"])
def test_an_engine_in_another_fio_says_so(newest, ours):
    system = run("fio", "--version").strip()
    assert system != newest.release, "the system's fio is the newest; set OTHER_FIO_TREE"
    engine, built_for, program, running = {
        "system": (build.engine_directory(), system, newest.tree / "fio", newest.release),
        "newest": (newest.engine, newest.release, "fio", system),
    }[ours]
    # With no target, and only parsed, this job cannot reach a device.
    argv = [program, "--parse-only", "--name=job", f"--ioengine={engine}/vfio-nvme"]
    done = subprocess.run(argv, capture_output=True, text=True, check=False)
    assert done.returncode == 1
    assert f"vfio-nvme: built for {built_for}, but this is {running}. Rebuild" in done.stderr


def test_data_is_verified_in_every_mode(guest, newest):
    written = {"rw": "randwrite", "verify": "crc32c"}
    compared = {"verify": "pattern", "verify_pattern": "0x0102030405", "verify_mode": "compare"}
    jobs = {
        **in_every_mode("pool", PLAIN_ID, 0, **written, dma_pool_size="64k", fsync=8),
        **in_every_mode("compare", PLAIN_ID, len(MODES), **written | compared),
        **in_every_mode("zones", ZONED_ID, 0, **written, zonemode="zbd"),
        **in_every_mode("append", ZONED_ID, len(MODES), **written, zonemode="zbd", zone_append=1),
    }
    with guest.tracer.counting("pci_nvme_compare", "pci_nvme_read") as counts:
        result = fio(guest, jobs, newest.prefix)
    assert {(job["write"]["io_bytes"], job["read"]["io_bytes"]) for job in result.jobs} == {
        (REGION, REGION)
    }
    ios = REGION // IO
    assert counts == {"pci_nvme_compare": len(MODES) * ios, "pci_nvme_read": 3 * len(MODES) * ios}
    assert result.stat("pool-strict")["unmaps"] == 2 * ios
    assert result.stat("pool-none")["flushes"] > 0


def test_a_zone_with_no_room_for_another_write_is_finished(guest, newest):
    job = {**target("strict", ZONED_ID), "rw": "write", "zonemode": "zbd", "offset": "32z"}
    job |= {"bs": 3 * ZONE // 8, "size": "4z", "io_size": 9 * ZONE // 8}
    with guest.tracer.counting("pci_nvme_finish_zone") as counts:
        fio(guest, {"job": job}, newest.prefix)
    assert counts == {"pci_nvme_finish_zone": 1}


def test_a_failed_command_is_named(guest, newest):
    result = try_fio(guest, {"job": {**target("static", FAULTY_ID), "size": IO}}, newest.prefix)
    assert result.status == 1
    assert "Read failed: Unrecovered Read Error" in result.stderr


def test_a_trim_carries_several_ranges(guest, newest, image):
    with image.open("r+b") as file:
        file.write(OLD * SIZE)
    # Every other 4 KiB of each region, four at a time.
    jobs = in_every_mode("trim", PLAIN_ID, 0, rw=f"trim:{IO}", num_range=4, io_size=REGION // 2)
    with tracing(guest, "pci_nvme_dsm") as trace:
        fio(guest, jobs, newest.prefix)
    ranges = [line.split()[2] for line in trace().splitlines() if line.startswith("pci_nvme_dsm")]
    assert ranges == ["4"] * (len(MODES) * REGION // (2 * IO) // 4)
    trimmed = (bytes(IO) + OLD * IO) * (len(MODES) * REGION // (2 * IO))
    assert image.read_bytes() == trimmed.ljust(SIZE, OLD)


def test_data_placement_on_a_drive_without_it_stops_every_job(guest, newest):
    result = try_fio(guest, {"plain": {}, "placed": {"fdp": 1}}, newest.prefix, size=IO)
    assert (result.status, result.stats) == (2, [])
    assert ["offers no flexible data placement" in line for line in result.messages] == [True]
