//! This node's live connectors: one for each definition in the catalog that has been used.

use std::sync::Arc;

use dashmap::DashMap;
use futures::StreamExt;
use http::HeaderMap;
use tollgate_catalog::{Author, CallerCredential, Catalog, Connections, Incarnation, Snapshot};
use tollgate_connector::{Connector, Definition, Inspection};
use tollgate_dispatch::{Cause, ConnectorRef, Job, Line, Origin, Relay, RelayRequest};
use tollgate_egress::{Egress, Reach};
use tollgate_model::{AccountId, CallId};
use tollgate_telemetry::metrics::ToolKind;
use tollgate_tool::{Call, Failure, Notice, Reply};

use super::sandboxes::SandboxHost;
use super::stdio::SandboxLauncher;
use super::{Fault, gone, look_up};
use crate::call::until_stopped;

#[derive(Clone)]
pub(crate) struct Connectors {
    pub(super) catalog: Catalog,
    connections: Connections,
    egress: Egress,
    host: SandboxHost,
    /// By revision, which no two definitions share.
    pub(super) live: Arc<DashMap<u64, Connector, foldhash::fast::RandomState>>,
    /// Which account of each name last used a shared connector here.
    tenants: Arc<DashMap<AccountId, Incarnation>>,
}

impl Connectors {
    pub fn new(
        catalog: Catalog,
        connections: Connections,
        egress: Egress,
        host: SandboxHost,
    ) -> Self {
        Self { catalog, connections, egress, host, live: Arc::default(), tenants: Arc::default() }
    }

    pub async fn inspect(
        &self,
        account: Option<AccountId>,
        author: Author,
        definition: Definition,
    ) -> Result<Inspection, Failure> {
        self.connect(account, author, definition.into()).inspect().await
    }

    pub async fn call(&self, named: &ConnectorRef, job: &Job, call: &Call) -> Result<Reply, Fault> {
        Ok(self.find(named, &job.origin).await?.call(&job.tool, &job.arguments, call).await?)
    }

    pub async fn relay(&self, relay: Relay, line: Line) -> Result<Reply, Cause> {
        let Relay { origin, connector, request, client, trace } = relay;
        let connector = self.find(&connector, &origin).await?;
        let mut call = Call::new(CallId::mint(), origin.account, origin.gateway, origin.caller);
        (call.client, call.listener, call.traceparent) =
            (client, line.listener, trace.upstream_traceparent());
        let work = async {
            match request {
                RelayRequest::Method { method, params } => {
                    Ok(connector.request(&method, &params, &call).await?)
                }
                RelayRequest::Watch { resources } => {
                    let changes = connector.watch(&call, resources);
                    changes
                        .for_each(async |change| call.listener.notify(Notice::Changed(change)))
                        .await;
                    Ok(Reply::default())
                }
            }
        };
        until_stopped(work, line.stop.ordered(), &call)
            .await
            .map_err(|(Fault::Clear(cause) | Fault::InDoubt(cause))| cause)
    }

    pub fn kind(&self, named: &ConnectorRef, account: &AccountId) -> ToolKind {
        match self
            .catalog
            .snapshot()
            .connector(account.as_str(), named.name.as_str())
            .map(|stored| &*stored.definition)
        {
            Some(Definition::Stdio(_)) => ToolKind::Stdio,
            Some(Definition::Openapi(_)) => ToolKind::OpenApi,
            Some(Definition::Mcp(_)) | None => ToolKind::Mcp,
        }
    }

    /// The definition that the call was checked against, or a newer one.
    async fn find(&self, named: &ConnectorRef, origin: &Origin) -> Result<Connector, Cause> {
        let stored = look_up(&self.catalog, |snapshot: &Snapshot| {
            snapshot
                .connector(origin.account.as_str(), named.name.as_str())
                .filter(|stored| stored.revision >= named.revision)
        });
        let stored = stored.await.ok_or_else(|| gone("connector"))?;
        if matches!(stored.owner, tollgate_catalog::Owner::Shared) {
            self.evict_namesake(&origin.account);
        }
        let connector = self.get(&stored);
        if stored.is_per_caller() {
            return Ok(connector.with_credential(Box::pin(self.credential(&stored, origin)).await?));
        }
        Ok(connector)
    }

    /// A shared connector outlives its accounts, and a new one must not find a deleted one's sessions.
    fn evict_namesake(&self, account: &AccountId) {
        let snapshot = self.catalog.snapshot();
        let Some(current) = snapshot.account(account.as_str()).map(|it| it.incarnation) else {
            return;
        };
        if self.tenants.get(account).is_some_and(|last| *last == current) {
            return;
        }
        let mut last = self.tenants.entry(account.clone()).or_insert(current);
        if std::mem::replace(&mut *last, current) != current {
            self.live.iter().for_each(|connector| connector.end_sessions(account));
        }
    }

    async fn credential(
        &self,
        stored: &tollgate_catalog::Connector,
        origin: &Origin,
    ) -> Result<HeaderMap, Cause> {
        // An address is shared and passed on, so it must never stand for someone's credential.
        if origin.workspace.is_none() {
            return Err(Cause::broke(
                "not_connected",
                "This connector needs a caller with a key or a token",
            ));
        }
        match self
            .connections
            .credential_for(stored, &origin.account, &origin.gateway, &origin.caller)
            .await
        {
            Ok(CallerCredential::Headers(headers)) => Ok(headers),
            Ok(CallerCredential::Connect(url)) => Err(Cause::NotConnected { url: url.into() }),
            Err(error) => Err(Cause::broke("credential_unavailable", error)),
        }
    }

    pub(super) fn get(&self, stored: &tollgate_catalog::Connector) -> Connector {
        if let Some(live) = self.live.get(&stored.revision) {
            return live.clone();
        }
        let account = match &stored.owner {
            tollgate_catalog::Owner::Account(account) => Some(account.clone()),
            tollgate_catalog::Owner::Shared => None,
        };
        self.live
            .entry(stored.revision)
            .or_insert_with(|| self.connect(account, stored.author, stored.definition.clone()))
            .clone()
    }

    fn connect(
        &self,
        account: Option<AccountId>,
        author: Author,
        definition: Arc<Definition>,
    ) -> Connector {
        let reach = match author {
            Author::Operator => Reach::Operator,
            Author::Tenant => Reach::Tenant,
        };
        Connector::new(
            definition,
            reach,
            self.egress.clone(),
            Arc::new(SandboxLauncher { host: self.host.clone(), account }),
        )
    }
}
