//! Hearing of changes outside calls, in either era of the protocol.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures::stream::{self, BoxStream};
use futures::{FutureExt, StreamExt, future};
use serde_json::json;
use tokio::sync::mpsc;
use tokio_stream::wrappers::{BroadcastStream, ReceiverStream};
use tollgate_tool::{Call, Change, Failure};

use super::abilities::Abilities;
use super::session::Session;
use super::{Request, Upstream};
use crate::Owner;
use crate::endpoint::Credential;

const QUEUED_CHANGES: usize = 64;
const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);

struct Watch {
    upstream: Arc<Upstream>,
    owner: Owner,
    abilities: Abilities,
    resources: Vec<String>,
    credential: Credential,
    changes: mpsc::Sender<Change>,
}

impl Upstream {
    pub(crate) fn watch(
        self: &Arc<Self>,
        call: &Call,
        resources: Vec<String>,
        credential: Credential,
    ) -> BoxStream<'static, Change> {
        let lists = BroadcastStream::new(self.lists.subscribe())
            .map(|change| change.unwrap_or(Change::Watching));
        if resources.is_empty() && self.dialer.starts_processes() {
            // A list is not worth a process: those that callers keep alive are heard.
            return stream::iter([Change::Watching]).chain(lists).boxed();
        }
        let (changes, heard) = mpsc::channel(QUEUED_CHANGES);
        let wanted = resources.clone();
        // The session may have other watchers. An update may name a part of a resource.
        let heard = ReceiverStream::new(heard).filter(move |change| {
            future::ready(match change {
                Change::Updated(uri) => wanted.iter().any(|wanted| uri.starts_with(wanted)),
                _ => true,
            })
        });
        let (owner, abilities) = (call.into(), Abilities::of(&call.client.capabilities));
        let watch =
            Watch { upstream: self.clone(), owner, abilities, resources, credential, changes };
        stream::select(stream::select(heard, lists), watch.run().into_stream()).boxed()
    }
}

impl Watch {
    /// Never returns.
    async fn run(self) -> Change {
        let mut pause = FIRST_PAUSE;
        loop {
            let began = Instant::now();
            // Whatever ended it, the remedy is to try again.
            let _ = self.until_broken().await;
            if began.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            tokio::time::sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    }

    async fn until_broken(&self) -> Result<(), Failure> {
        let owner = self.owner.clone();
        let session = self.upstream.session(owner, self.abilities, &self.credential).await?;
        let offers = session.greeting.offers;
        let resources = if offers.subscriptions { &self.resources[..] } else { &[] };
        if offers.list_changes || !resources.is_empty() {
            if session.greeting.modern {
                let params = json!({"notifications": {
                    "toolsListChanged": true,
                    "promptsListChanged": true,
                    "resourcesListChanged": true,
                    "resourceSubscriptions": resources,
                }});
                let request = Request::own("subscriptions/listen", &params);
                self.send(&session, Request { changes: Some(&self.changes), ..request }).await?;
                // It was declined or ended. Whoever waits for the watch to begin must not wait on.
                let _ = self.changes.try_send(Change::Watching);
                return Ok(());
            }
            session.board.add_watcher(self.changes.clone());
            session.listen(&self.upstream.side_streams).await;
            for uri in resources {
                let params = json!({"uri": uri});
                self.send(&session, Request::own("resources/subscribe", &params)).await?;
            }
        }
        let _ = self.changes.try_send(Change::Watching);
        session.board.closed().await;
        Ok(())
    }

    /// An error for an answer is no failure: one unknown resource must not silence the others.
    async fn send(&self, session: &Session, request: Request<'_>) -> Result<(), Failure> {
        let outcome = session.send(&request).await;
        outcome.map(drop).map_err(|setback| self.upstream.weigh(setback, session, &request).0)
    }
}
