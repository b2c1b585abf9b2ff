//! A real store that is slow and fails when the seed says so.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use tollgate_store::{Change, Changes, Document, Documents, Revision, Space, StoreError, Version};

use super::world::{Bug, World};

pub(super) struct FaultyStore {
    pub real: Arc<dyn Documents>,
    pub world: Arc<World>,
    /// Commits that have been answered and not made. A crash loses them.
    pub unwritten: Mutex<Vec<Vec<Change>>>,
}

/// No other task runs meanwhile, so the real store's own thread decides no order.
fn at_once<T>(work: impl Future<Output = T>) -> T {
    futures::executor::block_on(tokio::task::unconstrained(work))
}

fn away() -> StoreError {
    StoreError::Unavailable("the seed says so".into())
}

impl FaultyStore {
    fn catch_up(&self) {
        for changes in self.unwritten.lock().drain(..) {
            if at_once(self.real.commit(changes)).is_ok() {
                self.world.count("landed late");
            }
        }
    }
}

#[async_trait]
impl Documents for FaultyStore {
    async fn scan(
        &self,
        space: Space,
        prefix: &str,
        after: Option<&str>,
        limit: usize,
    ) -> Result<Vec<Document>, StoreError> {
        self.world.pause(4).await;
        let found = at_once(self.real.scan(space, prefix, after, limit));
        self.world.pause(4).await;
        if self.world.unlucky(8) { Err(away()) } else { found }
    }

    async fn commit(&self, changes: Vec<Change>) -> Result<Version, StoreError> {
        self.world.pause(8).await;
        self.catch_up();
        if self.world.bug == Some(Bug::AnswersBeforeTheWriteIsDurable) {
            self.unwritten.lock().push(changes);
            return Ok(Version(0));
        } else if self.world.unlucky(6) {
            self.unwritten.lock().extend(self.world.unlucky(2).then_some(changes));
            return Err(away());
        }
        let committed = at_once(self.real.commit(changes));
        self.world.pause(8).await;
        if self.world.unlucky(8) { Err(away()) } else { committed }
    }

    async fn get(&self, space: Space, key: &str) -> Result<Option<Document>, StoreError> {
        at_once(self.real.get(space, key))
    }

    async fn revision(&self, space: Space) -> Result<Revision, StoreError> {
        at_once(self.real.revision(space))
    }

    async fn changes(&self, space: Space, after: Revision) -> Result<Changes, StoreError> {
        at_once(self.real.changes(space, after))
    }
}
