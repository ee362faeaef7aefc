"""Finding the step, and reading the files that hold it."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from synthetic import tool
from vfio_nvme.analysis import iotlb
from vfio_nvme.experiments.runner import refined_values

PAGES = (16, 32, 64, 128, 256, 512, 1024)
MEDIANS = (8030, 8042, 8050, 8285, 8291, 8297, 8299)
PLAIN = "pages,median_ns\n" + "".join(f"{p},{m}\n" for p, m in zip(PAGES, MEDIANS, strict=True))


def bracket(medians, pages=PAGES):
    step = iotlb.estimate({count: [median] for count, median in zip(pages, medians, strict=True)})
    return step and (step.last_fit_pages, step.first_miss_pages)


@pytest.mark.parametrize(
    ("medians", "expected"),
    [
        (MEDIANS, (64, 128)),
        ((7090, 7091, 7090, 7090, 7091, 7150, 7151), (256, 512)),
        ((7090, 7090, 7150, 7150, 7150, 7150, 7150), (32, 64)),
        # Random replacement: a share of 1 - 64/pages misses.
        ((8000, 8001, 8000, 8150, 8225, 8262, 8281), (64, 128)),
        # A first miss that overshoots, a cold first point, and two levels of cache.
        ((7000, 7001, 7000, 7270, 7250, 7252, 7251), (64, 128)),
        ((7300, 7000, 7000, 7250, 7250, 7250, 7250), (64, 128)),
        ((7000, 7000, 7250, 7250, 7250, 7500, 7500), (32, 64)),
        ((7000, 7001, 7000, 7250, 7251, 7500, 7500), (64, 128)),
        # One disturbed point, with and without a step.
        ((8000, 9500, 8002, 8001, 8250, 8252, 8251), (128, 256)),
        ((8000, 8001, 8002, 9500, 8001, 8002, 8000), None),
        ((7080, 7080, 7080, 7081, 7081, 7081, 7081), None),
        ((8000, 8050, 8100, 8150, 8200, 8250, 8300), None),
        (tuple(8000 + count for count in PAGES), None),
        (MEDIANS[::-1], None),
    ],
)
def test_single_medians(medians, expected):
    assert bracket(medians) == expected


def test_a_step_at_the_last_point_of_a_short_drifting_series():
    assert bracket((8050, 8060, 8080, 8305), (16, 32, 64, 112)) == (64, 112)


def noisy(seed, step, repeats):
    generator = random.Random(seed)
    return {
        count: [7000 + step * (count > 128) + generator.gauss(0, 30) for _ in range(repeats)]
        for count in PAGES
    }


@pytest.mark.parametrize("repeats", [1, 3, 7])
def test_noise_alone_is_seldom_a_step(repeats):
    assert sum(iotlb.estimate(noisy(seed, 0, repeats)) is not None for seed in range(500)) < 25


def test_repeats_find_a_small_step_and_the_interval_covers_it():
    steps = [iotlb.estimate(noisy(seed, 90, 7)) for seed in range(200)]
    right = [step for step in steps if step and step.last_fit_pages == 128]
    assert len(right) >= 190
    assert sum(low <= 90 <= high for low, high in (s.miss_ns_interval for s in right)) >= 180


def test_the_cost_is_for_one_translation():
    assert iotlb.estimate({1: [1000], 2: [1000], 4: [2600], 8: [2600]}, 16).miss_ns == 100


@given(st.integers(1, 4096), st.integers(1, 4096), st.sampled_from([1, 16]))
def test_refinement_stays_inside_the_bracket(low, width, granule):
    values = refined_values(low, low + width, granule)
    assert all(low < value < low + width and value % granule == 0 for value in values)
    assert values or width <= 2 * granule


def analyse(capsys, tmp_path, content, *options):
    file = tmp_path / "series.csv"
    file.write_bytes(content if isinstance(content, bytes) else content.encode())
    return tool(capsys, "iotlb", file, "--json", *options)


def table(row, header="pages;median_ns"):
    return header + "\n" + "".join(row(p, m) + "\n" for p, m in zip(PAGES, MEDIANS, strict=True))


@pytest.mark.parametrize(
    "content",
    [
        PLAIN,
        f"# {PLAIN}# a comment\n",
        PLAIN.replace("\n", "\r\n").encode("utf-8-sig"),
        PLAIN.replace(",", "\t").encode("utf-16"),
        PLAIN.replace("\n", "\r"),
        ("Größe des IOTLB,\n,\n" + PLAIN + ",\n\n").encode("cp1252"),
        "sep=;\n" + table(lambda p, m: f"{p};{m},0"),
        table(lambda p, m: f"{p:,};{m:,}".replace(",", ".")),
        table(lambda p, m: f"{p};{m:,}".replace(",", "\u00a0")),
        table(lambda p, m: f'"{m:,}",x,{p}.0', " Median (ns) ,Note,PAGES"),
        table(lambda p, m: f"{p},{m:.3E}", "pages,median_ns"),
    ],
)
def test_spreadsheets_files_give_the_same_answer(capsys, tmp_path, content):
    status, output, _ = analyse(capsys, tmp_path, content)
    answer = json.loads(output)
    assert (status, answer["last_fit_pages"], answer["first_miss_pages"]) == (0, 64, 128)
    assert answer["miss_ns"] == pytest.approx(252.3)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no header line"),
        (PLAIN.replace("median_ns", "median_us"), "no header line"),
        (PLAIN.replace("8050", "n/a"), "line 4: median_ns is 'n/a'"),
        (PLAIN.replace("64,", "#DIV/0!,"), "line 4: pages is '#DIV/0!'"),
        (PLAIN.replace("8050", "nan"), "line 4"),
        (PLAIN.replace("8050", "8,050"), "line 4: more cells"),
        (PLAIN.replace("64,", "64.5,"), "not a whole number"),
        (table(lambda p, m: f"{p};{m:,}"), "--decimal"),
        (table(lambda p, m: f"{p},{m / 1000}", "pages,median_ns"), "nanoseconds"),
        (table(lambda p, m: f"{p % 3},{p},{m}", "series,pages,median_ns"), "--series"),
        ("pages,median_ns\n16,8000\n32,8200\n", "2 page count(s)"),
        (b"PK\x03\x04", "workbook"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(capsys, tmp_path, content, cause):
    status, output, error = analyse(capsys, tmp_path, content)
    assert (status, output) == (2, "")
    assert cause in error
    assert "series.csv" in error


def test_no_step_is_null(capsys, tmp_path):
    content = "series,pages,median_ns\n" + "".join(f"a,{p},900\nb,{p},{p}00\n" for p in PAGES)
    status, output, _ = analyse(capsys, tmp_path, content, "--series", "a")
    assert status == 0
    assert set(json.loads(output).values()) == {None}
