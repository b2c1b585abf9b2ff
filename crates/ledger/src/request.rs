//! What the gateway asks a hold for.

use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use tollgate_model::{
    AccountId, CallId, Caller, Credits, GatewayId, IdempotencyKey, KeyId, NodeId, RunId,
};

use crate::Limits;

#[derive(Debug, Clone)]
pub struct HoldRequest {
    pub account: AccountId,
    pub call: Call,
    pub limits: Limits,
    /// Spending counts toward a run only for calls that name it here.
    pub run: Option<RunScope>,
    /// The hold is refused unless this much fits.
    pub minimum: Credits,
    /// As much of this as fits is held.
    pub wanted: Credits,
    /// The call has no effects, so it is never ambiguous.
    pub read_only: bool,
    pub claim: Option<Claim>,
}

/// What a call's record says of it, whatever its outcome.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Call {
    pub id: CallId,
    pub gateway: GatewayId,
    pub key: Option<KeyId>,
    pub caller: Caller,
    pub tool: SmolStr,
    pub node: NodeId,
    pub trace_id: Option<[u8; 16]>,
}

pub(crate) type Digest = [u8; 16];

/// Stored data depends on how this is computed. No part may hold a NUL.
pub(crate) fn digest(parts: &[&str]) -> Digest {
    let hash = blake3::hash(parts.join("\0").as_bytes());
    std::array::from_fn(|index| hash.as_bytes()[index])
}

/// One run of one workspace.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct RunScope(pub(crate) Digest);

impl RunScope {
    pub fn new(workspace_digest: &str, run: &RunId) -> Self {
        Self(digest(&[workspace_digest, run.as_str()]))
    }
}

/// A request's claim to an idempotency key.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Claim {
    pub(crate) key: Digest,
    pub(crate) fingerprint: [u8; 32],
}

impl Claim {
    /// `fingerprint` is a hash of the tool and its arguments.
    pub fn new(
        gateway: &GatewayId,
        caller: &Caller,
        key: &IdempotencyKey,
        fingerprint: [u8; 32],
    ) -> Self {
        Self {
            key: digest(&["call", gateway.as_str(), caller.as_str(), key.as_str()]),
            fingerprint,
        }
    }

    /// The claim of a credit or a refund. One without a key gets a fresh one, because it too may
    /// be sent to the ledger twice.
    pub(crate) fn adjustment(kind: &str, key: Option<&IdempotencyKey>, request: &str) -> Self {
        let key =
            key.map_or_else(|| *CallId::mint().as_bytes(), |key| digest(&[kind, key.as_str()]));
        Self { key, fingerprint: blake3::hash(request.as_bytes()).into() }
    }
}
