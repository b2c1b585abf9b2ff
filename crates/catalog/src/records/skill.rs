//! An account's own skills, each kept as the archive that was uploaded.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use tollgate_model::{AccountId, CapabilityName, Timestamp};
use tollgate_store::Change;
use utoipa::ToSchema;

use crate::edit::BLOBS;
use crate::holdings::Record;
use crate::{Catalog, Error};

#[derive(Debug, Clone, Serialize, Deserialize, ToSchema)]
pub struct Skill {
    pub account: AccountId,
    pub name: CapabilityName,
    /// From its `SKILL.md`.
    pub description: String,
    /// The archive's BLAKE3 hash, in hex.
    pub digest: String,
    pub size: u64,
    pub created_at: Timestamp,
}

impl Skill {
    pub(super) fn blob_key(&self) -> String {
        format!("{}/skill/{}/{}", self.account, self.name, self.digest)
    }
}

impl Catalog {
    pub async fn put_skill(
        &self,
        account: &AccountId,
        name: &CapabilityName,
        description: String,
        archive: &[u8],
    ) -> Result<Skill, Error> {
        let skill = Skill {
            account: account.clone(),
            name: name.clone(),
            description,
            digest: blake3::hash(archive).to_string(),
            size: archive.len() as u64,
            created_at: Timestamp::now(),
        };
        self.edit(|edit| {
            edit.account(account.as_str())?;
            let old = edit.read::<Skill>(account.as_str(), name.as_str());
            if let Some(old) = old.filter(|old| old.digest != skill.digest) {
                edit.also(Change::delete(BLOBS, old.blob_key()));
            }
            edit.put_blob(skill.blob_key(), archive);
            edit.put(account.as_str(), name.as_str(), &skill)
        })
        .await?;
        Ok(skill)
    }

    pub async fn delete_skill(
        &self,
        account: &AccountId,
        name: &CapabilityName,
    ) -> Result<(), Error> {
        self.edit(|edit| {
            edit.account(account.as_str())?;
            let skill = edit.require::<Skill>(account.as_str(), name.as_str())?;
            edit.also(Change::delete(BLOBS, skill.blob_key()));
            edit.delete::<Skill>(account.as_str(), name.as_str());
            Ok(())
        })
        .await
    }

    /// The archive that was uploaded.
    pub async fn skill_bytes(&self, skill: &Skill) -> Result<Bytes, Error> {
        self.blob(&skill.blob_key())
            .await?
            .ok_or_else(|| Error::not_found(Skill::KIND, &skill.name))
    }
}
