//! An account's records, many to a stored value: the store is slow and fat for each key, and
//! calls repeat the same few names.

use indexmap::IndexSet;
use serde::{Deserialize, Serialize};
use smol_str::SmolStr;
use tollgate_model::{CallId, CallOutcome, Caller, Credits, GatewayId, KeyId, NodeId, Timestamp};
use uuid::Uuid;

use crate::Call;

/// A record within this of its call id's time is found by searching there; others get an index row.
pub(crate) const NEAR_MILLIS: u64 = 2_000;
const POSITIONS_PER_MILLI: u64 = 4096;

/// A record's place in its account's history. It only grows, and otherwise follows the clock.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub(crate) struct Position(pub(crate) u64);

impl Position {
    pub(crate) fn at(time: Timestamp) -> Self {
        Self(time.0.saturating_mul(POSITIONS_PER_MILLI))
    }

    pub(crate) fn next(self, now: Timestamp) -> Self {
        Self(self.0 + 1).max(Self::at(now))
    }

    pub(crate) fn key(self) -> [u8; 8] {
        self.0.to_be_bytes()
    }

    /// Where the record of `call` is, unless it has an index row.
    pub(crate) fn near(call: CallId) -> std::ops::Range<Self> {
        let minted = Uuid::from_bytes(*call.as_bytes()).get_timestamp().map_or(0, |time| {
            let (seconds, nanos) = time.to_unix();
            seconds * 1000 + u64::from(nanos / 1_000_000)
        });
        Self::at(Timestamp(minted))..Self::at(Timestamp(minted + NEAR_MILLIS))
    }
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize)]
struct Source {
    gateway: GatewayId,
    key: Option<KeyId>,
    caller: Caller,
    tool: SmolStr,
    node: NodeId,
}

/// A [`Call`] whose names are kept once in its segment.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct PackedCall {
    pub(crate) id: CallId,
    source: u32,
    trace_id: Option<[u8; 16]>,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) enum Deed {
    Call { call: PackedCall, admitted: Timestamp, outcome: CallOutcome },
    Refund(PackedCall),
    Credit,
}

#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Record {
    pub(crate) position: Position,
    pub(crate) at: Timestamp,
    pub(crate) amount: Credits,
    pub(crate) deed: Deed,
}

impl Record {
    /// The id of the call that this record settles.
    pub(crate) fn settles(&self) -> Option<CallId> {
        match self.deed {
            Deed::Call { call, .. } => Some(call.id),
            Deed::Refund(_) | Deed::Credit => None,
        }
    }

    /// Like [`Self::settles`], for a record that needs an index row.
    pub(crate) fn settles_late(&self) -> Option<CallId> {
        self.settles().filter(|call| !Position::near(*call).contains(&self.position))
    }
}

#[derive(Debug, Default, Serialize, Deserialize)]
pub(crate) struct Segment {
    /// The totals before the first record, so that the chain can be checked from any segment on.
    pub(crate) credited: Credits,
    pub(crate) spent: Credits,
    sources: IndexSet<Source, foldhash::fast::RandomState>,
    pub(crate) records: Vec<Record>,
}

impl Segment {
    pub(crate) fn opening(credited: Credits, spent: Credits) -> Self {
        Self { credited, spent, ..Self::default() }
    }

    pub(crate) fn pack(&mut self, call: Call) -> PackedCall {
        let Call { id, gateway, key, caller, tool, node, trace_id } = call;
        let (source, _) = self.sources.insert_full(Source { gateway, key, caller, tool, node });
        PackedCall { id, source: source as u32, trace_id }
    }

    pub(crate) fn unpack(&self, call: PackedCall) -> Call {
        let Source { gateway, key, caller, tool, node } =
            self.sources[call.source as usize].clone();
        Call { id: call.id, gateway, key, caller, tool, node, trace_id: call.trace_id }
    }
}
