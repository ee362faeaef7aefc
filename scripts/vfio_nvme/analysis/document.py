"""A report as a list of blocks, and those blocks as HTML or Markdown. All text is escaped here."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from ..tables import Table, markdown_text, printable
from .figures import Picture
from .phrases import Finding

_STYLE = Path(__file__).with_name("report.css")


@dataclass(frozen=True)
class Heading:
    text: str
    level: int = 2


@dataclass(frozen=True)
class Paragraph:
    text: str
    # A class of report.css.
    kind: str = ""


@dataclass(frozen=True)
class Findings:
    items: Sequence[Finding]


@dataclass(frozen=True)
class Folded:
    """Opened and closed by a click in a browser."""

    title: str
    blocks: Sequence["Block"]
    open: bool = False


@dataclass(frozen=True)
class Aside:
    """Set apart from this run's own results."""

    blocks: Sequence["Block"]


Block = Heading | Paragraph | Findings | Table | Picture | Folded | Aside


def _tag(name: str, text: object, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(printable(text))}</{name}>"


def _item(finding: Finding) -> str:
    details = "".join(_tag("li", detail) for detail in finding.details)
    return f"<li>{_tag('span', finding.text)}{f'<ul>{details}</ul>' * bool(details)}</li>"


def _image(picture: Picture) -> str:
    def address(svg: bytes) -> str:
        return f"data:image/svg+xml;base64,{base64.b64encode(svg).decode()}"

    image = f'<img alt="{escape(printable(picture.title))}" src="{address(picture.svg)}">'
    if not picture.narrow_svg:
        return f"<picture class=column>{image}</picture>"
    narrow = f'<source media="(max-width: 44rem)" srcset="{address(picture.narrow_svg)}">'
    return f"<picture>{narrow}{image}</picture>"


def _html(*blocks: Block) -> str:
    return "\n".join(map(_html_block, blocks))


def _html_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return _tag(f"h{level}", text)
        case Paragraph(text, kind):
            return _tag("p", text, f' class="{kind}"' if kind else "")
        case Findings(items):
            return f"<ul class=findings>{''.join(map(_item, items))}</ul>"
        case Table(header, rows):
            lines = ["".join(_tag("th", cell) for cell in header)]
            lines += ["".join(_tag("td", cell) for cell in row) for row in rows]
            return f"<div class=table><table><tr>{'</tr><tr>'.join(lines)}</tr></table></div>"
        case Picture():
            return _image(block)
        case Folded(title, blocks, is_open):
            return f"<details{' open' * is_open}>{_tag('summary', title)}{_html(*blocks)}</details>"
        case Aside(blocks):
            return f"<aside>{_html(*blocks)}</aside>"


def html(title: str, blocks: Sequence[Block]) -> str:
    style = _STYLE.read_text(encoding="utf-8")
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{_tag('title', title)}<style>\n{style}</style></head><body>\n"
        f"{_html(Heading(title, 1), *blocks)}\n</body></html>\n"
    )


def _markdown(*blocks: Block) -> str:
    return "\n\n".join(filter(None, map(_markdown_block, blocks)))


def _markdown_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return f"{'#' * level} {markdown_text(text)}"
        case Paragraph(text, kind):
            return f"**{markdown_text(text)}**" if kind == "warning" else markdown_text(text)
        case Findings(items):
            return "\n".join(
                "\n  - ".join([f"- {markdown_text(each.text)}", *map(markdown_text, each.details)])
                for each in items
            )
        case Table():
            return block.markdown()
        case Picture(name, title):
            return f"![{markdown_text(title)}](figures/{name}.png)"
        case Folded(title, blocks):
            return _markdown(Heading(title, 3), *blocks)
        case Aside(blocks):
            return _markdown(*blocks)


def markdown(title: str, blocks: Sequence[Block]) -> str:
    return _markdown(Heading(title, 1), *blocks) + "\n"
