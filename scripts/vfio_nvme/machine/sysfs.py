"""The kernel's files, below a root that tests replace."""

from pathlib import Path

from ..errors import ToolError

ROOT = Path("/")


def path(name: str) -> Path:
    return ROOT / name.lstrip("/")


def read(file: Path) -> str | None:
    """None where the kernel has no such file, or no value for it."""
    try:
        return file.read_text("utf-8", "replace").strip()
    except OSError:
        return None


def number(file: Path, default: int = 0) -> int:
    text = read(file)
    return int(text) if text and text.lstrip("-").isdigit() else default


def write(file: Path, value: object) -> None:
    try:
        with file.open("wb", buffering=0) as attribute:
            attribute.write(f"{value}\n".encode())
    except OSError as error:
        raise ToolError(f"cannot write '{value}' to {file}: {error.strerror}.") from None


def link_name(link: Path) -> str | None:
    return link.readlink().name if link.is_symlink() else None


def mount_points(file_system: str) -> list[Path]:
    mounts = [line.split() for line in (read(path("/proc/mounts")) or "").splitlines()]
    return [path(place) for _, place, kind, *_ in mounts if kind == file_system]


def cpu_list(text: str | None) -> list[int]:
    """The numbers in a list like 0-3,8."""
    spans = [part.partition("-") for part in (text or "").split(",") if part]
    return [cpu for first, _, last in spans for cpu in range(int(first), int(last or first) + 1)]


def field(file: Path, name: str) -> str | None:
    """A value from a file of `name: value` lines, such as /proc/meminfo."""
    for line in (read(file) or "").splitlines():
        key, _, value = line.partition(":")
        if key.strip() == name:
            return value.strip()
    return None
