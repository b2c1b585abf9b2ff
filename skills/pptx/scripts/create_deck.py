#!/usr/bin/env python3
"""Makes a 16:9 PowerPoint deck from Markdown: a slide for each heading."""

import math
import sys
from dataclasses import dataclass, field
from typing import Any

import pptx
from pptx.dml.color import RGBColor
from pptx.enum.text import MSO_ANCHOR, PP_ALIGN
from pptx.presentation import Presentation
from pptx.util import Emu, Inches, Pt
from tollgate_skills import arguments, blocks, script

OUTLINE = """
# Presentation

## State the main point as the title

- One idea for each slide
- Three to five short bullets
"""

WIDTH, HEIGHT = 13.333, 7.5
# Left, top, width and height, in inches.
Box = tuple[float, float, float, float]
TITLE: Box = (0.7, 0.4, 11.9, 1.15)
BODY: Box = (0.7, 1.7, 11.9, 5.2)
LEFT: Box = (0.7, 1.7, 5.0, 5.2)
RIGHT: Box = (6.0, 1.7, 6.6, 5.2)
# The default template's layouts, by position.
COVER, CONTENT, TITLE_ONLY = 0, 1, 5
TEXT_SIZES = (24, 22, 20, 18, 16, 14)
ROW_HEIGHT = 0.45
DRAWING = "{http://schemas.openxmlformats.org/drawingml/2006/main}"

Text = blocks.Paragraph | blocks.Item | blocks.Code


@dataclass
class Slide:
    title: str
    text: list[Text] = field(default_factory=list)
    figure: blocks.Table | blocks.Picture | None = None
    notes: list[str] = field(default_factory=list)


def plan(content: list[blocks.Block]) -> list[Slide]:
    """The first slide holds what comes before any heading."""
    slides = [Slide("")]
    for block in content:
        match block:
            case blocks.Heading():
                slides.append(Slide(block.text))
            case blocks.Break():
                slides.append(Slide(slides[-1].title))
            case blocks.Paragraph(quoted=True):
                slides[-1].notes.append(blocks.plain(block.spans))
            case blocks.Table() | blocks.Picture():
                if slides[-1].figure:
                    slides.append(Slide(slides[-1].title))
                slides[-1].figure = block
            case _:
                slides[-1].text.append(block)
    # A `---` just before a heading starts no slide of its own.
    return [
        slide
        for slide, before in zip(slides, [slides[0], *slides], strict=False)
        if slide.text or slide.figure or slide.notes or slide.title != before.title
    ]


def place(shape: Any, box: Box) -> None:
    shape.left, shape.top, shape.width, shape.height = map(Inches, box)


def new_deck() -> Presentation:
    """The look is set on the master, so slides that are added later share it."""
    deck = pptx.Presentation()
    master = deck.slide_master
    stretch = Inches(WIDTH) / (deck.slide_width or 1)
    for layout in [master, *deck.slide_layouts]:
        for frame in layout.element.xpath(".//p:sp//a:xfrm"):
            frame.x, frame.cx = Emu(int(frame.x * stretch)), Emu(int(frame.cx * stretch))
    deck.slide_width, deck.slide_height = Inches(WIDTH), Inches(HEIGHT)
    title, body = list(master.placeholders)[:2]
    place(title, TITLE)
    place(body, BODY)
    (style,) = master.element.xpath("p:txStyles/p:titleStyle/a:lvl1pPr")
    style.set("algn", "l")
    font = style.find(f"{DRAWING}defRPr")
    font.attrib.update({"sz": "3200", "b": "1"})
    font.find(f".//{DRAWING}schemeClr").set("val", "tx2")
    return deck


def add_cover(deck: Presentation, title: str, subtitle: str | None) -> None:
    slide = deck.slides.add_slide(deck.slide_layouts[COVER])
    slide.background.fill.solid()
    slide.background.fill.fore_color.rgb = colour(script.ACCENT)
    lines = [(title, 48, (1, 2.0, 11.3, 2.0)), (subtitle, 22, (1, 4.1, 11.3, 1.2))]
    for shape, (text, size, box) in zip(list(slide.placeholders), lines, strict=True):
        if not text:
            shape.element.getparent().remove(shape.element)
            continue
        place(shape, box)
        paragraph = shape.text_frame.paragraphs[0]
        paragraph.alignment = PP_ALIGN.LEFT
        write(paragraph, [blocks.Span(text)], size, "FFFFFF")
    slide.shapes.title.text_frame.vertical_anchor = MSO_ANCHOR.BOTTOM


def add_slide(deck: Presentation, source: Slide) -> None:
    slide = deck.slides.add_slide(deck.slide_layouts[CONTENT if source.text else TITLE_ONLY])
    slide.shapes.title.text = source.title
    fits = True
    if source.text:
        fits = add_text(slide.placeholders[1], source.text, LEFT if source.figure else BODY)
    box = RIGHT if source.text else BODY
    if isinstance(source.figure, blocks.Table):
        add_table(slide, source.figure, box)
        fits = fits and len(source.figure.rows) * ROW_HEIGHT <= box[3]
    elif source.figure:
        add_picture(slide, source.figure, box)
    if source.notes:
        slide.notes_slide.notes_text_frame.text = "\n".join(source.notes)
    if not fits:
        print(f"warning: slide {len(deck.slides)} overflows; split it with ---", file=sys.stderr)


def add_text(shape: Any, content: list[Text], box: Box) -> bool:
    """Uses the largest size at which the text should fit, and says whether any does."""
    lines = [
        [blocks.Span(block.text, code=True)] if isinstance(block, blocks.Code) else block.spans
        for block in content
    ]
    lengths = [len(line) or 1 for spans in lines for line in blocks.plain(spans).split("\n")]

    def fits(size: int) -> bool:
        across = (box[2] - 0.7) * 72 / (size * 0.5)
        down = sum(math.ceil(length / across) * 1.2 + 0.5 for length in lengths)
        return down * size <= box[3] * 72

    size = next(filter(fits, TEXT_SIZES), TEXT_SIZES[-1])
    place(shape, box)
    frame = shape.text_frame
    for index, (block, spans) in enumerate(zip(content, lines, strict=True)):
        paragraph = frame.add_paragraph() if index else frame.paragraphs[0]
        paragraph.space_before = Pt(size / 2)
        properties = paragraph._p.get_or_add_pPr()
        if not isinstance(block, blocks.Item):
            properties.attrib.update({"marL": "0", "indent": "0"})
            properties.append(properties.makeelement(f"{DRAWING}buNone"))
        else:
            paragraph.level = min(block.depth, 4)
            if block.number is not None:
                # A number needs more room than the layout leaves for a bullet.
                margin = Inches(0.5 * (paragraph.level + 1))
                properties.attrib.update({"marL": str(margin), "indent": str(Inches(-0.5))})
                numbered = {"type": "arabicPeriod"}
                properties.append(properties.makeelement(f"{DRAWING}buAutoNum", numbered))
        write(paragraph, spans, size - 2 * min(paragraph.level, 2), script.INK)
    return fits(size)


def add_table(slide: Any, source: blocks.Table, box: Box) -> None:
    bounds = map(Inches, (*box[:3], ROW_HEIGHT * len(source.rows)))
    table = slide.shapes.add_table(len(source.rows), len(source.align), *bounds).table
    for column, share in zip(table.columns, source.shares(), strict=True):
        column.width = Inches(box[2] * share)
    for index, (row, texts) in enumerate(zip(table.rows, source.rows, strict=True)):
        for cell, spans, align in zip(row.cells, texts, source.align, strict=True):
            cell.fill.solid()
            band = "FFFFFF" if index % 2 else script.TINT
            cell.fill.fore_color.rgb = colour(band if index else script.ACCENT)
            cell.vertical_anchor = MSO_ANCHOR.MIDDLE
            paragraph = cell.text_frame.paragraphs[0]
            paragraph.alignment = getattr(PP_ALIGN, align.upper())
            write(paragraph, spans, 16, script.INK if index else "FFFFFF")


def add_picture(slide: Any, source: blocks.Picture, box: Box) -> None:
    picture = slide.shapes.add_picture(str(source.path), 0, 0)
    scale = min(box[2] / picture.width, box[3] / picture.height)
    width, height = picture.width * scale, picture.height * scale
    place(picture, (box[0] + (box[2] - width) / 2, box[1], width, height))
    picture.element.nvPicPr.cNvPr.set("descr", source.caption)


def write(paragraph: Any, spans: list[blocks.Span], size: int, ink: str) -> None:
    for span in spans:
        for index, line in enumerate(span.text.split("\n")):
            if index:
                paragraph.add_line_break()
            run = paragraph.add_run()
            run.text, run.font.size, run.font.color.rgb = line, Pt(size), colour(ink)
            run.font.bold, run.font.italic = span.bold or None, span.italic or None
            run.font.name = "Consolas" if span.code else None
            run.hyperlink.address = span.link


def colour(rgb: str) -> RGBColor:
    return RGBColor(*bytes.fromhex(rgb))  # type: ignore[no-untyped-call]


def main() -> None:
    options = arguments.from_markdown(__doc__, has_pages=False)
    content = blocks.load(options.source, OUTLINE)
    heading = blocks.take_title(content)
    deck = new_deck()
    if title := options.title or heading:
        add_cover(deck, title, options.subtitle)
    for slide in plan(content):
        add_slide(deck, slide)
    about = deck.core_properties
    about.title, about.author, about.last_modified_by, about.comments = title or "", "", "", ""
    script.save(options.out, deck.save)


if __name__ == "__main__":
    script.run(main)
