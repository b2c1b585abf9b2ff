//! Runs a request's messages and picks the form of its reply: JSON, a stream, or nothing.

use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use futures::FutureExt;
use futures::future::join_all;
use http::header::{CONTENT_TYPE, RETRY_AFTER};
use http::{HeaderValue, StatusCode};

use super::detached::Detached;
use super::events::{self, HangUp, Inbox, event};
use crate::methods;
use crate::visit::Visit;
use crate::wire::answer::{Outcome, write_error};
use crate::wire::error::Error;
use crate::wire::message::{Body, Id, Message};
use crate::wire::revision::Revision;

/// The end of one message that is owed a response.
struct Answer {
    id: Option<Id>,
    outcome: Outcome,
}

impl Answer {
    /// Writes it, and gives the HTTP status and `Retry-After` that it would have on its own.
    fn write(self, revision: Revision, out: &mut Vec<u8>) -> (StatusCode, Option<Duration>) {
        match (self.outcome, self.id) {
            (Ok(success), id) => {
                success.write(&id.expect("only a request succeeds"), revision, out);
                (StatusCode::OK, None)
            }
            (Err(error), id) => {
                let shape = error.shape(revision);
                write_error(id.as_ref(), &shape.error, revision, out);
                (shape.status, shape.retry_after)
            }
        }
    }

    fn into_event(self, revision: Revision) -> bytes::Bytes {
        event(|out| {
            self.write(revision, out);
        })
    }
}

async fn answer(visit: &Arc<Visit>, message: Message) -> Option<Answer> {
    match message {
        Message::Request(request) => Some(Answer {
            id: Some(request.id.clone()),
            outcome: methods::serve(visit, request).await,
        }),
        Message::Invalid { id, error } => Some(Answer { id, outcome: Err(error) }),
        Message::Notification { method, params } => {
            methods::hear(visit, &method, &params).boxed().map(|()| None).await
        }
        Message::Response { id, answer } => {
            methods::hear_answer(visit, &id, answer).boxed().map(|()| None).await
        }
    }
}

pub(super) async fn to_body(visit: Arc<Visit>, inbox: Inbox, body: Body) -> Response {
    let is_array = matches!(body, Body::Batch(_));
    let mut hang_up = HangUp(visit.hang_up.clone());
    let own = visit.clone();
    // Allocated first, so that its kilobytes are not built on the stack and copied.
    let work = Box::write(Box::new_uninit(), async move {
        match body {
            Body::One(message) => Vec::from_iter(answer(&own, message).await),
            Body::Batch(messages) => {
                let answers = messages.into_iter().map(|message| answer(&own, message).boxed());
                join_all(answers).await.into_iter().flatten().collect()
            }
        }
    });
    let mut work = Detached::new(Box::into_pin(work), &visit.shared.tasks);
    let streamed = visit.clone();
    let finish_stream = move |answers: Vec<Answer>| {
        for answer in answers {
            streamed.outbox.push(answer.into_event(streamed.revision));
        }
        streamed.outbox.close();
    };
    tokio::select! {
        biased;
        answers = &mut work => {
            if !visit.outbox.is_open() {
                hang_up.0 = None;
                return whole(&visit, answers, is_array);
            }
            finish_stream(answers);
        }
        () = inbox.opened() => work.finish_with(finish_stream),
    }
    inbox.into_response(hang_up)
}

/// The stream that a client opens with GET, to hear of changes.
pub(super) fn to_listener(visit: Arc<Visit>, inbox: Inbox) -> Response {
    let response = inbox.into_response(HangUp(visit.hang_up.clone()));
    // Some clients wait for a first byte of the body before they report the stream as open.
    visit.outbox.push(bytes::Bytes::from_static(b": listening\n\n"));
    visit.shared.tasks.clone().spawn(async move {
        methods::changes::stream_to_session(&visit).await;
        visit.outbox.close();
    });
    response
}

/// A reply that is complete before any of it is sent.
fn whole(visit: &Visit, answers: Vec<Answer>, is_array: bool) -> Response {
    if answers.is_empty() {
        return StatusCode::ACCEPTED.into_response();
    }
    if let [Answer { outcome: Err(error), .. }] = &answers[..]
        && !is_array
        && let Some(problem) = error.problem()
    {
        return problem.into_response();
    }
    let (mut status, mut retry_after) = (StatusCode::OK, None);
    let mut json = Vec::from_iter(is_array.then_some(b'['));
    for answer in answers {
        let (own_status, wait) = answer.write(visit.revision, &mut json);
        json.push(b',');
        status = if is_array { StatusCode::OK } else { own_status };
        retry_after = retry_after.max(wait);
    }
    json.pop();
    json.extend(is_array.then_some(b']'));
    // Clients read the body of an HTTP error as JSON, whatever they said they accept.
    let mut response = if visit.accept.json || status != StatusCode::OK {
        json_response(status, json)
    } else {
        events::respond(event(|out| out.append(&mut json)).into())
    };
    if let Some(wait) = retry_after {
        response
            .headers_mut()
            .insert(RETRY_AFTER, (wait.as_millis().div_ceil(1000).max(1) as u64).into());
    }
    if let Some(token) = visit.minted_session.get() {
        response
            .headers_mut()
            .insert("mcp-session-id", token.parse().expect("base64 is a valid header"));
    }
    response
}

/// A refusal of the whole body.
pub(super) fn error(id: Option<&Id>, error: Error, revision: Revision) -> Response {
    let mut json = Vec::new();
    let (status, _) = Answer { id: id.cloned(), outcome: Err(error) }.write(revision, &mut json);
    json_response(status, json)
}

fn json_response(status: StatusCode, json: Vec<u8>) -> Response {
    let mut response = Response::new(json.into());
    *response.status_mut() = status;
    response.headers_mut().insert(CONTENT_TYPE, HeaderValue::from_static("application/json"));
    response
}
