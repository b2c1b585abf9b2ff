use std::time::Duration;

use futures::future::join_all;
use tollgate_ledger::{AdjustError, HoldRequest, Movement, SettleError};
use tollgate_model::{CallId, CallOutcome, Credits, Timestamp};
use tollgate_store::{KeyRange, Order};

use crate::node::{Node, acme, by, keyed, request};

crate::on_both_paths!(
    pages_of_calls_and_of_the_feed_miss_and_repeat_nothing,
    a_call_is_found_by_id_however_long_it_ran,
    a_credit_with_a_key_is_made_once,
    refunds_are_bounded_by_the_charge_and_usage_still_adds_up,
    a_closed_account_starts_empty,
    old_records_and_keys_expire_and_usage_stays,
    verify_notices_lost_records,
);

async fn rows(node: &Node, kind: u8) -> Vec<Vec<u8>> {
    let rows =
        node.store.journal().scan(KeyRange::prefixed(vec![kind]), Order::Ascending, 1000).await;
    rows.unwrap().into_iter().map(|row| row.key).collect()
}

async fn pages_of_calls_and_of_the_feed_miss_and_repeat_nothing(node: &Node) {
    node.fund(10_000).await;
    let (mut fed, mut cursor, mut made) = (Vec::new(), None, Vec::new());
    for burst in [1, 1_200, 7, 300] {
        made.extend(join_all((0..burst).map(|_| node.spend(request(1)))).await);
        let page = node.ledger.feed(&acme(), cursor, 500).await.unwrap();
        fed.extend(page.items.iter().filter_map(|item| item.call_id));
        cursor = page.next_cursor;
    }
    let rest = node.ledger.feed(&acme(), cursor, 1000).await.unwrap();
    fed.extend(rest.items.iter().filter_map(|item| item.call_id));
    let end = node.ledger.feed(&acme(), rest.next_cursor, 1000).await.unwrap();
    assert_eq!((end.items.len(), end.next_cursor), (0, rest.next_cursor));

    let (mut listed, mut cursor) = (Vec::new(), None);
    while listed.is_empty() || cursor.is_some() {
        let page = node.ledger.calls(&acme(), cursor, 377).await.unwrap();
        assert_eq!(page.items.len(), 377);
        listed.extend(page.items.iter().map(|call| call.id));
        cursor = page.next_cursor.map(|cursor| cursor.to_string().parse().unwrap());
    }
    listed.reverse();
    assert_eq!(listed, fed);
    fed.sort();
    made.sort();
    assert_eq!(fed, made);
    node.assert_sound().await;
}

async fn a_call_is_found_by_id_however_long_it_ran(node: &Node) {
    let mut old = request(0);
    old.call.id = "01800000-0000-7000-8000-000000000000".parse().unwrap();
    for request in [request(0), old, request(0)] {
        let call = node.spend(request).await;
        let record = node.ledger.call(&acme(), call).await.unwrap().unwrap();
        assert_eq!(
            (record.id, record.tool.as_str(), record.trace_id),
            (call, "pay", Some("ab".repeat(16)))
        );
        assert_eq!(node.ledger.call(&"other".parse().unwrap(), call).await, Ok(None));
    }
    assert_eq!(node.ledger.call(&acme(), CallId::mint()).await, Ok(None));
}

async fn a_credit_with_a_key_is_made_once(node: &Node) {
    let (account, key) = (acme(), "invoice-1".parse().unwrap());
    let credits =
        join_all((0..5).map(|_| node.ledger.credit(&account, Credits(7), Some(&key)))).await;
    assert!(credits.iter().all(|totals| totals.as_ref().unwrap().credited == Credits(7)));
    assert_eq!(
        node.ledger.credit(&account, Credits(8), Some(&key)).await,
        Err(AdjustError::KeyReused)
    );
    assert_eq!(node.ledger.credit(&account, Credits::MAX, None).await, Err(AdjustError::TooLarge));
    let totals = node.ledger.totals_of(&["other".parse().unwrap(), acme()]).await.unwrap();
    assert_eq!([totals[0].balance, totals[1].balance], [0, 7]);
    assert_eq!(node.ledger.accounts(None, 10).await, Ok(vec![account]));
}

async fn refunds_are_bounded_by_the_charge_and_usage_still_adds_up(node: &Node) {
    node.fund(100).await;
    let (account, call) = (acme(), node.spend(request(10)).await);
    node.spend(by("bob", request(5))).await;
    let refund = async |call, amount: Option<u64>| {
        node.ledger
            .refund(&account, call, amount.map(Credits), None)
            .await
            .map(|totals| totals.spent.0)
    };
    assert_eq!(refund(call, Some(4)).await, Ok(11));
    assert_eq!(refund(call, Some(7)).await, Err(AdjustError::MoreThanCharged));
    assert_eq!(refund(call, None).await, Ok(5));
    assert_eq!(refund(CallId::mint(), None).await, Err(AdjustError::UnknownCall));

    let usage = node.ledger.usage(&account, None, None).await.unwrap();
    let sums: Vec<_> = usage
        .iter()
        .map(|row| (row.caller.as_str(), row.calls, row.cost.0, row.refunded.0))
        .collect();
    assert_eq!(sums, [("alice", 1, 0, 10), ("bob", 1, 5, 0)]);
    let (first, last) = (usage[0].day, usage[1].day);
    assert_eq!(node.ledger.usage(&account, Some(first), Some(last)).await.unwrap(), usage);
    assert_eq!(node.ledger.usage(&account, None, first.yesterday().ok()).await, Ok(vec![]));
    assert_eq!(node.ledger.call(&account, call).await.unwrap().unwrap().refunded, Credits(10));
    let feed = node.ledger.feed(&account, None, 10).await.unwrap().items;
    let last: Vec<_> =
        feed[3..].iter().map(|item| (item.kind, item.amount.0, item.call_id)).collect();
    assert_eq!(last, [(Movement::Refund, 4, Some(call)), (Movement::Refund, 6, Some(call))]);
    node.assert_sound().await;
}

async fn a_closed_account_starts_empty(node: &Node) {
    node.fund(100).await;
    node.spend(keyed("k", 1, request(10))).await;
    let running = node.granted(request(10)).await;
    node.ledger.calls(&acme(), None, 1).await.unwrap();
    node.ledger.close_account(&acme()).await.unwrap();
    assert_eq!(running.settle(CallOutcome::Ok, Credits(10), None).await, Err(SettleError::Gone));
    assert_eq!(node.totals().await, [0; 4]);
    assert_eq!(node.ledger.calls(&acme(), None, 10).await.unwrap().items, []);
    node.owner.expire(Timestamp::now()).await.unwrap();
    for kind in *b"chmosu" {
        assert!(rows(node, kind).await.is_empty(), "{}", kind as char);
    }
    node.spend(keyed("k", 2, request(0))).await;
    node.assert_sound().await;
}

async fn old_records_and_keys_expire_and_usage_stays(node: &Node) {
    node.fund(100).await;
    node.spend(keyed("k", 1, HoldRequest { wanted: Credits(20), ..request(10) })).await;
    let after_hours = async |hours: u64| {
        let calls = async || node.ledger.calls(&acme(), None, 10).await.unwrap().items.len();
        calls().await;
        node.owner.expire(Timestamp::now() + Duration::from_secs(hours * 3600)).await.unwrap();
        (calls().await, rows(node, b'o').await.len())
    };
    assert_eq!([after_hours(24).await, after_hours(50).await], [(1, 1), (1, 0)]);
    assert_eq!([after_hours(90 * 24).await, after_hours(91 * 24).await], [(1, 0), (0, 0)]);
    assert_eq!(node.ledger.usage(&acme(), None, None).await.unwrap()[0].cost, Credits(10));
    node.spend(request(1)).await;
    node.assert_sound().await;
}

async fn verify_notices_lost_records(node: &Node) {
    node.fund(100).await;
    for _ in 0..2 {
        node.spend(request(10)).await;
        node.assert_sound().await;
    }
    let lost = [rows(node, b's').await.remove(1), rows(node, b'u').await.remove(0)];
    node.store.journal().commit(None, lost.map(|key| (key, None)).into()).await.unwrap();
    let problems = node.ledger.verify(&acme()).await.unwrap().problems;
    assert!(problems[0].starts_with("records are missing"), "{problems:?}");
    assert_eq!(problems[1], "the usage adds up to 0, but 20 is spent");
}
