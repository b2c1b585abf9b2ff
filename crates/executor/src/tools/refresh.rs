//! Keeps the catalog's tool lists in step with MCP upstreams, and lets go of replaced connectors.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use futures::{StreamExt, stream};
use tokio::sync::Semaphore;
use tokio_util::task::AbortOnDropHandle;
use tollgate_connector::Definition;
use tollgate_model::CallId;
use tollgate_tool::{Call, Change};

use super::connectors::Connectors;

/// How often, give or take a half, an HTTP upstream is asked for its tools unprompted.
const POLL: Duration = Duration::from_secs(60);
/// The least time between two listings of one upstream, and between two looks at the catalog.
const PAUSE: Duration = Duration::from_millis(250);
const MAX_LISTINGS: usize = 64;

impl Connectors {
    pub async fn keep_fresh(self) {
        let room = Arc::new(Semaphore::new(MAX_LISTINGS));
        let mut followers = HashMap::new();
        let mut changes = self.catalog.changes();
        loop {
            let snapshot = self.catalog.snapshot();
            let current: HashMap<_, _> =
                snapshot.all_connectors().map(|stored| (stored.revision, stored)).collect();
            self.live.retain(|revision, _| current.contains_key(revision));
            followers.retain(|revision, _| current.contains_key(revision));
            for (revision, stored) in current {
                if !matches!(*stored.definition, Definition::Openapi(_)) {
                    let follow = || {
                        AbortOnDropHandle::new(tokio::spawn(
                            self.clone().follow(stored.clone(), room.clone()),
                        ))
                    };
                    followers.entry(revision).or_insert_with(follow);
                }
            }
            drop(snapshot);
            tokio::time::sleep(PAUSE).await;
            if changes.changed().await.is_err() {
                return;
            }
        }
    }

    async fn follow(self, stored: Arc<tollgate_catalog::Connector>, room: Arc<Semaphore>) {
        // Listing a stdio server means starting it, so it is listed only when it says that it has changed.
        let is_polled = matches!(*stored.definition, Definition::Mcp(_));
        let polls = stream::repeat(())
            .then(|()| tokio::time::sleep(POLL.mul_f64(rand::random_range(0.5..1.5))));
        let announced = match stored.inspection.offers.list_changes {
            true => self.get(&stored).watch(&nobody(), Vec::new()),
            false => stream::empty().boxed(),
        };
        let announced = announced.filter_map(async |change| {
            (change == Change::Tools || (is_polled && change == Change::Watching)).then_some(())
        });
        let mut prompts = std::pin::pin!(
            stream::select(polls.take(if is_polled { usize::MAX } else { 0 }), announced)
                .ready_chunks(1024)
        );
        // Boxed, because there is one of these tasks for each connector, and it mostly sleeps.
        let inspect = || Box::pin(async { self.get(&stored).inspect().await });
        while prompts.next().await.is_some() {
            let listing = room.acquire().await;
            let outcome = match inspect().await {
                Ok(inspection) => self
                    .catalog
                    .store_inspection(&stored, inspection)
                    .await
                    .map_err(|error| error.to_string()),
                Err(failure) => Err(failure.to_string()),
            };
            drop(listing);
            if let Err(error) = outcome {
                tracing::info!(connector = %stored.name, error, "a connector keeps its last tool list");
            }
            tokio::time::sleep(PAUSE).await;
        }
    }
}

/// The caller of an upstream session that only listens. Its random name keeps it apart from every other.
fn nobody() -> Call {
    let id = CallId::mint();
    let name = id.to_string();
    let valid = "a UUID is a valid name";
    Call::new(
        id,
        name.parse().expect(valid),
        name.parse().expect(valid),
        name.parse().expect(valid),
    )
}
