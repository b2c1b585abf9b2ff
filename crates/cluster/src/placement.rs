//! Gives each session one live owner.
//!
//! A placement is a document that names a member, and its version is the session's epoch. Only an
//! executor writes one, for itself, over none or over that of a member that is dead for good. So a
//! gateway's choice is only a suggestion, and its cache needs no invalidation but a refusal.
//!
//! A placement with no live owner still names the node that had the session, and so may have its
//! files. While a node of that name has room, the session goes back to it.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio_util::sync::CancellationToken;
use tollgate_store::{Change, Incarnation, Space, StoreError, Version};

use crate::cluster::Shared;
use crate::members::Known;
use crate::{Cluster, Place, Unavailable};

/// A node that has been silent for this long is dropped, and its sessions can start elsewhere. It
/// gives them up by itself a little sooner. That is long enough to ride out a database's restart.
pub(crate) const SESSION_LEASE: Duration = Duration::from_secs(15);
const MAX_CACHED_PLACEMENTS: usize = 100_000;
/// The owner of a session that is parked.
const NOBODY: Incarnation = Incarnation(u64::MAX);

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum PlaceError {
    #[error("no worker has room for another session; try again")]
    Full,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AcquireError {
    /// Another node has the session, or this one is full or draining.
    #[error("the session belongs on another worker")]
    Elsewhere,
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

pub(crate) struct Sessions {
    placed: Cache<String, Incarnation>,
    /// This node's own, those being acquired included.
    held: Mutex<HashMap<String, Arc<CancellationToken>>>,
}

impl Default for Sessions {
    fn default() -> Self {
        Self { placed: Cache::new(MAX_CACHED_PLACEMENTS), held: Mutex::default() }
    }
}

impl Sessions {
    pub(crate) fn count(&self) -> u32 {
        self.held.lock().len() as u32
    }

    pub(crate) fn lose_all(&self) {
        self.held.lock().drain().for_each(|(_, lost)| lost.cancel());
    }
}

fn key(digest: &str) -> String {
    format!("session/{digest}")
}

impl Shared {
    /// The placement's version if there is one, and the live member that the session belongs on.
    async fn placement(
        &self,
        digest: &str,
    ) -> Result<(Option<Version>, Option<Incarnation>), Unavailable> {
        let Some(document) = self.documents.get(Space::DEPLOYMENT, &key(digest)).await? else {
            return Ok((None, None));
        };
        let version = Some(document.version);
        let Some((owner, name)) = document.value.split_first_chunk() else {
            return Ok((version, None));
        };
        let owner = Incarnation(u64::from_be_bytes(*owner));
        let is_known = self.members.load().get(owner).is_some();
        // It may only have joined since the last heartbeat here.
        if is_known || (owner != NOBODY && self.leases.view().await?.node(owner).is_some()) {
            return Ok((version, Some(owner)));
        }
        let members = self.members.load();
        let is_home = |known: &&Known| known.presence.member.id.as_bytes() == name;
        let home = members.0.iter().filter(|known| known.has_room()).find(is_home);
        Ok((version, home.map(|home| home.presence.incarnation)))
    }

    fn place(&self, digest: &str, owner: Incarnation) -> Change {
        let value = [&owner.0.to_be_bytes(), self.member.id.as_bytes()].concat();
        Change::put(Space::DEPLOYMENT, key(digest), value)
    }

    async fn vacate(&self, digest: &str, version: Version) -> Result<(), Unavailable> {
        match self
            .documents
            .commit(vec![Change::delete(Space::DEPLOYMENT, key(digest)).if_version(version)])
            .await
        {
            Ok(_) | Err(StoreError::Conflict { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }
}

impl Cluster {
    /// The worker that has the workspace's session, or else the least loaded one with room among
    /// those whose ids are `able`.
    pub async fn locate(
        &self,
        digest: &str,
        able: impl Fn(&str) -> bool,
    ) -> Result<Place, PlaceError> {
        let shared = &self.0;
        let place_of = |owner| shared.members.load().get(owner).map(|known| known.place.clone());
        if let Some(place) = shared.sessions.placed.get(digest).and_then(place_of) {
            return Ok(place);
        }
        let owner = match shared.placement(digest).await?.1 {
            Some(owner) => owner,
            None => {
                let members = shared.members.load();
                let open = members
                    .0
                    .iter()
                    .filter(|known| known.has_room() && able(&known.presence.member.id));
                let chosen =
                    open.min_by_key(|known| (known.load(), matches!(known.place, Place::There(_))));
                let chosen = chosen.ok_or(PlaceError::Full)?;
                chosen.sent.fetch_add(1, Ordering::Relaxed);
                chosen.presence.incarnation
            }
        };
        shared.sessions.placed.insert(digest.into(), owner);
        Ok(place_of(owner).ok_or(Unavailable::NoAnswer("session's worker"))?)
    }

    /// Call it when the worker that `locate` gave has refused the session.
    pub fn forget(&self, digest: &str) {
        self.0.sessions.placed.remove(digest);
    }

    /// Makes this node the session's owner. An earlier lease on it here is lost.
    pub async fn acquire(&self, digest: &str) -> Result<SessionLease, AcquireError> {
        let shared = &self.0;
        let lease = SessionLease::reserve(self, digest);
        loop {
            let (me, (version, owner)) = (shared.me(), shared.placement(digest).await?);
            if owner.is_some_and(|owner| owner != me) {
                return Err(AcquireError::Elsewhere);
            }
            let Some(lost) = lease.as_ref().map(|lease| &lease.lost) else {
                // A placement left behind here would send every gateway back for the same refusal.
                if let Some(version) =
                    version.filter(|_| !shared.sessions.held.lock().contains_key(digest))
                {
                    shared.vacate(digest, version).await?;
                }
                return Err(AcquireError::Elsewhere);
            };
            if lost.is_cancelled() {
                return Err(AcquireError::Elsewhere);
            }
            let claim = shared.place(digest, me).if_read(version);
            match shared.documents.commit(vec![claim]).await {
                Ok(epoch) => {
                    return lease.map(|lease| lease.at(epoch)).ok_or(AcquireError::Elsewhere);
                }
                Err(StoreError::Conflict { .. }) => {}
                Err(error) => return Err(Unavailable::from(error).into()),
            }
        }
    }
}

/// This node's ownership of one session. Dropping it releases the session in the background.
pub struct SessionLease {
    cluster: Cluster,
    digest: String,
    /// Absent before the placement is written, and after it is deleted.
    epoch: Option<Version>,
    lost: Arc<CancellationToken>,
    runtime: tokio::runtime::Handle,
}

impl SessionLease {
    /// Takes one of the node's places, unless it is full or draining.
    fn reserve(cluster: &Cluster, digest: &str) -> Option<Self> {
        let mut held = cluster.0.sessions.held.lock();
        let full =
            held.len() >= cluster.0.member.session_capacity as usize && !held.contains_key(digest);
        if full || cluster.is_draining() {
            return None;
        }
        let lost = Arc::<CancellationToken>::default();
        if let Some(earlier) = held.insert(digest.into(), lost.clone()) {
            earlier.cancel();
        }
        let runtime = tokio::runtime::Handle::current();
        Some(Self { cluster: cluster.clone(), digest: digest.into(), epoch: None, lost, runtime })
    }

    fn at(mut self, epoch: Version) -> Self {
        self.epoch = Some(epoch);
        self
    }

    /// Greater than that of every earlier owner.
    pub fn epoch(&self) -> Version {
        self.epoch.unwrap_or(Version(0))
    }

    /// A commit that includes this conflicts once the session has another owner.
    pub fn fence(&self) -> Change {
        Change::check(Space::DEPLOYMENT, key(&self.digest)).if_version(self.epoch())
    }

    pub fn is_lost(&self) -> bool {
        self.lost.is_cancelled()
    }

    /// Resolves when another node may have the session. Its sandbox must then stop.
    pub async fn lost(&self) {
        self.lost.cancelled().await;
    }

    /// Gives the session up, but has it come back to this node, which has the only copy of its files.
    pub async fn park(mut self) -> Result<(), Unavailable> {
        let (shared, epoch) = (&self.cluster.0, self.epoch.take());
        let parked = shared.place(&self.digest, NOBODY).if_read(epoch);
        match shared.documents.commit(vec![parked]).await {
            Ok(_) | Err(StoreError::Conflict { .. }) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// Lets the session start on any node.
    pub async fn release(mut self) -> Result<(), Unavailable> {
        self.cluster.0.vacate(&self.digest, self.epoch()).await?;
        self.epoch = None;
        Ok(())
    }
}

impl Drop for SessionLease {
    fn drop(&mut self) {
        let mut held = self.cluster.0.sessions.held.lock();
        if held.get(&self.digest).is_some_and(|current| Arc::ptr_eq(current, &self.lost)) {
            held.remove(&self.digest);
        }
        if let Some(epoch) = self.epoch {
            let (cluster, digest) = (self.cluster.clone(), std::mem::take(&mut self.digest));
            // A placement that stays behind only brings the session back to this node.
            self.runtime.spawn(async move { cluster.0.vacate(&digest, epoch).await });
        }
    }
}
