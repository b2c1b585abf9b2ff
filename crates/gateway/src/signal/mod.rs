//! Messages about a request that is already in flight: a cancellation, an answer, a setting of its
//! session. Any node can hear one, so a node that does not have the request asks the others.

pub(crate) mod grpc;
pub(crate) mod parked;
pub(crate) mod switchboard;

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};
use tollgate_model::{AccountId, Caller, CapabilityName, GatewayId, WorkspaceId};
use tollgate_tool::RpcError;

use crate::visit::Visit;
use crate::wire::answer::Outcome;
use crate::wire::params::LogLevel;

/// Who sent a signal. It reaches only that caller's own requests.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) struct Sender {
    pub account: AccountId,
    pub gateway: GatewayId,
    pub caller: Caller,
    pub session: Option<u64>,
    pub workspace: Option<WorkspaceId>,
}

#[derive(Debug, Clone, Serialize, Deserialize)]
pub(crate) enum Signal {
    /// By the JSON of the request's id.
    Cancel {
        request: String,
    },
    Answer {
        question: String,
        answer: Result<Value, RpcError>,
    },
    /// Answers a parked request's questions, and waits for its next outcome.
    Resume {
        serial: u64,
        answers: Map<String, Value>,
    },
    /// The client that resumed a parked request has left.
    Abandon {
        serial: u64,
    },
    SetLogLevel(LogLevel),
    /// With no connector, it ends the subscription.
    Subscribe {
        uri: String,
        connector: Option<CapabilityName>,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub(crate) enum Receipt {
    /// It is for another node, or for every node.
    PassOn,
    Taken,
    Resumed(Outcome),
}

pub(crate) async fn send(visit: &Visit, signal: Signal) -> Receipt {
    let sender = visit.sender();
    let receipt = visit.shared.own_handle().deliver(&sender, &signal).await;
    if !matches!(receipt, Receipt::PassOn) {
        return receipt;
    }
    let peers = (visit.shared.peers)().into_iter().map(grpc::Handle::remote).collect::<Vec<_>>();
    let mut receipts: FuturesUnordered<_> =
        peers.iter().map(|peer| peer.deliver(&sender, &signal)).collect();
    while let Some(receipt) = receipts.next().await {
        if !matches!(receipt, Receipt::PassOn) {
            return receipt;
        }
    }
    Receipt::PassOn
}
