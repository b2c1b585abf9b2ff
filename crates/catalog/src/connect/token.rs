//! From an issuer's access token to a caller's credential.

use std::collections::BTreeMap;
use std::time::Duration;

use tollgate_connector::{AuthorizationCode, IssuedToken, TokenError, request_token};
use tollgate_model::Timestamp;

use super::Connections;
use crate::records::Renewal;
use crate::{Author, Connector, Credential, Holder, Secret};

/// A token that is said to last less is taken to last this long, so renewals cannot spin.
const MIN_LIFETIME: Duration = Duration::from_secs(1);

/// Whether the person has to sign in again. The second code is GitHub's word for it.
pub(super) fn ends_grant(error: &TokenError) -> bool {
    matches!(error.code.as_deref(), Some("invalid_grant" | "bad_refresh_token"))
}

pub(super) fn bearer(token: &str) -> BTreeMap<String, Secret> {
    [("Authorization".into(), format!("Bearer {token}").into())].into()
}

impl Credential {
    /// An issuer that sends no new refresh token means the `earlier` one to be used again.
    pub(super) fn issued(
        token: &IssuedToken,
        holder: &Holder,
        connector: &Connector,
        earlier: Option<&Secret>,
    ) -> Self {
        let (now, lifetime) =
            (Timestamp::now(), token.lifetime.map(|lifetime| lifetime.max(MIN_LIFETIME)));
        let refresh_token = token.refresh_token.as_ref().or(earlier).cloned();
        Self {
            expires_at: lifetime.map(|lifetime| now + lifetime),
            renewal: refresh_token.zip(lifetime).map(|(refresh_token, lifetime)| Renewal {
                refresh_token,
                due: now + lifetime / 10 * 9,
            }),
            ..Self::new(holder.clone(), connector, bearer(token.access_token.expose()))
        }
    }
}

impl Connections {
    pub(super) async fn redeem(
        &self,
        oauth: &AuthorizationCode,
        reach: Author,
        grant: &[(&str, &str)],
    ) -> Result<IssuedToken, TokenError> {
        let AuthorizationCode { token_url, client_id, client_secret, .. } = oauth;
        request_token(&self.egress, reach, token_url, client_id, client_secret.as_ref(), grant)
            .await
    }
}
