//! A request's way to an answer. This is the only place that sends one a second time.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Map, Value};
use tokio::sync::{Semaphore, broadcast};
use tollgate_tool::{Call, Change, Failure, Question, Reply, ReplyKind};

use super::abilities::Abilities;
use super::conversation::MAX_OPEN_QUESTIONS;
use super::dialer::{Dialer, Party, Target};
use super::message::{Answer, contents, nonsense};
use super::session::Session;
use super::table::Table;
use super::wire::Setback;
use super::{Request, listing};
use crate::endpoint::{Credential, Endpoint};
use crate::{Inspection, Launcher, McpDefinition, Owner, StdioDefinition};

const MAX_HTTP_SESSIONS: usize = 16_384;
const HTTP_SESSION_IDLE: Duration = Duration::from_secs(600);
/// Each holds a connection for as long as its session lasts.
const MAX_SIDE_STREAMS: usize = 1024;
const QUEUED_LIST_CHANGES: usize = 16;
/// How often one call may be answered with `input_required`.
const MAX_INPUT_ROUNDS: usize = 32;
/// The wait before continuing a result that asked for nothing but another try.
const POLL_AFTER: Duration = Duration::from_millis(250);

pub(crate) struct Upstream {
    pub(super) dialer: Arc<Dialer>,
    pub(crate) sessions: Table,
    pub(super) side_streams: Arc<Semaphore>,
    pub(super) lists: broadcast::Sender<Change>,
    trusts_hints: bool,
}

impl Upstream {
    pub(crate) fn http(mcp: &McpDefinition, endpoint: Arc<Endpoint>) -> Arc<Self> {
        let dialer = Dialer::new(Target::Http(endpoint, mcp.url.clone()), mcp.protocol);
        let sessions = Table::new(MAX_HTTP_SESSIONS, HTTP_SESSION_IDLE);
        Self::new(dialer, sessions, mcp.trust_read_only_hint)
    }

    pub(crate) fn stdio(stdio: &StdioDefinition, launcher: Arc<dyn Launcher>) -> Arc<Self> {
        let dialer = Dialer::new(Target::Stdio(launcher, stdio.clone().into()), stdio.protocol);
        let idle = Duration::from_secs(stdio.idle_seconds);
        let sessions = Table::new(stdio.max_instances as usize, idle);
        Self::new(dialer, sessions, stdio.trust_read_only_hint)
    }

    fn new(dialer: Dialer, sessions: Table, trusts_hints: bool) -> Arc<Self> {
        Arc::new(Self {
            dialer: Arc::new(dialer),
            sessions,
            side_streams: Arc::new(Semaphore::new(MAX_SIDE_STREAMS)),
            lists: broadcast::Sender::new(QUEUED_LIST_CHANGES),
            trusts_hints,
        })
    }

    pub(crate) async fn inspect(
        &self,
        credential: &Credential,
        limit: Duration,
    ) -> Result<Inspection, Failure> {
        let party = Party { credential: credential.clone(), ..Party::default() };
        let session = self.dialer.clone().open(party).await?;
        let listing = tokio::time::timeout(limit, listing::inspect(&session, self.trusts_hints));
        listing.await.map_err(|_| {
            let seconds = limit.as_secs();
            let message = format_args!("the upstream did not list its tools within {seconds} s");
            Failure::broke("upstream_unreachable", message)
        })?
    }

    pub(super) async fn session(
        &self,
        owner: Owner,
        abilities: Abilities,
        credential: &Credential,
    ) -> Result<Arc<Session>, Failure> {
        let session = self.sessions.get((owner, abilities), |(owner, _)| {
            let (owner, lists) = (Some(owner.clone()), Some(self.lists.clone()));
            self.dialer.clone().open(Party {
                owner,
                abilities,
                credential: credential.clone(),
                lists,
            })
        });
        session.await.inspect(|session| session.use_credential(credential))
    }

    /// Makes a request for a call. If the server needs input and the client is too old to take
    /// that as a result, the client is asked here and the request continued.
    pub(crate) async fn request(
        &self,
        request: Request<'_>,
        call: &Call,
        credential: &Credential,
    ) -> Answer {
        let mut input = None::<Input>;
        for _ in 0..MAX_INPUT_ROUNDS {
            let (input_responses, request_state) = match &input {
                Some(input) => (input.responses.as_ref(), input.state.as_deref()),
                None => {
                    (call.client.input_responses.as_ref(), call.client.request_state.as_deref())
                }
            };
            let round = Request { call: Some(call), input_responses, request_state, ..request };
            let reply = self.deliver(&round, call, credential).await?;
            if reply.kind != ReplyKind::InputRequired || call.client.takes_input_required {
                return Ok(reply);
            }
            input = Some(Box::pin(Input::gather(&reply, call, round.abilities())).await?);
        }
        let message =
            format_args!("the upstream still wants input after {MAX_INPUT_ROUNDS} rounds");
        Err(Failure::broke("input_unavailable", message))
    }

    /// Tries once more only if the request provably did not run, or can have no effect.
    async fn deliver(&self, request: &Request<'_>, call: &Call, credential: &Credential) -> Answer {
        let mut may_repeat = true;
        loop {
            let session = self.session(call.into(), request.abilities(), credential).await?;
            if !session.greeting.modern {
                session.prepare(request, &self.side_streams).await;
            }
            let untouched = call.started().is_none();
            let (failure, repeatable) = match session.send(request).await {
                Ok(answer) => return answer,
                Err(setback) => self.weigh(setback, &session, request),
            };
            if untouched && matches!(failure, Failure::Broke { .. }) {
                // It was turned away, so the tool never ran and the call is free.
                call.retract();
            }
            if !(repeatable && std::mem::take(&mut may_repeat)) {
                return Err(failure);
            }
        }
    }

    /// Learns from a setback, and says whether the request may be sent again.
    pub(super) fn weigh(
        &self,
        setback: Setback,
        session: &Session,
        request: &Request<'_>,
    ) -> (Failure, bool) {
        let start_over = |failure: &Failure| {
            session.board.close(failure.to_string());
            if session.greeting.modern {
                self.dialer.forget_dialect();
            }
        };
        match setback {
            Setback::Forgotten(failure) => {
                start_over(&failure);
                (failure, true)
            }
            Setback::Refused(status, failure) => {
                // The server may have moved or changed its era. A session that it knows is kept.
                if matches!(status.as_u16(), 300..=400 | 404 | 405) && !session.has_state() {
                    start_over(&failure);
                }
                (failure, false)
            }
            Setback::Failed(failure) => {
                let lost = matches!(failure, Failure::AnswerLost { .. });
                (failure, lost && request.is_repeatable())
            }
        }
    }
}

/// What continues an `input_required` result.
struct Input {
    responses: Option<Value>,
    state: Option<String>,
}

impl Input {
    async fn gather(reply: &Reply, call: &Call, abilities: Abilities) -> Result<Self, Failure> {
        let mut result = contents(reply)?;
        let state = result["requestState"].as_str().map(Into::into);
        let Value::Object(requests) = result["inputRequests"].take() else {
            if state.is_none() {
                return Err(nonsense("it wants input, and does not say what"));
            }
            tokio::time::sleep(POLL_AFTER).await;
            return Ok(Self { responses: None, state });
        };
        if requests.len() > MAX_OPEN_QUESTIONS {
            return Err(nonsense(format_args!(
                "it asks over {MAX_OPEN_QUESTIONS} questions at once"
            )));
        }
        let mut responses = Map::new();
        for (key, request) in requests {
            let question: Question = serde_json::from_value(request).map_err(nonsense)?;
            let method = question.method.clone();
            let answer = match abilities.answer(&method) {
                true => call.listener.ask(question).await.map_err(|error| error.to_string()),
                false => Err("it did not declare that capability".into()),
            };
            let answer = answer.map_err(|why| {
                let message =
                    format_args!("the tool needs the client to answer {method:.100}: {why}");
                Failure::broke("input_unavailable", message)
            })?;
            responses.insert(key, answer);
        }
        Ok(Self { responses: Some(responses.into()), state })
    }
}
