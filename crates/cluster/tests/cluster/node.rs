use std::sync::mpsc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::sync::oneshot;
use tollgate_cluster::{Cluster, JoinError, NodeRole, Profile, Supervisor};
use tollgate_ledger::{Admission, Call, HoldError, HoldRequest, Ledger, Limits, Settings};
use tollgate_limiter::Limiter;
use tollgate_model::{AccountId, CallId, CallOutcome, Credits};
use tollgate_store::Store;

pub const SECRET: &str = "0123456789abcdef0123456789abcdef";

/// Dropping it is a crash: its runtime ends with all its tasks and sockets.
pub struct Node {
    pub cluster: Cluster,
    pub ledger: Ledger,
    pub limiter: Limiter,
    pub store: Store,
    pub runtime: Handle,
    _alive: oneshot::Sender<()>,
}

impl Node {
    pub async fn start(url: &str, id: &str) -> Self {
        Self::start_as(url, id, &NodeRole::ALL, SECRET).await.unwrap()
    }

    pub async fn start_as(
        url: &str,
        id: &str,
        roles: &[NodeRole],
        secret: &str,
    ) -> Result<Self, JoinError> {
        let profile = Profile {
            id: id.parse().unwrap(),
            roles: roles.into(),
            advertise: None,
            session_capacity: 2,
        };
        let (url, secret) = (url.to_owned(), secret.parse().unwrap());
        let ((started, node), (_alive, dropped)) = (oneshot::channel(), oneshot::channel());
        let start = async move {
            let (store, root) = (Store::connect(&url).await?, Supervisor::start().await);
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let joining = Cluster::prepare(&store, &secret, listener, profile).await?;
            let limiter = Limiter::join(&root, joining.routes()).await?;
            let ledger =
                Ledger::join(&root, store.journal(), Settings::default(), limiter.clone()).await?;
            let services =
                tonic::service::Routes::new(ledger.service()).add_service(limiter.service());
            let cluster =
                joining.start(&root, services, vec![ledger.host(), limiter.host()]).await?;
            Ok(Self { cluster, ledger, limiter, store, runtime: Handle::current(), _alive })
        };
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(
                async {
                    let _ = started.send(start.await);
                    let _ = dropped.await;
                },
            );
        });
        node.await.unwrap()
    }

    /// Stops everything on the node, until the value is dropped.
    pub async fn pause(&self) -> mpsc::Sender<()> {
        let ((resume, resumed), (stopping, stopped)) = (mpsc::channel(), oneshot::channel());
        self.runtime.spawn(async move { (stopping.send(()), resumed.recv()) });
        stopped.await.unwrap();
        resume
    }

    pub async fn stop(self) {
        self.cluster.drain().await;
        self.cluster.leave().await;
    }

    /// Waits until the shards are spread so, the largest share first, and this one has routes for them all.
    pub async fn sees_shards(&self, expected: &[u32]) {
        until(async || {
            let nodes = self.cluster.nodes().await.unwrap_or_default();
            let mut shards: Vec<_> =
                nodes.iter().map(|node| node.shards).filter(|shards| *shards > 0).collect();
            shards.sort_unstable_by(|a, b| b.cmp(a));
            shards == expected && self.cluster.is_ready()
        })
        .await;
        self.cluster.ready().await;
    }

    pub async fn fund(&self, accounts: &[AccountId], amount: u64) {
        for account in accounts {
            self.ledger.credit(account, Credits(amount), None).await.unwrap();
        }
    }

    /// Whether there was a credit to spend.
    pub async fn spend(&self, account: &AccountId, read_only: bool) -> Result<bool, String> {
        match self.ledger.hold(HoldRequest { read_only, ..request(account) }).await {
            Ok(Admission::Granted(hold)) => hold
                .settle(CallOutcome::Ok, Credits(1), None)
                .await
                .map(|_| true)
                .map_err(|error| error.to_string()),
            Err(HoldError::Insufficient(_)) => Ok(false),
            other => Err(format!("{other:?}")),
        }
    }

    pub async fn spent(&self, accounts: &[AccountId]) -> u64 {
        let mut spent = 0;
        for account in accounts {
            let audit = self.ledger.verify(account).await.unwrap();
            assert_eq!(audit.problems, [""; 0]);
            spent += audit.totals.spent.0;
        }
        spent
    }
}

/// Enough for every node to own some.
pub fn accounts() -> Vec<AccountId> {
    (0..16).map(|n| format!("account-{n}").parse().unwrap()).collect()
}

pub fn request(account: &AccountId) -> HoldRequest {
    let (gateway, caller, node) =
        ("main".parse().unwrap(), "alice".parse().unwrap(), "node".parse().unwrap());
    let call = Call {
        id: CallId::mint(),
        gateway,
        key: None,
        caller,
        tool: "pay".into(),
        node,
        trace_id: None,
    };
    let (account, limits) = (account.clone(), Limits::default());
    HoldRequest {
        account,
        call,
        limits,
        run: None,
        minimum: Credits(1),
        wanted: Credits(1),
        read_only: false,
        claim: None,
    }
}

pub async fn until(mut condition: impl AsyncFnMut() -> bool) {
    let waiting = async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
    };
    tokio::time::timeout(Duration::from_secs(60), waiting).await.expect("the condition never held");
}
