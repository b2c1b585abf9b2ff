use std::sync::Arc;
use std::time::Duration;

use tempfile::TempDir;
use tollgate_cluster::{Routes, Supervisor};
use tollgate_ledger::{
    Admission, Call, Claim, Hold, HoldRequest, Ledger, Limits, Settings, Totals,
};
use tollgate_limiter::Limiter;
use tollgate_model::{AccountId, CallId, CallOutcome, Credits};
use tollgate_store::{Journal, Store};
use tonic::transport::server::TcpIncoming;
use tonic::transport::{Endpoint, Server};

pub struct Node {
    /// The handle under test.
    pub ledger: Ledger,
    /// The handle on the node that has the accounts.
    pub owner: Ledger,
    pub store: Store,
    root: Supervisor,
    folder: TempDir,
}

impl Node {
    pub async fn local() -> Self {
        Self::open(tempfile::tempdir().unwrap(), |journal| journal).await
    }

    pub async fn open(
        folder: TempDir,
        wrap: impl FnOnce(Arc<dyn Journal>) -> Arc<dyn Journal>,
    ) -> Self {
        let (store, root) = (Store::open(folder.path()).unwrap(), Supervisor::start().await);
        let ledger =
            Ledger::start(&root, wrap(store.journal()), Settings::default()).await.unwrap();
        Self { owner: ledger.clone(), ledger, store, root, folder }
    }

    pub async fn remote() -> Self {
        let node = Self::local().await;
        let incoming =
            TcpIncoming::bind("127.0.0.1:0".parse().unwrap()).unwrap().with_nodelay(Some(true));
        let endpoint = Endpoint::new(format!("http://{}", incoming.local_addr().unwrap())).unwrap();
        tokio::spawn(Server::builder().serve_with_incoming(node.owner.service(), incoming));
        let limiter =
            Limiter::join(&node.root, Routes::through(endpoint.connect_lazy())).await.unwrap();
        let ledger =
            Ledger::join(&node.root, node.store.journal(), Settings::default(), limiter).await;
        Self { ledger: ledger.unwrap(), ..node }
    }

    /// Stops the actor without letting it write anything out, and starts a new ledger on its folder.
    pub async fn crash(self) -> Self {
        self.root.shutdown().await;
        self.store.close().await;
        Self::open(self.folder, |journal| journal).await
    }

    pub async fn fund(&self, amount: u64) {
        self.ledger.credit(&acme(), Credits(amount), None).await.unwrap();
    }

    pub async fn granted(&self, request: HoldRequest) -> Hold {
        match self.ledger.hold(request).await {
            Ok(Admission::Granted(hold)) => hold,
            other => panic!("{other:?}"),
        }
    }

    /// Holds and settles the request's minimum.
    pub async fn spend(&self, request: HoldRequest) -> CallId {
        let (call, cost) = (request.call.id, request.minimum);
        assert_eq!(
            self.granted(request).await.settle(CallOutcome::Ok, cost, Some("done".into())).await,
            Ok(cost)
        );
        call
    }

    /// Credited, balance, held and spent.
    pub async fn totals(&self) -> [i64; 4] {
        let Totals { credited, balance, held, spent } = self.ledger.totals(&acme()).await.unwrap();
        [credited.0 as i64, balance, held.0 as i64, spent.0 as i64]
    }

    pub async fn outcome_once_ended(&self, call: CallId) -> (CallOutcome, Credits) {
        for _ in 0..2_000 {
            if let Some(record) = self.ledger.call(&acme(), call).await.unwrap() {
                return (record.outcome, record.cost);
            }
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        panic!("the call did not end");
    }

    pub async fn assert_sound(&self) {
        assert_eq!(self.ledger.verify(&acme()).await.unwrap().problems, [""; 0]);
    }
}

pub fn acme() -> AccountId {
    "acme".parse().unwrap()
}

pub fn request(amount: u64) -> HoldRequest {
    let call = Call {
        id: CallId::mint(),
        gateway: "main".parse().unwrap(),
        key: Some("key-1".parse().unwrap()),
        caller: "alice".parse().unwrap(),
        tool: "pay".into(),
        node: "node-1".parse().unwrap(),
        trace_id: Some([0xab; 16]),
    };
    let (minimum, wanted, limits) = (Credits(amount), Credits(amount), Limits::default());
    HoldRequest {
        account: acme(),
        call,
        limits,
        run: None,
        minimum,
        wanted,
        read_only: false,
        claim: None,
    }
}

pub fn by(caller: &str, mut request: HoldRequest) -> HoldRequest {
    request.call.caller = caller.parse().unwrap();
    request
}

pub fn keyed(key: &str, arguments: u8, request: HoldRequest) -> HoldRequest {
    let claim = Claim::new(
        &request.call.gateway,
        &request.call.caller,
        &key.parse().unwrap(),
        [arguments; 32],
    );
    HoldRequest { claim: Some(claim), ..request }
}
