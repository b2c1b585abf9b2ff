//! What a plugin may reach, and how much it may use.

use std::fmt;
use std::path::{Component, Path, PathBuf};
use std::str::FromStr;

use http::uri::Authority;
use ipnet::IpNet;
use serde::{Serialize, Serializer};

pub(super) const DEFAULT_MEMORY_BYTES: u64 = 128 << 20;
pub(crate) const MAX_MEMORY_BYTES: u64 = 1 << 30;
pub(super) const DEFAULT_TIMEOUT_MS: u64 = 30_000;
pub(super) const MAX_TIMEOUT_MS: u64 = 120_000;

/// A manifest's grants, and the limits that are in force. It holds no secret.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Grants {
    pub hosts: Vec<HostGrant>,
    pub cidrs: Vec<IpNet>,
    pub folders: Vec<FolderGrant>,
    /// The names of variables.
    pub environment: Vec<String>,
    pub memory_bytes: u64,
    pub timeout_ms: u64,
}

impl Grants {
    pub(crate) fn network(&self) -> bool {
        !self.hosts.is_empty() || !self.cidrs.is_empty()
    }

    pub(crate) fn read_only(&self) -> bool {
        !self.network() && !self.folders.iter().any(|folder| folder.writable)
    }
}

/// `example.com`, `*.example.com` or `*`, on any port unless it names one.
#[derive(Debug, Clone, PartialEq)]
pub struct HostGrant(Authority);

impl HostGrant {
    pub(crate) fn covers(&self, host: &str, port: u16) -> bool {
        let host = host.trim_end_matches('.').to_ascii_lowercase();
        let pattern = self.0.host();
        let name_matches =
            pattern.strip_prefix('*').map_or(pattern == host, |end| host.ends_with(end));
        name_matches && self.0.port_u16().is_none_or(|granted| granted == port)
    }
}

impl FromStr for HostGrant {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let well_formed = |authority: &Authority| {
            let host = authority.host();
            let name = host.strip_prefix("*.").unwrap_or(host);
            let is_whole = authority.port_u16().is_some() || authority.as_str() == host;
            is_whole && !text.contains('@') && (host == "*" || !name.contains('*'))
        };
        text.to_ascii_lowercase().parse().ok().filter(well_formed).map(Self).ok_or_else(|| {
            format!("the host {text:?} must look like api.example.com, *.example.com or *")
        })
    }
}

impl fmt::Display for HostGrant {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

impl Serialize for HostGrant {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

/// A part of the caller's workspace.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(crate) enum Area {
    Home,
    Outputs,
    Uploads,
}

/// Where a sandbox sees each area. Any other path lies within the home folder.
const AREAS: [(&str, Area); 4] = [
    ("/home/assistant", Area::Home),
    ("/mnt/user-data/outputs", Area::Outputs),
    ("/mnt/user-data/uploads", Area::Uploads),
    ("/", Area::Home),
];

/// A folder of the caller's workspace, with all that is under it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct FolderGrant {
    /// Where the plugin sees it.
    pub path: String,
    pub writable: bool,
    #[serde(skip)]
    pub(crate) area: Area,
    /// Its path from the top of the area.
    #[serde(skip)]
    pub(crate) within: PathBuf,
}

impl FolderGrant {
    pub(super) fn new(uri: &str, writable: bool) -> Result<Self, String> {
        let fault = |what: &str| format!("the uri {uri:?} {what}");
        let path = uri.strip_prefix("fs://").ok_or_else(|| fault("must start with fs://"))?;
        let folder = path.strip_suffix("**").filter(|rest| rest.is_empty() || rest.ends_with('/'));
        let names_file = !path.ends_with('/') && Path::new(path).extension().is_some();
        let path = folder.unwrap_or(path);
        if names_file || path.contains('*') {
            return Err(fault("must name a whole folder, as in fs://work/**"));
        }
        let path: PathBuf = Path::new("/").join(path).components().collect();
        if path.components().any(|part| part == Component::ParentDir) {
            return Err(fault("must not contain .."));
        }
        let (within, area) = (AREAS.iter())
            .find_map(|(top, area)| Some((path.strip_prefix(top).ok()?, *area)))
            .expect("the last area holds every path");
        if writable && area == Area::Uploads {
            return Err(fault("is in the uploads, which can only be read"));
        }
        Ok(Self { path: path.display().to_string(), writable, area, within: within.into() })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_grant_covers_what_it_names_and_no_lookalike() {
        let covers =
            |grant: &str, host, port| grant.parse::<HostGrant>().unwrap().covers(host, port);
        assert!(covers("API.example.com", "api.Example.com.", 8443));
        assert!(covers("*.example.com", "a.b.example.com", 443));
        assert!(covers("*", "example.org", 80));
        assert!(!covers("*.example.com", "badexample.com", 443));
        assert!(!covers("example.com", "api.example.com", 443));
        assert!(!covers("example.com:443", "example.com", 80));
        for bad in ["", "https://example.com", "*example.com", "a@example.com", "example.com:x"] {
            assert!(bad.parse::<HostGrant>().is_err(), "{bad}");
        }
    }

    #[test]
    fn every_folder_lies_in_the_workspace() {
        for (uri, path, area, within) in [
            ("fs://work/agent/**", "/work/agent", Area::Home, "work/agent"),
            ("fs://**", "/", Area::Home, ""),
            ("fs:///etc", "/etc", Area::Home, "etc"),
            ("fs:///home/assistant/v1.2/", "/home/assistant/v1.2", Area::Home, "v1.2"),
            ("fs://mnt/user-data/outputs/**", "/mnt/user-data/outputs", Area::Outputs, ""),
        ] {
            let expected =
                FolderGrant { path: path.into(), writable: true, area, within: within.into() };
            assert_eq!(FolderGrant::new(uri, true), Ok(expected));
        }
        for bad in
            ["/work", "fs://../**", "fs://a/*", "fs://a/b.json", "fs://mnt/user-data/uploads"]
        {
            assert!(FolderGrant::new(bad, true).is_err(), "{bad}");
        }
    }
}
