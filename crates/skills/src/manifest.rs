//! A skill's name, and the description at the top of its `SKILL.md`.

use serde::{Deserialize, Serialize};

use crate::SkillError;

pub(crate) const FILE: &str = "SKILL.md";

const MAX_NAME_BYTES: usize = 64;
const MAX_DESCRIPTION_CHARS: usize = 1024;
/// A model reads the whole file, and listing the skills does too.
const MAX_FILE_BYTES: usize = 256 << 10;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Skill {
    /// Its folder's name.
    pub name: String,
    /// What it is for, on one line.
    pub description: String,
    /// Where a sandbox finds its `SKILL.md`.
    pub path: String,
}

#[derive(Deserialize)]
struct FrontMatter {
    description: String,
}

impl Skill {
    /// An account's own skill, from what [`crate::check`] said of it.
    pub fn of_account(name: &str, description: &str) -> Self {
        Self::at(crate::USER, name, description.into())
    }

    fn at(parent: &str, name: &str, description: String) -> Self {
        Self { name: name.into(), description, path: format!("{parent}/{name}/{FILE}") }
    }

    pub(crate) fn read(parent: &str, name: &str, file: &[u8]) -> Result<Self, SkillError> {
        let invalid = |problem: String| SkillError::Invalid(format!("{FILE} {problem}"));
        if file.len() > MAX_FILE_BYTES {
            return Err(invalid(format!("is larger than {} KiB", MAX_FILE_BYTES >> 10)));
        }
        let text = str::from_utf8(file).map_err(|_| invalid("must be saved as UTF-8".into()))?;
        let mut lines = text.trim_start_matches('\u{feff}').trim_start().lines().map(str::trim_end);
        if lines.next() != Some("---") {
            return Err(invalid(
                "must begin with a `description:` between two lines of `---`".into(),
            ));
        }
        let yaml = lines.take_while(|line| *line != "---").collect::<Vec<_>>().join("\n");
        let options = serde_saphyr::options! { with_snippet: false };
        let front: FrontMatter = serde_saphyr::from_str_with_options(&yaml, options)
            .map_err(|error| invalid(format!("has front matter that cannot be read: {error}")))?;
        let description = front.description.split_whitespace().collect::<Vec<_>>().join(" ");
        if !(1..=MAX_DESCRIPTION_CHARS).contains(&description.chars().count()) {
            return Err(invalid(format!(
                "needs a description of 1 to {MAX_DESCRIPTION_CHARS} characters"
            )));
        }
        Ok(Self::at(parent, name, description))
    }
}

pub(crate) fn check_name(name: &str) -> Result<(), SkillError> {
    let is_plain = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
    if is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) {
        return Ok(());
    }
    Err(SkillError::Invalid(format!(
        "a skill's name must be 1 to {MAX_NAME_BYTES} letters, digits, hyphens or underscores"
    )))
}
