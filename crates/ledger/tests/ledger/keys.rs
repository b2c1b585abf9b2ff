use bytes::Bytes;
use futures::FutureExt;
use tollgate_ledger::{Admission, HoldError, HoldRequest, MAX_OUTCOME_BYTES};
use tollgate_model::{CallOutcome, Credits};

use crate::node::{Node, acme, by, keyed, request};

crate::on_both_paths!(
    a_repeat_gets_the_first_outcome_even_with_nothing_left,
    a_concurrent_repeat_waits_for_the_first,
    a_call_that_never_ran_leaves_its_key_free,
    a_call_in_doubt_is_never_run_again,
);

async fn a_repeat_gets_the_first_outcome_even_with_nothing_left(node: &Node) {
    node.fund(5).await;
    let first = keyed("k", 1, request(5));
    let knows = async || {
        node.ledger
            .knows_key(&acme(), &first.call.gateway, &first.call.caller, &"k".parse().unwrap())
            .await
    };
    assert_eq!(knows().await, Ok(false));
    let outcome: Bytes = vec![b'x'; 5 << 20].into();
    node.granted(first.clone())
        .await
        .settle(CallOutcome::Ok, Credits(5), Some(outcome.clone()))
        .await
        .unwrap();
    assert_eq!(knows().await, Ok(true));

    let Ok(Admission::Replay { call, cost, bytes }) =
        node.ledger.hold(keyed("k", 1, request(5))).await
    else {
        panic!("not a replay");
    };
    assert!((call, cost) == (first.call.id, Credits(5)) && bytes == outcome);
    assert_eq!(node.ledger.hold(keyed("k", 2, request(5))).await.err(), Some(HoldError::KeyReused));
    node.spend(keyed("k", 2, by("bob", request(0)))).await;
    assert_eq!(node.totals().await, [5, 0, 0, 5]);
}

async fn a_concurrent_repeat_waits_for_the_first(node: &Node) {
    let first = node.granted(keyed("k", 1, request(0))).await;
    let mut repeat = Box::pin(node.ledger.hold(keyed("k", 1, request(0))));
    for _ in 0..3 {
        assert!((&mut repeat).now_or_never().is_none());
        node.totals().await;
    }
    first.settle(CallOutcome::ToolError, Credits::ZERO, Some("no".into())).await.unwrap();
    assert!(matches!(repeat.await, Ok(Admission::Replay { bytes, .. }) if bytes == "no"));
}

async fn a_call_that_never_ran_leaves_its_key_free(node: &Node) {
    assert!(node.ledger.hold(keyed("k", 1, request(1))).await.is_err());
    node.granted(keyed("k", 2, request(0)))
        .await
        .settle(CallOutcome::Denied, Credits::ZERO, None)
        .await
        .unwrap();
    let read =
        node.granted(keyed("k", 3, HoldRequest { read_only: true, ..request(0) })).await.call();
    node.outcome_once_ended(read).await;

    // Its asker goes away after the ledger has granted it.
    let unheard = keyed("k", 4, request(0));
    let (call, mut asking) = (unheard.call.id, Box::pin(node.ledger.hold(unheard)));
    assert!((&mut asking).now_or_never().is_none());
    node.totals().await;
    drop(asking);
    assert_eq!(node.outcome_once_ended(call).await.0, CallOutcome::Cancelled);
    node.spend(keyed("k", 5, request(0))).await;
}

#[tokio::test]
async fn a_repeat_stops_waiting_for_an_owner_that_has_fallen_silent() {
    let node = Node::remote().await;
    let read = || keyed("read", 1, HoldRequest { read_only: true, ..request(0) });
    let pay = |key| keyed(key, 1, request(0));
    let (alive, silent) = (node.granted(pay("alive")).await, node.granted(pay("silent")).await);
    let (call, ticket) = (silent.call(), silent.ticket());
    silent.handed_over();
    node.granted(read()).await.handed_over();
    let mut waiting = Box::pin(node.ledger.hold(pay("alive")));

    let repeat = node.ledger.hold(pay("silent")).await;
    assert!(matches!(repeat, Ok(Admission::Ambiguous { call: first }) if first == call));
    node.spend(read()).await;
    for _ in 0..3 {
        assert!((&mut waiting).now_or_never().is_none());
        node.totals().await;
    }
    // Its hold had not expired, so an owner that was only paused still settles it.
    let resumed = node.ledger.adopt(ticket).unwrap();
    for hold in [resumed, alive] {
        hold.settle(CallOutcome::Ok, Credits::ZERO, Some("paid".into())).await.unwrap();
    }
    for repeat in [waiting.await, node.ledger.hold(pay("silent")).await] {
        assert!(matches!(repeat, Ok(Admission::Replay { bytes, .. }) if bytes == "paid"));
    }
}

async fn a_call_in_doubt_is_never_run_again(node: &Node) {
    let hold = async |key| node.granted(keyed(key, 1, request(0))).await;
    drop(hold("dropped").await);
    hold("lost").await.settle(CallOutcome::Ambiguous, Credits::ZERO, None).await.unwrap();
    let too_large = Some(vec![0; MAX_OUTCOME_BYTES + 1].into());
    hold("large").await.settle(CallOutcome::Ok, Credits::ZERO, too_large).await.unwrap();
    for key in ["dropped", "lost", "large"] {
        assert!(
            matches!(
                node.ledger.hold(keyed(key, 1, request(0))).await,
                Ok(Admission::Ambiguous { .. })
            ),
            "{key}"
        );
    }
}
