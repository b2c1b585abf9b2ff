//! One authenticated HTTP request, which every message in its body shares.

use std::sync::{Arc, OnceLock};

use http::HeaderMap;
use tokio::sync::OwnedSemaphorePermit;
use tollgate_dispatch::Stop;

use crate::identity::Identity;
use crate::role::Shared;
use crate::signal::Sender;
use crate::transport::accept::Accept;
use crate::transport::events::Outbox;
use crate::transport::session::McpSession;
use crate::wire::revision::Revision;

pub(crate) struct Visit {
    pub shared: Arc<Shared>,
    pub identity: Identity,
    pub headers: HeaderMap,
    pub revision: Revision,
    pub accept: Accept,
    pub session: Option<McpSession>,
    /// Its body has more than one message.
    pub is_batch: bool,
    /// It is one small `tools/call`, whose billing state is yet to be checked.
    pub owes_billing_check: bool,
    pub outbox: Outbox,
    /// Set where the client's leaving cancels its request.
    pub hang_up: Option<Stop>,
    /// The `Mcp-Session-Id` that an `initialize` in this request has minted.
    pub minted_session: OnceLock<String>,
    /// Its place among the requests in flight.
    pub _room: OwnedSemaphorePermit,
}

impl Visit {
    pub fn sender(&self) -> Sender {
        let origin = &self.identity.origin;
        Sender {
            account: origin.account.clone(),
            gateway: origin.gateway.clone(),
            caller: origin.caller.clone(),
            session: self.session.map(|session| session.number),
            workspace: origin.workspace.clone(),
        }
    }

    pub fn is_from(&self, sender: &Sender) -> bool {
        let origin = &self.identity.origin;
        self.session.map(|session| session.number) == sender.session
            && (&origin.caller, &origin.gateway, &origin.account)
                == (&sender.caller, &sender.gateway, &sender.account)
    }
}
