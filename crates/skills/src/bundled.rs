//! The repository's `skills` folder, as it was when the binary was built.

use std::path::Path;

use include_dir::{Dir, DirEntry, include_dir};

use crate::manifest::{self, Skill};
use crate::tree::{File, Files};

static BUNDLE: Dir = include_dir!("$CARGO_MANIFEST_DIR/../../skills");

pub(crate) const REQUIREMENTS: &str = include_str!("../../../skills/requirements.txt");

/// The skills that ship with the binary, in the order of their names.
pub fn bundled() -> Vec<Skill> {
    let read = |folder: &Dir| {
        let file = folder.get_file(folder.path().join(manifest::FILE))?;
        Skill::read(crate::PUBLIC, folder.path().to_str()?, file.contents()).ok()
    };
    BUNDLE.dirs().filter_map(read).collect()
}

/// Every folder that has a `SKILL.md`.
pub(crate) fn skills() -> Files {
    let mut files = Files::new();
    for skill in BUNDLE.dirs().filter(|dir| dir.contains(dir.path().join(manifest::FILE))) {
        collect(skill, Path::new(""), &mut files);
    }
    files
}

/// The Python package that the skills' scripts share.
pub(crate) fn shared_code() -> Files {
    let (folder, mut files) = (BUNDLE.get_dir("lib").expect("it is bundled"), Files::new());
    collect(folder, folder.path(), &mut files);
    files
}

fn collect(folder: &Dir, root: &Path, files: &mut Files) {
    for entry in folder.entries() {
        match entry {
            DirEntry::Dir(inner) if inner.path().ends_with("__pycache__") => {}
            DirEntry::Dir(inner) => collect(inner, root, files),
            DirEntry::File(file) => {
                let path = file.path().strip_prefix(root).unwrap_or(file.path());
                let content = file.contents().to_vec();
                files.insert(
                    path.into(),
                    File { is_executable: content.starts_with(b"#!"), content },
                );
            }
        }
    }
}
