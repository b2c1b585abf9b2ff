//! The secret parts of a definition, and keeping them out of sight.

use std::fmt;

use serde::{Deserialize, Serialize};
use url::Url;

use super::{Auth, Command, Definition};

/// Stands where a secret was.
pub(super) const HIDDEN: &str = "[hidden]";
/// The same, in characters that a URL leaves alone.
pub(super) const HIDDEN_IN_URL: &str = "~hidden~";

/// Text that is stored, and never shown again.
#[derive(Clone, PartialEq, Eq, Serialize, Deserialize, utoipa::ToSchema)]
#[serde(transparent)]
pub struct Secret(String);

impl Secret {
    /// What is read back in a secret's place.
    pub fn hidden() -> Self {
        HIDDEN.into()
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl<T: Into<String>> From<T> for Secret {
    fn from(text: T) -> Self {
        Self(text.into())
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(HIDDEN)
    }
}

impl Definition {
    /// The definition as it may be read back.
    pub fn redacted(&self) -> Self {
        self.without_secrets().0
    }

    /// The definition with its secrets taken out, and those secrets.
    pub(crate) fn without_secrets(&self) -> (Self, Vec<String>) {
        let (mut shown, mut taken) = (self.clone(), Taken(Vec::new()));
        let (values, url, auth) = match &mut shown {
            Self::Mcp(mcp) => (&mut mcp.headers, Some(&mut mcp.url), mcp.auth.as_mut()),
            Self::Openapi(api) => (&mut api.headers, api.base_url.as_mut(), api.auth.as_mut()),
            Self::Stdio(stdio) => {
                let words = match &mut stdio.command {
                    Command::Line(line) => std::slice::from_mut(line),
                    Command::Words(words) => words,
                };
                words.iter_mut().chain(&mut stdio.args).for_each(|text| taken.passwords(text));
                (&mut stdio.env, None, None)
            }
        };
        values.values_mut().for_each(|value| taken.secret(value));
        url.into_iter().for_each(|url| taken.url(url));
        match auth {
            Some(Auth::Basic { password, .. }) => taken.secret(password),
            Some(Auth::OauthClientCredentials { token_url, client_secret, .. }) => {
                taken.url(token_url);
                taken.secret(client_secret);
            }
            Some(Auth::PerCaller { oauth: Some(oauth) }) => {
                taken.url(&mut oauth.token_url);
                oauth.client_secret.iter_mut().for_each(|secret| taken.secret(secret));
            }
            Some(Auth::PerCaller { oauth: None }) | None => {}
        }
        (shown, taken.0)
    }
}

struct Taken(Vec<String>);

impl Taken {
    fn secret(&mut self, secret: &mut Secret) {
        self.0.push(std::mem::replace(secret, Secret::hidden()).0);
    }

    fn url(&mut self, url: &mut Url) {
        if !url.username().is_empty() || url.password().is_some() {
            self.0.push(url.password().unwrap_or(url.username()).into());
            // Both succeed on a URL that has user information.
            let _ = (url.set_password(None), url.set_username(HIDDEN_IN_URL));
        }
        if let Some(query) = url.query() {
            let hide = |pair: &str| {
                let (name, value) = pair.split_at(pair.find('=').map_or(0, |at| at + 1));
                self.0.push(value.into());
                format!("{name}{HIDDEN_IN_URL}")
            };
            let hidden = query.split('&').map(hide).collect::<Vec<_>>().join("&");
            url.set_query(Some(&hidden));
        }
    }

    /// Database servers commonly take a URL with a password as an argument.
    fn passwords(&mut self, command: &mut String) {
        for word in command.clone().split([' ', '"', '\'', '=']) {
            if let Some(password) = Url::parse(word).ok().as_ref().and_then(Url::password) {
                *command = command.replace(&format!(":{password}@"), &format!(":{HIDDEN_IN_URL}@"));
                self.0.push(password.into());
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn no_secret_is_read_back_and_no_placeholder_is_stored() {
        let oauth = json!({"type": "oauth_client_credentials", "client_id": "me",
            "token_url": "https://a/token?k=hunter2", "client_secret": "hunter2"});
        let basic = json!({"type": "basic", "username": "me", "password": "hunter2"});
        for fields in [
            json!({"kind": "mcp", "url": "https://me:hunter2@a/mcp?key=hunter2&hunter2"}),
            json!({"kind": "mcp", "url": "https://hunter2@a/", "headers": {"X-Key": "hunter2"}}),
            json!({"kind": "mcp", "url": "https://a/", "auth": oauth}),
            json!({"kind": "openapi", "spec": "{}", "base_url": "https://a/", "auth": basic}),
            json!({"kind": "stdio", "command": "db 'postgres://me:hunter2@a/b'"}),
            json!({"kind": "stdio", "command": ["db"], "env": {"KEY": "hunter2"}}),
        ] {
            let definition: Definition = serde_json::from_value(fields).unwrap();
            definition.validate().unwrap();
            let stored = serde_json::to_string(&definition).unwrap();
            assert_eq!(serde_json::from_str::<Definition>(&stored).unwrap(), definition);
            let shown = format!("{} {definition:?}", json!(definition.redacted()));
            assert!(!shown.contains("hunter2"), "{shown}");
            assert!(definition.redacted().validate().is_err(), "{shown}");
        }
    }
}
