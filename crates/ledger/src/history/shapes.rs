//! What queries return, in the form that the admin API shows.

use std::fmt;
use std::num::ParseIntError;
use std::str::FromStr;

use jiff::civil::Date;
use serde::{Serialize, Serializer};
use smol_str::SmolStr;
use tollgate_model::{CallId, CallOutcome, Caller, Credits, GatewayId, KeyId, NodeId, Timestamp};
use utoipa::ToSchema;

use crate::Call;
use crate::segment::{Deed, Position, Record, Segment};

/// A place in an account's history.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, ToSchema)]
#[schema(value_type = String)]
pub struct Cursor(pub(super) Position);

impl fmt::Display for Cursor {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0.0)
    }
}

impl FromStr for Cursor {
    type Err = ParseIntError;

    fn from_str(text: &str) -> Result<Self, ParseIntError> {
        u64::from_str_radix(text, 16).map(|position| Self(Position(position)))
    }
}

impl Serialize for Cursor {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Page<T> {
    pub items: Vec<T>,
    pub next_cursor: Option<Cursor>,
}

/// A call that has ended.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub struct CallRecord {
    pub id: CallId,
    pub gateway: GatewayId,
    pub key: Option<KeyId>,
    pub caller: Caller,
    #[schema(value_type = String)]
    pub tool: SmolStr,
    pub outcome: CallOutcome,
    /// What was charged, before any refund.
    pub cost: Credits,
    pub refunded: Credits,
    pub node: NodeId,
    /// 32 hex digits.
    pub trace_id: Option<String>,
    pub admitted_at: Timestamp,
    pub settled_at: Timestamp,
}

impl CallRecord {
    pub(super) fn of(segment: &Segment, record: &Record) -> Option<Self> {
        let Deed::Call { call, admitted, outcome } = record.deed else { return None };
        let Call { id, gateway, key, caller, tool, node, trace_id } = segment.unpack(call);
        Some(Self {
            id,
            gateway,
            key,
            caller,
            tool,
            outcome,
            cost: record.amount,
            refunded: Credits::ZERO,
            node,
            trace_id: trace_id.map(hex::encode),
            admitted_at: admitted,
            settled_at: record.at,
        })
    }

    pub(crate) fn into_call(self) -> Call {
        let Self { id, gateway, key, caller, tool, node, .. } = self;
        Call { id, gateway, key, caller, tool, node, trace_id: None }
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Movement {
    Call,
    Refund,
    Credit,
}

/// One movement of credits. A credit belongs to no call, and only a call has an outcome.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub struct FeedItem {
    /// Unique in its account, so it can serve as a billing system's event id.
    pub cursor: Cursor,
    pub kind: Movement,
    pub at: Timestamp,
    pub amount: Credits,
    pub call_id: Option<CallId>,
    pub gateway: Option<GatewayId>,
    pub caller: Option<Caller>,
    #[schema(value_type = Option<String>)]
    pub tool: Option<SmolStr>,
    pub outcome: Option<CallOutcome>,
}

impl FeedItem {
    pub(super) fn of(segment: &Segment, record: &Record) -> Self {
        let (kind, call, outcome) = match record.deed {
            Deed::Call { call, outcome, .. } => (Movement::Call, Some(call), Some(outcome)),
            Deed::Refund(call) => (Movement::Refund, Some(call), None),
            Deed::Credit => (Movement::Credit, None, None),
        };
        let call = call.map(|call| segment.unpack(call));
        Self {
            cursor: Cursor(record.position),
            kind,
            at: record.at,
            amount: record.amount,
            call_id: call.as_ref().map(|call| call.id),
            gateway: call.as_ref().map(|call| call.gateway.clone()),
            caller: call.as_ref().map(|call| call.caller.clone()),
            tool: call.map(|call| call.tool),
            outcome,
        }
    }
}

/// The calls that one caller made to one tool, by the day in UTC that admitted them.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, ToSchema)]
pub struct UsageRow {
    #[schema(value_type = String, format = Date)]
    pub day: Date,
    pub gateway: GatewayId,
    pub caller: Caller,
    #[schema(value_type = String)]
    pub tool: SmolStr,
    pub calls: u64,
    /// The calls with any outcome but `ok`.
    pub errors: u64,
    /// Charged, less refunds.
    pub cost: Credits,
    pub refunded: Credits,
}
