"""Where the project's own files are."""

from pathlib import Path

SCRIPTS = Path(__file__).resolve().parent.parent
ROOT = SCRIPTS.parent
TOOL = SCRIPTS / "vfio-nvme"
JOBS = ROOT / "jobs"
RESULTS = ROOT / "results"


def default_runs_directory() -> Path:
    return RESULTS / "runs"
