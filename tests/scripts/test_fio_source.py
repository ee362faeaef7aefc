"""Finding the headers of a fio that no package installed."""

import tarfile

import pytest

from vfio_nvme import fio_source
from vfio_nvme.errors import ToolError


def script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


@pytest.fixture
def releases(tmp_path, monkeypatch):
    """A directory with the tarball of release 3.99, laid out as upstream's are."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    tree = tmp_path / "fio-fio-3.99"
    tree.mkdir()
    script(tree / "configure", 'echo "$@" >config-host.h')
    with tarfile.open(tmp_path / "fio-3.99.tar.gz", "w:gz") as tarball:
        tarball.add(tree, tree.name)
    return tmp_path


def find(releases, version):
    return fio_source.find(script(releases / "fio", f"echo {version}"), releases.as_uri())


def test_a_release_is_downloaded_and_configured_once(releases):
    tree = find(releases, "fio-3.99")
    assert (tree / "config-host.h").read_text() == "--disable-numa\n"
    (releases / "fio-3.99.tar.gz").unlink()
    assert find(releases, "fio-3.99") == tree


def test_a_failed_download_names_the_way_out_and_is_tried_again(releases):
    with pytest.raises(ToolError, match=r"cannot download .*fio-3.98.tar.gz.*FIO_SOURCE_DIR"):
        find(releases, "fio-3.98")
    (releases / "fio-3.99.tar.gz").rename(releases / "fio-3.98.tar.gz")
    assert (find(releases, "fio-3.98") / "config-host.h").exists()


def test_a_build_between_releases_is_not_guessed_at(releases):
    with pytest.raises(ToolError, match="fio-3.99-5-gabc, not a release"):
        find(releases, "fio-3.99-5-gabc")
