use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use async_trait::async_trait;
use bytes::Bytes;
use tollgate_ledger::{Admission, HoldError, HoldRequest, Limits, Shortfall};
use tollgate_model::{CallOutcome, Cap, Credits, Period};
use tollgate_store::{Batch, Fence, Journal, KeyRange, Order, Row, StoreError};

use crate::node::{Node, acme, keyed, request};

#[tokio::test]
async fn a_crash_keeps_what_was_answered_and_ends_what_was_running() {
    let node = Node::local().await;
    node.fund(100).await;
    let early = node.granted(keyed("early", 1, request(20))).await;
    node.spend(request(5)).await;
    node.ledger.calls(&acme(), None, 1).await.unwrap();
    let answered = node.spend(keyed("answered", 1, request(10))).await;
    let late = node.granted(keyed("late", 1, request(20))).await;

    let node = node.crash().await.crash().await;
    assert_eq!(node.totals().await, [100, 85, 0, 15]);
    let repeat = async |key| node.ledger.hold(keyed(key, 1, request(1))).await.unwrap();
    assert!(matches!(repeat("answered").await, Admission::Replay { call, .. } if call == answered));
    for (key, hold) in [("early", early), ("late", late)] {
        assert!(matches!(repeat(key).await, Admission::Ambiguous { call } if call == hold.call()));
        assert_eq!(
            node.outcome_once_ended(hold.call()).await,
            (CallOutcome::Ambiguous, Credits::ZERO)
        );
    }
    let limits = Limits {
        caller: Some(Cap { credits: Credits(15), per: Period::Total }),
        ..Limits::default()
    };
    let refused = node.ledger.hold(HoldRequest { limits, ..request(1) }).await;
    assert_eq!(refused.err(), Some(HoldError::Insufficient(Shortfall::CallerCap)));
    node.assert_sound().await;
}

#[tokio::test]
async fn a_shutdown_leaves_no_log_to_replay() {
    let node = Node::local().await;
    for _ in 0..5 {
        node.spend(request(0)).await;
    }
    node.ledger.shutdown().await;
    assert_eq!(
        node.store.journal().scan(KeyRange::prefixed("l".into()), Order::Ascending, 1).await,
        Ok(vec![])
    );
    assert_eq!(node.crash().await.ledger.calls(&acme(), None, 10).await.unwrap().items.len(), 5);
}

/// When told to, makes one commit and then reports that it failed.
struct Unsure(Arc<dyn Journal>, Arc<AtomicBool>);

#[async_trait]
impl Journal for Unsure {
    async fn get(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>, StoreError> {
        self.0.get(keys).await
    }

    async fn scan(
        &self,
        range: KeyRange,
        order: Order,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        self.0.scan(range, order, limit).await
    }

    async fn commit(&self, fence: Option<Fence>, batch: Batch) -> Result<(), StoreError> {
        self.0.commit(fence, batch).await?;
        if self.1.swap(false, Ordering::SeqCst) {
            Err(StoreError::Unavailable("no answer".into()))
        } else {
            Ok(())
        }
    }
}

#[tokio::test]
async fn an_actor_that_fails_at_any_step_is_restarted_and_charges_once() {
    let fail = Arc::new(AtomicBool::new(false));
    let node =
        Node::open(tempfile::tempdir().unwrap(), |journal| Arc::new(Unsure(journal, fail.clone())))
            .await;
    let fail_next = || assert!(!fail.swap(true, Ordering::SeqCst));
    fail_next();
    node.fund(100).await;
    fail_next();
    let mut hold = node.granted(keyed("k", 1, request(10))).await;
    fail_next();
    assert_eq!(hold.extend(Credits(20), Credits(20)).await, Ok(Credits(20)));
    fail_next();
    assert_eq!(
        hold.settle(CallOutcome::Ok, Credits(15), Some("done".into())).await,
        Ok(Credits(15))
    );
    assert_eq!(node.totals().await, [100, 85, 0, 15]);
    node.assert_sound().await;
}
