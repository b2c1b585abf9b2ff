//! Members and leases in PostgreSQL.

use std::net::IpAddr;
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use tokio_postgres::Row;

use super::Postgres;
use crate::{
    Epoch, Fence, Grant, Incarnation, Lease, Leases, Member, Presence, ShardId, StoreError, View,
};

/// Shorter than a lease, so that a stuck connection is replaced in time.
const TIMEOUT: Duration = Duration::from_secs(2);
const SLOW_TIMEOUT: Duration = Duration::from_secs(10);

const JOIN: &str = "
    insert into tollgate_nodes as node (id, roles, address, session_capacity) values ($1, $2, $3, $4)
    on conflict (id) do update set
        incarnation = default, sessions = default, draining = default, seen_at = default,
        roles = $2, address = $3, session_capacity = $4
    where node.seen_at <= clock_timestamp() - make_interval(secs => $5)
    returning incarnation";
const HEARTBEAT: &str = "
    update tollgate_nodes set seen_at = clock_timestamp(), sessions = $2, draining = draining or $3
    where incarnation = $1 returning true";
/// The leases are in the first row, which is there even when no node is.
const VIEW: &str = "
    select incarnation, id, roles, address, session_capacity, sessions, draining,
        greatest(extract(epoch from clock_timestamp() - seen_at), 0)::float8,
        null::bigint[], null::bigint[]
    from tollgate_nodes
    union all
    select 0, null, null, null, null, null, null, null,
        array_agg(owner order by shard), array_agg(epoch order by shard)
    from tollgate_shards
    order by 1";
const TAKE: &str = "
    with free as (
        select lease.shard, lease.parcel, lease.released_at
        from unnest($2::smallint[], $3::bigint[]) seen (shard, epoch)
        join tollgate_shards lease using (shard, epoch)
        where not exists (
            select from tollgate_nodes node
            where node.incarnation = lease.owner and node.incarnation <> $1
                and node.seen_at > clock_timestamp() - make_interval(secs => $4))
        order by lease.shard for update of lease
    )
    update tollgate_shards lease set epoch = epoch + 1, owner = $1, parcel = null
    from free where free.shard = lease.shard
    returning lease.shard, lease.epoch,
        case when free.released_at > clock_timestamp() - interval '1 minute' then free.parcel end";
const RELEASE: &str = "
    update tollgate_shards set epoch = epoch + 1, owner = null, parcel = $3, released_at = clock_timestamp()
    where shard = $1 and epoch = $2";
const REMOVE: &str = "
    delete from tollgate_nodes
    where incarnation = $1 and ($2::float8 = 0 or seen_at <= clock_timestamp() - make_interval(secs => $2))";
const DRAIN: &str = "update tollgate_nodes set draining = true where id = $1 returning true";

pub(super) fn columns(fences: &[Fence]) -> (Vec<i16>, Vec<i64>) {
    fences.iter().map(|fence| (fence.shard.0 as i16, fence.epoch.0 as i64)).unzip()
}

fn number(row: &Row, column: usize) -> Result<u64, StoreError> {
    Ok(row.try_get::<_, i64>(column)? as u64)
}

fn presence(row: &Row) -> Result<Presence, StoreError> {
    let (id, roles, address) = (row.try_get(1)?, row.try_get(2)?, row.try_get(3)?);
    Ok(Presence {
        incarnation: Incarnation(number(row, 0)?),
        member: Member { id, roles, address, session_capacity: number(row, 4)? as u32 },
        sessions: number(row, 5)? as u32,
        draining: row.try_get(6)?,
        silent_for: Duration::from_secs_f64(row.try_get(7)?),
    })
}

#[async_trait]
impl Leases for Postgres {
    async fn join(
        &self,
        member: &Member,
        lapsed: Duration,
    ) -> Result<Option<Incarnation>, StoreError> {
        let Member { id, roles, address, session_capacity } = member;
        let (capacity, lapsed) = (i64::from(*session_capacity), lapsed.as_secs_f64());
        let rows = self
            .shared
            .query(SLOW_TIMEOUT, JOIN, &[id, roles, address, &capacity, &lapsed])
            .await?;
        rows.first().map(|row| number(row, 0).map(Incarnation)).transpose()
    }

    async fn heartbeat(
        &self,
        me: Incarnation,
        sessions: u32,
        draining: bool,
    ) -> Result<bool, StoreError> {
        let rows = self
            .leases
            .query(TIMEOUT, HEARTBEAT, &[&(me.0 as i64), &i64::from(sessions), &draining])
            .await?;
        Ok(!rows.is_empty())
    }

    async fn view(&self) -> Result<View, StoreError> {
        let rows = self.leases.query(TIMEOUT, VIEW, &[]).await?;
        let (owners, epochs): (Vec<Option<i64>>, Vec<i64>) =
            (rows[0].try_get(8)?, rows[0].try_get(9)?);
        let lease = |(owner, epoch): (Option<i64>, i64)| Lease {
            owner: owner.map(|owner| Incarnation(owner as u64)),
            epoch: Epoch(epoch as u64),
        };
        let nodes = rows[1..].iter().map(presence).collect::<Result<_, _>>()?;
        Ok(View { nodes, leases: owners.into_iter().zip(epochs).map(lease).collect() })
    }

    async fn take(
        &self,
        me: Incarnation,
        seen: &[Fence],
        lapsed: Duration,
    ) -> Result<Vec<Grant>, StoreError> {
        let (shards, epochs) = columns(seen);
        let rows = self
            .leases
            .query(TIMEOUT, TAKE, &[&(me.0 as i64), &shards, &epochs, &lapsed.as_secs_f64()])
            .await?;
        let grant = |row: &Row| {
            let fence = Fence {
                shard: ShardId(row.try_get::<_, i16>(0)? as u16),
                epoch: Epoch(number(row, 1)?),
            };
            Ok(Grant { fence, parcel: row.try_get::<_, Option<Vec<u8>>>(2)?.map(Bytes::from) })
        };
        rows.iter().map(grant).collect()
    }

    async fn release(&self, fence: Fence, parcel: Option<Bytes>) -> Result<(), StoreError> {
        let (shard, epoch) = (fence.shard.0 as i16, fence.epoch.0 as i64);
        self.shared
            .query(SLOW_TIMEOUT, RELEASE, &[&shard, &epoch, &parcel.as_deref()])
            .await
            .map(drop)
    }

    async fn remove(&self, who: Incarnation, silent_for: Duration) -> Result<(), StoreError> {
        self.leases
            .query(TIMEOUT, REMOVE, &[&(who.0 as i64), &silent_for.as_secs_f64()])
            .await
            .map(drop)
    }

    async fn request_drain(&self, id: &str) -> Result<bool, StoreError> {
        Ok(!self.shared.query(SLOW_TIMEOUT, DRAIN, &[&id]).await?.is_empty())
    }

    async fn own_address(&self) -> Result<Option<IpAddr>, StoreError> {
        Ok(self.shared.query(SLOW_TIMEOUT, "select inet_client_addr()", &[]).await?[0]
            .try_get(0)?)
    }
}
