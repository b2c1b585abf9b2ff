#!/usr/bin/env python3
"""Renders a PDF's pages as PNG pictures. With LibreOffice, also an Office document's."""

import argparse
import shutil
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pypdfium2  # type: ignore[import-untyped]
from tollgate_skills import pages, script


def as_pdf(path: Path) -> bytes:
    if path.suffix.lower() == ".pdf":
        return path.read_bytes()
    office = shutil.which("soffice")
    if office is None:
        raise ValueError("only a PDF can be rendered here, since LibreOffice is not installed")
    with TemporaryDirectory() as folder:
        profile = f"-env:UserInstallation={Path(folder, 'profile').as_uri()}"
        command = [office, profile, "--headless", "--convert-to", "pdf", "--outdir", folder]
        done = subprocess.run([*command, path.resolve()], capture_output=True, check=False)
        for converted in Path(folder).glob("*.pdf"):
            return converted.read_bytes()
        cause = done.stderr.decode(errors="replace").strip()
        raise ValueError(f"LibreOffice could not convert {path}: {cause}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path)
    parser.add_argument("--out", type=Path, required=True, help="a folder")
    parser.add_argument("--pages", help="such as 1-3,7")
    parser.add_argument("--size", type=int, default=1200, help="the longer side, in pixels")
    options = parser.parse_args()
    document = pypdfium2.PdfDocument(as_pdf(options.file))
    document.init_forms()
    for index in pages.choose(options.pages, len(document)):
        page = document[index]
        picture = page.render(scale=options.size / max(page.get_size())).to_pil()
        script.save(options.out / f"page-{index + 1}.png", picture.save)


if __name__ == "__main__":
    script.run(main, pypdfium2.PdfiumError)
