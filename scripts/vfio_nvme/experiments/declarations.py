"""Reading a jobs directory: NAME.experiment files, series.ini and scales.ini."""

import argparse
import configparser
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from .. import paths
from ..arguments import percentage
from ..errors import UsageError
from ..machine import binding
from ..run import jobfile
from ..run.jobfile import Options
from ..run.manifest import ID, PLOTS, Experiment, Panel, Point, Series
from ..run.metrics import INSTRUCTIONS, METRICS, WALL
from .control import controls

SCALES = ("smoke", "quick", "full")
_SWITCHES = ("headline", "exact_latency", "counters", "pcie_ceiling")
_KEYS = {
    *("id", "also", "title", "job", "default", "in_all", "note", "panels", "series", "baseline"),
    *("plot", "metric", "sweep", "values", "drives", "repeats", "at_most", "tolerance"),
    *("precision", "turn", "clocks", "lab_iommu", "lab_kernel", *_SWITCHES),
}
_NEEDS = {
    WALL: "needs the wall clock: the instruction clock does not see what it measures",
    INSTRUCTIONS: "counts instructions, which only the lab can, with --clock instructions",
}
# The runner decides these.
_OWN_OPTIONS = ("filename", "description", "stonewall", "stats_file", "interleave")


def _read_ini(path: Path) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None)
    try:
        parser.read_string(jobfile.read_text(path), str(path))
    except configparser.Error as error:
        raise UsageError(str(error)) from None
    return {
        name: {key: " ".join(value.split()) for key, value in parser[name].items()}
        for name in parser.sections()
    }


def _options(text: str) -> Options:
    return dict(word.partition("=")[::2] for word in text.split())


@dataclass(frozen=True)
class Declaration:
    path: Path
    sections: dict[str, dict[str, str]]
    scale: str = "full"

    def error(self, what: str) -> UsageError:
        return UsageError(f"{self.path}: {what}.")

    def get(self, key: str, default: str | None = None) -> str:
        merged = {**self.sections.get("experiment", {}), **self.sections.get(self.scale, {})}
        value = merged.get(key, default)
        if value is None:
            raise self.error(f"[experiment] needs `{key}`")
        return value

    def words(self, key: str, default: str | None = None) -> list[str]:
        return self.get(key, default).replace(",", " ").split()

    def choices(self, key: str, known: Sequence[str], default: str | None = None) -> list[str]:
        for word in self.words(key, default) or [""]:
            if word not in known:
                raise self.error(f"`{key}` takes {', '.join(known)}, not {word!r}")
        return self.words(key, default)

    def switch(self, key: str, default: str = "no") -> bool:
        return self.choices(key, ("yes", "no"), default) == ["yes"]

    def numbers(self, key: str, default: str | None = None) -> list[int]:
        words = self.words(key, default)
        if not words or not all(re.fullmatch("[1-9][0-9]*", word) for word in words):
            raise self.error(f"`{key}` takes whole numbers above 0, not {self.get(key)!r}")
        return sorted({int(word) for word in words})

    def checked(self, key: str, default: str, parse: Callable[[str], object]) -> str:
        try:
            parse(self.get(key, default))
        except (UsageError, argparse.ArgumentTypeError) as error:
            raise self.error(f"`{key}`: {str(error).rstrip('.')}") from None
        return self.get(key, default)

    @property
    def clocks(self) -> list[str]:
        """Those that it means something on. The first is its usual one."""
        return self.choices("clocks", (WALL, INSTRUCTIONS), f"{WALL} {INSTRUCTIONS}")

    @property
    def id(self) -> str:
        if not ID.fullmatch(self.get("id")):
            raise self.error("`id` becomes a file name: use letters, digits, dots and dashes")
        return self.get("id")


def _declaration(path: Path) -> Declaration:
    declaration = Declaration(path, _read_ini(path))
    for name, section in declaration.sections.items():
        if name not in ("experiment", *SCALES):
            raise declaration.error(f"unknown section [{name}]")
        if unknown := sorted(set(section) - _KEYS):
            raise declaration.error(f"unknown key `{unknown[0]}`")
    return declaration


def _series(path: Path) -> Iterator[tuple[str, Series]]:
    for name, given in _read_ini(path).items():
        try:
            series = Series(**given | {"options": _options(given.get("options", ""))})  # type: ignore[arg-type]
        except TypeError as error:
            raise UsageError(f"{path}: [{name}]: {error}.") from None
        if not re.fullmatch("#[0-9A-Fa-f]{6}", series.colour):
            raise UsageError(f"{path}: [{name}] needs a colour like #0072B2.")
        yield name, series


class Catalogue:
    """The project's experiments, and the user's, which replace those of the same name."""

    def __init__(self, own_directory: Path | None = None) -> None:
        if own_directory and not own_directory.is_dir():
            raise UsageError(f"--jobs: {own_directory} is not a directory.")
        self.declarations: dict[str, Declaration] = {}
        self.series: dict[str, Series] = {}
        self.scales: dict[str, dict[str, str]] = {scale: {} for scale in SCALES}
        for directory in filter(None, (paths.JOBS, own_directory)):
            for declaration in map(_declaration, directory.glob("*.experiment")):
                self.declarations[declaration.id] = declaration
            if (directory / "series.ini").exists():
                self.series.update(_series(directory / "series.ini"))
            if (directory / "scales.ini").exists():
                for scale, settings in _read_ini(directory / "scales.ini").items():
                    self.scales.setdefault(scale, {}).update(settings)

    def select(
        self, only: Sequence[str] = (), *, everything: bool = False, clock: str | None = None
    ) -> list[Declaration]:
        """With a clock, only the experiments that can run on it."""
        known = [self.declarations[name] for name in sorted(self.declarations)]
        names = {each.id: {each.id, *each.words("also", "")} for each in known}
        for name in only:
            if not any(name in aliases for aliases in names.values()):
                raise UsageError(f"there is no experiment {name!r}. There are: {', '.join(names)}.")
        able = [each for each in known if clock in (None, *each.clocks)]
        if not only:
            switch = ("in_all", "yes") if everything else ("default", "no")
            return [each for each in able if each.switch(*switch)]
        chosen = [each for each in known if names[each.id] & set(only)]
        for each in chosen:
            if each not in able:
                raise UsageError(f"the experiment {each.id} {_NEEDS[each.clocks[0]]}.")
        return chosen

    def resolve(
        self,
        declaration: Declaration,
        scale: str,
        repeats: int | None = None,
        clock: str | None = None,
    ) -> tuple[Experiment, list[Point]]:
        clock = clock or declaration.clocks[0]
        experiment, points = self._at(replace(declaration, scale=scale), clock, repeats)
        published = self._at(declaration, declaration.clocks[0])
        experiment.differences[:0] = _differences(published, (experiment, points))
        return experiment, points + controls(experiment, points)

    def _chosen_series(self, declared: Declaration) -> dict[str, Series]:
        names = declared.choices("series", list(self.series))
        chosen = {}
        for name in names:
            series = self.series[name]
            # The kernel's driver against a polled one would show the cost of interrupts.
            alike = [
                other
                for other in names
                if (self.series[other].driver == binding.KERNEL)
                == (series.driver == binding.KERNEL)
            ]
            wishes = (series.baseline, declared.get("baseline", "none"))
            baseline = next((wish for wish in wishes if wish in alike and wish != name), None)
            chosen[name] = replace(series, baseline=baseline)
        return chosen

    def _experiment(self, declared: Declaration, jobs: dict[str, Options]) -> Experiment:
        metrics = declared.choices("metric", list(METRICS))
        if len(metrics) not in (1, len(jobs)):
            raise declared.error(f"`metric` takes one name, or one for each of {len(jobs)} jobs")
        metric_of = dict(zip(jobs, metrics * len(jobs), strict=False))
        plot = declared.choices("plot", PLOTS)[0]
        sweep = declared.get("sweep", "") or None
        if bool(sweep) != (plot in ("lines", "iotlb")):
            raise declared.error("the plots `lines` and `iotlb` need a `sweep`; others take none")
        switches = {key: declared.switch(key) for key in _SWITCHES}
        switches["exact_latency"] |= plot in ("distribution", "iotlb")
        return Experiment(
            title=declared.get("title"),
            plot=plot,
            panels={
                name: Panel(jobs[name].get("description", name), metric_of[name])
                for name in declared.choices("panels", list(jobs), " ".join(jobs))
            },
            series=self._chosen_series(declared),
            sweep=sweep,
            values=[*declared.numbers("values")] if sweep else [],
            tolerance=declared.numbers("tolerance")[0] if declared.get("tolerance", "") else None,
            note=declared.get("note", ""),
            **switches,  # type: ignore[arg-type]
        )

    def _at(
        self, declared: Declaration, clock: str, repeats: int | None = None
    ) -> tuple[Experiment, list[Point]]:
        jobs = jobfile.read(declared.path.parent / declared.get("job"))
        experiment, scale = self._experiment(declared, jobs), self.scales[declared.scale]
        limits = _options(scale.get("at_most", "")) | _options(declared.get("at_most", ""))
        fewest = declared.numbers("repeats", scale["repeats"])[0]
        if clock == INSTRUCTIONS:
            scale = scale | self.scales[INSTRUCTIONS]
            ceilings = _options(scale["at_most"])
            limits = ceilings | jobfile.capped(limits, ceilings)
            fewest = min(fewest, int(scale["repeats"]))
        elif not repeats and scale.get("precision"):
            wish = declared.checked("precision", scale["precision"], percentage)
            experiment.precision = percentage(wish)
        experiment.clock = clock
        for each in experiment.panels.values():
            # fio's buckets are up to 1.6% wide, which is coarse on that clock.
            if clock == INSTRUCTIONS and each.metric == "median" and not experiment.exact_latency:
                each.metric = "kiops"
        experiment.turn = declared.checked("turn", scale["turn"], jobfile.duration)
        drives = declared.numbers("drives", "1")[0]
        points = []
        for panel in experiment.panels:
            job = {key: value for key, value in jobs[panel].items() if key not in _OWN_OPTIONS}
            if not {"runtime", "number_ios"} & set(job):
                raise declared.error(f"the job [{panel}] needs runtime= or number_ios=")
            shortened = jobfile.capped(job, limits)
            _note_changes(experiment, panel, job, shortened)
            shortened, blocks = in_blocks(shortened, scale)
            # The scale's own number is one of rounds, however long the job is.
            asked = repeats or (fewest if declared.get("repeats", "") else 1)
            rounds = max(asked * blocks, repeats or fewest)
            for name, series in experiment.series.items():
                options = shortened | series.options
                if series.driver == binding.KERNEL:
                    options = jobfile.for_kernel(options)
                point = Point(declared.id, panel, name, None, options, rounds, drives=drives)
                points += [at(point, experiment, x) for x in experiment.values] or [point]
        return experiment, points


def in_blocks(job: Options, scale: Mapping[str, str]) -> tuple[Options, int]:
    """A long job as several short ones that add up to it, each after a warm-up.

    Short blocks keep series that cannot take turns close in time, and per-I/O logs small.
    """
    if job.get("time_based", "0") == "0" or "runtime" not in job:
        return job, 1
    if not jobfile.duration(job.get("ramp_time", "0")):
        job = job | {"ramp_time": scale["warm_up"]}
    runtime = jobfile.duration(job["runtime"])
    blocks = math.ceil(runtime / jobfile.duration(scale["block"]))
    if blocks <= 1:
        return job, 1
    return job | {"runtime": f"{math.ceil(runtime * 1000 / blocks)}ms"}, blocks


def _note_changes(experiment: Experiment, panel: str, job: Options, shortened: Options) -> None:
    for key, value in shortened.items():
        change = f"{key} is {value}, not {job[key]}"
        if value == job[key] or key in jobfile.swept({}, experiment.sweep or "", 1):
            continue
        if change not in experiment.differences:
            experiment.differences.append(change)
        if key in ("numjobs", "iodepth", "bs"):
            # A title names the workload, so it must not outlive a change to that.
            experiment.panels[panel].title += f" (here {key}={value})"


def at(point: Point, experiment: Experiment, x: int | str) -> Point:
    """The same job at another value of the sweep."""
    options = jobfile.swept(point.options, experiment.sweep or "", x)
    return replace(point, x=x, options=options, limits=dict(point.limits))


def _differences(
    published: tuple[Experiment, list[Point]], scaled: tuple[Experiment, list[Point]]
) -> Iterator[str]:
    (full, full_points), (ours, points) = published, scaled
    for name in ("panels", "series", "values"):
        what = f"{full.sweep} =" if name == "values" else f"the {name}"
        for verb, having, lacking in (("leaves out", full, ours), ("adds", ours, full)):
            if items := [
                item for item in getattr(having, name) if item not in getattr(lacking, name)
            ]:
                yield f"{verb} {what} {', '.join(map(str, items))}"
    if points[0].rounds != full_points[0].rounds:
        yield f"has at least {points[0].rounds} round(s), not {full_points[0].rounds}"
    if full.counters and not ours.counters:
        yield "does not count IOTLB events"
