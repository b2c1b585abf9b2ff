//! How a person gives a caller a credential: by pasting a token, or through the OAuth
//! authorization-code flow with PKCE. All state travels sealed in the link and in `state`, so any
//! node can take any step, and a refused call writes nothing.

use std::time::Duration;

use aws_lc_rs::digest::{SHA256, digest};
use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tollgate_model::Timestamp;
use url::Url;

use super::Connections;
use super::token::bearer;
use crate::{Connector, Credential, Error, Holder, Owner, Secret, mint_secret};

const LINK_LIFETIME: Duration = Duration::from_secs(30 * 60);
/// These keep a link from being used as a `state`, and either from being used as a stored record.
const LINK: &str = "connect link";
const STATE: &str = "connect state";

#[derive(Serialize, Deserialize)]
struct Link {
    holder: Holder,
    binding: (Owner, u64),
    /// Tells the gateway from a later one of the same name.
    gateway_created_at: Option<Timestamp>,
    expires_at: Timestamp,
}

#[derive(Serialize, Deserialize)]
struct State {
    link: Link,
    verifier: Secret,
    browser: String,
}

/// What a link asks of the person who opens it.
pub struct Invitation {
    pub holder: Holder,
    /// Where they will sign in. With none, they paste a token.
    pub issuer: Option<Url>,
}

fn spent() -> Error {
    Error::Conflict(
        "this link has expired or has been used; call the tool again for a new one".into(),
    )
}

impl Connections {
    /// The address of `segment` under the pages that people connect through.
    pub fn page(&self, segment: &str) -> Url {
        let mut url = Url::clone(&self.public_url);
        url.set_path(&format!(
            "{}/connect/{segment}",
            self.public_url.path().trim_end_matches('/')
        ));
        url
    }

    pub(super) fn invite(&self, holder: Holder, connector: &Connector) -> Url {
        let link = Link {
            gateway_created_at: self.gateway_created_at(&holder),
            holder,
            binding: connector.binding(),
            expires_at: Timestamp::now() + LINK_LIFETIME,
        };
        self.page(&self.seal(LINK, &link))
    }

    pub fn invitation(&self, link: &str) -> Result<Invitation, Error> {
        let link: Link = self.unseal(LINK, link)?;
        let issuer = self.awaited(&link)?.oauth().map(|oauth| oauth.authorization_url.clone());
        Ok(Invitation { holder: link.holder, issuer })
    }

    /// Stores a token that a person pasted.
    pub async fn accept_token(&self, link: &str, token: &str) -> Result<Holder, Error> {
        let link: Link = self.unseal(LINK, link)?;
        let connector = self.awaited(&link)?;
        if token.trim().is_empty() || connector.oauth().is_some() {
            return Err(Error::invalid("token", "go back and fill in the form"));
        }
        self.store(Credential::new(link.holder, &connector, bearer(token.trim()))).await
    }

    /// Where to send the browser. `browser` is a secret that only it has, which it must show again.
    pub fn begin_sign_in(&self, link: &str, browser: &str) -> Result<Url, Error> {
        let link: Link = self.unseal(LINK, link)?;
        let connector = self.awaited(&link)?;
        let oauth = connector.oauth().ok_or_else(spent)?;
        let verifier = mint_secret("");
        let challenge =
            BASE64_URL_SAFE_NO_PAD.encode(digest(&SHA256, verifier.expose().as_bytes()));
        let state = self.seal(STATE, &State { link, verifier, browser: fingerprint(browser) });
        let mut url = oauth.authorization_url.clone();
        url.query_pairs_mut()
            .extend_pairs([
                ("response_type", "code"),
                ("client_id", &oauth.client_id),
                ("redirect_uri", self.callback(&connector).as_str()),
                ("state", &state),
                ("code_challenge", &challenge),
                ("code_challenge_method", "S256"),
            ])
            .extend_pairs(oauth.scope.iter().map(|scope| ("scope", scope)));
        Ok(url)
    }

    /// Trades the code that came back to the callback of `(owner, connector)` for a credential.
    pub async fn finish_sign_in(
        &self,
        arrived_at: (&str, &str),
        state: &str,
        code: &str,
        browser: &str,
    ) -> Result<Holder, Error> {
        let state: State = self.unseal(STATE, state)?;
        let connector = self.awaited(&state.link)?;
        if state.browser != fingerprint(browser) || arrived_at != callback_segments(&connector) {
            return Err(Error::Conflict(
                "this sign-in began elsewhere; open the link again".into(),
            ));
        }
        let callback = self.callback(&connector);
        let form = [
            ("grant_type", "authorization_code"),
            ("code", code),
            ("redirect_uri", callback.as_str()),
            ("code_verifier", state.verifier.expose()),
        ];
        let token = self
            .redeem(connector.oauth().ok_or_else(spent)?, connector.author, &form)
            .await
            .map_err(|refusal| Error::SignIn(refusal.to_string()))?;
        self.store(Credential::issued(&token, &state.link.holder, &connector, None)).await
    }

    /// Each connector has its own, so that one tenant's issuer cannot get a code meant for
    /// another's (the mix-up defence of RFC 9700).
    fn callback(&self, connector: &Connector) -> Url {
        let (owner, name) = callback_segments(connector);
        self.page(&format!("callback/{owner}/{name}"))
    }

    /// The link's connector, while the link is still good: it can give a credential, never replace one.
    fn awaited(&self, link: &Link) -> Result<std::sync::Arc<Connector>, Error> {
        let Link { holder, .. } = link;
        let connector = self
            .catalog
            .snapshot()
            .connector(holder.account.as_str(), holder.connector.as_str())
            .cloned();
        connector
            .filter(|connector| {
                connector.binding() == link.binding && self.usable(holder, connector).is_none()
            })
            .filter(|_| {
                Timestamp::now() < link.expires_at
                    && self.gateway_created_at(holder) == link.gateway_created_at
            })
            .ok_or_else(spent)
    }

    async fn store(&self, credential: Credential) -> Result<Holder, Error> {
        let holder = &credential.holder;
        self.catalog
            .edit(|edit| {
                let connector = edit.connector_of(holder)?;
                edit.read::<Credential>(holder.account.as_str(), &holder.name());
                if connector.binding() != credential.binding
                    || self.usable(holder, connector).is_some()
                {
                    return Err(spent());
                }
                edit.put_credential(&credential)
            })
            .await?;
        Ok(credential.holder)
    }

    fn gateway_created_at(&self, holder: &Holder) -> Option<Timestamp> {
        Some(
            self.catalog
                .snapshot()
                .gateway(holder.account.as_str(), holder.gateway.as_str())?
                .created_at(),
        )
    }

    fn seal(&self, purpose: &str, value: &impl Serialize) -> String {
        let json = serde_json::to_vec(value).expect("links serialise");
        BASE64_URL_SAFE_NO_PAD.encode(self.catalog.vault().seal(purpose, &json))
    }

    fn unseal<T: DeserializeOwned>(&self, purpose: &str, text: &str) -> Result<T, Error> {
        let sealed = BASE64_URL_SAFE_NO_PAD.decode(text).map_err(|_| spent())?;
        let json = self.catalog.vault().open(purpose, &sealed).map_err(|_| spent())?;
        serde_json::from_slice(&json).map_err(|_| spent())
    }
}

fn callback_segments(connector: &Connector) -> (&str, &str) {
    (connector.owner.account().map_or("~", |account| account.as_str()), connector.name.as_str())
}

fn fingerprint(browser: &str) -> String {
    blake3::hash(browser.as_bytes()).to_string()
}
