//! Renewing an access token. Many issuers take a refresh token only once, and revoke the whole
//! grant when it comes again, so one node claims each renewal in the store before it asks.

use std::time::Duration;

use tokio::task::JoinHandle;
use tollgate_connector::TOKEN_TIMEOUT;
use tollgate_model::Timestamp;

use super::Connections;
use super::token::ends_grant;
use crate::records::Renewal;
use crate::{Credential, Error, Holder};

/// How long a claim keeps others from trying. It outlasts the request.
const CLAIM: Duration = TOKEN_TIMEOUT.saturating_mul(2);

impl Connections {
    /// In a task of its own, so that a cancelled call cannot lose the new refresh token.
    pub(super) fn renew(&self, holder: &Holder) -> JoinHandle<Result<(), Error>> {
        let (connections, holder) = (self.clone(), holder.clone());
        tokio::spawn(async move { connections.try_renewal(&holder).await })
    }

    async fn try_renewal(&self, holder: &Holder) -> Result<(), Error> {
        let (account, name) = (holder.account.as_str(), holder.name());
        let claim = self.catalog.edit(|edit| {
            let (connector, now) = (edit.connector_of(holder)?, Timestamp::now());
            let Some(stored) = edit.read::<Credential>(account, &name) else { return Ok(None) };
            let Some(oauth) = connector.oauth().filter(|_| stored.binding == connector.binding())
            else {
                edit.delete::<Credential>(account, &name);
                return Ok(None);
            };
            let Some(renewal) = stored.renewal.clone().filter(|renewal| renewal.due <= now) else {
                return Ok(None);
            };
            let renewal = Renewal { due: now + CLAIM, ..renewal };
            edit.put_credential(&Credential {
                renewal: Some(renewal.clone()),
                ..Credential::clone(stored)
            })?;
            Ok(Some((connector.clone(), oauth.clone(), renewal)))
        });
        let Some((connector, oauth, claimed)) = claim.await? else { return Ok(()) };

        let form =
            [("grant_type", "refresh_token"), ("refresh_token", claimed.refresh_token.expose())];
        let answer = self.redeem(&oauth, connector.author, &form).await;
        self.catalog
            .edit(|edit| {
                // The credential may have been replaced or deleted meanwhile, and then stays so.
                let still_claimed = |stored: &Credential| {
                    stored.renewal.as_ref().is_some_and(|renewal| renewal.due == claimed.due)
                };
                let Some(stored) =
                    edit.read::<Credential>(account, &name).filter(|stored| still_claimed(stored))
                else {
                    return Ok(());
                };
                let renewed = match &answer {
                    Ok(token) => {
                        Credential::issued(token, holder, &connector, Some(&claimed.refresh_token))
                    }
                    Err(error) if ends_grant(error) => {
                        Credential { renewal: None, ..Credential::clone(stored) }
                    }
                    Err(_) => {
                        let due = claimed.due.min(stored.expires_at.unwrap_or(claimed.due));
                        Credential {
                            renewal: Some(Renewal { due, ..claimed.clone() }),
                            ..Credential::clone(stored)
                        }
                    }
                };
                edit.put_credential(&renewed)
            })
            .await?;
        match answer {
            Err(error) if !ends_grant(&error) => Err(Error::SignIn(error.to_string())),
            _ => Ok(()),
        }
    }
}
