"""fio job files, and what their options mean for planning."""

import re
from collections.abc import Iterable, Mapping
from pathlib import Path

from ..errors import UsageError

Options = dict[str, str]

_ENGINE_OPTION = re.compile(
    r"(iommu|dma|lazy)_.*|map_batch|sq_doorbell|nsid|queue_size|io_timeout|jobs_per_queue"
)
_TIME_UNITS = {"us": 1e-6, "ms": 1e-3, "s": 1, "": 1, "m": 60, "h": 3600}
# fio's other names for options that planning reads.
_ALIASES = {"readwrite": "rw", "blocksize": "bs", "timeout": "runtime"}
_SMALL_PAGE = 4096


def read_text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig")
    except (OSError, UnicodeError) as error:
        raise UsageError(f"cannot read {path}: {getattr(error, 'strerror', error)}.") from None


def read(path: Path) -> dict[str, Options]:
    """Each job's options, with those of [global] filled in."""
    shared: Options = {}
    jobs: dict[str, Options] = {}
    section = None
    for number, raw in enumerate(read_text(path).splitlines(), start=1):
        line = re.sub("[;#].*", "", raw).strip()
        if heading := re.fullmatch(r"\[([\w.-]+)\]", line):
            is_global = heading[1] == "global"
            section = shared if is_global else jobs.setdefault(heading[1], dict(shared))
        elif (option := re.fullmatch(r"(\w[\w-]*)\s*(?:=\s*(.*))?", line)) and section is not None:
            section[_ALIASES.get(option[1], option[1])] = option[2] or "1"
        elif line:
            raise UsageError(f"{path}, line {number}: {line!r} is no [job] and no job's option.")
    if not jobs:
        raise UsageError(f"{path} has no job.")
    return jobs


def render(jobs: Iterable[tuple[str, Mapping[str, str]]]) -> str:
    return "\n".join(
        f"[{name}]\n" + "".join(f"{key}={value}\n" for key, value in options.items())
        for name, options in jobs
    )


def byte_count(text: str) -> int:
    found = re.fullmatch(r"(\d+)([kmgt]?)b?", text.lower())
    if not found:
        raise UsageError(f"{text!r} is not a size that the runner can plan with, such as 4k.")
    return int(found[1]) << 10 * " kmgt".index(found[2] or " ")


def duration(text: str) -> float:
    found = re.fullmatch(r"(\d+)(us|ms|s|m|h|)", text.lower())
    if not found:
        raise UsageError(f"{text!r} is not a time that the runner can plan with, such as 60s.")
    return int(found[1]) * _TIME_UNITS[found[2]]


def capped(options: Options, limits: Options) -> Options:
    def amount(name: str, text: str) -> float:
        return duration(text) if name.endswith("time") else byte_count(text)

    return options | {
        name: limit
        for name, limit in limits.items()
        if name in options and amount(name, options[name]) > amount(name, limit)
    }


def for_kernel(options: Options) -> Options:
    kept = {key: value for key, value in options.items() if not _ENGINE_OPTION.fullmatch(key)}
    own_engine = options.get("ioengine", "vfio-nvme")
    return kept | {"ioengine": "libaio" if own_engine == "vfio-nvme" else own_engine, "direct": "1"}


def swept(options: Options, sweep: str, value: int | str) -> Options:
    """The options at one value of a sweep: over a fio option, `pages` or `translations`."""
    if sweep == "pages":
        page = byte_count(page_size(options))
        return options | {"dma_pool_stride": str(page), "dma_pool_size": str(int(value) * page)}
    if sweep != "translations":
        return options | {sweep: str(value)}
    if options.get("iommu_mode", "static") == "static":
        return options | {"dma_aliases": str(value)}
    return options | {"dma_aliases": "0", "dma_pool_size": str(int(value) * _SMALL_PAGE)}


def page_size(options: Options) -> str:
    return options.get("dma_page_size", "2m" if options.get("iommu_mode") == "none" else "4k")


def block_bytes(options: Options) -> int:
    return byte_count(options.get("bs", "4k"))


def pages_per_io(options: Options) -> int:
    return -(-block_bytes(options) // _SMALL_PAGE)


def threads(options: Options) -> int:
    return byte_count(options.get("numjobs", "1"))


def depth(options: Options) -> int:
    return byte_count(options.get("iodepth", "1"))


def pool_bytes(options: Options) -> int:
    by_depth = (depth(options) + 1) * pages_per_io(options) * _SMALL_PAGE
    return byte_count(options.get("dma_pool_size", "0")) or by_depth


def _pattern(options: Options) -> str:
    return options.get("rw", "read").partition(":")[0].removeprefix("rand")


def writes(options: Options) -> bool:
    return _pattern(options) != "read"


def reads(options: Options) -> bool:
    return _pattern(options) in ("read", "rw", "readwrite")
