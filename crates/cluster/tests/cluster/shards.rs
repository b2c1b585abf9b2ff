use std::cell::Cell;

use futures::future::join_all;
use tollgate_cluster::NodeRole;
use tollgate_ledger::{Admission, Claim, HoldRequest, Ledger, Settings, Terms};
use tollgate_limiter::{AdmitError, Bucket, Limit};
use tollgate_model::{AccountId, CallOutcome, Credits};
use tollgate_store::Store;
use tollgate_test_postgres::Postgres;

use crate::node::{Node, SECRET, accounts, request, until};

async fn admitted(node: &Node, account: &AccountId, per_minute: u64) -> bool {
    let limits = vec![Limit { bucket: Bucket::Calls, per_minute }];
    match node
        .limiter
        .admit(account, &"main".parse().unwrap(), &"alice".parse().unwrap(), limits)
        .await
    {
        Ok(()) => true,
        Err(AdmitError::Limited(_)) => false,
        Err(error) => panic!("{error}"),
    }
}

async fn gateway(url: &str) -> Node {
    Node::start_as(url, "gateway", &[NodeRole::Gateway], SECRET).await.unwrap()
}

#[tokio::test]
async fn nodes_share_one_budget_and_one_rate_limit() {
    let postgres = Postgres::shared();
    let url = postgres.new_database();
    let nodes = [Node::start(&url, "a").await, Node::start(&url, "b").await, gateway(&url).await];
    nodes[2].sees_shards(&[32, 32]).await;
    let accounts = &accounts()[..4];
    nodes[0].fund(accounts, 50).await;
    for account in accounts {
        let spent =
            join_all(nodes.iter().cycle().take(200).map(|node| node.spend(account, false))).await;
        assert_eq!(spent.into_iter().filter(|spent| *spent.as_ref().unwrap()).count(), 50);
        let verdicts =
            join_all(nodes.iter().cycle().take(90).map(|node| admitted(node, account, 60))).await;
        assert_eq!(verdicts.into_iter().filter(|admitted| *admitted).count(), 60);
    }
    assert_eq!(nodes[1].spent(accounts).await, 200);
}

#[tokio::test]
async fn a_rolling_restart_fails_no_call_and_keeps_the_rate_window() {
    let postgres = Postgres::shared();
    let (url, accounts) = (postgres.new_database(), accounts());
    let (gateway, a, b) =
        (gateway(&url).await, Node::start(&url, "a").await, Node::start(&url, "b").await);
    gateway.sees_shards(&[32, 32]).await;
    gateway.fund(&accounts, 1_000_000).await;
    let mut long_reads = Vec::new();
    for account in &accounts {
        assert!(admitted(&gateway, account, 1).await);
        long_reads.push(
            gateway.ledger.hold(HoldRequest { read_only: true, ..request(account) }).await.unwrap(),
        );
    }

    let (done, calls) = (Cell::new(false), Cell::new(0));
    let load = join_all(accounts.iter().enumerate().map(async |(n, account)| {
        while !done.get() {
            assert_eq!(gateway.spend(account, n % 2 == 0).await, Ok(true));
            calls.set(calls.get() + 1);
        }
    }));
    let roll = async {
        let mut restarted = Vec::new();
        for (node, id) in [(a, "a"), (b, "b")] {
            node.stop().await;
            restarted.push(Node::start(&url, id).await);
            gateway.sees_shards(&[32, 32]).await;
        }
        done.set(true);
        restarted
    };
    let _restarted = tokio::join!(load, roll);

    for (account, read) in accounts.iter().zip(long_reads) {
        assert!(!admitted(&gateway, account, 1).await);
        let Admission::Granted(hold) = read else { panic!("{read:?}") };
        assert_eq!(hold.settle(CallOutcome::Ok, Credits(1), None).await, Ok(Credits(1)));
    }
    assert_eq!(gateway.spent(&accounts).await, calls.get() + 16);
}

#[tokio::test]
async fn a_dead_nodes_accounts_are_served_again_with_their_holds_and_keys() {
    let postgres = Postgres::shared();
    let (url, accounts) = (postgres.new_database(), accounts());
    let (survivor, doomed) = (Node::start(&url, "a").await, Node::start(&url, "b").await);
    survivor.sees_shards(&[32, 32]).await;
    survivor.fund(&accounts, 2).await;
    let keyed = |account| {
        let request = request(account);
        let claim =
            Claim::new(&request.call.gateway, &request.call.caller, &"k".parse().unwrap(), [1; 32]);
        HoldRequest { claim: Some(claim), ..request }
    };
    let mut running = Vec::new();
    for account in &accounts {
        assert_eq!(survivor.spend(account, false).await, Ok(true));
        running.push(survivor.ledger.hold(keyed(account)).await.unwrap());
    }

    drop(doomed);
    survivor.sees_shards(&[64]).await;
    for (account, admission) in accounts.iter().zip(running) {
        assert_eq!(survivor.spend(account, false).await, Ok(false));
        let Admission::Granted(hold) = admission else { panic!("{admission:?}") };
        assert_eq!(
            hold.settle(CallOutcome::Ok, Credits(1), Some("paid".into())).await,
            Ok(Credits(1))
        );
        assert!(
            matches!(survivor.ledger.hold(keyed(account)).await, Ok(Admission::Replay { bytes, .. }) if bytes == "paid")
        );
    }
    assert_eq!(survivor.spent(&accounts).await, 32);
}

#[tokio::test]
async fn a_node_that_was_paused_spends_nothing_that_is_gone() {
    let postgres = Postgres::shared();
    let (url, accounts) = (postgres.new_database(), accounts());
    let (awake, sleeper) = (Node::start(&url, "a").await, Node::start(&url, "b").await);
    awake.sees_shards(&[32, 32]).await;
    awake.fund(&accounts, 1).await;

    let paused = sleeper.pause().await;
    // These reach the sleeper's actors while it still believes in its leases, and wait there.
    let stale = join_all(accounts.iter().map(|account| sleeper.spend(account, false)));
    let meanwhile = async {
        let spend =
            async |account| until(async || awake.spend(account, false).await == Ok(false)).await;
        join_all(accounts.iter().map(spend)).await;
        drop(paused);
    };
    let (stale, ()) = tokio::join!(stale, meanwhile);
    assert!(!stale.contains(&Ok(true)));
    sleeper.sees_shards(&[32, 32]).await;
    assert_eq!(sleeper.spent(&accounts).await, 16);
}

#[tokio::test]
async fn nothing_is_granted_while_the_database_is_away_and_service_returns_by_itself() {
    let postgres = Postgres::start();
    let (url, accounts) = (postgres.new_database(), accounts());
    let nodes = [Node::start(&url, "a").await, Node::start(&url, "b").await];
    nodes[0].sees_shards(&[32, 32]).await;
    nodes[0].fund(&accounts, 10).await;
    let session = nodes[0].cluster.acquire("workspace").await.unwrap();

    postgres.stop();
    let refused =
        join_all(accounts.iter().map(|account| nodes[0].ledger.hold(request(account)))).await;
    assert!(refused.iter().all(Result::is_err));
    for node in &nodes {
        until(async || !node.cluster.is_ready()).await;
        assert!(node.ledger.standing(&accounts[0], Terms::default()).await.is_err());
    }

    postgres.resume();
    nodes[1].sees_shards(&[32, 32]).await;
    for account in &accounts {
        assert_eq!(nodes[1].spend(account, false).await, Ok(true));
    }
    assert_eq!(nodes[1].spent(&accounts).await, 16);
    nodes[0].store.documents().commit(vec![session.fence()]).await.unwrap();
}

#[tokio::test]
async fn a_running_nodes_ledger_moves_into_a_cluster_and_back() {
    let (postgres, folders) = (Postgres::shared(), [(); 2].map(|()| tempfile::tempdir().unwrap()));
    let (url, accounts, root) =
        (postgres.new_database(), accounts(), tollgate_cluster::Supervisor::start().await);
    let [first, last] = folders.each_ref().map(|folder| Store::open(folder.path()).unwrap());
    let single = Ledger::start(&root, first.journal(), Settings::default()).await.unwrap();
    let mut running = Vec::new();
    for account in &accounts {
        single.credit(account, Credits(5), None).await.unwrap();
        let Ok(Admission::Granted(hold)) = single.hold(request(account)).await else { panic!() };
        hold.settle(CallOutcome::Ok, Credits(1), None).await.unwrap();
        running.push(single.hold(request(account)).await.unwrap());
    }
    let move_into = async |from: &Store, to: &Store| {
        from.copy_to(to).await.unwrap();
        tollgate_ledger::fold_imported(&*to.journal()).await.unwrap();
    };

    move_into(&first, &Store::connect(&url).await.unwrap()).await;
    let node = Node::start(&url, "a").await;
    node.cluster.ready().await;
    for account in &accounts {
        assert_eq!(node.spend(account, false).await, Ok(true));
    }

    move_into(&node.store, &last).await;
    let single = Ledger::start(&root, last.journal(), Settings::default()).await.unwrap();
    for account in &accounts {
        let audit = single.verify(account).await.unwrap();
        assert_eq!(
            (audit.totals.balance, audit.totals.held.0, audit.records, audit.problems.len()),
            (3, 0, 4, 0)
        );
    }
}
