#!/usr/bin/env python3
"""Makes a PDF from Markdown."""

import sys
from collections.abc import Iterator
from html import escape
from pathlib import Path

import reportlab
from reportlab import platypus
from reportlab.lib import pagesizes
from reportlab.lib.colors import HexColor
from reportlab.lib.enums import TA_CENTER, TA_LEFT, TA_RIGHT
from reportlab.lib.styles import ParagraphStyle
from reportlab.lib.units import mm
from reportlab.pdfbase import pdfmetrics
from reportlab.pdfbase.ttfonts import TTFont
from reportlab.pdfgen.canvas import Canvas
from reportlab.platypus.doctemplate import LayoutError
from tollgate_skills import arguments, blocks, script

PAPER = {"a4": pagesizes.A4, "letter": pagesizes.LETTER}
MARGIN = 23 * mm
FACES = ("Text", "Text-Bold", "Text-Italic", "Text-BoldItalic")
# Each family's files, in the order of FACES. The last comes with the library.
FAMILIES = (
    ("LiberationSans-", ("Regular", "Bold", "Italic", "BoldItalic")),
    ("DejaVuSans", ("", "-Bold", "-Oblique", "-BoldOblique")),
    ("Vera", ("", "Bd", "It", "BI")),
)
HEADING_SIZES = {1: 16, 2: 13}


def register_fonts(text: str) -> None:
    """Embeds the installed family that has the most of `text`, and names what it lacks."""
    folders = [Path("/usr/share/fonts"), Path(reportlab.__file__).parent]
    files = {path.stem: str(path) for folder in folders for path in folder.rglob("*.ttf")}
    families = [
        [files.get(stem + ending, files[stem + endings[0]]) for ending in endings]
        for stem, endings in FAMILIES
        if stem + endings[0] in files
    ]
    characters = {character for character in text if not character.isspace()}

    def lacking(family: list[str]) -> list[str]:
        glyphs = TTFont("Trial", family[0]).face.charToGlyph
        return sorted(character for character in characters if ord(character) not in glyphs)

    family = min(families, key=lambda family: len(lacking(family)))
    if missing := lacking(family):
        print(f"warning: the font cannot show {''.join(missing[:20])}", file=sys.stderr)
    for name, path in zip(FACES, family, strict=True):
        pdfmetrics.registerFont(TTFont(name, path))
    pdfmetrics.registerFontFamily("Text", *FACES)


def style(size: float, ink: str = script.INK, face: str = "Text", **more: float) -> ParagraphStyle:
    made = ParagraphStyle(
        face, fontName=face, fontSize=size, leading=size * 1.4, textColor=HexColor(f"#{ink}")
    )
    made.bulletFontName, made.bulletFontSize = face, size
    vars(made).update(more)
    return made


def markup(spans: list[blocks.Span]) -> str:
    """The library reads a paragraph as markup, so all text is escaped."""
    pieces = []
    for span in spans:
        text = escape(span.text).replace("\n", "<br/>")
        text = f'<font face="Courier">{text}</font>' if span.code else text
        text = f"<b>{text}</b>" if span.bold else text
        text = f"<i>{text}</i>" if span.italic else text
        if span.link and ":" in span.link:
            text = f'<a href="{escape(span.link)}" color="#{script.ACCENT}"><u>{text}</u></a>'
        pieces.append(text)
    return "".join(pieces)


def table(source: blocks.Table, width: float) -> platypus.Table:
    align = {"left": TA_LEFT, "center": TA_CENTER, "right": TA_RIGHT}
    head = [style(9.5, "FFFFFF", "Text-Bold", alignment=align[name]) for name in source.align]
    body = [style(9.5, alignment=align[name]) for name in source.align]
    rows = [
        list(map(platypus.Paragraph, map(markup, row), body if index else head))
        for index, row in enumerate(source.rows)
    ]
    widths = [width * share for share in source.shares()]
    made = platypus.Table(rows, widths, repeatRows=1, spaceBefore=6, spaceAfter=12)
    made.setStyle(
        [
            ("BACKGROUND", (0, 0), (-1, 0), HexColor(f"#{script.ACCENT}")),
            ("LINEBELOW", (0, 1), (-1, -1), 0.5, HexColor(f"#{script.RULE}")),
            ("VALIGN", (0, 0), (-1, -1), "TOP"),
        ]
    )
    return made


def lay_out(block: blocks.Block, width: float) -> Iterator[platypus.Flowable]:
    match block:
        case blocks.Heading():
            size = HEADING_SIZES.get(block.level, 11)
            look = style(size, script.ACCENT, "Text-Bold", spaceBefore=size, keepWithNext=1)
            yield platypus.Paragraph(escape(block.text), look)
        case blocks.Paragraph():
            ink, indent = (script.MUTED, 24) if block.quoted else (script.INK, 0)
            look = style(10.5, ink, leftIndent=indent, spaceBefore=6, spaceAfter=6)
            yield platypus.Paragraph(markup(block.spans), look)
        case blocks.Item():
            indent = 18 * block.depth
            look = style(10.5, leftIndent=indent + 20, bulletIndent=indent + 2, spaceBefore=3)
            bullet = "•" if block.number is None else f"{block.number}."
            yield platypus.Paragraph(markup(block.spans), look, bullet)
        case blocks.Table():
            yield table(block, width)
        case blocks.Code():
            look = style(9, face="Courier", leftIndent=12, spaceBefore=6, spaceAfter=8)
            yield platypus.Preformatted(block.text, look, maxLineLength=82)
        case blocks.Picture():
            picture = platypus.Image(str(block.path))
            scale = min(1, width / picture.drawWidth, width / picture.drawHeight)
            picture.drawWidth *= scale
            picture.drawHeight *= scale
            look = style(9, script.MUTED, alignment=TA_CENTER, spaceBefore=4, spaceAfter=10)
            yield platypus.Spacer(0, 8)
            yield platypus.KeepTogether([picture, platypus.Paragraph(escape(block.caption), look)])
        case blocks.Break():
            yield platypus.PageBreak()


def number_page(canvas: Canvas, document: platypus.BaseDocTemplate) -> None:
    canvas.setFont("Text", 9)
    canvas.setFillColor(HexColor(f"#{script.MUTED}"))
    canvas.drawCentredString(document.pagesize[0] / 2, MARGIN / 2, str(canvas.getPageNumber()))


def main() -> None:
    options = arguments.from_markdown(__doc__, has_pages=True)
    content = blocks.load(options.source, arguments.REPORT_OUTLINE)
    heading = blocks.take_title(content)
    title = options.title or heading
    register_fonts(repr([title, options.subtitle, content]))
    story: list[platypus.Flowable] = [
        platypus.Paragraph(escape(text), look)
        for text, look in [
            (title, style(26, script.ACCENT, "Text-Bold")),
            (options.subtitle, style(13, script.MUTED, spaceAfter=10)),
        ]
        if text
    ]
    paper = PAPER[options.paper]
    # A frame pads its content by 6 points on each side.
    story += [part for block in content for part in lay_out(block, paper[0] - 2 * MARGIN - 12)]

    def build(path: str) -> None:
        document = platypus.SimpleDocTemplate(
            path, pagesize=paper, title=title or "", leftMargin=MARGIN, rightMargin=MARGIN
        )
        document.build(story, onFirstPage=number_page, onLaterPages=number_page)

    script.save(options.out, build)


if __name__ == "__main__":
    script.run(main, LayoutError)
