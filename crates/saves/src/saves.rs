//! A node's handle on all saved workspaces.

use std::sync::Arc;

use cap_std::fs::Dir;
use tokio::sync::Semaphore;
use tollgate_model::{AccountId, NodeId, Timestamp, WorkspaceId};
use tollgate_sandbox::{Sandboxes, Workspace};
use tollgate_store::{Change, Documents, Space, Version};

use crate::capture::Index;
use crate::format::{Head, Holder};
use crate::packs::Writer;
use crate::{Bucket, Error, Part};

/// Under `{account}/{workspace digest}`.
pub(crate) const HEADS: Space = Space::new("workspaces");
/// An empty document for each account that was ever deleted, for workers that were away then.
const PURGED: Space = Space::new("purged-accounts");
/// By [`Part`], how many saves or restores run at once. Each has up to four packs in memory.
const MAX_AT_ONCE: [usize; 2] = [32, 8];
const PAGE: usize = 500;

#[derive(Clone)]
pub struct Saves {
    pub(crate) documents: Arc<dyn Documents>,
    pub(crate) bucket: Option<Bucket>,
    pub(crate) me: Holder,
    pub(crate) room: [Arc<Semaphore>; 2],
}

pub(crate) fn key(workspace: &WorkspaceId) -> String {
    format!("{}/{}", workspace.account, workspace.digest())
}

pub(crate) fn areas(workspace: &Workspace, part: Part) -> std::io::Result<[Dir; 2]> {
    let [first, second] = part.areas().map(|area| workspace.dir(area));
    Ok([first?, second?])
}

impl Saves {
    pub fn new(documents: Arc<dyn Documents>, bucket: Option<Bucket>, node: &NodeId) -> Self {
        let boot = std::fs::read_to_string("/proc/sys/kernel/random/boot_id");
        let boot = boot.unwrap_or_else(|_| rand::random::<u64>().to_string());
        let room = MAX_AT_ONCE.map(|count| Arc::new(Semaphore::new(count)));
        Self { documents, bucket, me: Holder { node: node.to_string(), boot }, room }
    }

    /// Whether files can go from one worker to another.
    pub fn has_bucket(&self) -> bool {
        self.bucket.is_some()
    }

    pub(crate) async fn head(
        &self,
        workspace: &WorkspaceId,
    ) -> Result<Option<(Head, Version)>, Error> {
        let stored = self.documents.get(HEADS, &key(workspace)).await?;
        stored.map(|stored| Ok((Head::decode(&stored.value)?, stored.version))).transpose()
    }

    /// Saves a workspace that no session has, over any earlier save.
    pub async fn import(&self, id: &WorkspaceId, workspace: Workspace) -> Result<(), Error> {
        let bucket = self.bucket.as_ref().ok_or(Error::NoBucket)?.of_workspace(id);
        let as_of = Timestamp::now();
        let trees = tokio::task::spawn_blocking(move || {
            let [exchange, home] = Part::ALL.map(|part| {
                let (areas, writer) = (areas(&workspace, part)?, Writer::new(&bucket, 0));
                Index::default()
                    .capture(&areas, writer, Default::default())
                    .map(|index| Some(index.tree))
            });
            Ok::<_, Error>([exchange?, home?])
        });
        let head = Head { as_of, trees: trees.await??, ..Head::default() };
        self.documents.commit(vec![Change::put(HEADS, key(id), head.encode())]).await?;
        Ok(())
    }

    /// Forgets every save, and leaves their objects alone.
    pub async fn forget_all(&self) -> Result<(), Error> {
        self.delete_heads("").await
    }

    /// Removes an account's saves. Call it once its sessions here have ended.
    pub async fn purge(&self, account: &AccountId) -> Result<(), Error> {
        self.documents.commit(vec![Change::put(PURGED, account.as_str(), "")]).await?;
        self.delete_heads(&format!("{account}/")).await?;
        match &self.bucket {
            Some(bucket) => bucket.of_account(account).delete_where(|_| true).await,
            None => Ok(()),
        }
    }

    async fn delete_heads(&self, prefix: &str) -> Result<(), Error> {
        loop {
            let heads = self.documents.scan(HEADS, prefix, None, PAGE).await?;
            if heads.is_empty() {
                return Ok(());
            }
            self.documents
                .commit(heads.into_iter().map(|head| Change::delete(HEADS, head.key)).collect())
                .await?;
        }
    }

    /// Deletes the local copies that another worker's have replaced, and those of deleted accounts.
    /// Call it before the node takes sessions.
    pub async fn drop_stale_copies(&self, sandboxes: &Sandboxes) -> Result<(), Error> {
        for workspace in sandboxes.workspaces().await? {
            let is_stale = match self.head(&workspace).await {
                Ok(Some((head, _))) => head.holder.is_none_or(|holder| holder.node != self.me.node),
                // Without this, a worker that was given the wrong database would delete everything.
                Ok(None) => self.documents.get(PURGED, workspace.account.as_str()).await?.is_some(),
                Err(Error::NewerFormat | Error::Damaged) => false,
                Err(error) => return Err(error),
            };
            if is_stale {
                sandboxes.remove_workspace(&workspace).await?;
            }
        }
        Ok(())
    }
}
