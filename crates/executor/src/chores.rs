//! What the admin API asks of an executor.

use serde_json::{Value, json};
use tollgate_dispatch::{Cause, Chore, ChoreError, PluginReport, SessionReport};

use crate::worker::Inner;

pub(crate) async fn run(worker: &Inner, chore: Chore) -> Result<Value, ChoreError> {
    let Inner { node, sessions, tools } = worker;
    Ok(match chore {
        Chore::InspectConnector { account, author, definition } => {
            let inspection = tools.connectors.inspect(account, author, *definition).await;
            json!(inspection.map_err(|failure| ChoreError::Rejected(failure.to_string()))?)
        }
        Chore::InspectPlugin { account, upload } => {
            let inspected = tools.plugins.inspect(account, upload).await?;
            let summary = json!({"grants": inspected.grants, "skipped": inspected.skipped});
            json!(PluginReport { tools: inspected.tools, summary })
        }
        Chore::PurgeAccount(account) => {
            sessions.purge(&account).await.map_err(unavailable)?;
            json!(tools.sandboxes.remove_account(&account).await.map_err(unavailable)?)
        }
        Chore::ListSessions(account) => {
            let mut all = sessions.list().await.map_err(unavailable)?;
            all.retain(|berth| {
                account.as_ref().is_none_or(|account| *account == berth.workspace.account)
            });
            let report = all.iter().map(|berth| {
                let (calls, last_used_at) = berth.activity();
                SessionReport {
                    workspace: berth.workspace.clone(),
                    node: node.clone(),
                    started_at: berth.created_at,
                    last_used_at,
                    calls,
                }
            });
            json!(report.collect::<Vec<_>>())
        }
        Chore::StopSession(digest) => {
            let cause = Cause::broke("session_stopped", "The operator stopped this session");
            json!(
                sessions
                    .close(move |workspace| workspace.digest() == digest, cause)
                    .await
                    .map_err(unavailable)?
                    > 0
            )
        }
    })
}

fn unavailable(cause: Cause) -> ChoreError {
    ChoreError::Unavailable(match cause {
        Cause::Broke { message, .. } | Cause::Busy { message } => message,
        other => format!("{other:?}"),
    })
}
