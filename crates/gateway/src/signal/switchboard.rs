//! This node's requests in flight and its sessions' settings, where signals find them.

use std::sync::Arc;

use dashmap::DashMap;
use parking_lot::Mutex;
use quick_cache::sync::Cache;
use tokio::sync::{Notify, watch};
use tollgate_dispatch::Cause;

use super::parked::Parked;
use super::{Receipt, Sender, Signal};
use crate::exchange::Exchange;
use crate::methods::changes::Subscriptions;
use crate::wire::params::LogLevel;

/// The sessions whose log level and subscriptions a node remembers; the least used are forgotten.
const MAX_SESSIONS: usize = 50_000;
pub(crate) const MAX_SUBSCRIPTIONS: usize = 100;

#[derive(Default)]
pub(crate) struct SessionSettings {
    log_level: Mutex<Option<LogLevel>>,
    pub subscriptions: watch::Sender<Subscriptions>,
    /// Rung when this node's stream for the session has caught up with them.
    pub watching: Notify,
}

impl SessionSettings {
    pub fn count_and_contains(&self, uri: &str) -> (usize, bool) {
        let subscriptions = self.subscriptions.borrow();
        (subscriptions.len(), subscriptions.contains_key(uri))
    }
}

pub(crate) struct Switchboard {
    in_flight: DashMap<u64, Arc<Exchange>, foldhash::fast::RandomState>,
    pub(super) parked: DashMap<u64, Parked>,
    sessions: Cache<u64, Arc<SessionSettings>>,
}

/// Takes its exchange off the switchboard when it is dropped.
pub(crate) struct Connected(pub Arc<Exchange>);

impl Drop for Connected {
    fn drop(&mut self) {
        self.0.visit.shared.switchboard.in_flight.remove(&self.0.serial);
    }
}

impl Switchboard {
    pub fn new() -> Self {
        Self {
            in_flight: DashMap::default(),
            parked: DashMap::new(),
            sessions: Cache::new(MAX_SESSIONS),
        }
    }

    pub fn connect(&self, exchange: Exchange) -> Connected {
        let exchange = Arc::new(exchange);
        self.in_flight.insert(exchange.serial, exchange.clone());
        Connected(exchange)
    }

    pub fn stop_all(&self, cause: &Cause) {
        self.in_flight.iter().for_each(|exchange| exchange.stop.order(cause.clone()));
    }

    pub fn log_level(&self, session: u64) -> Option<LogLevel> {
        *self.sessions.get(&session)?.log_level.lock()
    }

    pub fn settings(&self, session: u64) -> Arc<SessionSettings> {
        let Ok(settings) = self
            .sessions
            .get_or_insert_with(&session, || Ok::<_, std::convert::Infallible>(Arc::default()));
        settings
    }

    pub async fn deliver(&self, sender: &Sender, signal: Signal) -> Receipt {
        let taken = match (signal, sender.session) {
            (Signal::Cancel { request }, _) => self.cancel(sender, &request),
            (Signal::Answer { question, answer }, _) => Exchange::serial_in(&question)
                .and_then(|serial| self.in_flight.get(&serial))
                .is_some_and(|exchange| {
                    exchange.visit.is_from(sender) && exchange.answer(&question, answer)
                }),
            (Signal::Resume { serial, answers }, _) => {
                return match self
                    .parked
                    .remove_if(&serial, |_, parked| parked.exchange.visit.is_from(sender))
                {
                    Some((_, parked)) => Receipt::Resumed(parked.resume(answers).await),
                    None => Receipt::PassOn,
                };
            }
            (Signal::Abandon { serial }, _) => {
                let exchange = self.in_flight.get(&serial).map(|exchange| exchange.clone());
                let own = exchange.filter(|exchange| exchange.visit.is_from(sender));
                own.inspect(|exchange| exchange.stop.order(Cause::Cancelled)).is_some()
            }
            (Signal::SetLogLevel(level), Some(session)) => {
                *self.settings(session).log_level.lock() = Some(level);
                false
            }
            (Signal::Subscribe { uri, connector }, Some(session)) => {
                self.settings(session).subscriptions.send_if_modified(|all| match connector {
                    Some(connector) => {
                        all.len() < MAX_SUBSCRIPTIONS && all.insert(uri, connector).is_none()
                    }
                    None => all.remove(&uri).is_some(),
                });
                false
            }
            (Signal::SetLogLevel(_) | Signal::Subscribe { .. }, None) => true,
        };
        if taken { Receipt::Taken } else { Receipt::PassOn }
    }

    /// Without a session, one caller's chats may each have a request with this id. A cancellation
    /// that names no chat reaches another chat's request only where that is the only one.
    fn cancel(&self, sender: &Sender, request: &str) -> bool {
        let candidates = self
            .in_flight
            .iter()
            .filter(|exchange| exchange.id.json() == request && exchange.visit.is_from(sender));
        let (mut meant, elsewhere): (Vec<_>, Vec<_>) = candidates
            .map(|exchange| exchange.clone())
            .partition(|exchange| exchange.visit.identity.origin.workspace == sender.workspace);
        let names_no_chat = sender
            .workspace
            .as_ref()
            .is_some_and(|workspace| !matches!(workspace.chat, tollgate_model::Chat::Named(_)));
        if meant.is_empty() && elsewhere.len() == 1 && (names_no_chat || sender.session.is_some()) {
            meant = elsewhere;
        }
        meant.iter().for_each(|exchange| exchange.stop.order(Cause::Cancelled));
        !meant.is_empty()
    }
}
