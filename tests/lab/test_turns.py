"""Taking turns changes no mode's figures, which the instruction clock can show exactly."""

import pytest

from lab.every_mode import bind_for_every_mode, target
from lab.harness import boot, fio
from vfio_nvme.lab.spec import Controller, Namespace

# At depth 32 a turn holds about 50 times the depth, as the manual asks, and a job has several.
CHEAP = {"number_ios": 8000, "interleave": "6ms"}
DEAR = {"number_ios": 5000, "interleave": "24ms"}
CONTESTANTS = {
    "static": {**target("static"), **CHEAP},
    "strict": {**target("strict"), **DEAR},
    "lazy": {**target("lazy"), **DEAR},
    "lazy_reuse": {**target("lazy"), **CHEAP, "lazy_reuse": 1},
    "bounce": {**target("bounce"), **CHEAP},
    "none": {**target("none"), **CHEAP},
}


@pytest.fixture(scope="module")
def guest():
    controller = Controller((Namespace(backing="null"),))
    with boot(kernel="stock", clock="instructions", cpus=1, controllers=(controller,) * 2) as guest:
        bind_for_every_mode(guest)
        yield guest


@pytest.mark.parametrize("depth", [1, 32])
def test_each_mode_measures_the_same_with_and_without_turns(guest, depth):
    shared = {"rw": "randread", "norandommap": 1, "iodepth": depth, "group_reporting": 1}
    one_by_one = {
        name: {**options, "interleave": 0, "stonewall": 1} for name, options in CONTESTANTS.items()
    }
    alone = fio(guest, one_by_one, **shared)
    together = fio(guest, CONTESTANTS, **shared, new_group=1)
    for name in CONTESTANTS:
        expected, read = alone.job(name)["read"], together.job(name)["read"]
        assert len(together.stat(name)["turns"]["cycle"]) > 1, name
        assert read["total_ios"] == expected["total_ios"], name
        assert read["lat_ns"]["mean"] == pytest.approx(expected["lat_ns"]["mean"], rel=0.02), name
        # fio rounds both up to whole milliseconds.
        assert abs(read["runtime"] - expected["runtime"]) <= 1 + 0.02 * expected["runtime"], name
    for counter in ("maps", "unmaps"):
        assert together.stat("lazy")[counter] == pytest.approx(
            alone.stat("lazy")[counter], rel=0.02
        )
