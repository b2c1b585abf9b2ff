//! Reaches another node's executor.

use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tollgate_ledger::Hold;
use tollgate_model::{Credits, WorkspaceId};
use tollgate_proto::v1::executor_client::ExecutorClient;
use tollgate_proto::v1::executor_order::Order;
use tollgate_proto::v1::executor_report::Report;
use tollgate_proto::v1::{
    ExecutorCall, ExecutorChore, ExecutorExchange, ExecutorOrder, ExecutorReport,
};
use tonic::metadata::MetadataValue;
use tonic::transport::Channel;
use tonic::{Code, Request, Status, Streaming};

use super::{MAX_MESSAGE_BYTES, MAX_QUEUED, WORKSPACE, json};
use crate::{
    Cause, Chore, ChoreError, Chunks, Ending, Job, Line, Refusal, Relay, Settled, Transfer,
    TransferError, Transferred,
};

/// Nothing here waits on a node whose lease has lapsed.
#[derive(Clone)]
pub(crate) struct Remote(pub tollgate_cluster::Remote);

/// A stream that the executor has accepted, with nothing sent on it yet. While it is open, its
/// session stays on that node.
pub(crate) struct Opened {
    pub node: Remote,
    orders: mpsc::Sender<ExecutorOrder>,
    reports: Streaming<ExecutorReport>,
}

impl Remote {
    pub(super) fn client(&self) -> ExecutorClient<Channel> {
        ExecutorClient::new(self.0.channel()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    pub(super) async fn unless_gone<T>(
        &self,
        work: impl Future<Output = Result<T, Status>>,
    ) -> Result<T, Status> {
        tokio::select! {
            biased;
            done = work => done,
            () = self.0.gone() => Err(Status::unavailable("its heartbeats stopped")),
        }
    }

    /// Work goes only once the executor has answered the stream's opening. So a node that refuses,
    /// or is dead or paused, has provably not started it, and another can be tried.
    pub async fn open(&self, session: Option<&WorkspaceId>) -> Result<Opened, Refusal> {
        let (orders, stream) = mpsc::channel(MAX_QUEUED);
        let mut request = Request::new(ReceiverStream::new(stream));
        if let Some(workspace) = session {
            request
                .metadata_mut()
                .insert_bin(WORKSPACE, MetadataValue::from_bytes(&json(workspace)));
        }
        match self.unless_gone(self.client().run(request)).await {
            Ok(reports) => Ok(Opened { node: self.clone(), orders, reports: reports.into_inner() }),
            Err(status) if status.code() == Code::FailedPrecondition => Err(Refusal::Elsewhere),
            Err(status) => Err(Refusal::Unavailable(self.unreachable(status.message()))),
        }
    }

    pub async fn chore(&self, chore: &Chore) -> Result<Value, ChoreError> {
        let upload = match chore {
            Chore::InspectPlugin { upload, .. } => upload.clone(),
            _ => Default::default(),
        };
        let unavailable = |why: &str| ChoreError::Unavailable(self.unreachable(why));
        let done = self
            .unless_gone(self.client().chore(ExecutorChore { json: json(chore), upload }))
            .await;
        let done = done.map_err(|status| unavailable(status.message()))?.into_inner();
        serde_json::from_slice(&done.json).map_err(|error| unavailable(&error.to_string()))?
    }

    fn unreachable(&self, why: &str) -> String {
        format!("the worker {} cannot serve: {why}", self.0.id)
    }
}

impl Opened {
    pub async fn call(self, job: Job, hold: Hold, line: Line) -> Settled {
        let call = hold.call();
        let first = Order::Call(ExecutorCall { job: json(&job), hold: Some(hold.ticket()) });
        hold.handed_over();
        let (cost, ending) = self.run(first, &line, !job.tool.read_only).await;
        Settled { call, cost, ending }
    }

    pub async fn relay(self, relay: Relay, line: Line) -> Ending {
        self.run(Order::Relay(json(&relay)), &line, false).await.1
    }

    /// The transfer has a stream of its own. This one keeps the session until that has begun.
    pub async fn transfer(
        self,
        transfer: Transfer,
        content: Chunks,
    ) -> Result<Transferred, TransferError> {
        super::transfer::request(self.node.clone(), transfer, content).await
    }

    async fn run(self, first: Order, line: &Line, has_effects: bool) -> (Credits, Ending) {
        let node = self.node.clone();
        node.unless_gone(self.converse(first, line)).await.unwrap_or_else(|status| {
            let why = format!("The worker that had this call went away: {}", status.message());
            (Credits::ZERO, Ending::failed(Cause::broke("worker_lost", why), has_effects))
        })
    }

    async fn converse(self, first: Order, line: &Line) -> Result<(Credits, Ending), Status> {
        let Self { orders, mut reports, .. } = self;
        // A stream that takes no more has broken, which its reports will say.
        let order = async |order| drop(orders.send(ExecutorOrder { order: Some(order) }).await);
        let unreadable = |error: serde_json::Error| Status::internal(error.to_string());
        order(first).await;
        let mut questions = FuturesUnordered::new();
        let mut is_stopping = false;
        loop {
            tokio::select! {
                report = reports.message() => match report?.and_then(|report| report.report) {
                    Some(Report::Notice(notice)) => line.listener.notify(serde_json::from_slice(&notice).map_err(unreadable)?),
                    Some(Report::Question(ExecutorExchange { number, json: question })) => {
                        let answer = line.listener.ask(serde_json::from_slice(&question).map_err(unreadable)?);
                        questions.push(async move { ExecutorExchange { number, json: json(&answer.await) } });
                    }
                    Some(Report::End(end)) => return Ok((Credits(end.cost), Ending::decode(&end.ending))),
                    None => return Err(Status::aborted("its stream ended early")),
                },
                Some(answer) = questions.next() => order(Order::Answer(answer)).await,
                cause = line.stop.ordered(), if !is_stopping => {
                    is_stopping = true;
                    order(Order::Stop(json(&cause))).await;
                }
            }
        }
    }
}
