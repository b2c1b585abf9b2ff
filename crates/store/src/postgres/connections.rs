//! A pool of connections, on which every statement has a time limit.

use std::error::Error;
use std::time::Duration;

use deadpool_postgres::{
    ClientWrapper, Hook, HookError, Manager, Object, Pool, PoolError, Runtime,
};
use tokio_postgres::types::ToSql;
use tokio_postgres::{Config, Row};
use tokio_postgres_rustls::MakeRustlsConnect;

use crate::StoreError;

const CONNECT_TIMEOUT: Duration = Duration::from_secs(4);
/// What the statements rely on, whatever the server's defaults. Plans are kept for the life of a
/// connection, and one made while a table was small must not scan it once it is large.
const SESSION: &str = "
    set default_transaction_isolation = 'read committed';
    set enable_seqscan = off;
    set jit = off;
    select set_config('synchronous_commit', 'on', false)
    where current_setting('synchronous_commit') = 'off'";

pub(super) type Parameters<'a> = &'a [&'a (dyn ToSql + Sync)];

#[derive(Clone)]
pub(super) struct Connections(Pool);

impl Connections {
    pub(super) fn new(
        config: Config,
        tls: MakeRustlsConnect,
        size: usize,
    ) -> Result<Self, StoreError> {
        let timeout = config.get_connect_timeout().copied().unwrap_or(CONNECT_TIMEOUT);
        let prepare = Hook::async_fn(|client: &mut ClientWrapper, _| {
            Box::pin(async { client.batch_execute(SESSION).await.map_err(HookError::Backend) })
        });
        let pool = Pool::builder(Manager::new(config, tls)).max_size(size).runtime(Runtime::Tokio1);
        let pool = pool.create_timeout(Some(timeout)).post_create(prepare).build();
        pool.map(Self).map_err(|error| StoreError::Unavailable(error.to_string()))
    }

    pub(super) async fn query(
        &self,
        limit: Duration,
        sql: &str,
        parameters: Parameters<'_>,
    ) -> Result<Vec<Row>, StoreError> {
        let mut used = None;
        let rows = tokio::time::timeout(limit, async {
            let client = used.insert(self.0.get().await?);
            Ok(client.query(&client.prepare_cached(sql).await?, parameters).await?)
        })
        .await
        .unwrap_or_else(|_| {
            Err(StoreError::Unavailable("the database did not answer in time".into()))
        });
        // The connection may be stuck, or lead to a server that has become a standby.
        if rows.is_err() {
            drop(used.map(Object::take));
        }
        rows
    }

    /// A connection for long work, which does not count against the pool.
    pub(super) async fn take(&self) -> Result<ClientWrapper, StoreError> {
        Ok(Object::take(self.0.get().await?))
    }

    pub(super) fn close(&self) {
        self.0.close();
    }
}

/// The driver's own message only says what kind of error it is.
pub(super) fn causes(error: &tokio_postgres::Error) -> String {
    match (error.as_db_error(), error.source()) {
        (Some(refusal), _) => refusal.message().into(),
        (None, Some(cause)) => format!("{error}: {cause}"),
        (None, None) => error.to_string(),
    }
}

impl From<tokio_postgres::Error> for StoreError {
    fn from(error: tokio_postgres::Error) -> Self {
        Self::Unavailable(causes(&error))
    }
}

impl From<PoolError> for StoreError {
    fn from(error: PoolError) -> Self {
        match error {
            PoolError::Backend(error) => error.into(),
            other => Self::Unavailable(other.to_string()),
        }
    }
}
