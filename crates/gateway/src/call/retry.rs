//! How a client marks a call as a retry, or as part of a run.

use std::str::FromStr;

use http::{HeaderMap, HeaderName};
use tollgate_ledger::Claim;
use tollgate_model::{IdempotencyKey, InvalidName};
use tollgate_tool::Arguments;

use crate::identity::header_text;
use crate::visit::Visit;
use crate::wire::error::Error;
use crate::wire::message::Id;
use crate::wire::params::Meta;

pub(super) static RUN_ID: HeaderName = HeaderName::from_static("x-run-id");
static IDEMPOTENCY_KEY: HeaderName = HeaderName::from_static("idempotency-key");

/// A call with an idempotency key.
pub(super) struct Retry {
    pub claim: Claim,
    /// The same for each of this caller's retries, and for nobody else's.
    pub upstream_key: String,
}

impl Retry {
    pub fn new(visit: &Visit, key: &IdempotencyKey, tool: &str, arguments: &Arguments) -> Self {
        // A client that builds its request again may write the same fields in another order.
        let mut sorted = arguments.value().clone();
        sorted.sort_all_objects();
        let fingerprint =
            blake3::hash(&serde_json::to_vec(&(tool, sorted)).expect("a JSON value serialises"));
        let origin = &visit.identity.origin;
        let derived = visit.identity.sign(&visit.shared.retry_secret, key.as_str().as_bytes());
        Self {
            claim: Claim::new(&origin.gateway, &origin.caller, key, fingerprint.into()),
            upstream_key: derived.to_hex()[..32].into(),
        }
    }
}

/// A batch shares its headers, so there each member's key is the header's with the member's id.
pub(crate) fn key(
    headers: &HeaderMap,
    meta: &Meta,
    batch_member: Option<&Id>,
) -> Result<Option<IdempotencyKey>, Error> {
    let key: Option<IdempotencyKey> =
        marker(meta.idempotency_key.as_deref(), headers, &IDEMPOTENCY_KEY)?;
    Ok(match (key, batch_member.filter(|_| meta.idempotency_key.is_none())) {
        (Some(key), Some(id)) => Some(
            blake3::hash(format!("{key}\0{}", id.json()).as_bytes())
                .to_hex()
                .parse()
                .expect("hex is a valid key"),
        ),
        (key, _) => key,
    })
}

/// A value from `_meta`, else from its header.
pub(super) fn marker<T: FromStr<Err = InvalidName>>(
    in_meta: Option<&str>,
    headers: &HeaderMap,
    header: &HeaderName,
) -> Result<Option<T>, Error> {
    let text = in_meta
        .or(header_text(headers, std::slice::from_ref(header)).map_err(Error::InvalidParams)?);
    text.map(str::parse)
        .transpose()
        .map_err(|error: InvalidName| Error::InvalidParams(error.to_string()))
}
