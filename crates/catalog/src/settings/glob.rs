//! Patterns over wire names, and which of several is the most specific.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use globset::{Glob, GlobMatcher};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

const MAX_GLOB_BYTES: usize = 256;

/// A pattern over wire names: `*`, `?`, `[a-z]` and `{one,other}`.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, ToSchema)]
#[serde(try_from = "String")]
pub struct ToolGlob(String);

impl TryFrom<String> for ToolGlob {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        if !(1..=MAX_GLOB_BYTES).contains(&text.len()) {
            return Err(format!("a glob must have 1 to {MAX_GLOB_BYTES} bytes"));
        }
        Glob::new(&text).map_err(|error| error.to_string())?;
        Ok(Self(text))
    }
}

impl ToolGlob {
    pub(crate) fn everything() -> Self {
        Self("*".into())
    }

    pub(crate) fn matcher(&self) -> GlobMatcher {
        Glob::new(&self.0).expect("checked when it was parsed").compile_matcher()
    }

    /// Greater is more specific: an exact name, then more fixed characters, then fewer stars.
    fn specificity(&self) -> impl Ord + use<> {
        let (mut depth, mut fixed, mut stars) = (0_usize, 0, 0);
        for byte in self.0.bytes() {
            match byte {
                b'[' | b'{' => depth += 1,
                b']' | b'}' => depth = depth.saturating_sub(1),
                b'*' => stars += 1,
                b'?' => {}
                _ => fixed += usize::from(depth == 0),
            }
        }
        (fixed == self.0.len(), stars == 0, fixed, Reverse(stars))
    }
}

/// Values by glob, where the most specific match wins.
pub(crate) struct ByGlob<T>(Vec<(GlobMatcher, T)>);

impl<T: Copy> ByGlob<T> {
    pub(crate) fn new(values: &BTreeMap<ToolGlob, T>) -> Self {
        let mut values: Vec<_> = values.iter().collect();
        values.sort_by_key(|(glob, _)| Reverse(glob.specificity()));
        Self(values.into_iter().map(|(glob, value)| (glob.matcher(), *value)).collect())
    }

    pub(crate) fn get(&self, name: &str) -> Option<T> {
        self.0.iter().find(|(glob, _)| glob.is_match(name)).map(|(_, value)| *value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_most_specific_glob_wins() {
        let globs =
            ["*", "git*", "github_*", "github_get*", "github_get", "{jira_a,jira_b}", "jira_*"];
        let table = globs.map(|glob| (ToolGlob::try_from(glob.to_owned()).unwrap(), glob));
        let table = ByGlob::new(&table.into());
        let names =
            ["view", "gitlab_x", "github_put", "github_get_x", "github_get", "jira_a", "jira_c"];
        assert_eq!(names.map(|name| table.get(name).unwrap()), globs);
    }
}
