"""The benchmark's arithmetic, and what it does about a run that hangs."""

import pytest

from vfio_nvme.bench.figures import Case, Ratio, median_of, paired
from vfio_nvme.bench.in_lab import HangError, despite_hangs


def test_ratios_are_taken_within_each_round():
    iops = {"ours": (10, 200, 60), "peer": (5, 100, 120)}
    results = {("case", name): [{"iops": n} for n in rounds] for name, rounds in iops.items()}
    (figure,) = paired(Case("case", {}, (Ratio("ours", "peer"),)), results)
    assert figure.value == 2


@pytest.mark.parametrize(
    ("count", "interval"), [(5, (None, None)), (6, (1, 6)), (11, (2, 10)), (21, (6, 16))]
)
def test_the_interval_is_the_sign_tests(count, interval):
    figure = median_of("measure", range(count, 0, -1))
    assert (figure.low, figure.high) == interval


def hangs(times):
    outcomes = iter([None] * times + ["ended"])

    def attempt():
        if outcome := next(outcomes):
            return outcome
        raise HangError("fio did not end.")

    return attempt


def test_a_hang_beside_spdk_is_announced_and_run_again(capsys):
    assert despite_hangs(hangs(2), with_spdk=True) == "ended"
    assert capsys.readouterr().err.count("running them again") == 2


@pytest.mark.parametrize(("times", "with_spdk"), [(1, False), (3, True)])
def test_any_other_hang_fails_the_benchmark(times, with_spdk):
    with pytest.raises(HangError):
        despite_hangs(hangs(times), with_spdk)
