//! Commands to and from their messages.

use std::sync::Arc;

use bytes::Bytes;
use tollgate_cluster::BadMessage;
use tollgate_model::{AccountId, Credits, Timestamp};
use tollgate_proto::v1::ledger_question::{self as wire, Command as Wire};

use super::values::{
    OUTCOMES, array, call, call_id, claim, id_bytes, limits, number_of, numbered, required, terms,
};
use crate::command::{Command, Extension, Refund, Settlement};
use crate::layout::Generation;
use crate::{HoldRequest, RunScope};

fn encode_hold(request: &HoldRequest) -> wire::Hold {
    wire::Hold {
        call: Some((&request.call).into()),
        limits: Some(request.limits.into()),
        run: request.run.map(|run| Bytes::copy_from_slice(&run.0)),
        minimum: request.minimum.0,
        wanted: request.wanted.0,
        read_only: request.read_only,
        claim: request.claim.map(Into::into),
    }
}

fn decode_hold(account: &AccountId, hold: wire::Hold) -> Result<HoldRequest, BadMessage> {
    Ok(HoldRequest {
        account: account.clone(),
        call: call(hold.call)?,
        limits: limits(hold.limits)?,
        run: hold.run.as_deref().map(array).transpose()?.map(RunScope),
        minimum: Credits(hold.minimum),
        wanted: Credits(hold.wanted),
        read_only: hold.read_only,
        claim: hold.claim.map(claim).transpose()?,
    })
}

pub(super) fn encode_onward(command: &Command) -> Option<wire::Onward> {
    let Command::Enter(rate, request) = command else { return None };
    let limits = rate.limits.iter().map(Into::into).collect();
    Some(wire::Onward { limits, hold: Some(encode_hold(request)) })
}

pub(super) fn decode_onward(
    account: &AccountId,
    onward: wire::Onward,
) -> Result<Command, BadMessage> {
    let limits = onward.limits.into_iter().map(TryInto::try_into).collect::<Result<_, _>>()?;
    Ok(Command::enter(limits, decode_hold(account, required(onward.hold)?)?))
}

pub(super) fn encode(command: Command) -> Wire {
    match command {
        Command::Standing(terms) => Wire::Standing(terms.into()),
        Command::KnowsKey(key) => Wire::KnowsKey(Bytes::copy_from_slice(&key)),
        Command::Enter(_, request) => Wire::Standing(request.limits.terms.into()),
        Command::Hold(request) => Wire::Hold(encode_hold(&request)),
        Command::Extend(extension) => Wire::Extend(wire::Extend {
            call: id_bytes(extension.call),
            limits: Some(extension.limits.into()),
            minimum: extension.minimum.0,
            wanted: extension.wanted.0,
        }),
        Command::Settle(settlement) => Wire::Settle(wire::Settle {
            call: id_bytes(settlement.call),
            serial: settlement.serial,
            outcome: number_of(&OUTCOMES, settlement.outcome),
            cost: settlement.cost.0,
            replay: settlement.replay.clone(),
            in_doubt: settlement.in_doubt,
            limits: Some(settlement.limits.into()),
        }),
        Command::Abandon(call) => Wire::Abandon(id_bytes(call)),
        Command::Withdraw(call) => Wire::Withdraw(id_bytes(call)),
        Command::Renew(calls) => {
            Wire::Renew(wire::Renew { calls: calls.iter().copied().map(id_bytes).collect() })
        }
        Command::Credit(amount, claim) => {
            Wire::Credit(wire::Credit { amount: amount.0, claim: Some(claim.into()) })
        }
        Command::Refund(refund) => Wire::Refund(wire::Refund {
            call: Some((&refund.call).into()),
            admitted_ms: refund.admitted.0,
            charged: refund.charged.0,
            amount: refund.amount.map(|amount| amount.0),
            claim: Some(refund.claim.into()),
            generation: refund.generation.0,
        }),
        Command::Totals => Wire::Totals(true),
        Command::Checkpoint => Wire::Checkpoint(true),
        Command::Close(generation) => Wire::Close(generation.0),
    }
}

pub(super) fn decode(account: &AccountId, command: Wire) -> Result<Command, BadMessage> {
    Ok(match command {
        Wire::Standing(standing) => Command::Standing(terms(standing)?),
        Wire::KnowsKey(key) => Command::KnowsKey(array(&key)?),
        Wire::Hold(hold) => Command::Hold(Arc::new(decode_hold(account, hold)?)),
        Wire::Extend(extend) => Command::Extend(Arc::new(Extension {
            call: call_id(&extend.call)?,
            limits: limits(extend.limits)?,
            minimum: Credits(extend.minimum),
            wanted: Credits(extend.wanted),
        })),
        Wire::Settle(settle) => Command::Settle(Arc::new(Settlement {
            call: call_id(&settle.call)?,
            serial: settle.serial,
            outcome: numbered(&OUTCOMES, settle.outcome)?,
            cost: Credits(settle.cost),
            replay: settle.replay,
            in_doubt: settle.in_doubt,
            limits: limits(settle.limits)?,
        })),
        Wire::Abandon(call) => Command::Abandon(call_id(&call)?),
        Wire::Withdraw(call) => Command::Withdraw(call_id(&call)?),
        Wire::Renew(renew) => {
            Command::Renew(renew.calls.iter().map(|call| call_id(call)).collect::<Result<_, _>>()?)
        }
        Wire::Credit(credit) => {
            Command::Credit(Credits(credit.amount), claim(required(credit.claim)?)?)
        }
        Wire::Refund(refund) => Command::Refund(Arc::new(Refund {
            generation: Generation(refund.generation),
            call: call(refund.call)?,
            admitted: Timestamp(refund.admitted_ms),
            charged: Credits(refund.charged),
            amount: refund.amount.map(Credits),
            claim: claim(required(refund.claim)?)?,
        })),
        Wire::Totals(_) => Command::Totals,
        Wire::Checkpoint(_) => Command::Checkpoint,
        Wire::Close(generation) => Command::Close(Generation(generation)),
    })
}
