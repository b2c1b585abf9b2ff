//! The run ids that a workspace remembers, oldest first. Each but the last was superseded by the next.

use std::collections::VecDeque;
use std::sync::Arc;

use tollgate_dispatch::Cause;
use tollgate_model::{AccountId, RunId, WorkspaceId};
use tollgate_store::{Change, Documents, Space, StoreError};

const REMEMBERED: usize = 1024;

/// A document for each run, under `{account}/{workspace digest}/{number in hex}`: the format's
/// version as one byte, then the id.
const RUNS: Space = Space::new("runs");
const FORMAT: u8 = 1;

#[derive(Debug, PartialEq, Eq)]
pub(super) enum Standing {
    New,
    Current,
    SupersededBy(RunId),
}

pub(super) struct History {
    documents: Arc<dyn Documents>,
    prefix: String,
    runs: VecDeque<(u64, RunId)>,
}

impl History {
    pub async fn load(
        documents: Arc<dyn Documents>,
        workspace: &WorkspaceId,
    ) -> Result<Self, Cause> {
        let prefix = format!("{}/{}/", workspace.account, workspace.digest());
        let stored = documents.scan(RUNS, &prefix, None, REMEMBERED).await.map_err(unavailable)?;
        let runs = stored.iter().map(|run| {
            let id = std::str::from_utf8(run.value.strip_prefix(&[FORMAT])?).ok()?.parse().ok()?;
            Some((u64::from_str_radix(&run.key[prefix.len()..], 16).ok()?, id))
        });
        let runs = runs.collect::<Option<_>>();
        let runs = runs.ok_or_else(|| {
            Cause::broke("runs_unreadable", "This workspace's runs were stored by a newer Tollgate")
        })?;
        Ok(Self { documents, prefix, runs })
    }

    pub fn standing(&self, id: &RunId) -> Standing {
        match self.runs.iter().rposition(|(_, known)| known == id) {
            None => Standing::New,
            Some(index) => self
                .runs
                .get(index + 1)
                .map_or(Standing::Current, |(_, next)| Standing::SupersededBy(next.clone())),
        }
    }

    /// Makes `id` the current run, durably. In a cluster, `fence` fails that for a former owner.
    pub async fn begin(&mut self, id: RunId, fence: Option<Change>) -> Result<(), Cause> {
        let key = |number: u64| format!("{}{number:016x}", self.prefix);
        let number = self.runs.back().map_or(0, |(last, _)| last + 1);
        let mut changes = vec![
            Change::put(RUNS, key(number), [&[FORMAT], id.as_str().as_bytes()].concat())
                .if_absent(),
        ];
        if self.runs.len() == REMEMBERED {
            changes
                .extend(self.runs.pop_front().map(|(oldest, _)| Change::delete(RUNS, key(oldest))));
        }
        changes.extend(fence);
        self.documents.commit(changes).await.map_err(unavailable)?;
        self.runs.push_back((number, id));
        Ok(())
    }
}

pub(super) async fn forget(documents: &dyn Documents, account: &AccountId) -> Result<(), Cause> {
    loop {
        let runs = documents
            .scan(RUNS, &format!("{account}/"), None, REMEMBERED)
            .await
            .map_err(unavailable)?;
        if runs.is_empty() {
            return Ok(());
        }
        documents
            .commit(runs.into_iter().map(|run| Change::delete(RUNS, run.key)).collect())
            .await
            .map_err(unavailable)?;
    }
}

fn unavailable(error: StoreError) -> Cause {
    Cause::Busy { message: format!("The workspace's runs cannot be read or written: {error}") }
}

#[cfg(test)]
mod tests {
    use tollgate_model::Chat;
    use tollgate_store::Store;

    use super::*;

    #[tokio::test]
    async fn the_last_1024_runs_are_remembered_in_the_store() {
        let folder = tempfile::tempdir().unwrap();
        let documents = Store::open(folder.path()).unwrap().documents();
        let (account, gateway, subject) =
            ("a".parse().unwrap(), "g".parse().unwrap(), "s".parse().unwrap());
        let workspace = WorkspaceId { account, gateway, subject, chat: Chat::Default };
        let run = |number: usize| format!("run-{number}").parse::<RunId>().unwrap();
        let mut history = History::load(documents.clone(), &workspace).await.unwrap();
        for number in 0..=REMEMBERED {
            history.begin(run(number), None).await.unwrap();
        }

        let history = History::load(documents.clone(), &workspace).await.unwrap();
        assert_eq!(history.standing(&run(0)), Standing::New);
        assert_eq!(history.standing(&run(1)), Standing::SupersededBy(run(2)));
        assert_eq!(history.standing(&run(REMEMBERED)), Standing::Current);
        assert_eq!(documents.scan(RUNS, "", None, 2 * REMEMBERED).await.unwrap().len(), REMEMBERED);

        forget(&*documents, &workspace.account).await.unwrap();
        assert!(documents.scan(RUNS, "", None, 1).await.unwrap().is_empty());
    }
}
