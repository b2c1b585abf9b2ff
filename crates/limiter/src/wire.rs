//! The limiter over gRPC.

use std::sync::Arc;
use std::time::Duration;

use tollgate_cluster::{AnswerStream, BadMessage, Outbound, Role};
use tollgate_model::AccountId;
use tollgate_proto::v1::limiter_answer::{Limited, Verdict};
use tollgate_proto::v1::limiter_client::LimiterClient;
use tollgate_proto::v1::{self, limiter_server, rate_limit};
use tonic::transport::Channel;
use tonic::{Response, Status, Streaming};

use crate::actor::ForgetIdle;
use crate::{Bucket, Limit, Limiter, Refusal, Request};

impl From<&Limit> for v1::RateLimit {
    fn from(limit: &Limit) -> Self {
        let bucket = match &limit.bucket {
            Bucket::Calls => rate_limit::Bucket::Calls(true),
            Bucket::Initialize => rate_limit::Bucket::Initialize(true),
            Bucket::Tool(name) => rate_limit::Bucket::Tool(name.as_str().into()),
        };
        Self { per_minute: limit.per_minute, bucket: Some(bucket) }
    }
}

impl TryFrom<v1::RateLimit> for Limit {
    type Error = BadMessage;

    fn try_from(limit: v1::RateLimit) -> Result<Self, BadMessage> {
        let bucket = match limit.bucket.ok_or_else(|| BadMessage::new("a limit has no bucket"))? {
            rate_limit::Bucket::Calls(_) => Bucket::Calls,
            rate_limit::Bucket::Initialize(_) => Bucket::Initialize,
            rate_limit::Bucket::Tool(name) => Bucket::Tool(name.into()),
        };
        Ok(Self { bucket, per_minute: limit.per_minute })
    }
}

pub(crate) struct LimiterRole;

impl Role for LimiterRole {
    const NAME: &'static str = "limiter";

    type Command = Arc<Request>;
    type Reply = Result<(), Refusal>;
    type Note = ForgetIdle;
    type Questions = v1::LimiterQuestions;
    type Answers = v1::LimiterAnswers;

    fn add_question(
        to: &mut Self::Questions,
        tag: u64,
        account: &AccountId,
        request: Self::Command,
    ) {
        to.items.push(v1::LimiterQuestion {
            tag,
            account: account.as_str().into(),
            gateway: request.gateway.as_str().into(),
            caller: request.caller.as_str().into(),
            limits: request.limits.iter().map(Into::into).collect(),
        });
    }

    fn questions(
        batch: Self::Questions,
    ) -> impl Iterator<Item = Result<(u64, AccountId, Self::Command), BadMessage>> {
        batch.items.into_iter().map(|question| {
            let limits = question.limits.into_iter().map(Limit::try_from);
            let request = Request {
                gateway: question.gateway.parse().map_err(BadMessage::new)?,
                caller: question.caller.parse().map_err(BadMessage::new)?,
                limits: limits.collect::<Result<_, _>>()?,
            };
            Ok((
                question.tag,
                question.account.parse().map_err(BadMessage::new)?,
                Arc::new(request),
            ))
        })
    }

    fn add_answer(to: &mut Self::Answers, tag: u64, reply: Option<Self::Reply>) {
        let verdict = reply.map(|reply| match reply {
            Ok(()) => Verdict::Admitted(true),
            Err(Refusal { limit, retry_after }) => Verdict::Limited(Limited {
                limit: limit as u32,
                retry_after_ms: retry_after.as_millis() as u64,
            }),
        });
        to.items.push(v1::LimiterAnswer { tag, verdict });
    }

    fn answers(
        batch: Self::Answers,
    ) -> impl Iterator<Item = Result<(u64, Option<Self::Reply>), BadMessage>> {
        batch.items.into_iter().map(|answer| {
            let reply = answer.verdict.map(|verdict| match verdict {
                Verdict::Admitted(_) => Ok(()),
                Verdict::Limited(Limited { limit, retry_after_ms }) => Err(Refusal {
                    limit: limit as usize,
                    retry_after: Duration::from_millis(retry_after_ms),
                }),
            });
            Ok((answer.tag, reply))
        })
    }

    async fn exchange(
        channel: Channel,
        questions: Outbound<Self::Questions>,
    ) -> Result<Response<Streaming<Self::Answers>>, Status> {
        LimiterClient::new(channel).exchange(questions).await
    }
}

#[tonic::async_trait]
impl limiter_server::Limiter for Limiter {
    type ExchangeStream = AnswerStream<v1::LimiterAnswers>;

    async fn exchange(
        &self,
        request: tonic::Request<Streaming<v1::LimiterQuestions>>,
    ) -> Result<Response<Self::ExchangeStream>, Status> {
        Ok(Response::new(self.router.clone().serve(request.into_inner())))
    }
}
