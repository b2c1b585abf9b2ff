//! Work that spans the catalog, the ledger and the workers, and so has to survive a crash
//! half-way: the first start, and deleting an account.

use std::collections::HashSet;
use std::time::Duration;

use tollgate_catalog::{Account, Error, Incarnation};
use tollgate_model::Credits;

use crate::{Admin, Problem};

const FIRST_CREDITS: Credits = Credits(1_000_000_000_000);
const SWEEP_EVERY: Duration = Duration::from_secs(60);

impl Admin {
    /// What a node does at each start. On the first it gives the first key.
    pub async fn bootstrap(&self, mcp_api_key: Option<&str>) -> Result<Option<String>, Problem> {
        let mut first_key = None;
        if let Some(account) = self.catalog.begin_bootstrap().await? {
            if self.ledger.totals(&account).await?.credited == Credits::ZERO {
                // Several nodes of a new cluster may get here at once.
                let once = "first-credits".parse().ok();
                self.ledger.credit(&account, FIRST_CREDITS, once.as_ref()).await?;
            }
            first_key = Some(self.catalog.finish_bootstrap().await?.expose().to_owned());
        }
        match self.catalog.set_environment_key(mcp_api_key).await {
            // Refusing to start would leave no way to create the gateway again.
            Err(error @ Error::NotFound { .. }) => {
                tracing::warn!("MCP_API_KEY has no effect: {error}")
            }
            set => set?,
        }
        Ok(first_key)
    }

    /// Clears out a closed account. Every step may be repeated, and the last frees its name.
    pub(crate) async fn finish_deletion(&self, account: &Account) -> Result<(), Problem> {
        // The other stores know an account only by name, so none may be told once it is free again.
        let _one_at_a_time = self.deleting.lock().await;
        if self.is_closing(account).await? {
            self.deployment.purge_account(account).await?;
        }
        if self.is_closing(account).await? {
            self.ledger.close_account(&account.name).await?;
        }
        Ok(self.catalog.erase_account(account).await?)
    }

    async fn is_closing(&self, account: &Account) -> Result<bool, Error> {
        self.catalog.refresh().await?;
        Ok(self
            .catalog
            .snapshot()
            .closing_accounts()
            .any(|closing| closing.incarnation == account.incarnation))
    }

    pub(crate) async fn sweep(&self) {
        let closing = || self.catalog.snapshot().closing_accounts().cloned().collect::<Vec<_>>();
        // After the start, a deletion is left to its own request until a second sweep finds it.
        let mut stalled: HashSet<Incarnation> =
            closing().iter().map(|account| account.incarnation).collect();
        loop {
            for account in closing().iter().filter(|account| stalled.contains(&account.incarnation))
            {
                if let Err(error) = self.finish_deletion(account).await {
                    tracing::warn!(%error, account = %account.name, "an account's deletion will be tried again");
                }
            }
            stalled = closing().iter().map(|account| account.incarnation).collect();
            tokio::time::sleep(SWEEP_EVERY).await;
            if let Err(error) = self.prune_logins().await.and(self.prune_audit_log().await) {
                tracing::warn!(%error, "expired logins and audit entries will be removed later");
            }
        }
    }
}
