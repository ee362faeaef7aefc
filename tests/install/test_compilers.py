"""The engine compiles without a warning under clang, and for arm64. The other tests use gcc."""

import os

import pytest

from vfio_nvme import paths
from vfio_nvme.process import run

ARM64 = ("-DCMAKE_SYSTEM_NAME=Linux", "-DCMAKE_SYSTEM_PROCESSOR=aarch64")


@pytest.mark.parametrize(
    ("compiler", "options", "evidence"),
    [("clang", (), "clang version"), ("aarch64-linux-gnu-gcc", ARM64, "AArch64")],
)
def test_the_build_is_clean(tmp_path, compiler, options, evidence):
    # Optimizing would double the time, and the native build has the warnings that it brings.
    flags = ("-DCMAKE_BUILD_TYPE=None", "-DCMAKE_C_FLAGS=-Werror")
    run(
        "cmake",
        "-S",
        paths.ROOT,
        "-B",
        tmp_path,
        f"-DCMAKE_C_COMPILER={compiler}",
        *flags,
        *options,
    )
    run("cmake", "--build", tmp_path, "--parallel", str(len(os.sched_getaffinity(0))))
    assert evidence in run(
        "readelf", "--file-header", "--string-dump=.comment", tmp_path / "vfio-nvme"
    )
