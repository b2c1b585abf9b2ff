//! Where this server lives and who is knocking: the defence against DNS rebinding, and a client's
//! address behind proxies.

use std::net::{IpAddr, SocketAddr};

use http::HeaderMap;
use http::uri::Authority;
use ipnet::IpNet;
use url::Url;

/// How clients reach this deployment.
#[derive(Debug, Clone)]
pub struct Site {
    pub listen: SocketAddr,
    /// The base of links. Its host is accepted as `Host`, and its origin as `Origin`.
    pub public_url: Url,
    /// Whose `X-Forwarded-For` counts.
    pub trusted_proxies: Vec<IpNet>,
}

impl Site {
    /// The public URL of `path`, which starts with a slash.
    pub fn link(&self, path: &str) -> String {
        format!("{}{path}", self.public_url.as_str().trim_end_matches('/'))
    }

    /// On loopback, a foreign name can only be a web page that has rebound its DNS to this machine.
    pub(crate) fn accepts_host(&self, host: &[u8]) -> bool {
        !self.listen.ip().is_loopback()
            || Authority::try_from(host).is_ok_and(|authority| {
                is_loopback(authority.host())
                    || self
                        .public_url
                        .host_str()
                        .is_some_and(|ours| ours.eq_ignore_ascii_case(authority.host()))
            })
    }

    pub(crate) fn is_own_origin(&self, origin: &str) -> bool {
        Url::parse(origin).is_ok_and(|origin| {
            origin.origin() == self.public_url.origin()
                || (self.listen.ip().is_loopback() && origin.host_str().is_some_and(is_loopback))
        })
    }

    /// The nearest address that is not one of our proxies. All that lies beyond it is its own claim.
    pub(crate) fn client_address(&self, peer: IpAddr, headers: &HeaderMap) -> IpAddr {
        let values = headers.get_all("x-forwarded-for").iter().rev();
        let mut hops =
            values.flat_map(|value| value.to_str().unwrap_or_default().rsplit(',')).map(str::trim);
        let mut client = peer.to_canonical();
        while self.trusted_proxies.iter().any(|proxies| proxies.contains(&client)) {
            let parse = |hop: &str| {
                hop.parse()
                    .or_else(|_| hop.parse().map(|with_port: SocketAddr| with_port.ip()))
                    .ok()
            };
            let Some(hop) = hops.next().and_then(parse) else { break };
            client = hop.to_canonical();
        }
        client
    }
}

fn is_loopback(host: &str) -> bool {
    host.eq_ignore_ascii_case("localhost")
        || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn site() -> Site {
        Site {
            listen: "127.0.0.1:8081".parse().unwrap(),
            public_url: "https://tools.example.com".parse().unwrap(),
            trusted_proxies: vec!["10.0.0.0/8".parse().unwrap()],
        }
    }

    #[test]
    fn a_client_cannot_choose_its_own_address() {
        let headers = HeaderMap::from_iter([(
            http::HeaderName::from_static("x-forwarded-for"),
            "192.0.2.1, 198.51.100.7, 10.0.0.2".parse().unwrap(),
        )]);
        let client =
            |peer: &str| site().client_address(peer.parse().unwrap(), &headers).to_string();
        assert_eq!(client("10.0.0.1"), "198.51.100.7");
        assert_eq!(client("203.0.113.9"), "203.0.113.9");
    }

    #[test]
    fn only_loopback_names_and_the_public_one_are_ours() {
        for host in ["localhost:8081", "127.0.0.1", "[::1]:1", "Tools.Example.com"] {
            assert!(site().accepts_host(host.as_bytes()), "{host}");
        }
        for host in ["localhost.example.net", "127.0.0.1.example.net", ""] {
            assert!(!site().accepts_host(host.as_bytes()), "{host}");
        }
        assert!(site().is_own_origin("https://tools.example.com"));
        assert!(!site().is_own_origin("http://tools.example.com") && !site().is_own_origin("null"));
    }
}
