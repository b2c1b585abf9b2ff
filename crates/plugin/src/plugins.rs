//! A node's plugins: checked on upload, and loaded by digest from memory, disk or the compiler.

use std::fmt::Display;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use quick_cache::sync::{Cache, DefaultLifecycle};
use quick_cache::{DefaultHashBuilder, OptionsBuilder, Weighter};
use serde::Serialize;
use tokio::sync::OnceCell;
use tokio::task::spawn_blocking;
use tollgate_egress::Egress;
use tollgate_model::AccountId;
use tollgate_tool::Tool;

use crate::interface::Docs;
use crate::runtime::{Runtime, in_background};
use crate::upload::Upload;
use crate::{Digest, Grants, Plugin, PluginError, Skipped};

/// Of compiled code in memory.
const MAX_LOADED_BYTES: u64 = 1 << 30;
/// What even the smallest plugin counts as, since each also holds mappings and a file descriptor.
const MIN_PLUGIN_BYTES: u64 = 256 << 10;

/// What an upload turned out to be.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Inspected {
    pub digest: Digest,
    pub tools: Vec<Tool>,
    pub skipped: Vec<Skipped>,
    pub grants: Grants,
}

#[derive(Clone)]
pub struct Plugins(Arc<Shared>);

struct Shared {
    cache: PathBuf,
    egress: Egress,
    runtime: OnceCell<Arc<Runtime>>,
    loaded: Cache<Digest, Arc<Plugin>, CodeSize>,
}

#[derive(Clone)]
struct CodeSize;

impl Weighter<Digest, Arc<Plugin>> for CodeSize {
    fn weight(&self, _: &Digest, plugin: &Arc<Plugin>) -> u64 {
        MIN_PLUGIN_BYTES.max(plugin.code_bytes() as u64)
    }
}

enum Unpacked {
    Ready(Plugin),
    Uncompiled(Upload, Docs),
}

impl Plugins {
    /// Starts nothing until the first plugin is needed. Compiled code is kept in the folder `cache`,
    /// which must hold nothing else, and which no other user may write to.
    pub fn new(cache: PathBuf, egress: Egress) -> Self {
        let options = OptionsBuilder::new()
            // One plugin can be a large part of the whole, and must fit in its shard.
            .shards(1)
            .estimated_items_capacity(256)
            .weight_capacity(MAX_LOADED_BYTES)
            .build()
            .expect("both capacities are set");
        let (hasher, lifecycle) = (DefaultHashBuilder::default(), DefaultLifecycle::default());
        let loaded = Cache::with_options(options, CodeSize, hasher, lifecycle);
        Self(Arc::new(Shared { cache, egress, runtime: OnceCell::new(), loaded }))
    }

    /// Unpacks, compiles and links an upload, so that whatever is wrong with it shows now.
    pub async fn inspect(
        &self,
        account: &AccountId,
        bytes: Bytes,
    ) -> Result<Inspected, PluginError> {
        let hashed = bytes.clone();
        let digest = spawn_blocking(move || Digest::of(&hashed));
        let digest = digest.await.map_err(PluginError::unavailable)?;
        let plugin = self.load(account, digest, async { Ok::<_, PluginError>(bytes) }).await?;
        Ok(Inspected {
            digest,
            tools: plugin.tools().cloned().collect(),
            skipped: plugin.skipped.clone(),
            grants: Grants::clone(&plugin.grants),
        })
    }

    /// Whether so many of the account's calls wait that one more would be refused.
    pub fn is_full_for(&self, account: &AccountId) -> bool {
        self.0.runtime.get().is_some_and(|runtime| runtime.is_full_for(account))
    }

    /// The plugin whose upload has this digest. `fetch` gives that upload, and is awaited only if the
    /// plugin is not in memory. Of several loads at once, one does the work.
    pub async fn load<E: Display>(
        &self,
        account: &AccountId,
        digest: Digest,
        fetch: impl Future<Output = Result<Bytes, E>>,
    ) -> Result<Arc<Plugin>, PluginError> {
        if let Some(plugin) = self.0.loaded.get(&digest) {
            return Ok(plugin);
        }
        let build = async {
            let bytes = fetch.await.map_err(PluginError::unavailable)?;
            self.build(account, digest, bytes).await.map(Arc::new)
        };
        Box::pin(self.0.loaded.get_or_insert_async(&digest, build)).await
    }

    async fn build(
        &self,
        account: &AccountId,
        digest: Digest,
        bytes: Bytes,
    ) -> Result<Plugin, PluginError> {
        let shared = self.runtime().await?;
        let runtime = shared.clone();
        let unpack = move || {
            if Digest::of(&bytes) != digest {
                return Err(PluginError::unavailable("its stored bytes are damaged"));
            }
            let upload = Upload::read(bytes)?;
            let docs = Docs::read(&upload.component, upload.wit.as_deref())?;
            Ok(match runtime.compiled(&upload.component) {
                Some(component) => {
                    Unpacked::Ready(Plugin::link(runtime, &component, &docs, upload)?)
                }
                None => Unpacked::Uncompiled(upload, docs),
            })
        };
        let (upload, docs) = match in_background(&shared.unpacking, account, unpack).await? {
            Unpacked::Ready(plugin) => return Ok(plugin),
            Unpacked::Uncompiled(upload, docs) => (upload, docs),
        };
        let runtime = shared.clone();
        let compile = move || {
            // The account's last turn may have compiled it, for a caller who has since gone.
            let known = runtime.compiled(&upload.component);
            let component = known.map_or_else(|| runtime.compile(&upload.component), Ok)?;
            Plugin::link(runtime, &component, &docs, upload)
        };
        in_background(&shared.compiling, account, compile).await
    }

    async fn runtime(&self) -> Result<&Arc<Runtime>, PluginError> {
        let start = || async {
            let (cache, egress) = (self.0.cache.clone(), self.0.egress.clone());
            let started = spawn_blocking(|| Runtime::new(cache, egress)).await;
            started
                .map_err(PluginError::unavailable)?
                .map(Arc::new)
                .map_err(PluginError::unavailable)
        };
        self.0.runtime.get_or_try_init(start).await
    }
}
