//! A session's files in a cluster: restored before their first use, and saved as they change.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use serde_json::json;
use tokio::time::{Instant, sleep};
use tollgate_dispatch::Cause;
use tollgate_saves::{Custody, Error, Notice, Part, Rollback};
use tollgate_tool::{Reply, ReplyKind};

use super::Place;
use super::tenure::{Stay, Tenure};
use crate::tools::Fault;

/// The pause between two saves of files that may be changing.
const SAVE_EVERY: Duration = Duration::from_secs(3);

impl Place {
    /// Returns once uploads and outputs, as they are now, would outlive this worker.
    pub async fn save(&self) -> Result<(), Cause> {
        let Some(files) = &self.files else { return Ok(()) };
        files.save(Part::Exchange).await.map_err(|error| {
            tracing::warn!(%error, "a workspace's uploads and outputs were not saved");
            let why = "The work was done, but its files could not be saved. That is tried again until it works";
            Cause::broke("workspace_not_saved", why)
        })
    }

    /// What a result waits for before it leaves, and what it must tell. That is put in `notice`
    /// too, since the result may yet be withheld.
    pub async fn conclude(
        &self,
        ran: Result<Reply, Fault>,
        notice: &mut Option<Notice>,
    ) -> Result<Reply, Fault> {
        let (reply, Some(files)) = (ran.as_ref(), &self.files) else { return ran };
        if !reply.is_ok_and(|reply| reply.kind != ReplyKind::InputRequired) {
            return ran;
        }
        Box::pin(async {
            self.save().await.map_err(Fault::InDoubt)?;
            *notice = files.take_notice().await;
            match notice {
                Some(notice) => ran.map(|reply| tell(reply, notice.rollback)),
                None => ran,
            }
        })
        .await
    }
}

/// Adds a last text block, for the model, and a member of `_meta`, for its client.
fn tell(reply: Reply, Rollback { to, had_saves }: Rollback) -> Reply {
    let loss = match had_saves {
        true => "Later changes to the home folder are lost",
        false => {
            "That is when it was new: this cluster has no object store, so all changes are lost"
        }
    };
    let text = format!(
        "Note: the worker that had this workspace went away. Before this call, its files were restored as they were at {to}. {loss}, and background jobs have ended."
    );
    let mut result = Reply { meta: Bytes::new(), ..reply.clone() }.to_value().unwrap_or_default();
    let mut content = result["content"].as_array().cloned().unwrap_or_default();
    content.push(json!({"type": "text", "text": text}));
    result["content"] = content.into();
    let as_of = Reply::object(&json!({"dev.tollgate/files-as-of": to})).members;
    Reply {
        members: Reply::object(&result).members,
        meta: [reply.meta, as_of].concat().into(),
        ..reply
    }
}

impl Stay {
    /// `None` on a worker that keeps no files.
    pub async fn files(self) -> Result<Option<Arc<Custody>>, Cause> {
        if let Some(files) = self.tenure.files.get() {
            return Ok(Some(files.clone()));
        }
        // A task, which keeps the tenure: a restore goes on for the next call if this one leaves.
        let taken = tokio::spawn(async move { self.take_files().await }).await;
        taken.unwrap_or_else(|panic| Err(panic.into())).map_err(|error| {
            tracing::warn!(%error, "a workspace was not restored");
            // Their own words would give a tenant our addresses.
            let busy = |what| Cause::Busy {
                message: format!(
                    "The workspace cannot be restored while the {what} fails. Try again"
                ),
            };
            match error {
                Error::Bucket(_) => busy("object store"),
                Error::Store(_) => busy("database"),
                error => Cause::broke("workspace_unavailable", error),
            }
        })
    }

    async fn take_files(&self) -> Result<Option<Arc<Custody>>, Error> {
        let Tenure { workspace, files, tenures, .. } = &*self.tenure;
        let Some(sandboxes) = &tenures.sandboxes else { return Ok(None) };
        let gateway = tenures
            .catalog
            .snapshot()
            .gateway(workspace.account.as_str(), workspace.gateway.as_str())
            .cloned();
        let disk_mb = gateway.map_or(tollgate_sandbox::Spec::default().disk_mb, |gateway| {
            gateway.settings.sandbox.disk_mb
        });
        let take = || tenures.saves.take(sandboxes, workspace, self.lease().clone(), disk_mb);
        Ok(Some(files.get_or_try_init(take).await?.clone()))
    }
}

impl Tenure {
    /// Files change only during a call or by a background job, so most sessions need no look.
    pub async fn keep_saving(&self) -> std::convert::Infallible {
        let mut clean_since = None;
        loop {
            sleep(SAVE_EVERY).await;
            let Some(files) = self.files.get().filter(|_| self.tenures.saves.has_bucket()) else {
                continue;
            };
            if clean_since.is_some_and(|since| self.is_unused_since(since)) {
                continue;
            }
            let began = Instant::now();
            let has_jobs = match self.berth() {
                Some(berth) => berth.may_have_jobs().await,
                None => false,
            };
            let saved = tokio::join!(files.save(Part::Exchange), files.save(Part::Home));
            let saved = saved
                .0
                .and(saved.1)
                .inspect_err(|error| tracing::warn!(%error, "a workspace was not saved"));
            clean_since = (saved.is_ok() && !has_jobs && !files.has_waste()).then_some(began);
        }
    }
}
