"""Finding the engine, and building it from a checkout."""

import os
from pathlib import Path

from . import cache, paths
from .process import run, say

ENGINE_DIR_VARIABLE = "VFIO_NVME_ENGINE_DIR"


def engine_directory() -> Path:
    """Return the directory with an up-to-date `vfio-nvme`, for LD_LIBRARY_PATH."""
    chosen = os.environ.get(ENGINE_DIR_VARIABLE)
    if chosen:
        return Path(chosen).absolute()
    if paths.INSTALLED:
        return paths.installed_engine_directory()
    directory = paths.ROOT / "build"
    with cache.building_in(directory):
        if not (directory / "vfio-nvme").exists():
            say("building the engine")
            run("cmake", "-S", paths.ROOT, "-B", directory)
        run("cmake", "--build", directory, "--parallel", str(os.cpu_count() or 1))
    return directory
