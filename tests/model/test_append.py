"""Zone Append on a drive that reorders commands, which QEMU never does."""

import pytest

from model import test_engine
from model.test_engine import in_every_mode

engines, fio = test_engine.engines, test_engine.fio

ZONE = 2 << 20
REORDERS = "zoned=1,reverse=1"
DEEP = {"rw": "write", "zonemode": "zbd", "size": 2 * ZONE, "iodepth": 16, "bs": "32k"}


def test_plain_writes_miss_the_write_pointer(fio):
    result = fio({"job": DEEP}, REORDERS, flavour="plain")
    assert result.status == 1
    assert "Zone Invalid Write" in result.stderr


@pytest.mark.parametrize(
    "options",
    [
        {"zone_append": 1, "loops": 2},
        {"write_mode": "zone_append", "rw": "randwrite", "verify_backlog": 8, "bs": "16k"},
        {"zone_append": 1, "zonemode": None, "rw": "randwrite"},
    ],
)
def test_appends_are_verified_where_the_drive_put_them(fio, options):
    result = fio(in_every_mode(**DEEP | options, verify="crc32c"), REORDERS)
    assert result.status == 0, result.stderr
    written = 2 * ZONE * options.get("loops", 1)
    assert {(job["write"]["io_bytes"], job["read"]["io_bytes"]) for job in result.jobs} == {
        (written, written)
    }
    assert {line["zone_append"] for line in result.stats} == {1}


@pytest.mark.parametrize(
    ("model", "options", "words"),
    [
        ("", {"zonemode": None}, "has no zones to append to"),
        ("zoned=1,no_append=1", {}, "without Zone Append"),
        ("zoned=1,zasl=2", {}, "Lower bs to 16384"),
        ("zoned=1", {"write_mode": "zeroes"}, "name different commands"),
    ],
)
def test_appends_that_cannot_work_are_refused(fio, model, options, words):
    result = fio({"job": DEEP | {"zone_append": 1} | options}, model, flavour="plain")
    assert (result.status, result.stats) == (1, [])
    assert [words in message for message in result.messages] == [True]
