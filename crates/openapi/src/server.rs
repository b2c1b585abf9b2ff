//! Where an operation's requests go. No argument has a say in it.

use serde_json::Value;
use url::{Position, Url};

use crate::ImportError;
use crate::document::{Document, items, scalar};

/// Variables stop being filled in past this length, which leaves the address unusable.
const MAX_ADDRESS: usize = 2048;

#[derive(Debug, Clone)]
pub(crate) struct Server {
    /// The scheme, host and path, with no slash at the end.
    pub prefix: String,
    pub query: String,
}

impl Server {
    pub fn parse(address: &str) -> Result<Self, &'static str> {
        let url = Url::parse(address.trim())
            .ok()
            .filter(|url| matches!(url.scheme(), "http" | "https") && !address.contains('{'))
            .ok_or("it is not a whole http or https URL")?;
        if !url.username().is_empty() || url.password().is_some() {
            return Err("it holds a user name, which belongs with the connector's credentials");
        }
        Ok(Self {
            prefix: url[..Position::AfterPath].trim_end_matches('/').into(),
            query: url.query().unwrap_or_default().into(),
        })
    }

    /// Whether the address itself sets this query parameter, as one that carries a key does.
    pub fn fixes(&self, name: &str) -> bool {
        url::form_urlencoded::parse(self.query.as_bytes()).any(|(fixed, _)| fixed == name)
    }

    /// The first server of the operation, else of its path, else of the document.
    pub fn of(document: &Document, path: &Value, operation: &Value) -> Result<Self, ImportError> {
        let levels = [operation, path, &document.root];
        let address = if document.is_swagger {
            let host = document.root["host"].as_str().ok_or(ImportError::NoServer)?;
            let schemes = first_list(levels, "schemes");
            let is_plain = !schemes.is_empty() && schemes.iter().all(|scheme| scheme != "https");
            let base = document.root["basePath"].as_str().unwrap_or_default();
            let scheme = if is_plain { "http" } else { "https" };
            format!("{scheme}://{host}/{}", base.trim_start_matches('/'))
        } else {
            let server = first_list(levels, "servers").first().ok_or(ImportError::NoServer)?;
            with_defaults(server)
        };
        Self::parse(&address).map_err(|cause| ImportError::Server { url: address, cause })
    }
}

/// The list under `key` at the innermost level that has one.
pub(crate) fn first_list<'a>(levels: [&'a Value; 3], key: &str) -> &'a [Value] {
    levels.iter().map(|level| items(&level[key])).find(|list| !list.is_empty()).unwrap_or_default()
}

fn with_defaults(server: &Value) -> String {
    let mut pieces = server["url"].as_str().unwrap_or_default().split('{');
    let mut address = pieces.next().unwrap_or_default().to_owned();
    for piece in pieces {
        let (name, rest) = piece.split_once('}').unwrap_or((piece, ""));
        let default = scalar(&server["variables"][name]["default"]);
        address +=
            &default.filter(|_| address.len() < MAX_ADDRESS).unwrap_or(format!("{{{name}}}"));
        address += rest;
    }
    address
}
