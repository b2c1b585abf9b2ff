//! The gateway role's handle and its gRPC service.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tollgate_cluster::Slot;
use tollgate_proto::v1::gateway_client::GatewayClient;
use tollgate_proto::v1::{GatewayReceipt, GatewaySignal, gateway_server};
use tonic::transport::Channel;
use tonic::{Request, Response, Status};

use super::{Receipt, Sender, Signal};

/// The signals that may wait for the gateway's actor, or for a parked call.
const MAX_SIGNALS: usize = 4096;
/// How long another node gets to take a signal. One that is paused must not hold a client up.
const PEER_TIMEOUT: Duration = Duration::from_secs(2);
/// A resumed call's result, with each of its bytes as a JSON number.
const MAX_RECEIPT_BYTES: usize = 5 * tollgate_tool::MAX_REPLY_BYTES;

pub(crate) struct Delivery {
    pub sender: Sender,
    pub signal: Signal,
    pub receipt: oneshot::Sender<Receipt>,
    pub permit: OwnedSemaphorePermit,
}

#[derive(Clone)]
pub(crate) enum Handle {
    Local(Slot<Delivery>, Arc<Semaphore>),
    Remote(GatewayClient<Channel>),
}

impl Handle {
    pub fn local(actor: Slot<Delivery>) -> Self {
        Self::Local(actor, Arc::new(Semaphore::new(MAX_SIGNALS)))
    }

    pub fn remote(channel: Channel) -> Self {
        Self::Remote(GatewayClient::new(channel).max_decoding_message_size(MAX_RECEIPT_BYTES))
    }

    /// A gateway that cannot be reached has not taken the signal.
    pub async fn deliver(&self, sender: &Sender, signal: &Signal) -> Receipt {
        self.try_deliver(sender, signal).await.unwrap_or(Receipt::PassOn)
    }

    async fn try_deliver(&self, sender: &Sender, signal: &Signal) -> Option<Receipt> {
        match self {
            Self::Local(actor, room) => {
                let permit = room
                    .clone()
                    .try_acquire_owned()
                    .inspect_err(|_| tollgate_telemetry::metrics::queue_refused("signals"))
                    .ok()?;
                let (receipt, received) = oneshot::channel();
                actor
                    .ready()
                    .await
                    .cast(Delivery {
                        sender: sender.clone(),
                        signal: signal.clone(),
                        receipt,
                        permit,
                    })
                    .ok()?;
                received.await.ok()
            }
            Self::Remote(client) => {
                let mut client = client.clone();
                let sent = client.signal(GatewaySignal {
                    json: serde_json::to_vec(&(sender, signal)).ok()?.into(),
                });
                let response = match signal {
                    Signal::Resume { .. } => sent.await,
                    _ => tokio::time::timeout(PEER_TIMEOUT, sent).await.ok()?,
                };
                serde_json::from_slice(&response.ok()?.into_inner().json).ok()
            }
        }
    }
}

/// What other nodes call.
pub struct Service(pub(crate) Handle);

#[tonic::async_trait]
impl gateway_server::Gateway for Service {
    async fn signal(
        &self,
        request: Request<GatewaySignal>,
    ) -> Result<Response<GatewayReceipt>, Status> {
        let invalid = |error: serde_json::Error| Status::invalid_argument(error.to_string());
        let (sender, signal) =
            serde_json::from_slice(&request.into_inner().json).map_err(invalid)?;
        let receipt = self.0.deliver(&sender, &signal).await;
        Ok(Response::new(GatewayReceipt {
            json: serde_json::to_vec(&receipt).map_err(invalid)?.into(),
        }))
    }
}
