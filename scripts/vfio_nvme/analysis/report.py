"""Everything in a run directory that is made from its raw files."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from .. import files, paths
from ..process import say
from ..run.fio_output import Row
from ..run.results import COUNTED, REFERENCE, TIMED, Run
from ..tables import Table, printable
from . import document, figures, findings
from .document import Beside, Block, Bullets, Folded, Heading, Paragraph
from .figures import Picture

_TITLE = "What the IOMMU costs NVMe I/O"
_EMULATED = (
    "Emulated: measured in a QEMU guest. Counts are exact, but times are an emulator's, "
    "good for rough ratios only. They say nothing of a real drive or IOMMU."
)
_METHOD = (
    "Brackets hold 95% confidence intervals over the rounds. A change is a series over its "
    "baseline within each round. The engine's strict and lazy modes measure protection for a "
    "user-space driver, system calls included; only the kernel driver's rows measure iommu.strict."
)


def result_rows(run: Run) -> Iterator[Row]:
    """A row for each sample, and one for each point that has none."""
    for point in run.manifest.points:
        shortfalls = findings.shortfalls(run, point)
        shared = {"run": run.name, "emulated": run.manifest.emulated}
        shared |= {key: getattr(point, key) for key in ("experiment", "panel", "series", "x")}
        shared |= {"status": "+".join(shortfalls) or "ok", "reason": "; ".join(shortfalls.values())}
        roles = (TIMED, REFERENCE, COUNTED)
        samples = [sample for role in roles for sample in run.rounds(point, role).values()]
        for sample in samples:
            yield shared | {"round": sample.round, "role": sample.role} | sample.row
        if not samples:
            yield shared


def _write_rows(runs: Sequence[Run], directory: Path) -> None:
    found = [row for run in runs for row in result_rows(run)]
    columns = list(
        dict.fromkeys(key for row in sorted(found, key=len, reverse=True) for key in row)
    )
    rows = [{column: row.get(column) for column in columns} for row in found]
    files.write(directory / "results.json", "[\n" + ",\n".join(map(json.dumps, rows)) + "\n]\n")
    files.write(directory / "results.csv", Table(columns, [list(r.values()) for r in rows]).csv())


def _published(name: str) -> list[Block]:
    reference = json.loads((paths.RESULTS / "published.json").read_text())
    entry = reference["experiments"].get(name)
    if not entry:
        return [Heading("Published result", 3), Paragraph("There is none to compare with.")]
    blocks: list[Block] = [Heading("Published result (not this run)", 3), Paragraph(entry["text"])]
    if "table" in entry:
        blocks.append(Table(entry["table"][0], entry["table"][1:]))
    return [*blocks, Paragraph(reference["sources"][entry["source"]], "small")]


def _named(run: Run, runs: Sequence[Run], sentences: Sequence[str]) -> list[str]:
    return [f"{run.name}: {sentence}" if len(runs) > 1 else sentence for sentence in sentences]


def _section(name: str, runs: Sequence[Run], pictures: Sequence[Picture]) -> Iterator[Block]:
    experiment = runs[0].manifest.experiments[name]
    yield Heading(f"{name}: {experiment.title}")
    yield Beside(pictures[0], _published(name))
    yield Bullets([s for run in runs for s in _named(run, runs, findings.sentences(run, name))])
    yield from pictures[1:]
    if experiment.note:
        yield Paragraph(experiment.note, "small")
    for run in runs:
        if differences := run.manifest.experiments[name].differences:
            text = f"Unlike the full scale, {run.manifest.scale}: {'; '.join(differences)}."
            yield Paragraph(_named(run, runs, [text])[0], "small")
        yield Folded(_named(run, runs, ["Numbers"])[0], [findings.table(run, name)])
        if (short := findings.shortfall_table(run, name)).rows:
            kinds = ", ".join(dict.fromkeys(str(row[1]) for row in short.rows))
            yield Folded(_named(run, runs, [f"Points that fall short: {kinds}"])[0], [short])


def _drive_text(drive: dict[str, Any]) -> str:
    link = drive["link"]
    speed = (
        "{gigatransfers:g} GT/s ×{lanes}, {payload_bytes} B payloads".format(**link)
        if link
        else "unknown"
    )
    return (
        "{model}, serial {serial}, firmware {firmware}; IOMMU {iommu}, domain {iommu_domain}; "
        "link {speed}{trim}"
    ).format(**drive, speed=speed, trim="" if drive["trims"] else "; cannot be trimmed")


def _setting(run: Run) -> Iterator[Block]:
    manifest = run.manifest
    yield Heading(f"The run {run.name}")
    if not manifest.created:
        yield Paragraph("fio's own output does not say what machine it ran on, or in which mode.")
        return
    rows = [(key, getattr(manifest, key) or "unknown") for key in ("created", "commit", "scale")]
    rows.append(("seed", manifest.seed))
    heat = [c for s in run.samples for key in ("before", "after") if (c := s.row[f"celsius_{key}"])]
    rows.append(("drive temperature", f"{min(heat)} to {max(heat)} °C" if heat else "unknown"))
    for platform, machine in manifest.machines.items():
        prefix = f"{platform}: " * (len(manifest.machines) > 1)
        for key in ("cpu", "cpus", "governor", "kernel", "command_line", "fio", "counters"):
            rows.append((prefix + key.replace("_", " "), machine[key] or "none"))
        rows.append((f"{prefix}filled before reads", "yes" if machine["filled"] else "no"))
        rows += [(prefix + drive["address"], _drive_text(drive)) for drive in machine["drives"]]
    yield Table(("Fact", "Value"), rows)


def _shortfall_summary(run: Run) -> list[str]:
    kinds = [kind for point in run.manifest.points for kind in findings.shortfalls(run, point)]
    counts = ", ".join(f"{kinds.count(kind)} {kind}" for kind in dict.fromkeys(kinds))
    total = len(run.manifest.points)
    return [f"Of {total} points: {counts}. Each experiment gives the reasons."] if kinds else []


def _opening(runs: Sequence[Run]) -> Iterator[Block]:
    if emulated := [run.name for run in runs if run.manifest.emulated]:
        yield Paragraph(_EMULATED + f" ({', '.join(emulated)})" * (len(runs) > 1), "warning")
    yield Heading("Findings")
    found = [
        sentence
        for run in runs
        for sentence in _named(run, runs, findings.headlines(run) + _shortfall_summary(run))
    ]
    yield Bullets(found or ["No series has a baseline here. The figures and numbers follow."])
    yield Paragraph(_METHOD, "small")


def write(runs: Sequence[Run], directory: Path) -> None:
    (directory / "figures").mkdir(parents=True, exist_ok=True)
    _write_rows(runs, directory)
    blocks = list(_opening(runs))
    for name in dict.fromkeys(name for run in runs for name in run.manifest.experiments):
        having = [run for run in runs if name in run.manifest.experiments]
        pictures = figures.draw(having, name)
        for picture in pictures:
            files.write(directory / "figures" / f"{picture.name}.svg", picture.svg)
            files.write(directory / "figures" / f"{picture.name}.png", picture.png)
        blocks += _section(name, having, pictures)
    blocks += [block for run in runs for block in _setting(run)]
    files.write(directory / "summary.md", document.markdown(_TITLE, blocks))
    files.write(directory / "report.html", document.html(_TITLE, blocks))


def _print_tables(run: Run) -> None:
    for name, experiment in run.manifest.experiments.items():
        print(
            printable(f"{name}: {experiment.title}") + " (emulated)" * bool(run.manifest.emulated)
        )
        print(findings.table(run, name).text(), end="\n\n")
    if (short := findings.shortfall_table(run)).rows:
        print("* Points that fall short")
        reasons = Table(short.header[:3], [row[:3] for row in short.rows])
        print(reasons.text(), end="\n\n")
    for sentence in findings.headlines(run):
        print(f"- {printable(sentence)}")


def write_and_print(runs: Sequence[Run], directory: Path, *, as_json: bool) -> None:
    write(runs, directory)
    if as_json:
        print(json.dumps([findings.as_json(run) for run in runs], indent=2))
    else:
        for run in runs:
            if len(runs) > 1:
                print(f"\n== {printable(run.name)}\n")
            _print_tables(run)
    say(f"the report is {directory / 'report.html'}")
