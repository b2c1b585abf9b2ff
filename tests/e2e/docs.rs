//! The manual agrees with the product, and with itself.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::node::Launch;
use crate::support::repository;

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let docs = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    docs.chain([repository().join("README.md")]).collect()
}

/// A page without its code blocks.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|letter: char| !letter.is_alphanumeric() && !"-_".contains(letter), "")
    };
    prose(page).lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in pages() {
        let text = prose(&page);
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            if !target.exists() || !(anchor.is_empty() || anchors(&target).contains(&anchor.into()))
            {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

#[test]
fn every_flag_of_a_node_is_in_the_table_of_settings() {
    let help = Launch::new().command("serve").arg("--help").output().unwrap().stdout;
    let help = String::from_utf8(help).unwrap();
    let first_words = help.lines().filter_map(|line| line.split_whitespace().next());
    let mut flags: Vec<_> = first_words.filter(|word| word.starts_with("--")).collect();
    assert!(flags.contains(&"--listen"), "{help}");
    let tables = ["configuration.md", "cluster.md"];
    let tables = tables.map(|page| prose(&repository().join("docs").join(page))).concat();
    flags.retain(|flag| !tables.contains(&format!("`{flag}`")));
    assert!(flags.is_empty(), "not in the docs: {flags:?}");
}

/// All the Rust below a folder.
fn sources(folder: &Path) -> String {
    let paths = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let read = |path: PathBuf| match path.extension() {
        _ if path.is_dir() => sources(&path),
        Some(extension) if extension == "rs" => fs::read_to_string(path).unwrap(),
        _ => String::new(),
    };
    paths.map(read).collect()
}

/// The value of `32 << 20`, `2 * 3_600` or, in milliseconds, `Duration::from_secs(4)`.
fn evaluate(expression: &str) -> Option<f64> {
    if let Some(duration) = expression.strip_prefix("Duration::from_") {
        let (unit, amount) = duration.strip_suffix(')')?.split_once('(')?;
        Some(evaluate(amount)? * if unit == "secs" { 1000.0 } else { 1.0 })
    } else if let Some((base, shift)) = expression.split_once(" << ") {
        Some(evaluate(base)? * evaluate(shift)?.exp2())
    } else {
        expression.split(" * ").map(|factor| factor.replace('_', "").parse::<f64>().ok()).product()
    }
}

/// Each number in a text, as it is written and in bytes or milliseconds.
fn amounts(text: &str) -> Vec<f64> {
    let words: Vec<_> = text.split(' ').map(|word| word.replace([',', ';'], "")).collect();
    let amount = |pair: &[String]| {
        let number: f64 = pair[0].parse().ok()?;
        let unit = match pair[1].as_str() {
            "KiB" => 1 << 10,
            "MiB" => 1 << 20,
            "GiB" => 1 << 30,
            "MB" => 1_000_000,
            "s" => 1000,
            "minutes" => 60_000,
            _ => 1,
        };
        Some([number, (number * f64::from(unit)).round()])
    };
    words.windows(2).filter_map(amount).flatten().collect()
}

#[test]
fn the_table_of_limits_agrees_with_the_constants_that_it_names() {
    let (mut checked, mut wrong) = (0, Vec::new());
    let table = prose(&repository().join("docs/limits.md"));
    let rows = table.lines().filter(|line| line.starts_with('|'));
    for (row, names) in rows.filter_map(|row| row.split_once("<!--")) {
        for (owner, name) in names.split(' ').filter_map(|name| name.split_once(':')) {
            let code = sources(&repository().join("crates").join(owner).join("src"));
            let start = format!("const {name}: ");
            let mut values = (code.split(&start).skip(1))
                .filter_map(|rest| evaluate(rest.split_once(';')?.0.split_once(" = ")?.1));
            if !values.any(|value| amounts(row).contains(&value)) {
                wrong.push(format!("{owner}:{name} in {row}"));
            }
            checked += 1;
        }
    }
    assert!(checked > 100 && wrong.is_empty(), "{wrong:#?}");
}

#[test]
fn every_test_that_the_guarantees_name_exists() {
    let code = ["crates", "tests"].map(|folder| sources(&repository().join(folder))).concat();
    let page = prose(&repository().join("docs/guarantees.md"));
    let is_test = |word: &&str| {
        word.matches('_').count() > 2
            && word.chars().all(|c| matches!(c, 'a'..='z' | '0'..='9' | '_'))
    };
    let mut names: Vec<_> = page.split('`').skip(1).step_by(2).filter(is_test).collect();
    assert!(names.len() > 30);
    // A macro's test is `name: …`.
    names.retain(|name| {
        !code.contains(&format!("fn {name}(")) && !code.contains(&format!("{name}: "))
    });
    assert!(names.is_empty(), "{names:#?}");
}
