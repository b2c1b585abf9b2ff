//! The limiter as other roles see it.

use std::sync::Arc;
use std::time::Duration;

use tollgate_cluster::{Router, Routes, ShardHost, StartError, Supervisor, Unavailable};
use tollgate_model::{AccountId, Caller, GatewayId};
use tollgate_proto::v1::limiter_server::LimiterServer;
use tollgate_store::ShardId;

use crate::actor::{Current, LimiterActor};
use crate::wire::LimiterRole;
use crate::{Bucket, Limit, Request};

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Limited {
    pub bucket: Bucket,
    pub retry_after: Duration,
}

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum AdmitError {
    #[error("over the rate limit; try again in {} ms", .0.retry_after.as_millis())]
    Limited(Limited),
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
}

#[derive(Clone)]
pub struct Limiter {
    pub(crate) router: Arc<Router<LimiterRole>>,
    /// By shard.
    counters: Arc<[Current]>,
}

impl Limiter {
    /// The limiter of a single node.
    pub async fn start(root: &Supervisor) -> Result<Self, StartError> {
        Self::join(root, Routes::sole()).await
    }

    /// A limiter that finds each account's owner through `routes`.
    pub async fn join(root: &Supervisor, routes: Routes) -> Result<Self, StartError> {
        let sole = routes.is_sole();
        let counters: Arc<[_]> = (0..routes.shard_count()).map(|_| Current::default()).collect();
        let actor =
            |shard: ShardId| LimiterActor { sole, current: counters[usize::from(shard.0)].clone() };
        Ok(Self { router: Router::start(root, routes, actor).await?, counters })
    }

    /// Counts one request against all of `limits`, or, when any is full, against none.
    pub async fn admit(
        &self,
        account: &AccountId,
        gateway: &GatewayId,
        caller: &Caller,
        limits: Vec<Limit>,
    ) -> Result<(), AdmitError> {
        let request =
            Arc::new(Request { gateway: gateway.clone(), caller: caller.clone(), limits });
        self.router.ask(account, request.clone()).await?.map_err(|refusal| {
            let bucket = request
                .limits
                .get(refusal.limit)
                .map_or(Bucket::Calls, |limit| limit.bucket.clone());
            AdmitError::Limited(Limited { bucket, retry_after: refusal.retry_after })
        })
    }

    /// Like [`Self::admit`], at once. It admits nothing unless this node serves the account's shard.
    pub fn admit_here(&self, shard: ShardId, account: AccountId, request: &Request) -> bool {
        let counter = self.counters[usize::from(shard.0)].lock().upgrade();
        counter.and_then(|counter| counter.admit(account, request)) == Some(Ok(()))
    }

    pub fn routes(&self) -> &Routes {
        self.router.routes()
    }

    /// What other nodes call.
    pub fn service(&self) -> LimiterServer<Self> {
        LimiterServer::new(self.clone())
    }

    /// What the node's leases open and close.
    pub fn host(&self) -> Arc<dyn ShardHost> {
        self.router.clone()
    }
}
