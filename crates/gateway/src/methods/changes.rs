//! Tells a listening client when a list or a resource changes: on the stream of
//! `subscriptions/listen`, or before 2026-07-28 on the one that GET opens.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures::future::{BoxFuture, join_all};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::sync::Semaphore;
use tollgate_catalog::Gateway;
use tollgate_dispatch::{Line, Relay, RelayRequest, Stop};
use tollgate_model::CapabilityName;
use tollgate_telemetry::TraceContext;
use tollgate_tool::{Change, Client, Listener, NoListener, Notice, Question, Reply, RpcError};

use super::resources;
use crate::call::rate;
use crate::exchange::Exchange;
use crate::signal::switchboard::MAX_SUBSCRIPTIONS;
use crate::signal::{self, Signal};
use crate::visit::Visit;
use crate::wire::answer::{Outbound, Outcome, Success};
use crate::wire::error::Error;
use crate::wire::params::Common;

/// How long a subscription waits for its upstream to be listening before it is confirmed anyway.
const CONFIRM_TIMEOUT: Duration = Duration::from_secs(3);
const MAX_URI_BYTES: usize = 2048;
const SUBSCRIPTION_ID: &str = "io.modelcontextprotocol/subscriptionId";

#[derive(Deserialize)]
pub(super) struct Listen {
    notifications: Filter,
}

#[derive(Default, Clone, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Filter {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    tools_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    prompts_list_changed: bool,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    resources_list_changed: bool,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    resource_subscriptions: Vec<String>,
}

/// Each subscribed resource, and the connector that has it.
pub(crate) type Subscriptions = BTreeMap<String, CapabilityName>;

pub(super) async fn listen(
    exchange: &Exchange,
    Listen { notifications: mut filter }: Listen,
) -> Outcome {
    let visit = &exchange.visit;
    rate::side_request(visit).await?;
    if !visit.accept.events || filter.resource_subscriptions.len() > MAX_SUBSCRIPTIONS {
        let why = format!(
            "Listening needs Accept: text/event-stream, and takes at most {MAX_SUBSCRIPTIONS} resources"
        );
        return Err(Error::InvalidParams(why));
    }
    let mut subscriptions = Subscriptions::new();
    if !filter.resource_subscriptions.is_empty() {
        let directory = resources::Directory::gather(exchange).await;
        let owned = |uri: &String| Some((uri.clone(), directory.owner(uri)?.name.clone()));
        subscriptions.extend(filter.resource_subscriptions.iter().filter_map(owned));
    }
    filter.resource_subscriptions.retain(|uri| subscriptions.contains_key(uri));
    let id = RawValue::from_string(exchange.id.json().into()).expect("an id is JSON");
    let watcher = Watcher::new(visit, filter, Some(id), exchange.capabilities.clone());
    watcher.run(&subscriptions, &exchange.stop, || watcher.acknowledge()).await;
    Ok(Reply {
        meta: format!("\"{SUBSCRIPTION_ID}\":{},", exchange.id.json()).into(),
        ..Reply::default()
    }
    .into())
}

pub(super) async fn subscribe(exchange: &Exchange, params: Common, wanted: bool) -> Outcome {
    let visit = &exchange.visit;
    rate::side_request(visit).await?;
    let uri = resources::uri(&params)?;
    let session = visit.session.ok_or_else(|| {
        Error::InvalidParams("A subscription needs the Mcp-Session-Id from initialize".into())
    })?;
    let settings = visit.shared.switchboard.settings(session.number);
    let (count, is_known) = settings.count_and_contains(&uri);
    if wanted && !is_known && (count >= MAX_SUBSCRIPTIONS || uri.len() > MAX_URI_BYTES) {
        return Err(Error::InvalidParams(format!(
            "A session takes {MAX_SUBSCRIPTIONS} subscriptions of up to {MAX_URI_BYTES} bytes"
        )));
    }
    let connector =
        if wanted { Some(resources::owner(exchange, &uri).await?.name.clone()) } else { None };
    let watching = settings.watching.notified();
    signal::send(visit, Signal::Subscribe { uri, connector }).await;
    if wanted != is_known && settings.subscriptions.receiver_count() > 0 {
        let _ = tokio::time::timeout(CONFIRM_TIMEOUT, watching).await;
    }
    Ok(Success::of(&json!({})))
}

/// Serves a GET stream until its client leaves.
pub(crate) async fn stream_to_session(visit: &Arc<Visit>) {
    let stop = visit.hang_up.clone().unwrap_or_default();
    let settings = visit
        .session
        .map(|session| visit.shared.switchboard.settings(session.number))
        .unwrap_or_default();
    let mut subscriptions = settings.subscriptions.subscribe();
    let filter = Filter {
        tools_list_changed: true,
        prompts_list_changed: true,
        resources_list_changed: true,
        ..Filter::default()
    };
    let capabilities = visit.session.map(|session| session.capabilities()).unwrap_or_default();
    let watcher = Watcher::new(visit, filter, None, capabilities);
    loop {
        let current = subscriptions.borrow_and_update().clone();
        tokio::select! {
            () = watcher.run(&current, &stop, || settings.watching.notify_waiters()) => return,
            _ = subscriptions.changed() => {}
        }
    }
}

struct Watcher {
    visit: Arc<Visit>,
    filter: Filter,
    /// Under 2026-07-28, the id that every message of this stream carries.
    subscription: Option<Box<RawValue>>,
    /// With the capabilities that its calls have, it watches in their upstream session.
    client: Client,
    /// The gateway as this client last heard of it.
    seen: parking_lot::Mutex<Arc<Gateway>>,
    /// A permit for each upstream that has begun to listen.
    watching: Semaphore,
}

impl Watcher {
    fn new(
        visit: &Arc<Visit>,
        filter: Filter,
        subscription: Option<Box<RawValue>>,
        capabilities: Map<String, Value>,
    ) -> Arc<Self> {
        let seen = visit.identity.gateway.clone().into();
        Arc::new(Self {
            visit: visit.clone(),
            filter,
            subscription,
            client: Client { capabilities, ..Client::default() },
            seen,
            watching: Semaphore::new(0),
        })
    }

    /// Ends when the client leaves or is shut out, or the node closes. Calls `confirm` once it listens.
    async fn run(
        self: &Arc<Self>,
        subscriptions: &Subscriptions,
        stop: &Stop,
        confirm: impl FnOnce(),
    ) {
        let shared = &self.visit.shared;
        let mut confirm = Some(confirm);
        let watch = async {
            loop {
                let gateway = self.seen.lock().clone();
                // Upstreams that reconnected have left permits, which would confirm too early.
                self.watching.forget_permits(usize::MAX);
                let (upstreams, relays) = self.watch_upstreams(&gateway, subscriptions);
                let follow = async {
                    let listening = tokio::time::timeout(
                        CONFIRM_TIMEOUT,
                        self.watching.acquire_many(upstreams),
                    )
                    .await;
                    drop(listening);
                    confirm.take().into_iter().for_each(|confirm| confirm());
                    self.follow_catalog().await
                };
                tokio::select! {
                    connectors_changed = follow => if !connectors_changed { return },
                    () = relays => {}
                }
            }
        };
        tokio::select! {
            () = watch => {}
            _ = stop.ordered() => {}
            () = shared.closing.cancelled() => {}
        }
    }

    /// How many upstreams have something that this client wants, and a future that never ends.
    fn watch_upstreams(
        self: &Arc<Self>,
        gateway: &Gateway,
        subscriptions: &Subscriptions,
    ) -> (u32, impl Future<Output = ()>) {
        let relays: Vec<_> = gateway
            .connectors()
            .filter(|connector| self.visit.identity.may_use(&connector.name))
            .filter_map(|connector| {
                let offers = connector.inspection.offers;
                let own = subscriptions.iter().filter(|(_, owner)| **owner == connector.name);
                let resources: Vec<_> = own.map(|(uri, _)| uri.clone()).collect();
                let has_lists = (offers.prompts && self.filter.prompts_list_changed)
                    || (offers.resources && self.filter.resources_list_changed);
                (!resources.is_empty() || (has_lists && offers.list_changes)).then(|| Relay {
                    origin: self.visit.identity.origin.clone(),
                    connector: (&**connector).into(),
                    request: RelayRequest::Watch { resources },
                    client: self.client.clone(),
                    trace: TraceContext::begin(None),
                })
            })
            .collect();
        let watch = move |relay: Relay| async move {
            loop {
                let line = Line { listener: self.clone(), stop: Stop::default() };
                self.visit.shared.executor.relay(relay.clone(), line).await;
                // It ends only if its executor went away, and another may have come since.
                tokio::time::sleep(CONFIRM_TIMEOUT).await;
            }
        };
        (relays.len() as u32, async move {
            join_all(relays.into_iter().map(watch)).await;
            std::future::pending().await
        })
    }

    /// Announces new tool lists. Returns true when the connectors change, false when the caller is shut out.
    async fn follow_catalog(&self) -> bool {
        let catalog = &self.visit.shared.catalog;
        let mut changes = catalog.changes();
        loop {
            let Some(gateway) = self.visit.identity.current_gateway(&catalog.snapshot()).cloned()
            else {
                return false;
            };
            let before = std::mem::replace(&mut *self.seen.lock(), gateway.clone());
            let listing = |gateway: &Gateway| {
                (gateway.toolbox().fingerprint(), gateway.settings.presentation)
            };
            if !Arc::ptr_eq(&before, &gateway) && listing(&before) != listing(&gateway) {
                self.announce(Change::Tools);
            }
            if !before
                .connectors()
                .map(|connector| connector.revision)
                .eq(gateway.connectors().map(|connector| connector.revision))
            {
                self.announce(Change::Prompts);
                self.announce(Change::Resources);
                return true;
            }
            if changes.changed().await.is_err() {
                return false;
            }
        }
    }

    fn acknowledge(&self) {
        self.send(
            "notifications/subscriptions/acknowledged",
            json!({"notifications": self.filter}),
        );
    }

    fn announce(&self, change: Change) {
        let (wanted, method, params) = match change {
            Change::Watching => return self.watching.add_permits(1),
            Change::Tools => {
                (self.filter.tools_list_changed, "notifications/tools/list_changed", json!({}))
            }
            Change::Prompts => {
                (self.filter.prompts_list_changed, "notifications/prompts/list_changed", json!({}))
            }
            Change::Resources => (
                self.filter.resources_list_changed,
                "notifications/resources/list_changed",
                json!({}),
            ),
            Change::Updated(uri) => (true, "notifications/resources/updated", json!({"uri": uri})),
        };
        // The acknowledgement opens the stream, and nothing may come before it.
        if wanted && self.visit.outbox.is_open() {
            self.send(method, params);
        }
    }

    fn send(&self, method: &str, mut params: Value) {
        if let Some(id) = &self.subscription {
            params["_meta"] = json!({SUBSCRIPTION_ID: id});
        }
        self.visit.outbox.offer(&Outbound::new(method, Some(params)));
    }
}

impl Listener for Watcher {
    fn notify(&self, notice: Notice) {
        match notice {
            // Tools are announced once the catalog has their new list.
            Notice::Changed(Change::Tools) => {}
            Notice::Changed(change) => self.announce(change),
            Notice::Output(_) | Notice::Progress { .. } | Notice::Log(_) => {}
        }
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Result<Value, RpcError>> {
        NoListener.ask(question)
    }
}
