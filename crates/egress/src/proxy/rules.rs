//! Which hosts a sandbox may reach, and what is added to its requests on the way.

use std::collections::HashMap;
use std::str::FromStr;

use globset::{GlobBuilder, GlobSet};
use http::uri::{Authority, Scheme};
use http::{HeaderMap, HeaderName, HeaderValue, Uri};

#[derive(Debug, thiserror::Error)]
pub enum InvalidRule {
    #[error("{0:?} must be a host glob, such as *.example.com")]
    Glob(String),
    #[error("{0:?} must be a host, a host with a port, or an http:// or https:// origin")]
    Origin(String),
    #[error("the header {0:?} has a name or a value that HTTP does not allow")]
    Header(String),
}

/// By default nothing is allowed.
#[derive(Clone, Default)]
pub struct Rules {
    hosts: GlobSet,
    /// The globs that end in a port.
    endpoints: GlobSet,
    credentials: HashMap<Origin, HeaderMap>,
}

impl Rules {
    /// A glob is for a host on any port or, as in `example.com:443`, on one.
    pub fn new(globs: impl IntoIterator<Item: AsRef<str>>) -> Result<Self, InvalidRule> {
        let (mut hosts, mut endpoints) = (Vec::new(), Vec::new());
        for host in globs {
            let host = host.as_ref();
            // The brackets of an IPv6 address are not a character class.
            let glob = match host.strip_prefix('[').filter(|_| host.contains(':')) {
                Some(address) => format!(r"\[{}", address.replacen(']', r"\]", 1)),
                None => host.trim_end_matches('.').into(),
            };
            let glob = GlobBuilder::new(&glob).case_insensitive(true).build();
            let has_port =
                host.rsplit_once(':').is_some_and(|(_, port)| port.parse::<u16>().is_ok());
            let list = if has_port { &mut endpoints } else { &mut hosts };
            list.push(glob.map_err(|_| InvalidRule::Glob(host.into()))?);
        }
        let set = |globs| GlobSet::new(globs).map_err(|error| InvalidRule::Glob(error.to_string()));
        Ok(Self { hosts: set(hosts)?, endpoints: set(endpoints)?, credentials: HashMap::new() })
    }

    /// Sets a header on every request to `origin`, which is as for [`super::Proxy::intercept`].
    /// Its host must still be allowed.
    pub fn add_credential(
        &mut self,
        origin: &str,
        header: &str,
        value: &str,
    ) -> Result<(), InvalidRule> {
        let (Ok(name), Ok(mut value)) =
            (HeaderName::from_str(header), HeaderValue::from_str(value))
        else {
            return Err(InvalidRule::Header(header.into()));
        };
        value.set_sensitive(true);
        self.credentials.entry(origin.parse()?).or_default().insert(name, value);
        Ok(())
    }

    pub(super) fn allow(&self, Origin { host, port, .. }: &Origin) -> bool {
        self.hosts.is_match(host) || self.endpoints.is_match(format!("{host}:{port}"))
    }

    pub(super) fn credential(&self, origin: &Origin) -> Option<&HeaderMap> {
        self.credentials.get(origin)
    }
}

/// Whether `text` is a host, a host with a port, or an `http://` or `https://` origin.
pub fn is_origin(text: &str) -> bool {
    text.parse::<Origin>().is_ok()
}

/// The scheme is part of it, so that a secret meant for TLS never travels without.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub(super) struct Origin {
    pub secure: bool,
    /// In lower case, with no final dot.
    pub host: String,
    pub port: u16,
}

impl Origin {
    /// A URI with no scheme, as in `CONNECT`, stands for TLS.
    pub fn of(uri: &Uri) -> Option<Self> {
        let secure = match uri.scheme() {
            Some(scheme) if *scheme == Scheme::HTTP => false,
            Some(scheme) if *scheme != Scheme::HTTPS => return None,
            _ => true,
        };
        let authority = uri.authority()?;
        let port = match authority.as_str().rsplit('@').next()?.strip_prefix(authority.host())? {
            "" | ":" => default_port(secure),
            _ => authority.port_u16()?,
        };
        let host = authority.host().trim_end_matches('.').to_ascii_lowercase();
        let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"-._[:]".contains(&byte);
        ((1..=253).contains(&host.len()) && host.bytes().all(is_plain)).then_some(Self {
            secure,
            host,
            port,
        })
    }

    pub fn without_tls(&self) -> Self {
        Self { secure: false, ..self.clone() }
    }

    pub fn is_loopback(&self) -> bool {
        ["localhost", "127.0.0.1"].contains(&&*self.host)
    }

    /// The path and query of `uri`, at this origin.
    pub fn locate(&self, uri: &Uri) -> Option<Uri> {
        let Self { secure, host, port } = self;
        let authority =
            if *port == default_port(*secure) { host.clone() } else { format!("{host}:{port}") };
        let located = Uri::builder()
            .scheme(if *secure { Scheme::HTTPS } else { Scheme::HTTP })
            .authority(Authority::try_from(authority).ok()?)
            .path_and_query(uri.path_and_query().cloned()?);
        located.build().ok()
    }
}

fn default_port(secure: bool) -> u16 {
    if secure { 443 } else { 80 }
}

impl FromStr for Origin {
    type Err = InvalidRule;

    fn from_str(text: &str) -> Result<Self, InvalidRule> {
        let uri = text.parse::<Uri>().ok().filter(|uri| matches!(uri.path(), "" | "/"));
        uri.as_ref().and_then(Self::of).ok_or_else(|| InvalidRule::Origin(text.into()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_glob_matches_whole_hosts_in_any_case() {
        let rules = Rules::new(["*.Example.com", "one.test:8443", "[::1]", "10.*3"]).unwrap();
        let allow = |origin: &str| origin.parse().is_ok_and(|origin| rules.allow(&origin));
        for origin in
            ["a.example.com", "http://A.B.EXAMPLE.COM.:81", "one.test:8443", "[::1]:80", "10.0.0.3"]
        {
            assert!(allow(origin), "{origin}");
        }
        for origin in [
            "example.com",
            "badexample.com",
            "a.example.com.other.test",
            "http://a.example.com@other.test",
            "other.test%00.example.com",
            "one.test",
            "one.test:73979",
            "10.0.0.4:443",
        ] {
            assert!(!allow(origin), "{origin}");
        }
    }
}
