//! One JSON-RPC request in flight: the caller's end of whatever runs for it.

use std::collections::HashMap;
use std::pin::pin;
use std::sync::Arc;

use futures::future::BoxFuture;
use http::HeaderName;
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::value::RawValue;
use serde_json::{Map, Value, json};
use tokio::sync::{Notify, oneshot};
use tokio::time::{Instant, sleep_until};
use tollgate_dispatch::{Cause, Line, Stop};
use tollgate_telemetry::TraceContext;
use tollgate_tool::{Client, Listener, Notice, Question, RpcError};

use crate::transport::events::HEARTBEAT;
use crate::visit::Visit;
use crate::wire::answer::Outbound;
use crate::wire::message::Id;
use crate::wire::params::{Common, LogLevel};

/// The most of a command's output that is sent as it appears. The result does not depend on it.
const MAX_STREAMED_OUTPUT_BYTES: usize = 1_000_000;
const MAX_OPEN_QUESTIONS: usize = 16;
const UNANSWERABLE: i64 = -32601;

pub(crate) static TRACEPARENT: HeaderName = HeaderName::from_static("traceparent");

type Answer = Result<Value, RpcError>;

pub(crate) struct Exchange {
    pub visit: Arc<Visit>,
    pub id: Id,
    /// Names this exchange on every node.
    pub serial: u64,
    pub stop: Stop,
    pub trace: TraceContext,
    pub deadline: Instant,
    progress_token: Option<Box<RawValue>>,
    /// `None` sends no log messages.
    log_level: Option<LogLevel>,
    /// What the client can be asked.
    pub capabilities: Map<String, Value>,
    state: Mutex<State>,
    asked: Notify,
}

#[derive(Default)]
struct State {
    progress: Option<f64>,
    output_bytes: usize,
    questions_asked: u64,
    questions: HashMap<String, (Question, oneshot::Sender<Answer>)>,
}

impl Exchange {
    pub fn new(visit: Arc<Visit>, id: Id, params: &mut Common, trace: TraceContext) -> Self {
        let meta = params.meta.get_or_insert_default();
        let streams = visit.accept.events;
        let (capabilities, log_level) = if visit.revision.is_stateless() {
            (meta.capabilities.take().unwrap_or_default(), meta.log_level)
        } else {
            let chosen = visit
                .session
                .and_then(|session| visit.shared.switchboard.log_level(session.number));
            let capabilities =
                visit.session.filter(|_| streams).map(|session| session.capabilities());
            (capabilities.unwrap_or_default(), chosen.or(Some(LogLevel::Debug)))
        };
        Self {
            id,
            serial: rand::random(),
            stop: visit.hang_up.clone().unwrap_or_default(),
            trace,
            deadline: Instant::now() + visit.shared.request_timeout,
            progress_token: meta
                .progress_token
                .take()
                .filter(|token| streams && Id::parse(token).is_some()),
            log_level: log_level.filter(|_| streams),
            capabilities,
            state: Mutex::default(),
            asked: Notify::new(),
            visit,
        }
    }

    pub fn line(self: &Arc<Self>) -> Line {
        Line { listener: self.clone(), stop: self.stop.clone() }
    }

    /// The client, as an upstream should see it.
    pub fn client(&self, params: &mut Common) -> Client {
        let mut meta = params.meta.as_mut().map(|meta| meta.take_foreign()).unwrap_or_default();
        if let Some(state) = self.tracestate() {
            meta.entry("tracestate").or_insert(state.into());
        }
        Client {
            capabilities: self.capabilities.clone(),
            wants_progress: self.progress_token.is_some(),
            log_level: self.log_level.map(|level| level.name().into()),
            takes_input_required: self.visit.revision.is_stateless(),
            input_responses: params.input_responses.take().map(Value::Object),
            request_state: params.request_state.take(),
            meta,
        }
    }

    /// The header, unless it came with another trace than the one that was continued.
    fn tracestate(&self) -> Option<String> {
        let headers = &self.visit.headers;
        let parent = headers.get(&TRACEPARENT)?.to_str().ok()?;
        let lines = headers.get_all("tracestate").iter().filter_map(|line| line.to_str().ok());
        Some(lines.collect::<Vec<_>>().join(","))
            .filter(|state| !state.is_empty() && parent.contains(&self.trace.trace_id_hex()))
    }

    pub fn can_be_asked(&self) -> bool {
        ["elicitation", "sampling", "roots"]
            .iter()
            .any(|name| self.capabilities.contains_key(*name))
    }

    /// Waits for work on this exchange's line, with heartbeats, and stops it at the request timeout
    /// unless it has a timeout of its own.
    pub async fn attend<T>(&self, work: impl Future<Output = T>, has_own_timeout: bool) -> T {
        let mut work = pin!(work);
        let mut deadline = (!has_own_timeout).then_some(self.deadline);
        let mut heartbeat = Instant::now() + HEARTBEAT;
        loop {
            tokio::select! {
                biased;
                done = &mut work => return done,
                () = sleep_until(deadline.map_or(heartbeat, |deadline| deadline.min(heartbeat))) => {}
            }
            if deadline.take_if(|deadline| *deadline <= Instant::now()).is_some() {
                self.stop.order(Cause::TimedOut);
            } else {
                // Progress must grow, and the smallest step leaves room for the tool's own next value.
                self.progress(
                    |last| last.map_or(0.0, |last| (last + 1e-6).max(last.next_up())),
                    None,
                    None,
                );
                heartbeat += HEARTBEAT;
            }
        }
    }

    fn progress(
        &self,
        next: impl FnOnce(Option<f64>) -> f64,
        total: Option<f64>,
        message: Option<&str>,
    ) {
        #[derive(serde::Serialize)]
        #[serde(rename_all = "camelCase")]
        struct Params<'a> {
            progress_token: &'a RawValue,
            progress: Value,
            #[serde(skip_serializing_if = "Option::is_none")]
            total: Option<Value>,
            #[serde(skip_serializing_if = "Option::is_none")]
            message: Option<&'a str>,
        }
        let Some(progress_token) = &self.progress_token else { return };
        let number = |value: f64| {
            if value.fract() == 0.0 && value.abs() < 1e15 {
                json!(value as i64)
            } else {
                json!(value)
            }
        };
        let mut state = self.state.lock();
        let progress = next(state.progress);
        state.progress = Some(progress);
        let params = Params {
            progress_token,
            progress: number(progress),
            total: total.map(number),
            message,
        };
        self.visit.outbox.offer(&Outbound::new("notifications/progress", Some(params)));
    }

    fn output(&self, text: &str) {
        let mut state = self.state.lock();
        let text =
            &text[..text.floor_char_boundary(MAX_STREAMED_OUTPUT_BYTES - state.output_bytes)];
        state.output_bytes += text.len();
        drop(state);
        match &self.progress_token {
            _ if text.is_empty() => {}
            Some(_) => {
                self.progress(|last| last.unwrap_or_default().floor() + 1.0, None, Some(text))
            }
            None => self.log(&json!({"level": "info", "logger": "output", "data": text})),
        }
    }

    fn log(&self, params: &Value) {
        if LogLevel::deserialize(&params["level"])
            .is_ok_and(|level| self.log_level.is_some_and(|least| level >= least))
        {
            self.visit.outbox.offer(&Outbound::new("notifications/message", Some(params)));
        }
    }

    /// Says whether the question was still open.
    pub fn answer(&self, question: &str, answer: Answer) -> bool {
        let open = self.state.lock().questions.remove(question);
        open.is_some_and(|(_, waiting)| waiting.send(answer).is_ok())
    }

    /// Waits until there are open questions, and gives them by id.
    pub async fn open_questions(&self) -> Map<String, Value> {
        loop {
            let open: Map<_, _> = self
                .state
                .lock()
                .questions
                .iter()
                .filter(|(_, (_, waiting))| !waiting.is_closed())
                .map(|(id, (question, _))| (id.clone(), json!(question)))
                .collect();
            if !open.is_empty() {
                return open;
            }
            self.asked.notified().await;
        }
    }

    /// The serial of the exchange that asked a question.
    pub fn serial_in(question: &str) -> Option<u64> {
        question.strip_prefix("tollgate-")?.split('-').next()?.parse().ok()
    }

    fn pose(&self, question: Question) -> Option<oneshot::Receiver<Answer>> {
        let capability = question.method.split('/').next()?;
        let mut state = self.state.lock();
        state.questions.retain(|_, (_, waiting)| !waiting.is_closed());
        if !self.capabilities.contains_key(capability)
            || state.questions.len() == MAX_OPEN_QUESTIONS
        {
            return None;
        }
        state.questions_asked += 1;
        let id = format!("tollgate-{}-{}", self.serial, state.questions_asked);
        if self.visit.revision.is_stateless() {
            self.asked.notify_one();
        } else {
            let mut request = Outbound::new(&question.method, question.params.as_ref());
            request.id = Some(&id);
            self.visit.outbox.offer(&request).then_some(())?;
        }
        let (waiting, answer) = oneshot::channel();
        state.questions.insert(id, (question, waiting));
        Some(answer)
    }
}

impl Listener for Exchange {
    fn notify(&self, notice: Notice) {
        match notice {
            Notice::Output(text) => self.output(&text),
            Notice::Progress { progress, total, message } => {
                self.progress(|_| progress, total, message.as_deref())
            }
            Notice::Log(params) => self.log(&params),
            Notice::Changed(_) => {}
        }
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        let message = format!("The client cannot be asked for {}", question.method);
        let posed = self.pose(question);
        Box::pin(async move {
            let unanswerable =
                || RpcError { code: UNANSWERABLE, message: message.clone(), data: None };
            posed.ok_or_else(unanswerable)?.await.map_err(|_| unanswerable())?
        })
    }
}
