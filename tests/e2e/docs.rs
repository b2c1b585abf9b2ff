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
