"""Which release and commit this is. Installation runs it in the checkout, and keeps the answer."""

import json
import re
from contextlib import suppress
from dataclasses import asdict, dataclass

from . import paths, process
from .errors import ToolError


@dataclass(frozen=True)
class Version:
    release: str
    # None for source that did not come with its history.
    commit: str | None

    def __str__(self) -> str:
        return f"fio-vfio-nvme {self.release} (commit {self.commit or 'unknown'})"


def _commit() -> str | None:
    if (paths.ROOT / ".git").exists():
        with suppress(ToolError):
            # The checkout's owner and the root who runs this often differ.
            git = ("git", "-c", f"safe.directory={paths.ROOT}", "-C", paths.ROOT)
            return process.run(*git, "rev-parse", "--short=12", "HEAD").strip()
    return None


def current() -> Version:
    if paths.INSTALLED:
        return Version(**json.loads((paths.ROOT / "version.json").read_bytes()))
    project = (paths.ROOT / "CMakeLists.txt").read_text(encoding="utf-8")
    (release,) = re.findall(r"(?m)^project\(\S+ VERSION (\S+)", project)
    return Version(release, _commit())


if __name__ == "__main__":
    print(json.dumps(asdict(current())))
