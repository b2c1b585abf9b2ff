//! Plugins: numbered versions, of which one serves.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tollgate_model::{CapabilityName, Timestamp};
use tollgate_store::Change;
use tollgate_tool::Tool;

use crate::edit::BLOBS;
use crate::holdings::Record;
use crate::toolbox::{Arrivals, Offer, Offers};
use crate::{Author, Catalog, Error, Owner};

/// Past this many, an upload drops the oldest version.
const MAX_VERSIONS: usize = 20;

/// A tenant's uploads stop here, so that they cannot fill the store that the ledger is in.
const MAX_TENANT_GIB: u64 = 2;

/// What an upload turned out to be.
#[derive(Debug, Clone)]
pub struct PluginInspection {
    pub tools: Vec<Tool>,
    /// An object with its `grants` and its `skipped` exports. It holds no secret.
    pub summary: Value,
}

#[derive(Serialize, Deserialize)]
pub struct PluginVersion {
    pub owner: Owner,
    pub name: CapabilityName,
    pub version: u32,
    /// The upload's BLAKE3 hash, in hex.
    pub digest: String,
    pub size: u64,
    pub tools: Vec<Tool>,
    pub summary: Value,
    pub created_at: Timestamp,
    arrivals: Arrivals,
    #[serde(skip)]
    offers: OnceLock<Offers>,
}

impl PluginVersion {
    pub(crate) fn offers(&self) -> &Offers {
        self.offers.get_or_init(|| Offer::all(&self.tools, &self.arrivals))
    }

    pub(super) fn blob_key(&self) -> String {
        format!("{}/plugin/{}/{}/{}", self.owner.as_str(), self.name, self.version, self.digest)
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Plugin {
    pub name: CapabilityName,
    /// Who wrote it last.
    pub manager: Author,
    /// Oldest first.
    pub versions: Vec<Arc<PluginVersion>>,
    active: u32,
}

impl Plugin {
    pub fn version(&self, number: u32) -> Option<&Arc<PluginVersion>> {
        self.versions.iter().find(|version| version.version == number)
    }

    pub fn active(&self) -> &Arc<PluginVersion> {
        self.version(self.active).expect("the active version is never dropped")
    }
}

impl Catalog {
    /// Stores an upload as the next version, and makes it the active one.
    pub async fn add_plugin_version(
        &self,
        (owner, name): (&Owner, &CapabilityName),
        author: Author,
        bytes: &[u8],
        inspection: &PluginInspection,
    ) -> Result<Plugin, Error> {
        let digest = blake3::hash(bytes).to_string();
        self.edit(|edit| {
            let old = edit.claim_capability::<Plugin>(owner, name, author)?;
            let mut versions = old.map(|old| old.versions.clone()).unwrap_or_default();
            let plugins = edit.snapshot.list::<Plugin>(owner, None);
            let kept: u64 = plugins.flat_map(|(_, plugin)| &plugin.versions).map(|kept| kept.size).sum();
            if author == Author::Tenant && kept + bytes.len() as u64 > MAX_TENANT_GIB << 30 {
                return Err(Error::Conflict(format!("an account's plugin versions may take {MAX_TENANT_GIB} GiB in all; delete a plugin first")));
            }
            let names = inspection.tools.iter().map(|tool| tool.spec.name.as_str());
            let version = PluginVersion {
                owner: owner.clone(),
                name: name.clone(),
                version: versions.last().map_or(1, |last| last.version + 1),
                digest: digest.clone(),
                size: bytes.len() as u64,
                tools: inspection.tools.clone(),
                summary: inspection.summary.clone(),
                created_at: Timestamp::now(),
                arrivals: old
                    .map_or(&Arrivals::default(), |old| &old.active().arrivals)
                    .updated(names),
                offers: OnceLock::new(),
            };
            if versions.len() == MAX_VERSIONS {
                // Calls may still be on their way to the one that served until now.
                let oldest_idle =
                    usize::from(old.is_some_and(|old| old.active == versions[0].version));
                edit.also(Change::delete(BLOBS, versions.remove(oldest_idle).blob_key()));
            }
            edit.put_blob(version.blob_key(), bytes);
            let active = version.version;
            versions.push(Arc::new(version));
            let plugin = Plugin { name: name.clone(), manager: author, versions, active };
            edit.put(owner.as_str(), name.as_str(), &plugin)?;
            Ok(plugin)
        })
        .await
    }

    /// Rolls back, or forward, to a version that is kept.
    pub async fn activate_plugin_version(
        &self,
        (owner, name): (&Owner, &CapabilityName),
        author: Author,
        active: u32,
    ) -> Result<Plugin, Error> {
        self.edit(|edit| {
            let old = edit.managed::<Plugin>(owner, name, author)?;
            if old.version(active).is_none() {
                return Err(Error::invalid(
                    "version",
                    format_args!("{name} has no version {active}"),
                ));
            }
            let plugin = Plugin { active, ..Plugin::clone(old) };
            edit.put(owner.as_str(), name.as_str(), &plugin)?;
            Ok(plugin)
        })
        .await
    }

    pub async fn delete_plugin(
        &self,
        (owner, name): (&Owner, &CapabilityName),
        author: Author,
    ) -> Result<(), Error> {
        self.edit(|edit| {
            for version in &edit.managed::<Plugin>(owner, name, author)?.versions {
                edit.also(Change::delete(BLOBS, version.blob_key()));
            }
            edit.delete::<Plugin>(owner.as_str(), name.as_str());
            Ok(())
        })
        .await
    }

    /// The bytes that were uploaded.
    pub async fn plugin_bytes(&self, version: &PluginVersion) -> Result<Bytes, Error> {
        self.blob(&version.blob_key())
            .await?
            .ok_or_else(|| Error::not_found(Plugin::KIND, &version.name))
    }
}
