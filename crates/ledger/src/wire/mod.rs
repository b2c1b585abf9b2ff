//! The ledger over gRPC.

mod commands;
mod replies;
mod values;

use tollgate_cluster::{AnswerStream, BadMessage, MAX_MESSAGE_BYTES, Outbound, Role};
use tollgate_model::{AccountId, Credits};
use tollgate_proto::v1::ledger_client::LedgerClient;
use tollgate_proto::v1::ledger_server::LedgerServer;
use tollgate_proto::v1::{self, ledger_server};
use tonic::transport::Channel;
use tonic::{Request, Response, Status, Streaming};

use self::values::{call_id, id_bytes, name, required};
use crate::actor::Note;
use crate::command::{Command, Reply};
use crate::{Hold, Ledger};

pub(crate) struct LedgerRole;

impl Role for LedgerRole {
    const NAME: &'static str = "ledger";

    type Command = Command;
    type Reply = Reply;
    type Note = Note;
    type Questions = v1::LedgerQuestions;
    type Answers = v1::LedgerAnswers;

    fn ends_work(command: &Command) -> bool {
        use Command::{Abandon, Extend, Renew, Settle, Withdraw};
        matches!(command, Extend(_) | Settle(_) | Abandon(_) | Withdraw(_) | Renew(_))
    }

    fn payload_bytes(command: &Command) -> usize {
        match command {
            Command::Settle(settlement) => {
                settlement.replay.as_ref().map_or(0, |bytes| bytes.len())
            }
            Command::Renew(calls) => size_of_val(&**calls),
            _ => 0,
        }
    }

    fn add_question(to: &mut Self::Questions, tag: u64, account: &AccountId, command: Command) {
        let (onward, command) =
            (commands::encode_onward(&command), Some(commands::encode(command)));
        to.items.push(v1::LedgerQuestion {
            tag,
            account: account.as_str().into(),
            onward,
            command,
        });
    }

    fn questions(
        batch: Self::Questions,
    ) -> impl Iterator<Item = Result<(u64, AccountId, Command), BadMessage>> {
        batch.items.into_iter().map(|question| {
            let account = name(&question.account)?;
            let command = match question.onward {
                Some(onward) => commands::decode_onward(&account, onward)?,
                None => commands::decode(&account, required(question.command)?)?,
            };
            Ok((question.tag, account, command))
        })
    }

    fn add_answer(to: &mut Self::Answers, tag: u64, reply: Option<Reply>) {
        to.items.push(v1::LedgerAnswer { tag, reply: reply.map(replies::encode) });
    }

    fn answers(
        batch: Self::Answers,
    ) -> impl Iterator<Item = Result<(u64, Option<Reply>), BadMessage>> {
        batch
            .items
            .into_iter()
            .map(|answer| Ok((answer.tag, answer.reply.map(replies::decode).transpose()?)))
    }

    async fn exchange(
        channel: Channel,
        questions: Outbound<Self::Questions>,
    ) -> Result<Response<Streaming<Self::Answers>>, Status> {
        LedgerClient::new(channel).exchange(questions).await
    }
}

#[tonic::async_trait]
impl ledger_server::Ledger for Ledger {
    type ExchangeStream = AnswerStream<v1::LedgerAnswers>;

    async fn exchange(
        &self,
        request: Request<Streaming<v1::LedgerQuestions>>,
    ) -> Result<Response<Self::ExchangeStream>, Status> {
        Ok(Response::new(self.0.router.clone().serve(request.into_inner())))
    }
}

impl Ledger {
    /// What other nodes call.
    pub fn service(&self) -> LedgerServer<Self> {
        LedgerServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Takes over a hold from its ticket. This node renews it from now on.
    pub fn adopt(&self, ticket: v1::HoldTicket) -> Result<Hold, BadMessage> {
        let limits = values::limits(ticket.limits)?;
        let mut hold =
            self.own(name(&ticket.account)?, call_id(&ticket.call)?, limits, ticket.keyed);
        (hold.amount, hold.serial) = (Credits(ticket.amount), ticket.serial);
        Ok(hold)
    }
}

impl Hold {
    /// What another node needs to [adopt](Ledger::adopt) this hold.
    pub fn ticket(&self) -> v1::HoldTicket {
        v1::HoldTicket {
            account: self.account.as_str().into(),
            call: id_bytes(self.call),
            serial: self.serial,
            amount: self.amount.0,
            limits: Some(self.limits.into()),
            keyed: self.keyed,
        }
    }
}
