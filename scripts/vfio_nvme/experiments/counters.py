"""IOTLB misses and invalidations: from the IOMMU's performance counters, or QEMU's trace.

The hardware path follows the kernel's event lists for the dmar* and amd_iommu_* PMUs, and
perf-stat(1)'s CSV format. It has not been run on hardware.
"""

import json
import re
import shutil
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from ..errors import ToolError
from ..machine import sysfs

# Each quantity as a sum of events with signs. VT-d's PMU has no event for invalidations.
Formulas = Mapping[str, Mapping[str, int]]
_PMUS: dict[str, Formulas] = {
    "dmar": {"misses": {"iotlb_lookup": 1, "iotlb_hit": -1}},
    "amd_iommu": {
        "misses": {"mem_iommu_tlb_pte_mis": 1},
        "invalidations": {"cmd_processed_inv": 1},
    },
}
_QEMU_VTD: Formulas = {
    "misses": {"vtd_iotlb_page_update": 1},
    "invalidations": {f"vtd_inv_desc_iotlb_{scope}": 1 for scope in ("pages", "domain", "global")},
}
FILE = "counters.txt"


def parse_perf(text: str) -> dict[str, float]:
    """Each event's count, summed over units. An event that any unit could not count is absent."""
    counts: Counter[str] = Counter()
    uncounted = set()
    for line in text.splitlines():
        if found := re.match(r"([^,#]+),[^,]*,\w+/(\w+)/", line):
            if found[1].isdigit():
                counts[found[2]] += int(found[1])
            else:
                uncounted.add(found[2])
    return {event: count for event, count in counts.items() if event not in uncounted}


@dataclass(frozen=True)
class Source:
    name: str
    formulas: Formulas
    # The command that runs fio and leaves the counts in FILE.
    wrapper: Sequence[str]

    def totals(self, text: str) -> dict[str, float]:
        counts = json.loads(text) if text.startswith("{") else parse_perf(text)
        totals = {
            # Counters start a moment apart, so a difference can be slightly negative.
            quantity: max(0, sum(sign * counts[event] for event, sign in terms.items()))
            for quantity, terms in self.formulas.items()
            if all(event in counts for event in terms)
        }
        if not totals:
            raise ToolError(f"{self.name} counted no IOTLB event.")
        return totals

    def around(self, job: str) -> dict[str, str]:
        """In the lab: fio options that count one job's I/O alone, into the file `job`.FILE."""
        program, _, events = self.wrapper
        rest = f"{job}.{FILE} '{events}'"
        return {"exec_prerun": f"{program} --on {rest}", "exec_postrun": f"{program} --off {rest}"}


def _events(formulas: Formulas) -> list[str]:
    return [event for terms in formulas.values() for event in terms]


def find(iommu: str) -> Source | str:
    """This machine's source of counts, or why it has none."""
    if lab_count := shutil.which("lab-count"):
        if iommu != "intel":
            return "QEMU traces IOTLB events for VT-d only"
        return Source("QEMU's trace", _QEMU_VTD, (lab_count, FILE, ",".join(_events(_QEMU_VTD))))
    for prefix, formulas in _PMUS.items():
        events = [
            f"{unit.name}/{event}/"
            for unit in sorted(sysfs.path("/sys/bus/event_source/devices").glob(f"{prefix}*"))
            for event in _events(formulas)
            if (unit / "events" / event).exists()
        ]
        if events and not shutil.which("perf"):
            return "perf is not installed (Debian's linux-perf)"
        if events:
            wrapper = ("perf", "stat", "-a", "-x,", "-o", FILE, "-e", ",".join(events), "--")
            return Source(f"perf stat on {prefix}*", formulas, wrapper)
    return "the IOMMU has no performance counters"
