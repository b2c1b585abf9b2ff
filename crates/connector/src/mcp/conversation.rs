//! What a server says while it works on one request: progress, logs, and questions for the client.

use std::task::Context;

use futures::FutureExt;
use futures::future::BoxFuture;
use parking_lot::Mutex;
use serde_json::Value;
use tollgate_tool::{Call, Notice, Question};

use super::message::{self, Message, Notification};
use super::request::Request;
use super::switchboard::Switchboard;
use super::wire::Wire;

/// Questions beyond these get no answer.
pub(super) const MAX_OPEN_QUESTIONS: usize = 32;

const LOG_LEVELS: [&str; 8] =
    ["debug", "info", "notice", "warning", "error", "critical", "alert", "emergency"];

/// A level that we do not know counts as the least severe.
pub(super) fn severity(level: &str) -> usize {
    LOG_LEVELS.iter().position(|known| *known == level).unwrap_or(0)
}

pub(super) struct Conversation<'a> {
    request: &'a Request<'a>,
    wire: &'a Wire,
    board: &'a Switchboard,
    /// Each asks the client and sends its answer back. Dropping one withdraws it.
    questions: Mutex<Vec<(Value, BoxFuture<'a, ()>)>>,
}

impl<'a> Conversation<'a> {
    pub(super) fn new(request: &'a Request<'a>, wire: &'a Wire, board: &'a Switchboard) -> Self {
        Self { request, wire, board, questions: Mutex::default() }
    }

    pub(super) fn hear(&self, message: Message) {
        match message {
            Message::Request(id, question) => self.ask(id, question),
            Message::Notification(notification) => self.note(notification),
            Message::Answer(..) => {}
        }
    }

    /// Moves the open questions along. Call it after each batch of messages.
    pub(super) fn poll_questions(&self, cx: &mut Context<'_>) {
        self.questions.lock().retain_mut(|(_, question)| question.poll_unpin(cx).is_pending());
    }

    fn ask(&self, id: Value, question: Question) {
        let mut questions = self.questions.lock();
        if questions.len() == MAX_OPEN_QUESTIONS {
            return;
        }
        let (request, wire, to) = (self.request, self.wire, id.clone());
        let relay = async move {
            let answer = match request.call {
                Some(call) if request.abilities().answer(&question.method) => {
                    call.listener.ask(question).await
                }
                _ => message::own_answer(&question),
            };
            // If this is lost, the request fails or times out in its own right.
            let _ = wire.tell(message::response(&to, answer)).await;
        };
        questions.push((id, relay.boxed()));
    }

    fn note(&self, notification: Notification) {
        if let Some(change) = notification.change() {
            return match self.request.changes {
                Some(changes) => drop(changes.try_send(change)),
                None => self.board.announce(change),
            };
        }
        let Notification { method, params } = notification;
        let Some(Call { client, listener, .. }) = self.request.call else { return };
        match method.as_str() {
            "notifications/progress" if client.wants_progress => {
                if let Some(progress) = params["progress"].as_f64() {
                    let message = params["message"].as_str().map(Into::into);
                    let total = params["total"].as_f64();
                    listener.notify(Notice::Progress { progress, total, message });
                }
            }
            "notifications/message" => {
                if let (Some(wanted), Some(level)) = (&client.log_level, params["level"].as_str())
                    && severity(level) >= severity(wanted)
                {
                    listener.notify(Notice::Log(params));
                }
            }
            "notifications/cancelled" => {
                self.questions.lock().retain(|(id, _)| *id != params["requestId"]);
            }
            _ => {}
        }
    }
}
