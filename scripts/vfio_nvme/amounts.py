"""Sizes and times as people write them."""


def amount(count: float) -> str:
    if count < 1 << 20:
        return f"{count / 1024:.0f} KiB"
    for unit, shift in (("TiB", 40), ("GiB", 30)):
        if count >= 1 << shift:
            return f"{count / (1 << shift):.1f} {unit}"
    return f"{count / (1 << 20):.0f} MiB"


def time_span(seconds: float) -> str:
    if seconds >= 5400:
        return f"{seconds / 3600:.1f} h"
    return f"{seconds / 60:.0f} min" if seconds >= 90 else f"{seconds:.0f} s"
