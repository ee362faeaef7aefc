"""Regressions, noise and the gate."""

import json
import random
import shutil

import pytest

from synthetic import plan, tool, usual, write_run
from vfio_nvme.analysis import compare
from vfio_nvme.run.results import TIMED, Run, Sample


def slower(factor, *series):
    return lambda point, n: usual(point, n) * (
        factor if point.series in series or not series else 1
    )


@pytest.fixture
def base(tmp_path):
    return write_run(tmp_path / "base", plan("gate"))


@pytest.fixture
def against(capsys, tmp_path, base):
    def run(*options, manifest=None, **how):
        shutil.rmtree(tmp_path / "new", ignore_errors=True)
        new = write_run(tmp_path / "new", manifest or plan("gate"), seed=1, **how)
        status, output, _ = tool(capsys, "compare", base, new, "--json", *options)
        return status, json.loads(output)

    return run


def regressions(result):
    return {
        (change["point"].rpartition("/")[2], change["kind"])
        for change in result["changes"]
        if change["verdict"] == "regression"
    }


def test_equal_runs_pass_the_gate(against):
    status, result = against("--gate")
    assert (status, result["warnings"], result["objections"]) == (0, [], [])


def test_a_slower_mode_is_a_regression_with_its_interval(against):
    status, result = against(latency=slower(1.2, "strict"))
    assert (status, regressions(result)) == (1, {("strict", "raw"), ("strict", "overhead")})
    for change in result["changes"]:
        if change["verdict"] == "regression":
            assert 1.1 < change["low"] < 1.2 < change["high"] < 1.3


def test_a_regression_must_pass_both_the_threshold_and_the_noise(against):
    assert against("--threshold", "25%", latency=slower(1.2, "strict"))[0] == 0
    assert against(latency=slower(1.1, "strict"), noise=0.3)[0] == 0
    assert against(latency=slower(0.5, "strict"))[0] == 0


def test_a_whole_slower_run_shows_in_raw_values_only(against):
    status, result = against(latency=slower(1.3))
    assert (status, {kind for _, kind in regressions(result)}) == (1, {"raw"})


def test_lower_throughput_is_the_regression(capsys, tmp_path):
    fast = write_run(tmp_path / "fast", plan("5.4", repeats=5))
    slow = write_run(tmp_path / "slow", plan("5.4", repeats=5), slower(1.5))
    assert [tool(capsys, "compare", *pair)[0] for pair in ((fast, slow), (slow, fast))] == [1, 0]


def test_counts_catch_a_swapped_mode_through_any_noise(against):
    status, result = against(modes={"static": "strict"}, noise=1, manifest=plan("gate", repeats=1))
    assert (status, regressions(result)) == (1, {("static", "count")})


def test_only_the_gate_fails_on_noise_gaps_and_other_modes(against):
    skipped = plan("gate")
    skipped.points[-1].limit("skipped", "no such domain")
    for how, objection in (
        ({"noise": 0.1}, "too noisy to show a change of 5%"),
        ({"manifest": skipped}, "kernel-lazy is missing from the new run new: no such domain"),
        ({"modes": {"strict": "lazy"}}, "another mode: strict against lazy"),
    ):
        assert against(**how)[0] == 0
        status, result = against("--gate", **how)
        assert status == 1
        assert any(objection in text for text in result["objections"])


def test_the_gate_is_not_passed_by_a_uniform_slowdown_or_gaps_on_both_sides(capsys, tmp_path):
    def gate(name, manifest, latency):
        sides = [
            write_run(tmp_path / name / "a", manifest),
            write_run(tmp_path / name / "b", manifest, latency),
        ]
        return tool(capsys, "compare", *sides, "--gate")

    assert gate("same", plan("gate", emulated=True), usual)[0] == 0
    status, output, _ = gate("slow", plan("gate", emulated=True), slower(2))
    assert (status, "suspect" in output) == (1, True)
    gaps = plan("gate")
    gaps.points[-1].limit("skipped", "no such domain")
    status, output, _ = gate("gaps", gaps, usual)
    assert (status, "no such domain" in output) == (1, True)


def test_a_manifest_that_lacks_a_fact_is_wrong_input(capsys, base):
    (base / "manifest.json").write_text(
        (base / "manifest.json").read_text().replace("governor", "x")
    )
    status, _, error = tool(capsys, "compare", base, base)
    assert (status, "manifest.json" in error) == (2, True)


def test_other_machines_and_parameters_are_warned_of(against):
    _, result = against(kernel="6.13", manifest=plan("gate", scale="full"))
    assert "kernel differs: 6.12 against 6.13" in result["warnings"]
    assert "in gate, runtime differs: 250ms against 2s" in result["warnings"]


def test_several_runs_show_how_far_runs_drift(capsys, tmp_path):
    for side, factors in {"a": (1, 1.3, 0.8), "b": (1.3, 1.2, 0.9)}.items():
        for index, factor in enumerate(factors):
            write_run(tmp_path / side / str(index), plan("gate"), slower(factor), seed=index)
    assert tool(capsys, "compare", tmp_path / "a/0", tmp_path / "b/0")[0] == 1
    listed = ",".join(str(tmp_path / "b" / name) for name in "012")
    assert tool(capsys, "compare", tmp_path / "a", listed)[0] == 0


def test_markdown_keeps_a_drives_text_as_text(capsys, tmp_path, base):
    new = write_run(tmp_path / "new", plan("gate"), model="<b>|[x](y)")
    status, output, _ = tool(capsys, "compare", base, new, "--markdown")
    assert status == 0
    assert r"\<b\>\|\[x\](y)" in output
    assert "| gate/depth-1/static | median latency (µs) |" in output


def test_runs_with_nothing_in_common_are_wrong_input(capsys, tmp_path, base):
    other = write_run(tmp_path / "other", plan("5.4"))
    assert tool(capsys, "compare", base, other)[0] == 2
    assert tool(capsys, "compare", base, tmp_path / "absent")[0] == 2


@pytest.mark.parametrize(("runs", "drift"), [(1, 0), (2, 0.1), (3, 0), (3, 0.1)])
def test_false_alarms_stay_under_five_percent_of_comparisons(runs, drift):
    generator, manifest = random.Random(0), plan("gate")

    def run():
        level = {p.key: generator.lognormvariate(0, drift) for p in manifest.points}
        samples = [
            Sample(p.key, n, TIMED, {"median_ns": level[p.key] * generator.lognormvariate(9, 0.1)})
            for p in manifest.points
            for n in range(p.rounds)
        ]
        return Run("run", manifest, samples)

    sides = (([run() for _ in range(runs)] for _ in "ab") for _ in range(200))
    assert sum(bool(compare.compare(*pair, 0).regressions) for pair in sides) < 10
