"""What can be plotted and compared."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

# On the instruction clock, the lab's guest counts one nanosecond for each instruction.
WALL, INSTRUCTIONS = "wall", "instructions"


@dataclass(frozen=True)
class Metric:
    name: str
    unit: str
    # The column of a result row, and what turns it into the unit.
    column: str
    factor: float = 1
    higher_is_better: bool = False

    @property
    def label(self) -> str:
        return f"{self.name[0].upper()}{self.name[1:]} ({self.unit})"

    def of(self, row: Mapping[str, Any]) -> float | None:
        value = row.get(self.column)
        return None if value is None else float(value) * self.factor

    def on(self, clock: str) -> "Metric":
        """The same measure on a clock. Instructions are never shown as times or rates."""
        if clock == WALL:
            return self
        if self.unit == "µs":
            return replace(self, unit="instructions", factor=1)
        return INSTRUCTIONS_PER_IO if self.higher_is_better else self


INSTRUCTIONS_PER_IO = Metric("cost of one I/O", "instructions", "instructions_per_io")
METRICS = {
    "kiops": Metric("throughput", "KIOPS", "iops", 1e-3, True),
    "kiops_per_drive": Metric("throughput per drive", "KIOPS", "iops_per_drive", 1e-3, True),
    "bandwidth": Metric("bandwidth", "MB/s", "bytes_per_second", 1e-6, True),
    "median": Metric("median latency", "µs", "median_ns", 1e-3),
    "mean": Metric("mean latency", "µs", "mean_ns", 1e-3),
    "p99": Metric("99th percentile", "µs", "p99_ns", 1e-3),
}
MAPS = Metric("maps", "per I/O", "maps_per_io")
COMMANDS = Metric("commands", "per I/O", "commands_per_io")
MISSES = Metric("IOTLB misses", "per I/O", "iotlb_misses_per_io")
INVALIDATIONS = Metric("IOTLB invalidations", "per I/O", "iotlb_invalidations_per_io")
