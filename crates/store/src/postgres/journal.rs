//! The journal in PostgreSQL. The batches of all of a node's shards that are waiting go in one
//! statement, in which each is fenced by its own lease.

use std::collections::BTreeMap;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio::sync::{mpsc, oneshot};

use super::{Connections, Postgres, most};
use crate::{Batch, Fence, Journal, KeyRange, Order, Row, StoreError};

const TIMEOUT: Duration = Duration::from_secs(10);
/// A shard has one commit under way, and perhaps one more from an epoch that has ended.
const MAX_QUEUED_COMMITS: usize = 256;
/// A statement takes no further batch once it has this much.
const FULL_GROUP_BYTES: usize = 8 << 20;

const GET: &str = "
    select (select value from tollgate_journal where key = wanted)
    from unnest($1::bytea[]) with ordinality asked (wanted, n) order by n";
const ASCENDING: &str =
    "select key, value from tollgate_journal where key >= $1 and key < $2 order by key limit $3";
const DESCENDING: &str = "select key, value from tollgate_journal where key >= $1 and key < $2 order by key desc limit $3";

/// A plain read of the epoch would race a takeover. With the row locked, a takeover either waits
/// for this commit, or has been seen by it. Writes of batch 0 have no fence.
const COMMIT: &str = "
    with live as (
        select fence.batch
        from unnest($1::smallint[], $2::bigint[]) with ordinality fence (shard, epoch, batch)
        join tollgate_shards lease using (shard, epoch)
        order by lease.shard for share of lease
    ), writes as (
        select key, value from unnest($3::bigint[], $4::bytea[], $5::bytea[]) write (batch, key, value)
        where batch = 0 or batch = any (array (select batch from live))
    ), put as (
        insert into tollgate_journal select key, value from writes where value is not null
        on conflict (key) do update set value = excluded.value
    ), deleted as (
        delete from tollgate_journal where key = any (array (select key from writes where value is null))
    )
    select batch from live";

type Writes = BTreeMap<Vec<u8>, Option<Bytes>>;

pub(super) struct Commit {
    fence: Fence,
    writes: Writes,
    reply: oneshot::Sender<Result<(), StoreError>>,
}

pub(super) fn start_writer(connection: Connections) -> mpsc::Sender<Commit> {
    let (commits, mut queue) = mpsc::channel::<Commit>(MAX_QUEUED_COMMITS);
    tokio::spawn(async move {
        while let Some(first) = queue.recv().await {
            // Lets the shards that are ready add their batches.
            tokio::task::yield_now().await;
            let (mut group, mut bytes, mut next) = (Vec::new(), 0, Some(first));
            while let Some(commit) = next {
                bytes += commit.writes.values().flatten().map(Bytes::len).sum::<usize>();
                group.push(commit);
                next = (bytes < FULL_GROUP_BYTES).then(|| queue.try_recv().ok()).flatten();
            }
            let fences: Vec<_> = group.iter().map(|commit| commit.fence).collect();
            let batches: Vec<_> = (1..).zip(group.iter().map(|commit| &commit.writes)).collect();
            let live = write(&connection, &fences, &batches).await;
            for (batch, commit) in (1..).zip(group) {
                let passed = live.as_ref().map(|live| live.contains(&batch)).map_err(Clone::clone);
                let _ = commit
                    .reply
                    .send(passed.and_then(|passed| passed.then_some(()).ok_or(StoreError::Fenced)));
            }
        }
    });
    commits
}

/// Gives the numbers of the fenced batches that were written.
async fn write(
    on: &Connections,
    fences: &[Fence],
    batches: &[(i64, &Writes)],
) -> Result<Vec<i64>, StoreError> {
    let (shards, epochs) = super::leases::columns(fences);
    let writes = batches.iter().flat_map(|(batch, writes)| {
        writes.iter().map(|(key, value)| (*batch, key, value.as_deref()))
    });
    let (numbers, keys, values): (Vec<_>, Vec<_>, Vec<_>) = writes.collect();
    let rows = on.query(TIMEOUT, COMMIT, &[&shards, &epochs, &numbers, &keys, &values]).await?;
    rows.iter().map(|row| Ok(row.try_get(0)?)).collect()
}

#[async_trait]
impl Journal for Postgres {
    async fn get(&self, keys: &[Vec<u8>]) -> Result<Vec<Option<Bytes>>, StoreError> {
        let rows = self.shared.query(TIMEOUT, GET, &[&keys]).await?;
        rows.iter().map(|row| Ok(row.try_get::<_, Option<Vec<u8>>>(0)?.map(Bytes::from))).collect()
    }

    async fn scan(
        &self,
        range: KeyRange,
        order: Order,
        limit: usize,
    ) -> Result<Vec<Row>, StoreError> {
        let sql = if order == Order::Ascending { ASCENDING } else { DESCENDING };
        let rows =
            self.shared.query(TIMEOUT, sql, &[&range.start, &range.end, &most(limit)]).await?;
        rows.iter()
            .map(|row| {
                Ok(Row { key: row.try_get(0)?, value: row.try_get::<_, Vec<u8>>(1)?.into() })
            })
            .collect()
    }

    async fn commit(&self, fence: Option<Fence>, batch: Batch) -> Result<(), StoreError> {
        let mut writes = Writes::new();
        writes.extend(batch);
        let Some(fence) = fence else {
            return write(&self.shared, &[], &[(0, &writes)]).await.map(drop);
        };
        let (reply, done) = oneshot::channel();
        let _ = self.commits.send(Commit { fence, writes, reply }).await;
        done.await.unwrap_or_else(|_| Err(StoreError::Unavailable("its writer has stopped".into())))
    }
}
