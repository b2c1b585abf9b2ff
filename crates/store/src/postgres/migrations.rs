//! Brings the database's tables up to this build's format. Nodes that start together take turns.

use super::Connections;
use crate::StoreError;

/// The format is the number of these that have been applied. Add at the end, and change none.
const MIGRATIONS: [&str; 1] = [include_str!("../../migrations/0001_start.sql")];

const BEGIN: &str = "
    set local client_min_messages = warning;
    set local idle_in_transaction_session_timeout = '10s';
    select pg_advisory_xact_lock(1953459308, -1);
    create table if not exists tollgate_migrations (
        version integer primary key,
        applied_at timestamptz not null default now()
    )";

pub(super) async fn apply(connections: &Connections) -> Result<(), StoreError> {
    let mut client = connections.take().await?;
    let transaction = client.transaction().await?;
    transaction.batch_execute(BEGIN).await?;
    let newest = transaction
        .query_one("select coalesce(max(version), 0) from tollgate_migrations", &[])
        .await?;
    let (found, known) = (newest.try_get::<_, i32>(0)? as u32, MIGRATIONS.len() as u32);
    if found > known {
        return Err(StoreError::NewerFormat { found, known });
    }
    for (version, migration) in (1_i32..).zip(MIGRATIONS).skip(found as usize) {
        transaction.batch_execute(migration).await?;
        transaction.execute("insert into tollgate_migrations values ($1)", &[&version]).await?;
    }
    Ok(transaction.commit().await?)
}
