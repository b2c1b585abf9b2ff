//! Simulated calls: a gateway's hold, and an executor's extension and settlement, each sent again
//! until it is answered.

use std::sync::Arc;

use tollgate_model::{CallId, CallOutcome, Credits};

use super::nodes::Work;
use super::promises::Broken;
use super::world::{ACCOUNTS, BUSY_FOR, Event, NODES, World, account, shard_of};
use crate::command::{Command, Extension, Refusal, Reply, Settlement};
use crate::{Call, Claim, HoldRequest};

const ACT_EVERY: u64 = 700;
const MAX_SENDS: u32 = 12;

/// Names a command of a call, so that a late reply to an earlier one is not taken for its own.
#[derive(Clone, Copy)]
pub(super) struct Attempt {
    pub(super) client: usize,
    step: u32,
}

pub(super) struct Client {
    pub(super) account: usize,
    pub(super) request: Arc<HoldRequest>,
    /// The serial and amount of its hold, once it has been dispatched.
    pub(super) grant: Option<(u64, Credits)>,
    /// The cost that it has asked to settle for.
    pub(super) cost: Option<Credits>,
    /// The charge that the ledger has reported.
    pub(super) charged: Option<Credits>,
    /// Nothing once it is over.
    asking: Option<Command>,
    step: u32,
    sends: u32,
}

impl World {
    pub(super) fn new_call(&mut self) {
        let (index, client) = (self.below(ACCOUNTS as u64) as usize, self.clients.len());
        let call = Call {
            id: CallId::from_bytes((client as u128).to_be_bytes()),
            gateway: "main".parse().unwrap(),
            key: format!("key-{}", self.below(2)).parse().ok(),
            caller: format!("caller-{}", self.below(3)).parse().unwrap(),
            tool: "pay".into(),
            node: "node".parse().unwrap(),
            trace_id: None,
        };
        let claim = (self.below(3) == 0)
            .then(|| Claim { key: [1 + self.below(8) as u8; 16], fingerprint: [0; 32] });
        let (minimum, read_only) = (Credits(self.below(12)), claim.is_none() && self.below(3) == 0);
        let wanted = minimum + Credits(self.below(10));
        let request = HoldRequest {
            account: account(index),
            call,
            limits: self.limits,
            run: None,
            minimum,
            wanted,
            read_only,
            claim,
        };
        let request = Arc::new(request);
        let asking = Some(Command::Hold(request.clone()));
        self.clients.push(Client {
            account: index,
            request,
            grant: None,
            cost: None,
            charged: None,
            asking,
            step: 0,
            sends: 0,
        });
        self.count("calls");
        self.act(client);
        let next = self.below(500);
        if self.now + next < BUSY_FOR {
            self.after(next, Event::NewCall);
        }
    }

    /// Sends the call's command to its shard's owner, or by a stale route to another node.
    pub(super) fn act(&mut self, client: usize) {
        let state = &mut self.clients[client];
        state.sends += 1;
        let Some(command) = state.asking.clone().filter(|_| state.sends <= MAX_SENDS) else {
            return;
        };
        let attempt = Attempt { client, step: state.step };
        let owner = self.leases[usize::from(shard_of(state.account).0)].lease.owner;
        let owner =
            self.nodes.iter().position(|node| owner.is_some_and(|owner| owner.0 == node.life));
        let node =
            owner.filter(|_| !self.unlucky(8)).unwrap_or_else(|| self.below(NODES as u64) as usize);
        let life = self.nodes[node].life;
        self.send(|| Event::Node { node, life, work: Work::Ask(attempt, command.clone()) });
        self.after(ACT_EVERY, Event::Act(client));
    }

    pub(super) fn hear(
        &mut self,
        Attempt { client, step }: Attempt,
        reply: Reply,
    ) -> Result<(), Broken> {
        let state = &mut self.clients[client];
        if step != state.step || reply == Reply::Refused(Refusal::KeyBusy) {
            return Ok(());
        }
        (state.step, state.sends) = (step + 1, 0);
        match (state.asking.take(), reply) {
            (Some(Command::Hold(request)), Reply::Granted { amount, serial }) => {
                state.grant = Some((serial, amount));
                self.witness.dispatched(state.account, request.claim)?;
            }
            (Some(Command::Extend(_)), Reply::Granted { amount, .. }) => {
                state.grant = state.grant.map(|(serial, _)| (serial, amount));
            }
            (Some(Command::Extend(_)), _) => {}
            (_, reply) => {
                self.count(match reply {
                    Reply::Charged(_) => "answered",
                    Reply::Replay { .. } => "replayed",
                    Reply::Ambiguous(_) => "ambiguous",
                    Reply::Refused(Refusal::Gone) => "withheld",
                    Reply::Done => "abandoned",
                    _ => "refused",
                });
                return Ok(());
            }
        }
        self.go_on(client);
        Ok(())
    }

    /// Chooses what a running call does next.
    fn go_on(&mut self, client: usize) {
        let Client { request, grant: Some((serial, held)), .. } = &self.clients[client] else {
            return;
        };
        let (call, serial, held, limits) = (request.call.id, *serial, *held, self.limits);
        let (choice, cost) = (self.below(20), Credits(self.below(held.0 + 1)));
        let state = &mut self.clients[client];
        state.asking = match choice {
            // Its executor dies.
            0 => None,
            1 => Some(Command::Abandon(call)),
            2..6 => Some(Command::Extend(Arc::new(Extension {
                call,
                limits,
                minimum: held + Credits(1),
                wanted: held + Credits(9),
            }))),
            _ => {
                state.cost = Some(cost);
                let (outcome, replay) = (CallOutcome::Ok, Some("done".into()));
                Some(Command::Settle(Arc::new(Settlement {
                    call,
                    serial,
                    outcome,
                    cost,
                    replay,
                    in_doubt: true,
                    limits,
                })))
            }
        };
    }
}
