"""The axes of a plot: their limits, their ticks, and where a sweep's values go."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

import numpy as np

from ..tables import printable
from . import words
from .intervals import Estimate

# Matplotlib has no type information in the versions that distributions ship.
Axes = Any

# An axis of changes that spans more percent than this is stretched around zero, where it is
# linear for about _LINEAR percent. An effect of 2% then shows beside one of 200%.
_STRETCH_BEYOND, _LINEAR = 30, 2.5
# The ticks that fit, by how long the stretched axis is.
_TICKS = (
    (5.2, (2, 5, 10, 20, 50)),
    (8.5, (2, 10, 50, 200, 1000)),
    (np.inf, (10, 100, 1000, 10_000)),
)
# An interval from two rounds can be huge. It ends in an arrow instead of flattening the data.
_MOST_REACH = 2.5
_MOST_TICKS, _AXIS_CHARACTERS = 12, 41


def _stretch(percent: Any) -> Any:
    return np.arcsinh(np.asarray(percent) / _LINEAR)


def _unstretch(position: Any) -> Any:
    return _LINEAR * np.sinh(np.clip(position, -50, 50))


@dataclass(frozen=True)
class Scale:
    """The axis of values that a figure's panels share."""

    low: float
    high: float
    # Intervals are drawn up to here, a little inside the axis.
    reach: tuple[float, float]
    stretched: bool = False

    def apply(self, axes: Axes, which: str) -> None:
        if self.stretched:
            getattr(axes, f"set_{which}scale")("function", functions=(_stretch, _unstretch))
            # Labels lie closer on an upright axis.
            length = (_stretch(self.high) - _stretch(self.low)) * (0.6 if which == "y" else 1)
            sizes = next(sizes for most, sizes in _TICKS if length <= most)
            ticks = [0, *(sign * tick for tick in sizes for sign in (-1, 1))]
            ticks = sorted(tick for tick in ticks if max(self.low, -100) <= tick <= self.high)
            labels = [f"{tick:+}".replace("-", "−") if tick else "0" for tick in ticks]
            getattr(axes, f"set_{which}ticks")(ticks, labels)
        else:
            axes.locator_params(axis=which, nbins=4 if which == "x" else 6, steps=[1, 2, 5, 10])
        getattr(axes, f"set_{which}lim")(self.low, self.high)


def _ends(estimates: Sequence[Estimate]) -> list[float]:
    return [end for e in estimates for end in (e.value, e.low, e.high) if end is not None]


def from_zero(estimates: Sequence[Estimate], at_least: float = 0) -> Scale:
    most = max([at_least, *(each.value for each in estimates)]) or 1
    top = min(max([most, *_ends(estimates)]), _MOST_REACH * most)
    return Scale(0, 1.06 * top, (0, top))


def around(estimates: Sequence[Estimate]) -> Scale:
    """For a step of a few percent, which an axis from zero would hide."""
    if not estimates:
        return from_zero(estimates)
    top = from_zero(estimates).reach[1]
    bottom = min(_ends(estimates))
    margin = max(0.06 * (top - bottom), 0.005 * top)
    return Scale(max(0, bottom - margin), top + margin, (bottom, top))


def of_changes(estimates: Sequence[Estimate], *, may_stretch: bool) -> Scale:
    most = max([200, *(each.value for each in estimates)])
    ends = [-1, 1, *_ends(estimates)]
    bottom, top = min(ends), min(max(ends), _MOST_REACH * most)
    if top - bottom <= _STRETCH_BEYOND or not may_stretch:
        margin = 0.06 * (top - bottom)
        return Scale(bottom - margin, top + margin, (bottom, top))
    margin = 0.05 * (_stretch(top) - _stretch(bottom))
    low, high = _unstretch(_stretch(bottom) - margin), _unstretch(_stretch(top) + margin)
    return Scale(float(low), float(high), (bottom, top), stretched=True)


def place_sweep(
    axes: Axes, sweep: str, declared: Sequence[int | str], measured: Sequence[words.Value]
) -> dict[words.Value, float]:
    """Set the x axis up, and return each value's position on it."""
    every = list(dict.fromkeys([*declared, *measured]))
    numbers = sorted(value for value in every if isinstance(value, int))
    ordered: list[words.Value] = [*numbers, *(value for value in every if isinstance(value, str))]
    numeric = len(numbers) == len(every) > 1
    positions: dict[words.Value, float] = {value: value for value in numbers}
    gaps = [b - a for a, b in pairwise(sorted(x for x in declared if isinstance(x, int)))]
    even = numeric and min(gaps, default=0) * 12 >= numbers[-1] - numbers[0]
    if numeric and numbers[0] > 0 and not (even and len(set(gaps)) == 1):
        axes.set_xscale("log", base=2)
        room = (numbers[-1] / numbers[0]) ** 0.06
        axes.set_xlim(numbers[0] / room, numbers[-1] * room)
    elif even:
        room = 0.06 * (numbers[-1] - numbers[0])
        axes.set_xlim(numbers[0] - room, numbers[-1] + room)
    else:
        positions = {value: index for index, value in enumerate(ordered)}
        axes.set_xlim(-0.5, len(ordered) - 0.5)
    ticks = [value for value in ordered if value in declared]
    labels = [words.sweep_value(sweep, value) for value in ticks]
    step = -(-len(ticks) // _MOST_TICKS) if numeric else 1
    # Each tick's place on the axis, in characters.
    along = axes.transScale + axes.transLimits
    places = [_AXIS_CHARACTERS * along.transform((positions[value], 1))[0] for value in ticks]
    crowded = any(
        right - left < (len(first) + len(second)) / 2 + 0.5
        for (left, first), (right, second) in pairwise(
            zip(places[::step], labels[::step], strict=True)
        )
    )
    slanted = {"rotation": 40, "ha": "right", "rotation_mode": "anchor"} if crowded else {}
    axes.set_xticks([positions[value] for value in ticks[::step]], labels[::step], **slanted)
    axes.minorticks_off()
    axes.set_xlabel(plain(words.sweep_axis(sweep)))
    return positions


def plain(text: str) -> str:
    """Matplotlib reads $...$ as mathematics."""
    return printable(text).replace("$", r"\$")
