//! Replies to and from their messages.

use tollgate_cluster::BadMessage;
use tollgate_model::Credits;
use tollgate_proto::v1::LedgerRefusal;
use tollgate_proto::v1::ledger_answer::{self as wire, Reply as Wire};

use super::values::{call_id, id_bytes, number_of, numbered};
use crate::calendar::Day;
use crate::command::{Refusal, Reply, Statement};
use crate::layout::Generation;
use crate::segment::Position;
use crate::{Shortfall, Totals};

const REFUSALS: [(Refusal, LedgerRefusal); 14] = [
    (Refusal::Short(Shortfall::Suspended), LedgerRefusal::Suspended),
    (Refusal::Short(Shortfall::Balance), LedgerRefusal::Balance),
    (Refusal::Short(Shortfall::AccountCap), LedgerRefusal::AccountCap),
    (Refusal::Short(Shortfall::GatewayCap), LedgerRefusal::GatewayCap),
    (Refusal::Short(Shortfall::KeyCap), LedgerRefusal::KeyCap),
    (Refusal::Short(Shortfall::CallerCap), LedgerRefusal::CallerCap),
    (Refusal::Short(Shortfall::RunCap), LedgerRefusal::RunCap),
    (Refusal::TooManyInFlight, LedgerRefusal::TooManyInFlight),
    (Refusal::ReplayQuota, LedgerRefusal::ReplayQuota),
    (Refusal::KeyReused, LedgerRefusal::KeyReused),
    (Refusal::KeyBusy, LedgerRefusal::KeyBusy),
    (Refusal::Gone, LedgerRefusal::Gone),
    (Refusal::TooLarge, LedgerRefusal::TooLarge),
    (Refusal::MoreThanCharged, LedgerRefusal::MoreThanCharged),
];

pub(super) fn encode(reply: Reply) -> Wire {
    match reply {
        Reply::Done => Wire::Done(true),
        Reply::Refused(refusal) => Wire::Refused(number_of(&REFUSALS, refusal)),
        Reply::Counted => Wire::Counted(true),
        Reply::Known(known) => Wire::Known(known),
        Reply::Granted { amount, serial } => {
            Wire::Granted(wire::Granted { amount: amount.0, serial })
        }
        Reply::Replay { call, cost, generation, day } => Wire::Replay(wire::Replay {
            call: id_bytes(call),
            cost: cost.0,
            generation: generation.0,
            day: day.0,
        }),
        Reply::Ambiguous(call) => Wire::Ambiguous(id_bytes(call)),
        Reply::Charged(cost) => Wire::Charged(cost.0),
        Reply::Totals(Statement { totals, generation, position }) => Wire::Totals(wire::Totals {
            credited: totals.credited.0,
            held: totals.held.0,
            spent: totals.spent.0,
            generation: generation.0,
            position: position.0,
        }),
    }
}

pub(super) fn decode(reply: Wire) -> Result<Reply, BadMessage> {
    Ok(match reply {
        Wire::Done(_) => Reply::Done,
        Wire::Refused(refusal) => Reply::Refused(numbered(&REFUSALS, refusal)?),
        Wire::Counted(_) => Reply::Counted,
        Wire::Known(known) => Reply::Known(known),
        Wire::Granted(granted) => {
            Reply::Granted { amount: Credits(granted.amount), serial: granted.serial }
        }
        Wire::Replay(replay) => Reply::Replay {
            call: call_id(&replay.call)?,
            cost: Credits(replay.cost),
            generation: Generation(replay.generation),
            day: Day(replay.day),
        },
        Wire::Ambiguous(call) => Reply::Ambiguous(call_id(&call)?),
        Wire::Charged(cost) => Reply::Charged(Credits(cost)),
        Wire::Totals(totals) => Reply::Totals(Statement {
            totals: Totals::new(
                Credits(totals.credited),
                Credits(totals.held),
                Credits(totals.spent),
            ),
            generation: Generation(totals.generation),
            position: Position(totals.position),
        }),
    })
}
