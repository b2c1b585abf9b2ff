//! The rules that a definition must meet before it is stored.

use std::collections::BTreeMap;
use std::fmt::Display;
use std::ops::RangeInclusive;

use http::{HeaderName, HeaderValue};
use url::Url;

use super::secrets::{HIDDEN, HIDDEN_IN_URL};
use super::{Auth, Definition, Secret, StdioDefinition};

const MAX_PREFIX_CHARS: usize = 48;
const MAX_ENTRIES: usize = 128;
const MAX_VALUE_BYTES: usize = 32 << 10;
const DAY: u64 = 86_400;

/// They frame a request, or carry the state of the protocol.
const MANAGED_HEADERS: [&str; 7] = [
    "connection",
    "content-length",
    "mcp-protocol-version",
    "mcp-session-id",
    "te",
    "transfer-encoding",
    "upgrade",
];

/// What is wrong with which field. It never repeats a value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{field}: {rule}")]
pub struct InvalidDefinition {
    pub field: String,
    pub rule: String,
}

type Checked = Result<(), InvalidDefinition>;

impl Definition {
    /// Checks all that can be checked without reaching the upstream.
    pub fn validate(&self) -> Checked {
        let prefix = self.prefix().unwrap_or_default();
        let is_name = prefix.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b));
        require(
            is_name && prefix.len() <= MAX_PREFIX_CHARS,
            "prefix",
            format_args!("must be at most {MAX_PREFIX_CHARS} letters, digits, - or _"),
        )?;
        within("timeout_seconds", self.timeout_seconds().unwrap_or(1.0), 0.001..=DAY as f64)?;
        match self {
            Self::Mcp(mcp) => {
                check_url("url", &mcp.url)?;
                check_headers(&mcp.headers)?;
            }
            Self::Stdio(stdio) => check_stdio(stdio)?,
            Self::Openapi(api) => {
                api.base_url.iter().try_for_each(|url| check_url("base_url", url))?;
                check_headers(&api.headers)?;
            }
        }
        self.auth().map_or(Ok(()), check_auth)?;
        let secrets = self.without_secrets().1;
        require(
            !secrets.iter().any(|secret| secret == HIDDEN || secret == HIDDEN_IN_URL),
            "secrets",
            "one is the placeholder that is read back in its place; send the secret itself",
        )
    }
}

fn require(holds: bool, field: impl Display, rule: impl Display) -> Checked {
    match holds {
        true => Ok(()),
        false => Err(InvalidDefinition { field: field.to_string(), rule: rule.to_string() }),
    }
}

fn within<T: PartialOrd + Display>(field: &str, value: T, range: RangeInclusive<T>) -> Checked {
    let rule = format_args!("must be from {} to {}", range.start(), range.end());
    require(range.contains(&value), field, rule)
}

fn check_url(field: &str, url: &Url) -> Checked {
    require(matches!(url.scheme(), "http" | "https"), field, "must start with http:// or https://")
}

fn check_sizes(field: &str, entries: &BTreeMap<String, Secret>) -> Checked {
    let fits = |(name, value): (&String, &Secret)| name.len() + value.expose().len();
    require(
        entries.len() <= MAX_ENTRIES && entries.iter().all(|entry| fits(entry) <= MAX_VALUE_BYTES),
        field,
        format_args!("may have {MAX_ENTRIES} entries of {MAX_VALUE_BYTES} bytes each"),
    )
}

fn check_headers(headers: &BTreeMap<String, Secret>) -> Checked {
    check_sizes("headers", headers)?;
    for (name, value) in headers {
        let field = format_args!("headers.{name}");
        require(name.parse::<HeaderName>().is_ok(), field, "is not a valid header name")?;
        let managed = MANAGED_HEADERS.contains(&&*name.to_ascii_lowercase());
        require(!managed, field, "is set by Tollgate; leave it out")?;
        let valid = value.expose().trim().parse::<HeaderValue>().is_ok();
        require(valid, field, "must be ASCII, with no line breaks or control characters")?;
    }
    Ok(())
}

fn check_auth(auth: &Auth) -> Checked {
    match auth {
        Auth::Basic { username, .. } => {
            require(!username.contains(':'), "auth.username", "must have no colon")
        }
        Auth::OauthClientCredentials { token_url, .. } => check_url("auth.token_url", token_url),
        Auth::PerCaller { oauth } => oauth.iter().try_for_each(|oauth| {
            check_url("auth.oauth.authorization_url", &oauth.authorization_url)?;
            check_url("auth.oauth.token_url", &oauth.token_url)
        }),
    }
}

fn check_stdio(stdio: &StdioDefinition) -> Checked {
    let program = match &stdio.command {
        super::Command::Line(line) => Some(line),
        super::Command::Words(words) => words.first(),
    };
    require(program.is_some_and(|text| !text.trim().is_empty()), "command", "must not be empty")?;
    require(!stdio.argv().concat().contains('\0'), "command", "must have no NUL character")?;
    check_sizes("env", &stdio.env)?;
    for (name, value) in &stdio.env {
        let valid =
            !name.is_empty() && !name.contains(['=', '\0']) && !value.expose().contains('\0');
        require(valid, format_args!("env.{name}"), "needs a name without =, and no NUL character")?;
    }
    let is_glob = |host: &String| !host.is_empty() && !host.contains(['/', ' ']);
    let hosts = stdio.network.len() <= MAX_ENTRIES && stdio.network.iter().all(is_glob);
    let rule = format_args!("must be at most {MAX_ENTRIES} host globs such as *.example.com");
    require(hosts, "network", rule)?;
    within("memory_mb", stdio.memory_mb, 32..=16_384)?;
    within("cpus", stdio.cpus, 0.05..=8.0)?;
    within("processes", stdio.processes, 8..=4096)?;
    within("disk_mb", stdio.disk_mb, 16..=32_768)?;
    within("max_instances", stdio.max_instances, 1..=1024)?;
    within("idle_seconds", stdio.idle_seconds, 1..=DAY)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_broken_rule_names_its_field() {
        let mcp = |field: &str, value| json!({"kind": "mcp", "url": "http://a/", field: value});
        let stdio = |field: &str, value| json!({"kind": "stdio", "command": "a", field: value});
        for (fields, named) in [
            (mcp("url", json!("file:///a")), "url"),
            (mcp("prefix", json!("a b")), "prefix"),
            (mcp("timeout_seconds", json!(0)), "timeout_seconds"),
            (mcp("headers", json!({"A B": "c"})), "headers.A B"),
            (mcp("headers", json!({"A": "b\r\nC: d"})), "headers.A"),
            (mcp("headers", json!({"Content-Length": "1"})), "headers.Content-Length"),
            (stdio("command", json!([])), "command"),
            (stdio("env", json!({"A=B": "c"})), "env.A=B"),
            (stdio("network", json!(["https://a/"])), "network"),
            (stdio("max_instances", json!(0)), "max_instances"),
        ] {
            let definition: Definition = serde_json::from_value(fields).unwrap();
            assert_eq!(definition.validate().unwrap_err().field, named);
        }
    }
}
