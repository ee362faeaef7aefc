"""A JSON file that fio wrote by itself, alone or as the client of several servers, as a run."""

from pathlib import Path

from ..run import fio_output
from ..run.manifest import Experiment, Manifest, Panel, Point, Series
from ..run.results import TIMED, Run, Sample

_NAME = "fio"
_HOST_COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#444444")


def load(path: Path) -> Run:
    (rows,) = fio_output.rows([(path, {"fio": fio_output.read_fio(path), "stats": []})])
    experiment = Experiment("Throughput, host by host", "bars", {}, {})
    manifest = Manifest("", None, "as given", 0, None, {_NAME: experiment}, [])
    run = Run(path.name, manifest)
    for row in sorted(rows, key=lambda row: row["group"] or 0):
        host, job = row["host"] or "local", str(row["job"])
        if run.points(_NAME, job, host):
            job += f" (group {row['group']})"
        colour = _HOST_COLOURS[len(experiment.series) % len(_HOST_COLOURS)]
        experiment.series.setdefault(host, Series(host, colour))
        experiment.panels.setdefault(job, Panel(job, "kiops"))
        point = Point(_NAME, job, host, None, {}, rounds=1)
        manifest.points.append(point)
        if row["error"]:
            run.failures[point.key, TIMED] = f"fio reported error {row['error']}"
        else:
            run.samples.append(Sample(point.key, 0, TIMED, row))
    return run
