use std::process::Command;

use tollgate_skills::Skills;

use crate::{on_host, tools_python};

const MARKDOWN: &str = "\u{feff}# Review\r\n\r\n## Sales\r\n\r\nUp **12**% for Zoë & <b>co</b>.\r\n\r\n\
                        - One\r\n\r\n| k | v |\r\n|---|--:|\r\n| a | 1 |\r\n\r\n---\r\n\r\n## Next\r\n\r\n> Aside\r\n";

/// Runs shell lines with the bundled scripts on `PATH`, beside `in.md`, and gives all that they print.
async fn shell(lines: &str) -> String {
    let folder = tempfile::tempdir().unwrap();
    let skills = Skills::with_python(folder.path(), None).await.unwrap();
    std::fs::write(folder.path().join("in.md"), MARKDOWN).unwrap();
    let scripts =
        ["docx", "xlsx", "pptx", "pdf"].map(|name| format!("/mnt/skills/public/{name}/scripts"));
    let python = tools_python().parent().unwrap().display().to_string();
    let path = format!("{}:{python}:/usr/bin:/bin", scripts.join(":"));
    let output = Command::new("/bin/sh")
        .args(["-c", &format!("exec 2>&1; {lines}")])
        .env("PATH", on_host(&skills, &path).await)
        .env("PYTHONPATH", on_host(&skills, &skills.env()[0].1).await)
        .current_dir(folder.path())
        .output();
    String::from_utf8(output.unwrap().stdout).unwrap()
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in:\n{text}");
    }
    assert!(!text.contains("Traceback"), "{text}");
}

#[tokio::test]
async fn a_report_needs_only_a_place_to_go() {
    let text = shell("create_report.py --out new/r.docx && read_docx.py new/r.docx").await;
    assert_has(&text, &["Wrote new/r.docx", "# Report", "## Summary"]);
}

#[tokio::test]
async fn a_word_document_is_made_edited_across_runs_and_read() {
    let text = shell(
        "create_report.py --from in.md --out r.docx
         replace_text.py r.docx --out r.docx --replace 'Up 12%' 'Down 3%' --replace o 0
         replace_text.py r.docx --out r.docx --replace Review X --replace absent x
         read_docx.py r.docx; read_docx.py in.md",
    )
    .await;
    assert_has(&text, &["# Review", "D0wn 3% f0r Z0ë & <b>c0</b>.", "- One", "| a | 1 |"]);
    assert_has(&text, &["error: 'absent' is not in the document", "error: Package not found"]);
}

#[tokio::test]
async fn a_workbook_has_typed_cells_and_no_formula_unless_asked() {
    let text = shell(
        r#"printf '\357\273\277a,b,c,d,e\r\n\r\n1.50,007,2030-01-31,=1+1,8%%\r\n' > s.csv
         create_workbook.py s.csv --out w.xlsx; create_workbook.py s.csv --formulas --out f.xlsx
         read_xlsx.py w.xlsx
         python3 -c 'import openpyxl
for n in "wf": print(n, *(c.data_type for c in openpyxl.load_workbook(n + ".xlsx")["s"][2]))'"#,
    )
    .await;
    assert_has(
        &text,
        &["## s\na,b,c,d,e\n1.5,007,2030-01-31,=1+1,0.08\n", "w n s d s n", "f n s d f n"],
    );
}

#[tokio::test]
async fn a_deck_has_a_slide_for_each_heading_and_warns_of_overflow() {
    let text = shell(
        "create_deck.py --from in.md --out d.pptx; read_pptx.py d.pptx
         (echo '## Long'; seq 40 | sed 's/^/- /') | create_deck.py --from - --out l.pptx",
    )
    .await;
    assert_has(&text, &["## Slide 1\nReview", "## Slide 2\nSales\nUp 12%", "| a | 1 |"]);
    assert_has(&text, &["## Slide 3\nNext\n> Aside", "warning: slide 1 overflows"]);
}

#[tokio::test]
async fn a_pdf_is_made_reordered_rendered_and_filled_in() {
    let text = shell(
        r#"create_pdf.py --from in.md --out a.pdf; edit_pdf.py a.pdf:2 a.pdf --out b.pdf
         read_pdf.py b.pdf; render_pages.py b.pdf --pages 3 --out p; read_pdf.py b.pdf --pages 9
         python3 -c 'from reportlab.pdfgen.canvas import Canvas
c = Canvas("f.pdf"); c.acroForm.textfield(name="city"); c.showPage(); c.save()'
         edit_pdf.py f.pdf --fill city Oslo --out f.pdf; read_pdf.py f.pdf"#,
    )
    .await;
    assert_has(
        &text,
        &["## Page 1 of 3", "Aside\n## Page 2 of 3", "Zoë & <b>co</b>.", "Wrote p/page-3.png"],
    );
    assert_has(&text, &["error: '9' is not a page or a range within 1-3", "Field 'city': 'Oslo'"]);
}
