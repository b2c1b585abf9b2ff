//! One session's care of its workspace: the right local copy at the start, saves on the way, and a
//! clean head at the end.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::task::spawn_blocking;
use tollgate_model::{Timestamp, WorkspaceId};
use tollgate_sandbox::Sandboxes;
use tollgate_store::{Change, StoreError, Version};

use crate::capture::{CLOCK_TICK, Index, WRITE_BACK};
use crate::format::Head;
use crate::packs::Writer;
use crate::restore::{restore, room_for};
use crate::saves::{HEADS, areas, key};
use crate::{Bucket, Error, Part, Saves};

/// The worker that had the newest files went away without saving them.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Rollback {
    /// What the files now date from.
    pub to: Timestamp,
    /// With no object store, that is when the workspace was new.
    pub had_saves: bool,
}

/// The duty to tell of a rollback. If it is dropped undone, it passes to the next call.
pub struct Notice {
    pub rollback: Rollback,
    custody: Option<Arc<Custody>>,
}

impl Notice {
    /// If that cannot be recorded, the next worker tells it again.
    pub async fn told(mut self) {
        if let Some(custody) = self.custody.take() {
            let _ = custody.commit(|head| head.rollback = None).await;
        }
    }
}

impl Drop for Notice {
    fn drop(&mut self) {
        if let Some(custody) = &self.custody {
            custody.has_rollback.store(true, Ordering::Relaxed);
        }
    }
}

pub struct Custody {
    saves: Saves,
    sandboxes: Sandboxes,
    id: WorkspaceId,
    bucket: Option<Bucket>,
    fence: Change,
    epoch: u64,
    head: Mutex<Stored>,
    /// By [`Part`].
    indexes: [Arc<Mutex<Index>>; 2],
    has_rollback: AtomicBool,
}

struct Stored {
    head: Head,
    version: Option<Version>,
    /// The last commit's outcome is unknown.
    is_in_doubt: bool,
}

impl Saves {
    /// Makes the local copy the true one. `fence` and `epoch` are those of the session's lease, and
    /// `disk_mb` is the size of a copy that has to be made.
    pub async fn take(
        &self,
        sandboxes: &Sandboxes,
        id: &WorkspaceId,
        (fence, epoch): (Change, Version),
        disk_mb: u64,
    ) -> Result<Arc<Custody>, Error> {
        let (head, version) = self.head(id).await?.unzip();
        let head = head.unwrap_or_else(|| Head { as_of: Timestamp::now(), ..Head::default() });
        let bucket = self.bucket.as_ref().map(|bucket| bucket.of_workspace(id));
        let is_mine = head.holder.as_ref().is_some_and(|holder| match bucket {
            Some(_) => *holder == self.me,
            None => holder.node == self.me.node,
        });
        let mut custody = Custody {
            saves: self.clone(),
            sandboxes: sandboxes.clone(),
            id: id.clone(),
            bucket,
            fence,
            epoch: epoch.0,
            head: Stored { head: head.clone(), version, is_in_doubt: false }.into(),
            indexes: Default::default(),
            has_rollback: false.into(),
        };
        let _room = self.room[Part::Exchange as usize].acquire().await;
        let mut indexes = custody.load(&head).await?;
        if !is_mine || sandboxes.existing_workspace(id).await?.is_none() {
            // First, so that a crash half-way leaves no copy that passes for the true one.
            if head.holder.is_some() {
                custody
                    .commit(|head| (head.holder, head.rollback) = (None, Some(head.as_of)))
                    .await?;
            }
            sandboxes.remove_workspace(id).await?;
            indexes = custody.restore(&head, indexes, disk_mb).await?;
            custody.commit(|head| head.holder = Some(self.me.clone())).await?;
        }
        custody.indexes = indexes.map(|index| Arc::new(index.into()));
        custody.has_rollback = custody.head.get_mut().head.rollback.is_some().into();
        Ok(Arc::new(custody))
    }
}

impl Custody {
    async fn load(&self, head: &Head) -> Result<[Index; 2], Error> {
        if head.trees == [None, None] {
            return Ok(Default::default());
        }
        let (bucket, trees) = (self.bucket.clone().ok_or(Error::NoBucket)?, head.trees.clone());
        spawn_blocking(move || {
            let [exchange, home] = trees.map(|tree| Index::load(&bucket, tree.unwrap_or_default()));
            Ok([exchange?, home?])
        })
        .await?
    }

    async fn restore(
        &self,
        head: &Head,
        mut indexes: [Index; 2],
        disk_mb: u64,
    ) -> Result<[Index; 2], Error> {
        let workspace = self.sandboxes.workspace(&self.id, disk_mb.max(room_for(&indexes))).await?;
        let saved: Vec<_> =
            Part::ALL.into_iter().filter(|part| head.trees[*part as usize].is_some()).collect();
        let Some(bucket) = self.bucket.clone().filter(|_| !saved.is_empty()) else {
            return Ok(indexes);
        };
        spawn_blocking(move || {
            for part in saved {
                let reserve = |bytes| workspace.reserve(bytes);
                restore(&mut indexes[part as usize], &areas(&workspace, part)?, &bucket, reserve)?;
            }
            std::thread::sleep(CLOCK_TICK);
            Ok(indexes)
        })
        .await?
    }

    async fn commit(&self, change: impl FnOnce(&mut Head)) -> Result<(), StoreError> {
        let (documents, key) = (&self.saves.documents, key(&self.id));
        let mut stored = self.head.lock().await;
        if stored.is_in_doubt {
            stored.version = documents.get(HEADS, &key).await?.map(|document| document.version);
        }
        let mut head = stored.head.clone();
        change(&mut head);
        // Conditional, so that a commit that was given up on cannot land over a later one.
        let put = Change::put(HEADS, key, head.encode()).if_read(stored.version);
        stored.is_in_doubt = true;
        let version = documents.commit(vec![put, self.fence.clone()]).await?;
        *stored = Stored { head, version: Some(version), is_in_doubt: false };
        Ok(())
    }

    /// Returns once every change that was made to `part` before the call is saved.
    pub async fn save(self: &Arc<Self>, part: Part) -> Result<(), Error> {
        self.save_with(part, CLOCK_TICK).await
    }

    /// Whether another save would free stored bytes, even with no change.
    pub fn has_waste(&self) -> bool {
        self.indexes.iter().any(|index| index.try_lock().is_ok_and(|it| !it.wasteful.is_empty()))
    }

    /// For when the sandbox has stopped: it trusts no recent timestamp.
    pub async fn save_thoroughly(self: &Arc<Self>) -> Result<(), Error> {
        let [exchange, home] = Part::ALL.map(|part| self.save_with(part, WRITE_BACK));
        tokio::try_join!(exchange, home).map(drop)
    }

    async fn save_with(self: &Arc<Self>, part: Part, margin: Duration) -> Result<(), Error> {
        match self.bucket.clone() {
            // A task, so that a caller who leaves cannot part a commit from its index.
            Some(bucket) => tokio::spawn(self.clone().save_to(bucket, part, margin)).await?,
            None => Ok(()),
        }
    }

    async fn save_to(
        self: Arc<Self>,
        bucket: Bucket,
        part: Part,
        margin: Duration,
    ) -> Result<(), Error> {
        let last = self.indexes[part as usize].clone().lock_owned().await;
        let _room = self.saves.room[part as usize].acquire().await;
        let workspace = self.sandboxes.existing_workspace(&self.id).await?;
        let workspace =
            workspace.ok_or_else(|| std::io::Error::other("the workspace has been removed"))?;
        let (began, epoch, target) = (Timestamp::now(), self.epoch, bucket.clone());
        let (next, mut last) = spawn_blocking(move || {
            let next =
                last.capture(&areas(&workspace, part)?, Writer::new(&target, epoch), margin)?;
            Ok::<_, Error>((next, last))
        })
        .await??;

        let only_in = |one: &Index, other: &Index| {
            one.tree
                .packs
                .keys()
                .filter(|pack| !other.tree.packs.contains_key(pack))
                .copied()
                .collect::<Vec<_>>()
        };
        let (added, dropped) = (only_in(&next, &last), only_in(&last, &next));
        // After a commit in doubt, the head may name a tree that has been undone since.
        if next.tree != last.tree || self.head.try_lock().is_ok_and(|stored| stored.is_in_doubt) {
            let committed = self.commit(|head| {
                head.trees[part as usize] = Some(next.tree.clone());
                if part == Part::Home {
                    head.as_of = began;
                }
            });
            match committed.await {
                Err(conflict @ StoreError::Conflict { .. }) => {
                    bucket.discard(added).await;
                    return Err(conflict.into());
                }
                committed => committed?,
            }
        }
        *last = next;
        if !dropped.is_empty() {
            tokio::spawn(async move { bucket.discard(dropped).await });
        }
        Ok(())
    }

    /// A rollback that nobody has been told of, nor is being.
    pub async fn take_notice(self: &Arc<Self>) -> Option<Notice> {
        if !self.has_rollback.swap(false, Ordering::Relaxed) {
            return None;
        }
        let to = self.head.lock().await.head.rollback?;
        let rollback = Rollback { to, had_saves: self.saves.has_bucket() };
        Some(Notice { rollback, custody: Some(self.clone()) })
    }

    /// After [`Self::save_thoroughly`], gives up the local copy. Nothing may touch it any more,
    /// even if this fails.
    pub async fn release(&self) -> Result<(), Error> {
        let Some(bucket) = &self.bucket else { return Ok(()) };
        self.commit(|head| (head.holder, head.as_of) = (None, Timestamp::now())).await?;
        self.sandboxes.remove_workspace(&self.id).await?;
        // What failed saves and dead workers left. A later owner's packs have a greater epoch.
        let head = self.head.lock().await.head.clone();
        bucket.delete_where(|pack| pack.epoch <= self.epoch && !head.needs(pack)).await
    }
}
