//! Wire names. A name depends only on its own tool, unless two tools want the same one. Then the
//! one that came first keeps it, and the other gets a suffix made from its own full name.

use std::collections::BTreeMap;

use foldhash::HashSet;
use serde::{Deserialize, Serialize};
use tollgate_model::Timestamp;

/// The tools of the `discovery` and `unified` presentations. No other tool gets these names.
pub const META_TOOLS: [&str; 4] =
    ["discover_tools", "get_tool_schema", "execute_tool", "unified_tool"];
const MAX_NAME_BYTES: usize = 64;
const SUFFIX_DIGITS: usize = 8;

/// When each name joined a list: a capability's tools, or a gateway's capabilities.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Arrivals(BTreeMap<String, u64>);

impl Arrivals {
    /// For the list as it is now.
    pub(crate) fn updated<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Self {
        let now = self.0.values().map(|time| time + 1).fold(Timestamp::now().0, u64::max);
        let arrival = |name: &str| (name.to_owned(), self.0.get(name).copied().unwrap_or(now));
        Self(names.into_iter().map(arrival).collect())
    }

    pub(crate) fn of(&self, name: &str) -> u64 {
        self.0.get(name).copied().unwrap_or_default()
    }
}

/// A tool that needs a wire name.
pub(super) struct Claim<'a> {
    pub(super) capability: &'a str,
    pub(super) prefix: &'a str,
    pub(super) tool: &'a str,
    /// When the gateway first offered it. Built-ins count as always there.
    pub(super) since: u64,
}

impl Claim<'_> {
    fn wanted(&self) -> String {
        match self.prefix {
            "" => self.tool.to_owned(),
            prefix => format!("{prefix}_{}", self.tool).replace('-', "_"),
        }
    }

    fn suffixed(&self, attempt: u32) -> String {
        let readable = self.wanted();
        let readable = readable.chars().map(|char| if allowed(char) { char } else { '_' });
        let readable: String = readable.take(MAX_NAME_BYTES - SUFFIX_DIGITS - 1).collect();
        let hash =
            blake3::hash(format!("{}\0{}\0{attempt}", self.capability, self.tool).as_bytes());
        format!("{readable}_{}", &hash.to_hex()[..SUFFIX_DIGITS])
    }
}

fn allowed(char: char) -> bool {
    char.is_ascii_alphanumeric() || char == '_' || char == '-'
}

/// A name for each claim, whatever order they come in.
pub(super) fn assign(claims: &[Claim<'_>]) -> Vec<String> {
    let mut by_seniority: Vec<_> = claims.iter().enumerate().collect();
    by_seniority.sort_by_key(|(_, claim)| {
        (claim.since, claim.tool.contains('-'), claim.capability, claim.tool)
    });
    let mut taken: HashSet<String> = META_TOOLS.into_iter().map(String::from).collect();
    let mut names = vec![String::new(); claims.len()];
    for (position, claim) in by_seniority {
        names[position] = Some(claim.wanted())
            .filter(|name| (1..=MAX_NAME_BYTES).contains(&name.len()) && name.chars().all(allowed))
            .into_iter()
            .chain((0..).map(|attempt| claim.suffixed(attempt)))
            .find(|name| taken.insert(name.clone()))
            .expect("suffixes do not run out");
    }
    names
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn claim<'a>(prefix: &'a str, tool: &'a str, since: u64) -> Claim<'a> {
        Claim { capability: prefix, prefix, tool, since }
    }

    #[test]
    fn hyphens_become_underscores_unless_upstream_names_are_kept() {
        let names = assign(&[claim("my-api", "get-pet", 1), claim("", "get-pet", 1)]);
        assert_eq!(names, ["my_api_get_pet", "get-pet"]);
    }

    #[test]
    fn awkward_names_keep_what_is_readable() {
        let names = assign(&[claim("up", "team:list issues", 1), claim("", "execute_tool", 1)]);
        assert!(names[0].starts_with("up_team_list_issues_"), "{names:?}");
        assert!(names[1].starts_with("execute_tool_"), "{names:?}");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn names_are_valid_unique_and_unmoved_by_newcomers(
            tools in prop::collection::vec((0..3_usize, prop::collection::vec(0..6_usize, 0..4)), 1..24),
        ) {
            let long = "x".repeat(45);
            let pieces = ["a", "_", "-", ":", "é", &long];
            let mut seen = HashSet::default();
            let tools: Vec<(&str, String)> = tools
                .into_iter()
                .map(|(prefix, name)| (["", "a", "a-a"][prefix], name.into_iter().map(|piece| pieces[piece]).collect()))
                .filter(|tool| seen.insert(Clone::clone(tool)))
                .collect();
            let claims: Vec<_> = (1..).zip(&tools).map(|(since, (prefix, tool))| claim(prefix, tool, since)).collect();
            let names = assign(&claims);
            prop_assert!(names.iter().all(|name| (1..=64).contains(&name.len()) && name.chars().all(allowed)));
            prop_assert_eq!(names.iter().collect::<HashSet<_>>().len(), names.len());
            let earlier = claims.len() / 2;
            prop_assert_eq!(&assign(&claims[..earlier])[..], &names[..earlier]);
        }
    }
}
