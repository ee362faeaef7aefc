"""Reading fio's JSON and the engine's stats, and flattening them into rows with rows.jq."""

import gzip
import json
import re
import subprocess
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..errors import ToolError, UsageError

RAW, FIO, STATS = "raw", "fio.json", "stats.jsonl"

Row = dict[str, Any]
_FILTER = Path(__file__).with_name("rows.jq")


def damaged(path: Path, what: str) -> UsageError:
    advice = f" Remove {path.parent} to measure it again." if path.parent.parent.name == RAW else ""
    return UsageError(f"{path} is truncated, or is not {what}.{advice}")


def read_text(path: Path) -> str:
    """A file's text; also from PATH.gz, since archived runs may be compressed."""
    packed = path.with_name(path.name + ".gz")
    path = packed if packed.exists() and not path.exists() else path
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    try:
        data = gzip.decompress(data) if path.suffix == ".gz" else data
    except (OSError, EOFError, zlib.error):
        raise damaged(path, "a gzip file") from None
    utf16 = data.startswith((b"\xff\xfe", b"\xfe\xff"))
    return data.decode("utf-16" if utf16 else "utf-8-sig", errors="replace")


def read_fio(path: Path) -> dict[str, Any]:
    """fio's JSON, which fio may put behind warnings or a server's greeting."""
    text = read_text(path)
    for start in re.finditer(r"(?m)^\{", text):
        try:
            report: dict[str, Any] = json.JSONDecoder().raw_decode(text, start.start())[0]
        except ValueError:
            continue
        if "fio version" in report:
            return report
    raise damaged(path, "fio's JSON output")


def read_output(batch: Path) -> tuple[Path, dict[str, Any]]:
    """The jq filter's input for a batch, with the file to blame if it fails."""
    stats = batch / STATS
    try:
        lines = (
            [json.loads(line) for line in read_text(stats).splitlines()] if stats.exists() else []
        )
        if not all(line["schema"] == 1 for line in lines):
            raise ValueError
    except (ValueError, KeyError, TypeError):
        raise damaged(stats, "the engine's stats") from None
    return batch / FIO, {"fio": read_fio(batch / FIO), "stats": lines}


def rows(outputs: Sequence[tuple[Path, dict[str, Any]]]) -> list[list[Row]]:
    """Each output's rows, from one jq process."""
    if not outputs:
        return []
    program = f"try ({_FILTER.read_text()}\n) catch null"
    text = "".join(json.dumps(output) + "\n" for _, output in outputs)
    try:
        done = subprocess.run(["jq", "-c", program], input=text.encode(), capture_output=True)
    except FileNotFoundError:
        raise ToolError("jq is not installed.") from None
    if done.returncode != 0:
        raise ToolError(f"jq failed: {done.stderr.decode(errors='replace')}")
    results = [json.loads(line) for line in done.stdout.splitlines()]
    for (path, _), result in zip(outputs, results, strict=True):
        if not result:
            raise damaged(path, "fio's JSON output with jobs in it")
    return results
