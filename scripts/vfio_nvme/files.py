"""Writing files whole or not at all, with errors that name the file."""

import json
import os
from pathlib import Path

from .errors import ToolError

PARTIAL = ".partial"


def write(path: Path, content: str | bytes) -> None:
    partial = path.with_name(path.name + PARTIAL)
    try:
        with partial.open("wb") as file:
            file.write(content.encode(errors="replace") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        partial.rename(path)
    except OSError as error:
        partial.unlink(missing_ok=True)
        raise ToolError(f"cannot write {path}: {error.strerror}.") from None


def write_json(path: Path, value: object) -> None:
    write(path, json.dumps(value, indent=1, ensure_ascii=False) + "\n")
