use std::io::{Cursor, Write};
use std::os::unix::fs::PermissionsExt;

use bytes::Bytes;
use flate2::write::GzEncoder;
use tollgate_skills::{Skills, check};
use zip::write::SimpleFileOptions;

use crate::{account, host_path};

const MANIFEST: &str = "---\nname: x\ndescription: Does things.\n---\n";

fn zip(files: &[(&str, &str)]) -> Bytes {
    let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
    for (path, text) in files {
        zip.start_file(*path, SimpleFileOptions::default()).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner().into()
}

fn tar(files: &[(&str, tar::EntryType, &[u8])]) -> Bytes {
    let mut tar = tar::Builder::new(GzEncoder::new(Vec::new(), flate2::Compression::fast()));
    for &(path, kind, content) in files {
        let mut header = tar::Header::new_gnu();
        header.set_entry_type(kind);
        header.set_size(content.len() as u64);
        header.set_mode(0o4700);
        tar.append_data(&mut header, path, content).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap().into()
}

#[tokio::test]
async fn a_skill_is_added_replaced_and_removed_for_its_own_account_only() {
    let data = tempfile::tempdir().unwrap();
    let skills = Skills::with_python(data.path(), None).await.unwrap();
    let names = async |account: &str| -> Vec<_> {
        skills.list(&account.parse().unwrap()).await.unwrap().into_iter().map(|s| s.name).collect()
    };
    let saved = "\u{feff}\r\n---\r\ndescription: >\r\n  Our\r\n  style.\r\n---\r\n";
    let first = zip(&[("brand/skill.md", saved), ("brand\\old.txt", ""), ("__MACOSX/._brand", "")]);
    let skill = skills.put(&account(), "brand", first).await.unwrap();
    assert_eq!(
        (&*skill.description, &*skill.path),
        ("Our style.", "/mnt/skills/user/brand/SKILL.md")
    );
    assert_eq!(names("acme").await, ["docx", "pdf", "pptx", "xlsx", "brand"]);
    assert_eq!(names("other").await, ["docx", "pdf", "pptx", "xlsx"]);

    let folder = host_path(&skills, "/mnt/skills/user/brand").await;
    skills.put(&account(), "brand", zip(&[("a.txt", "")])).await.unwrap_err();
    assert!(folder.join("old.txt").exists());

    let file = tar::EntryType::Regular;
    let second = tar(&[("./SKILL.md", file, MANIFEST.as_bytes()), ("bin/run", file, b"")]);
    skills.put(&account(), "brand", second).await.unwrap();
    assert!(!folder.join("old.txt").exists());
    for path in ["", "bin/run"] {
        assert_eq!(folder.join(path).metadata().unwrap().permissions().mode() & 0o7777, 0o755);
    }
    assert!(skills.remove(&account(), "..").await.is_err());
    assert!(skills.remove(&account(), "brand").await.unwrap());
    assert!(!skills.remove(&account(), "brand").await.unwrap());
}

#[test]
fn a_bad_archive_is_refused_with_the_cause() {
    let with = |path| zip(&[("SKILL.md", MANIFEST), (path, "")]);
    let whole = tar(&[("SKILL.md", tar::EntryType::Regular, MANIFEST.as_bytes())]);
    for (archive, cause) in [
        (with("../up"), "leads outside"),
        (with("/top"), "leads outside"),
        (with("SKILL.md/inner"), "both a file and a folder"),
        (tar(&[("link", tar::EntryType::Symlink, b"")]), "is a link"),
        (tar(&[("big", tar::EntryType::Regular, &vec![0; 65 << 20])]), "more than 64 MiB"),
        (whole.slice(..whole.len() - 4), "cannot be used"),
        (zip(&[("a/SKILL.md", MANIFEST), ("b/SKILL.md", MANIFEST)]), "one skill"),
        (zip(&[("SKILL.md", "# No front matter")]), "must begin with"),
        (zip(&[("SKILL.md", "---\nname: x\n---")]), "description"),
        ("text".into(), "neither a zip nor"),
    ] {
        let error = check("name", &archive).unwrap_err().to_string();
        assert!(error.contains(cause), "{cause:?} is not in {error:?}");
    }
    assert!(check("../name", &whole).unwrap_err().to_string().contains("name must be"));
}

#[test]
fn a_mutated_archive_or_manifest_is_refused_or_has_a_description() {
    let is_sound = |archive: &[u8]| {
        check("name", archive).ok().is_none_or(|skill| !skill.description.is_empty())
    };
    let zipped = zip(&[("top/SKILL.md", MANIFEST), ("top/bin/run", "echo")]);
    let tarred = tar(&[("SKILL.md", tar::EntryType::Regular, MANIFEST.as_bytes())]);
    for mutant in tollgate_test_seeds::mutants(1000, &[zipped, tarred]) {
        assert!(is_sound(&mutant.bytes));
    }
    for mutant in tollgate_test_seeds::mutants(1000, &[MANIFEST]) {
        assert!(is_sound(&zip(&[("SKILL.md", &mutant.text())])));
    }
}
