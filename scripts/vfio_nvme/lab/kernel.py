"""The guest's kernel: the distribution's own, one built with every VFIO route, or the user's."""

import os
import re
import shutil
from dataclasses import dataclass
from pathlib import Path

from .. import apt, cache
from ..errors import ToolError, UsageError
from ..process import run, say
from . import arm64

LARGE_PAGES = ("stock-16k", "stock-64k")
_CONFIG = Path(__file__).with_name("kernel.config")
_FIRST_WITH_DEVICE_CDEV = (6, 6)


@dataclass(frozen=True)
class Kernel:
    image: Path
    # The directory with modules.dep, unless everything is built in.
    modules: Path | None = None


def find(choice: str, modules: Path | None = None, arch: str = "x86_64") -> Kernel:
    """`choice` is `stock`, `built`, one of LARGE_PAGES, or the path of a kernel image."""
    if arch == "arm64":
        if choice == "built":
            raise UsageError("the built kernel is for x86_64 only. On arm64, use --kernel stock.")
        if choice == "stock" or choice in LARGE_PAGES:
            return _stock(arm64.archive(), "arm64", choice.removeprefix("stock"))
    elif choice in LARGE_PAGES:
        raise UsageError(f"--kernel {choice} needs --arch arm64.")
    elif choice == "stock":
        return _stock(apt.Archive(), "amd64") if apt.available() else _running()
    elif choice == "built":
        return _built()
    image = Path(choice).absolute()
    if not image.is_file():
        raise UsageError(f"--kernel takes stock, built or a kernel image; {choice} is no file.")
    if modules is not None and not (modules / "modules.dep").is_file():
        raise UsageError(
            f"{modules} has no modules.dep. Name a directory like /lib/modules/RELEASE."
        )
    return Kernel(image, modules)


def _newest(names: list[str], pattern: str) -> tuple[tuple[int, int], str] | None:
    matches = [found for name in names if (found := re.fullmatch(pattern, name))]
    return max((((int(found[1]), int(found[2])), found[0]) for found in matches), default=None)


def _stock_packages(archive: apt.Archive, architecture: str, flavour: str) -> list[str]:
    names = archive.names("linux-image-")
    newer_series = _newest(names, rf"linux-image-(\d+)\.(\d+)-{architecture}{flavour}")
    defaults = [f"linux-image-{architecture}{flavour}", f"linux-image-generic{flavour}"]
    packages = [newer_series[1]] if newer_series else [n for n in defaults if n in names][:1]
    if not packages:
        raise ToolError(
            f"the distribution has neither {' nor '.join(defaults)}. Name an image with --kernel."
        )
    for package in packages:
        depends = archive.field(package, "Depends")
        parts = re.findall(r"\blinux-(?:image|binary|modules(?:-extra)?)-\d[^\s,]*", depends)
        packages += [part for part in parts if part not in packages]
    return packages[1:]


def _stock(archive: apt.Archive, architecture: str, flavour: str = "") -> Kernel:
    packages = _stock_packages(archive, architecture, flavour)

    def make(target: Path) -> None:
        say(f"downloading {', '.join(packages)} for the lab")
        for package in packages:
            archive.unpack(package, target)
        if not (target / "lib").exists():
            (target / "lib").symlink_to("usr/lib")
        release = next((target / "lib/modules").iterdir()).name
        run(shutil.which("depmod") or "/sbin/depmod", "-b", target, release)

    root = cache.entry("stock-kernel", packages, make)
    return Kernel(next(root.glob("boot/vmlinuz-*")), next((root / "lib/modules").iterdir()))


def _running() -> Kernel:
    release = os.uname().release
    modules = Path("/lib/modules", release)
    for image in (Path(f"/boot/vmlinuz-{release}"), modules / "vmlinuz"):
        if os.access(image, os.R_OK):
            return Kernel(image, modules)
    raise ToolError(f"no readable image of Linux {release}. Name one with --kernel.")


def _built() -> Kernel:
    own_tree = os.environ.get("LINUX_SOURCE_DIR")
    if own_tree:
        tree = Path(own_tree).absolute()
        inputs = [str(tree), (tree / "Makefile").read_text("utf-8"), _CONFIG.read_text("utf-8")]
        return Kernel(cache.entry("kernel", inputs, lambda out: _compile(tree, out)) / "bzImage")
    archive = apt.Archive() if apt.available() else None
    newest = archive and _newest(archive.names("linux-source-"), r"linux-source-(\d+)\.(\d+)[.0]*")
    if not archive or not newest or newest[0] < _FIRST_WITH_DEVICE_CDEV:
        raise ToolError(
            "the built kernel needs the source of Linux 6.6 or later, and the distribution "
            "has no such package. Set LINUX_SOURCE_DIR to an unpacked tree."
        )
    package = newest[1]

    def make(target: Path) -> None:
        assert archive
        source = target / "source"
        source.mkdir()
        archive.unpack(package, source)
        tarball = next(source.glob("usr/src/**/linux-source-*.tar.*"))
        run("tar", "-xf", tarball, "--strip-components=1", "-C", source)
        _compile(source, target)
        shutil.rmtree(source)

    inputs = [package, archive.field(package, "Version"), _CONFIG.read_text("utf-8")]
    return Kernel(cache.entry("kernel", inputs, make) / "bzImage")


def _compile(source: Path, target: Path) -> None:
    say("building the lab's kernel; this takes about 18 CPU-minutes, once")
    objects = target / "objects"
    make = ("make", "-C", str(source), f"O={objects}")
    run(*make, "tinyconfig")
    with (objects / ".config").open("a", encoding="utf-8") as config:
        config.write(_CONFIG.read_text("utf-8"))
    run(*make, "olddefconfig")
    run(*make, f"-j{len(os.sched_getaffinity(0))}", "bzImage")
    (objects / "arch/x86/boot/bzImage").rename(target / "bzImage")
    (objects / ".config").rename(target / "config")
    shutil.rmtree(objects)
