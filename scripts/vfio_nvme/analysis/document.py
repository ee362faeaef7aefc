"""A report as a list of blocks, and those blocks as HTML or Markdown. All text is escaped here."""

import base64
from collections.abc import Sequence
from dataclasses import dataclass
from html import escape
from pathlib import Path

from ..tables import Table, markdown_text, printable
from .figures import Picture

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
class Bullets:
    items: Sequence[str]


@dataclass(frozen=True)
class Folded:
    """Closed at first in a browser."""

    title: str
    blocks: Sequence["Block"]


@dataclass(frozen=True)
class Beside:
    """Our figure, with the published result next to it."""

    picture: Picture
    published: Sequence["Block"]


Block = Heading | Paragraph | Bullets | Table | Picture | Folded | Beside


def _tag(name: str, text: object, attributes: str = "") -> str:
    return f"<{name}{attributes}>{escape(printable(text))}</{name}>"


def _html(*blocks: Block) -> str:
    return "\n".join(map(_html_block, blocks))


def _html_block(block: Block) -> str:
    match block:
        case Heading(text, level):
            return _tag(f"h{level}", text)
        case Paragraph(text, kind):
            return _tag("p", text, f' class="{kind}"' if kind else "")
        case Bullets(items):
            return f"<ul>{''.join(_tag('li', item) for item in items)}</ul>"
        case Table(header, rows):
            lines = ["".join(_tag("th", cell) for cell in header)]
            lines += ["".join(_tag("td", cell) for cell in row) for row in rows]
            return f"<div class=table><table><tr>{'</tr><tr>'.join(lines)}</tr></table></div>"
        case Picture(_, title, svg, _):
            data = base64.b64encode(svg).decode()
            return f'<img alt="{escape(title)}" src="data:image/svg+xml;base64,{data}">'
        case Folded(title, blocks):
            return f"<details>{_tag('summary', title)}{_html(*blocks)}</details>"
        case Beside(picture, published):
            ours, theirs = _html(picture), _html(*published)
            return f"<div class=beside><div>{ours}</div><aside>{theirs}</aside></div>"


def html(title: str, blocks: Sequence[Block]) -> str:
    return (
        '<!doctype html>\n<html lang="en"><head><meta charset="utf-8">\n'
        '<meta name="viewport" content="width=device-width, initial-scale=1">\n'
        f"{_tag('title', title)}<style>\n{_STYLE.read_text()}</style></head><body>\n"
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
        case Bullets(items):
            return "\n".join(f"- {markdown_text(item)}" for item in items)
        case Table():
            return block.markdown()
        case Picture(name, title, _, _):
            return f"![{markdown_text(title)}](figures/{name}.png)"
        case Folded(title, blocks):
            return _markdown(Heading(title, 3), *blocks)
        case Beside(picture, published):
            return _markdown(picture, *published)


def markdown(title: str, blocks: Sequence[Block]) -> str:
    return _markdown(Heading(title, 1), *blocks) + "\n"
