#!/usr/bin/env python3
"""Makes a Word document from Markdown."""

from datetime import UTC, datetime

import docx
from docx.document import Document
from docx.enum.style import WD_STYLE_TYPE
from docx.enum.text import WD_ALIGN_PARAGRAPH
from docx.image.exceptions import UnrecognizedImageError
from docx.opc.constants import RELATIONSHIP_TYPE
from docx.oxml import OxmlElement
from docx.oxml.ns import qn
from docx.oxml.xmlchemy import BaseOxmlElement
from docx.shared import Emu, Mm, Pt, RGBColor
from docx.text.paragraph import Paragraph
from tollgate_skills import arguments, blocks, script

PAPER = {"a4": (Mm(210), Mm(297)), "letter": (Mm(215.9), Mm(279.4))}
MARGIN = Mm(25)
# Size, colour, and the space before and after, in points.
STYLES = {
    "Normal": (11, script.INK, 0, 8),
    "Title": (28, script.ACCENT, 0, 8),
    "Subtitle": (13, script.MUTED, 0, 14),
    "Heading 1": (17, script.ACCENT, 20, 6),
    "Heading 2": (13, script.ACCENT, 14, 4),
    "Heading 3": (11, script.INK, 12, 2),
    "Caption": (9, script.MUTED, 0, 12),
    "Footer": (9, script.MUTED, 0, 0),
    "Table Text": (10, script.INK, 3, 3),
    "Code": (9, script.INK, 4, 10),
}


def element(tag: str, **attributes: object) -> BaseOxmlElement:
    values = {qn(f"w:{name}"): str(value) for name, value in attributes.items()}
    made: BaseOxmlElement = OxmlElement(f"w:{tag}", values)
    return made


class Report:
    def __init__(self, paper: str) -> None:
        self.document: Document = docx.Document()
        self.width = PAPER[paper][0] - 2 * MARGIN
        # The numbering of the list that is open at each depth.
        self.numbering: dict[int, int] = {}

        page = self.document.sections[0]
        page.page_width, page.page_height = PAPER[paper]
        page.left_margin = page.right_margin = page.top_margin = page.bottom_margin = MARGIN
        footer = page.footer.paragraphs[0]
        footer.alignment = WD_ALIGN_PARAGRAPH.CENTER
        number = element("fldSimple", instr="PAGE")
        number.append(footer.add_run("1")._r)
        footer._p.append(number)

        styles = self.document.styles
        for name, (size, colour, before, after) in STYLES.items():
            if name not in styles:
                styles.add_style(name, WD_STYLE_TYPE.PARAGRAPH).base_style = styles["Normal"]
            style = styles[name]
            style.font.size, style.font.color.rgb = Pt(size), RGBColor.from_string(colour)
            style.font.name = "Consolas" if name == "Code" else "Calibri"
            style.paragraph_format.space_before = Pt(before)
            style.paragraph_format.space_after = Pt(after)
        styles["Subtitle"].font.italic = False
        styles["Quote"].paragraph_format.left_indent = Mm(10)

    def add(self, block: blocks.Block) -> None:
        match block:
            case blocks.Heading():
                self.document.add_heading(block.text, block.level)
            case blocks.Paragraph():
                style = "Quote" if block.quoted else None
                write(self.document.add_paragraph(style=style), block.spans)
            case blocks.Item():
                self.add_item(block)
            case blocks.Table():
                self.add_table(block)
            case blocks.Code():
                self.document.add_paragraph(block.text, "Code")
            case blocks.Picture():
                self.add_picture(block)
            case blocks.Break():
                self.document.add_page_break()  # type: ignore[no-untyped-call]

    def add_item(self, item: blocks.Item) -> None:
        kind = "List Bullet" if item.number is None else "List Number"
        style = kind if item.depth == 0 else f"{kind} {min(item.depth + 1, 3)}"
        paragraph = self.document.add_paragraph(style=style)
        write(paragraph, item.spans)
        if item.number is None:
            return
        # Word counts on through the whole document, unless a list has a numbering of its own.
        if item.number <= 1 or item.depth not in self.numbering:
            numbering = self.document.part.numbering_part.element
            shared = self.document.styles[style].element.pPr.numPr.numId.val
            own = numbering.add_num(numbering.num_having_numId(shared).abstractNumId.val)
            own.add_lvlOverride(0).add_startOverride(item.number)
            self.numbering[item.depth] = own.numId
        reference = element("numPr")
        reference.append(element("ilvl", val=0))
        reference.append(element("numId", val=self.numbering[item.depth]))
        paragraph._p.get_or_add_pPr().append(reference)

    def add_table(self, source: blocks.Table) -> None:
        table = self.document.add_table(len(source.rows), len(source.align), "Light List Accent 1")
        table.autofit = False
        widths = [Emu(int(self.width * share)) for share in source.shares()]
        for column, width in zip(table.columns, widths, strict=True):
            column.width = width
        for look in table._tbl.xpath("w:tblPr/w:tblLook"):
            look.set(qn("w:firstColumn"), "0")
            look.set(qn("w:val"), "0420")
        for index, (row, texts) in enumerate(zip(table.rows, source.rows, strict=True)):
            for cell, spans, align, width in zip(
                row.cells, texts, source.align, widths, strict=True
            ):
                cell.width = width
                paragraph = cell.paragraphs[0]
                paragraph.style = "Table Text"
                paragraph.alignment = getattr(WD_ALIGN_PARAGRAPH, align.upper())
                write(paragraph, spans)
                if index == 0:
                    cell._tc.get_or_add_tcPr().append(
                        element("shd", val="clear", fill=script.ACCENT)
                    )
                    for run in paragraph.runs:
                        run.bold, run.font.color.rgb = True, RGBColor(255, 255, 255)
        table.rows[0]._tr.get_or_add_trPr().append(element("tblHeader"))
        self.document.add_paragraph(style="Footer")

    def add_picture(self, source: blocks.Picture) -> None:
        paragraph = self.document.add_paragraph()
        try:
            picture = paragraph.add_run().add_picture(str(source.path))
        except UnrecognizedImageError:
            raise ValueError(f"{source.path} is not a PNG, JPEG or GIF picture") from None
        picture._inline.attrib.update({"distL": "0", "distR": "0"})
        scale = min(1, self.width / picture.width, self.width / picture.height)
        picture.width = Emu(int(picture.width * scale))
        picture.height = Emu(int(picture.height * scale))
        paragraph.alignment = WD_ALIGN_PARAGRAPH.CENTER
        if source.caption:
            paragraph.paragraph_format.keep_with_next = True
            caption = self.document.add_paragraph(source.caption, "Caption")
            caption.alignment = WD_ALIGN_PARAGRAPH.CENTER


def write(paragraph: Paragraph, spans: list[blocks.Span]) -> None:
    for span in spans:
        run = paragraph.add_run(span.text)
        run.bold, run.italic = span.bold or None, span.italic or None
        if span.code:
            run.font.name = "Consolas"
        if span.link:
            run.underline, run.font.color.rgb = True, RGBColor.from_string(script.ACCENT)
            link = element("hyperlink")
            target = paragraph.part.relate_to(span.link, RELATIONSHIP_TYPE.HYPERLINK, True)
            link.set(qn("r:id"), target)
            link.append(run._r)
            paragraph._p.append(link)


def main() -> None:
    options = arguments.from_markdown(__doc__, has_pages=True)
    content = blocks.load(options.source, arguments.REPORT_OUTLINE)
    heading = blocks.take_title(content)
    title = options.title or heading
    report = Report(options.paper)
    for text, style in [(title, "Title"), (options.subtitle, "Subtitle")]:
        if text:
            report.document.add_paragraph(text, style)
    for block in content:
        report.add(block)
    about = report.document.core_properties
    about.title, about.author, about.comments = title or "", "", ""
    about.created = about.modified = datetime.now(UTC)
    script.save(options.out, report.document.save)


if __name__ == "__main__":
    script.run(main)
