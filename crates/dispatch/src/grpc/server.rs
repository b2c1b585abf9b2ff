//! Serves this node's executor to the others.

use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use futures::StreamExt;
use futures::future::BoxFuture;
use futures::stream::BoxStream;
use parking_lot::Mutex;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot};
use tokio_stream::wrappers::ReceiverStream;
use tokio_util::task::TaskTracker;
use tollgate_ledger::Ledger;
use tollgate_proto::v1::executor_order::Order;
use tollgate_proto::v1::executor_report::Report;
use tollgate_proto::v1::executor_server::{self, ExecutorServer};
use tollgate_proto::v1::{
    ExecutorChore, ExecutorChoreDone, ExecutorEnd, ExecutorExchange, ExecutorOrder, ExecutorPiece,
    ExecutorReport,
};
use tollgate_tool::{Listener, NoListener, Notice, Question, RpcError};
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status, Streaming};

use super::{MAX_MESSAGE_BYTES, MAX_QUEUED, WORKSPACE, json};
use crate::{Cause, Chore, Host, Line, Pass, Refusal, Stop};

/// How long stopped calls get to settle and answer, at shutdown.
const SETTLING: Duration = Duration::from_secs(10);

type Reports = mpsc::Sender<Result<ExecutorReport, Status>>;
type Answer = Result<Value, RpcError>;

#[derive(Clone)]
pub struct Service {
    executor: Arc<dyn Host>,
    ledger: Ledger,
    /// Every call until it is settled, and every stream until its last report has gone.
    in_flight: TaskTracker,
    /// Ends relays, which may never end by themselves.
    closing: Stop,
    out_of_time: Stop,
}

impl Service {
    pub fn new(executor: Arc<dyn Host>, ledger: Ledger) -> Self {
        let (in_flight, closing, out_of_time) = Default::default();
        Self { executor, ledger, in_flight, closing, out_of_time }
    }

    pub fn server(&self) -> ExecutorServer<Self> {
        ExecutorServer::new(self.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Lets other nodes' calls finish until `patience_ends`. The rest are then stopped, settled and
    /// answered.
    pub async fn shutdown(&self, patience_ends: impl Future<Output = ()>) {
        self.in_flight.close();
        self.closing.order(Cause::shutting_down());
        tokio::select! {
            () = self.in_flight.wait() => return,
            () = patience_ends => self.out_of_time.order(Cause::shutting_down()),
        }
        let _ = tokio::time::timeout(SETTLING, self.in_flight.wait()).await;
    }

    async fn admit(&self, metadata: &MetadataMap) -> Result<Option<Pass>, Status> {
        let workspace = metadata.get_bin(WORKSPACE).map(|value| value.to_bytes());
        let workspace = workspace.transpose().map_err(invalid)?;
        let admitted = match workspace {
            Some(workspace) => self.executor.claim(&read(&workspace)?).await.map(Some),
            None if self.in_flight.is_closed() => Err(Refusal::Elsewhere),
            None => Ok(None),
        };
        admitted.map_err(|refusal| match refusal {
            Refusal::Elsewhere => Status::failed_precondition(refusal.to_string()),
            Refusal::Unavailable(why) => Status::unavailable(why),
        })
    }

    async fn serve(
        self,
        mut orders: Streaming<ExecutorOrder>,
        reports: Reports,
        _pass: Option<Pass>,
    ) -> Result<Report, Status> {
        let first = orders.message().await?.and_then(|first| first.order);
        let caller =
            Arc::new(Caller { reports, asked: AtomicU64::new(0), questions: Mutex::default() });
        let stop = Stop::default();
        let line = Line { listener: caller.clone(), stop: stop.clone() };
        let is_billed = matches!(first, Some(Order::Call(_)));
        let work = async {
            match first {
                Some(Order::Call(call)) => {
                    let hold = self.ledger.adopt(call.hold.unwrap_or_default()).map_err(invalid)?;
                    let settled = self.executor.call(read(&call.job)?, hold, line).await;
                    Ok((settled.cost.0, settled.ending))
                }
                Some(Order::Relay(relay)) => {
                    Ok((0, self.executor.relay(read(&relay)?, line).await))
                }
                _ => Err(invalid("a stream must start with a call or a relay")),
            }
        };
        let follow_orders = async {
            while let Ok(Some(ExecutorOrder { order: Some(order) })) = orders.message().await {
                match order {
                    Order::Stop(cause) => stop.order(read(&cause).unwrap_or(Cause::Cancelled)),
                    Order::Answer(answer) => caller.take_answer(&answer),
                    Order::Call(_) | Order::Relay(_) => break,
                }
            }
            // The gateway has gone. A call goes on to its settlement, so that a retry can replay it.
            caller.questions.lock().clear();
            if !is_billed {
                stop.order(Cause::Cancelled);
            }
            std::future::pending().await
        };
        let shut_down = async {
            stop.order(if is_billed { &self.out_of_time } else { &self.closing }.ordered().await);
            std::future::pending().await
        };
        let (cost, ending) = tokio::select! {
            ended = work => ended?,
            never = follow_orders => never,
            never = shut_down => never,
        };
        Ok(Report::End(ExecutorEnd { cost, ending: ending.encode() }))
    }
}

#[tonic::async_trait]
impl executor_server::Executor for Service {
    type RunStream = BoxStream<'static, Result<ExecutorReport, Status>>;

    async fn run(
        &self,
        request: Request<Streaming<ExecutorOrder>>,
    ) -> Result<Response<Self::RunStream>, Status> {
        let streaming = self.in_flight.token();
        let pass = self.admit(request.metadata()).await?;
        let (reports, stream) = mpsc::channel(MAX_QUEUED);
        let serving = self.clone().serve(request.into_inner(), reports.clone(), pass);
        // A task of its own: a call does not belong to the connection that brought it.
        self.in_flight.spawn(async move {
            reports.send(serving.await.map(|end| ExecutorReport { report: Some(end) })).await
        });
        let stream = ReceiverStream::new(stream).inspect(move |_| {
            let _until_dropped = &streaming;
        });
        Ok(Response::new(stream.boxed()))
    }

    type TransferStream = super::transfer::Pieces;

    async fn transfer(
        &self,
        request: Request<Streaming<ExecutorPiece>>,
    ) -> Result<Response<Self::TransferStream>, Status> {
        Ok(Response::new(super::transfer::serve(&*self.executor, request.into_inner()).await))
    }

    async fn chore(
        &self,
        request: Request<ExecutorChore>,
    ) -> Result<Response<ExecutorChoreDone>, Status> {
        let request = request.into_inner();
        let mut chore = read(&request.json)?;
        if let Chore::InspectPlugin { upload, .. } = &mut chore {
            *upload = request.upload;
        }
        Ok(Response::new(ExecutorChoreDone { json: json(&self.executor.chore(chore).await) }))
    }
}

/// The gateway at the other end of a stream.
struct Caller {
    reports: Reports,
    asked: AtomicU64,
    questions: Mutex<HashMap<u64, oneshot::Sender<Answer>>>,
}

impl Caller {
    fn take_answer(&self, answer: &ExecutorExchange) {
        if let (Some(waiting), Ok(answer)) =
            (self.questions.lock().remove(&answer.number), read(&answer.json))
        {
            let _ = waiting.send(answer);
        }
    }
}

impl Listener for Caller {
    fn notify(&self, notice: Notice) {
        let _ = self
            .reports
            .try_send(Ok(ExecutorReport { report: Some(Report::Notice(json(&notice))) }));
    }

    fn ask(&self, question: Question) -> BoxFuture<'_, Answer> {
        Box::pin(async move {
            let number = self.asked.fetch_add(1, Ordering::Relaxed);
            let (waiting, answer) = oneshot::channel();
            self.questions.lock().insert(number, waiting);
            let report = Report::Question(ExecutorExchange { number, json: json(&question) });
            if self.reports.send(Ok(ExecutorReport { report: Some(report) })).await.is_ok()
                && let Ok(answer) = answer.await
            {
                return answer;
            }
            NoListener.ask(question).await
        })
    }
}

fn read<T: DeserializeOwned>(json: &[u8]) -> Result<T, Status> {
    serde_json::from_slice(json).map_err(invalid)
}

fn invalid(why: impl ToString) -> Status {
    Status::invalid_argument(why.to_string())
}
