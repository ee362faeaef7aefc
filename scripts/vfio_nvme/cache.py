"""Downloads and builds, kept under the user's cache directory and keyed by their inputs."""

import fcntl
import hashlib
import os
import shutil
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path


def directory() -> Path:
    base = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
    path = Path(base).absolute() / "fio-vfio-nvme"
    path.mkdir(parents=True, exist_ok=True)
    return path


@contextmanager
def locked(name: str) -> Iterator[None]:
    with (directory() / f"{name}.lock").open("wb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        yield


def building_in(build: Path) -> AbstractContextManager[None]:
    """One build at a time in a directory. Other checkouts need not wait for it."""
    return locked(f"build-{hashlib.sha256(bytes(build)).hexdigest()[:12]}")


def entry(name: str, inputs: Sequence[str], make: Callable[[Path], None]) -> Path:
    """Return the directory that `make` fills, made at most once for these inputs."""
    digest = hashlib.sha256("\0".join(inputs).encode()).hexdigest()[:12]
    path = directory() / f"{name}-{digest}"
    with locked(name):
        if not path.is_dir():
            # An interrupted build must never look finished.
            partial = path.with_name(f"{path.name}.partial")
            shutil.rmtree(partial, ignore_errors=True)
            partial.mkdir()
            make(partial)
            partial.rename(path)
    return path
