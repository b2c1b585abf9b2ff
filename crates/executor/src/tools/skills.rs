//! Keeps each account's folder of skills on this node as the catalog has it.

use std::collections::BTreeMap;
use std::sync::Arc;

use dashmap::DashMap;
use tokio::sync::Mutex;
use tollgate_catalog::Catalog;
use tollgate_dispatch::Cause;
use tollgate_model::AccountId;
use tollgate_skills::{SkillError, Skills};

const OWN_SKILLS: &str = "/mnt/skills/user/";

/// Each skill's digest by its name. `None` until this process has looked at the folder.
type Unpacked = Option<BTreeMap<String, String>>;

pub(crate) struct SkillShelf {
    pub skills: Skills,
    catalog: Catalog,
    unpacked: DashMap<AccountId, Arc<Mutex<Unpacked>>>,
}

impl SkillShelf {
    pub fn new(skills: Skills, catalog: Catalog) -> Self {
        Self { skills, catalog, unpacked: DashMap::new() }
    }

    /// Does no I/O when nothing has changed.
    pub async fn sync(&self, account: &AccountId) -> Result<(), Cause> {
        let slot = self.unpacked.entry(account.clone()).or_default().clone();
        let mut slot = slot.lock().await;
        let unpacked = match &mut *slot {
            Some(unpacked) => unpacked,
            unknown => {
                let found = self.skills.list(account).await.map_err(unavailable)?;
                let folders = found
                    .iter()
                    .filter_map(|skill| skill.path.strip_prefix(OWN_SKILLS)?.split_once('/'));
                unknown.insert(folders.map(|(name, _)| (name.into(), String::new())).collect())
            }
        };
        let wanted: Vec<_> = self.catalog.snapshot().skills(account.as_str()).cloned().collect();
        let is_gone = |name: &&String| wanted.iter().all(|skill| skill.name.as_str() != *name);
        for name in unpacked.keys().filter(is_gone).cloned().collect::<Vec<_>>() {
            self.skills.remove(account, &name).await.map_err(unavailable)?;
            unpacked.remove(&name);
        }
        for skill in &wanted {
            let name = skill.name.as_str();
            if unpacked.get(name) == Some(&skill.digest) {
                continue;
            }
            let archive = self.catalog.skill_bytes(skill).await.map_err(unavailable)?;
            match self.skills.put(account, name, archive).await {
                Ok(_) => {}
                // It would fail again, and must not keep the account from its sandboxes.
                Err(SkillError::Invalid(why)) => {
                    tracing::warn!(%account, name, why, "a skill is left out")
                }
                Err(error) => return Err(unavailable(error)),
            }
            unpacked.insert(name.into(), skill.digest.clone());
        }
        Ok(())
    }

    pub async fn remove_account(&self, account: &AccountId) -> Result<(), Cause> {
        self.unpacked.remove(account);
        self.skills.remove_account(account).await.map_err(unavailable)
    }
}

fn unavailable(error: impl std::fmt::Display) -> Cause {
    Cause::broke(
        "skills_unavailable",
        format!("The account's skills could not be prepared: {error}"),
    )
}
