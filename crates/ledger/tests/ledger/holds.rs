use std::assert_matches;

use futures::future::join_all;
use tollgate_cluster::Supervisor;
use tollgate_ledger::{
    ExtendError, HoldError, HoldRequest, Ledger, Limits, Occurrence, Passed, RunScope, Settings,
    SettleError, Shortfall, Standing, Terms,
};
use tollgate_limiter::{Bucket, Limit, Limiter};
use tollgate_model::{CallOutcome, Cap, Credits, Period};
use tollgate_store::{ShardId, Store};

use crate::node::{Node, acme, by, request};

crate::on_both_paths!(
    of_200_calls_at_once_exactly_the_50_paid_for_are_held,
    standing_ignores_what_is_only_held,
    one_trip_takes_a_call_as_far_as_it_passes_and_counts_it_only_then,
    a_timed_hold_takes_what_is_left_and_is_charged_no_more,
    each_cap_counts_what_was_spent_before_it_was_set,
    a_caller_has_only_so_many_calls_in_flight,
    a_dropped_hold_ends_for_free,
    a_hold_is_charged_once_whichever_copy_settles_it,
    a_low_balance_and_a_reached_cap_are_each_reported_once,
);

async fn of_200_calls_at_once_exactly_the_50_paid_for_are_held(node: &Node) {
    node.fund(150).await;
    let answers = join_all((0..200).map(|_| node.ledger.hold(request(3)))).await;
    let short = answers
        .iter()
        .filter(|answer| matches!(answer, Err(HoldError::Insufficient(Shortfall::Balance))));
    assert_eq!(short.count(), 150);
    assert_eq!(node.totals().await, [150, 150, 150, 0]);
}

async fn one_trip_takes_a_call_as_far_as_it_passes_and_counts_it_only_then(node: &Node) {
    let limits = || vec![Limit { bucket: Bucket::Calls, per_minute: 3 }];
    let enter = async |request| node.ledger.enter(limits(), request).await.unwrap();
    for _ in 0..5 {
        assert_matches!(enter(request(0)).await, Passed::Nothing);
    }
    node.fund(10).await;
    assert_matches!(enter(request(11)).await, Passed::RateLimit);
    let twice = request(4);
    let held = [enter(twice.clone()).await, enter(twice).await, enter(request(4)).await];
    assert_matches!(held, [Passed::Budget(_), Passed::Budget(_), Passed::Budget(_)]);
    assert_matches!(enter(request(1)).await, Passed::BillingState);
    assert_eq!(node.totals().await, [10, 10, 8, 0]);
}

#[tokio::test]
async fn one_trip_holds_nothing_while_the_limiter_is_down() {
    let (folder, root) = (tempfile::tempdir().unwrap(), Supervisor::start().await);
    let (store, limiter) =
        (Store::open(folder.path()).unwrap(), Limiter::start(&root).await.unwrap());
    let ledger = Ledger::join(&root, store.journal(), Settings::default(), limiter.clone());
    let ledger = ledger.await.unwrap();
    ledger.credit(&acme(), Credits(10), None).await.unwrap();
    limiter.host().hand_over(ShardId(0)).await;
    assert_matches!(ledger.enter(Vec::new(), request(1)).await, Ok(Passed::BillingState));
    assert_eq!(ledger.totals(&acme()).await.unwrap().held, Credits::ZERO);
}

async fn standing_ignores_what_is_only_held(node: &Node) {
    let standing = async |terms| node.ledger.standing(&acme(), terms).await.unwrap();
    let prepaid = Terms::default();
    let postpaid = Terms { credit_limit: Credits(4), ..prepaid };
    let capped = Terms { cap: Some(Cap { credits: Credits(10), per: Period::Total }), ..postpaid };
    assert_eq!(standing(prepaid).await, Standing::Exhausted);
    node.fund(10).await;
    let hold = node.granted(request(10)).await;
    assert_eq!([standing(prepaid).await, standing(capped).await], [Standing::Good; 2]);
    assert_eq!(standing(Terms { suspended: true, ..prepaid }).await, Standing::Suspended);
    hold.settle(CallOutcome::Ok, Credits(10), None).await.unwrap();
    assert_eq!(
        [standing(prepaid).await, standing(capped).await],
        [Standing::Exhausted, Standing::CapReached]
    );

    node.spend(HoldRequest {
        limits: Limits { terms: postpaid, ..Limits::default() },
        ..request(4)
    })
    .await;
    assert_eq!(
        (standing(postpaid).await, node.totals().await),
        (Standing::Exhausted, [10, -4, 0, 14])
    );
}

async fn a_timed_hold_takes_what_is_left_and_is_charged_no_more(node: &Node) {
    node.fund(25).await;
    let mut hold = node.granted(HoldRequest { wanted: Credits(20), ..request(1) }).await;
    assert_eq!(hold.amount(), Credits(20));
    assert_eq!(hold.extend(Credits(21), Credits(40)).await, Ok(Credits(25)));
    assert_eq!(hold.extend(Credits(21), Credits(22)).await, Ok(Credits(25)));
    assert_eq!(
        hold.extend(Credits(26), Credits(45)).await,
        Err(ExtendError::Insufficient(Shortfall::Balance))
    );
    assert_eq!(hold.settle(CallOutcome::Failed, Credits(27), None).await, Ok(Credits(25)));
    assert_eq!(node.totals().await, [25, 0, 0, 25]);
}

async fn each_cap_counts_what_was_spent_before_it_was_set(node: &Node) {
    node.fund(100).await;
    let in_run = |run: &str, limits, amount| HoldRequest {
        run: Some(RunScope::new("workspace", &run.parse().unwrap())),
        limits,
        ..request(amount)
    };
    let (none, cap) = (Limits::default(), Some(Cap { credits: Credits(10), per: Period::Total }));
    node.spend(in_run("one", none, 6)).await;
    let _open = node.granted(in_run("one", none, 2)).await;
    for (limits, which) in [
        (Limits { terms: Terms { cap, ..none.terms }, ..none }, Shortfall::AccountCap),
        (Limits { gateway: cap, ..none }, Shortfall::GatewayCap),
        (Limits { key: cap, ..none }, Shortfall::KeyCap),
        (Limits { caller: cap, ..none }, Shortfall::CallerCap),
        (Limits { run: Some(Credits(10)), ..none }, Shortfall::RunCap),
    ] {
        assert_eq!(
            node.ledger.hold(in_run("one", limits, 3)).await.err(),
            Some(HoldError::Insufficient(which))
        );
        let fits =
            node.granted(HoldRequest { wanted: Credits(9), ..in_run("one", limits, 1) }).await;
        assert_eq!(fits.amount(), Credits(2));
        fits.settle(CallOutcome::Denied, Credits::ZERO, None).await.unwrap();
    }
    node.spend(by(
        "bob",
        in_run("two", Limits { caller: cap, run: Some(Credits(10)), ..none }, 10),
    ))
    .await;
}

async fn a_caller_has_only_so_many_calls_in_flight(node: &Node) {
    let limited =
        || HoldRequest { limits: Limits { in_flight: Some(1), ..Limits::default() }, ..request(0) };
    let first = node.granted(limited()).await;
    assert_eq!(node.ledger.hold(limited()).await.err(), Some(HoldError::TooManyInFlight));
    node.spend(by("bob", limited())).await;
    first.settle(CallOutcome::Ok, Credits::ZERO, None).await.unwrap();
    node.spend(limited()).await;
}

async fn a_dropped_hold_ends_for_free(node: &Node) {
    node.fund(10).await;
    for (read_only, outcome) in [(false, CallOutcome::Ambiguous), (true, CallOutcome::Failed)] {
        let call = node.granted(HoldRequest { read_only, ..request(10) }).await.call();
        assert_eq!(node.outcome_once_ended(call).await, (outcome, Credits::ZERO));
    }
    assert_eq!(node.totals().await, [10, 10, 0, 0]);
}

async fn a_hold_is_charged_once_whichever_copy_settles_it(node: &Node) {
    node.fund(10).await;
    let hold = node.granted(request(5)).await;
    let ticket = hold.ticket();
    hold.handed_over();
    let settle = async |outcome| {
        node.ledger.adopt(ticket.clone()).unwrap().settle(outcome, Credits(4), None).await
    };
    assert_eq!(
        [settle(CallOutcome::Ok).await, settle(CallOutcome::Ok).await],
        [Ok(Credits(4)), Ok(Credits(4))]
    );
    assert_eq!(settle(CallOutcome::Cancelled).await, Err(SettleError::Gone));
    assert_eq!(node.totals().await, [10, 6, 0, 4]);
}

async fn a_low_balance_and_a_reached_cap_are_each_reported_once(node: &Node) {
    node.fund(100).await;
    let cap = Cap { credits: Credits(35), per: Period::Total };
    let terms = Terms { low_balance: Some(90), ..Terms::default() };
    let watched = || HoldRequest {
        limits: Limits { terms, key: Some(cap), ..Limits::default() },
        ..request(10)
    };
    for _ in 0..3 {
        node.spend(watched()).await;
    }
    assert!(
        node.ledger.hold(watched()).await.is_err() && node.ledger.hold(watched()).await.is_err()
    );
    node.totals().await;
    let events = node.owner.events(10).await.unwrap();
    let happened: Vec<_> = events.iter().map(|event| &event.what).collect();
    let is_key_cap =
        |what| matches!(what, &Occurrence::CapReached { which: Shortfall::KeyCap, .. });
    assert!(happened.contains(&&Occurrence::LowBalance { balance: 80, threshold: 90 }));
    assert!(happened.len() == 2 && happened.into_iter().any(is_key_cap), "{events:?}");
    node.owner.forget_events(&events).await.unwrap();
    assert_eq!(node.owner.events(10).await.unwrap(), []);
}

#[tokio::test]
async fn a_hold_lives_while_it_has_an_owner_and_expires_without_one() {
    let node = Node::remote().await;
    node.fund(10).await;
    let (owned, orphan) = (node.granted(request(5)).await, node.granted(request(5)).await);
    let (call, ticket) = (orphan.call(), orphan.ticket());
    orphan.handed_over();
    assert_eq!(node.outcome_once_ended(call).await, (CallOutcome::Ambiguous, Credits::ZERO));
    let late = node.ledger.adopt(ticket).unwrap();
    assert_eq!(late.settle(CallOutcome::Ok, Credits(5), None).await, Err(SettleError::Gone));
    assert_eq!(owned.settle(CallOutcome::Ok, Credits(5), None).await, Ok(Credits(5)));
}
