//! The parts that the ledger's messages are made of.

use std::str::FromStr;

use bytes::Bytes;
use tollgate_cluster::BadMessage;
use tollgate_model::{CallId, CallOutcome, Cap, Credits, InvalidName, Period};
use tollgate_proto::v1::{self, LedgerOutcome, LedgerPeriod};

use crate::{Call, Claim, Limits, Terms};

const PERIODS: [(Period, LedgerPeriod); 3] = [
    (Period::Day, LedgerPeriod::Day),
    (Period::Month, LedgerPeriod::Month),
    (Period::Total, LedgerPeriod::Total),
];

pub(super) const OUTCOMES: [(CallOutcome, LedgerOutcome); 7] = [
    (CallOutcome::Ok, LedgerOutcome::Ok),
    (CallOutcome::ToolError, LedgerOutcome::ToolError),
    (CallOutcome::Failed, LedgerOutcome::Failed),
    (CallOutcome::Denied, LedgerOutcome::Denied),
    (CallOutcome::Cancelled, LedgerOutcome::Cancelled),
    (CallOutcome::Superseded, LedgerOutcome::Superseded),
    (CallOutcome::Ambiguous, LedgerOutcome::Ambiguous),
];

/// A value that its table lacks gets a number that no node accepts.
pub(super) fn number_of<T: PartialEq, W: Copy + Into<i32>>(table: &[(T, W)], value: T) -> i32 {
    table.iter().find(|(known, _)| *known == value).map_or(-1, |(_, wire)| (*wire).into())
}

pub(super) fn numbered<T: Copy, W: Copy + Into<i32>>(
    table: &[(T, W)],
    number: i32,
) -> Result<T, BadMessage> {
    required(table.iter().find(|(_, wire)| (*wire).into() == number).map(|(value, _)| *value))
}

pub(super) fn required<T>(field: Option<T>) -> Result<T, BadMessage> {
    field.ok_or_else(|| BadMessage::new("a field is missing or unknown"))
}

pub(super) fn name<T: FromStr<Err = InvalidName>>(text: &str) -> Result<T, BadMessage> {
    text.parse().map_err(BadMessage::new)
}

pub(super) fn array<const N: usize>(bytes: &[u8]) -> Result<[u8; N], BadMessage> {
    bytes.try_into().map_err(BadMessage::new)
}

pub(super) fn call_id(bytes: &[u8]) -> Result<CallId, BadMessage> {
    array(bytes).map(CallId::from_bytes)
}

pub(super) fn id_bytes(call: CallId) -> Bytes {
    Bytes::copy_from_slice(call.as_bytes())
}

fn encode_cap(cap: Option<Cap>) -> Option<v1::LedgerCap> {
    cap.map(|cap| v1::LedgerCap { credits: cap.credits.0, per: number_of(&PERIODS, cap.per) })
}

fn cap(cap: Option<v1::LedgerCap>) -> Result<Option<Cap>, BadMessage> {
    cap.map(|cap| Ok(Cap { credits: Credits(cap.credits), per: numbered(&PERIODS, cap.per)? }))
        .transpose()
}

impl From<Terms> for v1::LedgerTerms {
    fn from(terms: Terms) -> Self {
        Self {
            suspended: terms.suspended,
            credit_limit: terms.credit_limit.0,
            cycle_day: terms.cycle_day.into(),
            cap: encode_cap(terms.cap),
            low_balance: terms.low_balance,
        }
    }
}

pub(super) fn terms(terms: v1::LedgerTerms) -> Result<Terms, BadMessage> {
    Ok(Terms {
        suspended: terms.suspended,
        credit_limit: Credits(terms.credit_limit),
        cycle_day: terms.cycle_day.try_into().map_err(BadMessage::new)?,
        cap: cap(terms.cap)?,
        low_balance: terms.low_balance,
    })
}

impl From<Limits> for v1::LedgerLimits {
    fn from(limits: Limits) -> Self {
        Self {
            terms: Some(limits.terms.into()),
            gateway: encode_cap(limits.gateway),
            key: encode_cap(limits.key),
            caller: encode_cap(limits.caller),
            run: limits.run.map(|credits| credits.0),
            in_flight: limits.in_flight,
        }
    }
}

pub(super) fn limits(limits: Option<v1::LedgerLimits>) -> Result<Limits, BadMessage> {
    let limits = required(limits)?;
    Ok(Limits {
        terms: terms(required(limits.terms)?)?,
        gateway: cap(limits.gateway)?,
        key: cap(limits.key)?,
        caller: cap(limits.caller)?,
        run: limits.run.map(Credits),
        in_flight: limits.in_flight,
    })
}

impl From<&Call> for v1::LedgerCall {
    fn from(call: &Call) -> Self {
        Self {
            id: id_bytes(call.id),
            gateway: call.gateway.as_str().into(),
            key: call.key.as_ref().map(|key| key.as_str().into()),
            caller: call.caller.as_str().into(),
            tool: call.tool.as_str().into(),
            node: call.node.as_str().into(),
            trace_id: call.trace_id.map(|id| Bytes::copy_from_slice(&id)),
        }
    }
}

pub(super) fn call(call: Option<v1::LedgerCall>) -> Result<Call, BadMessage> {
    let call = required(call)?;
    Ok(Call {
        id: call_id(&call.id)?,
        gateway: name(&call.gateway)?,
        key: call.key.as_deref().map(name).transpose()?,
        caller: name(&call.caller)?,
        tool: call.tool.into(),
        node: name(&call.node)?,
        trace_id: call.trace_id.as_deref().map(array).transpose()?,
    })
}

impl From<Claim> for v1::LedgerClaim {
    fn from(claim: Claim) -> Self {
        Self {
            key: Bytes::copy_from_slice(&claim.key),
            fingerprint: Bytes::copy_from_slice(&claim.fingerprint),
        }
    }
}

pub(super) fn claim(claim: v1::LedgerClaim) -> Result<Claim, BadMessage> {
    Ok(Claim { key: array(&claim.key)?, fingerprint: array(&claim.fingerprint)? })
}
