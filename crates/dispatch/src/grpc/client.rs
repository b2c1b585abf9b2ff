//! Reaches another node's executor.

use async_trait::async_trait;
use futures::StreamExt;
use futures::stream::FuturesUnordered;
use serde_json::Value;
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;
use tollgate_ledger::Hold;
use tollgate_model::Credits;
use tollgate_proto::v1::executor_client::ExecutorClient;
use tollgate_proto::v1::executor_order::Order;
use tollgate_proto::v1::executor_report::Report;
use tollgate_proto::v1::{
    ExecutorCall, ExecutorChore, ExecutorExchange, ExecutorOrder, ExecutorReport,
};
use tonic::transport::Channel;
use tonic::{Status, Streaming};

use super::{MAX_MESSAGE_BYTES, MAX_QUEUED, json};
use crate::{Cause, Chore, ChoreError, Ending, Execute, Job, Line, Relay, Settled};

#[derive(Clone)]
pub struct Remote(ExecutorClient<Channel>);

/// A stream that the executor has accepted, with nothing sent on it yet.
struct Opened {
    orders: mpsc::Sender<ExecutorOrder>,
    reports: Streaming<ExecutorReport>,
}

impl Remote {
    pub fn new(channel: Channel) -> Self {
        Self(ExecutorClient::new(channel).max_decoding_message_size(MAX_MESSAGE_BYTES))
    }

    /// The job goes only once the executor has answered the stream's opening. So a node that is
    /// dead or paused makes a plain, free failure, and not an ambiguous one.
    async fn open(&self, line: &Line) -> Result<Opened, Cause> {
        let (orders, stream) = mpsc::channel(MAX_QUEUED);
        let mut client = self.0.clone();
        tokio::select! {
            opened = client.run(ReceiverStream::new(stream)) => match opened {
                Ok(reports) => Ok(Opened { orders, reports: reports.into_inner() }),
                Err(status) => Err(Cause::Busy { message: format!("The worker cannot be reached: {}", status.message()) }),
            },
            cause = line.stop.ordered() => Err(cause),
        }
    }
}

impl Opened {
    async fn run(self, first: Order, line: &Line) -> Result<(Credits, Ending), Status> {
        let Self { orders, mut reports } = self;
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

fn lost(status: &Status) -> Cause {
    Cause::broke(
        "worker_lost",
        format!("The worker that had this call went away: {}", status.message()),
    )
}

#[async_trait]
impl Execute for Remote {
    async fn call(&self, job: Job, hold: Hold, line: Line) -> Settled {
        let call = hold.call();
        let opened = match self.open(&line).await {
            Ok(opened) => opened,
            Err(cause) => return Settled::unstarted(hold, cause).await,
        };
        let first = Order::Call(ExecutorCall { job: json(&job), hold: Some(hold.ticket()) });
        hold.handed_over();
        let (cost, ending) = opened.run(first, &line).await.unwrap_or_else(|status| {
            (Credits::ZERO, Ending::failed(lost(&status), !job.tool.read_only))
        });
        Settled { call, cost, ending }
    }

    async fn relay(&self, relay: Relay, line: Line) -> Ending {
        let ended = async {
            self.open(&line)
                .await?
                .run(Order::Relay(json(&relay)), &line)
                .await
                .map_err(|status| lost(&status))
        };
        ended.await.map_or_else(|cause| Ending::failed(cause, false), |(_, ending)| ending)
    }

    async fn chore(&self, chore: Chore) -> Result<Value, ChoreError> {
        let upload = if let Chore::InspectPlugin { upload, .. } = &chore {
            upload.clone()
        } else {
            Default::default()
        };
        let unavailable =
            |why: &str| ChoreError::Unavailable(format!("a worker cannot be reached: {why}"));
        let done = self.0.clone().chore(ExecutorChore { json: json(&chore), upload }).await;
        let done = done.map_err(|status| unavailable(status.message()))?.into_inner();
        serde_json::from_slice(&done.json).map_err(|error| unavailable(&error.to_string()))?
    }
}
