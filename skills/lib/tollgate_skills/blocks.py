"""Markdown as a flat list of blocks, which each document format lays out in its own way."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from tollgate_skills.script import read_text


@dataclass(frozen=True)
class Span:
    text: str = ""
    bold: bool = False
    italic: bool = False
    code: bool = False
    link: str | None = None


@dataclass
class Heading:
    level: int
    text: str


@dataclass
class Paragraph:
    spans: list[Span]
    quoted: bool = False


@dataclass
class Item:
    """One entry of a list. A bullet has no number."""

    spans: list[Span]
    depth: int
    number: int | None


@dataclass
class Table:
    """The first row is the header. `align` has `left`, `center` or `right` for each column."""

    rows: list[list[list[Span]]]
    align: list[str]

    def shares(self) -> list[float]:
        """Each column's share of the width, going by its longest text."""
        columns = zip(*self.rows, strict=True)
        widths = [min(max(len(plain(cell)) for cell in cells), 40) + 6 for cells in columns]
        return [width / sum(widths) for width in widths]


@dataclass
class Code:
    text: str


@dataclass
class Picture:
    path: Path
    caption: str


@dataclass
class Break:
    """`---`: what follows starts on a new page or slide."""


Block = Heading | Paragraph | Item | Table | Code | Picture | Break


def plain(spans: list[Span]) -> str:
    return "".join(span.text for span in spans)


def load(path: Path | None, outline: str) -> list[Block]:
    """The blocks of a Markdown file, or of `outline` when there is none."""
    parser = MarkdownIt("commonmark", {"html": False}).enable("table")
    tree = SyntaxTreeNode(parser.parse(read_text(path) if path else outline))
    return list(_blocks(tree.children, path.parent if path else Path()))


def take_title(blocks: list[Block]) -> str | None:
    """Takes out a leading `#` heading that is the only one, and raises the other headings."""
    headings = [block for block in blocks if isinstance(block, Heading)]
    top = [heading for heading in headings if heading.level == 1]
    if len(top) != 1 or blocks[0] is not top[0]:
        return None
    for heading in headings:
        heading.level -= 1
    del blocks[0]
    return top[0].text


def _blocks(nodes: list[SyntaxTreeNode], folder: Path, depth: int = 0) -> Iterator[Block]:
    for node in nodes:
        match node.type:
            case "heading":
                yield Heading(int(node.tag[1]), plain(_spans(node)))
            case "paragraph":
                if plain(spans := _spans(node)).strip():
                    quoted = node.parent is not None and node.parent.type == "blockquote"
                    yield Paragraph(spans, quoted)
                yield from _pictures(node, folder)
            case "bullet_list" | "ordered_list":
                for number, item in enumerate(node.children, int(node.attrs.get("start", 1))):
                    lead = [child for child in item.children[:1] if child.type == "paragraph"]
                    spans = _spans(lead[0]) if lead else []
                    yield Item(spans, depth, number if node.type == "ordered_list" else None)
                    if lead:
                        yield from _pictures(lead[0], folder)
                    yield from _blocks(item.children[len(lead) :], folder, depth + 1)
            case "table":
                rows = [row.children for part in node.children for row in part.children]
                align = [str(cell.attrs.get("style", "left")).split(":")[-1] for cell in rows[0]]
                yield Table([[_spans(cell) for cell in row] for row in rows], align)
            case "fence" | "code_block":
                yield Code(node.content.rstrip("\n"))
            case "hr":
                yield Break()
            case _:
                yield from _blocks(node.children, folder, depth)


def _pictures(paragraph: SyntaxTreeNode, folder: Path) -> Iterator[Picture]:
    for node in paragraph.walk():
        if node.type == "image":
            path = folder / MarkdownIt().normalizeLinkText(str(node.attrs["src"]))
            if not path.is_file():
                raise ValueError(f"the picture {path} is not a file; download or create it first")
            yield Picture(path, node.content)


def _spans(parent: SyntaxTreeNode, style: Span | None = None) -> list[Span]:
    style = style or Span()
    spans = []
    for node in parent.children:
        match node.type:
            case "text" | "code_inline":
                spans.append(replace(style, text=node.content, code=node.type == "code_inline"))
            case "softbreak" | "hardbreak":
                spans.append(replace(style, text=" " if node.type == "softbreak" else "\n"))
            case "strong":
                spans += _spans(node, replace(style, bold=True))
            case "em":
                spans += _spans(node, replace(style, italic=True))
            case "link":
                spans += _spans(node, replace(style, link=str(node.attrs["href"])))
            case "inline":
                spans += _spans(node, style)
    return spans
