"""Reading `pages,median_ns` as people and spreadsheets save it."""

import csv
import io
import math
import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from ..errors import UsageError

_DELIMITERS = (",", ";", "\t", "|", " ")
_PAGES, _MEDIAN, _SERIES = "pages", "medianns", "series"
_SHORTEST_PLAUSIBLE_NS = 100
# One mark before exactly three digits is a decimal mark in some locales and grouping in others.
_AMBIGUOUS = re.compile(r"[1-9]\d{0,2}[.,]\d{3}")
# Not a spreadsheet's error, such as #DIV/0! or #N/A.
_COMMENT = re.compile(r"#(?![A-Z/0]+[!?]?$)")
_OTHER_MARK = {".": ",", ",": "."}


@dataclass(frozen=True)
class _Row:
    line: int
    pages: str
    median: str
    series: str


def _decoded(path: Path) -> str:
    try:
        data = path.read_bytes()
    except OSError as error:
        raise UsageError(f"cannot read {path}: {error.strerror}.") from None
    if data.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        raise UsageError(f"{path} is a workbook. Save the sheet as CSV.")
    if data.startswith((b"\xff\xfe", b"\xfe\xff")):
        return data.decode("utf-16", errors="replace")
    if b"\0" in data[:2]:
        return data.decode("utf-16-le" if data[0] else "utf-16-be", errors="replace")
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError:
        return data.decode("cp1252", errors="replace")


def _records(text: str, delimiter: str) -> Iterator[tuple[int, list[str]]]:
    reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        cells = [cell.strip().strip("\x1a\ufeff\u200b") for cell in cells]
        if any(cells):
            yield reader.line_num, cells


def _names(cells: Sequence[str]) -> list[str]:
    return [re.sub(r"[\W_]", "", cell.lower()) for cell in cells]


def _table(path: Path, text: str) -> tuple[str, list[str], list[tuple[int, list[str]]]]:
    """The delimiter, the header's names, and the rows below it."""
    for delimiter in _DELIMITERS:
        try:
            records = list(_records(text, delimiter))
        except csv.Error as error:
            raise UsageError(f"{path} is not a CSV file: {error}.") from None
        for index, (_, cells) in enumerate(records):
            if {_PAGES, _MEDIAN} <= set(names := _names(cells)):
                rows = [
                    (line, cells)
                    for line, cells in records[index:]
                    if _names(cells) != names and not _COMMENT.match(cells[0])
                ]
                return delimiter, names, rows
    raise UsageError(f"{path} has no header line with the columns pages and median_ns.")


def _bare(cell: str) -> str:
    """Without a spreadsheet's text marks, a unit, or grouping by spaces and apostrophes."""
    cell = re.sub(r'^="(.*)"$|^\'(.*)', lambda found: found[1] or found[2] or "", cell)
    return re.sub(r"(?<=\d)[\s'\u2019](?=\d{3}(\D|$))|\s*ns$", "", cell)


def _rows(path: Path, text: str) -> tuple[str, list[_Row]]:
    delimiter, names, records = _table(path, text)
    if names.count(_PAGES) > 1 or names.count(_MEDIAN) > 1:
        raise UsageError(f"{path} has more than one column named pages or median_ns.")
    rows = []
    for line, cells in records:
        if any(cells[len(names) :]):
            raise UsageError(
                f"{path}, line {line}: more cells than the header has. "
                f"Put numbers that contain {delimiter!r} in quotes."
            )
        named = dict(zip(names, cells, strict=False))
        pages, median = (_bare(named.get(name, "")) for name in (_PAGES, _MEDIAN))
        rows.append(_Row(line, pages, median, named.get(_SERIES, "")))
    return delimiter, rows


def _decimal_mark(path: Path, delimiter: str, rows: Sequence[_Row]) -> str:
    for row in rows:
        for cell in (row.pages, row.median):
            marks = re.findall("[.,]", cell)
            if len(marks) > 1 and len(set(marks)) == 1:
                return _OTHER_MARK[marks[0]]
            if marks and not _AMBIGUOUS.fullmatch(cell):
                return str(marks[-1])
        # Pages are whole, so in 1.024 the mark groups.
        if _AMBIGUOUS.fullmatch(row.pages) and not row.pages.endswith("000"):
            return _OTHER_MARK[row.pages[-4]]
    for row in rows:
        if delimiter != "," and (
            cells := list(filter(_AMBIGUOUS.fullmatch, (row.median, row.pages)))
        ):
            raise UsageError(
                f"{path}, line {row.line}: the mark in {cells[0]} could be decimal or grouping. "
                "Say which mark is decimal: --decimal . or --decimal ,"
            )
    return "."


def _number(path: Path, line: int, name: str, cell: str, decimal: str) -> float:
    mark, group = re.escape(decimal), re.escape(_OTHER_MARK[decimal])
    pattern = rf"\+?(\d+|\d{{1,3}}({group}\d{{2,3}})*{group}\d{{3}})({mark}\d*)?([eE][-+]?\d+)?"
    value = 0.0
    if re.fullmatch(pattern, cell):
        value = float(cell.replace(_OTHER_MARK[decimal], "").replace(decimal, "."))
    if not 0 < value < 1e15 or (name == "pages" and value != math.floor(value)):
        kind = "whole number" if name == "pages" else "number"
        raise UsageError(f"{path}, line {line}: {name} is {cell!r}, not a {kind} above 0.")
    return value


def _one_series(path: Path, rows: list[_Row], wanted: str | None) -> list[_Row]:
    names = list(dict.fromkeys(row.series for row in rows))
    if wanted is None and len(names) <= 1:
        return rows
    if wanted not in names:
        listed = ", ".join(map(repr, names))
        raise UsageError(f"{path} has the series {listed}. Choose one of them with --series.")
    return [row for row in rows if row.series == wanted]


def read(
    path: Path, series: str | None = None, decimal: str | None = None
) -> dict[int, list[float]]:
    delimiter, rows = _rows(path, unicodedata.normalize("NFKC", _decoded(path)))
    rows = _one_series(path, rows, series)
    decimal = decimal or _decimal_mark(path, delimiter, rows)
    medians: dict[int, list[float]] = {}
    for row in rows:
        pages = int(_number(path, row.line, "pages", row.pages, decimal))
        medians.setdefault(pages, []).append(
            _number(path, row.line, "median_ns", row.median, decimal)
        )
    if (
        medians
        and (longest := max(max(each) for each in medians.values())) < _SHORTEST_PLAUSIBLE_NS
    ):
        raise UsageError(
            f"{path}: no median_ns is above {longest:g}, which no I/O is in nanoseconds. "
            "Convert the column, or if its mark groups thousands, name the other with --decimal."
        )
    return medians
