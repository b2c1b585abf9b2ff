//! Runs a plugin's tool, on the version that the call was checked against.

use std::path::PathBuf;

use bytes::Bytes;
use tollgate_catalog::{Catalog, Snapshot};
use tollgate_dispatch::{Cause, ChoreError, Job};
use tollgate_egress::Egress;
use tollgate_model::{AccountId, CapabilityName, WorkspaceId};
use tollgate_plugin::{Folders, Inspected};
use tollgate_sandbox::Area;
use tollgate_tool::{Call, Failure, Reply};

use super::sandboxes::SandboxHost;
use super::{Fault, gateway, gone, look_up};

pub(crate) struct Plugins {
    catalog: Catalog,
    pub runtime: tollgate_plugin::Plugins,
    host: SandboxHost,
}

impl Plugins {
    pub fn new(catalog: Catalog, cache: PathBuf, egress: Egress, host: SandboxHost) -> Self {
        Self { catalog, runtime: tollgate_plugin::Plugins::new(cache, egress), host }
    }

    pub async fn inspect(
        &self,
        account: Option<AccountId>,
        upload: Bytes,
    ) -> Result<Inspected, ChoreError> {
        // The account only decides whose turn it is to compile.
        let account = account.unwrap_or_else(|| "default".parse().expect("a valid name"));
        self.runtime.inspect(&account, upload).await.map_err(|error| {
            match error.is_callers_fault() {
                true => ChoreError::Rejected(error.to_string()),
                false => ChoreError::Unavailable(error.to_string()),
            }
        })
    }

    pub async fn call(
        &self,
        name: &CapabilityName,
        version: u32,
        job: &Job,
        call: &Call,
    ) -> Result<Reply, Fault> {
        let account = &job.origin.account;
        let stored = look_up(&self.catalog, |snapshot: &Snapshot| {
            snapshot.plugin(account.as_str(), name.as_str(), version)
        });
        let stored = stored.await.ok_or_else(|| gone("plugin"))?;
        let digest = stored.digest.parse().map_err(|_| gone("plugin"))?;
        let bytes = async { Box::pin(self.catalog.plugin_bytes(&stored)).await };
        let plugin = self.runtime.load(account, digest, bytes).await.map_err(Failure::from)?;
        let folders = match job.origin.workspace.as_ref().filter(|_| job.tool.needs_workspace) {
            Some(workspace) => Some(Box::pin(self.folders(workspace)).await?),
            None => None,
        };
        Ok(plugin
            .call(
                &job.tool.spec.name,
                &job.arguments,
                call,
                folders.as_ref().map(|(folders, _)| folders),
            )
            .await?)
    }

    /// The folders, and the workspace that keeps them there.
    async fn folders(
        &self,
        workspace: &WorkspaceId,
    ) -> Result<(Folders, tollgate_sandbox::Workspace), Cause> {
        let files = self
            .host
            .files(
                workspace,
                &gateway(&self.catalog, &workspace.account, &workspace.gateway)
                    .await?
                    .settings
                    .sandbox,
            )
            .await?;
        let open =
            |area| files.dir(area).map_err(|error| Cause::broke("workspace_unavailable", error));
        Ok((
            Folders {
                home: open(Area::Home)?,
                outputs: open(Area::Outputs)?,
                uploads: open(Area::Uploads)?,
            },
            files,
        ))
    }
}
