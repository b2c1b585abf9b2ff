//! Finding the node, and the token to show it.

use std::io::ErrorKind;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use clap::Args;
use url::{Host, Url};

/// In the data folder: the admin API's address, which a node writes at each start.
pub const ADMIN_URL_FILE: &str = "admin-url";
/// In the data folder: the token that a node made for itself.
pub const ADMIN_TOKEN_FILE: &str = "admin-token";
const DEFAULT_URL: &str = "http://127.0.0.1:8082";

pub fn default_data_dir() -> Option<PathBuf> {
    dirs::data_dir().map(|folder| folder.join("tollgate"))
}

#[derive(Args)]
#[command(next_help_heading = "Finding the node")]
pub struct Location {
    /// The admin API's address
    #[arg(long, global = true, env = "TOLLGATE_ADMIN_URL", value_name = "URL")]
    admin_url: Option<String>,
    /// The address that the node was told to listen on
    #[arg(long, global = true, env = "TOLLGATE_ADMIN_LISTEN", value_name = "ADDRESS")]
    admin_listen: Option<String>,
    /// A local node's data folder, which holds its address and token
    #[arg(long, global = true, env = "TOLLGATE_DATA_DIR", value_name = "FOLDER")]
    data_dir: Option<PathBuf>,
}

pub struct Node {
    pub url: Url,
    /// The token, or why there is none. That is said only once a node has answered.
    pub token: Result<String, String>,
}

impl Location {
    pub fn find(self) -> Result<Node> {
        self.find_with(std::env::var("TOLLGATE_ADMIN_TOKEN").ok())
    }

    fn find_with(self, token: Option<String>) -> Result<Node> {
        let set = |text: Option<String>| text.filter(|text| !text.trim().is_empty());
        let folder = self.data_dir.or_else(default_data_dir).unwrap_or_default();
        let recorded = || read(&folder, ADMIN_URL_FILE)?.map(|url| address(&url)).transpose();
        // With port 0 the system chose, and only the folder knows what.
        let listen = set(self.admin_listen).filter(|listen| !listen.ends_with(":0"));
        let url = match set(self.admin_url).or(listen.map(reachable)) {
            Some(given) => address(&given)?,
            None => recorded()?.map_or_else(|| address(DEFAULT_URL), Ok)?,
        };
        let token = match set(token) {
            Some(token) => Ok(token.trim().to_owned()),
            // The folder's token must not reach a host that was named by mistake.
            None if is_loopback(&url) || recorded()?.is_some_and(|own| own == url) => {
                read(&folder, ADMIN_TOKEN_FILE)?.ok_or_else(|| {
                    format!("{} holds none; --data-dir names another folder", folder.display())
                })
            }
            None => Err("a data folder's token is sent only to its own node".into()),
        };
        Ok(Node { url, token })
    }
}

fn read(folder: &Path, name: &str) -> Result<Option<String>> {
    let path = folder.join(name);
    match std::fs::read_to_string(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        read => read
            .map(|text| Some(text.trim().to_owned()))
            .with_context(|| format!("cannot read {}", path.display())),
    }
}

/// A node that listens on every interface is reached on loopback.
fn reachable(listen: String) -> String {
    match listen.parse::<SocketAddr>() {
        Ok(mut address) if address.ip().is_unspecified() => {
            let (v4, v6) = (Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into());
            address.set_ip(if address.is_ipv4() { v4 } else { v6 });
            address.to_string()
        }
        _ => listen,
    }
}

fn address(text: &str) -> Result<Url> {
    let scheme = if text.contains("://") { "" } else { "http://" };
    let url = Url::parse(&format!("{scheme}{}", text.trim()))
        .with_context(|| format!("the admin address should look like {DEFAULT_URL}"))?;
    ensure!(
        matches!(url.scheme(), "http" | "https") && url.password().is_none(),
        "the admin address must be an http or https URL with no password in it"
    );
    Ok(url)
}

pub fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(address)) => address.is_loopback(),
        Some(Host::Ipv6(address)) => address.is_loopback(),
        None => false,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(url: Option<&str>, listen: Option<&str>, token: Option<&str>) -> (String, String) {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join(ADMIN_URL_FILE), "https://own.example:1\n").unwrap();
        std::fs::write(folder.path().join(ADMIN_TOKEN_FILE), "stored\n").unwrap();
        let location = Location {
            admin_url: url.map(Into::into),
            admin_listen: listen.map(Into::into),
            data_dir: Some(folder.path().into()),
        };
        let node = location.find_with(token.map(Into::into)).unwrap();
        (node.url.into(), node.token.unwrap_or_default())
    }

    #[test]
    fn the_url_comes_before_the_listen_address_and_that_before_the_folder() {
        assert_eq!(find(Some("localhost:3"), Some("0.0.0.0:2"), None).0, "http://localhost:3/");
        assert_eq!(find(None, Some("0.0.0.0:2"), None).0, "http://127.0.0.1:2/");
        assert_eq!(find(Some(""), Some("0.0.0.0:0"), None).0, "https://own.example:1/");
    }

    #[test]
    fn the_stored_token_goes_only_to_its_own_node_or_loopback() {
        assert_eq!(find(None, None, None).1, "stored");
        assert_eq!(find(Some("http://[::1]:9"), None, None).1, "stored");
        assert_eq!(find(Some("http://own.example:1"), None, None).1, "");
        assert_eq!(find(Some("https://localhost.example"), None, None).1, "");
        assert_eq!(find(Some("https://other.example"), None, Some("given")).1, "given");
    }
}
